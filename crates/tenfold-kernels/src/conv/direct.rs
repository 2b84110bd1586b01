//! Convolution as a matrix product whose rows, the windows, are read through a table of pointers.

use std::ops::Range;

use super::ConvGeometry;
use crate::bounds::volume;
use crate::epilogue::Target;
use crate::matmul::block::{Product, Rhs, for_each_block, row_part};
use crate::matmul::tile::{Kernels, Lhs, TILE_ROWS};
use crate::matmul::{multiply, product_nanos};
use crate::scratch::{Scratch, pointer_region};
use crate::threads::Shared;
use crate::{Context, MatrixView};

/// With at most this many channels a whole row of the window is one segment, since single taps
/// would be too short.
const FEW_CHANNELS: usize = 32;
/// Pixels whose pointers are listed at a time.
const BLOCK_PIXELS: usize = 50 * TILE_ROWS;

/// Every operand must match `geometry`, whose output is not empty.
pub(super) unsafe fn convolve(
    context: &Context,
    geometry: &ConvGeometry,
    input: &[f32],
    filter: &[f32],
    target: Target,
) {
    let kernels = Kernels::new(context.isa());
    let [batch, height, width, _] = geometry.output_shape();
    let [filter_height, filter_width, inputs, outputs] = geometry.filter_shape();
    let (groups, pixels, depth) =
        (geometry.groups, batch * height * width, filter_height * filter_width * inputs);
    let columns = outputs / groups;
    let group_filter = |group: usize| {
        Rhs::packed(&kernels, filter[group * (filter.len() / groups)..].as_ptr(), depth, columns)
    };
    if groups == 1 && geometry.height.is_pointwise() && geometry.width.is_pointwise() {
        let image = MatrixView::row_major(input, pixels, inputs);
        // SAFETY: the caller vouches for the filter and the target.
        return unsafe { multiply(context, &kernels, image, None, group_filter(0), target) };
    }

    let nanos = product_nanos(context.isa(), [pixels, columns], depth, target.activation);
    let target = Shared::new(target);
    let run = |groups: Range<usize>, pixels: Range<usize>, block_columns: Range<usize>| {
        let blocks = pixels.len().div_ceil(BLOCK_PIXELS);
        for block in (0..blocks).map(|index| row_part(pixels.len(), blocks, index)) {
            let pixels = pixels.start + block.start..pixels.start + block.end;
            let mut windows = Windows::list(geometry, input, &pixels, groups.start);
            for group in groups.clone() {
                if group > groups.start {
                    windows.next_group();
                }
                let rhs = group_filter(group).slice(&kernels, &block_columns);
                let target = target.get().at(pixels.start, group * columns + block_columns.start);
                // SAFETY: the windows point into the input or their scratch, the caller vouches for
                // the rest, and blocks are disjoint.
                unsafe {
                    Product { rows: pixels.len(), lhs: windows.lhs, rhs, target }.run(&kernels)
                };
            }
        }
    };
    if groups > 1 && pixels < outputs {
        context.parallel_ranges(groups, volume([groups, nanos]), &|groups, _| {
            run(groups, 0..pixels, 0..columns)
        });
    } else {
        let nanos = volume([groups, nanos]);
        for_each_block(context, &kernels, [pixels, columns], nanos, &|pixels, columns| {
            run(0..groups, pixels, columns)
        });
    }
}

/// The windows of a block of output pixels, as a left-hand side.
struct Windows {
    lhs: Lhs,
    _scratch: Scratch,
}

impl Windows {
    fn list(
        geometry: &ConvGeometry,
        input: &[f32],
        pixels: &Range<usize>,
        group: usize,
    ) -> Windows {
        let ConvGeometry { height, width, input_channels: channels, groups, .. } = *geometry;
        let (output_height, output_width, interior) =
            (height.output(), width.output(), width.interior());
        let whole_rows = groups == 1 && width.dilation == 1 && channels <= FEW_CHANNELS;
        let (row_segments, depth) = if whole_rows {
            (1, width.window * channels)
        } else {
            (width.window, channels / groups)
        };
        let segments = height.window * row_segments;
        // A row of a window that overhangs the image is copied, with zeros for the padding.
        let overhanging =
            (output_width - interior.len()) * (pixels.len().div_ceil(output_width) + 1);
        let copies =
            if whole_rows { volume([overhanging.min(pixels.len()), segments, depth]) } else { 0 };
        let (entries, zeros_len) = (volume([segments, pixels.len()]), depth.max(channels));
        let (scratch, [table, zeros, mut copy]) =
            Scratch::regions([pointer_region(entries), zeros_len, copies]);
        let table = table.cast::<*const f32>();
        // SAFETY: the region has that length.
        unsafe { zeros.write_bytes(0, zeros_len) };

        let mut pixel = pixels.start;
        while pixel < pixels.end {
            let (line, first_x) = (pixel / output_width, pixel % output_width);
            let xs = first_x..output_width.min(first_x + pixels.end - pixel);
            let inner =
                interior.start.clamp(xs.start, xs.end)..interior.end.clamp(xs.start, xs.end);
            for segment in 0..segments {
                let (y, tap) = (
                    height.position(line % output_height, segment / row_segments),
                    segment % row_segments,
                );
                let first_entry = table.wrapping_add(segment * pixels.len() + pixel - pixels.start);
                // SAFETY: the table has an entry for each segment of each pixel.
                let set = |x: usize, start: *const f32| unsafe {
                    first_entry.add(x - first_x).write(start)
                };
                if y >= height.input {
                    xs.clone().for_each(|x| set(x, zeros));
                    continue;
                }
                let row = (line / output_height * height.input + y) * width.input * channels;
                let at = |x: usize| input.as_ptr().wrapping_add(row + x * channels + group * depth);
                inner.clone().for_each(|x| set(x, at(width.position(x, tap))));
                for x in (xs.start..inner.start).chain(inner.end..xs.end) {
                    let (position, taps) = (width.position(x, tap), width.taps_inside(x));
                    if !whole_rows || taps.is_empty() {
                        set(x, if position < width.input { at(position) } else { zeros });
                        continue;
                    }
                    // SAFETY: these taps are inside the image, and each such row has room for a copy.
                    unsafe {
                        copy.write_bytes(0, depth);
                        copy.add(taps.start * channels).copy_from_nonoverlapping(
                            at(width.position(x, taps.start)),
                            taps.len() * channels,
                        );
                    }
                    set(x, copy);
                    copy = copy.wrapping_add(depth);
                }
            }
            pixel += xs.len();
        }
        Windows { lhs: Lhs::indirect(table, pixels.len(), segments, depth), _scratch: scratch }
    }

    /// Moves every pointer on to the next group's channels; the zeros are long enough for that.
    fn next_group(&mut self) {
        let Lhs { table, stride, segments, depth, .. } = self.lhs;
        // SAFETY: `list` filled this many entries of the scratch that `self` holds.
        for entry in unsafe { std::slice::from_raw_parts_mut(table.cast_mut(), segments * stride) }
        {
            *entry = entry.wrapping_add(depth);
        }
    }
}
