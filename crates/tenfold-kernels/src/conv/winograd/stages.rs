//! The two-dimensional transforms of the inputs and the sums.

use super::{TILE, transform};
use crate::epilogue::Target;
use crate::isa::with_simd;
use crate::matmul::tile::Kernels;
use crate::scratch::LINE;
use crate::simd::Simd;
use crate::vector::ActivationFn;
use crate::{ConvGeometry, Isa};

/// The products for each tile and pair of channels.
pub(super) const POINTS: usize = 36;

/// Input channels in a slice, whose transformed filter stays in L1.
pub(super) const SLICE: usize = 16;

/// How a block of tiles lies in scratch memory. Transformed inputs are
/// `[slice][point][tile][SLICE]`, and sums `[point][tile][panel]`.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub tiles: usize,
    panel: usize,
    pub slices: usize,
    pub inputs_stride: usize,
    pub sums_stride: usize,
}

impl Layout {
    pub fn new(kernels: &Kernels, tiles: usize, channels: usize) -> Self {
        // An odd count of lines between points keeps them out of each other's cache sets.
        let spread = |len: usize| (len.div_ceil(LINE) | 1) * LINE;
        let (inputs_stride, sums_stride) = (spread(tiles * SLICE), spread(tiles * kernels.panel));
        Self {
            tiles,
            panel: kernels.panel,
            slices: channels.div_ceil(SLICE).max(1),
            inputs_stride,
            sums_stride,
        }
    }

    pub fn inputs_len(&self) -> usize {
        self.slices * POINTS * self.inputs_stride
    }

    pub fn sums_len(&self) -> usize {
        POINTS * self.sums_stride
    }

    #[inline(always)]
    pub fn input_offset(&self, slice: usize, point: usize) -> usize {
        (slice * POINTS + point) * self.inputs_stride
    }
}

#[derive(Clone, Copy)]
pub(super) struct Stages {
    pub inputs: unsafe fn(&ConvGeometry, &Layout, *const f32, *const f32, usize, *mut f32),
    pub outputs: unsafe fn(&ConvGeometry, &Layout, *const f32, usize, usize, &Target, ActivationFn),
}

impl Stages {
    pub fn new(isa: Isa) -> Self {
        with_simd!(isa, S => Self { inputs: inputs::<S>, outputs: outputs::<S> })
    }
}

/// The image, and the first output row and column, of each tile from `first` on.
pub(super) fn tile_origins(
    geometry: &ConvGeometry,
    first: usize,
) -> impl Iterator<Item = [usize; 3]> + use<> {
    let (height, width) = (geometry.height.output(), geometry.width.output());
    let (down, across) = (height.div_ceil(TILE), width.div_ceil(TILE));
    let first = [first / across / down, first / across % down * TILE, first % across * TILE];
    std::iter::successors(Some(first), move |&[image, y, x]| {
        match (y + TILE < height, x + TILE < width) {
            (_, true) => Some([image, y, x + TILE]),
            (true, false) => Some([image, y + TILE, 0]),
            (false, false) => Some([image + 1, 0, 0]),
        }
    })
}

/// Transforms the 6 × 6 inputs of each tile of a block. `zeros` stands for a pixel of padding.
unsafe fn inputs<S: Simd>(
    geometry: &ConvGeometry,
    layout: &Layout,
    input: *const f32,
    zeros: *const f32,
    first_tile: usize,
    transformed: *mut f32,
) {
    let (ConvGeometry { height, width, input_channels: channels, .. }, layout) =
        (*geometry, *layout);
    // SAFETY: the caller vouches for the CPU and the operands. Loads end by `channels`, and a
    // slice's depth is whole vectors.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for (tile, [image, top, left]) in
                    tile_origins(geometry, first_tile).take(layout.tiles).enumerate()
                {
                    let mut pixels = [[zeros; 6]; 6];
                    for (column, pixels) in pixels.iter_mut().enumerate() {
                        for (row, pixel) in pixels.iter_mut().enumerate() {
                            let (y, x) =
                                (height.position(top + row, 0), width.position(left + column, 0));
                            if y < height.input && x < width.input {
                                *pixel = input
                                    .add(((image * height.input + y) * width.input + x) * channels);
                            }
                        }
                    }
                    for slice in 0..layout.slices {
                        let (first, start) =
                            (slice * SLICE, layout.input_offset(slice, 0) + tile * SLICE);
                        for channel in (first..channels.min(first + SLICE)).step_by(S::LANES) {
                            let mut rows = [[s.zero(); 6]; 6];
                            for (column, pixels) in pixels.iter().enumerate() {
                                let mut values = [s.zero(); 6];
                                for (value, pixel) in values.iter_mut().zip(pixels) {
                                    *value = s.load_up_to(pixel.add(channel), channels - channel);
                                }
                                for (row, value) in rows.iter_mut().zip(transform::input(s, values))
                                {
                                    row[column] = value;
                                }
                            }
                            let mut point = transformed.add(start + channel - first);
                            for row in rows {
                                for value in transform::input(s, row) {
                                    s.store(point, value);
                                    point = point.wrapping_add(layout.inputs_stride);
                                }
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Turns the sums of each tile of a block into `columns` channels of its results.
unsafe fn outputs<S: Simd>(
    geometry: &ConvGeometry,
    layout: &Layout,
    sums: *const f32,
    first_tile: usize,
    columns: usize,
    target: &Target,
    activate: ActivationFn,
) {
    let ([_, height, width, _], layout, target) = (geometry.output_shape(), *layout, *target);
    // SAFETY: the caller vouches for the CPU and the operands, and only pixels inside the output
    // are stored.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for (tile, [image, top, left]) in
                    tile_origins(geometry, first_tile).take(layout.tiles).enumerate()
                {
                    let target = target.at((image * height + top) * width + left, 0);
                    let (tile_height, tile_width) =
                        (TILE.min(height - top), TILE.min(width - left));
                    for channel in (0..columns).step_by(S::LANES) {
                        let sums = sums.add(tile * layout.panel + channel);
                        let mut rows = [[s.zero(); 6]; TILE];
                        for column in 0..6 {
                            let mut values = [s.zero(); 6];
                            for (row, value) in values.iter_mut().enumerate() {
                                *value = s.load(sums.add((row * 6 + column) * layout.sums_stride));
                            }
                            for (row, value) in rows.iter_mut().zip(transform::output(s, values)) {
                                row[column] = value;
                            }
                        }
                        let bias = target.load_bias(s, channel, columns - channel);
                        for (y, &row) in rows[..tile_height].iter().enumerate() {
                            let [a, b, c, d] = transform::output(s, row);
                            let values = [a + bias, b + bias, c + bias, d + bias];
                            target.at(y * width, 0).store_column(
                                s,
                                channel,
                                columns - channel,
                                tile_width,
                                values,
                            );
                        }
                    }
                    for y in 0..tile_height {
                        target.at(y * width, 0).activate(activate, tile_width, columns);
                    }
                }
            },
        );
    }
}
