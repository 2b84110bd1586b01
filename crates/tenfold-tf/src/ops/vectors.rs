//! Small formulas on vectors and coordinates.

use super::operands::common_shape;
use super::prelude::*;

family![Cross, UnravelIndex];

op! {
    /// The cross products of the vectors of three elements along the last axis.
    Pure "tf.Cross" Cross(a: (T & Real), b: T) -> product
}

impl Rules for Cross {
    fn verify(&self) -> Result<()> {
        self.a.expect_rank_at_least("a", 1)?;
        let length = self.a.dim_from_end(1);
        ensure!(length.is_compatible(3), "needs vectors of 3 elements, but got {length}");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        self.a.with_shape(common_shape([&self.a, &self.b])?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let part = |x: &Operand, at: usize| b.expr(x).slice_axis(-1, at % 3..at % 3 + 1);
        let term = |i, j| part(&self.a, i) * part(&self.b, j);
        Ok(b.concatenate(&[0, 1, 2].map(|at| term(at + 1, at + 2) - term(at + 2, at + 1)), -1))
    }
}

op! {
    /// The coordinates of row-major `indices` in a tensor of the shape `dims`, a row for each axis.
    Pure "tf.UnravelIndex" UnravelIndex(indices: (T & Index), dims: T) -> output
}

impl Rules for UnravelIndex {
    fn verify(&self) -> Result<()> {
        let shape = self.indices.shape();
        ensure!(
            shape.rank() < Some(2),
            "needs 'indices' to be a scalar or a vector, but got {shape}"
        );
        ensure!(shape.element_count() != 0, "needs at least one index");
        self.dims.expect_rank("dims", 1)?;
        self.dims.to_shape("dims").map(drop)
    }

    fn infer(&self) -> Result<Type> {
        let Some(count) = self.indices.dims() else { return self.indices.unranked() };
        self.indices.with_dims([&[self.dims.dim(0)], count].concat())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (indices, sizes) = (b.expr(&self.indices), b.expr(&self.dims));
        b.require(sizes.gt(0), "needs positive 'dims', but got {}", &[sizes]);
        let (mut rest, mut coordinates) = (indices, Vec::new());
        for size in (0..sizes.dim(0)).rev().map(|axis| sizes.entry(axis)) {
            coordinates.insert(0, (rest % size + size) % size);
            rest = rest / size;
        }
        b.require(rest.le(0), "has the index {}, which is beyond the shape", &[indices]);
        Ok(b.stack(&coordinates, 0))
    }
}

gradients! { |op, g|
    Cross(a, b) => (b.call("Cross", &[g]), g.call("Cross", &[a]));
}
