//! The gradients of ops that pick one element of each window, by way of the windows written out.

use super::put_back;
use crate::ops::prelude::*;
use crate::ops::window::{Padding, Path, Placement};
use crate::ops::windows::Dilation2D;

/// The elements of each window, along a new last axis.
pub(super) struct Windows<'a> {
    placement: &'a Placement<'a>,
    image: Dims,
    taps: Vec<usize>,
    paths: Vec<Path>,
}

impl<'a> Windows<'a> {
    pub(super) fn new(placement: &'a Placement, image: Dims, taps: Vec<usize>) -> Result<Self> {
        Ok(Windows { paths: placement.paths(&image, &taps)?, placement, image, taps })
    }

    /// For each spatial axis, the position of each tap at each stop. Padding lies out of range.
    fn positions<'b>(&self, b: &'b Builder) -> Vec<(usize, Expr<'b>)> {
        let along = |(at, axis): (usize, usize)| {
            let dims = [self.paths[at].stops, self.taps[at]];
            let [stop, tap] = [0, 1].map(|axis| b.iota(DType::I64, dims, axis));
            let dilation = self.placement.dilations.get(axis).copied().unwrap_or(1);
            (axis, stop * self.placement.strides[axis] + tap * dilation - self.paths[at].padding.0)
        };
        self.placement.spatial_axes().enumerate().map(along).collect()
    }

    /// Brings the taps last, in a tensor that has a stop and a tap for each spatial axis.
    fn taps_last(&self) -> Vec<usize> {
        let first = self.placement.spatial_axes().start;
        let taps: Vec<usize> = (0..self.taps.len()).map(|at| first + 2 * at + 1).collect();
        let others = (0..self.image.len() + taps.len()).filter(|axis| !taps.contains(axis));
        others.chain(taps.iter().copied()).collect()
    }

    /// The windows of `x`, with `outside` in the padding.
    pub(super) fn of<'b>(&self, mut x: Expr<'b>, outside: Expr<'b>) -> Expr<'b> {
        for (axis, positions) in self.positions(x.builder()).into_iter().rev() {
            x = x.take(positions, axis);
            let is_inside = positions.in_range(self.image[axis]);
            x = is_inside.broadcast_in_dim(x.dims(), [axis, axis + 1]).select(x, outside);
        }
        let x = x.transpose(self.taps_last());
        x.reshape(x.dims().into_iter().take(self.image.len()).chain([self.taps.iter().product()]))
    }

    /// Adds the elements of each window to the places in the image that it covers.
    pub(super) fn put_back<'b>(&self, windows: Expr<'b>) -> Expr<'b> {
        let stops = windows.dims().into_iter().take(self.image.len());
        let order = self.taps_last();
        let back = (0..order.len()).flat_map(|axis| order.iter().position(|&at| at == axis));
        let mut x = windows.reshape(stops.chain(self.taps.iter().copied())).transpose(back);
        for (axis, positions) in self.positions(x.builder()) {
            x = put_back(x, positions, axis, self.image[axis]);
        }
        x
    }
}

/// Of the flags along the last axis, only the first that is set.
pub(super) fn first_only(flags: Expr) -> Expr {
    let positions = flags.positions(flags.rank().saturating_sub(1));
    positions.eq(flags.select(positions, flags.dim(-1)).min_keepdims(-1))
}

macro_rules! dilation_gradients {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident -> $result:ident like $like:ident = $finish:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(input: (T & Real), filter: T, out_backprop: T)
                { strides: List<i64>, rates: List<i64>, padding: Padding } -> $result
        }

        impl $view {
            fn forward(&self) -> Dilation2D {
                let Self { input, filter, strides, rates, padding, declared, .. } = self.clone();
                Dilation2D { input, filter, strides, rates, padding, declared }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                self.forward().verify()?;
                self.out_backprop.expect_shape("out_backprop", self.forward().infer()?.shape())?;
                Ok(self.$like.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let [x, filter, gradient] = [&self.input, &self.filter, &self.out_backprop].map(|it| b.expr(it));
                if gradient.element_count() == 0 {
                    return Ok(b.expr(&self.$like).full_like(0));
                }
                let forward = self.forward();
                let placement = forward.placement();
                let windows = Windows::new(&placement, x.dims(), filter.dims()[..2].to_vec())?;
                let finish: fn(&Windows, Expr<'b>) -> Expr<'b> = $finish;
                let shares = winning_taps(&windows, x, filter).select(gradient.expand_dims(-1), 0);
                Ok(finish(&windows, shares).reshape(self.declared.sizes()?))
            }
        }
    )*};
}

dilation_gradients! {
    /// The gradient of `tf.Dilation2D` for its input.
    "tf.Dilation2DBackpropInput" Dilation2DBackpropInput -> in_backprop like input
        = |windows, shares| windows.put_back(shares);
    /// The gradient of `tf.Dilation2D` for its filter.
    "tf.Dilation2DBackpropFilter" Dilation2DBackpropFilter -> filter_backprop like filter
        = |_, shares| shares.sum([0, 1, 2]).swap_axes(0, 1);
}

/// Marks the first tap of each window at which the sum of pixel and filter is largest.
fn winning_taps<'b>(windows: &Windows, x: Expr<'b>, filter: Expr<'b>) -> Expr<'b> {
    let everywhere = x.builder().full(DType::Bool, x.dims(), true);
    let is_pixel = windows.of(everywhere, everywhere.scalar_like(false));
    let heights = filter.reshape([filter.dim(0) * filter.dim(1), filter.dim(2)]).swap_axes(0, 1);
    let sums = is_pixel.select(windows.of(x, x.scalar_like(0)) + heights, x.lowest());
    first_only(is_pixel & sums.eq(sums.max_keepdims(-1)))
}
