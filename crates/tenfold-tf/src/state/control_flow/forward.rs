//! Uses a value itself where a loop, all branches or an identity only pass it on. Afterwards each
//! handle that does not depend on data is used under one name.
//!
//! Before:  %r = "tf.WhileRegion"(%h) (..., { ^bb0(%a): "tf.ReadVariableOp"(%a)  "tf.Yield"(%a) })
//!
//! After:   "tf.WhileRegion"() (..., { "tf.ReadVariableOp"(%h)  "tf.Yield"() })

use tenfold_ir::func::Function;
use tenfold_ir::{Module, Op, Result, Value, Values, error};

use super::{Flow, condition_and_body, is_defined_in, retain_results, yielded};
use crate::ops;
use crate::state::analysis::passed_on_by;

pub(in crate::state) fn forward_unchanged(module: &mut Module, function: Function) -> Result<()> {
    // An outer loop's invariants can reveal an inner one's, and the other way round.
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for op in module.walk(function.0).into_iter().rev() {
            drop_passed_on_arguments(module, op)?;
            has_changed |= match Flow::of_regions(module, op) {
                Some(flow) => forward_results(module, op, flow),
                None => forward_identity(module, op),
            };
        }
    }
    Ok(())
}

fn forward_identity(module: &mut Module, op: Op) -> bool {
    let results = Values::from(module.results(op));
    let mut has_changed = false;
    for &result in &results {
        if let Some(source) =
            passed_on_by(module, result).filter(|_| !module.uses(result).is_empty())
            && (module.is::<ops::Identity>(op) || module.ty(result).dtype().is_none())
        {
            module.replace_uses(result, source);
            has_changed = true;
        }
    }
    if results.first().is_some_and(|&first| passed_on_by(module, first).is_some())
        && module.is_dead(op)
    {
        module.erase(op);
    }
    has_changed
}

fn forward_results(module: &mut Module, op: Op, flow: Flow) -> bool {
    let sources: Vec<Option<Value>> = (0..module.results(op).len())
        .map(|index| unchanged_source(module, op, flow, index))
        .collect();
    if sources.iter().all(Option::is_none) {
        return false;
    }
    for index in (0..sources.len()).filter(|&index| sources[index].is_some()) {
        let Some(source) = sources[index] else { continue };
        let arguments =
            module.child_blocks(op).filter_map(|block| module.arguments(block).get(index));
        let names: Values = arguments.chain([&module.results(op)[index]]).copied().collect();
        names.into_iter().for_each(|name| module.replace_uses(name, source));
    }
    retain_results(module, op, flow, &Vec::from_iter(sources.iter().map(Option::is_none)));
    true
}

/// The value from outside `op` that its result `index` always is.
fn unchanged_source(module: &Module, op: Op, flow: Flow, index: usize) -> Option<Value> {
    if flow == Flow::While {
        let [_, body] = condition_and_body(module, op);
        let (first, next) = (module.operands(op)[index], yielded(module, body)[index]);
        return (next == first || next == module.arguments(body)[index]).then_some(first);
    }
    let mut values = module.child_blocks(op).map(|block| yielded(module, block)[index]);
    let first = values.next()?;
    (values.all(|value| value == first) && !is_defined_in(module, first, op)).then_some(first)
}

/// A loop's condition may yield its arguments after its result, which changes nothing.
pub(super) fn drop_passed_on_arguments(module: &mut Module, op: Op) -> Result<()> {
    if !module.is::<ops::WhileRegion>(op) {
        return Ok(());
    }
    let [condition, _] = condition_and_body(module, op);
    if let (Some(last), &[result, ref rest @ ..]) =
        (module.last_op(condition), yielded(module, condition))
    {
        if !rest.is_empty() && rest != module.arguments(condition) {
            let error =
                error!("tf.WhileRegion changes its state in 'cond', which is not supported");
            return Err(error.at(module.location(op)));
        }
        module.set_operands(last, &[result]);
    }
    Ok(())
}
