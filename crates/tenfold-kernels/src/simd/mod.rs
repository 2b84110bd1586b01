//! The vector abstraction that every kernel is written over.
//!
//! A token, and so a vector, exists only on a CPU that has its instructions, which makes arithmetic
//! safe. Everything here is `#[inline(always)]`, to inherit the target features of [`Simd::run`];
//! so must be every function and closure between the two.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

/// Implements methods as one expression of intrinsics each.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: `self` proves that the CPU has the instructions, and they touch no memory.
            unsafe { $body }
        }
    )*};
}

/// Implements operators for a vector type as one expression of intrinsics each.
macro_rules! operators {
    ($vector:ident, |$a:ident, $b:ident| $($operator:ident::$name:ident = $body:expr;)*) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;
            intrinsics! {
                fn $name(self, other: Self) -> Self = {
                    let ($a, $b) = (self.0, other.0);
                    Self($body)
                };
            }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod twice;

#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use portable::Portable;
pub(crate) use twice::Twice;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

/// The most lanes that any vector has, [`Twice`] included.
const MAX_LANES: usize = 64;

/// Proof that the CPU has an instruction set, and the way to make its vectors.
pub(crate) trait Simd: Copy + 'static {
    type V: Vector;
    const LANES: usize;
    /// Vectors across a matrix tile: 2 with 16 registers, 4 with 32.
    const PANEL_VECTORS: usize;
    /// Whether `mul_add` rounds once.
    const FUSED: bool = true;
    /// The side of the square that `transpose` moves.
    const SQUARE: usize;

    /// Runs `kernel` in a function compiled for this instruction set, which the CPU must have.
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R;

    fn splat(self, value: f32) -> Self::V;

    /// Reads `LANES` values.
    unsafe fn load(self, source: *const f32) -> Self::V;

    /// Writes `LANES` values.
    unsafe fn store(self, target: *mut f32, value: Self::V);

    /// Reads `count <= LANES` values; the other lanes are `fill`.
    #[inline(always)]
    unsafe fn load_first(self, source: *const f32, count: usize, fill: f32) -> Self::V {
        let mut lanes = [fill; MAX_LANES];
        // SAFETY: the caller vouches for `count` values, and `lanes` holds a whole vector.
        unsafe {
            source.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
            self.load(lanes.as_ptr())
        }
    }

    /// Writes the first `count <= LANES` lanes.
    #[inline(always)]
    unsafe fn store_first(self, target: *mut f32, count: usize, value: Self::V) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for `count` values, and `lanes` holds a whole vector.
        unsafe {
            self.store(lanes.as_mut_ptr(), value);
            target.copy_from_nonoverlapping(lanes.as_ptr(), count);
        }
    }

    /// Transposes a square of side `SQUARE`, bit for bit. The pointers need no alignment.
    #[inline(always)]
    unsafe fn transpose(self, source: *const f32, from: isize, target: *mut f32, to: usize) {
        for row in 0..Self::SQUARE {
            for column in 0..Self::SQUARE {
                // SAFETY: the caller vouches for both squares.
                unsafe {
                    let bits = source
                        .offset(row as isize * from)
                        .add(column)
                        .cast::<u32>()
                        .read_unaligned();
                    target.add(column * to + row).cast::<u32>().write_unaligned(bits);
                }
            }
        }
    }

    /// Reads `min(count, LANES)` values; any other lanes are zero.
    #[inline(always)]
    unsafe fn load_up_to(self, source: *const f32, count: usize) -> Self::V {
        // SAFETY: the caller vouches for that many values.
        unsafe {
            if count >= Self::LANES {
                self.load(source)
            } else {
                self.load_first(source, count, 0.0)
            }
        }
    }

    /// Writes `min(count, LANES)` values.
    #[inline(always)]
    unsafe fn store_up_to(self, target: *mut f32, count: usize, value: Self::V) {
        // SAFETY: the caller vouches for that many values.
        unsafe {
            if count >= Self::LANES {
                self.store(target, value)
            } else {
                self.store_first(target, count, value)
            }
        }
    }

    #[inline(always)]
    fn zero(self) -> Self::V {
        self.splat(0.0)
    }

    #[inline(always)]
    fn splat_bits(self, bits: u32) -> Self::V {
        self.splat(f32::from_bits(bits))
    }

    #[inline(always)]
    fn abs(self, x: Self::V) -> Self::V {
        x & self.splat_bits(0x7fff_ffff)
    }

    /// The sign bit alone.
    #[inline(always)]
    fn sign(self, x: Self::V) -> Self::V {
        x & self.splat(-0.0)
    }

    /// IEEE 754's maximum: NaN if either is, and +0 is above -0.
    #[inline(always)]
    fn maximum(self, a: Self::V, b: Self::V) -> Self::V {
        Self::V::select(a.unordered(b), self.splat(f32::NAN), a.max(b) & b.max(a))
    }

    /// IEEE 754's minimum. A NaN stays one whatever bits are added to it.
    #[inline(always)]
    fn minimum(self, a: Self::V, b: Self::V) -> Self::V {
        a.min(b) | b.min(a)
    }

    /// Combines all lanes with `combine`, and puts the result in every lane.
    #[inline(always)]
    fn fold(self, mut x: Self::V, combine: impl Fn(Self::V, Self::V) -> Self::V) -> Self::V {
        for level in 0..Self::LANES.ilog2() {
            x = combine(x, x.exchange(1 << level));
        }
        x
    }

    /// The sum of all lanes, in every lane.
    #[inline(always)]
    fn sum(self, x: Self::V) -> Self::V {
        self.fold(x, Self::V::add)
    }

    /// Applies a scalar function to each lane.
    #[inline(always)]
    fn map_lanes(self, x: Self::V, function: fn(f32) -> f32) -> Self::V {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: `lanes` holds a whole vector.
        unsafe {
            self.store(lanes.as_mut_ptr(), x);
            for lane in &mut lanes[..Self::LANES] {
                *lane = function(*lane);
            }
            self.load(lanes.as_ptr())
        }
    }
}

/// Lanes of `f32`.
pub(crate) trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    type Mask: Copy;

    /// `self * factor + addend`.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `minuend - self * factor`.
    fn neg_mul_add(self, factor: Self, minuend: Self) -> Self;
    /// NaN if `other` is; either if only `self` is. So a bound goes first: `low.max(x)`.
    fn max(self, other: Self) -> Self;
    /// As `max`.
    fn min(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn round_even(self) -> Self;
    fn less(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    /// Where either is NaN.
    fn unordered(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn any(mask: Self::Mask) -> bool;
    /// Adds the bits as wrapping integers.
    fn add_bits(self, other: Self) -> Self;
    /// Shifts the bits left by 23, from the bottom to the exponent field.
    fn shift_to_exponent(self) -> Self;
    /// Shifts the bits right by 23, filling with zeros.
    fn shift_from_exponent(self) -> Self;
    /// Shifts the bits left by 16.
    fn shift_left_16(self) -> Self;
    /// Shifts the bits right by 3, filling with the sign.
    fn shift_right_signed_3(self) -> Self;
    /// Moves lane `i` to lane `i ^ distance`, for a power of two below the lane count.
    fn exchange(self, distance: usize) -> Self;
    fn first(self) -> f32;
}

/// Asks for a cache line to be brought into L1. Any address is allowed.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults, and every x86-64 CPU has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    // SAFETY: a prefetch never faults.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Asks for a cache line to be brought into L2. Any address is allowed.
#[inline(always)]
pub fn prefetch_far<T>(address: *const T) {
    // SAFETY: a prefetch never faults, and every x86-64 CPU has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    // SAFETY: a prefetch never faults.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Hides how `value` was computed. The compiler would otherwise spread its terms over every address
/// that it is added to.
#[inline(always)]
pub(crate) fn opaque(mut value: usize) -> usize {
    // SAFETY: there is no instruction.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags));
    }
    value
}
