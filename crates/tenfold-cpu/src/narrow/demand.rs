//! Which parts of its operands an op needs for a part of its result.

use smallvec::{SmallVec, smallvec};
use tenfold_hlo::ops::{
    BroadcastInDim, Convolution, DotGeneral, Reduce, Reshape, Slice, Transpose,
};
use tenfold_ir::{Module, Op, Value};
use tenfold_tensor::Dims;
use tenfold_tensor::limits::MAX_RANK;

use super::part::{Cut, Part};
use crate::view::other_axes;

/// One for each of the first operands; the others are needed whole.
pub type Parts = SmallVec<[Part; 3]>;

/// The sizes of a plain tensor that is not empty, and leaves room to split an axis in three.
pub fn dims(module: &Module, value: Value) -> Option<Dims> {
    let ty = module.ty(value);
    let dims = ty.dtype().and(ty.shape().to_static())?;
    (!dims.contains(&0) && dims.len() + 2 <= MAX_RANK).then_some(dims)
}

/// The part of its operand that a slice keeps.
pub fn of_slice(module: &Module, op: Op) -> Option<Part> {
    let slice = module.view::<Slice>(op)?;
    let (from, to) = (dims(module, slice.operand.value)?, dims(module, module.results(op)[0])?);
    let cut = |axis: usize| {
        Cut::new(axis, from[axis], [slice.start_indices[axis], slice.strides[axis], to[axis]])
    };
    Some((0..from.len()).map(cut).collect())
}

/// What the part `wanted` of the op's only result needs, if the same op computes it from that.
pub fn of_operands(module: &Module, op: Op, wanted: &Part) -> Option<Parts> {
    let result = dims(module, module.results(op)[0])?;
    let operands = module.operands(op).iter().map(|&operand| dims(module, operand));
    let operands: SmallVec<[Dims; 3]> = operands.collect::<Option<_>>()?;
    let first = operands.first()?;
    if tenfold_hlo::is_elementwise(module.def(op)?) {
        let part = |dims: &Dims| match dims.len() {
            0 => Some(Part::default()),
            _ => (*dims == result).then(|| wanted.clone()),
        };
        return operands.iter().map(part).collect();
    }
    let part = if module.is::<Reshape>(op) {
        wanted.reshaped(&result, first)?
    } else if let Some(transpose) = module.view::<Transpose>(op) {
        wanted.renumbered(|axis| Some(transpose.permutation[axis]))
    } else if let Some(broadcast) = module.view::<BroadcastInDim>(op) {
        let source = |axis| broadcast.broadcast_dimensions.iter().position(|&it| it == axis);
        wanted.renumbered(|axis| source(axis).filter(|&source| first[source] > 1))
    } else if let Some(reduce) = module.view::<Reduce>(op) {
        let kept: Dims = other_axes(first.len(), &reduce.dimensions).collect();
        wanted.renumbered(|axis| Some(kept[axis]))
    } else {
        let numbers = module.view::<DotGeneral>(op)?.dot_dimension_numbers;
        let (left, right) = (&numbers.lhs_batching_dimensions, &numbers.rhs_batching_dimensions);
        let rows: Dims =
            other_axes(first.len(), &[&left[..], &numbers.lhs_contracting_dimensions].concat())
                .collect();
        let columns: Dims = other_axes(
            operands[1].len(),
            &[&right[..], &numbers.rhs_contracting_dimensions].concat(),
        )
        .collect();
        let column = |axis: usize| columns.get(axis.checked_sub(left.len() + rows.len())?);
        return Some(smallvec![
            wanted.renumbered(|axis| left.iter().chain(&rows).nth(axis).copied()),
            wanted.renumbered(|axis| right.get(axis).or_else(|| column(axis)).copied()),
        ]);
    };
    Some(smallvec![part])
}

/// How a convolution gives the part `wanted` of its result.
pub struct Strided {
    pub strides: Vec<usize>,
    /// What those strides read of the image, if each window is one pixel. Otherwise the whole.
    pub pixels: Part,
}

/// Longer strides serve if `wanted` is every so many pixels, from the first to the last.
pub fn of_convolution(module: &Module, op: Op, wanted: &Part) -> Option<Strided> {
    let convolution = module.view::<Convolution>(op)?;
    let (numbers, window) = (&convolution.dimension_numbers, convolution.window());
    let result = dims(module, module.results(op)[0])?;
    let (image, filter) =
        (dims(module, convolution.lhs.value)?, dims(module, convolution.rhs.value)?);
    let mut strides = window.strides;
    for cut in wanted.cuts() {
        let axis = numbers.output_spatial_dimensions.iter().position(|&axis| axis == cut.axis)?;
        let step = if cut.count == 1 { cut.size } else { cut.step };
        let is_regular =
            (cut.size, cut.start, cut.count) == (result[cut.axis], 0, cut.size.div_ceil(step));
        strides[axis] = strides[axis].checked_mul(step).filter(|_| is_regular)?;
    }
    let is_pointwise = numbers.kernel_spatial_dimensions.iter().all(|&axis| filter[axis] == 1)
        && window.padding.iter().all(|&padding| padding == (0, 0))
        && window.base_dilations.iter().all(|&dilation| dilation == 1);
    let axes = numbers.input_spatial_dimensions.iter().zip(&strides).filter(|_| is_pointwise);
    let cut = |(&axis, &step): (&usize, &usize)| {
        Cut::new(axis, image[axis], [0, step, image[axis].div_ceil(step)])
    };
    Some(Strided { pixels: axes.map(cut).collect(), strides })
}
