//! Any convolution, as a matrix product for each group.
//!
//! A block of windows is gathered in L2, and one panel of weights after another is multiplied by the
//! whole block.

use std::ops::Range;

use tenfold_kernels::parts::{Scratch, part};
use tenfold_kernels::{Context, ConvGeometry};

use super::ahead::Ahead;
use super::filter::{Layout, Panels};
use super::gather::Windows;
use super::leaves::Quads;
use super::sifted::{Outlier, Rows, Sieve};
use super::tile::{LINE_BYTES, ROWS, Tiles};
use super::{Job, Sums};
use crate::simd::MOST_BYTES;

/// The windows of a block stay in L2.
const BLOCK_BYTES: usize = 256 << 10;
const BLOCK_ROWS: Range<usize> = 2 * ROWS..11 * ROWS;
/// The weights that are multiplied at once stay in L1.
const CHUNK_BYTES: usize = 16 << 10;
/// The sums that are finished at once stay in L1.
const SUMS_BYTES: usize = 12 << 10;
/// So many pairs of 16-bit inputs and centred weights fit a sum of 32 bits.
const EXACT_WORDS: usize = 128;

/// The most rows in a block.
pub(super) fn block_rows(panels: &Panels) -> usize {
    (BLOCK_BYTES / (4 * panels.words)).clamp(BLOCK_ROWS.start, BLOCK_ROWS.end) / ROWS * ROWS
}

pub(super) fn run(context: &Context, job: &Job) {
    let (panels, rows) = (&job.panels, job.pixels());
    // Fetching the weights costs as much as a few rows.
    let nanos = job.nanos((rows + 6) * panels.words * job.geometry.output_channels);
    let threads = context.threads().min(context.task_count(nanos));
    // Threads share the smaller operand, and divide the larger.
    let parts = if panels.columns > 2 * rows { threads.min(panels.count) } else { 1 };
    let tiles = rows.div_ceil(ROWS);
    let blocks = rows.div_ceil(block_rows(panels)).next_multiple_of(threads / parts).min(tiles);
    context.parallel_ranges(parts * blocks * panels.groups, nanos, &|items, _| {
        let _mode = job.finish.mode();
        for item in items {
            let (group, piece) = (item % panels.groups, item / panels.groups);
            let block = part(tiles, blocks, piece % blocks);
            let own = part(panels.count, parts, piece / blocks);
            // SAFETY: no other task has these rows and panels of this group.
            unsafe { multiply(job, group, block.start * ROWS..rows.min(block.end * ROWS), own) };
        }
    });
}

/// The windows of a group, and the zero point of what is gathered from them.
fn windows<'a>(job: &Job<'a>, group: usize, quads: Option<Quads>) -> (Windows<'a>, i32) {
    let to_unsigned = quads.map_or(0, Quads::flip);
    let (zero, width) = (job.form.signed_zero() + i32::from(to_unsigned), job.form.kind.width());
    let [low, high, ..] = zero.to_le_bytes();
    let pixel_bytes = job.geometry.input_channels * width;
    let group_bytes = pixel_bytes / job.panels.groups;
    let windows = Windows {
        geometry: job.geometry,
        positions: job.positions,
        input: job.input,
        pixel_bytes,
        group_start: group * group_bytes,
        group_bytes,
        flip: job.form.flip() ^ to_unsigned,
        widens: width == 1 && quads.is_none(),
        fill: i32::from_le_bytes(if quads.is_some() { [low; 4] } else { [low, high, low, high] }),
    };
    (windows, zero)
}

/// How a gathered block meets the weights.
#[derive(Clone, Copy)]
enum Route<'a> {
    /// The kernel takes them as they are packed.
    Packed(unsafe fn(&Tiles)),
    /// They are widened into L1 first.
    Widened,
    Sifted(&'a Sieve, unsafe fn(&Tiles), &'a [Outlier]),
    /// The block has its odd bytes in 16 bits, and the even ones are so far on.
    Split(&'a Sieve, usize),
}

/// A gathered block.
struct Left<'a> {
    start: *const u8,
    stride: usize,
    zero: i32,
    route: Route<'a>,
    _scratch: Scratch,
}

impl<'a> Left<'a> {
    /// Gathers some rows of a group, which will meet so many panels.
    fn gather(job: &Job<'a>, group: usize, rows: &Range<usize>, panels: usize) -> Left<'a> {
        let (leaves, words, count) = (job.leaves, job.panels.words, rows.len());
        let quads = leaves.quads.filter(|_| matches!(job.panels.layout, Layout::Quads { .. }));
        let is_sifted = matches!(quads, Some(Quads::Sifted(_)));
        // Rows that are a large power of two apart would compete for the same lines of the cache.
        let stride =
            4 * words + if words.is_multiple_of(128) && !is_sifted { LINE_BYTES } else { 0 };
        let bytes = (count * stride).next_multiple_of(MOST_BYTES) + MOST_BYTES;
        let (scratch, [start]) = Scratch::regions([if is_sifted { bytes / 2 } else { bytes / 4 }]);
        let (start, (windows, mut zero)) = (start.cast::<u8>(), windows(job, group, quads));
        // SAFETY: the job's sizes are checked, its kernels are this CPU's, and the region has room.
        let gather = || unsafe { (leaves.gather)(&windows, rows.clone(), start, stride) };
        gather();
        let route = match quads {
            None if count <= ROWS && job.panels.zero == 0 => Route::Packed(leaves.byte_pairs),
            None => Route::Widened,
            Some(Quads::Native(native)) => Route::Packed(native.multiply),
            // SAFETY: as above. The second half of the region lives as long as the route.
            Some(Quads::Sifted(sieve)) => unsafe {
                let (block, spare) = (Rows { start, count, words }, start.add(bytes));
                let room =
                    std::slice::from_raw_parts_mut(spare.cast(), bytes / size_of::<Outlier>());
                let depth = sieve.choose(block, zero as u8, panels);
                if let Some(sifted) =
                    depth.and_then(|depth| sieve.sift(block, zero as u8, depth, room))
                {
                    zero = sifted.zero.into();
                    Route::Sifted(sieve, sifted.multiply, sifted.outliers)
                } else {
                    depth.inspect(|_| gather());
                    (sieve.split)(start, bytes, false, false, spare);
                    (sieve.split)(start, bytes, true, false, start);
                    Route::Split(sieve, bytes)
                }
            },
        };
        Left { start, stride, zero, route, _scratch: scratch }
    }

    /// Runs `tiles`, whose right side is packed `weights`. `widened` has room for their words.
    unsafe fn times(&self, job: &Job, tiles: Tiles, weights: &[u8], widened: *mut u8) {
        let (leaves, on_widened) = (job.leaves, Tiles { right: widened, ..tiles });
        // SAFETY: the caller vouches for the tiles.
        unsafe {
            match self.route {
                Route::Packed(kernel) | Route::Sifted(_, kernel, _) => kernel(&tiles),
                Route::Widened => {
                    (leaves.widen)(
                        weights.as_ptr(),
                        weights.len(),
                        job.panels.zero as i16,
                        widened,
                    );
                    (leaves.pairs)(&on_widened);
                }
                Route::Split(sieve, even) => {
                    (sieve.split)(weights.as_ptr(), weights.len(), true, true, widened);
                    (leaves.pairs)(&on_widened);
                    (sieve.split)(weights.as_ptr(), weights.len(), false, true, widened);
                    let (left, ahead) = (tiles.left.add(even), [Ahead::NOTHING; 2]);
                    (leaves.pairs)(&Tiles { left, start: None, ahead, ..on_widened });
                }
            }
        }
    }
}

/// The input of the block after `rows`, if that is one run of bytes.
fn next_input(job: &Job, rows: &Range<usize>, work: usize) -> Ahead {
    let ConvGeometry { height, width, input_channels, groups, .. } = job.geometry;
    if !height.is_pointwise() || !width.is_pointwise() || *groups > 1 {
        return Ahead::NOTHING;
    }
    let row_bytes = input_channels * job.form.kind.width();
    let rest = &job.input[rows.end * row_bytes..];
    Ahead::new(rest.as_ptr(), rest.len().min(rows.len() * row_bytes), work)
}

/// Computes the results of some rows and panels of a group, which nothing else may touch meanwhile.
/// The thread must hold the finish's mode.
pub(super) unsafe fn multiply(job: &Job, group: usize, rows: Range<usize>, own: Range<usize>) {
    let (panels, count, is_wide) = (&job.panels, rows.len(), job.finish.sums == Sums::Wide);
    let left = Left::gather(job, group, &rows, own.len());
    let in_l1 = CHUNK_BYTES / (4 * panels.width);
    // Weights that need no widening can come from L2, and then few sums are kept at a time.
    let (chunk, band) = match left.route {
        _ if is_wide => (in_l1.min(EXACT_WORDS), count),
        Route::Packed(_) => (panels.words, (SUMS_BYTES / (4 * panels.width)).min(count)),
        _ => (in_l1, count),
    };
    let (area, row_bytes) = (band * panels.width, panels.width * panels.word_bytes);
    let wide_area = if is_wide { area } else { 0 };
    let (_scratch, [widened, sums, wide]) =
        Scratch::regions([in_l1 * panels.width, area, 2 * wide_area]);
    let sums = sums.cast::<i32>();
    let work = count * panels.words;
    let in_registers = match (job.leaves.quads, panels.layout, job.zeros) {
        (Some(Quads::Native(native)), Layout::Quads { .. }, []) => {
            Some(native.multiply_and_finish).zip(job.finish.floats())
        }
        _ => None,
    };
    let mut next_input = next_input(job, &rows, own.len() * work);

    // SAFETY: the job's sizes are checked, its kernels are this CPU's, and the regions have room.
    unsafe {
        let wide = std::slice::from_raw_parts_mut(wide.cast::<i64>(), wide_area);
        for index in own {
            let (totals, words) = panels.panel(job.packed, group * panels.count + index);
            let first = panels.first(index);
            let (column, columns) =
                (group * panels.columns + first, panels.width.min(panels.columns - first));
            let starts = job.finish.starts(column, totals, left.zero);
            let wanted = if count > ROWS { panels.bytes() } else { 0 };
            let mut next_words = Ahead::new(words.as_ptr_range().end, wanted, work);
            job.finish.fetch(column + panels.width);
            let whole = Tiles {
                left: left.start,
                left_stride: left.stride,
                rows: count,
                right: words.as_ptr(),
                words: panels.words,
                columns,
                start: Some(starts.as_ptr()),
                sums,
                ahead: [next_words, next_input],
            };
            let mut row = in_registers.map_or(0, |(kernel, floats)| {
                kernel(&whole, floats, &job.block(sums, [rows.start, column], [count, columns]))
            });
            next_words.take(row * panels.words);
            next_input.take(row * panels.words);
            while row < count {
                let height = band.min(count - row);
                wide.fill(0);
                for (number, weights) in words.chunks(chunk * row_bytes).enumerate() {
                    let depth = chunk.min(panels.words - number * chunk);
                    let tiles = Tiles {
                        left: left.start.add(row * left.stride + 4 * number * chunk),
                        rows: height,
                        right: weights.as_ptr(),
                        words: depth,
                        start: whole.start.filter(|_| number == 0 || is_wide),
                        ahead: [next_words.take(height * depth), next_input.take(height * depth)],
                        ..whole
                    };
                    left.times(job, tiles, weights, widened.cast());
                    for (position, total) in wide.iter_mut().enumerate() {
                        *total += i64::from(sums.add(position).read());
                    }
                }
                if let Route::Sifted(sieve, _, outliers) = left.route {
                    (sieve.mend)(outliers, words.as_ptr(), sums);
                }
                if !job.zeros.is_empty() {
                    (job.leaves.recentre)(&job.zeros[rows.start + row..][..height], totals, sums);
                }
                let (start, size) = ([rows.start + row, column], [height, columns]);
                match is_wide {
                    true => job.finish.apply_scalar(&job.block(wide.as_ptr(), start, size)),
                    false => job.finish.apply(job.leaves, &job.block(sums, start, size)),
                }
                row += height;
            }
        }
    }
}
