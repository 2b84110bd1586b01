//! From floats to quantized integers. The compiler vectorises it.

use crate::arithmetic::Bounds;
use crate::{Kind, Narrowing};

/// So many steps saturate the result, whatever the zero points.
const FAR: f32 = (1 << 22) as f32;

/// Moves an `f32` away from zero by `half`, cuts off its fraction, and narrows it. NaN counts as 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantize {
    half: f32,
    has_zeros: bool,
    pub(super) to: Kind,
    bounds: Bounds,
}

impl Quantize {
    /// With `has_zeros`, a second operand of `i32` that fit 16 bits is added before the narrowing.
    /// Gives `None` unless the result has at most 16 bits, and its zero point not many more.
    pub fn new(half: f32, has_zeros: bool, narrowing: Narrowing) -> Option<Quantize> {
        let is_exact = narrowing.kind.width() <= 2 && narrowing.zero.unsigned_abs() < 1 << 20;
        let bounds = narrowing.bounds().filter(|_| is_exact)?;
        Some(Quantize { half, has_zeros, to: narrowing.kind, bounds })
    }

    #[inline(always)]
    fn steps(self, x: f32) -> i32 {
        let moved = x + self.half.copysign(x);
        let number = if moved.is_nan() { 0.0 } else { moved };
        let raised = if number > -FAR { number } else { -FAR };
        // SAFETY: the number is within bounds that fit 32 bits.
        unsafe { if raised < FAR { raised } else { FAR }.to_int_unchecked() }
    }

    #[inline(always)]
    pub(super) unsafe fn row(self, [floats, zeros]: [*const u8; 2], count: usize, target: *mut u8) {
        let (floats, zeros, mask) =
            (floats.cast::<f32>(), zeros.cast::<i32>(), -i32::from(self.has_zeros));
        // SAFETY: the caller vouches for the rows. Without zeros, the floats are given twice.
        unsafe {
            self.to.write(
                target,
                count,
                #[inline(always)]
                |index| {
                    let zero = zeros.add(index).read() & mask;
                    self.bounds.apply(self.steps(floats.add(index).read()).wrapping_add(zero))
                },
            );
        }
    }
}
