//! Imports a node whose op a library defines, as a call of a function that computes it.

use tenfold_ir::{
    Attributes, Declared, List, Name, NewOp, Result, Symbol, Type, Types, Value, error,
};

use super::import::Importer;
use super::node::Results;
use super::proto::{self, AttributeEntry, ListedAttribute, ListedOp, NodeDef, OpList};
use super::{attribute, signatures};
use crate::composition::Library;
use crate::ops::{PartitionedCall, StatefulPartitionedCall};

impl super::SavedModel {
    /// Lets the model have the ops that `library` defines.
    pub fn with_library(mut self, library: Library) -> Self {
        self.file.library = library;
        self
    }
}

impl super::SavedGraph {
    /// Lets the graph have the ops that `library` defines.
    pub fn with_library(mut self, library: Library) -> Self {
        self.file.library = library;
        self
    }
}

impl super::StoredModel {
    /// Lets the model have the ops that `library` defines.
    pub fn with_library(self, library: Library) -> Self {
        match self {
            Self::Graph(graph) => Self::Graph(graph.with_library(library)),
            Self::SavedModel(model) => Self::SavedModel(model.with_library(library)),
        }
    }
}

impl Importer<'_> {
    pub fn composed<'a>(&mut self, node: &NodeDef, operands: &[Value]) -> Result<Results<'a>> {
        let list: OpList = proto::decode(&self.file.op_list, "a list of ops")?;
        let listed = list.ops.into_iter().find(|op| op.name == node.op).unwrap_or_default();
        let attributes = self.with_defaults(node, &listed)?;
        let b = &self.b;
        let types: Types = operands.iter().map(|&operand| b.ty(operand).dereferenced()).collect();
        let mut name = format!("{}_{}", node.op, b.module().ops_created());
        while self.file.has_function(&name) {
            name.push('_');
        }
        let instance = self.file.library.instantiate(b, &name, &node.op, (&types, &attributes))?;

        let (has_effects, declared) = {
            let module = b.module();
            let body = module.child_blocks(instance.function.0).flat_map(|block| module.ops(block));
            let has_effects = body.collect::<Vec<_>>().into_iter().any(|op| module.has_effects(op));
            (has_effects, Types::from(instance.function.result_types(&module)))
        };
        let def = if has_effects { StatefulPartitionedCall::def() } else { PartitionedCall::def() };
        let elements: Vec<Type> = declared.iter().map(|ty| ty.element().clone()).collect();
        let call = NewOp { declared, ..NewOp::of(def, operands) };
        let values =
            b.build(call.attribute("f", Symbol(name.into())).attribute("Tout", List(elements)))?;
        if instance.outputs.len() <= 1 {
            return Ok(Results::Typed(def, values));
        }

        // A function's nodes refer to an output by its name.
        let known = signatures::find(&node.op).into_iter().flat_map(|it| it.outputs());
        let mut names: Vec<Name> =
            listed.outputs.iter().map(|port| Name::new(&port.name)).collect();
        names.extend(known.map(|(name, _)| Name::new(name)));
        let mut places = Vec::new();
        for (index, (name, count)) in instance.outputs.into_iter().enumerate() {
            let name = name.or_else(|| names.get(index).cloned()).unwrap_or_default();
            places.extend((0..count).map(|position| (name.clone(), position)));
        }
        Ok(Results::Placed(places.into_iter().zip(values).collect()))
    }

    /// A SavedModel leaves out the attributes that have their default values.
    fn with_defaults(&mut self, node: &NodeDef, listed: &ListedOp) -> Result<Attributes> {
        let mut attributes = self.public_attributes(node)?;
        let taken = self.file.library.attributes_of(&node.op);
        for entry in node.attributes.iter().filter(|entry| !entry.name.starts_with('_')) {
            if attributes.get(&entry.name).is_none() {
                let error = attribute::read(entry, &self.file.bytes).err();
                return Err(error.unwrap_or_else(|| error!("cannot read '{}'", entry.name)));
            }
        }
        for ListedAttribute { name, default, .. } in &listed.attributes {
            let is_missing = attributes.get(name).is_none() && taken.iter().any(|it| it == name);
            if let Some(value) = default.clone().filter(|_| is_missing) {
                let entry = AttributeEntry { name: name.clone(), value };
                attributes.set(name.as_str(), attribute::read(&entry, &self.file.bytes)?);
            }
        }
        Ok(attributes)
    }
}
