//! The gradient of the Cholesky factorisation.

use tenfold_hlo::attributes::MatrixTranspose;
use tenfold_hlo::ops::TriangularSolve;

use crate::ops::operands::common_shape;
use crate::ops::prelude::*;

macro_rules! cholesky_gradients {
    ($($name:literal $view:ident;)*) => {$(
        op! {
            /// The gradient of `tf.Cholesky`, from its result `l`. It is symmetric.
            Pure $name $view(l: (T & Float), grad: T) -> output
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                self.l.expect_rank_at_least("l", 2)?;
                let (rows, columns) = (self.l.dim_from_end(2), self.l.dim_from_end(1));
                ensure!(rows.is_compatible(columns), "needs square matrices, but got {rows} by {columns}");
                self.l.with_shape(common_shape([&self.l, &self.grad])?)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                Ok(b.expr(&self.grad).precisely(|grad| cholesky_gradient(b.expr(&self.l).widened(), grad)))
            }
        }
    )*};
}

cholesky_gradients! {
    "tf.CholeskyGrad" CholeskyGrad;
    "tf.BatchCholeskyGrad" BatchCholeskyGrad;
}

/// The symmetric part of `L⁻ᵀ Φ(Lᵀ G) L⁻¹`, where `Φ` keeps the lower half and half the diagonal.
fn cholesky_gradient<'b>(factor: Expr<'b>, gradient: Expr<'b>) -> Expr<'b> {
    let [row, column] = [-2, -1].map(|axis| factor.positions(factor.axis(axis)));
    let lower = |matrix: Expr<'b>| row.ge(column).select(matrix, 0);
    let product = lower(lower(factor).matmul_transposed(lower(gradient), true, false));
    let solve = |matrix: Expr<'b>, left_side: bool, transpose: MatrixTranspose| {
        factor.op::<TriangularSolve>(&[matrix], |op| {
            op.attribute("left_side", left_side)
                .attribute("lower", true)
                .attribute("unit_diagonal", false)
                .attribute("transpose_a", transpose)
        })
    };
    let middle = row.eq(column).select(0.5 * product, product);
    let whole =
        solve(solve(middle, true, MatrixTranspose::Transpose), false, MatrixTranspose::None);
    0.5 * (whole + whole.swap_axes(-2, -1))
}
