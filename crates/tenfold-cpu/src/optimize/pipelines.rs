//! Joins ops on images of bytes into pipelines, so that a large image that only the next op reads
//! is never stored. Exact. One walk.

use tenfold_integer::{Elementwise, Kernels, Stage};

use crate::graph::{Graph, IntegerOp, IntegerStage, Node, NodeOp, Reads, Right, ScalarOp};
use crate::view::View;

/// A smaller image stays in cache anyway.
const FEWEST_BYTES: usize = 128 << 10;
/// Every band reads all the weights, so they must stay in L2.
const MOST_WEIGHTS: usize = 512 << 10;

pub fn join_integer_ops(graph: &mut Graph, reads: &Reads) {
    for id in graph.nodes.keys().filter(|&id| reads[id] > 0) {
        let joined = |side| joined(graph, reads, &graph.nodes[id], side);
        if let Some((stages, inputs)) = joined(0).or_else(|| joined(1)) {
            let op = NodeOp::Integer(Box::new(IntegerOp::Pipeline(stages)));
            (graph.nodes[id].op, graph.nodes[id].inputs) = (op, inputs.into());
        }
    }
}

/// The stages and inputs of `node` after those of its input `side`.
fn joined(
    graph: &Graph,
    reads: &Reads,
    node: &Node,
    side: usize,
) -> Option<(Vec<IntegerStage>, Vec<View>)> {
    let input = node.inputs.get(side).filter(|input| reads[input.node] == 1)?;
    let before = graph.whole(input).filter(|before| before.stretch == node.stretch)?;
    let NodeOp::Integer(op) = &before.op else { return None };
    (before.len >= FEWEST_BYTES).then_some(())?;
    let mut stages = match &**op {
        IntegerOp::Pipeline(stages) => stages.clone(),
        _ => vec![stage(graph, before)?],
    };
    let (shape, mut inputs) = (stages.iter().rev().find_map(shapes)?[1], before.inputs.to_vec());
    let next = match node.op {
        NodeOp::Map(ScalarOp::Integer(Elementwise::Plane(plane))) => {
            inputs.push(Some(node.inputs[1 - side].clone()).filter(View::is_dense)?);
            IntegerStage::Sum(if side == 0 { plane } else { plane.swapped() }, inputs.len() - 1)
        }
        _ => stage(graph, node).filter(|_| side == 0)?,
    };
    shapes(&next).is_none_or(|[taken, _]| taken == shape).then_some(())?;
    let adds_weights = weights(&next) > 0;
    stages.push(next);
    let fits = !adds_weights || stages.iter().map(weights).sum::<usize>() <= MOST_WEIGHTS;
    (fits && stages.len() <= Stage::MOST).then_some((stages, inputs))
}

fn stage(graph: &Graph, node: &Node) -> Option<IntegerStage> {
    let NodeOp::Integer(op) = &node.op else { return None };
    let [input] = &node.inputs[..] else { return None };
    (node.len > 0 && node.width() == 1 && graph.node(input).width() == 1).then_some(())?;
    match &**op {
        IntegerOp::Product(product) if matches!(product.right, Right::Weight(_)) => {
            Stage::takes_convolution(Kernels::best(graph.isa), &product.geometry)
                .then(|| IntegerStage::Convolution(product.clone()))
        }
        IntegerOp::MaxPool(geometry, form) => {
            Stage::takes_window(geometry.height).then_some(IntegerStage::MaxPool(*geometry, *form))
        }
        IntegerOp::Lookup(table) => Some(IntegerStage::Lookup(table.clone())),
        _ => None,
    }
}

/// Before and after, unless it works on single elements.
fn shapes(stage: &IntegerStage) -> Option<[[usize; 4]; 2]> {
    match stage {
        IntegerStage::Convolution(of) => {
            Some([of.geometry.input_shape(), of.geometry.output_shape()])
        }
        IntegerStage::MaxPool(of, _) => Some([of.input_shape(), of.output_shape()]),
        IntegerStage::Sum(..) | IntegerStage::Lookup(_) => None,
    }
}

fn weights(stage: &IntegerStage) -> usize {
    let IntegerStage::Convolution(product) = stage else { return 0 };
    product.geometry.filter_shape().iter().product()
}
