//! The part of `tenfold convert` that writes TensorFlow Lite models.

use std::path::Path;

use tenfold::{Format, Model, internal};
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

    /// In a .tflite file, leave the ops that have no builtin to TensorFlow's kernels (Select TF ops)
    #[arg(long)]
    flex: bool,
}

impl LiteFlags {
    pub fn are_given(&self) -> bool {
        self.no_check || self.flex
    }

    pub fn convert(
        &self,
        path: &Path,
        output: &Path,
        graph: &GraphFlags,
        sizes: &StableHloFlags,
    ) -> Result<()> {
        let (module, source) = read(path, graph, sizes, self.flex)?;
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
    allows_flex: bool,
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
    let mut exports = sizes.unprepared_exports(&model, graph)?;
    exports.iter_mut().for_each(|export| export.name = export.signature.name());
    let mut module = if allows_flex {
        internal::tflite_with_flex(&exports)
    } else {
        internal::tflite(&exports)
    }?;
    if model.format() == Format::SavedModel && graph.fetch.is_empty() {
        tenfold_lite::order_by_numbers(&mut module)?;
    }
    Ok((module, Some(model)))
}
