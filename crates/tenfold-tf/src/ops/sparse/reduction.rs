//! Reductions and softmax over the entries that a sparse tensor has.

use super::algebra::Algebra;
use super::coo::{self, Coo, Sparse, position};
use crate::ops::collector::{integers, sized};
use crate::ops::numbers::{Wide, in_wide_type, narrow, repeated, widen};
use crate::ops::prelude::*;

struct Reduction<'a> {
    input: Sparse<'a>,
    axes: &'a Operand,
    keep_dims: bool,
}

impl Reduction<'_> {
    fn verify(&self) -> Result<()> {
        ensure!(self.axes.rank() <= Some(1), "needs a scalar or a vector of axes");
        self.input.verify()
    }

    /// An entry for each index that is left of the input's, in row-major order.
    fn sparse<W: Algebra>(&self, combine: fn(W, W) -> W) -> Result<[Tensor; 3]> {
        let input = self.input.read()?;
        input.sizes()?;
        let mut is_reduced = vec![false; input.rank()];
        for &axis in integers(self.axes)?.iter() {
            is_reduced[resolve_axis(axis, input.rank())?] = true;
        }
        let project = |index: &[i64], kept: i64, out: &mut Vec<i64>| {
            out.extend(index.iter().zip(&is_reduced).filter_map(|(&at, is_reduced)| {
                if *is_reduced { self.keep_dims.then_some(kept) } else { Some(at) }
            }));
        };
        let (mut shape, mut projected) = (Vec::new(), Vec::with_capacity(input.indices.len()));
        project(&input.shape, 1, &mut shape);
        input.entries().for_each(|index| project(index, 0, &mut projected));
        let left = Coo { indices: projected.into(), values: input.values, shape: shape.into() };

        let (values, order) = (widen::<W>(input.values)?, left.order());
        let (mut indices, mut totals) = (Vec::new(), Vec::new());
        for group in left.groups(&order, left.rank()) {
            indices.extend(left.index(group[0]));
            totals.extend(group.iter().map(|&entry| values[entry]).reduce(combine));
        }
        let count = totals.len();
        coo::results(indices, narrow(&[count], totals, input.values.dtype())?, left.shape.to_vec())
    }

    fn dense<W: Algebra>(&self, combine: fn(W, W) -> W) -> Result<Tensor> {
        let [indices, values, shape] = &self.sparse(combine)?;
        let totals =
            Coo { indices: indices.as_slice()?.into(), values, shape: shape.as_slice()?.into() };
        let sizes = totals.sizes()?;
        let mut dense = repeated(&sizes, W::ZERO)?;
        for (index, &total) in totals.entries().zip(widen::<W>(values)?.iter()) {
            dense[position(index, &sizes)?] = total;
        }
        narrow(&sizes, dense, values.dtype())
    }

    fn dense_type(&self) -> Type {
        Type::unranked(self.input.element())
    }

    fn sparse_types(&self) -> [Type; 3] {
        let rank = if self.keep_dims { self.input.rank() } else { Dim::UNKNOWN };
        coo::types(Dim::UNKNOWN, rank, self.input.element())
    }
}

macro_rules! reductions {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($values:ident) -> $($result:ident),+:
        $form:ident $types:ident $combine:ident;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(
                input_indices: Index,
                input_values: $values,
                input_shape: Index,
                reduction_axes: Index,
            ) { keep_dims: bool = false } -> $($result),+
        }

        impl $view {
            fn reduction(&self) -> Reduction<'_> {
                let input = Sparse(&self.input_indices, &self.input_values, &self.input_shape);
                Reduction { input, axes: &self.reduction_axes, keep_dims: self.keep_dims }
            }
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                self.reduction().verify()
            }

            fn infer(&self) -> Result<impl crate::rules::Each<Type>> {
                Ok(self.reduction().$types())
            }

            fn run(&self, _: &Host) -> Result<impl crate::rules::Each<Tensor>> {
                in_wide_type!(self.input_values.dtype()?, W => self.reduction().$form(W::$combine))
            }
        }
    )*};
}

reductions! {
    /// The sums along `reduction_axes`, as a dense tensor.
    "tf.SparseReduceSum" SparseReduceSum(Number) -> output: dense dense_type plus;
    /// The largest entries along `reduction_axes`, with 0 where there are none.
    "tf.SparseReduceMax" SparseReduceMax(Real) -> output: dense dense_type larger;
    /// The sums along `reduction_axes`, as a sparse tensor.
    "tf.SparseReduceSumSparse" SparseReduceSumSparse(Number)
        -> output_indices, output_values, output_shape: sparse sparse_types plus;
    /// The largest entries along `reduction_axes`, as a sparse tensor.
    "tf.SparseReduceMaxSparse" SparseReduceMaxSparse(Real)
        -> output_indices, output_values, output_shape: sparse sparse_types larger;
}

host_op! {
    /// The softmax of the entries along the last axis, as values in row-major order.
    Pure "tf.SparseSoftmax" SparseSoftmax(sp_indices: Index, sp_values: Float, sp_shape: Index) -> output
}

impl HostRules for SparseSoftmax {
    fn verify(&self) -> Result<()> {
        Sparse(&self.sp_indices, &self.sp_values, &self.sp_shape).verify()
    }

    fn infer(&self) -> Result<Type> {
        Ok(sized([self.sp_values.dim(0)], self.sp_values.dtype()?))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let input = Sparse(&self.sp_indices, &self.sp_values, &self.sp_shape).read()?;
        input.expect_rank_at_least(2)?;
        input.sizes()?;
        let (values, order) = (widen::<f64>(input.values)?, input.order());
        let mut shares = Vec::with_capacity(input.count());
        for row in input.groups(&order, input.rank() - 1) {
            let (start, logits) = (shares.len(), row.iter().map(|&entry| values[entry]));
            let largest = logits.clone().fold(f64::NEG_INFINITY, f64::max);
            shares.extend(logits.map(|logit| (logit - largest).exp()));
            let sum: f64 = shares[start..].iter().sum();
            shares[start..].iter_mut().for_each(|share| *share /= sum);
        }
        narrow(&[input.count()], shares, input.values.dtype())
    }
}
