//! Dynamic-range quantization: floats are quantized to 8 bits as the model runs, for a product
//! with integer weights.

use tenfold_ir::{DType, Result, Type};

use super::{per_channel, scales};
use crate::raise::formulas::{Formulas, Term, Terms, attributes};

/// Whether an op with this input and these weights quantizes as it runs.
pub(crate) fn is_hybrid(input: &Type, weights: &Type) -> bool {
    input.dtype().is_some_and(DType::is_float) && weights.storage().is_some_and(DType::is_integer)
}

/// `x` as integers around zero, and the scale of each group that spans `axes`.
pub(crate) fn quantize<'b>(x: Term<'b>, axes: &[i32], is_asymmetric: bool) -> (Term<'b>, Term<'b>) {
    if !is_asymmetric {
        let largest = x.abs().along("Max", axes, true);
        let steps = (x * x.like(127).over(largest)).round_to(DType::I32).clamp((-127, 127));
        return (steps.cast(DType::I8).cast(DType::I32), largest.over(x.like(127)));
    }
    let low = x.along("Min", axes, true).at_most(0).cast(DType::F64);
    let high = x.along("Max", axes, true).at_least(0).cast(DType::F64);
    let scale = (high - low).over(low.like(255));
    let zero = (-128 - low.over(scale)).round_to(DType::I32).clamp((-128, 127));
    let scale = scale.cast(DType::F32);
    let steps = (x * x.like(1).over(scale) + zero.cast(DType::F32)).round_to(DType::I32);
    (steps.clamp((-128, 127)).cast(DType::I8).cast(DType::I32) - zero, scale)
}

/// Hybrid weights are symmetric, and early files mark their signed bytes as unsigned.
pub(crate) fn weights(stored: Term) -> Term {
    match stored.dtype() {
        Some(DType::U8) => stored.tf_with("Bitcast", &[], attributes!().with("type", DType::I8)),
        _ => stored,
    }
}

/// The floats that `sums` stand for, whose last axis runs along the channels of the weights.
pub(crate) fn dequantize<'b>(
    sums: Term<'b>,
    input_scale: Term<'b>,
    weights: &Type,
) -> Result<Term<'b>> {
    Ok(sums.cast(DType::F32)
        * (input_scale * sums.builder().literal(per_channel(scales(weights)?))))
}
