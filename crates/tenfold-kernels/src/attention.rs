//! Scaled dot-product attention, a band of queries at a time, so that scores stay in cache.

use std::ops::Range;

use crate::bounds::{check_output, check_view, volume};
use crate::epilogue::Target;
use crate::isa::with_simd;
use crate::matmul::block::{Product, Rhs, row_part};
use crate::matmul::dot::{FEW, multiply_transposed};
use crate::matmul::pack::Packing;
use crate::matmul::tile::{Kernels, Lhs, TILE_ROWS};
use crate::scratch::Scratch;
use crate::simd::{Simd, Vector};
use crate::threads::Shared;
use crate::vector::{self, BinaryOp, Operands, exponentiate};
use crate::{Context, Isa};

/// Queries whose scores exist at a time.
const BAND: usize = 8 * TILE_ROWS;

/// The sizes of an attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AttentionShape {
    pub batch: usize,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    /// Of queries and keys.
    pub depth: usize,
    /// Of values and the output.
    pub value_depth: usize,
}

/// A `[batch, heads, rows, depth]` view with dense rows. A stride of 0 broadcasts.
#[derive(Clone, Copy, Debug)]
pub struct HeadView<'a> {
    pub data: &'a [f32],
    /// Of the batch, the heads and the rows.
    pub strides: [usize; 3],
}

/// A `[batch, heads, queries, keys]` view. A stride of 0 broadcasts.
#[derive(Clone, Copy, Debug)]
pub struct AttentionBias<'a> {
    pub data: &'a [f32],
    pub strides: [usize; 4],
}

/// The operands of `softmax(scale * query × keyᵀ * factor + bias) × value`.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    pub shape: AttentionShape,
    pub query: HeadView<'a>,
    pub key: HeadView<'a>,
    pub value: HeadView<'a>,
    pub scale: f32,
    /// A mask. Where it is 0 a score is its bias alone, even if the product is not finite.
    pub factor: Option<AttentionBias<'a>>,
    pub bias: Option<AttentionBias<'a>>,
}

/// Stores the attention in `output`, a `[batch, heads, queries, value_depth]` view with dense rows.
///
/// A query whose scores are all minus infinity gets NaN, as from softmax. Panics if an operand is
/// too short, or the output's elements overlap.
pub fn attention(
    context: &Context,
    operands: &Attention,
    output: &mut [f32],
    output_strides: [usize; 3],
) {
    let AttentionShape { batch, heads, queries, keys, depth, value_depth } = operands.shape;
    let axes = |[a, b, c]: [usize; 3], rows: usize, depth: usize| {
        [(batch, a), (heads, b), (rows, c), (depth, 1)]
    };
    check_view("query", operands.query.data.len(), axes(operands.query.strides, queries, depth));
    check_view("key", operands.key.data.len(), axes(operands.key.strides, keys, depth));
    check_view("value", operands.value.data.len(), axes(operands.value.strides, keys, value_depth));
    check_output(output.len(), axes(output_strides, queries, value_depth));
    for view in operands.factor.iter().chain(&operands.bias) {
        let axes = [batch, heads, queries, keys].into_iter().zip(view.strides);
        check_view("factor or bias", view.data.len(), axes);
    }
    if [batch, heads, queries, value_depth].contains(&0) {
        return;
    }
    let (isa, count) = (context.isa(), batch * heads);
    let nanos =
        isa.multiply_add_nanos(volume([count, queries + 4, keys, depth + value_depth + 24]));
    // A head is cut only if threads would idle, since each part packs the keys and values again.
    let threads = context.task_count(nanos).min(context.threads());
    let cuts = (1..=threads)
        .find(|cuts| (count * cuts).is_multiple_of(threads) || count * cuts >= 4 * threads);
    let cuts = cuts.unwrap_or(1).min(queries.div_ceil(BAND));
    let output = Shared::new(output.as_mut_ptr());
    context.parallel_ranges(count * cuts, nanos, &|units, _| {
        for unit in units {
            let index = [unit / cuts / heads, unit / cuts % heads];
            let output = output
                .get()
                .wrapping_add(index[0] * output_strides[0] + index[1] * output_strides[1]);
            let target = Target::plain(output, output_strides[2]);
            // SAFETY: every view is checked, and units have disjoint results.
            unsafe { attend(isa, operands, index, row_part(queries, cuts, unit % cuts), target) };
        }
    });
}

/// The queries `queries` of one head, whose operands must be valid.
unsafe fn attend(
    isa: Isa,
    operands: &Attention,
    [image, head]: [usize; 2],
    queries: Range<usize>,
    output: Target,
) {
    let AttentionShape { keys, depth, value_depth, .. } = operands.shape;
    if keys == 0 {
        // SAFETY: the caller vouches for the output.
        return queries
            .for_each(|row| unsafe { output.at(row, 0).data.write_bytes(0, value_depth) });
    }
    let rows_of = |view: HeadView, depth: usize| {
        Lhs::strided(
            view.data.as_ptr().wrapping_add(image * view.strides[0] + head * view.strides[1]),
            view.strides[2],
            depth,
        )
    };
    let (query, key, value) = (
        rows_of(operands.query, depth),
        rows_of(operands.key, depth),
        rows_of(operands.value, value_depth),
    );
    let kernels = Kernels::new(isa);
    let weigh = with_simd!(isa, S => weigh::<S> as unsafe fn(&Scores, *mut f32));
    let normalize = vector::binary(isa, BinaryOp::Mul, Operands::VectorScalar);

    // For the few queries of a decoding step, keys and values are read where they lie.
    let pack_keys = operands.shape.queries > FEW;
    let pack_values = pack_keys || !value_depth.is_multiple_of(kernels.lanes);
    let stride = kernels.padded(keys);
    let (_scratch, [packed_keys, packed_values, scores, factors]) = Scratch::regions([
        volume([usize::from(pack_keys), depth, stride]),
        volume([usize::from(pack_values), keys, kernels.padded(value_depth)]),
        volume([BAND.min(queries.len()), stride]),
        BAND,
    ]);
    // SAFETY: the regions have the sizes of what is put in them, and the caller vouches for the rest.
    unsafe {
        if pack_keys {
            Packing::plain(key.data, [depth, keys], [1, key.stride], packed_keys).run(
                isa,
                0..depth,
                0..keys,
            );
        }
        let values =
            if pack_values {
                Packing::plain(value.data, [keys, value_depth], [value.stride, 1], packed_values)
                    .run(isa, 0..keys, 0..value_depth);
                Rhs::packed(&kernels, packed_values, keys, value_depth)
            } else {
                Rhs::in_place(&kernels, value.data, value.stride, value_depth)
            };
        let bands = queries.len().div_ceil(BAND);
        for band in (0..bands).map(|band| row_part(queries.len(), bands, band)) {
            let (first, rows) = (queries.start + band.start, band.len());
            let (lhs, target) = (query.skip_rows(first), Target::plain(scores, stride));
            if pack_keys {
                Product {
                    rows,
                    lhs,
                    rhs: Rhs::packed(&kernels, packed_keys, depth, stride),
                    target,
                }
                .run(&kernels);
            } else {
                multiply_transposed(isa, [rows, keys], lhs, key, target);
            }
            let band_of = |AttentionBias { data, strides }| {
                let start = image * strides[0] + head * strides[1] + first * strides[2];
                (data.as_ptr().add(start), [strides[2], strides[3]])
            };
            let (bias, bias_strides) = operands.bias.map_or((&raw const NO_BIAS, [0, 0]), band_of);
            let (scale, mask) = (operands.scale, operands.factor.map(band_of));
            weigh(
                &Scores { data: scores, rows, keys, stride, scale, mask, bias, bias_strides },
                factors,
            );
            let target = output.at(first, 0);
            Product { rows, lhs: Lhs::strided(scores, stride, keys), rhs: values, target }
                .run(&kernels);
            normalize(
                rows,
                value_depth,
                target.data,
                target.stride,
                factors,
                1,
                target.data,
                target.stride,
            );
        }
    }
}

static NO_BIAS: f32 = 0.0;

/// The products of a band of queries with all keys.
#[derive(Clone, Copy)]
struct Scores {
    data: *mut f32,
    rows: usize,
    keys: usize,
    /// `keys` rounded up to whole vectors.
    stride: usize,
    scale: f32,
    mask: Option<(*const f32, [usize; 2])>,
    bias: *const f32,
    bias_strides: [usize; 2],
}

/// Turns scores into softmax's numerators, and stores the inverse of each row's sum in `factors`.
unsafe fn weigh<S: Simd>(scores: &Scores, factors: *mut f32) {
    let Scores {
        data,
        rows,
        keys,
        stride,
        scale,
        mask,
        bias,
        bias_strides: [row_stride, key_stride],
    } = *scores;
    // SAFETY: the caller vouches for the CPU, the scores, their biases and the factors.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                // All maxima come first, so that no exponential waits for one.
                for row in 0..rows {
                    let (scores, bias) = (data.add(row * stride), bias.add(row * row_stride));
                    if let Some((mask, [down, across])) = mask {
                        apply_mask(s, scores, keys, mask.add(row * down), across);
                    }
                    *factors.add(row) = match key_stride {
                        0 => adjust(
                            s,
                            scores,
                            keys,
                            scale,
                            #[inline(always)]
                            |_, _| s.splat(*bias),
                        ),
                        1 => adjust(
                            s,
                            scores,
                            keys,
                            scale,
                            #[inline(always)]
                            |key, count| s.load_up_to(bias.add(key), count),
                        ),
                        _ => {
                            (0..keys).for_each(|key| {
                                *scores.add(key) =
                                    *scores.add(key) * scale + *bias.add(key * key_stride)
                            });
                            adjust(
                                s,
                                scores,
                                keys,
                                1.0,
                                #[inline(always)]
                                |_, _| s.zero(),
                            )
                        }
                    };
                }
                for row in 0..rows {
                    let (scores, factor) = (data.add(row * stride), factors.add(row));
                    *factor = 1.0 / exponentiate(s, scores, scores, stride, *factor).first();
                }
            },
        );
    }
}

/// Multiplies a row of scores by the values of `mask`, which are `stride` apart. Zero wins.
#[inline(always)]
unsafe fn apply_mask<S: Simd>(
    s: S,
    scores: *mut f32,
    keys: usize,
    mask: *const f32,
    stride: usize,
) {
    // SAFETY: the caller vouches for the padded row, and for a mask value for each key.
    unsafe {
        if stride != 1 {
            return (0..keys).for_each(|key| {
                let factor = *mask.add(key * stride);
                *scores.add(key) = if factor == 0.0 { 0.0 } else { *scores.add(key) * factor };
            });
        }
        for key in (0..keys).step_by(S::LANES) {
            let factor = s.load_up_to(mask.add(key), keys - key);
            let product = s.load(scores.add(key)) * factor;
            s.store(scores.add(key), S::V::select(factor.equal(s.zero()), s.zero(), product));
        }
    }
}

/// Scales a row of scores, adds `bias(key, count)`, pads the row to whole vectors with minus
/// infinity, and returns its maximum.
#[inline(always)]
unsafe fn adjust<S: Simd>(
    s: S,
    scores: *mut f32,
    keys: usize,
    scale: f32,
    bias: impl Fn(usize, usize) -> S::V,
) -> f32 {
    const PADDING: [f32; 16] = [f32::NEG_INFINITY; 16];
    let (whole, mut max) = (keys - keys % S::LANES, s.splat(f32::NEG_INFINITY));
    // SAFETY: the caller vouches for the padded row.
    unsafe {
        for key in (0..whole / S::LANES).map(|vector| vector * S::LANES) {
            let score = s.load(scores.add(key)).mul_add(s.splat(scale), bias(key, S::LANES));
            s.store(scores.add(key), score);
            max = max.max(score);
        }
        if whole < keys {
            let score =
                s.load(scores.add(whole)).mul_add(s.splat(scale), bias(whole, keys - whole));
            let inside = s.load_first(PADDING.as_ptr(), keys - whole, 0.0).less(s.zero());
            let score = S::V::select(inside, score, s.splat(f32::NEG_INFINITY));
            s.store(scores.add(whole), score);
            max = max.max(score);
        }
    }
    s.fold(max, S::V::max).first()
}
