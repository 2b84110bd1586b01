//! The gradient of a convolution's filter: a product whose depth is all the pixels of a batch.
//!
//! Both sides have their channels side by side, so each pixel adds an outer product to a tile of
//! sums, and nothing is transposed. The image is read where it lies.

use std::ops::Range;

use crate::bounds::{check_dense, volume};
use crate::conv::winograd::gradient::FilterGradient;
use crate::conv::winograd::tile_count;
use crate::isa::with_simd;
use crate::scratch::Scratch;
use crate::simd::{Simd, Vector};
use crate::threads::{Shared, part};
use crate::{Context, ConvAlgorithm, ConvGeometry, Isa, Tuning};

const TILE_ROWS: usize = 6;
/// The pixels that are summed in registers. Their gradients for one tile stay in L1.
const MOST_PIXELS: usize = 256;
const PANEL_ELEMENTS: usize = 4096;
/// Up to this size, each thread sums a filter of its own from a part of the pixels.
const LARGEST_PRIVATE_FILTER: usize = 1 << 17;

/// What one thread computes.
struct Task<'a> {
    geometry: ConvGeometry,
    input: &'a [f32],
    gradient: &'a [f32],
    /// Of the gradient, counted through the whole batch.
    pixels: Range<usize>,
    /// Of the filter as a matrix with a column for each output channel.
    rows: Range<usize>,
    /// The whole of that matrix.
    sums: *mut f32,
}

/// Whether [`filter_gradient`] takes padding in this geometry. It does if it uses Winograd's method.
pub fn filter_gradient_pads(isa: Isa, geometry: &ConvGeometry) -> bool {
    ConvAlgorithm::choose(isa, &Tuning::DEFAULT, geometry) == ConvAlgorithm::Winograd
}

/// Stores the gradient of an HWIO filter, given that of the convolution's result. All are dense.
///
/// Panics if a length disagrees with `geometry`, or that has padding which is not
/// [taken](filter_gradient_pads).
pub fn filter_gradient(
    context: &Context,
    geometry: &ConvGeometry,
    input: &[f32],
    gradient: &[f32],
    output: &mut [f32],
) {
    let shape @ [batch, height, width, columns] = geometry.output_shape();
    check_dense("input", input.len(), geometry.input_shape());
    check_dense("gradient", gradient.len(), shape);
    check_dense("output", output.len(), geometry.filter_shape());
    if output.is_empty() {
        return;
    }
    let (isa, pixels, len) = (context.isa(), volume([batch, height, width]), output.len());
    let is_depthwise = geometry.groups == columns && geometry.groups == geometry.input_channels;
    let nanos = isa.multiply_add_nanos(volume([pixels, len, if is_depthwise { 4 } else { 1 }]));
    let tasks = context.task_count(nanos).min(context.threads());
    let shares_pixels = len <= LARGEST_PRIVATE_FILTER && pixels >= MOST_PIXELS * tasks;
    // A task has a part of the pixels and the whole filter, or all pixels and a part of the filter.
    let split = |task: usize, pixels: usize, size: usize, unit: usize| {
        let units = part(size.div_ceil(unit), tasks, task);
        match shares_pixels {
            true => (part(pixels, tasks, task), 0..size),
            false => (0..pixels, (units.start * unit).min(size)..(units.end * unit).min(size)),
        }
    };
    if filter_gradient_pads(isa, geometry) {
        return in_tasks(context, tasks, shares_pixels, output, &|task, filter| {
            let (tiles, columns) =
                split(task, tile_count(geometry), columns, FilterGradient::panel(isa));
            if !columns.is_empty() {
                // SAFETY: the lengths are checked, and the task has these columns to itself.
                unsafe {
                    FilterGradient { geometry, input, gradient, tiles, columns, filter }.run(isa)
                }
            }
        });
    }
    assert!(
        [geometry.height.padding, geometry.width.padding] == [[0; 2]; 2],
        "the image is padded"
    );
    let vectors = (columns / geometry.groups).div_ceil(isa.lanes());
    let kernel = with_simd!(isa, S => match vectors.min(S::PANEL_VECTORS) {
        _ if is_depthwise => depthwise::<S> as unsafe fn(&Task),
        1 => outer_products::<S, 1>,
        3.. if const { S::PANEL_VECTORS == 4 } => outer_products::<S, 4>,
        _ => outer_products::<S, 2>,
    });
    in_tasks(context, tasks, shares_pixels, output, &|task, sums| {
        let (pixels, rows) = split(task, pixels, len / columns, TILE_ROWS);
        // SAFETY: the lengths are checked, and the task has these rows to itself.
        unsafe {
            sums.add(rows.start * columns).write_bytes(0, rows.len() * columns);
            kernel(&Task { geometry: *geometry, input, gradient, pixels, rows, sums });
        }
    });
}

/// Calls `body` with each task and its filter. That is `output`, or if `are_summed` one of its own,
/// all of which it must store.
fn in_tasks(
    context: &Context,
    tasks: usize,
    are_summed: bool,
    output: &mut [f32],
    body: &(dyn Fn(usize, *mut f32) + Sync),
) {
    let (len, others) = (output.len(), if are_summed { tasks - 1 } else { 0 });
    let (_scratch, [private]) = Scratch::regions([others * len]);
    let targets = Shared::new((output.as_mut_ptr(), private));
    context.parallel_for(tasks, &|task, _| {
        let (shared, private) = targets.get();
        body(task, if task < others { private.wrapping_add(task * len) } else { shared });
    });
    for task in 0..others {
        // SAFETY: the task has written this part of the region.
        let sums = unsafe { std::slice::from_raw_parts(private.add(task * len), len) };
        output.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
    }
}

impl Task<'_> {
    /// Calls `body` with each run of pixels: the first, and where each one's window starts.
    #[inline(always)]
    fn for_each_run(&self, most: usize, mut body: impl FnMut(usize, &[usize])) {
        let ConvGeometry { height, width, input_channels, .. } = self.geometry;
        let (lines, columns) = (height.output(), width.output());
        let mut starts = [0; MOST_PIXELS];
        for first in self.pixels.clone().step_by(most) {
            let starts = &mut starts[..most.min(self.pixels.end - first)];
            let (mut image, mut y, mut x) =
                (first / columns / lines, first / columns % lines, first % columns);
            for start in starts.iter_mut() {
                let line = image * height.input + y * height.stride;
                *start = (line * width.input + x * width.stride) * input_channels;
                x += 1;
                if x == columns {
                    (image, y, x) =
                        if y + 1 == lines { (image + 1, 0, 0) } else { (image, y + 1, 0) };
                }
            }
            body(first, starts);
        }
    }

    /// How far the element that a row of the filter meets lies from the start of its window.
    #[inline(always)]
    fn offset(&self, row: usize) -> usize {
        let ConvGeometry { height, width, input_channels, groups, .. } = self.geometry;
        let depth = input_channels / groups;
        let (down, across) = (row / depth / width.window, row / depth % width.window);
        (down * height.dilation * width.input + across * width.dilation) * input_channels
            + row % depth
    }
}

/// Adds to the task's sums, in tiles that are `VECTORS` wide.
unsafe fn outer_products<S: Simd, const VECTORS: usize>(task: &Task) {
    let ConvGeometry { input_channels, output_channels: stride, groups, .. } = task.geometry;
    let (panel, group_width) = (VECTORS * S::LANES, stride / groups);
    let padded_rows = task.rows.len().next_multiple_of(TILE_ROWS);
    let (_scratch, [packed, offsets]) =
        Scratch::regions([PANEL_ELEMENTS, crate::scratch::pointer_region(padded_rows)]);
    // SAFETY: the caller vouches for the CPU and the task. A run's windows lie inside the image,
    // and the regions hold a run's panel and an offset for each row of whole tiles.
    unsafe {
        let offsets = offsets.cast::<usize>();
        for at in 0..padded_rows {
            offsets.add(at).write(task.offset((task.rows.start + at).min(task.rows.end - 1)));
        }
        S::run(
            #[inline(always)]
            move |s| {
                task.for_each_run(
                    (PANEL_ELEMENTS / panel).min(MOST_PIXELS),
                    #[inline(always)]
                    |first, starts| {
                        for group in 0..groups {
                            let image = task.input.as_ptr().add(group * (input_channels / groups));
                            for skipped in (0..group_width).step_by(panel) {
                                let (column, width) = (
                                    group * group_width + skipped,
                                    panel.min(group_width - skipped),
                                );
                                let gradient = task.gradient.as_ptr().add(first * stride + column);
                                for pixel in 0..starts.len() {
                                    for lane in (0..panel).step_by(S::LANES) {
                                        let source = gradient.wrapping_add(pixel * stride + lane);
                                        let value = if lane < width {
                                            s.load_up_to(source, width - lane)
                                        } else {
                                            s.zero()
                                        };
                                        s.store(packed.add(pixel * panel + lane), value);
                                    }
                                }
                                for row in task.rows.clone().step_by(TILE_ROWS) {
                                    let offsets = offsets
                                        .add(row - task.rows.start)
                                        .cast::<[usize; TILE_ROWS]>()
                                        .read();
                                    let tile = tile::<S, VECTORS>(
                                        s,
                                        offsets.map(|at| image.add(at)),
                                        starts,
                                        packed,
                                    );
                                    for (at, sums) in
                                        tile.iter().enumerate().take(task.rows.end - row)
                                    {
                                        add_row(
                                            s,
                                            sums,
                                            task.sums.add((row + at) * stride + column),
                                            width,
                                        );
                                    }
                                }
                            }
                        }
                    },
                )
            },
        );
    }
}

/// The sum over a run of pixels of each source's element times the packed gradient.
#[inline(always)]
unsafe fn tile<S: Simd, const VECTORS: usize>(
    s: S,
    sources: [*const f32; TILE_ROWS],
    starts: &[usize],
    mut packed: *const f32,
) -> [[S::V; VECTORS]; TILE_ROWS] {
    let mut sums = [[s.zero(); VECTORS]; TILE_ROWS];
    for &start in starts {
        // SAFETY: the caller vouches for a panel's row and an element of each source for each start.
        unsafe {
            let mut right = [s.zero(); VECTORS];
            for (at, right) in right.iter_mut().enumerate() {
                *right = s.load(packed.add(at * S::LANES));
            }
            packed = packed.add(VECTORS * S::LANES);
            for row in 0..TILE_ROWS {
                let left = s.splat(*sources[row].add(start));
                for at in 0..VECTORS {
                    sums[row][at] = left.mul_add(right[at], sums[row][at]);
                }
            }
        }
    }
    sums
}

/// Adds the first `width` lanes of `sums` to as many elements at `target`.
#[inline(always)]
unsafe fn add_row<S: Simd>(s: S, sums: &[S::V], target: *mut f32, width: usize) {
    for (&sum, lane) in sums.iter().zip((0..width).step_by(S::LANES)) {
        // SAFETY: the caller vouches for `width` elements.
        unsafe {
            let target = target.add(lane);
            s.store_up_to(target, width - lane, s.load_up_to(target, width - lane) + sum);
        }
    }
}

/// Adds to the task's sums, where each channel is a group and a row of the filter is a tap.
unsafe fn depthwise<S: Simd>(task: &Task) {
    /// Sums that do not wait for each other.
    const CHAINS: usize = 4;
    let channels = task.geometry.input_channels;
    // SAFETY: the caller vouches for the CPU and the task, and a run's windows lie inside the image.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                task.for_each_run(
                    (PANEL_ELEMENTS / channels).clamp(8 * CHAINS, MOST_PIXELS),
                    #[inline(always)]
                    |first, starts| {
                        for tap in task.rows.clone() {
                            let image = task.input.as_ptr().add(task.offset(tap));
                            for lane in (0..channels).step_by(S::LANES) {
                                let (width, mut sums) =
                                    (S::LANES.min(channels - lane), [s.zero(); CHAINS]);
                                let mut gradient =
                                    task.gradient.as_ptr().add(first * channels + lane);
                                let (chains, rest) = starts.as_chunks::<CHAINS>();
                                macro_rules! add {
                                    ($sum:expr, $start:expr) => {
                                        let pixel = s.load_up_to(image.add($start + lane), width);
                                        $sum = pixel.mul_add(s.load_up_to(gradient, width), $sum);
                                        gradient = gradient.wrapping_add(channels);
                                    };
                                }
                                for starts in chains {
                                    for chain in 0..CHAINS {
                                        add!(sums[chain], starts[chain]);
                                    }
                                }
                                for &start in rest {
                                    add!(sums[0], start);
                                }
                                let sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
                                add_row(s, &[sum], task.sums.add(tap * channels + lane), width);
                            }
                        }
                    },
                )
            },
        );
    }
}
