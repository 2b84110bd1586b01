//! Gaussian elimination, with LAPACK's choice of pivots and its results for singular matrices.

use tenfold_ir::{Result, ensure};
use tenfold_linalg::{Matrix, Number, real};

use super::outputs::{Output, by_rows, integers, output, status};
use super::{Call, is_lower, order_of};

/// Factors `a` in place. Gives the row that each step swapped in, and the first step, counted
/// from 1, whose pivot was zero. The pivot is the element of the largest `magnitude`.
pub fn factor_lu<T: Number>(a: &mut Matrix<T>, magnitude: fn(T) -> f64) -> (Vec<usize>, usize) {
    let (rows, mut pivots, mut first_zero) = (a.rows, Vec::new(), None);
    for step in 0..rows.min(a.columns) {
        let size = |row: usize| magnitude(a[(row, step)]);
        let pivot =
            (step..rows).fold(step, |best, row| if size(row) > size(best) { row } else { best });
        pivots.push(pivot);
        if size(pivot) == 0.0 {
            first_zero.get_or_insert(step + 1);
            continue;
        }
        a.elements.chunks_mut(rows).for_each(|column| column.swap(step, pivot));
        let (done, rest) = a.elements.split_at_mut((step + 1) * rows);
        let (diagonal, factors) = (done[step * rows + step], &mut done[step * rows + step + 1..]);
        factors.iter_mut().for_each(|factor| *factor = *factor / diagonal);
        for column in rest.chunks_mut(rows) {
            let top = column[step];
            column[step + 1..]
                .iter_mut()
                .zip(&*factors)
                .for_each(|(x, &factor)| *x = *x - factor * top);
        }
    }
    (pivots, first_zero.unwrap_or(0))
}

/// `getrf`
pub fn lu<T: Number>(_: &Call, [mut a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    let (pivots, first_zero) = factor_lu(&mut a, |x| x.l1_norm());
    Ok(vec![by_rows(&a), integers(pivots.into_iter().map(|row| row + 1)), status(first_zero)])
}

/// XLA's form, which counts from 0 and also gives the order of the rows.
pub fn lu_with_permutation<T: Number>(_: &Call, [mut a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    let (pivots, _) = factor_lu(&mut a, |x| x.l1_norm());
    let mut order: Vec<usize> = (0..a.rows).collect();
    pivots.iter().enumerate().for_each(|(step, &row)| order.swap(step, row));
    Ok(vec![by_rows(&a), integers(pivots), integers(order)])
}

/// Factors the lower triangle of a square matrix in place. Gives the step at which it turned out
/// not to be positive definite, if it did.
pub fn factor_cholesky<T: Number>(a: &mut Matrix<T>) -> Option<usize> {
    let n = a.rows;
    (0..n).find(|&step| {
        let (done, rest) = a.elements.split_at_mut(step * n);
        let column = &mut rest[step..n];
        for earlier in done.chunks(n) {
            let scale = earlier[step].conj();
            column.iter_mut().zip(&earlier[step..]).for_each(|(x, &l)| *x = *x - l * scale);
        }
        let root = column[0].re().sqrt();
        column.iter_mut().for_each(|x| *x = *x / real(root));
        column[0] = real(root);
        root.is_nan() || root == 0.0
    })
}

/// `potrf`, which leaves the other triangle as it is.
pub fn cholesky<T: Number>(call: &Call, [a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    let is_lower = order_of(&a).and(is_lower(call))?;
    let mut a = if is_lower { a } else { a.adjoint() };
    let failed = factor_cholesky(&mut a);
    let a = if is_lower { a } else { a.adjoint() };
    Ok(vec![by_rows(&a), status(failed.map_or(0, |step| step + 1))])
}

/// Each diagonal has a place for every row; the first of the lower one is unused.
pub struct TridiagonalSystem<T> {
    pub lower: Vec<T>,
    pub diagonal: Vec<T>,
    pub upper: Vec<T>,
}

impl<T: Number> TridiagonalSystem<T> {
    /// Makes the system upper triangular, and changes its right-hand sides to match.
    pub fn eliminate(&mut self, b: &mut Matrix<T>) {
        let (TridiagonalSystem { lower, diagonal, upper }, n) = (self, b.rows);
        // A swap of rows fills a second upper diagonal, which takes the place of the lower one.
        for row in 1..n {
            let (above, below) = (row - 1, std::mem::take(&mut lower[row]));
            let swaps = diagonal[above].l1_norm() < below.l1_norm();
            let factor = if swaps { diagonal[above] / below } else { below / diagonal[above] };
            if swaps {
                diagonal[above] = below;
                std::mem::swap(&mut upper[above], &mut diagonal[row]);
                if row + 1 < n {
                    (lower[row], upper[row]) = (upper[row], -factor * upper[row]);
                }
            } else if below == T::default() {
                continue;
            }
            diagonal[row] = diagonal[row] - factor * upper[above];
            for column in b.elements.chunks_mut(n) {
                column.swap(above, if swaps { row } else { above });
                column[row] = column[row] - factor * column[above];
            }
        }
    }

    /// Solves a system that has been made upper triangular.
    pub fn substitute(&self, b: &mut Matrix<T>) {
        let (TridiagonalSystem { lower, diagonal, upper }, n) = (self, b.rows);
        for column in b.elements.chunks_mut(n.max(1)) {
            for row in (0..n).rev() {
                let next = column.get(row + 1).map_or(T::default(), |&x| upper[row] * x);
                let second = column.get(row + 2).map_or(T::default(), |&x| lower[row + 1] * x);
                column[row] = (column[row] - next - second) / diagonal[row];
            }
        }
    }
}

/// `gtsv`
pub fn tridiagonal_solve<T: Number>(_: &Call, inputs: [Matrix<T>; 4]) -> Result<Vec<Output>> {
    let [lower, diagonal, upper, mut b] = inputs;
    let (lower, diagonal, upper, n) = (lower.elements, diagonal.elements, upper.elements, b.rows);
    ensure!(
        [&lower, &diagonal, &upper].iter().all(|band| band.len() == n),
        "needs diagonals of length {n}"
    );
    let mut system = TridiagonalSystem { lower, diagonal, upper };
    system.eliminate(&mut b);
    system.substitute(&mut b);
    let TridiagonalSystem { lower, diagonal, upper } = system;
    let singular = diagonal.iter().position(|&x| x == T::default()).map_or(0, |row| row + 1);
    Ok(vec![output(lower), output(diagonal), output(upper), by_rows(&b), status(singular)])
}
