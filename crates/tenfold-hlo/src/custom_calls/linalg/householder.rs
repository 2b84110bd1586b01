//! Factorisations by reflections. Programs read the reflectors themselves, so these are stored
//! exactly as LAPACK stores them: `H = I - tau v v*`, with `v` below a 1 that is left out.

use tenfold_ir::{Result, ensure};
use tenfold_linalg::{Matrix, Number, norm, real};

use super::outputs::{Output, by_rows, integers, output, status};
use super::{Call, is_lower, order_of};

/// A reflection of the rows from `start` on.
struct Reflector<T> {
    start: usize,
    vector: Vec<T>,
    tau: T,
}

impl<T: Number> Reflector<T> {
    /// The one that is stored in a column of `a`, below row `start`.
    fn stored(a: &Matrix<T>, start: usize, column: usize, tau: T) -> Reflector<T> {
        let mut vector = a.column(column)[start..].to_vec();
        vector[0] = real(1.0);
        Reflector { start, vector, tau }
    }

    /// Makes the one whose adjoint clears a column of `a` below row `start`, and stores it there.
    fn clear(a: &mut Matrix<T>, start: usize, column: usize) -> Reflector<T> {
        let part = &mut a.column_mut(column)[start..];
        let (head, mut tau) = (part[0], T::default());
        if norm(&part[1..]) != 0.0 || head.im() != 0.0 {
            let new_head: T = real(-norm(part).copysign(head.re()));
            tau = (new_head - head) / new_head;
            part.iter_mut().for_each(|x| *x = *x / (head - new_head));
            part[0] = new_head;
        }
        Reflector::stored(a, start, column, tau)
    }

    fn adjoint(self) -> Reflector<T> {
        Reflector { tau: self.tau.conj(), ..self }
    }

    /// Multiplies the columns of `a` from `first` on, from the left.
    fn reflect_columns(&self, a: &mut Matrix<T>, first: usize) {
        for column in first..a.columns {
            let part = &mut a.column_mut(column)[self.start..];
            let pairs = self.vector.iter().zip(&*part);
            let scale = self.tau * pairs.fold(T::default(), |sum, (v, &x)| sum + v.conj() * x);
            part.iter_mut().zip(&self.vector).for_each(|(x, &v)| *x = *x - scale * v);
        }
    }

    /// Multiplies `a` from the right.
    fn reflect_rows(&self, a: &mut Matrix<T>) {
        let mut product = vec![T::default(); a.rows];
        for (column, &v) in (self.start..).zip(&self.vector) {
            product.iter_mut().zip(a.column(column)).for_each(|(sum, &x)| *sum = *sum + x * v);
        }
        for (column, v) in (self.start..).zip(&self.vector) {
            let scale = self.tau * v.conj();
            a.column_mut(column).iter_mut().zip(&product).for_each(|(x, &p)| *x = *x - p * scale);
        }
    }
}

/// Factors `a` in place. Before each step, `pivot` may swap columns.
fn factor<T: Number>(a: &mut Matrix<T>, mut pivot: impl FnMut(&mut Matrix<T>, usize)) -> Output {
    output((0..a.rows.min(a.columns)).map(|step| {
        pivot(a, step);
        let reflector = Reflector::clear(a, step, step).adjoint();
        reflector.reflect_columns(a, step + 1);
        reflector.tau.conj()
    }))
}

/// The orthonormal factor with `inner` columns, and the triangular one with as many rows.
pub fn factor_qr<T: Number>(mut a: Matrix<T>, inner: usize) -> [Matrix<T>; 2] {
    let steps = 0..a.rows.min(a.columns);
    let step = |step: usize| {
        let reflector = Reflector::clear(&mut a, step, step).adjoint();
        reflector.reflect_columns(&mut a, step + 1);
        reflector.adjoint()
    };
    let reflectors: Vec<Reflector<T>> = steps.map(step).collect();
    let mut q = Matrix::from_fn(a.rows, inner, |i, j| real(f64::from(i == j)));
    reflectors
        .iter()
        .rev()
        .for_each(|reflector| reflector.reflect_columns(&mut q, reflector.start));
    [q, Matrix::from_fn(inner, a.columns, |i, j| if i <= j { a[(i, j)] } else { T::default() })]
}

/// `geqrf`
pub fn qr<T: Number>(_: &Call, [mut a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    let taus = factor(&mut a, |_, _| {});
    Ok(vec![by_rows(&a), taus])
}

/// `geqp3`: the marked columns come first, and then at each step the longest.
pub fn pivoted_qr<T: Number>(_: &Call, [a, marks]: [Matrix<T>; 2]) -> Result<Vec<Output>> {
    ensure!(marks.elements.len() == a.columns, "needs a mark for each column");
    let (mut order, free): (Vec<usize>, Vec<usize>) =
        (0..a.columns).partition(|&column| marks.elements[column] != T::default());
    let marked = order.len();
    order.extend(free);
    let mut a = Matrix::from_fn(a.rows, a.columns, |i, j| a[(i, order[j])]);
    let taus = factor(&mut a, |a, step| {
        let lengths =
            (step..a.columns).rev().map(|column| (norm(&a.column(column)[step..]), column));
        let longest = lengths.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| step >= marked);
        if let Some((_, column)) = longest {
            order.swap(step, column);
            (0..a.rows).for_each(|row| a.elements.swap(step * a.rows + row, column * a.rows + row));
        }
    });
    Ok(vec![by_rows(&a), integers(order.into_iter().map(|column| column + 1)), taus])
}

fn stored_reflectors<T: Number>(a: &Matrix<T>, taus: &Matrix<T>) -> Result<Vec<Reflector<T>>> {
    let (count, most) = (taus.elements.len(), a.rows.min(a.columns));
    ensure!(count <= most, "has {count} reflectors, but room for {most}");
    Ok((0..count).map(|step| Reflector::stored(a, step, step, taus.elements[step])).collect())
}

/// `orgqr`: the first columns of the product of the reflectors.
pub fn product<T: Number>(_: &Call, [a, taus]: [Matrix<T>; 2]) -> Result<Vec<Output>> {
    let mut q = Matrix::from_fn(a.rows, a.columns, |i, j| real(f64::from(i == j)));
    for reflector in stored_reflectors(&a, &taus)?.iter().rev() {
        reflector.reflect_columns(&mut q, reflector.start);
    }
    Ok(vec![by_rows(&q)])
}

/// `ormqr`: `c` times the product of the reflectors or its adjoint, on either side.
pub fn multiply<T: Number>(call: &Call, [a, taus, c]: [Matrix<T>; 3]) -> Result<Vec<Output>> {
    let (is_left, is_adjoint): (bool, bool) = (call.option("left")?, call.option("transpose")?);
    let mut c = if is_left { c } else { c.adjoint() };
    ensure!(c.rows == a.rows, "needs a matrix of order {}, but got {}", a.rows, c.rows);
    let reflectors = stored_reflectors(&a, &taus)?.into_iter();
    if is_adjoint == is_left {
        reflectors.for_each(|reflector| reflector.adjoint().reflect_columns(&mut c, 0));
    } else {
        reflectors.rev().for_each(|reflector| reflector.reflect_columns(&mut c, 0));
    }
    Ok(vec![if is_left { by_rows(&c) } else { by_rows(&c.adjoint()) }])
}

/// Clears a square matrix below its first subdiagonal, by reflections on both sides.
fn reduce<T: Number>(a: &mut Matrix<T>) -> Vec<T> {
    let steps = a.rows.saturating_sub(1);
    let step = |column: usize| {
        let reflector = Reflector::clear(a, column + 1, column);
        reflector.reflect_rows(a);
        let reflector = reflector.adjoint();
        reflector.reflect_columns(a, column + 1);
        reflector.tau.conj()
    };
    (0..steps).map(step).collect()
}

/// `gehrd`
pub fn hessenberg<T: Number>(call: &Call, [mut a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    let range: (usize, usize) = (call.option("low")?, call.option("high")?);
    ensure!(range == (1, order_of(&a)?), "can reduce only the whole matrix, not rows {range:?}");
    let taus = reduce(&mut a);
    Ok(vec![by_rows(&a), output(taus), status(0)])
}

/// `sytrd`. The upper form is the lower one with every index counted from the end.
pub fn tridiagonal<T: Number>(call: &Call, [a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    let (n, is_lower) = (order_of(&a)?, is_lower(call)?);
    let oriented = |mut values: Vec<T>| {
        if !is_lower {
            values.reverse();
        }
        values
    };
    let a = Matrix { elements: oriented(a.elements), ..a };
    let mut reduced = a.hermitian(true);
    let taus = reduce(&mut reduced);
    let band = |offset: usize| {
        oriented((offset..n).map(|i| real(reduced[(i, i - offset)].re())).collect())
    };
    let stored = Matrix::from_fn(n, n, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Less => a[(i, j)],
        std::cmp::Ordering::Equal => real(reduced[(i, i)].re()),
        std::cmp::Ordering::Greater => reduced[(i, j)],
    });
    let stored = Matrix { elements: oriented(stored.elements), ..stored };
    Ok(vec![by_rows(&stored), output(band(0)), output(band(1)), output(oriented(taus)), status(0)])
}
