//! The flags that choose a model, its signature and what runs it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tenfold::{Backend, Format, Model, Options, Signature};

use crate::failure::{Result, tell};

#[derive(clap::Args)]
pub struct ModelFlags {
    /// A SavedModel's folder, a frozen GraphDef, MLIR or a JAX export
    pub model: PathBuf,

    /// The signature or function [default: the only one, or serving_default, or main]
    #[arg(long, value_name = "NAME")]
    pub signature: Option<String>,

    /// The tags of the graph to take from a SavedModel [default: serve]
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    pub tags: Option<Vec<String>>,

    /// An output or a graph's tensor to compute, in place of all outputs
    #[arg(long, value_name = "TENSOR")]
    pub fetch: Vec<String>,

    /// Let the model read and write any file, and not only read its own assets
    #[arg(long)]
    allow_files: bool,

    /// A file of tfr functions that define missing or custom ops in terms of others
    #[arg(long, value_name = "FILE")]
    pub op_library: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct BackendFlags {
    /// How many threads to use [default: all that the process may]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// What runs the model
    #[arg(long, value_enum, default_value = "cpu")]
    backend: BackendName,

    /// The PJRT plugin's library, or a folder of Python packages that has one [default: one that python3 has]
    #[arg(long, value_name = "PATH")]
    plugin: Option<PathBuf>,

    /// How many of the plugin's devices share each batch [default: 1]
    #[arg(long, value_name = "N")]
    devices: Option<NonZeroUsize>,

    /// Neither read nor write the cache of compiled models [see TENFOLD_CACHE_DIR]
    #[arg(long)]
    no_cache: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BackendName {
    /// Fused vector kernels on a pool of threads
    Cpu,
    /// A plain and slow interpreter, to check results against
    Reference,
    /// The devices of a PJRT plugin, such as GPUs
    Pjrt,
}

impl BackendFlags {
    pub fn options(&self) -> Options {
        let options = if self.no_cache { Options::new() } else { Options::new().user_cache() };
        let options = self.plugin.iter().fold(options, Options::plugin);
        let options = options.devices(self.devices.map_or(0, NonZeroUsize::get));
        options.threads(self.threads.map_or(0, NonZeroUsize::get)).backend(match self.backend {
            BackendName::Cpu => Backend::Cpu,
            BackendName::Reference => Backend::Reference,
            BackendName::Pjrt => Backend::Pjrt,
        })
    }
}

impl ModelFlags {
    /// Loads the model. Of a GraphDef or a .tflite file, any tensor that `inputs` names becomes an input.
    pub fn load(&self, options: Options, inputs: &[&str]) -> Result<Model> {
        let mut options = options.fetches(&self.fetch).allow_files(self.allow_files);
        options = self.op_library.iter().fold(options, Options::op_library);
        if let Some(tags) = &self.tags {
            options = options.tags(tags);
        }
        let model = options.load(&self.model)?;
        let is_input = |name: &&str| model.signatures().iter().any(|main| main.input(name).is_ok());
        if !matches!(model.format(), Format::GraphDef | Format::MetaGraph | Format::TfLite)
            || inputs.iter().all(is_input)
        {
            return Ok(model);
        }
        // If a name is no tensor either, the better message is the one that lists the inputs.
        Ok(options.feeds(inputs.iter().copied()).load(&self.model).unwrap_or(model))
    }

    /// The chosen signature, ready to run.
    pub fn prepare<'m>(&self, model: &'m Model) -> Result<&'m Signature> {
        let signature = match &self.signature {
            Some(name) => model.signature(name)?,
            None => model.default_signature()?,
        };
        signature.warnings().iter().for_each(|warning| tell("warning", warning));
        signature.prepare()?;
        Ok(signature)
    }
}
