//! Infers each op's result types again from what is now known of its operands, and folds the ops
//! whose results are small, because constants tell further shapes. One walk in program order.
//!
//! Before:  %s = "tf.Shape"(%x) : (tensor<2x3xf32>) -> tensor<?xi32>
//!          %y = "tf.Reshape"(%z, %s) : (tensor<?xf32>, tensor<?xi32>) -> tensor<*xf32>
//!
//! After:   %s = "tf.Const"() {value = dense<[2, 3]>}
//!          %y = "tf.Reshape"(%z, %s) : (tensor<?xf32>, tensor<2xi32>) -> tensor<2x3xf32>

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Call, Function};
use tenfold_ir::{
    Builder, Context, Module, Name, NewOp, Op, OpDef, OpKind, Position, Result, SymbolTable, Type,
    Types, Value, Values,
};

use crate::ops;

/// An op with a larger operand or result is not folded, so that weights are never copied.
const MOST_FOLDED_ELEMENTS: usize = 4096;

/// Refines the types in every function. What an op's rules reject is an error in a public
/// function; a private one may be a branch that is never taken, so it is then left as it was,
/// and nothing is folded in it.
pub fn infer_shapes(module: &mut Module) -> Result<()> {
    let symbols = SymbolTable::new(module, module.root());
    // A `func.call` must have exactly the types of its function.
    let calls = module.walk(module.root()).into_iter().filter(|&op| module.is::<Call>(op));
    let pinned: FxHashSet<Name> = calls.flat_map(|op| module.referenced_symbols(op)).collect();
    let mut functions: Vec<Function> = func::all(module).collect();
    functions.retain(|function| !pinned.contains(function.name(module)));
    // Importing puts a function after its first caller, which learns from its results.
    functions.reverse();
    functions.sort_by_key(|function| module.is_public(function.0));
    module.edit(|b| {
        b.set_simplifies(false);
        functions.into_iter().try_for_each(|function| infer_function(b, &symbols, function))
    })
}

fn infer_function(b: &Builder, symbols: &SymbolTable, function: Function) -> Result<()> {
    let Some(block) = function.body(&b.module()) else { return Ok(()) };
    let is_public = b.module().is_public(function.0);
    let is_inferred = |def: &OpDef| def.dialect() == "tf" && def.kind != OpKind::Constant;
    let mut ops: Vec<Op> = b.module().ops(block).collect();
    ops.retain(|&op| b.module().def(op).is_some_and(is_inferred));
    if is_public {
        for op in ops {
            refine(&mut b.module_mut(), symbols, op)?;
            fold(b, op)?;
        }
    } else {
        refine_all_or_none(&mut b.module_mut(), symbols, &ops);
    }
    function.update_type(&mut b.module_mut());
    Ok(())
}

fn refine_all_or_none(module: &mut Module, symbols: &SymbolTable, ops: &[Op]) {
    let results = ops.iter().flat_map(|&op| module.results(op));
    let before: Vec<(Value, Type)> =
        results.map(|&value| (value, module.ty(value).clone())).collect();
    if ops.iter().any(|&op| refine(module, symbols, op).is_err()) {
        before.into_iter().for_each(|(value, ty)| module.set_type(value, ty));
    }
}

fn refine(module: &mut Module, symbols: &SymbolTable, op: Op) -> Result<()> {
    let Some(types) = module.with_view(op, |view| view.result_types()) else { return Ok(()) };
    let mut types = types.at(module.location(op))?;
    for (ty, returned) in
        types.iter_mut().zip(returned_types(module, symbols, op).unwrap_or_default())
    {
        *ty = ty.merge(&returned).unwrap_or_else(|| ty.clone());
    }
    for (result, ty) in Values::from(module.results(op)).into_iter().zip(types) {
        module.set_type(result, ty);
    }
    Ok(())
}

/// What is known of the results of a call, a branch or a loop, from the functions that give them.
fn returned_types(module: &Module, symbols: &SymbolTable, op: Op) -> Option<Types> {
    let returned_by = |name: &Name| {
        let body = Function::resolve(module, symbols, name).ok()?.body(module)?;
        Some((module.arguments(body), module.returned(body)))
    };
    let join = |a: &Type, b: &Type| a.with_shape(a.shape().join(b.shape()));
    if module.is::<ops::While>(op) || module.is::<ops::StatelessWhile>(op) {
        let body = module.attributes(op).value::<tenfold_ir::Symbol>("body")?;
        let (arguments, returned) = returned_by(&body.0)?;
        let carried = module.operands(op).iter().zip(arguments).zip(returned);
        let types = carried.map(|((&first, argument), next)| match argument == next {
            true => module.ty(first).clone(),
            false => join(module.ty(first), module.ty(*next)),
        });
        return Some(types.collect());
    }
    let is_branch =
        ["tf.If", "tf.StatelessIf", "tf.Case", "tf.StatelessCase"].contains(&module.name(op));
    if !is_branch && module.def(op)?.callee.is_none() {
        return None;
    }
    let names = module.referenced_symbols(op);
    let each = names.iter().map(|name| Some(module.types::<Types>(returned_by(name)?.1)));
    each.reduce(|a, b| Some(a?.iter().zip(&b?).map(|(a, b)| join(a, b)).collect()))?
}

fn fold(b: &Builder, op: Op) -> Result<()> {
    let module = b.module();
    let is_small = |&value: &Value| {
        module
            .ty(value)
            .shape()
            .element_count()
            .get()
            .is_some_and(|count| count <= MOST_FOLDED_ELEMENTS)
    };
    let is_cheap = |operand: &Value| module.constant(*operand).is_none() || is_small(operand);
    let is_wanted = !module.results(op).is_empty()
        && module.results(op).iter().all(is_small)
        && module.operands(op).iter().all(is_cheap);
    let Some(constants) = is_wanted.then(|| crate::fold(&module, op)).flatten() else {
        return Ok(());
    };
    b.set_location(module.location(op).clone());
    drop(module);
    b.move_to(Position::Before(op));
    let constant = |value| b.build_one(NewOp::new::<ops::Const>(&[]).attribute("value", value));
    let values: Values = constants.into_iter().map(constant).collect::<Result<_>>()?;
    b.module_mut().replace_op(op, &values);
    Ok(())
}
