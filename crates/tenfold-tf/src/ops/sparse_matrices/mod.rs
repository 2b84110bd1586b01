//! The ops on what TensorFlow calls a CSR sparse matrix: a variant that holds a matrix, or a batch
//! of them.

mod conversion;
mod factoring;
mod matrix;
mod products;

pub use conversion::*;
pub use factoring::*;
pub use products::*;

tenfold_ir::family![
    CSRSparseMatrixComponents,
    CSRSparseMatrixToDense,
    CSRSparseMatrixToSparseTensor,
    DenseToCSRSparseMatrix,
    SparseMatrixMatMul,
    SparseMatrixNNZ,
    SparseMatrixOrderingAMD,
    SparseMatrixSparseCholesky,
    SparseMatrixSparseMatMul,
    SparseMatrixTranspose,
    SparseTensorToCSRSparseMatrix,
];
