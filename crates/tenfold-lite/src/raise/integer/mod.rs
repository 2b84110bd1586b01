//! The arithmetic of quantized tensors.

mod fixed_point;
pub(super) mod hybrid;
mod rescale;
pub(super) mod tables;

pub(super) use fixed_point::{logistic, tanh};
pub(super) use rescale::{Factor, Rounding, requantize, rescale, rescale_by};
use tenfold_ir::{DType, Result, Tensor, Type, ensure, error};

use super::formulas::{Formulas, Term, Terms};
use super::plain;
use crate::ops::Activation;

/// To so many steps, a zero point can be added without wrapping.
const FAR: f32 = (1 << 30) as f32;

/// The integers of a tensor that has one scale: each stands for `(stored - zero) * scale`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Affine {
    pub scale: f32,
    pub zero: i32,
    /// The least and greatest stored value.
    pub range: (i32, i32),
    pub dtype: DType,
}

impl Affine {
    pub fn of(ty: &Type) -> Result<Affine> {
        let single = ty.quantized().filter(|quantized| quantized.scales.len() == 1);
        ensure!(single.is_some(), "needs a quantized tensor with one scale, but got {ty}");
        Affine::first_of(ty)
    }

    /// With the scale of the first channel.
    pub fn first_of(ty: &Type) -> Result<Affine> {
        let affine = || {
            let quantized = ty.quantized()?;
            let (low, high) = quantized.storage.integer_range()?;
            let range = (i32::try_from(low).ok()?, i32::try_from(high).ok()?);
            let zero = i32::try_from(*quantized.zero_points.first()?).ok()?;
            let is_near = zero.unsigned_abs() <= 1 << 16;
            let scale = quantized.scales.first()?.get() as f32;
            is_near.then_some(Affine { scale, zero, range, dtype: plain(ty).dtype()? })
        };
        affine().ok_or_else(|| error!("needs a quantized tensor of up to 32 bits, but got {ty}"))
    }

    /// The stored integers less the zero point, in 32 bits.
    pub fn centre<'b>(self, stored: Term<'b>) -> Term<'b> {
        let wide = stored.to(DType::I32);
        if self.zero == 0 { wide } else { wide - self.zero }
    }

    /// The reverse of [`Affine::centre`], which saturates.
    pub fn store<'b>(self, centred: Term<'b>) -> Term<'b> {
        centred.plus(self.zero).clamp(self.range).to(self.dtype)
    }

    pub fn real(self, stored: i32) -> f32 {
        self.scale * (stored - self.zero) as f32
    }

    /// The stored value that is `steps` from the zero point, rounded and saturated.
    pub fn step(self, steps: f32) -> i32 {
        (steps.round() as i32).saturating_add(self.zero).clamp(self.range.0, self.range.1)
    }

    /// This with no values but those that `activation` lets through.
    pub fn after(self, activation: Activation) -> Affine {
        let (low, high) = bounds(activation);
        Affine { range: (self.step(low / self.scale), self.step(high / self.scale)), ..self }
    }
}

/// A fused activation is a clamp. LiteRT applies the others in recurrent ops alone.
pub(super) fn bounds(activation: Activation) -> (f32, f32) {
    match activation {
        Activation::Relu => (0.0, f32::INFINITY),
        Activation::Relu6 => (0.0, 6.0),
        Activation::ReluN1To1 => (-1.0, 1.0),
        _ => (f32::NEG_INFINITY, f32::INFINITY),
    }
}

/// The scale of each channel, or the only one.
pub(super) fn scales(ty: &Type) -> Result<Vec<f32>> {
    let quantized =
        ty.quantized().ok_or_else(|| error!("needs a quantized tensor, but got {ty}"))?;
    Ok(quantized.scales.iter().map(|scale| scale.get() as f32).collect())
}

/// A scalar for one value, and a vector for more.
pub(super) fn per_channel<T: tenfold_tensor::Element>(values: Vec<T>) -> Tensor {
    match values[..] {
        [only] => Tensor::scalar(only),
        _ => Tensor::vector(values),
    }
}

/// The scales and zero points of `ty`, in shapes that broadcast to it.
pub(super) fn parameters<'b>(stored: Term<'b>, ty: &Type) -> Result<(Term<'b>, Option<Term<'b>>)> {
    let (scales, quantized) = (scales(ty)?, ty.quantized());
    let zeros = quantized.iter().flat_map(|quantized| &quantized.zero_points);
    let zeros: Vec<i32> = zeros.map(|&zero| zero as i32).collect();
    let mut shape = Vec::new();
    if let Some(axis) = quantized.and_then(|quantized| quantized.axis) {
        shape.push(scales.len());
        shape.resize(ty.shape().rank().unwrap_or(0).saturating_sub(axis).max(1), 1);
    }
    let (b, has_zeros) = (stored.builder(), zeros.iter().any(|&zero| zero != 0));
    let zeros = Tensor::from_vec(&shape, zeros)?;
    Ok((b.literal(Tensor::from_vec(&shape, scales)?), has_zeros.then(|| b.literal(zeros))))
}

/// The floats that the integers of a tensor of type `ty` stand for.
pub(super) fn dequantize<'b>(stored: Term<'b>, ty: &Type) -> Result<Term<'b>> {
    let ((scales, zeros), real) = (parameters(stored, ty)?, stored.cast(DType::F32));
    Ok(zeros.map_or(real, |zeros| real - zeros.cast(DType::F32)) * scales)
}

/// The integers of type `ty` that are nearest to the floats `real`.
pub(super) fn quantize<'b>(real: Term<'b>, ty: &Type) -> Result<Term<'b>> {
    let ((scales, zeros), affine) = (parameters(real, ty)?, Affine::first_of(ty)?);
    let steps = real.over(scales).clamp((-FAR, FAR)).round_to(DType::I32);
    Ok(zeros.map_or(steps, |zeros| steps + zeros).clamp(affine.range).to(affine.dtype))
}
