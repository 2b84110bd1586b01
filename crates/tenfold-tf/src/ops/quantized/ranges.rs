//! Quantization that is described by the floats at the two ends of the integers.

use super::storage;
use crate::ops::fake_quantization::{TieRounding, expect_per_axis, per_axis};
use crate::ops::prelude::*;

tenfold_ir::attribute_enum! {
    /// How a range maps to integers: end to end, end to end with zero on an integer, or by a factor.
    pub RangeMode { Combined = "MIN_COMBINED", MinFirst = "MIN_FIRST", Scaled = "SCALED" }
}

op! {
    /// Quantizes, for the whole tensor or each index of `axis`. The range grows to include 0.
    Pure "tf.QuantizeV2" QuantizeV2(input: (T & Float), min_range: T, max_range: T) {
        element "T": Type => derived::element,
        mode: RangeMode = RangeMode::Combined,
        round_mode: TieRounding = TieRounding::AwayFromZero,
        narrow_range: bool = false,
        axis: i64 = -1,
        ensure_minimum_range: f32 = 0.01,
    } -> output, output_min, output_max
}

impl Rules for QuantizeV2 {
    fn verify(&self) -> Result<()> {
        let is_usual = self.round_mode == TieRounding::AwayFromZero;
        ensure!(
            is_usual || self.mode == RangeMode::Scaled,
            "rounds to even only in the mode SCALED"
        );
        expect_per_axis(
            &self.input,
            self.axis,
            [("min_range", &self.min_range), ("max_range", &self.max_range)],
        )
    }

    fn infer(&self) -> Result<[Type; 3]> {
        // One range is given as scalars, even if it is that of an axis.
        let count = usize::try_from(self.axis).map_or(1.into(), |axis| self.input.dim(axis));
        let end = match count.get() {
            Some(count) => self.input.with_dims((count != 1).then_some(count))?,
            None => self.input.unranked()?,
        };
        Ok([self.input.ty.with_element(self.element.clone()), end.clone(), end])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 3]> {
        let (x, (dtype, [low, high])) = (b.expr(&self.input), storage(&self.element)?);
        let [min, max] = [&self.min_range, &self.max_range]
            .map(|end| per_axis(b.expr(end), self.axis, x.rank()));
        b.require(
            !max.lt(min),
            "needs 'min_range' not to be above 'max_range', but got {} and {}",
            &[min, max],
        );
        let least_width = min.abs().maximum(max.abs()).maximum(1) * self.ensure_minimum_range;
        let (mut min, mut max) =
            (min.minimum(0), max.maximum(min.minimum(0) + least_width).maximum(0));
        let scale =
            ((high - low) / (max.convert(DType::F64) - min.convert(DType::F64))).convert(x.dtype());
        let levels = match self.mode {
            RangeMode::Combined if low < 0.0 => {
                ((x.clamp(min, max) - min) * scale + low).round_nearest_afz()
            }
            RangeMode::Combined => (x.clamp(min, max) - min) * scale + 0.5,
            RangeMode::MinFirst => {
                let scale = max
                    .eq(min)
                    .select(0, ((high - low) / (max - min).convert(DType::F64)).convert(x.dtype()));
                (x * scale).round_nearest_afz() - ((min * scale).round_nearest_afz() - low)
            }
            RangeMode::Scaled => {
                let low = low + f64::from(self.narrow_range);
                let scale_for =
                    |level: f64, end: Expr<'b>| (end * level).gt(0).select(level / end, f32::MAX);
                let scale = scale_for(low, min).minimum(scale_for(high, max));
                (min, max) = (low / scale, high / scale);
                self.round_mode.round(x.clamp(min, max) * scale)
            }
        };
        let ends = self.declared[1].static_dims()?;
        Ok([levels.clamp(low, high).convert(dtype), min.reshape(&ends), max.reshape(&ends)])
    }
}

op! {
    /// The inverse of `tf.QuantizeV2`.
    Pure "tf.Dequantize" Dequantize(input: Tensor, min_range: (T & Float), max_range: T) {
        mode: RangeMode = RangeMode::Combined,
        narrow_range: bool = false,
        axis: i64 = -1,
        dtype: DType => |op| derived::element_or(op, DType::F32),
    } -> output
}

impl Rules for Dequantize {
    fn verify(&self) -> Result<()> {
        expect_per_axis(
            &self.input,
            self.axis,
            [("min_range", &self.min_range), ("max_range", &self.max_range)],
        )
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.with_element(self.dtype))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (_, [low, high]) = storage(&self.input.ty)?;
        let x = b.expr(&self.input).convert(self.min_range.dtype()?);
        let [min, max] = [&self.min_range, &self.max_range]
            .map(|end| per_axis(b.expr(end), self.axis, x.rank()));
        let step = (max - min) / (high - low);
        let values = match self.mode {
            RangeMode::Combined => (x - low) * step + min,
            RangeMode::MinFirst => {
                (max.eq(min).select(min, (min / step).round_nearest_afz() * step) - low * step)
                    + x * step
            }
            RangeMode::Scaled if low == 0.0 => x * (max / high),
            RangeMode::Scaled => {
                x * (min / (low + f64::from(self.narrow_range))).maximum(max / high)
            }
        };
        Ok(values.convert(self.dtype))
    }
}
