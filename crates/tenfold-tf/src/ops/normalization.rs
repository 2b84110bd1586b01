//! Scaling and shifting each channel.

use tenfold_hlo::attributes::Window;

use super::operands::elements;
use super::prelude::*;
use super::reduction::mean;
use super::window::DataFormat;

family![BiasAdd, BiasAddV1, FusedBatchNorm, FusedBatchNormV2, FusedBatchNormV3, LRN];

op! {
    /// Adds one element of `bias` to each channel.
    Pure "tf.BiasAdd" BiasAdd(value: (T & Number), bias: T)
        { data_format: DataFormat = DataFormat::Nhwc } -> output
}

impl Rules for BiasAdd {
    fn verify(&self) -> Result<()> {
        self.value.expect_rank_at_least("value", 2)?;
        self.bias.expect_shape("bias", &per_channel(&self.value, self.data_format))
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.value.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.value);
        Ok(x + b.expr(&self.bias).along(self.data_format.channel_axis(x.rank()), x))
    }

    fn flops(&self) -> u64 {
        self.declared.elements()
    }
}

op! {
    /// Adds `bias` along the last axis.
    Pure "tf.BiasAddV1" BiasAddV1(value: (T & Number), bias: T) -> output
}

impl Rules for BiasAddV1 {
    fn verify(&self) -> Result<()> {
        self.value.expect_rank_at_least("value", 2)?;
        self.bias.expect_shape("bias", &per_channel(&self.value, DataFormat::Nhwc))
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.value.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.value) + b.expr(&self.bias))
    }

    fn flops(&self) -> u64 {
        self.declared.elements()
    }
}

/// The shape of a vector with an element for each channel of `x`.
pub(super) fn per_channel(x: &Operand, format: DataFormat) -> Shape {
    Shape::from_iter([x.rank().map_or(Dim::UNKNOWN, |rank| x.dim(format.channel_axis(rank)))])
}

macro_rules! batch_norms {
    ($($name:literal $view:ident $($scratch:ident)?;)*) => {$(
        op! {
            /// Brings each channel to mean 0 and variance 1, then scales and shifts it. With
            /// `is_training` the statistics are the batch's own, and the running ones are updated.
            Pure $name $view(x: Float, scale: (U & Float), offset: U, mean: U, variance: U) {
                epsilon: f32 = 1e-4,
                exponential_avg_factor: f32 = 1.0,
                data_format: DataFormat = DataFormat::Nhwc,
                is_training: bool = true,
            } -> y, batch_mean, batch_variance, reserve_space_1, reserve_space_2 $(, $scratch)?
        }

        impl $view {
            fn parts(&self) -> BatchNorm<'_> {
                BatchNorm {
                    x: &self.x,
                    vectors: [&self.scale, &self.offset, &self.mean, &self.variance],
                    epsilon: self.epsilon,
                    update_rate: self.is_training.then_some(self.exponential_avg_factor),
                    format: self.data_format,
                    result_count: <Self as tenfold_ir::Signature>::RESULTS.len(),
                }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                self.parts().types()
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
                self.parts().lower(b)
            }

            fn flops(&self) -> u64 {
                self.declared.elements().saturating_mul(if self.is_training { 6 } else { 2 })
            }
        }
    )*};
}

batch_norms! {
    "tf.FusedBatchNorm" FusedBatchNorm;
    "tf.FusedBatchNormV2" FusedBatchNormV2;
    "tf.FusedBatchNormV3" FusedBatchNormV3 reserve_space_3;
}

struct BatchNorm<'a> {
    x: &'a Operand,
    /// The scale, the offset, the running mean and the running variance.
    vectors: [&'a Operand; 4],
    epsilon: f32,
    /// In training, the batch's share in the new running statistics.
    update_rate: Option<f32>,
    format: DataFormat,
    result_count: usize,
}

impl BatchNorm<'_> {
    fn types(&self) -> Result<Vec<Type>> {
        let rank = self.x.rank().unwrap_or(4);
        ensure!(rank == 4 || rank == 5, "needs 'x' to have rank 4 or 5, but got rank {rank}");
        let channels = per_channel(self.x, self.format);
        for (name, vector) in ["scale", "offset", "mean", "variance"].into_iter().zip(self.vectors)
        {
            let is_unused = self.update_rate == Some(1.0) && ["mean", "variance"].contains(&name);
            vector.expect_shape(
                name,
                &if is_unused { Shape::of_rank(1) } else { channels.clone() },
            )?;
        }
        let scale = self.vectors[0];
        let mut types = vec![scale.with_shape(channels)?; 5];
        types[0] = self.x.ty.clone();
        types.resize(self.result_count, scale.unranked()?);
        Ok(types)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        let [scale, offset, running_mean, running_variance] = self.vectors.map(|v| b.expr(v));
        let x = b.expr(self.x).convert(scale.dtype());
        let channel_axis = self.format.channel_axis(x.rank());
        let spread = |vector: Expr<'b>| vector.along(channel_axis, x);
        let mut results = match self.update_rate {
            None => {
                let factor = scale * (running_variance + self.epsilon).rsqrt();
                let y = x * spread(factor) + spread(offset - running_mean * factor);
                vec![y, running_mean, running_variance, running_mean, running_variance]
            }
            Some(rate) => {
                let others: Vec<usize> =
                    (0..x.rank()).filter(|&axis| axis != channel_axis).collect();
                let batch_mean = mean(x, &others);
                let centred = x - spread(batch_mean);
                let variance = mean(centred.square(), &others);
                let y =
                    centred * spread(scale * (variance + self.epsilon).rsqrt()) + spread(offset);

                let count: f64 = others.iter().map(|&axis| x.dim(axis) as f64).product();
                let unbiased = variance * (count / (count - 1.0).max(1.0));
                let update = |old: Expr<'b>, new: Expr<'b>| {
                    if rate == 1.0 { new } else { old * (1.0 - rate) + new * rate }
                };
                let updated =
                    (update(running_mean, batch_mean), update(running_variance, unbiased));
                vec![y, updated.0, updated.1, batch_mean, variance]
            }
        };
        if x.element_count() == 0 {
            results[1..].fill(scale.full_like(f64::NAN));
        }
        results[0] = results[0].convert(self.x.dtype()?);
        results.resize(self.result_count, scale.scalar_like(0));
        Ok(results)
    }
}

op! {
    /// Divides each element by `(bias + alpha * s) ^ beta`, where `s` sums the squares of the
    /// channels up to `depth_radius` away.
    Pure "tf.LRN" LRN(input: Float)
        { depth_radius: usize = 5, bias: f32 = 1.0, alpha: f32 = 1.0, beta: f32 = 0.5 } -> output
}

impl Rules for LRN {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank("input", 4)
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.input).precisely(|x| {
            let radius = self.depth_radius.min(x.dim(3));
            let padding = vec![(0, 0), (0, 0), (0, 0), (radius as i64, radius as i64)];
            let window = Window { padding, ..Window::default() };
            let sums = x.square().reduce_window([1, 1, 1, 2 * radius + 1], window, 0, |x, y| x + y);
            x * (sums * self.alpha + self.bias).pow(-self.beta)
        }))
    }

    fn flops(&self) -> u64 {
        elements(self.input.shape())
            .saturating_mul((self.depth_radius as u64).saturating_mul(2).saturating_add(5))
    }
}

gradients! { |op, g|
    BiasAdd | BiasAddV1(x) => (g, g.sum(Channels::of(op, x).others));
    FusedBatchNorm | FusedBatchNormV2 | FusedBatchNormV3(x, scale, _, mean, variance) => {
        let channels = Channels::of(op, x);
        let [by_x, by_scale, by_offset] = channels.batch_norm_gradients(op, [g, x, scale, mean, variance])?;
        let epsilon: f64 = op.attribute("epsilon")?;
        // In training, the given statistics may be empty.
        let statistics = (!op.flag("is_training")).then(|| {
            let factor = (variance + epsilon).rsqrt();
            (-by_offset * scale * factor, by_scale * scale * factor * factor * -0.5)
        });
        (by_x, by_scale, by_offset, statistics)
    };
    LRN(x) -> y => op.like("LRNGrad", &[g, x, y]);
}

/// The axes of a tensor that has channels, for gradients.
pub(super) struct Channels<'b> {
    /// All but that of the channels.
    pub others: Term<'b>,
    /// The shape in which a vector lies along the channels.
    along: Option<Term<'b>>,
}

impl<'b> Channels<'b> {
    pub fn of(op: &Backward<'b>, x: Term<'b>) -> Channels<'b> {
        let leading = (x.axis_count() - 1).range();
        if !op.attribute("data_format").is_ok_and(DataFormat::has_channels_first) {
            return Channels { others: leading, along: None };
        }
        let space = (x.axis_count() - 2).range();
        let along = Some(space.ones().after(op.int(-1)));
        Channels { others: (space + 2).after(op.int(0)), along }
    }

    pub fn spread(&self, vector: Term<'b>) -> Term<'b> {
        self.along.map_or(vector, |sizes| vector.reshape(sizes))
    }

    /// The gradients of the input, the scale and the offset. In training, the statistics are those of
    /// the batch, whatever is given.
    pub fn batch_norm_gradients(
        &self,
        op: &Backward<'b>,
        [g, input, scale, mean, variance]: [Term<'b>; 5],
    ) -> Result<[Term<'b>; 3]> {
        let (g, x, is_training) =
            (g.cast_like(scale), input.cast_like(scale), op.flag("is_training"));
        let average = |x: Term<'b>| x.call("Mean", &[self.others]);
        let centred = x - self.spread(if is_training { average(x) } else { mean });
        let variance = if is_training { average(centred.square()) } else { variance };
        let factor = (variance + op.attribute::<f64>("epsilon")?).rsqrt();
        let (by_offset, by_scale) = (g.sum(self.others), (g * centred).sum(self.others) * factor);
        let count = (x.size() / scale.size().maximum(op.int(1))).cast_like(scale);
        let inner = match is_training {
            true => {
                g - self.spread(by_offset / count)
                    - centred * self.spread(by_scale * factor / count)
            }
            false => g,
        };
        Ok([(inner * self.spread(scale * factor)).cast_like(input), by_scale, by_offset])
    }
}
