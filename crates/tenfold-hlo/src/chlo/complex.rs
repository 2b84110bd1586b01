//! Inverse and hyperbolic functions of complex numbers, built from their parts. The inverse sine
//! and its relatives follow Hull, Fairgrieve and Tang (1997).

use std::f64::consts::{FRAC_PI_2, LN_2};

use tenfold_ir::DType;

use super::trigonometry::{self, largest};
use crate::Expr;

/// `size`, negated where `sign` is negative or minus zero.
fn signed<'b>(size: Expr<'b>, sign: Expr<'b>) -> Expr<'b> {
    let bits = if sign.dtype() == DType::F64 { DType::I64 } else { DType::I32 };
    sign.bitcast(bits).lt(0).select(-size, size)
}

/// For `z = x + iy`: the real part of `cos(asin(z))`, scaled as `x` is, and `|Im asin(z)|`.
fn inverse_sine_parts<'b>(x: Expr<'b>, y: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let (x, y) = (x.abs(), y.abs());
    let (above, below) = (x + 1.0, x - 1.0);
    // The distances to the branch points, and their mean.
    let (r, s) = (above.complex(y).abs(), below.complex(y).abs());
    let mean = 0.5 * (r + s);
    let (r_sum, s_sum, s_gap) = (r + above, s + below, s - below);
    let (half_sum, half_square) = (0.5 * (mean + x), 0.5 * y * y);

    let inside = (half_sum * (y * y / r_sum + s_gap)).sqrt();
    let outside = y * (half_sum / r_sum + half_sum / s_sum).sqrt();
    let adjacent = x.le(1.0).select(inside, outside);

    let near_axis = half_square / r_sum + x.lt(1.0).select(half_square / s_gap, 0.5 * s_sum);
    let excess = mean.le(1.5).select(near_axis, mean - 1.0);
    let height = (excess + (excess * (mean + 1.0)).sqrt()).log1p();
    let is_tiny = x.lt(1.0) & y.lt(8.0 / largest(x).sqrt());
    let height = is_tiny.select(y / (above * -below).sqrt(), height);

    let (longer, shorter) = (x.maximum(y), x.minimum(y));
    let ratio = longer.is_finite().select(shorter / longer, 0.0);
    let far_height = LN_2 + longer.log() + 0.5 * (ratio * ratio).log1p();
    let is_far = longer.ge(largest(x).sqrt() / 8.0);
    (is_far.select(y, adjacent), is_far.select(far_height, height))
}

pub fn asin_acos_kernel(z: Expr) -> Expr {
    let (adjacent, height) = inverse_sine_parts(z.real(), z.imag());
    adjacent.complex(height)
}

pub fn asin(z: Expr) -> Expr {
    let (adjacent, height) = inverse_sine_parts(z.real(), z.imag());
    z.real().atan2(adjacent).complex(signed(height, z.imag()))
}

pub fn acos(z: Expr) -> Expr {
    let (adjacent, height) = inverse_sine_parts(z.real(), z.imag());
    adjacent.atan2(z.real()).complex(-signed(height, z.imag()))
}

pub fn asinh(z: Expr) -> Expr {
    let (adjacent, height) = inverse_sine_parts(z.imag(), z.real());
    signed(height, z.real()).complex(z.imag().atan2(adjacent))
}

pub fn acosh(z: Expr) -> Expr {
    let (adjacent, height) = inverse_sine_parts(z.real(), z.imag());
    height.complex(signed(adjacent.atan2(z.real()), z.imag()))
}

fn atanh_parts<'b>(x: Expr<'b>, y: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let (size, square) = (x.abs(), y * y);
    let gap = 1.0 - size;
    let real = 0.25 * (4.0 * size / (gap * gap + square)).log1p();
    let imaginary = 0.5 * (y + y).atan2(gap * (1.0 + size) - square);
    // Far from the origin, atanh(z) is 1 / z plus a quarter turn.
    let radius = x.complex(y).abs();
    let far_real = radius.is_finite().select(size / radius / radius, 0.0);
    let is_far = radius.ge(largest(x).sqrt() / 8.0);
    let quarter_turn = signed(y.full_like(FRAC_PI_2), y);
    (signed(is_far.select(far_real, real), x), is_far.select(quarter_turn, imaginary))
}

pub fn atanh(z: Expr) -> Expr {
    let (real, imaginary) = atanh_parts(z.real(), z.imag());
    real.complex(imaginary)
}

pub fn atan(z: Expr) -> Expr {
    let (imaginary, real) = atanh_parts(z.imag(), z.real());
    real.complex(imaginary)
}

pub fn cosh(z: Expr) -> Expr {
    let (x, y) = (z.real(), z.imag());
    (trigonometry::cosh(x) * y.cos()).complex(times_sine(trigonometry::sinh(x), y))
}

pub fn sinh(z: Expr) -> Expr {
    let (x, y) = (z.real(), z.imag());
    (trigonometry::sinh(x) * y.cos()).complex(times_sine(trigonometry::cosh(x), y))
}

/// Zero on the real axis, even where `scale` has overflowed.
fn times_sine<'b>(scale: Expr<'b>, angle: Expr<'b>) -> Expr<'b> {
    angle.eq(0.0).select(signed(angle, scale), scale * angle.sin())
}

pub fn square(z: Expr) -> Expr {
    let (x, y) = (z.real(), z.imag());
    let on_diagonal = x.is_finite() & x.abs().eq(y.abs());
    on_diagonal.select(0.0, (x - y) * (x + y)).complex(2.0 * (x * y))
}
