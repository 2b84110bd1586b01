//! Reads TensorFlow's element types, shapes and constant tensors.

use tenfold_ir::{DType, Dim, Dims, Elements, Result, Shape, Tensor, Type, TypeKind};
use tenfold_ir::{ensure, error};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{Buffer, element_count};

use super::proto::{TensorProto, TensorShape};

/// A reference to a TensorFlow 1 variable has the number of its element type, plus this.
const REFERENCE: i32 = 100;

pub const LAST_ELEMENT_TYPE: i32 = 33;

/// The element type that TensorFlow gives this number.
pub fn element_type(number: i32) -> Result<Type> {
    let opaque = |name: &str| Ok(Type::new(TypeKind::Opaque(format!("!tf_type.{name}").into())));
    let dtype = match if number > REFERENCE { number - REFERENCE } else { number } {
        1 => DType::F32,
        2 => DType::F64,
        3 => DType::I32,
        4 => DType::U8,
        5 => DType::I16,
        6 => DType::I8,
        7 => DType::String,
        8 => DType::C64,
        9 => DType::I64,
        10 => DType::Bool,
        11 => return opaque("qint8"),
        12 => return opaque("quint8"),
        13 => return opaque("qint32"),
        14 => DType::BF16,
        15 => return opaque("qint16"),
        16 => return opaque("quint16"),
        17 => DType::U16,
        18 => DType::C128,
        19 => DType::F16,
        20 => return Ok(Type::new(TypeKind::Resource(vec![]))),
        21 => return Ok(Type::new(TypeKind::Variant(vec![]))),
        22 => DType::U32,
        23 => DType::U64,
        24 => DType::F8E5M2,
        25 => DType::F8E4M3FN,
        26 => DType::F8E4M3FNUZ,
        27 => DType::F8E4M3B11FNUZ,
        28 => DType::F8E5M2FNUZ,
        29 => DType::I4,
        30 => DType::U4,
        31 => DType::I2,
        32 => DType::U2,
        33 => DType::F4E2M1FN,
        _ => return Err(error!("expected an element type, but found the number {number}")),
    };
    Ok(dtype.into())
}

/// The plain integer type for `qint8` or a relative, and any other element type as it is.
pub fn unquantized(element: Type) -> Type {
    let integers =
        [(11, DType::I8), (12, DType::U8), (13, DType::I32), (15, DType::I16), (16, DType::U16)];
    let is_opaque = matches!(element.kind(), TypeKind::Opaque(_));
    let is_it = |&(number, _): &(i32, DType)| {
        is_opaque && element_type(number).is_ok_and(|ty| ty == element)
    };
    integers.into_iter().find(is_it).map_or(element.clone(), |(_, dtype)| dtype.into())
}

/// The element type that a graph which runs has for this number.
pub fn unquantized_element(number: i32) -> Result<Type> {
    element_type(number).map(unquantized)
}

/// The element type, which must be one that a [`Tensor`] can hold.
pub fn dtype(number: i32) -> Result<DType> {
    let element = unquantized_element(number)?;
    element.dtype().ok_or_else(|| error!("stored tensors of type {element} are not supported"))
}

pub fn shape(proto: &TensorShape) -> Result<Shape> {
    if proto.unknown_rank {
        return Ok(Shape::UNRANKED);
    }
    let shape: Shape = proto.dims.iter().map(|dim| Dim::from_signed(dim.size)).collect();
    shape.check_limits()?;
    Ok(shape)
}

/// The sizes of a stored tensor.
pub fn dims(proto: &TensorShape) -> Result<Dims> {
    let shape = shape(proto)?;
    shape.to_static().ok_or_else(|| error!("a stored tensor needs known sizes, but has {shape}"))
}

/// Reads a constant. Its bytes are shared with `file` if they lie there, and a splat stays one.
pub fn elements(proto: TensorProto, file: &Buffer) -> Result<Elements> {
    let dtype = dtype(proto.dtype)?;
    let dims = dims(&proto.shape.clone().unwrap_or_default())?;
    let tensor = match (dtype, proto.content.is_empty()) {
        (_, true) => fill(listed_values(dtype, proto)?, &dims)?,
        (DType::String, false) => {
            let mut rest = &proto.content[..];
            let lengths = string_lengths(&mut rest, element_count(&dims)?)?;
            Tensor::from_strings(&dims, split_strings(rest, &lengths)?)?
        }
        (_, false) => {
            let bytes = file.slice_ref(&proto.content);
            Tensor::from_buffer(dtype, &dims, bytes.unwrap_or_else(|| Buffer::new(proto.content)))?
        }
    };
    Elements::new(Type::ranked(&dims, dtype), tensor)
}

/// The values in the list for `dtype`, as a vector.
pub fn listed_values(dtype: DType, proto: TensorProto) -> Result<Tensor> {
    let narrowed = |values: Vec<i32>| {
        let bytes =
            values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.width()));
        Buffer::copy_of(&bytes.collect::<Vec<u8>>())
    };
    let bytes = match dtype {
        DType::String => return Ok(Tensor::from_strings(&[proto.strings.len()], proto.strings)?),
        DType::Bool => Buffer::from_vec(proto.bools),
        DType::F32 => Buffer::from_vec(proto.floats),
        DType::F64 => Buffer::from_vec(proto.doubles),
        DType::C64 => Buffer::from_vec(proto.complex64_parts),
        DType::C128 => Buffer::from_vec(proto.complex128_parts),
        DType::I64 => Buffer::from_vec(proto.int64s),
        DType::U32 => Buffer::from_vec(proto.uint32s),
        DType::U64 => Buffer::from_vec(proto.uint64s),
        DType::F16 | DType::BF16 => narrowed(proto.halves),
        _ if dtype.is_float() => Buffer::from_vec(proto.narrow_floats),
        _ => narrowed(proto.ints),
    };
    Ok(Tensor::from_buffer(dtype, &[bytes.len() / dtype.width()], bytes)?)
}

/// Completes a list of values: the last is repeated, and none at all means zeros.
fn fill(values: Tensor, dims: &[usize]) -> Result<Tensor> {
    let (count, listed) = (element_count(dims)?, values.len());
    Ok(match listed {
        _ if listed == count => values.reshape(dims)?,
        0 if values.dtype() == DType::String => Tensor::from_strings(&[], vec![vec![]])?,
        0 => Tensor::filled(values.dtype(), &[], |_| ())?,
        1 if count > 0 => values.reshape(&[])?,
        _ => values.take(dims, |position| position.min(listed - 1))?,
    })
}

/// Takes the lengths that stand before the bytes of `count` strings.
pub fn string_lengths(bytes: &mut &[u8], count: usize) -> Result<Vec<u64>> {
    ensure!(count <= bytes.len(), "{} bytes cannot hold {count} strings", bytes.len());
    check_allocation(count, size_of::<Vec<u8>>())?;
    let lengths = (0..count).map(|_| prost::encoding::decode_varint(bytes));
    lengths.collect::<Result<_, _>>().map_err(|_| error!("the lengths of strings are corrupt"))
}

/// Cuts all of `bytes` into strings of these lengths.
pub fn split_strings(mut bytes: &[u8], lengths: &[u64]) -> Result<Vec<Vec<u8>>> {
    let total: u128 = lengths.iter().map(|&length| u128::from(length)).sum();
    ensure!(
        total == bytes.len() as u128,
        "the strings need {total} bytes, but there are {}",
        bytes.len()
    );
    let strings = lengths.iter().filter_map(|&length| bytes.split_off(..length as usize));
    Ok(strings.map(<[u8]>::to_vec).collect())
}
