//! Finishes sums with two fused multiply-adds, which give exactly what 64 bits would.
//!
//! The factor is split into a coarse part, a multiple of 2⁻²³, and a fine rest. For a sum of at most
//! 24 bits, the fine product plus the offset is below 2, where floats hold every such multiple.
//! Rounding it down therefore leaves the floor of the total as it is, and so does rounding the
//! total down. A larger sum is inexact, but saturates the result.

use super::finish::{Block, copy_short};
use super::tile::MOST_COLUMNS;
use crate::arithmetic::Bounds;
use crate::simd::{MOST_BYTES, Packer, Simd};
use crate::{Kind, Narrowing, Scaling};

const GRID_BITS: u32 = 23;
/// A result this far from its zero point saturates a byte.
const SATURATING: i128 = 258;

/// Scalings to bytes. They need a thread that [rounds down](tenfold_kernels::parts::RoundDown).
pub(crate) struct Floats {
    /// The bits of the coarse and fine parts, and of the offsets below zero and from there on, for
    /// each column. They are padded, so that a panel can be read from any column.
    pub words: [Vec<i32>; 4],
    pub needs_one_offset: bool,
    kind: Kind,
    bounds: Bounds,
}

impl Floats {
    /// Gives `None` unless floats are exact for all sums that are within `reach` of their bias.
    pub fn new(columns: usize, reach: i64, each: &[(i64, Scaling)], to: Narrowing) -> Option<Self> {
        let bounds = to.bounds().filter(|_| to.kind.width() == 1 && to.kind.holds(to.zero))?;
        let column = |&(bias, scaling): &(i64, Scaling)| {
            let sums = [bias.saturating_sub(reach), bias.saturating_add(reach)];
            let are_short = scaling.offsets.iter().all(|offset| offset.unsigned_abs() < 1 << 62);
            (are_short && Kind::I32.holds(scaling.multiplier)).then_some(())?;
            split(scaling, sums, to).or_else(|| constant(scaling, sums, to))
        };
        let parts: Vec<[f32; 4]> = each.iter().map(column).collect::<Option<_>>()?;
        let padded = |word: usize| {
            let bits = parts.iter().map(|parts| parts[word].to_bits() as i32);
            bits.cycle().take(columns + MOST_COLUMNS).collect()
        };
        let needs_one_offset = parts.iter().all(|parts| parts[2] == parts[3]);
        Some(Floats { words: std::array::from_fn(padded), needs_one_offset, kind: to.kind, bounds })
    }

    #[inline(always)]
    pub(super) fn packer<S: Simd>(&self, s: S) -> Packer<S> {
        Packer::new(s, self.kind, self.bounds)
    }
}

fn split(scaling: Scaling, sums: [i64; 2], to: Narrowing) -> Option<[f32; 4]> {
    let Scaling { multiplier, offsets: [mut below, above], shift } = scaling;
    (GRID_BITS + 1..=50).contains(&shift).then_some(())?;
    let largest = i128::from(sums[0].unsigned_abs().max(sums[1].unsigned_abs()).min(1 << 31));
    let result = |sum: i128| (sum * i128::from(multiplier.abs())) >> shift;
    (result(largest) < 1 << 30 && (largest <= 1 << 24 || result(1 << 24) >= SATURATING))
        .then_some(())?;
    // A product that is an exact half is at least half the multiplier's odd part.
    let odd_part = multiplier.abs().checked_shr(multiplier.trailing_zeros()).unwrap_or(0);
    let half = 1 << (shift - 1);
    let has_no_ties = [below, above] == [half - 1, half] && i128::from(odd_part) > 2 * SATURATING;
    if has_no_ties || scaling.needs_one_offset(to) {
        below = above;
    }
    (below.abs().max(above.abs()) < 1 << shift).then_some(())?;
    let unit = 1 << (shift - GRID_BITS);
    let coarse = (multiplier + unit / 2).div_euclid(unit) * unit;
    let parts = [coarse, multiplier - coarse, below, above];
    let are_exact = parts.iter().all(|&part| part as f32 as i64 == part);
    are_exact.then(|| parts.map(|part| part as f32 / (1_u64 << shift) as f32))
}

/// A channel whose weights have died has a factor too small to split, and one result.
fn constant(scaling: Scaling, sums: [i64; 2], to: Narrowing) -> Option<[f32; 4]> {
    let rises = scaling.multiplier >= 0 && scaling.offsets[0] <= scaling.offsets[1];
    (rises && sums.iter().all(|&sum| Kind::I32.holds(sum))).then_some(())?;
    let [least, most] = sums.map(|sum| to.apply(scaling.apply(sum)) - to.zero);
    (least == most).then_some([0.0, 0.0, least as f32, least as f32])
}

/// `sums` scaled by one vector of each of the [`Floats::words`].
#[inline(always)]
pub(super) fn scale<S: Simd>(s: S, sums: S::V, words: [S::V; 4], needs_one_offset: bool) -> S::V {
    let [coarse, fine, below, above] = words;
    let offset = if needs_one_offset { above } else { s.select(sums, below, above) };
    s.scale_in_floats(sums, [coarse, fine], offset)
}

pub(super) unsafe fn requantize<S: Simd>(floats: &Floats, block: &Block) {
    // SAFETY: the caller vouches for the instruction set and the block.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| match block.columns.div_ceil(S::LANES) {
                1 => strip::<S, 1>(s, floats, block),
                3.. if S::PANEL_VECTORS == 4 => strip::<S, 4>(s, floats, block),
                _ => strip::<S, 2>(s, floats, block),
            },
        )
    }
}

#[inline(always)]
unsafe fn strip<S: Simd, const VECTORS: usize>(s: S, floats: &Floats, block: &Block) {
    // SAFETY: the caller vouches for the block.
    unsafe {
        match (floats.needs_one_offset, block.columns == VECTORS * S::LANES) {
            (true, true) => down::<S, VECTORS, true, true>(s, floats, block),
            (true, false) => down::<S, VECTORS, true, false>(s, floats, block),
            (false, true) => down::<S, VECTORS, false, true>(s, floats, block),
            (false, false) => down::<S, VECTORS, false, false>(s, floats, block),
        }
    }
}

/// Finishes as many rows at once as make four vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
unsafe fn down<S: Simd, const VECTORS: usize, const ONE: bool, const FULL: bool>(
    s: S,
    floats: &Floats,
    block: &Block,
) {
    let Block { sums, stride, rows, column, columns, output_columns, .. } = *block;
    let (packer, target, together) = (floats.packer(s), block.target(0, 1), 4 / VECTORS);
    let (mut words, width) = ([[s.splat(0); 4]; VECTORS], VECTORS * S::LANES);
    // SAFETY: the words are padded, and the caller vouches for the block.
    unsafe {
        for vector in 0..VECTORS {
            for word in 0..4 {
                let source = floats.words[word].as_ptr().add(column + vector * S::LANES);
                words[vector][word] = s.load(source.cast());
            }
        }
        for first in (0..rows.div_ceil(together)).map(|index| index * together) {
            let row = |index: usize| if index == 0 { first } else { (first + index).min(rows - 1) };
            let mut scaled = [s.splat(0); 4];
            for index in 0..4 {
                let source = sums.add(row(index / VECTORS) * stride + index % VECTORS * S::LANES);
                scaled[index] = scale(s, s.load(source.cast()), words[index % VECTORS], ONE);
            }
            let mut bytes = [0; MOST_BYTES];
            s.store(bytes.as_mut_ptr(), packer.in_order(s, scaled));
            for index in 0..together {
                let source = bytes.as_ptr().add(index * width);
                let target = target.add(row(index) * output_columns);
                match FULL {
                    true => source.copy_to_nonoverlapping(target, width),
                    false => copy_short(source, target, columns),
                }
            }
        }
    }
}
