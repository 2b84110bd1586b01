//! Reductions whose body is one arithmetic op.

use tenfold_kernels::ReduceOp;
use tenfold_kernels::vector::BinaryOp;
use tenfold_tensor::DType;

use super::elementwise::scalar_op;
use super::{Plain, window};
use crate::graph::{BitOp, Graph, ScalarOp};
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
        ScalarOp::Binary(BinaryOp::Mul) => (None, 1.0),
        ScalarOp::Binary(BinaryOp::Add) => (Some(ReduceOp::Sum), 0.0),
        ScalarOp::Binary(BinaryOp::Max) => (Some(ReduceOp::Max), lowest),
        ScalarOp::Binary(BinaryOp::Min) => (Some(ReduceOp::Min), highest),
        ScalarOp::Bits(BitOp::Or) if op.dtype == DType::Bool => (Some(ReduceOp::Max), 0.0),
        ScalarOp::Bits(BitOp::And) if op.dtype == DType::Bool => (Some(ReduceOp::Min), 1.0),
        _ => return None,
    };
    // An `f64` cannot tell the ends of the 64-bit range from their neighbours.
    let is_identity =
        graph.uniform(initial) == Some(identity) && (op.dtype != DType::I64 || identity == 0.0);
    if name == "stablehlo.reduce_window" {
        return window::translate(graph, op, combine, is_identity);
    }
    let axes: Vec<usize> = op.attribute("dimensions")?;
    let reduced = match reducer.and_then(|reducer| graph.reduce(reducer, input, &axes)) {
        Some(reduced) => reduced,
        None => written_out(graph, op, combine, &axes)?,
    };
    if is_identity {
        Some(reduced)
    } else {
        graph.map(combine, &[reduced, initial.broadcast(&op.dims, [])], op.dtype)
    }
}

/// A short reduction along one axis, such as the product of some sizes, as a chain of its op.
fn written_out(graph: &mut Graph, op: &Plain, combine: ScalarOp, axes: &[usize]) -> Option<View> {
    const LONGEST: usize = 8;
    let (input, &[axis]) = (&op.inputs[0], axes) else { return None };
    let count = Some(input.axes[axis].size).filter(|&count| count <= LONGEST)?;
    let part = |index: usize| {
        let mut part = input.slice(axis, index, 1, 1);
        part.axes.remove(axis);
        part
    };
    (1..count)
        .try_fold(part(0), |so_far, index| graph.map(combine, &[so_far, part(index)], op.dtype))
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
