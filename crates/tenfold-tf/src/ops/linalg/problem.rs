//! What is asked of each matrix in a batch: the shapes of the answers, and how they are found.

use tenfold_hlo::factorizations::{factor_cholesky, factor_lu, factor_qr};
use tenfold_linalg::{Matrix, Number, Spectral, real};
use tenfold_tensor::Complex64;

use super::{functions, solvers};
use crate::ops::numbers::{broadcast_source, expect_index_type, narrow, repeated, widen};
use crate::ops::prelude::*;

#[derive(Clone, Copy)]
pub enum Problem {
    CholeskyFactor,
    Determinant,
    LogDeterminant,
    Inverse {
        adjoint: bool,
    },
    Solve {
        adjoint: bool,
    },
    Triangular {
        lower: bool,
        adjoint: bool,
        banded: bool,
    },
    Tridiagonal {
        perturbs: bool,
    },
    /// Without a regularizer, by singular values.
    LeastSquares {
        regularizer: Option<f64>,
    },
    LuFactors {
        index_type: DType,
    },
    QrFactors {
        full: bool,
    },
    Singular {
        vectors: bool,
        full: bool,
    },
    Hermitian {
        vectors: bool,
    },
    PackedHermitian,
    Eigen {
        vectors: bool,
    },
    SquareRoot,
    Logarithm,
    Exponential,
}
use Problem::*;

/// One matrix's part of a result, in row-major order.
type Answer = Vec<Complex64>;

impl Problem {
    /// The sizes of each answer for an `m` by `n` matrix; `None` for one that is not asked for.
    fn sizes(self, [m, n]: [Dim; 2], right: Option<[Dim; 2]>) -> Result<Vec<Option<Vec<Dim>>>> {
        let order = || m.merge(n).ok_or_else(|| error!("needs square matrices, but got {m} x {n}"));
        let least = Dim::from(m.get().zip(n.get()).map(|(m, n)| m.min(n)));
        let solution = |equations: Dim, unknowns: Dim| -> Result<_> {
            let [rows, columns] = right.unwrap_or([Dim::UNKNOWN; 2]);
            ensure!(
                rows.is_compatible(equations),
                "needs 'rhs' to have {equations} rows, but got {rows}"
            );
            Ok(vec![Some(vec![unknowns, columns])])
        };
        Ok(match self {
            CholeskyFactor | Inverse { .. } | SquareRoot | Logarithm | Exponential => {
                vec![Some(vec![order()?; 2])]
            }
            Determinant => order().map(|_| vec![Some(vec![])])?,
            LogDeterminant => order().map(|_| vec![Some(vec![]); 2])?,
            Solve { .. } | Triangular { banded: false, .. } => solution(order()?, order()?)?,
            Triangular { banded: true, .. } => {
                ensure!(
                    m != 0 && (!least.is_known() || least == m),
                    "needs from 1 to {n} diagonals, but got {m}"
                );
                solution(n, n)?
            }
            Tridiagonal { .. } => {
                ensure!(m.is_compatible(3), "needs 3 diagonals, but got {m}");
                solution(n, n)?
            }
            LeastSquares { .. } => solution(m, n)?,
            LuFactors { .. } => vec![Some(vec![order()?; 2]), Some(vec![order()?])],
            QrFactors { full } => {
                let inner = if full { m } else { least };
                vec![Some(vec![m, inner]), Some(vec![inner, n])]
            }
            Singular { vectors, full } => {
                let basis =
                    |size: Dim| vectors.then(|| vec![size, if full { size } else { least }]);
                vec![Some(vec![least]), basis(m), basis(n)]
            }
            Hermitian { vectors } | Eigen { vectors } => {
                vec![Some(vec![order()?]), vectors.then_some(vec![order()?; 2])]
            }
            PackedHermitian => vec![Some(vec![order()? + 1, order()?])],
        })
    }

    /// The outer axes of the results.
    fn batch(self, operands: &[&Operand]) -> Result<Shape> {
        let mut outers = Vec::new();
        for operand in operands {
            ensure!(
                operand.rank().is_none_or(|rank| rank >= 2),
                "needs matrices, but got the shape {}",
                operand.shape()
            );
            outers
                .push(operand.dims().map_or(Shape::UNRANKED, |dims| dims[..dims.len() - 2].into()));
        }
        let is_empty = operands.iter().any(|operand| operand.shape().element_count() == 0);
        ensure!(
            !(is_empty && matches!(self, Triangular { banded: true, .. })),
            "needs operands that are not empty"
        );
        let (first, last) = (&outers[0], &outers[outers.len() - 1]);
        match self {
            Triangular { .. } => first.broadcast(last),
            _ => first
                .merge(last)
                .ok_or_else(|| error!("needs batches of one shape, but got {first} and {last}")),
        }
    }

    fn answer_sizes(self, operands: &[&Operand]) -> Result<Vec<Option<Vec<Dim>>>> {
        let inner = |operand: &&Operand| [2, 1].map(|count| operand.dim_from_end(count));
        self.sizes(inner(&operands[0]), operands.get(1).map(inner))
    }

    pub fn infer(self, operands: &[&Operand]) -> Result<Vec<Type>> {
        let (batch, dtype) = (self.batch(operands)?, operands[0].dtype()?);
        let ty = |(result, sizes): (usize, Option<Vec<Dim>>)| {
            let dtype = match (self, result) {
                (LuFactors { index_type }, 1) => {
                    expect_index_type("output_idx_type", index_type).map(|()| index_type)?
                }
                (Eigen { .. }, _) if dtype.real() == DType::F64 => DType::C128,
                (Eigen { .. }, _) => DType::C64,
                _ => dtype,
            };
            Ok(match (batch.dims(), sizes) {
                (_, None) => Type::ranked(&[0], dtype),
                (None, _) => Type::unranked(dtype),
                (Some(outer), Some(inner)) => {
                    Type::tensor([outer, &inner].concat()[..].into(), dtype)
                }
            })
        };
        self.answer_sizes(operands)?.into_iter().enumerate().map(ty).collect()
    }

    pub fn run(self, operands: &[&Operand]) -> Result<Vec<Tensor>> {
        let (types, batch) =
            (self.infer(operands)?, self.batch(operands)?.to_static().unwrap_or_default());
        let results = types.iter().map(|ty| repeated(&ty.static_dims()?, Complex64::ZERO));
        let mut results = results.collect::<Result<Vec<Answer>>>()?;
        if results.iter().any(|result| !result.is_empty()) {
            let tensors =
                operands.iter().map(|operand| operand.data()).collect::<Result<Vec<_>>>()?;
            match tensors[0].dtype().is_complex() {
                true => self.answer_each::<Complex64>(&tensors, &batch, &mut results)?,
                false => self.answer_each::<f64>(&tensors, &batch, &mut results)?,
            }
        }
        let tensor = |(ty, elements): (&Type, Answer)| match ty.dtype().unwrap_or(DType::C128) {
            dtype if dtype.is_complex() => narrow(&ty.static_dims()?, elements, dtype),
            dtype => narrow(&ty.static_dims()?, elements.iter().map(|x| x.re).collect(), dtype),
        };
        types.iter().zip(results).map(tensor).collect()
    }

    fn answer_each<T: Spectral>(
        self,
        tensors: &[&Tensor],
        batch: &[usize],
        results: &mut [Answer],
    ) -> Result<()> {
        let values =
            tensors.iter().map(|tensor| widen::<Complex64>(tensor)).collect::<Result<Vec<_>>>()?;
        let count: usize = batch.iter().product();
        let epsilon = if tensors[0].dtype().real() == DType::F64 {
            f64::EPSILON
        } else {
            f32::EPSILON.into()
        };
        for index in 0..count {
            let matrix = |operand: usize| {
                let (outer, inner) = tensors[operand].shape().split_at(tensors[operand].rank() - 2);
                let values =
                    &values[operand][broadcast_source(outer, batch, index) * inner[0] * inner[1]..];
                Matrix::from_fn(inner[0], inner[1], |i, j| {
                    T::from_complex(values[i * inner[1] + j])
                })
            };
            for (result, answer) in
                results.iter_mut().zip(self.answer(matrix(0), || matrix(1), epsilon)?)
            {
                let length = result.len() / count;
                result[index * length..][..length].copy_from_slice(&answer[..length]);
            }
        }
        Ok(())
    }

    /// `epsilon` is the precision that the operands came in.
    fn answer<T: Spectral>(
        self,
        mut a: Matrix<T>,
        right: impl Fn() -> Matrix<T>,
        epsilon: f64,
    ) -> Result<Vec<Answer>> {
        let (m, n) = (a.rows, a.columns);
        let oriented = |a: Matrix<T>, adjoint: bool| if adjoint { a.adjoint() } else { a };
        let diverged =
            || error!("finds no eigenvalues: a matrix is not finite, or they do not converge");
        let hermitian = |a: Matrix<T>| {
            Some(a.hermitian(true)).filter(Matrix::is_finite).and_then(|a| T::hermitian_eigen(&a))
        };
        let matrix = match self {
            CholeskyFactor => {
                let scale =
                    real::<T>(if factor_cholesky(&mut a).is_none() { 1.0 } else { f64::NAN });
                Matrix::from_fn(n, n, |i, j| if i >= j { a[(i, j)] * scale } else { T::default() })
            }
            Inverse { adjoint } => solvers::solve(oriented(a, adjoint), solvers::identity(n))?,
            Solve { adjoint } => solvers::solve(oriented(a, adjoint), right())?,
            Triangular { lower, adjoint, banded: false } => {
                solvers::triangular(&oriented(a, adjoint), lower != adjoint, right())
            }
            Triangular { lower, adjoint, banded: true } => {
                solvers::banded(&a, lower, adjoint, right())
            }
            Tridiagonal { perturbs } => {
                solvers::tridiagonal(&a, right(), perturbs.then_some(epsilon))
            }
            LeastSquares { regularizer: Some(weight) } => {
                solvers::normal_equations(&a, &right(), weight)?
            }
            LeastSquares { regularizer: None } => solvers::pseudo_solve(&a, &right(), epsilon),
            SquareRoot => functions::square_root(&a, epsilon),
            Logarithm => functions::logarithm(&a),
            Exponential => functions::exponential(&a),
            Determinant | LogDeterminant => {
                let (sign, log) = solvers::log_determinant(a);
                let parts = if let Determinant = self {
                    vec![sign * real(log.exp())]
                } else {
                    vec![sign, real(log)]
                };
                return Ok(parts.into_iter().map(|part| vec![part.into()]).collect());
            }
            LuFactors { .. } => {
                let ((swaps, first_zero), mut order) =
                    (factor_lu(&mut a, T::abs), Vec::from_iter(0..n));
                ensure!(first_zero == 0, "has a matrix that is not invertible");
                swaps.iter().enumerate().for_each(|(step, &row)| order.swap(step, row));
                return Ok(vec![
                    by_rows(&a),
                    order.iter().map(|&row| (row as f64).into()).collect(),
                ]);
            }
            QrFactors { full } => {
                return Ok(factor_qr(a, if full { m } else { m.min(n) })
                    .iter()
                    .map(by_rows)
                    .collect());
            }
            Singular { full, .. } if m.min(n) == 0 => {
                let basis =
                    |size: usize| by_rows(&solvers::identity::<T>(size * usize::from(full)));
                return Ok(vec![vec![], basis(m), basis(n)]);
            }
            Singular { vectors, full } => {
                let Some((values, [u, v])) =
                    a.is_finite().then(|| T::svd(&a, full && vectors)).flatten()
                else {
                    let length = if full && vectors { m.max(n).pow(2) } else { m * n };
                    return Ok(vec![vec![f64::NAN.into(); length]; 3]);
                };
                return Ok(vec![listed(values), by_rows(&u), by_rows(&v)]);
            }
            Hermitian { .. } | PackedHermitian => {
                let (values, vectors) = hermitian(a).ok_or_else(diverged)?;
                let answers = vec![listed(values), by_rows(&vectors)];
                return Ok(if let PackedHermitian = self {
                    vec![answers.concat()]
                } else {
                    answers
                });
            }
            Eigen { .. } => {
                let (values, vectors) =
                    a.is_finite().then(|| T::eigen(&a)).flatten().ok_or_else(diverged)?;
                let mut order = Vec::from_iter(0..n);
                order.sort_by(|&i, &j| values[i].norm().total_cmp(&values[j].norm()));
                let lengths: Vec<f64> =
                    (0..n).map(|column| tenfold_linalg::norm(vectors.column(column))).collect();
                let vectors =
                    Matrix::from_fn(n, n, |i, j| vectors[(i, order[j])] / lengths[order[j]]);
                return Ok(vec![order.iter().map(|&at| values[at]).collect(), by_rows(&vectors)]);
            }
        };
        Ok(vec![by_rows(&matrix)])
    }
}

fn listed<T: Number>(values: Vec<T>) -> Answer {
    values.into_iter().map(Into::into).collect()
}

fn by_rows<T: Number>(a: &Matrix<T>) -> Answer {
    (0..a.rows).flat_map(|i| (0..a.columns).map(move |j| a[(i, j)].into())).collect()
}
