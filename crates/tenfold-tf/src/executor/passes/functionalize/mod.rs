//! Replaces `Switch` and `Merge` nodes with `tf.If` and `tf.Case`, and frames with `tf.While`.
//!
//! Nodes are visited in an order in which the merges of a branch, and the exits of a loop, come
//! together after everything inside it. So inner branches and loops are single islands by the time
//! that the nodes around them are copied into a function, and each node is copied once. Only where
//! a later branch reads values of an earlier one, as gradients do, are those computed twice, or, if
//! they come from effects, handed on as further results.
//!
//! Before:  %f, %t, %c = tf_executor.Switch %x, %p
//!          %n, %d = tf_executor.island wraps "tf.Neg"(%t)
//!          %y, %i, %e = tf_executor.Merge %f, %n
//!
//! After:   %y, %e = tf_executor.island wraps "tf.StatelessIf"(%p, %x) {then_branch = @main_then_0, ...}

mod branches;
mod groups;
mod loops;
mod reuse;
mod slice;

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::builtin::ModuleOp;
use tenfold_ir::{
    Error, Module, Name, Op, Position, Result, SymbolTable, Types, Value, ValueMap, Values, error,
};

use self::reuse::{functions_without_writes, may_write};
use super::prune::prune;
use crate::executor::deadness::{Condition, Deadness, Kind, back_edge, is_switch};
use crate::executor::nodes::{
    barrier, body, contents, control_of, detached, graphs, island_around, split_controls,
};
use crate::executor::ops::{ControlTrigger, Exit, Island, LoopCond, Merge, Sink, Source};
use crate::ops::IdentityN;

/// Leaves only islands in each graph. Nodes that the fetch does not need are removed.
pub fn functionalize_control_flow(module: &mut Module) -> Result<()> {
    let (mut names, mut harmless) = (FxHashMap::default(), None);
    for graph in graphs(module) {
        if contents(module, graph).into_iter().all(|node| module.is::<Island>(node)) {
            continue;
        }
        prune(module, graph, &[]);
        release_switch_tokens(module, graph);
        let mut owners = std::iter::successors(Some(graph), |&op| module.parent_op(op));
        let is_top =
            |&op: &Op| module.parent_op(op).is_some_and(|scope| module.is::<ModuleOp>(scope));
        let Some((owner, scope)) =
            owners.find(is_top).and_then(|op| Some((op, module.parent_op(op)?)))
        else {
            continue;
        };
        let names = names
            .entry(scope)
            .or_insert_with(|| Names { taken: SymbolTable::new(module, scope), next: 0 });
        let harmless = harmless.get_or_insert_with(|| functions_without_writes(module));
        let writes = may_write(module, graph, harmless);
        let (sliced, handed_on, stand_ins, frame_effects) = Default::default();
        let (positions, copied, replaced, loop_merges, closed) = Default::default();
        let rewriter = Rewriter {
            deadness: Deadness::of(module, graph),
            fetch: body(module, graph).1,
            module,
            owner,
            names,
            may_read_again: !writes,
            positions,
            copied,
            sliced,
            handed_on,
            stand_ins,
            frame_effects,
            replaced,
            loop_merges,
            closed,
        };
        rewriter.run(graph)?;
    }
    Ok(())
}

/// A switch disappears, so what waits for it must wait for an island with the same inputs.
fn release_switch_tokens(module: &mut Module, graph: Op) {
    for node in contents(module, graph) {
        if is_switch(module, node) && !module.uses(control_of(module, node)).is_empty() {
            let (data, controls) = split_controls(module, node);
            let (data, controls) = (Values::from(data), Values::from(controls));
            let types: Types = data.iter().map(|&value| module.ty(value).dereferenced()).collect();
            let op = detached::<IdentityN>(module, &data, &types, &module.location(node).clone());
            let island = island_around(module, op, &controls, Position::Before(node));
            module.replace_uses(control_of(module, node), control_of(module, island));
        }
    }
}

/// Makes names for new functions.
struct Names {
    taken: SymbolTable,
    next: usize,
}

impl Names {
    fn fresh(&mut self, stem: &str) -> Name {
        loop {
            let name = format!("{stem}_{}", self.next);
            self.next += 1;
            if self.taken.get(&name).is_none() {
                return name.into();
            }
        }
    }
}

struct Rewriter<'a> {
    module: &'a mut Module,
    deadness: Deadness,
    fetch: Op,
    /// The function that holds the graph.
    owner: Op,
    names: &'a mut Names,
    /// Whether reading a variable a second time gives the same value.
    may_read_again: bool,
    /// Where each visited node stands in the new order.
    positions: FxHashMap<Op, usize>,
    /// The islands that are copied, each with the token of the node that runs the copy, once
    /// there is one.
    copied: FxHashMap<Op, Option<Value>>,
    /// The nodes of all slices so far.
    sliced: FxHashSet<Op>,
    /// The result of a branch op that gives a value from inside it to later branches.
    handed_on: FxHashMap<Value, Value>,
    /// All those results.
    stand_ins: FxHashSet<Value>,
    /// The tokens of the islands that change something each time that a loop tests its condition.
    frame_effects: FxHashMap<Condition, Values>,
    /// What stands for the outputs of merges and exits.
    replaced: ValueMap,
    loop_merges: FxHashMap<Condition, Vec<Op>>,
    /// The frames that have become loops.
    closed: FxHashSet<Condition>,
}

impl Rewriter<'_> {
    fn run(mut self, graph: Op) -> Result<()> {
        self.check(graph)?;
        for step in groups::steps(self.module, graph, &self.deadness) {
            let (node, condition) = (step[0], self.deadness.condition(step[0]));
            step.iter().for_each(|&node| self.place(node, self.deadness.condition(node)));
            let module = &*self.module;
            if condition == Condition::NEVER {
                continue;
            } else if module.is::<Exit>(node) || module.is::<Sink>(node) {
                self.make_loop(&step)?;
            } else if is_loop_merge(module, node) {
                self.loop_merges.entry(condition).or_default().push(node);
            } else if module.is::<Merge>(node) {
                self.make_branch(&step)?;
            } else if module.is::<ControlTrigger>(node) {
                let controls = Values::from(module.operands(node));
                let island = barrier(self.module, &controls, self.fetch);
                self.replace(island, condition, &[], &[node]);
            }
        }
        for node in contents(self.module, graph).into_iter().rev() {
            if !self.module.is::<Island>(node) || self.deadness.condition(node) != Condition::ALWAYS
            {
                self.module.erase(node);
            }
        }
        Ok(())
    }

    /// Rejects what has no functional form.
    fn check(&self, graph: Op) -> Result<()> {
        let module = &*self.module;
        for node in contents(module, graph) {
            let condition = self.deadness.condition(node);
            if module.is::<Source>(node) {
                let mut users = module.results(node).iter().flat_map(|&value| module.uses(value));
                let is_stray = |op| !module.is::<Sink>(op) && !is_loop_merge(module, op);
                if users.any(|user| is_stray(user.op))
                    || !module.uses(control_of(module, node)).is_empty()
                {
                    return Err(self.fault(node, "must feed a Merge"));
                }
            } else if let &Kind::Irregular { node, why } = self.deadness.kind(condition) {
                return Err(self.fault(node, why));
            } else if module.is::<LoopCond>(node)
                && condition != Condition::NEVER
                && !matches!(self.deadness.kind(condition), Kind::Frame(_))
            {
                return Err(self.fault(node, "must lie directly in a loop's frame"));
            }
        }
        for &value in module.operands(self.fetch) {
            if let Some(node) = module.defining_op(value)
                && self.deadness.of_value(module, value) != Condition::ALWAYS
            {
                let error = self.fault(node, "is fetched, but lies in a branch or a loop");
                return Err(error.help("fetch the Merge or Exit that it leads to"));
            }
        }
        Ok(())
    }

    /// An error about `node`, or about the op that it wraps.
    fn fault(&self, node: Op, why: &str) -> Error {
        let op = crate::executor::nodes::wrapped_op(self.module, node).unwrap_or(node);
        error!("{} {why}", self.module.name(op)).at(self.module.location(op))
    }

    /// Makes `node` the last so far.
    fn place(&mut self, node: Op, condition: Condition) {
        self.module.insert(node, Position::Before(self.fetch));
        self.positions.insert(node, self.positions.len());
        self.deadness.set(node, condition);
        if matches!(self.deadness.kind(condition), Kind::Frame(_))
            && self.module.is::<Island>(node)
            && !self.only_reads(node)
        {
            self.frame_effects.entry(condition).or_default().push(control_of(self.module, node));
        }
    }

    /// Makes `island` give `outputs`, and stand for the control tokens of `nodes`.
    fn replace(&mut self, island: Op, condition: Condition, outputs: &[Value], nodes: &[Op]) {
        self.place(island, condition);
        for (index, &old) in outputs.iter().enumerate() {
            let new = self.module.results(island)[index];
            self.module.replace_uses(old, new);
            self.replaced.insert(old, new);
        }
        let token = control_of(self.module, island);
        for &node in nodes {
            self.module.replace_uses(control_of(self.module, node), token);
        }
    }
}

fn is_loop_merge(module: &Module, node: Op) -> bool {
    module.is::<Merge>(node)
        && module.operands(node).iter().any(|&input| back_edge(module, input).is_some())
}
