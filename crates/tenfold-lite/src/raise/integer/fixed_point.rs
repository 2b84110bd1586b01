//! The logistic function and tanh in 16-bit fixed point, as integer LSTMs define them: a short
//! series for the exponential, and three steps of Newton's method for the division. Their errors
//! are part of the result, since they feed back from step to step.

/// The largest number with 15 bits of fraction, which stands for 1.
const ONE: i32 = i16::MAX as i32;

fn saturate(x: i32) -> i32 {
    x.clamp(i16::MIN.into(), ONE)
}

/// The product, when one of the two has 15 bits of fraction.
fn times(a: i32, b: i32) -> i32 {
    saturate((a * b + (1 << 14)) >> 15)
}

/// `x / 2^bits`, with halves away from zero.
fn halve(x: i32, bits: u32) -> i32 {
    (x + (1 << (bits - 1)) - i32::from(x < 0)) >> bits
}

fn fixed(real: f64, fraction_bits: u32) -> i32 {
    (real * f64::from(1 << fraction_bits)).round() as i32
}

/// `exp(x)` for an `x` up to 0 that has `bits` bits of fraction.
fn exp(x: i32, bits: u32) -> i32 {
    let quarter = 1 << (bits - 2);
    let part = (x & (quarter - 1)) - quarter;
    // The series is around -1/8.
    let offset = saturate(part << (15 - bits)) + fixed(0.125, 15);
    let square = times(offset, offset);
    let higher =
        times(halve(times(square, square), 2) + times(square, offset), fixed(1.0 / 3.0, 15));
    let centre = fixed((-0.125_f64).exp(), 15);
    let mut result = saturate(centre + times(centre, offset + halve(higher + square, 1)));
    for bit in (bits - 2..15.min(bits + 5)).filter(|bit| (part - x) >> bit & 1 == 1) {
        result = times(result, fixed((-f64::from(1 << bit) / f64::from(1 << bits)).exp(), 15));
    }
    match x {
        0 => ONE,
        _ if x < -(32 << bits) => 0,
        _ => result,
    }
}

/// `2 / (1 + x)` with 13 bits of fraction, for an `x` from 0 to 1.
fn twice_reciprocal(x: i32) -> i32 {
    let half_divisor = (x + ONE + 1) / 2;
    let guess = fixed(48.0 / 17.0, 13) + times(half_divisor, fixed(-32.0 / 17.0, 13));
    (0..3).fold(guess, |y, _| y + saturate(times(y, (1 << 13) - times(half_divisor, y)) << 2))
}

/// The logistic function of an `x` with 12 bits of fraction; the result has 15.
pub(crate) fn logistic(x: i32) -> i32 {
    let above = saturate(twice_reciprocal(exp(-x.abs(), 12)) << 1);
    match x {
        0 => 1 << 14,
        1.. => above,
        _ => ONE - above,
    }
}

/// The tanh of an `x` with 9 to 15 `bits` of fraction; the result has 15.
pub(crate) fn tanh(x: i32, bits: u32) -> i32 {
    x.signum() * saturate((twice_reciprocal(exp(-x.abs(), bits - 1)) - (1 << 13)) << 2)
}
