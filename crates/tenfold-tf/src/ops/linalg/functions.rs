//! Functions of a square matrix. Roots and logarithms work on its triangular Schur form.

use tenfold_linalg::{Matrix, Number, norm, real};
use tenfold_tensor::Complex64;

use super::solvers::{identity, product, triangular};

type Complex = Matrix<Complex64>;

fn map<S: Number, T: Number>(a: &Matrix<S>, function: impl Fn(S) -> T) -> Matrix<T> {
    Matrix::from_fn(a.rows, a.columns, |i, j| function(a[(i, j)]))
}

/// `a + scale * b`.
fn add<T: Number>(a: &Matrix<T>, scale: f64, b: &Matrix<T>) -> Matrix<T> {
    Matrix::from_fn(a.rows, a.columns, |i, j| a[(i, j)] + b[(i, j)] * real(scale))
}

/// Halves the matrix until its Taylor series is short, and squares the sum as often.
pub fn exponential<T: Number>(a: &Matrix<T>) -> Matrix<T> {
    let halvings = (norm(&a.elements).log2().ceil() as i32).clamp(0, 1000);
    let (small, one) = (map(a, |x| x * real(0.5_f64.powi(halvings))), identity(a.rows));
    let sum = (1..=18)
        .rev()
        .fold(one.clone(), |rest, k| add(&one, 1.0 / f64::from(k), &product(&small, &rest)));
    (0..halvings).fold(sum, |power, _| product(&power, &power))
}

/// `epsilon` tells the imaginary parts that rounding leaves from those of a root that is not real.
pub fn square_root<T: Number>(a: &Matrix<T>, epsilon: f64) -> Matrix<T> {
    let root = through_schur(a, |t| triangular_root(&t));
    let kept: Matrix<T> = map(&root, T::from_complex);
    let lost = add(&root, -1.0, &map(&kept, Into::into));
    if norm(&lost.elements) <= epsilon.sqrt() * norm(&root.elements) {
        kept
    } else {
        map(a, |_| real(f64::NAN))
    }
}

/// Takes roots until the matrix is near the identity, where the series of `2 atanh` is short.
pub fn logarithm<T: Number>(a: &Matrix<T>) -> Matrix<T> {
    let log = through_schur(a, |mut t| {
        let (one, mut scale) = (identity(t.rows), 2.0);
        if (0..t.rows).any(|at| t[(at, at)] == Complex64::ZERO) {
            return map(&t, |_| real(f64::NAN));
        }
        while norm(&add(&t, -1.0, &one).elements) > 0.25 && scale < 1e300 {
            (t, scale) = (triangular_root(&t), scale * 2.0);
        }
        let z = triangular(&add(&t, 1.0, &one), false, add(&t, -1.0, &one));
        let (square, zero) = (product(&z, &z), add(&one, -1.0, &one));
        let sum = (0..10).rev().fold(zero, |rest, k| {
            add(&product(&square, &rest), scale / f64::from(2 * k + 1), &one)
        });
        product(&z, &sum)
    });
    map(&log, T::from_complex)
}

fn triangular_root(t: &Complex) -> Complex {
    let mut root = map(t, |_| Complex64::ZERO);
    for j in 0..t.rows {
        root[(j, j)] = t[(j, j)].sqrt();
        for i in (0..j).rev() {
            let rest = (i + 1..j).fold(t[(i, j)], |rest, k| rest - root[(i, k)] * root[(k, j)]);
            root[(i, j)] =
                if rest == Complex64::ZERO { rest } else { rest / (root[(i, i)] + root[(j, j)]) };
        }
    }
    root
}

/// `Q f(T) Q*`, where `a = Q T Q*`; NaN if there is no such form.
fn through_schur<T: Number>(a: &Matrix<T>, function: impl FnOnce(Complex) -> Complex) -> Complex {
    let mut form = Schur { t: map(a, Into::into), q: identity(a.rows) };
    if !a.is_finite() || !form.make_triangular() {
        return map(a, |_| real(f64::NAN));
    }
    product(&product(&form.q, &function(form.t)), &form.q.adjoint())
}

struct Schur {
    t: Complex,
    q: Complex,
}

impl Schur {
    /// Applies to rows and columns `at` and `at + 1` the rotation that turns `(x, y)` into `(r, 0)`.
    fn rotate(&mut self, at: usize, x: Complex64, y: Complex64) {
        if y == Complex64::ZERO {
            return;
        }
        let (t, length) = (&mut self.t, norm(&[x, y]));
        let (c, s) = (x / length, y / length);
        for j in 0..t.columns {
            let (above, below) = (t[(at, j)], t[(at + 1, j)]);
            (t[(at, j)], t[(at + 1, j)]) =
                (c.conj() * above + s.conj() * below, c * below - s * above);
        }
        for m in [t, &mut self.q] {
            for i in 0..m.rows {
                let (left, right) = (m[(i, at)], m[(i, at + 1)]);
                (m[(i, at)], m[(i, at + 1)]) =
                    (left * c + right * s, right * c.conj() - left * s.conj());
            }
        }
    }

    /// Clears the element below `(row, column)`, where `row > column`.
    fn clear_below(&mut self, row: usize, column: usize) {
        self.rotate(row, self.t[(row, column)], self.t[(row + 1, column)]);
        self.t[(row + 1, column)] = Complex64::ZERO;
    }

    /// The QR algorithm with Wilkinson's shifts, on the Hessenberg form. False if it does not converge.
    fn make_triangular(&mut self) -> bool {
        let n = self.t.rows;
        for column in 0..n {
            (column + 1..n - 1).rev().for_each(|row| self.clear_below(row, column));
        }
        let floor = f64::EPSILON * f64::EPSILON * norm(&self.t.elements);
        (1..n).rev().all(|last| {
            (1..=300).any(|sweep| {
                let t = &mut self.t;
                let is_negligible = |&row: &usize| {
                    t[(row, row - 1)].norm()
                        <= floor
                            + f64::EPSILON * (t[(row, row)].norm() + t[(row - 1, row - 1)].norm())
                };
                let first = (1..=last).rev().find(is_negligible).unwrap_or(0);
                if first > 0 {
                    t[(first, first - 1)] = Complex64::ZERO;
                }
                if first < last {
                    self.sweep(first, last, sweep % 10 == 0);
                }
                first == last
            })
        })
    }

    /// One step on the rows from `first` to `last`. An odd shift breaks a cycle.
    fn sweep(&mut self, first: usize, last: usize, is_odd: bool) {
        let t = &self.t;
        let (corner, below) = (t[(last, last)], t[(last, last - 1)]);
        let half = (t[(last - 1, last - 1)] - corner) / 2.0;
        let root = (half * half + below * t[(last - 1, last)]).sqrt();
        let nearer =
            if (half + root).norm() < (half - root).norm() { half + root } else { half - root };
        let shift = corner + if is_odd { Complex64::new(0.75, 0.5) * below.norm() } else { nearer };
        self.rotate(first, t[(first, first)] - shift, t[(first + 1, first)]);
        (first + 1..last).for_each(|row| self.clear_below(row, row - 1));
    }
}
