//! Asking for shapes. Once the input shapes are bound, every answer is a constant.

use super::operands::first;
use super::prelude::*;

family![ShapeOf, ShapeN, Size, Rank, BroadcastArgs];

op! {
    /// The sizes of `input`.
    Pure "tf.Shape" ShapeOf(input: Tensor)
        { out_type: DType => |op| derived::element_or(op, DType::I32) } -> output
}

impl Rules for ShapeOf {
    fn infer(&self) -> Result<Type> {
        counts_type([self.input.rank()], self.out_type)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        counts(b, &self.input.static_dims()?, self.out_type)
    }
}

op! {
    /// The sizes of each of `input`.
    Pure "tf.ShapeN" ShapeN(input: [T])
        { out_type: DType => |op| derived::element_or(op, DType::I32) } -> [output]
}

impl Rules for ShapeN {
    fn infer(&self) -> Result<Vec<Type>> {
        first("input", &self.input)?;
        self.input.iter().map(|input| counts_type([input.rank()], self.out_type)).collect()
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        self.input.iter().map(|input| counts(b, &input.static_dims()?, self.out_type)).collect()
    }
}

op! {
    /// The number of elements in `input`.
    Pure "tf.Size" Size(input: Tensor)
        { out_type: DType => |op| derived::element_or(op, DType::I32) } -> output
}

impl Rules for Size {
    fn infer(&self) -> Result<Type> {
        counts_type([], self.out_type)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(counts(b, &[b.expr(&self.input).element_count()], self.out_type)?.squeeze(0))
    }
}

op! {
    /// The number of axes of `input`.
    Pure "tf.Rank" Rank(input: Tensor) -> output
}

impl Rules for Rank {
    fn infer(&self) -> Result<Type> {
        counts_type([], DType::I32)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.scalar(DType::I32, b.expr(&self.input).rank()))
    }
}

op! {
    /// The shape to which the shapes `s0` and `s1` broadcast.
    Pure "tf.BroadcastArgs" BroadcastArgs(s0: (T & Index), s1: T) -> r0
}

impl BroadcastArgs {
    fn shape(&self) -> Result<Shape> {
        self.s0.to_shape("s0")?.broadcast(&self.s1.to_shape("s1")?)
    }
}

impl Rules for BroadcastArgs {
    fn infer(&self) -> Result<Type> {
        self.s0.with_dims([self.shape()?.rank()])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let sizes = self.shape()?.to_static();
        let sizes = sizes.ok_or_else(|| super::operands::depends_on_data("a shape that"))?;
        counts(b, &sizes, self.s0.dtype()?)
    }
}

fn counts_type<const N: usize>(dims: [Option<usize>; N], dtype: DType) -> Result<Type> {
    let is_index = matches!(dtype, DType::I32 | DType::I64);
    ensure!(is_index, "needs 'out_type' to be int32 or int64, but got {dtype}");
    Ok(Type::tensor(dims.into_iter().collect(), dtype))
}

fn counts<'b>(b: &'b Lowering, values: &[usize], dtype: DType) -> Result<Expr<'b>> {
    let fits = dtype == DType::I64 || values.iter().all(|&value| i32::try_from(value).is_ok());
    ensure!(fits, "cannot give {values:?} as {dtype}");
    Ok(b.vector(dtype, values.iter().copied()))
}
