//! The gamma function's relatives, for `f32` and `f64`.

use std::f64::consts::PI;

use tenfold_ir::DType;

use crate::Expr;

/// Lanczos's approximation with g = 7: `gamma(z + 1)` is
/// `sqrt(2 pi) t^(z + 1/2) exp(-t) (c0 + sum of c[k] / (z + k))`, where `t = z + g + 1/2`.
const SHIFT: f64 = 7.5;
const LANCZOS_BASE: f64 = 0.999_999_999_999_809_9;
const LANCZOS: [f64; 8] = [
    676.520_368_121_885_1,
    -1_259.139_216_722_402_8,
    771.323_428_777_653_1,
    -176.615_029_162_140_6,
    12.507_343_278_686_905,
    -0.138_571_095_265_720_12,
    9.984_369_578_019_572e-6,
    1.505_632_735_149_311_6e-7,
];

/// The Bernoulli numbers B2, B4, ...
const BERNOULLI: [f64; 10] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
    43867.0 / 798.0,
    -174_611.0 / 330.0,
];

/// The series holds for `x >= 1/2`; below that it is applied to `1 - x`.
struct Lanczos<'b> {
    is_reflected: Expr<'b>,
    z: Expr<'b>,
    t: Expr<'b>,
    log_t: Expr<'b>,
    sum: Expr<'b>,
}

impl<'b> Lanczos<'b> {
    fn new(x: Expr<'b>) -> Lanczos<'b> {
        let is_reflected = x.lt(0.5);
        let z = is_reflected.select(-x, x - 1.0);
        let terms = (1..).zip(LANCZOS).map(|(k, c)| c / (z + f64::from(k)));
        let sum = terms.fold(z.full_like(LANCZOS_BASE), |sum, term| sum + term);
        Lanczos { is_reflected, z, t: z + SHIFT, log_t: SHIFT.ln() + (z / SHIFT).log1p(), sum }
    }
}

/// `pi x`, less the nearest multiple of pi, which keeps sines exact near their zeros.
fn reduced_angle(x: Expr) -> Expr {
    PI * (x - x.round_nearest_even())
}

fn is_integer(x: Expr) -> Expr {
    x.eq(x.floor())
}

pub fn lgamma(x: Expr) -> Expr {
    let Lanczos { is_reflected, z, t, log_t, sum } = Lanczos::new(x);
    let direct = (2.0 * PI).sqrt().ln() + (z + 0.5 - t / log_t) * log_t + sum.log();
    let log_sine = reduced_angle(x).abs().sin().log();
    let reflected = log_sine.is_finite().select(PI.ln() - log_sine - direct, -log_sine);
    x.abs().eq(f64::INFINITY).select(f64::INFINITY, is_reflected.select(reflected, direct))
}

pub fn digamma(x: Expr) -> Expr {
    let Lanczos { is_reflected, z, t, log_t, sum } = Lanczos::new(x);
    let terms = (1..).zip(LANCZOS).map(|(k, c)| c / (z + f64::from(k)).square());
    let slope = terms.fold(z.full_like(0), |slope, term| slope - term);
    let direct = log_t + slope / sum - (SHIFT - 0.5) / t;
    let angle = reduced_angle(x);
    let result = is_reflected.select(direct - PI * angle.cos() / angle.sin(), direct);
    (x.le(0.0) & is_integer(x)).select(f64::NAN, result)
}

/// Sums the first terms, and the rest by the Euler-Maclaurin formula.
pub fn zeta<'b>(x: Expr<'b>, q: Expr<'b>) -> Expr<'b> {
    const SUMMED: i32 = 10;
    let term = |k: i32| (q + f64::from(k)).pow(-x);
    let head = (1..SUMMED).fold(term(0), |sum, k| sum + term(k));
    let (next, next_term) = (q + f64::from(SUMMED), term(SUMMED));
    let inverse_square = 1.0 / (next * next);
    let mut correction = x.full_like(0);
    for (index, bernoulli) in BERNOULLI.into_iter().enumerate().rev() {
        let order = 2.0 * (index + 1) as f64;
        let growth = (x + (order - 1.0)) * (x + order) / ((order + 1.0) * (order + 2.0));
        correction = bernoulli + growth * inverse_square * correction;
    }
    let tail = next_term * (next / (x - 1.0) + 0.5 + 0.5 * x / next * correction);
    let epsilon = if x.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let sum = next_term.abs().lt(head.abs() * epsilon).select(head, head + tail);

    let is_undefined = x.lt(1.0) | (q.le(0.0) & !is_integer(x));
    let at_pole = (x % 2.0).eq(0.0).select(x.full_like(f64::INFINITY), f64::NAN);
    let sum = (q.le(0.0) & is_integer(q)).select(at_pole, is_undefined.select(f64::NAN, sum));
    x.eq(1.0).select(f64::INFINITY, sum)
}

pub fn polygamma<'b>(n: Expr<'b>, x: Expr<'b>) -> Expr<'b> {
    let sign = 2.0 * (n % 2.0) - 1.0;
    let derivative = sign * lgamma(n + 1.0).exp() * zeta(n + 1.0, x);
    (n.lt(0.0) | !is_integer(n)).select(f64::NAN, n.eq(0.0).select(digamma(x), derivative))
}
