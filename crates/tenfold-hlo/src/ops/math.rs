//! Rounding, roots and transcendental functions, computed in `f64` and rounded once.

use tenfold_ir::{DType, family};
use tenfold_tensor::Complex64;

use super::arithmetic::divide;
use super::formula::elementwise;
use crate::gradient::rule::gradients;

family![
    Ceil,
    Floor,
    RoundNearestAfz,
    RoundNearestEven,
    IsFinite,
    Sqrt,
    Rsqrt,
    Cbrt,
    Exponential,
    ExponentialMinusOne,
    Log,
    LogPlusOne,
    Logistic,
    Sine,
    Cosine,
    Tan,
    Tanh,
    Atan2,
];

const ONE: Complex64 = Complex64::ONE;

elementwise! {
    /// Rounds up.
    "stablehlo.ceil" Ceil(operand): Float { float: |[x]| x.ceil() }

    /// Rounds down.
    "stablehlo.floor" Floor(operand): Float { float: |[x]| x.floor() }

    /// Rounds to the nearest integer, ties away from zero.
    "stablehlo.round_nearest_afz" RoundNearestAfz(operand): Float { float: |[x]| x.round() }

    /// Rounds to the nearest integer, ties to even.
    "stablehlo.round_nearest_even" RoundNearestEven(operand): Float {
        float: |[x]| x.round_ties_even(),
    }

    /// Whether the operand is neither infinite nor NaN.
    "stablehlo.is_finite" IsFinite(operand): Float {
        float: |[x]| x.is_finite().into(),
        result: |_| DType::Bool,
    }

    /// The square root.
    "stablehlo.sqrt" Sqrt(operand): Float | Complex {
        float: |[x]| x.sqrt(),
        complex: |[z], _| sqrt(z),
    }

    /// One over the square root.
    "stablehlo.rsqrt" Rsqrt(operand): Float | Complex {
        float: |[x]| 1.0 / x.sqrt(),
        complex: |[z], _| divide(ONE, sqrt(z)),
    }

    /// The cube root.
    "stablehlo.cbrt" Cbrt(operand): Float | Complex {
        float: |[x]| x.cbrt(),
        complex: |[z], _| Complex64::from_polar(z.norm().cbrt(), z.arg() / 3.0),
    }

    /// `e` to the power of the operand.
    "stablehlo.exponential" Exponential(operand): Float | Complex {
        float: |[x]| x.exp(),
        complex: |[z], _| exp(z),
    }

    /// `exp(x) - 1`, accurate near zero.
    "stablehlo.exponential_minus_one" ExponentialMinusOne(operand): Float | Complex {
        float: |[x]| x.exp_m1(),
        complex: |[z], _| {
            let real = z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2);
            Complex64::new(real, exp(z).im)
        },
    }

    /// The natural logarithm.
    "stablehlo.log" Log(operand): Float | Complex {
        float: |[x]| x.ln(),
        complex: |[z], _| log(z),
    }

    /// `log(1 + x)`, accurate near zero.
    "stablehlo.log_plus_one" LogPlusOne(operand): Float | Complex {
        float: |[x]| x.ln_1p(),
        complex: |[z], _| log_plus_one(z),
    }

    /// `1 / (1 + exp(-x))`.
    "stablehlo.logistic" Logistic(operand): Float | Complex {
        float: |[x]| 1.0 / (1.0 + (-x).exp()),
        complex: |[z], _| divide(ONE, ONE + exp(-z)),
    }

    /// The sine.
    "stablehlo.sine" Sine(operand): Float | Complex {
        float: |[x]| x.sin(),
        complex: |[z], _| {
            Complex64::new(times(z.re.sin(), z.im.cosh()), times(z.re.cos(), z.im.sinh()))
        },
    }

    /// The cosine.
    "stablehlo.cosine" Cosine(operand): Float | Complex {
        float: |[x]| x.cos(),
        complex: |[z], _| {
            Complex64::new(times(z.re.cos(), z.im.cosh()), -times(z.re.sin(), z.im.sinh()))
        },
    }

    /// The tangent.
    "stablehlo.tan" Tan(operand): Float | Complex {
        float: |[x]| x.tan(),
        complex: |[z], _| swapped(tanh(swapped(z))),
    }

    /// The hyperbolic tangent.
    "stablehlo.tanh" Tanh(operand): Float | Complex {
        float: |[x]| x.tanh(),
        complex: |[z], _| tanh(z),
    }

    /// The angle of the point whose y is `lhs` and whose x is `rhs`.
    "stablehlo.atan2" Atan2(lhs, rhs): Float | Complex {
        float: |[y, x]| y.atan2(x),
        complex: |[y, x], _| {
            -Complex64::I * log(divide(x + Complex64::I * y, sqrt(x * x + y * y)))
        },
    }
}

/// A product in which an exact zero beats an overflowed factor.
fn times(exact: f64, large: f64) -> f64 {
    if exact == 0.0 && large.is_infinite() { exact * large.signum() } else { exact * large }
}

fn swapped(z: Complex64) -> Complex64 {
    Complex64::new(z.im, z.re)
}

pub(super) fn exp(z: Complex64) -> Complex64 {
    match z.re.exp() {
        magnitude if z.im == 0.0 => Complex64::new(magnitude, z.im),
        0.0 if !z.im.is_finite() => Complex64::ZERO,
        magnitude => Complex64::from_polar(magnitude, z.im),
    }
}

pub(super) fn log(z: Complex64) -> Complex64 {
    let (large, small) = (z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs()));
    // Near the unit circle, the logarithm of a rounded magnitude would have few right digits.
    let real = if (0.7..1.4).contains(&z.norm()) {
        small.mul_add(small, (large - 1.0) * (large + 1.0)).ln_1p() / 2.0
    } else {
        z.norm().ln()
    };
    Complex64::new(real, z.arg())
}

fn log_plus_one(z: Complex64) -> Complex64 {
    let far = log(Complex64::new(z.re + 1.0, z.im));
    let near = z.im.mul_add(z.im, z.re * (z.re + 2.0)).ln_1p() / 2.0;
    Complex64::new(if z.norm() < 0.5 { near } else { far.re }, far.im)
}

fn sqrt(z: Complex64) -> Complex64 {
    if z.im.is_infinite() || z == Complex64::ZERO {
        return Complex64::new(z.im.abs(), z.im);
    }
    let large = (z.re.abs() / 2.0 + z.norm() / 2.0).sqrt();
    let small = z.im.abs() / (2.0 * large);
    let (re, im) = if z.re >= 0.0 { (large, small) } else { (small, large) };
    Complex64::new(re, im.copysign(z.im))
}

/// This form neither cancels nor overflows.
fn tanh(z: Complex64) -> Complex64 {
    let (sin, cos) = z.im.sin_cos();
    if z.im == 0.0 {
        return Complex64::new(z.re.tanh(), z.im);
    }
    if z.re.abs() > 300.0 {
        return Complex64::new(z.re.signum(), 4.0 * sin * cos * (-2.0 * z.re.abs()).exp());
    }
    let sinh = z.re.sinh();
    Complex64::new(sinh * z.re.cosh(), sin * cos) / (sinh * sinh + cos * cos)
}

gradients! { |op, g|
    Ceil | Floor | RoundNearestAfz | RoundNearestEven(x) => x.full_like(0);
    Sqrt() -> y => g * 0.5 / y.conj();
    Rsqrt(x) -> y => g.times(y / x * -0.5);
    Cbrt() -> y => g / (y * y * 3).conj();
    Exponential() -> y => g.times(y);
    ExponentialMinusOne(x) => g.times(x.exp());
    Log(x) => g / x.conj();
    LogPlusOne(x) => g / (x + 1).conj();
    Logistic() -> y => g.times(y * (1.0 - y));
    Sine(x) => g.times(x.cos());
    Cosine(x) => -g.times(x.sin());
    Tan() -> y => g.times(y * y + 1);
    Tanh() -> y => g.times(1.0 - y * y);
    Atan2(y, x) => [x, -y].map(|other| g.times(other / (x * x + y * y)));
}
