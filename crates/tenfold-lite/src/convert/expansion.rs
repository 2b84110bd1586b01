//! Converts an op by way of its lowering to StableHLO, which is how the ops with no builtin or
//! formula of their own come to be made of builtins.

use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Builder, DType, Error, Module, OpKind, Position, Result, Type, Value, ValueMap, Values, error,
};
use tenfold_tf::symbolic::{Argument, lower_keeping_sizes};

use super::assembly::rename_functions;
use super::node::Node;
use super::stablehlo::{self, Erf};
use super::{legalize, optimize};

/// The `tf` ops for the StableHLO that a `tf.XlaCallModule` holds.
pub(super) fn unwrapped(n: &Node, refusals: &mut Vec<Error>) -> Option<Values> {
    (n.name == "XlaCallModule").then_some(())?;
    let (inputs, lowered) = lowered(n).ok()?;
    stablehlo::inline(n.b, (lowered, Erf::Kept), &inputs, refusals).ok()
}

/// The builtin ops for the lowering of `n`, if every op of that has some.
pub(super) fn expanded(n: &Node) -> Option<Values> {
    let is_number = |&value: &Value| n.b.ty(value).dtype().is_some_and(|it| it != DType::String);
    let is_lowered = n.def.kind == OpKind::Pure
        && n.operands.iter().chain(&n.results).all(is_number)
        && !tenfold_tf::host::runs_on_host(&n.b.module(), n.op);
    let (inputs, lowered) = is_lowered.then(|| lowered(n).ok())??;
    let mut refusals = Vec::new();
    let mut converted = stablehlo::translate((lowered, Erf::Expanded), &mut refusals).ok()?;
    refusals.is_empty().then_some(())?;
    optimize(&mut converted, None, &mut refusals).ok()?;
    legalize(&mut converted, |_| None).ok()?;
    super::leftovers(&converted).is_empty().then(|| splice(n, converted, &inputs))?
}

/// The operands of `n` that are not constant, and StableHLO that computes its results from them.
fn lowered(n: &Node) -> Result<(Values, Module)> {
    let source = n.b.module();
    let (constants, inputs): (Vec<Value>, Vec<Value>) =
        n.operands.iter().partition(|&&operand| source.constant(operand).is_some());
    let (b, types): (_, Vec<Type>) = (Builder::new(Module::new()), source.types(&inputs));
    let function = func::build(&b, "main", &types, |arguments| {
        let mut copies = ValueMap::default();
        copies.insert_all(&inputs, arguments);
        for op in constants.iter().filter_map(|&value| source.defining_op(value)).chain([n.op]) {
            b.module_mut().import_op(&source, op, b.position(), &mut copies);
        }
        Ok(copies.get_all(&n.results))
    })?;
    let alone = b.finish()?;
    if types.iter().all(|ty| ty.shape().is_static()) {
        return Ok((inputs.into(), tenfold_tf::specialize(&alone, function, &types)?));
    }
    let argument = |ty: Type| match ty.shape().rank() {
        Some(_) => Ok(Argument { ty, names: Vec::new() }),
        None => Err(error!("needs known ranks")),
    };
    let arguments: Vec<Argument> = types.into_iter().map(argument).collect::<Result<_>>()?;
    Ok((inputs.into(), lower_keeping_sizes(&alone, function, &arguments)?))
}

/// Copies the ops of `@main` in front of `n`, and the other functions into its module.
fn splice(n: &Node, mut converted: Module, inputs: &[Value]) -> Option<Values> {
    let main = func::find(&converted, "main")?;
    let prefix = format!("{}_{}", n.name, n.op.as_u32());
    rename_functions(&mut converted, main, &prefix.into());
    let (body, mut copies, mut module) =
        (main.body(&converted)?, ValueMap::default(), n.b.module_mut());
    for Function(op) in func::all(&converted).filter(|&function| function != main) {
        let end = Position::End(module.body());
        module.import_op(&converted, op, end, &mut ValueMap::default());
    }
    copies.insert_all(converted.arguments(body), inputs);
    for op in converted.ops(body).filter(|&op| !converted.is::<func::Return>(op)) {
        let copy = module.import_op(&converted, op, Position::Before(n.op), &mut copies);
        module.set_location(copy, n.b.location());
    }
    Some(copies.get_all(converted.returned(body)))
}
