//! Moves the elementwise work around a matrix product or convolution into its kernel: a constant
//! scale and shift for each column (a bias, a batch norm), a residual, an activation, and a
//! squeeze-excite scale on the input. Scaling the weights in advance can change the last bits.
//! One walk.

use std::sync::Arc;

use tenfold_ir::Result;
use tenfold_kernels::Activation;
use tenfold_kernels::vector::{BinaryOp, UnaryOp};

use crate::Engine;
use crate::graph::{Graph, Node, NodeOp, Product, ProductKind, ROUNDING_CONSTANT, Reads, ScalarOp};
use crate::view::{Axis, View};

pub fn fuse_into_products(engine: &Engine, graph: &mut Graph, reads: &Reads) -> Result<()> {
    for id in graph.nodes.keys().filter(|&id| reads[id] > 0) {
        let is_only_reader = |graph: &Graph, input: &View| {
            reads[input.node] == 1
                && graph.whole(input).is_some_and(|node| node.stretch == graph.nodes[id].stretch)
        };
        match graph.nodes[id].op {
            NodeOp::Map(op) => {
                let inputs = graph.nodes[id].inputs.clone();
                let mut sides: Vec<usize> = (0..inputs.len())
                    .filter(|&side| is_only_reader(graph, &inputs[side]))
                    .collect();
                // Of two products, the later takes the earlier as its residual.
                sides.sort_by_key(|&side| std::cmp::Reverse(inputs[side].node));
                for side in sides {
                    if let Some(fused) = with_epilogue(engine, graph, op, &inputs, side)? {
                        graph.nodes[id] = fused;
                        break;
                    }
                }
            }
            NodeOp::Product(_) if is_only_reader(graph, &graph.nodes[id].inputs[0]) => {
                if let Some(fused) = with_input_scale(graph, &graph.nodes[id]) {
                    graph.nodes[id] = fused;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The product at `inputs[side]` with `op` applied to it, if its kernel can do that.
fn with_epilogue(
    engine: &Engine,
    graph: &Graph,
    op: ScalarOp,
    inputs: &[View],
    side: usize,
) -> Result<Option<Node>> {
    let original = graph.node(&inputs[side]);
    let NodeOp::Product(product) = &original.op else { return Ok(None) };
    if product.fused.activation != Activation::None {
        return Ok(None);
    }
    let (mut node, mut product) = (original.clone(), product.clone());
    match op {
        ScalarOp::Activation(activation) => product.fused.activation = activation,
        ScalarOp::Unary(UnaryOp::Logistic) => product.fused.activation = Activation::Sigmoid,
        ScalarOp::Unary(UnaryOp::Tanh) => product.fused.activation = Activation::Tanh,
        ScalarOp::Binary(op) => {
            let Some(other) =
                inputs[1 - side].reshape(&[node.len / product.columns, product.columns])
            else {
                return Ok(None);
            };
            if other.axes[0].stride == 0 && graph.node(&other).recipe_size.is_some() {
                let values = engine.constant_floats(graph, &other.with_axes([other.axes[1]]))?;
                if apply_to_columns(&mut product, op, side, &values).is_none() {
                    return Ok(None);
                }
            } else if op == BinaryOp::Add && takes_residual(&product, &other) {
                product.fused.residual = Some(node.inputs.len());
                node.inputs.push(other);
            } else {
                return Ok(None);
            }
        }
        _ => return Ok(None),
    }
    node.op = NodeOp::Product(product);
    Ok(Some(node))
}

fn takes_residual(product: &Product, residual: &View) -> bool {
    let is_one_matrix =
        !matches!(&product.kind, ProductKind::MatMul { output } if output.len() > 2);
    is_one_matrix && product.fused.residual.is_none() && residual.axes[1].is_dense()
}

/// Folds in `op` with a constant for each column; the product is the operand at `side`.
fn apply_to_columns(
    product: &mut Product,
    op: BinaryOp,
    side: usize,
    values: &[f32],
) -> Option<()> {
    let combine =
        |current: &Option<Arc<[f32]>>, neutral: f32, f: fn(f32, f32) -> f32| -> Arc<[f32]> {
            let at = |column: usize| current.as_ref().map_or(neutral, |current| current[column]);
            values.iter().enumerate().map(|(column, &value)| f(at(column), value)).collect()
        };
    let fused = &mut product.fused;
    let would_reorder = fused.bias.is_some() || fused.residual.is_some();
    match (op, side) {
        (BinaryOp::Add | BinaryOp::Sub, _)
            if would_reorder && values.iter().any(|value| value.abs() >= ROUNDING_CONSTANT) =>
        {
            return None;
        }
        (BinaryOp::Add, _) => fused.bias = Some(combine(&fused.bias, 0.0, |a, b| a + b)),
        (BinaryOp::Sub, 0) => fused.bias = Some(combine(&fused.bias, 0.0, |a, b| a - b)),
        (BinaryOp::Mul, _) | (BinaryOp::Div, 0) if product.packed && fused.residual.is_none() => {
            let f = if op == BinaryOp::Mul { |a, b| a * b } else { |a, b| a / b };
            let scale = combine(&fused.scale, 1.0, f);
            // A huge factor could overflow a weight where the product would not have.
            scale.iter().all(|factor| factor.abs() < 1e12).then_some(())?;
            fused.scale = Some(scale);
            fused.bias = fused.bias.is_some().then(|| combine(&fused.bias, 0.0, f));
        }
        _ => return None,
    }
    Some(())
}

/// `node` reading `x` and `s`, if its left side is `x * s` with one row of `s` for many of `x`.
fn with_input_scale(graph: &Graph, node: &Node) -> Option<Node> {
    let NodeOp::Product(product) = &node.op else { return None };
    let (ProductKind::MatMul { .. }, true) = (&product.kind, product.packed) else { return None };
    let (rows, depth) = (node.inputs[0].axes[0].size, node.inputs[0].axes[1].size);
    let [a, b] = graph.binary_inputs(&node.inputs[0], BinaryOp::Mul)?;
    [(a, b), (b, a)].into_iter().find_map(|(x, scale)| {
        let groups = Some(graph.node(scale).len / depth)
            .filter(|&groups| groups < rows && rows.is_multiple_of(groups))?;
        let spread = scale.with_axes([
            Axis::new(groups, depth),
            Axis::new(rows / groups, 0),
            Axis::new(depth, 1),
        ]);
        if !scale.same_walk(&spread) || !x.is_dense() {
            return None;
        }
        let (mut node, mut product) = (node.clone(), product.clone());
        product.fused.input_scale = Some(node.inputs.len());
        node.inputs[0] = x.reshape(&[rows, depth])?;
        node.inputs.push(spread.with_axes([spread.axes[0], spread.axes[2]]));
        node.op = NodeOp::Product(product);
        Some(node)
    })
}
