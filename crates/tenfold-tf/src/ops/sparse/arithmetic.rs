//! Elementwise arithmetic with sparse tensors.

use std::cmp::Ordering;

use super::algebra::Algebra;
use super::coo::{self, Coo, Sparse, position};
use crate::ops::collector::sized;
use crate::ops::numbers::{Wide, in_wide_type, narrow, widen};
use crate::ops::prelude::*;

/// Walks two tensors of one shape in step. `combine` gets the values at each index that either
/// has, and may drop the entry.
fn merge<W: Algebra>(
    a: &Coo,
    b: &Coo,
    combine: impl Fn(Option<W>, Option<W>) -> Option<W>,
) -> Result<[Tensor; 3]> {
    ensure!(a.shape == b.shape, "needs one shape, but got {:?} and {:?}", a.shape, b.shape);
    a.expect_rank_at_least(1)?;
    let (left, right) = (widen::<W>(a.values)?, widen::<W>(b.values)?);
    let (mut i, mut j, mut indices, mut values) = (0, 0, Vec::new(), Vec::new());
    while i < a.count() || j < b.count() {
        let order = match (i < a.count(), j < b.count()) {
            (true, true) => a.index(i).cmp(b.index(j)),
            (true, false) => Ordering::Less,
            _ => Ordering::Greater,
        };
        let pair = (order.is_le().then(|| left[i]), order.is_ge().then(|| right[j]));
        if let Some(value) = combine(pair.0, pair.1) {
            indices.extend(if order.is_le() { a.index(i) } else { b.index(j) });
            values.push(value);
        }
        i += usize::from(order.is_le());
        j += usize::from(order.is_ge());
    }
    let count = values.len();
    coo::results(indices, narrow(&[count], values, a.values.dtype())?, a.shape.to_vec())
}

host_op! {
    /// The sum of two ordered sparse tensors, less the sums whose magnitude is below `thresh`.
    Pure "tf.SparseAdd" SparseAdd(
        a_indices: Index,
        a_values: (T & Number),
        a_shape: Index,
        b_indices: Index,
        b_values: T,
        b_shape: Index,
        thresh: Real,
    ) -> sum_indices, sum_values, sum_shape
}

macro_rules! pair {
    ($op:ident) => {
        [
            Sparse(&$op.a_indices, &$op.a_values, &$op.a_shape),
            Sparse(&$op.b_indices, &$op.b_values, &$op.b_shape),
        ]
    };
}

impl HostRules for SparseAdd {
    fn verify(&self) -> Result<()> {
        self.thresh.expect_rank("thresh", 0)?;
        pair!(self).into_iter().try_for_each(Sparse::verify)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        Ok(pair!(self)[0].similar())
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        fn add<W: Algebra>(a: &Coo, b: &Coo, least: f64) -> Result<[Tensor; 3]> {
            merge::<W>(a, b, |a, b| match a.zip(b) {
                Some((a, b)) => Some(a.plus(b)).filter(|sum| least <= sum.magnitude()),
                None => a.or(b),
            })
        }
        let [a, b] = pair!(self).map(Sparse::read);
        let (a, b, least) = (a?, b?, self.thresh.data()?.at(0).to_f64());
        a.expect_inside()?;
        b.expect_inside()?;
        in_wide_type!(a.values.dtype(), W => add::<W>(&a, &b, least))
    }
}

macro_rules! extremes {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $pick:ident;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(
                a_indices: Index,
                a_values: (T & Real),
                a_shape: Index,
                b_indices: Index,
                b_values: T,
                b_shape: Index,
            ) -> output_indices, output_values
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                pair!(self).into_iter().try_for_each(Sparse::verify)
            }

            fn infer(&self) -> Result<[Type; 2]> {
                let [indices, values, _] = pair!(self)[0].similar();
                Ok([indices, values])
            }

            fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
                let [a, b] = pair!(self).map(Sparse::read);
                let (a, b) = (a?, b?);
                let [indices, values, _] = in_wide_type!(a.values.dtype(), W => merge::<W>(&a, &b, |a, b| {
                    Some(a.unwrap_or(W::ZERO).$pick(b.unwrap_or(W::ZERO)))
                }))?;
                Ok([indices, values])
            }
        }
    )*};
}

extremes! {
    /// The larger value at each index of two ordered sparse tensors.
    "tf.SparseSparseMaximum" SparseSparseMaximum larger;
    /// The smaller value at each index of two ordered sparse tensors.
    "tf.SparseSparseMinimum" SparseSparseMinimum smaller;
}

/// Combines each value with the element of `dense` that broadcasts to its index.
fn with_dense<W: Algebra>(
    input: &Coo,
    dense: &Tensor,
    combine: fn(W, W) -> Option<W>,
) -> Result<Tensor> {
    input.expect_rank_at_least(1)?;
    let (shape, own) = (input.sizes()?, dense.shape());
    let stretches = |(&own, &size): (&usize, &usize)| {
        own == size || own == 1 || (own, size, input.count()) == (0, 1, 0)
    };
    let fits = own.len() <= shape.len() && own.iter().rev().zip(shape.iter().rev()).all(stretches);
    ensure!(fits, "cannot broadcast 'dense' of shape {own:?} to the sparse shape {shape:?}");
    input.expect_inside()?;
    let (values, dense) = (widen::<W>(input.values)?, widen::<W>(dense)?);
    let result = |(index, &value): (&[i64], &W)| {
        let along = index[shape.len() - own.len()..].iter().zip(own);
        let place = along.fold(0, |place, (&at, &size)| place * size + (at as usize).min(size - 1));
        combine(value, dense[place]).ok_or_else(|| error!("divides an integer by zero"))
    };
    let results = input.entries().zip(values.iter()).map(result).collect::<Result<_>>()?;
    narrow(&[input.count()], results, input.values.dtype())
}

macro_rules! with_dense {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $combine:expr;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            /// `dense` broadcasts to the sparse shape, and the result is the new values.
            Pure $name $view(sp_indices: Index, sp_values: (T & Number), sp_shape: Index, dense: T)
                -> output
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                Sparse(&self.sp_indices, &self.sp_values, &self.sp_shape).verify()
            }

            fn infer(&self) -> Result<Type> {
                Ok(sized([self.sp_indices.dim(0)], self.sp_values.dtype()?))
            }

            fn run(&self, _: &Host) -> Result<Tensor> {
                let input = Sparse(&self.sp_indices, &self.sp_values, &self.sp_shape).read()?;
                let dense = self.dense.data()?;
                in_wide_type!(dense.dtype(), W => with_dense::<W>(&input, dense, $combine))
            }
        }
    )*};
}

with_dense! {
    /// Adds `dense` to the entries of a sparse tensor.
    "tf.SparseDenseCwiseAdd" SparseDenseCwiseAdd |a, b| Some(a.plus(b));
    /// Multiplies the entries of a sparse tensor by `dense`.
    "tf.SparseDenseCwiseMul" SparseDenseCwiseMul |a, b| Some(a.times(b));
    /// Divides the entries of a sparse tensor by `dense`.
    "tf.SparseDenseCwiseDiv" SparseDenseCwiseDiv Algebra::quotient;
}

host_op! {
    /// The dense sum of a sparse tensor and `b`, which has its shape.
    Pure "tf.SparseTensorDenseAdd" SparseTensorDenseAdd(
        a_indices: (U & Index),
        a_values: (T & Number),
        a_shape: U,
        b: T,
    ) -> output
}

impl HostRules for SparseTensorDenseAdd {
    fn verify(&self) -> Result<()> {
        Sparse(&self.a_indices, &self.a_values, &self.a_shape).verify()?;
        self.b.expect_rank_at_least("b", 1)?;
        self.a_shape.expect_one_per_axis("a_shape", &self.b)
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.b.ty.clone())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        fn add<W: Algebra>(a: &Coo, b: &Tensor) -> Result<Tensor> {
            let mut sums = widen::<W>(b)?.into_owned();
            for (index, &value) in a.entries().zip(widen::<W>(a.values)?.iter()) {
                let sum = &mut sums[position(index, b.shape())?];
                *sum = sum.plus(value);
            }
            narrow(b.shape(), sums, b.dtype())
        }
        let (a, b) =
            (Sparse(&self.a_indices, &self.a_values, &self.a_shape).read()?, self.b.data()?);
        ensure!(
            *a.sizes()? == *b.shape(),
            "needs one shape, but got {:?} and {:?}",
            a.shape,
            b.shape()
        );
        in_wide_type!(b.dtype(), W => add::<W>(&a, b))
    }
}
