//! Multiplies integers by real factors, as a multiplier, a rounding offset and a shift.

use tenfold_ir::DType;

use super::{Affine, per_channel};
use crate::raise::formulas::{Formulas, Term, Terms};

/// The real number `multiplier * 2^(exponent - 31)`, where the multiplier has 31 bits or is 0.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Factor {
    pub multiplier: i64,
    pub exponent: i32,
}

/// How a kernel rounds a product with a [`Factor`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    /// To 32 bits with halves up, and then to the result with halves away from zero.
    Twice,
    /// Once, with halves away from zero.
    Once,
    /// Once, with halves up and a multiplier of 15 bits, which leaves room for sums of 48.
    Short,
}

/// `x -> (x * multiplier + offset) >> shift`, with one offset below zero and another from there on.
struct Step {
    multiplier: i64,
    offsets: [i64; 2],
    shift: i64,
}

impl Factor {
    pub fn new(real: impl Into<f64>) -> Factor {
        let (fraction, exponent) = libm::frexp(real.into());
        let multiplier = (fraction * f64::from(1_u32 << 31)).round() as i64;
        let (multiplier, exponent) = match multiplier.unsigned_abs() {
            0x8000_0000.. => (multiplier.signum() << 30, exponent + 1),
            _ => (multiplier, exponent),
        };
        match exponent {
            ..-31 => Factor { multiplier: 0, exponent: 0 },
            _ => Factor { multiplier, exponent: exponent.min(30) },
        }
    }

    fn step(self, rounding: Rounding) -> Step {
        let (multiplier, shift) = match rounding {
            Rounding::Short => {
                (((self.multiplier + (1 << 15)) >> 16).min(0x7fff), 15 - self.exponent.min(14))
            }
            _ => (self.multiplier, 31 - self.exponent),
        };
        let half = 1_i64 << (shift - 1);
        let mut offsets = match rounding {
            Rounding::Twice if shift > 31 => [half - (1 << 30), half + (1 << 30)],
            Rounding::Once => [half - 1, half],
            _ => [half, half],
        };
        if multiplier < 0 {
            offsets.reverse();
        }
        Step { multiplier, offsets, shift: shift.into() }
    }

    /// The product with one integer, rounded [`Rounding::Twice`].
    pub fn times(self, x: i32) -> i32 {
        let Step { multiplier, offsets, shift } = self.step(Rounding::Twice);
        let product = (i64::from(x) * multiplier + offsets[usize::from(x >= 0)]) >> shift;
        product.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }
}

/// `x` times the factor for each index of its last axis, or times the only one, in 64 bits:
///
/// ```text
/// wide = Cast(x, i64)
/// RightShift(wide * multiplier + SelectV2(wide < 0, offset_below, offset_above), shift)
/// ```
pub(crate) fn rescale<'b>(x: Term<'b>, factors: &[Factor], rounding: Rounding) -> Term<'b> {
    let steps: Vec<Step> = factors.iter().map(|factor| factor.step(rounding)).collect();
    let each =
        |part: fn(&Step) -> i64| x.builder().literal(per_channel(steps.iter().map(part).collect()));
    let offsets = [each(|step| step.offsets[0]), each(|step| step.offsets[1])];
    apply(x, each(|step| step.multiplier), offsets, each(|step| step.shift))
}

/// As [`rescale`] with [`Rounding::Twice`], for the parts of a factor that is not yet known.
pub(crate) fn rescale_by<'b>(x: Term<'b>, multiplier: Term<'b>, exponent: Term<'b>) -> Term<'b> {
    let shift = 31 - exponent;
    let half = shift.like(1).shift_left(shift - 1);
    let first = exponent.is_negative().select(shift.like(1 << 30), shift.like(0));
    apply(x, multiplier, [half - first, half + first], shift)
}

fn apply<'b>(
    x: Term<'b>,
    multiplier: Term<'b>,
    offsets: [Term<'b>; 2],
    shift: Term<'b>,
) -> Term<'b> {
    let wide = x.to(DType::I64);
    (wide * multiplier + wide.is_negative().select(offsets[0], offsets[1])).shift_right(shift)
}

/// The stored form of the sums `x`: [`rescale`], add the zero point, clamp and narrow. Every
/// quantized product and elementwise op ends with this, so a back end has one form to match.
pub(crate) fn requantize<'b>(
    x: Term<'b>,
    factors: &[Factor],
    rounding: Rounding,
    to: Affine,
) -> Term<'b> {
    to.store(rescale(x, factors, rounding))
}
