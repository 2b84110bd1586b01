//! Moves ops into the region of a new op, and out of one.

use rustc_hash::FxHashSet;
use tenfold_ir::{
    Attributes, Block, Context, Declared, Location, Module, Name, Op, OpName, Position, Result,
    Source, Type, Value, Values, error, func,
};

use crate::device::ops::Return;
use crate::ops::Identity;

/// Every op in the module's functions, each before its contents.
pub(super) fn all_ops(module: &Module) -> Vec<Op> {
    func::all(module).flat_map(|function| module.walk(function.0).split_off(1)).collect()
}

/// Every `T` in the module's functions, each before those that hold it.
pub(super) fn every<T: Declared>(module: &Module) -> Vec<Op> {
    all_ops(module).into_iter().rev().filter(|&op| module.is::<T>(op)).collect()
}

/// The first block of a verified op that has a region, and its terminator.
pub(super) fn body(module: &Module, op: Op) -> (Block, Op) {
    let block = module.child_blocks(op).next().expect("a verified region has a block");
    (block, module.last_op(block).expect("a verified block has a terminator"))
}

/// The ops of `block`, without the last.
pub(super) fn contents(module: &Module, block: Block) -> Vec<Op> {
    module.ops(block).filter(|&op| module.next_op(op).is_some()).collect()
}

/// `op` and the ops around it, from the inside out.
pub(super) fn ancestors(module: &Module, op: Op) -> impl Iterator<Item = Op> + '_ {
    std::iter::successors(Some(op), |&inner| module.parent_op(inner))
}

pub(super) fn is_defined_in(module: &Module, value: Value, op: Op) -> bool {
    let owner = match module.source(value) {
        Source::Result(producer, _) => module.parent_op(producer),
        Source::Argument(block, _) => module.block_owner(block),
        Source::Placeholder => None,
    };
    owner.is_some_and(|owner| ancestors(module, owner).any(|outer| outer == op))
}

/// What `op` and its contents use from outside it, in order of first use.
pub(super) fn inputs(module: &Module, op: Op) -> Vec<Value> {
    let mut seen = FxHashSet::default();
    let used = module.walk(op).into_iter().flat_map(|inner| module.operands(inner)).copied();
    used.filter(|&value| seen.insert(value) && !is_defined_in(module, value, op)).collect()
}

/// A string attribute that is not empty.
pub(super) fn text(module: &Module, op: Op, name: &str) -> Option<Name> {
    module.attributes(op).value::<Name>(name).filter(|text| !text.is_empty())
}

/// Makes an op without regions at `position`.
pub(super) fn make(
    module: &mut Module,
    name: impl Into<OpName>,
    operands: &[Value],
    types: &[Type],
    attributes: Attributes,
    (position, location): (Position, &Location),
) -> Op {
    let op = module.create_op(name.into(), operands, types, attributes, &[], location.clone());
    module.insert(op, position);
    op
}

/// Moves `ops` into a new `T` before `place`. Its results are what other ops use of them.
pub(super) fn wrap<T: Declared>(
    module: &mut Module,
    ops: &[Op],
    attributes: Attributes,
    place: Op,
) -> Op {
    let (region, block) = module.create_body(&[]);
    let location = module.location(place).clone();
    let wrapper =
        module.create_op(T::def().into(), &[], &[], attributes, &[region], location.clone());
    module.insert(wrapper, Position::Before(place));
    ops.iter().for_each(|&op| module.insert(op, Position::End(block)));
    let mut returned = Vec::new();
    for value in Vec::from_iter(ops.iter().flat_map(|&op| module.results(op)).copied()) {
        let mut uses = module.uses(value).to_vec();
        uses.retain(|user| !ancestors(module, user.op).any(|outer| outer == wrapper));
        if !uses.is_empty() {
            let result = module.add_result(wrapper, module.ty(value).clone());
            uses.iter().for_each(|user| module.set_operand(user.op, user.operand as usize, result));
            returned.push(value);
        }
    }
    let end = (Position::End(block), &location);
    make(module, Return::def(), &returned, &[], Attributes::new(), end);
    wrapper
}

/// Makes what a cluster or launch returns have the types of its results.
pub(super) fn fit_results(module: &mut Module, op: Op) -> Result<()> {
    let (block, end) = body(module, op);
    if !module.arguments(block).is_empty() {
        let error =
            error!("{} gives its region no arguments, but that takes some", module.name(op));
        return Err(error.at(module.location(op)));
    }
    let returned = fitted(module, op, &Values::from(module.operands(end)), end)?;
    module.set_operands(end, &returned);
    Ok(())
}

/// Replaces a cluster or launch with its contents.
pub(super) fn unwrap(module: &mut Module, op: Op) -> Result<()> {
    fit_results(module, op)?;
    let (block, end) = body(module, op);
    contents(module, block).into_iter().for_each(|it| module.insert(it, Position::Before(op)));
    module.replace_op(op, &Values::from(module.operands(end)));
    Ok(())
}

/// Replaces `op` with `values`, which must be able to stand for its results.
pub(super) fn replace(module: &mut Module, op: Op, values: &[Value]) -> Result<()> {
    let values = fitted(module, op, values, op)?;
    module.replace_op(op, &values);
    Ok(())
}

/// `values` with the types of the results of `op`, for use at `place`.
pub(super) fn fitted(module: &mut Module, op: Op, values: &[Value], place: Op) -> Result<Values> {
    let (name, location) = (Name::new(module.name(op)), module.location(op).clone());
    let types: Vec<Type> = module.types(module.results(op));
    if types.len() != values.len() {
        let error =
            error!("{name} has {} results, but {} values for them", types.len(), values.len());
        return Err(error.at(&location));
    }
    let each = values.iter().zip(&types).map(|(&value, ty)| retyped(module, value, ty, place));
    each.collect::<Result<_>>().map_err(|error| error.about(name)).at(&location)
}

/// `value` as a `ty`, for use at `place`.
pub(crate) fn retyped(module: &mut Module, value: Value, ty: &Type, place: Op) -> Result<Value> {
    let found = module.ty(value);
    if found == ty {
        return Ok(value);
    } else if !ty.is_tensor() || !found.is_compatible(ty) {
        return Err(error!("needs a {ty}, but got a {found}"));
    }
    let at = (Position::Before(place), &module.location(place).clone());
    let types = std::slice::from_ref(ty);
    let identity = make(module, Identity::def(), &[value], types, Attributes::new(), at);
    Ok(module.results(identity)[0])
}

/// The attributes of `op`, with those that an unknown op was given as properties.
pub(super) fn all_attributes(module: &Module, op: Op) -> Attributes {
    let properties = match module.op_name(op) {
        OpName::Unknown { properties: Some(properties), .. } => properties.to::<Attributes>(),
        _ => None,
    };
    let entries = properties.iter().flat_map(Attributes::iter).chain(module.attributes(op).iter());
    entries.map(|(name, value)| (name.clone(), value.clone())).collect()
}
