//! One step of each optimiser, as a formula from the old values of its variables to the new.

use super::prelude::*;
use super::variable_updates::held_like;
use crate::rules::removed_by;
use crate::term::{Term, Terms};

family![
    ResourceApplyGradientDescent,
    ResourceApplyProximalGradientDescent,
    ResourceApplyMomentum,
    ResourceApplyKerasMomentum,
    ResourceApplyAdagrad,
    ResourceApplyAdagradV2,
    ResourceApplyAdagradDA,
    ResourceApplyProximalAdagrad,
    ResourceApplyAdadelta,
    ResourceApplyAdam,
    ResourceApplyAdamWithAmsgrad,
    ResourceApplyAdaMax,
    ResourceApplyRMSProp,
    ResourceApplyCenteredRMSProp,
    ResourceApplyFtrl,
    ResourceApplyFtrlV2,
    ResourceApplyAddSign,
    ResourceApplyPowerSign,
];

/// In each formula a variable's name stands for its old value. The operand `grad` has the shape
/// of the variables, and the others are scalars.
macro_rules! optimizers {
    ($(
        $(#[doc = $doc:literal])*
        $name:literal $view:ident[$($variable:ident),+]($($operand:ident),+ $(; $counter:ident)?) $(if $flag:ident = $default:literal)?
        $formula:block
    )*) => {$(
        op! {
            $(#[doc = $doc])*
            Effectful $name $view($($variable: Resource,)+ $($operand: (T & Number)),+ $(, $counter: Index)?)
                { use_locking: bool = false $(, $flag: bool = $default)? }
        }

        impl $view {
            /// The new values of the variables.
            pub(super) fn step<'b>(
                [$($variable),+]: [Term<'b>; [$(stringify!($variable)),+].len()],
                [$($operand),+ $(, $counter)?]: [Term<'b>; [$(stringify!($operand)),+ $(, stringify!($counter))?].len()],
                $($flag: bool,)?
            ) -> [Term<'b>; [$(stringify!($variable)),+].len()] $formula
        }

        impl Rules for $view {
            removed_by!("tf-device-decompose-resource-ops");

            fn infer(&self) -> Result<()> {
                Ok(())
            }

            fn decompose<'b>(&self, b: &'b Builder) -> Result<Option<Vec<Term<'b>>>> {
                let shape = held_like(&self.var, &self.grad.ty)?.shape().clone();
                let shape_of = |name| if name == "grad" { shape.clone() } else { Shape::SCALAR };
                $(let $variable = b.term(&self.$variable).read(&held_like(&self.$variable, &self.grad.ty)?);)+
                $(let $operand = b.term(&self.$operand).ensure_shape(&shape_of(stringify!($operand)));)+
                $(let $counter = b.term(&self.$counter).ensure_shape(&Shape::SCALAR).cast(self.grad.ty.element().clone());)?
                let [$($variable),+] = Self::step([$($variable),+], [$($operand),+ $(, $counter)?] $(, self.$flag)?);
                $(b.term(&self.$variable).assign($variable);)+
                Ok(Some(Vec::new()))
            }
        }
    )*};
}

optimizers! {
    /// A step against the gradient.
    "tf.ResourceApplyGradientDescent" ResourceApplyGradientDescent[var](alpha, grad) {
        [var - grad * alpha]
    }

    /// A step against the gradient, with L1 and L2 penalties.
    "tf.ResourceApplyProximalGradientDescent" ResourceApplyProximalGradientDescent[var](alpha, l1, l2, grad) {
        [proximal(var - grad * alpha, alpha, l1, l2)]
    }

    /// A step against a decaying sum of gradients.
    "tf.ResourceApplyMomentum" ResourceApplyMomentum[var, accum](lr, grad, momentum) if use_nesterov = false {
        let accum = accum * momentum + grad;
        [var - if use_nesterov { grad * lr + accum * momentum * lr } else { accum * lr }, accum]
    }

    /// A step along a decaying sum of steps.
    "tf.ResourceApplyKerasMomentum" ResourceApplyKerasMomentum[var, accum](lr, grad, momentum)
    if use_nesterov = false {
        let accum = accum * momentum - grad * lr;
        [var + if use_nesterov { accum * momentum - grad * lr } else { accum }, accum]
    }

    /// A step scaled down by the sum of all squared gradients.
    "tf.ResourceApplyAdagrad" ResourceApplyAdagrad[var, accum](lr, grad) if update_slots = true {
        let accum = if update_slots { accum + grad.square() } else { accum };
        [var - grad * lr * accum.rsqrt(), accum]
    }

    /// Adagrad, with `epsilon` added to the divisor.
    "tf.ResourceApplyAdagradV2" ResourceApplyAdagradV2[var, accum](lr, epsilon, grad) if update_slots = true {
        let accum = if update_slots { accum + grad.square() } else { accum };
        [var - grad * lr / (accum.sqrt() + epsilon), accum]
    }

    /// Adagrad by dual averaging: the variable follows from the sums of all gradients so far.
    "tf.ResourceApplyAdagradDA" ResourceApplyAdagradDA[var, gradient_accumulator, gradient_squared_accumulator](
        grad, lr, l1, l2; global_step
    ) {
        let (sum, squares) = (gradient_accumulator + grad, gradient_squared_accumulator + grad.square());
        let zero = var.scalar_like(0);
        let shrunk = sum.sign() * (sum.abs() - l1.maximum(zero) * global_step).maximum(zero);
        [-shrunk * lr / (l2 * global_step * lr + squares.sqrt()), sum, squares]
    }

    /// Adagrad, with L1 and L2 penalties.
    "tf.ResourceApplyProximalAdagrad" ResourceApplyProximalAdagrad[var, accum](lr, l1, l2, grad) {
        let accum = accum + grad.square();
        let rate = lr * accum.rsqrt();
        [proximal(var - grad * rate, rate, l1, l2), accum]
    }

    /// A step scaled by the ratio of recent steps to recent gradients.
    "tf.ResourceApplyAdadelta" ResourceApplyAdadelta[var, accum, accum_update](lr, rho, epsilon, grad) {
        let accum = accum * rho + grad.square() * (1 - rho);
        let step = (accum_update + epsilon).sqrt() * (accum + epsilon).rsqrt() * grad;
        [var - step * lr, accum, accum_update * rho + step.square() * (1 - rho)]
    }

    /// A step against the mean gradient, scaled down by its root mean square.
    "tf.ResourceApplyAdam" ResourceApplyAdam[var, m, v](beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad)
    if use_nesterov = false {
        let (m, v) = (average(m, grad, beta1), average(v, grad.square(), beta2));
        let rate = lr * (1 - beta2_power).sqrt() / (1 - beta1_power);
        let direction = if use_nesterov { grad * (1 - beta1) + beta1 * m } else { m };
        [var - direction * rate / (v.sqrt() + epsilon), m, v]
    }

    /// Adam, scaled down by the largest mean square so far.
    "tf.ResourceApplyAdamWithAmsgrad" ResourceApplyAdamWithAmsgrad[var, m, v, vhat](
        beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad
    ) {
        let (m, v) = (average(m, grad, beta1), average(v, grad.square(), beta2));
        let (rate, vhat) = (lr * (1 - beta2_power).sqrt() / (1 - beta1_power), vhat.maximum(v));
        [var - m * rate / (vhat.sqrt() + epsilon), m, v, vhat]
    }

    /// Adam, scaled down by a decaying maximum of the gradients.
    "tf.ResourceApplyAdaMax" ResourceApplyAdaMax[var, m, v](beta1_power, lr, beta1, beta2, epsilon, grad) {
        let (m, v) = (average(m, grad, beta1), (beta2 * v).maximum(grad.abs()));
        [var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v]
    }

    /// Momentum over gradients that are scaled down by their root mean square.
    "tf.ResourceApplyRMSProp" ResourceApplyRMSProp[var, ms, mom](lr, rho, momentum, epsilon, grad) {
        let ms = average(ms, grad.square(), rho);
        let mom = mom * momentum + grad * lr / (ms + epsilon).sqrt();
        [var - mom, ms, mom]
    }

    /// Momentum over gradients that are scaled down by their standard deviation.
    "tf.ResourceApplyCenteredRMSProp" ResourceApplyCenteredRMSProp[var, mg, ms, mom](
        lr, rho, momentum, epsilon, grad
    ) {
        let (mg, ms) = (average(mg, grad, rho), average(ms, grad.square(), rho));
        let mom = mom * momentum + grad * lr / (ms - mg.square() + epsilon).sqrt();
        [var - mom, mg, ms, mom]
    }

    /// Follows the regularised leader.
    "tf.ResourceApplyFtrl" ResourceApplyFtrl[var, accum, linear](grad, lr, l1, l2, lr_power)
    if multiply_linear_by_lr = false {
        ftrl([var, accum, linear], [grad, grad], [lr, l1, l2, lr_power], multiply_linear_by_lr)
    }

    /// Follows the regularised leader, with a further penalty on the variable's size.
    "tf.ResourceApplyFtrlV2" ResourceApplyFtrlV2[var, accum, linear](grad, lr, l1, l2, l2_shrinkage, lr_power)
    if multiply_linear_by_lr = false {
        let shrunk = grad + 2 * l2_shrinkage * var;
        ftrl([var, accum, linear], [grad, shrunk], [lr, l1, l2, lr_power], multiply_linear_by_lr)
    }

    /// A step that is longer, by a term, where the gradient keeps its sign.
    "tf.ResourceApplyAddSign" ResourceApplyAddSign[var, m](lr, alpha, sign_decay, beta, grad) {
        let m = m * beta + grad * (1 - beta);
        [var - lr * (alpha + sign_decay * grad.sign() * m.sign()) * grad, m]
    }

    /// A step that is longer, by a factor, where the gradient keeps its sign.
    "tf.ResourceApplyPowerSign" ResourceApplyPowerSign[var, m](lr, logbase, sign_decay, beta, grad) {
        let m = m * beta + grad * (1 - beta);
        [var - lr * (logbase * sign_decay * grad.sign() * m.sign()).exp() * grad, m]
    }
}

/// A moving average after one more sample.
fn average<'b>(mean: Term<'b>, sample: Term<'b>, decay: Term<'b>) -> Term<'b> {
    mean + (sample - mean) * (1 - decay)
}

fn proximal<'b>(x: Term<'b>, rate: Term<'b>, l1: Term<'b>, l2: Term<'b>) -> Term<'b> {
    let zero = x.scalar_like(0);
    x.sign() * (x.abs() - rate * l1.maximum(zero)).maximum(zero) / (1 + l2 * rate)
}

fn ftrl<'b>(
    [var, accum, linear]: [Term<'b>; 3],
    [grad, shrunk_grad]: [Term<'b>; 2],
    [lr, l1, l2, lr_power]: [Term<'b>; 4],
    multiply_linear_by_lr: bool,
) -> [Term<'b>; 3] {
    let new_accum = accum + grad.square();
    let (before, after) = (accum.pow(-lr_power), new_accum.pow(-lr_power));
    let (linear, threshold, quadratic) = if multiply_linear_by_lr {
        (linear + (shrunk_grad * lr - (after - before) * var), l1 * lr, after + 2 * l2 * lr)
    } else {
        (linear + (shrunk_grad - (after - before) / lr * var), l1, after / lr + 2 * l2)
    };
    let best = (threshold * linear.sign() - linear) / quadratic;
    [linear.abs().gt(threshold).select(best, var.scalar_like(0)), new_accum, linear]
}
