//! Passes the device of each resource on to the functions that are given it, as their arguments'
//! `tf.device`, and to the identities that it goes through. Two devices for one resource are an
//! error. A function is visited again only when one of its arguments has gained a device.

use rustc_hash::FxHashMap;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Module, Name, Op, Result, SymbolTable, Value, error};

use super::analysis::{Aliases, Resource, is_handle};
use super::control_flow::Flow;
use super::promote::{port_attributes, set_port_attributes};
use crate::ops;

const ARGUMENT_DEVICE: &str = "tf.device";

pub fn infer_resource_devices(module: &mut Module) -> Result<()> {
    let (symbols, aliases) = (SymbolTable::new(module, module.root()), Aliases::new(module));
    let mut known: FxHashMap<Function, Devices> = FxHashMap::default();
    let mut pending: Vec<Function> = func::all(module).collect();
    pending.reverse();
    while let Some(function) = pending.pop() {
        let devices = known.entry(function).or_default();
        annotate(module, &aliases, function, devices)?;
        let devices = devices.clone();
        for op in module.walk(function.0) {
            let Some((flow, callees)) = Flow::of_functional(module, op) else { continue };
            for callee in
                callees.iter().filter_map(|name| Function::resolve(module, &symbols, &name.0).ok())
            {
                let parameters = callee.body(module).map_or(&[][..], |body| module.arguments(body));
                let mut has_gained = false;
                for (&given, &parameter) in
                    module.operands(op)[flow.selectors()..].iter().zip(parameters)
                {
                    if let Some(device) = devices.of(&aliases, given) {
                        let theirs = known.entry(callee).or_default();
                        has_gained |= theirs.place(module, &aliases, parameter, device, op)?;
                    }
                }
                pending.extend(has_gained.then_some(callee));
            }
        }
    }
    Ok(())
}

/// Learns the devices that `function` states, and states those that are known.
fn annotate(
    module: &mut Module,
    aliases: &Aliases,
    function: Function,
    devices: &mut Devices,
) -> Result<()> {
    let Some(body) = function.body(module) else { return Ok(()) };
    let stated = |attributes: &tenfold_ir::Attributes, name| {
        attributes.value::<Name>(name).filter(|device| !device.is_empty())
    };
    let mut arguments = port_attributes(module, function, "arg_attrs");
    for (attributes, &argument) in arguments.iter_mut().zip(module.arguments(body)) {
        if let Some(device) = stated(attributes, ARGUMENT_DEVICE) {
            devices.place(module, aliases, argument, device, function.0)?;
        } else if let Some(device) = devices.of(aliases, argument) {
            attributes.set(ARGUMENT_DEVICE, device);
        }
    }
    set_port_attributes(module, function, "arg_attrs", arguments);
    for op in module.walk(function.0) {
        let Some(&result) = module.results(op).first() else { continue };
        match stated(module.attributes(op), "device") {
            Some(device) if module.is::<ops::VarHandleOp>(op) => {
                devices.place(module, aliases, result, device, op)?;
            }
            None if module.is::<ops::Identity>(op) => {
                if let Some(device) = devices.of(aliases, result) {
                    module.attributes_mut(op).set("device", device);
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The devices of one function's resources.
#[derive(Clone, Default)]
struct Devices(FxHashMap<Resource, Name>);

impl Devices {
    /// The device that all that `handle` can stand for is on.
    fn of(&self, aliases: &Aliases, handle: Value) -> Option<Name> {
        let mut devices = aliases.resources(handle)?.iter().map(|resource| self.0.get(resource));
        let first = devices.next()??;
        devices.all(|device| device == Some(first)).then(|| first.clone())
    }

    /// Tells whether this is news.
    fn place(
        &mut self,
        module: &Module,
        aliases: &Aliases,
        handle: Value,
        device: Name,
        op: Op,
    ) -> Result<bool> {
        let resources = aliases.resources(handle).filter(|_| is_handle(module.ty(handle)));
        let mut is_news = false;
        for resource in resources.unwrap_or_default() {
            match self.0.insert(resource.clone(), device.clone()) {
                Some(other) if other != device => {
                    let error = error!(
                        "{} puts a resource on '{device}', but it is on '{other}'",
                        module.name(op)
                    );
                    return Err(error
                        .at(module.location(op))
                        .help("a resource lives on one device"));
                }
                known => is_news |= known.is_none(),
            }
        }
        Ok(is_news)
    }
}
