//! Copies a block of each operand with magnitudes near 1, and sums the products of its own pairs.

use std::ops::Range;

use super::tile::{MAX_VECTORS, Tiles};
use super::{GROUP, Scales, Staged, TILE_ROWS, tile_runs};
use crate::matmul::block::Product;
use crate::simd::{Simd, Vector, prefetch_far};

/// 1 in the lanes that start a pair.
const PAIR_STARTS: [f32; 16] = {
    let (mut lanes, mut lane) = ([0.0; 16], 0);
    while lane < lanes.len() {
        lanes[lane] = 1.0;
        lane += GROUP;
    }
    lanes
};
/// The mean squares of rows that can be scaled, apart from rows of zeros.
const SQUARES: Range<f32> = 1e-30..1e30;

/// The largest power of two up to `x`, or 0 below the normal numbers.
#[inline(always)]
pub(super) fn power_of_two(x: f32) -> f32 {
    f32::from_bits(x.to_bits() & 0x7f80_0000)
}

/// The inverse of a scale. That of 0, which only zeros have, is 0.
#[inline(always)]
pub(super) fn inverse(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}

/// Stages the terms `depths` of the band's rows. Returns false if one is too large or small to be
/// scaled, or is not finite. The operands must be valid, and the regions large enough.
pub(super) unsafe fn rows<S: Simd>(
    band: &Product,
    depths: Range<usize>,
    mut staged: Staged,
) -> bool {
    let mut band = *band;
    for (tiles, height) in tile_runs(band.rows) {
        for _ in 0..tiles {
            // SAFETY: the caller vouches for the CPU and the operands.
            let scaled = unsafe {
                match height {
                    TILE_ROWS => tile::<S, TILE_ROWS>(&band, depths.clone(), staged),
                    _ => tile::<S, { TILE_ROWS + 1 }>(&band, depths.clone(), staged),
                }
            };
            if !scaled {
                return false;
            }
            band.lhs = band.lhs.skip_rows(height);
            staged.rows = staged.rows.wrapping_add(height * depths.len());
            staged.row_terms = staged.row_terms.wrapping_add(2 * height);
        }
    }
    true
}

unsafe fn tile<S: Simd, const ROWS: usize>(
    band: &Product,
    depths: Range<usize>,
    staged: Staged,
) -> bool {
    let (lhs, factors) = (band.lhs, band.rhs.scales.depths);
    // SAFETY: the caller vouches for the CPU, the band's first rows and the regions.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let (mut squares, mut pairs) = ([s.zero(); ROWS], [s.zero(); ROWS]);
                let (mut k, mut copy) = (depths.start, staged.rows);
                let mut segment = if lhs.segments == 1 { 0 } else { k / lhs.depth };
                let below = if lhs.table.is_null() { 2 * ROWS * lhs.stride } else { 0 };
                while k < depths.end {
                    let (rows, first) = (lhs.rows::<ROWS>(segment), segment * lhs.depth);
                    while k < depths.end.min(first + lhs.depth) {
                        let factor = s.load(factors.add(k));
                        for row in 0..ROWS {
                            let source = rows[row].add(k - first);
                            prefetch_far(source.wrapping_add(below));
                            let value = s.load(source) * factor;
                            squares[row] = value.mul_add(value, squares[row]);
                            pairs[row] = value.mul_add(value.exchange(1), pairs[row]);
                            s.store(copy, value);
                            copy = copy.add(S::LANES);
                        }
                        k += S::LANES;
                    }
                    segment += 1;
                }
                let vectors = depths.len() / S::LANES;
                let at =
                    |vector: usize, row: usize| staged.rows.add((vector * ROWS + row) * S::LANES);
                // A loop of its own, with no exit, lets the sums above stay in registers.
                let mut totals = [[0.0; 2]; ROWS];
                for row in 0..ROWS {
                    let pairs = pairs[row] * s.load(PAIR_STARTS.as_ptr());
                    totals[row] = [s.sum(squares[row]).first(), s.sum(pairs).first()];
                }
                let mut inverses = [0.0; ROWS];
                for (row, &[squares, pairs]) in totals.iter().enumerate() {
                    let square = squares / depths.len() as f32;
                    let is_zero = || {
                        let lanes = |vector| std::slice::from_raw_parts(at(vector, row), S::LANES);
                        (0..vectors).flat_map(lanes).all(|&value| value == 0.0)
                    };
                    if !SQUARES.contains(&square) && !is_zero() {
                        return false;
                    }
                    let scale = power_of_two(square.sqrt());
                    let factor = inverse(scale);
                    *staged.row_terms.add(2 * row) = -pairs * factor * factor;
                    *staged.row_terms.add(2 * row + 1) = scale;
                    inverses[row] = factor;
                }
                for vector in 0..vectors {
                    for (row, &factor) in inverses.iter().enumerate() {
                        s.store(at(vector, row), s.load(at(vector, row)) * s.splat(factor));
                    }
                }
                true
            },
        )
    }
}

/// Stages the block of a panel at `source`, and its column terms, for `tiles`. All must be valid.
pub(super) unsafe fn panel<S: Simd>(source: *const f32, scales: Scales, tiles: &Tiles) {
    let Tiles { staged, depth, column_terms, .. } = *tiles;
    // SAFETY: the caller vouches for the CPU, the block, its scales and the regions.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let width = S::PANEL_VECTORS * S::LANES;
                let (mut factors, mut terms) = ([s.zero(); MAX_VECTORS], [s.zero(); MAX_VECTORS]);
                for (vector, factor) in factors[..S::PANEL_VECTORS].iter_mut().enumerate() {
                    let scale = s.load(scales.columns.add(vector * S::LANES));
                    *factor = S::V::select(scale.equal(s.zero()), scale, s.splat(1.0) / scale);
                }
                for group in (0..depth / GROUP).map(|group| group * GROUP) {
                    for vector in 0..S::PANEL_VECTORS {
                        let mut values = [s.zero(); GROUP];
                        for (k, value) in (group..).zip(&mut values) {
                            let at = k * width + vector * S::LANES;
                            *value = s.load(source.add(at))
                                * factors[vector]
                                * s.splat(*scales.inverse_depths.add(k));
                            s.store(staged.panel.add(at), *value);
                        }
                        terms[vector] = values[0].neg_mul_add(values[1], terms[vector]);
                    }
                }
                for (vector, &term) in terms[..S::PANEL_VECTORS].iter().enumerate() {
                    s.store(column_terms.add(vector * S::LANES), term);
                }
            },
        );
    }
}
