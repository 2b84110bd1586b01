//! The one-dimensional transforms of F(4, 3), at the points 0, infinity, ±A and ±B.
//!
//! These points lose several times less to rounding than the usual ±1 and ±2. The divisors of
//! Lagrange's formula are all in the output transform, to keep the filter's cheap.

use crate::simd::{Simd, Vector};

pub(super) const A: f32 = 0.625;
pub(super) const B: f32 = 1.5;
const A2: f32 = A * A;
const B2: f32 = B * B;
/// The product of each point's distances to the other finite ones.
const DIVISOR_0: f32 = A2 * B2;
const DIVISOR_A: f32 = 2.0 * A2 * (A2 - B2);
const DIVISOR_B: f32 = 2.0 * B2 * (B2 - A2);

/// `even + point * odd` and `even - point * odd`.
#[inline(always)]
fn both_signs<S: Simd>(s: S, even: S::V, odd: S::V, point: f32) -> [S::V; 2] {
    [odd.mul_add(s.splat(point), even), odd.neg_mul_add(s.splat(point), even)]
}

#[inline(always)]
pub(super) fn input<S: Simd>(s: S, d: [S::V; 6]) -> [S::V; 6] {
    // With f(i) = d[i + 2] - B² d[i], the ends are f(2) - A² f(0) and f(3) - A² f(1).
    let (a2, b2) = (s.splat(A2), s.splat(B2));
    let f = [
        d[0].neg_mul_add(b2, d[2]),
        d[1].neg_mul_add(b2, d[3]),
        d[2].neg_mul_add(b2, d[4]),
        d[3].neg_mul_add(b2, d[5]),
    ];
    let at_a = both_signs(s, f[2], f[1], A);
    let at_b = both_signs(s, d[2].neg_mul_add(a2, d[4]), d[1].neg_mul_add(a2, d[3]), B);
    [f[0].neg_mul_add(a2, f[2]), f[1].neg_mul_add(a2, f[3]), at_a[0], at_a[1], at_b[0], at_b[1]]
}

/// The filter's polynomial at `point` and at `-point`.
#[inline(always)]
pub(super) fn filter_at<S: Simd>(s: S, g: [S::V; 3], point: f32) -> [S::V; 2] {
    both_signs(s, g[2].mul_add(s.splat(point * point), g[0]), g[1], point)
}

#[inline(always)]
pub(super) fn filter<S: Simd>(s: S, g: [S::V; 3]) -> [S::V; 6] {
    let (at_a, at_b) = (filter_at(s, g, A), filter_at(s, g, B));
    [g[0], g[2], at_a[0], at_a[1], at_b[0], at_b[1]]
}

#[inline(always)]
pub(super) fn output<S: Simd>(s: S, m: [S::V; 6]) -> [S::V; 4] {
    let (even_a, even_b) =
        ((m[2] + m[3]) * s.splat(1.0 / DIVISOR_A), (m[4] + m[5]) * s.splat(1.0 / DIVISOR_B));
    let (odd_a, odd_b) =
        ((m[2] - m[3]) * s.splat(A / DIVISOR_A), (m[4] - m[5]) * s.splat(B / DIVISOR_B));
    [
        m[0].mul_add(s.splat(1.0 / DIVISOR_0), even_a + even_b),
        odd_a + odd_b,
        even_a.mul_add(s.splat(A2), even_b * s.splat(B2)),
        odd_a.mul_add(s.splat(A2), odd_b.mul_add(s.splat(B2), m[1])),
    ]
}

/// The transpose of [`output`], without its divisors.
#[inline(always)]
pub(super) fn gradient<S: Simd>(s: S, y: [S::V; 4]) -> [S::V; 6] {
    let (a2, b2) = (s.splat(A2), s.splat(B2));
    let at_a = both_signs(s, y[2].mul_add(a2, y[0]), y[3].mul_add(a2, y[1]), A);
    let at_b = both_signs(s, y[2].mul_add(b2, y[0]), y[3].mul_add(b2, y[1]), B);
    [y[0], y[3], at_a[0], at_a[1], at_b[0], at_b[1]]
}

/// The transpose of [`filter`], with those divisors.
#[inline(always)]
pub(super) fn taps<S: Simd>(s: S, m: [S::V; 6]) -> [S::V; 3] {
    let [first, second, third, _] = output(s, m);
    [first, second, third + m[1]]
}
