//! The gradients of functions of one element.

use super::masked;
use crate::ops::activations::{SELU_ALPHA, SELU_SCALE};
use crate::ops::operands::common_shape;
use crate::ops::prelude::*;

/// In each formula, an operand's name stands for its elements.
macro_rules! gradients {
    ($($(#[doc = $doc:literal])*
       $name:literal $view:ident($first:ident: $constraint:ident, $second:ident)
           $({ $attribute:ident = $default:literal })? -> $result:ident = $formula:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view($first: (T & $constraint), $second: T) $({ $attribute: f32 = $default })? -> $result
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                self.$first.with_shape(common_shape([&self.$first, &self.$second])?)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let [$first, $second] = [&self.$first, &self.$second].map(|x| b.expr(x).widened());
                $(let $attribute = self.$attribute;)?
                Ok(($formula).convert(self.$first.dtype()?))
            }

            fn flops(&self) -> u64 {
                self.declared.elements().saturating_mul(2)
            }
        }
    )*};
}

gradients! {
    /// The gradient of `tf.Relu`. `features` may be its operand or its result.
    "tf.ReluGrad" ReluGrad(gradients: Real, features) -> backprops = masked(gradients, features.gt(0));
    /// The gradient of `tf.Relu6`. `features` may be its operand or its result.
    "tf.Relu6Grad" Relu6Grad(gradients: Real, features) -> backprops
        = masked(gradients, features.gt(0) & features.lt(6));
    /// The gradient of `tf.LeakyRelu`.
    "tf.LeakyReluGrad" LeakyReluGrad(gradients: Float, features) { alpha = 0.2 } -> backprops
        = features.gt(0).select(gradients, gradients * alpha);
    /// The gradient of `tf.Elu`, from its result.
    "tf.EluGrad" EluGrad(gradients: Float, outputs) -> backprops
        = outputs.lt(0).select((outputs + 1) * gradients, gradients);
    /// The gradient of `tf.Selu`, from its result.
    "tf.SeluGrad" SeluGrad(gradients: Float, outputs) -> backprops
        = gradients * outputs.lt(0).select(outputs + SELU_SCALE * SELU_ALPHA, SELU_SCALE);
    /// The gradient of `tf.Softplus`.
    "tf.SoftplusGrad" SoftplusGrad(gradients: Float, features) -> backprops = gradients * features.logistic();
    /// The gradient of `tf.Softsign`.
    "tf.SoftsignGrad" SoftsignGrad(gradients: Float, features) -> backprops
        = gradients / (features.abs() + 1).square();

    /// The gradient of `tf.Sigmoid`, from its result `y`.
    "tf.SigmoidGrad" SigmoidGrad(y: Inexact, dy) -> z = dy * y * (1.0 - y);
    /// The gradient of `tf.Tanh`, from its result `y`.
    "tf.TanhGrad" TanhGrad(y: Inexact, dy) -> z = dy * (1.0 - y.square());
    /// The gradient of `tf.Sqrt`, from its result `y`.
    "tf.SqrtGrad" SqrtGrad(y: Inexact, dy) -> z = 0.5 * dy / y.conj();
    /// The gradient of `tf.Rsqrt`, from its result `y`.
    "tf.RsqrtGrad" RsqrtGrad(y: Inexact, dy) -> z = -0.5 * (dy * y.conj()) * y.conj().square();
    /// The gradient of `tf.Reciprocal`, from its result `y`.
    "tf.ReciprocalGrad" ReciprocalGrad(y: Inexact, dy) -> z = -dy * y.conj() * y.conj();
    /// The gradient of `tf.Inv`, from its result `y`.
    "tf.InvGrad" InvGrad(y: Inexact, dy) -> z = -dy * y.conj() * y.conj();
}
