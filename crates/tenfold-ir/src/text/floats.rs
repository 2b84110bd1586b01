//! Floats as text and as bits, so that every bit pattern of every format survives a round trip.

use std::fmt::Write;

use crate::{DType, Scalar};

const F64_MANTISSA_BITS: u32 = 52;

/// The value of a bit pattern. Unlike a hardware conversion, it keeps a NaN's payload.
pub(super) fn from_bits(dtype: DType, bits: u64) -> f64 {
    let value = Scalar::from_bits(dtype, bits.into()).to_f64();
    match dtype.float_format() {
        Some(format) if value.is_nan() && format.has_infinity() => {
            let sign = bits >> (dtype.bits() - 1);
            let payload = bits & ((1 << format.mantissa_bits) - 1);
            let payload = payload << (F64_MANTISSA_BITS - format.mantissa_bits);
            f64::from_bits(sign << 63 | f64::INFINITY.to_bits() | payload)
        }
        _ => value,
    }
}

/// The inverse of [`from_bits`]; other values are rounded.
pub(super) fn to_bits(dtype: DType, value: f64) -> u64 {
    if let Some(format) = dtype.float_format().filter(|f| value.is_nan() && f.has_infinity()) {
        let payload = value.to_bits() & ((1 << F64_MANTISSA_BITS) - 1);
        let payload = payload >> (F64_MANTISSA_BITS - format.mantissa_bits);
        if payload != 0 {
            return format.encode(f64::INFINITY.copysign(value)) | payload;
        }
    }
    Scalar::Float(value).to_bits(dtype) as u64
}

/// Writes a finite number with seven digits, or as many more as tell it from its neighbours, and
/// any other as its bits.
pub(super) fn write(out: &mut String, dtype: DType, bits: u64) {
    let value = from_bits(dtype, bits);
    if !value.is_finite() {
        let _ = write!(out, "{bits:#X}");
        return;
    }
    let start = out.len();
    let _ = match dtype {
        DType::F64 => write!(out, "{value:e}"),
        DType::F32 => write!(out, "{:e}", value as f32),
        _ => write!(out, "{value:.6e}"),
    };
    // Readers round twice, through `f64`, which the shortest digits do not always survive.
    if out[start..].parse().map(|read| to_bits(dtype, read)) != Ok(bits) {
        out.truncate(start);
        let _ = write!(out, "{value:e}");
    }
    let mark = out.rfind('e').unwrap_or(out.len());
    let exponent: i32 = out[mark..].trim_start_matches('e').parse().unwrap_or(0);
    out.truncate(mark);
    let decimals = out[start..].split_once('.').map(|(_, decimals)| decimals.len());
    out.push_str(decimals.map_or(".000000", |count| &"000000"[count.min(6)..]));
    let _ = write!(out, "e{exponent:+03}");
}
