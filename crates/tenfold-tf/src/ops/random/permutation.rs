//! A random permutation that is never stored: the Simon cipher, applied until an index is in range.

use crate::ops::numbers::{narrow, repeated, widen};
use crate::ops::prelude::*;

host_op! {
    /// Where `index` goes in the permutation of the integers up to `max_index` that `seed` names.
    /// Each operand is one for all results, or has a row for each.
    Pure "tf.RandomIndexShuffle" RandomIndexShuffle(index: (T & Int), seed: Int, max_index: T)
        { rounds: usize = 4 } -> output
}

impl HostRules for RandomIndexShuffle {
    fn verify(&self) -> Result<()> {
        let rounds = self.rounds;
        let fits = (4..=1000).contains(&rounds) && rounds.is_multiple_of(2);
        ensure!(fits, "needs an even number of 'rounds' from 4 to 1000, but got {rounds}");
        self.seed.expect_rank_at_least("seed", 1)?;
        let length = self.seed.dim_from_end(1);
        ensure!(length.is_compatible(3), "needs seeds of 3 integers, but got {length}");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        let seeds = self.seed.dims().map_or(Shape::UNRANKED, |dims| dims[..dims.len() - 1].into());
        let mut rows = [self.index.shape(), &seeds, self.max_index.shape()]
            .into_iter()
            .filter(|shape| shape.rank() != Some(0));
        let first = rows.next().cloned().unwrap_or(Shape::SCALAR);
        let shape = rows
            .try_fold(first, |shape, other| shape.merge(other))
            .filter(|shape| shape.rank() < Some(2));
        self.index.with_shape(
            shape.ok_or_else(|| error!("needs one row in each operand, or the same number"))?,
        )
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (shape, dtype) = (self.infer()?.static_dims()?, self.index.dtype()?);
        let (indices, seeds) =
            (widen::<u64>(self.index.data()?)?, widen::<u64>(self.seed.data()?)?);
        let (limits, mut moved) = (widen::<u64>(self.max_index.data()?)?, repeated(&shape, 0)?);
        for (row, slot) in moved.iter_mut().enumerate() {
            let (index, limit) = (indices[row % indices.len()], limits[row % limits.len()]);
            let is_negative = dtype.is_signed() && (limit as i64) < 0;
            ensure!(
                index <= limit && !is_negative,
                "needs an index from 0 to {}, but got {}",
                limit as i64,
                index as i64
            );
            *slot = permute(index, limit, &seeds[row * 3 % seeds.len()..][..3], self.rounds);
        }
        narrow(&shape, moved, dtype)
    }
}

fn permute(index: u64, limit: u64, seed: &[u64], rounds: usize) -> u64 {
    let bits = ((limit as f64).log2().ceil() as u32).div_ceil(2).clamp(8, 32);
    let mask = (1 << bits) - 1;
    let rotated = |word: u64, by: u32| (word << by | word >> (bits - by)) & mask;
    let mut keys: Vec<u64> = seed.iter().map(|word| word & mask).collect();
    for round in 0..rounds - 3 {
        let constant = (0xffff_fffc & mask) ^ ((0x192c_0ef5 & mask) >> round.min(63) & 1);
        keys.push(
            constant
                ^ keys[round]
                ^ rotated(keys[round + 2], bits - 3)
                ^ rotated(keys[round + 2], bits - 4),
        );
    }
    let scrambled = |word: u64| rotated(word, 1) & rotated(word, 8) ^ rotated(word, 2);
    let mut value = index;
    loop {
        let (mut left, mut right) = (value >> bits & mask, value & mask);
        for pair in keys.chunks(2) {
            left ^= scrambled(right) ^ pair[0];
            right ^= scrambled(left) ^ pair[1];
        }
        value = left << bits | right;
        if value <= limit {
            return value;
        }
    }
}
