//! Which resources a handle can stand for, and what each op does to them.

mod aliases;
mod effects;

pub use aliases::{Aliases, Resource};
pub use effects::{Effect, Effects};
use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Module, Name, Op, Source, SymbolTable, Type, TypeKind, Value};

pub(super) fn is_handle(ty: &Type) -> bool {
    matches!(ty.element().kind(), TypeKind::Resource(_))
}

/// TensorFlow gives this name to a variable that is shared with nothing.
pub(super) const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// The container and the name of a `tf.VarHandleOp`, unless its variable is its own.
pub(super) fn variable_name(module: &Module, op: Op) -> Option<(Name, Name)> {
    let text = |name| module.attributes(op).value::<Name>(name).unwrap_or_default();
    let name = text("shared_name");
    (!name.is_empty() && name != ANONYMOUS).then(|| (text("container"), name))
}

/// The operand that `value` is, if an op of the kind of `tf.Identity` gives it.
pub(super) fn passed_on_by(module: &Module, value: Value) -> Option<Value> {
    let Source::Result(op, index) = module.source(value) else { return None };
    let passes_on = match module.name(op) {
        "tf.Identity" | "tf.IdentityN" | "tf.StopGradient" | "tf.PreventGradient"
        | "tf.Snapshot" => true,
        "tf.Cast" => module.ty(value).dtype().is_none(),
        _ => false,
    };
    let source = module.operands(op).get(index).copied().filter(|_| passes_on)?;
    module.ty(source).element().is_compatible(module.ty(value).element()).then_some(source)
}

/// The functions, each after those that it refers to, except where they form a cycle.
pub(crate) fn callees_first(module: &Module, symbols: &SymbolTable) -> Vec<Function> {
    let mut pending: Vec<(Function, bool)> = func::all(module).map(|each| (each, false)).collect();
    let (mut seen, mut order) = (FxHashSet::default(), Vec::new());
    while let Some((function, is_ready)) = pending.pop() {
        if is_ready {
            order.push(function);
        } else if seen.insert(function) {
            pending.push((function, true));
            let names =
                module.walk(function.0).into_iter().flat_map(|op| module.referenced_symbols(op));
            let callees = names.filter_map(|name| Function::resolve(module, symbols, &name).ok());
            pending.extend(callees.map(|callee| (callee, false)));
        }
    }
    order
}
