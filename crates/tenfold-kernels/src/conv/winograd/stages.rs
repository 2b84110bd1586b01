//! The two-dimensional transforms of the inputs, the filter and the sums.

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

/// How a block of tiles lies in scratch memory. Transformed inputs are
/// `[slice][point][tile][depth]`, and sums `[point][tile][panel]`.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    tiles: usize,
    panel: usize,
    /// Input channels in a slice, whose transformed filter stays in L1.
    pub depth: usize,
    pub slices: usize,
    inputs_stride: usize,
    pub sums_stride: usize,
}

impl Layout {
    pub fn new(kernels: &Kernels, tiles: usize, channels: usize) -> Self {
        let depth =
            (1024 / kernels.panel).max(32).min(channels.max(1).next_multiple_of(kernels.lanes));
        // An odd count of lines between points keeps them out of each other's cache sets.
        let spread = |len: usize| (len.div_ceil(LINE) | 1) * LINE;
        let (inputs_stride, sums_stride) = (spread(tiles * depth), spread(tiles * kernels.panel));
        Self {
            tiles,
            panel: kernels.panel,
            depth,
            slices: channels.div_ceil(depth).max(1),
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

    pub fn weights_len(&self) -> usize {
        6 * self.depth * self.panel
    }

    #[inline(always)]
    pub fn input_offset(&self, slice: usize, point: usize) -> usize {
        (slice * POINTS + point) * self.inputs_stride
    }
}

#[derive(Clone, Copy)]
pub(super) struct Stages {
    pub inputs: unsafe fn(&ConvGeometry, &Layout, *const f32, *const f32, usize, *mut f32),
    pub filter: unsafe fn(usize, *const f32, usize, usize, *mut f32),
    pub outputs: unsafe fn(&ConvGeometry, &Layout, *const f32, usize, usize, &Target, ActivationFn),
}

impl Stages {
    pub fn new(isa: Isa) -> Self {
        with_simd!(isa, S => Self { inputs: inputs::<S>, filter: filter::<S>, outputs: outputs::<S> })
    }
}

/// The image, and the first output row and column, of each tile from `first` on.
fn tile_origins(geometry: &ConvGeometry, first: usize) -> impl Iterator<Item = [usize; 3]> + use<> {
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
                        let (first, start) = (
                            slice * layout.depth,
                            layout.input_offset(slice, 0) + tile * layout.depth,
                        );
                        for channel in (first..channels.min(first + layout.depth)).step_by(S::LANES)
                        {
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

/// Turns `[depth][3][3][width]` taps into `[depth][6][width]`: row `row` of the 6 × 6 points.
unsafe fn filter<S: Simd>(
    row: usize,
    taps: *const f32,
    depth: usize,
    width: usize,
    transformed: *mut f32,
) {
    // SAFETY: the caller vouches for the CPU and both arrays.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                let point =
                    [0.0, transform::A, -transform::A, transform::B, -transform::B, 0.0][row];
                for channel in 0..depth {
                    for column in (0..S::PANEL_VECTORS)
                        .map(|vector| vector * S::LANES)
                        .take_while(|&at| at < width)
                    {
                        let taps = taps.add(channel * 9 * width + column);
                        let mut combined = [s.zero(); 3];
                        for (x, combined) in combined.iter_mut().enumerate() {
                            let (top, middle, bottom) = (
                                taps.add(x * width),
                                taps.add((3 + x) * width),
                                taps.add((6 + x) * width),
                            );
                            *combined = match row {
                                0 => s.load(top),
                                5 => s.load(bottom),
                                _ => transform::filter_at(
                                    s,
                                    [s.load(top), s.load(middle), s.load(bottom)],
                                    point,
                                )[0],
                            };
                        }
                        for (x, value) in transform::filter(s, combined).into_iter().enumerate() {
                            s.store(transformed.add((channel * 6 + x) * width + column), value);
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
