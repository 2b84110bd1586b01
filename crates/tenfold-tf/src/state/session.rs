//! Ties the variables of an imported part of a graph to those that a session holds.

use rustc_hash::FxHashSet;
use tenfold_ir::passes::{canonicalize, inline_calls};
use tenfold_ir::{
    Elements, LocationKind, Module, Name, NewOp, Op, Position, Result, Tensor, Type, error,
};

use super::analysis::{ANONYMOUS, passed_on_by};
use super::variables::written_handles;
use crate::ops::{self, derived::held};
use crate::passes::{infer_shapes, propagate_constants, writes_variable};

/// What a session knows of its variables. The answers become a part of the program.
pub trait Holdings {
    /// The value of the variable `name`, if it is to be a constant.
    fn settled_value(&mut self, name: &Name) -> Option<Tensor>;

    fn has_value(&mut self, name: &Name) -> bool;
}

/// The name under which a session holds a variable. Nodes with one shared name share it.
pub(crate) fn session_name(container: &str, shared_name: &str, node: &str) -> Name {
    let name = if shared_name.is_empty() || shared_name == ANONYMOUS { node } else { shared_name };
    if container.is_empty() { name.into() } else { format!("{container} {name}").into() }
}

/// Gives each variable its name in the session, and its value if that is settled and the module does
/// not write it. Preparing the module makes arguments of the others.
pub fn bind_to_session(module: &mut Module, holdings: &mut dyn Holdings) -> Result<()> {
    if super::has_op(module, |op| module.def(op).is_none()) {
        return Ok(());
    }
    crate::executor::lower(module)?;
    for op in handles(module) {
        let text = |name| module.attributes(op).value::<Name>(name).unwrap_or_default();
        let node = match module.location(op).kind() {
            Some(LocationKind::Node { node, .. }) => node.clone(),
            _ => module.location(op).to_string().into(),
        };
        let name = session_name(&text("container"), &text("shared_name"), &node);
        module.attributes_mut(op).remove("container");
        module.attributes_mut(op).set("shared_name", name);
    }
    if super::has_op(module, |op| module.is::<ops::VarIsInitializedOp>(op)) {
        inline_calls(module)?;
        answer_tests(module, holdings)?;
        // A branch that is now never taken must not leave its read behind.
        infer_shapes(module)?;
        propagate_constants(module);
        canonicalize(module)?;
        inline_calls(module)?;
    }

    let mut written = FxHashSet::default();
    if super::has_op(module, |op| writes_variable(module.name(op))) {
        written.extend(written_handles(module).into_iter().map(|op| name_of(module, op)));
    }
    for op in handles(module) {
        let name = name_of(module, op);
        let value = (!written.contains(&name)).then(|| holdings.settled_value(&name));
        let Some(value) = value.flatten() else { continue };
        let found = Type::of(&value);
        let declared = held(module.ty(module.results(op)[0]));
        if let Some(declared) = declared.filter(|declared| !declared.is_compatible(&found)) {
            let error = error!("the variable '{name}' is a {declared}, but holds a {found}");
            return Err(error.at(module.location(op)));
        }
        module.attributes_mut(op).set("_value", Elements::from(value));
    }
    Ok(())
}

fn handles(module: &Module) -> Vec<Op> {
    let mut ops = module.walk(module.root());
    ops.retain(|&op| module.is::<ops::VarHandleOp>(op));
    ops
}

fn name_of(module: &Module, handle: Op) -> Name {
    module.attributes(handle).value("shared_name").unwrap_or_default()
}

/// Makes `tf.VarIsInitializedOp` false where it is. Later passes take the others to be true.
fn answer_tests(module: &mut Module, holdings: &mut dyn Holdings) -> Result<()> {
    let (handles, mut assigned) = (handles(module), FxHashSet::default());
    for op in module.walk(module.root()) {
        let is_test = module.is::<ops::VarIsInitializedOp>(op);
        if !is_test && !module.is::<ops::AssignVariableOp>(op) {
            continue;
        }
        let first = module.operands(op).first().copied();
        let source = std::iter::successors(first, |&value| passed_on_by(module, value)).last();
        let maker = source.and_then(|value| module.defining_op(value));
        let name =
            maker.filter(|&it| module.is::<ops::VarHandleOp>(it)).map(|it| name_of(module, it));
        match name {
            _ if !is_test => assigned.extend(name),
            Some(name) if assigned.contains(&name) || holdings.has_value(&name) => {}
            Some(_) => {
                let no = Elements::from(Tensor::scalar(false));
                let no = module.edit(|b| {
                    b.move_to(Position::Before(op));
                    b.build_one(NewOp::new::<ops::Const>(&[]).attribute("value", no))
                })?;
                module.replace_op(op, &[no]);
            }
            None if handles.iter().all(|&it| holdings.has_value(&name_of(module, it))) => {}
            None => {
                let error = error!(
                    "tf.VarIsInitializedOp in a branch or loop is supported only once all variables have values"
                );
                return Err(error.at(module.location(op)));
            }
        }
    }
    Ok(())
}
