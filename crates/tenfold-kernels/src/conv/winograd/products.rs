//! The 36 matrix products for one panel of output channels, with the filter transformed on the way.

use super::stages::{Layout, POINTS, SLICE};
use super::{MAX_PANEL, transform};
use crate::Isa;
use crate::isa::with_simd;
use crate::matmul::block::tile_runs;
use crate::matmul::microkernel::add_products;
use crate::scratch::LINE;
use crate::simd::{Simd, prefetch, prefetch_far};

/// Two rows of the 6 × 6 points, which share their terms.
pub(super) const MAX_GROUP_POINTS: usize = 12;
/// Channels in one turn of the inner loop. Transformed inputs are zeros up to a multiple of it.
const UNROLL: usize = 4;

const fn panel_width<S: Simd>() -> usize {
    let panel = S::PANEL_VECTORS * S::LANES;
    if panel < MAX_PANEL { panel } else { MAX_PANEL }
}

/// Points whose weights are made together: as many rows as stay in L1.
const fn group_points<S: Simd>() -> usize {
    if panel_width::<S>() < MAX_PANEL { MAX_GROUP_POINTS } else { MAX_GROUP_POINTS / 2 }
}

/// Elements between two points' weights. The extra line keeps them out of each other's cache sets.
pub(super) const fn weights_stride(width: usize) -> usize {
    SLICE * width + LINE
}

/// The operands for one panel.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub layout: Layout,
    pub channels: usize,
    /// `[channels][3][3][width]`.
    pub filter: *const f32,
    pub inputs: *const f32,
    /// Room for `[MAX_GROUP_POINTS][SLICE][width]`.
    pub weights: *mut f32,
    pub sums: *mut f32,
}

/// The kernel for a panel of `vectors` vectors. Its operands must be valid.
pub(super) fn kernel(isa: Isa, vectors: usize) -> unsafe fn(&Panel) {
    with_simd!(isa, S => match vectors {
        1 => multiply::<S, 1> as unsafe fn(&Panel),
        3 if const { panel_width::<S>() == 4 * S::LANES } => multiply::<S, 3>,
        4 if const { panel_width::<S>() == 4 * S::LANES } => multiply::<S, 4>,
        _ => multiply::<S, 2>,
    })
}

/// Tiles of one height, for the points of a group and the channels of a slice.
#[derive(Clone, Copy)]
struct Run {
    count: usize,
    turns: usize,
    accumulate: bool,
    inputs: *const f32,
    inputs_stride: usize,
    weights: *const f32,
    sums: *mut f32,
    sums_stride: usize,
    /// The next slice of the filter, which each tile fetches `upcoming_step` bytes of.
    upcoming: *const u8,
    upcoming_step: usize,
}

unsafe fn multiply<S: Simd, const VECTORS: usize>(panel: &Panel) {
    let Panel { layout, channels, filter, inputs, weights, sums } = *panel;
    let (slice_len, runs) = (SLICE * 9 * VECTORS * S::LANES, tile_runs(layout.tiles));
    let upcoming_step = (slice_len * size_of::<f32>()).div_ceil(POINTS * (runs[0].0 + runs[1].0));
    let kernels = [
        multiply_run::<S, 1, VECTORS>,
        multiply_run::<S, 2, VECTORS>,
        multiply_run::<S, 3, VECTORS>,
        multiply_run::<S, 4, VECTORS>,
        multiply_run::<S, 5, VECTORS>,
        multiply_run::<S, 6, VECTORS>,
    ];
    for slice in 0..layout.slices {
        let (depth, filter) =
            (SLICE.min(channels - slice * SLICE), filter.wrapping_add(slice * slice_len));
        let mut upcoming = filter.wrapping_add(slice_len).cast::<u8>();
        for group in 0..POINTS / group_points::<S>() {
            // SAFETY: the caller vouches for the CPU and the operands.
            unsafe { transform_filter::<S, VECTORS>(group, filter, depth, weights) };
            let (point, mut tile) = (group * group_points::<S>(), 0);
            for (count, height) in runs.into_iter().filter(|run| run.0 > 0) {
                let run = Run {
                    count,
                    turns: depth.div_ceil(UNROLL),
                    accumulate: slice > 0,
                    inputs: inputs.wrapping_add(layout.input_offset(slice, point) + tile * SLICE),
                    inputs_stride: layout.inputs_stride,
                    weights,
                    sums: sums.wrapping_add(point * layout.sums_stride + tile * panel_width::<S>()),
                    sums_stride: layout.sums_stride,
                    upcoming,
                    upcoming_step,
                };
                // SAFETY: as above, and the runs cover the layout's tiles.
                unsafe { kernels[height - 1](&run) };
                (tile, upcoming) = (
                    tile + count * height,
                    upcoming.wrapping_add(group_points::<S>() * count * upcoming_step),
                );
            }
        }
    }
}

/// Turns `[depth][3][3][width]` taps into the `[point][SLICE][width]` weights of a group.
unsafe fn transform_filter<S: Simd, const VECTORS: usize>(
    group: usize,
    taps: *const f32,
    depth: usize,
    weights: *mut f32,
) {
    // SAFETY: the caller vouches for the CPU and both arrays.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let width = VECTORS * S::LANES;
                let (count, first) = (group_points::<S>() / 6, group * group_points::<S>() / 6);
                // Rows come in pairs: the filter's ends, then its values at ±A and at ±B.
                let (point, ends) =
                    (if first < 4 { transform::A } else { transform::B }, first < 2);
                let (point, ends) = if first % 2 == 0 {
                    (point, ends.then_some([0, 6]))
                } else {
                    (-point, ends.then_some([6, 0]))
                };
                for channel in 0..depth {
                    for vector in 0..VECTORS {
                        let taps = taps.add(channel * 9 * width + vector * S::LANES);
                        let mut rows = [[s.zero(); 3]; 2];
                        for x in [0, 1, 2] {
                            let tap = |row: usize| taps.add((row + x) * width);
                            [rows[0][x], rows[1][x]] = match ends {
                                Some([a, b]) => [s.load(tap(a)), s.load(tap(b))],
                                None => {
                                    let column = [s.load(tap(0)), s.load(tap(3)), s.load(tap(6))];
                                    transform::filter_at(s, column, point)
                                }
                            };
                        }
                        for (y, &row) in rows[..count].iter().enumerate() {
                            for (x, value) in transform::filter(s, row).into_iter().enumerate() {
                                s.store(
                                    weights.add(
                                        (y * 6 + x) * weights_stride(width)
                                            + channel * width
                                            + vector * S::LANES,
                                    ),
                                    value,
                                );
                            }
                        }
                    }
                }
                let padding = depth.next_multiple_of(UNROLL) - depth;
                for point in (0..group_points::<S>()).filter(|_| padding > 0) {
                    weights
                        .add(point * weights_stride(width) + depth * width)
                        .write_bytes(0, padding * width);
                }
            },
        );
    }
}

unsafe fn multiply_run<S: Simd, const ROWS: usize, const VECTORS: usize>(run: &Run) {
    // SAFETY: the caller vouches for the CPU and the run.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let (width, panel) = (VECTORS * S::LANES, panel_width::<S>());
                let mut upcoming = run.upcoming;
                for point in 0..group_points::<S>() {
                    let (mut inputs, mut results) = (
                        run.inputs.add(point * run.inputs_stride),
                        run.sums.add(point * run.sums_stride),
                    );
                    for _ in 0..run.count {
                        let mut sums = [[s.zero(); VECTORS]; ROWS];
                        if run.accumulate {
                            for (index, sum) in sums.as_flattened_mut().iter_mut().enumerate() {
                                *sum = s.load(
                                    results
                                        .add(index / VECTORS * panel + index % VECTORS * S::LANES),
                                );
                            }
                        }
                        for line in 0..(ROWS * SLICE).div_ceil(LINE) {
                            prefetch(inputs.wrapping_add(run.inputs_stride + line * LINE));
                        }
                        for line in 0..(ROWS * panel).div_ceil(LINE) {
                            prefetch(results.wrapping_add(run.sums_stride + line * LINE));
                        }
                        for offset in (0..run.upcoming_step).step_by(LINE * size_of::<f32>()) {
                            prefetch_far(upcoming.wrapping_add(offset));
                        }
                        let (mut left, mut right) =
                            (inputs, run.weights.add(point * weights_stride(width)));
                        for _ in 0..run.turns {
                            let rows = std::array::from_fn(|row| left.wrapping_add(row * SLICE));
                            for k in 0..UNROLL {
                                add_products(s, &mut sums, rows, k, right.add(k * width));
                            }
                            (left, right) = (left.add(UNROLL), right.wrapping_add(UNROLL * width));
                        }
                        for (index, &sum) in sums.as_flattened().iter().enumerate() {
                            s.store(
                                results.add(index / VECTORS * panel + index % VECTORS * S::LANES),
                                sum,
                            );
                        }
                        (inputs, results) = (inputs.add(ROWS * SLICE), results.add(ROWS * panel));
                        upcoming = upcoming.wrapping_add(run.upcoming_step);
                    }
                }
            },
        );
    }
}
