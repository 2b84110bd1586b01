//! The gradient of a maximum over windows.

use std::ops::Range;

use crate::bounds::{check_dense, volume};
use crate::isa::with_simd;
use crate::simd::{Simd, Vector};
use crate::threads::Shared;
use crate::{Context, PoolGeometry};

/// Adds each window's element of `gradient` to zeros, at the window's first maximum. A tap is kept
/// for as long as it is no less than the next, so a NaN gives way. All images are dense.
///
/// Panics if a length disagrees with `geometry`, or a window has 2²⁴ taps or more.
pub fn max_pool_gradient(
    context: &Context,
    geometry: &PoolGeometry,
    input: &[f32],
    gradient: &[f32],
    output: &mut [f32],
) {
    let taps = volume([geometry.height.window, geometry.width.window]);
    assert!(taps < 1 << 24, "a float cannot count {taps} taps");
    check_dense("input", input.len(), geometry.input_shape());
    check_dense("gradient", gradient.len(), geometry.output_shape());
    check_dense("output", output.len(), geometry.input_shape());
    let kernel = with_simd!(context.isa(), S => route::<S> as unsafe fn(_, _, &[f32], &[f32], _));
    let nanos = volume([gradient.len(), taps]) / 4;
    let output = Shared::new(output.as_mut_ptr());
    // SAFETY: the lengths are checked, and tasks have disjoint images.
    context.parallel_ranges(geometry.batch, nanos, &|images, _| unsafe {
        kernel(*geometry, images, input, gradient, output.get())
    });
}

/// Computes these images of the output.
unsafe fn route<S: Simd>(
    geometry: PoolGeometry,
    images: Range<usize>,
    input: &[f32],
    gradient: &[f32],
    output: *mut f32,
) {
    let PoolGeometry { height, width, channels, .. } = geometry;
    let [_, lines, columns, _] = geometry.output_shape();
    let row_len = width.input * channels;
    let steps = [height.dilation * row_len, width.dilation * channels];
    // SAFETY: the caller vouches for the CPU and the images, and only taps inside are visited.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for image in images {
                    let start = image * height.input * row_len;
                    output.add(start).write_bytes(0, height.input * row_len);
                    for y in 0..lines {
                        let rows = height.taps_inside(y);
                        for x in 0..columns {
                            let taps = width.taps_inside(x);
                            if rows.is_empty() || taps.is_empty() {
                                continue;
                            }
                            let corner = start
                                + height.position(y, rows.start) * row_len
                                + width.position(x, taps.start) * channels;
                            let source = gradient
                                .as_ptr()
                                .add(((image * lines + y) * columns + x) * channels);
                            let axes = [(rows.len(), steps[0]), (taps.len(), steps[1])];
                            let (input, output) = (input.as_ptr().add(corner), output.add(corner));
                            let whole = channels - channels % S::LANES;
                            for lane in (0..whole).step_by(S::LANES) {
                                window(
                                    s,
                                    axes,
                                    S::LANES,
                                    input.add(lane),
                                    source.add(lane),
                                    output.add(lane),
                                );
                            }
                            if whole < channels {
                                window(
                                    s,
                                    axes,
                                    channels - whole,
                                    input.add(whole),
                                    source.add(whole),
                                    output.add(whole),
                                );
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Routes `count` channels of one window, whose taps have these counts and strides.
#[inline(always)]
unsafe fn window<S: Simd>(
    s: S,
    [(rows, down), (columns, across)]: [(usize, usize); 2],
    count: usize,
    input: *const f32,
    gradient: *const f32,
    output: *mut f32,
) {
    // SAFETY: the caller vouches for `count` elements of the gradient, and of each tap.
    unsafe {
        let (mut best, mut winner, mut tap) = (s.load_up_to(input, count), s.zero(), s.zero());
        for row in 0..rows {
            for column in 0..columns {
                let value = s.load_up_to(input.add(row * down + column * across), count);
                let (is_less, is_unordered) = (best.less(value), best.unordered(value));
                best = S::V::select(is_unordered, value, S::V::select(is_less, value, best));
                winner = S::V::select(is_unordered, tap, S::V::select(is_less, tap, winner));
                tap = tap + s.splat(1.0);
            }
        }
        let (gradient, mut tap) = (s.load_up_to(gradient, count), s.zero());
        for row in 0..rows {
            for column in 0..columns {
                let target = output.add(row * down + column * across);
                let share = S::V::select(winner.equal(tap), gradient, s.zero());
                s.store_up_to(target, count, s.load_up_to(target, count) + share);
                tap = tap + s.splat(1.0);
            }
        }
    }
}
