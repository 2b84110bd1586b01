//! Products of bytes on a CPU whose instruction for them saturates.
//!
//! AVX2 multiplies unsigned bytes by signed ones and adds neighbours in 16 bits. That is exact
//! whenever the unsigned ones that share a sum add up to at most 256, whatever the weights. Most
//! activations are that close to their zero point. So a block of rows is lowered until its zero
//! point is small, and *sifted*: the few words that are still too large, or have gone below zero,
//! are taken out and multiplied in 16 bits afterwards. A block with too many is split into its even
//! and odd bytes, which are multiplied in 16 bits throughout.
//!
//! The data decides the time, and never the result.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;

use super::tile::Tiles;

/// The most that the unsigned bytes of one 16-bit sum may add up to.
#[cfg(target_arch = "x86_64")]
const LARGEST_TOTAL: i16 = 256;
/// The words that are looked at together.
const VECTOR: usize = 8;
/// About how many vectors of a block decide how it is multiplied.
const SAMPLES: usize = 24;

/// How many words share a sum of 16 bits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Depth {
    words: usize,
    /// How far below the zero point a byte may be.
    room: u8,
    /// For one word and one panel, in tenths of a cycle.
    cost: usize,
}

const DEPTHS: [Depth; 2] =
    [Depth { words: 1, room: 72, cost: 21 }, Depth { words: 2, room: 36, cost: 16 }];
const SPLIT_COST: usize = 30;
/// Of finding an outlier, and of multiplying it by a panel.
const OUTLIER_COSTS: [usize; 2] = [300, 60];

/// A word that was taken out of a block.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Outlier {
    row: u32,
    word: u32,
    /// Its even bytes and its odd ones, as they would have been lowered.
    halves: [[i16; 2]; 2],
}

/// Dense rows of an even number of words, with room for a vector beyond the last.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub start: *mut u8,
    pub count: usize,
    pub words: usize,
}

/// The inner loops. `base` is what each byte is lowered by.
#[derive(Debug)]
pub(crate) struct Sieve {
    /// The outliers among every so many of the vectors.
    count: unsafe fn(Rows, step: usize, Depth, base: u8) -> usize,
    /// Lowers the rows and lists their outliers, unless there is no room for all.
    sift: unsafe fn(Rows, Depth, base: u8, &mut [Outlier]) -> Option<usize>,
    /// For each of the depths.
    multiply: [unsafe fn(&Tiles); 2],
    /// Adds the outliers' products with a panel's words to its sums.
    pub(super) mend: unsafe fn(&[Outlier], words: *const u8, sums: *mut i32),
    /// Widens the even or the odd ones of so many bytes, which are whole vectors.
    pub(super) split: unsafe fn(*const u8, usize, is_odd: bool, is_signed: bool, *mut u8),
}

/// Rows that no product of bytes can saturate.
pub(super) struct Sifted<'a> {
    pub multiply: unsafe fn(&Tiles),
    pub outliers: &'a [Outlier],
    /// The zero point after the lowering.
    pub zero: u8,
}

impl Sieve {
    /// The depth that looks cheapest for rows that meet so many panels, unless splitting them does.
    pub(super) unsafe fn choose(&self, rows: Rows, zero: u8, panels: usize) -> Option<Depth> {
        let vectors = (rows.count * rows.words).div_ceil(VECTOR);
        let step = (vectors / SAMPLES) | 1;
        let words = vectors.div_ceil(step) * VECTOR;
        let cost = |depth: Depth| {
            // SAFETY: the caller vouches for the instruction set and the rows.
            let outliers =
                unsafe { (self.count)(rows, step, depth, zero.saturating_sub(depth.room)) };
            words * depth.cost + outliers * (OUTLIER_COSTS[0] / panels + OUTLIER_COSTS[1])
        };
        let (cost, depth) =
            DEPTHS.into_iter().map(|depth| (cost(depth), depth)).min_by_key(|each| each.0)?;
        (cost < words * SPLIT_COST).then_some(depth)
    }

    /// Gives `None`, and leaves the rows spoilt, if `room` is too small for their outliers.
    pub(super) unsafe fn sift<'a>(
        &self,
        rows: Rows,
        zero: u8,
        depth: Depth,
        room: &'a mut [Outlier],
    ) -> Option<Sifted<'a>> {
        let base = zero.saturating_sub(depth.room);
        // SAFETY: the caller vouches for the instruction set and the rows.
        let count = unsafe { (self.sift)(rows, depth, base, room) }?;
        Some(Sifted {
            multiply: self.multiply[depth.words - 1],
            outliers: &room[..count],
            zero: zero - base,
        })
    }
}
