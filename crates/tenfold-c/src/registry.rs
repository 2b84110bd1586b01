//! The definitions of TensorFlow's ops, and what they say of a node's attributes and types.
//!
//! `tools/c_api/ops.py` writes the table. A line is `ops|inputs|outputs|attributes|state`. A port's
//! typing is `T`, `N*T` for a list of one type or `*T` for a list of many, after `&` for a
//! reference, and a number stands for a fixed type. An attribute is `name:type=default`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use bytes::Bytes;
use prost::Message;
use tenfold_ir::{bail, ensure, error};
use tenfold_tf::formats::proto::{
    AttrKind, AttrList, FunctionReference, ListedAttribute, ListedOp, ListedPort, NodeDef,
    TensorDim, TensorProto, TensorShape,
};
use tenfold_tf::formats::unquantized_element;

use crate::attributes;
use crate::failure::Result;

/// A reference to a TensorFlow 1 variable has the number of its element type, plus this.
pub const REFERENCE: i32 = 100;

/// Far more than any list of inputs or outputs has.
const LONGEST_LIST: i64 = 1 << 20;

/// An op's line, and its definition once that has been read.
type Entry = (&'static str, OnceLock<Arc<ListedOp>>);

static TABLE: LazyLock<BTreeMap<&str, Entry>> = LazyLock::new(|| {
    let lines = include_str!("ops.txt").lines().filter_map(|line| line.split_once('|'));
    lines
        .flat_map(|(ops, rest)| ops.split(' ').map(move |op| (op, (rest, OnceLock::new()))))
        .collect()
});

pub fn find(op: &str) -> Option<Arc<ListedOp>> {
    let (line, definition) = TABLE.get(op)?;
    Some(definition.get_or_init(|| Arc::new(parse(op, line))).clone())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    TABLE.keys().copied()
}

fn parse(op: &str, line: &str) -> ListedOp {
    let mut fields = line.split('|');
    let mut next = || {
        let items = fields.next().unwrap_or_default().split_ascii_whitespace();
        items.filter_map(|item| item.split_once(':'))
    };
    ListedOp {
        name: op.into(),
        inputs: next().map(port).collect(),
        outputs: next().map(port).collect(),
        attributes: next().map(attribute).collect(),
        is_stateful: line.ends_with("|stateful"),
        ..ListedOp::default()
    }
}

fn port((name, typing): (&str, &str)) -> ListedPort {
    let is_reference = typing.starts_with('&');
    let mut port = ListedPort { name: name.into(), is_reference, ..ListedPort::default() };
    let typing = typing.trim_start_matches('&');
    match typing.split_once('*') {
        Some(("", types)) => port.types_attribute = types.into(),
        list => {
            let (count, element) = list.unwrap_or(("", typing));
            port.count_attribute = count.into();
            match element.parse() {
                Ok(dtype) => port.dtype = dtype,
                Err(_) => port.type_attribute = element.into(),
            }
        }
    }
    port
}

fn attribute((name, rest): (&str, &str)) -> ListedAttribute {
    let (kind, text) = rest.split_once('=').map_or((rest, None), |(kind, text)| (kind, Some(text)));
    let default = text.and_then(|text| default(kind, text)).map(attributes::encode);
    ListedAttribute { name: name.into(), kind: kind.into(), default }
}

fn default(kind: &str, text: &str) -> Option<AttrKind> {
    fn each<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
        text.split(',').map(parse).collect()
    }
    let mut list = AttrList::default();
    match kind {
        "string" => return Some(AttrKind::String(unescaped(text)?)),
        "int" => return Some(AttrKind::Int(text.parse().ok()?)),
        "float" => return Some(AttrKind::Float(text.parse().ok()?)),
        "bool" => return Some(AttrKind::Bool(text == "1")),
        "type" => return Some(AttrKind::Type(text.parse().ok()?)),
        "func" => return Some(AttrKind::Function(FunctionReference { name: text.into() })),
        "tensor" => {
            return Some(AttrKind::Tensor(TensorProto::decode(unescaped(text)?).ok()?.into()));
        }
        "shape" => {
            let sizes = text.split('x').flat_map(str::parse).map(|size| TensorDim { size });
            let shape = TensorShape { dims: sizes.collect(), unknown_rank: text == "?" };
            return Some(AttrKind::Shape(shape));
        }
        _ if text.is_empty() => {}
        "list(int)" => list.ints = each(text, |item| item.parse().ok())?,
        "list(float)" => list.floats = each(text, |item| item.parse().ok())?,
        "list(type)" => list.types = each(text, |item| item.parse().ok())?,
        "list(string)" => list.strings = each(text, unescaped)?,
        _ => return None,
    }
    Some(attributes::list(list))
}

/// The bytes of a text in which `%20` is a space.
fn unescaped(text: &str) -> Option<Bytes> {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes.into())
}

/// Gives `node` the defaults of the attributes that it lacks, and checks the types of the others.
pub fn complete(op: &ListedOp, node: &mut NodeDef) -> Result<()> {
    for ListedAttribute { name, kind, default } in &op.attributes {
        match (attributes::encoded(node, name), default) {
            (Some(encoded), _) => {
                let value = attributes::decode(encoded)?;
                ensure!(
                    attributes::is_a(&value, kind) || matches!(value, AttrKind::Placeholder(_)),
                    "the attribute '{name}' must be of type {kind}, but is of type {}",
                    attributes::kind_name(&value)
                );
            }
            (None, Some(default)) => attributes::set(node, name, default.clone()),
            (None, None) => bail!("the attribute '{name}' of type {kind} is missing"),
        }
    }
    Ok(())
}

pub fn is_list(port: &ListedPort) -> bool {
    !port.count_attribute.is_empty() || !port.types_attribute.is_empty()
}

/// The type of each tensor of `port` in `node`.
pub fn types_of(port: &ListedPort, node: &NodeDef) -> Result<Vec<i32>> {
    let wrong = |name: &str, what: &str| error!("the attribute '{name}' must be {what}");
    let count = match attributes::find(node, &port.count_attribute) {
        _ if port.count_attribute.is_empty() => 1,
        Some(AttrKind::Int(count @ 0..=LONGEST_LIST)) => count as usize,
        _ => Err(wrong(&port.count_attribute, "a number of tensors"))?,
    };
    let mut types = match (&*port.types_attribute, &*port.type_attribute) {
        ("", "") => vec![port.dtype; count],
        ("", name) => match attributes::find(node, name) {
            Some(AttrKind::Type(dtype)) => vec![dtype; count],
            _ => Err(wrong(name, "a type"))?,
        },
        (name, _) => attributes::find_list(node, name).ok_or_else(|| wrong(name, "a list"))?.types,
    };
    for dtype in &mut types {
        unquantized_element(*dtype)
            .map_err(|error| error.about(format_args!("'{}':", port.name)))?;
        *dtype = base(*dtype) + if port.is_reference { REFERENCE } else { 0 };
    }
    Ok(types)
}

pub fn all_types(ports: &[ListedPort], node: &NodeDef) -> Result<Vec<i32>> {
    let each: Result<Vec<_>> = ports.iter().map(|port| types_of(port, node)).collect();
    Ok(each?.concat())
}

/// The type without its reference.
pub fn base(dtype: i32) -> i32 {
    if dtype > REFERENCE { dtype - REFERENCE } else { dtype }
}

/// The type's name, for messages.
pub fn type_name(dtype: i32) -> String {
    let Ok(element) = unquantized_element(dtype) else { return format!("type {dtype}") };
    let name = element.dtype().map_or(element.to_string(), |plain| plain.to_string());
    let quantized = if matches!(base(dtype), 11..=13 | 15 | 16) { "q" } else { "" };
    format!("{quantized}{name}{}", if dtype > REFERENCE { "_ref" } else { "" })
}
