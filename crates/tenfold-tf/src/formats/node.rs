//! Imports one node as an op.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tenfold_ir::{
    Attribute, Attributes, Declared, Elements, List, Name, NewOp, OpDef, OpName, PortDef, Result,
    Symbol, Tensor, Type, TypeKind, Value, Values, ensure, error,
};

use super::graph::Output;
use super::import::{Importer, Scope};
use super::proto::{AttrKind, NodeDef};
use super::signatures::{self, OPERAND_SEGMENTS, RESULT_SEGMENTS};
use super::{attribute, tensor, upgrade};
use crate::ops;

/// The type of what an unknown op gives, and of all that is computed from it.
static UNKNOWN: LazyLock<Type> =
    LazyLock::new(|| Type::unranked(Type::new(TypeKind::Opaque("!tf_type.unknown".into()))));

/// The op that a node's `op` field names.
pub fn definition(op: &str) -> Option<&'static OpDef> {
    static OPS: LazyLock<BTreeMap<&str, &OpDef>> = LazyLock::new(|| {
        crate::DIALECT.ops().filter_map(|def| Some((def.name.strip_prefix("tf.")?, def))).collect()
    });
    OPS.get(op).copied()
}

pub fn is_placeholder(node: &NodeDef) -> bool {
    matches!(node.op.as_str(), "Placeholder" | "PlaceholderV2")
}

pub fn is_reference_variable(node: &NodeDef) -> bool {
    matches!(node.op.as_str(), "Variable" | "VariableV2")
}

pub fn makes_table(node: &NodeDef) -> bool {
    node.op.contains("HashTable")
}

pub fn is_untyped(ty: &Type) -> bool {
    *ty == *UNKNOWN
}

/// Adds to `stated` the sizes of the groups of operands and results that `op` has with these
/// attributes, where they can differ.
pub fn state_segments(op: &str, attributes: &Attributes, stated: &mut Attributes) -> Result<()> {
    if let Some(signature) = signatures::find(op) {
        let outputs = signature.outputs().map(|(_, typing)| typing);
        stated.set(OPERAND_SEGMENTS, signatures::segment_sizes(signature.inputs(), attributes)?);
        stated.set(RESULT_SEGMENTS, signatures::segment_sizes(outputs, attributes)?);
    }
    Ok(())
}

/// Gives segment sizes to an op in MLIR that spells them as older versions do, or that has only
/// the attributes of its node, as the ops that TensorFlow's dialect lacks do.
pub fn complete_segments(def: &OpDef, attributes: &mut Attributes) {
    if !has_groups(def) {
        return;
    }
    let mut implied = Attributes::new();
    // An attribute of the wrong type implies nothing, and the verifier reports the counts.
    let _ = state_segments(def.name.trim_start_matches("tf."), attributes, &mut implied);
    let operands = ("operand_segment_sizes", OPERAND_SEGMENTS, def.operands);
    for (old, name, ports) in [operands, ("result_segment_sizes", RESULT_SEGMENTS, def.results)] {
        let sizes: Vec<usize> = implied.value(name).unwrap_or_default();
        let is_stated = ports.iter().zip(sizes).any(|(port, size)| port.variadic && size > 0);
        let stated = attributes.remove(name).or_else(|| attributes.remove(old));
        attributes.set(name, stated.or(implied.remove(name).filter(|_| is_stated)));
    }
}

fn has_groups(def: &OpDef) -> bool {
    let is_grouped = |ports: &[PortDef]| ports.iter().filter(|port| port.variadic).count() > 1;
    is_grouped(def.operands) || is_grouped(def.results)
}

/// The values of a node's outputs.
pub enum Results<'a> {
    None,
    Typed(&'static OpDef, Values),
    Named(Vec<(String, Value)>),
    /// Each with the name of its list and its place in that.
    Placed(Vec<((Name, usize), Value)>),
    /// Nothing tells which outputs there are, so there is a value for each that is used.
    Untyped(FxHashMap<Output<'a>, Value>),
}

impl Results<'_> {
    pub fn get(&self, output: Output) -> Option<Value> {
        match self {
            Results::None => None,
            Results::Named(values) => match output.port {
                "" => values.get(output.index),
                port => values.iter().find(|(name, _)| name == port),
            }
            .map(|&(_, value)| value),
            Results::Placed(values) => match output.port {
                "" => values.get(output.index),
                port => {
                    values.iter().find(|((name, index), _)| name == port && *index == output.index)
                }
            }
            .map(|&(_, value)| value),
            Results::Untyped(values) => values.get(&output).copied(),
            Results::Typed(def, values) if output.port.is_empty() || def.results.len() == 1 => {
                values.get(output.index).copied()
            }
            Results::Typed(def, values) => {
                let lists = def.results.iter().filter(|port| port.variadic).count();
                let each = values.len().saturating_sub(def.results.len() - lists) / lists.max(1);
                let mut rest = &values[..];
                def.results.iter().find_map(|port| {
                    let group = rest.split_off(..if port.variadic { each } else { 1 })?;
                    group.get(output.index).copied().filter(|_| port.name == output.port)
                })
            }
        }
    }
}

impl Importer<'_> {
    pub fn node<'a>(&mut self, scope: &Scope<'_, 'a>, index: usize) -> Result<Results<'a>> {
        let node = &scope.graph.nodes[index];
        let is_main = scope.graph.function.is_empty();
        if let Some(value) = self.file.given.get(&node.name).filter(|_| is_main) {
            let constant =
                NewOp::new::<ops::Const>(&[]).attribute("value", Elements::from(value.clone()));
            return Ok(Results::Typed(constant.def, self.b.build(constant)?));
        }
        let operands = scope.graph.operands(index).map(|edge| scope.value(edge?));
        let operands: Values = operands.collect::<Result<_>>()?;
        if let Some(element) = self.unreadable_constant(node) {
            let name = OpName::unknown(format!("tf.Const of {element}"));
            return self.untyped(scope, index, name, &operands);
        }
        let is_typed = operands.iter().all(|&operand| *self.b.module().ty(operand) != *UNKNOWN);
        match (node.op.as_str(), definition(&node.op)) {
            ("NoOp", _) => Ok(Results::None),
            _ if is_placeholder(node) => {
                Err(error!("the outputs need this placeholder, but it is not an input"))
            }
            ("Variable" | "VariableV2", _) => {
                let constant =
                    NewOp::new::<ops::Const>(&[]).attribute("value", self.variable(node)?);
                Ok(Results::Typed(constant.def, self.b.build(constant)?))
            }
            (_, Some(def)) if is_typed && makes_table(node) => {
                self.typed(&self.named_table(node, &scope.graph.function), def, &operands)
            }
            (_, Some(def)) if is_typed => self.typed(node, def, &operands),
            (_, Some(def)) => self.untyped(scope, index, def.into(), &operands),
            (name, None) if self.file.has_function(name) => self.direct_call(name, &operands),
            (name, None) if is_typed && self.file.library.defines(name) => {
                self.composed(node, &operands)
            }
            (name, None) => match upgrade::successor(name) {
                Some(def) if is_typed => self.upgraded(node, def, &operands),
                Some(def) => self.untyped(scope, index, def.into(), &operands),
                None => {
                    self.untyped(scope, index, OpName::unknown(format!("tf.{name}")), &operands)
                }
            },
        }
    }

    pub fn typed<'a>(
        &mut self,
        node: &NodeDef,
        def: &'static OpDef,
        operands: &[Value],
    ) -> Result<Results<'a>> {
        let mut op = NewOp::of(def, operands);
        let mut undeclared = Vec::new();
        for entry in node.attributes.iter().filter(|entry| !entry.name.starts_with('_')) {
            let value = attribute::read(entry, &self.file.bytes);
            let value = value.map(|value| self.file.with_elements(value));
            match def.attribute(&entry.name) {
                Some(declared) => {
                    let value =
                        value.map_err(|error| error.about(format_args!("{}:", def.name)))?;
                    self.require_functions(&value)?;
                    op = op.attribute(declared.name, value);
                }
                None => undeclared.push((&entry.name, value.ok())),
            }
        }
        if def == ops::VarHandleOp::def() {
            op = op.attribute("_value", self.saved_value(node)?);
        }
        if has_groups(def) {
            let attributes = self.public_attributes(node)?;
            state_segments(&node.op, &attributes, &mut op.attributes)
                .map_err(|error| error.about(def.name))?;
        }
        let segments = op.attributes.value::<Vec<usize>>(RESULT_SEGMENTS);
        let results = self.b.build(op)?;
        for (name, value) in undeclared {
            if !value.is_some_and(|value| self.is_implied(name, &value, [operands, &results]))
                && !signatures::find(&node.op).is_some_and(|known| known.is_typing(name))
            {
                self.warnings.entry((def.name.into(), name.into())).or_insert_with(|| {
                    error!("{} has the unknown attribute '{name}', which is ignored", def.name)
                        .at(&self.b.location())
                });
            }
        }
        let Some(segments) = segments else { return Ok(Results::Typed(def, results)) };
        let places = def.results.iter().zip(segments);
        let places =
            places.flat_map(|(port, size)| (0..size).map(|index| (port.name.into(), index)));
        Ok(Results::Placed(places.zip(results).collect()))
    }

    /// Gives a table with no name that of its node, by which all signatures then share it.
    fn named_table(&self, node: &NodeDef, function: &str) -> NodeDef {
        let find = |name| attribute::find(node, name, &self.file.bytes).ok().flatten();
        let has_name = find("shared_name").is_some_and(|name| name.as_str() != Some(""));
        let is_shared =
            function.is_empty() || find("use_node_name_sharing") == Some(Attribute::Bool(true));
        let name = if is_shared { node.name.clone() } else { format!("{function} {}", node.name) };
        let mut node = node.clone();
        if has_name || (node.op.starts_with("Anonymous") && !is_shared) {
            return node;
        }
        node.attributes.retain(|entry| entry.name != "shared_name");
        node.with("shared_name", AttrKind::String(name.into()))
    }

    /// Whether an attribute only repeats the number or element types of an op's values.
    fn is_implied(&self, name: &str, value: &Attribute, values: [&[Value]; 2]) -> bool {
        let module = self.b.module();
        let mut elements = values.into_iter().flatten().map(|&value| module.ty(value).element());
        match value {
            Attribute::Int(..) => name == "N",
            Attribute::Type(ty) => elements.any(|element| element.is_compatible(ty)),
            Attribute::Array(items) => {
                name.starts_with('T') && items.iter().all(|item| item.to::<Type>().is_some())
            }
            _ => false,
        }
    }

    /// Makes an op that cannot be verified, so that all unsupported ops can be listed at once.
    fn untyped<'a>(
        &mut self,
        scope: &Scope<'_, 'a>,
        index: usize,
        name: OpName,
        operands: &[Value],
    ) -> Result<Results<'a>> {
        let attributes = self.public_attributes(&scope.graph.nodes[index])?;
        let used = scope.used_outputs(index);
        let types = vec![UNKNOWN.clone(); used.len()];
        let mut module = self.b.module_mut();
        let op = module.create_op(name, operands, &types, attributes, &[], self.b.location());
        module.insert(op, self.b.position());
        Ok(Results::Untyped(used.iter().copied().zip(module.results(op).iter().copied()).collect()))
    }

    /// The attributes that are not internal and can be read.
    pub fn public_attributes(&mut self, node: &NodeDef) -> Result<Attributes> {
        let entries = node.attributes.iter();
        let attributes: Attributes = entries
            .filter(|entry| !entry.name.starts_with('_'))
            .filter_map(|entry| {
                Some((Name::new(&entry.name), attribute::read(entry, &self.file.bytes).ok()?))
            })
            .collect();
        attributes.iter().try_for_each(|(_, value)| self.require_functions(value))?;
        Ok(attributes)
    }

    /// TensorFlow 1 calls a function by using its name as an op.
    fn direct_call<'a>(&mut self, name: &str, operands: &[Value]) -> Result<Results<'a>> {
        self.require_function(&name.into())?;
        let outputs = self.file.function(name)?.signature.outputs;
        let elements =
            outputs.iter().map(|output| Ok(self.file.element(tensor::element_type(output.dtype)?)));
        let call = NewOp::new::<ops::StatefulPartitionedCall>(operands)
            .attribute("f", Symbol(name.into()))
            .attribute("Tout", List(elements.collect::<Result<_>>()?));
        Ok(Results::Named(
            outputs.into_iter().map(|output| output.name).zip(self.b.build(call)?).collect(),
        ))
    }

    pub fn require_functions(&mut self, value: &Attribute) -> Result<()> {
        match value {
            Attribute::Symbol(Symbol(name)) if !name.is_empty() => self.require_function(name),
            Attribute::Array(items) => {
                items.iter().try_for_each(|item| self.require_functions(item))
            }
            _ => Ok(()),
        }
    }

    /// The element type of a constant that no [`Tensor`] can hold.
    fn unreadable_constant(&self, node: &NodeDef) -> Option<Type> {
        let node = Some(node).filter(|node| node.op == "Const")?;
        let element: Type = attribute::require(node, "dtype", &self.file.bytes).ok()?;
        Some(self.file.element(element)).filter(|element| element.dtype().is_none())
    }

    /// A graph that is only converted needs no values for its variables.
    pub fn saved_value(&self, node: &NodeDef) -> Result<Option<Elements>> {
        let is_needed = !(self.file.keeps_graphs || self.file.is_live)
            || self.variables.contains_key(&node.name);
        is_needed.then(|| self.variable(node)).transpose()
    }

    /// The saved value of the variable `node`.
    fn variable(&self, node: &NodeDef) -> Result<Elements> {
        let value: Tensor = self.variables.get(&node.name).cloned().ok_or_else(|| {
            error!("the variable '{}' has no saved value", node.name)
                .help("a GraphDef holds no variables: freeze it, or export a SavedModel")
        })??;
        let bytes = &self.file.bytes;
        let shape = attribute::require(node, "shape", bytes)?;
        let declared =
            Type::tensor(shape, self.file.element(attribute::require(node, "dtype", bytes)?));
        // The oldest kind of variable writes an unknown shape as that of a scalar.
        let is_unknown = node.op == "Variable" && declared.shape().rank() == Some(0);
        let found = Type::of(&value);
        ensure!(
            declared.is_compatible(&found) || (is_unknown && declared.dtype() == found.dtype()),
            "the variable '{}' is a {declared}, but the checkpoint holds a {found}",
            node.name
        );
        Ok(value.into())
    }
}
