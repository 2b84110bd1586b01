//! The ops of `tf.random.Generator`, whose variable holds a counter of two words and a key. Each
//! decomposes into a read, a stateless op and an assignment.

use tenfold_ir::{Declared, NewOp, Signature};

use super::rejection::BLOCKS_EACH;
use super::sampling::{self as stateless, AUTOMATIC, PHILOX};
use crate::ops::prelude::*;
use crate::ops::variable_updates::held_like;
use crate::ops::{Bitcast, LogicalOr, Slice};
use crate::rules::removed_by;
use crate::term::{Term, Terms, blame};

/// A generator, as it is before an op.
struct Generator<'b> {
    handle: Term<'b>,
    words: Term<'b>,
    /// Where the counter starts. The oldest op keeps the number of the algorithm before it.
    first: i32,
    algorithm: Term<'b>,
}

impl<'b> Generator<'b> {
    fn read(
        b: &'b Builder,
        handle: &Operand,
        algorithm: Option<&Operand>,
        name: &str,
    ) -> Result<Generator<'b>> {
        let words = b.term(handle).read(&held_like(handle, &DType::I64.into())?);
        let first = algorithm.is_none().into();
        let algorithm =
            algorithm.map_or_else(|| part(words, 0, 1).reshape(b.ints(&[])), |given| b.term(given));
        let algorithm = algorithm.cast(DType::I32);
        let is = |number: i64| algorithm.eq(algorithm.scalar_like(number));
        let is_philox = is(PHILOX).op::<LogicalOr>(&[is(AUTOMATIC)], |op| op);
        is_philox.require(name, "supports only Philox, but got the algorithm {}", &[algorithm]);
        Ok(Generator { handle: b.term(handle), words, first, algorithm })
    }

    fn unsigned(&self, start: i32, count: i32) -> Term<'b> {
        bitcast(part(self.words, self.first + start, count), DType::U64)
    }

    /// Moves the variable past the blocks that are set aside for `count` elements.
    fn skip(&self, count: Term<'b>) {
        let (low, high) = (self.unsigned(0, 1), self.unsigned(1, 1));
        let moved = low + count.cast(DType::U64) * BLOCKS_EACH as i32;
        let counter = bitcast(moved.concat(high + moved.lt(low).cast(DType::U64)), DType::I64);
        let words = part(self.words, 0, self.first).concat(counter).concat(part(
            self.words,
            self.first + 2,
            -1,
        ));
        self.handle.assign(words.ensure_shape(self.words.ty().shape()));
    }

    /// Builds the stateless op `T` on the state.
    fn draw<T: Declared>(
        &self,
        shape: &Operand,
        others: &[&Operand],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> Term<'b> {
        let b = self.handle.builder();
        let state = [self.unsigned(2, 1), self.unsigned(0, 2), self.algorithm];
        let operands: Vec<Term> =
            state.into_iter().chain(others.iter().map(|other| b.term(other))).collect();
        b.term(shape).op::<T>(&operands, describe)
    }
}

/// A part of a vector; a `count` of -1 takes the rest.
fn part(vector: Term, start: i32, count: i32) -> Term {
    vector.op::<Slice>(&[start, count].map(|number| vector.builder().ints(&[number])), |op| op)
}

fn bitcast(x: Term, dtype: DType) -> Term {
    x.op::<Bitcast>(&[], |op| op.attribute("type", dtype))
}

fn element_count<'b>(b: &'b Builder, shape: &Operand) -> Term<'b> {
    b.term(shape).cast(DType::I64).reduce::<crate::ops::Prod>()
}

macro_rules! draws {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($($algorithm:ident)?) $default:ident = $stateless:ident;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Effectful $name $view(resource: Resource, $($algorithm: Index,)? shape: Index)
                { dtype: DType => |op| derived::element_or(op, DType::$default) } -> output
        }

        impl Rules for $view {
            removed_by!("tf-device-decompose-resource-ops");

            fn infer(&self) -> Result<Type> {
                Ok(Type::tensor(self.shape.to_shape("shape")?, self.dtype))
            }

            fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
                let generator = Generator::read(b, &self.resource, None$(.or(Some(&self.$algorithm)))?, $name)?;
                generator.skip(element_count(b, &self.shape));
                let describe = |op| blame($name)(op).attribute("dtype", self.dtype);
                Ok(Some(vec![generator.draw::<stateless::$stateless>(&self.shape, &[], describe)]))
            }
        }
    )*};
}

draws! {
    /// Floats from 0 up to 1, from a generator.
    "tf.StatefulUniform" StatefulUniform(algorithm) F32 = StatelessRandomUniformV2;
    /// Integers with any bits, from a generator.
    "tf.StatefulUniformFullInt" StatefulUniformFullInt(algorithm) U64 = StatelessRandomUniformFullIntV2;
    /// Like `tf.StatefulStandardNormalV2`, for a state that begins with its algorithm.
    "tf.StatefulStandardNormal" StatefulStandardNormal() F32 = StatelessRandomNormalV2;
    /// Standard normal numbers, from a generator.
    "tf.StatefulStandardNormalV2" StatefulStandardNormalV2(algorithm) F32 = StatelessRandomNormalV2;
    /// Standard normal numbers between -2 and 2, from a generator.
    "tf.StatefulTruncatedNormal" StatefulTruncatedNormal(algorithm) F32 = StatelessTruncatedNormalV2;
}

op! {
    /// Integers from `minval` up to `maxval`, from a generator.
    Effectful "tf.StatefulUniformInt" StatefulUniformInt(
        resource: Resource, algorithm: Index, shape: Index, minval: (T & Index), maxval: T
    ) -> output
}

impl Rules for StatefulUniformInt {
    removed_by!("tf-device-decompose-resource-ops");

    fn infer(&self) -> Result<Type> {
        self.minval.with_shape(self.shape.to_shape("shape")?)
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        let generator = Generator::read(b, &self.resource, Some(&self.algorithm), Self::NAME)?;
        generator.skip(element_count(b, &self.shape));
        let bounds = [&self.minval, &self.maxval];
        Ok(Some(vec![generator.draw::<stateless::StatelessRandomUniformIntV2>(
            &self.shape,
            &bounds,
            blame(Self::NAME),
        )]))
    }
}

op! {
    /// The successes in `counts` trials with the chances `probs`, from a generator.
    Effectful "tf.StatefulRandomBinomial" StatefulRandomBinomial(
        resource: Resource, algorithm: Index, shape: Index, counts: (T & Real), probs: T
    ) { dtype: DType => |op| derived::element_or(op, DType::I64) } -> output
}

impl Rules for StatefulRandomBinomial {
    removed_by!("tf-device-decompose-resource-ops");

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(self.shape.to_shape("shape")?, self.dtype))
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        let generator = Generator::read(b, &self.resource, Some(&self.algorithm), Self::NAME)?;
        // TensorFlow sets aside 50 times as much as for other draws, and 3 more for each parameter.
        let sets = (b.term(&self.counts) + b.term(&self.probs)).size().cast(DType::I64);
        generator.skip((element_count(b, &self.shape) + sets * 3) * 50);
        let describe = |op| blame(Self::NAME)(op).attribute("dtype", self.dtype);
        Ok(Some(vec![generator.draw::<stateless::KeyedBinomial>(
            &self.shape,
            &[&self.counts, &self.probs],
            describe,
        )]))
    }
}

op! {
    /// Moves a generator on as if it had drawn `delta` numbers.
    Effectful "tf.RngSkip" RngSkip(resource: Resource, algorithm: Index, delta: Int)
}

impl Rules for RngSkip {
    removed_by!("tf-device-decompose-resource-ops");

    fn infer(&self) -> Result<()> {
        self.delta.expect_rank("delta", 0)
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        Generator::read(b, &self.resource, Some(&self.algorithm), Self::NAME)?
            .skip(b.term(&self.delta));
        Ok(Some(Vec::new()))
    }
}

op! {
    /// Like `tf.RngSkip`, and gives the state from before.
    Effectful "tf.RngReadAndSkip" RngReadAndSkip(resource: Resource, alg: Index, delta: Int) -> value
}

impl Rules for RngReadAndSkip {
    removed_by!("tf-device-decompose-resource-ops");

    fn infer(&self) -> Result<Type> {
        self.delta.expect_rank("delta", 0)?;
        Ok(Type::ranked(&[3], DType::I64))
    }

    fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
        let generator = Generator::read(b, &self.resource, Some(&self.alg), Self::NAME)?;
        generator.skip(b.term(&self.delta));
        Ok(Some(vec![part(generator.words, 0, 3)]))
    }
}
