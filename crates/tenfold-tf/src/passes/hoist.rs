//! Moves what every step of a loop would compute alike in front of the loop, inner loops first.
//! A loop may run no step, so only ops that have no effects and cannot fail are moved. Exact.
//!
//! Before:  while (%x) { %w = "tf.Exp"(%a)   yield "tf.Mul"(%x, %w) }
//!
//! After:   %w = "tf.Exp"(%a)   while (%x) { yield "tf.Mul"(%x, %w) }

use rustc_hash::FxHashSet;
use tenfold_ir::dataflow::Flow;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Block, Builder, List, Module, NewOp, Op, OpKind, Position, Shape, SymbolTable, Type, Value,
    ValueMap, Values,
};

use super::flows::{flow, owned_bodies};
use crate::state::{callees_first, is_defined_in};

/// Hoists all that it can from the loops of TensorFlow, in either form, and of StableHLO.
pub fn hoist_loop_invariants(module: &mut Module) {
    hoist(module, |module, op| module.kind(op) != OpKind::Constant);
}

/// Hoists only the arithmetic that a back end would repeat. It makes views of the ops that move
/// data, and prepares what follows from weights alone, so these stay beside their users.
pub fn hoist_repeated_work(module: &mut Module) {
    const FREE: [&str; 7] =
        ["constant", "iota", "broadcast_in_dim", "reshape", "transpose", "slice", "reverse"];
    let is_free = |module: &Module, op: Op| {
        module.name(op).strip_prefix("stablehlo.").is_some_and(|name| FREE.contains(&name))
    };
    hoist(module, |module, op| {
        let is_data = |&operand: &Value| {
            let mut source = module.defining_op(operand);
            // A repeated operand would make the result larger than what the loop reads now.
            while let Some(view) = source.filter(|&view| is_free(module, view)) {
                match module.operands(view) {
                    [viewed] if !module.name(view).contains("broadcast") => {
                        source = module.defining_op(*viewed);
                    }
                    _ => return false,
                }
            }
            true
        };
        !is_free(module, op) && module.operands(op).iter().any(is_data)
    });
}

fn hoist(module: &mut Module, is_worth_it: impl Fn(&Module, Op) -> bool) {
    let is_loop = |op| module.name(op).contains("While") || module.name(op) == "stablehlo.while";
    if !module.walk(module.root()).into_iter().any(is_loop) {
        return;
    }
    let (symbols, owned) = (SymbolTable::new(module, module.root()), owned_bodies(module));
    for function in callees_first(module, &symbols) {
        for op in module.walk(function.0).into_iter().rev() {
            let Some(Flow::Loop { condition, body }) = flow(module, &symbols, op) else { continue };
            let (blocks, has_regions) = ([condition, body], !module.regions(op).is_empty());
            let is_own = |block: &Block| {
                owned.contains(block) && module.block_owner(*block) != Some(function.0)
            };
            if has_regions || blocks.iter().all(is_own) {
                Loop { op, blocks, has_regions, carried: Vec::new() }.hoist(module, &is_worth_it);
            }
        }
    }
}

struct Loop {
    op: Op,
    /// The condition and the body.
    blocks: [Block; 2],
    has_regions: bool,
    /// The hoisted values that functions get as further state, each with the body's argument.
    carried: Vec<(Value, Value)>,
}

impl Loop {
    fn hoist(mut self, module: &mut Module, is_worth_it: &impl Fn(&Module, Op) -> bool) {
        let mut outside = self.unchanged_state(module);
        for block in self.blocks {
            let invariants = self.invariants(module, block, &outside);
            let mut needed = FxHashSet::default();
            for &op in invariants.iter().rev() {
                if needed.contains(&op) || is_worth_it(module, op) {
                    needed.insert(op);
                    needed.extend(
                        inputs(module, op).into_iter().filter_map(|it| module.defining_op(it)),
                    );
                }
            }
            let moved = invariants.into_iter().filter(|op| needed.contains(op));
            let moved: Vec<(Op, bool)> = moved.map(|op| (op, is_worth_it(module, op))).collect();
            for &(op, _) in &moved {
                module.clone_op(op, Position::Before(self.op), &mut outside);
            }
            for (op, is_replaced) in moved.into_iter().rev() {
                for result in Values::from(module.results(op)) {
                    if is_replaced && !module.uses(result).is_empty() {
                        let value = self.bring_in(module, outside.get(result), block);
                        module.replace_uses(result, value);
                    }
                }
                if module.is_dead(op) {
                    module.erase(op);
                }
            }
        }
        self.carry(module);
    }

    /// The operand that each argument is in every step, if there is one.
    fn unchanged_state(&self, module: &Module) -> ValueMap {
        let (mut map, body) = (ValueMap::default(), self.blocks[1]);
        for (index, &operand) in module.operands(self.op).iter().enumerate() {
            let next = module.returned(body)[index];
            if next == module.arguments(body)[index] || next == operand {
                let arguments = self.blocks.map(|block| module.arguments(block)[index]);
                let alike = arguments.into_iter().filter(|&it| module.ty(it) == module.ty(operand));
                alike.for_each(|argument| map.insert(argument, operand));
            }
        }
        map
    }

    /// The ops of `block` that could run in front of the loop, in order.
    fn invariants(&self, module: &Module, block: Block, state: &ValueMap) -> Vec<Op> {
        let (mut ops, mut found) = (Vec::new(), FxHashSet::default());
        for op in module.ops(block) {
            let is_fixed = |&value: &Value| {
                state.find(value).is_some()
                    || module.defining_op(value).is_some_and(|source| found.contains(&source))
                    || (self.has_regions && !is_defined_in(module, value, self.op))
            };
            let is_candidate = matches!(module.kind(op), OpKind::Pure | OpKind::Constant)
                && module.operands(op).iter().all(is_fixed);
            if is_candidate && inputs(module, op).iter().all(is_fixed) && is_harmless(module, op) {
                found.insert(op);
                ops.push(op);
            }
        }
        ops
    }

    /// What `block` knows a value from in front of the loop as.
    fn bring_in(&mut self, module: &mut Module, value: Value, block: Block) -> Value {
        if self.has_regions {
            return value;
        }
        let ty = module.ty(value).clone();
        let arguments = self.blocks.map(|block| module.add_argument(block, ty.clone()));
        module.add_result(self.op, ty);
        self.carried.push((value, arguments[1]));
        arguments[usize::from(block == self.blocks[1])]
    }

    fn carry(self, module: &mut Module) {
        let Some(end) = module.last_op(self.blocks[1]).filter(|_| !self.carried.is_empty()) else {
            return;
        };
        let (given, returned): (Vec<Value>, Vec<Value>) = self.carried.into_iter().unzip();
        for (user, more) in [(self.op, &given), (end, &returned)] {
            let operands = [module.operands(user), more].concat();
            module.set_operands(user, &operands);
        }
        let stated = module.attributes(self.op).value::<List<Shape>>("output_shapes");
        if let Some(List(mut shapes)) = stated.filter(|shapes| !shapes.is_empty()) {
            shapes.extend(given.iter().map(|&value| module.ty(value).shape().clone()));
            module.attributes_mut(self.op).set("output_shapes", List(shapes));
        }
        for function in self.blocks.map(|block| module.block_owner(block)).into_iter().flatten() {
            for stale in ["arg_attrs", "res_attrs", "tf._input_shapes"] {
                module.attributes_mut(function).remove(stale);
            }
            Function(function).update_type(module);
        }
    }
}

/// What `op` and its regions take from outside.
fn inputs(module: &Module, op: Op) -> Values {
    let used = module.walk(op).into_iter().flat_map(|inner| module.operands(inner)).copied();
    used.filter(|&value| module.regions(op).is_empty() || !is_defined_in(module, value, op))
        .collect()
}

/// Whether `op` is sure to end, and to do nothing but give its results.
fn is_harmless(module: &Module, op: Op) -> bool {
    module.walk(op).into_iter().all(|op| {
        let mut values = module.operands(op).iter().chain(module.results(op));
        let is_static = values.all(|&value| module.ty(value).shape().is_static());
        match (module.kind(op), module.name(op).split_once('.').unwrap_or_default()) {
            (OpKind::Constant | OpKind::Terminator, _) => true,
            (OpKind::Pure, ("stablehlo" | "chlo", name)) => {
                let takes_sizes = name.contains("dynamic")
                    && !["dynamic_slice", "dynamic_update_slice"].contains(&name);
                is_static && name != "while" && !takes_sizes
            }
            (OpKind::Pure, ("tf", _)) => lowers_without_checks(module, op).is_some(),
            _ => false,
        }
    })
}

/// An op's lowering shows whether any data can make it fail. Where sizes are unknown they could
/// too, unless the op is elementwise and has only one operand that is not a scalar.
fn lowers_without_checks(module: &Module, op: Op) -> Option<()> {
    let mut copy = NewOp::like(module, op).filter(|copy| copy.regions.is_empty())?;
    let mut types: Vec<Type> = module.types(&copy.operands);
    if !types.iter().all(|ty| ty.shape().is_static()) {
        let tensors = types.iter().filter(|ty| *ty.shape() != Shape::SCALAR).count();
        (tensors == 1 && crate::ops::is_elementwise(copy.def)).then_some(())?;
        types = types.iter().map(|ty| ty.with_shape(Shape::SCALAR)).collect();
    }
    let b = Builder::new(Module::new());
    let build = |arguments: &[Value]| {
        for (operand, &argument) in copy.operands.iter_mut().zip(arguments) {
            let known = module.constant(*operand).cloned();
            let known = known.map(|it| NewOp::new::<crate::ops::Const>(&[]).attribute("value", it));
            *operand = known.map_or(Ok(argument), |constant| b.build_one(constant))?;
        }
        let inserted = b.insert(copy)?;
        Ok(Values::from(b.module().results(inserted)))
    };
    let function = func::build(&b, "main", &types, build).ok()?;
    let lowered = crate::specialize(&b.finish().ok()?, function, &types).ok()?;
    let body = func::all(&lowered).next()?.body(&lowered)?;
    lowered.ops(body).all(|op| !lowered.has_effects(op)).then_some(())
}
