//! AVX2, and the AVX form of VNNI: 16 registers of 8 lanes.

use std::arch::x86_64::*;

use super::{Bounds, ByteTable, Simd};

type V = __m256i;

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

dot_instruction!(VnniPairs, Avx2, V, "avx2,fma,avxvnni", _mm256_dpwssd_avx_epi32);
dot_instruction!(VnniQuads, Avx2, V, "avx2,fma,avxvnni", _mm256_dpbusd_avx_epi32);

impl Simd for Avx2 {
    type V = V;
    const LANES: usize = 8;
    const PANEL_VECTORS: usize = 2;

    #[target_feature(enable = "avx2,fma")]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        kernel(Avx2(()))
    }

    intrinsics! {
        fn splat(self, value: i32) -> V = _mm256_set1_epi32(value);
        fn add(self, a: V, b: V) -> V = _mm256_add_epi32(a, b);
        fn sub(self, a: V, b: V) -> V = _mm256_sub_epi32(a, b);
        fn mul(self, a: V, b: V) -> V = _mm256_mullo_epi32(a, b);
        fn min(self, a: V, b: V) -> V = _mm256_min_epi32(a, b);
        fn max(self, a: V, b: V) -> V = _mm256_max_epi32(a, b);
        fn and(self, a: V, b: V) -> V = _mm256_and_si256(a, b);
        fn xor(self, a: V, b: V) -> V = _mm256_xor_si256(a, b);
        fn shift_right(self, a: V, counts: V) -> V = _mm256_srav_epi32(a, counts);
        fn add_16(self, a: V, b: V) -> V = _mm256_add_epi16(a, b);
        fn sub_16(self, a: V, b: V) -> V = _mm256_sub_epi16(a, b);
        fn pair(self, low: V, high: V) -> V =
            _mm256_blend_epi16::<0xaa>(low, _mm256_slli_epi32::<16>(high));
        fn dot_pairs(self, sums: V, a: V, b: V) -> V = _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
        fn zip(self, low: V, high: V) -> [V; 2] =
            [_mm256_unpacklo_epi32(low, high), _mm256_unpackhi_epi32(low, high)];
        fn mul_wide(self, a: V, b: V) -> [V; 2] = {
            let (a, b) = (self.zip(a, a), self.zip(b, b));
            [_mm256_mul_epi32(a[0], b[0]), _mm256_mul_epi32(a[1], b[1])]
        };
        fn add_64(self, a: V, b: V) -> V = _mm256_add_epi64(a, b);
        fn select_64(self, sign: V, below: V, above: V) -> V = _mm256_castpd_si256(_mm256_blendv_pd(
            _mm256_castsi256_pd(above),
            _mm256_castsi256_pd(below),
            _mm256_castsi256_pd(sign),
        ));
        fn high_halves(self, wide: [V; 2]) -> V = _mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(
            _mm256_castsi256_ps(wide[0]),
            _mm256_castsi256_ps(wide[1]),
        ));
        fn select(self, sign: V, below: V, above: V) -> V = _mm256_castps_si256(_mm256_blendv_ps(
            _mm256_castsi256_ps(above),
            _mm256_castsi256_ps(below),
            _mm256_castsi256_ps(sign),
        ));
        fn scale_in_floats(self, x: V, parts: [V; 2], offset: V) -> V = {
            let x = _mm256_cvtepi32_ps(x);
            let small = _mm256_fmadd_ps(x, _mm256_castsi256_ps(parts[1]), _mm256_castsi256_ps(offset));
            _mm256_cvtps_epi32(_mm256_fmadd_ps(x, _mm256_castsi256_ps(parts[0]), small))
        };
        fn interleave(self, rows: [V; 4]) -> [V; 4] = {
            let [a, b, c, d] = rows;
            let low = [_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d)];
            let high = [_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d)];
            [
                _mm256_unpacklo_epi16(low[0], low[1]),
                _mm256_unpackhi_epi16(low[0], low[1]),
                _mm256_unpacklo_epi16(high[0], high[1]),
                _mm256_unpackhi_epi16(high[0], high[1]),
            ]
        };
        fn pack_dealt(self, values: [V; 4], zero: V) -> V = _mm256_packs_epi16(
            _mm256_adds_epi16(_mm256_packs_epi32(values[0], values[1]), zero),
            _mm256_adds_epi16(_mm256_packs_epi32(values[2], values[3]), zero),
        );
        fn sort_packed(self, bytes: V) -> V =
            _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        fn clamp_8(self, bytes: V, low: V, high: V) -> V =
            _mm256_min_epi8(_mm256_max_epi8(bytes, low), high);
        fn look_up(self, table: &ByteTable, bytes: V) -> V = {
            let (mut found, mut indices) = (self.splat(0), [bytes, self.xor(bytes, self.splat_8(0x80))]);
            for steps in &table.steps {
                for (index, step) in indices.iter_mut().zip(steps) {
                    let step = _mm256_broadcastsi128_si256(bytemuck::cast(*step));
                    found = self.xor(found, _mm256_shuffle_epi8(step, *index));
                    *index = _mm256_adds_epu8(*index, self.splat_8(16));
                }
            }
            found
        };
    }

    intrinsics! {
        unsafe fn load(self, source: *const u8) -> V = _mm256_loadu_si256(source.cast());
        unsafe fn load_8_as_16(self, source: *const u8) -> V =
            _mm256_cvtepi8_epi16(_mm_loadu_si128(source.cast()));
        unsafe fn load_8(self, source: *const u8) -> V =
            _mm256_cvtepi8_epi32(_mm_loadl_epi64(source.cast()));
        unsafe fn load_8_pairs(self, low: *const u8, high: *const u8) -> V = _mm256_cvtepi8_epi16(
            _mm_unpacklo_epi8(_mm_loadl_epi64(low.cast()), _mm_loadl_epi64(high.cast())),
        );
        unsafe fn load_16(self, source: *const u8) -> V =
            _mm256_cvtepi16_epi32(_mm_loadu_si128(source.cast()));
        unsafe fn store(self, target: *mut u8, value: V) = _mm256_storeu_si256(target.cast(), value);
        unsafe fn store_16(self, target: *mut u8, value: V) = {
            let low = self.and(value, self.splat(0xffff));
            let halves = (_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low));
            _mm_storeu_si128(target.cast(), _mm_packus_epi32(halves.0, halves.1))
        };
        unsafe fn store_bytes(self, target: *mut u8, values: [V; 2], bounds: Bounds) = {
            // Each half of the register has four lanes of the first value, then four of the second.
            let packed = _mm256_packs_epi32(values[0], values[1]);
            let raised = _mm256_max_epi16(packed, _mm256_set1_epi16(bounds.low as i16));
            let clamped = _mm256_min_epi16(raised, _mm256_set1_epi16(bounds.high as i16));
            let bytes = _mm256_shuffle_epi8(clamped, _mm256_set1_epi64x(0x0e0c_0a08_0604_0200));
            let halves = (_mm256_castsi256_si128(bytes), _mm256_extracti128_si256::<1>(bytes));
            let ordered = _mm_unpacklo_epi32(halves.0, halves.1);
            _mm_storeu_si128(target.cast(), _mm_add_epi8(ordered, _mm_set1_epi8(bounds.zero as i8)))
        };
    }
}
