//! Verifies the dialect's attributes on modules, functions, arguments and results.

use rustc_hash::FxHashSet;
use tenfold_ir::builtin::ModuleOp;
use tenfold_ir::func::{FuncOp, Function};
use tenfold_ir::{
    Attribute, Attributes, Context, DType, List, Module, Name, Op, Result, Symbol, SymbolTable,
    Type, TypeKind, bail, ensure, error,
};

use super::{Asset, GlobalTensor, SessionInitializer};

const PREFIX: &str = "tf_saved_model.";
const SEMANTICS: &str = "tf_saved_model.semantics";
const UNDER_CONSTRUCTION: &str = "tf_saved_model.under_construction";
const EXPORTED_NAMES: &str = "tf_saved_model.exported_names";
pub(super) const INDEX_PATH: &str = "tf_saved_model.index_path";
pub(super) const BOUND_INPUT: &str = "tf_saved_model.bound_input";
pub(super) const INITIALIZER_TYPE: &str = "tf_saved_model.initializer_type";

pub(super) fn exported_names(module: &Module, op: Op) -> Vec<Name> {
    module.attributes(op).value::<List<Name>>(EXPORTED_NAMES).unwrap_or_default().0
}

pub(super) fn verify(module: &Module) -> Result<()> {
    for scope in module.scopes() {
        let symbols = SymbolTable::new(module, scope);
        let members: Vec<Op> =
            module.child_blocks(scope).flat_map(|block| module.ops(block)).collect();
        if module.attributes(scope).get(SEMANTICS).is_some() {
            verify_model(module, &members, &symbols)?;
        }
        for &function in members.iter().filter(|&&op| module.is::<FuncOp>(op)) {
            verify_ports(module, Function(function), &symbols).at(module.location(function))?;
        }
    }
    module
        .walk(module.root())
        .into_iter()
        .try_for_each(|op| verify_own(module, op).at(module.location(op)))
}

fn verify_own(module: &Module, op: Op) -> Result<()> {
    for (name, value) in module.attributes(op).iter().filter(|(name, _)| name.starts_with(PREFIX)) {
        match name.as_str() {
            SEMANTICS => {
                ensure!(module.is::<ModuleOp>(op), "'{name}' belongs on a module");
            }
            UNDER_CONSTRUCTION => {}
            EXPORTED_NAMES => {
                let is_function = module.is::<FuncOp>(op);
                ensure!(
                    is_function || module.is::<GlobalTensor>(op),
                    "'{name}' belongs on a function or a global tensor"
                );
                ensure!(value.to::<List<Name>>().is_some(), "'{name}' must be a list of strings");
                let scope =
                    module.parent_op(op).and_then(|scope| module.attributes(scope).get(SEMANTICS));
                ensure!(scope.is_some(), "'{name}' needs a module with '{SEMANTICS}'");
                if is_function {
                    verify_exported(module, Function(op))?;
                }
            }
            INITIALIZER_TYPE => {
                ensure!(module.is::<FuncOp>(op), "'{name}' belongs on a function");
                let is_known = matches!(value.as_str(), Some("init_op" | "restore_op"));
                ensure!(
                    is_known,
                    "'{name}' must be \"init_op\" or \"restore_op\", but is {}",
                    value.describe()
                );
            }
            _ => bail!("there is no attribute '{name}'"),
        }
    }
    Ok(())
}

fn verify_model(module: &Module, members: &[Op], symbols: &SymbolTable) -> Result<()> {
    let (mut names, mut has_initializer) = (FxHashSet::default(), false);
    for &member in members {
        let exported = exported_names(module, member);
        let name = module.symbol_name(member).unwrap_or_default();
        let is_function = module.is::<FuncOp>(member);
        let error = if let Some(twice) = exported.iter().find(|&name| !names.insert(name.clone())) {
            error!("the name '{twice}' is exported twice")
        } else if is_function && exported.is_empty() == module.is_public(member) {
            error!("@{name} must be public if it is exported, and private if it is not")
        } else if is_function && exported.is_empty() && has_marked_ports(module, member) {
            error!("@{name} is not exported, so its arguments and results cannot be bound or named")
        } else if module.is::<SessionInitializer>(member)
            && std::mem::replace(&mut has_initializer, true)
        {
            error!("a model has only one tf_saved_model.session_initializer")
        } else {
            continue;
        };
        return Err(error.at(module.location(member)));
    }
    let users = members.iter().filter(|&&member| !module.is::<SessionInitializer>(member));
    for user in users.flat_map(|&member| module.walk(member)) {
        for name in module.referenced_symbols(user) {
            let target = symbols.get(&name).filter(|&target| module.is::<FuncOp>(target));
            if target.is_some_and(|target| !exported_names(module, target).is_empty()) {
                let error = error!("@{name} is exported, so nothing in the model may refer to it");
                return Err(error.at(module.location(user)));
            }
        }
    }
    Ok(())
}

/// The attributes of each argument, and of each result.
pub(super) fn ports(module: &Module, function: Function) -> [Vec<Attributes>; 2] {
    let counts = [function.argument_types(module).len(), function.result_types(module).len()];
    [0, 1].map(|side| {
        let list = module
            .attributes(function.0)
            .value::<List<Attributes>>(["arg_attrs", "res_attrs"][side]);
        list.map_or_else(|| vec![Attributes::new(); counts[side]], |list| list.0)
    })
}

fn has_marked_ports(module: &Module, function: Op) -> bool {
    let all = ports(module, Function(function)).concat();
    all.iter().any(|port| port.get(INDEX_PATH).or(port.get(BOUND_INPUT)).is_some())
}

fn verify_exported(module: &Module, function: Function) -> Result<()> {
    let [arguments, results] = ports(module, function);
    let scope = module.parent_op(function.0).unwrap_or(module.root());
    let may_repeat = module.attributes(scope).get(UNDER_CONSTRUCTION).is_some();
    let mut bound = FxHashSet::default();
    for (index, argument) in arguments.iter().enumerate() {
        if let Some(target) = argument.get(BOUND_INPUT) {
            ensure!(
                bound.insert(target.describe()) || may_repeat,
                "{} is bound to two arguments",
                target.describe()
            );
        } else if argument.get(INDEX_PATH).is_some() {
            ensure!(
                bound.is_empty(),
                "argument #{index} is an input, so it must come before the bound ones"
            );
        } else {
            let is_resource = argument.get("tf.resource_name").is_some();
            ensure!(
                is_resource,
                "argument #{index} of an exported function needs '{INDEX_PATH}' or '{BOUND_INPUT}'"
            );
        }
    }
    match results.iter().position(|result| result.get(INDEX_PATH).is_none()) {
        Some(index) => bail!("result #{index} of an exported function needs '{INDEX_PATH}'"),
        None => Ok(()),
    }
}

fn verify_ports(module: &Module, function: Function, symbols: &SymbolTable) -> Result<()> {
    let [arguments, results] = ports(module, function);
    let types =
        function.argument_types(module).into_iter().map(Some).chain(std::iter::repeat(None));
    for (port, argument_type) in arguments.iter().chain(&results).zip(types) {
        for (name, value) in port.iter().filter(|(name, _)| name.starts_with(PREFIX)) {
            match (name.as_str(), &argument_type) {
                (INDEX_PATH, _) => {
                    let is_step = |step: &Attribute| match step {
                        Attribute::Int(_, ty) => {
                            ty.storage().is_some_and(|dtype| dtype.bits() == 64)
                        }
                        other => matches!(other, Attribute::String(_)),
                    };
                    let is_path =
                        matches!(value, Attribute::Array(steps) if steps.iter().all(is_step));
                    ensure!(is_path, "'{name}' must be a list of strings and 64-bit integers");
                }
                (BOUND_INPUT, Some(found)) => {
                    let expected = bound_type(module, symbols, value)?;
                    ensure!(
                        *found == expected,
                        "the argument bound to {} must be a {expected}, but is a {found}",
                        value.describe()
                    );
                }
                _ => bail!("'{name}' does not belong on this argument or result"),
            }
        }
    }
    Ok(())
}

fn bound_type(module: &Module, symbols: &SymbolTable, target: &Attribute) -> Result<Type> {
    let op = target.to::<Symbol>().and_then(|symbol| symbols.get(&symbol.0));
    match op.and_then(|op| module.view::<GlobalTensor>(op)) {
        Some(global) => Ok(Type::ranked(&[], Type::new(TypeKind::Resource(vec![global.ty])))),
        None if op.is_some_and(|op| module.is::<Asset>(op)) => Ok(Type::ranked(&[], DType::String)),
        None => bail!(
            "'{BOUND_INPUT}' must name a global tensor or an asset, but is {}",
            target.describe()
        ),
    }
}
