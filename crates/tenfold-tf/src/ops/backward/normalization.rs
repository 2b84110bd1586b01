//! The gradients of the ops that scale and shift each channel.

use tenfold_hlo::attributes::Window;

use super::other_axes;
use crate::ops::normalization::per_channel;
use crate::ops::operands::{common_shape, elements};
use crate::ops::prelude::*;
use crate::ops::window::DataFormat;

op! {
    /// The gradient of `tf.BiasAdd` for its bias: the sum of each channel.
    Pure "tf.BiasAddGrad" BiasAddGrad(out_backprop: Number)
        { data_format: DataFormat = DataFormat::Nhwc } -> output
}

impl Rules for BiasAddGrad {
    fn verify(&self) -> Result<()> {
        self.out_backprop.expect_rank_at_least("out_backprop", 2)
    }

    fn infer(&self) -> Result<Type> {
        self.out_backprop.with_shape(per_channel(&self.out_backprop, self.data_format))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.out_backprop);
        Ok(x.precisely(|x| x.sum(other_axes(x.rank(), self.data_format.channel_axis(x.rank())))))
    }

    fn flops(&self) -> u64 {
        elements(self.out_backprop.shape())
    }
}

/// What the gradients of a batch normalisation are made of.
struct Normalized<'b> {
    gradient: Expr<'b>,
    centred: Expr<'b>,
    channel_axis: usize,
    /// For each channel: one over its deviation, the sum of the gradient, and that sum weighted by
    /// `centred`.
    factor: Expr<'b>,
    sum: Expr<'b>,
    weighted_sum: Expr<'b>,
}

impl<'b> Normalized<'b> {
    fn new([gradient, x, mean, variance]: [Expr<'b>; 4], epsilon: f32, format: DataFormat) -> Self {
        let channel_axis = format.channel_axis(x.rank());
        let (centred, others) =
            (x - mean.along(channel_axis, x), other_axes(x.rank(), channel_axis));
        Normalized {
            gradient,
            centred,
            channel_axis,
            factor: (variance + epsilon).rsqrt(),
            sum: gradient.sum(&others),
            weighted_sum: (gradient * centred).sum(&others),
        }
    }

    /// In training, the statistics depend on the input too.
    fn input_gradient(&self, scale: Expr<'b>, is_training: bool) -> Expr<'b> {
        let spread = |vector: Expr<'b>| vector.along(self.channel_axis, self.centred);
        let mut gradient = self.gradient;
        if is_training {
            let count = (gradient.element_count() / scale.element_count().max(1)).max(1) as f64;
            let slope = self.weighted_sum * self.factor.square() / count;
            gradient = gradient - spread(self.sum / count) - self.centred * spread(slope);
        }
        gradient * spread(scale * self.factor)
    }
}

/// Checks the image, its gradient and the vectors, and gives the shapes of an image and a vector.
fn batch_norm_shapes(
    images: [&Operand; 2],
    vectors: [(&str, &Operand); 3],
    format: DataFormat,
) -> Result<[Shape; 2]> {
    let shape = common_shape(images)?;
    let rank = shape.rank().unwrap_or(4);
    ensure!(rank == 4 || rank == 5, "needs images of rank 4 or 5, but got rank {rank}");
    let channels = per_channel(images[0], format);
    vectors.iter().try_for_each(|(name, vector)| vector.expect_shape(name, &channels))?;
    Ok([shape, channels])
}

macro_rules! batch_norm_gradients {
    ($($name:literal $view:ident($($scratch:ident)?) -> $first:ident, $second:ident;)*) => {$(
        op! {
            /// The gradients of a fused batch normalisation. The first two reserve spaces hold the
            /// mean and the variance that it used.
            Pure $name $view(
                y_backprop: (T & Float), x: T, scale: (U & Float), reserve_space_1: U, reserve_space_2: U $(, $scratch: U)?
            ) {
                epsilon: f32 = 1e-4,
                data_format: DataFormat = DataFormat::Nhwc,
                is_training: bool = true,
            } -> x_backprop, scale_backprop, offset_backprop, $first, $second
        }

        impl Rules for $view {
            fn infer(&self) -> Result<[Type; 5]> {
                let vectors = [
                    ("scale", &self.scale),
                    ("reserve_space_1", &self.reserve_space_1),
                    ("reserve_space_2", &self.reserve_space_2),
                ];
                let [image, channels] = batch_norm_shapes([&self.x, &self.y_backprop], vectors, self.data_format)?;
                let (vector, unused) = (self.scale.with_shape(channels)?, self.scale.with_dims([0])?);
                Ok([self.x.with_shape(image)?, vector.clone(), vector, unused.clone(), unused])
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 5]> {
                let scale = b.expr(&self.scale);
                let operands = [&self.y_backprop, &self.x, &self.reserve_space_1, &self.reserve_space_2];
                let operands = operands.map(|operand| b.expr(operand).convert(scale.dtype()));
                let parts = Normalized::new(operands, self.epsilon, self.data_format);
                let input = parts.input_gradient(scale, self.is_training).convert(self.x.dtype()?);
                let unused = b.full(scale.dtype(), [0], 0);
                Ok([input, parts.weighted_sum * parts.factor, parts.sum, unused, unused])
            }

            fn flops(&self) -> u64 {
                self.declared.elements().saturating_mul(if self.is_training { 8 } else { 5 })
            }
        }
    )*};
}

batch_norm_gradients! {
    "tf.FusedBatchNormGrad" FusedBatchNormGrad() -> reserve_space_3, reserve_space_4;
    "tf.FusedBatchNormGradV2" FusedBatchNormGradV2() -> reserve_space_3, reserve_space_4;
    "tf.FusedBatchNormGradV3" FusedBatchNormGradV3(reserve_space_3) -> reserve_space_4, reserve_space_5;
}

op! {
    /// The gradients of `tf.BatchNormWithGlobalNormalization`.
    Pure "tf.BatchNormWithGlobalNormalizationGrad"
    BatchNormWithGlobalNormalizationGrad(t: (T & Float), m: T, v: T, gamma: T, backprop: T)
        { variance_epsilon: f32, scale_after_normalization: bool } -> dx, dm, dv, db, dg
}

impl Rules for BatchNormWithGlobalNormalizationGrad {
    fn infer(&self) -> Result<Vec<Type>> {
        let vectors = [("m", &self.m), ("v", &self.v), ("gamma", &self.gamma)];
        let [image, channels] =
            batch_norm_shapes([&self.t, &self.backprop], vectors, DataFormat::Nhwc)?;
        Ok([vec![self.t.with_shape(image)?], vec![self.t.with_shape(channels)?; 4]].concat())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 5]> {
        let operands = [&self.backprop, &self.t, &self.m, &self.v].map(|operand| b.expr(operand));
        let parts = Normalized::new(operands, self.variance_epsilon, DataFormat::Nhwc);
        let (Normalized { factor, sum, weighted_sum, .. }, gamma) = (&parts, b.expr(&self.gamma));
        let (scale, for_scale) = match self.scale_after_normalization {
            true => (gamma, *weighted_sum * *factor),
            false => (gamma.full_like(1), gamma.full_like(0)),
        };
        let for_variance = -0.5 * *weighted_sum * scale * *factor * factor.square();
        Ok([
            parts.input_gradient(scale, false),
            -*sum * scale * *factor,
            for_variance,
            *sum,
            for_scale,
        ])
    }
}

op! {
    /// The gradient of `tf.LRN`.
    Pure "tf.LRNGrad" LRNGrad(input_grads: (T & Float), input_image: T, output_image: T)
        { depth_radius: usize = 5, bias: f32 = 1.0, alpha: f32 = 1.0, beta: f32 = 0.5 } -> output
}

impl Rules for LRNGrad {
    fn infer(&self) -> Result<Type> {
        let operands = [&self.input_grads, &self.input_image, &self.output_image];
        operands.iter().try_for_each(|operand| operand.expect_rank("input_grads", 4))?;
        self.input_grads.with_shape(common_shape(operands)?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let [x, y] = [&self.input_image, &self.output_image].map(|it| b.expr(it).widened());
        let radius = self.depth_radius.min(x.dim(3));
        let nearby = |terms: Expr<'b>| {
            let padding = vec![(0, 0), (0, 0), (0, 0), (radius as i64, radius as i64)];
            let window = Window { padding, ..Window::default() };
            terms.reduce_window([1, 1, 1, 2 * radius + 1], window, 0, |x, y| x + y)
        };
        let norm = nearby(x.square()) * self.alpha + self.bias;
        Ok(b.expr(&self.input_grads).precisely(|gradient| {
            let indirect = x * nearby(gradient * y / norm) * (2.0 * self.alpha * self.beta);
            gradient * norm.pow(-self.beta) - indirect
        }))
    }
}
