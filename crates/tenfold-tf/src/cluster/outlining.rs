//! Moves the region of a cluster or launch into a function. What the region uses from around it
//! becomes an argument, unless it is a constant that has been sunk first.
//!
//! Before:  %y = "tf_device.cluster"() ({ %a = "tf.Neg"(%x)  tf_device.return %a })
//!
//! After:   %y = "tf_device.cluster_func"(%x) {func = @_func}

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, Declared, Module, Name, Op, OpDef, OpKind, Position, Result, Symbol, Type,
    ValueMap, Values,
};

use super::regions::{body, every, fit_results, inputs, make, text};
use crate::device::ops::{Cluster, ClusterFunc, Launch, LaunchFunc};

/// The name that a cluster asks for its function to have.
pub(super) const FUNCTION_NAME: &str = "_cluster_outlined_function_name";

pub(super) fn outline_clusters(module: &mut Module) -> Result<()> {
    outline_all(module, every::<Cluster>(module), ClusterFunc::def())
}

pub(super) fn outline_launches(module: &mut Module) -> Result<()> {
    outline_all(module, every::<Launch>(module), LaunchFunc::def())
}

fn outline_all(module: &mut Module, mut ops: Vec<Op>, call: &'static OpDef) -> Result<()> {
    let symbols = module.ops(module.body()).filter_map(|op| module.symbol_name(op));
    let mut taken: FxHashSet<Name> = symbols.map(Name::new).collect();
    let mut count = 0;
    ops.reverse();
    for op in ops {
        let stem = text(module, op, FUNCTION_NAME).unwrap_or_else(|| "_func".into());
        let mut name = stem.clone();
        while !taken.insert(name.clone()) {
            name = format!("{stem}_{count}").into();
            count += 1;
        }
        outline(module, op, call, name)?;
    }
    Ok(())
}

fn outline(module: &mut Module, op: Op, call: &'static OpDef, name: Name) -> Result<()> {
    fit_results(module, op)?;
    let (captured, (old, end)) = (inputs(module, op), body(module, op));
    let (region, block) = module.create_body(&module.types::<Vec<_>>(&captured));
    let mut map = ValueMap::default();
    map.insert_all(&captured, module.arguments(block));
    for inner in module.walk(op).split_off(1) {
        module.set_operands(inner, &map.get_all(module.operands(inner)));
    }
    for inner in module.ops(old).collect::<Vec<_>>() {
        module.insert(inner, Position::End(block));
    }
    module.set_name(end, func::Return::def().into());

    let location = module.location(op).clone();
    let attributes = Attributes::new().with("sym_name", name.clone());
    let def = func::FuncOp::def().into();
    let function = module.create_op(def, &[], &[], attributes, &[region], location.clone());
    module.insert(function, Position::End(module.body()));
    Function(function).make_private(module);
    Function(function).update_type(module);

    let mut attributes = module.attributes(op).clone().with("func", Symbol(name));
    attributes.remove(FUNCTION_NAME);
    let types: Vec<Type> = module.types(module.results(op));
    let new = make(module, call, &captured, &types, attributes, (Position::Before(op), &location));
    module.replace_op(op, &Values::from(module.results(new)));
    Ok(())
}

/// Gives each cluster its own copy of the constants that it uses.
pub(super) fn sink_constants(module: &mut Module) {
    for cluster in every::<Cluster>(module) {
        let (block, end) = body(module, cluster);
        let start = Position::Before(module.ops(block).next().unwrap_or(end));
        let producers = inputs(module, cluster).into_iter().filter_map(|it| module.defining_op(it));
        let constants: Vec<Op> =
            producers.filter(|&op| module.kind(op) == OpKind::Constant).collect();
        let mut map = ValueMap::default();
        for &constant in &constants {
            module.clone_op(constant, start, &mut map);
        }
        for inner in module.walk(cluster) {
            module.set_operands(inner, &map.get_all(module.operands(inner)));
        }
        for constant in constants {
            if module.is_dead(constant) {
                module.erase(constant);
            }
        }
    }
}
