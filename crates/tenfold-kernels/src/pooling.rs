//! Two-dimensional pooling of NHWC images.

use std::ops::Range;

use crate::bounds::{check_dense, volume};
use crate::isa::with_simd;
use crate::reduce::Grid;
use crate::simd::Simd;
use crate::threads::Shared;
use crate::vector::reduction::{Max, Reducer, Sum};
use crate::{Context, WindowAxis};

/// The sizes of a pooling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PoolGeometry {
    pub batch: usize,
    pub height: WindowAxis,
    pub width: WindowAxis,
    pub channels: usize,
}

impl PoolGeometry {
    /// `[batch, height, width, channels]`.
    pub fn input_shape(&self) -> [usize; 4] {
        [self.batch, self.height.input, self.width.input, self.channels]
    }

    /// `[batch, height, width, channels]`.
    pub fn output_shape(&self) -> [usize; 4] {
        [self.batch, self.height.output(), self.width.output(), self.channels]
    }
}

/// What is made of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolOp {
    /// Propagates NaN. Padding is minus infinity.
    Max,
    /// As `Max`, but padding is zero, as after an explicit pad.
    MaxWithZeroPadding,
    Sum,
    /// Divides by the number of taps, or only of those inside the image.
    Average {
        count_padding: bool,
    },
}

/// Pools a dense image. Panics if a length disagrees with `geometry`.
pub fn pool2d(
    context: &Context,
    geometry: &PoolGeometry,
    op: PoolOp,
    input: &[f32],
    output: &mut [f32],
) {
    let shape @ [batch, height, ..] = geometry.output_shape();
    check_dense("input", input.len(), geometry.input_shape());
    check_dense("output", output.len(), shape);
    if output.is_empty() {
        return;
    }
    let kernel = with_simd!(context.isa(), S => match op {
        PoolOp::Max | PoolOp::MaxWithZeroPadding => pool_lines::<S, Max> as unsafe fn(_, _, _, &[f32], _),
        PoolOp::Sum | PoolOp::Average { .. } => pool_lines::<S, Sum>,
    });
    let nanos = volume([output.len(), geometry.height.window, geometry.width.window]) / 12;
    let output = Shared::new(output.as_mut_ptr());
    // SAFETY: the lengths are checked, and tasks have disjoint lines.
    context.parallel_ranges(batch * height, nanos, &|lines, _| unsafe {
        kernel(*geometry, op, lines, input, output.get())
    });
}

/// Computes the rows `lines` of the output, counted through the whole batch.
unsafe fn pool_lines<S: Simd, R: Reducer>(
    geometry: PoolGeometry,
    op: PoolOp,
    lines: Range<usize>,
    input: &[f32],
    output: *mut f32,
) {
    let PoolGeometry { height, width, channels, .. } = geometry;
    let [_, output_height, output_width, _] = geometry.output_shape();
    let (row_len, all_taps) = (width.input * channels, height.window * width.window);
    // SAFETY: the caller vouches for the CPU and the images, and a grid has only taps inside.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for line in lines {
                    let (image, y) = (line / output_height, line % output_height);
                    let rows = height.taps_inside(y);
                    let top = (image * height.input).wrapping_add(height.position(y, rows.start));
                    for x in 0..output_width {
                        let columns = width.taps_inside(x);
                        let corner = top
                            .wrapping_mul(width.input)
                            .wrapping_add(width.position(x, columns.start));
                        let taps = rows.len() * columns.len();
                        let scale = match op {
                            PoolOp::Average { count_padding } => {
                                1.0 / (if count_padding { all_taps } else { taps }) as f32
                            }
                            _ => 1.0,
                        };
                        let source = input.as_ptr().wrapping_add(corner.wrapping_mul(channels));
                        let axes = [
                            (rows.len(), height.dilation * row_len),
                            (columns.len(), width.dilation * channels),
                        ];
                        let result = output.add((line * output_width + x) * channels);
                        Grid { source, axes, channels, scale }.reduce::<S, R>(s, result);
                        if op == PoolOp::MaxWithZeroPadding && taps < all_taps {
                            for value in std::slice::from_raw_parts_mut(result, channels) {
                                *value = if *value <= 0.0 { 0.0 } else { *value };
                            }
                        }
                    }
                }
            },
        );
    }
}
