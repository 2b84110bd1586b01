//! Ops that only move elements. Most become views.

use tenfold_hlo::attributes::GatherDimensions;
use tenfold_tensor::{DType, Dims, Tensor};

use super::Plain;
use crate::graph::{Gather, Graph, NodeOp, Padding, Start};
use crate::view::{Axes, Axis, View};

pub(super) fn translate(graph: &mut Graph, name: &str, op: &Plain) -> Option<View> {
    let (inputs, dims) = (op.inputs, &op.dims);
    let list = |name: &str| op.attribute::<Vec<usize>>(name);
    Some(match name {
        "stablehlo.reshape" => graph.reshape(&inputs[0], dims),
        "stablehlo.transpose" => inputs[0].transpose(&list("permutation")?),
        "stablehlo.broadcast_in_dim" => inputs[0].broadcast(dims, list("broadcast_dimensions")?),
        "stablehlo.reverse" => graph.reverse(&inputs[0], &list("dimensions")?),
        "stablehlo.slice" => {
            let (starts, steps) = (list("start_indices")?, list("strides")?);
            (0..dims.len()).fold(inputs[0].clone(), |view, axis| {
                view.slice(axis, starts[axis], dims[axis], steps[axis])
            })
        }
        "stablehlo.concatenate" => {
            let parts: Vec<View> = inputs.iter().filter(|part| part.len() > 0).cloned().collect();
            graph.concatenate(&parts, op.attribute("dimension")?)
        }
        "stablehlo.pad" => {
            let [low, high] = ["edge_padding_low", "edge_padding_high"]
                .map(|name| op.attribute::<Vec<i64>>(name));
            let edges = low?.into_iter().zip(high?).zip(list("interior_padding")?);
            let padding: Vec<Padding> =
                edges.map(|((low, high), interior)| Padding { low, high, interior }).collect();
            graph.pad(&inputs[0], &inputs[1], &padding)
        }
        "stablehlo.iota" => {
            let axis: usize = op.attribute("iota_dimension")?;
            let counting = Tensor::from_fn(op.dtype, &[dims[axis]], Into::into).ok()?;
            graph.constant(counting).broadcast(dims, [axis])
        }
        "stablehlo.dynamic_slice" => graph.dynamic_slice(&inputs[0], &inputs[1..], dims),
        "stablehlo.dynamic_update_slice" => {
            graph.dynamic_update(&inputs[0], &inputs[1], &inputs[2..])
        }
        "stablehlo.gather" => {
            gather(graph, op, &op.attribute("dimension_numbers")?, &list("slice_sizes")?)?
        }
        _ => return None,
    })
}

fn gather(
    graph: &mut Graph,
    op: &Plain,
    numbers: &GatherDimensions,
    sizes: &[usize],
) -> Option<View> {
    let [operand, indices] = op.inputs else { return None };
    if sizes.contains(&0) || numbers.start_index_map.is_empty() {
        return None;
    }
    let batching = (&numbers.start_indices_batching_dims[..], &numbers.operand_batching_dims[..]);
    let (indices, batch) =
        index_vectors(graph, indices, numbers.index_vector_dim, batching, operand)?;
    let start = |&axis: &usize| Start {
        limit: operand.axes[axis].size - sizes[axis],
        stride: operand.axes[axis].stride,
    };
    let gather = Gather { starts: numbers.start_index_map.iter().map(start).collect(), batch };
    let first =
        (0..operand.rank()).fold(operand.clone(), |view, axis| view.slice(axis, 0, sizes[axis], 1));

    // Whole slices are stored one after another, wherever the result has their axes.
    let batch_places = (0..op.dims.len()).filter(|axis| !numbers.offset_dims.contains(axis));
    let order: Dims = batch_places.chain(numbers.offset_dims.iter().copied()).collect();
    let stored: Dims = order.iter().map(|&axis| op.dims[axis]).collect();
    Some(
        graph
            .add(NodeOp::Gather(Box::new(gather)), [first, indices], op.dtype, &stored)
            .untranspose(&order),
    )
}

/// The index vectors of a gather or scatter, one after another, and how the place in `operand` moves
/// from one to the next. `batching` pairs axes of the indices with axes of the operand.
pub(super) fn index_vectors(
    graph: &mut Graph,
    indices: &View,
    vector_axis: usize,
    batching: (&[usize], &[usize]),
    operand: &View,
) -> Option<(View, Axes)> {
    let indices = match graph.dtype(indices) {
        DType::I32 => indices.clone(),
        _ => graph.convert(indices, DType::I64)?,
    };
    let batch_axes: Dims = (0..indices.rank()).filter(|&axis| axis != vector_axis).collect();
    let has_vector = batch_axes.len() < indices.rank();
    let vector_last: Dims =
        batch_axes.iter().copied().chain(has_vector.then_some(vector_axis)).collect();
    let follows_operand = |&axis: &usize| {
        let position = batching.0.iter().position(|&paired| paired == axis);
        let stride = position.map_or(0, |at| operand.axes[batching.1[at]].stride);
        Axis::new(indices.axes[axis].size, stride)
    };
    let batch = indices.with_axes(batch_axes.iter().map(follows_operand)).merged();
    Some((graph.make_dense(&indices.transpose(&vector_last)), batch))
}
