//! Forms launches of the ops that have one device, and clusters of calls that ask to be compiled.
//!
//! Before:  %a = "tf.Neg"(%x) {device = "GPU:0"}
//!          %b = "tf.Abs"(%a) {device = "GPU:0"}
//!
//! After:   %b = "tf_device.launch"() ({ "tf.Neg"(%x) ... "tf.Abs"(...) ... }) {device = "GPU:0"}

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::{Attributes, Module, Name, Op, Result, SymbolTable, func};

use super::dependencies::Dependencies;
use super::grouping::{Candidate, groups};
use super::regions::{every, text, wrap};
use crate::device::ops::{Cluster, ClusterFunc, Launch};
use crate::executor::ops::Island;
use crate::ops::{PartitionedCall, StatefulPartitionedCall};
use crate::state::Effects;

/// The kind of device for which an op asks to be compiled.
pub(super) const DEVICE_TYPE: &str = "_xla_compile_device_type";
/// Lets the ops of a cluster that cannot be compiled run on the host.
pub(super) const SOFT_PLACEMENT: &str = "allow_soft_placement";

/// The functions and islands, in whose blocks clusters are formed.
pub(super) fn scopes(module: &Module) -> Vec<Op> {
    func::all(module).map(|function| function.0).chain(every::<Island>(module)).collect()
}

/// Moves the ops that name a device into as few launches as their order allows.
pub(super) fn form_launches(module: &mut Module) -> Result<()> {
    let effects = Effects::new(module);
    let blocks = scopes(module).into_iter().flat_map(|scope| module.child_blocks(scope));
    for block in blocks.collect::<Vec<_>>() {
        let Some(end) = module.last_op(block) else { continue };
        let dependencies = Dependencies::of_block(module, &effects, block);
        let found = groups(&dependencies, |op| {
            let is_placed = module.def(op).is_some_and(|def| def.dialect() == "tf_device");
            let key = text(module, op, "device").filter(|_| !is_placed)?;
            Some(Candidate { key, reads: false, writes: false })
        });
        let numbered = found.iter().enumerate();
        let numbers: FxHashMap<Op, usize> =
            numbered.flat_map(|(number, ops)| ops.iter().map(move |&op| (op, number))).collect();
        for (_, ops) in dependencies.gather(module, end, |_, op| numbers.get(&op).copied())? {
            let attributes = Attributes::new().with("device", text(module, ops[0], "device"));
            ops.iter().for_each(|&op| drop(module.attributes_mut(op).remove("device")));
            wrap::<Launch>(module, &ops, attributes, ops[0]);
        }
    }
    Ok(())
}

/// Puts each outermost call with `_xla_compile_device_type` into a cluster.
pub(super) fn cluster_compiled_calls(module: &mut Module) {
    let symbols = SymbolTable::new(module, module.root());
    let public = func::all(module).map(|function| function.0).filter(|&op| module.is_public(op));
    let mut pending: Vec<Op> = public.collect();
    let has_entry = |&op: &Op| module.attributes(op).get("tf.entry_function").is_some();
    if pending.iter().any(has_entry) {
        pending.retain(has_entry);
    }
    let (mut seen, mut calls) = (FxHashSet::from_iter(pending.clone()), Vec::new());
    while let Some(op) = pending.pop() {
        let is_call = module.is::<PartitionedCall>(op) || module.is::<StatefulPartitionedCall>(op);
        if is_call && module.attributes(op).get(DEVICE_TYPE).is_some() {
            calls.push(op);
        } else if !module.is::<Cluster>(op) && !module.is::<ClusterFunc>(op) {
            let callees = module.referenced_symbols(op).into_iter();
            let callees = callees.filter_map(|name| symbols.get(&name));
            pending.extend(callees.filter(|&callee| seen.insert(callee)));
            pending.extend(module.child_blocks(op).flat_map(|block| module.ops(block)));
        }
    }
    for call in calls {
        let attributes = Attributes::new()
            .with(DEVICE_TYPE, module.attributes(call).value::<Name>(DEVICE_TYPE))
            .with("device", text(module, call, "device"))
            .with(SOFT_PLACEMENT, true);
        wrap::<Cluster>(module, &[call], attributes, call);
    }
}
