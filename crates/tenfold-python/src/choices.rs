//! The keywords of `tenfold.load` and `Model.gradient`, which have checked them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use tenfold::{Backend, Gradient, Options};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Loading {
    threads: Option<usize>,
    backend: String,
    plugin: Option<PathBuf>,
    devices: Option<usize>,
    tags: Option<Vec<String>>,
    feeds: Vec<String>,
    fetches: Vec<String>,
    allow_files: bool,
    op_libraries: Vec<PathBuf>,
    cache: Cache,
}

#[derive(FromPyObject)]
enum Cache {
    OfUser(bool),
    Folder(PathBuf),
}

impl Loading {
    pub fn options(self) -> Options {
        let options = match self.cache {
            Cache::OfUser(false) => Options::new(),
            Cache::OfUser(true) => Options::new().user_cache(),
            Cache::Folder(folder) => Options::new().cache(folder),
        };
        let options = options
            .threads(self.threads.unwrap_or(0))
            .backend(match self.backend.as_str() {
                "reference" => Backend::Reference,
                "pjrt" => Backend::Pjrt,
                _ => Backend::Cpu,
            })
            .devices(self.devices.unwrap_or(0))
            .feeds(self.feeds)
            .fetches(self.fetches)
            .allow_files(self.allow_files);
        let options = self.plugin.into_iter().fold(options, Options::plugin);
        let options = self.tags.into_iter().fold(options, Options::tags);
        self.op_libraries.into_iter().fold(options, Options::op_library)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Differentiating {
    of: Vec<String>,
    wrt: Vec<String>,
    signature: Option<String>,
    shapes: BTreeMap<String, Vec<usize>>,
    all_variables: bool,
    initial_gradients: bool,
    keep_outputs: bool,
    dense: bool,
    allow_unconnected: bool,
}

impl Differentiating {
    pub fn gradient(self) -> Gradient {
        let gradient = Gradient::of(self.of)
            .with_respect_to(self.wrt)
            .all_variables(self.all_variables)
            .initial_gradients(self.initial_gradients)
            .keep_outputs(self.keep_outputs)
            .dense(self.dense)
            .allow_unconnected(self.allow_unconnected);
        let gradient = self.signature.into_iter().fold(gradient, Gradient::signature);
        self.shapes.iter().fold(gradient, |gradient, (name, sizes)| gradient.shape(name, sizes))
    }
}
