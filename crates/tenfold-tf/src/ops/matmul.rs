//! Matrix products.

use super::prelude::*;

family![MatMul, BatchMatMul, BatchMatMulV2, BatchMatMulV3];

op! {
    /// The product of two matrices, either of which may be transposed first.
    Pure "tf.MatMul" MatMul(a: (T & Number), b: T) {
        transpose_a: bool = false,
        transpose_b: bool = false,
        grad_a: bool = false,
        grad_b: bool = false,
    } -> product
}

impl MatMul {
    fn factors(&self) -> Factors<'_> {
        Factors { left: (&self.a, self.transpose_a), right: (&self.b, self.transpose_b) }
    }
}

impl Rules for MatMul {
    fn verify(&self) -> Result<()> {
        self.a.expect_rank("a", 2)?;
        self.b.expect_rank("b", 2)
    }

    fn infer(&self) -> Result<Type> {
        self.a.with_dims(self.factors().matrix()?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.a).matmul_transposed(b.expr(&self.b), self.transpose_a, self.transpose_b))
    }

    fn flops(&self) -> u64 {
        self.factors().flops(self.declared.elements())
    }
}

macro_rules! batch_products {
    ($($(#[doc = $doc:literal])*
       $name:literal $view:ident($operands:tt) { $($attribute:tt)* }
           batch: $batch:expr, element: $element:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            /// `adj_x` and `adj_y` transpose and conjugate an operand first.
            Pure $name $view(x: $operands, y: $operands) {
                adj_x: bool = false,
                adj_y: bool = false,
                grad_x: bool = false,
                grad_y: bool = false,
                $($attribute)*
            } -> output
        }

        impl $view {
            fn factors(&self) -> Factors<'_> {
                Factors { left: (&self.x, self.adj_x), right: (&self.y, self.adj_y) }
            }

            fn element(&self) -> Result<DType> {
                let element: fn(&Self) -> Result<DType> = $element;
                element(self)
            }
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                self.x.expect_rank_at_least("x", 2)?;
                self.y.expect_rank_at_least("y", 2)
            }

            fn infer(&self) -> Result<Type> {
                Ok(Type::tensor(self.factors().batched($batch)?, self.element()?))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let element = self.element()?;
                let [x, y] = [(&self.x, self.adj_x), (&self.y, self.adj_y)].map(|(x, adjoint)| {
                    let x = b.expr(x).convert(element);
                    if adjoint { x.conj() } else { x }
                });
                Ok(x.matmul_transposed(y, self.adj_x, self.adj_y))
            }

            fn flops(&self) -> u64 {
                self.factors().flops(self.declared.elements())
            }
        }
    )*};
}

batch_products! {
    /// The products of the matrices in the last two axes; the other axes must agree.
    "tf.BatchMatMul" BatchMatMul((T & Number)) {}
        batch: same_batch, element: |op| op.x.dtype();
    /// The products of the matrices in the last two axes; the other axes broadcast.
    "tf.BatchMatMulV2" BatchMatMulV2((T & Number)) {}
        batch: Shape::broadcast, element: |op| op.x.dtype();
    /// Like `tf.BatchMatMulV2`, computed in the type `Tout`.
    "tf.BatchMatMulV3" BatchMatMulV3(Number) { target "Tout": DType => derived::element }
        batch: Shape::broadcast, element: |op| Ok(op.target);
}

fn same_batch(x: &Shape, y: &Shape) -> Result<Shape> {
    x.merge(y).ok_or_else(|| error!("needs equal batch sizes, but got {x} and {y}"))
}

/// Two operands, each with whether its matrices are transposed.
struct Factors<'a> {
    left: (&'a Operand, bool),
    right: (&'a Operand, bool),
}

impl Factors<'_> {
    /// The rows and columns of a factor, after any transposing.
    fn sides((operand, transposed): (&Operand, bool)) -> (Dim, Dim) {
        let (rows, columns) = (operand.dim_from_end(2), operand.dim_from_end(1));
        if transposed { (columns, rows) } else { (rows, columns) }
    }

    /// The sizes of one product.
    fn matrix(&self) -> Result<[Dim; 2]> {
        let ((m, left_k), (right_k, n)) = (Self::sides(self.left), Self::sides(self.right));
        ensure!(
            left_k.is_compatible(right_k),
            "cannot multiply a {m} x {left_k} matrix by a {right_k} x {n} matrix"
        );
        Ok([m, n])
    }

    fn batched(&self, combine: fn(&Shape, &Shape) -> Result<Shape>) -> Result<Shape> {
        let matrix = self.matrix()?;
        let batch = |operand: &Operand| match operand.dims() {
            Some([batch @ .., _, _]) => batch.into(),
            _ => Shape::UNRANKED,
        };
        let batch = combine(&batch(self.left.0), &batch(self.right.0))?;
        Ok(batch.dims().map_or(Shape::UNRANKED, |batch| [batch, &matrix].concat()[..].into()))
    }

    fn flops(&self, results: u64) -> u64 {
        results.saturating_mul(2 * Self::sides(self.left).1.get().unwrap_or(0) as u64)
    }
}

gradients! { |op, g|
    MatMul(a, b) => transposed_products(op, a, b, g);
    BatchMatMul | BatchMatMulV2 | BatchMatMulV3(x, y) => {
        let (adjoint_x, adjoint_y) = (op.flag("adj_x"), op.flag("adj_y"));
        let (left, right) = (x.cast_like(g), y.cast_like(g));
        let by_x = match adjoint_x {
            false => g.matmul(right, [false, !adjoint_y]),
            true => right.matmul(g, [adjoint_y, true]),
        };
        // One matrix of weights gets the rows of all batches in one product.
        let is_shared = y.rank() == Some(2) && x.rank() > Some(2) && !adjoint_x;
        let [left, rows] = [left, g].map(|it| if is_shared { it.as_matrix() } else { it });
        let by_y = match adjoint_y {
            false => left.matmul(rows, [!adjoint_x, false]),
            true => rows.matmul(left, [true, adjoint_x]),
        };
        let by_y = if is_shared { by_y } else { by_y.sum_to_batches(y, x) };
        (by_x.sum_to_batches(x, y).cast_like(x), by_y.cast_like(y))
    };
}

/// The gradients of the matrices `a` and `b`, in a product that may transpose them.
pub(super) fn transposed_products<'b>(
    op: &Backward<'b>,
    a: Term<'b>,
    b: Term<'b>,
    g: Term<'b>,
) -> [Term<'b>; 2] {
    let product = |x: Term<'b>, y, [first, second]: [bool; 2]| {
        x.named("MatMul", &[y], |new| {
            new.attribute("transpose_a", first).attribute("transpose_b", second)
        })
    };
    let (a, b, turns_a, turns_b) =
        (a.conj(), b.conj(), op.flag("transpose_a"), op.flag("transpose_b"));
    [
        if turns_a { product(b, g, [turns_b, true]) } else { product(g, b, [false, !turns_b]) },
        if turns_b { product(g, a, [true, turns_a]) } else { product(a, g, [!turns_a, false]) },
    ]
}
