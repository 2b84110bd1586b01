//! Gives branches and loops regions that call their functions.
//!
//! Before:  %y = "tf.If"(%p, %x) {then_branch = @f, else_branch = @g}
//!
//! After:   %y = "tf.IfRegion"(%p) ({ %a = call @f(%x)  "tf.Yield"(%a) }, { ... })

use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, Builder, Context, DType, Declared, MAX_OPS, Module, Name, NewOp, Op, OpKind,
    Position, Result, Symbol, SymbolTable, Type, Value, ValueMap, Values, ensure, error,
};

use super::{Flow, resolve_all, restore_types};
use crate::ops;

/// Converts every `tf.If`, `tf.Case` and `tf.While`.
pub fn functional_to_regions(module: &mut Module) -> Result<()> {
    let symbols = SymbolTable::new(module, module.root());
    for function in func::all(module).collect::<Vec<_>>() {
        for op in module.walk(function.0) {
            if let Some((flow, callees)) = Flow::of_functional(module, op)
                && flow != Flow::Call
            {
                let functions = resolve_all(module, &symbols, &callees).at(module.location(op))?;
                convert(module, op, flow, &functions, call)?;
            }
        }
        restore_types(module, function);
    }
    Ok(())
}

/// Builds what stands for a function in a region.
type Fill = fn(&Builder, Function, &[Value]) -> Result<Values>;

fn call(b: &Builder, function: Function, arguments: &[Value]) -> Result<Values> {
    let module = b.module();
    let call = NewOp {
        declared: function.result_types(&module).into(),
        ..NewOp::new::<func::Call>(arguments)
    }
    .attribute("callee", Symbol(function.name(&module).into()));
    drop(module);
    b.build(call)
}

pub(super) fn copy_body(b: &Builder, function: Function, arguments: &[Value]) -> Result<Values> {
    let mut module = b.module_mut();
    let name = function.name(&module);
    let body = function.body(&module).ok_or_else(|| error!("@{name} has no body"))?;
    ensure!(module.ops_created() < MAX_OPS, "inlining @{name} makes more than {MAX_OPS} ops");
    let mut map = ValueMap::default();
    map.insert_all(module.arguments(body), arguments);
    let ops: Vec<Op> = module.ops(body).filter(|&op| module.next_op(op).is_some()).collect();
    for op in ops {
        module.clone_op(op, b.position(), &mut map);
    }
    Ok(map.get_all(module.returned(body)))
}

/// Replaces `op`, and gives the new op.
pub(super) fn convert(
    module: &mut Module,
    op: Op,
    flow: Flow,
    functions: &[Function],
    fill: Fill,
) -> Result<Op> {
    let (location, name) = (module.location(op).clone(), Name::new(module.name(op)));
    let built = check_signatures(module, op, flow, functions).and_then(|()| {
        module.edit(|b| {
            b.move_to(Position::Before(op));
            b.set_location(location.clone());
            b.set_simplifies(false);
            build(b, op, flow, functions, fill)
        })
    });
    let new = built.map_err(|error| error.about(name)).at(&location)?;
    module.replace_op(op, &Values::from(module.results(new)));
    Ok(new)
}

fn check_signatures(module: &Module, op: Op, flow: Flow, functions: &[Function]) -> Result<()> {
    let given: Vec<Type> = module.types(&module.operands(op)[flow.selectors()..]);
    let wanted: Vec<Type> = module.types(module.results(op));
    let agree = |a: &[Type], b: &[Type]| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.element().is_compatible(b.element()))
    };
    for (index, function) in functions.iter().enumerate() {
        let (name, takes) = (function.name(module), function.argument_types(module));
        ensure!(agree(&given, &takes), "gives {given:?} to @{name}, which takes {takes:?}");
        let gives = function.result_types(module);
        if flow == Flow::While && index == 0 {
            ensure!(gives.len() == 1, "needs one result from @{name}, but got {}", gives.len());
        } else {
            ensure!(agree(&wanted, &gives), "needs {wanted:?} from @{name}, which gives {gives:?}");
        }
    }
    Ok(())
}

fn build(b: &Builder, op: Op, flow: Flow, functions: &[Function], fill: Fill) -> Result<Op> {
    let old = NewOp::like(&b.module(), op).ok_or_else(|| error!("is not a known op"))?;
    let mut new = match flow {
        Flow::If => NewOp::new::<ops::IfRegion>(&[truth(b, old.operands[0])?]),
        Flow::Case => NewOp::new::<ops::CaseRegion>(&old.operands[..1]),
        _ => NewOp::new::<ops::WhileRegion>(&old.operands),
    };
    // The body's own types hold for every step; those of the operands hold for the first.
    let carried = match flow {
        Flow::While => functions[1].argument_types(&b.module()),
        _ => Vec::new(),
    };
    for (index, &function) in functions.iter().enumerate() {
        new = new.region(b.region::<ops::Yield>(&carried, |state| match (flow, index) {
            (Flow::While, 0) => Ok([truth(b, fill(b, function, state)?[0])?][..].into()),
            (Flow::While, _) => fill(b, function, state),
            _ => fill(b, function, &old.operands[1..]),
        })?);
    }
    let is_stateless =
        old.def.kind == OpKind::Pure || old.attributes.value("is_stateless") == Some(true);
    new.attributes = shared_attributes(&old.attributes).with("is_stateless", is_stateless);
    b.insert(NewOp { declared: old.declared, ..new })
}

/// The attributes that both forms have.
pub(super) fn shared_attributes(attributes: &Attributes) -> Attributes {
    const SHARED: [&str; 4] = ["device", "is_stateless", "parallel_iterations", "shape_invariant"];
    let is_shared = |name: &Name| {
        SHARED.contains(&name.as_str()) || (name.starts_with('_') && !name.ends_with("_func_name"))
    };
    let shared = attributes.iter().filter(|(name, _)| is_shared(name));
    shared.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn truth(b: &Builder, value: Value) -> Result<Value> {
    if b.ty(value) == Type::ranked(&[], DType::Bool) {
        return Ok(value);
    }
    b.build_one(NewOp::of(ops::ToBool::def(), &[value]))
}
