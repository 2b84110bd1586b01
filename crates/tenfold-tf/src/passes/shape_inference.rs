//! Infers each op's result types again from what is now known of its operands, and folds the ops
//! whose results are small, because constants tell further shapes. One walk in program order,
//! which follows each op into the functions that only it calls, and around their back edges.
//!
//! Before:  %s = "tf.Shape"(%x) : (tensor<2x3xf32>) -> tensor<?xi32>
//!          %y = "tf.Reshape"(%z, %s) : (tensor<?xf32>, tensor<?xi32>) -> tensor<*xf32>
//!
//! After:   %s = "tf.Const"() {value = dense<[2, 3]>}
//!          %y = "tf.Reshape"(%z, %s) : (tensor<?xf32>, tensor<2xi32>) -> tensor<2x3xf32>

use rustc_hash::FxHashSet;
use tenfold_ir::dataflow::Flow;
use tenfold_ir::func::{self, Call, Function};
use tenfold_ir::{
    Block, Builder, Context, Module, Name, NewOp, Op, OpDef, OpKind, Position, Result, SymbolTable,
    Type, Types, Value, Values,
};

use super::flows::{flow, owned_bodies};
use crate::ops;
use crate::state::restore_types;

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
    let mut owned = if functions.len() > 1 { owned_bodies(module) } else { FxHashSet::default() };
    let is_plain = |body: Block| module.ops(body).all(|op| module.regions(op).is_empty());
    let name_of = |body: Block| module.symbol_name(module.block_owner(body)?);
    owned
        .retain(|&body| is_plain(body) && name_of(body).is_some_and(|name| !pinned.contains(name)));
    let budget = VISITS_PER_OP * module.ops_created();
    let mut inference = Inference { symbols, owned, changes: Vec::new(), budget };
    module.edit(|b| {
        b.set_simplifies(false);
        functions.iter().try_for_each(|&function| inference.function(b, function))
    })?;
    for function in functions {
        function.update_type(module);
        if !pinned.is_empty() {
            restore_types(module, function);
        }
    }
    Ok(())
}

/// Nested loops whose shapes all change would take exponential time without this limit.
const VISITS_PER_OP: usize = 8;
/// How many calls deep arguments are refined.
const DEEPEST: usize = 32;

struct Inference {
    symbols: SymbolTable,
    /// The bodies whose arguments may get the types that their one caller gives them.
    owned: FxHashSet<Block>,
    /// Each refined value with its former type, so that a guess can be taken back.
    changes: Vec<(Value, Type)>,
    budget: usize,
}

fn inferred_ops(module: &Module, block: Block) -> Vec<Op> {
    let is_inferred = |def: &OpDef| def.dialect() == "tf" && def.kind != OpKind::Constant;
    module.ops(block).filter(|&op| module.def(op).is_some_and(is_inferred)).collect()
}

impl Inference {
    fn function(&mut self, b: &Builder, function: Function) -> Result<()> {
        let Some(block) = function.body(&b.module()) else { return Ok(()) };
        if !b.module().is_public(function.0) {
            self.all_or_none(&mut b.module_mut(), block, &[], DEEPEST);
            return Ok(());
        }
        let ops = inferred_ops(&b.module(), block);
        for op in ops {
            self.changes.clear();
            self.refine(&mut b.module_mut(), op, 0)?;
            fold(b, op)?;
        }
        Ok(())
    }

    fn set(&mut self, module: &mut Module, value: Value, ty: Type) {
        if *module.ty(value) != ty {
            self.changes.push((value, module.ty(value).clone()));
            module.set_type(value, ty);
        }
    }

    fn take_back(&mut self, module: &mut Module, mark: usize) {
        self.changes.drain(mark..).rev().for_each(|(value, ty)| module.set_type(value, ty));
    }

    /// Refines `block` for arguments of these types, and tells whether its ops accept them.
    fn all_or_none(
        &mut self,
        module: &mut Module,
        block: Block,
        given: &[Type],
        depth: usize,
    ) -> bool {
        let mark = self.changes.len();
        let fits =
            module.arguments(block).to_vec().into_iter().zip(given).all(|(argument, given)| {
                let ty = module.ty(argument).clone();
                let shape = ty.shape().merge(given.shape()).filter(|_| ty.is_tensor());
                shape.map(|shape| self.set(module, argument, ty.with_shape(shape))).is_some()
            });
        let ops = inferred_ops(module, block);
        self.budget = self.budget.saturating_sub(ops.len() + 1);
        let is_refined = fits && ops.into_iter().all(|op| self.refine(module, op, depth).is_ok());
        if !is_refined {
            self.take_back(module, mark);
        }
        is_refined
    }

    fn refine(&mut self, module: &mut Module, op: Op, depth: usize) -> Result<()> {
        let Some(types) = module.with_view(op, |view| view.result_types()) else { return Ok(()) };
        let mut types = types.at(module.location(op))?;
        if depth < DEEPEST && self.budget > 0 && !self.owned.is_empty() {
            self.callees(module, op, depth + 1);
        }
        let returned = returned_types(module, &self.symbols, op).unwrap_or_default();
        for (ty, returned) in types.iter_mut().zip(returned) {
            *ty = ty.merge(&returned).unwrap_or_else(|| ty.clone());
        }
        for (result, ty) in Values::from(module.results(op)).into_iter().zip(types) {
            self.set(module, result, ty);
        }
        Ok(())
    }

    fn callees(&mut self, module: &mut Module, op: Op, depth: usize) {
        match flow(module, &self.symbols, op) {
            Some(Flow::Choice { mut blocks, arguments, .. }) => {
                let given: Vec<Type> = module.types(&arguments);
                blocks.retain(|block| self.owned.contains(block));
                for block in blocks {
                    self.all_or_none(module, block, &given, depth);
                }
            }
            Some(Flow::Loop { condition, body }) if self.owned.contains(&body) => {
                let state = self.loop_state(module, op, body, depth);
                if let Some(state) = state.filter(|_| self.owned.contains(&condition)) {
                    self.all_or_none(module, condition, &state, depth);
                }
            }
            _ => {}
        }
    }

    /// Guesses that the state keeps its first shapes, and widens them until a step does.
    fn loop_state(
        &mut self,
        module: &mut Module,
        op: Op,
        body: Block,
        depth: usize,
    ) -> Option<Vec<Type>> {
        let (mark, mut state): (usize, Vec<Type>) =
            (self.changes.len(), module.types(module.operands(op)));
        while self.budget > 0 && self.all_or_none(module, body, &state, depth) {
            let join = |(ty, &next): (&Type, &Value)| {
                ty.with_shape(ty.shape().join(module.ty(next).shape()))
            };
            let widened: Vec<Type> = state.iter().zip(module.returned(body)).map(join).collect();
            if widened == state {
                return Some(state);
            }
            self.take_back(module, mark);
            state = widened;
        }
        None
    }
}

/// Whether a constant of this type may be copied.
pub(crate) fn is_small(ty: &Type) -> bool {
    ty.shape().element_count().get().is_some_and(|count| count <= MOST_FOLDED_ELEMENTS)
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
    let is_small = |&value: &Value| is_small(module.ty(value));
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
