//! Sparse conditional constant propagation: finds the values that are the same small constant in
//! every run, through branches, loops and calls, and uses those constants. Linear.
//!
//! Before:  %n, %x = "tf.While"(%one, %a) {body = @step}     where @step returns %n * %n
//!          %y = "tf.Mul"(%x, %n)
//!
//! After:   %y = "tf.Mul"(%x, %one)

use rustc_hash::FxHashMap;
use tenfold_hlo::ops::Constant;
use tenfold_ir::dataflow::{Analysis, Flow, Solution, solve};
use tenfold_ir::passes::eliminate_dead_code;
use tenfold_ir::{
    Attributes, Builder, Declared, Elements, Module, NewOp, Op, OpDef, OpKind, Position, Source,
    SymbolTable, Type, Value, Values, verify_op,
};

use super::flows::flow;
use super::shape_inference::is_small;
use crate::ops::{self, chosen_branch};

/// Works on `tf` ops and on StableHLO.
pub fn propagate_constants(module: &mut Module) {
    let symbols = SymbolTable::new(module, module.root());
    let solution = solve(module, &Constants { symbols });
    let ops = module.walk(module.root());
    let is_tensorflow = ops.iter().any(|&op| module.name(op).starts_with("tf."));
    let def = if is_tensorflow { ops::Const::def() } else { Constant::def() };
    let mut rewriter = Rewriter { solution, def, made: FxHashMap::default() };
    ops.into_iter().for_each(|op| rewriter.use_constants(module, op));
    eliminate_dead_code(module);
}

struct Constants {
    symbols: SymbolTable,
}

impl Analysis for Constants {
    /// `None` for a value that varies, or is too large to copy.
    type Fact = Option<Elements>;

    fn unknown(&self) -> Self::Fact {
        None
    }

    fn join(&self, a: &Self::Fact, b: &Self::Fact) -> Self::Fact {
        a.clone().filter(|_| a == b)
    }

    fn flow(&self, module: &Module, op: Op) -> Option<Flow> {
        flow(module, &self.symbols, op)
    }

    fn transfer(
        &self,
        module: &Module,
        op: Op,
        operands: &[Self::Fact],
    ) -> Option<Vec<Self::Fact>> {
        let results = match module.kind(op) {
            OpKind::Constant => vec![module.constant(*module.results(op).first()?)?.clone()],
            _ => evaluate(module, op, operands)?,
        };
        let is_kept =
            |constant: &Elements| is_small(constant.ty()) && constant.ty().dtype().is_some();
        Some(results.into_iter().map(|constant| Some(constant).filter(is_kept)).collect())
    }

    fn chosen(&self, module: &Module, op: Op, selector: &Self::Fact) -> Option<usize> {
        let named = module.attributes(op).value::<tenfold_ir::List<tenfold_ir::Symbol>>("branches");
        let is_case =
            named.is_some() || ["tf.CaseRegion", "stablehlo.case"].contains(&module.name(op));
        let count = named.map_or(module.regions(op).len(), |branches| branches.len());
        chosen_branch(selector.as_ref()?, is_case.then_some(count))
    }
}

/// Folds a copy of `op` in a module of its own.
fn evaluate(module: &Module, op: Op, operands: &[Option<Elements>]) -> Option<Vec<Elements>> {
    let reads_shapes = ["tf.Shape", "tf.ShapeN", "tf.Size", "tf.Rank"].contains(&module.name(op));
    (reads_shapes || operands.iter().all(Option::is_some)).then_some(())?;
    let mut copy = NewOp::like(module, op)?;
    let (b, is_tensorflow) = (Builder::new(Module::new()), copy.def.dialect() == "tf");
    let def = if is_tensorflow { ops::Const::def() } else { Constant::def() };
    for (operand, known) in copy.operands.iter_mut().zip(operands) {
        *operand = match known {
            Some(known) => constant(&mut b.module_mut(), def, known, b.position()),
            None => b.module_mut().create_placeholder(module.ty(*operand).clone()),
        };
    }
    if is_tensorflow {
        let copy = b.insert(copy).ok()?;
        return crate::fold(&b.module(), copy);
    }
    b.build(copy).ok()?.into_iter().map(|result| b.constant(result)).collect()
}

fn constant(module: &mut Module, def: &'static OpDef, value: &Elements, at: Position) -> Value {
    let location = match at {
        Position::Before(op) => module.location(op).clone(),
        Position::End(_) => Default::default(),
    };
    let attributes = Attributes::new().with("value", value.clone());
    let op = module.create_op(def.into(), &[], &[value.ty().clone()], attributes, &[], location);
    module.insert(op, at);
    module.results(op)[0]
}

struct Rewriter {
    solution: Solution<Option<Elements>>,
    def: &'static OpDef,
    made: FxHashMap<Value, Value>,
}

impl Rewriter {
    fn use_constants(&mut self, module: &mut Module, op: Op) {
        if !module.parent_block(op).is_some_and(|block| self.solution.is_reached(block)) {
            return;
        }
        let before = Values::from(module.operands(op));
        let takes_any_shape = module.name(op).starts_with("tf.");
        let after: Values = before
            .iter()
            .map(|&value| self.constant_for(module, value, takes_any_shape).unwrap_or(value))
            .collect();
        if after != before {
            module.set_operands(op, &after);
            // An op that its constants make invalid fails only if it runs, as it did before.
            if verify_op(module, op).is_err() {
                module.set_operands(op, &before);
            }
        }
    }

    fn constant_for(&mut self, module: &mut Module, value: Value, is_free: bool) -> Option<Value> {
        let known =
            self.solution.fact(value)?.as_ref().filter(|_| module.constant(value).is_none())?;
        let (ty, found): (&Type, _) = (module.ty(value), known.ty());
        (ty == found || (is_free && ty.is_compatible(found))).then_some(())?;
        let first = match module.source(value) {
            Source::Result(op, _) => op,
            Source::Argument(block, _) => module.ops(block).next()?,
            Source::Placeholder => return None,
        };
        let made = || constant(module, self.def, known, Position::Before(first));
        Some(*self.made.entry(value).or_insert_with(made))
    }
}
