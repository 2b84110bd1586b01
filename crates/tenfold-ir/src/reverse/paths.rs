//! Finds the values that depend on a source and that a target depends on, through continuous values.

use rustc_hash::FxHashSet;

use super::{Calculus, Role};
use crate::{Block, Module, Op, OpKind, Source, Use, Value};

pub(super) fn between(
    module: &Module,
    calculus: &impl Calculus,
    sources: &[Value],
    targets: &[Value],
) -> FxHashSet<Value> {
    let is_continuous = |value| calculus.is_continuous(module.ty(value));
    let reached = closure(sources, is_continuous, |value, next| {
        module.uses(value).iter().for_each(|&used| successors(module, calculus, used, next));
    });
    let is_reached = |value| reached.contains(&value);
    closure(targets, is_reached, |value, next| predecessors(module, calculus, value, next))
}

fn closure(
    start: &[Value],
    is_allowed: impl Fn(Value) -> bool,
    neighbours: impl Fn(Value, &mut Vec<Value>),
) -> FxHashSet<Value> {
    let (mut found, mut pending) = (FxHashSet::default(), start.to_vec());
    while let Some(value) = pending.pop() {
        if is_allowed(value) && found.insert(value) {
            neighbours(value, &mut pending);
        }
    }
    found
}

fn loop_body(module: &Module, op: Op) -> Option<Block> {
    module.child_blocks(op).nth(1)
}

fn successors(module: &Module, calculus: &impl Calculus, used: Use, next: &mut Vec<Value>) {
    let (index, is_yield) = (used.operand as usize, module.kind(used.op) == OpKind::Terminator);
    let op = module.parent_op(used.op).filter(|_| is_yield).unwrap_or(used.op);
    match calculus.role(module, op) {
        Role::Plain => next.extend(module.results(op)),
        Role::Branch if is_yield => next.extend(module.results(op).get(index)),
        Role::Loop if !is_yield || module.parent_block(used.op) == loop_body(module, op) => {
            next.extend(module.results(op).get(index));
            next.extend(loop_body(module, op).and_then(|body| module.arguments(body).get(index)));
        }
        _ => {}
    }
}

fn predecessors(module: &Module, calculus: &impl Calculus, value: Value, next: &mut Vec<Value>) {
    let (op, index) = match module.source(value) {
        Source::Result(op, index) => (Some(op), index),
        Source::Argument(block, index) => (module.block_owner(block), index),
        Source::Placeholder => return,
    };
    let Some(op) = op.filter(|&op| module.kind(op) != OpKind::Isolated) else { return };
    let yields = || module.child_blocks(op).map(|block| module.returned(block));
    match calculus.role(module, op) {
        Role::Constant => {}
        Role::Plain => next.extend(module.operands(op).iter().chain(yields().flatten())),
        Role::Branch => next.extend(yields().filter_map(|yielded| yielded.get(index))),
        Role::Loop => {
            next.extend(module.operands(op).get(index));
            next.extend(yields().nth(1).and_then(|yielded| yielded.get(index)));
        }
    }
}
