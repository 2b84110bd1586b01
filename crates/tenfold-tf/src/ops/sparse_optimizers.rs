//! The optimisers' steps for a gradient that has only some rows.

use tenfold_ir::NewOp;

use super::optimizers::*;
use super::prelude::*;
use super::variable_updates::held_like;
use crate::rules::removed_by;
use crate::term::{Term, Terms, blame};

/// Each op takes the step of its dense twin, whose operands are its own without `indices`.
macro_rules! sparse_optimizers {
    ($(
        $name:literal $view:ident = $dense:ident[$($variable:ident),+]
            ($($before:ident,)* [grad] $(, $after:ident)* $(; $counter:ident)?) $(if $flag:ident = $default:literal)?;
    )*) => {
        family![$($view),*];
        $(op! {
            /// Takes the dense optimiser's step on the rows at `indices`, one after another.
            Effectful $name $view(
                $($variable: Resource,)+ $($before: (T & Number),)* grad: (T & Number), indices: Index
                $(, $after: (T & Number))* $(, $counter: Index)?
            ) { use_locking: bool = false $(, $flag: bool = $default)? }
        }

        impl Rules for $view {
            removed_by!("tf-device-decompose-resource-ops");

            fn verify(&self) -> Result<()> {
                self.indices.expect_rank("indices", 1)?;
                self.grad.expect_rank_at_least("grad", 1)
            }

            fn infer(&self) -> Result<()> {
                Ok(())
            }

            fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
                let scalar = |operand: &Operand| b.term(operand).ensure_shape(&Shape::SCALAR);
                $(let $before = scalar(&self.$before);)*
                $(let $after = scalar(&self.$after);)*
                $(let $counter = scalar(&self.$counter).cast(self.grad.ty.element().clone());)?
                update_rows($name, [$(&self.$variable),+], &self.grad, b.term(&self.indices), |rows, grad| {
                    $dense::step(rows, [$($before,)* grad $(, $after)* $(, $counter)?] $(, self.$flag)?)
                })?;
                Ok(Some(Vec::new()))
            }
        })*
    };
}

sparse_optimizers! {
    "tf.ResourceSparseApplyProximalGradientDescent" ResourceSparseApplyProximalGradientDescent
        = ResourceApplyProximalGradientDescent[var](alpha, l1, l2, [grad]);
    "tf.ResourceSparseApplyMomentum" ResourceSparseApplyMomentum
        = ResourceApplyMomentum[var, accum](lr, [grad], momentum) if use_nesterov = false;
    "tf.ResourceSparseApplyKerasMomentum" ResourceSparseApplyKerasMomentum
        = ResourceApplyKerasMomentum[var, accum](lr, [grad], momentum) if use_nesterov = false;
    "tf.ResourceSparseApplyAdagrad" ResourceSparseApplyAdagrad
        = ResourceApplyAdagrad[var, accum](lr, [grad]) if update_slots = true;
    "tf.ResourceSparseApplyAdagradV2" ResourceSparseApplyAdagradV2
        = ResourceApplyAdagradV2[var, accum](lr, epsilon, [grad]) if update_slots = true;
    "tf.ResourceSparseApplyAdagradDA" ResourceSparseApplyAdagradDA
        = ResourceApplyAdagradDA[var, gradient_accumulator, gradient_squared_accumulator]([grad], lr, l1, l2; global_step);
    "tf.ResourceSparseApplyProximalAdagrad" ResourceSparseApplyProximalAdagrad
        = ResourceApplyProximalAdagrad[var, accum](lr, l1, l2, [grad]);
    "tf.ResourceSparseApplyAdadelta" ResourceSparseApplyAdadelta
        = ResourceApplyAdadelta[var, accum, accum_update](lr, rho, epsilon, [grad]);
    "tf.ResourceSparseApplyRMSProp" ResourceSparseApplyRMSProp
        = ResourceApplyRMSProp[var, ms, mom](lr, rho, momentum, epsilon, [grad]);
    "tf.ResourceSparseApplyCenteredRMSProp" ResourceSparseApplyCenteredRMSProp
        = ResourceApplyCenteredRMSProp[var, mg, ms, mom](lr, rho, momentum, epsilon, [grad]);
    "tf.ResourceSparseApplyFtrl" ResourceSparseApplyFtrl
        = ResourceApplyFtrl[var, accum, linear]([grad], lr, l1, l2, lr_power) if multiply_linear_by_lr = false;
    "tf.ResourceSparseApplyFtrlV2" ResourceSparseApplyFtrlV2
        = ResourceApplyFtrlV2[var, accum, linear]([grad], lr, l1, l2, l2_shrinkage, lr_power)
        if multiply_linear_by_lr = false;
}

/// Applies `step` to the variables' rows at `indices`. A row that is named several times takes its
/// steps in order, so each round of a loop takes the earliest step that is left for every row.
fn update_rows<'b, const N: usize>(
    name: &str,
    handles: [&Operand; N],
    gradient: &Operand,
    indices: Term<'b>,
    step: impl FnOnce([Term<'b>; N], Term<'b>) -> [Term<'b>; N],
) -> Result<()> {
    let b = indices.builder();
    let mut variables = Vec::new();
    for handle in handles {
        variables.push(b.term(handle).read(&held_like(handle, &gradient.ty)?));
    }
    let rows: Vec<Term> = variables.iter().map(|variable| variable.gather(indices, name)).collect();
    let gradient = b.term(gradient);
    let shapes = [rows[0].shape(), gradient.shape()];
    let agree = shapes[0].eq(shapes[1]).reduce::<super::All>();
    agree.require(name, "needs 'grad' to have the shape {} but got {}", &shapes);

    // Steps are numbered by their position. A row is kept at the position of its first step.
    let [_, groups] =
        b.terms::<super::Unique, 2>(&[indices], |op| op.attribute("out_idx", DType::I32));
    let count = indices.size();
    let earliest =
        |steps: Term<'b>, groups| steps.op::<super::UnsortedSegmentMin>(&[groups, count], |op| op);
    let homes = earliest(count.range(), groups).gather(groups, name);

    // The loop carries each step's number, or `count` once it is taken, and then the rows.
    let start: Values =
        [count.range()].iter().chain(&rows).map(|it| it.finish()).collect::<Result<_>>()?;
    let types: Vec<Type> = b.module().types(&start);
    let goes_on = b.region::<super::Yield>(&types, |state| {
        [b.term(state[0]).lt(count).reduce::<super::Any>().finish()].into_iter().collect()
    })?;
    let round = b.region::<super::Yield>(&types, |state| {
        let (left, old) = (b.term(state[0]), std::array::from_fn(|at| b.term(state[1 + at])));
        let turns = earliest(left, homes);
        let has_turn = turns.lt(count);
        let new = step(old, gradient.gather(has_turn.select(turns, b.int(0)), name));
        let kept = new
            .iter()
            .zip(old)
            .map(|(&new, old)| has_turn.op::<super::Select>(&[new, old], |op| op));
        let left = turns.gather(homes, name).eq(left).select(count, left);
        [left].into_iter().chain(kept).map(Term::finish).collect()
    })?;
    let repeat = NewOp::new::<super::WhileRegion>(&start).attribute("is_stateless", false);
    let last = b.build(repeat.region(goes_on).region(round))?;

    for ((handle, variable), &rows) in handles.into_iter().zip(variables).zip(&last[1..]) {
        let update = [indices.expand_dims(1), b.term(rows).gather(homes, name)];
        b.term(handle).assign(variable.op::<super::TensorScatterUpdate>(&update, blame(name)));
    }
    Ok(())
}
