//! Ops that count how often each integer occurs in each row.

use std::borrow::Cow;

use super::algebra::Algebra;
use super::coo::{self, Sparse, position};
use crate::ops::collector::{integer, integers};
use crate::ops::numbers::{in_wide_type, narrow, repeated, widen};
use crate::ops::prelude::*;
use crate::ops::ragged::RowSplits;

/// Integers that each belong to a row, with a weight for each or for none.
struct Samples<'a> {
    values: Cow<'a, [i64]>,
    row_of: Vec<usize>,
    /// `None` if the input is a vector, and so is the result.
    rows: Option<usize>,
    weights: &'a Tensor,
    is_binary: bool,
}

impl<'a> Samples<'a> {
    fn new(values: &'a Operand, weights: &'a Operand, is_binary: bool) -> Result<Samples<'a>> {
        if !weights.data()?.is_empty() {
            weights.expect_shape("weights", values.shape())?;
        }
        let values = integers(values)?;
        values.iter().try_for_each(|&value| to_size("values", value).map(drop))?;
        let row_of = vec![0; values.len()];
        Ok(Samples { values, row_of, rows: None, weights: weights.data()?, is_binary })
    }

    fn in_sparse_rows(mut self, input: Sparse) -> Result<Samples<'a>> {
        let input = input.read()?;
        input.expect_rank_at_least(1)?;
        input.expect_inside()?;
        if input.rank() > 1 {
            self.rows = Some(input.shape[0] as usize);
            self.row_of = input.entries().map(|index| index[0] as usize).collect();
        }
        Ok(self)
    }

    fn in_ragged_rows(mut self, splits: &Operand) -> Result<Samples<'a>> {
        let splits = RowSplits::read(splits)?;
        splits.expect_cover(self.values.len())?;
        let rows = splits.rows().enumerate();
        self.row_of = rows.flat_map(|(row, range)| range.map(move |_| row)).collect();
        self.rows = Some(splits.count());
        Ok(self)
    }

    fn counter<W: Algebra>(&self) -> Result<impl Fn(W, usize) -> W> {
        let weights = widen::<W>(self.weights)?;
        Ok(move |total: W, sample: usize| match self.is_binary {
            true => W::ONE,
            false => total.plus(weights.get(sample).copied().unwrap_or(W::ONE)),
        })
    }

    /// The counts of the values below `size`.
    fn dense(&self, size: &Operand) -> Result<Tensor> {
        let size = to_size("size", integer("size", size)?)?;
        let shape: Dims = self.rows.into_iter().chain([size]).collect();
        in_wide_type!(self.weights.dtype(), W => {
            let (mut counts, add) = (repeated(&shape, W::ZERO)?, self.counter::<W>()?);
            for (sample, (&value, row)) in self.values.iter().zip(&self.row_of).enumerate() {
                if let Ok(bin) = position(&[value], &[size]) {
                    counts[row * size + bin] = add(counts[row * size + bin], sample);
                }
            }
            narrow(&shape, counts, self.weights.dtype())
        })
    }

    /// The counts that are not zero, of the values below `most` unless that is negative.
    fn sparse(&self, least: i64, most: i64) -> Result<[Tensor; 3]> {
        let key = |sample: usize| [self.row_of[sample] as i64, self.values[sample]];
        let is_counted = |&sample: &usize| most < 0 || self.values[sample] < most;
        let mut order: Vec<usize> = (0..self.values.len()).filter(is_counted).collect();
        order.sort_by_key(|&sample| key(sample));
        let bins: Vec<&[usize]> = order.chunk_by(|&a, &b| key(a) == key(b)).collect();
        let skipped = usize::from(self.rows.is_none());
        let indices = bins.iter().flat_map(|bin| key(bin[0]).into_iter().skip(skipped)).collect();
        let counts = in_wide_type!(self.weights.dtype(), W => {
            let add = self.counter::<W>()?;
            let counts = bins.iter().map(|bin| bin.iter().copied().fold(W::ZERO, &add));
            narrow(&[bins.len()], counts.collect(), self.weights.dtype())?
        });
        let largest = order.iter().map(|&sample| self.values[sample]).max().unwrap_or(0);
        let size = if most < 0 { largest.saturating_add(1).max(least) } else { most };
        let rows = self.rows.map(|rows| rows as i64);
        coo::results(indices, counts, rows.into_iter().chain([size]).collect())
    }
}

host_op! {
    /// For each row of a sparse tensor, the total weight of each value below `size`.
    Pure "tf.SparseBincount" SparseBincount(
        indices: Index,
        values: (U & Index),
        dense_shape: Index,
        size: U,
        weights: Number,
    ) { binary_output: bool = false } -> output
}

impl HostRules for SparseBincount {
    fn verify(&self) -> Result<()> {
        self.size.expect_rank("size", 0)?;
        Sparse(&self.indices, &self.values, &self.dense_shape).verify()
    }

    fn infer(&self) -> Result<Type> {
        let size = self.size.to_shape("size")?.dim(0);
        match self.dense_shape.dim(0).get() {
            None => self.weights.unranked(),
            Some(1) => self.weights.with_dims([size]),
            Some(_) => self.weights.with_dims([Dim::UNKNOWN, size]),
        }
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        Samples::new(&self.values, &self.weights, self.binary_output)?
            .in_sparse_rows(Sparse(&self.indices, &self.values, &self.dense_shape))?
            .dense(&self.size)
    }
}

host_op! {
    /// For each row of a ragged tensor, the total weight of each value below `size`.
    Pure "tf.RaggedBincount" RaggedBincount(splits: Index, values: (U & Index), size: U, weights: Number)
        { binary_output: bool = false } -> output
}

impl HostRules for RaggedBincount {
    fn verify(&self) -> Result<()> {
        self.size.expect_rank("size", 0)
    }

    fn infer(&self) -> Result<Type> {
        let rows = self.splits.dim(0).map(|splits| splits.saturating_sub(1));
        self.weights.with_dims([rows, self.size.to_shape("size")?.dim(0)])
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let samples = Samples::new(&self.values, &self.weights, self.binary_output)?;
        samples.in_ragged_rows(&self.splits)?.dense(&self.size)
    }
}

macro_rules! sparse_counts {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($($operand:ident),*)
        verify: $verify:expr, rows: $rows:expr;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            /// The result is sparse, and leaves out values from `maxlength` on.
            Pure $name $view($($operand: Index,)* weights: Real)
                { minlength: i64 = -1, maxlength: i64 = -1, binary_output: bool }
                -> output_indices, output_values, output_dense_shape
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                let verify: fn(&Self) -> Result<()> = $verify;
                verify(self)
            }

            fn infer(&self) -> Result<[Type; 3]> {
                Ok(coo::types(Dim::UNKNOWN, Dim::UNKNOWN, self.weights.dtype()?))
            }

            fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
                let rows: for<'a> fn(&Self, Samples<'a>) -> Result<Samples<'a>> = $rows;
                let samples = Samples::new(&self.values, &self.weights, self.binary_output)?;
                rows(self, samples)?.sparse(self.minlength, self.maxlength)
            }
        }
    )*};
}

sparse_counts! {
    /// The total weight of each value in a vector, or in each row of a matrix.
    "tf.DenseCountSparseOutput" DenseCountSparseOutput(values)
        verify: |op| {
            let rank = op.values.rank().unwrap_or(1);
            ensure!(rank == 1 || rank == 2, "needs a vector or a matrix, but got rank {rank}");
            Ok(())
        },
        rows: |op, mut samples| {
            if let &[rows, columns] = op.values.data()?.shape() {
                samples.rows = Some(rows);
                samples.row_of = (0..rows * columns).map(|sample| sample / columns).collect();
            }
            Ok(samples)
        };
    /// The total weight of each value in each row of a sparse tensor.
    "tf.SparseCountSparseOutput" SparseCountSparseOutput(indices, values, dense_shape)
        verify: |op| Sparse(&op.indices, &op.values, &op.dense_shape).verify(),
        rows: |op, samples| samples.in_sparse_rows(Sparse(&op.indices, &op.values, &op.dense_shape));
    /// The total weight of each value in each row of a ragged tensor.
    "tf.RaggedCountSparseOutput" RaggedCountSparseOutput(splits, values)
        verify: |op| {
            ensure!(op.splits.dim(0).get().unwrap_or(2) >= 2, "needs at least one row");
            Ok(())
        },
        rows: |op, samples| samples.in_ragged_rows(&op.splits);
}
