//! Random numbers one at a time, made from Philox's words as TensorFlow makes them.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::ops::prelude::*;
use crate::ops::random::philox::{Philox, unit, unit_double, wide};

/// A node's generator, of which each run takes a stretch.
pub struct Stream {
    start: Philox,
    used_blocks: AtomicU64,
}

impl Stream {
    pub fn new(seed: i64, seed2: i64) -> Stream {
        Stream::starting(Philox::seeded(seed, seed2))
    }

    pub fn starting(start: Philox) -> Stream {
        Stream { start, used_blocks: AtomicU64::new(0) }
    }

    /// The next run starts `words` further on, however many this one uses.
    pub fn reserve(&self, words: usize) -> Dice {
        Dice::new(
            self.start
                .skipped(self.used_blocks.fetch_add(words.div_ceil(4) as u64, Ordering::Relaxed)),
        )
    }
}

pub struct Dice {
    word: Box<dyn FnMut() -> u32>,
}

impl Dice {
    pub fn new(philox: Philox) -> Dice {
        Dice { word: Box::new(philox.words()) }
    }

    pub fn word(&mut self) -> u32 {
        (self.word)()
    }

    /// A number in [0, 1).
    pub fn float(&mut self) -> f32 {
        unit(self.word(), DType::F32)
    }

    /// A number in [0, 1).
    pub fn double(&mut self) -> f64 {
        unit_double(self.word(), self.word())
    }

    /// A number below `bound`, which is positive and has at most 32 bits.
    pub fn below(&mut self, bound: usize) -> usize {
        unbiased(bound as u64, u32::MAX.into(), || self.word().into()) as usize
    }

    /// Like [`Dice::below`], from pairs of words.
    pub fn below_wide(&mut self, bound: usize) -> usize {
        unbiased(bound as u64, u64::MAX, || wide(self.word(), self.word())) as usize
    }
}

/// Rejects the few lowest draws, so that each remainder is as likely.
fn unbiased(bound: u64, largest: u64, mut draw: impl FnMut() -> u64) -> u64 {
    let least = if bound.is_power_of_two() { 0 } else { largest % bound + 1 };
    loop {
        let drawn = draw();
        if drawn >= least {
            return drawn % bound;
        }
    }
}
