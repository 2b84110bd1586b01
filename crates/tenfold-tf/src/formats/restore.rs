//! Finds the value of each variable by following the part of the graph that restores them.
//!
//! TensorFlow 1 and 2 both write `RestoreV2` nodes, whose constant operands are checkpoint keys,
//! and assign their outputs to the variables. TensorFlow 2 does so inside a function.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::{Context, Elements, Result, Symbol, Tensor, error};

use super::attribute;
use super::checkpoint::Checkpoint;
use super::graph::{Edge, Graph, Output};
use super::graph_file::GraphFile;
use super::proto::{self, Collection, VariableDef};

/// The value of each variable, by the name of its node in the main graph. One that cannot be
/// read is an error only for a signature that uses it.
pub type Variables = FxHashMap<String, Result<Tensor>>;

#[derive(Default)]
pub struct Restored {
    pub variables: Variables,
    /// The variable that takes the whole tensor under each key of the checkpoint.
    pub node_by_key: FxHashMap<Vec<u8>, String>,
    /// The key and the slice that each variable takes.
    pub places: FxHashMap<String, (Vec<u8>, String)>,
    /// The node of each mutable table, with its keys and values.
    pub tables: Vec<(String, [Result<Tensor>; 2])>,
}

/// The variables that the node `restore` gives values.
pub fn variables(file: &GraphFile, restore: &str, checkpoint: &Checkpoint) -> Result<Restored> {
    let mut search = Search { file, checkpoint, found: Restored::default(), calls: vec![] };
    let main = file.main_graph()?;
    let root = main.output(restore).at(&main.location())?.node;
    search.visit(&main, &main.order(&[root], |_| false)?, &[])?;
    let mut visited = FxHashSet::default();
    while let Some((name, arguments)) = search.calls.pop() {
        if visited.insert(name.clone()) {
            let function = file.function(&name.0).at(&file.location())?;
            let graph = Graph::of_function(&file.name, &function)?;
            search.visit(&graph, &Vec::from_iter(0..graph.nodes.len()), &arguments)?;
        }
    }
    Ok(search.found)
}

/// The variables of a graph that has no saver, as TensorFlow Hub's first modules: each is saved under
/// the name of its node, or of the partitioned variable that it is a part of.
pub fn by_name(listed: Option<&Collection>, checkpoint: &Checkpoint) -> Result<Restored> {
    let mut restored = Restored::default();
    for item in listed.iter().flat_map(|listed| &listed.encoded).flat_map(|list| &list.items) {
        let variable: VariableDef = proto::decode(item, "a variable")?;
        let node = variable.tensor.strip_suffix(":0").unwrap_or(&variable.tensor);
        let (key, slice) = match &variable.part {
            None => (node, String::new()),
            Some(part) => {
                let shape: String =
                    part.whole_shape.iter().map(|size| format!("{size} ")).collect();
                let ranges = part.starts.iter().zip(&part.sizes);
                let ranges = Vec::from_iter(ranges.map(|(start, size)| format!("{start},{size}")));
                (part.whole.as_str(), shape + &ranges.join(":"))
            }
        };
        restored.variables.insert(node.into(), checkpoint.tensor(key.as_bytes(), &slice));
        restored.places.insert(node.into(), (key.into(), slice));
    }
    Ok(restored)
}

/// The variable that each argument of a function is, if it is one.
type Arguments = Vec<Option<String>>;

struct Search<'a> {
    file: &'a GraphFile,
    checkpoint: &'a Checkpoint,
    found: Restored,
    calls: Vec<(Symbol, Arguments)>,
}

impl Search<'_> {
    fn visit(
        &mut self,
        graph: &Graph,
        nodes: &[usize],
        arguments: &[Option<String>],
    ) -> Result<()> {
        let variable = |edge: Edge| match edge {
            Edge::Argument(index) => arguments.get(index).cloned().flatten(),
            Edge::Output(output) => Some(graph.nodes[output.node].name.clone()),
        };
        let mut requests = FxHashMap::default();
        for &node in nodes {
            match graph.nodes[node].op.as_str() {
                "PartitionedCall" | "StatefulPartitionedCall" => {
                    let callee = attribute::require(&graph.nodes[node], "f", &self.file.bytes);
                    let arguments = sources(graph, node)?.into_iter().map(variable).collect();
                    self.calls.push((callee.at(&graph.location_of(node))?, arguments));
                }
                "Assign" | "AssignVariableOp" => {
                    if let [target, Edge::Output(value)] = sources(graph, node)?[..]
                        && graph.nodes[value.node].op == "RestoreV2"
                        && let Some(name) = variable(target)
                    {
                        let requests = requests
                            .entry(value.node)
                            .or_insert_with(|| self.requests(graph, value.node));
                        let tensor = requests
                            .clone()
                            .and_then(|requests| self.restore(&name, &requests, value));
                        self.found.variables.insert(name, tensor);
                    }
                }
                "LookupTableImport" | "LookupTableImportV2" => {
                    if let [target, Edge::Output(keys), Edge::Output(values)] =
                        sources(graph, node)?[..]
                        && [keys, values]
                            .iter()
                            .all(|part| graph.nodes[part.node].op == "RestoreV2")
                        && let Some(name) = variable(target)
                    {
                        let read = |part: Output| {
                            self.restore(&name, &self.requests(graph, part.node)?, part)
                        };
                        let contents = [keys, values].map(read);
                        self.found.tables.push((name, contents));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The keys and the slices that a `RestoreV2` node asks for.
    fn requests(&self, graph: &Graph, node: usize) -> Result<[Tensor; 2]> {
        let operands = sources(graph, node)?;
        let constant = |operand: usize| {
            let source = operands.get(operand).and_then(|edge| edge.node());
            let source =
                source.map(|source| &graph.nodes[source]).filter(|node| node.op == "Const");
            let source =
                source.ok_or_else(|| error!("tf.RestoreV2 needs constant keys and slices"))?;
            attribute::require::<Elements>(source, "value", &self.file.bytes)?.tensor()
        };
        constant(1).and_then(|keys| Ok([keys, constant(2)?])).at(&graph.location_of(node))
    }

    fn restore(
        &mut self,
        name: &str,
        [keys, slices]: &[Tensor; 2],
        output: Output,
    ) -> Result<Tensor> {
        let request =
            keys.as_strings()?.get(output.index).zip(slices.as_strings()?.get(output.index));
        let (key, slice) =
            request.ok_or_else(|| error!("tf.RestoreV2 has no output {}", output.index))?;
        self.found.node_by_key.extend(slice.is_empty().then(|| (key.clone(), name.into())));
        let slice = String::from_utf8_lossy(slice);
        self.found.places.insert(name.into(), (key.clone(), slice.to_string()));
        self.checkpoint.tensor(key, &slice)
    }
}

/// The operands of `node`, looking through `Identity` nodes.
fn sources<'a>(graph: &Graph<'a>, node: usize) -> Result<Vec<Edge<'a>>> {
    // Savers write one or two. The limit ends cycles.
    const MOST_IDENTITIES: usize = 16;
    let source = |edge: Result<Edge<'a>>| {
        let mut edge = edge?;
        for _ in 0..MOST_IDENTITIES {
            let identity = edge.node().filter(|&node| graph.nodes[node].op == "Identity");
            let Some(operand) = identity.and_then(|node| graph.operands(node).next()) else {
                break;
            };
            edge = operand?;
        }
        Ok(edge)
    };
    graph.operands(node).map(source).collect()
}
