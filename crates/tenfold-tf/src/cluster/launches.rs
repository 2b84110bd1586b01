//! Changes how a device is spelled: as an op's attribute, as a launch around it, or on a call.
//!
//! Attribute:  %y = "tf.Neg"(%x) {device = "GPU:0"}
//!
//! Launch:     %y = "tf_device.launch"() ({ "tf.Neg"(%x) ... }) {device = "GPU:0"}

use tenfold_ir::{
    Attributes, Declared, Module, Name, Op, Position, Result, Symbol, Type, Values, error,
};

use super::partition::has_own_effect;
use super::reach::Reach;
use super::regions::{all_ops, every, make, text, unwrap, wrap};
use crate::device::ops::{Cluster, Launch, LaunchFunc};
use crate::ops::{PartitionedCall, StatefulPartitionedCall};

fn is_tensorflow(module: &Module, op: Op) -> bool {
    module.name(op).starts_with("tf.")
}

pub(super) fn attributes_to_launches(module: &mut Module) {
    for op in all_ops(module) {
        let is_inner = module.next_op(op).is_some() && is_tensorflow(module, op);
        if let Some(device) = text(module, op, "device").filter(|_| is_inner) {
            module.attributes_mut(op).remove("device");
            wrap::<Launch>(module, &[op], Attributes::new().with("device", device), op);
        }
    }
}

pub(super) fn launches_to_attributes(module: &mut Module) -> Result<()> {
    for launch in every::<Launch>(module) {
        let device: Name = module.attributes(launch).require("device")?;
        for op in module.walk(launch) {
            match text(module, op, "device") {
                _ if !is_tensorflow(module, op) => {}
                Some(own) if own != device => {
                    let name = module.name(op);
                    let error = error!("tf_device.launch on '{device}' holds a {name} on '{own}'");
                    return Err(error.at(module.location(launch)));
                }
                _ => module.attributes_mut(op).set("device", device.clone()),
            }
        }
        unwrap(module, launch)?;
    }
    Ok(())
}

pub(super) fn inline_clusters(module: &mut Module) -> Result<()> {
    every::<Cluster>(module).into_iter().try_for_each(|op| unwrap(module, op))
}

pub(super) fn launch_funcs_to_calls(module: &mut Module) -> Result<()> {
    to_calls(module, &every::<LaunchFunc>(module))
}

/// Replaces ops that each name one function with calls. A call without effects may be removed, so
/// a function that has some gets a `tf.StatefulPartitionedCall`.
pub(super) fn to_calls(module: &mut Module, ops: &[Op]) -> Result<()> {
    let effects = Reach::new(module, |op| has_own_effect(module, op));
    for &op in ops {
        let named = |name| module.attributes(op).value::<Symbol>(name);
        let mut attributes = Attributes::new()
            .with("f", named("func").or_else(|| named("callee")))
            .with("device", module.attributes(op).value::<Name>("device"));
        for name in ["config", "config_proto", "executor_type"] {
            attributes.set(name, Name::default());
        }
        let def = match effects.is_named_by(module, op) {
            true => StatefulPartitionedCall::def(),
            false => PartitionedCall::def(),
        };
        let operands = Values::from(module.operands(op));
        let types: Vec<Type> = module.types(module.results(op));
        let at = (Position::Before(op), &module.location(op).clone());
        let call = make(module, def, &operands, &types, attributes, at);
        module.replace_op(op, &Values::from(module.results(call)));
        tenfold_ir::verify_op(module, call)?;
    }
    Ok(())
}
