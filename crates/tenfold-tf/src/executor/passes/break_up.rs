//! Gives each op an island of its own, as a GraphDef has a node for each.
//!
//! Before:  %v, %c = tf_executor.island { "tf.AssignVariableOp"(%r, %x) ... "tf.ReadVariableOp"(%r) ... }
//!
//! After:   %a = tf_executor.island wraps "tf.AssignVariableOp"(%r, %x)
//!          %v, %c = tf_executor.island(%a) wraps "tf.ReadVariableOp"(%r)

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::{Module, Op, Position, Types, Value, Values};

use crate::executor::deadness::{Condition, Deadness};
use crate::executor::nodes::{
    barrier, body, contents, control_of, detached, distinct, graphs, identity, inputs, is_control,
    island_around, producer_in, wrapped_op,
};
use crate::executor::ops::Island;
use crate::ops::IdentityN;
use crate::state::Effects;

/// Splits every island. Control edges keep the order of effects, and the fetch waits for them.
pub fn break_up_islands(module: &mut Module) {
    split_all(module, true);
}

/// Splits every island, and leaves the order of effects to a later pass.
pub fn split_into_island_per_op(module: &mut Module) {
    split_all(module, false);
}

fn split_all(module: &mut Module, keeps_order: bool) {
    let order = if keeps_order { effect_order(module) } else { FxHashMap::default() };
    for graph in graphs(module) {
        let nodes = contents(module, graph);
        let has_frames = nodes.iter().any(|&node| !module.is::<Island>(node));
        let mut awaited = Vec::new();
        for node in nodes {
            if !module.is::<Island>(node) {
                continue;
            }
            let is_awaited = !module.uses(control_of(module, node)).is_empty();
            if wrapped_op(module, node).is_some() {
                let is_unused =
                    module.results(node).iter().all(|&value| module.uses(value).is_empty());
                let is_open = !is_awaited && calls_with_effects(module, node);
                awaited.extend((is_unused || is_open).then(|| control_of(module, node)));
                continue;
            }
            let ends = Split { island: node, ops: contents(module, node), order: &order }
                .run(module, has_frames);
            if is_awaited {
                let done = join(module, &ends, node);
                module.replace_uses(control_of(module, node), done);
            } else {
                awaited.extend(ends.into_iter().filter(|&end| is_needed(module, end)));
            }
            module.erase(node);
        }
        // A token from a branch or a loop's body cannot be fetched.
        if has_frames {
            let deadness = Deadness::of(module, graph);
            awaited.retain(|&token| deadness.of_value(module, token) == Condition::ALWAYS);
        }
        if keeps_order && !awaited.is_empty() {
            let fetch = body(module, graph).1;
            let mut operands = Values::from(module.operands(fetch));
            operands.push(join(module, &awaited, fetch));
            module.set_operands(fetch, &operands);
        }
    }
}

/// Whether the node of `token` has effects, or would be pruned unless the token is awaited.
fn is_needed(module: &Module, token: Value) -> bool {
    module.defining_op(token).is_some_and(|node| {
        module.has_effects(node)
            || module.results(node).iter().all(|&value| module.uses(value).is_empty())
    })
}

/// TensorFlow may inline such a node, whose results then come before its effects are done. Only a
/// control edge waits for those.
fn calls_with_effects(module: &Module, node: Op) -> bool {
    wrapped_op(module, node)
        .is_some_and(|op| module.has_effects(op) && !module.referenced_symbols(op).is_empty())
}

/// One token that stands for all of `tokens`.
fn join(module: &mut Module, tokens: &[Value], before: Op) -> Value {
    match tokens {
        [only] => *only,
        _ => {
            let node = barrier(module, tokens, before);
            control_of(module, node)
        }
    }
}

struct Split<'a> {
    island: Op,
    ops: Vec<Op>,
    /// The earlier ops whose effects each op must follow.
    order: &'a FxHashMap<Op, Vec<Op>>,
}

impl Split<'_> {
    /// Makes the islands, and gives the tokens of those that no other of them follows.
    fn run(self, module: &mut Module, has_frames: bool) -> Vec<Value> {
        let (island, end) = (self.island, body(module, self.island).1);
        let start = self.start(module, has_frames);
        let (mut nodes, mut made) = (FxHashMap::default(), Vec::new());
        let (mut own, mut followed) = (FxHashSet::default(), FxHashSet::default());
        for &op in &self.ops {
            let earlier = self.order.get(&op).into_iter().flatten().map(|earlier| nodes[earlier]);
            let mut controls: Values = earlier.map(|node| control_of(module, node)).collect();
            let values = inputs(module, op).into_iter().chain(controls.clone());
            let producers = values.filter_map(|value| module.defining_op(value));
            let producers: Vec<Op> = producers.filter(|node| own.contains(node)).collect();
            if producers.is_empty() {
                controls.extend_from_slice(&start);
            }
            followed.extend(producers);
            let node = island_around(module, op, &controls, Position::Before(island));
            nodes.insert(op, node);
            own.insert(node);
            made.push(node);
        }
        for index in 0..module.operands(end).len() {
            let mut value = module.operands(end)[index];
            let is_own = module.defining_op(value).is_some_and(|node| own.contains(&node));
            if !is_own && (self.ops.is_empty() || !start.is_empty()) && module.ty(value).is_tensor()
            {
                let node = identity(module, value, &start, island);
                value = module.results(node)[0];
                made.push(node);
            }
            module.replace_uses(module.results(island)[index], value);
        }
        module.set_operands(end, &[]);
        if made.is_empty() {
            made.push(barrier(module, &start, island));
        }
        made.retain(|&node| match calls_with_effects(module, node) {
            true => module.uses(control_of(module, node)).is_empty(),
            false => !followed.contains(&node),
        });
        made.into_iter().map(|node| control_of(module, node)).collect()
    }

    /// The tokens that the first ops wait for. An island is dead if any of its inputs is, so among
    /// branches and loops these also stand for the data that it takes.
    fn start(&self, module: &mut Module, has_frames: bool) -> Values {
        let controls = Values::from(module.operands(self.island));
        let block = module.parent_block(self.island).filter(|_| has_frames && !self.ops.is_empty());
        let Some(block) = block else { return controls };
        let data = distinct(inputs(module, self.island).into_iter().filter(|&value| {
            !is_control(module, value)
                && module.ty(value).is_tensor()
                && producer_in(module, block, value).is_some()
        }));
        if data.is_empty() {
            return controls;
        }
        let types: Types = data.iter().map(|&value| module.ty(value).dereferenced()).collect();
        let op =
            detached::<IdentityN>(module, &data, &types, &module.location(self.island).clone());
        let pivot = island_around(module, op, &controls, Position::Before(self.island));
        Values::from(&[control_of(module, pivot)][..])
    }
}

/// For the ops of every island, the earlier ones in it whose effects they must follow.
fn effect_order(module: &Module) -> FxHashMap<Op, Vec<Op>> {
    let (mut effects, mut order) = (None, FxHashMap::default());
    let nodes = graphs(module).into_iter().flat_map(|graph| contents(module, graph));
    for island in nodes.filter(|&node| module.is::<Island>(node)) {
        let mut ops = contents(module, island);
        ops.retain(|&op| module.has_effects(op));
        if ops.len() > 1 {
            let all =
                effects.get_or_insert_with(|| Effects::new(module)).predecessors(module, &ops);
            let named =
                all.into_iter().map(|earlier| earlier.into_iter().map(|at| ops[at]).collect());
            order.extend(ops.iter().copied().zip(named));
        }
    }
    order
}
