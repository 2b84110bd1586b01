//! Normal numbers between two bounds, by Robert's rejection methods.

use tenfold_ir::{DType, Result, ensure};
use tenfold_tensor::{bf16, f16};

use super::philox::{Philox, normal_doubles, normals, unit, unit_doubles};

/// A run of rejections this long means that the parameters are beyond the type's precision.
pub const MOST_REJECTIONS: usize = 1000;

/// Rounds to a float type. TensorFlow does so after each step, and that decides what is accepted.
pub fn rounding(dtype: DType) -> fn(f64) -> f64 {
    match dtype {
        DType::F16 => |x| f16::from_f32(x as f32).into(),
        DType::BF16 => |x| bf16::from_f32(x as f32).into(),
        DType::F32 => |x| (x as f32).into(),
        _ => |x| x,
    }
}

fn uniforms(philox: &mut Philox, dtype: DType) -> Vec<f64> {
    match dtype {
        DType::F64 => unit_doubles(philox.block()).into(),
        _ => philox.block().map(|word| unit(word, dtype).into()).into(),
    }
}

fn standard_normals(philox: &mut Philox, dtype: DType) -> Vec<f64> {
    let words = philox.block();
    match dtype {
        DType::F64 => normal_doubles(words).into(),
        _ => words
            .chunks(2)
            .flat_map(|pair| normals(pair[0], pair[1]))
            .map(|x| rounding(dtype)(x.into()))
            .collect(),
    }
}

/// Draws `count` numbers with a mean and a deviation, between two bounds.
pub fn draw(
    philox: &mut Philox,
    dtype: DType,
    count: usize,
    parameters: [f64; 4],
) -> Result<Vec<f64>> {
    let ([mean, deviation, min, max], round) = (parameters, rounding(dtype));
    ensure!(
        deviation > 0.0 && min < max && (min.is_finite() || max.is_finite()),
        "needs a positive deviation and rising bounds with one finite, but got {deviation}, {min} and {max}"
    );
    // The mirror image has a finite lower bound, and reaches above the mean.
    let is_mirrored = min == f64::NEG_INFINITY || max < mean;
    let (deviation, bounds) =
        if is_mirrored { (-deviation, [max, min]) } else { (deviation, [min, max]) };
    let [low, high] = bounds.map(|bound| round(round(bound - mean) / deviation));
    let (width, root) = (round(high - low), round(round(round(low * low) + 4.0).sqrt()));
    let growth = round(round(0.5 + round(low * round(low - root)) / 4.0).exp());
    let (is_narrow, rate) =
        (width < round(2.0 * growth / round(low + root)), round(low + root) / 2.0);
    let holds_bulk = (low < -round(1.3) && high >= 0.0) || (high > round(1.3) && low <= 0.0);
    let mut propose = || -> Vec<(f64, bool)> {
        if holds_bulk {
            return standard_normals(philox, dtype)
                .into_iter()
                .map(|z| (z, low <= z && z <= high))
                .collect();
        }
        let first = uniforms(philox, dtype);
        let flat = |(x, u): (&f64, f64)| {
            let (z, peak) = (round(round(x * width) + low), low.max(0.0));
            (z, u <= round((round(round(peak * peak) - round(z * z)) / 2.0).exp()))
        };
        let exponential = |pair: &[f64]| {
            let z = round(round(-round(pair[0].ln()) / rate) + low);
            let gap = round(if low < rate { rate - z } else { low - rate });
            (z, pair[1] <= round((-round(gap * gap) / 2.0).exp()) && z < high)
        };
        match is_narrow {
            true => first.iter().zip(uniforms(philox, dtype)).map(flat).collect(),
            false => first.chunks(2).map(exponential).collect(),
        }
    };
    let (mut drawn, mut rejections) = (Vec::with_capacity(count), 0);
    while drawn.len() < count {
        for (z, is_accepted) in propose() {
            rejections = if is_accepted { 0 } else { rejections + 1 };
            drawn.extend(is_accepted.then(|| round(round(z * deviation) + mean)));
        }
        ensure!(rejections < MOST_REJECTIONS, "finds no number between {min} and {max}");
    }
    drawn.truncate(count);
    Ok(drawn)
}
