//! Functions of elements that broadcast.

use super::prelude::*;

pub(super) const RULES: Rules = &[
    ("add stablehlo_add", One(|n| sum(n, |x, y| x + y))),
    ("sub stablehlo_subtract", One(|n| sum(n, |x, y| x - y))),
    ("mul stablehlo_multiply", One(multiply)),
    ("div stablehlo_divide", One(divide)),
    ("squared_difference", One(squared_difference)),
    ("prelu", One(prelu)),
    ("maximum stablehlo_maximum", One(|n| extreme(n, "Maximum", "LogicalOr"))),
    ("minimum stablehlo_minimum", One(|n| extreme(n, "Minimum", "LogicalAnd"))),
    ("equal", One(|n| compare(n, "Equal"))),
    ("not_equal", One(|n| compare(n, "NotEqual"))),
    ("less", One(|n| compare(n, "Less"))),
    ("less_equal", One(|n| compare(n, "LessEqual"))),
    ("greater", One(|n| compare(n, "Greater"))),
    ("greater_equal", One(|n| compare(n, "GreaterEqual"))),
    ("atan2", Same("Atan2", &[])),
    ("pow stablehlo_power", Same("Pow", &[])),
    ("floor_div", Same("FloorDiv", &[])),
    ("floor_mod", Same("FloorMod", &[])),
    ("logical_and", Same("LogicalAnd", &[])),
    ("logical_or", Same("LogicalOr", &[])),
    ("bitwise_xor", Same("BitwiseXor", &[])),
    ("right_shift", Same("RightShift", &[])),
    ("add_n", Same("AddN", &[])),
    ("select", Same("Select", &[])),
    ("select_v2 stablehlo_select", Same("SelectV2", &[])),
];

/// Both operands in steps of one size, which is `2^bits` times finer than twice the coarser of
/// theirs; and that size.
fn aligned<'b>(n: &Node<'b>, bits: u32) -> Result<([Term<'b>; 2], f64)> {
    let coarse = 2.0 * f64::from(n.affine(0)?.scale.max(n.affine(1)?.scale));
    let fine = |place| -> Result<Term<'b>> {
        let factor = Factor::new(f64::from(n.affine(place)?.scale) / coarse);
        Ok(rescale(n.centred(place)? * (1 << bits), &[factor], Rounding::Twice))
    };
    Ok(([fine(0)?, fine(1)?], coarse / f64::from(1 << bits)))
}

fn is_wide(n: &Node) -> bool {
    n.ty(0).storage().is_some_and(|dtype| dtype.bits() > 8)
}

fn sum<'b>(n: &Node<'b>, combine: fn(Term<'b>, Term<'b>) -> Term<'b>) -> Result<Term<'b>> {
    // The kernels for 32-bit integers pay no heed to scales.
    if !n.is_quantized(0) || n.x(0).dtype() == Some(DType::I32) {
        return Ok(n.activate(combine(n.x(0), n.x(1))));
    }
    let (([x, y], step), to) = (aligned(n, if is_wide(n) { 15 } else { 20 })?, n.target()?);
    Ok(requantize(combine(x, y), &[Factor::new(step / f64::from(to.scale))], Rounding::Twice, to))
}

fn squared_difference<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        return Ok(n.x(0).tf("SquaredDifference", &[n.x(1)]));
    }
    let (([x, y], step), to) = (aligned(n, if is_wide(n) { 0 } else { 7 })?, n.target()?);
    let factor = Factor::new(step * step / f64::from(to.scale));
    Ok(requantize((x - y).square(), &[factor], Rounding::Twice, to))
}

fn multiply<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) || n.x(0).dtype() == Some(DType::I32) {
        return Ok(n.activate(n.x(0) * n.x(1)));
    }
    let to = n.target()?;
    let factor = Factor::new(n.affine(0)?.scale * n.affine(1)?.scale / to.scale);
    Ok(requantize(n.centred(0)? * n.centred(1)?, &[factor], Rounding::Twice, to))
}

fn divide<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        let is_float = n.x(0).dtype().is_some_and(DType::is_float);
        return Ok(n.activate(n.x(0).tf(if is_float { "RealDiv" } else { "Div" }, &[n.x(1)])));
    }
    let to = n.target()?;
    let Factor { multiplier, exponent } =
        Factor::new(n.affine(0)?.scale / (n.affine(1)?.scale * to.scale));
    let quotient =
        n.centred(0)?.cast(DType::I64).times(multiplier) / n.centred(1)?.cast(DType::I64);
    Ok(to.store(quotient.divide_rounding(quotient.like(1_i64 << (31 - exponent)))))
}

fn prelu<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    if !n.is_quantized(0) {
        return Ok(n.x(0).at_least(0) + n.x(0).at_most(0) * n.x(1));
    }
    let (x, scale, to) = (n.centred(0)?, n.affine(0)?.scale, n.target()?);
    let scaled = |x, scale: f32| rescale(x, &[Factor::new(scale / to.scale)], Rounding::Twice);
    let below = scaled(x * n.centred(1)?, scale * n.affine(1)?.scale);
    Ok(to.store(x.is_negative().select(below, scaled(x, scale))))
}

fn extreme<'b>(n: &Node<'b>, of_numbers: &str, of_booleans: &str) -> Result<Term<'b>> {
    let name = if n.x(0).dtype() == Some(DType::Bool) { of_booleans } else { of_numbers };
    Ok(n.x(0).tf(name, &[n.x(1)]))
}

fn compare<'b>(n: &Node<'b>, name: &str) -> Result<Term<'b>> {
    // Only the kernels for bytes heed scales.
    if !n.is_quantized(0) || is_wide(n) {
        return Ok(n.x(0).tf(name, &[n.x(1)]));
    }
    let real = |place| -> Result<Term<'b>> {
        Ok(rescale(
            n.centred(place)? * 256,
            &[Factor::new(n.affine(place)?.scale)],
            Rounding::Twice,
        ))
    };
    Ok(real(0)?.tf(name, &[real(1)?]))
}
