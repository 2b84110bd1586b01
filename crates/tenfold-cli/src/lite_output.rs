//! The part of `tenfold convert` that writes TensorFlow Lite models.

use std::path::Path;

use tenfold::{Model, internal};
use tenfold_ir::{Context, Location, Module};

use crate::failure::{Failure, Result};
use crate::graph_output::GraphFlags;
use crate::stablehlo_output::StableHloFlags;
use crate::{atomic_file, lite_check};

#[derive(clap::Args)]
pub struct LiteFlags {
    /// Do not run the model and the .tflite file to compare their results
    #[arg(long)]
    no_check: bool,
}

impl LiteFlags {
    pub fn are_given(&self) -> bool {
        self.no_check
    }

    pub fn convert(
        &self,
        path: &Path,
        output: &Path,
        graph: &GraphFlags,
        sizes: &StableHloFlags,
    ) -> Result<()> {
        let (module, source) = read(path, graph, sizes)?;
        let file = tenfold_lite::write(&module).at(&Location::file(path.to_string_lossy()))?;
        if let Some(source) = source.filter(|_| !self.no_check) {
            lite_check::compare(&source, file.to_vec())?;
        }
        atomic_file::write(output, |out| file.write_to(out))
    }
}

/// The model at `path` in `tfl` ops, and what it was converted from unless it already was in them.
fn read(
    path: &Path,
    graph: &GraphFlags,
    sizes: &StableHloFlags,
) -> Result<(Module, Option<Model>)> {
    if graph.dialect.is_some() {
        return Err(Failure::Usage("a .tflite file takes no --dialect".into()));
    }
    if let Some(module) = internal::read_mlir(path).ok().filter(tenfold_lite::is_model) {
        let is_cut = !graph.feed.is_empty() || !graph.fetch.is_empty() || graph.signature.is_some();
        if is_cut || sizes.are_given() {
            return Err(Failure::Usage(
                "a TensorFlow Lite model is written whole and with its own shapes".into(),
            ));
        }
        return Ok((module, None));
    }
    let model = graph.options().load(path)?;
    let mut exports = sizes.exports(&model, graph)?;
    exports.iter_mut().for_each(|export| export.name = export.signature.name());
    let module = internal::tflite(&exports)?;
    Ok((module, Some(model)))
}
