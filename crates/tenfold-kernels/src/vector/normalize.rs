//! Softmax and layer normalisation of rows.

use std::f32::consts::LOG2_E;

use super::UnaryFn;
use super::math::quick_exp2;
use super::reduction::{QuickMax, Sum, reduce_row};
use crate::Isa;
use crate::isa::with_simd;
use crate::simd::{Simd, Twice, Vector};

/// The parameters of `(x - mean) / sqrt(variance + epsilon) * scale + offset`.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm {
    pub epsilon: f32,
    /// One value for each column, or null for ones.
    pub scale: *const f32,
    /// One value for each column, or null for zeros.
    pub offset: *const f32,
}

/// `(parameters, rows, columns, source, stride, result, stride)`: see the [module](super) for the
/// contract.
pub type LayerNormFn = unsafe fn(&LayerNorm, usize, usize, *const f32, usize, *mut f32, usize);

/// The primitive for the softmax of each row. Panics unless this CPU has `isa`.
pub fn softmax(isa: Isa) -> UnaryFn {
    with_simd!(isa, S => softmax_kernel::<S>)
}

/// The primitive that normalises each row. Panics unless this CPU has `isa`.
pub fn layer_norm(isa: Isa) -> LayerNormFn {
    with_simd!(isa, S => layer_norm_kernel::<S>)
}

/// Stores `value(column, count)` along a row, a vector at a time; `count` lanes of it are used.
#[inline(always)]
pub(crate) unsafe fn map_row<S: Simd>(
    s: S,
    result: *mut f32,
    columns: usize,
    value: impl Fn(usize, usize) -> S::V,
) {
    let whole = columns - columns % S::LANES;
    // SAFETY: the caller vouches for `columns` results.
    unsafe {
        for vector in 0..whole / S::LANES {
            s.store(result.add(vector * S::LANES), value(vector * S::LANES, S::LANES));
        }
        if whole < columns {
            s.store_first(result.add(whole), columns - whole, value(whole, columns - whole));
        }
    }
}

#[inline(always)]
fn exp_below<S: Simd>(s: S, x: S::V, max: f32) -> S::V {
    quick_exp2(s, s.splat(-127.0).max((x - s.splat(max)) * s.splat(LOG2_E)))
}

/// Stores e^(x - max) for a row of `count` values, and returns their sum in every lane.
#[inline(always)]
pub(crate) unsafe fn exponentiate<S: Simd>(
    s: S,
    source: *const f32,
    result: *mut f32,
    count: usize,
    max: f32,
) -> S::V {
    let (twice, step) = (Twice(s), 2 * S::LANES);
    let (mut total, mut done) = (s.zero(), 0);
    // SAFETY: the caller vouches for both rows, and each access ends by `count`.
    unsafe {
        while done + step <= count {
            // Added in blocks, as a long row has many terms that are small beside the total.
            let (mut sum, end) = (twice.zero(), count.min(done + 64 * step));
            while done + step <= end {
                let e = exp_below(twice, twice.load(source.add(done)), max);
                twice.store(result.add(done), e);
                (sum, done) = (sum + e, done + step);
            }
            total = total + (sum.0 + sum.1);
        }
        while done < count {
            let lanes = S::LANES.min(count - done);
            let e = exp_below(s, s.load_first(source.add(done), lanes, f32::NEG_INFINITY), max);
            s.store_up_to(result.add(done), lanes, e);
            (total, done) = (total + e, done + lanes);
        }
    }
    s.sum(total)
}

unsafe fn softmax_kernel<S: Simd>(
    rows: usize,
    columns: usize,
    source: *const f32,
    source_stride: usize,
    result: *mut f32,
    result_stride: usize,
) {
    // SAFETY: the caller vouches for the CPU and the rows.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for row in 0..rows {
                    let (source, result) = (
                        source.wrapping_add(row * source_stride),
                        result.wrapping_add(row * result_stride),
                    );
                    let max = reduce_row::<S, QuickMax>(
                        s,
                        source,
                        columns,
                        f32::NEG_INFINITY,
                        #[inline(always)]
                        |x| x,
                    );
                    let scale =
                        s.splat(1.0) / exponentiate(s, source, result, columns, max.first());
                    map_row(
                        s,
                        result,
                        columns,
                        #[inline(always)]
                        |at, count| s.load_up_to(result.add(at), count) * scale,
                    );
                }
            },
        );
    }
}

unsafe fn layer_norm_kernel<S: Simd>(
    parameters: &LayerNorm,
    rows: usize,
    columns: usize,
    source: *const f32,
    source_stride: usize,
    result: *mut f32,
    result_stride: usize,
) {
    let LayerNorm { epsilon, scale, offset } = *parameters;
    // SAFETY: the caller vouches for the CPU, the rows and the parameters that are not null.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let length = s.splat(columns as f32);
                for row in 0..rows {
                    let (source, result) = (
                        source.wrapping_add(row * source_stride),
                        result.wrapping_add(row * result_stride),
                    );
                    let mean = reduce_row::<S, Sum>(
                        s,
                        source,
                        columns,
                        0.0,
                        #[inline(always)]
                        |x| x,
                    ) / length;
                    let squares = reduce_row::<S, Sum>(
                        s,
                        source,
                        columns,
                        mean.first(),
                        #[inline(always)]
                        |x| (x - mean) * (x - mean),
                    );
                    let inverse_deviation =
                        s.splat(1.0) / (squares / length + s.splat(epsilon)).sqrt();
                    map_row(
                        s,
                        result,
                        columns,
                        #[inline(always)]
                        |at, count| {
                            let normal =
                                (s.load_up_to(source.add(at), count) - mean) * inverse_deviation;
                            let scale = if scale.is_null() {
                                s.splat(1.0)
                            } else {
                                s.load_up_to(scale.add(at), count)
                            };
                            let offset = if offset.is_null() {
                                s.zero()
                            } else {
                                s.load_up_to(offset.add(at), count)
                            };
                            normal.mul_add(scale, offset)
                        },
                    );
                }
            },
        );
    }
}
