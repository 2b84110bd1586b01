//! The verifiers. Messages read on from the op's name.

use tenfold_ir::{Block, DType, Module, Op, Result, Type, TypeKind, Value, bail, ensure, error};

use super::nodes::{is_control, split_controls};
use super::ops::{Fetch, Graph, Island, Sink, Source, Yield, token_type};

pub(super) fn graph(module: &Module, op: Op) -> Result<()> {
    let block = body(module, op)?;
    for node in module.ops(block) {
        if !module.name(node).starts_with("tf_executor.") || module.is::<Graph>(node) {
            let error = error!("cannot hold {} outside an island", module.name(node));
            return Err(error.at(module.location(node)));
        }
    }
    let fetch = terminator(module, block, Module::is::<Fetch>, "tf_executor.fetch")?;
    let (found, expected): (Vec<Type>, Vec<Type>) =
        (module.types(split_controls(module, fetch).0), module.types(module.results(op)));
    let agree = |(found, expected): (&Type, &Type)| {
        found.dereferenced().is_compatible(&expected.dereferenced())
    };
    if found.len() != expected.len() || !found.iter().zip(&expected).all(agree) {
        let error = error!("has the results {expected:?}, but fetches {found:?}");
        return Err(error.at(module.location(fetch)));
    }
    Ok(())
}

pub(super) fn fetch(module: &Module, op: Op) -> Result<()> {
    in_graph(module, op)?;
    controls_from(module, op, split_controls(module, op).0.len())
}

pub(super) fn island(module: &Module, op: Op) -> Result<()> {
    let outputs = node(module, op, 0)?;
    let end = terminator(module, body(module, op)?, Module::is::<Yield>, "tf_executor.yield")?;
    let (found, expected): (Vec<Type>, Vec<Type>) =
        (module.types(module.operands(end)), module.types(outputs));
    let error = if found != expected {
        error!("has the outputs {expected:?}, but yields {found:?}")
    } else if outputs.iter().any(|&output| is_control(module, output)) {
        error!("yields a control token where data belongs")
    } else {
        return Ok(());
    };
    Err(error.at(module.location(end)))
}

pub(super) fn yielded(module: &Module, op: Op) -> Result<()> {
    let parent = module.parent_op(op).filter(|&parent| module.is::<Island>(parent));
    ensure!(parent.is_some(), "must be directly inside a tf_executor.island");
    Ok(())
}

pub(super) fn switch(module: &Module, op: Op) -> Result<()> {
    let outputs = node(module, op, 2)?;
    let data = module.ty(module.operands(op)[0]);
    outputs.iter().try_for_each(|&output| flows(data, &module.ty(output).dereferenced()))
}

pub(super) fn switch_n(module: &Module, op: Op) -> Result<()> {
    let (found, expected) =
        (node(module, op, 2)?.len(), module.attributes(op).require("num_outs")?);
    ensure!(found == expected, "has {found} outputs, but 'num_outs' is {expected}");
    let index = module.ty(module.operands(op)[1]);
    ensure!(
        index.dereferenced().dtype() == Some(DType::I32),
        "needs an i32 index, but got {index}"
    );
    let data = module.ty(module.operands(op)[0]);
    module.results(op)[..found].iter().try_for_each(|&output| flows(data, module.ty(output)))
}

pub(super) fn merge(module: &Module, op: Op) -> Result<()> {
    let inputs = split_controls(module, op).0;
    ensure!(!inputs.is_empty(), "needs at least one input that is data");
    let outputs = node(module, op, inputs.len())?;
    let index = module.ty(outputs[1]);
    let is_index = index.is_tensor() && index.dtype() == Some(DType::I32);
    ensure!(is_index, "needs its second result to be a tensor of i32, but got {index}");
    inputs.iter().try_for_each(|&input| flows(module.ty(input), module.ty(outputs[0])))
}

pub(super) fn enter_or_exit(module: &Module, op: Op) -> Result<()> {
    ensure!(
        !is_control(module, node(module, op, 1)?[0]),
        "gives a control token where data belongs"
    );
    Ok(())
}

pub(super) fn source(module: &Module, op: Op) -> Result<()> {
    let token = node(module, op, 0)?[1];
    ensure!(!is_control(module, module.results(op)[0]), "gives a control token where data belongs");
    ensure!(module.ty(token) == token_type(), "needs a token as its second result");
    let uses = module.uses(token);
    ensure!(uses.len() == 1, "needs one use of its token, but has {}", uses.len());
    let user = uses[0].op;
    ensure!(module.is::<Sink>(user), "needs a sink for its token, but got {}", module.name(user));
    Ok(())
}

pub(super) fn sink(module: &Module, op: Op) -> Result<()> {
    in_graph(module, op)?;
    controls_from(module, op, 2)?;
    let (token, input) = (module.operands(op)[0], module.ty(module.operands(op)[1]));
    let source = module.defining_op(token).filter(|&source| module.is::<Source>(source));
    let Some(source) = source.filter(|_| module.ty(token) == token_type()) else {
        bail!("needs the token of a tf_executor.NextIteration.Source")
    };
    let output = module.ty(module.results(source)[0]);
    ensure!(input == output, "is given {input}, but its source gives {output}");
    Ok(())
}

pub(super) fn loop_cond(module: &Module, op: Op) -> Result<()> {
    let output = module.ty(node(module, op, 1)?[0]);
    let is_bool = output.is_tensor() && output.dtype() == Some(DType::Bool);
    ensure!(is_bool, "must give a tensor of booleans, but gives {output}");
    Ok(())
}

pub(super) fn control_trigger(module: &Module, op: Op) -> Result<()> {
    node(module, op, 0).map(drop)
}

/// Checks what all nodes share, and gives the results before the control token.
fn node(module: &Module, op: Op, data_operands: usize) -> Result<&[Value]> {
    in_graph(module, op)?;
    controls_from(module, op, data_operands)?;
    match module.results(op).split_last() {
        Some((&control, outputs)) if is_control(module, control) => Ok(outputs),
        _ => bail!("needs a control token as its last result"),
    }
}

fn in_graph(module: &Module, op: Op) -> Result<()> {
    let parent = module.parent_op(op).filter(|&parent| module.is::<Graph>(parent));
    ensure!(parent.is_some(), "must be directly inside a tf_executor.graph");
    Ok(())
}

fn controls_from(module: &Module, op: Op, first: usize) -> Result<()> {
    for (index, &operand) in module.operands(op).iter().enumerate() {
        match (index >= first, is_control(module, operand)) {
            (true, false) => {
                bail!("needs a control token as operand #{index}, but got {}", module.ty(operand))
            }
            (false, true) => bail!("has a control token as operand #{index}, where data belongs"),
            _ => {}
        }
    }
    Ok(())
}

fn body(module: &Module, op: Op) -> Result<Block> {
    let block = module.child_blocks(op).next().ok_or_else(|| error!("needs a body"))?;
    ensure!(module.arguments(block).is_empty(), "needs a body with no arguments");
    Ok(block)
}

fn terminator(
    module: &Module,
    block: Block,
    is: fn(&Module, Op) -> bool,
    name: &str,
) -> Result<Op> {
    match module.last_op(block) {
        Some(last) if is(module, last) => Ok(last),
        Some(last) => {
            let error = error!("must end in {name}, but ends in {}", module.name(last));
            Err(error.at(module.location(last)))
        }
        None => bail!("must end in {name}"),
    }
}

/// Checks that `input` can be passed on as `output`. A reference may become a value on the way.
fn flows(input: &Type, output: &Type) -> Result<()> {
    let (from, to) = (input.dereferenced(), output.dereferenced());
    let same_elements = match (from.element().kind(), to.element().kind()) {
        (TypeKind::Resource(_), TypeKind::Resource(_)) => true,
        (TypeKind::Variant(_), TypeKind::Variant(_)) => true,
        (from, to) => from == to,
    };
    let fits = from.is_tensor()
        && to.is_tensor()
        && same_elements
        && from.shape().broadcast(to.shape()).is_ok()
        && (input.is_reference() || !output.is_reference());
    ensure!(fits, "cannot pass {input} on as {output}");
    Ok(())
}
