//! What the ops demand.

use tenfold_ir::builtin::ModuleOp;
use tenfold_ir::func::Function;
use tenfold_ir::{Module, Name, Op, Result, Type, Value, bail, ensure};

use super::kinds::{Kind, fixed_element, keys};
use super::ops::Func;
use crate::state::port_attributes;

/// Names the attribute of the op that an argument stands for, or the output that a result does.
pub(super) const NAME: &str = "tfr.name";

/// The last entry of each list serves all further values.
pub(super) fn kinds(
    module: &Module,
    op: Op,
    operands: &[&[Kind]],
    results: &[&[Kind]],
) -> Result<()> {
    let check = |what: &str, values: &[Value], allowed: &[&[Kind]]| {
        for (index, &value) in values.iter().enumerate() {
            let allowed = allowed.get(index).or(allowed.last()).copied().unwrap_or_default();
            let ty = module.ty(value);
            if !allowed.contains(&Kind::of(ty)) {
                let names = Vec::from_iter(allowed.iter().map(|kind| kind.describe()));
                bail!("needs {what} #{index} to be {}, but got {ty}", names.join(" or "));
            }
        }
        Ok(())
    };
    check("operand", module.operands(op), operands)?;
    check("result", module.results(op), results)
}

pub(super) fn constant_tensor(module: &Module, op: Op) -> Result<()> {
    let (input, output) = (module.ty(module.operands(op)[0]), module.ty(module.results(op)[0]));
    if Kind::of(output) == Kind::Tensor {
        return Ok(());
    }
    ensure!(output.shape().is_static(), "needs a result of known sizes, but got {output}");
    let fits = match output.shape().rank() {
        Some(0) => output.element() == input,
        _ => output.to_string().replacen("tensor", "vector", 1) == input.to_string(),
    };
    ensure!(fits, "cannot make a {output} of a {input}");
    Ok(())
}

pub(super) fn returned(module: &Module, op: Op) -> Result<()> {
    let Some(parent) = module.parent_op(op).filter(|&parent| module.is::<Func>(parent)) else {
        bail!("must be directly inside a tfr.func")
    };
    let declared = Function(parent).result_types(module);
    let found: Vec<Type> = module.types(module.operands(op));
    ensure!(
        same_kinds(&found, &declared),
        "gives {found:?}, but its function declares {declared:?}"
    );
    Ok(())
}

/// Keys do not matter to whether one type can stand for another.
pub(super) fn same_kinds(a: &[Type], b: &[Type]) -> bool {
    let alike =
        |a: &Type, b: &Type| a == b || (Kind::of(a).holds_tensors() && Kind::of(a) == Kind::of(b));
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b))
}

pub(super) fn function(module: &Module, op: Op) -> Result<()> {
    let is_placed = module.parent_op(op).is_some_and(|parent| module.is::<ModuleOp>(parent));
    ensure!(is_placed, "must be directly inside a module");
    ensure!(module.child_blocks(op).count() <= 1, "needs a body of one block");
    let function = Function(op);
    let (arguments, results) = (function.argument_types(module), function.result_types(module));
    if let Some(body) = function.body(module) {
        let found: Vec<Type> = module.types(module.arguments(body));
        ensure!(found == arguments, "declares the arguments {arguments:?}, but has {found:?}");
    }

    let attributes = port_attributes(module, function, "arg_attrs");
    let names: Vec<Option<Name>> = attributes.iter().map(|each| each.value(NAME)).collect();
    for (index, (ty, name)) in arguments.iter().zip(&names).enumerate() {
        ensure!(!ty.is_tensor(), "needs argument #{index} to be a !tfr.tensor, but got {ty}");
        let is_named = Kind::of(ty).holds_tensors() || name.is_some();
        ensure!(is_named, "needs a '{NAME}' for argument #{index}, which is an attribute");
    }
    let is_ordered = arguments.is_sorted_by_key(|ty| !Kind::of(ty).holds_tensors());
    ensure!(is_ordered, "needs its tensors and lists to come before its attributes");
    if let Some(ty) = results.iter().find(|ty| !Kind::of(ty).holds_tensors()) {
        bail!("can return only tensors and lists, but returns {ty}");
    }
    let used = arguments.iter().chain(&results).filter(|ty| Kind::of(ty).holds_tensors());
    for key in used.flat_map(keys) {
        let is_defined = module.attributes(op).get(key).is_some() || fixed_element(key).is_some();
        ensure!(is_defined, "uses '{key}' in a type, but does not list it among its attributes");
    }
    Ok(())
}
