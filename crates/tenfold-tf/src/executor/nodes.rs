//! Finds the nodes of a graph and the edges between them, and makes islands.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use tenfold_ir::{
    Attributes, Block, Declared, Location, Module, Op, OpKind, Position, Source, Types, Value,
    Values,
};

use super::ops::{Graph, Island, Yield, control_type};
use crate::ops::{Identity, NoOp};

/// Every graph of the module, each before those that hold it.
pub(crate) fn graphs(module: &Module) -> Vec<Op> {
    let mut graphs = Vec::new();
    let mut pending = vec![module.root()];
    while let Some(op) = pending.pop() {
        graphs.extend(module.is::<Graph>(op).then_some(op));
        let inside = module.child_blocks(op).flat_map(|block| module.ops(block));
        pending.extend(inside.filter(|&inner| !module.regions(inner).is_empty()));
    }
    graphs.reverse();
    graphs
}

/// The block of a graph or island, and its terminator.
pub(super) fn body(module: &Module, op: Op) -> (Block, Op) {
    let block = module.child_blocks(op).next().expect("a verified graph or island has a block");
    (block, module.last_op(block).expect("a verified block has a terminator"))
}

/// The ops of a graph or island, without its terminator.
pub(super) fn contents(module: &Module, op: Op) -> Vec<Op> {
    let (block, end) = body(module, op);
    module.ops(block).filter(|&inner| inner != end).collect()
}

pub(super) fn is_control(module: &Module, value: Value) -> bool {
    module.ty(value) == control_type()
}

/// The operands of a node: its data, and its control tokens.
pub(crate) fn split_controls(module: &Module, node: Op) -> (&[Value], &[Value]) {
    let operands = module.operands(node);
    let first = operands.iter().position(|&operand| is_control(module, operand));
    operands.split_at(first.unwrap_or(operands.len()))
}

/// The control token of a node, which must not be a sink.
pub(crate) fn control_of(module: &Module, node: Op) -> Value {
    *module.results(node).last().expect("a verified node has a control token")
}

/// The op of an island that holds only that op and yields just its results.
pub(crate) fn wrapped_op(module: &Module, island: Op) -> Option<Op> {
    let block = module.child_blocks(island).next().filter(|_| module.is::<Island>(island))?;
    let op = module.ops(block).next()?;
    let end = module.next_op(op).filter(|&end| module.is::<Yield>(end))?;
    let is_plain = module.operands(end) == module.results(op)
        && module.results(island).len() == module.results(op).len() + 1
        && module.attributes(end).is_empty()
        && module.kind(op) != OpKind::Terminator;
    is_plain.then_some(op)
}

/// The op of `block` that gives `value`.
pub(super) fn producer_in(module: &Module, block: Block, value: Value) -> Option<Op> {
    module.defining_op(value).filter(|&op| module.parent_block(op) == Some(block))
}

/// The values that `op` and its contents take from outside it. Some may be repeated.
pub(super) fn inputs(module: &Module, op: Op) -> Values {
    let mut inputs = Values::from(module.operands(op));
    let mut pending: SmallVec<[Block; 2]> = module.child_blocks(op).collect();
    let is_inside = |value: Value| {
        let block = match module.source(value) {
            Source::Result(producer, _) => module.parent_block(producer),
            Source::Argument(block, _) => Some(block),
            Source::Placeholder => None,
        };
        let owner = block.and_then(|block| module.block_owner(block));
        std::iter::successors(owner, |&owner| module.parent_op(owner)).any(|owner| owner == op)
    };
    while let Some(block) = pending.pop() {
        for inner in module.ops(block) {
            inputs
                .extend(module.operands(inner).iter().copied().filter(|&value| !is_inside(value)));
            pending.extend(module.child_blocks(inner));
        }
    }
    inputs
}

/// `values` in order, each once.
pub(super) fn distinct(values: impl IntoIterator<Item = Value>) -> Values {
    let mut seen = FxHashSet::default();
    values.into_iter().filter(|&value| seen.insert(value)).collect()
}

/// Makes a `T` that is in no block yet.
pub(super) fn detached<T: Declared>(
    module: &mut Module,
    operands: &[Value],
    results: &[tenfold_ir::Type],
    location: &Location,
) -> Op {
    module.create_op(T::def().into(), operands, results, Attributes::new(), &[], location.clone())
}

/// Makes an island at `position` that holds `ops` and yields `outputs`.
pub(super) fn island(
    module: &mut Module,
    ops: &[Op],
    outputs: &[Value],
    controls: &[Value],
    location: &Location,
    position: Position,
) -> Op {
    let (region, block) = module.create_body(&[]);
    let mut types: Types = module.types(outputs);
    types.push(control_type().clone());
    let (name, attributes) = (Island::def().into(), Attributes::new());
    let island = module.create_op(name, controls, &types, attributes, &[region], location.clone());
    module.insert(island, position);
    let end = detached::<Yield>(module, outputs, &[], location);
    ops.iter().chain([&end]).for_each(|&op| module.insert(op, Position::End(block)));
    island
}

/// Puts `op` into an island of its own at `position`, whose outputs its users then take.
pub(crate) fn island_around(
    module: &mut Module,
    op: Op,
    controls: &[Value],
    position: Position,
) -> Op {
    let (results, location) = (Values::from(module.results(op)), module.location(op).clone());
    let island = island(module, &[op], &results, controls, &location, position);
    for (index, &result) in results.iter().enumerate() {
        module.replace_uses(result, module.results(island)[index]);
    }
    module.set_operands(body(module, island).1, &results);
    island
}

/// An island before `node` that only waits for `controls`.
pub(super) fn barrier(module: &mut Module, controls: &[Value], node: Op) -> Op {
    let op = detached::<NoOp>(module, &[], &[], &module.location(node).clone());
    island_around(module, op, controls, Position::Before(node))
}

/// An island before `node` that gives `value` after `controls`.
pub(super) fn identity(module: &mut Module, value: Value, controls: &[Value], node: Op) -> Op {
    let (ty, location) = (module.ty(value).clone(), module.location(node).clone());
    let op = detached::<Identity>(module, &[value], &[ty], &location);
    island_around(module, op, controls, Position::Before(node))
}
