//! Makes a function of a part of a graph, and keeps a graph's library.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use bytes::Bytes;
use prost::Message;
use rustc_hash::FxBuildHasher;
use tenfold_ir::{bail, ensure, error};
use tenfold_tf::formats::Endpoint;
use tenfold_tf::formats::proto::{
    self, AttrKind, AttributeEntry, FunctionDef, ListedAttribute, ListedOp, ListedPort, NodeDef,
    StringEntry,
};

use super::{Graph, fresh, subject};
use crate::failure::{Result, fail};
use crate::{attributes, registry};

/// A `FunctionDef`, which stays encoded so that no field of it is lost.
#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub encoded: Bytes,
    is_foreign: bool,
}

/// The fields of a `FunctionDef` that say how it is called. Encoded parts of one message can be joined.
#[derive(Clone, PartialEq, Message)]
struct Head {
    #[prost(message, optional, tag = "1")]
    signature: Option<ListedOp>,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<AttributeEntry>,
}

pub(super) fn signature(encoded: &Bytes) -> Result<ListedOp> {
    Ok(proto::decode::<Head>(encoded, "a FunctionDef")?.signature.unwrap_or_default())
}

impl Function {
    pub fn read(encoded: Bytes, is_foreign: bool) -> Result<Function> {
        let name = signature(&encoded)?.name;
        ensure!(!name.is_empty() && !name.contains('\0'), "a function needs a name");
        Ok(Function { name, encoded, is_foreign })
    }

    pub fn attribute(&self, name: &str) -> Result<Bytes> {
        let Head { attributes, .. } = proto::decode(&self.encoded, "a FunctionDef")?;
        let entry = attributes.into_iter().rfind(|entry| entry.name == name);
        let missing = || error!("the function '{}' has no attribute '{name}'", self.name);
        Ok(entry.ok_or_else(missing)?.value)
    }

    pub fn set_attribute(&mut self, name: &str, value: Bytes) {
        let attributes = vec![AttributeEntry { name: name.into(), value }];
        let more = Head { signature: None, attributes }.encode_to_vec();
        self.encoded = [&self.encoded[..], &more].concat().into();
    }
}

/// A function with its maps in order, so that equal ones compare equal.
fn canonical(encoded: &Bytes) -> Result<FunctionDef> {
    let mut function: FunctionDef = proto::decode(encoded, "a FunctionDef")?;
    function.nodes.iter_mut().for_each(attributes::sort);
    function.returns.sort_by(|a, b| a.key.cmp(&b.key));
    function.control_returns.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(function)
}

/// The part of a graph that is to be a function.
#[derive(Default)]
pub struct Outline {
    pub name: String,
    /// Whether a hash of the function is added to its name.
    pub is_hashed: bool,
    pub description: String,
    /// By default, all but the inputs' nodes.
    pub body: Option<BTreeSet<usize>>,
    pub inputs: Vec<Endpoint>,
    /// Each may have a name.
    pub outputs: Vec<(Endpoint, Option<String>)>,
    pub control_outputs: Vec<(usize, Option<String>)>,
}

/// The names that the graph's tensors and nodes have in a function.
#[derive(Default)]
struct Names {
    taken: BTreeSet<String>,
    tensors: BTreeMap<Endpoint, String>,
    nodes: BTreeMap<usize, String>,
}

impl Names {
    fn take(&mut self, wish: &str) -> String {
        let name = fresh(wish, |name| self.taken.contains(name));
        self.taken.insert(name.clone());
        name
    }

    /// The name of an argument or result begins with a letter, and has no capitals or punctuation.
    fn take_for_port(&mut self, node: &str) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let name = String::from_iter(node.chars().map(plain).skip_while(|c| !c.is_alphabetic()));
        self.take(if name.is_empty() { "unknown" } else { &name })
    }
}

impl Graph {
    /// The library, sorted by name.
    pub fn functions(&self) -> impl Iterator<Item = Function> {
        BTreeMap::from_iter(self.live.functions()).into_iter().map(|(name, encoded)| Function {
            name: name.clone(),
            encoded: encoded.clone(),
            is_foreign: self.is_foreign,
        })
    }

    /// Adding a function twice does nothing.
    pub fn add_function(
        &mut self,
        Function { name, encoded, is_foreign }: &Function,
    ) -> Result<()> {
        ensure!(registry::find(name).is_none(), "the function '{name}' has the name of an op");
        match self.live.functions().get(name) {
            Some(old) => {
                ensure!(
                    old == encoded || canonical(old)? == canonical(encoded)?,
                    "the graph already has another function named '{name}'"
                );
            }
            None => drop(self.live.functions_mut().insert(name.clone(), encoded.clone())),
        }
        self.is_foreign |= is_foreign;
        Ok(())
    }

    pub fn register_gradient(&mut self, function: &str, gradient: &str) -> Result<()> {
        let registered = self.gradients.entry(function.into()).or_insert_with(|| gradient.into());
        ensure!(registered == gradient, "'{function}' already has the gradient '{registered}'");
        Ok(())
    }

    pub fn to_function(&self, outline: Outline) -> Result<Function> {
        let Outline { name, is_hashed, description, body, inputs, outputs, control_outputs } =
            outline;
        let body = body.map_or_else(|| self.all_but(&inputs), Ok)?;
        let (mut names, mut function) = (Names::default(), FunctionDef::default());
        let mut signature = ListedOp { name, description, ..ListedOp::default() };
        for name in outputs.iter().filter_map(|(_, name)| name.as_ref()) {
            ensure!(names.take(name) == *name, "two outputs are named '{name}'");
        }
        for &input in &inputs {
            let name = names.take_for_port(&self.def(input.node).name);
            signature.inputs.push(self.port(input, &name)?);
            names.nodes.insert(input.node, name.clone());
            let is_first = names.tensors.insert(input, name).is_none();
            ensure!(is_first, "'{}' is among the inputs twice", self.tensor_name(input));
        }
        let given = outputs.iter().map(|(at, name)| {
            name.clone().unwrap_or_else(|| names.take_for_port(&self.def(at.node).name))
        });
        let output_names = Vec::from_iter(given);
        body.iter().try_for_each(|&node| self.name_in_function(node, &mut names))?;
        for &node in &body {
            function.nodes.push(self.node_in_function(node, &names, &mut signature)?);
        }
        for (&(at, _), key) in outputs.iter().zip(output_names) {
            signature.outputs.push(self.port(at, &key)?);
            function.returns.push(StringEntry { key, value: self.tensor_in_function(at, &names)? });
        }
        for (node, name) in control_outputs {
            let own = &self.def(node).name;
            ensure!(body.contains(&node), "the control output '{own}' is not in the function");
            let key = name.unwrap_or_else(|| own.clone());
            ensure!(
                !signature.control_outputs.contains(&key),
                "two control outputs are named '{key}'"
            );
            signature.control_outputs.push(key.clone());
            function.control_returns.push(StringEntry { key, value: names.nodes[&node].clone() });
        }
        let rest = function.encode_to_vec();
        let head = |signature: &ListedOp| {
            Head { signature: Some(signature.clone()), attributes: Vec::new() }.encode_to_vec()
        };
        if is_hashed {
            signature.name +=
                &format!("_{:016x}", FxBuildHasher.hash_one((head(&signature), &rest)));
        }
        Function::read([head(&signature), rest].concat().into(), self.is_foreign)
    }

    fn all_but(&self, inputs: &[Endpoint]) -> Result<BTreeSet<usize>> {
        let mut body = BTreeSet::from_iter(0..self.nodes.len());
        for &Endpoint { node, .. } in inputs {
            ensure!(
                self.nodes[node].outputs.len() == 1,
                "{} gives an input and has other outputs, so the body's nodes must be listed",
                subject(self.def(node))
            );
            body.remove(&node);
        }
        Ok(body)
    }

    fn port(&self, at: Endpoint, name: &str) -> Result<ListedPort> {
        let dtype = self.output(at).dtype;
        let is_value = dtype == registry::base(dtype);
        ensure!(
            is_value,
            "a function cannot take or give the reference '{}'",
            self.tensor_name(at)
        );
        Ok(ListedPort { name: name.into(), dtype, ..ListedPort::default() })
    }

    /// In a function, a tensor is `node:output:index`.
    fn name_in_function(&self, node: usize, names: &mut Names) -> Result<()> {
        let def = self.def(node);
        let Some(op) = &self.nodes[node].definition else {
            fail!(
                TF_UNIMPLEMENTED,
                "{} is an add-on's, and cannot be put in a function",
                subject(def)
            )
        };
        let (name, mut index) = (names.take(&def.name), 0);
        for port in &op.outputs {
            for place in 0..registry::types_of(port, def)?.len() {
                let tensor = names.tensors.entry(Endpoint { node, index });
                tensor.or_insert_with(|| format!("{name}:{}:{place}", port.name));
                index += 1;
            }
        }
        names.nodes.insert(node, name);
        Ok(())
    }

    fn tensor_in_function(&self, at: Endpoint, names: &Names) -> Result<String> {
        let outside =
            || error!("'{}' is neither an input nor in the function", self.tensor_name(at));
        Ok(names.tensors.get(&at).cloned().ok_or_else(outside)?)
    }

    /// The node as the function has it. `signature` learns of its state and its parameters.
    fn node_in_function(
        &self,
        node: usize,
        names: &Names,
        signature: &mut ListedOp,
    ) -> Result<NodeDef> {
        let (own, def) = (&self.nodes[node], self.def(node));
        let inputs = own.inputs.iter().map(|&at| self.tensor_in_function(at, names));
        let mut inputs: Vec<String> =
            inputs.collect::<Result<_>>().map_err(|it| it.about(subject(def)))?;
        for &control in &own.controls {
            let Some(name) = names.nodes.get(&control) else {
                bail!(
                    "{} waits for '{}', which is not in the function",
                    subject(def),
                    self.def(control).name
                )
            };
            inputs.push(format!("^{name}"));
        }
        if let Some(op) = &own.definition {
            signature.is_stateful |= op.is_stateful;
            for ListedAttribute { name, kind, .. } in &op.attributes {
                if let Some(AttrKind::Placeholder(name)) = attributes::find(def, name)
                    && signature.attributes.iter().all(|known| known.name != name)
                {
                    signature.attributes.push(ListedAttribute {
                        name,
                        kind: kind.clone(),
                        default: None,
                    });
                }
            }
        }
        Ok(NodeDef { name: names.nodes[&node].clone(), inputs, ..def.clone() })
    }
}
