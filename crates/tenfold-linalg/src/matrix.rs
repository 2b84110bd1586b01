//! Dense matrices of `f64` or `Complex64`.

use std::ops::{Index, IndexMut};

use num_complex::{Complex64, ComplexFloat};

/// `f64` or `Complex64`.
pub trait Number:
    ComplexFloat<Real = f64> + Default + Into<Complex64> + From<f64> + 'static
{
    /// A real number takes the real part.
    fn from_complex(value: Complex64) -> Self;
}

impl Number for f64 {
    fn from_complex(value: Complex64) -> f64 {
        value.re
    }
}

impl Number for Complex64 {
    fn from_complex(value: Complex64) -> Complex64 {
        value
    }
}

/// Stored column by column. A vector is one column.
#[derive(Clone)]
pub struct Matrix<T> {
    pub rows: usize,
    pub columns: usize,
    pub elements: Vec<T>,
}

impl<T: Number> Matrix<T> {
    pub fn from_fn(rows: usize, columns: usize, element: impl Fn(usize, usize) -> T) -> Matrix<T> {
        let elements = (0..rows * columns).map(|at| element(at % rows, at / rows)).collect();
        Matrix { rows, columns, elements }
    }

    pub fn column(&self, index: usize) -> &[T] {
        &self.elements[index * self.rows..][..self.rows]
    }

    pub fn column_mut(&mut self, index: usize) -> &mut [T] {
        &mut self.elements[index * self.rows..][..self.rows]
    }

    pub fn adjoint(&self) -> Matrix<T> {
        Matrix::from_fn(self.columns, self.rows, |i, j| self[(j, i)].conj())
    }

    /// The Hermitian matrix that one triangle of this square one describes.
    pub fn hermitian(&self, from_lower: bool) -> Matrix<T> {
        Matrix::from_fn(self.rows, self.columns, |i, j| match () {
            _ if i == j => real(self[(i, i)].re()),
            _ if (i > j) == from_lower => self[(i, j)],
            _ => self[(j, i)].conj(),
        })
    }

    pub fn is_finite(&self) -> bool {
        self.elements.iter().all(|element| element.is_finite())
    }
}

impl<T> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    fn index(&self, (row, column): (usize, usize)) -> &T {
        &self.elements[column * self.rows + row]
    }
}

impl<T> IndexMut<(usize, usize)> for Matrix<T> {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        &mut self.elements[column * self.rows + row]
    }
}

/// A real number as either type.
pub fn real<T: Number>(value: f64) -> T {
    <T as From<f64>>::from(value)
}

/// The Euclidean length, without overflow on the way.
pub fn norm<T: Number>(vector: &[T]) -> f64 {
    let scale = vector.iter().map(|x| x.l1_norm()).fold(f64::MIN_POSITIVE, f64::max);
    let square = |x: &T| (x.re() / scale).powi(2) + (x.im() / scale).powi(2);
    scale * vector.iter().map(square).sum::<f64>().sqrt()
}
