//! A graph that grows while sessions run parts of it, as in TensorFlow's C API.

use bytes::Bytes;
use rustc_hash::FxHashMap;
use tenfold_ir::{Elements, Name, NewOp, Result, Tensor, Type, Value, Values};
use tenfold_tensor::Buffer;

use super::export::graph::Writer;
use super::graph::{Edge, Graph, Output};
use super::graph_file::GraphFile;
use super::import::{Importer, Request, import_with};
use super::node::{self, Results};
use super::proto::{GraphDef, NodeDef};
use super::restore::Variables;
use super::{Imported, Port, SavedModel, attribute};
use crate::ops;
use crate::passes::{is_small, writes_variable};
use crate::state::session_name;

/// An output or input of the node at a position.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Endpoint {
    pub node: usize,
    pub index: usize,
}

/// What one run takes from a graph.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Part {
    pub feeds: Vec<(Endpoint, Type)>,
    pub fetches: Vec<Endpoint>,
    /// Nodes that run although nothing is fetched from them.
    pub targets: Vec<usize>,
}

/// What is known of a tensor before any run.
#[derive(Debug, Clone)]
pub struct Known {
    pub ty: Type,
    pub value: Option<Elements>,
}

/// Nodes to add to a graph, with the names of their placeholders and of their results.
pub struct Fragment {
    pub graph: GraphDef,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

/// Its variables have no values: see [`bind_to_session`](crate::state::bind_to_session).
pub struct LiveGraph(GraphFile);

impl LiveGraph {
    /// An empty graph, which messages call `name`.
    pub fn new(name: Name) -> LiveGraph {
        let mut file = GraphFile::read(name, Buffer::new([]), &Bytes::new())
            .expect("no bytes are an empty GraphDef");
        file.is_live = true;
        LiveGraph(file)
    }

    /// A graph of other nodes, with the functions of this one.
    pub fn with_nodes(&self, nodes: Vec<NodeDef>) -> LiveGraph {
        let mut other = LiveGraph::new(self.0.name.clone());
        (other.0.functions, other.0.given) = (self.0.functions.clone(), self.0.given.clone());
        other.0.nodes = nodes;
        other
    }

    pub fn nodes(&self) -> &[NodeDef] {
        &self.0.nodes
    }

    pub fn nodes_mut(&mut self) -> &mut Vec<NodeDef> {
        &mut self.0.nodes
    }

    /// Each encoded `FunctionDef`, by its name.
    pub fn functions(&self) -> &FxHashMap<String, Bytes> {
        &self.0.functions
    }

    pub fn functions_mut(&mut self) -> &mut FxHashMap<String, Bytes> {
        &mut self.0.functions
    }

    /// Gives the nodes that name the assets of `model` their paths, and takes its name.
    pub fn take_assets(&mut self, model: &SavedModel) {
        let nodes = model.file.nodes.iter();
        let sources = nodes.filter(|node| node.op == "Const" || node.op.starts_with("Placeholder"));
        let given = sources.filter_map(|node| model.file.given.get_key_value(&node.name));
        self.0.given.extend(given.map(|(name, value)| (name.clone(), value.clone())));
        self.0.name = model.file.name.clone();
    }

    /// Imports `part`. Its inputs and outputs have the names of their tensors.
    pub fn import(&self, part: &Part) -> Result<Imported> {
        let named = |&Endpoint { node, index }: &Endpoint| {
            (format!("{}:{index}", self.0.nodes[node].name), Output { node, port: "", index })
        };
        let feeds = part.feeds.iter().map(|(endpoint, ty)| {
            let (name, output) = named(endpoint);
            (Port { name, ty: ty.clone(), default: None }, output)
        });
        let fetches = part.fetches.iter().map(named).collect();
        let (request, graph) = (Request { feeds: feeds.collect(), fetches }, self.0.main_graph()?);
        import_with(&self.0, &graph, &Variables::default(), request, part.targets.clone())
    }

    /// Writes `imported` so that it can be added to this graph.
    pub fn export(&self, imported: Imported) -> Result<Fragment> {
        let mut writer = Writer::beside(self.0.function_names());
        let [inputs, outputs] = writer
            .signature("", imported)?
            .map(|tensors| tensors.into_iter().map(|(_, name)| name).collect());
        Ok(Fragment { graph: writer.finish(), inputs, outputs })
    }

    /// Verifies `node` for these inputs, and tells what is known of its outputs. It is `None` if the
    /// op has no rules in the dialect.
    pub fn infer(&self, node: &NodeDef, inputs: &[Known]) -> Result<Option<Vec<Known>>> {
        let Some(def) = node::definition(&node.op) else { return Ok(None) };
        let variables = Variables::default();
        let mut importer = Importer::new(&self.0, &variables);
        let b = &importer.b;
        let operand = |Known { ty, value }: &Known| match value {
            Some(value) => {
                b.build_one(NewOp::new::<ops::Const>(&[]).attribute("value", value.clone()))
            }
            None => Ok(b.module_mut().create_placeholder(ty.clone())),
        };
        let operands: Values = inputs.iter().map(operand).collect::<Result<_>>()?;
        let results: Values = match importer.typed(node, def, &operands)? {
            Results::Typed(_, values) => values,
            Results::Placed(values) => values.into_iter().map(|(_, value)| value).collect(),
            _ => return Ok(None),
        };
        let module = importer.b.module();
        let is_cheap = |input: &Known| input.value.is_none() || is_small(&input.ty);
        let folds = results.iter().all(|&result| is_small(module.ty(result)))
            && inputs.iter().all(is_cheap);
        let op = results.first().and_then(|&result| module.defining_op(result)).filter(|_| folds);
        let mut folded = op.and_then(|op| crate::fold(&module, op)).into_iter().flatten();
        let is_given = self.0.given.contains_key(&node.name);
        let known = |&result: &Value| {
            let value = folded.next().or_else(|| module.constant(result).cloned());
            Known { ty: module.ty(result).dereferenced(), value: value.filter(|_| !is_given) }
        };
        Ok(Some(results.iter().map(known).collect()))
    }
}

impl SavedModel {
    /// The saved values that can be read, by the names that a session gives their variables.
    pub fn session_variables(&self) -> Vec<(Name, Tensor)> {
        let saved = |node: &NodeDef| {
            let value = self.variables.get(&node.name)?.clone().ok()?;
            let text = |name| attribute::require::<Name>(node, name, &self.file.bytes);
            let [container, shared] = ["container", "shared_name"].map(text);
            let name = session_name(
                &container.unwrap_or_default(),
                &shared.unwrap_or_default(),
                &node.name,
            );
            Some((name, value))
        };
        self.file.nodes.iter().filter_map(saved).collect()
    }
}

/// Moves each node that writes a variable as late as its users allow. TensorFlow leaves that order
/// open, and a training step must not read a weight that the same step has updated.
pub(super) fn put_writes_last<'a>(
    graph: &Graph<'a>,
    order: &mut [usize],
    is_fed: impl Fn(Edge<'a>) -> bool,
) -> Result<()> {
    // Writers have the odd rounds.
    let mut rounds = vec![0_usize; graph.nodes.len()];
    for &node in order.iter() {
        let mut round = 0;
        for edge in graph.operands(node) {
            let source = Some(edge?).filter(|&edge| !is_fed(edge)).and_then(Edge::node);
            round = round.max(source.map_or(0, |source| rounds[source]));
        }
        for source in graph.controls(node) {
            round = round.max(rounds[source?]);
        }
        let writes = writes_variable(&format!("tf.{}", graph.nodes[node].op));
        rounds[node] = round.next_multiple_of(2) + usize::from(writes);
    }
    order.sort_by_key(|&node| rounds[node]);
    Ok(())
}
