//! Eigenvalues and singular values, through `faer`.
//!
//! `faer` is generic, and slow to compile. Here it is instantiated once, so that a change to
//! another crate does not compile it again.

use faer::traits::ComplexField;
use faer::{MatRef, Side};
use num_complex::Complex64;

use crate::{Matrix, Number};

/// The decompositions of a matrix of finite numbers; `None` if one does not converge.
pub trait Spectral: Number {
    /// The eigenvalues, ascending, and the eigenvectors of a Hermitian matrix.
    fn hermitian_eigen(a: &Matrix<Self>) -> Option<(Vec<Self>, Matrix<Self>)>;

    /// The eigenvalues and right eigenvectors of a square matrix.
    fn eigen(a: &Matrix<Self>) -> Option<(Vec<Complex64>, Matrix<Complex64>)>;

    /// The singular values, descending, and the left and right singular vectors: whole bases if
    /// `is_full`, or else one vector for each value.
    fn svd(a: &Matrix<Self>, is_full: bool) -> Option<(Vec<Self>, [Matrix<Self>; 2])>;
}

macro_rules! spectral {
    ($($number:ty),*) => {
        $(impl Spectral for $number {
            fn hermitian_eigen(a: &Matrix<Self>) -> Option<(Vec<Self>, Matrix<Self>)> {
                let found = view(a).self_adjoint_eigen(Side::Lower).ok()?;
                Some((found.S().column_vector().iter().copied().collect(), owned(found.U())))
            }

            fn eigen(a: &Matrix<Self>) -> Option<(Vec<Complex64>, Matrix<Complex64>)> {
                let found = view(a).eigen().ok()?;
                Some((found.S().column_vector().iter().copied().collect(), owned(found.U())))
            }

            fn svd(a: &Matrix<Self>, is_full: bool) -> Option<(Vec<Self>, [Matrix<Self>; 2])> {
                let found = if is_full { view(a).svd() } else { view(a).thin_svd() }.ok()?;
                let values = found.S().column_vector().iter().copied().collect();
                Some((values, [owned(found.U()), owned(found.V())]))
            }
        })*
    };
}

spectral!(f64, Complex64);

fn view<T: ComplexField>(a: &Matrix<T>) -> MatRef<'_, T> {
    MatRef::from_column_major_slice(&a.elements, a.rows, a.columns)
}

fn owned<T: Copy>(a: MatRef<T>) -> Matrix<T> {
    let elements = a.col_iter().flat_map(|column| column.iter().copied()).collect();
    Matrix { rows: a.nrows(), columns: a.ncols(), elements }
}
