//! Names the differences between two models. Ops are paired by the names of their first results.

use std::collections::{BTreeMap, BTreeSet};

use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attribute, Attributes, Elements, Fallback, LocationKind, Module, Op, OpKind, Source, Value,
};
use tenfold_tf::formats::DiffOptions;

use crate::file::TENSORS;
use crate::{is_absent, ops};

/// A line for each difference. The order of tensors in the files does not count.
pub fn diff(a: &Module, b: &Module, options: DiffOptions) -> Vec<String> {
    let mut lines = Vec::new();
    let [a_facts, b_facts] = [a, b].map(|module| facts(module, options));
    for subject in a_facts.keys().chain(b_facts.keys()).collect::<BTreeSet<_>>() {
        let (Some(a), Some(b)) = (a_facts.get(subject), b_facts.get(subject)) else {
            let side = if a_facts.contains_key(subject) { "first" } else { "second" };
            lines.push(format!("{subject}: only in the {side} model"));
            continue;
        };
        for name in a.iter().chain(b.iter()).map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let difference = compare(a.get(name), b.get(name), options);
            lines.extend(difference.map(|difference| format!("{subject}: '{name}' {difference}")));
        }
    }
    lines
}

/// A file may state an option that follows from the op's types, or leave it out.
fn with_derived(module: &Module, op: Op, mut attributes: Attributes) -> Attributes {
    for declared in module.def(op).map_or(&[][..], |def| def.attributes) {
        if let (Fallback::Derived(derive), None) =
            (declared.fallback, attributes.get(declared.name))
        {
            attributes.set(declared.name, module.with_view(op, derive).flatten());
        }
    }
    attributes
}

/// What is said about the model, and about each subgraph and op.
fn facts(module: &Module, options: DiffOptions) -> BTreeMap<String, Attributes> {
    let mut facts =
        BTreeMap::from([("the model".into(), flattened(module, module.root(), options))]);
    for function in func::all(module) {
        let Some(body) = function.body(module) else { continue };
        let names = op_names(module, function);
        let name_of = |&value: &Value| match module.source(value) {
            _ if is_absent(module.ty(value)) => "nothing".into(),
            Source::Result(op, place) => format!("{}:{place}", names[&op]),
            Source::Argument(_, place) => format!("input {place}"),
            Source::Placeholder => String::new(),
        };
        let listed = |values: &[Value]| {
            Attribute::string(Vec::from_iter(values.iter().map(name_of)).join(", "))
        };
        let subgraph = format!("subgraph {}", function.name(module));
        for op in module.ops(body) {
            if module.kind(op) != OpKind::Terminator && !module.is::<ops::NoValue>(op) {
                let types: Vec<_> = module.types(module.results(op));
                let own = with_derived(module, op, flattened(module, op, options))
                    .with("op", Attribute::string(module.name(op)))
                    .with("inputs", listed(module.operands(op)))
                    .with("types", tenfold_ir::List(types));
                facts.insert(format!("{subgraph}, node {}", names[&op]), own);
            }
        }
        facts.insert(
            subgraph,
            flattened(module, function.0, options).with("outputs", listed(module.returned(body))),
        );
    }
    facts
}

/// A name of its own for each op of `function`.
fn op_names(module: &Module, function: Function) -> BTreeMap<Op, String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let named = |op: Op| {
        let name = match module.location(op).kind() {
            Some(LocationKind::Node { node, .. })
                if !node.is_empty() && !module.is::<ops::NoValue>(op) =>
            {
                node
            }
            _ => module.name(op),
        };
        let count = counts.entry(name).or_default();
        *count += 1;
        (op, if *count == 1 { name.into() } else { format!("{name} #{count}") })
    };
    module.walk(function.0).into_iter().skip(1).map(named).collect()
}

/// The attributes of `op`, with an entry for each part of those that have parts.
fn flattened(module: &Module, op: Op, options: DiffOptions) -> Attributes {
    let is_kept = |name: &str| {
        !options.ignores_internal || !name.starts_with("tfl.") || name == "tfl.signatures"
    };
    let kept = module.attributes(op).iter().filter(|(name, _)| is_kept(name));
    let mut pending: Vec<(String, &Attribute)> =
        kept.map(|(name, value)| (name.to_string(), value)).collect();
    let mut flat = Vec::new();
    while let Some((name, value)) = pending.pop() {
        match value {
            Attribute::Dict(parts) => {
                pending.extend(parts.iter().map(|(part, value)| (format!("{name}.{part}"), value)))
            }
            Attribute::Array(items) if matches!(items.first(), Some(Attribute::Dict(_))) => pending
                .extend(
                    items
                        .iter()
                        .enumerate()
                        .map(|(index, item)| (format!("{name}[{index}]"), item)),
                ),
            _ if name.starts_with(TENSORS) && name.ends_with("].index") => {}
            _ => flat.push((name.into(), value.clone())),
        }
    }
    flat.into_iter().collect()
}

fn compare(a: Option<&Attribute>, b: Option<&Attribute>, options: DiffOptions) -> Option<String> {
    let describe =
        |value: Option<&Attribute>| value.map_or("not there".into(), Attribute::describe);
    match (a, b) {
        _ if a == b => None,
        (Some(Attribute::Elements(a)), Some(Attribute::Elements(b))) if a.ty() == b.ty() => {
            weights(a, b, options)
        }
        _ => Some(format!(
            "is {} in the first model, but {} in the second",
            describe(a),
            describe(b)
        )),
    }
}

fn weights(a: &Elements, b: &Elements, options: DiffOptions) -> Option<String> {
    let (Ok(a), Ok(b)) = (a.tensor(), b.tensor()) else { return Some("differs".into()) };
    if a.as_strings().is_ok() {
        return (a != b).then(|| "has other strings".into());
    }
    let (mut count, mut largest) = (0, 0_f64);
    for position in (0..a.len()).filter(|&position| a.bits_at(position) != b.bits_at(position)) {
        let (x, y) = (a.at(position).to_complex(), b.at(position).to_complex());
        let (gap, allowed) =
            ((x - y).norm(), options.absolute + options.relative * x.norm().max(y.norm()));
        if a.dtype().is_integer() || gap > allowed || gap.is_nan() {
            (count, largest) = (count + 1, largest.max(gap));
        }
    }
    (count > 0).then(|| format!("differs in {count} of {} elements, by up to {largest}", a.len()))
}
