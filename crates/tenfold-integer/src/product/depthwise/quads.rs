//! A 3 × 3 depthwise convolution of bytes, from input to result in registers.
//!
//! A word has one channel of four rows, so one instruction multiplies a column of the window. With
//! the stride 1 it serves two rows of results.

#![allow(clippy::needless_range_loop, reason = "the indices are those of registers")]

use std::ops::Range;

use tenfold_kernels::{ConvGeometry, WindowAxis};

use crate::product::ahead::Ahead;
use crate::product::floats::{self, Floats};
use crate::product::leaves::{Leaves, Quads};
use crate::product::tile::MOST_COLUMNS;
use crate::product::{Finish, Job};
use crate::simd::{Dot, MOST_BYTES, Simd, Vector, dealt_place};

/// Whether this kernel takes a depthwise convolution of bytes.
pub(in crate::product) fn serves(
    leaves: &Leaves,
    geometry: &ConvGeometry,
    finish: &Finish,
) -> bool {
    let suits = |axis: WindowAxis| axis.window == 3 && axis.dilation == 1 && axis.stride <= 2;
    matches!(leaves.quads, Some(Quads::Native(_)))
        && finish.floats().is_some()
        && geometry.groups >= 4 * leaves.lanes
        && geometry.height.stride == geometry.width.stride
        && suits(geometry.height)
        && suits(geometry.width)
}

/// What a panel's sums start from, and the words of their [`Floats`], all dealt.
#[repr(align(64))]
struct Constants([[i32; MOST_COLUMNS]; 5]);

/// One or two rows of results, for one vector of channels.
pub(in crate::product) struct Sweep<'a> {
    /// The first pixel of each row, and the bytes from one pixel to the next.
    sources: [(*const u8, usize); 4],
    width: WindowAxis,
    /// The bits to flip in each byte, and the zero point after that.
    flip: u8,
    zero: u8,
    weights: *const u8,
    constants: &'a Constants,
    floats: &'a Floats,
    target: *mut u8,
    /// The rows of results, their pixels, and the bytes of one.
    size: [usize; 3],
}

/// Computes some rows of a panel's channels, which nothing else may touch meanwhile.
pub(super) unsafe fn stripe(job: &Job, image: usize, rows: Range<usize>, panel: usize) {
    let (Some(quads @ Quads::Native(native)), Some(floats)) =
        (job.leaves.quads, job.finish.floats())
    else {
        unreachable!("the job has been checked")
    };
    let (ConvGeometry { height, width, groups, .. }, [down, across]) =
        (*job.geometry, job.positions);
    let (channel, (totals, weights)) =
        (job.panels.first(panel), job.panels.panel(job.packed, panel));
    let zero = job.form.signed_zero() + i32::from(quads.flip());
    let (starts, blank) =
        (job.finish.starts(channel, totals, zero), [job.form.zero as u8; MOST_BYTES]);
    Ahead::new(weights.as_ptr_range().end, job.panels.bytes(), 1).fetch(1);
    job.finish.fetch(channel + job.panels.width);
    let mut constants = Constants([[0; MOST_COLUMNS]; 5]);
    let words = floats.words.iter().map(|words| &words[channel..]);
    for (dealt, values) in constants.0.iter_mut().zip([&starts[..]].into_iter().chain(words)) {
        for (index, four) in values[..job.panels.width].as_chunks::<4>().0.iter().enumerate() {
            dealt[dealt_place(4 * index, job.leaves.lanes)..][..4].copy_from_slice(four);
        }
    }
    let together = if height.stride == 1 { 2 } else { 1 };
    for y in rows.clone().step_by(together) {
        let source = |tap: usize| match height.position(y, tap) {
            row if row >= height.input => (blank.as_ptr(), 0),
            row => {
                let pixel = (image * height.input + row) * width.input;
                (job.input.as_ptr().wrapping_add(pixel * groups + channel), groups)
            }
        };
        // SAFETY: the job's sizes are checked, and every pixel has a whole vector from `channel` on.
        unsafe {
            (native.depthwise)(&Sweep {
                sources: std::array::from_fn(source),
                width,
                flip: job.form.flip() ^ quads.flip(),
                zero: zero as u8,
                weights: weights.as_ptr(),
                constants: &constants,
                floats,
                target: job.output.get().add((image * down + y) * across * groups + channel),
                size: [together.min(rows.end - y), across, groups],
            });
        }
    }
}

pub(in crate::product) unsafe fn sweep<D: Dot>(sweep: &Sweep) {
    // SAFETY: the caller vouches for the instruction set and for `sweep`.
    unsafe {
        D::run(
            #[inline(always)]
            move |s| match (sweep.size[0], sweep.width.stride, sweep.floats.needs_one_offset) {
                (2, _, true) => across::<D, 2, 1, true>(s, sweep),
                (2, _, false) => across::<D, 2, 1, false>(s, sweep),
                (_, 1, true) => across::<D, 1, 1, true>(s, sweep),
                (_, 1, false) => across::<D, 1, 1, false>(s, sweep),
                (_, _, true) => across::<D, 1, 2, true>(s, sweep),
                (_, _, false) => across::<D, 1, 2, false>(s, sweep),
            },
        )
    }
}

#[inline(always)]
unsafe fn across<D: Dot, const ROWS: usize, const STRIDE: usize, const ONE: bool>(
    s: D::S,
    sweep: &Sweep,
) {
    let Sweep { sources, width, weights, target, size: [_, pixels, pixel_bytes], .. } = *sweep;
    let (packer, constants, bytes) =
        (sweep.floats.packer(s), sweep.constants.0.as_ptr(), D::S::BYTES);
    let columns = Columns::<D> {
        sources,
        count: width.input,
        flip: s.splat_8(sweep.flip),
        zero: s.splat_8(sweep.zero),
    };
    // SAFETY: the caller vouches for `sweep`.
    unsafe {
        let mut x = width.position(0, 0);
        let mut window = [columns.words::<ROWS>(s, x); 3];
        window[1] = columns.words::<ROWS>(s, x.wrapping_add(1));
        for pixel in 0..pixels {
            if STRIDE == 2 {
                window[1] = columns.words::<ROWS>(s, x.wrapping_add(1));
            }
            window[2] = columns.words::<ROWS>(s, x.wrapping_add(2));
            let mut scaled = [[s.splat(0); 4]; ROWS];
            for vector in 0..4 {
                let mut words = [s.splat(0); 5];
                for word in 0..5 {
                    words[word] = s.load(constants.add(word).cast::<u8>().add(vector * bytes));
                }
                let [start, words @ ..] = words;
                for row in 0..ROWS {
                    let mut sums = start;
                    for tap in 0..3 {
                        let weight = s.load(weights.add((4 * (3 * row + tap) + vector) * bytes));
                        sums = D::dot(s, sums, [window[tap][vector]; 2], [weight; 2]);
                    }
                    scaled[row][vector] = floats::scale(s, sums, words, ONE);
                }
            }
            for row in 0..ROWS {
                s.store(
                    target.add((row * pixels + pixel) * pixel_bytes),
                    packer.dealt(s, scaled[row]),
                );
            }
            (window[0], window[1], x) = (window[STRIDE], window[2], x.wrapping_add(STRIDE));
        }
    }
}

struct Columns<D: Dot> {
    sources: [(*const u8, usize); 4],
    count: usize,
    flip: Vector<D>,
    zero: Vector<D>,
}

impl<D: Dot> Columns<D> {
    /// Column `x` of the rows that so many rows of results read.
    #[inline(always)]
    unsafe fn words<const ROWS: usize>(&self, s: D::S, x: usize) -> [Vector<D>; 4] {
        let mut rows = [self.zero; 4];
        if x >= self.count {
            return rows;
        }
        for row in 0..ROWS + 2 {
            let (first, step) = self.sources[row];
            // SAFETY: the caller vouches for the rows, and the column is inside them.
            rows[row] = s.xor(unsafe { s.load(first.add(x * step)) }, self.flip);
        }
        s.interleave(rows)
    }
}
