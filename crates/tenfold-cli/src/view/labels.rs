//! Short texts for types, attributes and places.

use tenfold_ir::text::TF_FUNCTION;
use tenfold_ir::{Attribute, Attributes, Location, LocationKind, Name, Type};

const MOST_ITEMS: usize = 16;
const MOST_LETTERS: usize = 400;
/// Attributes may share their parts, so depth alone could make a vast text.
const MOST_DEPTH: usize = 3;

/// `float32 [?, 28]`
pub fn of_type(ty: &Type) -> String {
    let element = match (ty.storage(), ty.quantized()) {
        (Some(dtype), Some(_)) => format!("quantized {dtype}"),
        (Some(dtype), None) => dtype.to_string(),
        _ => {
            let text = ty.element().to_string();
            text.trim_start_matches("!tf_type.").split('<').next().unwrap_or_default().into()
        }
    };
    if ty.is_tensor() { format!("{element} {}", ty.shape()) } else { element }
}

pub fn of_attribute(attribute: &Attribute) -> String {
    shortened(nested(attribute, 0))
}

pub fn shortened(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MOST_LETTERS) {
        text.replace_range(end.., "…");
    }
    text
}

fn nested(attribute: &Attribute, depth: usize) -> String {
    let fields = |fields: &Attributes| {
        let field = |(name, value)| format!("{name} = {}", nested(value, depth + 1));
        format!("{{{}}}", listed(fields.iter().map(field)))
    };
    match attribute {
        Attribute::Array(_) | Attribute::Dict(_) | Attribute::Struct(_) if depth == MOST_DEPTH => {
            "…".into()
        }
        Attribute::Array(items) => {
            format!("[{}]", listed(items.iter().map(|item| nested(item, depth + 1))))
        }
        Attribute::Dict(entries) => fields(entries),
        Attribute::Struct(structure) => fields(&structure.1),
        Attribute::Elements(elements) if elements.stored().len() <= MOST_ITEMS => {
            format!("{} = {}", of_type(elements.ty()), elements.stored())
        }
        Attribute::Elements(elements) => of_type(elements.ty()),
        Attribute::Type(ty) => of_type(ty),
        Attribute::Shape(shape) => shape.to_string(),
        Attribute::Enum(case) => case.1.to_string(),
        other => other.describe(),
    }
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = (items.len() > MOST_ITEMS).then(|| "…".to_string());
    Vec::from_iter(items.take(MOST_ITEMS).chain(more)).join(", ")
}

/// The functions that `attributes` name, each with what it is for, such as `body`.
pub fn callees(attributes: &Attributes) -> Vec<(String, Name)> {
    let symbol = |attribute: &Attribute| match attribute {
        Attribute::Struct(function) if function.0 == TF_FUNCTION => function.1.get("name")?.to(),
        other => other.to::<tenfold_ir::Symbol>(),
    };
    let mut all = Vec::new();
    for (role, attribute) in attributes.iter() {
        match attribute {
            Attribute::Array(items) => {
                let symbols = items.iter().filter_map(symbol).enumerate();
                all.extend(symbols.map(|(index, it)| (format!("{role} {index}"), it.0)));
            }
            one => all.extend(symbol(one).map(|it| (role.to_string(), it.0))),
        }
    }
    all
}

/// The name of the node that an op at `location` comes from, with its scopes.
pub fn node_name(mut location: &Location) -> Option<&str> {
    loop {
        location = match location.kind()? {
            // TensorFlow Lite lists the names of all that was fused into a tensor.
            LocationKind::Node { node, .. } => return node.split(';').find(|it| !it.is_empty()),
            LocationKind::Named { name, .. } => return Some(name),
            LocationKind::CallSite { callee, .. } => callee,
            LocationKind::Fused { locations, .. } => locations.last()?,
            LocationKind::File { .. } => return None,
        }
    }
}
