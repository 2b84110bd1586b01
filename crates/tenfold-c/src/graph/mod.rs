//! A graph whose nodes are only ever added, each after its inputs but for the back edges of loops.

mod description;
mod functions;
mod gradients;
mod import;
mod loops;
mod shapes;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub use description::{Description, Given};
pub use functions::{Function, Outline};
pub use import::{ImportOptions, Imports, MappedInput};
use rustc_hash::FxHashMap;
use tenfold_ir::{bail, ensure, error};
use tenfold_tf::formats::proto::{ListedOp, NodeDef};
use tenfold_tf::formats::{Endpoint, Known, LiveGraph, element_number, find_op, suggest};

use crate::api::status::TF_NOT_FOUND;
use crate::failure::{Failure, Result};
use crate::{attributes, registry};

/// The version of the graph format in TensorFlow 2.21.
const PRODUCER: i32 = 2474;

/// A graph that its maker, its sessions and its unfinished operations own together.
pub struct SharedGraph {
    this: Weak<SharedGraph>,
    graph: Mutex<Graph>,
}

impl SharedGraph {
    pub fn new() -> Arc<SharedGraph> {
        Arc::new_cyclic(|this| SharedGraph {
            this: this.clone(),
            graph: Mutex::new(Graph::new(this.clone())),
        })
    }

    /// One more share of it.
    pub fn share(&self) -> Result<Arc<SharedGraph>> {
        Ok(self.this.upgrade().ok_or_else(|| error!("the graph has been deleted"))?)
    }

    pub fn lock(&self) -> MutexGuard<'_, Graph> {
        self.graph.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What C knows a node by.
pub struct Operation {
    graph: Weak<SharedGraph>,
    position: usize,
    pub name: CString,
    pub op: CString,
    pub device: CString,
}

impl Operation {
    /// Calls `read` with the graph and this node's position in it.
    pub fn with<T>(&self, read: impl FnOnce(&Graph, usize) -> Result<T>) -> Result<T> {
        let graph = self.graph.upgrade().ok_or_else(|| error!("the graph has been deleted"))?;
        read(&graph.lock(), self.position)
    }
}

pub struct Node {
    pub operation: Box<Operation>,
    /// `None` for an op of an add-on, which only the dialect knows.
    pub definition: Option<Arc<ListedOp>>,
    pub inputs: Vec<Endpoint>,
    pub input_types: Vec<i32>,
    pub outputs: Vec<Output>,
    pub controls: Vec<usize>,
    /// The nodes that have this one as a control input.
    pub followers: Vec<usize>,
}

pub struct Output {
    pub dtype: i32,
    pub known: Known,
    pub consumers: Vec<Endpoint>,
}

pub struct Graph {
    owner: Weak<SharedGraph>,
    /// The same nodes as `nodes`, as a GraphDef has them.
    pub live: LiveGraph,
    pub nodes: Vec<Node>,
    positions: FxHashMap<String, usize>,
    /// How many nodes have had their shapes inferred.
    inferred: usize,
    /// The definitions that a SavedModel has of its ops.
    listed: BTreeMap<String, Arc<ListedOp>>,
    /// The function that is registered as each function's gradient.
    gradients: BTreeMap<String, String>,
    pub producer: i32,
    /// Whether some of it was read from a file's bytes, and so may not be the caller's own work.
    pub is_foreign: bool,
    /// A change that was asked for and not made, after which it must not run.
    pub refused_change: Option<&'static str>,
    /// For the condition of an unfinished loop, the graph around it and the loop's first values.
    pub enclosing: Option<(Arc<SharedGraph>, Vec<Endpoint>)>,
}

impl Graph {
    fn new(owner: Weak<SharedGraph>) -> Graph {
        Graph {
            owner,
            live: LiveGraph::new("the graph".into()),
            nodes: Vec::new(),
            positions: FxHashMap::default(),
            inferred: 0,
            listed: BTreeMap::new(),
            gradients: BTreeMap::new(),
            producer: PRODUCER,
            is_foreign: false,
            refused_change: None,
            enclosing: None,
        }
    }

    pub fn def(&self, node: usize) -> &NodeDef {
        &self.live.nodes()[node]
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The position of `operation`, if it is of this graph.
    pub fn position_of(&self, operation: &Operation) -> Option<usize> {
        operation.graph.ptr_eq(&self.owner).then_some(operation.position)
    }

    pub fn output(&self, at: Endpoint) -> &Output {
        &self.nodes[at.node].outputs[at.index]
    }

    pub fn outputs(&self, node: usize) -> impl Iterator<Item = Endpoint> + use<> {
        (0..self.nodes[node].outputs.len()).map(move |index| Endpoint { node, index })
    }

    /// The name that a GraphDef has for a tensor.
    pub fn tensor_name(&self, at: Endpoint) -> String {
        let name = &self.def(at.node).name;
        if at.index == 0 { name.clone() } else { format!("{name}:{}", at.index) }
    }

    /// The definition of an op, or of a function that is used as one.
    pub fn definition(&self, op: &str) -> Result<Arc<ListedOp>> {
        if let Some(function) = self.live.functions().get(op) {
            return Ok(Arc::new(functions::signature(function)?));
        }
        registry::find(op).or_else(|| self.listed.get(op).cloned()).ok_or_else(|| {
            let error = suggest(error!("there is no op named '{op}'"), op, registry::names());
            Failure::new(TF_NOT_FOUND, error)
        })
    }

    /// `roots` and the nodes that they need. `is_cut` tells the tensors that need nothing.
    pub fn needed_by(
        &self,
        roots: impl IntoIterator<Item = usize>,
        is_cut: impl Fn(Endpoint) -> bool,
    ) -> BTreeSet<usize> {
        let (mut needed, mut pending) = (BTreeSet::new(), Vec::from_iter(roots));
        while let Some(node) = pending.pop() {
            if needed.insert(node) {
                let Node { inputs, controls, .. } = &self.nodes[node];
                pending.extend(inputs.iter().filter(|&&it| !is_cut(it)).map(|it| it.node));
                pending.extend(controls);
            }
        }
        needed
    }

    /// The names of the nodes, and of the scopes that they are in.
    fn taken_names(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for NodeDef { name, .. } in self.live.nodes() {
            names.extend(name.match_indices('/').map(|(end, _)| name[..end].to_string()));
            names.insert(name.clone());
        }
        names
    }

    /// Keeps all the nodes that `grow` pushes, or none.
    fn extend<T>(&mut self, grow: impl FnOnce(&mut Graph) -> Result<T>) -> Result<T> {
        let first = self.nodes.len();
        let outcome = grow(self).and_then(|value| self.link(first).map(|()| value));
        if outcome.is_err() {
            self.nodes.truncate(first);
            for def in self.live.nodes_mut().drain(first..) {
                self.positions.remove(&def.name);
            }
            self.inferred = self.inferred.min(first);
        }
        outcome
    }

    /// Adds a node, within [`Graph::extend`]. The inputs in `def` are not read.
    fn push(
        &mut self,
        mut def: NodeDef,
        inputs: Vec<Endpoint>,
        controls: Vec<usize>,
    ) -> Result<usize> {
        let node = self.node(&mut def, inputs, controls).map_err(|it| it.about(subject(&def)))?;
        self.positions.insert(def.name.clone(), self.nodes.len());
        self.live.nodes_mut().push(def);
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    fn node(
        &mut self,
        def: &mut NodeDef,
        inputs: Vec<Endpoint>,
        controls: Vec<usize>,
    ) -> Result<Node> {
        let is_legal =
            !def.name.is_empty() && !def.name.starts_with('^') && !def.name.contains(':');
        ensure!(is_legal, "a name must not be empty, begin with '^' or hold ':'");
        ensure!(self.find(&def.name).is_none(), "the graph already has a node of this name");
        let definition = match self.definition(&def.op) {
            Err(_) if find_op(&def.op).is_some() => None,
            definition => Some(definition?),
        };
        let (input_types, output_types) = match &definition {
            Some(op) => {
                registry::complete(op, def)?;
                (registry::all_types(&op.inputs, def)?, registry::all_types(&op.outputs, def)?)
            }
            None => self.types_by_rules(def, &inputs)?,
        };
        let (expected, found) = (input_types.len(), inputs.len());
        ensure!(expected == found, "expected {expected} inputs, but got {found}");
        if def.op == "Variable" {
            shapes::forget_scalar_shape(def);
        }
        attributes::sort(def);
        let text = |text: &str| CString::new(text).map_err(|_| error!("a name holds a zero byte"));
        let operation = Box::new(Operation {
            graph: self.owner.clone(),
            position: self.nodes.len(),
            name: text(&def.name)?,
            op: text(&def.op)?,
            device: text(&def.device)?,
        });
        let outputs = shapes::declared_outputs(def, &output_types)?;
        Ok(Node {
            operation,
            definition,
            inputs,
            input_types,
            outputs,
            controls,
            followers: vec![],
        })
    }

    /// The types of the inputs and outputs of a node whose op only the dialect knows.
    fn types_by_rules(
        &mut self,
        def: &NodeDef,
        inputs: &[Endpoint],
    ) -> Result<(Vec<i32>, Vec<i32>)> {
        self.infer_shapes();
        let sources = inputs.iter().map(|at| self.nodes.get(at.node)?.outputs.get(at.index));
        let Some(sources) = sources.collect::<Option<Vec<&Output>>>() else {
            bail!("an input does not exist")
        };
        let known = Vec::from_iter(sources.iter().map(|source| source.known.clone()));
        let results = self.live.infer(def, &known)?.unwrap_or_default();
        let outputs: tenfold_ir::Result<_> =
            results.iter().map(|it| element_number(&it.ty)).collect();
        Ok((sources.iter().map(|source| registry::base(source.dtype)).collect(), outputs?))
    }

    /// Checks the edges into the nodes from `first` on, and then notes them at both ends.
    fn link(&mut self, first: usize) -> Result<()> {
        for node in first..self.nodes.len() {
            self.check_inputs(node)?;
        }
        for node in first..self.nodes.len() {
            let (inputs, mut controls) =
                (self.nodes[node].inputs.clone(), self.nodes[node].controls.clone());
            controls.sort_unstable();
            controls.dedup();
            let mut names = Vec::from_iter(inputs.iter().map(|&input| self.tensor_name(input)));
            names.extend(controls.iter().map(|&control| format!("^{}", self.def(control).name)));
            self.live.nodes_mut()[node].inputs = names;
            for (index, at) in inputs.into_iter().enumerate() {
                self.nodes[at.node].outputs[at.index].consumers.push(Endpoint { node, index });
            }
            controls.iter().for_each(|&control| self.nodes[control].followers.push(node));
            self.nodes[node].controls = controls;
        }
        Ok(())
    }

    fn check_inputs(&self, node: usize) -> Result<()> {
        let Node { inputs, input_types, .. } = &self.nodes[node];
        for (index, (&at, &expected)) in inputs.iter().zip(input_types).enumerate() {
            let what = || {
                format!("{}: input {index}, '{}',", subject(self.def(node)), self.tensor_name(at))
            };
            let Some(&Output { dtype, .. }) = self.nodes[at.node].outputs.get(at.index) else {
                bail!("{} does not exist", what())
            };
            ensure!(
                expected == dtype || expected == registry::base(dtype),
                "{} must be {}, but is {}",
                what(),
                registry::type_name(expected),
                registry::type_name(dtype)
            );
        }
        Ok(())
    }
}

/// How messages name a node.
fn subject(def: &NodeDef) -> String {
    format!("the {} node '{}'", def.op, def.name)
}

/// `name`, or else the first of `name_1`, `name_2` and so on that is free.
fn fresh(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.to_string();
    for number in 1_usize.. {
        if !is_taken(&candidate) {
            break;
        }
        candidate = format!("{name}_{number}");
    }
    candidate
}
