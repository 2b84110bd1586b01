//! Distributions with parameters, drawn by rejection. Each element has a stretch of the generator
//! to itself, and uses its numbers in TensorFlow's order.

use std::f64::consts::TAU;

use tenfold_ir::{Result, ensure};

use super::philox::{Philox, normal_doubles, unit_doubles};

/// The blocks that are set aside for one element.
pub const BLOCKS_EACH: u64 = 256;

/// Numbers come in pairs, of which the second is used first.
struct Numbers {
    philox: Philox,
    spare_uniform: Option<f64>,
    spare_normal: Option<f64>,
}

impl Numbers {
    fn new(philox: Philox, skipped: u64) -> Numbers {
        Numbers { philox: philox.skipped(skipped), spare_uniform: None, spare_normal: None }
    }

    fn next(spare: &mut Option<f64>, pair: impl FnOnce() -> [f64; 2]) -> f64 {
        spare.take().unwrap_or_else(|| {
            let [later, now] = pair();
            *spare = Some(later);
            now
        })
    }

    fn uniform(&mut self) -> f64 {
        Numbers::next(&mut self.spare_uniform, || unit_doubles(self.philox.block()))
    }

    fn normal(&mut self) -> f64 {
        Numbers::next(&mut self.spare_normal, || normal_doubles(self.philox.block()))
    }
}

/// Marsaglia and Tsang's method.
pub fn gamma(philox: Philox, element: u64, alpha: f64) -> f64 {
    let mut numbers = Numbers::new(philox, element * BLOCKS_EACH);
    if alpha == 1.0 {
        return -(-numbers.uniform()).ln_1p();
    }
    let d = alpha + if alpha < 1.0 { 2.0 / 3.0 } else { -1.0 / 3.0 };
    loop {
        let x = numbers.normal();
        let root = 1.0 + 1.0 / 3.0 / d.sqrt() * x;
        if root <= 0.0 {
            continue;
        }
        let (v, u, square) = (root * root * root, numbers.uniform(), x * x);
        if u < 1.0 - 0.0331 * square * square || u.ln() < 0.5 * square + d * (1.0 - v + v.ln()) {
            return if alpha < 1.0 { d * v * numbers.uniform().powf(1.0 / alpha) } else { d * v };
        }
    }
}

/// Knuth's products for a low rate, and Hörmann's transformed rejection for a high one. No result
/// is above `most`.
pub fn poisson(philox: Philox, element: u64, rate: f64, most: f64) -> Result<f64> {
    if rate == f64::INFINITY {
        return Ok(rate);
    }
    ensure!(rate <= most, "needs rates that its result's type can hold, but got {rate}");
    let mut numbers = Numbers::new(philox, element * BLOCKS_EACH);
    if rate < 10.0 {
        let (mut count, mut product, limit) = (0.0, numbers.uniform(), (-rate).exp());
        while product > limit {
            (count, product) = (count + 1.0, product * numbers.uniform());
        }
        return Ok(count);
    }
    let b = 0.931 + 2.53 * rate.sqrt();
    let (a, scale) = (-0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4));
    loop {
        let (u, v) = (numbers.uniform() - 0.5, numbers.uniform());
        let margin = 0.5 - u.abs();
        let k = ((2.0 * a / margin + b) * u + rate + 0.43).floor();
        let is_sure = margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2.0);
        let is_possible = k >= 0.0 && (margin >= 0.013 || v <= margin);
        let density = || -rate + k * rate.ln() - libm::lgamma(k + 1.0);
        if k <= most
            && (is_sure
                || is_possible && (v * scale / (a / (margin * margin) + b)).ln() <= density())
        {
            return Ok(k);
        }
    }
}

/// Sums of waiting times for a low mean, and Hörmann's transformed rejection for a high one.
/// `round` rounds to the type of the parameters.
pub fn binomial(
    philox: Philox,
    element: u64,
    count: f64,
    chance: f64,
    round: fn(f64) -> f64,
) -> f64 {
    match () {
        _ if count <= 0.0 || chance <= 0.0 => 0.0,
        _ if chance >= 1.0 => count,
        _ if chance.is_nan() || !count.is_finite() => f64::NAN,
        _ if chance > 0.5 => count - binomial(philox, element, count, 1.0 - chance, round),
        _ if round(count * chance) >= 10.0 => {
            many_successes(Numbers::new(philox, element * BLOCKS_EACH), count, chance)
        }
        _ => {
            let (mut numbers, mut trials) = (Numbers::new(philox, element * 42), 0.0);
            let next_fits = |_: &u32| {
                trials += (numbers.uniform().ln() / (-chance).ln_1p()).ceil();
                trials <= count
            };
            (0..u32::MAX).take_while(next_fits).count() as f64
        }
    }
}

fn many_successes(mut numbers: Numbers, n: f64, p: f64) -> f64 {
    let deviation = (n * p * (1.0 - p)).sqrt();
    let b = 1.15 + 2.53 * deviation;
    let (a, scale) = (-0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * deviation);
    let (odds, mode) = (p / (1.0 - p), ((n + 1.0) * p).floor());
    let tails = |k: f64| stirling_error(k) + stirling_error(n - k);
    loop {
        let (u, v) = (numbers.uniform() - 0.5, numbers.uniform());
        let margin = 0.5 - u.abs();
        let k = ((2.0 * a / margin + b) * u + (n * p + 0.5)).floor();
        let density = || {
            (mode + 0.5) * ((mode + 1.0) / (odds * (n - mode + 1.0))).ln()
                + (n + 1.0) * ((n - mode + 1.0) / (n - k + 1.0)).ln()
                + (k + 0.5) * (odds * (n - k + 1.0) / (k + 1.0)).ln()
                + tails(mode)
                - tails(k)
        };
        let is_sure = margin >= 0.07 && v <= 0.92 - 4.2 / b;
        if is_sure
            || (0.0..=n).contains(&k) && (v * scale / (a / (margin * margin) + b)).ln() <= density()
        {
            return k;
        }
    }
}

/// What Stirling's formula lacks of `ln k!`.
fn stirling_error(k: f64) -> f64 {
    let next = if k <= 9.0 { k.floor() } else { k } + 1.0;
    if k <= 9.0 {
        return libm::lgamma(next) - (next - 0.5) * next.ln() + next - 0.5 * TAU.ln();
    }
    (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / 1260.0 / (next * next)) / (next * next)) / next
}
