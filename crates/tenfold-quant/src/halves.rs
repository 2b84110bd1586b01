//! Rounds weights to floats of 16 bits.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::lanes::{fold_pairs, largest_magnitude};

/// A weight may round the other way if that is at most this many times as far.
const MOST_DETOUR: f32 = 1.5;

/// `weights` in 16 bits, unless one is too large for them. If they are rows of `length` that each
/// make one sum, near ties round so that a row's errors cancel. Inputs often have means of one sign,
/// as after a ReLU, and these then leave no error.
pub fn halved(weights: &[f32], length: Option<usize>) -> Option<Vec<f16>> {
    let overflows = |x: &f32| x.is_finite() && f16::from_f32(*x).is_infinite();
    if largest_magnitude(weights) > f16::MAX.to_f32() && weights.iter().any(overflows) {
        return None;
    }
    let mut halves = vec![f16::ZERO; weights.len()];
    halves.convert_from_f32_slice(weights);
    if let Some(length) = length {
        let mut rounded = vec![0.0; length];
        for (row, halves) in weights.chunks(length).zip(halves.chunks_mut(length)) {
            halves.convert_to_f32_slice(&mut rounded);
            even_out(row, &rounded, halves);
        }
    }
    Some(halves)
}

fn even_out(row: &[f32], rounded: &[f32], halves: &mut [f16]) {
    let mut total = fold_pairs([rounded, row], |rounded, exact| rounded - exact, |a, b| a + b);
    let squares = fold_pairs([rounded, row], |a, b| (a - b) * (a - b), |a, b| a + b);
    let usual_error = (squares / row.len() as f32).sqrt();
    for ((&exact, &rounded), half) in row.iter().zip(rounded).zip(halves) {
        let error = rounded - exact;
        if total.abs() <= 2.0 * usual_error {
            return;
        }
        if error * total > 0.0 {
            let outwards = if rounded.abs() < exact.abs() { 1 } else { -1 };
            let other = f16::from_bits(half.to_bits().wrapping_add_signed(outwards));
            let change = other.to_f32() - rounded;
            if (error + change).abs() <= MOST_DETOUR * error.abs()
                && (total + change).abs() < total.abs()
            {
                (*half, total) = (other, total + change);
            }
        }
    }
}
