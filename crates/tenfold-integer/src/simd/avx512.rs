//! AVX-512 F and BW, and its VNNI: 32 registers of 16 lanes.

use std::arch::x86_64::*;

use super::{Bounds, ByteTable, Simd};

type V = __m512i;

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

dot_instruction!(VnniPairs, Avx512, V, "avx512f,avx512bw,avx512vnni", _mm512_dpwssd_epi32);
dot_instruction!(VnniQuads, Avx512, V, "avx512f,avx512bw,avx512vnni", _mm512_dpbusd_epi32);

impl Simd for Avx512 {
    type V = V;
    const LANES: usize = 16;
    const PANEL_VECTORS: usize = 4;

    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        kernel(Avx512(()))
    }

    intrinsics! {
        fn splat(self, value: i32) -> V = _mm512_set1_epi32(value);
        fn add(self, a: V, b: V) -> V = _mm512_add_epi32(a, b);
        fn sub(self, a: V, b: V) -> V = _mm512_sub_epi32(a, b);
        fn mul(self, a: V, b: V) -> V = _mm512_mullo_epi32(a, b);
        fn min(self, a: V, b: V) -> V = _mm512_min_epi32(a, b);
        fn max(self, a: V, b: V) -> V = _mm512_max_epi32(a, b);
        fn and(self, a: V, b: V) -> V = _mm512_and_si512(a, b);
        fn xor(self, a: V, b: V) -> V = _mm512_xor_si512(a, b);
        fn shift_right(self, a: V, counts: V) -> V = _mm512_srav_epi32(a, counts);
        fn add_16(self, a: V, b: V) -> V = _mm512_add_epi16(a, b);
        fn sub_16(self, a: V, b: V) -> V = _mm512_sub_epi16(a, b);
        fn pair(self, low: V, high: V) -> V =
            _mm512_or_si512(self.and(low, self.splat(0xffff)), _mm512_slli_epi32::<16>(high));
        fn dot_pairs(self, sums: V, a: V, b: V) -> V = _mm512_add_epi32(sums, _mm512_madd_epi16(a, b));
        fn zip(self, low: V, high: V) -> [V; 2] =
            [_mm512_unpacklo_epi32(low, high), _mm512_unpackhi_epi32(low, high)];
        fn mul_wide(self, a: V, b: V) -> [V; 2] = {
            let (a, b) = (self.zip(a, a), self.zip(b, b));
            [_mm512_mul_epi32(a[0], b[0]), _mm512_mul_epi32(a[1], b[1])]
        };
        fn add_64(self, a: V, b: V) -> V = _mm512_add_epi64(a, b);
        fn select_64(self, sign: V, below: V, above: V) -> V =
            _mm512_mask_blend_epi64(_mm512_cmplt_epi64_mask(sign, self.splat(0)), above, below);
        fn high_halves(self, wide: [V; 2]) -> V = _mm512_castps_si512(_mm512_shuffle_ps::<0xdd>(
            _mm512_castsi512_ps(wide[0]),
            _mm512_castsi512_ps(wide[1]),
        ));
        fn select(self, sign: V, below: V, above: V) -> V =
            _mm512_mask_blend_epi32(_mm512_cmplt_epi32_mask(sign, self.splat(0)), above, below);
        fn scale_in_floats(self, x: V, parts: [V; 2], offset: V) -> V = {
            let x = _mm512_cvtepi32_ps(x);
            let small = _mm512_fmadd_ps(x, _mm512_castsi512_ps(parts[1]), _mm512_castsi512_ps(offset));
            _mm512_cvtps_epi32(_mm512_fmadd_ps(x, _mm512_castsi512_ps(parts[0]), small))
        };
        fn interleave(self, rows: [V; 4]) -> [V; 4] = {
            let [a, b, c, d] = rows;
            let low = [_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d)];
            let high = [_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d)];
            [
                _mm512_unpacklo_epi16(low[0], low[1]),
                _mm512_unpackhi_epi16(low[0], low[1]),
                _mm512_unpacklo_epi16(high[0], high[1]),
                _mm512_unpackhi_epi16(high[0], high[1]),
            ]
        };
        fn pack_dealt(self, values: [V; 4], zero: V) -> V = _mm512_packs_epi16(
            _mm512_adds_epi16(_mm512_packs_epi32(values[0], values[1]), zero),
            _mm512_adds_epi16(_mm512_packs_epi32(values[2], values[3]), zero),
        );
        fn sort_packed(self, bytes: V) -> V = _mm512_permutexvar_epi32(
            _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
            bytes,
        );
        fn clamp_8(self, bytes: V, low: V, high: V) -> V =
            _mm512_min_epi8(_mm512_max_epi8(bytes, low), high);
        fn look_up(self, table: &ByteTable, bytes: V) -> V = {
            let (mut found, mut indices) = (self.splat(0), [bytes, self.xor(bytes, self.splat_8(0x80))]);
            for steps in &table.steps {
                for (index, step) in indices.iter_mut().zip(steps) {
                    let step = _mm512_broadcast_i32x4(bytemuck::cast(*step));
                    found = self.xor(found, _mm512_shuffle_epi8(step, *index));
                    *index = _mm512_adds_epu8(*index, self.splat_8(16));
                }
            }
            found
        };
    }

    intrinsics! {
        unsafe fn load(self, source: *const u8) -> V = _mm512_loadu_si512(source.cast());
        unsafe fn load_8_as_16(self, source: *const u8) -> V =
            _mm512_cvtepi8_epi16(_mm256_loadu_si256(source.cast()));
        unsafe fn load_8(self, source: *const u8) -> V =
            _mm512_cvtepi8_epi32(_mm_loadu_si128(source.cast()));
        unsafe fn load_16(self, source: *const u8) -> V =
            _mm512_cvtepi16_epi32(_mm256_loadu_si256(source.cast()));
        unsafe fn store(self, target: *mut u8, value: V) = _mm512_storeu_si512(target.cast(), value);
        unsafe fn store_16(self, target: *mut u8, value: V) =
            _mm256_storeu_si256(target.cast(), _mm512_cvtepi32_epi16(value));
        unsafe fn store_bytes(self, target: *mut u8, values: [V; 2], bounds: Bounds) =
            for (index, value) in values.into_iter().enumerate() {
                let bytes = _mm512_cvtepi32_epi8(self.bounded(value, bounds));
                _mm_storeu_si128(target.add(index * Self::LANES).cast(), bytes);
            };
    }
}
