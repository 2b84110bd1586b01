//! The LAPACK routines that JAX calls on the CPU, and XLA's own forms of some of them. They compute
//! in double precision, one matrix of a batch at a time.

mod elimination;
mod householder;
mod outputs;
mod spectral;

/// Dense factorisations, for the dialects above this one.
pub mod factorizations {
    pub use super::elimination::{TridiagonalSystem, factor_cholesky, factor_lu};
    pub use super::householder::factor_qr;
}

use num_complex::Complex64;
use outputs::Output;
use tenfold_ir::{Result, Scalar, Tensor, Type, ensure, error};
use tenfold_linalg::{Matrix, Number};
use tenfold_tensor::limits::check_allocation;

use super::{Call, Handler, lowerings};

/// The handler for a routine that is written once for real and complex numbers. `$rank` axes of
/// its first operand are not those of the batch.
macro_rules! routine {
    ($module:ident::$routine:ident) => {
        routine!($module::$routine, 2)
    };
    ($module:ident::$routine:ident, $rank:literal) => {
        Handler::Compute(|call, operands| {
            match operands.first().is_some_and(|x| x.dtype().is_complex()) {
                true => batched(call, operands, $rank, $module::$routine::<Complex64>),
                false => batched(call, operands, $rank, $module::$routine::<f64>),
            }
        })
    };
}

pub fn handler(target: &str) -> Option<Handler> {
    let lapack = target.strip_prefix("lapack_").and_then(|name| name.strip_suffix("_ffi"));
    let lapack = lapack.and_then(|name| name.strip_prefix(['s', 'd', 'c', 'z']));
    Some(match (lapack, target) {
        (Some("potrf"), _) => routine!(elimination::cholesky),
        (Some("getrf"), _) => routine!(elimination::lu),
        (_, "LuDecomposition") => routine!(elimination::lu_with_permutation),
        (Some("gtsv"), _) => routine!(elimination::tridiagonal_solve, 1),
        (Some("geqrf"), _) | (_, "Qr") => routine!(householder::qr),
        (Some("geqp3"), _) => routine!(householder::pivoted_qr),
        (Some("orgqr" | "ungqr"), _) | (_, "ProductOfElementaryHouseholderReflectors") => {
            routine!(householder::product)
        }
        (Some("ormqr" | "unmqr"), _) => routine!(householder::multiply),
        (Some("gehrd"), _) => routine!(householder::hessenberg),
        (Some("sytrd" | "hetrd"), _) => routine!(householder::tridiagonal),
        (Some("syevd" | "heevd"), _) => routine!(spectral::hermitian_eigen),
        (_, "Eigh") => routine!(spectral::xla_eigen),
        (Some("gesdd" | "gesvd"), _) => routine!(spectral::singular_values),
        (Some("geev"), _) => routine!(spectral::general_eigen),
        (Some("trsm"), _) => Handler::Lower(lowerings::triangular_solve),
        _ => return None,
    })
}

/// An option that is stored as a character's code.
fn letter(call: &Call, name: &str) -> Result<char> {
    Ok(char::from(call.option::<i64>(name)? as u8))
}

fn is_lower(call: &Call) -> Result<bool> {
    Ok(letter(call, "uplo")? == 'L')
}

/// The number of rows, if it is also the number of columns.
fn order_of<T>(&Matrix { rows, columns, .. }: &Matrix<T>) -> Result<usize> {
    ensure!(rows == columns, "needs square matrices, but got {rows} by {columns}");
    Ok(rows)
}

type Routine<T, const N: usize> = fn(&Call, [Matrix<T>; N]) -> Result<Vec<Output>>;

fn batched<T: Number, const N: usize>(
    call: &Call,
    operands: &[Tensor],
    rank: usize,
    routine: Routine<T, N>,
) -> Result<Vec<Tensor>> {
    let operands: &[Tensor; N] = operands
        .try_into()
        .map_err(|_| error!("needs {N} operands, but got {}", operands.len()))?;
    let batch_rank = operands[0].rank().checked_sub(rank);
    let batch = &operands[0].shape()[..batch_rank.ok_or_else(|| error!("needs matrices"))?];
    let sizes = |tensor: &Tensor| match tensor.shape().strip_prefix(batch) {
        Some(&[rows]) => Ok((rows, 1)),
        Some(&[rows, columns]) => Ok((rows, columns)),
        _ => Err(error!("needs batches of shape {batch:?}, but got a {}", Type::of(tensor))),
    };
    let sizes = operands.iter().map(sizes).collect::<Result<Vec<_>>>()?;
    let mut results = Vec::new();
    for ty in &call.results {
        let (dims, dtype) =
            (ty.static_dims()?, ty.dtype().ok_or_else(|| error!("cannot give a {ty}"))?);
        let each = dims
            .strip_prefix(batch)
            .ok_or_else(|| error!("cannot give a {ty} for batches of shape {batch:?}"))?;
        check_allocation(dims.iter().product(), size_of::<Complex64>())?;
        results.push((
            dtype,
            each.iter().product::<usize>(),
            vec![Complex64::ZERO; dims.iter().product()],
            dims,
        ));
    }
    let has_work = results.iter().any(|result| !result.2.is_empty());
    for index in 0..if has_work { batch.iter().product() } else { 0 } {
        let matrices = std::array::from_fn(|operand| {
            let (tensor, (rows, columns)) = (&operands[operand], sizes[operand]);
            let element = |i, j| tensor.at((index * rows + i) * columns + j).to_complex();
            Matrix::from_fn(rows, columns, |i, j| T::from_complex(element(i, j)))
        });
        let outputs = routine(call, matrices)?;
        let (given, declared) = (outputs.len(), results.len());
        ensure!(given == declared, "has {given} results, but {declared} are declared");
        for (output, (_, each, all, dims)) in outputs.iter().zip(&mut results) {
            ensure!(
                output.is_empty() || output.len() == *each,
                "cannot give a result of shape {dims:?}"
            );
            all[index * *each..][..output.len()].copy_from_slice(output);
        }
    }
    let tensor = |(dtype, _, all, dims): (_, _, Output, tenfold_ir::Dims)| {
        Ok(Tensor::from_fn(dtype, &dims, |at| Scalar::Complex(all[at]))?)
    };
    results.into_iter().map(tensor).collect()
}
