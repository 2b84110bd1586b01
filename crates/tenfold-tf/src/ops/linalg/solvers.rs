//! Systems of linear equations. Each takes its right-hand sides, and gives the solutions.

use tenfold_hlo::factorizations::{TridiagonalSystem, factor_cholesky, factor_lu};
use tenfold_ir::{Result, ensure};
use tenfold_linalg::{Matrix, Number, Spectral, real};

pub fn identity<T: Number>(order: usize) -> Matrix<T> {
    Matrix::from_fn(order, order, |i, j| real(f64::from(i == j)))
}

/// `target -= scale * source`.
fn subtract<T: Number>(target: &mut [T], scale: T, source: &[T]) {
    target.iter_mut().zip(source).for_each(|(x, &y)| *x = *x - scale * y);
}

pub fn product<T: Number>(a: &Matrix<T>, b: &Matrix<T>) -> Matrix<T> {
    let mut c = Matrix::from_fn(a.rows, b.columns, |_, _| T::default());
    for column in 0..b.columns {
        for inner in 0..a.columns {
            subtract(c.column_mut(column), -b[(inner, column)], a.column(inner));
        }
    }
    c
}

pub fn triangular<T: Number>(a: &Matrix<T>, is_lower: bool, mut b: Matrix<T>) -> Matrix<T> {
    let n = a.rows;
    for x in b.elements.chunks_mut(n.max(1)) {
        for step in (0..n).map(|step| if is_lower { step } else { n - 1 - step }) {
            let (value, rest) =
                (x[step] / a[(step, step)], if is_lower { step + 1..n } else { 0..step });
            x[step] = value;
            subtract(&mut x[rest.clone()], value, &a.column(step)[rest]);
        }
    }
    b
}

pub fn solve<T: Number>(mut a: Matrix<T>, mut b: Matrix<T>) -> Result<Matrix<T>> {
    let ((swaps, first_zero), n) = (factor_lu(&mut a, T::abs), a.rows);
    ensure!(first_zero == 0, "has a matrix that is not invertible");
    for x in b.elements.chunks_mut(n.max(1)) {
        swaps.iter().enumerate().for_each(|(step, &row)| x.swap(step, row));
        for step in 0..n {
            let value = x[step];
            subtract(&mut x[step + 1..], value, &a.column(step)[step + 1..]);
        }
    }
    Ok(triangular(&a, false, b))
}

/// The sign of the determinant, and the logarithm of its magnitude.
pub fn log_determinant<T: Number>(mut a: Matrix<T>) -> (T, f64) {
    let (swaps, first_zero) = factor_lu(&mut a, T::abs);
    if first_zero != 0 {
        return (T::default(), f64::NEG_INFINITY);
    }
    swaps.iter().enumerate().fold((real(1.0), 0.0), |(sign, log): (T, f64), (step, &row)| {
        let pivot = if row == step { a[(step, step)] } else { -a[(step, step)] };
        (sign * pivot / real(pivot.abs()), log + pivot.abs().ln())
    })
}

/// Each row of `bands` is a diagonal, and each column holds the elements of one row.
pub fn banded<T: Number>(
    bands: &Matrix<T>,
    is_lower: bool,
    adjoint: bool,
    mut b: Matrix<T>,
) -> Matrix<T> {
    let (width, n) = (bands.rows - 1, bands.columns);
    let stored = |i: usize, j: usize| bands[(if is_lower { i - j } else { width + i - j }, i)];
    let element = |i: usize, j: usize| if adjoint { stored(j, i).conj() } else { stored(i, j) };
    let forwards = is_lower != adjoint;
    for x in b.elements.chunks_mut(n) {
        for i in (0..n).map(|step| if forwards { step } else { n - 1 - step }) {
            let known =
                if forwards { i.saturating_sub(width)..i } else { i + 1..n.min(i + width + 1) };
            x[i] = known.fold(x[i], |rest, j| rest - element(i, j) * x[j]) / element(i, i);
        }
    }
    b
}

/// With a `perturbation`, no pivot is smaller than that part of the largest element.
pub fn tridiagonal<T: Number>(
    bands: &Matrix<T>,
    mut b: Matrix<T>,
    perturbation: Option<f64>,
) -> Matrix<T> {
    let [upper, diagonal, lower] =
        [0, 1, 2].map(|band| (0..bands.columns).map(|at| bands[(band, at)]).collect::<Vec<T>>());
    let used = diagonal.iter().chain(&lower[1..]).chain(&upper[..upper.len() - 1]);
    let least = perturbation.map(|part| part * used.map(|x| x.abs()).fold(part, f64::max));
    let mut system = TridiagonalSystem { lower, diagonal, upper };
    system.eliminate(&mut b);
    for pivot in system.diagonal.iter_mut().filter(|pivot| pivot.abs() <= least.unwrap_or(0.0)) {
        let Some(least) = least else {
            return Matrix::from_fn(b.rows, b.columns, |_, _| real(f64::NAN));
        };
        *pivot = real(least.copysign(pivot.re()));
    }
    system.substitute(&mut b);
    b
}

pub fn normal_equations<T: Number>(
    a: &Matrix<T>,
    b: &Matrix<T>,
    regularizer: f64,
) -> Result<Matrix<T>> {
    let (adjoint, is_tall) = (a.adjoint(), a.rows >= a.columns);
    let mut gram = if is_tall { product(&adjoint, a) } else { product(a, &adjoint) };
    (0..gram.rows).for_each(|at| gram[(at, at)] = gram[(at, at)] + real(regularizer));
    ensure!(
        factor_cholesky(&mut gram).is_none(),
        "has a matrix without full rank, which needs a regularizer or 'fast' off"
    );
    let divided = |b: Matrix<T>| triangular(&gram.adjoint(), false, triangular(&gram, true, b));
    Ok(if is_tall { divided(product(&adjoint, b)) } else { product(&adjoint, &divided(b.clone())) })
}

/// Singular values that are lost in rounding errors of `epsilon` count as zeros.
pub fn pseudo_solve<T: Spectral>(a: &Matrix<T>, b: &Matrix<T>, epsilon: f64) -> Matrix<T> {
    let everywhere = |value: f64| Matrix::from_fn(a.columns, b.columns, |_, _| real(value));
    if a.rows == 0 {
        return everywhere(0.0);
    }
    let Some((values, [u, v])) = a.is_finite().then(|| T::svd(a, false)).flatten() else {
        return everywhere(f64::NAN);
    };
    let (noise, parts) =
        (values[0].abs() * epsilon * values.len() as f64, product(&u.adjoint(), b));
    let scaled = |i: usize, j: usize| {
        if values[i].abs() > noise { parts[(i, j)] / values[i] } else { T::default() }
    };
    product(&v, &Matrix::from_fn(parts.rows, parts.columns, scaled))
}
