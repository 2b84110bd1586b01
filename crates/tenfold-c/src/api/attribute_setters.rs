//! Setting the attributes of an operation that is being built.

use bytes::Bytes;
use tenfold_tf::formats::proto::{self, AttrKind, AttrList, FunctionReference, TensorShape};
use tenfold_tf::formats::shape_proto;

use super::building::{TF_OperationDescription, change};
use super::graphs::shape_for;
use super::prelude::*;
use crate::attributes;

fn set(
    desc: Option<&mut TF_OperationDescription>,
    name: Text,
    value: impl FnOnce() -> Result<AttrKind>,
) {
    set_encoded(desc, name, || value().map(attributes::encode));
}

fn set_encoded(
    desc: Option<&mut TF_OperationDescription>,
    name: Text,
    value: impl FnOnce() -> Result<Bytes>,
) {
    change(desc, |_, description| {
        let name = name.get("attr_name")?;
        let value = value().map_err(|it| it.about(format_args!("the attribute '{name}'")))?;
        attributes::set(&mut description.def, name, value);
        Ok(())
    });
}

fn set_list(
    desc: Option<&mut TF_OperationDescription>,
    name: Text,
    items: impl FnOnce() -> Result<AttrList>,
) {
    set(desc, name, || items().map(attributes::list));
}

/// As [`set_encoded`], for a function that has a status of its own.
fn try_to_set(
    desc: Option<&mut TF_OperationDescription>,
    name: Text,
    status: Status,
    value: impl FnOnce() -> Result<Bytes>,
) {
    report(status, || {
        let (desc, value) = (required(desc, "desc")?, value()?);
        name.get("attr_name")?;
        set_encoded(Some(desc), name, || Ok(value));
        Ok(())
    });
}

/// Copies of `count` runs of bytes, from the arrays with these `names`.
fn each_of(
    data: &Items<Data>,
    lengths: &Items<usize>,
    count: c_int,
    names: [&str; 2],
) -> Result<Vec<Bytes>> {
    let pairs = data.get(count, names[0])?.iter().zip(lengths.get(count, names[1])?);
    pairs.map(|(data, &length)| Ok(Bytes::copy_from_slice(data.get(length, names[0])?))).collect()
}

fn decode_shape(encoded: &Bytes) -> Result<TensorShape> {
    Ok(proto::decode(encoded, "a TensorShapeProto in 'proto'")?)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrString(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    value: Data,
    length: usize,
) {
    set(desc, attr_name, || {
        Ok(AttrKind::String(Bytes::copy_from_slice(value.get(length, "value")?)))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrStringList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    values: Items<Data>,
    lengths: Items<usize>,
    num_values: c_int,
) {
    set_list(desc, attr_name, || {
        let strings = each_of(&values, &lengths, num_values, ["values", "lengths"])?;
        Ok(AttrList { strings, ..AttrList::default() })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrInt(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    value: i64,
) {
    set(desc, attr_name, || Ok(AttrKind::Int(value)));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrIntList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    values: Items<i64>,
    num_values: c_int,
) {
    set_list(desc, attr_name, || {
        Ok(AttrList { ints: values.get(num_values, "values")?.into(), ..AttrList::default() })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrFloat(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    value: f32,
) {
    set(desc, attr_name, || Ok(AttrKind::Float(value)));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrFloatList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    values: Items<f32>,
    num_values: c_int,
) {
    set_list(desc, attr_name, || {
        Ok(AttrList { floats: values.get(num_values, "values")?.into(), ..AttrList::default() })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrBool(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    value: c_uchar,
) {
    set(desc, attr_name, || Ok(AttrKind::Bool(value != 0)));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrBoolList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    values: Items<c_uchar>,
    num_values: c_int,
) {
    set_list(desc, attr_name, || {
        let bools = values.get(num_values, "values")?.iter().map(|&value| value != 0).collect();
        Ok(AttrList { bools, ..AttrList::default() })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrType(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    value: TF_DataType,
) {
    set(desc, attr_name, || Ok(AttrKind::Type(value)));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrTypeList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    values: Items<TF_DataType>,
    num_values: c_int,
) {
    set_list(desc, attr_name, || {
        Ok(AttrList { types: values.get(num_values, "values")?.into(), ..AttrList::default() })
    });
}

/// Makes the attribute a parameter of a function. Such a function can be written, but not run.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrPlaceholder(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    placeholder: Text,
) {
    set(desc, attr_name, || Ok(AttrKind::Placeholder(placeholder.get("placeholder")?.into())));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrFuncName(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    value: Data,
    length: usize,
) {
    set(desc, attr_name, || {
        let name = str::from_utf8(value.get(length, "value")?);
        let name = name.map_err(|_| error!("'value' is not UTF-8"))?.into();
        Ok(AttrKind::Function(FunctionReference { name }))
    });
}

/// An unknown size or rank is -1.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrShape(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    dims: Items<i64>,
    num_dims: c_int,
) {
    set(desc, attr_name, || Ok(AttrKind::Shape(shape_proto(&shape_for(&dims, num_dims, "dims")?))));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrShapeList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    dims: Items<Items<i64>>,
    num_dims: Items<c_int>,
    num_shapes: c_int,
) {
    set_list(desc, attr_name, || {
        let each = dims.get(num_shapes, "dims")?.iter().zip(num_dims.get(num_shapes, "num_dims")?);
        let shapes = each.map(|(dims, &rank)| Ok(shape_proto(&shape_for(dims, rank, "dims")?)));
        Ok(AttrList { shapes: shapes.collect::<Result<_>>()?, ..AttrList::default() })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrTensorShapeProto(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    proto: Data,
    proto_len: usize,
    status: Status,
) {
    try_to_set(desc, attr_name, status, || {
        let shape = decode_shape(&Bytes::copy_from_slice(proto.get(proto_len, "proto")?))?;
        Ok(attributes::encode(AttrKind::Shape(shape)))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrTensorShapeProtoList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    protos: Items<Data>,
    proto_lens: Items<usize>,
    num_shapes: c_int,
    status: Status,
) {
    try_to_set(desc, attr_name, status, || {
        let each = each_of(&protos, &proto_lens, num_shapes, ["protos", "proto_lens"])?;
        let shapes = each.iter().map(decode_shape).collect::<Result<_>>()?;
        Ok(attributes::encode(attributes::list(AttrList { shapes, ..AttrList::default() })))
    });
}

/// Copies the tensor.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrTensor(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    value: Option<&TF_Tensor>,
    status: Status,
) {
    try_to_set(desc, attr_name, status, || {
        Ok(attributes::encode(AttrKind::Tensor(TF_Tensor::to_proto(value, "value")?.into())))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrTensorList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    values: Items<Handle<TF_Tensor>>,
    num_values: c_int,
    status: Status,
) {
    try_to_set(desc, attr_name, status, || {
        let each = values.get(num_values, "values")?.iter();
        let each = each.map(|value| TF_Tensor::to_proto(Some(value.get("values")?), "values"));
        let tensors = each.collect::<Result<_>>()?;
        Ok(attributes::encode(attributes::list(AttrList { tensors, ..AttrList::default() })))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttrValueProto(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: Text,
    proto: Data,
    proto_len: usize,
    status: Status,
) {
    try_to_set(desc, attr_name, status, || attributes::checked(proto.get(proto_len, "proto")?));
}
