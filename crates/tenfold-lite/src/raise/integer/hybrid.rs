//! Dynamic-range quantization: floats are quantized to 8 bits as the model runs, for a product
//! with integer weights.

use tenfold_ir::{DType, Result, Type};

use super::{FAR, per_channel, scales};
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
    let (low, high) =
        (x.along("Min", axes, true).at_most(0), x.along("Max", axes, true).at_least(0));
    let span = (high - low).cast(DType::F64);
    let scale = span.over(span.like(255));
    // The zero point follows from the nearer end, which matters if it is close to a half.
    let [below, above] = [low, high].map(|end| end.cast(DType::F64).over(scale));
    let zero = (above - 1).gt(-below).select(-128 - below, 127 - above);
    let zero = zero.round_to(DType::I32).clamp((-128, 127));
    let scale = scale.cast(DType::F32);
    let steps = (x * x.like(1).over(scale)).clamp((-FAR, FAR)).round_to(DType::I32) + zero;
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
