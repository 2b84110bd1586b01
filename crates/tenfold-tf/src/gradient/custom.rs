//! A model's own gradients. One hangs on a `tf.IdentityN` of a function's results and then its
//! arguments. Importing adds the values that the gradient captures as further operands.

use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::eliminate_dead_symbols;
use tenfold_ir::reverse::Contributions;
use tenfold_ir::{
    List, Module, NewOp, Op, Position, Result, Symbol, Type, TypeKind, Value, ValueMap, Values,
    ensure, error,
};

use super::Backward;
use super::rule::All;
use crate::ops::{self, derived::held};
use crate::term::{Term, Terms};

/// Names the function, which takes the gradient of each result and then the captured values.
pub(crate) const FUNCTION: &str = "_custom_gradient";
/// How many of the last operands are captured values.
pub(crate) const CAPTURES: &str = "_custom_gradient_captures";
/// The operand that each of the function's results is the gradient of.
pub(crate) const TARGETS: &str = "_custom_gradient_targets";

pub(super) fn rule(op: &Backward) -> Result<All> {
    let (b, Symbol(name)) = (op.b, op.attribute(FUNCTION)?);
    let (List(targets), captures) =
        (op.attribute::<List<usize>>(TARGETS)?, op.attribute(CAPTURES)?);
    let count = op.x.len().saturating_sub(captures);
    let arguments = (0..count).map(|index| op.g(index)).chain(op.x[count..].iter().copied());
    let arguments: Values = arguments.map(Term::finish).collect::<Result<_>>()?;

    let body = func::find(&b.module(), &name).and_then(|function| function.body(&b.module()));
    let body = body.ok_or_else(|| error!("needs the function @{name}"))?;
    let [parameters, returned] =
        [Values::from(b.module().arguments(body)), Values::from(b.module().returned(body))];
    let fits = parameters.len() == arguments.len() && returned.len() == targets.len();
    ensure!(fits && targets.iter().all(|&at| at < count), "does not fit its function @{name}");
    let mut map = ValueMap::default();
    map.insert_all(&parameters, &arguments);
    let ops = Vec::from_iter(b.module().ops(body));
    for &inner in &ops[..ops.len().saturating_sub(1)] {
        let mut module = b.module_mut();
        let copy = module.clone_op(inner, b.position(), &mut map);
        super::form::refine_types(&mut module, copy);
    }
    let (mut gradients, mut all) = (vec![None; count], All::new());
    for (target, result) in targets.into_iter().zip(returned) {
        gradients[target] = Some(b.term(map.get(result)));
    }
    gradients.add_to(&mut all)?;
    Ok(all)
}

fn holders(module: &Module) -> Vec<Op> {
    let mut ops = module.walk(module.root());
    ops.retain(|&op| {
        module.is::<ops::IdentityN>(op) && module.attributes(op).get(FUNCTION).is_some()
    });
    ops
}

/// Makes custom gradients capture the values of variables in place of their handles, since no
/// handle is left when they are used. Ops on variables must have been decomposed.
pub(super) fn capture_values(module: &mut Module) -> Result<()> {
    for op in holders(module) {
        let Symbol(name) = module.attributes(op).require(FUNCTION)?;
        let Some(function) = func::find(module, &name) else { continue };
        for (index, handle) in Values::from(module.operands(op)).into_iter().enumerate() {
            if matches!(module.ty(handle).element().kind(), TypeKind::Resource(_)) {
                let ty = take_value(module, function, index);
                let ty = ty.or_else(|| held(module.ty(handle)).cloned()).ok_or_else(|| {
                    error!("the custom gradient @{name} does more with a resource than read it")
                        .at(module.location(op))
                })?;
                let read = module.edit(|b| {
                    b.move_to(Position::Before(op));
                    b.build_one(NewOp::new::<ops::ReadVariableOp>(&[handle]).result(ty))
                })?;
                module.set_operand(op, index, read);
                module.set_type(module.results(op)[index], module.ty(read).clone());
            }
        }
    }
    Ok(())
}

/// Makes an argument that is only read, or already a tensor, a tensor, and gives its type.
fn take_value(module: &mut Module, function: Function, index: usize) -> Option<Type> {
    let argument: Value = *module.arguments(function.body(module)?).get(index)?;
    let reads = Vec::from_iter(module.uses(argument).iter().map(|used| used.op));
    if module.ty(argument).dtype().is_none() {
        reads.iter().all(|&op| module.is::<ops::ReadVariableOp>(op)).then_some(())?;
        module.set_type(argument, module.ty(module.results(*reads.first()?)[0]).clone());
        reads.into_iter().for_each(|read| module.replace_op(read, &[argument]));
        function.update_type(module);
    }
    Some(module.ty(argument).clone())
}

/// Removes the custom gradients from a module that is only to be run.
pub fn forget_custom_gradients(module: &mut Module) {
    for op in holders(module) {
        module.replace_op(op, &Values::from(module.operands(op)));
    }
    eliminate_dead_symbols(module);
}
