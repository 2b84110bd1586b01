//! The register-tiled microkernel under every matrix product and dense convolution.
//!
//! The left-hand side is read where it lies, one broadcast value at a time, so it is never packed.

use super::tile::{Lhs, Prefetch, Strip, StripFn, TILE_ROWS, TWIN_ROWS, TwinFn};
use crate::epilogue::Target;
use crate::scratch::LINE;
use crate::simd::{Simd, Vector, opaque, prefetch_far};

/// Steps along the depth in one turn of the inner loop.
pub(super) const UNROLL: usize = 4;

/// Enough that two tiles can fetch a panel as large as the one that they read.
pub(super) const fn prefetches_per_turn(columns: usize) -> usize {
    (UNROLL * columns).div_ceil(2 * LINE)
}

pub(super) fn strips<S: Simd>() -> &'static [[StripFn; TILE_ROWS]] {
    const fn heights<S: Simd, const VECTORS: usize>() -> [StripFn; TILE_ROWS] {
        [
            strip::<S, 1, VECTORS>,
            strip::<S, 2, VECTORS>,
            strip::<S, 3, VECTORS>,
            strip::<S, 4, VECTORS>,
            strip::<S, 5, VECTORS>,
            strip::<S, 6, VECTORS>,
        ]
    }
    if const { S::PANEL_VECTORS == 2 } {
        const { &[heights::<S, 1>(), heights::<S, 2>()] }
    } else {
        const { &[heights::<S, 1>(), heights::<S, 2>(), heights::<S, 3>(), heights::<S, 4>()] }
    }
}

pub(super) fn twin_strips<S: Simd>() -> &'static [TwinFn; TWIN_ROWS] {
    if const { S::PANEL_VECTORS == 2 } {
        &[twin_strip::<S, 1, 2>, twin_strip::<S, 2, 2>]
    } else {
        &[twin_strip::<S, 1, 4>, twin_strip::<S, 2, 4>]
    }
}

pub(super) type Sums<S, const ROWS: usize, const VECTORS: usize> =
    [[<S as Simd>::V; VECTORS]; ROWS];

/// The usual strip, with every choice that it can do without made in advance. In shallow products
/// those choices would take a tenth of the time.
unsafe fn plain_strip<S: Simd, const ROWS: usize, const VECTORS: usize, const ACROSS: bool>(
    strip: &mut Strip,
) {
    // SAFETY: the caller vouches for the CPU, and for the operands of every tile.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let (Lhs { mut data, stride, depth, .. }, mut rhs, mut target) =
                    (strip.lhs, strip.rhs, strip.target);
                let (width, mut upcoming) = (VECTORS * S::LANES, strip.prefetch);
                for _ in 0..strip.tiles {
                    let mut sums = start::<S, ROWS, VECTORS>(s, &target, false, S::LANES);
                    let rows = std::array::from_fn(|row| data.wrapping_add(opaque(row * stride)));
                    accumulate(s, &mut sums, rows, depth, &mut { rhs }, width, &mut upcoming);
                    finish(s, sums, &target, S::LANES);
                    if ACROSS {
                        (rhs, target) = (rhs.wrapping_add(strip.panel_step), target.at(0, width));
                    } else {
                        (data, target) = (data.wrapping_add(ROWS * stride), target.at(ROWS, 0));
                    }
                }
                strip.prefetch = upcoming;
            },
        );
    }
}

unsafe fn strip<S: Simd, const ROWS: usize, const VECTORS: usize>(strip: &mut Strip) {
    if const { ROWS >= TILE_ROWS - 1 && VECTORS == S::PANEL_VECTORS }
        && strip.lhs.table.is_null()
        && (strip.rhs_stride, strip.last_lanes, strip.accumulate)
            == (VECTORS * S::LANES, S::LANES, false)
    {
        // SAFETY: the contract is the same.
        return unsafe {
            if strip.panel_step == 0 {
                plain_strip::<S, ROWS, VECTORS, false>(strip)
            } else {
                plain_strip::<S, ROWS, VECTORS, true>(strip)
            }
        };
    }
    // SAFETY: the caller vouches for the CPU, and for the operands of every tile.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let (mut lhs, mut rhs, mut target) = (strip.lhs, strip.rhs, strip.target);
                for _ in 0..strip.tiles {
                    let mut sums =
                        start::<S, ROWS, VECTORS>(s, &target, strip.accumulate, strip.last_lanes);
                    let mut panel = rhs;
                    for segment in 0..lhs.segments {
                        let rows = lhs.rows(segment);
                        accumulate(
                            s,
                            &mut sums,
                            rows,
                            lhs.depth,
                            &mut panel,
                            strip.rhs_stride,
                            &mut strip.prefetch,
                        );
                    }
                    if strip.last_lanes == S::LANES {
                        finish(s, sums, &target, S::LANES);
                    } else {
                        finish(s, sums, &target, strip.last_lanes);
                    }
                    if strip.panel_step == 0 {
                        (lhs, target) = (lhs.skip_rows(ROWS), target.at(ROWS, 0));
                    } else {
                        (rhs, target) =
                            (rhs.wrapping_add(strip.panel_step), target.at(0, VECTORS * S::LANES));
                    }
                }
            },
        );
    }
}

/// Two strips across whole, dense panels at once: `strip.tiles` panels, and as many after them.
/// Memory gives two streams half as much again as it gives one.
unsafe fn twin_strip<S: Simd, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    backwards: bool,
) {
    // SAFETY: the caller vouches for the CPU, and for the operands of every tile.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let width = VECTORS * S::LANES;
                for step in 0..strip.tiles {
                    let tile = if backwards { strip.tiles - 1 - step } else { step };
                    let twin = tile + strip.tiles;
                    let targets =
                        [strip.target.at(0, tile * width), strip.target.at(0, twin * width)];
                    let mut panels =
                        [tile, twin].map(|panel| strip.rhs.wrapping_add(panel * strip.panel_step));
                    let mut sums = [
                        start::<S, ROWS, VECTORS>(s, &targets[0], false, S::LANES),
                        start::<S, ROWS, VECTORS>(s, &targets[1], false, S::LANES),
                    ];
                    for segment in 0..strip.lhs.segments {
                        let rows = strip.lhs.rows(segment);
                        for k in 0..strip.lhs.depth {
                            for (sums, panel) in sums.iter_mut().zip(&mut panels) {
                                add_products(s, sums, rows, k, *panel);
                                *panel = panel.add(width);
                            }
                        }
                    }
                    finish(s, sums[0], &targets[0], S::LANES);
                    finish(s, sums[1], &targets[1], S::LANES);
                }
            },
        );
    }
}

/// The lanes in use in vector `vector` of a tile's row.
#[inline(always)]
fn lanes_of<S: Simd, const VECTORS: usize>(vector: usize, last_lanes: usize) -> usize {
    if vector + 1 == VECTORS { last_lanes } else { S::LANES }
}

/// A tile's first sums. Also fetches the residuals and results of the tile below.
#[inline(always)]
pub(super) unsafe fn start<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    target: &Target,
    accumulate: bool,
    last_lanes: usize,
) -> Sums<S, ROWS, VECTORS> {
    let mut sums = [[s.zero(); VECTORS]; ROWS];
    if !target.residual.is_null() {
        prefetch_below::<ROWS>(target.residual, target.residual_stride, VECTORS * S::LANES);
    }
    prefetch_below::<ROWS>(target.data, target.stride, VECTORS * S::LANES);
    // SAFETY: the caller vouches for the tile.
    unsafe {
        if accumulate {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let lanes = lanes_of::<S, VECTORS>(vector, last_lanes);
                    *sum = s.load_up_to(
                        target.data.add(row * target.stride + vector * S::LANES),
                        lanes,
                    );
                }
            }
        } else {
            for (vector, sum) in sums[0].iter_mut().enumerate() {
                *sum = target.load_bias(
                    s,
                    vector * S::LANES,
                    lanes_of::<S, VECTORS>(vector, last_lanes),
                );
            }
            sums = [sums[0]; ROWS];
        }
    }
    sums
}

#[inline(always)]
fn prefetch_below<const ROWS: usize>(data: *const f32, stride: usize, columns: usize) {
    // Lower tiles are only found in products with no rows below them.
    if ROWS > TWIN_ROWS {
        let below = data.wrapping_add(ROWS * stride + columns - 1);
        for row in 0..ROWS {
            for line in 0..columns.div_ceil(LINE) {
                prefetch_far(below.wrapping_add(row * stride).wrapping_sub(line * LINE));
            }
        }
    }
}

/// Adds the products of one segment, and moves `panel` past it.
#[inline(always)]
unsafe fn accumulate<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut Sums<S, ROWS, VECTORS>,
    rows: [*const f32; ROWS],
    depth: usize,
    panel: &mut *const f32,
    panel_stride: usize,
    upcoming: &mut Prefetch,
) {
    // One vector gives too few chains of sums to hide the latency of a multiply-add.
    let split = VECTORS == 1;
    let mut odd_sums = [[s.zero(); VECTORS]; ROWS];
    let Prefetch { mut address, step } = *upcoming;
    let mut k = 0;
    // SAFETY: the caller vouches for `depth` values in each row, and as many rows of the panel.
    unsafe {
        for _ in 0..depth / UNROLL {
            for offset in 0..UNROLL {
                let sums = if split && offset % 2 == 1 { &mut odd_sums } else { &mut *sums };
                add_products(s, sums, rows, k + offset, *panel);
                *panel = panel.wrapping_add(panel_stride);
            }
            for _ in 0..prefetches_per_turn(VECTORS * S::LANES) {
                prefetch_far(address);
                address = address.wrapping_add(step);
            }
            k += UNROLL;
        }
        for k in depth - depth % UNROLL..depth {
            add_products(s, sums, rows, k, *panel);
            *panel = panel.wrapping_add(panel_stride);
        }
    }
    upcoming.address = address;
    if split {
        for (sum, odd) in sums.as_flattened_mut().iter_mut().zip(odd_sums.as_flattened()) {
            *sum = *sum + *odd;
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn add_products<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut Sums<S, ROWS, VECTORS>,
    rows: [*const f32; ROWS],
    k: usize,
    panel_row: *const f32,
) {
    let mut right = [s.zero(); VECTORS];
    // SAFETY: the caller vouches for element `k` of each row, and for the panel's row.
    unsafe {
        for (vector, right) in right.iter_mut().enumerate() {
            *right = s.load(panel_row.add(vector * S::LANES));
        }
        for row in 0..ROWS {
            let left = s.splat(*rows[row].add(k));
            for vector in 0..VECTORS {
                sums[row][vector] = left.mul_add(right[vector], sums[row][vector]);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn finish<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    mut sums: Sums<S, ROWS, VECTORS>,
    target: &Target,
    last_lanes: usize,
) {
    // SAFETY: the caller vouches for the tile.
    unsafe {
        if !target.residual.is_null() {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let residual =
                        target.residual.add(row * target.residual_stride + vector * S::LANES);
                    *sum =
                        *sum + s.load_up_to(residual, lanes_of::<S, VECTORS>(vector, last_lanes));
                }
            }
        }
        if let Some([min, max]) = target.clamp {
            for sum in sums.as_flattened_mut() {
                *sum = s.splat(max).min(s.splat(min).max(*sum));
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            for (vector, &sum) in sums.iter().enumerate() {
                let result = target.data.add(row * target.stride + vector * S::LANES);
                s.store_up_to(result, lanes_of::<S, VECTORS>(vector, last_lanes), sum);
            }
        }
    }
}
