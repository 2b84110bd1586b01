//! Arithmetic. Integers wrap; dividing one by zero gives -1, and leaves it as the remainder.

use tenfold_ir::{DType, Operand, Scalar, Value, family};
use tenfold_tensor::Complex64;

use super::formula::{elementwise, is_all, repeated, without_neutral};
use crate::gradient::rule::gradients;

family![Add, Subtract, Multiply, Divide, Remainder, Power, Maximum, Minimum, Negate, Abs, Sign];

elementwise! {
    /// The sum; for booleans, or.
    "stablehlo.add" Add(lhs, rhs): Bool | Signed | Unsigned | Float | Complex {
        int: |[a, b], _| a + b,
        float: |[a, b]| a + b,
        complex: |[a, b], _| a + b,
        // Adding +0 would change -0.
        simplify: |operands, _| without_neutral(operands, -0.0),
    }

    /// The difference.
    "stablehlo.subtract" Subtract(lhs, rhs): Signed | Unsigned | Float | Complex {
        int: |[a, b], _| a - b,
        float: |[a, b]| a - b,
        complex: |[a, b], _| a - b,
        simplify: |[lhs, rhs], _| is_all(rhs, 0).then_some(lhs.value),
    }

    /// The product; for booleans, and.
    "stablehlo.multiply" Multiply(lhs, rhs): Bool | Signed | Unsigned | Float | Complex {
        int: |[a, b], _| a.wrapping_mul(b),
        float: |[a, b]| a * b,
        complex: |[a, b], dtype| multiply(a, b, dtype),
        simplify: |operands, _| {
            let zero = operands.iter().find(|operand| !is_float(operand) && is_all(operand, 0));
            without_neutral(operands, 1).or(zero.map(|zero| zero.value))
        },
    }

    /// The quotient; for integers, rounded towards zero.
    "stablehlo.divide" Divide(lhs, rhs): Signed | Unsigned | Float | Complex {
        int: |[a, b], _| a.checked_div(b).unwrap_or(-1),
        float: |[a, b]| a / b,
        complex: |[a, b], _| divide(a, b),
        simplify: |[lhs, rhs], _| is_all(rhs, 1).then_some(lhs.value),
    }

    /// What is left after division, with the sign of `lhs`.
    "stablehlo.remainder" Remainder(lhs, rhs): Signed | Unsigned | Float {
        int: |[a, b], _| a.checked_rem(b).unwrap_or(a),
        float: |[a, b]| a % b,
    }

    /// `lhs` to the power of `rhs`.
    "stablehlo.power" Power(lhs, rhs): Signed | Unsigned | Float | Complex {
        int: |[a, b], _| integer_power(a, b),
        float: |[a, b]| a.powf(b),
        complex: |[a, b], _| complex_power(a, b),
        simplify: |[lhs, rhs], _| is_all(rhs, 1).then_some(lhs.value),
    }

    /// The larger operand, or NaN. Complex numbers compare by real and then imaginary part.
    "stablehlo.maximum" Maximum(lhs, rhs): Bool | Signed | Unsigned | Float | Complex {
        int: |[a, b], _| a.max(b),
        float: |[a, b]| maximum(a, b),
        complex: |[a, b], _| if (a.re, a.im) > (b.re, b.im) { a } else { b },
        simplify: |operands, _| without_limit(operands, f64::NEG_INFINITY),
    }

    /// The smaller operand, or NaN. Complex numbers compare by real and then imaginary part.
    "stablehlo.minimum" Minimum(lhs, rhs): Bool | Signed | Unsigned | Float | Complex {
        int: |[a, b], _| a.min(b),
        float: |[a, b]| -maximum(-a, -b),
        complex: |[a, b], _| if (a.re, a.im) < (b.re, b.im) { a } else { b },
        simplify: |operands, _| without_limit(operands, f64::INFINITY),
    }

    /// The negative.
    "stablehlo.negate" Negate(operand): Signed | Unsigned | Float | Complex {
        int: |[x], _| -x,
        float: |[x]| -x,
        complex: |[x], _| -x,
        simplify: |[x], b| Some(b.producer::<Negate>(x.value)?.operand.value),
    }

    /// The magnitude.
    "stablehlo.abs" Abs(operand): Signed | Float | Complex {
        int: |[x], _| x.abs(),
        float: |[x]| x.abs(),
        complex: |[x], _| x.norm().into(),
        result: DType::real,
    }

    /// The operand divided by its magnitude; zeros and NaN stay.
    "stablehlo.sign" Sign(operand): Signed | Float | Complex {
        int: |[x], _| x.signum(),
        float: |[x]| if x == 0.0 || x.is_nan() { x } else { x.signum() },
        complex: |[x], _| if x == Complex64::ZERO { x } else { x / x.norm() },
    }
}

/// The result of a maximum or minimum, if its operands are the same, or one is `limit` or the
/// integer that it saturates to.
fn without_limit(operands: [&Operand; 2], limit: f64) -> Option<Value> {
    let dtype = operands[0].ty.dtype().filter(|&dtype| dtype != DType::Bool);
    repeated(operands).or_else(|| {
        without_neutral(operands, Scalar::Float(limit).convert(dtype?)).filter(|_| {
            dtype.and_then(DType::float_format).is_none_or(|format| format.has_infinity())
        })
    })
}

fn is_float(operand: &Operand) -> bool {
    operand.ty.dtype().is_some_and(DType::is_float)
}

/// IEEE 754's maximum: NaN wins, and 0 is above -0.
pub(crate) fn maximum(a: f64, b: f64) -> f64 {
    if a.is_nan() || a > b || (a == b && b.is_sign_negative()) { a } else { b }
}

/// Each product is rounded to the parts' own type, as hardware does.
fn multiply(a: Complex64, b: Complex64, dtype: DType) -> Complex64 {
    let times =
        |x: f64, y: f64| if dtype == DType::C64 { f64::from((x * y) as f32) } else { x * y };
    Complex64::new(times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re))
}

/// Smith's method, which does not square the divisor, with C's results for zeros and infinities.
pub(crate) fn divide(a: Complex64, b: Complex64) -> Complex64 {
    let quotient = if b.re.abs() >= b.im.abs() {
        let ratio = b.im / b.re;
        Complex64::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
    } else {
        let ratio = b.re / b.im;
        Complex64::new(a.re * ratio + a.im, a.im * ratio - a.re) / (b.im + b.re * ratio)
    };
    let is_infinite = |z: Complex64| z.re.is_infinite() || z.im.is_infinite();
    let unit = |x: f64| f64::from(x.is_infinite()).copysign(x);
    let direction = |z: Complex64| Complex64::new(unit(z.re), unit(z.im));
    match quotient.re.is_nan() && quotient.im.is_nan() {
        true if b == Complex64::ZERO => a * f64::INFINITY.copysign(b.re),
        true if is_infinite(a) && b.is_finite() => direction(a) * b.conj() * f64::INFINITY,
        true if is_infinite(b) && a.is_finite() => a * direction(b).conj() * 0.0,
        _ => quotient,
    }
}

fn integer_power(base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    let bits = (0..=64).rev().map(|bit| exponent.abs() >> bit & 1 == 1);
    bits.fold(1, |power: i128, is_set| {
        power.wrapping_mul(power).wrapping_mul(if is_set { base } else { 1 })
    })
}

fn complex_power(base: Complex64, exponent: Complex64) -> Complex64 {
    if exponent == Complex64::ZERO || base == Complex64::ONE {
        Complex64::ONE
    } else if base == Complex64::ZERO && exponent.re > 0.0 {
        Complex64::ZERO
    } else {
        super::math::exp(exponent * super::math::log(base))
    }
}

gradients! { |op, g|
    Add() => (g, g);
    Subtract() => (g, -g);
    Multiply(x, y) => (g.times(y), g.times(x));
    Divide(_, y) -> z => (g / y.conj(), -g.times(z / y));
    Remainder(x, y) -> z => (g, g * ((z - x) / y).round_nearest_even());
    Power(x, y) -> z => (
        y.eq(0).select(0, g.times(y * x.pow(y - 1))),
        g.times(z * x.eq(0).select(1, x).log()),
    );
    // As in JAX, a tie shares the gradient.
    Maximum | Minimum(x, y) -> z => {
        [(x, y), (y, x)].map(|(own, other)| own.eq(z).select(other.eq(z).select(g * 0.5, g), 0))
    };
    Negate() => -g;
    Abs(x) => if x.dtype().is_complex() { g.convert_like(x) * x.sign() } else { x.ge(0).select(g, -g) };
    Sign(x) -> y => match x.dtype().is_complex() {
        true => x.eq(0).select(0, (g - y * g.times(y).real().convert_like(x)) / x.abs().convert_like(x)),
        false => x.full_like(0),
    };
}
