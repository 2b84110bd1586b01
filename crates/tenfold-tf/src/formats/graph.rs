//! The edges between the nodes of a graph or function, and the order in which they can run.

use rustc_hash::FxHashMap;
use tenfold_ir::{Location, Name, Result, bail, error};

use super::proto::{FunctionDef, NodeDef};
use super::suggest;

/// One output of a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Output<'a> {
    pub node: usize,
    /// Inside a function, the name of the op's result in which `index` counts. Empty otherwise.
    pub port: &'a str,
    pub index: usize,
}

/// Where a node's operand comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Edge<'a> {
    Argument(usize),
    Output(Output<'a>),
}

impl<'a> Edge<'a> {
    pub fn output(self) -> Option<Output<'a>> {
        match self {
            Edge::Argument(_) => None,
            Edge::Output(output) => Some(output),
        }
    }

    pub fn node(self) -> Option<usize> {
        self.output().map(|output| output.node)
    }
}

pub struct Graph<'a> {
    pub nodes: &'a [NodeDef],
    file: Name,
    /// Empty for the main graph.
    pub function: Name,
    by_name: FxHashMap<&'a str, usize>,
    arguments: Option<FxHashMap<&'a str, usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Visit {
    New,
    Open,
    Done,
}

impl<'a> Graph<'a> {
    pub fn main(file: &Name, nodes: &'a [NodeDef]) -> Result<Graph<'a>> {
        Graph::new(file, "", nodes)
    }

    pub fn of_function(file: &Name, function: &'a FunctionDef) -> Result<Graph<'a>> {
        let names = function.signature.inputs.iter().map(|input| input.name.as_str());
        let graph = Graph::new(file, &function.signature.name, &function.nodes)?;
        Ok(Graph { arguments: Some(names.zip(0..).collect()), ..graph })
    }

    fn new(file: &Name, function: &str, nodes: &'a [NodeDef]) -> Result<Graph<'a>> {
        let by_name = FxHashMap::with_capacity_and_hasher(nodes.len(), Default::default());
        let mut graph = Graph {
            nodes,
            file: file.clone(),
            function: function.into(),
            by_name,
            arguments: None,
        };
        for (index, node) in nodes.iter().enumerate() {
            if graph.by_name.insert(&node.name, index).is_some() {
                return Err(error!("two nodes are named '{}'", node.name).at(&graph.location()));
            }
        }
        Ok(graph)
    }

    pub fn location(&self) -> Location {
        Location::node(self.file.clone(), self.function.clone(), Name::default())
    }

    pub fn location_of(&self, node: usize) -> Location {
        Location::node(self.file.clone(), self.function.clone(), Name::new(&self.nodes[node].name))
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        self.by_name.get(name).copied().ok_or_else(|| {
            let names = self.nodes.iter().map(|node| node.name.as_str());
            suggest(error!("the graph has no node named '{name}'"), name, names)
        })
    }

    /// Resolves `node` or `node:1`; in a function, `argument` or `node:result:1`.
    pub fn edge(&self, tensor: &'a str) -> Result<Edge<'a>> {
        let Some(arguments) = &self.arguments else { return self.output(tensor).map(Edge::Output) };
        if let Some(&index) = arguments.get(tensor) {
            return Ok(Edge::Argument(index));
        }
        let parts = tensor.rsplit_once(':').and_then(|(rest, index)| {
            let (node, port) = rest.rsplit_once(':')?;
            Some((node, port, index.parse().ok()?))
        });
        let Some((node, port, index)) = parts else {
            bail!("expected an argument or 'node:result:index', but found '{tensor}'")
        };
        Ok(Edge::Output(Output { node: self.find(node)?, port, index }))
    }

    /// Resolves the name of a tensor of the main graph.
    pub fn output(&self, tensor: &str) -> Result<Output<'a>> {
        let parts =
            tensor.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?)));
        let (node, index) = parts.unwrap_or((tensor, 0));
        Ok(Output { node: self.find(node)?, port: "", index })
    }

    /// The operands of `node`.
    pub fn operands(&self, node: usize) -> impl Iterator<Item = Result<Edge<'a>>> {
        let data = self.nodes[node].inputs.iter().filter(|input| !input.starts_with('^'));
        data.map(move |input| self.edge(input).map_err(|error| error.at(&self.location_of(node))))
    }

    /// The nodes that must run before `node`, although it uses no output of theirs.
    pub fn controls(&self, node: usize) -> impl Iterator<Item = Result<usize>> {
        let is_node =
            |name: &&str| !self.arguments.as_ref().is_some_and(|all| all.contains_key(name));
        let names = self.nodes[node].inputs.iter().filter_map(|input| input.strip_prefix('^'));
        names
            .filter(is_node)
            .map(move |name| self.find(name).map_err(|error| error.at(&self.location_of(node))))
    }

    /// Whether `edge` closes a TensorFlow 1 loop, the one kind of cycle that a graph may have.
    pub fn is_back_edge(&self, edge: Edge) -> bool {
        edge.node().is_some_and(|node| self.nodes[node].op.ends_with("NextIteration"))
    }

    /// The nodes that `roots` need, each after all that it needs. Fed outputs need nothing.
    pub fn order(&self, roots: &[usize], is_fed: impl Fn(Edge<'a>) -> bool) -> Result<Vec<usize>> {
        let mut visits = vec![Visit::New; self.nodes.len()];
        let mut order = Vec::new();
        let mut roots: Vec<usize> = roots.iter().rev().copied().collect();
        // Each node is entered, and left once all that it needs has been.
        let mut pending: Vec<(usize, Visit)> = Vec::new();
        while let Some((node, next)) = pending.pop().or_else(|| Some((roots.pop()?, Visit::Open))) {
            match (visits[node], next) {
                (Visit::Done, _) => continue,
                (_, Visit::Done) => order.push(node),
                (Visit::Open, _) => {
                    let cycle = error!(
                        "the graph has a cycle with no NextIteration: this node needs its own output"
                    );
                    return Err(cycle.at(&self.location_of(node)));
                }
                (Visit::New, _) => {
                    pending.push((node, Visit::Done));
                    let (first, inputs) = (pending.len(), &self.nodes[node].inputs);
                    let is_early =
                        |pair: &&[String]| pair[0].starts_with('^') && !pair[1].starts_with('^');
                    if let Some(pair) = inputs.windows(2).find(is_early) {
                        let error =
                            error!("the control input '{}' stands where data belongs", pair[0]);
                        return Err(error
                            .help("put control inputs last")
                            .at(&self.location_of(node)));
                    }
                    for control in self.controls(node) {
                        pending.push((control?, Visit::Open));
                    }
                    for edge in self.operands(node) {
                        let edge = edge?;
                        let needed = edge.node().filter(|_| !is_fed(edge));
                        if self.is_back_edge(edge) {
                            roots.extend(needed);
                        } else {
                            pending.extend(needed.map(|needed| (needed, Visit::Open)));
                        }
                    }
                    pending[first..].reverse();
                }
            }
            visits[node] = next;
        }
        Ok(order)
    }
}
