//! Merges the islands that have one condition and one stage, which is the most control-flow
//! nodes on any path to them. A path between two of them passes only islands of that stage whose
//! conditions are the same, so merging makes no cycle and changes no node's deadness.
//!
//! Before:  %a, %c = tf_executor.island wraps "tf.Neg"(%x)
//!          %b, %d = tf_executor.island wraps "tf.Abs"(%a)
//!
//! After:   %b, %d = tf_executor.island { "tf.Neg"(%x) ... "tf.Abs"(...) ... }

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::{Module, Op, Position, Value, Values};

use crate::executor::deadness::{Condition, Deadness};
use crate::executor::nodes::{
    body, contents, control_of, distinct, graphs, inputs, island, producer_in, split_controls,
};
use crate::executor::ops::Island;

/// Merges the islands of every graph.
pub fn coarsen_islands(module: &mut Module) {
    for graph in graphs(module) {
        let fetch = body(module, graph).1;
        for nodes in groups(module, graph) {
            if nodes.len() > 1 && module.is::<Island>(nodes[0]) {
                merge_islands(module, &nodes, fetch);
            } else {
                nodes.into_iter().for_each(|node| module.insert(node, Position::Before(fetch)));
            }
        }
        for node in contents(module, graph).into_iter().chain([fetch]) {
            let (data, controls) = split_controls(module, node);
            let operands: Values =
                data.iter().copied().chain(distinct(controls.to_vec())).collect();
            module.set_operands(node, &operands);
        }
    }
}

/// The islands to merge and the other nodes, in an order in which they can run.
fn groups(module: &Module, graph: Op) -> Vec<Vec<Op>> {
    let (block, deadness) = (body(module, graph).0, Deadness::of(module, graph));
    // The least stage of each node's users.
    let mut after: FxHashMap<Op, usize> = FxHashMap::default();
    let mut groups: BTreeMap<(usize, bool, usize, Condition), Vec<Op>> = BTreeMap::new();
    for step in &deadness.steps {
        let values = step.iter().flat_map(|&node| inputs(module, node));
        let producers = values.filter_map(|value| producer_in(module, block, value));
        let stage = producers.map(|producer| after[&producer]).max().unwrap_or(0);
        let (is_island, condition) = (module.is::<Island>(step[0]), deadness.condition(step[0]));
        after.extend(step.iter().map(|&node| (node, stage + usize::from(!is_island))));
        let key = (stage, !is_island, deadness.depth(condition), condition);
        groups.entry(key).or_default().extend_from_slice(step);
    }
    groups.into_values().collect()
}

/// Replaces `islands`, which stand together, with one before `fetch`.
pub(crate) fn merge_islands(module: &mut Module, islands: &[Op], fetch: Op) {
    let location = module.location(islands[0]).clone();
    let tokens: FxHashSet<Value> = islands.iter().map(|&old| control_of(module, old)).collect();
    let awaited = islands.iter().flat_map(|&old| module.operands(old)).copied();
    let controls = distinct(awaited.filter(|token| !tokens.contains(token)));
    let members: FxHashSet<Op> = islands.iter().copied().collect();
    let is_inside = |module: &Module, user: Op| {
        std::iter::successors(Some(user), |&op| module.parent_op(op))
            .any(|op| members.contains(&op))
    };
    let (mut ops, mut escaping, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    for &old in islands {
        ops.extend(contents(module, old));
        for index in 0..module.results(old).len() - 1 {
            let (result, value) =
                (module.results(old)[index], module.operands(body(module, old).1)[index]);
            let mut uses = module.uses(result).to_vec();
            uses.retain(|user| is_inside(module, user.op));
            uses.iter().for_each(|user| module.set_operand(user.op, user.operand as usize, value));
            if !module.uses(result).is_empty() {
                escaping.push(result);
                outputs.push(value);
            }
        }
    }
    // An input that was only yielded may still be what makes the island dead.
    let yielded = islands.iter().flat_map(|&old| module.operands(body(module, old).1));
    let (block, kept) = (module.parent_block(fetch), FxHashSet::from_iter(outputs.clone()));
    outputs.extend(distinct(yielded.copied().filter(|value| {
        !kept.contains(value)
            && module
                .defining_op(*value)
                .is_some_and(|producer| module.parent_block(producer) == block)
    })));
    let merged = island(module, &ops, &outputs, &controls, &location, Position::Before(fetch));
    for (index, result) in escaping.into_iter().enumerate() {
        module.replace_uses(result, module.results(merged)[index]);
    }
    for &old in islands {
        module.replace_uses(control_of(module, old), control_of(module, merged));
    }
    islands.iter().for_each(|&old| module.erase(old));
}
