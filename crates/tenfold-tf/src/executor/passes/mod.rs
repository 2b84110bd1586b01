//! The passes over graphs, under TensorFlow's names. Each takes a module that verifies.

mod break_up;
mod coarsen;
mod conversion;
mod functionalize;
mod generic;
mod prune;
mod references;
mod shape_inference;

pub use break_up::{break_up_islands, split_into_island_per_op};
pub use coarsen::coarsen_islands;
pub(crate) use coarsen::merge_islands;
pub use conversion::{to_executor, to_functional};
pub use functionalize::functionalize_control_flow;
pub use generic::for_graphs;
pub(crate) use generic::{canonicalize_graphs, keeping_deadness};
pub use prune::prune_graphs;
pub use references::references_to_resources;
pub(crate) use references::replace_references;
pub use shape_inference::infer_graph_shapes;
use tenfold_ir::passes::Pass;
use tenfold_ir::{Module, Result};

pub(super) const PASSES: &[Pass] = &[
    Pass::new(
        "tf-executor-island-coarsening",
        "Merges the islands that are live together",
        |module, _| infallible(module, coarsen_islands),
    ),
    Pass::new(
        "tf-executor-break-up-islands",
        "Gives each op an island, with control edges that keep the order of effects",
        |module, _| infallible(module, break_up_islands),
    ),
    Pass::new(
        "tf-executor-split-into-island-per-op",
        "Gives each op an island, and adds no control edges between them",
        |module, _| infallible(module, split_into_island_per_op),
    ),
    Pass {
        options: &["ops-to-preserve"],
        ..Pass::new(
            "tf-executor-graph-pruning",
            "Removes the nodes that no fetch needs",
            |module, options| {
                let preserved = options.get("ops-to-preserve").unwrap_or_default();
                prune_graphs(module, &Vec::from_iter(preserved.split(',')));
                Ok(())
            },
        )
    },
    Pass::new(
        "tf-functional-to-executor-conversion",
        "Wraps each function's body in a graph of one island",
        |module, _| infallible(module, to_executor),
    ),
    Pass::new(
        "tf-executor-to-functional-conversion",
        "Replaces each graph of islands with their ops",
        |module, _| to_functional(module),
    ),
    Pass::new(
        "tf-functionalize-control-flow",
        "Replaces Switch and Merge nodes with tf.If, tf.Case and tf.While",
        |module, _| functionalize_control_flow(module),
    ),
    Pass::new(
        "tf-executor-shape-inference",
        "Refines the types in each graph, through the back edges of its loops",
        |module, _| infallible(module, infer_graph_shapes),
    ),
    Pass::new(
        "tf-references-to-resources",
        "Replaces reference variables with resource variables",
        |module, _| references_to_resources(module),
    ),
];

fn infallible(module: &mut Module, pass: fn(&mut Module)) -> Result<()> {
    pass(module);
    Ok(())
}
