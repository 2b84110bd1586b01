//! Calls, branches and loops over the functions of the module. Each has a stateless twin, which
//! may be removed when nothing uses it.

use super::prelude::*;
use super::unrolling::{choose_with_pending, pending, settle_state, unroll};

family![
    PartitionedCall,
    StatefulPartitionedCall,
    If,
    StatelessIf,
    Case,
    StatelessCase,
    While,
    StatelessWhile,
    ToBool,
];

macro_rules! calls {
    ($($kind:ident $name:literal $view:ident),*) => {$(
        op! {
            /// Calls the function `f`.
            $kind $name $view(args: [Tensor]) {
                result_elements "Tout": List<Type> => derived::elements,
                f: Symbol,
                config: Name = "".into(),
                config_proto: std::sync::Arc<[u8]> = [].into(),
                executor_type: Name = "".into(),
            } -> [output]
        }

        impl Rules for $view {
            const CALLEE: Option<&'static str> = Some("f");

            fn infer(&self) -> Result<Vec<Type>> {
                Ok(unranked(&self.result_elements))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
                b.call(&self.f, &exprs(b, &self.args))
            }
        }
    )*};
}
calls!(Pure "tf.PartitionedCall" PartitionedCall, Effectful "tf.StatefulPartitionedCall" StatefulPartitionedCall);

macro_rules! ifs {
    ($($kind:ident $name:literal $view:ident),*) => {$(
        op! {
            /// Calls `then_branch` if `cond` is true, or not zero, or not empty; else `else_branch`.
            $kind $name $view(cond: Tensor, input: [Tensor]) {
                result_elements "Tout": List<Type> => derived::elements,
                then_branch: Symbol,
                else_branch: Symbol,
                output_shapes: List<Shape> = List::default(),
            } -> [output]
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                Ok(unranked(&self.result_elements))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
                let index = (!truth(b.expr(&self.cond))).convert(DType::I32);
                let branches = [self.then_branch.clone(), self.else_branch.clone()];
                choose(b, index, &branches, &self.input)
            }
        }
    )*};
}
ifs!(Effectful "tf.If" If, Pure "tf.StatelessIf" StatelessIf);

macro_rules! cases {
    ($($kind:ident $name:literal $view:ident),*) => {$(
        op! {
            /// Calls one of `branches`; an index out of range picks the last.
            $kind $name $view(branch_index: Index, input: [Tensor]) {
                result_elements "Tout": List<Type> => derived::elements,
                branches: List<Symbol>,
                output_shapes: List<Shape> = List::default(),
            } -> [output]
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                ensure!(!self.branches.is_empty(), "needs at least one branch");
                self.branch_index.expect_rank("branch_index", 0)
            }

            fn infer(&self) -> Result<Vec<Type>> {
                Ok(unranked(&self.result_elements))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
                let index = b.expr(&self.branch_index).convert(DType::I32);
                choose(b, index, &self.branches, &self.input)
            }
        }
    )*};
}
cases!(Effectful "tf.Case" Case, Pure "tf.StatelessCase" StatelessCase);

macro_rules! whiles {
    ($($kind:ident $name:literal $view:ident),*) => {$(
        op! {
            /// Applies `body` to its own results, starting from `input`, for as long as `cond` holds.
            $kind $name $view(input: [Tensor]) {
                cond: Symbol,
                body: Symbol,
                output_shapes: List<Shape> = List::default(),
                parallel_iterations: i64 = 10,
            } -> [output]
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                Ok(self.input.iter().map(|input| input.ty.with_shape(Shape::UNRANKED)).collect())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
                repeat(b, &self.cond, &self.body, &exprs(b, &self.input))
            }
        }
    )*};
}
whiles!(Effectful "tf.While" While, Pure "tf.StatelessWhile" StatelessWhile);

op! {
    /// Whether `input` counts as true: a scalar that is not zero, or a tensor that is not empty.
    Pure "tf.ToBool" ToBool(input: Tensor) -> output
}

impl Rules for ToBool {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::Bool))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(truth(b.expr(&self.input)))
    }
}

fn truth(x: Expr) -> Expr {
    match (x.rank(), x.dtype()) {
        (0, DType::Bool) => x,
        (0, _) => x.ne(0),
        _ => x.builder().scalar(DType::Bool, x.element_count() > 0),
    }
}

/// Calls the branch that `index` names. If it is constant, the others are never looked at.
fn choose<'b>(
    b: &'b Lowering,
    index: Expr<'b>,
    branches: &[Symbol],
    inputs: &[Operand],
) -> Result<Vec<Expr<'b>>> {
    let branch = |branch: usize| b.call(&branches[branch], &exprs(b, inputs));
    let meets_pending = std::cell::Cell::new(false);
    let plain_branch = |which| {
        let results = branch(which)?;
        meets_pending
            .set(index.constant().is_none() && results.iter().any(|&x| pending(b, x).is_some()));
        ensure!(!meets_pending.get(), "gives a list whose shape is not known");
        Ok(results)
    };
    let case =
        |branch: &dyn Fn(usize) -> Result<Vec<Expr<'b>>>| case(b, index, branches.len(), branch);
    match b.tentatively(|| case(&plain_branch), |_| true) {
        Err(_) if meets_pending.get() => choose_with_pending(b, branches.len(), branch, case),
        results => results,
    }
}

fn case<'b>(
    b: &'b Lowering,
    index: Expr<'b>,
    branch_count: usize,
    branch: &dyn Fn(usize) -> Result<Vec<Expr<'b>>>,
) -> Result<Vec<Expr<'b>>> {
    let mut first = None;
    b.case(index, branch_count, |which| {
        let results = branch(which)?;
        let (found, expected) = (types(&results), first.get_or_insert_with(|| types(&results)));
        ensure!(
            found == *expected,
            "has results whose shapes depend on data, which is not supported: one branch gives \
             {expected:?} and another {found:?}"
        );
        Ok(results)
    })
}

/// Builds a loop, or else writes out its steps.
fn repeat<'b>(
    b: &'b Lowering,
    cond: &Symbol,
    body: &Symbol,
    inputs: &[Expr<'b>],
) -> Result<Vec<Expr<'b>>> {
    b.tentatively(|| roll(b, cond, body, inputs), |_| true).or_else(|error| {
        let steps =
            || unroll(b, inputs, |state| holds(b, cond, state), |state| b.call(body, state));
        b.tentatively(steps, Option::is_some)?.ok_or(error)
    })
}

fn holds<'b>(b: &'b Lowering, cond: &Symbol, state: &[Expr<'b>]) -> Result<Expr<'b>> {
    match b.call(cond, state)?[..] {
        [condition] => Ok(truth(condition)),
        ref results => bail!("needs one result from @{}, but got {}", cond.0, results.len()),
    }
}

/// Builds a loop. What `body` only passes on stays outside it, so that a constant remains one.
fn roll<'b>(
    b: &'b Lowering,
    cond: &Symbol,
    body: &Symbol,
    inputs: &[Expr<'b>],
) -> Result<Vec<Expr<'b>>> {
    let mut changing = Vec::new();
    for index in 0..inputs.len() {
        if !b.passes_through(body, index)? {
            changing.push(index);
        }
    }
    let inputs = &settle_state(b, inputs, &mut changing, |state| b.call(body, state))?[..];
    let state_of = |all: &[Expr<'b>]| changing.iter().map(|&index| all[index]).collect::<Vec<_>>();
    let with_state = |state: &[Expr<'b>]| {
        let mut all = inputs.to_vec();
        changing.iter().zip(state).for_each(|(&index, &value)| all[index] = value);
        all
    };
    let goes_on = |state: &[Expr<'b>]| holds(b, cond, &with_state(state));
    let step = |state: &[Expr<'b>]| {
        let results = b.call(body, &with_state(state))?;
        let (before, after) = (types(inputs), types(&results));
        ensure!(
            before == after,
            "changes its shapes for a number of steps that depends on data, which is not \
             supported: {before:?} become {after:?}"
        );
        Ok(state_of(&results))
    };
    Ok(with_state(&b.while_loop(&state_of(inputs), goes_on, step)?))
}

fn types(values: &[Expr]) -> Vec<Type> {
    values.iter().map(|value| value.ty()).collect()
}

/// A function's result shapes are not visible from its caller; shape inference fills them in.
fn unranked(elements: &[Type]) -> Vec<Type> {
    elements.iter().cloned().map(Type::unranked).collect()
}
