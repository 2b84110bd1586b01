//! The gradient of the filter, by the same transforms run backwards: each tile adds 36 outer
//! products to the gradient of the transformed filter, which is turned into 3 × 3 taps at the end.

use std::ops::Range;

use super::stages::{Layout, POINTS, SLICE, Stages, tile_origins};
use super::{TILE, transform};
use crate::ConvGeometry;
use crate::Isa;
use crate::isa::with_simd;
use crate::matmul::tile::Kernels;
use crate::scratch::{LINE, Scratch};
use crate::simd::{Simd, Vector};
use crate::threads::part;

/// Vectors of output channels in a panel.
const VECTORS: usize = 2;
/// Tiles that are summed in registers.
const BLOCK_TILES: usize = 48;
/// The most sums that exist at once, unless one panel has more.
const MOST_SUMS: usize = 1 << 19;

/// What one thread computes.
pub(crate) struct FilterGradient<'a> {
    pub geometry: &'a ConvGeometry,
    pub input: &'a [f32],
    pub gradient: &'a [f32],
    pub tiles: Range<usize>,
    /// The output channels.
    pub columns: Range<usize>,
    /// A whole HWIO filter.
    pub filter: *mut f32,
}

/// One panel of a block of tiles.
struct Panel<'a> {
    geometry: &'a ConvGeometry,
    layout: Layout,
    columns: Range<usize>,
    inputs: *const f32,
    /// `[point][tile][panel]`.
    gradients: *mut f32,
    /// `[point][input channel][panel]`, with the channels of whole slices.
    sums: *mut f32,
}

impl FilterGradient<'_> {
    /// The output channels in a panel.
    pub fn panel(isa: Isa) -> usize {
        VECTORS * isa.lanes()
    }

    /// Stores the filter's columns. The operands must match the geometry, and the tiles exist.
    pub unsafe fn run(&self, isa: Isa) {
        let (add, finish) = with_simd!(isa, S => (
            add::<S> as unsafe fn(&Panel, *const f32, usize),
            finish::<S> as unsafe fn(&Panel, *mut f32),
        ));
        let (geometry, width) = (self.geometry, Self::panel(isa));
        let channels = geometry.input_channels;
        let layout_of = |tiles| Layout::new(&Kernels::new(isa), tiles, channels);
        let panel_len = POINTS * channels.next_multiple_of(SLICE) * width;
        let most_panels = (MOST_SUMS / panel_len).clamp(1, self.columns.len().div_ceil(width));
        let (_scratch, [inputs, gradients, sums, zeros]) = Scratch::regions([
            layout_of(BLOCK_TILES).inputs_len(),
            POINTS * gradients_stride(width),
            most_panels * panel_len,
            channels,
        ]);
        let blocks = self.tiles.len().div_ceil(BLOCK_TILES);
        for start in self.columns.clone().step_by(most_panels * width) {
            let end = self.columns.end.min(start + most_panels * width);
            let panels = |layout| {
                (start..end).step_by(width).map(move |first| Panel {
                    geometry,
                    layout,
                    columns: first..end.min(first + width),
                    inputs,
                    gradients,
                    sums: sums.wrapping_add((first - start) / width * panel_len),
                })
            };
            // SAFETY: the regions hold the largest block, and the caller vouches for the rest.
            unsafe {
                zeros.write_bytes(0, channels);
                sums.write_bytes(0, most_panels * panel_len);
                for block in (0..blocks).map(|index| part(self.tiles.len(), blocks, index)) {
                    let (layout, first) = (layout_of(block.len()), self.tiles.start + block.start);
                    let transform = Stages::new(isa).inputs;
                    transform(geometry, &layout, self.input.as_ptr(), zeros, first, inputs);
                    panels(layout).for_each(|panel| add(&panel, self.gradient.as_ptr(), first));
                }
                panels(layout_of(0)).for_each(|panel| finish(&panel, self.filter));
            }
        }
    }
}

/// Elements between two points' gradients. The extra line keeps them out of each other's cache sets.
const fn gradients_stride(width: usize) -> usize {
    BLOCK_TILES * width + LINE
}

/// Adds the panel's tiles, from `first_tile` on, to its sums.
unsafe fn add<S: Simd>(panel: &Panel, gradient: *const f32, first_tile: usize) {
    // SAFETY: the caller vouches for the CPU and the operands.
    unsafe {
        transform_gradients::<S>(panel, gradient, first_tile);
        // As many rows as leave registers for the operands.
        if const { S::PANEL_VECTORS == 4 } {
            add_products::<S, 8>(panel)
        } else {
            add_products::<S, 4>(panel)
        }
    }
}

unsafe fn transform_gradients<S: Simd>(panel: &Panel, gradient: *const f32, first_tile: usize) {
    let [_, height, width, channels] = panel.geometry.output_shape();
    let (tiles, stride) = (panel.layout.tiles, gradients_stride(VECTORS * S::LANES));
    let (Range { start, end }, gradients) = (panel.columns.clone(), panel.gradients);
    // SAFETY: the caller vouches for the CPU and the operands, and only the panel's channels of
    // pixels inside the gradient are read.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let origins = tile_origins(panel.geometry, first_tile).take(tiles);
                for (tile, [image, top, left]) in origins.enumerate() {
                    let corner = ((image * height + top) * width + left) * channels;
                    for vector in 0..VECTORS {
                        let channel = start + vector * S::LANES;
                        let mut rows = [[s.zero(); TILE]; 6];
                        for x in 0..TILE {
                            let mut values = [s.zero(); TILE];
                            for (y, value) in values.iter_mut().enumerate() {
                                if top + y < height && left + x < width && channel < end {
                                    let at = corner + (y * width + x) * channels + channel;
                                    *value = s.load_up_to(gradient.add(at), end - channel);
                                }
                            }
                            for (row, value) in rows.iter_mut().zip(transform::gradient(s, values))
                            {
                                row[x] = value;
                            }
                        }
                        let mut point = gradients.add((tile * VECTORS + vector) * S::LANES);
                        for row in rows {
                            for value in transform::gradient(s, row) {
                                s.store(point, value);
                                point = point.wrapping_add(stride);
                            }
                        }
                    }
                }
            },
        );
    }
}

/// The sums of channels beyond the input's are arbitrary.
unsafe fn add_products<S: Simd, const ROWS: usize>(panel: &Panel) {
    let Panel { layout, inputs, gradients, sums, .. } = *panel;
    let (channels, width) = (panel.geometry.input_channels, VECTORS * S::LANES);
    // SAFETY: the caller vouches for the CPU and the regions, and `ROWS` divides a slice.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for point in 0..POINTS {
                    for channel in (0..channels).step_by(ROWS) {
                        let stored = sums.add((point * layout.slices * SLICE + channel) * width);
                        let mut left = inputs
                            .add(layout.input_offset(channel / SLICE, point) + channel % SLICE);
                        let mut right = gradients.add(point * gradients_stride(width));
                        let mut tile = [[s.zero(); VECTORS]; ROWS];
                        for _ in 0..layout.tiles {
                            let factors = [s.load(right), s.load(right.add(S::LANES))];
                            for (row, sums) in tile.iter_mut().enumerate() {
                                let value = s.splat(*left.add(row));
                                for (sum, factor) in sums.iter_mut().zip(factors) {
                                    *sum = value.mul_add(factor, *sum);
                                }
                            }
                            (left, right) = (left.wrapping_add(SLICE), right.add(width));
                        }
                        for (index, &sum) in tile.as_flattened().iter().enumerate() {
                            let total = stored.add(index * S::LANES);
                            s.store(total, s.load(total) + sum);
                        }
                    }
                }
            },
        );
    }
}

/// Turns the panel's sums into its columns of the filter.
unsafe fn finish<S: Simd>(panel: &Panel, filter: *mut f32) {
    let ConvGeometry { input_channels: channels, output_channels: stride, .. } = *panel.geometry;
    let (Range { start, end }, width) = (panel.columns.clone(), VECTORS * S::LANES);
    let point_stride = panel.layout.slices * SLICE * width;
    // SAFETY: the caller vouches for the CPU, the sums and the filter.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for channel in 0..channels {
                    for column in (start..end).step_by(S::LANES) {
                        let sums = panel.sums.add(channel * width + column - start);
                        let mut rows = [[s.zero(); 6]; 3];
                        for x in 0..6 {
                            let mut values = [s.zero(); 6];
                            for (y, value) in values.iter_mut().enumerate() {
                                *value = s.load(sums.add((y * 6 + x) * point_stride));
                            }
                            for (row, value) in rows.iter_mut().zip(transform::taps(s, values)) {
                                row[x] = value;
                            }
                        }
                        for (y, row) in rows.into_iter().enumerate() {
                            for (x, tap) in transform::taps(s, row).into_iter().enumerate() {
                                let at = ((y * 3 + x) * channels + channel) * stride + column;
                                s.store_up_to(filter.add(at), end - column, tap);
                            }
                        }
                    }
                }
            },
        );
    }
}
