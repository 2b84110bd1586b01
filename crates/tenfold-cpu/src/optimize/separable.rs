//! Joins a depthwise convolution with the 1 × 1 convolutions before and after it, so that the wide
//! tensors between them stay in cache. Exact. One walk.

use crate::graph::{Graph, Node, NodeOp, ProductKind, Reads, Separable, Stage};
use crate::view::{Axis, View};

pub fn join_separable_convolutions(graph: &mut Graph, reads: &Reads) {
    for id in graph.nodes.keys().filter(|&id| reads[id] > 0) {
        let node = &graph.nodes[id];
        let before = node
            .inputs
            .first()
            .filter(|input| reads[input.node] == 1)
            .and_then(|input| graph.whole(input));
        let Some(before) = before.filter(|before| before.stretch == node.stretch) else { continue };
        if let Some((separable, inputs)) =
            with_expansion(before, node).or_else(|| with_projection(before, node))
        {
            let node = &mut graph.nodes[id];
            (node.op, node.inputs) = (NodeOp::Separable(Box::new(separable)), inputs.into());
        }
    }
}

fn with_expansion(before: &Node, node: &Node) -> Option<(Separable, Vec<View>)> {
    let mut separable = depthwise(node)?;
    let expand = pointwise(before)
        .filter(|stage| stage.fused.residual.is_none() && before.inputs[0].is_dense())?;
    (expand.filter.axes[3].size == separable.geometry.groups).then_some(())?;
    separable.expand = Some(expand);
    Some((separable, vec![before.inputs[0].clone()]))
}

fn with_projection(before: &Node, node: &Node) -> Option<(Separable, Vec<View>)> {
    let mut project = pointwise(node)?;
    let mut separable = match &before.op {
        NodeOp::Separable(separable) if separable.project.is_none() => (**separable).clone(),
        _ => depthwise(before)?,
    };
    (project.filter.axes[2].size == separable.geometry.groups).then_some(())?;
    let residual = project.fused.residual.map(|at| node.inputs[at].clone());
    project.fused.residual = residual.is_some().then_some(1);
    separable.project = Some(project);
    Some((separable, [before.inputs[0].clone()].into_iter().chain(residual).collect()))
}

/// A product with a weight, as a 1 × 1 convolution.
fn pointwise(node: &Node) -> Option<Stage> {
    let NodeOp::Product(product) = &node.op else { return None };
    let is_plain = matches!(product.kind, ProductKind::MatMul { .. })
        && product.packed
        && product.fused.input_scale.is_none();
    let weight = &node.inputs[1];
    let filter =
        weight.with_axes([Axis::new(1, 0); 2].into_iter().chain(weight.axes.iter().copied()));
    is_plain.then(|| Stage { filter, fused: product.fused.clone() })
}

fn depthwise(node: &Node) -> Option<Separable> {
    let NodeOp::Product(product) = &node.op else { return None };
    let ProductKind::Convolution(geometry) = product.kind else { return None };
    let is_served = product.packed
        && product.fused.residual.is_none()
        && tenfold_kernels::Separable::supports(&geometry);
    let depthwise = Stage { filter: node.inputs[1].clone(), fused: product.fused.clone() };
    is_served.then_some(Separable { geometry, expand: None, depthwise, project: None })
}
