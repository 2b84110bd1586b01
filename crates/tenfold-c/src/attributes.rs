//! The attributes of a node, which stay encoded as they were given.

use bytes::Bytes;
use prost::Message;
use tenfold_tf::formats::proto::{self, AttrKind, AttrList, AttrValue, AttributeEntry, NodeDef};

use crate::failure::Result;

pub fn encode(kind: AttrKind) -> Bytes {
    AttrValue { kind: Some(kind) }.encode_to_vec().into()
}

pub fn decode(encoded: &Bytes) -> Result<AttrKind> {
    let value: AttrValue = proto::decode(encoded, "an AttrValue")?;
    // An empty list may be written as no value at all.
    Ok(value.kind.unwrap_or_else(|| list(AttrList::default())))
}

/// A copy of the argument `proto`, which must be an encoded `AttrValue`.
pub fn checked(proto: &[u8]) -> Result<Bytes> {
    let encoded = Bytes::copy_from_slice(proto);
    decode(&encoded).map_err(|failure| failure.about("'proto'"))?;
    Ok(encoded)
}

pub fn list(items: AttrList) -> AttrKind {
    AttrKind::List(items.into())
}

pub fn encoded<'a>(node: &'a NodeDef, name: &str) -> Option<&'a Bytes> {
    node.attributes.iter().rfind(|entry| entry.name == name).map(|entry| &entry.value)
}

pub fn find(node: &NodeDef, name: &str) -> Option<AttrKind> {
    decode(encoded(node, name)?).ok()
}

pub fn find_list(node: &NodeDef, name: &str) -> Option<AttrList> {
    match find(node, name)? {
        AttrKind::List(list) => Some(*list),
        _ => None,
    }
}

pub fn set(node: &mut NodeDef, name: &str, value: Bytes) {
    node.attributes.retain(|entry| entry.name != name);
    node.attributes.push(AttributeEntry { name: name.into(), value });
}

/// Sorts them by name. Of two with one name, the later stays.
pub fn sort(node: &mut NodeDef) {
    node.attributes.reverse();
    node.attributes.sort_by(|a, b| a.name.cmp(&b.name));
    node.attributes.dedup_by(|a, b| a.name == b.name);
}

/// What TensorFlow calls the type of the items of a list that is not empty, and their number.
pub fn items_of(list: &AttrList) -> Option<(&'static str, usize)> {
    let counts = [
        ("string", list.strings.len()),
        ("int", list.ints.len()),
        ("float", list.floats.len()),
        ("bool", list.bools.len()),
        ("type", list.types.len()),
        ("shape", list.shapes.len()),
        ("tensor", list.tensors.len()),
        ("func", list.functions.len()),
    ];
    counts.into_iter().find(|&(_, count)| count > 0)
}

/// What TensorFlow calls the type of a value, such as `int` or `list(int)`.
pub fn kind_name(kind: &AttrKind) -> String {
    match kind {
        AttrKind::List(list) => {
            items_of(list).map_or("list".into(), |(item, _)| format!("list({item})"))
        }
        AttrKind::String(_) => "string".into(),
        AttrKind::Int(_) => "int".into(),
        AttrKind::Float(_) => "float".into(),
        AttrKind::Bool(_) => "bool".into(),
        AttrKind::Type(_) => "type".into(),
        AttrKind::Shape(_) => "shape".into(),
        AttrKind::Tensor(_) => "tensor".into(),
        AttrKind::Placeholder(_) => "placeholder".into(),
        AttrKind::Function(_) => "func".into(),
    }
}

/// Whether `value` is of the type that TensorFlow calls `kind`.
pub fn is_a(value: &AttrKind, kind: &str) -> bool {
    let found = kind_name(value);
    found == kind || (found == "list" && kind.starts_with("list("))
}
