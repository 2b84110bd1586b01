//! Scatters of one tensor whose body is one of the usual combinations.

use tenfold_hlo::attributes::ScatterDimensions;
use tenfold_tensor::{DType, Dims};

use super::Plain;
use crate::graph::{Combination, Graph, NodeOp, Scatter, Start};
use crate::view::{Axis, View};

pub(super) fn translate(graph: &mut Graph, name: &str, op: &Plain) -> Option<View> {
    let ("stablehlo.scatter", [operand, indices, updates]) = (name, op.inputs) else { return None };
    let numbers: ScatterDimensions = op.attribute("scatter_dimension_numbers")?;
    let combination = combination(op).filter(|_| graph.dtype(operand) == op.dtype)?;
    let whole = View::dense(operand.node, &op.dims);
    let is_kept = |axis: &usize| {
        !numbers.inserted_window_dims.contains(axis) && !numbers.input_batching_dims.contains(axis)
    };
    let mut window = whole.with_axes(op.dims.iter().map(|_| Axis::new(1, 0)));
    for (axis, &inner) in (0..whole.rank()).filter(is_kept).zip(&numbers.update_window_dims) {
        window.axes[axis] = Axis::new(updates.axes[inner].size, whole.axes[axis].stride);
    }
    // The step drops all of a window that is partly outside, where the specification drops that part.
    let indexed = &numbers.scatter_dims_to_operand_dims;
    let drops_alike = indexed.iter().all(|&axis| window.axes[axis].size == 1)
        || op.attribute("tenfold.whole_windows") == Some(true);
    if indexed.is_empty() || !drops_alike {
        return None;
    }
    let start = |&axis: &usize| Start {
        limit: op.dims[axis] - window.axes[axis].size,
        stride: whole.axes[axis].stride,
    };
    let batching = (&numbers.scatter_indices_batching_dims[..], &numbers.input_batching_dims[..]);
    let (indices, batch) =
        super::movement::index_vectors(graph, indices, numbers.index_vector_dim, batching, &whole)?;
    let outer = (0..updates.rank()).filter(|axis| !numbers.update_window_dims.contains(axis));
    let order: Dims = outer.chain(numbers.update_window_dims.iter().copied()).collect();
    let inputs = [graph.make_dense(operand), indices, graph.make_dense(&updates.transpose(&order))];
    let starts = indexed.iter().map(start).collect();
    let scatter = Scatter { starts, batch, window: window.merged(), combination };
    Some(graph.add(NodeOp::Scatter(Box::new(scatter)), inputs, op.dtype, &op.dims))
}

fn combination(op: &Plain) -> Option<Combination> {
    let (module, body) = (op.module, op.module.child_blocks(op.op).next()?);
    let (&[old, new], &[result]) = (module.arguments(body), module.returned(body)) else {
        return None;
    };
    let count = module.ops(body).count();
    if result == new && count == 1 {
        return Some(Combination::Replace);
    }
    let is_served = matches!(op.dtype, DType::F32 | DType::F64 | DType::I32 | DType::I64);
    let step = module.defining_op(result).filter(|_| is_served && count == 2)?;
    let operands = module.operands(step);
    let commutes = operands == [old, new] || operands == [new, old];
    Some(match module.name(step) {
        "stablehlo.add" if commutes => Combination::Add,
        "stablehlo.multiply" if commutes => Combination::Multiply,
        "stablehlo.minimum" if commutes => Combination::Minimum,
        "stablehlo.maximum" if commutes => Combination::Maximum,
        "stablehlo.subtract" if operands == [old, new] => Combination::Subtract,
        _ => return None,
    })
}
