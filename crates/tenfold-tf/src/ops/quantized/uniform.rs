//! Quantization that is described by a scale and a zero point.

use super::storage;
use crate::ops::fake_quantization::{expect_per_axis, per_axis};
use crate::ops::prelude::*;

/// Scales and zero points: one of each, or one for each index of an axis.
#[derive(Clone, Copy)]
pub(super) struct Affine<'a>(pub &'a Operand, pub &'a Operand, pub i64);

impl Affine<'_> {
    pub fn verify(self, tensor: &Type) -> Result<()> {
        let tensor = Operand { ty: tensor.clone(), ..self.0.clone() };
        expect_per_axis(&tensor, self.2, [("scales", self.0), ("zero_points", self.1)])
    }

    /// The scales as `float32`, to broadcast against a tensor of `rank`.
    pub fn scales<'b>(self, b: &'b Lowering, rank: usize) -> Expr<'b> {
        let scales = b.expr(self.0).convert(DType::F32);
        b.require(scales.gt(0), "needs positive scales, but got {}", &[scales]);
        per_axis(scales, self.2, rank)
    }

    pub fn zeros<'b>(self, b: &'b Lowering, rank: usize) -> Expr<'b> {
        per_axis(b.expr(self.1).convert(DType::I32), self.2, rank)
    }

    /// The distances of quantized elements from their zero point.
    pub fn centered<'b>(self, b: &'b Lowering, tensor: &Operand) -> Result<Expr<'b>> {
        storage(&tensor.ty)?;
        let x = b.expr(tensor);
        Ok(x.convert(DType::I32) - self.zeros(b, x.rank()))
    }

    /// Counts of `unit` as counts of these scales, by a multiplier of 31 bits and a rounding shift.
    pub fn rescaled<'b>(self, b: &'b Lowering, counts: Expr<'b>, unit: Expr<'b>) -> Expr<'b> {
        let ratio = unit.convert(DType::F64) / self.scales(b, counts.rank()).convert(DType::F64);
        let bits = ratio.bitcast(DType::I64);
        let fraction = (bits & ((1_i64 << 52) - 1)) | (1_i64 << 52);
        let multiplier = (fraction + (1 << 21)).shift_right_logical(22);
        let shift = (1053 - bits.shift_right_logical(52)).maximum(1);
        let half = shift.full_like(1).shift_left(shift - 1);
        let scaled = (counts.convert(DType::I64) * multiplier + half).shift_right_arithmetic(shift);
        shift.gt(62).select(0, scaled).clamp(i32::MIN, i32::MAX).convert(DType::I32)
    }

    /// Elements of `ty`, within `limits`, for distances from the zero point.
    pub fn stored<'b>(
        self,
        b: &'b Lowering,
        centered: Expr<'b>,
        limits: [i32; 2],
        ty: &Type,
    ) -> Result<Expr<'b>> {
        let levels = centered + self.zeros(b, centered.rank());
        Ok(levels.minimum(limits[1]).maximum(limits[0]).convert(storage(ty)?.0))
    }
}

op! {
    /// The nearest quantized elements, within limits.
    Pure "tf.UniformQuantize" UniformQuantize(input: Float, scales: Float, zero_points: Int) {
        element "Tout": Type => derived::element,
        quantization_axis: i64 = -1,
        quantization_min_val: i32,
        quantization_max_val: i32,
    } -> output
}

impl Rules for UniformQuantize {
    fn infer(&self) -> Result<Type> {
        Affine(&self.scales, &self.zero_points, self.quantization_axis).verify(&self.input.ty)?;
        Ok(self.input.ty.with_element(self.element.clone()))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, affine) = (
            b.expr(&self.input).convert(DType::F32),
            Affine(&self.scales, &self.zero_points, self.quantization_axis),
        );
        let centered = (x * (1.0 / affine.scales(b, x.rank())) + 0.5).floor().convert(DType::I32);
        affine.stored(
            b,
            centered,
            [self.quantization_min_val, self.quantization_max_val],
            &self.element,
        )
    }
}

op! {
    /// The floats that quantized elements stand for.
    Pure "tf.UniformDequantize" UniformDequantize(input: Tensor, scales: Float, zero_points: Int)
        { quantization_axis: i64 = -1, quantization_min_val: i32, quantization_max_val: i32 } -> output
}

impl Rules for UniformDequantize {
    fn infer(&self) -> Result<Type> {
        Affine(&self.scales, &self.zero_points, self.quantization_axis).verify(&self.input.ty)?;
        Ok(self.input.ty.with_element(DType::F32))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let affine = Affine(&self.scales, &self.zero_points, self.quantization_axis);
        let centered = affine.centered(b, &self.input)?;
        Ok(centered.convert(DType::F32) * affine.scales(b, centered.rank()))
    }
}

op! {
    /// The same values in another quantization.
    Pure "tf.UniformRequantize" UniformRequantize(
        input: Tensor, input_scales: Float, input_zero_points: Int, output_scales: Float, output_zero_points: Int
    ) {
        element "Tout": Type => derived::element,
        input_quantization_axis: i64 = -1,
        input_quantization_min_val: i32,
        input_quantization_max_val: i32,
        output_quantization_axis: i64 = -1,
        output_quantization_min_val: i32,
        output_quantization_max_val: i32,
    } -> output
}

impl UniformRequantize {
    fn affines(&self) -> [Affine<'_>; 2] {
        [
            Affine(&self.input_scales, &self.input_zero_points, self.input_quantization_axis),
            Affine(&self.output_scales, &self.output_zero_points, self.output_quantization_axis),
        ]
    }
}

impl Rules for UniformRequantize {
    fn infer(&self) -> Result<Type> {
        self.affines().iter().try_for_each(|affine| affine.verify(&self.input.ty))?;
        Ok(self.input.ty.with_element(self.element.clone()))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let [from, to] = self.affines();
        let centered = from.centered(b, &self.input)?;
        let limits = [self.output_quantization_min_val, self.output_quantization_max_val];
        to.stored(
            b,
            to.rescaled(b, centered, from.scales(b, centered.rank())),
            limits,
            &self.element,
        )
    }
}

/// Declares an op on two quantized operands with a quantized result, which has `affines` for all
/// three and `limits` for the last.
macro_rules! quantized_binary_op {
    ($(#[doc = $doc:literal])* $name:literal $view:ident { $($attributes:tt)* }) => {
        op! {
            $(#[doc = $doc])*
            Pure $name $view(
                lhs: T, rhs: T, lhs_scales: Float, lhs_zero_points: Int, rhs_scales: Float,
                rhs_zero_points: Int, output_scales: Float, output_zero_points: Int
            ) {
                lhs_quantization_axis: i64 = -1,
                lhs_quantization_min_val: i32,
                lhs_quantization_max_val: i32,
                rhs_quantization_axis: i64 = -1,
                rhs_quantization_min_val: i32,
                rhs_quantization_max_val: i32,
                output_quantization_axis: i64 = -1,
                output_quantization_min_val: i32,
                output_quantization_max_val: i32,
                $($attributes)*
            } -> output
        }

        impl $view {
            fn affines(&self) -> [Affine<'_>; 3] {
                [
                    Affine(&self.lhs_scales, &self.lhs_zero_points, self.lhs_quantization_axis),
                    Affine(&self.rhs_scales, &self.rhs_zero_points, self.rhs_quantization_axis),
                    Affine(&self.output_scales, &self.output_zero_points, self.output_quantization_axis),
                ]
            }

            fn limits(&self) -> [i32; 2] {
                [self.output_quantization_min_val, self.output_quantization_max_val]
            }

            /// `result`, if all three fit their quantizations.
            fn verified(&self, result: Type) -> Result<Type> {
                let types = [&self.lhs.ty, &self.rhs.ty, &result];
                self.affines().iter().zip(types).try_for_each(|(affine, ty)| affine.verify(ty))?;
                Ok(result)
            }
        }
    };
}
pub(super) use quantized_binary_op;

quantized_binary_op! {
    /// The sum of quantized tensors, which broadcast. Each is first rounded to the result's scale.
    "tf.UniformQuantizedAdd" UniformQuantizedAdd {}
}

impl Rules for UniformQuantizedAdd {
    fn infer(&self) -> Result<Type> {
        self.verified(self.lhs.with_shape(self.lhs.shape().broadcast(self.rhs.shape())?)?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let ([left, right, to], sizes) = (self.affines(), self.declared.sizes()?);
        let term = |from: Affine, operand: &Operand| -> Result<Expr<'b>> {
            let centered = from.centered(b, operand)?;
            Ok(to.rescaled(b, centered.broadcast_to(&sizes), from.scales(b, centered.rank())))
        };
        to.stored(b, term(left, &self.lhs)? + term(right, &self.rhs)?, self.limits(), &self.lhs.ty)
    }
}

op! {
    /// Clips quantized elements to bounds of the same quantization.
    Pure "tf.UniformQuantizedClipByValue"
    UniformQuantizedClipByValue(operand: T, min: T, max: T, scales: Float, zero_points: Int)
        { quantization_axis: i64 = -1, quantization_min_val: i32, quantization_max_val: i32 } -> output
}

impl Rules for UniformQuantizedClipByValue {
    fn infer(&self) -> Result<Type> {
        Affine(&self.scales, &self.zero_points, self.quantization_axis).verify(&self.operand.ty)?;
        self.min.expect_shape("min", self.scales.shape())?;
        self.max.expect_shape("max", self.scales.shape())?;
        Ok(self.operand.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        storage(&self.operand.ty)?;
        let x = b.expr(&self.operand);
        let bound = |bound: &Operand| per_axis(b.expr(bound), self.quantization_axis, x.rank());
        Ok(x.maximum(bound(&self.min)).minimum(bound(&self.max)))
    }
}
