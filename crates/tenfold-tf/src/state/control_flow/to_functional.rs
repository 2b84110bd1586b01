//! Moves the regions of branches and loops into functions, inner ones first. What a region uses
//! from around it becomes an argument, except constants, which are copied.
//!
//! Before:  %y = "tf.IfRegion"(%p) ({ %a = "tf.Neg"(%x)  "tf.Yield"(%a) }, { ... })
//!
//! After:   %y = "tf.If"(%p, %x) {then_branch = @main_then, else_branch = @main_else}

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, Block, Declared, List, Module, Name, Op, OpKind, Position, Result, Symbol, Type,
    Value, ValueMap, Values,
};

use super::forward::drop_passed_on_arguments;
use super::to_regions::shared_attributes;
use super::{Flow, is_defined_in, yield_also};
use crate::ops;

/// Converts every `tf.IfRegion`, `tf.CaseRegion` and `tf.WhileRegion`.
pub fn regions_to_functional(module: &mut Module) -> Result<()> {
    convert(module, |_| true)
}

pub(super) fn convert(module: &mut Module, is_chosen: impl Fn(Op) -> bool) -> Result<()> {
    let mut names = None;
    for function in func::all(module).collect::<Vec<_>>() {
        for op in module.walk(function.0).into_iter().rev() {
            if let Some(flow) = Flow::of_regions(module, op)
                && flow != Flow::Call
                && is_chosen(op)
            {
                let names = names.get_or_insert_with(|| Names::of(module));
                outline(module, function, op, flow, names)?;
            }
        }
    }
    Ok(())
}

fn outline(
    module: &mut Module,
    parent: Function,
    op: Op,
    flow: Flow,
    names: &mut Names,
) -> Result<()> {
    drop_passed_on_arguments(module, op)?;
    let blocks: Vec<Block> = module.child_blocks(op).collect();
    let captured = captured_values(module, op);
    let mut callees = Vec::new();
    for (index, &block) in blocks.iter().enumerate() {
        let role = match (flow, index) {
            (Flow::If, 0) => "then",
            (Flow::If, _) => "else",
            (Flow::While, 0) => "cond",
            (Flow::While, _) => "body",
            _ => "branch",
        };
        let name = names.fresh(format!("{}_{role}", parent.name(module)));
        move_to_function(module, op, block, &captured, &name, role == "body");
        callees.push(Symbol(name));
    }

    let mut attributes = shared_attributes(module.attributes(op));
    let (def, roles) = match flow {
        Flow::If => (ops::If::def(), &["then_branch", "else_branch"][..]),
        Flow::While => (ops::While::def(), &["cond", "body"][..]),
        _ => (ops::Case::def(), &[][..]),
    };
    roles.iter().zip(&callees).for_each(|(&role, callee)| attributes.set(role, callee.clone()));
    attributes.set("branches", roles.is_empty().then_some(List(callees)));
    let operands = [module.operands(op), &captured].concat();
    let passed_through = if flow == Flow::While { &captured[..] } else { &[] };
    let types: Vec<Type> = module.types(&[module.results(op), passed_through].concat());
    let location = module.location(op).clone();
    let new = module.create_op(def.into(), &operands, &types, attributes, &[], location);
    module.insert(new, Position::Before(op));
    module.replace_op(op, &Values::from(&module.results(new)[..module.results(op).len()]));
    Ok(())
}

/// What the regions of `op` use from outside it, other than constants, in order of first use.
fn captured_values(module: &Module, op: Op) -> Vec<Value> {
    let used = module.walk(op).into_iter().skip(1).flat_map(|inner| module.operands(inner));
    let mut seen = FxHashSet::default();
    let is_captured = |&value: &Value| {
        seen.insert(value) && module.constant(value).is_none() && !is_defined_in(module, value, op)
    };
    used.copied().filter(is_captured).collect()
}

/// A loop's body also returns what it captured.
fn move_to_function(
    module: &mut Module,
    op: Op,
    block: Block,
    captured: &[Value],
    name: &Name,
    is_loop_body: bool,
) {
    if is_loop_body {
        captured.iter().for_each(|&value| yield_also(module, block, value));
    }
    let given = [module.arguments(block), captured].concat();
    let (region, body) = module.create_body(&module.types::<Vec<_>>(&given));
    let mut map = ValueMap::default();
    map.insert_all(&given, module.arguments(body));
    for member in module.ops(block).collect::<Vec<_>>() {
        for user in module.walk(member) {
            let operands = Values::from(module.operands(user));
            for &operand in &operands {
                if let Some(source) = module.defining_op(operand)
                    && module.kind(source) == OpKind::Constant
                    && map.find(operand).is_none()
                    && !is_defined_in(module, operand, member)
                {
                    module.clone_op(source, Position::End(body), &mut map);
                }
            }
            module.set_operands(user, &map.get_all(&operands));
        }
        module.insert(member, Position::End(body));
        let results = Values::from(module.results(member));
        map.insert_all(&results, &results);
    }
    if let Some(last) = module.last_op(body) {
        module.set_name(last, func::Return::def().into());
    }
    let (attributes, location) =
        (Attributes::new().with("sym_name", name.clone()), module.location(op).clone());
    let function =
        module.create_op(func::FuncOp::def().into(), &[], &[], attributes, &[region], location);
    module.insert(function, Position::End(module.body()));
    Function(function).make_private(module);
    Function(function).update_type(module);
}

/// Makes names that no symbol has.
struct Names {
    taken: FxHashSet<Name>,
    counts: FxHashMap<String, usize>,
}

impl Names {
    fn of(module: &Module) -> Names {
        let symbols = module.ops(module.body()).filter_map(|op| module.symbol_name(op));
        Names { taken: symbols.map(Name::new).collect(), counts: FxHashMap::default() }
    }

    fn fresh(&mut self, stem: String) -> Name {
        let mut name = Name::new(&stem);
        let count = self.counts.entry(stem.clone()).or_default();
        while !self.taken.insert(name.clone()) {
            *count += 1;
            name = format!("{stem}_{count}").into();
        }
        name
    }
}
