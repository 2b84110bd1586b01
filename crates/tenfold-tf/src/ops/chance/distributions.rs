//! The distributions from which candidates are drawn.

use super::dice::Dice;
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;

pub enum Distribution {
    Uniform(usize),
    /// Zipf's law, for this many classes.
    LogUniform(usize),
    Learned(Counts),
    Fixed(Aliases),
}

impl Distribution {
    pub fn draw(&self, dice: &mut Dice) -> usize {
        match self {
            Distribution::Uniform(range) => dice.below_wide(*range),
            Distribution::LogUniform(range) => {
                ((dice.double() * (*range as f64).ln_1p()).exp() as usize - 1) % range
            }
            Distribution::Learned(counts) => {
                counts.find(dice.below(counts.sums[1] as usize) as u32)
            }
            Distribution::Fixed(aliases) => {
                let (chance, class) = (dice.float(), dice.below(aliases.slots.len()));
                if chance < aliases.slots[class].0 { class } else { aliases.slots[class].1 }
            }
        }
    }

    /// For a class in the range.
    pub fn probability(&self, class: usize) -> f32 {
        match self {
            Distribution::Uniform(range) => (1.0 / *range as f64) as f32,
            Distribution::LogUniform(range) => {
                ((1.0 / (class as f64 + 1.0)).ln_1p() / (*range as f64).ln_1p()) as f32
            }
            Distribution::Learned(counts) => {
                counts.sums[counts.sums.len() / 2 + class] as f32 / counts.sums[1] as f32
            }
            Distribution::Fixed(aliases) => aliases.probabilities[class],
        }
    }
}

/// How often each class has been seen, plus one.
pub struct Counts {
    /// A tree: the second half holds the counts, and entry `i` sums those at `2 i` and `2 i + 1`.
    sums: Vec<u32>,
}

impl Counts {
    const MOST: u32 = 1 << 30;

    pub fn new(range: usize) -> Result<Counts> {
        ensure!(range < Counts::MOST as usize / 2, "cannot count {range} classes");
        let leaves = range.next_power_of_two();
        let mut counts = Counts { sums: repeated(&[2, leaves], 0)? };
        counts.sums[leaves..][..range].fill(1);
        counts.add_up();
        Ok(counts)
    }

    pub fn add(&mut self, class: usize) {
        let leaves = self.sums.len() / 2;
        let path =
            std::iter::successors(Some(leaves + class), |&node| (node > 1).then_some(node / 2));
        path.for_each(|node| self.sums[node] += 1);
        if self.sums[1] >= Counts::MOST {
            self.sums[leaves..].iter_mut().for_each(|count| *count = count.div_ceil(2));
            self.add_up();
        }
    }

    fn add_up(&mut self) {
        for node in (1..self.sums.len() / 2).rev() {
            self.sums[node] = self.sums[2 * node] + self.sums[2 * node + 1];
        }
    }

    /// The class at `position`, if each takes as many places as its count.
    fn find(&self, mut position: u32) -> usize {
        let (leaves, mut node) = (self.sums.len() / 2, 1);
        while node < leaves {
            node *= 2;
            if let Some(rest) = position.checked_sub(self.sums[node]) {
                (node, position) = (node + 1, rest);
            }
        }
        node - leaves
    }
}

/// Walker's alias method.
pub struct Aliases {
    /// For each class, the chance of keeping it and the class that is taken otherwise.
    slots: Vec<(f32, usize)>,
    probabilities: Vec<f32>,
}

impl Aliases {
    pub fn new(weights: &[f32]) -> Result<Aliases> {
        let (count, total) =
            (weights.len(), weights.iter().map(|&weight| f64::from(weight)).sum::<f64>());
        let is_sound =
            total > 0.0 && total.is_finite() && weights.iter().all(|&weight| weight >= 0.0);
        ensure!(is_sound, "needs 'unigrams' that are finite, not negative and not all zero");
        let mut shares: Vec<f64> =
            weights.iter().map(|&weight| f64::from(weight * count as f32) / total).collect();
        let (mut low, mut high): (Vec<usize>, Vec<usize>) =
            (0..count).partition(|&class| shares[class] < 1.0);
        let mut slots: Vec<_> = (0..count).map(|class| (1.0, class)).collect();
        while let Some((poor, rich)) = low.pop().zip(high.pop()) {
            slots[poor] = (shares[poor] as f32, rich);
            shares[rich] -= 1.0 - shares[poor];
            (if shares[rich] < 1.0 { &mut low } else { &mut high }).push(rich);
        }
        Ok(Aliases {
            slots,
            probabilities: weights
                .iter()
                .map(|&weight| (f64::from(weight) / total) as f32)
                .collect(),
        })
    }
}
