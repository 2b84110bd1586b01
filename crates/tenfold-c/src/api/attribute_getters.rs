//! Reading the attributes of an operation.

use bytes::Bytes;
use prost::Message;
use tenfold_tf::formats::proto::{AttrKind, AttrList, TensorShape};

use super::prelude::*;
use super::status::{TF_Code, TF_INVALID_ARGUMENT, TF_NOT_FOUND};
use crate::attributes;
use crate::failure::Failure;

enumeration! {
    TF_AttrType {
        TF_ATTR_STRING = 0,
        TF_ATTR_INT = 1,
        TF_ATTR_FLOAT = 2,
        TF_ATTR_BOOL = 3,
        TF_ATTR_TYPE = 4,
        TF_ATTR_SHAPE = 5,
        TF_ATTR_TENSOR = 6,
        TF_ATTR_PLACEHOLDER = 7,
        TF_ATTR_FUNC = 8,
    }
}

/// The names of the cases of [`TF_AttrType`], in order.
const KINDS: [&str; 9] =
    ["string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func"];

/// `total_size` is the bytes of all strings or the sizes of all shapes, and otherwise -1.
#[derive(Default)]
#[repr(C)]
pub struct TF_AttrMetadata {
    is_list: c_uchar,
    list_size: i64,
    r#type: TF_AttrType,
    total_size: i64,
}

/// `code` is what TensorFlow reports if the attribute is missing, which differs between functions.
fn encoded(oper: Option<&TF_Operation>, name: &Text, code: TF_Code) -> Result<Bytes> {
    let name = name.get("attr_name")?;
    required(oper, "oper")?.with(|graph, node| {
        let def = graph.def(node);
        let missing =
            || Failure::new(code, format!("the node '{}' has no attribute '{name}'", def.name));
        Ok(attributes::encoded(def, name).ok_or_else(missing)?.clone())
    })
}

/// The value of an attribute, which must be of the type `kind`.
fn value_of(oper: Option<&TF_Operation>, name: &Text, kind: &str) -> Result<AttrKind> {
    let is_text = kind.contains("string");
    let value = attributes::decode(&encoded(
        oper,
        name,
        if is_text { TF_INVALID_ARGUMENT } else { TF_NOT_FOUND },
    )?)?;
    let (name, found) = (name.get("attr_name")?, attributes::kind_name(&value));
    ensure!(
        attributes::is_a(&value, kind),
        "the attribute '{name}' is of type {found}, not {kind}"
    );
    Ok(value)
}

/// The contents of the case `$case` of an attribute's value, which must be of the type `$kind`.
macro_rules! get {
    ($oper:ident, $name:ident, $case:ident $kind:literal) => {
        match value_of($oper, &$name, $kind)? {
            AttrKind::$case(value) => value,
            _ => bail!("the attribute is not of type {}", $kind),
        }
    };
}

fn rank(shape: &TensorShape) -> c_int {
    if shape.unknown_rank { -1 } else { shape.dims.len() as c_int }
}

fn sizes(shape: &TensorShape) -> impl Iterator<Item = i64> {
    shape.dims.iter().map(|dim| dim.size)
}

/// The type of the items of an empty list, which only the op's definition tells.
fn declared_items(oper: Option<&TF_Operation>, name: &str) -> Result<String> {
    required(oper, "oper")?.with(|graph, node| {
        let mut declared = graph.nodes[node].definition.iter().flat_map(|op| &op.attributes);
        let kind = declared.find(|it| it.name == name).and_then(|it| it.kind.strip_prefix("list("));
        Ok(kind.unwrap_or("string").trim_end_matches(')').into())
    })
}

/// Where each of some runs with these lengths starts, if they stand in a row.
fn starts(lengths: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)))
}

fn name_at(oper: Option<&TF_Operation>, index: c_int) -> Result<String> {
    required(oper, "oper")?.with(|graph, node| {
        let all = &graph.def(node).attributes;
        match usize::try_from(index).ok().and_then(|index| all.get(index)) {
            Some(entry) => Ok(entry.name.clone()),
            None => {
                fail!(TF_OUT_OF_RANGE, "'index' is {index}, but there are {} attributes", all.len())
            }
        }
    })
}

fn total_size(list: &AttrList) -> Option<usize> {
    let strings = list.strings.iter().map(Bytes::len);
    strings.chain(list.shapes.iter().map(|shape| shape.dims.len())).reduce(|a, b| a + b)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrMetadata(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    status: Status,
) -> TF_AttrMetadata {
    report(status, || {
        let value = attributes::decode(&encoded(oper, &attr_name, TF_INVALID_ARGUMENT)?)?;
        let (kind, list_size, total_size) = match &value {
            AttrKind::List(list) => {
                let (kind, count) = match attributes::items_of(list) {
                    Some((kind, count)) => (kind.into(), count),
                    None => (declared_items(oper, attr_name.get("attr_name")?)?, 0),
                };
                (kind, count as i64, total_size(list).map_or(-1, |size| size as i64))
            }
            AttrKind::String(bytes) => (attributes::kind_name(&value), -1, bytes.len() as i64),
            AttrKind::Shape(shape) => (attributes::kind_name(&value), -1, rank(shape).into()),
            _ => (attributes::kind_name(&value), -1, -1),
        };
        let r#type = KINDS.iter().position(|&known| known == kind).unwrap_or(0) as TF_AttrType;
        Ok(TF_AttrMetadata { is_list: (list_size >= 0).into(), list_size, r#type, total_size })
    })
}

/// No zero is written after the bytes.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrString(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    value: Room,
    max_length: usize,
    status: Status,
) {
    report(status, || {
        value.bytes().fill(max_length, "value", get!(oper, attr_name, String "string")).map(drop)
    });
}

/// The bytes go into `storage`, and `values` point into that.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrStringList(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    values: Slots<*mut c_void>,
    lengths: Slots<usize>,
    max_values: c_int,
    storage: Room,
    storage_size: usize,
    status: Status,
) {
    report(status, || {
        let mut strings = get!(oper, attr_name, List "list(string)").strings;
        strings.truncate(values.expect(max_values, "values")?);
        let (all, storage) = (strings.concat(), storage.bytes());
        ensure!(all.len() <= storage_size, "'storage_size' must be at least {}", all.len());
        storage.fill(storage_size, "storage", all)?;
        let starts =
            starts(strings.iter().map(Bytes::len)).map(|start| storage.address(start).cast());
        values.fill(max_values, "values", starts)?;
        lengths.fill(max_values, "lengths", strings.iter().map(Bytes::len)).map(drop)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrInt(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    value: Slots<i64>,
    status: Status,
) {
    report(status, || value.set("value", get!(oper, attr_name, Int "int")));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrIntList(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    values: Slots<i64>,
    max_values: c_int,
    status: Status,
) {
    report(status, || {
        let items = get!(oper, attr_name, List "list(int)").ints;
        values.fill(max_values, "values", items).map(drop)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrFloat(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    value: Slots<f32>,
    status: Status,
) {
    report(status, || value.set("value", get!(oper, attr_name, Float "float")));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrFloatList(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    values: Slots<f32>,
    max_values: c_int,
    status: Status,
) {
    report(status, || {
        let items = get!(oper, attr_name, List "list(float)").floats;
        values.fill(max_values, "values", items).map(drop)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrBool(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    value: Slots<c_uchar>,
    status: Status,
) {
    report(status, || value.set("value", get!(oper, attr_name, Bool "bool").into()));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrBoolList(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    values: Slots<c_uchar>,
    max_values: c_int,
    status: Status,
) {
    report(status, || {
        let items = get!(oper, attr_name, List "list(bool)").bools;
        values.fill(max_values, "values", items.into_iter().map(c_uchar::from)).map(drop)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrType(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    value: Slots<TF_DataType>,
    status: Status,
) {
    report(status, || value.set("value", get!(oper, attr_name, Type "type")));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrTypeList(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    values: Slots<TF_DataType>,
    max_values: c_int,
    status: Status,
) {
    report(status, || {
        let items = get!(oper, attr_name, List "list(type)").types;
        values.fill(max_values, "values", items).map(drop)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrShape(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    value: Slots<i64>,
    num_dims: c_int,
    status: Status,
) {
    report(status, || {
        let shape = get!(oper, attr_name, Shape "shape");
        value.fill(num_dims.max(0), "value", sizes(&shape)).map(drop)
    });
}

/// The sizes go into `storage`, and `dims` point into that.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrShapeList(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    dims: Slots<*mut i64>,
    num_dims: Slots<c_int>,
    num_shapes: c_int,
    storage: Slots<i64>,
    storage_size: c_int,
    status: Status,
) {
    report(status, || {
        let mut shapes = get!(oper, attr_name, List "list(shape)").shapes;
        shapes.truncate(dims.expect(num_shapes, "dims")?);
        let all = Vec::from_iter(shapes.iter().flat_map(sizes));
        let room = storage.expect(storage_size, "storage")?;
        ensure!(all.len() <= room, "'storage_size' must be at least {}", all.len());
        storage.fill(room, "storage", all)?;
        let starts = starts(shapes.iter().map(|shape| shape.dims.len()));
        dims.fill(num_shapes, "dims", starts.map(|start| storage.address(start)))?;
        num_dims.fill(num_shapes, "num_dims", shapes.iter().map(rank)).map(drop)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrTensorShapeProto(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    value: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        TF_Buffer::fill(value, "value", &get!(oper, attr_name, Shape "shape").encode_to_vec())
    });
}

/// The caller deletes the buffers.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrTensorShapeProtoList(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    values: Slots<Box<TF_Buffer>>,
    max_values: c_int,
    status: Status,
) {
    report(status, || {
        let shapes = get!(oper, attr_name, List "list(shape)").shapes;
        let wanted = shapes.iter().take(values.expect(max_values, "values")?);
        let buffers = wanted.map(|shape| TF_Buffer::of(&shape.encode_to_vec()).map(Box::new));
        values.fill(max_values, "values", buffers.collect::<Result<Vec<_>>>()?).map(drop)
    });
}

/// The caller deletes the tensor.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrTensor(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    value: Slots<Option<Box<TF_Tensor>>>,
    status: Status,
) {
    report(status, || {
        value.set("value", None)?;
        let tensor = TF_Tensor::of_proto(*get!(oper, attr_name, Tensor "tensor"))?;
        value.set("value", Some(tensor))
    });
}

/// The caller deletes the tensors.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrTensorList(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    values: Slots<Box<TF_Tensor>>,
    max_values: c_int,
    status: Status,
) {
    report(status, || {
        let protos = get!(oper, attr_name, List "list(tensor)").tensors.into_iter();
        let tensors = protos.take(values.expect(max_values, "values")?).map(TF_Tensor::of_proto);
        values.fill(max_values, "values", tensors.collect::<Result<Vec<_>>>()?).map(drop)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrValueProto(
    oper: Option<&TF_Operation>,
    attr_name: Text,
    output_attr_value: Option<&mut TF_Buffer>,
    status: Status,
) {
    report(status, || {
        TF_Buffer::fill(
            output_attr_value,
            "output_attr_value",
            &encoded(oper, &attr_name, TF_INVALID_ARGUMENT)?,
        )
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetNumAttrs(oper: Option<&TF_Operation>) -> c_int {
    quietly(|| {
        required(oper, "oper")?.with(|graph, node| Ok(graph.def(node).attributes.len() as c_int))
    })
}

/// The attributes are sorted by name. It gives -1 if there is none at `index`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrNameLength(
    oper: Option<&TF_Operation>,
    index: c_int,
) -> c_int {
    report_or(None, -1, || Ok(name_at(oper, index)?.len() as c_int))
}

/// No zero is written after the name.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationGetAttrName(
    oper: Option<&TF_Operation>,
    index: c_int,
    output: Slots<c_char>,
    status: Status,
) {
    report(status, || {
        let name = name_at(oper, index)?;
        output.fill(name.len(), "output", name.bytes().map(|byte| byte as c_char)).map(drop)
    });
}
