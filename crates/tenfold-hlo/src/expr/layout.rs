//! Reshaping, broadcasting, slicing and padding.

use std::ops::Range;

use tenfold_ir::{Dims, Type, error};

use super::{Axes, Axis, Expr, IntoExpr, Sizes};
use crate::ops;

impl<'b> Expr<'b> {
    fn type_with_dims(self, dims: &[usize]) -> Type {
        self.ty().with_shape(dims.into())
    }

    /// The indices of axes that may count from the end. It is an error if one does not exist.
    pub fn axes(self, axes: impl Axes) -> Vec<usize> {
        axes.resolve_all(self.rank()).map_err(|error| self.b.fail(error)).unwrap_or_default()
    }

    pub fn reshape(self, dims: impl Sizes) -> Expr<'b> {
        let ty = self.type_with_dims(&dims.sizes());
        self.op::<ops::Reshape>(&[], |op| op.result(ty))
    }

    /// The elements as a vector.
    pub fn flatten(self) -> Expr<'b> {
        self.reshape([self.element_count()])
    }

    /// Adds an axis of size 1, which is `axis` of the result.
    pub fn expand_dims(self, axis: impl Axis) -> Expr<'b> {
        let mut dims = self.dims();
        match axis.resolve(dims.len() + 1) {
            Ok(axis) => dims.insert(axis, 1),
            Err(error) => return self.fail(error),
        }
        self.reshape(dims)
    }

    /// Removes axes of size 1.
    pub fn squeeze(self, axes: impl Axes) -> Expr<'b> {
        let (dims, axes) = (self.dims(), self.axes(axes));
        self.reshape((0..dims.len()).filter(|axis| !axes.contains(axis)).map(|axis| dims[axis]))
    }

    /// Axis `i` of the result is axis `permutation[i]` of this.
    pub fn transpose(self, permutation: impl Sizes) -> Expr<'b> {
        let permutation = permutation.sizes().into_vec();
        self.op::<ops::Transpose>(&[], |op| op.attribute("permutation", permutation))
    }

    pub fn swap_axes(self, first: impl Axis, second: impl Axis) -> Expr<'b> {
        let (first, second) = (self.axis(first), self.axis(second));
        let swapped = |axis| {
            if axis == first {
                second
            } else if axis == second {
                first
            } else {
                axis
            }
        };
        self.transpose((0..self.rank()).map(swapped))
    }

    /// Repeats this to fill `dims`; its axis `i` becomes axis `axes[i]`.
    pub fn broadcast_in_dim(self, dims: impl Sizes, axes: impl Sizes) -> Expr<'b> {
        let (ty, axes) = (self.type_with_dims(&dims.sizes()), axes.sizes().into_vec());
        self.op::<ops::BroadcastInDim>(&[], |op| {
            op.attribute("broadcast_dimensions", axes).result(ty)
        })
    }

    /// Repeats this to fill `dims`, as NumPy does.
    pub fn broadcast_to(self, dims: impl Sizes) -> Expr<'b> {
        let (own, dims) = (self.dims(), dims.sizes());
        match dims.len().checked_sub(own.len()) {
            _ if own == dims => self,
            Some(added) => self.broadcast_in_dim(&dims, added..dims.len()),
            None => self.fail(error!("cannot broadcast shape {own:?} to {dims:?}")),
        }
    }

    pub fn reverse(self, axes: impl Axes) -> Expr<'b> {
        self.op::<ops::Reverse>(&[], |op| op.attribute("dimensions", self.axes(axes)))
    }

    pub fn slice(self, starts: impl Sizes, limits: impl Sizes) -> Expr<'b> {
        self.strided_slice(starts, limits, Dims::from_elem(1, self.rank()))
    }

    pub fn strided_slice(
        self,
        starts: impl Sizes,
        limits: impl Sizes,
        strides: impl Sizes,
    ) -> Expr<'b> {
        let (starts, limits, strides) = (starts.sizes(), limits.sizes(), strides.sizes());
        self.op::<ops::Slice>(&[], |op| {
            op.attribute("start_indices", starts.into_vec())
                .attribute("limit_indices", limits.into_vec())
                .attribute("strides", strides.into_vec())
        })
    }

    /// The indices in `range` along one axis, and all of the others.
    pub fn slice_axis(self, axis: impl Axis, range: Range<usize>) -> Expr<'b> {
        let (axis, dims) = (self.axis(axis), self.dims());
        let starts = (0..dims.len()).map(|at| if at == axis { range.start } else { 0 });
        let limits = (0..dims.len()).map(|at| if at == axis { range.end } else { dims[at] });
        self.slice(starts, limits)
    }

    /// The slice of `sizes` at the scalar `starts`, which are clamped so that it fits.
    pub fn dynamic_slice(self, starts: &[Expr<'b>], sizes: impl Sizes) -> Expr<'b> {
        let sizes = sizes.sizes().into_vec();
        self.op::<ops::DynamicSlice>(starts, |op| op.attribute("slice_sizes", sizes))
    }

    /// This with `update` written at the scalar `starts`, which are clamped so that it fits.
    pub fn dynamic_update_slice(self, update: Expr<'b>, starts: &[Expr<'b>]) -> Expr<'b> {
        self.op::<ops::DynamicUpdateSlice>(&[&[update], starts].concat(), |op| op)
    }

    /// Puts `value` before and after each axis; negative amounts cut.
    pub fn pad(self, value: impl IntoExpr<'b>, edges: &[(i64, i64)]) -> Expr<'b> {
        self.pad_interior(value, edges, Dims::from_elem(0, edges.len()))
    }

    /// Like [`Expr::pad`], and also puts `interior` copies of `value` between neighbours.
    pub fn pad_interior(
        self,
        value: impl IntoExpr<'b>,
        edges: &[(i64, i64)],
        interior: impl Sizes,
    ) -> Expr<'b> {
        let (low, high): (Vec<i64>, Vec<i64>) = edges.iter().copied().unzip();
        let interior = interior.sizes().into_vec();
        self.op::<ops::Pad>(&[value.beside(self)], |op| {
            op.attribute("edge_padding_low", low)
                .attribute("edge_padding_high", high)
                .attribute("interior_padding", interior)
        })
    }
}
