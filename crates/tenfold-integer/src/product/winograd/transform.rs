//! The three transforms of F(4×4, 3×3), in integers.
//!
//! Those of the input and the filter fit 16 bits, since the filter's fractions have moved to the
//! output's, as factors of 24 along each axis. That one wraps in 32 bits and gives 576 times the
//! sum. 9 has an inverse there, so 26 bits of the sum are left, exactly.

#![allow(clippy::needless_range_loop, reason = "the indices are those of registers")]

use crate::simd::Simd;

/// `9 * INVERSE_OF_9` is 1 in 32 bits.
const INVERSE_OF_9: i32 = 0x38e3_8e39;

#[derive(Debug)]
pub(crate) struct Transforms {
    pub(super) input: unsafe fn(&Input),
    pub(super) filter: unsafe fn(&Filter),
    pub(super) output: unsafe fn(&Output),
}

impl Transforms {
    pub const fn of<S: Simd>() -> Transforms {
        Transforms { input: input::<S>, filter: filter::<S>, output: output::<S> }
    }
}

/// One tile of bytes, to become 36 rows of 16-bit channels.
pub(super) struct Input {
    pub pixels: [[*const u8; 6]; 6],
    /// Whole vectors.
    pub channels: usize,
    pub flip: u8,
    pub target: *mut u8,
    /// The bytes from one of the 36 to the next.
    pub stride: usize,
}

/// The same words of each of nine taps, to become those of one row of six.
pub(super) struct Filter {
    pub first_tap: *const u8,
    pub tap_stride: usize,
    /// Of each tap; whole vectors.
    pub bytes: usize,
    pub row: usize,
    pub target: *mut u8,
    pub stride: usize,
}

/// The 36 rows of one tile's products, to be added to the sums of its pixels.
pub(super) struct Output {
    pub products: *const i32,
    pub stride: usize,
    /// What the sums start from, unless they have started.
    pub start: Option<*const i32>,
    /// The first of four rows of four pixels, each a panel wide, and the distance to the next row.
    pub sums: *mut i32,
    pub row_stride: usize,
}

#[inline(always)]
fn twice<S: Simd>(s: S, x: S::V) -> S::V {
    s.add_16(x, x)
}

#[inline(always)]
fn input_line<S: Simd>(s: S, d: [S::V; 6]) -> [S::V; 6] {
    let a = s.sub_16(d[4], twice(s, twice(s, d[2])));
    let b = s.sub_16(d[3], twice(s, twice(s, d[1])));
    let (c, e) = (s.sub_16(d[4], d[2]), twice(s, s.sub_16(d[3], d[1])));
    let first = s.add_16(twice(s, twice(s, s.sub_16(d[0], d[2]))), c);
    let last = s.sub_16(s.sub_16(d[5], d[3]), twice(s, e));
    [first, s.add_16(a, b), s.sub_16(a, b), s.add_16(c, e), s.sub_16(c, e), last]
}

#[inline(always)]
fn filter_line<S: Simd>(s: S, [a, b, c]: [S::V; 3]) -> [S::V; 6] {
    let (near, far, middle) = (s.add_16(a, c), s.add_16(a, twice(s, twice(s, c))), twice(s, b));
    [a, s.add_16(near, b), s.sub_16(near, b), s.add_16(far, middle), s.sub_16(far, middle), c]
}

#[inline(always)]
fn output_line<S: Simd>(s: S, m: [S::V; 6]) -> [S::V; 4] {
    let (p, q) = (s.times(s.add(m[1], m[2]), 4), s.times(s.sub(m[1], m[2]), 4));
    let (r, t) = (s.add(m[3], m[4]), s.sub(m[3], m[4]));
    [
        s.sub(s.add(s.times(m[0], 6), r), p),
        s.sub(s.times(t, 2), q),
        s.sub(s.times(r, 4), p),
        s.sub(s.add(s.times(t, 8), s.times(m[5], 24)), q),
    ]
}

unsafe fn input<S: Simd>(tile: &Input) {
    let Input { ref pixels, channels, flip, target, stride } = *tile;
    // SAFETY: the caller vouches for the instruction set and for `tile`.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for vector in 0..channels / (2 * S::LANES) {
                    let mut across = [[s.splat(0); 6]; 6];
                    for y in 0..6 {
                        let mut row = [s.splat(0); 6];
                        for x in 0..6 {
                            let bytes = s.load_8_as_16(pixels[y][x].add(vector * 2 * S::LANES));
                            row[x] = s.xor(bytes, s.widened_flip(flip));
                        }
                        across[y] = input_line(s, row);
                    }
                    for x in 0..6 {
                        let column = input_line(s, column(&across, x));
                        for y in 0..6 {
                            s.store(
                                target.add((6 * y + x) * stride + vector * S::BYTES),
                                column[y],
                            );
                        }
                    }
                }
            },
        )
    }
}

#[inline(always)]
fn column<V: Copy, const N: usize>(rows: &[[V; N]; 6], x: usize) -> [V; 6] {
    [rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]]
}

unsafe fn filter<S: Simd>(words: &Filter) {
    // SAFETY: the caller vouches for the instruction set and for `words`.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| match words.row {
                0 => filter_row::<S, 0>(s, words),
                1 => filter_row::<S, 1>(s, words),
                2 => filter_row::<S, 2>(s, words),
                3 => filter_row::<S, 3>(s, words),
                4 => filter_row::<S, 4>(s, words),
                _ => filter_row::<S, 5>(s, words),
            },
        )
    }
}

#[inline(always)]
unsafe fn filter_row<S: Simd, const ROW: usize>(s: S, words: &Filter) {
    let Filter { first_tap, tap_stride, bytes, target, stride, .. } = *words;
    for vector in 0..bytes / (2 * S::LANES) {
        // SAFETY: the caller vouches for `words`.
        unsafe {
            let mut row = [s.splat(0); 3];
            for x in 0..3 {
                let mut taps = [s.splat(0); 3];
                for y in 0..3 {
                    taps[y] = s.load_8_as_16(
                        first_tap.add((3 * y + x) * tap_stride + vector * 2 * S::LANES),
                    );
                }
                row[x] = filter_line(s, taps)[ROW];
            }
            let row = filter_line(s, row);
            for x in 0..6 {
                s.store(target.add(x * stride + vector * S::BYTES), row[x]);
            }
        }
    }
}

unsafe fn output<S: Simd>(tile: &Output) {
    let Output { products, stride, start, sums, row_stride } = *tile;
    let panel = S::LANES * S::PANEL_VECTORS;
    // SAFETY: the caller vouches for the instruction set and for `tile`.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for lane in (0..S::PANEL_VECTORS).map(|vector| vector * S::LANES) {
                    let mut across = [[s.splat(0); 4]; 6];
                    for y in 0..6 {
                        let mut row = [s.splat(0); 6];
                        for x in 0..6 {
                            row[x] = s.load(products.add((6 * y + x) * stride + lane).cast());
                        }
                        across[y] = output_line(s, row);
                    }
                    for x in 0..4 {
                        let column = output_line(s, column(&across, x));
                        for y in 0..4 {
                            let sum = s.shift_right(s.times(column[y], INVERSE_OF_9), s.splat(6));
                            let target = sums.add(y * row_stride + x * panel);
                            let before = s.load(start.unwrap_or(target).add(lane).cast());
                            s.store(target.add(lane).cast(), s.add(before, sum));
                        }
                    }
                }
            },
        )
    }
}
