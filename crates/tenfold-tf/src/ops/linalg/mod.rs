//! Linear algebra on the matrices in the last two axes, computed in double precision.

mod functions;
mod gradients;
mod problem;
mod solvers;

pub(crate) use gradients::GRADIENTS;
use problem::Problem::{self, *};

use super::prelude::*;

/// Declares each op under all its names, with its [`Problem`]. Operands after `;` are not matrices.
macro_rules! linalg_ops {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $(or $alias:literal $alias_view:ident)?
        ($($operands:tt)*)
        $({ $($attributes:tt)* })? -> $($result:ident),+ = |$op:ident| $problem:expr;)*) => {
        $(linalg_ops! { @names [$(#[doc = $doc])*] [$name $view $($alias $alias_view)?] ($($operands)*)
            [$({ $($attributes)* })? -> $($result),+] $op $problem })*

        family![$($view, $($alias_view,)?)* TridiagonalMatMul];
    };
    (@names $doc:tt [$($name:literal $view:ident)+] $operands:tt $rest:tt $op:ident $problem:expr) => {
        $(linalg_ops! { @one $doc $name $view $operands $rest $op $problem })+
    };
    (@one [$($doc:tt)*] $name:literal $view:ident ($($matrix:ident),+ $(; $other:ident)?) [$($rest:tt)*] $op:ident $problem:expr) => {
        host_op! { $($doc)* Pure $name $view($($matrix: (T & Inexact)),+ $(, $other: Float)?) $($rest)* }

        impl $view {
            #[allow(unused_variables)]
            fn problem(&self) -> Result<Problem> {
                let $op = self;
                Ok($problem)
            }
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                self.problem()?.infer(&[$(&self.$matrix),+])
            }

            fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
                self.problem()?.run(&[$(&self.$matrix),+])
            }
        }
    };
}

linalg_ops! {
    /// The lower triangular `L` for which `L L*` has the lower triangle of `input`, or NaN.
    "tf.Cholesky" Cholesky or "tf.BatchCholesky" BatchCholesky(input) -> output = |op| CholeskyFactor;
    /// The determinant.
    "tf.MatrixDeterminant" MatrixDeterminant or "tf.BatchMatrixDeterminant" BatchMatrixDeterminant(input)
        -> output = |op| Determinant;
    /// The sign of the determinant, and the logarithm of its magnitude.
    "tf.LogMatrixDeterminant" LogMatrixDeterminant(input) -> sign, log_abs_determinant = |op| LogDeterminant;
    /// The inverse of a matrix or of its adjoint.
    "tf.MatrixInverse" MatrixInverse or "tf.BatchMatrixInverse" BatchMatrixInverse(input)
        { adjoint: bool = false } -> output = |op| Inverse { adjoint: op.adjoint };
    /// The `x` for which `matrix`, or its adjoint, times `x` is `rhs`.
    "tf.MatrixSolve" MatrixSolve or "tf.BatchMatrixSolve" BatchMatrixSolve(matrix, rhs)
        { adjoint: bool = false } -> output = |op| Solve { adjoint: op.adjoint };
    /// Like `tf.MatrixSolve`, for one triangle of `matrix`. The outer axes broadcast.
    "tf.MatrixTriangularSolve" MatrixTriangularSolve
    or "tf.BatchMatrixTriangularSolve" BatchMatrixTriangularSolve(matrix, rhs)
        { lower: bool = true, adjoint: bool = false } -> output
        = |op| Triangular { lower: op.lower, adjoint: op.adjoint, banded: false };
    /// Like `tf.MatrixTriangularSolve`, for a matrix given as its diagonals, highest first.
    "tf.BandedTriangularSolve" BandedTriangularSolve(matrix, rhs)
        { lower: bool = true, adjoint: bool = false } -> output
        = |op| Triangular { lower: op.lower, adjoint: op.adjoint, banded: true };
    /// Like `tf.MatrixSolve`, for a matrix given as its three diagonals, highest first. It always
    /// pivots. A singular matrix gives NaN, unless it may be perturbed.
    "tf.TridiagonalSolve" TridiagonalSolve(diagonals, rhs)
        { partial_pivoting: bool = true, perturb_singular: bool = false } -> output
        = |op| Tridiagonal { perturbs: op.perturb_singular };
    /// The shortest `x` that brings `matrix` times `x` nearest to `rhs`. Only the `fast` way, by
    /// the normal equations, is regularised.
    "tf.MatrixSolveLs" MatrixSolveLs or "tf.BatchMatrixSolveLs" BatchMatrixSolveLs(matrix, rhs; l2_regularizer)
        { fast: bool = true } -> output = |op| least_squares(&op.l2_regularizer, op.fast)?;
    /// Both triangular factors in one matrix, and the order of the rows that they give.
    "tf.Lu" Lu(input) { output_idx_type: DType => |op| derived::element_or(op, DType::I32) } -> lu, p
        = |op| LuFactors { index_type: op.output_idx_type };
    /// An orthonormal and an upper triangular factor.
    "tf.Qr" Qr(input) { full_matrices: bool = false } -> q, r = |op| QrFactors { full: op.full_matrices };
    /// The singular values, largest first, and the left and right singular vectors.
    "tf.Svd" Svd or "tf.BatchSvd" BatchSvd(input) { compute_uv: bool = true, full_matrices: bool = false }
        -> s, u, v = |op| Singular { vectors: op.compute_uv, full: op.full_matrices };
    /// The eigenvalues, lowest first, and eigenvectors of the Hermitian matrix with this lower triangle.
    "tf.SelfAdjointEigV2" SelfAdjointEigV2 or "tf.BatchSelfAdjointEigV2" BatchSelfAdjointEigV2(input)
        { compute_v: bool = true } -> e, v = |op| Hermitian { vectors: op.compute_v };
    /// Like `tf.SelfAdjointEigV2`, with the eigenvalues as a row above the eigenvectors.
    "tf.SelfAdjointEig" SelfAdjointEig or "tf.BatchSelfAdjointEig" BatchSelfAdjointEig(input)
        -> output = |op| PackedHermitian;
    /// The eigenvalues, by rising magnitude, and right eigenvectors of length 1.
    "tf.Eig" Eig(input) { compute_v: bool = true } -> e, v = |op| Eigen { vectors: op.compute_v };
    /// The principal square root; NaN if a real matrix has none.
    "tf.MatrixSquareRoot" MatrixSquareRoot(input) -> output = |op| SquareRoot;
    /// The principal logarithm.
    "tf.MatrixLogarithm" MatrixLogarithm(input) -> output = |op| Logarithm;
    /// The exponential.
    "tf.MatrixExponential" MatrixExponential(input) -> output = |op| Exponential;
}

fn least_squares(regularizer: &Operand, fast: bool) -> Result<Problem> {
    regularizer.expect_rank("l2_regularizer", 0)?;
    let weight = regularizer.tensor().map_or(0.0, |weight| weight.at(0).to_f64());
    ensure!(weight >= 0.0, "needs 'l2_regularizer' not to be negative, but got {weight}");
    Ok(LeastSquares { regularizer: fast.then_some(weight) })
}

op! {
    /// The product of a matrix that is given as three diagonals, each a matrix of one row, and `rhs`.
    Pure "tf.TridiagonalMatMul" TridiagonalMatMul(superdiag: (T & Inexact), maindiag: T, subdiag: T, rhs: T) -> output
}

impl Rules for TridiagonalMatMul {
    fn verify(&self) -> Result<()> {
        self.rhs.expect_rank_at_least("rhs", 2)?;
        let Some([outer @ .., rows, _]) = self.rhs.dims() else { return Ok(()) };
        let shape = [outer, &[1.into(), *rows]].concat()[..].into();
        self.superdiag.expect_shape("superdiag", &shape)?;
        self.maindiag.expect_shape("maindiag", &shape)?;
        self.subdiag.expect_shape("subdiag", &shape)
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.rhs.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.rhs);
        let (rows, column) = (x.dim(-2), |diagonal: &Operand| b.expr(diagonal).swap_axes(-1, -2));
        let beside = |diagonal: &Operand, start: usize| {
            let mut edges = vec![(0, 0); x.rank()];
            edges[x.rank() - 2] = (start as i64, 1 - start as i64);
            let weights = column(diagonal).slice_axis(-2, start..rows - 1 + start);
            (weights * x.slice_axis(-2, 1 - start..rows - start)).pad(0, &edges)
        };
        Ok(column(&self.maindiag) * x + beside(&self.superdiag, 0) + beside(&self.subdiag, 1))
    }
}
