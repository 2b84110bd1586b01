//! Inverse and hyperbolic functions of `f32` and `f64`, in forms that neither cancel near zero
//! nor overflow before their result does.

use std::f64::consts::LN_2;

use tenfold_ir::DType;

use crate::Expr;

/// The largest finite number of `x`'s type.
pub fn largest(x: Expr) -> f64 {
    if x.dtype().real() == DType::F64 { f64::MAX } else { f32::MAX.into() }
}

/// `sqrt(1 - x^2)`
fn complement(x: Expr) -> Expr {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

pub fn acos(x: Expr) -> Expr {
    complement(x).atan2(x)
}

pub fn asin(x: Expr) -> Expr {
    2.0 * x.atan2(1.0 + complement(x))
}

pub fn atan(x: Expr) -> Expr {
    x.atan2(1.0)
}

pub fn acosh(x: Expr) -> Expr {
    let root = (x - 1.0).sqrt();
    x.ge(largest(x) / 2.0).select(x.log() + LN_2, (root * ((x + 1.0).sqrt() + root)).log1p())
}

pub fn asinh(x: Expr) -> Expr {
    let (size, square) = (x.abs(), x * x);
    let ordinary = (size + square / (1.0 + (1.0 + square).sqrt())).log1p();
    x.sign() * size.ge(largest(x).sqrt()).select(size.log() + LN_2, ordinary)
}

pub fn atanh(x: Expr) -> Expr {
    (x.log1p() - (-x).log1p()) * 0.5
}

/// `exp(x) / 2`
fn half_exp(x: Expr) -> Expr {
    (x - LN_2).exp()
}

pub fn cosh(x: Expr) -> Expr {
    half_exp(x) + half_exp(-x)
}

pub fn sinh(x: Expr) -> Expr {
    let small = x.expm1();
    x.abs().lt(1.0).select(0.5 * (small + small / (small + 1.0)), half_exp(x) - half_exp(-x))
}
