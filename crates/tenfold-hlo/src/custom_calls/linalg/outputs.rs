//! The results of a routine for one matrix of a batch.

use num_complex::Complex64;
use tenfold_linalg::{Matrix, Number};

/// One result, row by row. If it is empty, it was not asked for.
pub type Output = Vec<Complex64>;

pub fn output<T: Number>(values: impl IntoIterator<Item = T>) -> Output {
    values.into_iter().map(Into::into).collect()
}

pub fn by_rows<T: Number>(a: &Matrix<T>) -> Output {
    output((0..a.elements.len()).map(|at| a[(at / a.columns, at % a.columns)]))
}

pub fn integers(values: impl IntoIterator<Item = usize>) -> Output {
    output(values.into_iter().map(|value| value as f64))
}

/// LAPACK's status: zero for success.
pub fn status(code: usize) -> Output {
    integers([code])
}
