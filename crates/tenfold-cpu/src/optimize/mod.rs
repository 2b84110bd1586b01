//! Decisions that need the whole graph, because they depend on who reads each node.

mod epilogue;
mod loops;
mod pipelines;
mod separable;
mod short_rows;

pub use loops::{Loop, Loops, Member};
use tenfold_ir::Result;

use crate::Engine;
use crate::graph::Graph;
use crate::view::View;

/// Rewrites the graph. Its loops are found afterwards, when it is scheduled.
pub fn run(engine: &Engine, graph: &mut Graph, results: &[View]) -> Result<()> {
    epilogue::fuse_into_products(engine, graph, &graph.count_reads(results))?;
    let reads = graph.count_reads(results);
    if engine.context.tuning().joins_separable == 1 {
        separable::join_separable_convolutions(graph, &reads);
        pipelines::join_integer_ops(graph, &reads);
    }
    short_rows::lengthen_short_rows(graph, &reads)
}
