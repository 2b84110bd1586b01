//! Moves each run of host ops to the place at which the device waits for it. Nothing then needs to
//! run side by side, and the host's mirrored branches and loops are empty.

use rustc_hash::FxHashMap;
use tenfold_ir::passes::inline_call;
use tenfold_ir::{Context, Error, Module, Name, Op, OpKind, Position, Result, Values, error, func};

use super::{HOST_COMPUTE, PROGRAM_KEY, RECEIVE_AT_HOST, SEND_FROM_HOST, SEND_TO_HOST};
use crate::cluster::regions::{all_attributes, contents, replace};
use crate::device::ops::{ClusterFunc, Launch};
use crate::ops::{CaseRegion, IfRegion, WhileRegion};

/// Removes the channels between the regions of a `tf_device.parallel_execute`.
pub(in crate::cluster) fn rejoin(module: &mut Module, parallel: Op) -> Result<()> {
    let has_key = |op| module.walk(op).into_iter().any(|it| module.name(it) == PROGRAM_KEY);
    let members = module.child_blocks(parallel).flat_map(|block| contents(module, block));
    let (hosts, devices): (Vec<Op>, Vec<Op>) = members.partition(|&op| has_key(op));
    if hosts.is_empty() {
        return Ok(());
    }
    devices.into_iter().try_for_each(|op| inline_outlined(module, op))?;
    let ops = module.walk(parallel);
    let key = |module: &Module, op, name| all_attributes(module, op).value::<Name>(name);
    let is_end = |&&op: &&Op| [RECEIVE_AT_HOST, SEND_FROM_HOST].contains(&module.name(op));
    let mut ends: FxHashMap<(bool, Option<Name>), Op> = FxHashMap::default();
    for &op in ops.iter().filter(is_end) {
        ends.insert((module.name(op) == SEND_FROM_HOST, key(module, op, "key")), op);
    }
    for op in ops {
        if module.name(op) == SEND_TO_HOST {
            replace(module, op, &[])?;
        } else if module.name(op) == HOST_COMPUTE {
            let receive = ends.remove(&(false, key(module, op, "send_key")));
            let send = ends.remove(&(true, key(module, op, "recv_key")));
            let (receive, send) = receive.zip(send).ok_or_else(|| unmatched(module, op))?;
            splice(module, op, receive, send)?;
        }
    }
    for host in hosts {
        match module.walk(host).into_iter().find(|&op| !is_plumbing(module, op)) {
            Some(op) => return Err(unmatched(module, op)),
            None => replace(module, host, &[])?,
        }
    }
    Ok(())
}

/// Brings the device's ends of the channels into sight, if `op` is an outlined cluster.
fn inline_outlined(module: &mut Module, op: Op) -> Result<()> {
    let callee = module.view::<ClusterFunc>(op).and_then(|call| func::find(module, &call.func.0));
    let location = module.location(op).clone();
    match callee.filter(|callee| module.child_blocks(callee.0).count() == 1) {
        Some(callee) => inline_call(module, op, callee).map(drop).at(&location),
        None => Ok(()),
    }
}

/// Puts the ops between `receive` and `send` in the place of `compute`.
fn splice(module: &mut Module, compute: Op, receive: Op, send: Op) -> Result<()> {
    let following = std::iter::successors(module.next_op(receive), |&op| module.next_op(op));
    let run: Vec<Op> = following.take_while(|&op| op != send).collect();
    let is_apart = module.parent_block(compute).is_some()
        && !run.iter().any(|&op| module.walk(op).contains(&compute));
    if !is_apart || module.next_op(*run.last().unwrap_or(&receive)) != Some(send) {
        return Err(unmatched(module, compute));
    }
    for op in [receive].into_iter().chain(run) {
        module.insert(op, Position::Before(compute));
    }
    replace(module, receive, &Values::from(module.operands(compute)))?;
    let returned = module.operands(send).split_last().map_or(&[][..], |(_, returned)| returned);
    replace(module, compute, &Values::from(returned))?;
    replace(module, send, &[])
}

fn is_plumbing(module: &Module, op: Op) -> bool {
    let holds = [Module::is::<Launch>, Module::is::<IfRegion>, Module::is::<CaseRegion>];
    module.kind(op) == OpKind::Terminator
        || module.is::<WhileRegion>(op)
        || holds.iter().any(|is| is(module, op))
        || [PROGRAM_KEY, RECEIVE_AT_HOST].contains(&module.name(op))
}

fn unmatched(module: &Module, op: Op) -> Error {
    error!("{} cannot run on one device", module.name(op))
        .help(format!("host ops must lie between the receive and the send of a {HOST_COMPUTE}"))
        .at(module.location(op))
}
