//! Decides which merges become one branch op, and which exits one loop.

use rustc_hash::FxHashMap;
use tenfold_ir::{Module, Op, Value};

use super::is_loop_merge;
use crate::executor::deadness::{Condition, Deadness, Kind};
use crate::executor::nodes::{contents, inputs, split_controls};
use crate::executor::ops::{Exit, Merge, Sink};
use crate::executor::schedule::{Step, schedule};

#[derive(PartialEq, Eq, Hash)]
enum Group {
    Loop(Condition),
    /// One predicate may guard many branches in a row, so only those that touch are one.
    Branch {
        outside: Condition,
        predicate: Value,
        component: Op,
    },
}

/// The nodes in the order in which they are rewritten.
pub(super) fn steps(module: &Module, graph: Op, deadness: &Deadness) -> Vec<Step> {
    let components = components(module, graph, deadness);
    schedule(module, graph, |node| {
        let (data, outside) = (split_controls(module, node).0, deadness.condition(node));
        if module.is::<Sink>(node) {
            return Some((Group::Loop(deadness.loop_of(module, outside, 1)?), 0));
        }
        let mut conditions = data.iter().map(|&input| deadness.of_value(module, input));
        if module.is::<Exit>(node) {
            let frame = conditions.find_map(|condition| deadness.loop_of(module, condition, 0))?;
            return Some((Group::Loop(frame), 0));
        }
        if !module.is::<Merge>(node) || is_loop_merge(module, node) {
            return None;
        }
        let inside = conditions.find(|&inside| inside != outside && inside != Condition::NEVER)?;
        let &Kind::Branch { predicate, .. } = deadness.kind(inside) else { return None };
        let component = components.get(&node).copied().unwrap_or(node);
        // Splitting a branch in two costs a little, but a loop cannot be split.
        Some((Group::Branch { outside, predicate, component }, deadness.depth(inside)))
    })
}

/// For each merge, one node of those that edges inside branches connect it to.
fn components(module: &Module, graph: Op, deadness: &Deadness) -> FxHashMap<Op, Op> {
    let (nodes, mut leaders) = (contents(module, graph), FxHashMap::default());
    for &node in &nodes {
        for input in inputs(module, node) {
            let condition = deadness.of_value(module, input);
            let is_in_branch = matches!(deadness.kind(condition), Kind::Branch { .. })
                && deadness.loop_of(module, condition, 1).is_none();
            if let Some(producer) = module.defining_op(input).filter(|_| is_in_branch) {
                let (own, other) = (leader(&mut leaders, node), leader(&mut leaders, producer));
                leaders.extend((own != other).then_some((own, other)));
            }
        }
    }
    let merges = nodes.into_iter().filter(|&node| module.is::<Merge>(node));
    merges.map(|merge| (merge, leader(&mut leaders, merge))).collect()
}

/// Follows the links from `node` to their end, and halves the path.
fn leader(links: &mut FxHashMap<Op, Op>, mut node: Op) -> Op {
    while let Some(&next) = links.get(&node) {
        let after = links.get(&next).copied().unwrap_or(next);
        links.insert(node, after);
        node = after;
    }
    node
}
