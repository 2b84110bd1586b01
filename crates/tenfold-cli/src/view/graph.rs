//! A function as a flat list of nodes whose names have scopes.
//!
//! Calls, and the graphs and islands of `tf_executor`, give way to their contents. The functions
//! and regions of a branch or loop become scopes under its name. Each value that a loop carries is
//! a node, with an edge back from the body.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, json};
use tenfold::LeftOutOp;
use tenfold_ir::func::Function;
use tenfold_ir::{
    Block, Location, LocationKind, MAX_DEPTH, Module, Op, OpKind, SymbolTable, Type, Value,
};
use tenfold_tf::cluster::{Part, Placement};
use tenfold_tf::executor::{control_type, ops as executor, token_type};

use super::shapes::Shapes;
use super::{Ports, labels};

/// Beyond this many nodes, a function is shown only where it is first called.
const MOST_REPEATED: usize = 100_000;

/// Numbers the places in the file, by which stages and kernels find each other's nodes.
#[derive(Default)]
pub struct Origins(HashMap<String, usize>);

impl Origins {
    pub fn number(&mut self, location: &Location) -> Option<usize> {
        let is_whole_file = matches!(location.kind()?, LocationKind::File { line: 0, .. });
        let next = self.0.len();
        (!is_whole_file).then(|| *self.0.entry(location.to_string()).or_insert(next))
    }
}

pub struct Stage<'a> {
    pub module: &'a Module,
    pub function: Function,
    pub ports: &'a Ports,
    /// If it is there, nodes get their clusters.
    pub placement: Option<Placement>,
    pub left_out: &'a [LeftOutOp],
    pub shapes: Shapes,
}

/// A node, and which of its outputs; or `None` if the edge is only for control.
type Source = (usize, Option<usize>);

#[derive(Default)]
struct Node {
    name: String,
    /// What it is, unless it is an op.
    role: &'static str,
    op: Option<Op>,
    inputs: Vec<Source>,
    /// What a loop gives it for the next turn.
    next: Option<Source>,
    outputs: Vec<String>,
    cluster: Option<usize>,
}

/// Where a walk is.
#[derive(Clone, Default)]
struct Place {
    /// Empty, or ending in a slash.
    scope: String,
    /// The start of names that only repeats the name of the branch or loop around them.
    prefix: String,
    cluster: Option<usize>,
    /// The control inputs of the island around it.
    controls: Vec<Source>,
    depth: usize,
}

struct Walk<'a> {
    stage: &'a Stage<'a>,
    module: &'a Module,
    symbols: SymbolTable,
    nodes: Vec<Node>,
    /// A function that is entered again overwrites its values.
    sources: HashMap<Value, Source>,
    entered: HashSet<Block>,
    open: HashSet<Block>,
    /// How often each name has been a scope's: two loops must not share one.
    scopes: HashMap<String, usize>,
    clusters: usize,
}

impl<'a> Stage<'a> {
    pub fn new(module: &'a Module, function: Function, ports: &'a Ports) -> Stage<'a> {
        Stage { module, function, ports, placement: None, left_out: &[], shapes: Shapes::default() }
    }

    pub fn nodes(&self, origins: &mut Origins) -> Vec<serde_json::Value> {
        let module = self.module;
        let Some(body) = self.function.body(module) else { return Vec::new() };
        let (nodes, sources, entered, open, scopes) = Default::default();
        let symbols = SymbolTable::new(module, module.root());
        let mut walk = Walk {
            stage: self,
            module,
            symbols,
            nodes,
            sources,
            entered,
            open,
            scopes,
            clusters: 0,
        };
        let port = |role, names: &[String], index, value| Node {
            name: names.get(index).cloned().unwrap_or_else(|| format!("{role} {index}")),
            outputs: vec![labels::of_type(module.ty(value))],
            role,
            ..Node::default()
        };
        let arguments = module.arguments(body).iter().enumerate();
        let inputs =
            arguments.map(|(index, &it)| walk.add(port("input", &self.ports[0], index, it)));
        let inputs = Vec::from_iter(inputs.map(Some));
        let results = walk.block(body, &inputs, &Place::default());
        for (index, (&value, source)) in module.returned(body).iter().zip(results).enumerate() {
            let mut node = port("output", &self.ports[1], index, value);
            if let Some((from, Some(output))) = source {
                node.outputs = Vec::from_iter(walk.nodes[from].outputs.get(output).cloned());
            }
            walk.add(Node { inputs: Vec::from_iter(source), ..node });
        }
        let reasons = self.left_out.iter().map(|op| ((&*op.name, &*op.location), &*op.reason));
        let reasons = HashMap::from_iter(reasons);
        walk.nodes.iter().map(|node| node.to_json(module, origins, &reasons)).collect()
    }
}

impl Walk<'_> {
    fn add(&mut self, node: Node) -> Source {
        self.nodes.push(node);
        (self.nodes.len() - 1, Some(0))
    }

    fn find(&self, values: &[Value]) -> Vec<Option<Source>> {
        values.iter().map(|value| self.sources.get(value).copied()).collect()
    }

    fn bind(&mut self, values: &[Value], sources: &[Option<Source>]) {
        for (index, value) in values.iter().enumerate() {
            match sources.get(index).copied().flatten() {
                Some(source) => self.sources.insert(*value, source),
                None => self.sources.remove(value),
            };
        }
    }

    fn may_enter(&self, block: Block, place: &Place) -> bool {
        let is_affordable = self.nodes.len() < MOST_REPEATED || !self.entered.contains(&block);
        is_affordable && place.depth < MAX_DEPTH && !self.open.contains(&block)
    }

    /// Adds the nodes of `block`, and gives the sources of its results.
    fn block(
        &mut self,
        block: Block,
        arguments: &[Option<Source>],
        place: &Place,
    ) -> Vec<Option<Source>> {
        let module = self.module;
        self.entered.insert(block);
        self.open.insert(block);
        self.bind(module.arguments(block), arguments);
        let mut clusters = HashMap::new();
        let placement = self.stage.placement.as_ref().filter(|_| place.cluster.is_none());
        for part in placement.into_iter().flat_map(|it| it.partition(module, block)) {
            if let Part::Cluster(ops) = part {
                clusters.extend(ops.into_iter().map(|op| (op, self.clusters)));
                self.clusters += 1;
            }
        }
        let mut inside = Place { depth: place.depth + 1, ..place.clone() };
        for op in module.ops(block).filter(|&op| module.kind(op) != OpKind::Terminator) {
            inside.cluster = place.cluster.or(clusters.get(&op).copied());
            self.op(op, &inside);
        }
        self.open.remove(&block);
        self.find(module.returned(block))
    }

    fn op(&mut self, op: Op, place: &Place) {
        let module = self.module;
        let operands = self.find(module.operands(op));
        if module.is::<executor::Sink>(op) {
            if let [Some((start, _)), next, ..] = operands[..] {
                self.nodes[start].next = next;
            }
            return;
        }
        let own = labels::node_name(module.location(op)).map_or_else(
            || module.name(op).rsplit('.').next().unwrap_or_default(),
            |name| name.strip_prefix(&place.prefix).unwrap_or(name),
        );
        let mut name = format!("{}{}", place.scope, labels::shortened(own.into()));
        let mut bodies = self.bodies(op);
        if !bodies.iter().all(|&(_, block)| self.may_enter(block, place)) {
            bodies.clear();
        }
        if !bodies.is_empty() && !is_wrapper(module, op) {
            let count =
                self.scopes.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                name = format!("{name} ({count})");
            }
        }
        if let [(_, block)] = bodies[..]
            && let Some(inside) = self.dissolved(op, block, &name, place)
        {
            let mut results = self.block(block, &operands, &inside);
            if module.is::<executor::Island>(op) {
                results.push(self.nodes.len().checked_sub(1).map(|last| (last, None)));
            }
            return self.bind(module.results(op), &results);
        }
        let prefix = labels::node_name(module.location(op)).unwrap_or_default();
        let scope = |role: &str| Place {
            scope: format!("{name}/{role}/"),
            prefix: format!("{prefix}/"),
            controls: Vec::new(),
            ..place.clone()
        };
        let inputs = match &bodies[..] {
            [(first, one), (_, other)] if is_loop(module, op) => {
                let [condition, body] =
                    if first == "body" { [*other, *one] } else { [*one, *other] };
                let carried = self.carry(op, &operands, &name, place);
                let test = self.block(condition, &carried, &scope("condition"));
                let results = self.block(body, &carried, &scope("body"));
                for (&(node, _), &next) in carried.iter().flatten().zip(&results) {
                    self.nodes[node].next = next;
                }
                [results, test].concat()
            }
            _ => self.branches(operands, &bodies, scope),
        };
        let inputs = inputs.into_iter().flatten().chain(place.controls.iter().copied()).collect();
        let (node, mut outputs) = (self.nodes.len(), Vec::new());
        for (&result, ty) in module.results(op).iter().zip(self.stage.shapes.of(module, op)) {
            let is_data = !is_ordering(&ty);
            self.sources.insert(result, (node, is_data.then_some(outputs.len())));
            outputs.extend(is_data.then(|| labels::of_type(&ty)));
        }
        let (op, cluster) = (Some(op), place.cluster);
        self.add(Node { name, op, inputs, outputs, cluster, ..Node::default() });
    }

    /// The functions and regions that `op` runs, but for formulas such as a reduction's.
    fn bodies(&self, op: Op) -> Vec<(String, Block)> {
        let module = self.module;
        let body = |(role, name): (String, tenfold_ir::Name)| {
            Some((role, Function(self.symbols.get(&name)?).body(module)?))
        };
        let called = labels::callees(module.attributes(op)).into_iter().filter_map(body);
        let is_code = |&block: &Block| is_loop(module, op) || module.arguments(block).is_empty();
        let regions = module.child_blocks(op).filter(is_code).enumerate();
        called.chain(regions.map(|(index, block)| (format!("branch {index}"), block))).collect()
    }

    /// Where the contents of `op` go, if they take its place.
    fn dissolved(&self, op: Op, block: Block, name: &str, place: &Place) -> Option<Place> {
        let module = self.module;
        if is_wrapper(module, op) {
            let controls = self.find(module.operands(op)).into_iter().flatten().collect();
            return Some(Place { controls, ..place.clone() });
        }
        let is_call = module.name(op).to_lowercase().ends_with("call")
            && module.arguments(block).len() == module.operands(op).len();
        let (outer, last) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        // The name that a call has by default says nothing.
        let is_plain = last.contains("PartitionedCall") || last.split(' ').next() == Some("call");
        let scope = if is_plain { outer.into() } else { format!("{name}/") };
        is_call.then(|| Place { scope, prefix: String::new(), ..place.clone() })
    }

    /// A node for each value that the loop `op` carries.
    fn carry(
        &mut self,
        op: Op,
        initial: &[Option<Source>],
        name: &str,
        place: &Place,
    ) -> Vec<Option<Source>> {
        let types = self.stage.shapes.of(self.module, op);
        let node = |(index, (ty, &source)): (usize, (&Type, &Option<Source>))| Node {
            name: format!("{name}/value {index}"),
            role: "carried",
            inputs: Vec::from_iter(source),
            outputs: vec![labels::of_type(ty)],
            cluster: place.cluster,
            ..Node::default()
        };
        let nodes = types.iter().zip(initial).enumerate().map(node);
        nodes.map(|node| Some(self.add(node))).collect()
    }

    /// Gives each body the last of `operands`. The op is left with the others, and all results.
    fn branches(
        &mut self,
        mut operands: Vec<Option<Source>>,
        bodies: &[(String, Block)],
        scope: impl Fn(&str) -> Place,
    ) -> Vec<Option<Source>> {
        let (mut kept, mut results) = (operands.len(), Vec::new());
        for (role, block) in bodies {
            let first = operands.len().saturating_sub(self.module.arguments(*block).len());
            results.extend(self.block(*block, &operands[first..], &scope(role)));
            kept = kept.min(first);
        }
        operands.splice(kept.., results);
        operands
    }
}

/// Whether `op` is only how `tf_executor` holds other ops, whose place in the file it shares.
fn is_wrapper(module: &Module, op: Op) -> bool {
    module.is::<executor::Graph>(op) || module.is::<executor::Island>(op)
}

fn is_loop(module: &Module, op: Op) -> bool {
    module.name(op).to_lowercase().contains("while")
}

fn is_ordering(ty: &Type) -> bool {
    !ty.is_tensor() && (ty == control_type() || ty == token_type())
}

impl Node {
    fn to_json(
        &self,
        module: &Module,
        origins: &mut Origins,
        reasons: &HashMap<(&str, &str), &str>,
    ) -> serde_json::Value {
        let mut node = json!({
            "name": self.name, "op": self.role, "inputs": self.inputs, "outputs": self.outputs,
            "next": self.next, "cluster": self.cluster,
        });
        if let Some(op) = self.op {
            let (kind, location) = (tenfold_hlo::describe_op(module, op), module.location(op));
            node["reason"] = json!(reasons.get(&(kind.as_str(), location.to_string().as_str())));
            node["op"] = json!(kind);
            node["origin"] = json!(origins.number(location));
            node["isConstant"] = json!((module.kind(op) == OpKind::Constant).then_some(true));
            node["attributes"] = attributes(module, op).into();
        }
        node.as_object_mut().into_iter().for_each(|node| node.retain(|_, it| !it.is_null()));
        node
    }
}

fn attributes(module: &Module, op: Op) -> Map<String, serde_json::Value> {
    // Those of a .tflite file's own bookkeeping repeat the node's name and types.
    let own = module.attributes(op).iter().filter(|(name, _)| !name.starts_with("tfl."));
    let mut all =
        Map::from_iter(own.map(|(name, it)| (name.to_string(), labels::of_attribute(it).into())));
    let formula = module.child_blocks(op).filter(|&block| !module.arguments(block).is_empty());
    let formula = formula.flat_map(|block| module.ops(block));
    let steps = formula.filter(|&inner| module.kind(inner) != OpKind::Terminator);
    let steps = Vec::from_iter(steps.map(|inner| module.name(inner)));
    if !steps.is_empty() && !is_loop(module, op) {
        all.insert("region".into(), labels::shortened(steps.join(", ")).into());
    }
    all
}
