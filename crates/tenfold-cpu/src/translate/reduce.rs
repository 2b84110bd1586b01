//! Reductions and pooling whose body is one sum, maximum or minimum.

use tenfold_hlo::attributes::Pairs;
use tenfold_kernels::vector::BinaryOp;
use tenfold_kernels::{PoolOp, ReduceOp};
use tenfold_tensor::{DType, Dims};

use super::Plain;
use super::elementwise::scalar_op;
use super::product::is_small;
use crate::graph::{BitOp, Graph, ScalarOp, Window};
use crate::view::View;

pub(super) fn translate(graph: &mut Graph, name: &str, op: &Plain) -> Option<View> {
    let ("stablehlo.reduce" | "stablehlo.reduce_window", [input, initial]) = (name, op.inputs)
    else {
        return None;
    };
    let combine = body_op(op).filter(|_| graph.dtype(input) == op.dtype)?;
    let (lowest, highest) = op
        .dtype
        .integer_range()
        .map_or((f64::NEG_INFINITY, f64::INFINITY), |(min, max)| (min as f64, max as f64));
    let (reducer, identity) = match combine {
        ScalarOp::Binary(BinaryOp::Add) => (ReduceOp::Sum, 0.0),
        ScalarOp::Binary(BinaryOp::Max) => (ReduceOp::Max, lowest),
        ScalarOp::Binary(BinaryOp::Min) => (ReduceOp::Min, highest),
        ScalarOp::Bits(BitOp::Or) if op.dtype == DType::Bool => (ReduceOp::Max, 0.0),
        ScalarOp::Bits(BitOp::And) if op.dtype == DType::Bool => (ReduceOp::Min, 1.0),
        _ => return None,
    };
    // An `f64` cannot tell the ends of the 64-bit range from their neighbours.
    let is_identity =
        graph.uniform(initial) == Some(identity) && (op.dtype != DType::I64 || identity == 0.0);
    if name == "stablehlo.reduce_window" {
        return (is_identity && op.dtype == DType::F32).then(|| pool(graph, op, reducer))?;
    }
    let reduced = graph.reduce(reducer, input, &op.attribute::<Vec<usize>>("dimensions")?)?;
    if is_identity {
        Some(reduced)
    } else {
        graph.map(combine, &[reduced, initial.broadcast(&op.dims, [])], op.dtype)
    }
}

/// The one op that the body applies to its two arguments.
fn body_op(op: &Plain) -> Option<ScalarOp> {
    let module = op.module;
    let body = module.child_blocks(op.op).next()?;
    let (&[a, b], &[result]) = (module.arguments(body), module.returned(body)) else { return None };
    let only = module.defining_op(result).filter(|_| module.ops(body).count() == 2)?;
    [[a, b], [b, a]]
        .iter()
        .any(|operands| module.operands(only) == operands)
        .then(|| scalar_op(module.name(only), op.dtype))?
}

fn pool(graph: &mut Graph, op: &Plain, reducer: ReduceOp) -> Option<View> {
    let input = &op.inputs[0];
    let list = |name: &str| {
        op.attribute::<Vec<usize>>(name)
            .filter(|list| !list.is_empty())
            .unwrap_or_else(|| vec![1; input.rank()])
    };
    let (sizes, strides, dilations) =
        (list("window_dimensions"), list("window_strides"), list("window_dilations"));
    let margins = op.attribute::<Pairs>("padding").unwrap_or_default().0;
    let window = |axis: usize| {
        let (low, high) = margins.get(axis).copied().unwrap_or_default();
        let padding = [low.try_into().ok()?, high.try_into().ok()?];
        let window =
            Window { size: sizes[axis], stride: strides[axis], dilation: dilations[axis], padding };
        is_small(window, input.axes[axis].size).then_some(window)
    };
    let windows: Vec<Window> = (0..input.rank()).map(window).collect::<Option<_>>()?;
    let pool_op = match reducer {
        _ if list("base_dilations").iter().any(|&spread| spread != 1) => return None,
        ReduceOp::Sum => PoolOp::Sum,
        ReduceOp::Max => PoolOp::Max,
        ReduceOp::Min => return None,
    };

    // In memory order, the axes before the first that slides are the batch, and the others that
    // do not slide are the channels.
    let in_memory = input.memory_order();
    let first = in_memory.iter().position(|&axis| windows[axis] != Window::UNIT)?;
    let (batch, rest) = in_memory.split_at(first);
    let (sliding, channels): (Dims, Dims) =
        rest.iter().copied().partition(|&axis| windows[axis] != Window::UNIT);
    let size = |axes: &[usize]| axes.iter().map(|&axis| input.axes[axis].size).product::<usize>();
    let (image_size, window) = match sliding[..] {
        [across] => ([1, size(&[across])], [Window::UNIT, windows[across]]),
        [down, across] => ([size(&[down]), size(&[across])], [windows[down], windows[across]]),
        _ => return None,
    };
    let order: Dims = [batch, &sliding, &channels].concat().into();
    let image = graph.reshape(
        &input.transpose(&order),
        &[size(batch), image_size[0], image_size[1], size(&channels)],
    );
    let pooled = graph.pool(&image, window, pool_op);
    Some(
        pooled
            .reshape(&order.iter().map(|&axis| op.dims[axis]).collect::<Dims>())?
            .untranspose(&order),
    )
}
