//! The step for each kind of node, a file for each family of kernels.

mod attention;
mod backward;
mod copy;
mod epilogue;
mod fourier;
mod gather;
mod integer;
mod interpreted;
mod product;
mod reduce;
mod scatter;
mod select;
mod separable;
mod top_k;

use std::sync::Arc;

pub use product::matrix;
use tenfold_ir::{Module, Result};

use crate::Engine;
use crate::graph::{Graph, NodeId, NodeOp};
use crate::plan::Step;

/// The step that computes a node outside any fused loop, if it needs one.
pub fn for_node(
    engine: &Engine,
    graph: &Graph,
    id: NodeId,
    module: &Arc<Module>,
) -> Result<Option<Box<dyn Step>>> {
    let node = &graph.nodes[id];
    Ok(Some(match &node.op {
        NodeOp::Product(product) => product::step(engine, graph, id, product)?,
        NodeOp::Separable(op) => Box::new(separable::Separable::new(engine, graph, id, op)?),
        NodeOp::Attention(op) => Box::new(attention::Attention::new(node, id, op)),
        NodeOp::Pool { op, window } => Box::new(reduce::Pool::new(node, id, *op, *window)),
        NodeOp::Backward(op) => Box::new(backward::Gradient::new(node, id, **op)),
        NodeOp::ReduceMiddle(op) => Box::new(reduce::ReduceMiddle::new(node, id, *op)),
        NodeOp::Select(selection) => Box::new(select::Select::new(graph, id, *selection)),
        NodeOp::Gather(gather) => Box::new(gather::Gather::new(graph, id, gather)),
        NodeOp::Scatter(scatter) => Box::new(scatter::Scatter::new(graph, id, scatter)),
        NodeOp::Integer(op) => integer::step(engine, graph, id, op)?,
        NodeOp::TopK(k) => Box::new(top_k::TopK::new(node, id, *k)),
        NodeOp::Interpreted(op) => match fourier::Fourier::new(graph, node, op, module) {
            Some(transform) => Box::new(transform),
            None => Box::new(interpreted::Interpreted::new(graph, node, op, module)),
        },
        _ => return Ok(copy::Copies::new(graph, id).map(|copies| Box::new(copies) as _)),
    }))
}
