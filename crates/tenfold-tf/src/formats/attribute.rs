//! Reads the attributes of nodes.

use tenfold_ir::{Attribute, DType, FloatBits, Result, Symbol, bail, error};
use tenfold_tensor::Buffer;

use super::proto::{self, AttrKind, AttrList, AttrValue, AttributeEntry, NodeDef};
use super::tensor;

/// The value of an attribute whose bytes lie in `file`.
pub fn read(entry: &AttributeEntry, file: &Buffer) -> Result<Attribute> {
    let value = proto::decode::<AttrValue>(&entry.value, "an attribute's value");
    // An empty list may be written as no value at all.
    let kind = value.map(|value| value.kind.unwrap_or_else(|| AttrKind::List(Box::default())));
    kind.and_then(|kind| convert(kind, file))
        .map_err(|error| error.about(format_args!("in the attribute '{}',", entry.name)))
}

/// The attribute `name` of `node`, if it has one.
pub fn find(node: &NodeDef, name: &str, file: &Buffer) -> Result<Option<Attribute>> {
    let entry = node.attributes.iter().rfind(|entry| entry.name == name);
    entry.map(|entry| read(entry, file)).transpose()
}

/// The attribute `name` of `node`, which must be there and be a `T`.
pub fn require<T: tenfold_ir::AttributeValue>(
    node: &NodeDef,
    name: &str,
    file: &Buffer,
) -> Result<T> {
    let value = find(node, name, file)?.and_then(|value| value.to());
    value.ok_or_else(|| error!("tf.{} needs the attribute '{name}', {}", node.op, T::expected()))
}

fn convert(kind: AttrKind, file: &Buffer) -> Result<Attribute> {
    Ok(match kind {
        AttrKind::String(bytes) => Attribute::string(bytes),
        AttrKind::Int(value) => Attribute::Int(value, DType::I64.into()),
        AttrKind::Float(value) => Attribute::Float(FloatBits::new(value.into()), DType::F32),
        AttrKind::Bool(value) => Attribute::Bool(value),
        AttrKind::Type(number) => Attribute::Type(tensor::element_type(number)?),
        AttrKind::Shape(shape) => Attribute::Shape(tensor::shape(&shape)?.into()),
        AttrKind::Tensor(proto) => Attribute::Elements(tensor::elements(*proto, file)?),
        AttrKind::Function(function) => Attribute::Symbol(Symbol(function.name.into())),
        AttrKind::List(list) => {
            Attribute::Array(items(*list).map(|item| convert(item, file)).collect::<Result<_>>()?)
        }
        AttrKind::Placeholder(name) => {
            bail!("found the parameter ${name}, but functions with parameters are not supported")
        }
    })
}

fn items(list: AttrList) -> impl Iterator<Item = AttrKind> {
    (list.strings.into_iter().map(AttrKind::String))
        .chain(list.ints.into_iter().map(AttrKind::Int))
        .chain(list.floats.into_iter().map(AttrKind::Float))
        .chain(list.bools.into_iter().map(AttrKind::Bool))
        .chain(list.types.into_iter().map(AttrKind::Type))
        .chain(list.shapes.into_iter().map(AttrKind::Shape))
        .chain(list.tensors.into_iter().map(|proto| AttrKind::Tensor(proto.into())))
        .chain(list.functions.into_iter().map(AttrKind::Function))
}
