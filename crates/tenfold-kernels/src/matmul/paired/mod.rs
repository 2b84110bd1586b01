//! Products with a quarter fewer multiplications, for cores whose adders work beside their
//! multiply-add units.
//!
//! Winograd's identity gives two terms of a sum for two additions and one multiply-add:
//!
//! ```text
//! a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//! ```
//!
//! The last two terms belong to a row or a column alone, so they are summed once. Half of all terms
//! are paired, which is as many as the loads allow.
//!
//! The identity rounds as an ordinary sum does only if `a` and `b` are of one magnitude, so both are
//! staged a block at a time, scaled by powers of two. Rows stay independent of each other.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod balance;
mod stage;
mod tile;

use std::ops::Range;

pub(crate) use balance::{Balance, Scales};

use super::block::{Product, activate_up_to};
use super::tile::{Kernels, Prefetch};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::threads::part;

/// Rows in a tile. Tiles of one more take up the remainder.
const TILE_ROWS: usize = 4;
/// Terms in a group, of which the first two are paired.
const GROUP: usize = 4;
/// Elements of a staged block of a panel, which stays in L1.
const PANEL_ELEMENTS: usize = 4 << 10;
/// Elements of the staged rows, which stay in L2.
const ROW_ELEMENTS: usize = 64 << 10;

/// With fewer rows, columns or terms than these, staging costs more than pairing saves.
const MIN_ROWS: usize = 32;
const MIN_COLUMNS: usize = 128;
const MIN_DEPTH: usize = 96;

/// Whether pairing is faster for a product of these sizes on one thread.
#[inline]
pub(crate) fn pays([rows, columns]: [usize; 2], depth: usize) -> bool {
    rows >= MIN_ROWS && columns >= MIN_COLUMNS && depth >= MIN_DEPTH
}

/// The most tasks for each thread. Every task stages one of the operands again.
pub(crate) fn most_tasks([rows, columns]: [usize; 2], threads: usize) -> usize {
    threads * ((rows / 256).max(columns / 1024) / threads).max(1)
}

/// Computes a product that [`pays`], whose segments are whole vectors and whose right-hand side is
/// whole, dense panels with [`Scales`]. Its operands must be valid.
pub(super) unsafe fn multiply<S: Simd>(product: &Product, kernels: &Kernels) {
    let depth = product.lhs.segments * product.lhs.depth;
    let blocks = depth.div_ceil((PANEL_ELEMENTS / kernels.panel).max(128));
    let most_depth = (depth / S::LANES).div_ceil(blocks) * S::LANES;
    let row_blocks = product.rows.div_ceil(ROW_ELEMENTS / most_depth.max(256));
    let most_rows = product.rows.div_ceil(row_blocks) + 2 * TILE_ROWS;
    let (_scratch, [rows, row_terms, panel]) =
        Scratch::regions([most_rows * most_depth, 2 * most_rows, most_depth * kernels.panel]);
    let staged = Staged { rows, row_terms, panel };
    for index in 0..row_blocks {
        let tiles = part(product.rows / TILE_ROWS, row_blocks, index);
        let first = tiles.start * TILE_ROWS;
        let end = if index + 1 == row_blocks { product.rows } else { tiles.end * TILE_ROWS };
        let (lhs, target) = (product.lhs.skip_rows(first), product.target.at(first, 0));
        let band = Product { rows: end - first, lhs, target, ..*product };
        let depths = |block: usize| {
            let vectors = part(depth / S::LANES, blocks, block % blocks);
            vectors.start * S::LANES..vectors.end * S::LANES
        };
        // SAFETY: the regions hold a block, and the caller vouches for the rest.
        unsafe {
            let paired = (0..blocks).all(|block| {
                add_block::<S>(&band, kernels, staged, depths(block), depths(block + 1))
            });
            if !paired {
                band.run_plainly(kernels);
            }
        }
    }
}

/// Where the scaled operands of a block lie.
#[derive(Clone, Copy)]
struct Staged {
    /// `[tile][vector of terms][row of the tile][lane]`.
    rows: *mut f32,
    /// For each row, minus the sum of its pairs' products, and its scale.
    row_terms: *mut f32,
    /// `[term][column]`.
    panel: *mut f32,
}

/// The runs of `(tiles, height)` that cover `rows` rows, which are at least 12.
fn tile_runs(rows: usize) -> [(usize, usize); 2] {
    let taller = rows % TILE_ROWS;
    [(rows / TILE_ROWS - taller, TILE_ROWS), (taller, TILE_ROWS + 1)]
}

/// Adds the terms `depths` to the band, or returns false if a row cannot be scaled. `next` is the
/// block that follows, and starts at 0 after the last.
unsafe fn add_block<S: Simd>(
    band: &Product,
    kernels: &Kernels,
    staged: Staged,
    depths: Range<usize>,
    next: Range<usize>,
) -> bool {
    let Product { rows, rhs, .. } = *band;
    // SAFETY: the caller vouches for the band and the regions.
    if !unsafe { stage::rows::<S>(band, depths.clone(), staged) } {
        return false;
    }
    let target = if next.start == 0 { band.target } else { band.target.unfinished() };
    let panels = kernels.panels(rhs.columns);
    let source = |panel: usize, depth: usize| {
        rhs.data.wrapping_add(panel * rhs.panel_stride + (rhs.first_row + depth) * kernels.panel)
    };
    // Each turn of a tile's loop fetches a little of the block that is staged next.
    let turn_bytes = S::LANES * kernels.panel * size_of::<f32>();
    let step = turn_bytes.div_ceil(tile::prefetches_per_turn::<S>() * (rows / TILE_ROWS));
    for panel in 0..panels {
        let column = panel * kernels.panel;
        let scales = rhs.scales.at(depths.start, column);
        let upcoming = if panel + 1 < panels {
            source(panel + 1, depths.start)
        } else {
            source(0, next.start)
        };
        let mut column_terms = [0.0; tile::MAX_COLUMNS];
        let mut tiles = tile::Tiles {
            staged,
            depth: depths.len(),
            column_terms: column_terms.as_mut_ptr(),
            column_scales: scales.columns,
            accumulate: depths.start > 0,
            target: target.at(0, column),
            prefetch: Prefetch { address: upcoming.cast(), step },
        };
        let [(short, _), (tall, _)] = tile_runs(rows);
        // SAFETY: as above, and the runs cover the rows.
        unsafe {
            stage::panel::<S>(source(panel, depths.start), scales, &tiles);
            tiles.run::<S, TILE_ROWS>(short);
            tiles.run::<S, { TILE_ROWS + 1 }>(tall);
            activate_up_to(&target, kernels, rows, column + kernels.panel, rhs.columns);
        }
    }
    true
}
