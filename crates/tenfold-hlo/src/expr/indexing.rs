//! Gathering and scattering.

use tenfold_ir::{NewOp, Shape};

use super::{Axis, Build, Expr, Sizes, values};
use crate::attributes::{GatherDimensions, ScatterDimensions};
use crate::ops;

impl<'b> Expr<'b> {
    /// Builds [`ops::Gather`].
    pub fn gather(
        self,
        indices: Expr<'b>,
        dimensions: GatherDimensions,
        slice_sizes: impl Sizes,
    ) -> Expr<'b> {
        let slice_sizes = slice_sizes.sizes().into_vec();
        self.op::<ops::Gather>(&[indices], |op| {
            op.attribute("dimension_numbers", dimensions).attribute("slice_sizes", slice_sizes)
        })
    }

    /// Replaces `axis` with the axes of `indices`, as NumPy's `take` does. Indices out of range
    /// are clamped.
    pub fn take(self, indices: Expr<'b>, axis: impl Axis) -> Expr<'b> {
        self.take_batched(indices, axis, 0)
    }

    /// Like [`Expr::take`], separately for each index of the first `batch_rank` axes, which this
    /// and `indices` share.
    pub fn take_batched(self, indices: Expr<'b>, axis: impl Axis, batch_rank: usize) -> Expr<'b> {
        let (axis, dims) = (self.axis(axis), self.dims());
        let batch_rank = batch_rank.min(tenfold_tensor::limits::MAX_RANK + 1);
        let after_indices = axis + indices.rank().saturating_sub(batch_rank);
        let trailing = dims.len().saturating_sub(axis + 1);
        let dimensions = GatherDimensions {
            offset_dims: (batch_rank..axis)
                .chain(after_indices..after_indices + trailing)
                .collect(),
            collapsed_slice_dims: vec![axis],
            operand_batching_dims: (0..batch_rank).collect(),
            start_indices_batching_dims: (0..batch_rank).collect(),
            start_index_map: vec![axis],
            index_vector_dim: indices.rank(),
        };
        let size =
            |at: usize| if at < batch_rank || at == axis { dims[at].min(1) } else { dims[at] };
        self.gather(indices, dimensions, (0..dims.len()).map(size))
    }

    /// Builds [`ops::Scatter`]; `combine` gets the present value and the update.
    pub fn scatter(
        self,
        indices: Expr<'b>,
        updates: Expr<'b>,
        dimensions: ScatterDimensions,
        combine: impl FnOnce(Expr<'b>, Expr<'b>) -> Expr<'b>,
    ) -> Expr<'b> {
        self.attempt(|| {
            let scalar = self.ty().with_shape(Shape::SCALAR);
            let body = self.b.body(&[scalar.clone(), scalar], |x| Ok(vec![combine(x[0], x[1])]))?;
            let op = NewOp::new::<ops::Scatter>(&values(&[self, indices, updates])?);
            self.b.build_one(op.attribute("scatter_dimension_numbers", dimensions).region(body))
        })
    }
}
