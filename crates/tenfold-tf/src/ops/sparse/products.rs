//! Matrix products with a sparse factor.

use super::algebra::Algebra;
use super::coo::{Coo, Sparse, position};
use crate::ops::numbers::{in_wide_type, narrow, repeated, widen};
use crate::ops::prelude::*;

host_op! {
    /// The product of a sparse matrix and `b`. An adjoint is transposed and conjugated first.
    Pure "tf.SparseTensorDenseMatMul" SparseTensorDenseMatMul(
        a_indices: Index,
        a_values: (T & Number),
        a_shape: Index,
        b: T,
    ) { adjoint_a: bool = false, adjoint_b: bool = false } -> product
}

impl HostRules for SparseTensorDenseMatMul {
    fn verify(&self) -> Result<()> {
        Sparse(&self.a_indices, &self.a_values, &self.a_shape).verify()?;
        self.a_shape.expect_shape("a_shape", &[2][..].into())?;
        self.b.expect_rank("b", 2)
    }

    fn infer(&self) -> Result<Type> {
        let rows = self.a_shape.to_shape("a_shape")?.dim(self.adjoint_a.into());
        self.b.with_dims([rows, self.b.dim((!self.adjoint_b).into())])
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let a = Sparse(&self.a_indices, &self.a_values, &self.a_shape).read()?;
        let b = self.b.data()?;
        in_wide_type!(b.dtype(), W => self.product::<W>(&a, b))
    }
}

impl SparseTensorDenseMatMul {
    fn product<W: Algebra>(&self, a: &Coo, b: &Tensor) -> Result<Tensor> {
        let (shape, [outer, inner]) = (a.sizes()?, if self.adjoint_a { [1, 0] } else { [0, 1] });
        let [depth, columns] =
            [self.adjoint_b, !self.adjoint_b].map(|axis| b.shape()[usize::from(axis)]);
        ensure!(shape[inner] == depth, "cannot multiply the shapes {shape:?} and {:?}", b.shape());
        let mut product = repeated(&[shape[outer], columns], W::ZERO)?;
        let (values, factors) = (widen::<W>(a.values)?, widen::<W>(b)?);
        let count = if product.is_empty() || b.is_empty() { 0 } else { a.count() };
        for (index, &value) in a.entries().zip(values.iter()).take(count) {
            position(&[index[outer]], &[shape[outer]])?;
            let (row, step) = (index[outer] as usize, position(&[index[inner]], &[depth])?);
            let value = if self.adjoint_a { value.conjugate() } else { value };
            let sums = product[row * columns..][..columns].iter_mut();
            let add = |sum: &mut W, factor: W| *sum = sum.plus(value.times(factor));
            if self.adjoint_b {
                let column = factors[step..].iter().step_by(depth);
                sums.zip(column).for_each(|(sum, factor)| add(sum, factor.conjugate()));
            } else {
                sums.zip(&factors[step * columns..]).for_each(|(sum, &factor)| add(sum, factor));
            }
        }
        narrow(&[shape[outer], columns], product, b.dtype())
    }
}

op! {
    /// The `float32` product of two dense matrices that may hold many zeros.
    Pure "tf.SparseMatMul" SparseMatMul(a: Float, b: Float) {
        transpose_a: bool = false,
        transpose_b: bool = false,
        a_is_sparse: bool = false,
        b_is_sparse: bool = false,
    } -> product
}

impl Rules for SparseMatMul {
    fn verify(&self) -> Result<()> {
        self.a.expect_rank("a", 2)?;
        self.b.expect_rank("b", 2)?;
        let depths = (self.a.dim((!self.transpose_a).into()), self.b.dim(self.transpose_b.into()));
        let (a, b) = (self.a.shape(), self.b.shape());
        ensure!(depths.0.is_compatible(depths.1), "cannot multiply the shapes {a} and {b}");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        let dims = [self.a.dim(self.transpose_a.into()), self.b.dim((!self.transpose_b).into())];
        Ok(Type::tensor(dims[..].into(), DType::F32))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let [left, right] = [&self.a, &self.b].map(|factor| b.expr(factor).convert(DType::F32));
        Ok(left.matmul_transposed(right, self.transpose_a, self.transpose_b))
    }

    fn flops(&self) -> u64 {
        let depth = self.b.dim(self.transpose_b.into()).get().unwrap_or(0) as u64;
        self.declared.elements().saturating_mul(2 * depth)
    }
}
