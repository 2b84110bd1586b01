//! Triangular factors and systems, for each matrix in the last two axes, in double precision.

use num_complex::ComplexFloat;
use tenfold_ir::{Dim, Operand, Result, Tensor, Types, bail, ensure, family};
use tenfold_tensor::Complex64;

use crate::Build;
use crate::Expr;
use crate::attributes::MatrixTranspose;
use crate::gradient::rule::gradients;
use crate::interpreter::elements::{self, Wide};
use crate::interpreter::{Data, Known, Run, movement, single};
use crate::rules::{NEVER_FOLD, Rules, one, op};
use crate::typing;

family![Cholesky, TriangularSolve];

/// The batch sizes, and the size of the square matrices.
fn square_matrices(operand: &Operand) -> Result<(&[Dim], Dim)> {
    let split = typing::dims(operand)?.split_last_chunk();
    match split.and_then(|(batch, &[rows, columns])| Some((batch, rows.merge(columns)?))) {
        Some(sizes) => Ok(sizes),
        None => bail!("needs square matrices, but got {}", operand.ty),
    }
}

fn transposed_if(condition: bool, matrices: Tensor) -> Result<Tensor> {
    let rank = matrices.rank();
    let permutation: Vec<usize> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
    if condition { movement::transpose(&matrices, &permutation) } else { Ok(matrices) }
}

op! {
    /// The triangular factor of positive definite matrices, from their `lower` or upper half.
    /// Any other matrix gives NaNs.
    Pure "stablehlo.cholesky" Cholesky(a: Inexact) { lower: bool = false } -> result
}

impl Rules for Cholesky {
    fn infer(&self) -> Result<Types> {
        square_matrices(&self.a)?;
        one(typing::requantized(self.a.ty.clone(), self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let a = transposed_if(!self.lower, self.a.data()?)?;
        let factor =
            if a.dtype().is_complex() { lower_factor::<Complex64> } else { lower_factor::<f64> };
        single(transposed_if(!self.lower, factor(&a)?)?)
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

fn lower_factor<T: Wide + ComplexFloat>(a: &Tensor) -> Result<Tensor> {
    let (n, mut all) = (a.shape()[a.rank() - 1], elements::widen::<T>(a)?);
    let real = |x: f64| T::from_scalar(x.into());
    for l in all.chunks_mut((n * n).max(1)) {
        let mut is_definite = true;
        for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let rest =
                (0..j).fold(l[i * n + j], |rest, k| rest - l[i * n + k] * l[j * n + k].conj());
            l[j * n + i] = T::zero();
            l[i * n + j] =
                if i == j { real(rest.into().to_f64().sqrt()) } else { rest / l[j * n + j] };
            is_definite &= i != j || rest.into().to_f64() > 0.0;
        }
        if !is_definite {
            (0..n).for_each(|i| l[i * n..=i * n + i].fill(real(f64::NAN)));
        }
    }
    elements::narrow(&all, a.dtype(), a.shape())
}

op! {
    /// Solves `op(a) x = b`, or `x op(a) = b`, reading only the `lower` or upper half of `a`.
    Pure "stablehlo.triangular_solve" TriangularSolve(a: (T & Inexact), b: T) {
        left_side: bool,
        lower: bool,
        unit_diagonal: bool,
        transpose_a: MatrixTranspose,
    } -> result
}

impl Rules for TriangularSolve {
    fn infer(&self) -> Result<Types> {
        ensure!(self.transpose_a != MatrixTranspose::Invalid, "needs a valid 'transpose_a'");
        let (batch, size) = square_matrices(&self.a)?;
        let matrix = if self.left_side { [size, Dim::UNKNOWN] } else { [Dim::UNKNOWN, size] };
        let expected = [batch, &matrix].concat()[..].into();
        ensure!(
            self.b.shape().is_compatible(&expected),
            "needs 'b' of shape {expected}, but got {}",
            self.b.shape()
        );
        one(typing::requantized(self.b.ty.clone(), self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        // x a = b is the transpose of a' x' = b'.
        let flips = (self.transpose_a != MatrixTranspose::None) == self.left_side;
        let (a, b) = (
            transposed_if(flips, self.a.data()?)?,
            transposed_if(!self.left_side, self.b.data()?)?,
        );
        let solve = if a.dtype().is_complex() {
            Self::substitute::<Complex64>
        } else {
            Self::substitute::<f64>
        };
        single(transposed_if(!self.left_side, solve(self, &a, &b, self.lower != flips)?)?)
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

impl TriangularSolve {
    fn substitute<T: Wide + ComplexFloat>(
        &self,
        a: &Tensor,
        b: &Tensor,
        is_lower: bool,
    ) -> Result<Tensor> {
        let (n, columns) = (b.shape()[b.rank() - 2], b.shape()[b.rank() - 1]);
        let (matrices, mut solutions) = (elements::widen::<T>(a)?, elements::widen::<T>(b)?);
        let conjugates = self.transpose_a == MatrixTranspose::Adjoint;
        for (a, x) in
            matrices.chunks((n * n).max(1)).zip(solutions.chunks_mut((n * columns).max(1)))
        {
            let a =
                |i: usize, j: usize| if conjugates { a[i * n + j].conj() } else { a[i * n + j] };
            for step in 0..n {
                let (i, solved) =
                    if is_lower { (step, 0..step) } else { (n - 1 - step, n - step..n) };
                for column in 0..columns {
                    let start = x[i * columns + column];
                    let rest = solved
                        .clone()
                        .fold(start, |rest, j| rest - a(i, j) * x[j * columns + column]);
                    x[i * columns + column] =
                        if self.unit_diagonal { rest } else { rest / a(i, i) };
                }
            }
        }
        elements::narrow(&solutions, b.dtype(), b.shape())
    }
}

gradients! { |op, g|
    Cholesky() -> factor => {
        let is_lower = op.view::<Cholesky>()?.lower;
        let [l, g] = [factor, g].map(|x| if is_lower { x } else { adjoint(x) });
        let half = solve_adjoint(l, halved_triangle(adjoint(l).matmul(triangle(g, true, true))));
        let whole = solve_adjoint(l, adjoint(half));
        // Only one triangle is read.
        let lower = halved_triangle(whole + adjoint(whole));
        if is_lower { lower } else { adjoint(lower) }
    };
    TriangularSolve(a) -> y => {
        let solve: TriangularSolve = op.view()?;
        let is_plain = solve.transpose_a == MatrixTranspose::None;
        let (opposite, a) = match solve.transpose_a {
            MatrixTranspose::Transpose => (MatrixTranspose::None, a.conj()),
            _ => (if is_plain { MatrixTranspose::Adjoint } else { MatrixTranspose::None }, a),
        };
        let by_b = op.b.expr(op.b.build_one(op.parts(&[a, g])?.attribute("transpose_a", opposite))?);
        let whole = if solve.left_side { -by_b.matmul(adjoint(y)) } else { -adjoint(y).matmul(by_b) };
        let whole = match solve.transpose_a {
            MatrixTranspose::Transpose => whole.swap_axes(-1, -2),
            _ => if is_plain { whole } else { adjoint(whole) },
        };
        (triangle(whole, solve.lower, !solve.unit_diagonal), by_b)
    };
}

fn adjoint(x: Expr) -> Expr {
    x.swap_axes(-1, -2).conj()
}

fn triangle(x: Expr, is_lower: bool, has_diagonal: bool) -> Expr {
    let [rows, columns] =
        [-2, -1].map(|axis| x.builder().iota(tenfold_ir::DType::I32, x.dims(), axis));
    let distance = if is_lower { rows - columns } else { columns - rows };
    distance.ge(i32::from(!has_diagonal)).select(x, 0)
}

/// The lower triangle, with half of the diagonal.
fn halved_triangle(x: Expr) -> Expr {
    (triangle(x, true, true) + triangle(x, true, false)) * 0.5
}

fn solve_adjoint<'b>(lower: Expr<'b>, rhs: Expr<'b>) -> Expr<'b> {
    lower.op::<TriangularSolve>(&[rhs], |op| {
        let op = op.attribute("left_side", true).attribute("lower", true);
        op.attribute("unit_diagonal", false).attribute("transpose_a", MatrixTranspose::Adjoint)
    })
}
