//! Fetches what a product needs next, at an even pace, while it multiplies.

use tenfold_kernels::parts::prefetch_far;

use super::tile::LINE_BYTES;

/// The bits of fraction in a pace.
const FRACTION: u32 = 8;

/// A place in memory that moves on with the work, which is counted in words of the left side.
/// Any address will do.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    next: *const u8,
    /// The bytes for one word.
    pace: usize,
}

impl Ahead {
    pub const NOTHING: Ahead = Ahead { next: &0, pace: 0 };

    /// Gets through so many bytes from `start` on in so much work.
    pub fn new(start: *const u8, bytes: usize, work: usize) -> Ahead {
        Ahead { next: start, pace: bytes.saturating_mul(1 << FRACTION).div_ceil(work) }
    }

    /// The part for the next so much work.
    #[inline(always)]
    pub fn take(&mut self, work: usize) -> Ahead {
        let taken = *self;
        self.next = self.next.wrapping_add(self.bytes(work));
        taken
    }

    #[inline(always)]
    pub fn bytes(self, work: usize) -> usize {
        self.pace.wrapping_mul(work) >> FRACTION
    }

    /// Fetches the part for so much work at once.
    #[inline(always)]
    pub fn fetch(self, work: usize) {
        for line in 0..self.bytes(work).div_ceil(LINE_BYTES) {
            prefetch_far(self.next.wrapping_add(line * LINE_BYTES));
        }
    }

    /// Fetches one line, and moves on by so many bytes.
    #[inline(always)]
    pub fn step(&mut self, bytes: usize) {
        prefetch_far(self.next);
        self.next = self.next.wrapping_add(bytes);
    }
}
