//! Turns the variables of the entry functions into their arguments and results, which makes them
//! pure. An argument's `tf.aliasing_output` is the result that holds its new value, and
//! `tf.resource_name` names the variable of a `tf.VarHandleOp`.
//!
//! Before:  func @main() { %h = "tf.VarHandleOp"() {shared_name = "n"}
//!                         %old = "tf.ReadVariableOp"(%h) ... "tf.AssignVariableOp"(%h, %new) }
//!
//! After:   func @main(%old {tf.resource_name = "n", tf.aliasing_output = 0}) { ... return %new }

use tenfold_ir::func::Function;
use tenfold_ir::{Attributes, Block, List, Module, Name, Op, Result, Value, error};

use super::analysis::is_handle;
use super::control_flow::{Flow, entry_functions, forward_unchanged, restore_types, yield_also};
use super::lifting::{
    accessed, check_uses, gather_handles, merge_accesses, replace_read, variable_type,
};
use crate::ops::{self, derived::held};

pub(super) const RESOURCE_NAME: &str = "tf.resource_name";
pub(super) const ALIASING_OUTPUT: &str = "tf.aliasing_output";

/// Replaces each `tf.VarHandleOp` of the entry functions with a handle that is passed in.
pub fn promote_handles_to_arguments(module: &mut Module) -> Result<()> {
    for function in entry_functions(module) {
        promote_handles(module, function);
    }
    Ok(())
}

/// Replaces the variables of the entry functions with values that are passed in and out.
pub fn promote_resources_to_arguments(module: &mut Module) -> Result<()> {
    let has_handles = |op| module.is::<ops::VarHandleOp>(op) || accessed(module, op).is_some();
    if !super::has_op(module, has_handles) {
        return Ok(());
    }
    for function in entry_functions(module) {
        let Some(body) = function.body(module) else { continue };
        forward_unchanged(module, function)?;
        let given = module.arguments(body).len();
        promote_handles(module, function);
        expect_lifted(module, function, body)?;
        promote_values(module, function, body, given)?;
    }
    Ok(())
}

fn promote_handles(module: &mut Module, function: Function) {
    let Some(body) = function.body(module) else { return };
    gather_handles(module, function);
    let mut arguments = port_attributes(module, function, "arg_attrs");
    let handles: Vec<Op> =
        module.ops(body).filter(|&op| module.is::<ops::VarHandleOp>(op)).collect();
    for op in handles {
        let name = module.attributes(op).value::<Name>("shared_name").unwrap_or_default();
        arguments.push(Attributes::new().with(RESOURCE_NAME, name));
        let argument = module.add_argument(body, module.ty(module.results(op)[0]).clone());
        module.replace_op(op, &[argument]);
    }
    function.update_type(module);
    set_port_attributes(module, function, "arg_attrs", arguments);
}

fn expect_lifted(module: &Module, function: Function, body: Block) -> Result<()> {
    let handles = module.arguments(body).iter().filter(|&&value| is_handle(module.ty(value)));
    for user in handles.flat_map(|&handle| module.uses(handle)).map(|used| used.op) {
        let name = module.name(user);
        let error = if module.parent_block(user) != Some(body)
            || Flow::of_functional(module, user).is_some()
        {
            error!("{name} uses a variable inside control flow or a call")
                .help("run tf-resource-op-lifting-for-main-function first")
        } else if accessed(module, user).is_none() && !module.is::<ops::DisableCopyOnRead>(user) {
            error!("{name} uses a variable other than to read or assign it, which is not supported")
        } else {
            continue;
        };
        return Err(error.at(module.location(user)));
    }
    check_uses(module, function.0, &|_, _| true)
}

/// The arguments from `given` on were handles inside the function, and stay only if they are read.
fn promote_values(
    module: &mut Module,
    function: Function,
    body: Block,
    given: usize,
) -> Result<()> {
    let accesses = module.edit(|b| merge_accesses(b, body, &|_, _| true))?;
    let mut arguments = port_attributes(module, function, "arg_attrs");
    let mut results = port_attributes(module, function, "res_attrs");
    let mut result_types = function.result_types(module);
    let mut keep = vec![true; arguments.len()];
    let values: Vec<Value> = module.arguments(body).into();
    for (index, handle) in values.into_iter().enumerate() {
        if !is_handle(module.ty(handle)) {
            continue;
        }
        let access = accesses.get(&handle).copied().unwrap_or_default();
        keep[index] = index < given || access.read.is_some();
        if held(module.ty(handle)).is_none() && !accesses.contains_key(&handle) {
            continue;
        }
        let ty = variable_type(module, handle, access);
        module.set_type(handle, ty.clone());
        access.read.map_or(Ok(()), |read| replace_read(module, read, handle))?;
        if let (Some(write), Some(value)) = (access.write, access.written(module)) {
            arguments[index].set(ALIASING_OUTPUT, results.len());
            let name = arguments[index].value::<Name>(RESOURCE_NAME).filter(|_| !keep[index]);
            results.push(Attributes::new().with(RESOURCE_NAME, name));
            result_types.push(ty);
            yield_also(module, body, value);
            module.erase(write);
        }
    }
    module.retain_arguments(body, |index| keep[index]);
    let ty = tenfold_ir::Type::function(module.types(module.arguments(body)), result_types);
    module.attributes_mut(function.0).set("function_type", ty);
    let kept =
        arguments.into_iter().zip(keep).filter_map(|(attributes, keep)| keep.then_some(attributes));
    set_port_attributes(module, function, "arg_attrs", kept.collect());
    set_port_attributes(module, function, "res_attrs", results);
    restore_types(module, function);
    Ok(())
}

/// The attributes of each argument (`arg_attrs`) or result (`res_attrs`).
pub(crate) fn port_attributes(module: &Module, function: Function, ports: &str) -> Vec<Attributes> {
    let types = match ports {
        "arg_attrs" => function.argument_types(module),
        _ => function.result_types(module),
    };
    let mut each =
        module.attributes(function.0).value::<List<Attributes>>(ports).unwrap_or_default().0;
    each.resize(types.len(), Attributes::new());
    each
}

pub(crate) fn set_port_attributes(
    module: &mut Module,
    function: Function,
    ports: &str,
    each: Vec<Attributes>,
) {
    let has_any = each.iter().any(|attributes| !attributes.is_empty());
    module.attributes_mut(function.0).set(ports, has_any.then_some(List(each)));
}
