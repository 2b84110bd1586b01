//! Makes sparse matrices, and takes them apart.

use super::matrix::Matrices;
use crate::host::rows::{rows, zeros};
use crate::ops::collector::{Collector, any_vector, exact_indices, integer, integers, picked};
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;
use crate::ops::sparse::coo::{self, Coo, Sparse, position};
use crate::ops::variant;

host_op! {
    /// The sparse matrix with the entries of an ordered sparse tensor.
    Pure "tf.SparseTensorToCSRSparseMatrix" SparseTensorToCSRSparseMatrix(
        indices: Index,
        values: Inexact,
        dense_shape: Index,
    ) -> sparse_matrix
}

impl HostRules for SparseTensorToCSRSparseMatrix {
    fn verify(&self) -> Result<()> {
        Sparse(&self.indices, &self.values, &self.dense_shape).verify()
    }

    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        Matrices::of(&Sparse(&self.indices, &self.values, &self.dense_shape).read()?)?.to_variant()
    }
}

host_op! {
    /// The sparse matrix with the elements of `dense_input` at the ordered `indices`.
    Pure "tf.DenseToCSRSparseMatrix" DenseToCSRSparseMatrix(dense_input: Inexact, indices: Index)
        -> sparse_output
}

impl HostRules for DenseToCSRSparseMatrix {
    fn verify(&self) -> Result<()> {
        self.dense_input.expect_rank_at_least("dense_input", 2)?;
        let shape = [Dim::UNKNOWN, self.dense_input.rank().into()];
        self.indices.expect_shape("indices", &shape[..].into())
    }

    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (dense, indices) = (self.dense_input.data()?, integers(&self.indices)?);
        let positions =
            indices.chunks_exact(dense.rank()).map(|index| position(index, dense.shape()));
        let values = picked(dense, &positions.collect::<Result<Vec<_>>>()?)?;
        let shape = dense.shape().iter().map(|&size| size as i64).collect();
        Matrices::of(&Coo { indices, values: &values, shape })?.to_variant()
    }
}

host_op! {
    /// A sparse matrix as a dense tensor.
    Pure "tf.CSRSparseMatrixToDense" CSRSparseMatrixToDense(sparse_input: Variant)
        { dtype "type": DType => derived::element } -> dense_output
}

impl HostRules for CSRSparseMatrixToDense {
    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(self.dtype))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let input = Matrices::read(&self.sparse_input, Some(self.dtype))?;
        let (mut sources, zero) = (repeated(&input.shape, None)?, zeros(self.dtype, &[])?);
        for (entry, [matrix, row, column]) in input.places.iter().enumerate() {
            sources[(matrix * input.shape[1] + row) * input.shape[2] + column] = Some(entry);
        }
        let mut dense = Collector::new(self.dtype, input.visible(&input.shape))?;
        for source in sources {
            match source {
                Some(entry) => dense.push(&input.values, entry..entry + 1)?,
                None => dense.push(&zero, 0..1)?,
            }
        }
        dense.finish()
    }
}

host_op! {
    /// A sparse matrix as a sparse tensor.
    Pure "tf.CSRSparseMatrixToSparseTensor" CSRSparseMatrixToSparseTensor(sparse_matrix: Variant)
        { dtype "type": DType => |op| derived::element_of(op, 1) } -> indices, values, dense_shape
}

impl HostRules for CSRSparseMatrixToSparseTensor {
    fn infer(&self) -> Result<[Type; 3]> {
        Ok(coo::types(Dim::UNKNOWN, Dim::UNKNOWN, self.dtype))
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        Matrices::read(&self.sparse_matrix, Some(self.dtype))?.to_sparse()
    }
}

host_op! {
    /// For the matrix `index` of a batch: where each row starts, the columns and the values.
    Pure "tf.CSRSparseMatrixComponents" CSRSparseMatrixComponents(csr_sparse_matrix: Variant, index: Index)
        { dtype "type": DType => |op| derived::element_of(op, 2) } -> row_ptrs, col_inds, values
}

impl HostRules for CSRSparseMatrixComponents {
    fn verify(&self) -> Result<()> {
        self.index.expect_rank("index", 0)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        Ok([DType::I32, DType::I32, self.dtype].map(any_vector))
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let input = Matrices::read(&self.csr_sparse_matrix, Some(self.dtype))?;
        let matrix = position(&[integer("index", &self.index)?], &input.shape[..1])?;
        let entries = input.entries_at(&[matrix]);
        let places = &input.places[entries.clone()];
        let mut starts = repeated(&[input.shape[1].saturating_add(1)], 0)?;
        for (row, start) in starts.iter_mut().enumerate() {
            *start = places.partition_point(|place| place[1] < row);
        }
        let columns: Vec<usize> = places.iter().map(|place| place[2]).collect();
        let values = rows(&input.values, entries)?;
        Ok([exact_indices(DType::I32, &starts)?, exact_indices(DType::I32, &columns)?, values])
    }
}

host_op! {
    /// The number of entries in each matrix.
    Pure "tf.SparseMatrixNNZ" SparseMatrixNNZ(sparse_matrix: Variant) -> nnz
}

impl HostRules for SparseMatrixNNZ {
    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(DType::I32))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let input = Matrices::read(&self.sparse_matrix, None)?;
        let mut counts = repeated(&input.shape[..1], 0_i32)?;
        input.places.iter().for_each(|place| counts[place[0]] += 1);
        Ok(Tensor::from_vec(input.visible(&input.shape[..1]), counts)?)
    }
}

host_op! {
    /// Each matrix transposed, and with `conjugate` conjugated too.
    Pure "tf.SparseMatrixTranspose" SparseMatrixTranspose(input: Variant)
        { conjugate: bool = false, dtype "type": DType } -> output
}

impl HostRules for SparseMatrixTranspose {
    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        Matrices::read(&self.input, Some(self.dtype))?.turned(true, self.conjugate)?.to_variant()
    }
}
