//! Writes types, shapes, constants and attributes as protocol buffers.

use bytes::Bytes;
use tenfold_ir::{Attribute, DType, Elements, Result, Shape, Type, bail, ensure, error};

use crate::formats::proto::{
    AttrKind, AttrList, FunctionReference, TensorDim, TensorProto, TensorShape,
};
use crate::formats::tensor;

/// The number that TensorFlow gives the elements of `ty`.
pub fn element_number(ty: &Type) -> Result<i32> {
    let ty = ty.dereferenced();
    let is_it = |&number: &i32| {
        tensor::element_type(number).is_ok_and(|known| known.is_compatible(ty.element()))
    };
    (1..=tensor::LAST_ELEMENT_TYPE)
        .find(is_it)
        .ok_or_else(|| error!("TensorFlow has no element type {}", ty.element()))
}

pub fn element_kind(ty: &Type) -> Result<AttrKind> {
    element_number(ty).map(AttrKind::Type)
}

pub fn shape_proto(shape: &Shape) -> TensorShape {
    let dims =
        shape.dims().unwrap_or_default().iter().map(|dim| TensorDim { size: dim.to_signed() });
    TensorShape { dims: dims.collect(), unknown_rank: shape.rank().is_none() }
}

/// A splat of a common type stays one value.
pub fn tensor_proto(value: &Elements) -> Result<TensorProto> {
    let (dtype, shape) = (element_number(value.ty())?, Some(shape_proto(value.ty().shape())));
    let (mut proto, stored) =
        (TensorProto { dtype, shape, ..TensorProto::default() }, value.stored());
    match stored.dtype() {
        DType::String => proto.strings = value.tensor()?.as_strings()?.to_vec(),
        _ if value.ty().shape().element_count() == 0 => {}
        DType::F32 if value.is_splat() => proto.floats = stored.words().into(),
        DType::F64 if value.is_splat() => proto.doubles = stored.words().into(),
        DType::I32 if value.is_splat() => proto.ints = stored.words().into(),
        DType::I64 if value.is_splat() => proto.int64s = stored.words().into(),
        _ => {
            proto.content =
                value.tensor()?.buffer().cloned().map(Bytes::from_owner).unwrap_or_default()
        }
    }
    Ok(proto)
}

/// `function` gives the name under which a function is written.
pub fn attribute_kind(
    value: &Attribute,
    function: &mut impl FnMut(&str) -> Result<String>,
) -> Result<AttrKind> {
    Ok(match value {
        Attribute::Bool(value) => AttrKind::Bool(*value),
        Attribute::Int(value, _) => AttrKind::Int(*value),
        Attribute::Float(value, _) => AttrKind::Float(value.get() as f32),
        Attribute::String(bytes) => AttrKind::String(Bytes::copy_from_slice(bytes)),
        Attribute::Type(ty) => element_kind(ty)?,
        Attribute::Shape(shape) => AttrKind::Shape(shape_proto(shape)),
        Attribute::Elements(value) => AttrKind::Tensor(tensor_proto(value)?.into()),
        Attribute::Symbol(symbol) if symbol.0.is_empty() => {
            AttrKind::Function(FunctionReference::default())
        }
        Attribute::Symbol(symbol) => {
            AttrKind::Function(FunctionReference { name: function(&symbol.0)? })
        }
        Attribute::DenseArray(values) => {
            AttrKind::List(AttrList { ints: values.to_i64s()?, ..AttrList::default() }.into())
        }
        Attribute::Array(items) => {
            let mut list = AttrList::default();
            for item in items.iter() {
                ensure!(
                    !matches!(item, Attribute::Array(_)),
                    "a GraphDef cannot hold a list of lists"
                );
                match attribute_kind(item, function)? {
                    AttrKind::Bool(value) => list.bools.push(value),
                    AttrKind::Int(value) => list.ints.push(value),
                    AttrKind::Float(value) => list.floats.push(value),
                    AttrKind::String(value) => list.strings.push(value),
                    AttrKind::Type(value) => list.types.push(value),
                    AttrKind::Shape(value) => list.shapes.push(value),
                    AttrKind::Tensor(value) => list.tensors.push(*value),
                    AttrKind::Function(value) => list.functions.push(value),
                    AttrKind::List(_) | AttrKind::Placeholder(_) => {
                        bail!("a GraphDef cannot hold a list of lists")
                    }
                }
            }
            AttrKind::List(list.into())
        }
        other => bail!("a GraphDef cannot hold {}", other.describe()),
    })
}
