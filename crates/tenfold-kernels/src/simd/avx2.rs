//! AVX2 with FMA: 16 registers of 8 lanes.

use std::arch::x86_64::*;

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct F32x8(__m256);

impl Avx2 {
    intrinsics! {
        fn first_lanes(self, count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
}

impl Simd for Avx2 {
    type V = F32x8;
    const LANES: usize = 8;
    const PANEL_VECTORS: usize = 2;
    const SQUARE: usize = 8;

    #[target_feature(enable = "avx2,fma")]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        kernel(Avx2(()))
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x8 = F32x8(_mm256_set1_ps(value));
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> F32x8 {
        // SAFETY: the caller vouches for the memory.
        F32x8(unsafe { _mm256_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32, value: F32x8) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm256_storeu_ps(target, value.0) }
    }

    #[inline(always)]
    unsafe fn load_first(self, source: *const f32, count: usize, fill: f32) -> F32x8 {
        let mask = self.first_lanes(count);
        // SAFETY: lanes outside the mask are not read.
        unsafe {
            let others = _mm256_andnot_ps(_mm256_castsi256_ps(mask), _mm256_set1_ps(fill));
            F32x8(_mm256_or_ps(_mm256_maskload_ps(source, mask), others))
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, target: *mut f32, count: usize, value: F32x8) {
        // SAFETY: lanes outside the mask are not written.
        unsafe { _mm256_maskstore_ps(target, self.first_lanes(count), value.0) }
    }

    #[inline(always)]
    unsafe fn transpose(self, source: *const f32, from: isize, target: *mut f32, to: usize) {
        // SAFETY: the caller vouches for both squares.
        unsafe { transpose_8x8(source, from, target, to) }
    }
}

/// [`Simd::transpose`], on a CPU that has AVX.
#[inline(always)]
pub(super) unsafe fn transpose_8x8(source: *const f32, from: isize, target: *mut f32, to: usize) {
    // SAFETY: the caller vouches for the CPU and both squares.
    unsafe {
        for column in [0, 4] {
            // Rows `i` and `i + 4` share a register, so no shuffle crosses its halves.
            let mut rows = [_mm256_setzero_ps(); 4];
            for (i, row) in rows.iter_mut().enumerate() {
                let low = source.offset(i as isize * from).add(column);
                *row = _mm256_set_m128(_mm_loadu_ps(low.offset(4 * from)), _mm_loadu_ps(low));
            }
            let (low01, high01) =
                (_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[0], rows[1]));
            let (low23, high23) =
                (_mm256_unpacklo_ps(rows[2], rows[3]), _mm256_unpackhi_ps(rows[2], rows[3]));
            let target = target.add(column * to);
            _mm256_storeu_ps(target, _mm256_shuffle_ps::<0x44>(low01, low23));
            _mm256_storeu_ps(target.add(to), _mm256_shuffle_ps::<0xee>(low01, low23));
            _mm256_storeu_ps(target.add(2 * to), _mm256_shuffle_ps::<0x44>(high01, high23));
            _mm256_storeu_ps(target.add(3 * to), _mm256_shuffle_ps::<0xee>(high01, high23));
        }
    }
}

operators! { F32x8, |a, b|
    Add::add = _mm256_add_ps(a, b);
    Sub::sub = _mm256_sub_ps(a, b);
    Mul::mul = _mm256_mul_ps(a, b);
    Div::div = _mm256_div_ps(a, b);
    BitAnd::bitand = _mm256_and_ps(a, b);
    BitOr::bitor = _mm256_or_ps(a, b);
    BitXor::bitxor = _mm256_xor_ps(a, b);
}

impl Vector for F32x8 {
    type Mask = Self;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        fn neg_mul_add(self, factor: Self, minuend: Self) -> Self =
            Self(_mm256_fnmadd_ps(self.0, factor.0, minuend.0));
        fn max(self, other: Self) -> Self = Self(_mm256_max_ps(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm256_min_ps(self.0, other.0));
        fn sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn floor(self) -> Self = Self(_mm256_floor_ps(self.0));
        fn ceil(self) -> Self = Self(_mm256_ceil_ps(self.0));
        fn round_even(self) -> Self = Self(_mm256_round_ps::<_MM_FROUND_NO_EXC>(self.0));
        fn less(self, other: Self) -> Self = Self(_mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0));
        fn equal(self, other: Self) -> Self = Self(_mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0));
        fn unordered(self, other: Self) -> Self = Self(_mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, other.0));
        fn select(mask: Self, yes: Self, no: Self) -> Self = Self(_mm256_blendv_ps(no.0, yes.0, mask.0));
        fn any(mask: Self) -> bool = _mm256_movemask_ps(mask.0) != 0;
        fn add_bits(self, other: Self) -> Self =
            Self(_mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(self.0), _mm256_castps_si256(other.0))));
        fn shift_to_exponent(self) -> Self =
            Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0))));
        fn shift_from_exponent(self) -> Self =
            Self(_mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(self.0))));
        fn shift_left_16(self) -> Self =
            Self(_mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_castps_si256(self.0))));
        fn shift_right_signed_3(self) -> Self =
            Self(_mm256_castsi256_ps(_mm256_srai_epi32::<3>(_mm256_castps_si256(self.0))));
        fn exchange(self, distance: usize) -> Self = Self(match distance {
            1 => _mm256_permute_ps::<0xb1>(self.0),
            2 => _mm256_permute_ps::<0x4e>(self.0),
            _ => _mm256_permute2f128_ps::<1>(self.0, self.0),
        });
        fn first(self) -> f32 = _mm256_cvtss_f32(self.0);
    }
}
