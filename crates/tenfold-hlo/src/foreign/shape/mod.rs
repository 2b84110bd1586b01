//! The part of the `shape` dialect that exporters use: shapes as values, and demands on them.

pub(super) mod demands;
mod syntax;

pub(super) use syntax::SYNTAX;
use tenfold_ir::{
    Builder, DType, Dim, Dims, Name, Operand, Result, Shape, Tensor, Type, TypeKind, Types, Values,
    ensure, error, family,
};

use super::{Read, computed, folded, index, small};
use crate::interpreter::{Data, Known, Run};
use crate::rules::{NEVER_FOLD, Rules, Style, op};

family![
    ConstShape,
    ConstSize,
    ShapeOf,
    Broadcast,
    AnyShape,
    Concat,
    FromExtents,
    ToExtentTensor,
    NumElements,
    Rank,
    GetExtent,
    DimOp,
    IndexToSize,
    SizeToIndex,
    ShapeEq,
    IsBroadcastable,
    SplitAt,
];

pub(super) const SHAPE: &str = "!shape.shape";
pub(super) const SIZE: &str = "!shape.size";
const WITNESS: &str = "!shape.witness";

fn named(name: &'static str) -> Type {
    Type::new(TypeKind::Opaque(Name::new_static(name)))
}

macro_rules! ops {
    ($($doc:literal $name:literal $view:ident $operands:tt $({$($attributes:tt)*})?;)*) => {
        $(op! {
            #[doc = $doc]
            Pure $name $view $operands $({$($attributes)*})? -> result
        })*
    };
}

ops! {
    "The sizes in `shape`." "shape.const_shape" ConstShape() { shape: Vec<i64> };
    "The size `value`." "shape.const_size" ConstSize() { value: i64 };
    "The shape of a tensor." "shape.shape_of" ShapeOf(arg: Tensor);
    "The shape after NumPy's broadcasting." "shape.broadcast" Broadcast(shapes: [Any]);
    "One of several shapes that are the same." "shape.any" AnyShape(inputs: [Any]);
    "The sizes of one shape and then of another." "shape.concat" Concat(lhs: Any, rhs: Any);
    "A shape of these sizes." "shape.from_extents" FromExtents(extents: [Any]);
    "A shape as a tensor." "shape.to_extent_tensor" ToExtentTensor(input: Any);
    "The product of a shape's sizes." "shape.num_elements" NumElements(shape: Any);
    "The number of a shape's sizes." "shape.rank" Rank(shape: Any);
    "One size of a shape." "shape.get_extent" GetExtent(shape: Any, dim: Any);
    "The size of one axis of a tensor." "shape.dim" DimOp(value: Tensor, index: Any);
    "An index as a size." "shape.index_to_size" IndexToSize(arg: Any);
    "A size as an index." "shape.size_to_index" SizeToIndex(arg: Any);
    "Whether shapes are the same." "shape.shape_eq" ShapeEq(shapes: [Any]);
    "Whether shapes broadcast together." "shape.is_broadcastable" IsBroadcastable(shapes: [Any]);
}

computed! {
    ConstShape: |op, _| shape_type(&op.declared, op.shape.len().into()), Tensor::vector(op.shape.clone());
    ConstSize: |op, _| size_type(&op.declared), Tensor::scalar(op.value);
    ShapeOf: |op, _| shape_type(&op.declared, op.arg.rank().into()), vector(&op.arg.static_dims()?);
    Broadcast: |op, read| {
        let longest = op.shapes.iter().try_fold(0, |longest, shape| Some(rank(shape).get()?.max(longest)));
        shape_type(&op.declared, longest.into())
    }, vector(&broadcast(&read_all(&op.shapes, read)?)?);
    AnyShape: |op, read| shape_type(&op.declared, op.inputs.first().map_or(Dim::UNKNOWN, rank)),
        vector(&sizes(&read(op.inputs.first().ok_or_else(|| error!("there is no shape"))?)?)?);
    Concat: |op, read| shape_type(&op.declared, rank(&op.lhs) + rank(&op.rhs)),
        vector(&[&sizes(&read(&op.lhs)?)?[..], &sizes(&read(&op.rhs)?)?].concat());
    FromExtents: |op, read| shape_type(&op.declared, op.extents.len().into()),
        Tensor::vector(op.extents.iter().map(|size| number(&read(size)?)).collect::<Result<_>>()?);
    ToExtentTensor: |op, read| shape_type(&op.declared, rank(&op.input)), vector(&sizes(&read(&op.input)?)?);
    NumElements: |op, read| size_type(&op.declared),
        Tensor::scalar(tenfold_tensor::element_count(&sizes(&read(&op.shape)?)?)? as i64);
    Rank: |op, read| size_type(&op.declared), Tensor::scalar(sizes(&read(&op.shape)?)?.len() as i64);
    GetExtent: |op, read| size_type(&op.declared), {
        let (shape, axis) = (sizes(&read(&op.shape)?)?, number(&read(&op.dim)?)?);
        let size = usize::try_from(axis).ok().and_then(|axis| shape.get(axis));
        Tensor::scalar(*size.ok_or_else(|| error!("the shape {shape:?} has no axis {axis}"))? as i64)
    };
    DimOp: |op, read| size_type(&op.declared), super::tensor::size_of_axis(&op.value, &read(&op.index)?)?;
    IndexToSize: |op, read| size_type(&op.declared), Tensor::scalar(number(&read(&op.arg)?)?);
    SizeToIndex: |op, read| index(), Tensor::scalar(number(&read(&op.arg)?)?);
    ShapeEq: |op, read| DType::Bool.into(), Tensor::scalar(expect_same(&read_all(&op.shapes, read)?).is_ok());
    IsBroadcastable: |op, read| DType::Bool.into(), Tensor::scalar(broadcast(&read_all(&op.shapes, read)?).is_ok());
}

op! {
    /// The sizes before an axis, and the rest. A negative axis counts from the end.
    Pure "shape.split_at" SplitAt(operand: Any, index: Any) -> head, tail
}

impl SplitAt {
    fn parts(&self, read: Read) -> Result<[Tensor; 2]> {
        let (shape, index) = (sizes(&read(&self.operand)?)?, number(&read(&self.index)?)?);
        let axis = usize::try_from(if index < 0 { index + shape.len() as i64 } else { index });
        let parts = axis.ok().and_then(|axis| shape.split_at_checked(axis));
        let (head, tail) =
            parts.ok_or_else(|| error!("cannot split the shape {shape:?} at {index}"))?;
        Ok([vector(head), vector(tail)])
    }
}

impl Rules for SplitAt {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        Ok(self.declared.chunks(1).map(|declared| shape_type(declared, Dim::UNKNOWN)).collect())
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        Ok(self.parts(Known::data)?.into_iter().map(Into::into).collect())
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let parts = self.parts(small).ok()?.into_iter().zip(self.declared.chunks(1));
        parts.map(|(part, declared)| Some(folded(b, declared, Ok(part))?[0])).collect()
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

/// How many sizes an operand that is a shape holds.
fn rank(shape: &Operand) -> Dim {
    shape.dim(0)
}

/// The type of a result that is a shape with `rank` sizes.
fn shape_type(declared: &[Type], rank: Dim) -> Type {
    match declared {
        [ty] if *ty == named(SHAPE) => ty.clone(),
        _ => Type::tensor([rank].into_iter().collect(), index()),
    }
}

/// The type of a result that is a size.
fn size_type(declared: &[Type]) -> Type {
    declared.iter().find(|&ty| *ty == named(SIZE)).cloned().unwrap_or_else(index)
}

fn vector(sizes: &[usize]) -> Tensor {
    Tensor::vector(sizes.iter().map(|&size| size as i64).collect())
}

pub(super) fn number(tensor: &Tensor) -> Result<i64> {
    ensure!(tensor.rank() == 0, "expected one index, but got a {}", Type::of(tensor));
    Ok(tensor.to_i64s()?[0])
}

pub(super) fn sizes(tensor: &Tensor) -> Result<Dims> {
    let sizes: Option<Dims> =
        tensor.to_i64s()?.into_iter().map(|size| size.try_into().ok()).collect();
    sizes.filter(|_| tensor.rank() == 1).ok_or_else(|| error!("{tensor} is not a shape"))
}

fn read_all(shapes: &[Operand], read: Read) -> Result<Vec<Dims>> {
    shapes.iter().map(|shape| sizes(&read(shape)?)).collect()
}

fn broadcast(shapes: &[Dims]) -> Result<Dims> {
    let shape =
        shapes.iter().try_fold(Shape::SCALAR, |shape, next| shape.broadcast(&next[..].into()))?;
    Ok(shape.to_static().unwrap_or_default())
}

fn expect_same(shapes: &[Dims]) -> Result<()> {
    ensure!(
        shapes.windows(2).all(|pair| pair[0] == pair[1]),
        "the shapes {shapes:?} are not the same"
    );
    Ok(())
}
