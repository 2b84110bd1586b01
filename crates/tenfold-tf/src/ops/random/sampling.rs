//! The ops that draw numbers, from a seed, from a key and a counter, or from a state of their own.

use std::sync::atomic::{AtomicU64, Ordering};

use tenfold_ir::DType::{F32, I64, U64};

use super::philox::{Philox, join};
use super::plain::Law::{Normal, Truncated, Uniform};
use super::request::Request::{
    self, Before, Between, Bits, BoundedRows, Classes, Ending, Floats, Shuffled,
};
use super::request::Varying::{Binomial, Bounded, Gamma, Poisson};
use crate::ops::numbers::widen;
use crate::ops::prelude::*;

/// The numbers of the algorithms that are Philox on a CPU: itself, and the device's choice.
pub(super) const PHILOX: i64 = 1;
pub(super) const AUTOMATIC: i64 = 3;

#[derive(Clone, Copy)]
enum Source<'a> {
    Seed(&'a Operand),
    /// A key, a counter and an algorithm.
    Key([&'a Operand; 3]),
    /// The node's own generator, which goes on from run to run.
    Node(i64, i64),
}
use Source::{Key, Node, Seed};

impl Source<'_> {
    fn verify(self) -> Result<()> {
        match self {
            Seed(seed) => seed.expect_shape("seed", &[2_usize][..].into()),
            Key([key, counter, algorithm]) => {
                key.expect_shape("key", &[1_usize][..].into())?;
                counter.expect_rank("counter", 1)?;
                ensure!(
                    counter.dim(0).get().is_none_or(|size| size >= 2),
                    "needs a 'counter' of 2 elements"
                );
                algorithm.expect_rank("alg", 0)
            }
            Node(..) => Ok(()),
        }
    }

    fn start(self, host: &Host, blocks: u64) -> Result<Philox> {
        let words = |operand: &Operand| {
            Ok::<_, tenfold_ir::Error>(widen::<u64>(operand.data()?)?.into_owned())
        };
        Ok(match self {
            Seed(seed) => words(seed).map(|seed| Philox::scrambled([seed[0], seed[1]]))?,
            Key([key, counter, algorithm]) => {
                let (counter, algorithm) = (words(counter)?, algorithm.i64s()?[0]);
                ensure!(
                    [PHILOX, AUTOMATIC].contains(&algorithm),
                    "supports only Philox, but got the algorithm {algorithm}"
                );
                Philox { key: words(key)?[0], counter: join([counter[0], counter[1]]) }
            }
            Node(seed, seed2) => {
                let (philox, used) =
                    host.memo(|| Ok((Philox::seeded(seed, seed2), AtomicU64::new(0))))?;
                philox.skipped(used.fetch_add(blocks, Ordering::Relaxed))
            }
        })
    }
}

/// Declares ops, each with its [`Source`] and its [`Request`].
macro_rules! random_ops {
    ($($(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident $operands:tt $({ $($attributes:tt)* })?
        = |$op:ident| $source:expr, $request:expr;)*) => {$(
        host_op! { $(#[doc = $doc])* $kind $name $view $operands $({ $($attributes)* })? -> output }

        impl $view {
            fn parts(&self) -> (Source<'_>, Request<'_>) {
                let $op = self;
                ($source, $request)
            }
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                self.parts().0.verify()
            }

            fn infer(&self) -> Result<Type> {
                self.parts().1.infer()
            }

            fn run(&self, host: &Host) -> Result<Tensor> {
                let (source, request) = self.parts();
                request.run(host, &|blocks| source.start(host, blocks))
            }
        }
    )*};
}

/// The type of a parameter, for a result that has the same.
fn like(parameter: &Operand) -> DType {
    parameter.ty.dtype().unwrap_or(F32)
}

random_ops! {
    /// Floats from 0 up to 1.
    Effectful "tf.RandomUniform" RandomUniform(shape: Index)
        { seed: i64 = 0, seed2: i64 = 0, dtype: DType => derived::element }
        = |op| Node(op.seed, op.seed2), Floats(&op.shape, Uniform, op.dtype);
    /// Normal numbers of mean 0 and deviation 1.
    Effectful "tf.RandomStandardNormal" RandomStandardNormal(shape: Index)
        { seed: i64 = 0, seed2: i64 = 0, dtype: DType => derived::element }
        = |op| Node(op.seed, op.seed2), Floats(&op.shape, Normal, op.dtype);
    /// Standard normal numbers between -2 and 2.
    Effectful "tf.TruncatedNormal" TruncatedNormal(shape: Index)
        { seed: i64 = 0, seed2: i64 = 0, dtype: DType => derived::element }
        = |op| Node(op.seed, op.seed2), Floats(&op.shape, Truncated, op.dtype);
    /// Integers from `minval` up to `maxval`.
    Effectful "tf.RandomUniformInt" RandomUniformInt(shape: Index, minval: (T & Index), maxval: T)
        { seed: i64 = 0, seed2: i64 = 0 }
        = |op| Node(op.seed, op.seed2), Between(&op.shape, [&op.minval, &op.maxval]);
    /// Integers with any bits, which no seed repeats.
    Effectful "tf.NonDeterministicInts" NonDeterministicInts(shape: Index)
        { dtype: DType => |op| derived::element_or(op, I64) }
        = |op| Node(0, 0), Bits(&op.shape, op.dtype);
    /// A tensor of `shape` from the gamma distribution of each `alpha`.
    Effectful "tf.RandomGamma" RandomGamma(shape: Index, alpha: Float) { seed: i64 = 0, seed2: i64 = 0 }
        = |op| Node(op.seed, op.seed2), Before(&op.shape, Gamma(&op.alpha), like(&op.alpha));
    /// Like `tf.RandomPoissonV2`, in the type of `rate`.
    Effectful "tf.RandomPoisson" RandomPoisson(shape: Index, rate: Float) { seed: i64 = 0, seed2: i64 = 0 }
        = |op| Node(op.seed, op.seed2), Before(&op.shape, Poisson(&op.rate), like(&op.rate));
    /// A tensor of `shape` from the Poisson distribution of each `rate`.
    Effectful "tf.RandomPoissonV2" RandomPoissonV2(shape: Index, rate: Real)
        { seed: i64 = 0, seed2: i64 = 0, dtype: DType => |op| derived::element_or(op, I64) }
        = |op| Node(op.seed, op.seed2), Before(&op.shape, Poisson(&op.rate), op.dtype);
    /// Normal numbers between two bounds, with parameters for all rows or for each.
    Effectful "tf.ParameterizedTruncatedNormal"
    ParameterizedTruncatedNormal(shape: Index, means: (T & Float), stdevs: T, minvals: T, maxvals: T)
        { seed: i64 = 0, seed2: i64 = 0 }
        = |op| Node(op.seed, op.seed2), BoundedRows(&op.shape, [&op.means, &op.stdevs, &op.minvals, &op.maxvals]);
    /// For each row, classes drawn with the chances that the softmax of `logits` gives.
    Effectful "tf.Multinomial" Multinomial(logits: Real, num_samples: Index)
        { seed: i64 = 0, seed2: i64 = 0, output_dtype: DType => |op| derived::element_or(op, I64) }
        = |op| Node(op.seed, op.seed2), Classes([&op.logits, &op.num_samples], op.output_dtype);
    /// The rows of `value` in a random order.
    Effectful "tf.RandomShuffle" RandomShuffle(value: Tensor) { seed: i64 = 0, seed2: i64 = 0 }
        = |op| Node(op.seed, op.seed2), Shuffled(&op.value);

    /// Like `tf.RandomUniform`, as a function of `seed`.
    Pure "tf.StatelessRandomUniform" StatelessRandomUniform(shape: Index, seed: Int)
        { dtype: DType => |op| derived::element_or(op, F32) }
        = |op| Seed(&op.seed), Floats(&op.shape, Uniform, op.dtype);
    /// Like `tf.RandomStandardNormal`, as a function of `seed`.
    Pure "tf.StatelessRandomNormal" StatelessRandomNormal(shape: Index, seed: Int)
        { dtype: DType => |op| derived::element_or(op, F32) }
        = |op| Seed(&op.seed), Floats(&op.shape, Normal, op.dtype);
    /// Like `tf.TruncatedNormal`, as a function of `seed`.
    Pure "tf.StatelessTruncatedNormal" StatelessTruncatedNormal(shape: Index, seed: Int)
        { dtype: DType => |op| derived::element_or(op, F32) }
        = |op| Seed(&op.seed), Floats(&op.shape, Truncated, op.dtype);
    /// Like `tf.RandomUniformInt`, as a function of `seed`.
    Pure "tf.StatelessRandomUniformInt"
    StatelessRandomUniformInt(shape: Index, seed: Int, minval: (T & Index), maxval: T)
        = |op| Seed(&op.seed), Between(&op.shape, [&op.minval, &op.maxval]);
    /// Integers with any bits, as a function of `seed`.
    Pure "tf.StatelessRandomUniformFullInt" StatelessRandomUniformFullInt(shape: Index, seed: Int)
        { dtype: DType => |op| derived::element_or(op, U64) }
        = |op| Seed(&op.seed), Bits(&op.shape, op.dtype);
    /// Numbers from the gamma distribution of each `alpha`, as a function of `seed`.
    Pure "tf.StatelessRandomGammaV2" StatelessRandomGammaV2(shape: Index, seed: Int, alpha: Float)
        = |op| Seed(&op.seed), Ending(&op.shape, Gamma(&op.alpha), like(&op.alpha));
    /// Numbers from the Poisson distribution of each `lam`, as a function of `seed`.
    Pure "tf.StatelessRandomPoisson" StatelessRandomPoisson(shape: Index, seed: Int, lam: Real)
        { dtype: DType => derived::element }
        = |op| Seed(&op.seed), Ending(&op.shape, Poisson(&op.lam), op.dtype);
    /// The successes in `counts` trials with the chances `probs`, as a function of `seed`.
    Pure "tf.StatelessRandomBinomial"
    StatelessRandomBinomial(shape: Index, seed: Int, counts: (T & Real), probs: T)
        { dtype: DType => |op| derived::element_or(op, I64) }
        = |op| Seed(&op.seed), Ending(&op.shape, Binomial([&op.counts, &op.probs]), op.dtype);
    /// Normal numbers between two bounds, as a function of `seed`.
    Pure "tf.StatelessParameterizedTruncatedNormal" StatelessParameterizedTruncatedNormal(
        shape: Index, seed: Int, means: (T & Float), stddevs: T, minvals: T, maxvals: T
    ) = |op| Seed(&op.seed),
        Ending(&op.shape, Bounded([&op.means, &op.stddevs, &op.minvals, &op.maxvals]), like(&op.means));
    /// Like `tf.Multinomial`, as a function of `seed`.
    Pure "tf.StatelessMultinomial" StatelessMultinomial(logits: Real, num_samples: Index, seed: Int)
        { output_dtype: DType => |op| derived::element_or(op, I64) }
        = |op| Seed(&op.seed), Classes([&op.logits, &op.num_samples], op.output_dtype);

    /// Like `tf.RandomUniform`, as a function of `key` and `counter`.
    Pure "tf.StatelessRandomUniformV2" StatelessRandomUniformV2(shape: Index, key: Int, counter: Int, alg: Index)
        { dtype: DType => |op| derived::element_or(op, F32) }
        = |op| Key([&op.key, &op.counter, &op.alg]), Floats(&op.shape, Uniform, op.dtype);
    /// Like `tf.RandomStandardNormal`, as a function of `key` and `counter`.
    Pure "tf.StatelessRandomNormalV2" StatelessRandomNormalV2(shape: Index, key: Int, counter: Int, alg: Index)
        { dtype: DType => |op| derived::element_or(op, F32) }
        = |op| Key([&op.key, &op.counter, &op.alg]), Floats(&op.shape, Normal, op.dtype);
    /// Like `tf.TruncatedNormal`, as a function of `key` and `counter`.
    Pure "tf.StatelessTruncatedNormalV2"
    StatelessTruncatedNormalV2(shape: Index, key: Int, counter: Int, alg: Index)
        { dtype: DType => |op| derived::element_or(op, F32) }
        = |op| Key([&op.key, &op.counter, &op.alg]), Floats(&op.shape, Truncated, op.dtype);
    /// Like `tf.RandomUniformInt`, as a function of `key` and `counter`.
    Pure "tf.StatelessRandomUniformIntV2" StatelessRandomUniformIntV2(
        shape: Index, key: Int, counter: Int, alg: Index, minval: (T & Index), maxval: T
    ) = |op| Key([&op.key, &op.counter, &op.alg]), Between(&op.shape, [&op.minval, &op.maxval]);
    /// Integers with any bits, as a function of `key` and `counter`.
    Pure "tf.StatelessRandomUniformFullIntV2"
    StatelessRandomUniformFullIntV2(shape: Index, key: Int, counter: Int, alg: Index)
        { dtype: DType => |op| derived::element_or(op, U64) }
        = |op| Key([&op.key, &op.counter, &op.alg]), Bits(&op.shape, op.dtype);
    /// Like `tf.StatelessRandomGammaV2`, as a function of `key` and `counter`.
    Pure "tf.StatelessRandomGammaV3"
    StatelessRandomGammaV3(shape: Index, key: Int, counter: Int, alg: Index, alpha: Float)
        = |op| Key([&op.key, &op.counter, &op.alg]), Ending(&op.shape, Gamma(&op.alpha), like(&op.alpha));
    /// Like `tf.RandomShuffle`, as a function of `key` and `counter`.
    Pure "tf.StatelessShuffle" StatelessShuffle(value: Tensor, key: Int, counter: Int, alg: Index)
        = |op| Key([&op.key, &op.counter, &op.alg]), Shuffled(&op.value);
    /// What `tf.StatefulRandomBinomial` computes from its state. TensorFlow has no such op.
    Pure "tf._KeyedBinomial"
    KeyedBinomial(shape: Index, key: Int, counter: Int, alg: Index, counts: (T & Real), probs: T)
        { dtype: DType => derived::element }
        = |op| Key([&op.key, &op.counter, &op.alg]), Ending(&op.shape, Binomial([&op.counts, &op.probs]), op.dtype);
}

macro_rules! key_makers {
    ($($name:literal $view:ident -> key, counter $(, $alg:ident)?;)*) => {$(
        host_op! {
            /// The key and the counter that stand for `seed`.
            Pure $name $view(seed: Int) -> key, counter $(, $alg)?
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                Seed(&self.seed).verify()
            }

            fn infer(&self) -> Result<Vec<Type>> {
                let all = [Type::ranked(&[1], U64), Type::ranked(&[2], U64), Type::ranked(&[], DType::I32)];
                Ok(all[..<Self as tenfold_ir::Signature>::RESULTS.len()].into())
            }

            fn run(&self, host: &Host) -> Result<Vec<Tensor>> {
                let Philox { key, counter } = Seed(&self.seed).start(host, 0)?;
                let counter = Tensor::vector(vec![counter as u64, (counter >> 64) as u64]);
                let all = [Tensor::vector(vec![key]), counter, Tensor::scalar(PHILOX as i32)];
                Ok(all[..<Self as tenfold_ir::Signature>::RESULTS.len()].into())
            }
        }
    )*};
}

key_makers! {
    "tf.StatelessRandomGetKeyCounter" StatelessRandomGetKeyCounter -> key, counter;
    "tf.StatelessRandomGetKeyCounterAlg" StatelessRandomGetKeyCounterAlg -> key, counter, alg;
}

op! {
    /// The number of the algorithm that suits the device, which is Philox.
    Pure "tf.StatelessRandomGetAlg" StatelessRandomGetAlg() -> alg
}

impl Rules for StatelessRandomGetAlg {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::I32))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.scalar(DType::I32, PHILOX))
    }
}
