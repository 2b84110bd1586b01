//! Names the differences between two models. Nodes and functions are matched by name, so their
//! order does not matter, nor does that of control inputs, nor whether a default is written out.

use std::collections::{BTreeMap, BTreeSet};

use tenfold_ir::{Attribute, DType, Fallback, Result, Tensor};

use super::graph_file::GraphFile;
use super::proto::{Argument, FunctionDef, NodeDef, SignatureDef, StringEntry};
use super::{StoredModel, attribute, node, signatures, tensor};

/// What counts as a difference.
#[derive(Debug, Clone, Copy, Default)]
pub struct DiffOptions {
    /// Whether to leave out the attributes whose names begin with `_`.
    pub ignores_internal: bool,
    /// Floats `a` and `b` are equal if `|a - b| <= absolute + relative * max(|a|, |b|)`.
    pub absolute: f64,
    pub relative: f64,
}

/// One line for each difference. The lines call the models A and B.
pub fn diff(a: &StoredModel, b: &StoredModel, options: DiffOptions) -> Result<Vec<String>> {
    let ((file_a, variables_a), (file_b, variables_b)) = (a.parts(), b.parts());
    let mut diff = Diff { files: [file_a, file_b], options, lines: Vec::new() };
    if let (StoredModel::SavedModel(a), StoredModel::SavedModel(b)) = (a, b) {
        for (subject, pair) in diff.pairs("signature", [&a.signatures, &b.signatures].map(by_name))
        {
            diff.facts(&subject, pair.map(signature_facts));
        }
    }
    diff.nodes("", [&file_a.nodes, &file_b.nodes])?;
    let functions = diff.files.map(|file| file.function_names().map(|name| (name, name)).collect());
    for (subject, [name, _]) in diff.pairs("function", functions) {
        let (a, b) = (file_a.function(name)?, file_b.function(name)?);
        diff.facts(&subject, [&a, &b].map(function_facts));
        diff.nodes(&format!("{subject}, "), [&a.nodes, &b.nodes])?;
    }
    for (subject, [a, b]) in diff.pairs("variable", [variables_a, variables_b].map(by_name)) {
        let difference = diff.tensors(&a.clone()?, &b.clone()?);
        diff.lines
            .extend(difference.map(|difference| format!("{subject}: the value {difference}")));
    }
    Ok(diff.lines)
}

fn by_name<'a, T: 'a>(
    items: impl IntoIterator<Item = (&'a String, &'a T)>,
) -> BTreeMap<&'a str, &'a T> {
    items.into_iter().map(|(name, item)| (name.as_str(), item)).collect()
}

/// Things to compare as text, by what they are.
type Facts = BTreeMap<String, String>;

struct Diff<'a> {
    files: [&'a GraphFile; 2],
    options: DiffOptions,
    lines: Vec<String>,
}

impl Diff<'_> {
    /// Reports what only one model has, and gives the rest, each with the words for it.
    fn pairs<T>(
        &mut self,
        what: &str,
        [a, mut b]: [BTreeMap<&str, T>; 2],
    ) -> Vec<(String, [T; 2])> {
        let mut pairs = Vec::new();
        for (name, a) in a {
            match b.remove(name) {
                Some(b) => pairs.push((format!("{what} {name}"), [a, b])),
                None => self.lines.push(format!("{what} {name}: only in A")),
            }
        }
        self.lines.extend(b.keys().map(|name| format!("{what} {name}: only in B")));
        pairs
    }

    fn facts(&mut self, subject: &str, [a, b]: [Facts; 2]) {
        for what in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
            self.lines.extend(match (a.get(what), b.get(what)) {
                (Some(a), Some(b)) if a == b => None,
                (Some(a), Some(b)) => Some(format!("{subject}: {what} is {a} in A, but {b} in B")),
                (Some(a), None) => Some(format!("{subject}: {what} ({a}) is only in A")),
                (None, b) => b.map(|b| format!("{subject}: {what} ({b}) is only in B")),
            });
        }
    }

    fn nodes(&mut self, scope: &str, nodes: [&[NodeDef]; 2]) -> Result<()> {
        let named =
            nodes.map(|nodes| nodes.iter().map(|node| (node.name.as_str(), node)).collect());
        for (subject, pair) in self.pairs(&format!("{scope}node"), named) {
            let mut facts = pair.map(node_facts);
            let names =
                pair.iter().flat_map(|node| &node.attributes).map(|entry| entry.name.as_str());
            let names =
                names.filter(|name| !(self.options.ignores_internal && name.starts_with('_')));
            for name in names.collect::<BTreeSet<_>>() {
                let [a, b] = [0, 1].map(|side| self.attribute(side, pair[side], name));
                if let (Some(Attribute::Elements(a)), Some(Attribute::Elements(b))) = (&a, &b) {
                    let difference =
                        if a == b { None } else { self.tensors(&a.tensor()?, &b.tensor()?) };
                    self.lines.extend(
                        difference.map(|text| format!("{subject}: attribute {name} {text}")),
                    );
                } else if a != b {
                    for (facts, value) in facts.iter_mut().zip([a, b]) {
                        facts.extend(
                            value.map(|value| (format!("attribute {name}"), shown(&value))),
                        );
                    }
                }
            }
            self.facts(&subject, facts);
        }
        Ok(())
    }

    /// The attribute or its default. One that cannot be read stands for itself, as bytes.
    fn attribute(&self, side: usize, node: &NodeDef, name: &str) -> Option<Attribute> {
        if let Some(entry) = node.attributes.iter().rfind(|entry| entry.name == name) {
            return Some(
                attribute::read(entry, &self.files[side].bytes)
                    .unwrap_or_else(|_| Attribute::string(&entry.value)),
            );
        }
        match node::definition(&node.op).and_then(|def| def.attribute(name)).map(|def| def.fallback)
        {
            Some(Fallback::Default(default)) => default(),
            _ => signatures::find(&node.op)?.default_type(name).map(Attribute::Type),
        }
    }

    /// How two tensors differ, in words that read on from a subject.
    fn tensors(&self, a: &Tensor, b: &Tensor) -> Option<String> {
        let [type_a, type_b] = [a, b].map(tenfold_ir::Type::of);
        if type_a != type_b {
            return Some(format!("is a {type_a} in A, but a {type_b} in B"));
        }
        let DiffOptions { absolute, relative, .. } = self.options;
        let is_close = |a: f64, b: f64| {
            let is_near =
                (a - b).is_finite() && (a - b).abs() <= absolute + relative * a.abs().max(b.abs());
            a == b || is_near || (a.is_nan() && b.is_nan())
        };
        let strings = a.as_strings().ok().zip(b.as_strings().ok());
        let is_same = |&at: &usize| match (strings, a.dtype()) {
            (Some((a, b)), _) => a[at] == b[at],
            (_, DType::C64 | DType::C128) => {
                let (a, b) = (a.at(at).to_complex(), b.at(at).to_complex());
                is_close(a.re, b.re) && is_close(a.im, b.im)
            }
            (_, dtype) if dtype.is_float() => is_close(a.at(at).to_f64(), b.at(at).to_f64()),
            _ => a.bits_at(at) == b.bits_at(at),
        };
        let mut different = (0..a.len()).filter(|at| !is_same(at));
        let first = (a != b).then(|| different.next())??;
        let show = |tensor: &Tensor| {
            tensor.take(&[], |_| first).map_or_else(|_| "?".into(), |one| one.to_string())
        };
        let (count, total) = (1 + different.count(), a.len());
        Some(format!(
            "differs in {count} of {total} elements; element {first} is {} in A, but {} in B",
            show(a),
            show(b)
        ))
    }
}

fn shown(value: &Attribute) -> String {
    match value {
        Attribute::Elements(_) => value.describe(),
        _ => value.to_string(),
    }
}

fn node_facts(node: &NodeDef) -> Facts {
    let mut facts = Facts::from([
        ("the op".into(), node.op.clone()),
        ("the device".into(), format!("'{}'", node.device)),
    ]);
    let (controls, data): (Vec<&String>, _) =
        node.inputs.iter().partition(|input| input.starts_with('^'));
    for (index, input) in data.into_iter().enumerate() {
        let plain = input.strip_suffix(":0").filter(|name| !name.contains(':'));
        facts.insert(format!("input {index}"), plain.unwrap_or(input).into());
    }
    facts.extend(
        controls.into_iter().map(|input| (format!("control input {}", &input[1..]), input.clone())),
    );
    facts
}

fn element_name(number: i32) -> String {
    tensor::element_type(number).map_or_else(|_| number.to_string(), |ty| ty.to_string())
}

fn function_facts(function: &FunctionDef) -> Facts {
    let mut facts = Facts::new();
    for (what, ports) in
        [("argument", &function.signature.inputs), ("result", &function.signature.outputs)]
    {
        for (index, Argument { name, dtype }) in ports.iter().enumerate() {
            facts.insert(format!("{what} {index}"), format!("{name}: {}", element_name(*dtype)));
        }
    }
    for (what, entries) in
        [("the value of", &function.returns), ("control output", &function.control_returns)]
    {
        facts.extend(
            entries
                .iter()
                .map(|StringEntry { key, value }| (format!("{what} {key}"), value.clone())),
        );
    }
    facts
}

fn signature_facts(signature: &SignatureDef) -> Facts {
    let mut facts = Facts::new();
    for (what, ports) in [("input", &signature.inputs), ("output", &signature.outputs)] {
        for (name, info) in ports {
            let shape = info.shape.as_ref().and_then(|shape| tensor::shape(shape).ok());
            let shape = shape.unwrap_or(tenfold_ir::Shape::UNRANKED);
            facts.insert(
                format!("{what} {name}"),
                format!("{}: {} {shape}", info.tensor, element_name(info.dtype)),
            );
        }
    }
    facts
}
