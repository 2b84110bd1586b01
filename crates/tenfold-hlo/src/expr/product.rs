//! Matrix products and convolutions.

use tenfold_ir::error;

use super::Expr;
use crate::attributes::{ConvDimensions, DotDimensions, Pairs, Window};
use crate::ops;

impl<'b> Expr<'b> {
    /// Builds [`ops::DotGeneral`].
    pub fn dot_general(self, rhs: Expr<'b>, dimensions: DotDimensions) -> Expr<'b> {
        self.op::<ops::DotGeneral>(&[rhs], |op| op.attribute("dot_dimension_numbers", dimensions))
    }

    /// Multiplies the matrices in the last two axes; the axes before them broadcast.
    pub fn matmul(self, rhs: Expr<'b>) -> Expr<'b> {
        self.matmul_transposed(rhs, false, false)
    }

    /// Like [`Expr::matmul`], with either operand's matrices transposed first.
    pub fn matmul_transposed(
        self,
        rhs: Expr<'b>,
        transpose_lhs: bool,
        transpose_rhs: bool,
    ) -> Expr<'b> {
        let (left, right) = (self.dims(), rhs.dims());
        let (Some((left_batch, left_matrix)), Some((right_batch, right_matrix))) =
            (left.split_last_chunk::<2>(), right.split_last_chunk::<2>())
        else {
            return self.fail(error!("needs matrices, but got shapes {left:?} and {right:?}"));
        };
        let contracted = |batch_rank: usize, is_last: bool| vec![batch_rank + usize::from(is_last)];
        // One matrix on the right, such as a layer's weights, serves every batch as it is.
        if right_batch.is_empty() {
            let dimensions = DotDimensions {
                lhs_contracting_dimensions: contracted(left_batch.len(), !transpose_lhs),
                rhs_contracting_dimensions: contracted(0, transpose_rhs),
                ..DotDimensions::default()
            };
            return self.dot_general(rhs, dimensions);
        }
        let batch = match tenfold_ir::Shape::from(left_batch).broadcast(&right_batch.into()) {
            Ok(shape) => shape.to_static().unwrap_or_default(),
            Err(error) => return self.fail(error),
        };
        let dimensions = DotDimensions {
            lhs_batching_dimensions: (0..batch.len()).collect(),
            rhs_batching_dimensions: (0..batch.len()).collect(),
            lhs_contracting_dimensions: contracted(batch.len(), !transpose_lhs),
            rhs_contracting_dimensions: contracted(batch.len(), transpose_rhs),
        };
        let lhs = self.broadcast_to(batch.iter().chain(left_matrix));
        lhs.dot_general(rhs.broadcast_to(batch.iter().chain(right_matrix)), dimensions)
    }

    /// Builds [`ops::Convolution`], with the features split into `feature_groups`.
    pub fn convolution(
        self,
        kernel: Expr<'b>,
        dimensions: ConvDimensions,
        window: Window,
        feature_groups: usize,
    ) -> Expr<'b> {
        self.op::<ops::Convolution>(&[kernel], |op| {
            op.attribute("dimension_numbers", dimensions)
                .attribute("window_strides", unless_empty(window.strides))
                .attribute("padding", unless_empty(window.padding).map(Pairs))
                .attribute("lhs_dilation", unless_empty(window.base_dilations))
                .attribute("rhs_dilation", unless_empty(window.window_dilations))
                .attribute("feature_group_count", feature_groups)
                .attribute("batch_group_count", 1_usize)
        })
    }
}

pub(super) fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}
