//! The microkernel. Both sides are words of 32 bits, which hold two or four terms of a sum.

#![allow(clippy::needless_range_loop, reason = "the indices are those of registers")]

use super::ahead::Ahead;
use crate::simd::{Dot, Simd, Vector};

/// So many rows are whole tiles of any height.
pub(super) const ROWS: usize = 12;
const MOST_VECTORS: usize = 4;
/// The most columns that a panel has.
pub(super) const MOST_COLUMNS: usize = 64;
pub(super) const LINE_BYTES: usize = 64;

/// Some rows times one panel. A row of sums is as long as the panel is wide.
#[derive(Clone, Copy)]
pub(crate) struct Tiles {
    pub left: *const u8,
    /// In bytes.
    pub left_stride: usize,
    pub rows: usize,
    /// A word for each column, for one word of the left side after another.
    pub right: *const u8,
    /// A multiple of those that the product takes at once.
    pub words: usize,
    /// Sums beyond these may be left as they are.
    pub columns: usize,
    /// What every row starts from. With none, the products are added to the sums.
    pub start: Option<*const i32>,
    pub sums: *mut i32,
    /// The weights and the input that are wanted next.
    pub ahead: [Ahead; 2],
}

/// With `BYTES`, the right side's words are pairs of bytes.
pub(super) unsafe fn multiply<D: Dot, const BYTES: bool>(tiles: &Tiles) {
    // SAFETY: the caller vouches for the instruction set and for `tiles`.
    unsafe {
        D::run(
            #[inline(always)]
            move |s| match tiles.columns.div_ceil(D::S::LANES) {
                1 if !BYTES => all_rows::<D, BYTES>(s, tiles, 1),
                2 if !BYTES && D::S::PANEL_VECTORS > 2 => all_rows::<D, BYTES>(s, tiles, 2),
                _ => all_rows::<D, BYTES>(s, tiles, D::S::PANEL_VECTORS),
            },
        )
    }
}

#[inline(always)]
unsafe fn all_rows<D: Dot, const BYTES: bool>(s: D::S, tiles: &Tiles, vectors: usize) {
    // A copy cannot be what a store changes, so it stays in registers.
    let tiles = &mut { *tiles };
    let whole = tiles.rows / D::ROWS;
    // SAFETY: the caller vouches for `tiles`, and these are its rows.
    unsafe {
        for index in 0..whole {
            match D::ROWS {
                4 => tile::<D, BYTES, 4>(s, tiles, 4 * index, vectors),
                _ => tile::<D, BYTES, 6>(s, tiles, 6 * index, vectors),
            }
        }
        let row = whole * D::ROWS;
        match tiles.rows % D::ROWS {
            0 => {}
            1 => tile::<D, BYTES, 1>(s, tiles, row, vectors),
            2 => tile::<D, BYTES, 2>(s, tiles, row, vectors),
            3 => tile::<D, BYTES, 3>(s, tiles, row, vectors),
            4 => tile::<D, BYTES, 4>(s, tiles, row, vectors),
            _ => tile::<D, BYTES, 5>(s, tiles, row, vectors),
        }
    }
}

#[inline(always)]
unsafe fn tile<D: Dot, const BYTES: bool, const R: usize>(
    s: D::S,
    tiles: &mut Tiles,
    first_row: usize,
    vectors: usize,
) {
    let (lanes, panel) = (D::S::LANES, D::S::LANES * D::S::PANEL_VECTORS);
    // SAFETY: the caller vouches for these rows of `tiles`.
    unsafe {
        let target = tiles.sums.add(first_row * panel);
        let start = tiles.start.map_or((target.cast_const(), panel), |row| (row, 0));
        let sums = sum::<D, BYTES, R>(s, tiles, first_row, vectors, start);
        for row in 0..R {
            for vector in 0..vectors {
                s.store(target.add(row * panel + vector * lanes).cast(), sums[row][vector]);
            }
        }
    }
}

/// The products of `R` rows with the first so many vectors of the panel, added to rows at `start`.
#[inline(always)]
pub(super) unsafe fn sum<D: Dot, const BYTES: bool, const R: usize>(
    s: D::S,
    tiles: &mut Tiles,
    first_row: usize,
    vectors: usize,
    (start, start_stride): (*const i32, usize),
) -> [[Vector<D>; MOST_VECTORS]; R] {
    let (lanes, panel) = (D::S::LANES, D::S::LANES * D::S::PANEL_VECTORS);
    let word_bytes = if BYTES { 2 } else { 4 };
    let [mut next_weights, next_input] = [0, 1].map(|at| tiles.ahead[at].take(R * tiles.words));
    // Only a wide tile has the time to fetch with every word. A burst can stall it.
    let (is_wide, step) = (D::S::PANEL_VECTORS > 2, next_weights.bytes(R).min(LINE_BYTES));
    if !is_wide {
        next_weights.fetch(R * tiles.words);
    }
    next_input.fetch(R * tiles.words);
    // SAFETY: the caller vouches for these rows of `tiles`.
    unsafe {
        let mut sums: [[Vector<D>; MOST_VECTORS]; R] = [[s.splat(0); MOST_VECTORS]; R];
        for row in 0..R {
            for vector in 0..vectors {
                sums[row][vector] = s.load(start.add(row * start_stride + vector * lanes).cast());
            }
        }
        let (mut left, mut right) = (tiles.left.add(first_row * tiles.left_stride), tiles.right);
        for _ in 0..tiles.words / D::WORDS {
            if is_wide {
                next_weights.step(step);
            }
            let mut weights = [[s.splat(0); 2]; MOST_VECTORS];
            for vector in 0..vectors {
                for word in 0..D::WORDS {
                    let source = right.add((word * panel + vector * lanes) * word_bytes);
                    weights[vector][word] =
                        if BYTES { s.load_8_as_16(source) } else { s.load(source) };
                }
            }
            for row in 0..R {
                let mut words = [s.splat(0); 2];
                for word in 0..D::WORDS {
                    words[word] =
                        s.splat(left.add(row * tiles.left_stride).cast::<i32>().add(word).read());
                }
                for vector in 0..vectors {
                    sums[row][vector] = D::dot(s, sums[row][vector], words, weights[vector]);
                }
            }
            (left, right) = (left.add(4 * D::WORDS), right.add(D::WORDS * panel * word_bytes));
        }
        sums
    }
}

/// Widens `count` signed bytes, which are whole vectors, and subtracts `zero`.
pub(super) unsafe fn widen<S: Simd>(source: *const u8, count: usize, zero: i16, target: *mut u8) {
    // SAFETY: the caller vouches for the instruction set and for both ranges.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for vector in 0..count / (2 * S::LANES) {
                    let wide = s.load_8_as_16(source.add(vector * 2 * S::LANES));
                    s.store(target.add(vector * S::BYTES), s.sub_16(wide, s.splat_16(zero)));
                }
            },
        )
    }
}

/// Takes each row's zero point, times the totals of a panel, off its sums.
pub(super) unsafe fn recentre<S: Simd>(zeros: &[i32], totals: &[i32], sums: *mut i32) {
    // SAFETY: the caller vouches for the instruction set, and for a panel's width of both.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for (row, &zero) in zeros.iter().enumerate() {
                    for vector in 0..S::PANEL_VECTORS {
                        let sums = sums.add((row * S::PANEL_VECTORS + vector) * S::LANES).cast();
                        let totals = s.load(totals.as_ptr().add(vector * S::LANES).cast());
                        s.store(sums, s.sub(s.load(sums), s.times(totals, zero)));
                    }
                }
            },
        )
    }
}
