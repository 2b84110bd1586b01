//! The gradients of fake quantization, which pass straight through the rounding.

use super::masked;
use crate::ops::fake_quantization::{expect_per_axis, levels, nudged, per_axis};
use crate::ops::operands::common_shape;
use crate::ops::prelude::*;

/// Where `x` is below the range, inside it, and above it. A range from 0 to 0 holds everything.
fn sides<'b>(x: Expr<'b>, range: [Expr<'b>; 2], levels: [f64; 2]) -> [Expr<'b>; 3] {
    let (is_void, [min, max]) = (range[0].eq(0) & range[1].eq(0), nudged(range, levels).0);
    [x.lt(min) & !is_void, (x.ge(min) & x.le(max)) | is_void, x.gt(max) & !is_void]
}

op! {
    /// The gradient of `tf.FakeQuantWithMinMaxArgs`, which is zero outside the range.
    Pure "tf.FakeQuantWithMinMaxArgsGradient" FakeQuantWithMinMaxArgsGradient(gradients: (T & Float), inputs: T)
        { min: f32 = -6.0, max: f32 = 6.0, num_bits: i64 = 8, narrow_range: bool = false } -> backprops
}

impl Rules for FakeQuantWithMinMaxArgsGradient {
    fn verify(&self) -> Result<()> {
        let Self { min, max, .. } = self;
        ensure!(min < max, "needs 'min' below 'max', but got {min} and {max}");
        levels(self.num_bits, self.narrow_range).map(drop)
    }

    fn infer(&self) -> Result<Type> {
        self.inputs.with_shape(common_shape([&self.gradients, &self.inputs])?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.inputs);
        let range = [self.min, self.max].map(|end| x.scalar_like(end));
        let [_, inside, _] = sides(x, range, levels(self.num_bits, self.narrow_range)?);
        Ok(masked(b.expr(&self.gradients), inside))
    }
}

macro_rules! with_learned_range {
    ($($name:literal $view:ident, per_channel: $per_channel:literal;)*) => {$(
        op! {
            /// The gradients of fake quantization. That of an element outside the range goes to the
            /// end that it has passed.
            Pure $name $view(gradients: (T & Float), inputs: T, min: T, max: T)
                { num_bits: i64 = 8, narrow_range: bool = false }
                -> backprops_wrt_input, backprop_wrt_min, backprop_wrt_max
        }

        impl Rules for $view {
            fn infer(&self) -> Result<[Type; 3]> {
                levels(self.num_bits, self.narrow_range)?;
                self.inputs.expect_rank_at_least("inputs", $per_channel.into())?;
                let shape = $per_channel.then(|| self.inputs.dim_from_end(1)).into_iter().collect();
                self.min.expect_shape("min", &shape)?;
                self.max.expect_shape("max", &shape)?;
                let input = self.inputs.with_shape(common_shape([&self.gradients, &self.inputs])?)?;
                Ok([input, self.min.ty.clone(), self.max.ty.clone()])
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 3]> {
                let (x, range) = (b.expr(&self.inputs), [b.expr(&self.min), b.expr(&self.max)]);
                let sides = sides(x, range, levels(self.num_bits, self.narrow_range)?);
                let [below, inside, above] = sides.map(|side| masked(b.expr(&self.gradients), side));
                let summed = 0..x.rank() - usize::from($per_channel);
                Ok([inside, below.sum(summed.clone()), above.sum(summed)])
            }
        }
    )*};
}

with_learned_range! {
    "tf.FakeQuantWithMinMaxVarsGradient" FakeQuantWithMinMaxVarsGradient, per_channel: false;
    "tf.FakeQuantWithMinMaxVarsPerChannelGradient" FakeQuantWithMinMaxVarsPerChannelGradient, per_channel: true;
}

op! {
    /// The gradient of `tf.QuantizeAndDequantizeV4`, which is zero outside the range and for its ends.
    Pure "tf.QuantizeAndDequantizeV4Grad"
    QuantizeAndDequantizeV4Grad(gradients: (T & Float), input: T, input_min: T, input_max: T)
        { axis: i64 = -1 } -> input_backprop, input_min_backprop, input_max_backprop
}

impl Rules for QuantizeAndDequantizeV4Grad {
    fn verify(&self) -> Result<()> {
        let range = [("input_min", &self.input_min), ("input_max", &self.input_max)];
        expect_per_axis(&self.input, self.axis, range)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        let input = self.input.with_shape(common_shape([&self.gradients, &self.input])?)?;
        Ok([input, self.input_min.ty.clone(), self.input_max.ty.clone()])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 3]> {
        let (x, ends) = (b.expr(&self.input), [b.expr(&self.input_min), b.expr(&self.input_max)]);
        let [min, max] = ends.map(|end| per_axis(end, self.axis, x.rank()));
        let inside = masked(b.expr(&self.gradients), x.ge(min) & x.le(max));
        Ok([inside, ends[0].full_like(0), ends[1].full_like(0)])
    }
}
