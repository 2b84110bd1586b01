//! Removes the nodes that the fetch does not need, in one walk backwards along the edges.

use rustc_hash::FxHashSet;
use tenfold_ir::{Module, Op};

use crate::executor::deadness::back_edge;
use crate::executor::nodes::{body, contents, graphs, inputs, producer_in};

/// Prunes every graph. Nodes that hold an op named in `preserved` stay, with their inputs.
pub fn prune_graphs(module: &mut Module, preserved: &[&str]) {
    for graph in graphs(module) {
        // TensorFlow imports a graph like this when it is not told what will be fetched.
        let has_no_fetches = module.parent_op(graph).is_some_and(|function| {
            module.symbol_name(function) == Some("main")
                && module.attributes(function).get("tf.entry_function").is_none()
        });
        if !has_no_fetches {
            prune(module, graph, preserved);
        }
    }
}

pub(super) fn prune(module: &mut Module, graph: Op, preserved: &[&str]) {
    let ((block, fetch), nodes) = (body(module, graph), contents(module, graph));
    let mut pending = vec![fetch];
    if preserved.iter().any(|name| !name.is_empty()) {
        let is_preserved = |op| preserved.contains(&module.name(op));
        pending
            .extend(nodes.iter().filter(|&&node| module.walk(node).into_iter().any(is_preserved)));
    }
    let mut needed: FxHashSet<Op> = pending.iter().copied().collect();
    while let Some(node) = pending.pop() {
        for input in inputs(module, node) {
            let sources = [producer_in(module, block, input), back_edge(module, input)];
            pending.extend(sources.into_iter().flatten().filter(|&source| needed.insert(source)));
        }
    }
    nodes
        .into_iter()
        .rev()
        .filter(|node| !needed.contains(node))
        .for_each(|node| module.erase(node));
}
