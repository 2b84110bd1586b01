//! Replaces the control edges of each graph with just those that the effects of its islands need,
//! taking the order in which they stand as the program's. The fetch waits for the last effects,
//! through one `tf.NoOp` if there are several.
//!
//! Before:  %a = island wraps write(%u)    %b = island(%a) wraps write(%v)    fetch %b
//!
//! After:   %a = island wraps write(%u)    %b = island wraps write(%v)
//!          %c = island(%a, %b) wraps "tf.NoOp"()    fetch %c

use tenfold_ir::{Attributes, Declared, Module, Op, Position, Result, Value, Values, error};

use super::Effects;
use crate::ops;

pub fn update_control_dependencies(module: &mut Module) -> Result<()> {
    let effects = Effects::new(module);
    for graph in module.walk(module.root()) {
        if module.name(graph) == "tf_executor.graph" {
            update(module, &effects, graph)?;
        }
    }
    Ok(())
}

fn update(module: &mut Module, effects: &Effects, graph: Op) -> Result<()> {
    let mut islands: Vec<Op> =
        module.child_blocks(graph).flat_map(|block| module.ops(block)).collect();
    let Some(fetch) = islands.pop() else { return Ok(()) };
    // Among Switch and Merge nodes, a control edge also says whether a node runs at all.
    let control_of = |&node: &Op| {
        let control =
            module.results(node).last().filter(|_| module.name(node) == "tf_executor.island");
        control.copied().ok_or_else(|| {
            let error = error!(
                "{} is not an island, so its control edges cannot be derived",
                module.name(node)
            );
            error.at(module.location(node)).help("run tf-functionalize-control-flow first")
        })
    };
    let controls: Vec<Value> = islands.iter().map(control_of).collect::<Result<_>>()?;
    let mut is_last: Vec<bool> =
        islands.iter().map(|&island| !effects.of(module, island).is_none()).collect();
    for (&island, earlier) in islands.iter().zip(effects.predecessors(module, &islands)) {
        earlier.iter().for_each(|&position| is_last[position] = false);
        module.set_operands(
            island,
            &Values::from_iter(earlier.iter().map(|&position| controls[position])),
        );
    }
    let mut awaited: Values = controls
        .into_iter()
        .zip(is_last)
        .filter_map(|(control, is_last)| is_last.then_some(control))
        .collect();
    if awaited.len() > 1 {
        awaited = barrier(module, islands[0], &awaited, fetch).into_iter().collect();
    }
    let data = module.operands(fetch).iter().take(module.results(graph).len());
    module.set_operands(fetch, &Values::from_iter(data.copied().chain(awaited)));
    Ok(())
}

/// Puts an island like `model` before `fetch` that only waits for `controls`, and gives its token.
fn barrier(module: &mut Module, model: Op, controls: &[Value], fetch: Op) -> Option<Value> {
    let end = module.last_op(module.child_blocks(model).next()?)?;
    let (location, (region, block)) = (module.location(fetch).clone(), module.create_body(&[]));
    for name in [ops::NoOp::def().into(), module.op_name(end).clone()] {
        let op = module.create_op(name, &[], &[], Attributes::new(), &[], location.clone());
        module.insert(op, Position::End(block));
    }
    let (name, token) = (module.op_name(model).clone(), module.ty(controls[0]).clone());
    let island = module.create_op(name, controls, &[token], Attributes::new(), &[region], location);
    module.insert(island, Position::Before(fetch));
    module.results(island).first().copied()
}
