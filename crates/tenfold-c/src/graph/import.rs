//! Adds the nodes of a GraphDef to a graph, and writes a graph as one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;
use tenfold_ir::{bail, ensure, error};
use tenfold_tf::formats::Endpoint;
use tenfold_tf::formats::proto::{
    self, AttrKind, FunctionLibrary, GraphDef, NodeDef, OpList, StringEntry, Versions,
};

use super::shapes::forget_scalar_shape;
use super::{Function, Graph, fresh, subject};
use crate::attributes;
use crate::failure::Result;

/// Graphs up to this version write a placeholder's unknown shape as that of a scalar.
const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

/// A node's name, with the index of an output or `None` for a control edge.
pub type MappedInput = (String, Option<usize>);

#[derive(Clone, Default)]
pub struct ImportOptions {
    pub prefix: String,
    pub default_device: String,
    pub renames_nodes: bool,
    pub renames_prefix: bool,
    /// The tensors and nodes of the graph that stand for those of the GraphDef.
    pub mapped: BTreeMap<MappedInput, Endpoint>,
    /// Whether to leave out the nodes whose first output is mapped.
    pub skips_mapped: bool,
    /// What all new nodes wait for.
    pub controls: Vec<usize>,
    pub wanted_outputs: Vec<(String, usize)>,
    pub wanted_nodes: Vec<String>,
}

pub struct Imports {
    pub outputs: Vec<Endpoint>,
    pub nodes: Vec<usize>,
    /// What was mapped, and is not in the GraphDef.
    pub missing: Vec<MappedInput>,
}

/// A GraphDef, read for the gradients of its functions alone.
#[derive(Clone, PartialEq, Message)]
struct GradientsOfGraph {
    #[prost(message, required, tag = "2")]
    library: Gradients,
}

#[derive(Clone, PartialEq, Message)]
struct Gradients {
    #[prost(message, repeated, tag = "2")]
    pairs: Vec<StringEntry>,
}

/// A GraphDef's nodes that are to be added.
struct Plan<'a> {
    options: &'a ImportOptions,
    /// The position in the graph that each will have, by its name in the GraphDef.
    positions: FxHashMap<String, usize>,
    /// The names in the graph, where they differ by more than the prefix.
    renamed: FxHashMap<String, String>,
    prefix: String,
}

impl Graph {
    pub fn to_graph_def(&self) -> Vec<u8> {
        let functions = self.functions().map(|function| function.encoded).collect();
        let graph = GraphDef {
            nodes: self.live.nodes().into(),
            library: Some(FunctionLibrary { functions, gradients: Vec::new() }),
            versions: Some(Versions { producer: self.producer }),
        };
        let pairs =
            self.gradients.clone().into_iter().map(|(key, value)| StringEntry { key, value });
        let mut bytes = graph.encode_to_vec();
        if !self.gradients.is_empty() {
            let library = Gradients { pairs: pairs.collect() };
            bytes.extend(GradientsOfGraph { library }.encode_to_vec());
        }
        bytes
    }

    /// Lets nodes have the ops of an encoded `OpList`, though they cannot run unless Tenfold has them.
    pub fn declare_ops(&mut self, list: &Bytes) -> Result<()> {
        let OpList { ops } = proto::decode(list, "a list of ops")?;
        self.listed.extend(ops.into_iter().map(|op| (op.name.clone(), Arc::new(op))));
        Ok(())
    }

    /// Imports a GraphDef from outside.
    pub fn import_encoded(&mut self, bytes: &Bytes, options: &ImportOptions) -> Result<Imports> {
        let mut graph: GraphDef = proto::decode(bytes, "a GraphDef")?;
        let GradientsOfGraph { library } = proto::decode(bytes, "a GraphDef")?;
        let producer = graph.versions.as_ref().map_or(0, |versions| versions.producer);
        for node in &mut graph.nodes {
            if node.op == "Placeholder" && producer <= LAST_WITHOUT_SCALAR_PLACEHOLDERS {
                forget_scalar_shape(node);
            }
        }
        let imports = self.import(graph, options)?;
        self.gradients.extend(library.pairs.into_iter().map(|pair| (pair.key, pair.value)));
        // The old placeholders have been rewritten, and must not be read as old ones again.
        self.producer = self.producer.min(producer.max(LAST_WITHOUT_SCALAR_PLACEHOLDERS + 1));
        self.is_foreign = true;
        Ok(imports)
    }

    /// Adds all of `graph`, or nothing.
    pub(super) fn import(&mut self, graph: GraphDef, options: &ImportOptions) -> Result<Imports> {
        let before = self.live.functions().clone();
        let imports = self.extend(|this| {
            for encoded in graph.library.unwrap_or_default().functions {
                this.add_function(&Function::read(encoded, false)?)?;
            }
            this.import_nodes(graph.nodes, options)
        });
        if imports.is_err() {
            *self.live.functions_mut() = before;
        }
        imports
    }

    fn import_nodes(
        &mut self,
        mut nodes: Vec<NodeDef>,
        options: &ImportOptions,
    ) -> Result<Imports> {
        let is_mapped = |node: &NodeDef| options.mapped.contains_key(&(node.name.clone(), Some(0)));
        nodes.retain(|node| !(options.skips_mapped && is_mapped(node)));
        let nodes = sorted(nodes, options)?;
        let plan = self.plan(&nodes, options);
        let mut used = BTreeSet::new();
        for mut def in nodes {
            let (mut inputs, mut controls, mut inherits) = (Vec::new(), Vec::new(), false);
            for input in std::mem::take(&mut def.inputs) {
                let source = parse_input(&input);
                let is_data = source.1.is_some();
                ensure!(
                    !is_data || controls.is_empty(),
                    "{}: the input '{input}' stands after a control input",
                    subject(&def)
                );
                let at = plan.resolve(&source)?;
                match options.mapped.contains_key(&source) {
                    true => drop(used.insert(source)),
                    false => inherits |= at.node < self.nodes.len(),
                }
                if is_data { inputs.push(at) } else { controls.push(at.node) }
            }
            controls.extend(options.controls.iter().filter(|_| !inherits));
            plan.rename(&mut def);
            self.push(def, inputs, controls)?;
        }
        self.imports(&plan, used)
    }

    fn plan<'a>(&self, nodes: &[NodeDef], options: &'a ImportOptions) -> Plan<'a> {
        let mut taken = self.taken_names();
        let mut prefix = options.prefix.trim_end_matches('/').to_string();
        if !prefix.is_empty() {
            prefix = fresh(&prefix, |name| options.renames_prefix && taken.contains(name)) + "/";
        }
        let names = nodes.iter().map(|node| node.name.clone());
        let positions: FxHashMap<String, usize> = names.zip(self.nodes.len()..).collect();
        let mut renamed = FxHashMap::default();
        if options.renames_nodes {
            let frames = nodes.iter().filter_map(frame_name);
            for name in nodes.iter().map(|node| node.name.clone()).chain(frames) {
                let wish = format!("{prefix}{name}");
                if taken.contains(&wish) && !renamed.contains_key(&name) {
                    let is_new = |it: &str| {
                        it.strip_prefix(&prefix).is_some_and(|it| positions.contains_key(it))
                    };
                    let free = fresh(&wish, |it| taken.contains(it) || is_new(it));
                    taken.insert(free.clone());
                    renamed.insert(name, free);
                }
            }
        }
        Plan { options, positions, renamed, prefix }
    }

    fn imports(&self, plan: &Plan, used: BTreeSet<MappedInput>) -> Result<Imports> {
        let exists = |at: Endpoint| at.index < self.nodes[at.node].outputs.len();
        let output = |(name, index): &(String, usize)| {
            let at = plan.resolve(&(name.clone(), Some(*index))).ok().filter(|&at| exists(at));
            at.ok_or_else(|| error!("the GraphDef has no tensor '{name}:{index}' to return"))
        };
        let node = |name: &String| {
            let position = plan.positions.get(name).copied();
            position.ok_or_else(|| error!("the GraphDef has no node '{name}' to return"))
        };
        let is_missing = |source @ (name, index): &&MappedInput| {
            let node = plan.positions.get(name);
            !used.contains(source)
                && node.is_none_or(|&node| {
                    index.is_some_and(|index| !exists(Endpoint { node, index }))
                })
        };
        let options = plan.options;
        Ok(Imports {
            outputs: options
                .wanted_outputs
                .iter()
                .map(output)
                .collect::<tenfold_ir::Result<_>>()?,
            nodes: options.wanted_nodes.iter().map(node).collect::<tenfold_ir::Result<_>>()?,
            missing: options.mapped.keys().filter(is_missing).cloned().collect(),
        })
    }
}

impl Plan<'_> {
    fn resolve(&self, source @ (name, index): &MappedInput) -> Result<Endpoint> {
        let own = || Some(Endpoint { node: *self.positions.get(name)?, index: index.unwrap_or(0) });
        let at = self.options.mapped.get(source).copied().or_else(own);
        Ok(at.ok_or_else(|| error!("the GraphDef has no node named '{name}'"))?)
    }

    fn new_name(&self, name: &str) -> String {
        self.renamed.get(name).cloned().unwrap_or_else(|| format!("{}{name}", self.prefix))
    }

    /// Gives a node its name and device in the graph. Two of its attributes hold names too.
    fn rename(&self, def: &mut NodeDef) {
        def.name = self.new_name(&def.name);
        if def.device.is_empty() {
            def.device.clone_from(&self.options.default_device);
        }
        if let Some(frame) = frame_name(def) {
            let frame = AttrKind::String(self.new_name(&frame).into());
            attributes::set(def, "frame_name", attributes::encode(frame));
        }
        if let Some(mut group) = attributes::find_list(def, "_class") {
            for item in &mut group.strings {
                let name = str::from_utf8(item).ok().and_then(|text| text.strip_prefix("loc:@"));
                if let Some(name) = name.filter(|&name| self.positions.contains_key(name)) {
                    *item = format!("loc:@{}", self.new_name(name)).into();
                }
            }
            attributes::set(def, "_class", attributes::encode(attributes::list(group)));
        }
    }
}

fn frame_name(def: &NodeDef) -> Option<String> {
    match attributes::find(def, "frame_name")? {
        AttrKind::String(name) => String::from_utf8(name.into()).ok(),
        _ => None,
    }
}

/// Reads `node`, `node:1` or `^node`.
fn parse_input(input: &str) -> MappedInput {
    if let Some(node) = input.strip_prefix('^') {
        return (node.into(), None);
    }
    let parts = input.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?)));
    let (node, index) = parts.unwrap_or((input, 0));
    (node.into(), Some(index))
}

/// The nodes, each after its inputs but for back edges, and otherwise in their order.
fn sorted(nodes: Vec<NodeDef>, options: &ImportOptions) -> Result<Vec<NodeDef>> {
    let mut positions = FxHashMap::default();
    for (position, node) in nodes.iter().enumerate() {
        let is_first = positions.insert(node.name.as_str(), position).is_none();
        ensure!(is_first, "two nodes of the GraphDef are named '{}'", node.name);
    }
    let (mut missing, mut users) = (vec![0_usize; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (position, node) in nodes.iter().enumerate() {
        let sources = node.inputs.iter().map(|input| parse_input(input));
        for (name, index) in sources.filter(|source| !options.mapped.contains_key(source)) {
            let Some(&source) = positions.get(name.as_str()) else {
                bail!("{}: its input '{name}' is not in the GraphDef", subject(node))
            };
            let closes_loop =
                node.op.ends_with("Merge") && nodes[source].op.ends_with("NextIteration");
            if !closes_loop || index.is_none() {
                users[source].push(position);
                missing[position] += 1;
            }
        }
    }
    let mut ready =
        BinaryHeap::from_iter((0..nodes.len()).filter(|&it| missing[it] == 0).map(Reverse));
    let (mut nodes, mut order) = (Vec::from_iter(nodes.into_iter().map(Some)), Vec::new());
    while let Some(Reverse(position)) = ready.pop() {
        order.extend(nodes[position].take());
        for &user in &users[position] {
            missing[user] -= 1;
            ready.extend((missing[user] == 0).then_some(Reverse(user)));
        }
    }
    match nodes.iter().flatten().next() {
        Some(node) => bail!("{} is in or after a cycle with no NextIteration", subject(node)),
        None => Ok(order),
    }
}
