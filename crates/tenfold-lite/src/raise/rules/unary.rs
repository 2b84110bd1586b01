//! Functions of one element, and changes of element type.

use std::f32::consts::FRAC_1_SQRT_2;

use super::prelude::*;
use crate::raise::constants::block_scales;
use crate::raise::integer::tables::{self, Entries};

pub(super) const RULES: Rules = &[
    ("ceil", Same("Ceil", &[])),
    ("floor stablehlo_floor", Same("Floor", &[])),
    ("round", Same("Round", &[])),
    ("sign", Same("Sign", &[])),
    ("logical_not", Same("LogicalNot", &[])),
    ("zeros_like", Same("ZerosLike", &[])),
    ("complex_abs", Same("ComplexAbs", &[])),
    ("real", Same("Real", &[])),
    ("imag", Same("Imag", &[])),
    ("bitcast", Same("Bitcast", &[])),
    ("cast stablehlo_convert", Same("Cast", &[])),
    ("fake_quant", Same("FakeQuantWithMinMaxArgs", &["min", "max", "num_bits", "narrow_range"])),
    ("bucketize", Many(bucketize)),
    ("densify", One(|n| Ok(n.x(0)))),
    ("dequantize", One(|n| dequantized(n, 0))),
    ("quantize", One(quantize)),
    ("sin", One(|n| function(n, "Sin", f32::sin))),
    ("cos stablehlo_cosine", One(|n| function(n, "Cos", f32::cos))),
    ("exp stablehlo_exponential", One(|n| function(n, "Exp", f32::exp))),
    ("log stablehlo_log", One(log)),
    ("sqrt", One(sqrt)),
    ("rsqrt stablehlo_rsqrt", One(rsqrt)),
    ("square", One(|n| function(n, "Square", |x| x * x))),
    ("neg stablehlo_negate", One(|n| function(n, "Neg", |x| -x))),
    ("elu", One(|n| function(n, "Elu", |x| if x < 0.0 { x.exp_m1() } else { x }))),
    ("logistic stablehlo_logistic", One(|n| sigmoid(n, "Sigmoid", |x| 1.0 / (1.0 + (-x).exp())))),
    ("tanh stablehlo_tanh", One(|n| sigmoid(n, "Tanh", f32::tanh))),
    ("abs stablehlo_abs", One(abs)),
    ("relu", One(|n| clamp(n, (0.0, f32::INFINITY), |x| x.tf("Relu", &[])))),
    ("relu6", One(|n| clamp(n, (0.0, 6.0), |x| x.tf("Relu6", &[])))),
    ("relu_n1_to_1", One(|n| clamp(n, (-1.0, 1.0), |x| x.clamp((-1, 1))))),
    ("relu_0_to_1", One(|n| clamp(n, (0.0, 1.0), |x| x.clamp((0, 1))))),
    ("leaky_relu", One(leaky_relu)),
    ("hard_swish", One(hard_swish)),
    ("gelu", One(gelu)),
];

fn table<'b>(n: &Node<'b>, entries: impl FnOnce(Affine, Affine) -> Entries) -> Result<Term<'b>> {
    let (from, to) = (n.affine(0)?, n.target()?);
    ensure!(from.dtype.bits() <= 16, "needs integers of at most 16 bits, but got {}", n.ty(0));
    tables::lookup(n.x(0), from.range, to.dtype, entries(from, to))
}

fn function<'b>(n: &Node<'b>, name: &str, f: fn(f32) -> f32) -> Result<Term<'b>> {
    match n.is_quantized(0) {
        true => table(n, |from, to| tables::sampled(from, to, f)),
        false => Ok(n.x(0).tf(name, &[])),
    }
}

fn sigmoid<'b>(n: &Node<'b>, name: &str, f: fn(f32) -> f32) -> Result<Term<'b>> {
    match n.is_quantized(0) && n.x(0).dtype() == Some(DType::I16) {
        true => table(n, |from, _| tables::sigmoid_16(from, name == "Tanh")),
        false => function(n, name, f),
    }
}

fn log<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        return Ok(n.x(0).tf("Log", &[]));
    }
    table(n, |from, to| {
        tables::sampled(from, to, move |x| if x > 0.0 { x.ln() } else { to.real(to.range.0) })
    })
}

fn sqrt<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        return Ok(n.x(0).sqrt());
    }
    table(n, |from, to| Box::new(move |x| to.step((from.real(x).sqrt() / to.scale).trunc())))
}

fn rsqrt<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        return Ok(n.x(0).rsqrt());
    }
    table(n, |from, to| match from.dtype {
        DType::I16 => tables::interpolated(from, to, |x| {
            if x > 0.0 { x.sqrt().recip() } else { to.real(to.range.1) }
        }),
        _ => tables::rsqrt(from, to),
    })
}

fn abs<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        return Ok(n.x(0).abs());
    }
    convert(n.centred(0)?.abs(), n.affine(0)?, n.target()?)
}

/// Centred integers in another quantization.
pub(super) fn convert(centred: Term, from: Affine, to: Affine) -> Result<Term> {
    if from.scale == to.scale {
        return Ok(to.store(centred));
    }
    Ok(requantize(
        centred,
        &[Factor::new(f64::from(from.scale) / f64::from(to.scale))],
        Rounding::Twice,
        to,
    ))
}

fn clamp<'b>(n: &Node<'b>, (low, high): (f32, f32), plain: fn(Term) -> Term) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        return Ok(plain(n.x(0)));
    }
    let to = n.target()?;
    let range = (to.step(low / to.scale), to.step(high / to.scale));
    convert(n.centred(0)?, n.affine(0)?, Affine { range, ..to })
}

fn leaky_relu<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let alpha: f32 = n.attr("alpha")?;
    if !n.is_quantized(0) {
        return Ok(n.x(0).tf_with("LeakyRelu", &[], attributes!(alpha = alpha)));
    }
    table(n, |from, to| {
        let [below, above] = [alpha, 1.0].map(|slope| Factor::new(from.scale * slope / to.scale));
        Box::new(move |x| {
            to.step(if x < from.zero { below } else { above }.times(x - from.zero) as f32)
        })
    })
}

fn hard_swish<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let x = n.x(0);
    match x.dtype() {
        _ if !n.is_quantized(0) => Ok((x * (x + 3).tf("Relu6", &[])).times(1.0 / 6.0)),
        Some(DType::I16) => {
            table(n, |from, to| tables::sampled(from, to, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0))
        }
        _ => table(n, tables::hard_swish),
    }
}

fn gelu<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    const SLOPE: f32 = std::f32::consts::FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    const CUBIC: f32 = 0.044715;
    let (x, approximate) = (n.x(0), n.attr("approximate")?);
    if n.is_quantized(0) {
        let gate = move |x: f32| match approximate {
            true => 1.0 + (SLOPE * (x + CUBIC * x * x * x)).tanh(),
            false => libm::erfcf(x * -FRAC_1_SQRT_2),
        };
        return table(n, |from, to| tables::sampled(from, to, move |x| 0.5 * x * gate(x)));
    }
    let gate = match approximate {
        true => (x + (x * x * x).times(CUBIC)).times(SLOPE).tf("Tanh", &[]),
        false => x.times(FRAC_1_SQRT_2).tf("Erf", &[]),
    };
    Ok(x.times(0.5) * (gate + 1))
}

fn bucketize<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let boundaries = crate::file::numbers(&n.attr("boundaries")?)?.to_f64s()?;
    let boundaries = List(boundaries.into_iter().map(|boundary| boundary as f32).collect());
    n.tf("Bucketize", &[n.x(0)], attributes!(boundaries = boundaries))
}

/// The floats that the operand at `place` stands for.
pub(super) fn dequantized<'b>(n: &Node<'b>, place: usize) -> Result<Term<'b>> {
    let (x, ty) = (n.x(place), n.ty(place));
    if let Some((scales, size)) =
        n.operand(place).map_or(Ok(None), |value| block_scales(n.source(), value))?
    {
        let blocks =
            x.cast(DType::F32).reshaped(&[-1, size]) * n.b.literal(scales).reshaped(&[-1, 1]);
        return Ok(blocks.reshape(x.shape()));
    }
    match x.dtype() {
        Some(dtype) if dtype.is_float() => Ok(x.to(DType::F32)),
        _ => integer::dequantize(x, &ty),
    }
}

fn quantize<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    match n.is_quantized(0) {
        true => convert(n.centred(0)?, n.affine(0)?, n.target()?),
        false => integer::quantize(n.x(0).to(DType::F32), &n.out(0)),
    }
}
