//! Making a tensor to fill, and replacing its rows.

use super::operands::{common_shape, first};
use super::prelude::*;
use super::scatter::scatter;

family![Empty, ParallelConcat, InplaceUpdate, InplaceAdd, InplaceSub];

op! {
    /// Zeros of the shape `shape`. TensorFlow leaves the elements open unless `init` is set.
    Pure "tf.Empty" Empty(shape: Index) { dtype: DType => derived::element, init: bool = false } -> output
}

impl Rules for Empty {
    fn infer(&self) -> Result<Type> {
        self.shape.expect_rank("shape", 1)?;
        Ok(Type::tensor(self.shape.to_shape("shape")?, self.dtype))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.full(self.dtype, self.declared.sizes()?, 0))
    }
}

op! {
    /// Joins tensors of one row each along their first axis.
    Pure "tf.ParallelConcat" ParallelConcat(values: [T]) { shape: Shape } -> output
}

impl Rules for ParallelConcat {
    fn infer(&self) -> Result<Type> {
        let (row, common) = (first("values", &self.values)?, common_shape(&self.values)?);
        let joined = match common.dims() {
            None => Shape::UNRANKED,
            Some([one, rest @ ..]) if one.is_compatible(1) => {
                [&[self.values.len().into()], rest].concat()[..].into()
            }
            Some(_) => bail!("needs tensors of one row, but got the shape {common}"),
        };
        let shape = joined.merge(&self.shape);
        row.with_shape(
            shape.ok_or_else(|| {
                error!("needs to give the shape {}, but gives {joined}", self.shape)
            })?,
        )
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.concatenate(&exprs(b, &self.values), 0))
    }
}

macro_rules! row_updates {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident = $combine:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            /// Indices wrap around. Unlike TensorFlow's op, it leaves `x` itself as it is.
            Pure $name $view(x: T, i: Index, v: T) -> y
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                self.x.expect_rank_at_least("x", 1)?;
                self.i.expect_rank("i", 1)?;
                let Some(dims) = self.x.dims() else { return Ok(()) };
                self.v.expect_shape("v", &[&[self.i.dim(0)], &dims[1..]].concat()[..].into())
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.x.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let x = b.expr(&self.x);
                let rows = (b.expr(&self.i).convert(DType::I64) % x.dim(0) + x.dim(0)) % x.dim(0);
                Ok(scatter(x, rows.expand_dims(1), b.expr(&self.v), $combine))
            }
        }
    )*};
}

row_updates! {
    /// `x` with `v` for its rows `i`.
    "tf.InplaceUpdate" InplaceUpdate = |_, new| new;
    /// `x` with `v` added to its rows `i`.
    "tf.InplaceAdd" InplaceAdd = |old, new| old + new;
    /// `x` with `v` subtracted from its rows `i`.
    "tf.InplaceSub" InplaceSub = |old, new| old - new;
}

gradients! { |op, g|
    ParallelConcat() => op.like_with("Split", &[op.int(0), g], |new| new.attribute("num_split", op.x.len()));
}
