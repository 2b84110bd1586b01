//! Activation functions, which trade the last bits for speed.

use std::f32::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use super::elementwise::{Formula, map};
use super::math::{exp2_factors, polynomial, quick_exp2};
use crate::Isa;
use crate::isa::with_simd;
use crate::simd::{Simd, Vector};

/// A function applied to each result, within about 1e-6 of the input's magnitude. All propagate NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    None,
    /// Relu, Relu6 and the like. The bounds must not be NaN.
    Clamp {
        min: f32,
        max: f32,
    },
    /// `x * sigmoid(x)`.
    Silu,
    /// `x * (1 + erf(x / sqrt(2))) / 2`.
    Gelu,
    /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`.
    GeluTanh,
    Sigmoid,
    Tanh,
    /// `x * clamp(x + 3, 0, 6) / 6`.
    HardSwish,
}

impl Activation {
    /// `max(x, 0)`.
    pub const RELU: Activation = Activation::Clamp { min: 0.0, max: f32::INFINITY };

    /// The bounds that a kernel applies in registers, and what is left for a pass over L1.
    pub(crate) fn split(self) -> (Option<[f32; 2]>, Activation) {
        match self {
            Activation::Clamp { min, max } => (Some([min, max]), Activation::None),
            other => (None, other),
        }
    }

    /// About how many multiply-adds take as long.
    pub(crate) fn cost(self) -> usize {
        match self {
            Activation::None | Activation::Clamp { .. } => 0,
            _ => 16,
        }
    }
}

/// `(activation, rows, columns, source, stride, result, stride)`: see the [module](super) for the
/// contract.
pub type ActivationFn = unsafe fn(Activation, usize, usize, *const f32, usize, *mut f32, usize);

/// The primitive for every [`Activation`]. Panics unless this CPU has `isa`.
pub fn activation(isa: Isa) -> ActivationFn {
    with_simd!(isa, S => activate::<S>)
}

unsafe fn activate<S: Simd>(
    activation: Activation,
    rows: usize,
    columns: usize,
    source: *const f32,
    source_stride: usize,
    result: *mut f32,
    result_stride: usize,
) {
    let (shape, source, result) =
        ([rows, columns], (source, source_stride), (result, result_stride));
    // SAFETY: `map` has this function's contract.
    unsafe {
        match activation {
            Activation::None => {
                map::<S, _>(Clamp(f32::NEG_INFINITY, f32::INFINITY), shape, source, result)
            }
            Activation::Clamp { min, max } => map::<S, _>(Clamp(min, max), shape, source, result),
            Activation::Silu => map::<S, _>(Silu, shape, source, result),
            Activation::Gelu => map::<S, _>(Gelu, shape, source, result),
            Activation::GeluTanh => map::<S, _>(GeluTanh, shape, source, result),
            Activation::Sigmoid => map::<S, _>(Sigmoid, shape, source, result),
            Activation::Tanh => map::<S, _>(Tanh, shape, source, result),
            Activation::HardSwish => map::<S, _>(HardSwish, shape, source, result),
        }
    }
}

#[derive(Clone, Copy)]
struct Clamp(f32, f32);

impl Formula for Clamp {
    #[inline(always)]
    fn apply<S: Simd>(self, s: S, x: S::V) -> S::V {
        s.splat(self.1).min(s.splat(self.0).max(x))
    }
}

macro_rules! formulas {
    ($($name:ident = |$s:ident, $x:ident| $body:expr;)*) => {$(
        #[derive(Clone, Copy)]
        struct $name;

        impl Formula for $name {
            #[inline(always)]
            fn apply<S: Simd>(self, $s: S, $x: S::V) -> S::V {
                $body
            }
        }
    )*};
}

/// 1 + 2^x, which is infinite for a large x.
#[inline(always)]
fn one_plus_exp2<S: Simd>(s: S, x: S::V, precise: bool) -> S::V {
    let (power, rest) = exp2_factors(s, Clamp(-127.0, 128.0).apply(s, x), precise);
    power.mul_add(rest, s.splat(1.0))
}

formulas! {
    Silu = |s, x| x / one_plus_exp2(s, x * s.splat(-LOG2_E), false);
    Sigmoid = |s, x| s.splat(1.0) / one_plus_exp2(s, x * s.splat(-LOG2_E), true);
    HardSwish = |s, x| x * Clamp(0.0, 1.0).apply(s, x.mul_add(s.splat(1.0 / 6.0), s.splat(0.5)));
    GeluTanh = |s, x| {
        const SCALE: f32 = -LOG2_E * SQRT_2 * FRAC_2_SQRT_PI;
        x / one_plus_exp2(s, x * polynomial(s, x * x, [SCALE, 0.044715 * SCALE]), false)
    };
    Gelu = |s, x| {
        // gelu x = max(x, 0) - |x| P(X > |x|), and the logarithm of that tail is nearly a polynomial.
        let a = s.splat(12.0).min(s.abs(x));
        let log_tail = [-1.0, -1.151_091_3, -0.459_254_77, -0.052_561_1, 0.007_397_43, -0.000_520_442_67];
        let tail = quick_exp2(s, s.splat(-127.0).max(polynomial(s, a, log_tail)));
        a.neg_mul_add(tail, s.zero().max(x))
    };
    Tanh = |s, x| {
        let small = x * polynomial(s, x * x, [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0]);
        let large = s.splat(1.0) - s.splat(2.0) / one_plus_exp2(s, x * s.splat(2.0 * LOG2_E), true);
        S::V::select(s.abs(x).less(s.splat(0.25)), small, large)
    };
}
