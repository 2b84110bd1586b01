//! Replaces the ops of `tf_device` with plain ones that compute the same on one device. The
//! runtime then chooses its own clusters.

use rustc_hash::FxHashMap;
use tenfold_ir::{MAX_OPS, Module, Op, Position, Result, Value, ValueMap, Values, error, verify};

use super::launches::to_calls;
use super::outside::rejoin;
use super::regions::{all_ops, body, contents, every, replace, retyped, text, unwrap};
use crate::device::ops::{
    Cluster, ClusterFunc, Launch, LaunchFunc, ParallelExecute, Receive, RemoteRun, Replicate, Send,
};

/// Does nothing to a module that has no such op.
pub fn dissolve(module: &mut Module) -> Result<()> {
    let is_device = |op| module.def(op).is_some_and(|def| def.dialect() == "tf_device");
    if !all_ops(module).into_iter().any(is_device) {
        return Ok(());
    }
    every::<ParallelExecute>(module).into_iter().try_for_each(|op| rejoin(module, op))?;
    for op in all_ops(module).into_iter().rev() {
        if module.is::<Cluster>(op) || module.is::<Launch>(op) {
            unwrap(module, op)?;
        } else if module.is::<ParallelExecute>(op) {
            run_in_turn(module, op)?;
        } else if module.is::<Replicate>(op) {
            write_out_replicas(module, op)?;
        }
    }
    let calls = [every::<ClusterFunc>, every::<LaunchFunc>, every::<RemoteRun>];
    to_calls(module, &calls.map(|find| find(module)).concat())?;
    connect_channels(module)?;
    verify(module)
}

fn run_in_turn(module: &mut Module, op: Op) -> Result<()> {
    let mut results = Vec::new();
    for block in module.child_blocks(op).collect::<Vec<_>>() {
        contents(module, block).into_iter().for_each(|it| module.insert(it, Position::Before(op)));
        results.extend_from_slice(module.returned(block));
    }
    replace(module, op, &results)
}

fn write_out_replicas(module: &mut Module, op: Op) -> Result<()> {
    let Some(Replicate { n, segment_sizes, .. }) = module.view(op) else { return Ok(()) };
    let (n, location) = (n as usize, module.location(op).clone());
    if module.walk(op).len().saturating_mul(n).saturating_add(module.ops_created()) > MAX_OPS {
        return Err(error!("{n} replicas make more than {MAX_OPS} ops").at(&location));
    }
    let (block, end) = body(module, op);
    let operands = Values::from(module.operands(op));
    let (replicated, packed) = operands.split_at(segment_sizes[0]);
    let mut returned: Vec<Values> = Vec::new();
    for replica in 0..n {
        let given = replicated.iter().skip(replica).step_by(n).chain(packed);
        let mut map = ValueMap::default();
        for (&value, argument) in given.zip(module.arguments(block).to_vec()) {
            let ty = module.ty(argument).clone();
            map.insert(argument, retyped(module, value, &ty, op)?);
        }
        for inner in contents(module, block) {
            module.clone_op(inner, Position::Before(op), &mut map);
        }
        returned.push(map.get_all(module.operands(end)));
    }
    let count = module.results(op).len();
    let results: Vec<Value> = (0..count).map(|index| returned[index % n][index / n]).collect();
    replace(module, op, &results)
}

/// A value that is received in the block from which it was sent needs no channel.
fn connect_channels(module: &mut Module) -> Result<()> {
    let mut sent = FxHashMap::default();
    for op in all_ops(module) {
        let channel = (module.parent_block(op), text(module, op, "key"));
        if module.is::<Send>(op) {
            sent.insert(channel, op);
        } else if module.is::<Receive>(op)
            && let Some(send) = sent.remove(&channel)
        {
            replace(module, op, &Values::from(module.operands(send)))?;
            module.erase(send);
        }
    }
    Ok(())
}
