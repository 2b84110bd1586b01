//! Imports frozen GraphDefs, which name neither their inputs nor their outputs.

use bytes::Bytes;
use rustc_hash::FxHashSet;
use tenfold_ir::{Attribute, Context, Name, OpDef, OpKind, Result, Shape, Type, ensure, error};
use tenfold_tensor::Buffer;

use super::graph::{Edge, Graph, Output};
use super::graph_file::GraphFile;
use super::import::{Request, import};
use super::proto::NodeDef;
use super::restore::Variables;
use super::{Imported, Port, attribute, node, upgrade};

/// Graphs up to this version write an unknown shape as that of a scalar.
const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

/// Whether `bytes` begin as a GraphDef does: with a node, which begins with its name.
pub fn is_graph_def(bytes: &[u8]) -> bool {
    /// Takes the key of field `number` and the length after it.
    fn field(bytes: &mut &[u8], number: u8) -> Option<usize> {
        bytes.split_off_first().filter(|&&key| key == number << 3 | 2)?;
        prost::encoding::decode_varint(bytes).ok()?.try_into().ok()
    }
    let starts_with_node = || {
        let mut rest = bytes;
        field(&mut rest, 1)?;
        let name = field(&mut rest, 1)?;
        rest.split_off(..name)?;
        field(&mut rest, 2)
    };
    starts_with_node().is_some()
}

/// Imports the graph in `bytes`, the file `name`.
///
/// The outputs are `fetches`, or if there are none, the nodes that no other node uses. The inputs
/// are `feeds` and the placeholders that the outputs need.
pub fn import_graph_def(
    name: Name,
    bytes: Buffer,
    feeds: &[String],
    fetches: &[String],
) -> Result<Imported> {
    let file = GraphFile::read(name, bytes.clone(), &Bytes::from_owner(bytes))?;
    import_part(&file, &Variables::default(), feeds, fetches)
}

/// Imports the part of a file's main graph that [`import_graph_def`] describes.
pub fn import_part(
    file: &GraphFile,
    variables: &Variables,
    feeds: &[String],
    fetches: &[String],
) -> Result<Imported> {
    let graph = file.main_graph()?;
    let request = request(file, &graph, feeds, fetches).at(&file.location())?;
    let imported = import(file, &graph, variables, request);
    file.release();
    imported
}

pub(super) fn request<'a>(
    file: &GraphFile,
    graph: &Graph<'a>,
    feeds: &[String],
    fetches: &[String],
) -> Result<Request<'a>> {
    let resolve = |names: &[String]| -> Result<Vec<(String, Output<'a>)>> {
        names.iter().map(|name| Ok((name.clone(), graph.output(name)?))).collect()
    };
    let mut fed = resolve(feeds)?;
    let fetches = if fetches.is_empty() { unused_outputs(file, graph)? } else { resolve(fetches)? };
    ensure!(!fetches.is_empty(), "expected a graph that computes something, but found no output");

    let given: FxHashSet<Edge> = fed.iter().map(|&(_, output)| Edge::Output(output)).collect();
    let is_fed = |edge| given.contains(&edge);
    let roots = fetches.iter().filter(|&&(_, output)| !is_fed(Edge::Output(output)));
    let mut needed = graph.order(&Vec::from_iter(roots.map(|(_, output)| output.node)), is_fed)?;
    needed.sort_unstable();
    for node in needed.into_iter().filter(|&node| node::is_placeholder(&graph.nodes[node])) {
        let output = Output { node, port: "", index: 0 };
        let is_given = file.given.contains_key(&graph.nodes[node].name);
        if !is_fed(Edge::Output(output)) && !is_given {
            fed.push((graph.nodes[node].name.clone(), output));
        }
    }
    let feeds = fed.into_iter().map(|(name, output)| {
        let ty = fed_type(file, graph, output.node).at(&graph.location_of(output.node))?;
        Ok((Port { name, ty, default: None }, output))
    });
    Ok(Request { feeds: feeds.collect::<Result<_>>()?, fetches })
}

/// The outputs of the nodes that no other node uses.
pub(super) fn unused_outputs<'a>(
    file: &GraphFile,
    graph: &Graph<'a>,
) -> Result<Vec<(String, Output<'a>)>> {
    let mut is_used = vec![false; graph.nodes.len()];
    for node in 0..graph.nodes.len() {
        for source in graph
            .operands(node)
            .map(|edge| Ok(edge?.node()))
            .chain(graph.controls(node).map(|node| node.map(Some)))
        {
            source?.into_iter().for_each(|source| is_used[source] = true);
        }
    }
    let mut outputs = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate().filter(|&(index, _)| !is_used[index]) {
        let def = definition(file, node);
        let is_leftover =
            def.is_some_and(|def| def.kind == OpKind::Constant || def.results.is_empty());
        // A loop has an exit for each variable and a branch has both pivots, wanted or not.
        let is_plumbing = super::executor::is_plumbing(graph, index);
        if is_leftover || is_plumbing || node::makes_table(node) || node::is_placeholder(node) {
            continue;
        }
        for output in 0..output_count(file, node) {
            let name =
                if output == 0 { node.name.clone() } else { format!("{}:{output}", node.name) };
            outputs.push((name, Output { node: index, port: "", index: output }));
        }
    }
    Ok(outputs)
}

/// The op whose results `node` has once it is imported.
fn definition(file: &GraphFile, node: &NodeDef) -> Option<&'static OpDef> {
    node::definition(&node.op)
        .or_else(|| upgrade::successor(&node.op).filter(|_| !file.keeps_graphs))
}

/// How many of a node's outputs a user would want. Of an unknown op, one is enough to report it.
fn output_count(file: &GraphFile, node: &NodeDef) -> usize {
    /// Far more than any graph has.
    const MOST: usize = 1 << 16;
    let Some(def) = definition(file, node) else { return 1 };
    if !def.results.iter().any(|port| port.variadic) {
        // The other results of batch normalisation are for training.
        return if node.op.starts_with("FusedBatchNorm") { 1 } else { def.results.len() };
    }
    let count = |name| match attribute::find(node, name, &file.bytes).ok()?? {
        Attribute::Array(items) => Some(items.len()),
        count => count.to(),
    };
    ["Tout", "num", "num_split", "N", "T"].into_iter().find_map(count).unwrap_or(1).min(MOST)
}

/// The type of a tensor that the caller gives in place of an output of `node`.
fn fed_type(file: &GraphFile, graph: &Graph, node: usize) -> Result<Type> {
    let node = &graph.nodes[node];
    let find = |name| attribute::find(node, name, &file.bytes).ok().flatten();
    let names = ["dtype", "DstT", "out_type", "output_type", "Tparams", "T"];
    let element = names.into_iter().find_map(|name| find(name)?.to::<Type>());
    let element =
        element.ok_or_else(|| error!("cannot tell the element type of this tf.{}", node.op))?;
    let is_unknown = |shape: &Shape| {
        node.op == "Placeholder"
            && file.producer <= LAST_WITHOUT_SCALAR_PLACEHOLDERS
            && shape.rank() == Some(0)
    };
    let shape = find("shape").and_then(|shape| shape.to()).filter(|shape| !is_unknown(shape));
    Ok(Type::tensor(shape.unwrap_or(Shape::UNRANKED), file.element(element)))
}
