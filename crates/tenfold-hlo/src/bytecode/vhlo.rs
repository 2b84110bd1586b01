//! Converts an op's attributes between VHLO and StableHLO, as its schema says.

use tenfold_ir::{
    Attribute, AttributeValue, Attributes, DType, Elements, List, Module, Name, Op, Result, Symbol,
    Tensor, Type, TypeKind, bail, ensure, error,
};

use super::Version;
use super::codes::{API_VERSION, API_VERSIONS};
use super::schema::{Absent, Form, Group, OpSchema, Slot};

/// No list of axes is longer; a splat could claim any length.
const LONGEST_ARRAY: usize = 1 << 10;

/// The attributes of a StableHLO op, from those of `revision` of its VHLO op. Defaults are dropped.
pub fn upgrade(schema: &OpSchema, revision: usize, mut stored: Attributes) -> Result<Attributes> {
    let mut groups: Vec<(Group, Attributes)> = Vec::new();
    for slot in schema.slots.iter().filter(|slot| slot.is_in(revision)) {
        let name = slot.name;
        let value = stored.remove(name).ok_or_else(|| error!("needs the attribute '{name}'"))?;
        let value = from_vhlo(slot.form, &value)
            .ok_or_else(|| error!("cannot have {} as its '{name}'", value.describe()))?;
        let is_default = is_default(slot.absent, &value);
        match slot.part_of {
            Some((group, _)) if is_default && group.optional => {}
            Some((group, field)) => {
                let index = groups.iter().position(|(known, _)| *known == group);
                let index = index.unwrap_or_else(|| {
                    groups.push((group, Attributes::new()));
                    groups.len() - 1
                });
                let value = match slot.form {
                    Form::Array => value.to().and_then(field_list),
                    _ => Some(value),
                };
                groups[index].1.set(Name::new_static(field), value);
            }
            None if is_default => {}
            None if slot.form == Form::Flag => stored.set(name, Attribute::Unit),
            None => stored.set(Name::new_static(name), value),
        }
    }
    for (group, mut fields) in groups {
        if group.name == "channel_handle" && fields.get("type").is_none() {
            fields.set("type", 0_i64);
        }
        stored.set(Name::new_static(group.name), Attribute::structure(group.kind, fields));
    }
    if schema.name == "custom_call" {
        pair_layouts(&mut stored);
    }
    Ok(stored)
}

/// A list of integers as a structured attribute holds it. An empty one is left out.
pub fn field_list(integers: Vec<i64>) -> Option<Attribute> {
    if integers.is_empty() { None } else { List(integers).into_attribute() }
}

/// A custom call has both lists of layouts or neither.
fn pair_layouts(attributes: &mut Attributes) {
    let names = ["operand_layouts", "result_layouts"];
    for (given, other) in [(names[0], names[1]), (names[1], names[0])] {
        if attributes.get(given).is_some() && attributes.get(other).is_none() {
            attributes.set(other, List::<Attribute>::default());
        }
    }
}

fn from_vhlo(form: Form, value: &Attribute) -> Option<Attribute> {
    match (form, value) {
        (Form::Same, _) | (Form::Flag, Attribute::Bool(_)) => Some(value.clone()),
        (Form::Array, Attribute::Elements(elements)) => {
            let shape = elements.ty().shape();
            let is_list = shape.rank() == Some(1) && shape.dim(0).get()? <= LONGEST_ARRAY;
            Some(Attribute::DenseArray(is_list.then(|| elements.tensor().ok())??.into()))
        }
        (Form::Symbols, Attribute::Array(items)) => {
            let symbols = items.iter().map(|item| Symbol(item.to()?).into_attribute());
            symbols.collect::<Option<_>>().map(Attribute::Array)
        }
        (Form::Symbols, _) => Symbol(value.to()?).into_attribute(),
        (Form::Narrow, _) => value.to::<i32>()?.into_attribute(),
        (Form::Api, Attribute::Enum(case)) => case.1.parse::<i32>().ok()?.into_attribute(),
        _ => None,
    }
}

fn to_vhlo(form: Form, value: &Attribute) -> Option<Attribute> {
    match form {
        Form::Array => {
            let tensor = match value {
                Attribute::DenseArray(tensor) => (**tensor).clone(),
                _ => Tensor::vector(value.to::<Vec<i64>>()?),
            };
            Elements::from(tensor).into_attribute()
        }
        Form::Flag => (*value != Attribute::Bool(false)).into_attribute(),
        Form::Api => {
            Some(Attribute::enum_case(API_VERSION, *API_VERSIONS.get(value.to::<usize>()?)?))
        }
        // The encoder writes any symbol as a string.
        Form::Same | Form::Symbols | Form::Narrow => Some(value.clone()),
    }
}

fn is_default(absent: Absent, value: &Attribute) -> bool {
    let all = |expected: i64| {
        value.to::<Vec<i64>>().is_some_and(|values| values.iter().all(|&value| value == expected))
    };
    let is_case =
        |value: &Attribute, name| matches!(value, Attribute::Enum(case) if case.1 == name);
    match (absent, value) {
        (Absent::Int(expected), _) => value.to() == Some(expected),
        (Absent::False, Attribute::Bool(value)) => !value,
        (Absent::EmptyText, Attribute::String(text)) => text.is_empty(),
        (Absent::EmptyList, Attribute::Array(items)) => items.is_empty(),
        (Absent::EmptyDict, Attribute::Dict(entries)) => entries.is_empty(),
        (Absent::EmptyArray, _) => value.to::<Vec<i64>>().is_some_and(|values| values.is_empty()),
        (Absent::Ones, _) => all(1),
        (Absent::NoPadding | Absent::NoReversal, _) => all(0),
        (Absent::DefaultPrecisions, Attribute::Array(items)) => {
            items.iter().all(|item| is_case(item, "DEFAULT"))
        }
        (Absent::DefaultComparison, _) => is_case(value, "NOTYPE"),
        (Absent::DefaultAccuracy, Attribute::Struct(accuracy)) => {
            accuracy.1.iter().all(|(_, field)| {
                field.to() == Some(0.0_f64)
                    || field.to() == Some(0_i64)
                    || is_case(field, "DEFAULT")
            })
        }
        (Absent::NoneType, Attribute::Type(ty)) => *ty.kind() == TypeKind::None,
        _ => false,
    }
}

fn default_value(absent: Absent, window_rank: usize) -> Option<Attribute> {
    match absent {
        Absent::Required => None,
        Absent::Int(value) => value.into_attribute(),
        Absent::False => false.into_attribute(),
        Absent::EmptyText => Some(Attribute::string("")),
        Absent::EmptyList => List::<Attribute>::default().into_attribute(),
        Absent::EmptyDict => Attributes::new().into_attribute(),
        Absent::EmptyArray => Vec::<i64>::new().into_attribute(),
        Absent::Ones => vec![1_i64; window_rank].into_attribute(),
        Absent::NoReversal => vec![false; window_rank].into_attribute(),
        Absent::NoPadding => {
            Elements::from(Tensor::full(DType::I64, &[window_rank, 2], 0).ok()?).into_attribute()
        }
        Absent::DefaultPrecisions => {
            List(vec![Attribute::enum_case("stablehlo.precision", "DEFAULT"); 2]).into_attribute()
        }
        Absent::DefaultComparison => {
            Some(Attribute::enum_case("stablehlo.comparison_type", "NOTYPE"))
        }
        Absent::DefaultAccuracy => {
            let mode = Attribute::enum_case("stablehlo.result_accuracy_mode", "DEFAULT");
            let fields = Attributes::new().with("mode", mode);
            Some(Attribute::structure("stablehlo.result_accuracy", fields))
        }
        Absent::NoneType => Type::new(TypeKind::None).into_attribute(),
    }
}

/// An op as one version of VHLO stores it.
pub struct Downgraded {
    pub revision: usize,
    /// The op's own attributes, in their stored order.
    pub properties: Vec<(&'static str, Attribute)>,
    /// Those that others have attached to it.
    pub rest: Attributes,
}

/// Fails unless `target` is at least `needed`.
pub fn require(needed: Version, target: Version, what: impl FnOnce() -> String) -> Result<()> {
    ensure!(
        needed <= target,
        "{}needs StableHLO {needed} or newer, but the target version is {target}",
        what()
    );
    Ok(())
}

/// Picks the newest revision of `op` that `target` has.
pub fn downgrade(
    schema: &OpSchema,
    module: &Module,
    op: Op,
    target: Version,
) -> Result<Downgraded> {
    require(schema.revisions[0], target, String::new)?;
    if let Some((needed, feature)) = newest_feature(schema, module, op) {
        require(needed, target, || format!("with {feature} "))?;
    }
    let revision = schema.revisions.iter().filter(|&&since| since <= target).count();
    let (attributes, window_rank) = (module.attributes(op), window_rank(module, op));
    let (mut properties, mut rest) = (Vec::new(), attributes.clone());
    for slot in &schema.slots {
        let name = slot.part_of.map_or(slot.name, |(group, _)| group.name);
        rest.remove(name);
        let given = given_value(attributes, slot);
        if !slot.is_in(revision) {
            if given.is_some_and(|value| !is_default(slot.absent, value)) {
                let needed = schema.revisions[slot.revisions.0 - 1];
                require(needed, target, || format!("with '{}' ", slot.name))?;
                bail!("cannot have '{name}' in StableHLO {target}");
            }
            continue;
        }
        let value = given.cloned().or_else(|| default_value(slot.absent, window_rank));
        let value = value.ok_or_else(|| error!("needs the attribute '{name}'"))?;
        let stored = to_vhlo(slot.form, &value)
            .ok_or_else(|| error!("cannot have {} as its '{}'", value.describe(), slot.name))?;
        properties.push((slot.name, stored));
    }
    Ok(Downgraded { revision, properties, rest })
}

fn given_value<'a>(attributes: &'a Attributes, slot: &Slot) -> Option<&'a Attribute> {
    let Some((group, field)) = slot.part_of else { return attributes.get(slot.name) };
    match attributes.get(group.name)? {
        Attribute::Struct(structure) => structure.1.get(field),
        _ => None,
    }
}

fn window_rank(module: &Module, op: Op) -> usize {
    let attributes = module.attributes(op);
    let axes = match attributes.get("dimension_numbers") {
        Some(Attribute::Struct(numbers)) => numbers.1.value("input_spatial_dimensions"),
        _ => attributes.value::<Vec<i64>>("window_dimensions"),
    };
    let operand_rank = || module.ty(*module.operands(op).first()?).shape().rank();
    let is_convolution = attributes.get("feature_group_count").is_some();
    axes.map(|axes| axes.len()).or_else(|| operand_rank().filter(|_| !is_convolution)).unwrap_or(0)
}

/// What `op` does that its first revision could not, beyond having new attributes.
fn newest_feature(schema: &OpSchema, module: &Module, op: Op) -> Option<(Version, &'static str)> {
    let (operands, attributes) = (module.operands(op), module.attributes(op));
    let widens = || {
        let mut pairs = operands.iter().zip(module.results(op));
        pairs.any(|(&operand, &result)| module.ty(operand).element() != module.ty(result).element())
    };
    match schema.name {
        "all_gather" | "all_reduce" | "all_to_all" if operands.len() != 1 => {
            Some((Version::new(1, 5), "several operands"))
        }
        "composite" if !module.regions(op).is_empty() => Some((Version::new(1, 14), "regions")),
        "custom_call"
            if attributes.value("api_version") == Some(4_i64)
                || matches!(attributes.get("backend_config"), Some(Attribute::Dict(_))) =>
        {
            Some((Version::new(1, 3), "the typed FFI"))
        }
        "all_reduce" | "reduce" | "reduce_scatter" | "reduce_window" | "scatter"
        | "select_and_scatter"
            if widens() =>
        {
            Some((Version::new(0, 17), "results wider than its inputs"))
        }
        _ => None,
    }
}
