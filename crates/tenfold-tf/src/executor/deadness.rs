//! Finds the condition under which each node of a graph is live, in one walk.
//!
//! Conditions form a tree: a frame, or one output of the switches on one predicate, lies inside
//! the condition of its inputs. Two nodes with one condition are always live together, and run
//! equally often.

use rustc_hash::FxHashMap;
use tenfold_ir::{MAX_DEPTH, Module, Name, Op, Value};

use super::nodes::{body, inputs, producer_in, split_controls};
use super::ops::{
    ControlTrigger, Enter, Exit, Island, LoopCond, Merge, Sink, Source, Switch, SwitchN,
};
use super::schedule::{Step, schedule};
use crate::ops::Identity;

/// When a node is live. Equal conditions hold together; unequal ones may or may not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Condition(usize);

impl Condition {
    /// Once in each run of the graph.
    pub const ALWAYS: Condition = Condition(0);
    pub const NEVER: Condition = Condition(1);
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Fixed,
    /// Each time that the loop tests its condition.
    Frame(Name),
    /// When `predicate` picks the output `index`, of `count`.
    Branch {
        predicate: Value,
        index: usize,
        count: usize,
    },
    /// No nesting of branches and loops describes `node`. The text reads on from its name.
    Irregular {
        node: Op,
        why: &'static str,
    },
}

struct Entry {
    kind: Kind,
    parent: Condition,
    depth: usize,
}

/// The condition of each node of a graph.
pub struct Deadness {
    entries: Vec<Entry>,
    known: FxHashMap<(Condition, Kind), Condition>,
    nodes: FxHashMap<Op, Condition>,
    /// Only a switch has outputs whose condition is not its own.
    switched: FxHashMap<Value, Condition>,
    /// What each output of an identity or a switch is a copy of.
    originals: FxHashMap<Value, Value>,
    /// The nodes, each after its inputs, with the entries of a frame in one step.
    pub(crate) steps: Vec<Step>,
}

impl Deadness {
    /// Analyses a verified `tf_executor.graph`.
    pub fn of(module: &Module, graph: Op) -> Deadness {
        let fixed = |depth| Entry { kind: Kind::Fixed, parent: Condition::ALWAYS, depth };
        let (known, nodes, switched, originals) = Default::default();
        let entries = vec![fixed(0), fixed(usize::MAX)];
        let mut deadness = Deadness { entries, known, nodes, switched, originals, steps: vec![] };
        let steps = schedule(module, graph, |node| Some((frame_name(module, node)?, 0)));
        for step in &steps {
            let condition = deadness.of_step(module, step);
            deadness.nodes.extend(step.iter().map(|&node| (node, condition)));
        }
        Deadness { steps, ..deadness }
    }

    /// The condition of a node of the graph.
    pub fn condition(&self, node: Op) -> Condition {
        self.nodes.get(&node).copied().unwrap_or(Condition::ALWAYS)
    }

    /// The condition of a node's output, or of a value from outside the graph.
    pub fn of_value(&self, module: &Module, value: Value) -> Condition {
        let of_node = || module.defining_op(value).map(|node| self.condition(node));
        self.switched.get(&value).copied().or_else(of_node).unwrap_or(Condition::ALWAYS)
    }

    /// The innermost frame that `condition` lies in, if its nesting is regular.
    pub fn frame(&self, condition: Condition) -> Condition {
        let is_branch = |&inner: &Condition| matches!(self.kind(inner), Kind::Branch { .. });
        self.ancestors(condition).find(|inner| !is_branch(inner)).unwrap_or(Condition::ALWAYS)
    }

    pub(super) fn set(&mut self, node: Op, condition: Condition) {
        self.nodes.insert(node, condition);
    }

    pub(super) fn kind(&self, condition: Condition) -> &Kind {
        &self.entries[condition.0].kind
    }

    pub(super) fn parent(&self, condition: Condition) -> Condition {
        self.entries[condition.0].parent
    }

    pub(super) fn depth(&self, condition: Condition) -> usize {
        self.entries[condition.0].depth
    }

    /// The frame, if `condition` is the output `side` of its loop's switches.
    pub(super) fn loop_of(
        &self,
        module: &Module,
        condition: Condition,
        side: usize,
    ) -> Option<Condition> {
        let &Kind::Branch { predicate, index, .. } = self.kind(condition) else { return None };
        let frame = self.parent(condition);
        let is_loop = module.defining_op(predicate).is_some_and(|op| module.is::<LoopCond>(op))
            && matches!(self.kind(frame), Kind::Frame(_));
        (is_loop && index == side).then_some(frame)
    }

    /// Whether `outer` holds wherever `inner` does.
    pub fn holds_in(&self, outer: Condition, inner: Condition) -> bool {
        inner == Condition::NEVER || self.ancestors(inner).any(|each| each == outer)
    }

    fn ancestors(&self, condition: Condition) -> impl Iterator<Item = Condition> {
        let parent = |&inner: &Condition| (inner != Condition::ALWAYS).then(|| self.parent(inner));
        std::iter::successors(Some(condition), parent)
    }

    fn inside(&mut self, parent: Condition, kind: Kind, node: Op) -> Condition {
        match self.depth(parent) {
            _ if parent == Condition::NEVER => Condition::NEVER,
            MAX_DEPTH.. => self.irregular(node, "lies in too many branches and loops", parent),
            depth => *self.known.entry((parent, kind.clone())).or_insert_with(|| {
                self.entries.push(Entry { kind, parent, depth: depth + 1 });
                Condition(self.entries.len() - 1)
            }),
        }
    }

    /// A condition of its own for `node`, which is deeper than `after`.
    fn irregular(&mut self, node: Op, why: &'static str, after: Condition) -> Condition {
        let (kind, depth) = (Kind::Irregular { node, why }, self.depth(after).saturating_add(1));
        self.entries.push(Entry { kind, parent: Condition::ALWAYS, depth });
        Condition(self.entries.len() - 1)
    }

    /// The condition under which all of `values` are live.
    fn of_all(&mut self, module: &Module, node: Op, values: &[Value]) -> Condition {
        let mut all = Condition::ALWAYS;
        for &value in values {
            let mut pair = [all, self.of_value(module, value)];
            pair.sort_by_key(|&condition| self.depth(condition));
            let [outer, inner] = pair;
            all = if self.holds_in(outer, inner) {
                inner
            } else {
                self.irregular(node, "joins values of different branches or loops", inner)
            };
        }
        all
    }

    fn of_step(&mut self, module: &Module, step: &[Op]) -> Condition {
        let node = step[0];
        if module.is::<Merge>(node) {
            return self.of_merge(module, node);
        }
        let mut values: Vec<Value> = step.iter().flat_map(|&node| inputs(module, node)).collect();
        if module.is::<Sink>(node) {
            values.remove(0);
        }
        let live = self.of_all(module, node, &values);
        if let Some(name) = frame_name(module, node) {
            return self.inside(live, Kind::Frame(name), node);
        } else if module.is::<Source>(node) {
            return self.irregular(node, "must feed a Merge", live);
        } else if module.is::<ControlTrigger>(node) && live != Condition::ALWAYS {
            return self.irregular(node, "waits for a branch or a loop's body", live);
        } else if module.is::<Exit>(node) && live != Condition::NEVER {
            return match self.loop_of(module, live, 0) {
                Some(frame) => self.parent(frame),
                None => self.irregular(node, "must follow a loop's Switch on false", live),
            };
        } else if is_switch(module, node) {
            self.switch(module, node, live);
        } else if module.is::<Island>(node) {
            self.note_copies(module, node);
        }
        live
    }

    /// Finds the outputs of `island` that are copies of an input, or of an earlier output.
    fn note_copies(&mut self, module: &Module, island: Op) {
        let (block, end) = body(module, island);
        let mut sources = FxHashMap::default();
        for op in module.ops(block).filter(|&op| module.is::<Identity>(op)) {
            let input = module.operands(op)[0];
            sources.insert(module.results(op)[0], *sources.get(&input).unwrap_or(&input));
        }
        let mut first_outputs = FxHashMap::default();
        for (&output, yielded) in module.results(island).iter().zip(module.operands(end)) {
            let source = *sources.get(yielded).unwrap_or(yielded);
            let original = match producer_in(module, block, source) {
                Some(_) => *first_outputs.entry(source).or_insert(output),
                None => self.original(source),
            };
            if original != output {
                self.originals.insert(output, original);
            }
        }
    }

    fn original(&self, value: Value) -> Value {
        self.originals.get(&value).copied().unwrap_or(value)
    }

    fn switch(&mut self, module: &Module, node: Op, live: Condition) {
        let outputs = &module.results(node)[..module.results(node).len() - 1];
        let (predicate, count) = (self.original(module.operands(node)[1]), outputs.len());
        let passed = self.original(module.operands(node)[0]);
        // Inside a branch of the same predicate, the outcome is known.
        let decided = self.ancestors(live).find_map(|outer| match *self.kind(outer) {
            Kind::Branch { predicate: other, index, count: others } => {
                (other == predicate && others == count).then_some(index)
            }
            _ => None,
        });
        for (index, &output) in outputs.iter().enumerate() {
            let condition = match decided {
                Some(taken) if taken == index => live,
                Some(_) => Condition::NEVER,
                None => self.inside(live, Kind::Branch { predicate, index, count }, node),
            };
            self.switched.insert(output, condition);
            self.originals.insert(output, passed);
        }
    }

    fn of_merge(&mut self, module: &Module, node: Op) -> Condition {
        let data = split_controls(module, node).0;
        let forward = data.iter().filter(|&&input| back_edge(module, input).is_none());
        let mut live: Vec<Condition> = forward.map(|&input| self.of_value(module, input)).collect();
        let closes_loop = live.len() < data.len();
        live.retain(|&condition| condition != Condition::NEVER);
        let Some(&deepest) = live.iter().max_by_key(|&&condition| self.depth(condition)) else {
            return Condition::NEVER;
        };
        if closes_loop {
            let is_entered = data.len() == 2
                && data.iter().filter_map(|&input| module.defining_op(input)).any(|producer| {
                    module.view::<Enter>(producer).is_some_and(|enter| !enter.is_constant)
                });
            let why = "must merge one Enter that is not constant with one NextIteration";
            return if is_entered { deepest } else { self.irregular(node, why, deepest) };
        }
        if live.len() == 1 {
            return deepest;
        }
        live.sort_unstable();
        let parent = self.parent(deepest);
        let is_complete = match *self.kind(deepest) {
            Kind::Branch { predicate, count, .. } if count == live.len() => {
                live.iter().enumerate().all(|(index, &condition)| {
                    let branch = Kind::Branch { predicate, index, count };
                    self.parent(condition) == parent && *self.kind(condition) == branch
                })
            }
            _ => false,
        };
        match is_complete && self.loop_of(module, live[0], 0).is_none() {
            true => parent,
            false => self.irregular(
                node,
                "must merge one value from each branch of one predicate",
                deepest,
            ),
        }
    }
}

pub(super) fn is_switch(module: &Module, node: Op) -> bool {
    module.is::<Switch>(node) || module.is::<SwitchN>(node)
}

/// The sink that feeds `value`, if it comes from the iteration before.
pub(super) fn back_edge(module: &Module, value: Value) -> Option<Op> {
    let source = module.defining_op(value).filter(|&op| module.is::<Source>(op))?;
    Some(module.uses(module.results(source)[1]).first()?.op)
}

/// The frame that `node` enters.
pub(super) fn frame_name(module: &Module, node: Op) -> Option<Name> {
    module.is::<Enter>(node).then(|| module.attributes(node).value("frame_name"))?
}
