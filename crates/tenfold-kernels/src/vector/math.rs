//! Elementary functions on vectors, within about 2 units in the last place given fused
//! multiply-add. The polynomials are minimax fits, with the constant term first.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use crate::simd::{Simd, Vector};

/// Adding this rounds a small number to an integer, and leaves that in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 - `LN_2`.
const LN_2_REST: f32 = -1.904_654_2e-9;

#[inline(always)]
pub(crate) fn polynomial<S: Simd, const N: usize>(s: S, x: S::V, coefficients: [f32; N]) -> S::V {
    let mut sum = s.splat(coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, s.splat(coefficients[index]));
    }
    sum
}

/// e^r - 1 for |r| <= ln 2 / 2.
#[inline(always)]
fn small_exp_m1<S: Simd>(s: S, r: S::V) -> S::V {
    let tail = polynomial(
        s,
        r,
        [0.499_999_94, 0.166_665_21, 0.041_668_274, 0.008_368_68, 0.001_382_009_9],
    );
    tail.mul_add(r * r, r)
}

/// `(n, m)` with e^(high + low) = 2^n (1 + m), where `low` is tiny and n is an integer.
#[inline(always)]
fn split_exp<S: Simd>(s: S, high: S::V, low: S::V) -> (S::V, S::V) {
    let n = high.mul_add(s.splat(LOG2_E), s.splat(ROUNDER)) - s.splat(ROUNDER);
    let r = n.neg_mul_add(s.splat(LN_2), high) + n.neg_mul_add(s.splat(LN_2_REST), low);
    (n, small_exp_m1(s, r))
}

/// 2^n for an integer n in -126..=127.
#[inline(always)]
fn power_of_two<S: Simd>(s: S, n: S::V) -> S::V {
    (n + s.splat(ROUNDER + 127.0)).shift_to_exponent()
}

/// x 2^n, in two steps so that the result may overflow or be subnormal.
#[inline(always)]
fn scale<S: Simd>(s: S, x: S::V, n: S::V) -> S::V {
    let half = (n * s.splat(0.5)).floor();
    x * power_of_two(s, half) * power_of_two(s, n - half)
}

/// 2^x as two factors, with a relative error of 2e-7 if `precise`, and otherwise 3e-6. The caller
/// keeps x within -127..=128; the ends give zero and infinity.
#[inline(always)]
pub(crate) fn exp2_factors<S: Simd>(s: S, x: S::V, precise: bool) -> (S::V, S::V) {
    let shifted = x + s.splat(ROUNDER + 127.0);
    let fraction = x - (shifted - s.splat(ROUNDER + 127.0));
    (shifted.shift_to_exponent(), small_exp2(s, fraction, precise))
}

/// 2^x for x in -127..=128, with a relative error of 2e-7.
#[inline(always)]
pub(crate) fn quick_exp2<S: Simd>(s: S, x: S::V) -> S::V {
    let (power, rest) = exp2_factors(s, x, true);
    power * rest
}

/// 2^x for |x| <= 1/2.
#[inline(always)]
#[expect(clippy::approx_constant, reason = "a fitted coefficient is close to ln 2")]
fn small_exp2<S: Simd>(s: S, x: S::V, precise: bool) -> S::V {
    if precise {
        polynomial(
            s,
            x,
            [1.0, 0.693_147, 0.240_222_47, 0.055_507_112, 0.009_671_294, 0.001_326_940_6],
        )
    } else {
        polynomial(s, x, [1.0, 0.693_124_2, 0.240_240_96, 0.055_906_51, 0.009_582_97])
    }
}

/// `(numerator + numerator_rest) / (denominator + denominator_rest)`, where the rests are what
/// rounding lost, to little more than half a unit in the last place.
#[inline(always)]
fn refined_quotient<S: Simd>(s: S, numerator: [S::V; 2], denominator: [S::V; 2]) -> S::V {
    let inverse = s.splat(1.0) / denominator[0];
    let quotient = numerator[0] * inverse;
    let remainder = quotient.neg_mul_add(denominator[0], numerator[0]) + numerator[1];
    quotient.neg_mul_add(denominator[1], remainder).mul_add(inverse, quotient)
}

/// `large + small` rounded, and what the rounding lost.
#[inline(always)]
fn exact_sum<V: Vector>(large: V, small: V) -> [V; 2] {
    let sum = large + small;
    [sum, (large - sum) + small]
}

#[inline(always)]
pub(crate) fn exp<S: Simd>(s: S, x: S::V) -> S::V {
    let x = s.splat(89.0).min(s.splat(-105.0).max(x));
    let (n, m) = split_exp(s, x, s.zero());
    scale(s, m + s.splat(1.0), n)
}

#[inline(always)]
pub(crate) fn log<S: Simd>(s: S, x: S::V) -> S::V {
    let subnormal = x.less(s.splat(f32::MIN_POSITIVE));
    let normal = S::V::select(subnormal, x * s.splat(8_388_608.0), x);
    // x = 2^e (1 + f), with 1 + f between the square roots of 1/2 and 2.
    let lowest = FRAC_1_SQRT_2.to_bits();
    let shifted = normal.add_bits(s.splat_bits(1.0_f32.to_bits() - lowest));
    let f = (shifted & s.splat_bits(0x007f_ffff)).add_bits(s.splat_bits(lowest)) - s.splat(1.0);
    let bias = S::V::select(subnormal, s.splat(ROUNDER + 150.0), s.splat(ROUNDER + 127.0));
    let e = (shifted.shift_from_exponent() | s.splat(ROUNDER)) - bias;
    #[rustfmt::skip]
    let tail = polynomial(s, f, [
        -0.499_999_88, 0.333_333_25, -0.250_016, 0.200_02, -0.166_087_63,
        0.141_812_19, -0.132_446_89, 0.129_084_99, -0.076_228_62,
    ]);
    let result = e.mul_add(s.splat(LN_2), f + tail.mul_add(f * f, e * s.splat(LN_2_REST)));
    let result = S::V::select(x.less(s.splat(f32::INFINITY)), result, x);
    let result = S::V::select(x.less(s.zero()), s.splat(f32::NAN), result);
    S::V::select(x.equal(s.zero()), s.splat(f32::NEG_INFINITY), result)
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(s: S, x: S::V) -> S::V {
    let a = s.splat(10.0).min(s.abs(x));
    let tail =
        [-0.333_333_25, 0.133_33, -0.053_922_288, 0.021_575_91, -0.007_891_556, 0.001_900_989_4];
    let small = (polynomial(s, a * a, tail) * (a * a)).mul_add(a, a);
    let (n, m) = split_exp(s, a + a, s.zero());
    let power = power_of_two(s, n);
    let large = s.splat(1.0) - s.splat(2.0) / m.mul_add(power, power + s.splat(1.0));
    S::V::select(a.less(s.splat(0.7)), small, large) | s.sign(x)
}

#[inline(always)]
pub(crate) fn logistic<S: Simd>(s: S, x: S::V) -> S::V {
    let e = exp(s, x | s.splat(-0.0));
    let numerator = S::V::select(x.less(s.zero()), e, s.splat(1.0));
    refined_quotient(s, [numerator, s.zero()], exact_sum(s.splat(1.0), e))
}

/// erf for |x| <= 0.95.
#[inline(always)]
fn small_erf<S: Simd>(s: S, x: S::V) -> S::V {
    let tail = [
        0.128_379_17,
        -0.376_126_3,
        0.112_836_26,
        -0.026_855_74,
        5.192_460_5e-3,
        -8.050_804e-4,
        8.002_775e-5,
    ];
    polynomial(s, x * x, tail).mul_add(x, x)
}

#[inline(always)]
pub(crate) fn erf<S: Simd>(s: S, x: S::V) -> S::V {
    let a = s.splat(4.0).min(s.abs(x));
    let tail = [
        0.128_669_04,
        0.635_068_3,
        0.106_373_526,
        -0.023_879_252,
        3.697_646e-3,
        -3.363_270_7e-4,
        1.257_787_7e-5,
    ];
    let log_erfc = polynomial(s, a, tail).mul_add(a, a) ^ s.splat(-0.0);
    let (n, m) = split_exp(s, log_erfc, s.zero());
    let large = (m + s.splat(1.0)).neg_mul_add(power_of_two(s, n), s.splat(1.0));
    S::V::select(a.less(s.splat(0.95)), small_erf(s, a), large) | s.sign(x)
}

#[inline(always)]
pub(crate) fn erfc<S: Simd>(s: S, x: S::V) -> S::V {
    let (one, two) = (s.splat(1.0), s.splat(2.0));
    // erfc a = e^(-a²) (1 + p) / (1 + 2a), where p is small and smooth in (a - 2) / (a + 2).
    let a = s.splat(10.1).min(s.abs(x));
    #[rustfmt::skip]
    let p = polynomial(s, (a - two) / (a + two), [
        0.276_978_37, -0.092_763_826, -0.166_030_33, 0.164_050_1, -0.054_216_21,
        -8.014_154e-3, 8.677_022_5e-3, 1.165_434_6e-3, -1.286_889_3e-3, -2.378_955_3e-4,
    ]);
    let ratio = refined_quotient(s, exact_sum(one, p), exact_sum(a + a, one));
    let exponent = a.neg_mul_add(a, s.zero());
    let (n, m) = split_exp(s, exponent, a.neg_mul_add(a, s.zero() - exponent));
    let large = scale(s, ratio.mul_add(m, ratio), n);
    let large = S::V::select(x.less(s.zero()), two - large, large);
    S::V::select(a.less(s.splat(0.5)), one - small_erf(s, x), large)
}

#[inline(always)]
pub(crate) fn sin<S: Simd>(s: S, x: S::V) -> S::V {
    if needs_long_reduction(s, x) {
        s.map_lanes(x, libm::sinf)
    } else {
        turned_sin(s, s.abs(x), 0) ^ s.sign(x)
    }
}

#[inline(always)]
pub(crate) fn cos<S: Simd>(s: S, x: S::V) -> S::V {
    if needs_long_reduction(s, x) { s.map_lanes(x, libm::cosf) } else { turned_sin(s, s.abs(x), 1) }
}

#[inline(always)]
fn needs_long_reduction<S: Simd>(s: S, x: S::V) -> bool {
    // NaN counts too: on Arm, LLVM joins two comparisons with a maximum, and a signalling NaN then
    // hides the large value beside it.
    S::V::any(s.splat(100_000.0).less(s.abs(x))) || S::V::any(x.unordered(x))
}

/// sin(x + `quarter_turns` π / 2).
#[inline(always)]
fn turned_sin<S: Simd>(s: S, x: S::V, quarter_turns: u32) -> S::V {
    let shifted = x.mul_add(s.splat(FRAC_2_PI), s.splat(ROUNDER));
    let n = shifted - s.splat(ROUNDER);
    let r = n.neg_mul_add(s.splat(FRAC_PI_2), x);
    let r = n.neg_mul_add(s.splat(-1.715_124_5e-15), n.neg_mul_add(s.splat(-4.371_139e-8), r));
    let sine = (polynomial(s, r * r, [-0.166_666_54, 0.008_332_095, -0.000_195_055_4]) * (r * r))
        .mul_add(r, r);
    let cosine = polynomial(s, r * r, [1.0, -0.5, 0.041_666_64, -0.001_388_713, 2.441_208e-5]);
    // In the exponent field, the quadrant's two bits can be compared as floats.
    let quadrant = shifted.add_bits(s.splat_bits(quarter_turns)).shift_to_exponent();
    let value = S::V::select((quadrant & s.splat_bits(1 << 23)).equal(s.zero()), sine, cosine);
    S::V::select((quadrant & s.splat_bits(2 << 23)).equal(s.zero()), value, value ^ s.splat(-0.0))
}
