//! AVX-512F: 32 registers of 16 lanes.

use std::arch::x86_64::*;

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct F32x16(__m512);

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1_u32 << count) - 1) as __mmask16
}

impl Simd for Avx512 {
    type V = F32x16;
    const LANES: usize = 16;
    const PANEL_VECTORS: usize = 4;
    const SQUARE: usize = 8;

    #[target_feature(enable = "avx512f,avx2,fma")]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        kernel(Avx512(()))
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x16 = F32x16(_mm512_set1_ps(value));
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> F32x16 {
        // SAFETY: the caller vouches for the memory.
        F32x16(unsafe { _mm512_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32, value: F32x16) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm512_storeu_ps(target, value.0) }
    }

    #[inline(always)]
    unsafe fn load_first(self, source: *const f32, count: usize, fill: f32) -> F32x16 {
        // SAFETY: lanes outside the mask are not read.
        F32x16(unsafe { _mm512_mask_loadu_ps(_mm512_set1_ps(fill), first_lanes(count), source) })
    }

    #[inline(always)]
    unsafe fn store_first(self, target: *mut f32, count: usize, value: F32x16) {
        // SAFETY: lanes outside the mask are not written.
        unsafe { _mm512_mask_storeu_ps(target, first_lanes(count), value.0) }
    }

    #[inline(always)]
    unsafe fn transpose(self, source: *const f32, from: isize, target: *mut f32, to: usize) {
        // SAFETY: AVX-512 implies AVX, and the caller vouches for both squares.
        unsafe { super::avx2::transpose_8x8(source, from, target, to) }
    }
}

operators! { F32x16, |a, b|
    Add::add = _mm512_add_ps(a, b);
    Sub::sub = _mm512_sub_ps(a, b);
    Mul::mul = _mm512_mul_ps(a, b);
    Div::div = _mm512_div_ps(a, b);
    BitAnd::bitand = _mm512_castsi512_ps(_mm512_and_si512(_mm512_castps_si512(a), _mm512_castps_si512(b)));
    BitOr::bitor = _mm512_castsi512_ps(_mm512_or_si512(_mm512_castps_si512(a), _mm512_castps_si512(b)));
    BitXor::bitxor = _mm512_castsi512_ps(_mm512_xor_si512(_mm512_castps_si512(a), _mm512_castps_si512(b)));
}

impl Vector for F32x16 {
    type Mask = __mmask16;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        fn neg_mul_add(self, factor: Self, minuend: Self) -> Self =
            Self(_mm512_fnmadd_ps(self.0, factor.0, minuend.0));
        fn max(self, other: Self) -> Self = Self(_mm512_max_ps(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm512_min_ps(self.0, other.0));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn floor(self) -> Self = Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn ceil(self) -> Self = Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn round_even(self) -> Self = Self(_mm512_roundscale_ps::<_MM_FROUND_NO_EXC>(self.0));
        fn less(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0);
        fn equal(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0);
        fn unordered(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, other.0);
        fn select(mask: __mmask16, yes: Self, no: Self) -> Self = Self(_mm512_mask_blend_ps(mask, no.0, yes.0));
        fn add_bits(self, other: Self) -> Self =
            Self(_mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(self.0), _mm512_castps_si512(other.0))));
        fn shift_to_exponent(self) -> Self =
            Self(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0))));
        fn shift_from_exponent(self) -> Self =
            Self(_mm512_castsi512_ps(_mm512_srli_epi32::<23>(_mm512_castps_si512(self.0))));
        fn shift_left_16(self) -> Self =
            Self(_mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_castps_si512(self.0))));
        fn shift_right_signed_3(self) -> Self =
            Self(_mm512_castsi512_ps(_mm512_srai_epi32::<3>(_mm512_castps_si512(self.0))));
        fn exchange(self, distance: usize) -> Self = Self(match distance {
            1 => _mm512_permute_ps::<0xb1>(self.0),
            2 => _mm512_permute_ps::<0x4e>(self.0),
            4 => _mm512_shuffle_f32x4::<0xb1>(self.0, self.0),
            _ => _mm512_shuffle_f32x4::<0x4e>(self.0, self.0),
        });
        fn first(self) -> f32 = _mm512_cvtss_f32(self.0);
    }

    #[inline(always)]
    fn any(mask: __mmask16) -> bool {
        mask != 0
    }
}
