//! Functions of one quantized element. Each is worked out for every stored value when the model
//! loads, with the roundings of LiteRT's kernel, and is then a lookup.

use tenfold_ir::{DType, Result, Tensor, ensure};

use super::{Affine, Factor};
use crate::raise::formulas::{Formulas, Term, Terms};

/// `entry(x)` as a `dtype`, for integers `x` within `range`.
pub(crate) fn lookup<'b>(
    x: Term<'b>,
    (low, high): (i32, i32),
    dtype: DType,
    entry: impl Fn(i32) -> i32,
) -> Result<Term<'b>> {
    ensure!(low.abs_diff(high) <= u16::MAX.into(), "needs integers of at most 16 bits");
    let table = match dtype {
        DType::I16 => Tensor::vector((low..=high).map(|x| entry(x) as i16).collect()),
        _ => Tensor::vector((low..=high).map(entry).collect()).cast(dtype)?,
    };
    Ok(x.builder().literal(table).take(x.to(DType::I32).plus(-low), 0))
}

/// From stored value to stored value.
pub(crate) type Entries = Box<dyn Fn(i32) -> i32>;

/// `f` at each 8-bit value, or between samples of it for 16-bit ones.
pub(crate) fn sampled(from: Affine, to: Affine, f: impl Fn(f32) -> f32 + 'static) -> Entries {
    if from.dtype == DType::I16 {
        return interpolated(from, to, f);
    }
    Box::new(move |x| to.step(f(from.real(x)) * to.scale.recip()))
}

/// Straight lines between 513 samples, each moved by half the error in the middle of its line.
pub(crate) fn interpolated(from: Affine, to: Affine, f: impl Fn(f32) -> f32) -> Entries {
    let ends = |affine: Affine| (affine.real(i16::MIN.into()), affine.real(i16::MAX.into()));
    let ((first, last), (least, most)) = (ends(from), ends(to));
    let (step, per_unit) = ((last - first) / 512.0, 65536.0 / (most - least));
    let steps = |x: f32| f(x) * per_unit;
    let sample = |index: u16| {
        let x = first + f32::from(index) * step;
        let (here, next) = (steps(x).round(), steps(first + f32::from(index + 1) * step));
        let error = ((next + here) / 2.0).round() - steps(x + step / 2.0).round();
        here - (error / 2.0).round()
    };
    let samples = (0..512).map(sample).chain([steps(last).round()]);
    let samples: Vec<i32> = samples.map(|sample| (sample as i16).into()).collect();
    Box::new(move |x| {
        let [base, next] = [256, 257].map(|middle| samples[(middle + (x >> 7)) as usize]);
        let slope = i32::from((next - base) as i16);
        ((base + ((slope * (x & 127) + 64) >> 7)) as i16).into()
    })
}

/// The logistic function at `index / 24`, with 16 bits of fraction. The samples are raised, so
/// that the lines between them err to both sides of the curve.
fn logistic_sample(index: i64) -> i64 {
    let at = |index: f64| 65536.0 / (1.0 + (-index / 24.0).exp());
    let index = index as f64;
    let sag = at(index) - (at(index - 0.5) + at(index + 0.5)) / 2.0;
    ((at(index) + sag / 2.0).round() as i64).min(65535)
}

/// The logistic function or tanh of 16-bit values, to 15 bits of fraction.
pub(crate) fn sigmoid_16(from: Affine, is_tanh: bool) -> Entries {
    // The position among the samples has 12 bits of fraction, times 3.
    let (mut multiplier, mut shift) = (f64::from(from.scale) * 4096.0 * 3.0, 0);
    while multiplier <= 32767.0 / 2.0 && shift <= 30 {
        (multiplier, shift) = (multiplier * 2.0, shift + 1);
    }
    let samples: Vec<i64> = (0..256).map(logistic_sample).collect();
    let bits = if is_tanh { 8 } else { 9 };
    Box::new(move |x| {
        let position = (i64::from(x) * i64::from(multiplier as i32) + (1 << shift >> 1)) >> shift;
        let (index, part) =
            (position.unsigned_abs() as usize >> bits, position.abs() & ((1 << bits) - 1));
        let level = match samples.get(index..index + 2) {
            Some(&[base, next]) => (base << bits) + part * (next - base),
            _ if is_tanh => 0xffff << 8,
            _ => 0x7fff << 10,
        };
        let result = match (is_tanh, position >= 0) {
            (true, true) => (level - (1 << 23) + (1 << 7)) >> 8,
            (true, false) => ((1 << 23) - level + (1 << 7) - 1) >> 8,
            (false, true) => (level + (1 << 9)) >> 10,
            (false, false) => ((1 << 25) - level + (1 << 9) - 1) >> 10,
        };
        result.clamp(i16::MIN.into(), i16::MAX.into()) as i32
    })
}

/// `x * relu6(x + 3) / 6`, in the 16-bit steps of the kernel.
pub(crate) fn hard_swish(from: Affine, to: Affine) -> Entries {
    let short = |real: f32| {
        let Factor { multiplier, exponent } = Factor::new(real);
        (((multiplier + (1 << 15)) >> 16).min(0x7fff), exponent)
    };
    let fine = from.scale / 128.0;
    let ((output, output_exponent), (ramp, ramp_exponent)) =
        (short(fine / to.scale), short(fine / (3.0 / 32768.0)));
    let saturate = |x: i64| x.clamp(i16::MIN.into(), i16::MAX.into());
    let times = move |a: i64, b: i64| saturate((a * b + (1 << 14)) >> 15);
    let scale = move |x: i64, exponent: i32| match exponent {
        0.. => saturate(x << exponent),
        _ => (x + (1 << (-exponent - 1)) - i64::from(x < 0)) >> -exponent,
    };
    Box::new(move |x| {
        let x = i64::from(x - from.zero) << 7;
        let early = (ramp_exponent - 1).max(0);
        let gate = (scale(times(scale(x, early), ramp), ramp_exponent - early) + (1 << 15)) >> 1;
        to.step(scale(gate * times(x, output) / (1 << 15), output_exponent) as f32)
    })
}

/// `1 / sqrt(x)` of 8-bit values, by way of a root with 20 bits of fraction.
pub(crate) fn rsqrt(from: Affine, to: Affine) -> Entries {
    let factor = Factor::new(1.0 / f64::from(from.scale.sqrt() * to.scale) / f64::from(1 << 20));
    Box::new(move |x| match x - from.zero {
        ..=0 => to.range.1,
        steps => to.step(
            factor.times((f64::from(1 << 20) / f64::from(steps).sqrt()).round() as i32) as f32,
        ),
    })
}
