//! The pipeline for a model that is to be written in one of TensorFlow's formats again.

use tenfold_ir::passes::{
    canonicalize, eliminate_common_subexpressions, eliminate_dead_code, inline_calls,
};
use tenfold_ir::{Module, Result, error};

use super::flows::branches_or_loops;
use super::{
    freeze_variables, fuse_into_weights, hoist_loop_invariants, infer_shapes, propagate_constants,
    writes_variable,
};
use crate::executor::passes::replace_references;
use crate::formats::is_untyped;

/// Optimises the signatures of one model, with no op that TensorFlow lacks. Variables become
/// constants, unless any signature writes to one.
pub fn optimize_for_export<'a>(signatures: impl IntoIterator<Item = &'a mut Module>) -> Result<()> {
    let mut modules: Vec<&mut Module> = signatures.into_iter().collect();
    let writes = |module: &Module| {
        module.walk(module.root()).into_iter().any(|op| writes_variable(module.name(op)))
    };
    let has_state = modules.iter().any(|module| writes(module));
    for module in &mut modules {
        to_plain_functions(module, has_state)?;
        if !has_state {
            freeze_variables(module)?;
        }
        infer_shapes(module)?;
        canonicalize(module)?;
        if module.walk(module.root()).into_iter().any(|op| branches_or_loops(module, op)) {
            propagate_constants(module);
            canonicalize(module)?;
            inline_calls(module)?;
            eliminate_common_subexpressions(module);
            hoist_loop_invariants(module);
        }
        fuse_into_weights(module)?;
        eliminate_common_subexpressions(module);
        eliminate_dead_code(module);
    }
    Ok(())
}

/// Leaves no graphs, regions or calls. With `has_state`, no reference variable becomes a constant.
pub(crate) fn to_plain_functions(module: &mut Module, has_state: bool) -> Result<()> {
    reject_custom_ops(module)?;
    replace_references(module, has_state)?;
    crate::executor::lower(module)?;
    drop_hints(module);
    inline_calls(module)?;
    crate::state::regions_to_functional(module)
}

/// Removes the internal attributes that name nodes or count operands, which the passes change.
fn drop_hints(module: &mut Module) {
    const HINTS: [&str; 4] =
        ["_class", "_num_original_outputs", "_output_shapes", "_read_only_resource_inputs"];
    for op in module.walk(module.root()) {
        HINTS.iter().for_each(|hint| drop(module.attributes_mut(op).remove(hint)));
    }
}

/// The passes rely on types, and nothing tells those of a custom op.
fn reject_custom_ops(module: &Module) -> Result<()> {
    let is_custom = |&op: &tenfold_ir::Op| {
        module.def(op).is_none()
            && module.results(op).iter().any(|&value| is_untyped(module.ty(value)))
    };
    match module.walk(module.root()).into_iter().find(is_custom) {
        Some(op) => {
            Err(error!("{} is not supported: its results have unknown types", module.name(op))
                .at(module.location(op)))
        }
        None => Ok(()),
    }
}
