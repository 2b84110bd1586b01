//! Adds the nodes that compute gradients.
//!
//! The nodes between the sources and the targets become a function, whose arguments are the tensors
//! that enter that region. Once it is differentiated, the values that the graph has a tensor for
//! become arguments too. So the new nodes use the graph's own values, random and fed ones included,
//! and compute again only what lies inside a call, a branch or a loop.

use std::collections::{BTreeMap, BTreeSet};

use tenfold_ir::{Block, Builder, Module, Position, Type, Value, Values, ensure};
use tenfold_tf::formats::proto::NodeDef;
use tenfold_tf::formats::{Endpoint, Imported, Part, Port};
use tenfold_tf::gradient::{self, OpenVariable, ends, is_inexact};

use super::{Graph, ImportOptions, fresh, subject};
use crate::api::status::TF_UNIMPLEMENTED;
use crate::api::tensors::{TF_BOOL, TF_RESOURCE, TF_VARIANT};
use crate::failure::{Failure, Result, fail};
use crate::registry;

/// A larger constant is an argument, so that it is not copied. Rules need the small ones' values.
const LARGEST_COPIED_CONSTANT: usize = 256;

/// A tensor to differentiate, with the weights of its elements if they are not ones.
type Target = (Endpoint, Option<Endpoint>);

/// The nodes that are differentiated.
struct Region {
    nodes: BTreeSet<usize>,
    /// The tensors that enter it.
    arguments: BTreeSet<Endpoint>,
    /// The tensors of its nodes that the graph can give to the gradients.
    shared: Vec<Endpoint>,
    targets: Vec<Target>,
}

impl Graph {
    /// The gradient of the sum of `targets` for each of `sources`, or `None` where none arrives.
    pub fn add_gradients(
        &mut self,
        prefix: Option<&str>,
        targets: &[Target],
        sources: &[Endpoint],
    ) -> Result<Vec<Option<Endpoint>>> {
        let taken = self.taken_names();
        let scope = fresh(prefix.unwrap_or("gradients"), |name| taken.contains(name));
        if let Some(prefix) = prefix {
            ensure!(prefix == scope, "'prefix' is '{prefix}', which the graph already uses");
        }
        self.infer_shapes();
        let needed = self.needed_by(targets.iter().map(|target| target.0.node), |_| false);
        let mut targets = targets.to_vec();
        targets.retain(|target| self.def(target.0.node).op != "StopGradient");
        self.check_ends(&targets, sources, &needed)?;
        let mut found = BTreeMap::new();
        for group in self.independent_groups(sources, &needed) {
            let region = self.region(&targets, &group, &needed)?;
            if !region.targets.is_empty() {
                found.extend(self.differentiate(&scope, &region, &group)?);
            }
        }
        Ok(sources.iter().map(|source| found.get(source).copied()).collect())
    }

    fn check_ends(
        &self,
        targets: &[Target],
        sources: &[Endpoint],
        needed: &BTreeSet<usize>,
    ) -> Result<()> {
        let describe = |at: Endpoint| {
            let output = self.output(at);
            let (dtype, shape) = (registry::type_name(output.dtype), output.known.ty.shape());
            format!("'{}', which is {dtype} {shape}", self.tensor_name(at))
        };
        for &x in sources {
            ensure!(
                needed.contains(&x.node),
                "no 'y' depends on the 'x' '{}'",
                self.tensor_name(x)
            );
            let is_variable = self.def(x.node).op == "VarHandleOp";
            ensure!(
                self.is_inexact(x) || is_variable,
                "'x' has {}, and has no gradient",
                describe(x)
            );
        }
        for &(y, seed) in targets {
            ensure!(self.is_inexact(y), "'y' has {}, and has no gradient", describe(y));
            if let Some(seed) = seed {
                let fits = self.output(seed).known.ty.is_compatible(&self.output(y).known.ty);
                ensure!(fits, "'dx' has {}, for {}", describe(seed), describe(y));
            }
        }
        Ok(())
    }

    fn is_inexact(&self, at: Endpoint) -> bool {
        self.output(at).known.ty.dtype().is_some_and(is_inexact)
    }

    /// Whether a tensor is plain data, which can be an argument.
    fn is_data(&self, at: Endpoint) -> bool {
        let output = self.output(at);
        output.known.ty.dtype().is_some() && ![TF_RESOURCE, TF_VARIANT].contains(&output.dtype)
    }

    /// A source is an argument, which would hide the paths through it from the sources before it.
    /// So those are differentiated apart.
    fn independent_groups(
        &self,
        sources: &[Endpoint],
        needed: &BTreeSet<usize>,
    ) -> Vec<BTreeSet<Endpoint>> {
        let (sources, mut depths) = (BTreeSet::from_iter(sources), vec![0; self.nodes.len()]);
        for &node in needed {
            let inputs = self.nodes[node].inputs.iter();
            let each = inputs.map(|at| depths[at.node] + usize::from(sources.contains(at)));
            depths[node] = each.max().unwrap_or(0);
        }
        let mut groups = BTreeMap::<usize, BTreeSet<Endpoint>>::new();
        for &source in sources {
            groups.entry(depths[source.node]).or_default().insert(source);
        }
        groups.into_values().collect()
    }

    /// How deep in the branches and loops of TensorFlow 1 the outputs of each node are.
    fn nesting(&self, needed: &BTreeSet<usize>) -> Vec<usize> {
        let mut depths = vec![0_usize; self.nodes.len()];
        for &node in needed {
            let (own, op) = (&self.nodes[node], &self.def(node).op);
            let sources = own.inputs.iter().map(|at| at.node).chain(own.controls.iter().copied());
            let depth = sources.map(|source| depths[source]).max().unwrap_or(0);
            depths[node] = match op.strip_prefix("Ref").unwrap_or(op) {
                "Enter" | "Switch" | "_SwitchN" => depth + 1,
                "Merge" if own.inputs.iter().all(|at| at.node < node) => depth.saturating_sub(1),
                "Exit" => depth.saturating_sub(2),
                _ => depth,
            };
        }
        depths
    }

    /// The tensors that a gradient can flow back through to `sources`.
    fn reached_from(
        &self,
        sources: &BTreeSet<Endpoint>,
        needed: &BTreeSet<usize>,
    ) -> BTreeSet<Endpoint> {
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(sources.iter().copied()));
        while let Some(at) = pending.pop() {
            if (self.is_inexact(at) || !self.is_data(at)) && reached.insert(at) {
                for &Endpoint { node, .. } in &self.output(at).consumers {
                    if needed.contains(&node) && self.def(node).op != "StopGradient" {
                        pending.extend(self.outputs(node));
                    }
                }
            }
        }
        reached
    }

    fn region(
        &self,
        targets: &[Target],
        sources: &BTreeSet<Endpoint>,
        needed: &BTreeSet<usize>,
    ) -> Result<Region> {
        let (reached, nesting) = (self.reached_from(sources, needed), self.nesting(needed));
        let (flows, mut targets) = (self.flows(needed), targets.to_vec());
        targets.retain(|target| reached.contains(&target.0));
        let is_argument = |at: Endpoint| {
            let size = self.output(at).known.ty.shape().element_count().get();
            let is_copied = self.def(at.node).op == "Const"
                && size.is_some_and(|size| size <= LARGEST_COPIED_CONSTANT);
            // The switches of one branch must be seen to have one predicate.
            let is_predicate =
                self.def(at.node).op == "Identity" && self.output(at).dtype == TF_BOOL;
            let is_copied = is_copied || is_predicate;
            let is_inside =
                reached.contains(&at) || nesting[at.node] > 0 || flows.contains(&at) || is_copied;
            self.is_data(at) && (sources.contains(&at) || !is_inside)
        };
        let (mut nodes, mut arguments, mut pending) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let mut enter = |at: Endpoint, pending: &mut Vec<usize>| match is_argument(at) {
            true => drop(arguments.insert(at)),
            false => pending.push(at.node),
        };
        targets.iter().for_each(|target| enter(target.0, &mut pending));
        while let Some(node) = pending.pop() {
            let (own, def) = (&self.nodes[node], self.def(node));
            if let Some(gradient) = self.gradients.get(&def.op) {
                fail!(
                    TF_UNIMPLEMENTED,
                    "{}: the registered gradient '{gradient}' cannot be used",
                    subject(def)
                );
            }
            if nodes.insert(node) {
                own.inputs.iter().for_each(|&at| enter(at, &mut pending));
                pending.extend(own.controls.iter().filter(|&&control| nesting[control] > 0));
            }
        }
        let is_used =
            |at| !self.output(at).consumers.is_empty() || targets.iter().any(|it| it.0 == at);
        let outputs =
            nodes.iter().filter(|&&node| nesting[node] == 0).flat_map(|&it| self.outputs(it));
        let shared = outputs.filter(|&at| self.is_data(at) && is_used(at));
        let shared = shared.filter(|at| !arguments.contains(at) && !flows.contains(at)).collect();
        Ok(Region { nodes, arguments, shared, targets })
    }

    /// The flows of tensor arrays: numbers that stand for an array's contents.
    fn flows(&self, needed: &BTreeSet<usize>) -> BTreeSet<Endpoint> {
        let is_on_array = |node: usize| self.def(node).op.starts_with("TensorArray");
        let users = needed.iter().filter(|&&node| is_on_array(node));
        let mut pending =
            Vec::from_iter(users.filter_map(|&node| self.nodes[node].inputs.last().copied()));
        let mut flows = BTreeSet::new();
        while let Some(at) = pending.pop() {
            if self.is_inexact(at) && flows.insert(at) && !is_on_array(at.node) {
                pending.extend(&self.nodes[at.node].inputs);
            }
        }
        flows
    }

    /// A function of the region's arguments that returns its targets, and then its shared tensors.
    fn import_region(&self, region: &Region) -> Result<Imported> {
        // No name of TensorFlow's has a space.
        let argument_name = |at: &Endpoint| format!("{} {}", self.def(at.node).name, at.index);
        let placeholder = |at| NodeDef::new(&argument_name(at), "Placeholder", []);
        let mut nodes = Vec::from_iter(region.arguments.iter().map(placeholder));
        for &node in &region.nodes {
            let own = &self.nodes[node];
            let data = own.inputs.iter().map(|at| match region.arguments.contains(at) {
                true => argument_name(at),
                false => self.tensor_name(*at),
            });
            let controls = own.controls.iter().filter(|it| region.nodes.contains(it));
            let inputs =
                data.chain(controls.map(|&it| format!("^{}", self.def(it).name))).collect();
            nodes.push(NodeDef { inputs, ..self.def(node).clone() });
        }
        let arguments = BTreeMap::from_iter(region.arguments.iter().zip(0..));
        let positions = BTreeMap::from_iter(region.nodes.iter().zip(arguments.len()..));
        let within = |at: &Endpoint| match arguments.get(at) {
            Some(&node) => Endpoint { node, index: 0 },
            None => Endpoint { node: positions[&at.node], ..*at },
        };
        let feeds =
            region.arguments.iter().map(|at| (within(at), self.output(*at).known.ty.clone()));
        let fetches =
            region.targets.iter().map(|target| &target.0).chain(&region.shared).map(within);
        let part = Part { feeds: feeds.collect(), fetches: fetches.collect(), ..Part::default() };
        Ok(self.live.with_nodes(nodes).import(&part)?)
    }

    /// Adds the gradients for `sources`, and gives those that there are.
    fn differentiate(
        &mut self,
        scope: &str,
        region: &Region,
        sources: &BTreeSet<Endpoint>,
    ) -> Result<Vec<(Endpoint, Endpoint)>> {
        let mut imported = self.import_region(region)?;
        let (arguments, found) = self
            .to_gradients(&mut imported, region, sources)
            .map_err(|error| Failure::new(TF_UNIMPLEMENTED, error))?;
        let mut fragment =
            self.live.export(imported).map_err(|it| Failure::new(TF_UNIMPLEMENTED, it))?;
        // An `Identity` of a reference variable would see the writes that follow it.
        let inputs = fragment.inputs.iter().zip(&arguments);
        let data = BTreeSet::from_iter(inputs.filter(|(_, at)| self.is_data(**at)).map(|it| it.0));
        for node in &mut fragment.graph.nodes {
            if node.op == "Identity" && data.contains(&node.inputs[0]) {
                node.op = "Snapshot".into();
            }
        }
        let options = ImportOptions {
            prefix: scope.into(),
            renames_nodes: true,
            mapped: fragment
                .inputs
                .into_iter()
                .map(|name| (name, Some(0)))
                .zip(arguments)
                .collect(),
            skips_mapped: true,
            wanted_outputs: fragment.outputs.into_iter().map(|name| (name, 0)).collect(),
            ..ImportOptions::default()
        };
        Ok(found.into_iter().zip(self.import(fragment.graph, &options)?.outputs).collect())
    }

    /// Makes the region's function give gradients. Gives the tensor for each of its arguments, and
    /// the source for each of its results.
    fn to_gradients(
        &self,
        imported: &mut Imported,
        region: &Region,
        sources: &BTreeSet<Endpoint>,
    ) -> tenfold_ir::Result<(Vec<Endpoint>, Vec<Endpoint>)> {
        let function = imported.function;
        let variables = gradient::open(&mut imported.module, function)?;
        let b = Builder::new(std::mem::take(&mut imported.module));
        let (body, end) = ends(&b.module(), function)?;
        let mut arguments = Vec::from_iter(region.arguments.iter().copied());
        let values = BTreeMap::from_iter(
            arguments.iter().copied().zip(Values::from(b.module().arguments(body))),
        );
        let mut take = |at: Endpoint, ty: Type| {
            arguments.push(at);
            b.module_mut().add_argument(body, ty)
        };
        let returned = Values::from(b.module().operands(end));
        let seed =
            |seed: Option<Endpoint>| seed.map(|at| take(at, self.output(at).known.ty.clone()));
        let seeds = region.targets.iter().map(|target| target.1).map(seed);
        let targets = Vec::from_iter(returned.into_iter().zip(seeds));
        let value_of = |source: &Endpoint| {
            let variable = || variables.iter().find(|it| it.name == self.def(source.node).name);
            Some((*source, values.get(source).copied().or_else(|| Some(variable()?.value))?))
        };
        let (sources, values): (Vec<Endpoint>, Vec<Value>) =
            sources.iter().filter_map(value_of).unzip();

        b.move_to(Position::Before(end));
        let (mut found, mut results) = (Vec::new(), Values::new());
        for (index, gradient) in gradient::gradients(&b, &targets, &values)?.into_iter().enumerate()
        {
            if let Some(gradient) = gradient {
                found.push(sources[index]);
                results.push(gradient.dense(&b, values[index])?);
            }
        }
        // Taping a loop has replaced its results, so these are read only now.
        let forward = Values::from(&b.module().operands(end)[targets.len()..]);
        b.module_mut().set_operands(end, &results);
        let mut shared = Vec::from_iter(region.shared.iter().copied().zip(forward));
        for OpenVariable { name, handle, .. } in variables {
            drop_writes(&mut b.module_mut(), handle);
            let node = self.find(&name).filter(|&node| self.def(node).op == "VarHandleOp");
            shared.extend(node.map(|node| (Endpoint { node, index: 0 }, handle)));
        }
        for (at, value) in shared {
            let is_computed =
                b.module().defining_op(value).is_some() && b.constant(value).is_none();
            if is_computed && !b.module().uses(value).is_empty() {
                let argument = take(at, b.ty(value));
                b.module_mut().replace_uses(value, argument);
            }
        }
        let mut module = b.finish()?;
        drop_unused_accesses(&mut module, body);
        gradient::close(&mut module, function)?;

        let port = |(name, ty)| Port { name, ty, default: None };
        let names = (0..).map(|index| format!("argument_{index}"));
        imported.inputs = names.zip(function.argument_types(&module)).map(port).collect();
        let names = found.iter().map(|&source| format!("{}_grad", self.tensor_name(source)));
        imported.outputs = names.zip(function.result_types(&module)).map(port).collect();
        imported.module = module;
        Ok((arguments, found))
    }
}

/// The graph's own nodes write the variable. Their copies must not do so again.
fn drop_writes(module: &mut Module, handle: Value) {
    for user in Vec::from_iter(module.uses(handle).iter().map(|used| used.op)) {
        if module.results(user).is_empty() {
            module.erase(user);
        }
    }
}

/// Removes the reads and handles whose values now come from the graph.
fn drop_unused_accesses(module: &mut Module, body: Block) {
    for op in Vec::from_iter(module.ops(body)).into_iter().rev() {
        let is_access = ["tf.ReadVariableOp", "tf.VarHandleOp"].contains(&module.name(op));
        let is_unused = || module.uses(module.results(op)[0]).is_empty();
        if module.is_dead(op) || (is_access && is_unused()) {
            module.erase(op);
        }
    }
}
