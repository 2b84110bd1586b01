//! The activation functions of neural networks.

use super::operands::elements;
use super::prelude::*;
use super::unary::unary_ops;

unary_ops! {
    /// `max(features, 0)`.
    "tf.Relu" Relu(features: Real) -> activations = |x| x.maximum(0);
    /// `features`, kept between 0 and 6.
    "tf.Relu6" Relu6(features: Real) -> activations = |x| x.clamp(0, 6);
    /// `1 / (1 + exp(-x))`.
    "tf.Sigmoid" Sigmoid(x: Inexact) -> y = |x| x.logistic();
    /// `exp(features) - 1` below 0, and `features` above.
    "tf.Elu" Elu(features: Float) -> activations = |x| x.lt(0).select(x.expm1(), x);
    /// The self-normalising form of `tf.Elu`.
    "tf.Selu" Selu(features: Float) -> activations = |x| x.precisely(selu);
    /// `log(1 + exp(features))`.
    "tf.Softplus" Softplus(features: Float) -> activations = |x| x.precisely(softplus);
    /// `features / (|features| + 1)`.
    "tf.Softsign" Softsign(features: Float) -> activations = |x| x / (x.abs() + 1);

    and [LeakyRelu, Softmax, LogSoftmax]
}

pub(super) const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
pub(super) const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

fn selu(x: Expr) -> Expr {
    x.lt(0).select(SELU_SCALE * SELU_ALPHA * x.expm1(), SELU_SCALE * x)
}

fn softplus(x: Expr) -> Expr {
    x.maximum(0) + (-x.abs()).exp().log1p() // so that exp cannot overflow
}

op! {
    /// `alpha * features` below 0, and `features` above.
    Pure "tf.LeakyRelu" LeakyRelu(features: Float) { alpha: f32 = 0.2 } -> activations
}

impl Rules for LeakyRelu {
    fn infer(&self) -> Result<Type> {
        Ok(self.features.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.features);
        Ok(x.gt(0).select(x, x * self.alpha))
    }

    fn flops(&self) -> u64 {
        self.declared.elements()
    }
}

op! {
    /// `exp(logits)`, scaled to sum to 1 along the last axis.
    Pure "tf.Softmax" Softmax(logits: Float) -> softmax
}

impl Rules for Softmax {
    fn verify(&self) -> Result<()> {
        self.logits.expect_rank_at_least("logits", 1)
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.logits.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.logits).precisely(|x| {
            let weights = (x - x.max_keepdims(-1)).exp(); // so that exp cannot overflow
            weights / weights.sum_keepdims(-1)
        }))
    }

    fn flops(&self) -> u64 {
        elements(self.logits.shape()).saturating_mul(5)
    }
}

op! {
    /// The logarithm of `tf.Softmax`.
    Pure "tf.LogSoftmax" LogSoftmax(logits: Float) -> logsoftmax
}

impl Rules for LogSoftmax {
    fn verify(&self) -> Result<()> {
        self.logits.expect_rank_at_least("logits", 1)
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.logits.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.logits).precisely(|x| {
            let z = x - x.max_keepdims(-1);
            z - z.exp().sum_keepdims(-1).log()
        }))
    }

    fn flops(&self) -> u64 {
        elements(self.logits.shape()).saturating_mul(5)
    }
}

gradients! { |op, g|
    Relu() -> y => g.only_where(y.is_positive());
    Relu6() -> y => g.only_where(y.is_positive().and(y.lt(y.scalar_like(6))));
    LeakyRelu(x) => x.is_positive().select(g, g * op.attribute::<f64>("alpha")?);
    Elu() -> y => y.lt(y.scalar_like(0)).select(g * (y + 1), g);
    Selu() -> y => {
        y.lt(y.scalar_like(0)).select(g * (y + SELU_SCALE * SELU_ALPHA), g * SELU_SCALE)
    };
    Sigmoid() -> y => g.times(y * (1 - y));
    Softplus(x) => g * x.sigmoid();
    Softsign(x) => g / (x.abs() + 1).square();
    Softmax() -> y => (g - (g * y).keeping("Sum", op.int(-1))) * y;
    LogSoftmax() -> y => g - g.keeping("Sum", op.int(-1)) * y.exp();
}
