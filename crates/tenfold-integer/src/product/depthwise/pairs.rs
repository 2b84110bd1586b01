//! Any depthwise convolution, two vectors of channels at a time.
//!
//! Each row of the image is paired with the one that the next tap down reads, so that one
//! instruction multiplies two taps. The paired rows live in a ring, in L1.

use std::ops::Range;

use tenfold_kernels::ConvGeometry;
use tenfold_kernels::parts::Scratch;

use crate::product::Job;
use crate::simd::{Dot, MOST_BYTES, Simd};
use crate::{Centred, Kind};

/// The pixels of a tile, which divide the widths that images usually have.
const PIXELS: usize = 7;
/// The pixels whose sums are finished at once.
const BAND_PIXELS: usize = 112;

/// Two rows of a block of channels, to be made one row of words.
pub(in crate::product) struct Pairing {
    /// The first pixel of each, and the bytes from one pixel to the next.
    rows: [(*const u8, usize); 2],
    pixels: usize,
    kind: Kind,
    target: *mut u8,
}

pub(in crate::product) unsafe fn pair_rows<S: Simd>(pairing: &Pairing) {
    // SAFETY: the caller vouches for the instruction set, and for two vectors at each pixel.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| match pairing.kind {
                Kind::I8 => pair_pixels(s, pairing, Kind::I8),
                Kind::U8 => pair_pixels(s, pairing, Kind::U8),
                _ => pair_pixels(s, pairing, Kind::I16),
            },
        )
    }
}

#[inline(always)]
unsafe fn pair_pixels<S: Simd>(s: S, pairing: &Pairing, kind: Kind) {
    let Pairing { rows: [upper, lower], pixels, target, .. } = *pairing;
    let flip = s.widened_flip(Centred { kind, zero: 0 }.flip());
    for pixel in 0..pixels {
        // SAFETY: the caller vouches for two vectors at each pixel.
        unsafe {
            let (a, b) = (upper.0.add(pixel * upper.1), lower.0.add(pixel * lower.1));
            for half in 0..2 {
                let at = half * S::LANES * kind.width();
                let words = match kind {
                    Kind::I16 => s.pair(s.load_16(a.add(at)), s.load_16(b.add(at))),
                    _ => s.load_8_pairs(a.add(at), b.add(at)),
                };
                s.store(target.add((2 * pixel + half) * S::BYTES), s.xor(words, flip));
            }
        }
    }
}

/// One row of sums.
#[derive(Clone, Copy)]
pub(in crate::product) struct Taps<'a> {
    /// The words that the first pixel multiplies by each word of the weights.
    sources: &'a [*const u8],
    weights: *const u8,
    /// The bytes from one pixel's words to the next's.
    step: usize,
    /// It is rounded up to whole tiles.
    pixels: usize,
    start: *const i32,
    sums: *mut i32,
}

pub(in crate::product) unsafe fn sum_taps<D: Dot>(taps: &Taps) {
    // SAFETY: the caller vouches for the instruction set and for `taps`.
    unsafe {
        D::run(
            #[inline(always)]
            move |s| match taps.sources.try_into() {
                Ok(sources) => sum_six::<D>(s, taps, sources),
                Err(_) => sum_tiles::<D>(s, taps),
            },
        )
    }
}

/// A filter of 3 × 3 has six words, which stay in registers.
#[inline(always)]
unsafe fn sum_six<D: Dot>(s: D::S, taps: &Taps, sources: [*const u8; 6]) {
    let (Taps { weights, step, pixels, start, sums, .. }, bytes) = (*taps, D::S::BYTES);
    // SAFETY: the caller vouches for the row.
    unsafe {
        let (mut words, mut starts) = ([[s.splat(0); 6]; 2], [s.splat(0); 2]);
        for half in 0..2 {
            starts[half] = s.load(start.cast::<u8>().add(half * bytes));
            for (tap, word) in words[half].iter_mut().enumerate() {
                *word = s.load(weights.add((2 * tap + half) * bytes));
            }
        }
        for pixel in 0..pixels {
            for half in 0..2 {
                let mut sum = starts[half];
                for (&word, source) in words[half].iter().zip(sources) {
                    sum = D::dot(
                        s,
                        sum,
                        [word; 2],
                        [s.load(source.add(pixel * step + half * bytes)); 2],
                    );
                }
                s.store(sums.cast::<u8>().add((2 * pixel + half) * bytes), sum);
            }
        }
    }
}

#[inline(always)]
unsafe fn sum_tiles<D: Dot>(s: D::S, taps: &Taps) {
    let (Taps { sources, weights, step, pixels, start, sums: target, .. }, bytes) =
        (*taps, D::S::BYTES);
    for index in 0..2 * pixels.div_ceil(PIXELS) {
        let (first, half) = (index / 2 * PIXELS, index % 2 * bytes);
        // SAFETY: the caller vouches for whole tiles.
        unsafe {
            let mut sums = [s.load(start.cast::<u8>().add(half)); PIXELS];
            for (tap, source) in sources.iter().enumerate() {
                let weight = s.load(weights.add(2 * tap * bytes + half));
                let source = source.add(first * step + half);
                for (pixel, sum) in sums.iter_mut().enumerate() {
                    *sum = D::dot(s, *sum, [weight; 2], [s.load(source.add(pixel * step)); 2]);
                }
            }
            for (pixel, &sum) in sums.iter().enumerate() {
                s.store(target.cast::<u8>().add(2 * (first + pixel) * bytes + half), sum);
            }
        }
    }
}

/// A task's working memory.
pub(super) struct Ring<'a> {
    job: &'a Job<'a>,
    /// The paired rows, with their padding. Padded row `r` is in the slot `r & mask`.
    rows: *mut u8,
    row_bytes: usize,
    mask: usize,
    /// Which padded row each slot holds.
    held: &'a mut [usize],
    /// The bytes of a pixel's words.
    pixel_bytes: usize,
    /// Channels of the zero point, as they are stored.
    blank: *const u8,
    /// The end of the input from this offset on, with room to read whole vectors beyond it.
    tail: (usize, *const u8),
    band_rows: usize,
    sums: *mut i32,
    sources: &'a mut [*const u8],
    _scratch: Scratch,
}

impl<'a> Ring<'a> {
    pub fn new(job: &'a Job<'a>) -> Ring<'a> {
        let (ConvGeometry { height, width, groups, .. }, across) =
            (*job.geometry, job.positions[1]);
        let (block, kind) = (job.panels.width, job.form.kind);
        let slots = ((height.window - 1) / 2 * 2 * height.dilation + 1).next_power_of_two();
        let reach = (across.next_multiple_of(PIXELS) - 1) * width.stride + width.span();
        let pixels = reach.max(width.padding[0] + width.input) | 1;
        let band_rows = (BAND_PIXELS / across).max(1);
        let at_risk = width.input * groups * kind.width() + MOST_BYTES;
        let tail_bytes =
            if groups.is_multiple_of(block) { 0 } else { at_risk.min(job.input.len()) };
        let tail_start = job.input.len() - tail_bytes;
        let (scratch, [rows, sums, blank, tail, held, sources]) = Scratch::regions([
            slots * pixels * block,
            (band_rows * across + PIXELS) * block,
            block,
            (tail_bytes + MOST_BYTES).div_ceil(4),
            2 * slots,
            2 * job.panels.words,
        ]);
        // SAFETY: the regions have room for these, and live as long as the ring.
        unsafe {
            kind.write(blank.cast(), block, |_| job.form.zero.into());
            job.input[tail_start..].as_ptr().copy_to_nonoverlapping(tail.cast(), tail_bytes);
            // Pairing leaves the padding at the ends of the rows as it is.
            let row_words = pixels * block;
            let inside = width.padding[0] * block..(width.padding[0] + width.input) * block;
            let words = std::slice::from_raw_parts_mut(rows.cast::<[i16; 2]>(), slots * row_words);
            for row in words.chunks_exact_mut(row_words) {
                row[..inside.start].fill([job.form.signed_zero() as i16; 2]);
                row[inside.end..].fill([job.form.signed_zero() as i16; 2]);
            }
            Ring {
                job,
                rows: rows.cast(),
                row_bytes: 4 * row_words,
                mask: slots - 1,
                held: std::slice::from_raw_parts_mut(held.cast(), slots),
                pixel_bytes: 4 * block,
                blank: blank.cast(),
                tail: (tail_start, tail.cast()),
                band_rows,
                sums: sums.cast(),
                sources: std::slice::from_raw_parts_mut(sources.cast(), job.panels.words),
                _scratch: scratch,
            }
        }
    }

    /// Computes some rows of a panel's channels, which nothing else may touch meanwhile.
    pub unsafe fn stripe(&mut self, image: usize, rows: Range<usize>, panel: usize) {
        let job = self.job;
        let (ConvGeometry { height, width, groups, .. }, [down, across]) =
            (job.geometry, job.positions);
        let (block, channel) = (job.panels.width, panel * job.panels.width);
        let (totals, weights) = job.panels.panel(job.packed, panel);
        let starts = job.finish.starts(channel, totals, job.form.signed_zero());
        self.held.fill(usize::MAX);
        let mut band = rows.start;
        for y in rows.clone() {
            for pair in 0..height.window.div_ceil(2) {
                let row =
                    self.paired(image, y * height.stride + 2 * pair * height.dilation, channel);
                for (tap, source) in
                    self.sources[pair * width.window..][..width.window].iter_mut().enumerate()
                {
                    *source = row.wrapping_add(tap * width.dilation * self.pixel_bytes);
                }
            }
            // SAFETY: the ring's rows and the sums have room for whole tiles.
            unsafe {
                (job.leaves.depthwise)(&Taps {
                    sources: self.sources,
                    weights: weights.as_ptr(),
                    step: width.stride * self.pixel_bytes,
                    pixels: across,
                    start: starts.as_ptr(),
                    sums: self.sums.add((y - band) * across * block),
                });
                if y + 1 == rows.end || y + 1 - band == self.band_rows {
                    let start = [(image * down + band) * across, channel];
                    let size = [(y + 1 - band) * across, block.min(groups - channel)];
                    job.finish.apply(job.leaves, &job.block(self.sums, start, size));
                    band = y + 1;
                }
            }
        }
    }

    /// The words of a row of the padded image, from `channel` on.
    #[inline(always)]
    fn paired(&mut self, image: usize, row: usize, channel: usize) -> *const u8 {
        let (job, slot) = (self.job, row & self.mask);
        let ConvGeometry { height, width, groups, .. } = job.geometry;
        let words = self.rows.wrapping_add(slot * self.row_bytes);
        if std::mem::replace(&mut self.held[slot], row) == row {
            return words;
        }
        let (pixel_bytes, skipped) =
            (groups * job.form.kind.width(), channel * job.form.kind.width());
        let source = |row: usize| match row.wrapping_sub(height.padding[0]) {
            row if row >= height.input => (self.blank, 0),
            row => {
                let start = (image * height.input + row) * width.input * pixel_bytes;
                let first = match start.checked_sub(self.tail.0) {
                    Some(offset) => self.tail.1.wrapping_add(offset),
                    None => job.input.as_ptr().wrapping_add(start),
                };
                (first.wrapping_add(skipped), pixel_bytes)
            }
        };
        // SAFETY: a row is read in place only if whole vectors can be, and the slot has room for it.
        unsafe {
            (job.leaves.pair_rows)(&Pairing {
                rows: [source(row), source(row + height.dilation)],
                pixels: width.input,
                kind: job.form.kind,
                target: words.add(width.padding[0] * self.pixel_bytes),
            });
        }
        words
    }
}
