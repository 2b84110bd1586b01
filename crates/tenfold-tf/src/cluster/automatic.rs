//! Chooses the clusters of functions and executor graphs, and then gives each a region.
//!
//! The nodes of a cluster run together or not at all, so in a graph they must be live under one
//! condition. Even with that check off, no cluster spans two loop frames.
//!
//! Marked:        %a = "tf.Neg"(%x) {_XlaCluster = "cluster_0"}
//!                %b = "tf.Abs"(%a) {_XlaCluster = "cluster_0"}
//!
//! Encapsulated:  %b = "tf_device.cluster"() ({ "tf.Neg"(%x) ... "tf.Abs"(...) ... })

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::{Attributes, Block, Module, Name, Op, OpKind, Result, SymbolTable, func};

use super::compilability::Compilability;
use super::dependencies::Dependencies;
use super::grouping::{Candidate, groups};
use super::regions::{all_ops, body, contents, text, wrap};
use crate::device::ops::{Cluster, ClusterFunc};
use crate::executor::ops::{Graph, Island};
use crate::executor::passes::merge_islands;
use crate::executor::{Condition, Deadness, wrapped_op};
use crate::ops;
use crate::state::Effects;

const CLUSTER: &str = "_XlaCluster";
/// False keeps an op out of clusters, and true keeps its cluster however small that is.
const COMPILE: &str = "_XlaCompile";
/// Ops of different scopes are in different clusters.
const SCOPE: &str = "_XlaScope";

pub(super) struct Limits {
    /// The fewest ops in a cluster, not counting constants and identities.
    pub min_size: usize,
    pub max_size: usize,
    pub checks_deadness: bool,
    pub checks_variables: bool,
}

/// Gives the ops of each cluster the same `_XlaCluster`. What a cluster calls is not marked.
pub(super) fn mark_for_compilation(module: &mut Module, limits: &Limits) {
    let (effects, compilability) = (Effects::new(module), Compilability::new(module));
    let chooser = Chooser { module, effects, compilability, limits };
    let symbols = SymbolTable::new(module, module.root());
    let public = func::all(module).map(|function| function.0).filter(|&op| module.is_public(op));
    let mut pending: VecDeque<Op> = public.collect();
    let (mut seen, mut clusters) = (FxHashSet::from_iter(pending.iter().copied()), Vec::new());
    while let Some(owner) = pending.pop_front() {
        let callees = module.referenced_symbols(owner).into_iter();
        let callees = callees.filter_map(|name| symbols.get(&name));
        pending.extend(callees.filter(|&callee| seen.insert(callee)));
        for block in module.child_blocks(owner) {
            let found = match module.is::<Graph>(owner) {
                true => chooser.in_graph(owner),
                false => chooser.in_block(block),
            };
            let taken: FxHashSet<Op> = found.iter().flatten().copied().collect();
            let others = module.ops(block).map(|op| wrapped_op(module, op).unwrap_or(op));
            let is_compiled = |op| module.is::<Cluster>(op) || module.is::<ClusterFunc>(op);
            pending.extend(others.filter(|&op| !taken.contains(&op) && !is_compiled(op)));
            clusters.extend(found);
        }
    }
    for op in all_ops(module) {
        module.attributes_mut(op).remove(CLUSTER);
    }
    for (index, ops) in clusters.into_iter().enumerate() {
        let name = Name::from(format!("cluster_{index}"));
        ops.into_iter().for_each(|op| module.attributes_mut(op).set(CLUSTER, name.clone()));
    }
}

struct Chooser<'a> {
    module: &'a Module,
    effects: Effects,
    compilability: Compilability,
    limits: &'a Limits,
}

/// What the ops of a cluster have in common: a condition, a device and a scope.
type Key = (Condition, Option<Name>, Option<Name>);

impl Chooser<'_> {
    fn in_block(&self, block: Block) -> Vec<Vec<Op>> {
        let dependencies = Dependencies::of_block(self.module, &self.effects, block);
        self.sized(groups(&dependencies, |op| self.candidate(op, Condition::ALWAYS)))
    }

    fn in_graph(&self, graph: Op) -> Vec<Vec<Op>> {
        let (module, deadness) = (self.module, Deadness::of(self.module, graph));
        let mut dependencies = Dependencies::of_values(module, deadness.steps.concat());
        // A loop's results may depend on any of its entries, by way of its back edges.
        let mut first = 0;
        for step in &deadness.steps {
            for later in first + 1..first + step.len() {
                let inputs = std::mem::replace(&mut dependencies.after[later], vec![first]);
                dependencies.after[first].extend(inputs);
            }
            first += step.len();
        }
        let mut found = groups(&dependencies, |node| {
            let condition = match self.limits.checks_deadness {
                true => deadness.condition(node),
                false => deadness.frame(deadness.condition(node)),
            };
            self.candidate(wrapped_op(module, node)?, condition)
        });
        found.iter_mut().flatten().for_each(|it| *it = wrapped_op(module, *it).unwrap_or(*it));
        self.sized(found)
    }

    fn candidate(&self, op: Op, condition: Condition) -> Option<Candidate<Key>> {
        let module = self.module;
        let is_refused = module.attributes(op).value(COMPILE) == Some(false);
        if is_refused || !self.compilability.allows(module, op) {
            return None;
        }
        let key = (condition, text(module, op, "device"), text(module, op, SCOPE));
        let effect = self.limits.checks_variables.then(|| self.effects.of(module, op));
        let effect = effect.unwrap_or_default();
        let writes = effect.writes_any || !effect.writes.is_empty();
        // Every write but a plain assignment needs the old value.
        let updates = writes && !module.is::<ops::AssignVariableOp>(op);
        let reads = updates || effect.reads_any || !effect.reads.is_empty();
        Some(Candidate { key, reads, writes })
    }

    /// Any run of a group's ops is a cluster that makes no cycle.
    fn sized(&self, groups: Vec<Vec<Op>>) -> Vec<Vec<Op>> {
        let module = self.module;
        let is_kept = |ops: &&[Op]| {
            let is_trivial =
                |op| module.kind(op) == OpKind::Constant || module.is::<ops::Identity>(op);
            ops.iter().filter(|&&op| !is_trivial(op)).count() >= self.limits.min_size
                || ops.iter().any(|&op| module.attributes(op).value(COMPILE) == Some(true))
        };
        let runs = groups.iter().flat_map(|group| group.chunks(self.limits.max_size.max(1)));
        runs.filter(is_kept).map(<[Op]>::to_vec).collect()
    }
}

/// Moves the ops of each `_XlaCluster` into a `tf_device.cluster`, and in a graph into one island.
pub(super) fn encapsulate(module: &mut Module) -> Result<()> {
    for graph in
        all_ops(module).into_iter().filter(|&op| module.is::<Graph>(op)).collect::<Vec<_>>()
    {
        merge_marked_islands(module, graph)?;
    }
    let effects = Effects::new(module);
    let marked = all_ops(module).into_iter().filter(|&op| text(module, op, CLUSTER).is_some());
    let mut seen = FxHashSet::default();
    let blocks = marked.filter_map(|op| module.parent_block(op)).filter(|&it| seen.insert(it));
    for block in blocks.collect::<Vec<_>>() {
        let is_graph = module.block_owner(block).is_some_and(|owner| module.is::<Graph>(owner));
        let Some(end) = module.last_op(block).filter(|_| !is_graph) else { continue };
        let dependencies = Dependencies::of_block(module, &effects, block);
        for (name, ops) in
            dependencies.gather(module, end, |module, op| text(module, op, CLUSTER))?
        {
            ops.iter().for_each(|&op| drop(module.attributes_mut(op).remove(CLUSTER)));
            let attributes = Attributes::new()
                .with(super::outlining::FUNCTION_NAME, name)
                .with("device", text(module, ops[0], "device"));
            wrap::<Cluster>(module, &ops, attributes, ops[0]);
        }
    }
    Ok(())
}

fn merge_marked_islands(module: &mut Module, graph: Op) -> Result<()> {
    let (block, fetch) = body(module, graph);
    let dependencies = Dependencies::of_values(module, contents(module, block));
    let name_of = |module: &Module, node| text(module, wrapped_op(module, node)?, CLUSTER);
    let groups = dependencies.gather(module, fetch, name_of)?;
    let mut groups: FxHashMap<Op, Vec<Op>> =
        groups.into_iter().map(|(_, islands)| (islands[0], islands)).collect();
    for node in contents(module, block) {
        match groups.remove(&node) {
            Some(islands) if module.is::<Island>(node) => merge_islands(module, &islands, fetch),
            // The other islands of a merged group are gone.
            _ if module.parent_block(node).is_none() => {}
            _ => module.insert(node, tenfold_ir::Position::Before(fetch)),
        }
    }
    Ok(())
}
