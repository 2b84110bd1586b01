//! Special functions in double precision, from their series and continued fractions.

use std::f64::consts::{FRAC_1_SQRT_2, PI, TAU};

use tenfold_tensor::Complex64;

const EULER: f64 = 0.577_215_664_901_532_9;

/// Enough for arguments up to about 1e8; the series here need about their square root.
const MOST_TERMS: u32 = 200_000;

/// The sum of `weight(k) * t(k)` for `k` from 0, where `t(0) = 1` and `t(k) = t(k - 1) * ratio(k)`.
fn weighted_series(ratio: impl Fn(f64) -> f64, weight: impl Fn(f64) -> f64) -> f64 {
    let (mut term, mut sum) = (1.0, weight(0.0));
    for k in (1..MOST_TERMS).map(f64::from) {
        term *= ratio(k);
        let before = sum;
        sum += term * weight(k);
        if sum == before || sum.is_nan() {
            break;
        }
    }
    sum
}

fn series(ratio: impl Fn(f64) -> f64) -> f64 {
    weighted_series(ratio, |_| 1.0)
}

/// `first + a(1) / (b(1) + a(2) / (b(2) + ...))`, by Lentz's method.
fn continued_fraction(first: f64, parts: impl Fn(f64) -> [f64; 2]) -> f64 {
    let nonzero = |x: f64| if x == 0.0 { 1e-300 } else { x };
    let (mut value, mut above, mut below) = (nonzero(first), nonzero(first), 0.0);
    for [a, b] in (1..MOST_TERMS).map(|k| parts(k.into())) {
        (above, below) = (nonzero(b + a / above), 1.0 / nonzero(b + a * below));
        value *= above * below;
        if (above * below - 1.0).abs() <= f64::EPSILON || value.is_nan() {
            break;
        }
    }
    value
}

/// The modified Bessel function of the first kind and order 0 or 1, times `exp(-|x|)`.
pub fn scaled_bessel_i(order: f64, x: f64) -> f64 {
    let size = x.abs();
    if size < 25.0 {
        return (-size).exp() * (x / 2.0).powf(order) * series(|k| x * x / (4.0 * k * (k + order)));
    }
    let sum = series(|k| ((2.0 * k - 1.0).powi(2) - 4.0 * order) / (8.0 * k * size));
    x.signum().powf(order) * sum / (TAU * size).sqrt()
}

/// The modified Bessel function of the second kind, times `exp(x)`. The trapezoid rule converges
/// on its integral as fast as a series would.
pub fn scaled_bessel_k(order: f64, x: f64) -> f64 {
    match x {
        ..=0.0 => return f64::INFINITY,
        f64::INFINITY => return 0.0,
        _ if x.is_nan() => return x,
        _ => {}
    }
    let step = (0.5 / x.sqrt()).min(0.2);
    let points =
        (1..).map(|k| f64::from(k) * step).map(|t| (t, 2.0 * x * (t / 2.0).sinh().powi(2)));
    let heights = points
        .take_while(|&(_, decay)| decay < 45.0)
        .map(|(t, decay)| (-decay).exp() * (order * t).cosh());
    step * (0.5 + heights.sum::<f64>())
}

pub fn dawson(x: f64) -> f64 {
    match x.abs() < 7.0 {
        true => (-x * x).exp() * x * weighted_series(|k| x * x / k, |k| 1.0 / (2.0 * k + 1.0)),
        false => series(|k| (2.0 * k - 1.0) / (2.0 * x * x)) / (2.0 * x),
    }
}

/// `Ei(x)`, which is NaN below 0.
pub fn exponential_integral(x: f64) -> f64 {
    match x {
        ..45.0 => EULER + x.ln() + x * weighted_series(|k| x / (k + 1.0), |k| 1.0 / (k + 1.0)),
        _ => x.exp() / x * series(|k| k / x),
    }
}

/// The Fresnel cosine integral, plus `i` times the sine integral.
pub fn fresnel(x: f64) -> Complex64 {
    let (size, angle) = (x.abs(), PI / 2.0 * x * x);
    if size < 1.6 {
        let part = |odd: f64| {
            let ratio = |k: f64| -angle * angle / ((2.0 * k + odd) * (2.0 * k + odd - 1.0));
            weighted_series(ratio, |k| 1.0 / (4.0 * k + 2.0 * odd + 1.0))
        };
        return Complex64::new(part(0.0), angle * part(1.0)) * x;
    }
    let limit = Complex64::new(0.5, 0.5) * x.signum();
    if size > 1e16 {
        return limit;
    }
    // The rest is the complementary error function on a diagonal.
    let z = Complex64::new(1.0, -1.0) * (PI.sqrt() / 2.0 * size);
    let fraction =
        (1..20 + (400.0 / (x * x)) as u32).rev().fold(z, |rest, k| z + f64::from(k) / 2.0 / rest);
    limit * (1.0 - Complex64::cis(angle) / (PI.sqrt() * fraction))
}

/// The dilogarithm of `1 - x`.
pub fn spence(x: f64) -> f64 {
    let dilogarithm = |y: f64| y * weighted_series(|_| y, |k| (k + 1.0).powi(-2));
    match x {
        0.0 => PI * PI / 6.0,
        ..0.0 => f64::NAN,
        ..0.5 => PI * PI / 6.0 - x.ln() * (-x).ln_1p() - dilogarithm(x),
        1.5.. => -0.5 * x.ln().powi(2) - spence(1.0 / x),
        _ => dilogarithm(1.0 - x),
    }
}

/// The inverse of the standard normal distribution function: a rough guess, and Halley's steps.
pub fn normal_quantile(p: f64) -> f64 {
    match p {
        0.0 => return f64::NEG_INFINITY,
        0.5 => return 0.0,
        _ if p > 0.5 => return -normal_quantile(1.0 - p),
        _ => {}
    }
    let t = (-2.0 * p.ln()).sqrt();
    let guess = (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)) - t;
    (0..3).fold(guess, |x, _| {
        let y = x * FRAC_1_SQRT_2;
        let excess =
            if p > 0.25 { 0.5 * libm::erf(y) - (p - 0.5) } else { 0.5 * libm::erfc(-y) - p };
        let step = excess * TAU.sqrt() / (-y * y).exp();
        x - step / (1.0 + x * step / 2.0)
    })
}

/// The regularised incomplete gamma functions: the lower, and the upper.
pub fn incomplete_gamma(a: f64, x: f64) -> [f64; 2] {
    if !(a > 0.0 && x >= 0.0) {
        return [f64::NAN; 2];
    } else if x == f64::INFINITY {
        return [1.0, 0.0];
    }
    let scale = (a * x.ln() - x - libm::lgamma(a)).exp();
    if x < a + 1.0 {
        let lower = scale / a * series(|k| x / (a + k));
        return [lower, 1.0 - lower];
    }
    let upper = scale / continued_fraction(x + 1.0 - a, |k| [k * (a - k), x + 2.0 * k + 1.0 - a]);
    [1.0 - upper, upper]
}

/// For a positive `x`: steps up to where the asymptotic series is exact.
fn digamma(x: f64) -> f64 {
    let steps = (20.0 - x).max(0.0) as u32;
    let (far, below) = (x + f64::from(steps), (0..steps).map(|k| 1.0 / (x + f64::from(k))));
    let terms = [-1.0 / 132.0, 1.0 / 240.0, -1.0 / 252.0, 1.0 / 120.0, -1.0 / 12.0];
    let tail = terms.iter().fold(0.0, |sum, term| (sum + term) / (far * far));
    far.ln() - 0.5 / far + tail - below.sum::<f64>()
}

/// The derivative of the lower incomplete gamma function by `a`, over `x^a exp(-x) / gamma(a)`.
pub fn gamma_slope(a: f64, x: f64) -> f64 {
    if !(a > 0.0 && x > 0.0) {
        return f64::NAN;
    }
    let terms = (200 + 10 * a.sqrt().min(1e4) as u32).min(MOST_TERMS);
    let backwards = (1..=terms).rev().map(f64::from);
    if x < a + 1.0 {
        let (sum, slope) = backwards.fold((1.0, 0.0), |(sum, slope), k| {
            (1.0 + x / (a + k) * sum, x / (a + k) * (slope - sum / (a + k)))
        });
        return (sum * (x.ln() - digamma(a + 1.0)) + slope) / a;
    }
    let last = (x + 2.0 * f64::from(terms) + 1.0 - a, -1.0);
    let (fraction, slope) = backwards.fold(last, |(rest, slope), k| {
        let above = k * (a - k);
        (x + 2.0 * k - 1.0 - a + above / rest, (k - above * slope / rest) / rest - 1.0)
    });
    (slope / fraction - x.ln() + digamma(a)) / fraction
}

/// The regularised incomplete beta function.
pub fn incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    let near_zero = |a: f64, b: f64, x: f64| {
        let log_beta = libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
        let parts = |k: f64| {
            let half = (k / 2.0).floor();
            let factor =
                if k == 2.0 * half { half * (b - half) } else { -(a + half) * (a + b + half) };
            [factor * x / ((a + k - 1.0) * (a + k)), 1.0]
        };
        (a * x.ln() + b * (-x).ln_1p() - log_beta).exp() / a / continued_fraction(1.0, parts)
    };
    if x < (a + 1.0) / (a + b + 2.0) { near_zero(a, b, x) } else { 1.0 - near_zero(b, a, 1.0 - x) }
}
