//! Makes a program for one set of input shapes.
//!
//! Before:  func @main(%x: tensor<?xf32>) { %n = get_dimension_size %x; call @body(%n, %x) }
//!
//! After:   func @main(%x: tensor<8xf32>) { the ops of @body, with 8 for %n }

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::{eliminate_common_subexpressions, eliminate_dead_code};
use tenfold_ir::{Builder, Context, Module, Op, OpDef, Result, SymbolTable, Type, Value, Values};

use super::rebuild::{Goal, Rebuild, bind_types, is_annotation};
use crate::{custom_calls, ops};

/// A module whose one function, `main`, is `function` for arguments of these types. Calls and
/// composites are inlined, arithmetic on sizes is folded, dynamic ops become static, and shape
/// assertions are checked. Constants are shared with `module`, which must be verified.
pub fn specialize(module: &Module, function: Function, types: &[Type]) -> Result<Module> {
    specialize_keeping(module, function, types, |_| false)
}

/// Like [`specialize`], without decomposing the CHLO ops that `keeps` names.
pub(crate) fn specialize_keeping(
    module: &Module,
    function: Function,
    types: &[Type],
    keeps: fn(&'static OpDef) -> bool,
) -> Result<Module> {
    let types = bind_types(module, function, types).at(module.location(function.0))?;
    let b = Builder::new(Module::new());
    b.set_location(module.location(function.0).clone());
    func::build(&b, "main", &types, |arguments| {
        let mut rebuild = Rebuild::new(&b, module, function, Goal::Specialize);
        rebuild.keeps = keeps;
        let results = rebuild.inline(function, arguments);
        b.set_location(module.location(function.0).clone());
        results
    })?;
    let mut specialized = b.finish()?;
    eliminate_dead_code(&mut specialized);
    eliminate_common_subexpressions(&mut specialized);
    Ok(specialized)
}

/// Builds at the builder's position what [`specialize`] would, for these arguments. Constant ones
/// may serve as sizes.
pub fn inline_function(
    b: &Builder,
    module: &Module,
    function: Function,
    arguments: &[Value],
) -> Result<Values> {
    let location = b.location();
    let results = Rebuild::new(b, module, function, Goal::Specialize).inline(function, arguments);
    b.set_location(location);
    results
}

/// The ops that `function` can reach and that nothing here can run: unknown ones, and custom calls
/// to unknown targets.
pub fn unsupported_ops(module: &Module, function: Function) -> Vec<Op> {
    let symbols = SymbolTable::new(module, module.root());
    let (mut pending, mut seen) = (vec![function.0], FxHashSet::from_iter([function.0]));
    let mut unsupported = Vec::new();
    while let Some(function) = pending.pop() {
        for op in module.walk(function) {
            let is_supported = match module.def(op) {
                Some(_) if module.is::<ops::CustomCall>(op) => {
                    custom_calls::is_known(module.attributes(op))
                }
                Some(_) => true,
                None => is_annotation(module.name(op)),
            };
            unsupported.extend((!is_supported).then_some(op));
            let used = module.referenced_symbols(op);
            let used =
                used.iter().filter_map(|name| Function::resolve(module, &symbols, name).ok());
            pending.extend(used.map(|function| function.0).filter(|&op| seen.insert(op)));
        }
    }
    unsupported
}

/// The op's name, with the target of a custom call.
pub fn describe_op(module: &Module, op: Op) -> String {
    match module.attributes(op).get("call_target_name").and_then(|target| target.as_str()) {
        Some(target) => format!("{} @{target}", module.name(op)),
        None => module.name(op).into(),
    }
}
