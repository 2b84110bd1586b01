//! Winograd's F(4×4, 3×3) on bytes: a quarter of the multiplications, and the same sums.
//!
//! A block of tiles is transformed into L2. The filter is transformed into L1 just before use, so
//! it is packed as for a direct convolution and takes no more memory.

pub(super) mod transform;

use std::ops::Range;

use tenfold_kernels::parts::{Scratch, part, volume};
use tenfold_kernels::{Context, ConvGeometry, WindowAxis};

use super::Job;
use super::ahead::Ahead;
use super::leaves::{Leaves, Quads};
use super::tile::{LINE_BYTES, MOST_COLUMNS, Tiles};

/// The sums over so many channels fit the 26 bits that the transforms leave.
const MOST_CHANNELS: usize = 128;
/// A row of the transformed filter stays in L1.
const FILTER_ROW_BYTES: usize = 24 << 10;
/// The transformed input and the products stay in L2, unless that leaves too few tiles for each use
/// of the filter. This is for each lane, since CPUs with wider vectors have more.
const BLOCK_BYTES: usize = 40 << 10;
const BLOCK_TILES: Range<usize> = 16..64;
/// The tiles whose sums are finished at once.
const RUN_TILES: usize = 4;

/// The tiles of all images, one row after another.
#[derive(Clone, Copy)]
struct Grid {
    down: usize,
    across: usize,
    count: usize,
}

impl Grid {
    fn new(geometry: &ConvGeometry) -> Grid {
        let [down, across] =
            [geometry.height, geometry.width].map(|axis| axis.output().div_ceil(4));
        Grid { down, across, count: volume([geometry.batch, down, across]) }
    }

    /// The image of a tile, and its first row and column of results.
    fn place(self, tile: usize) -> [usize; 3] {
        let row = tile / self.across;
        [row / self.down, row % self.down * 4, tile % self.across * 4]
    }

    fn blocks(self, leaves: &Leaves, depth: usize) -> usize {
        let tile_bytes = 36 * (2 * depth + 4 * leaves.panel);
        let room = BLOCK_BYTES * leaves.lanes;
        self.count.div_ceil((room / tile_bytes).clamp(BLOCK_TILES.start, BLOCK_TILES.end))
    }
}

/// Whether this method takes the convolution, and is faster than the direct one.
pub(crate) fn wins(leaves: &Leaves, geometry: &ConvGeometry) -> bool {
    let ConvGeometry { height, width, input_channels: depth, output_channels: columns, .. } =
        *geometry;
    let suits = |axis: WindowAxis| {
        [axis.window, axis.stride, axis.dilation] == [3, 1, 1] && axis.output() > 0
    };
    if geometry.groups != 1
        || !suits(height)
        || !suits(width)
        || !depth.is_multiple_of(2 * leaves.lanes)
    {
        return false;
    }
    // In multiply-adds of 16 bits.
    let (grid, pixels) =
        (Grid::new(geometry), volume([geometry.batch, height.output(), width.output()]));
    let [blocks, runs] = [grid.blocks(leaves, depth), depth.div_ceil(MOST_CHANNELS)];
    let [depth, columns, runs, tiles, pixels, blocks] =
        [depth, columns, runs, grid.count, pixels, blocks].map(|count| count as f64);
    let transforms =
        90.0 * blocks * depth * columns + tiles * (200.0 * depth + 400.0 * columns * runs);
    let direct = match leaves.quads {
        Some(Quads::Native(_)) => 4.2,
        Some(Quads::Sifted(_)) => 6.5,
        None => 9.0,
    };
    36.0 * tiles * depth * columns + transforms < direct * pixels * depth * (columns + 2.0)
}

pub(super) fn run(context: &Context, job: &Job) {
    let (geometry, grid) = (job.geometry, Grid::new(job.geometry));
    let nanos = job.nanos(job.pixels() * job.panels.words * geometry.output_channels / 3);
    let threads = context.threads().min(context.task_count(nanos));
    let blocks = grid.blocks(job.leaves, geometry.input_channels);
    let parts = if blocks < threads { threads.min(job.panels.count) } else { 1 };
    let blocks = blocks.next_multiple_of(threads / parts).min(grid.count);
    context.parallel_ranges(blocks * parts, nanos, &|items, _| {
        let _mode = job.finish.mode();
        for item in items {
            let block = Block::new(job, grid, part(grid.count, blocks, item % blocks));
            for panel in part(job.panels.count, parts, item / blocks) {
                // SAFETY: no other task has this panel of this block.
                unsafe { block.convolve(panel) };
            }
        }
    });
}

/// Some transformed tiles, and the room to multiply them.
struct Block<'a> {
    job: &'a Job<'a>,
    grid: Grid,
    tiles: Range<usize>,
    /// The bytes from one tile's input to the next.
    tile_stride: usize,
    /// Each with the distance from one position of a tile to the next.
    inputs: (*mut u8, usize),
    filter: (*mut u8, usize),
    products: (*mut i32, usize),
    sums: *mut i32,
    /// The channels of the filter that are transformed at once.
    chunk: usize,
    _scratch: Scratch,
}

impl<'a> Block<'a> {
    fn new(job: &'a Job<'a>, grid: Grid, tiles: Range<usize>) -> Block<'a> {
        let (width, depth, count) = (job.panels.width, job.geometry.input_channels, tiles.len());
        let chunk = (FILTER_ROW_BYTES / (12 * width)).min(MOST_CHANNELS);
        // Odd numbers of lines keep rows from competing for the same lines of the cache.
        let odd_lines = |bytes: usize| (bytes.div_ceil(LINE_BYTES) | 1) * LINE_BYTES;
        let tile_stride = if depth < 256 { 2 * depth } else { odd_lines(2 * depth) };
        let strides = [count * tile_stride, 2 * chunk * width, 4 * count * width].map(odd_lines);
        let (scratch, [inputs, filter, products, sums, blank]) = Scratch::regions([
            9 * strides[0],
            6 * strides[1] / 4,
            9 * strides[2],
            16 * count * width,
            depth.div_ceil(4),
        ]);
        // SAFETY: the job's sizes are checked, its kernels are this CPU's, and the regions have room.
        unsafe {
            blank.cast::<u8>().write_bytes(job.form.zero as u8, depth);
            for (index, tile) in tiles.clone().enumerate() {
                (job.leaves.winograd.input)(&transform::Input {
                    pixels: pixels(job, grid.place(tile), blank.cast()),
                    channels: depth,
                    flip: job.form.flip(),
                    target: inputs.cast::<u8>().add(index * tile_stride),
                    stride: strides[0],
                });
            }
        }
        Block {
            job,
            grid,
            tiles,
            tile_stride,
            inputs: (inputs.cast(), strides[0]),
            filter: (filter.cast(), strides[1]),
            products: (products.cast(), strides[2] / 4),
            sums: sums.cast(),
            chunk,
            _scratch: scratch,
        }
    }

    /// Computes a panel of the block's results, which nothing else may touch meanwhile.
    unsafe fn convolve(&self, panel: usize) {
        let (job, depth) = (self.job, self.job.geometry.input_channels);
        let (totals, words) = job.panels.panel(job.packed, panel);
        let column = job.panels.first(panel);
        let columns = column..job.panels.columns.min(column + job.panels.width);
        let starts = job.finish.starts(column, totals, job.form.signed_zero());
        let work = 18 * self.tiles.len() * depth;
        let mut ahead = Ahead::new(words.as_ptr_range().end, job.panels.bytes(), work);
        for first in (0..depth).step_by(MOST_CHANNELS) {
            let channels = first..depth.min(first + MOST_CHANNELS);
            // SAFETY: the caller vouches for the results, and these are the panel's words.
            unsafe {
                self.multiply(words, channels.clone(), columns.len(), &mut ahead);
                let start = (first == 0).then_some(starts.as_ptr());
                self.add_up(start, (channels.end == depth).then_some(&columns));
            }
        }
    }

    /// Makes the products of some channels with a panel's words.
    unsafe fn multiply(
        &self,
        words: &[u8],
        channels: Range<usize>,
        columns: usize,
        ahead: &mut Ahead,
    ) {
        let Block { job, inputs, filter, products, .. } = *self;
        let (width, zeros) = (job.panels.width, [0; MOST_COLUMNS]);
        for row in 0..6 {
            for channel in channels.clone().step_by(self.chunk) {
                let count = self.chunk.min(channels.end - channel);
                // SAFETY: the caller vouches for the words, and the regions have room.
                unsafe {
                    (job.leaves.winograd.filter)(&transform::Filter {
                        first_tap: words.as_ptr().add(channel * width),
                        tap_stride: job.geometry.input_channels * width,
                        bytes: count * width,
                        row,
                        target: filter.0,
                        stride: filter.1,
                    });
                    for position in 6 * row..6 * row + 6 {
                        (job.leaves.pairs)(&Tiles {
                            left: inputs.0.add(position * inputs.1 + 2 * channel),
                            left_stride: self.tile_stride,
                            rows: self.tiles.len(),
                            right: filter.0.add(position % 6 * filter.1),
                            words: count / 2,
                            columns,
                            start: (channel == channels.start).then_some(zeros.as_ptr()),
                            sums: products.0.add(position * products.1),
                            ahead: [ahead.take(self.tiles.len() * count / 2), Ahead::NOTHING],
                        });
                    }
                }
            }
        }
    }

    /// Adds the products to the sums, or to `start`. With `columns`, the sums are then finished.
    unsafe fn add_up(&self, start: Option<*const i32>, columns: Option<&Range<usize>>) {
        let Block { job, grid, products, .. } = *self;
        let ([down, across], width) = (job.positions, job.panels.width);
        let is_kept = start.is_none() || columns.is_none();
        let mut index = 0;
        while index < self.tiles.len() {
            let [image, y, x] = grid.place(self.tiles.start + index);
            let run = RUN_TILES.min(self.tiles.len() - index).min(grid.across - x / 4);
            let row_stride = 4 * run * width;
            // SAFETY: the caller vouches for the results, and the regions have room.
            unsafe {
                let sums = self.sums.add(if is_kept { 16 * index * width } else { 0 });
                for tile in 0..run {
                    (job.leaves.winograd.output)(&transform::Output {
                        products: products.0.add((index + tile) * width),
                        stride: products.1,
                        start,
                        sums: sums.add(4 * tile * width),
                        row_stride,
                    });
                }
                if let Some(columns) = columns {
                    for row in 0..(down - y).min(4) {
                        let corner = [(image * down + y + row) * across + x, columns.start];
                        let size = [(across - x).min(4 * run), columns.len()];
                        let block = job.block(sums.add(row * row_stride), corner, size);
                        job.finish.apply(job.leaves, &block);
                    }
                }
            }
            index += run;
        }
    }
}

/// The pixels that the tile at a place reads. Those outside the image are `blank`.
fn pixels(job: &Job, [image, top, left]: [usize; 3], blank: *const u8) -> [[*const u8; 6]; 6] {
    let ConvGeometry { height, width, input_channels, .. } = job.geometry;
    std::array::from_fn(|y| {
        let row = height.position(top, y);
        std::array::from_fn(|x| match width.position(left, x) {
            column if row < height.input && column < width.input => {
                let pixel = (image * height.input + row) * width.input + column;
                job.input.as_ptr().wrapping_add(pixel * input_channels)
            }
            _ => blank,
        })
    })
}
