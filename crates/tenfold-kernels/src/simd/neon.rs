//! NEON on 64-bit Arm: 32 registers of 4 lanes.

use std::arch::aarch64::*;

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Neon(());

#[derive(Clone, Copy)]
pub(crate) struct F32x4(float32x4_t);

impl Simd for Neon {
    type V = F32x4;
    const LANES: usize = 4;
    const PANEL_VECTORS: usize = 4;
    const SQUARE: usize = 4;

    #[target_feature(enable = "neon")]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        kernel(Neon(()))
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x4 = F32x4(vdupq_n_f32(value));
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> F32x4 {
        // SAFETY: the caller vouches for the memory.
        F32x4(unsafe { source.cast::<float32x4_t>().read_unaligned() })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32, value: F32x4) {
        // SAFETY: the caller vouches for the memory.
        unsafe { target.cast::<float32x4_t>().write_unaligned(value.0) }
    }

    #[inline(always)]
    unsafe fn transpose(self, source: *const f32, from: isize, target: *mut f32, to: usize) {
        // SAFETY: the caller vouches for both squares.
        unsafe {
            let (row0, row1) = (self.load(source).0, self.load(source.offset(from)).0);
            let (row2, row3) =
                (self.load(source.offset(2 * from)).0, self.load(source.offset(3 * from)).0);
            let (low02, high02) = (vzip1q_f32(row0, row2), vzip2q_f32(row0, row2));
            let (low13, high13) = (vzip1q_f32(row1, row3), vzip2q_f32(row1, row3));
            self.store(target, F32x4(vzip1q_f32(low02, low13)));
            self.store(target.add(to), F32x4(vzip2q_f32(low02, low13)));
            self.store(target.add(2 * to), F32x4(vzip1q_f32(high02, high13)));
            self.store(target.add(3 * to), F32x4(vzip2q_f32(high02, high13)));
        }
    }
}

operators! { F32x4, |a, b|
    Add::add = vaddq_f32(a, b);
    Sub::sub = vsubq_f32(a, b);
    Mul::mul = vmulq_f32(a, b);
    Div::div = vdivq_f32(a, b);
    BitAnd::bitand = vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
    BitOr::bitor = vreinterpretq_f32_u32(vorrq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
    BitXor::bitxor = vreinterpretq_f32_u32(veorq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}

impl Vector for F32x4 {
    type Mask = uint32x4_t;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(vfmaq_f32(addend.0, self.0, factor.0));
        fn neg_mul_add(self, factor: Self, minuend: Self) -> Self = Self(vfmsq_f32(minuend.0, self.0, factor.0));
        fn max(self, other: Self) -> Self = Self(vmaxq_f32(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(vminq_f32(self.0, other.0));
        fn sqrt(self) -> Self = Self(vsqrtq_f32(self.0));
        fn floor(self) -> Self = Self(vrndmq_f32(self.0));
        fn ceil(self) -> Self = Self(vrndpq_f32(self.0));
        fn round_even(self) -> Self = Self(vrndnq_f32(self.0));
        fn less(self, other: Self) -> uint32x4_t = vcltq_f32(self.0, other.0);
        fn equal(self, other: Self) -> uint32x4_t = vceqq_f32(self.0, other.0);
        fn unordered(self, other: Self) -> uint32x4_t =
            vmvnq_u32(vandq_u32(vceqq_f32(self.0, self.0), vceqq_f32(other.0, other.0)));
        fn select(mask: uint32x4_t, yes: Self, no: Self) -> Self = Self(vbslq_f32(mask, yes.0, no.0));
        fn any(mask: uint32x4_t) -> bool = vmaxvq_u32(mask) != 0;
        fn add_bits(self, other: Self) -> Self =
            Self(vreinterpretq_f32_u32(vaddq_u32(vreinterpretq_u32_f32(self.0), vreinterpretq_u32_f32(other.0))));
        fn shift_to_exponent(self) -> Self =
            Self(vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(self.0))));
        fn shift_from_exponent(self) -> Self =
            Self(vreinterpretq_f32_u32(vshrq_n_u32::<23>(vreinterpretq_u32_f32(self.0))));
        fn shift_left_16(self) -> Self =
            Self(vreinterpretq_f32_u32(vshlq_n_u32::<16>(vreinterpretq_u32_f32(self.0))));
        fn shift_right_signed_3(self) -> Self =
            Self(vreinterpretq_f32_s32(vshrq_n_s32::<3>(vreinterpretq_s32_f32(self.0))));
        fn exchange(self, distance: usize) -> Self =
            Self(if distance == 1 { vrev64q_f32(self.0) } else { vextq_f32::<2>(self.0, self.0) });
        fn first(self) -> f32 = vgetq_lane_f32::<0>(self.0);
    }
}
