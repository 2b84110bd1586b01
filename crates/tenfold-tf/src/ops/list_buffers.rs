//! The buffers that tensor lists become: tensors with one slice for each element. These ops are
//! Tenfold's own, and are needed only where sizes are unknown until a program is specialised.
//!
//! A list can be made before the shape of its elements is known. Its buffer is then *pending*: it
//! stays a [`NewBuffer`] in the lowered program, and stands for zeros until a write tells the shape.

use tenfold_ir::{NewOp, Tensor};
use tenfold_tensor::limits::MAX_RANK;

use super::lists::stacked;
use super::prelude::*;
use crate::term::{Term, Terms, shape_literal};

family![NewBuffer, ShapeBuffer, ResizeBuffer, BufferSizes];

op! {
    /// A buffer of `length` elements of zeros.
    Pure "tf._NewBuffer" NewBuffer(length: Index, element_shape: Index)
        { dtype: DType => derived::element } -> buffer
}

impl Rules for NewBuffer {
    fn infer(&self) -> Result<Type> {
        let element = Type::tensor(partial_shape(&self.element_shape)?, self.dtype);
        Ok(stacked(known_length(&self.length)?, &element))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (length, elements) = (fixed_length(&self.length)?, partial_shape(&self.element_shape)?);
        Blank { length, elements, dtype: self.dtype }.build(b)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let shape = self.infer().ok()?.shape().clone();
        let zero = Tensor::full(self.dtype, &[], 0).ok().filter(|_| shape.is_static())?;
        simplified([shape_literal(b, &shape).fill(b.literal(zero))])
    }
}

op! {
    /// `buffer`, whose elements must have the shape `element_shape`. Together they must tell it all.
    Pure "tf._ShapeBuffer" ShapeBuffer(buffer: Tensor, element_shape: Index) -> output
}

impl Rules for ShapeBuffer {
    fn infer(&self) -> Result<Type> {
        let (held, wanted) = (element_shape(&self.buffer), partial_shape(&self.element_shape)?);
        let Some(shape) = held.merge(&wanted) else {
            let error = error!("uses an element of shape {wanted} in a list of shape {held}");
            return Err(error.help("all elements of a list must have one shape"));
        };
        Ok(stacked(self.buffer.dim(0), &self.buffer.with_shape(shape)?))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let Some(pending) = Blank::pending(b, self.buffer.value) else {
            return Ok(b.expr(&self.buffer));
        };
        let elements =
            self.declared[0].shape().dims().map_or(Shape::UNRANKED, |dims| dims[1..].into());
        ensure!(
            elements.is_static(),
            "reads a list in which no element is set, and whose element shape {elements} is not fully known"
        );
        Blank { elements, ..pending }.build(b)
    }

    fn simplify(&self, _: &Builder) -> Option<Values> {
        let is_checked = self.buffer.shape().is_static() && self.element_shape.constant.is_some();
        is_checked.then(|| [self.buffer.value][..].into())
    }
}

op! {
    /// `buffer`, cut or extended with zeros to `length` elements. With `if_known`, a length that
    /// depends on data leaves it as it is.
    Pure "tf._ResizeBuffer" ResizeBuffer(buffer: Tensor, length: Index) { if_known: bool = false } -> output
}

impl Rules for ResizeBuffer {
    fn infer(&self) -> Result<Type> {
        let element = self.buffer.with_shape(element_shape(&self.buffer))?;
        Ok(stacked(known_length(&self.length)?, &element))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let buffer = b.expr(&self.buffer);
        if self.if_known && self.length.constant.is_none() {
            return Ok(buffer);
        }
        let length = fixed_length(&self.length)?;
        if let Some(pending) = Blank::pending(b, self.buffer.value) {
            return Blank { length, ..pending }.build(b);
        }
        let mut edges = vec![(0, 0); buffer.rank().max(1)];
        edges[0].1 = length as i64 - buffer.dim(0) as i64;
        Ok(if edges[0].1 <= 0 { buffer.slice_axis(0, 0..length) } else { buffer.pad(0, &edges) })
    }

    fn simplify(&self, _: &Builder) -> Option<Values> {
        let length = known_length(&self.length).ok()?.get()?;
        (self.buffer.dim(0) == length).then(|| [self.buffer.value][..].into())
    }
}

op! {
    /// The number of elements in `buffer`, and their shape as far as it is known.
    Pure "tf._BufferSizes" BufferSizes(buffer: Tensor) -> length, element_shape
}

impl Rules for BufferSizes {
    fn infer(&self) -> Result<[Type; 2]> {
        Ok([Type::ranked(&[], DType::I32), Type::unranked(DType::I32)])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 2]> {
        let (length, elements) = match Blank::pending(b, self.buffer.value) {
            Some(pending) => (pending.length, pending.elements),
            None => (b.expr(&self.buffer).dim(0), element_shape(&self.buffer)),
        };
        Ok([b.scalar(DType::I32, length), shape_expr(b, &elements)])
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let length = i32::try_from(*self.buffer.shape().to_static()?.first()?).ok()?;
        simplified([b.int(length), shape_literal(b, &element_shape(&self.buffer))])
    }
}

/// A buffer in which no element is set.
#[derive(Clone, PartialEq)]
pub(crate) struct Blank {
    pub length: usize,
    pub elements: Shape,
    pub dtype: DType,
}

impl Blank {
    /// What a lowered value stands for, if it is a pending buffer.
    pub fn pending(b: &Builder, value: Value) -> Option<Blank> {
        let new = b.producer::<NewBuffer>(value)?;
        let (length, elements) =
            (fixed_length(&new.length).ok()?, partial_shape(&new.element_shape).ok()?);
        Some(Blank { length, elements, dtype: new.dtype })
    }

    /// This, with the elements of a complete buffer of type `model`.
    pub fn shaped_like(&self, model: &Type) -> Option<Blank> {
        let elements = self.elements.merge(&model.shape().dims()?.get(1..)?.into())?;
        Some(Blank { elements, ..self.clone() })
    }

    /// Zeros, or else a pending buffer.
    pub fn build<'b>(&self, b: &'b Builder) -> Result<Expr<'b>> {
        let ty = stacked(self.length.into(), &Type::tensor(self.elements.clone(), self.dtype));
        if let Some(sizes) = ty.shape().to_static() {
            return Ok(b.full(self.dtype, sizes, 0));
        }
        let operands =
            Expr::finish_all([b.scalar(DType::I64, self.length), shape_expr(b, &self.elements)])?;
        let op = b.insert(NewOp::new::<NewBuffer>(&operands).result(ty))?;
        let buffer = b.module().results(op)[0];
        Ok(b.expr(buffer))
    }
}

/// The shape that an `element_shape` operand spells.
pub(super) fn partial_shape(operand: &Operand) -> Result<Shape> {
    let (rank, sizes) = (operand.rank(), operand.ints());
    let is_unranked = rank == Some(0) && sizes.as_ref().is_none_or(|sizes| sizes == &[-1]);
    if is_unranked || rank.is_none() {
        return Ok(Shape::UNRANKED);
    }
    operand.expect_rank("element_shape", 1)?;
    let Some(count) = operand.dim(0).get() else { return Ok(Shape::UNRANKED) };
    ensure!(count < MAX_RANK, "needs elements of a rank below {MAX_RANK}, but got {count}");
    let Some(sizes) = sizes else { return Ok(Shape::of_rank(count)) };
    ensure!(sizes.iter().all(|&size| size >= -1), "needs sizes of -1 or more, but got {sizes:?}");
    Ok(sizes.into_iter().map(Dim::from_signed).collect())
}

fn shape_expr<'b>(b: &'b Builder, shape: &Shape) -> Expr<'b> {
    match shape.dims() {
        Some(dims) => b.vector(DType::I32, dims.iter().map(|dim| dim.to_signed())),
        None => b.scalar(DType::I32, -1),
    }
}

fn element_shape(buffer: &Operand) -> Shape {
    buffer.dims().and_then(|dims| dims.get(1..)).map_or(Shape::UNRANKED, Shape::from)
}

fn known_length(length: &Operand) -> Result<Dim> {
    length.expect_rank("length", 0)?;
    Ok(length.int().map(|length| to_size("length", length)).transpose()?.into())
}

fn fixed_length(length: &Operand) -> Result<usize> {
    known_length(length)?
        .get()
        .ok_or_else(|| super::operands::depends_on_data("a list whose length"))
}

fn simplified<const N: usize>(terms: [Term; N]) -> Option<Values> {
    terms.into_iter().map(|term| term.finish().ok()).collect()
}
