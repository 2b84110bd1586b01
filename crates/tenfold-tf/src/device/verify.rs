//! What the ops demand. As in TensorFlow, a cluster's or a launch's results need not match what it
//! returns; the passes check that before they rely on it.

use tenfold_ir::func::Function;
use tenfold_ir::{
    Attribute, DType, List, Module, Name, Op, Result, Symbol, SymbolTable, Type, ensure, error,
};

use super::ops::{Replicate, Return};

pub(super) fn nothing(_: &Module, _: Op, _: &SymbolTable) -> Result<()> {
    Ok(())
}

pub(super) fn regions(module: &Module, op: Op, _: &SymbolTable) -> Result<()> {
    for last in module.child_blocks(op).filter_map(|block| module.last_op(block)) {
        let name = module.name(last);
        ensure!(module.is::<Return>(last), "must end in tf_device.return, but ends in {name}");
    }
    Ok(())
}

pub(super) fn cluster_func(module: &Module, op: Op, symbols: &SymbolTable) -> Result<()> {
    let Symbol(name) = module.attributes(op).require("func")?;
    Function::resolve(module, symbols, &name).map(drop)
}

pub(super) fn parallel_execute(module: &Module, op: Op, symbols: &SymbolTable) -> Result<()> {
    ensure!(!module.regions(op).is_empty(), "needs at least one region");
    regions(module, op, symbols)?;
    let returned = module.child_blocks(op).flat_map(|block| module.returned(block));
    let returned: Vec<&Type> = returned.map(|&value| module.ty(value)).collect();
    let results: Vec<Type> = module.types(module.results(op));
    ensure!(
        results.iter().eq(returned.iter().copied()),
        "has the results {results:?}, but its regions return {returned:?}"
    );
    Ok(())
}

pub(super) fn replicate(module: &Module, op: Op, symbols: &SymbolTable) -> Result<()> {
    regions(module, op, symbols)?;
    let replicate = module.view::<Replicate>(op).ok_or_else(|| error!("is not well formed"))?;
    let is_narrow = matches!(
        module.attributes(op).get("n"),
        Some(Attribute::Int(_, ty)) if ty.dtype() == Some(DType::I32)
    );
    ensure!(is_narrow && replicate.n >= 2, "needs 'n' to be an i32 of at least 2");
    let n = replicate.n as usize;
    for (alias, devices) in replicate.devices.iter().flat_map(|devices| devices.iter()) {
        let count = devices.to::<List<Name>>().map(|names| names.len());
        let found = devices.describe();
        ensure!(count == Some(n), "needs {n} names of devices for '{alias}', but got {found}");
    }

    let Replicate { inputs, segment_sizes, body, declared, .. } = replicate;
    let (replicated, packed) = match segment_sizes[..] {
        [replicated, packed] if replicated + packed == inputs.len() => (replicated, packed),
        _ => return Err(error!("has {} operands, but groups of {segment_sizes:?}", inputs.len())),
    };
    ensure!(replicated % n == 0, "needs {n} operands for each replicated input: {replicated}");
    let (expected, found) = (replicated / n + packed, body.arguments.len());
    ensure!(expected == found, "needs {expected} arguments in its region, but has {found}");
    let groups = inputs[..replicated].chunks(n).chain(inputs[replicated..].chunks(1));
    for (group, argument) in groups.zip(&body.arguments) {
        expect_alike("an operand", group.iter().map(|operand| &operand.ty), argument)?;
    }

    let (returned, results) = (body.results.len(), declared.len());
    ensure!(results == returned * n, "needs {} results, but has {results}", returned * n);
    let mut groups = declared.chunks(n).zip(&body.results);
    groups.try_for_each(|(group, returned)| expect_alike("a result", group.iter(), returned))
}

fn expect_alike<'a>(
    what: &str,
    mut types: impl Iterator<Item = &'a Type>,
    inside: &Type,
) -> Result<()> {
    match types.find(|ty| ty.element() != inside.element() || !ty.is_compatible(inside)) {
        Some(ty) => Err(error!("has {what} of type {ty}, where its region has {inside}")),
        None => Ok(()),
    }
}
