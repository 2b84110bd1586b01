//! Products of sparse matrices with dense and sparse ones.

use std::collections::BTreeMap;

use super::matrix::{Matrices, Place};
use crate::ops::numbers::{in_wide_type, narrow, repeated, widen};
use crate::ops::prelude::*;
use crate::ops::sparse::algebra::Algebra;
use crate::ops::variant;

fn expect_one_turn(turns: [(bool, bool); 2]) -> Result<()> {
    let is_twice = turns.contains(&(true, true));
    ensure!(!is_twice, "cannot take both the transpose and the adjoint of one factor");
    Ok(())
}

fn product_shape(a: Place, b: Place, have_one_rank: bool) -> Result<Place> {
    let fits = have_one_rank && a[0] == b[0] && a[2] == b[1];
    ensure!(fits, "cannot multiply batches of the shapes {a:?} and {b:?}, or of two ranks");
    Ok([a[0], a[1], b[2]])
}

host_op! {
    /// The dense product of a sparse matrix and `b`.
    Pure "tf.SparseMatrixMatMul" SparseMatrixMatMul(a: Variant, b: Inexact) {
        transpose_a: bool = false,
        transpose_b: bool = false,
        adjoint_a: bool = false,
        adjoint_b: bool = false,
        transpose_output: bool = false,
        conjugate_output: bool = false,
    } -> output
}

impl HostRules for SparseMatrixMatMul {
    fn verify(&self) -> Result<()> {
        self.b.expect_rank_at_least("b", 2)?;
        expect_one_turn([(self.transpose_a, self.adjoint_a), (self.transpose_b, self.adjoint_b)])
    }

    fn infer(&self) -> Result<Type> {
        self.b.same_rank()
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let b = self.b.data()?;
        let a =
            Matrices::read(&self.a, Some(b.dtype()))?.turned(self.transpose_a, self.adjoint_a)?;
        in_wide_type!(b.dtype(), W => self.product::<W>(&a, b))
    }
}

impl SparseMatrixMatMul {
    fn product<W: Algebra>(&self, a: &Matrices, b: &Tensor) -> Result<Tensor> {
        let turn = |[matrix, row, column]: Place, is_turned| {
            if is_turned { [matrix, column, row] } else { [matrix, row, column] }
        };
        let offset = |[matrix, row, column]: Place, shape: Place| {
            (matrix * shape[1] + row) * shape[2] + column
        };
        let (rank, is_turned) = (b.rank(), self.transpose_b || self.adjoint_b);
        let stored =
            [if rank > 2 { b.shape()[0] } else { 1 }, b.shape()[rank - 2], b.shape()[rank - 1]];
        let shape =
            product_shape(a.shape, turn(stored, is_turned), rank == 2 + usize::from(a.is_batch))?;
        let result = turn(shape, self.transpose_output);
        let (mut sums, factors) = (repeated(&result, W::ZERO)?, widen::<W>(b)?);
        for (&[matrix, row, step], &value) in a.places.iter().zip(widen::<W>(&a.values)?.iter()) {
            for column in 0..shape[2] {
                let factor = factors[offset(turn([matrix, step, column], is_turned), stored)];
                let term = value.times(if self.adjoint_b { factor.conjugate() } else { factor });
                let sum =
                    &mut sums[offset(turn([matrix, row, column], self.transpose_output), result)];
                *sum = sum.plus(if self.conjugate_output { term.conjugate() } else { term });
            }
        }
        narrow(a.visible(&result), sums, b.dtype())
    }
}

host_op! {
    /// The sparse product of two sparse matrices.
    Pure "tf.SparseMatrixSparseMatMul" SparseMatrixSparseMatMul(a: Variant, b: Variant) {
        dtype "type": DType,
        transpose_a: bool = false,
        transpose_b: bool = false,
        adjoint_a: bool = false,
        adjoint_b: bool = false,
    } -> c
}

impl HostRules for SparseMatrixSparseMatMul {
    fn verify(&self) -> Result<()> {
        expect_one_turn([(self.transpose_a, self.adjoint_a), (self.transpose_b, self.adjoint_b)])
    }

    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let a =
            Matrices::read(&self.a, Some(self.dtype))?.turned(self.transpose_a, self.adjoint_a)?;
        let b =
            Matrices::read(&self.b, Some(self.dtype))?.turned(self.transpose_b, self.adjoint_b)?;
        in_wide_type!(self.dtype, W => sparse_product::<W>(&a, &b))?.to_variant()
    }
}

fn sparse_product<W: Algebra>(a: &Matrices, b: &Matrices) -> Result<Matrices> {
    let shape = product_shape(a.shape, b.shape, a.is_batch == b.is_batch)?;
    let (left, right) = (widen::<W>(&a.values)?, widen::<W>(&b.values)?);
    let mut sums: BTreeMap<Place, W> = BTreeMap::new();
    for (&[matrix, row, step], &value) in a.places.iter().zip(left.iter()) {
        for entry in b.entries_at(&[matrix, step]) {
            let sum = sums.entry([matrix, row, b.places[entry][2]]).or_default();
            *sum = sum.plus(value.times(right[entry]));
        }
        tenfold_tensor::limits::check_allocation(sums.len(), 4 * size_of::<(Place, W)>())?;
    }
    a.with_entries(shape, sums)
}
