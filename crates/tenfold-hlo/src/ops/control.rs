//! Control flow, tuples and tokens.

use tenfold_ir::{
    Body, Builder, DType, Module, NewOp, Op, Position, Result, Shape, Type, TypeKind, Types, Values,
};
use tenfold_ir::{bail, ensure, error, family, smallvec};

use crate::gradient::rule::gradients;
use crate::interpreter::{Data, Datum, Known, Run};
use crate::rules::{NEVER_FOLD, Rules, Style, just, one, op};
use crate::typing;

family![
    Return,
    If,
    Case,
    While,
    Tuple,
    GetTupleElement,
    OptimizationBarrier,
    AfterAll,
    CreateToken
];

op! {
    /// Returns from a region.
    Terminator "stablehlo.return" Return(results: [Any])
}

impl Rules for Return {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        Ok(Types::new())
    }
}

op! {
    /// Runs one of two regions.
    Pure "stablehlo.if" If(pred: Bool) regions(true_branch, false_branch) -> [results]
}

impl If {
    fn chosen(&self) -> Result<&Body> {
        Ok(if self.pred.data()?.at(0).is_zero() { &self.false_branch } else { &self.true_branch })
    }
}

impl Rules for If {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        typing::expect_scalar("pred", &self.pred)?;
        branch_results(&[self.true_branch.clone(), self.false_branch.clone()])
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        run.body(self.chosen()?, Data::new())
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        inline(b, self.chosen().ok()?, &self.declared)
    }
}

op! {
    /// Runs the branch that `index` names, or the last if it is out of range.
    Pure "stablehlo.case" Case(index: Int) regions([branches]) -> [results]
}

pub(crate) fn chosen_branch(index: i128, count: usize) -> usize {
    usize::try_from(index).unwrap_or(count).min(count - 1)
}

impl Case {
    fn chosen(&self) -> Result<&Body> {
        let count = self.branches.len();
        let index = if count == 1 { 0 } else { self.index.data()?.at(0).to_i128() };
        Ok(&self.branches[chosen_branch(index, count)])
    }
}

impl Rules for Case {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (ty, expected) = (&self.index.ty, Type::ranked(&[], DType::I32));
        ensure!(ty.is_compatible(&expected), "needs 'index' to be a {expected}, but got {ty}");
        branch_results(&self.branches)
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        run.body(self.chosen()?, Data::new())
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        inline(b, self.chosen().ok()?, &self.declared)
    }
}

/// What is known of the results, whichever branch runs.
fn branch_results(branches: &[Body]) -> Result<Types> {
    let Some(first) = branches.first() else { bail!("needs at least one branch") };
    let mut types: Types = first.results.iter().cloned().collect();
    for (index, branch) in branches.iter().enumerate() {
        typing::expect_body(&format!("branch {index}"), branch, &[], &first.results)?;
        for (ty, other) in types.iter_mut().zip(&branch.results).filter(|(ty, other)| *ty != *other)
        {
            if ty.is_tensor() {
                *ty = ty.with_shape(ty.shape().join(other.shape()));
            }
        }
    }
    Ok(types)
}

/// Moves a branch's ops to the builder's position, and gives what it returns.
fn inline(b: &Builder, branch: &Body, results: &[Type]) -> Option<Values> {
    let mut module = b.module_mut();
    let block = module.entry(branch.region).filter(|_| branch.results == results)?;
    let ops: Vec<Op> = module.ops(block).filter(|&op| module.next_op(op).is_some()).collect();
    ops.into_iter().for_each(|op| module.insert(op, b.position()));
    Some(module.returned(block).into())
}

op! {
    /// Applies `body` to the operands for as long as `cond` holds.
    Pure "stablehlo.while" While(operands: [Any]) regions(cond, body) -> [results]
}

impl Rules for While {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let types = typing::types(&self.operands);
        typing::expect_body(
            "cond",
            &self.cond,
            &types,
            &[Type::tensor(Shape::SCALAR, DType::Bool)],
        )?;
        typing::expect_body("body", &self.body, &types, &self.body.arguments)?;
        Ok(self.body.arguments.iter().cloned().collect())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let mut state: Data = run.operands.into();
        while !run.body(&self.cond, state.clone())?.remove(0).into_tensor()?.at(0).is_zero() {
            state = run.body(&self.body, state)?;
        }
        Ok(state)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let never_runs = |module: &Module| {
            let block = module.entry(self.cond.region)?;
            let answer = module.constant(*module.returned(block).first()?)?.splat()?;
            Some(answer.is_zero() && !module.ops(block).any(|op| module.has_effects(op)))
        };
        if never_runs(&b.module()) == Some(true) {
            return Some(self.operands.iter().map(|operand| operand.value).collect());
        }
        self.without_invariants(b)
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

impl While {
    /// The loop with its regions using directly the operands that no step changes, so that
    /// weights are still constants inside it.
    fn without_invariants(&self, b: &Builder) -> Option<Values> {
        let mut results: Values = self.operands.iter().map(|operand| operand.value).collect();
        let mut module = b.module_mut();
        let (cond, body) = (module.entry(self.cond.region)?, module.entry(self.body.region)?);
        let changes = |index: usize| {
            let (start, next) = (results[index], module.returned(body)[index]);
            let types =
                [&self.cond.arguments[index], &self.body.arguments[index], &self.declared[index]];
            (next != module.arguments(body)[index] && next != start)
                || types != [module.ty(start); 3]
        };
        let changing: Vec<usize> = (0..results.len()).filter(|&index| changes(index)).collect();
        if changing.len() == results.len() {
            return None;
        }
        let mut smaller = NewOp::new::<While>(&typing::pick(&results, &changing));
        smaller.declared = changing.iter().map(|&index| self.declared[index].clone()).collect();
        let (terminator, next) =
            (module.last_op(body)?, typing::pick(module.returned(body), &changing));
        module.set_operands(terminator, &next);
        for old in [cond, body] {
            let (region, block) = module.create_body(&[]);
            let (arguments, mut replacements) = (module.arguments(old).to_vec(), results.clone());
            for &index in &changing {
                let ty = module.ty(arguments[index]).clone();
                replacements[index] = module.add_argument(block, ty);
            }
            arguments
                .into_iter()
                .zip(replacements)
                .for_each(|(old, new)| module.replace_uses(old, new));
            let ops: Vec<Op> = module.ops(old).collect();
            ops.into_iter().for_each(|op| module.insert(op, Position::End(block)));
            smaller.regions.push(region);
        }
        drop(module);
        let smaller = b.insert(smaller).ok()?;
        changing
            .iter()
            .zip(b.module().results(smaller))
            .for_each(|(&index, &value)| results[index] = value);
        Some(results)
    }
}

op! {
    /// The operands as one value.
    Pure "stablehlo.tuple" Tuple(val: [Any]) -> result
}

impl Rules for Tuple {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        one(Type::new(TypeKind::Tuple(typing::types(&self.val))))
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        Ok(smallvec![Datum::Tuple(run.operands.into())])
    }

    /// Putting a tuple's own elements together again gives that tuple.
    fn simplify(&self, b: &Builder) -> Option<Values> {
        let source = |index: usize| {
            let part = b.producer::<GetTupleElement>(self.val.get(index)?.value)?;
            (part.index as usize == index).then_some(part.operand.value)
        };
        just(source(0)?).filter(|_| (1..self.val.len()).all(|index| source(index) == source(0)))
    }
}

op! {
    /// One element of a tuple.
    Pure "stablehlo.get_tuple_element" GetTupleElement(operand: Any) { index: i32 } -> result
}

impl Rules for GetTupleElement {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let ty = &self.operand.ty;
        let TypeKind::Tuple(types) = ty.kind() else { bail!("needs a tuple, but got {ty}") };
        let element = usize::try_from(self.index).ok().and_then(|index| types.get(index));
        one(element.ok_or_else(|| error!("has no element {} in {ty}", self.index))?.clone())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let [Datum::Tuple(items)] = run.operands else { bail!("expected a tuple") };
        Ok(smallvec![items[self.index as usize].clone()])
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        just(b.producer::<Tuple>(self.operand.value)?.val.get(self.index as usize)?.value)
    }
}

op! {
    /// The operands, which no optimisation looks through.
    Pure "stablehlo.optimization_barrier" OptimizationBarrier(operands: [Any]) -> [results]
}

impl Rules for OptimizationBarrier {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        Ok(typing::types(&self.operands).into())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        Ok(run.operands.into())
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

op! {
    /// A token that comes after all of the inputs.
    Pure "stablehlo.after_all" AfterAll(inputs: [Token]) -> result
}

op! {
    /// A token that comes after nothing.
    Pure "stablehlo.create_token" CreateToken() -> output
}

macro_rules! token_rules {
    ($($view:ident),*) => {
        $(impl Rules for $view {
            const STYLE: Style = Style::Raw;

            fn infer(&self) -> Result<Types> {
                one(Type::new(TypeKind::Token))
            }

            fn evaluate(&self, _: &Run) -> Result<Data> {
                Ok(smallvec![Datum::Token])
            }
        })*
    };
}

token_rules!(AfterAll, CreateToken);

gradients! { |op, g|
    OptimizationBarrier() => Vec::from_iter((0..op.y.len()).map(|result| op.given(result)));
}
