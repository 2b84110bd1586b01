//! Finds the global tensors that never change, and makes constants of them.
//!
//! Before:  func @f(%v {tf_saved_model.bound_input = @weights}) { "tf.ReadVariableOp"(%v) ...
//!
//! After:   func @f() { "tf.Const"() ...

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{List, Module, Op, Result, SymbolTable, Type, TypeKind, error};

use super::GlobalTensor;
use super::attributes::{exported_names, ports};
use super::bind::{bind, bound_to};
use crate::passes::freeze_variables;
use crate::state::{Effects, Resource};

const IS_MUTABLE: &str = "is_mutable";

fn globals(module: &Module) -> Vec<Op> {
    module.ops(module.body()).filter(|&op| module.is::<GlobalTensor>(op)).collect()
}

/// Removes unused bound arguments. A global tensor that is not exported goes if nothing uses it,
/// and becomes immutable if nothing can write it.
pub fn optimize_global_tensors(module: &mut Module) {
    let symbols = SymbolTable::new(module, module.root());
    let functions: Vec<Function> = func::all(module).collect();
    functions.iter().for_each(|&function| remove_unused_arguments(module, &symbols, function));
    let effects = Effects::new(module);
    let (mut used, mut written) = (FxHashSet::default(), FxHashSet::default());
    for function in functions {
        let effect = effects.of(module, function.0);
        let is_handle = |ty: &Type| matches!(ty.element().kind(), TypeKind::Resource(_));
        let writes_any = effect.writes_any
            || function.body(module).is_none()
            || function.result_types(module).iter().any(is_handle);
        for (index, port) in ports(module, function)[0].iter().enumerate() {
            used.extend(bound_to(&symbols, port));
            if writes_any || effect.writes.contains(&Resource::Argument(index)) {
                written.extend(bound_to(&symbols, port));
            }
        }
    }
    for op in globals(module) {
        let is_static = module.view::<GlobalTensor>(op).is_some_and(|it| it.ty.shape().is_static());
        if !exported_names(module, op).is_empty() {
            continue;
        } else if !used.contains(&op) {
            module.erase(op);
        } else if is_static && !written.contains(&op) {
            module.attributes_mut(op).remove(IS_MUTABLE);
        }
    }
}

fn remove_unused_arguments(module: &mut Module, symbols: &SymbolTable, function: Function) {
    let Some(body) = function.body(module) else { return };
    let [arguments, _] = ports(module, function);
    let is_kept: Vec<bool> = (module.arguments(body).iter().zip(&arguments))
        .map(|(&value, port)| bound_to(symbols, port).is_none() || !module.uses(value).is_empty())
        .collect();
    if is_kept.contains(&false) {
        module.retain_arguments(body, |index| is_kept.get(index) != Some(&false));
        let kept = arguments.into_iter().zip(is_kept).filter(|&(_, is_kept)| is_kept);
        let kept: Vec<_> = kept.map(|(port, _)| port).collect();
        module.attributes_mut(function.0).set("arg_attrs", List(kept));
        function.update_type(module);
    }
}

/// Replaces the immutable global tensors with constants. A mutable one is an error, unless
/// `allows_mutable`.
pub fn freeze_global_tensors(module: &mut Module, allows_mutable: bool) -> Result<()> {
    let (mutable, frozen): (Vec<Op>, Vec<Op>) = globals(module)
        .into_iter()
        .partition(|&op| module.attributes(op).get(IS_MUTABLE).is_some());
    if let Some(&op) = mutable.first().filter(|_| !allows_mutable) {
        let name = module.symbol_name(op).unwrap_or_default();
        return Err(error!("@{name} is mutable, so it cannot become a constant")
            .help("run tf-saved-model-optimize-global-tensors first, or set allow-mutable-tensors")
            .at(module.location(op)));
    } else if frozen.is_empty() {
        return Ok(());
    }
    let (symbols, chosen) =
        (SymbolTable::new(module, module.root()), frozen.iter().copied().collect());
    for function in func::all(module).collect::<Vec<_>>() {
        bind(module, &symbols, function, &chosen)?;
    }
    frozen.into_iter().for_each(|op| module.erase(op));
    freeze_variables(module)
}
