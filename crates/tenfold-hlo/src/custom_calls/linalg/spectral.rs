//! Eigenvalues and singular values. Vectors are unique only up to their sign or phase, which may
//! differ from LAPACK's.

use num_complex::Complex64;
use tenfold_ir::Result;
use tenfold_linalg::{Matrix, Spectral, norm};
use tenfold_tensor::limits::check_allocation;

use super::outputs::{Output, by_rows, output, status};
use super::{Call, is_lower, letter, order_of};

/// Adds the status. After a failure the program replaces the other results with NaN.
fn with_status(call: &Call, outputs: Option<Vec<Output>>) -> Result<Vec<Output>> {
    let status = status(outputs.is_none().into());
    let unset = || vec![Output::new(); call.results.len().saturating_sub(1)];
    Ok(outputs.unwrap_or_else(unset).into_iter().chain([status]).collect())
}

fn vectors_and_values<T: Spectral>(a: &Matrix<T>, from_lower: bool) -> Option<Vec<Output>> {
    let a = Some(a.hermitian(from_lower)).filter(Matrix::is_finite)?;
    let (values, vectors) = T::hermitian_eigen(&a)?;
    Some(vec![by_rows(&vectors), output(values)])
}

/// `syevd`
pub fn hermitian_eigen<T: Spectral>(call: &Call, [a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    order_of(&a)?;
    with_status(call, vectors_and_values(&a, is_lower(call)?))
}

/// XLA's form, whose options are a list that starts with 1 for the lower triangle.
pub fn xla_eigen<T: Spectral>(call: &Call, [a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    let n = order_of(&a)?;
    let options = call.attributes.get("backend_config").and_then(|options| options.as_str());
    let found = vectors_and_values(&a, !options.is_some_and(|options| options.starts_with('0')));
    Ok(found.unwrap_or_else(|| [n * n, n].map(|count| output(vec![f64::NAN; count])).into()))
}

/// `gesdd`
pub fn singular_values<T: Spectral>(call: &Call, [a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    let mode = letter(call, "mode")?;
    if mode == 'A' {
        check_allocation(a.rows.max(a.columns).saturating_pow(2), size_of::<T>())?;
    }
    let wanted = |vectors: Matrix<T>| if mode == 'N' { Output::new() } else { by_rows(&vectors) };
    let outputs = |(values, [left, right]): (Vec<T>, [Matrix<T>; 2])| {
        vec![Output::new(), output(values), wanted(left), wanted(right.adjoint())]
    };
    with_status(call, a.is_finite().then(|| T::svd(&a, mode == 'A')).flatten().map(outputs))
}

/// `geev`. A real matrix gives the two parts of its eigenvalues separately.
pub fn general_eigen<T: Spectral>(call: &Call, [a]: [Matrix<T>; 1]) -> Result<Vec<Output>> {
    order_of(&a)?;
    let (has_left, has_right) =
        (letter(call, "compute_left")? == 'V', letter(call, "compute_right")? == 'V');
    let is_complex = call.operands[0].dtype()?.is_complex();
    let solve = || {
        let (values, right) = a.is_finite().then(|| T::eigen(&a))??;
        let left =
            if has_left { normalized(left_eigenvectors(&a, &values)?) } else { Output::new() };
        let mut outputs = match is_complex {
            true => vec![values],
            false => vec![output(values.iter().map(|z| z.re)), output(values.iter().map(|z| z.im))],
        };
        outputs.extend([left, if has_right { normalized(right) } else { Output::new() }]);
        Some(outputs)
    };
    with_status(call, solve())
}

/// The right eigenvectors of the adjoint, in the order of `values`.
fn left_eigenvectors<T: Spectral>(
    a: &Matrix<T>,
    values: &[Complex64],
) -> Option<Matrix<Complex64>> {
    let (conjugates, vectors) = T::eigen(&a.adjoint())?;
    let mut unused: Vec<usize> = (0..values.len()).collect();
    let mut order = Vec::new();
    for value in values {
        let distance = |&at: &usize| (conjugates[unused[at]].conj() - value).norm();
        let nearest = (0..unused.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        order.push(unused.remove(nearest));
    }
    Some(Matrix::from_fn(a.rows, a.columns, |i, j| vectors[(i, order[j])]))
}

/// Gives each column length 1, and makes its largest element real.
fn normalized(mut vectors: Matrix<Complex64>) -> Output {
    for index in 0..vectors.columns {
        let column = vectors.column_mut(index);
        let largest =
            column.iter().copied().max_by(|a, b| a.norm().total_cmp(&b.norm())).unwrap_or_default();
        let scale = largest.conj() / (largest.norm() * norm(column));
        column.iter_mut().for_each(|element| *element *= scale);
    }
    by_rows(&vectors)
}
