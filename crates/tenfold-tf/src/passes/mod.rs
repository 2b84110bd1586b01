//! The passes of the `tf` dialect, and the pipeline that prepares an imported module.

mod export;
mod freeze;
mod shape_inference;
#[cfg(test)]
mod tests;

use tenfold_ir::passes::{Pass, PassOptions, Pipeline};
use tenfold_ir::{Module, Registry, Result, error};

pub use export::optimize_for_export;
pub use freeze::{freeze_variables, writes_variable};
pub use shape_inference::infer_shapes;

pub(crate) const PASSES: &[Pass] = &[
    Pass::new("tf-freeze-variables", "Replaces variables with their saved values", |module, _| {
        freeze_variables(module)
    }),
    Pass::new(
        "tf-shape-inference",
        "Refines result types, and folds small constants",
        |module, _| infer_shapes(module),
    ),
];

/// What is done once to a model, whatever the shapes of its inputs turn out to be.
const LOAD_PIPELINE: &[&str] =
    &["inline", "tf-freeze-variables", "tf-shape-inference", "canonicalize", "cse", "dce"];

/// Inlines, freezes and simplifies a module that holds no unknown op.
pub fn prepare(module: &mut Module) -> Result<()> {
    crate::executor::lower(module)?;
    let registry = Registry::new([&crate::DIALECT]);
    let mut pipeline = Pipeline::default();
    for name in LOAD_PIPELINE {
        let pass = registry.pass(name).ok_or_else(|| error!("there is no pass {name}"))?;
        pipeline.push(pass, PassOptions::default())?;
    }
    pipeline.run(module, |_| ())
}
