//! The microkernel of a paired product.

use super::{GROUP, MIN_ROWS, Staged, TILE_ROWS};
use crate::epilogue::Target;
use crate::matmul::microkernel::{Sums, add_products, finish, start};
use crate::matmul::tile::Prefetch;
use crate::scratch::LINE;
use crate::simd::{Simd, Vector, prefetch_far};

pub(super) const MAX_VECTORS: usize = 4;
pub(super) const MAX_COLUMNS: usize = 64;

/// Enough that the fewest tiles fetch a block as large as the one that they read.
pub(super) const fn prefetches_per_turn<S: Simd>() -> usize {
    (S::LANES * S::PANEL_VECTORS * S::LANES).div_ceil(LINE * MIN_ROWS / TILE_ROWS)
}

/// The tiles down one staged panel.
#[derive(Clone, Copy)]
pub(super) struct Tiles {
    pub staged: Staged,
    pub depth: usize,
    /// For each column, minus the sum of its pairs' products.
    pub column_terms: *mut f32,
    pub column_scales: *const f32,
    /// Whether sums are added to what the target holds, and not to the bias.
    pub accumulate: bool,
    pub target: Target,
    pub prefetch: Prefetch,
}

impl Tiles {
    /// Computes `count` tiles, whose operands must be valid, and moves past them.
    pub unsafe fn run<S: Simd, const ROWS: usize>(&mut self, count: usize) {
        // SAFETY: the caller vouches for the CPU and the operands.
        unsafe {
            S::run(
                #[inline(always)]
                move |s| {
                    let mut tiles = *self;
                    for _ in 0..count {
                        match const { S::PANEL_VECTORS } {
                            2 => tiles.next::<S, ROWS, 2>(s),
                            _ => tiles.next::<S, ROWS, MAX_VECTORS>(s),
                        }
                    }
                    *self = tiles;
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn next<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, s: S) {
        let Staged { rows, row_terms, panel } = self.staged;
        let mut sums = [[s.zero(); VECTORS]; ROWS];
        // SAFETY: the caller vouches for the tile.
        unsafe {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = s.splat(*row_terms.add(2 * row))
                        + s.load(self.column_terms.add(vector * S::LANES));
                }
            }
            add_terms(s, &mut sums, rows, panel, self.depth / S::LANES, &mut self.prefetch);
            let earlier = start::<S, ROWS, VECTORS>(s, &self.target, self.accumulate, S::LANES);
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = (*sum * s.load(self.column_scales.add(vector * S::LANES)))
                        .mul_add(s.splat(*row_terms.add(2 * row + 1)), earlier[row][vector]);
                }
            }
            finish(s, sums, &self.target, S::LANES);
        }
        self.staged.rows = rows.wrapping_add(ROWS * self.depth);
        self.staged.row_terms = row_terms.wrapping_add(2 * ROWS);
        self.target = self.target.at(ROWS, 0);
    }
}

/// Adds `turns` vectors of terms, at least one.
#[inline(always)]
unsafe fn add_terms<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut Sums<S, ROWS, VECTORS>,
    mut rows: *const f32,
    mut panel: *const f32,
    turns: usize,
    prefetch: &mut Prefetch,
) {
    #[cfg(target_arch = "x86_64")]
    if std::any::TypeId::of::<S>() == std::any::TypeId::of::<crate::simd::Avx2>()
        && (ROWS, VECTORS) == (4, 2)
    {
        let sums = std::ptr::from_mut(sums).cast();
        // SAFETY: `s` proves AVX2, whose vectors are transparent, and there are eight of them.
        return unsafe { super::avx2::add_terms(&mut *sums, rows, panel, turns, prefetch) };
    }
    #[cfg(target_arch = "x86_64")]
    if std::any::TypeId::of::<S>() == std::any::TypeId::of::<crate::simd::Avx512>() {
        let sums = std::ptr::from_mut(sums).cast();
        // SAFETY: `s` proves AVX-512, whose vectors are transparent, and a row has four of them.
        return unsafe {
            super::avx512::add_terms::<ROWS>(&mut *sums, rows, panel, turns, prefetch)
        };
    }
    for _ in 0..turns {
        for group in 0..S::LANES / GROUP {
            // SAFETY: the caller vouches for the terms.
            unsafe { add_group(s, sums, rows.add(group * GROUP), panel) };
            panel = panel.wrapping_add(GROUP * VECTORS * S::LANES);
        }
        for _ in 0..prefetches_per_turn::<S>() {
            prefetch_far(prefetch.address);
            prefetch.address = prefetch.address.wrapping_add(prefetch.step);
        }
        rows = rows.wrapping_add(ROWS * S::LANES);
    }
}

/// Adds a pair of terms and two single ones. Rows are a vector apart.
#[inline(always)]
unsafe fn add_group<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut Sums<S, ROWS, VECTORS>,
    left: *const f32,
    right: *const f32,
) {
    let width = VECTORS * S::LANES;
    let rows: [*const f32; ROWS] = std::array::from_fn(|row| left.wrapping_add(row * S::LANES));
    let mut pair = [[s.zero(); 2]; VECTORS];
    // SAFETY: the caller vouches for a group of each row, and of the panel.
    unsafe {
        for (vector, pair) in pair.iter_mut().enumerate() {
            let first = right.add(vector * S::LANES);
            *pair = [s.load(first), s.load(first.add(width))];
        }
        for (sums, row) in sums.iter_mut().zip(rows) {
            let (a0, a1) = (s.splat(*row), s.splat(*row.add(1)));
            for (sum, [b0, b1]) in sums.iter_mut().zip(pair) {
                *sum = (a0 + b1).mul_add(a1 + b0, *sum);
            }
        }
        for k in 2..GROUP {
            add_products(s, sums, rows, k, right.add(k * width));
        }
    }
}
