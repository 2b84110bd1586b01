//! Rounding floats to the values that a few bits can hold, as training for quantization does.

use super::prelude::*;

family![
    FakeQuantWithMinMaxArgs,
    FakeQuantWithMinMaxVars,
    FakeQuantWithMinMaxVarsPerChannel,
    QuantizeAndDequantize,
    QuantizeAndDequantizeV2,
    QuantizeAndDequantizeV3,
    QuantizeAndDequantizeV4,
];

/// The lowest and the highest of the integers.
pub(super) fn levels(num_bits: i64, narrow_range: bool) -> Result<[f64; 2]> {
    ensure!((2..=16).contains(&num_bits), "needs 'num_bits' from 2 to 16, but got {num_bits}");
    Ok([narrow_range.into(), f64::from((1 << num_bits) - 1)])
}

/// The range, moved a little so that zero is one of its levels; and its step, with the inverse.
pub(super) fn nudged<'b>(
    [min, max]: [Expr<'b>; 2],
    [low, high]: [f64; 2],
) -> ([Expr<'b>; 2], [Expr<'b>; 2]) {
    let width = (min.eq(0) & max.eq(0)).select(1, max - min);
    let (step, inverse) = (width / (high - low), (high - low) / width);
    let zero = (low - min / step).clamp(low, high).round_nearest_afz();
    ([(low - zero) * step, (high - zero) * step], [step, inverse])
}

/// Rounds to the levels of `range`. The ops differ in whether they divide by the step or multiply
/// by its inverse.
fn fake_quantize<'b>(
    x: Expr<'b>,
    range: [Expr<'b>; 2],
    levels: [f64; 2],
    divides: bool,
) -> Expr<'b> {
    let is_void = range[0].eq(0) & range[1].eq(0);
    let ([min, max], [step, inverse]) = nudged(range, levels);
    let shifted = x.minimum(max).maximum(min) - min;
    let steps = if divides { shifted / step } else { shifted * inverse };
    (steps - (-min * inverse + 0.5).floor() + 0.5).floor() * is_void.select(0, step)
}

op! {
    /// Rounds to one of the `2^num_bits` levels from about `min` to about `max`.
    Pure "tf.FakeQuantWithMinMaxArgs" FakeQuantWithMinMaxArgs(inputs: Float)
        { min: f32 = -6.0, max: f32 = 6.0, num_bits: i64 = 8, narrow_range: bool = false } -> outputs
}

impl Rules for FakeQuantWithMinMaxArgs {
    fn verify(&self) -> Result<()> {
        ensure!(
            self.min < self.max,
            "needs 'min' below 'max', but got {} and {}",
            self.min,
            self.max
        );
        levels(self.num_bits, self.narrow_range).map(drop)
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.inputs.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.inputs);
        let range = [self.min, self.max].map(|end| x.scalar_like(end));
        Ok(fake_quantize(x, range, levels(self.num_bits, self.narrow_range)?, false))
    }
}

macro_rules! with_learned_range {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident, per_channel: $per_channel:literal;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(inputs: (T & Float), min: T, max: T)
                { num_bits: i64 = 8, narrow_range: bool = false } -> outputs
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                self.inputs.expect_rank_at_least("inputs", $per_channel.into())?;
                let shape = $per_channel.then(|| self.inputs.dim_from_end(1)).into_iter().collect();
                self.min.expect_shape("min", &shape)?;
                self.max.expect_shape("max", &shape)?;
                levels(self.num_bits, self.narrow_range).map(drop)
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.inputs.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let (range, levels) = ([b.expr(&self.min), b.expr(&self.max)], levels(self.num_bits, self.narrow_range)?);
                Ok(fake_quantize(b.expr(&self.inputs), range, levels, !$per_channel))
            }
        }
    )*};
}

with_learned_range! {
    /// Like `tf.FakeQuantWithMinMaxArgs`, with the range as operands. If both are 0, so is the result.
    "tf.FakeQuantWithMinMaxVars" FakeQuantWithMinMaxVars, per_channel: false;
    /// Like `tf.FakeQuantWithMinMaxVars`, with a range for each index of the last axis.
    "tf.FakeQuantWithMinMaxVarsPerChannel" FakeQuantWithMinMaxVarsPerChannel, per_channel: true;
}

tenfold_ir::attribute_enum! {
    /// Where a value midway between two levels goes.
    pub TieRounding { ToEven = "HALF_TO_EVEN", Up = "HALF_UP", AwayFromZero = "HALF_AWAY_FROM_ZERO" }
}

impl TieRounding {
    pub(super) fn round(self, x: Expr) -> Expr {
        match self {
            TieRounding::ToEven => x.round_nearest_even(),
            TieRounding::Up => (x + 0.5).floor(),
            TieRounding::AwayFromZero => x.round_nearest_afz(),
        }
    }
}

/// Checks the operands that hold one value for all of `input`, or one for each index of `axis`.
pub(super) fn expect_per_axis(
    input: &Operand,
    axis: i64,
    operands: [(&str, &Operand); 2],
) -> Result<()> {
    ensure!(axis >= -1, "needs an axis of -1 or more, but got {axis}");
    input.expect_rank_at_least("input", axis.saturating_add(1) as usize)?;
    operands.iter().try_for_each(|(name, operand)| match usize::try_from(axis) {
        Ok(axis) => operand.expect_shape(name, &[input.dim(axis)][..].into()),
        Err(_) => operand.expect_one_element(name),
    })
}

/// Shapes such an operand so that it broadcasts against a tensor of `rank`.
pub(super) fn per_axis(values: Expr, axis: i64, rank: usize) -> Expr {
    values.reshape((0..rank).map(|at| if at as i64 == axis { values.element_count() } else { 1 }))
}

/// Levels that are multiples of one step.
struct Symmetric {
    is_signed: bool,
    bits: i64,
    is_narrow: bool,
    rounding: TieRounding,
    axis: i64,
}

impl Symmetric {
    fn verify(&self, input: &Operand, range: Option<[&Operand; 2]>) -> Result<()> {
        let (bits, most) = (self.bits, if self.is_signed { 61 } else { 62 });
        ensure!((1..=most).contains(&bits), "needs 'num_bits' from 1 to {most}, but got {bits}");
        ensure!(self.axis >= -1, "needs an axis of -1 or more, but got {}", self.axis);
        input.expect_rank_at_least("input", self.axis.saturating_add(1) as usize)?;
        range.map_or(Ok(()), |[min, max]| {
            expect_per_axis(input, self.axis, [("input_min", min), ("input_max", max)])
        })
    }

    /// Without a range, that of the elements is used.
    fn round<'b>(&self, b: &'b Lowering, x: Expr<'b>, range: Option<[Expr<'b>; 2]>) -> Expr<'b> {
        let others: Vec<usize> = (0..x.rank()).filter(|&axis| axis as i64 != self.axis).collect();
        let ends = range.unwrap_or_else(|| [x.min(others.clone()), x.max(others.clone())]);
        let [min, max] = ends.map(|end| per_axis(end, self.axis, x.rank()));
        let (low, high) = match self.is_signed {
            true => {
                (i64::from(self.is_narrow) - (1 << (self.bits - 1)), (1_i64 << (self.bits - 1)) - 1)
            }
            false => (0, (1 << self.bits) - 1),
        };
        let largest = x.dtype().float_format().map_or(f64::MAX, |format| format.max_finite());
        let scale_for =
            |level: i64, end: Expr<'b>| (end * level).gt(0).select(level / end, largest);
        let (from_min, from_max) = (scale_for(low, min), scale_for(high, max));
        let min_decides = from_min.lt(from_max);
        let (scale, step) =
            (min_decides.select(from_min, from_max), min_decides.select(min / low, max / high));
        if range.is_none() {
            return self.rounding.round(x * scale) * step;
        }
        b.require(
            min.le(max),
            "needs 'input_min' not to be above 'input_max', but got {} and {}",
            &[min, max],
        );
        let clamped = x
            .minimum(min_decides.select(step * high, max))
            .maximum(min_decides.select(min, step * low));
        self.rounding.round(clamped * scale) * step
    }
}

op! {
    /// Like `tf.QuantizeAndDequantizeV2`, with the range as attributes.
    Pure "tf.QuantizeAndDequantize" QuantizeAndDequantize(input: Float) {
        signed_input: bool = true,
        num_bits: i64 = 8,
        range_given: bool = false,
        input_min: f32 = 0.0,
        input_max: f32 = 0.0,
    } -> output
}

impl QuantizeAndDequantize {
    fn levels(&self) -> Symmetric {
        let (is_signed, bits) = (self.signed_input, self.num_bits);
        Symmetric { is_signed, bits, is_narrow: false, rounding: TieRounding::ToEven, axis: -1 }
    }
}

impl Rules for QuantizeAndDequantize {
    fn infer(&self) -> Result<Type> {
        self.levels().verify(&self.input, None)?;
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.input);
        let range = self
            .range_given
            .then(|| [self.input_min, self.input_max].map(|end| x.scalar_like(end)));
        Ok(self.levels().round(b, x, range))
    }
}

macro_rules! symmetric_roundings {
    ($($name:literal $view:ident($($operand:ident)?) { $($attributes:tt)* } = |$op:ident| $bits:expr, $rounding:expr;)*) => {$(
        op! {
            /// Rounds to the multiples of one step that `num_bits` can count. They span the given
            /// range, or else that of the elements, for the whole tensor or each index of `axis`.
            Pure $name $view(input: (T & Float), input_min: T, input_max: T $(, $operand: Index)?)
                { signed_input: bool = true, $($attributes)*, narrow_range: bool = false, axis: i64 = -1 } -> output
        }

        impl $view {
            fn levels(&self) -> Symmetric {
                let ($op, is_signed, is_narrow) = (self, self.signed_input, self.narrow_range);
                Symmetric { is_signed, bits: $bits, is_narrow, rounding: $rounding, axis: self.axis }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                self.levels().verify(&self.input, self.range_given.then_some([&self.input_min, &self.input_max]))?;
                Ok(self.input.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                $(self.$operand.fixed_int("num_bits")?;)?
                let range = self.range_given.then(|| [b.expr(&self.input_min), b.expr(&self.input_max)]);
                Ok(self.levels().round(b, b.expr(&self.input), range))
            }
        }
    )*};
}

symmetric_roundings! {
    "tf.QuantizeAndDequantizeV2" QuantizeAndDequantizeV2()
        { num_bits: i64 = 8, range_given: bool = false, round_mode: TieRounding = TieRounding::ToEven }
        = |op| op.num_bits, op.round_mode;
    "tf.QuantizeAndDequantizeV3" QuantizeAndDequantizeV3(num_bits) { range_given: bool = true }
        = |op| op.num_bits.int().unwrap_or(8), TieRounding::ToEven;
    "tf.QuantizeAndDequantizeV4" QuantizeAndDequantizeV4()
        { num_bits: i64 = 8, range_given: bool = false, round_mode: TieRounding = TieRounding::ToEven }
        = |op| op.num_bits, op.round_mode;
}

// Gradients pass straight through the rounding.
gradients! { |op, g|
    FakeQuantWithMinMaxArgs(x) => op.like("FakeQuantWithMinMaxArgsGradient", &[g, x]);
    FakeQuantWithMinMaxVars | FakeQuantWithMinMaxVarsPerChannel(x, min, max) => {
        op.like_with(&format!("{}Gradient", op.name), &[g, x, min, max], |new| new)
    };
    QuantizeAndDequantize | QuantizeAndDequantizeV2 | QuantizeAndDequantizeV3() => g;
    QuantizeAndDequantizeV4(x, min, max) => {
        op.like_with("QuantizeAndDequantizeV4Grad", &[g, x, min, max], |new| new)
    };
}
