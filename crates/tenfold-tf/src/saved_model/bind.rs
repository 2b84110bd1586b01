//! Makes the exported functions of a model stand alone: each makes the handles and the paths that
//! were bound to its last arguments.
//!
//! Before:  func @f(%x, %v {tf_saved_model.bound_input = @weights})
//!
//! After:   func @f(%x) { %v = "tf.VarHandleOp"() {shared_name = "weights", _value = ...}

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attribute, Attributes, Declared, Elements, List, Module, Name, Op, Position, Result, Symbol,
    SymbolTable, Tensor, error,
};

use super::attributes::{BOUND_INPUT, INDEX_PATH, exported_names, ports};
use super::{Asset, GlobalTensor, SessionInitializer};
use crate::ops::{Const, VarHandleOp};

/// Removes the global tensors, the assets and the bound arguments. An initialiser is an error,
/// unless it does nothing.
pub fn bind_inputs(module: &mut Module) -> Result<()> {
    let symbols = SymbolTable::new(module, module.root());
    let members: Vec<Op> = module.ops(module.body()).collect();
    for &op in members.iter().filter(|&&op| module.is::<SessionInitializer>(op)).collect::<Vec<_>>()
    {
        for function in module.referenced_symbols(op).iter().filter_map(|name| symbols.get(name)) {
            if module.walk(function).into_iter().skip(1).any(|inner| module.has_effects(inner)) {
                let error = error!("an initialiser is not supported in MLIR");
                return Err(error.help("use the SavedModel itself").at(module.location(function)));
            }
            module.erase(function);
        }
        module.erase(op);
    }
    let all = members.iter().copied().collect();
    for function in func::all(module).collect::<Vec<_>>() {
        bind(module, &symbols, function, &all)?;
    }
    for op in members {
        if module.is::<GlobalTensor>(op) || module.is::<Asset>(op) {
            module.erase(op);
        }
    }
    Ok(())
}

/// Replaces the arguments that are bound to one of `chosen`.
pub(super) fn bind(
    module: &mut Module,
    symbols: &SymbolTable,
    function: Function,
    chosen: &FxHashSet<Op>,
) -> Result<()> {
    let [mut arguments, _] = ports(module, function);
    let target = |port: &Attributes| bound_to(symbols, port).filter(|op| chosen.contains(op));
    let targets: Vec<Option<Op>> = arguments.iter().map(target).collect();
    let body = function.body(module).filter(|_| targets.iter().any(Option::is_some));
    let Some((body, first)) = body.and_then(|body| Some((body, module.ops(body).next()?))) else {
        return Ok(());
    };
    for (argument, target) in module.arguments(body).to_vec().into_iter().zip(&targets) {
        let Some(target) = *target else { continue };
        let (def, attributes) =
            match (module.view::<GlobalTensor>(target), module.view::<Asset>(target)) {
                (
                    Some(GlobalTensor {
                        sym_name, value: Some(Attribute::Elements(value)), ..
                    }),
                    _,
                ) => {
                    let named = Attributes::new()
                        .with("container", Name::default())
                        .with("shared_name", sym_name);
                    (VarHandleOp::def(), named.with("_value", value))
                }
                (_, Some(asset)) => {
                    let path = Tensor::from_strings(&[], vec![asset.filename.as_bytes().into()])?;
                    (Const::def(), Attributes::new().with("value", Elements::from(path)))
                }
                _ => {
                    return Err(
                        error!("this global tensor has no value").at(module.location(target))
                    );
                }
            };
        let (ty, location) = (module.ty(argument).clone(), module.location(target).clone());
        let op = module.create_op(def.into(), &[], &[ty], attributes, &[], location);
        module.insert(op, Position::Before(first));
        module.replace_uses(argument, module.results(op)[0]);
    }
    module.retain_arguments(body, |index| targets[index].is_none());
    arguments.retain(|port| target(port).is_none());
    module.attributes_mut(function.0).set("arg_attrs", List(arguments));
    function.update_type(module);
    Ok(())
}

/// The global tensor or asset that an argument with these attributes stands for.
pub(super) fn bound_to(symbols: &SymbolTable, port: &Attributes) -> Option<Op> {
    symbols.get(&port.value::<Symbol>(BOUND_INPUT)?.0)
}

/// The name under which a function is exported, or else its own.
pub fn signature_name(module: &Module, function: Function) -> Name {
    exported_names(module, function.0)
        .into_iter()
        .next()
        .unwrap_or_else(|| function.name(module).into())
}

/// The keys of a function's inputs and of its outputs, where each is in a dictionary.
pub fn port_names(module: &Module, function: Function) -> [Option<Vec<Name>>; 2] {
    let key = |port: &Attributes| match &port.value::<List<Name>>(INDEX_PATH)?[..] {
        [key] => Some(key.clone()),
        _ => None,
    };
    ports(module, function).map(|side| side.iter().map(key).collect())
}
