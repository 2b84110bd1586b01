//! TensorFlow's usual clean-up of an imported graph, as one pass.

use tenfold_ir::passes::{
    Pass, PassOptions, eliminate_common_subexpressions, eliminate_dead_symbols, inline_calls,
};
use tenfold_ir::{Module, Result, error};

use super::{fuse_into_weights, infer_shapes, is_on};
use crate::executor::passes::{
    canonicalize_graphs, coarsen_islands, keeping_deadness, prune_graphs,
};

const ENABLE_INLINER: &str = "enable-inliner";
const FORM_CLUSTERS: &str = "form-clusters";

pub(super) const PASS: Pass = Pass {
    name: "tf-standard-pipeline",
    summary: "Prunes and unwraps graphs, infers shapes and simplifies",
    options: &[ENABLE_INLINER, FORM_CLUSTERS],
    run,
};

fn run(module: &mut Module, options: &PassOptions) -> Result<()> {
    prune_graphs(module, &[]);
    coarsen_islands(module);
    if is_on(options, FORM_CLUSTERS) {
        let name = "tf-device-cluster-formation";
        let pass = crate::device::DIALECT.passes.iter().find(|pass| pass.name == name);
        let pass = pass.ok_or_else(|| error!("there is no pass {name}"))?;
        (pass.run)(module, &PassOptions::default())?;
    }
    canonicalize_graphs(module)?;
    infer_shapes(module)?;
    if is_on(options, ENABLE_INLINER) {
        keeping_deadness(module, inline_calls)?;
    }
    eliminate_dead_symbols(module);
    fuse_into_weights(module)?;
    canonicalize_graphs(module)?;
    eliminate_common_subexpressions(module);
    Ok(())
}
