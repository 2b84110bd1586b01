//! Drawing the classes that a sampled loss compares with the true ones.

use std::sync::{Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use super::dice::Stream;
use super::distributions::{Aliases, Counts, Distribution};
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;

macro_rules! samplers {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident { $($attributes:tt)* } = |$op:ident| $distribution:expr;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Effectful $name $view(true_classes: Index) {
                num_true: usize,
                num_sampled: usize,
                unique: bool,
                range_max: usize,
                $($attributes)*
                seed: i64 = 0,
                seed2: i64 = 0,
            } -> sampled_candidates, true_expected_count, sampled_expected_count
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                let (count, range) = (self.num_sampled, self.range_max);
                ensure!(range > 0 && (!self.unique || count <= range), "cannot draw {count} of {range} classes");
                expect_classes(&self.true_classes, self.num_true)
            }

            fn infer(&self) -> Result<[Type; 3]> {
                Ok(sampled_types(&self.true_classes, self.num_sampled))
            }

            fn run(&self, host: &Host) -> Result<[Tensor; 3]> {
                let $op = self;
                let sampler = host.memo(|| {
                    let (stream, distribution) = (Stream::new($op.seed, $op.seed2), Mutex::new($distribution));
                    Ok(Sampler { stream, distribution, range: $op.range_max, is_unique: $op.unique })
                })?;
                sampler.run(&$op.true_classes, $op.num_sampled)
            }
        }
    )*};
}

samplers! {
    /// Draws classes that are equally likely, and tells how often each was to be expected.
    "tf.UniformCandidateSampler" UniformCandidateSampler {} = |op| Distribution::Uniform(op.range_max);
    /// Like `tf.UniformCandidateSampler`, with the lower classes likelier, by Zipf's law.
    "tf.LogUniformCandidateSampler" LogUniformCandidateSampler {} = |op| Distribution::LogUniform(op.range_max);
    /// Like `tf.UniformCandidateSampler`, with the classes that were true before likelier.
    "tf.LearnedUnigramCandidateSampler" LearnedUnigramCandidateSampler {} =
        |op| Distribution::Learned(Counts::new(op.range_max)?);
    /// The same as `tf.LearnedUnigramCandidateSampler`.
    "tf.ThreadUnsafeUnigramCandidateSampler" ThreadUnsafeUnigramCandidateSampler {} =
        |op| Distribution::Learned(Counts::new(op.range_max)?);
    /// Like `tf.UniformCandidateSampler`, with the weights `unigrams` to the power `distortion`.
    "tf.FixedUnigramCandidateSampler" FixedUnigramCandidateSampler {
        vocab_file: Name = "".into(),
        distortion: f32 = 1.0,
        num_reserved_ids: usize = 0,
        num_shards: usize = 1,
        shard: usize = 0,
        unigrams: List<f32> = List::default(),
    } = |op| Distribution::Fixed(Aliases::new(&op.weights()?)?);
}

impl FixedUnigramCandidateSampler {
    /// The weights of this shard's classes. The reserved ones come first, and have none.
    fn weights(&self) -> Result<Vec<f32>> {
        if !self.vocab_file.is_empty() {
            let error = error!("may not read the file '{}'", self.vocab_file);
            return Err(error.help("give the weights as 'unigrams'"));
        }
        ensure!(
            self.shard < self.num_shards,
            "has no shard {} among {}",
            self.shard,
            self.num_shards
        );
        let mut weights = repeated(
            &[self.num_reserved_ids.saturating_sub(self.shard).div_ceil(self.num_shards)],
            0.0,
        )?;
        let own = (weights.len()..)
            .zip(self.unigrams.iter())
            .filter(|(class, _)| class % self.num_shards == self.shard);
        weights.extend(own.map(|(_, weight)| weight.powf(self.distortion)));
        ensure!(
            weights.len() == self.range_max,
            "has weights for {} of its {} classes",
            weights.len(),
            self.range_max
        );
        Ok(weights)
    }
}

fn expect_classes(true_classes: &Operand, count: usize) -> Result<()> {
    true_classes.expect_shape("true_classes", &Shape::from_iter([Dim::UNKNOWN, count.into()]))
}

fn sampled_types(true_classes: &Operand, count: usize) -> [Type; 3] {
    [
        Type::ranked(&[count], DType::I64),
        true_classes.ty.with_element(DType::F32),
        Type::ranked(&[count], DType::F32),
    ]
}

struct Sampler {
    stream: Stream,
    distribution: Mutex<Distribution>,
    range: usize,
    is_unique: bool,
}

impl Sampler {
    fn run(&self, true_classes: &Operand, count: usize) -> Result<[Tensor; 3]> {
        /// Enough for each class whose chance is above one in a million.
        const MOST_REPEATS: usize = 1 << 26;
        let class = |class: i64| {
            let fitting = usize::try_from(class).ok().filter(|&class| class < self.range);
            fitting.ok_or_else(|| {
                error!("needs 'true_classes' in [0, {}), but got {class}", self.range)
            })
        };
        let truths = true_classes.i64s()?.into_iter().map(class).collect::<Result<Vec<_>>>()?;
        let mut distribution = self.distribution.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut drawn, mut seen, mut tries) =
            (repeated(&[count], 0)?, FxHashSet::default(), count);
        let mut dice = self.stream.reserve(2048 * count);
        for class in &mut drawn {
            *class = distribution.draw(&mut dice);
            while self.is_unique && !seen.insert(*class) {
                ensure!(
                    tries - count < MOST_REPEATS,
                    "found only {} of {count} different classes",
                    seen.len()
                );
                (*class, tries) = (distribution.draw(&mut dice), tries + 1);
            }
        }
        let expected = |&class: &usize| match distribution.probability(class) {
            chance if tries == count => chance * count as f32,
            chance => -(tries as f32 * (-chance).ln_1p()).exp_m1(),
        };
        let results = [
            Tensor::vector(drawn.iter().map(|&class| class as i64).collect()),
            Tensor::from_vec(true_classes.data()?.shape(), truths.iter().map(expected).collect())?,
            Tensor::vector(drawn.iter().map(expected).collect()),
        ];
        if let Distribution::Learned(counts) = &mut *distribution {
            truths.iter().for_each(|&class| counts.add(class));
        }
        Ok(results)
    }
}

host_op! {
    /// Like `tf.UniformCandidateSampler`, but gives every class below `num_sampled` once.
    Effectful "tf.AllCandidateSampler" AllCandidateSampler(true_classes: Index)
        { num_true: usize, num_sampled: usize, unique: bool, seed: i64 = 0, seed2: i64 = 0 }
        -> sampled_candidates, true_expected_count, sampled_expected_count
}

impl HostRules for AllCandidateSampler {
    fn verify(&self) -> Result<()> {
        expect_classes(&self.true_classes, self.num_true)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        Ok(sampled_types(&self.true_classes, self.num_sampled))
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let count = self.num_sampled;
        if let Some(class) =
            self.true_classes.i64s()?.iter().find(|class| !(0..count as i64).contains(class))
        {
            bail!("needs 'true_classes' in [0, {count}), but got {class}");
        }
        let ones = |shape| Tensor::full(DType::F32, shape, 1.0);
        Ok([
            Tensor::from_fn(DType::I64, &[count], Into::into)?,
            ones(self.true_classes.data()?.shape())?,
            ones(&[count])?,
        ])
    }
}

host_op! {
    /// The row and the candidate wherever a true class was drawn, with a weight that rules it out.
    Pure "tf.ComputeAccidentalHits" ComputeAccidentalHits(true_classes: Index, sampled_candidates: Index)
        { num_true: usize, seed: i64 = 0, seed2: i64 = 0 } -> indices, ids, weights
}

impl HostRules for ComputeAccidentalHits {
    fn verify(&self) -> Result<()> {
        self.sampled_candidates.expect_rank("sampled_candidates", 1)?;
        expect_classes(&self.true_classes, self.num_true)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        Ok([DType::I32, DType::I64, DType::F32].map(|dtype| Type::tensor(Shape::of_rank(1), dtype)))
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let places: FxHashMap<i64, i64> =
            self.sampled_candidates.i64s()?.into_iter().zip(0..).collect();
        let hit =
            |(at, class): (usize, &i64)| Some(((at / self.num_true) as i32, *places.get(class)?));
        let (rows, ids): (Vec<i32>, Vec<i64>) =
            self.true_classes.i64s()?.iter().enumerate().filter_map(hit).unzip();
        let weights = vec![f32::MIN; rows.len()];
        Ok([Tensor::vector(rows), Tensor::vector(ids), Tensor::vector(weights)])
    }
}
