//! NEON, and its dot product of signed bytes: 32 registers of 4 lanes.

use std::arch::aarch64::*;

use super::{Bounds, ByteTable, Simd};

type V = int32x4_t;

#[derive(Clone, Copy)]
pub(crate) struct Neon(());

dot_instruction!(DotQuads, Neon, V, "neon,dotprod", signed_dot);

/// Stable Rust has no intrinsic for it.
#[target_feature(enable = "neon,dotprod")]
#[inline]
unsafe fn signed_dot(mut sums: V, a: V, b: V) -> V {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl Simd for Neon {
    type V = V;
    const LANES: usize = 4;
    const PANEL_VECTORS: usize = 4;

    #[inline(always)]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        kernel(Neon(()))
    }

    intrinsics! {
        fn splat(self, value: i32) -> V = vdupq_n_s32(value);
        fn add(self, a: V, b: V) -> V = vaddq_s32(a, b);
        fn sub(self, a: V, b: V) -> V = vsubq_s32(a, b);
        fn mul(self, a: V, b: V) -> V = vmulq_s32(a, b);
        fn min(self, a: V, b: V) -> V = vminq_s32(a, b);
        fn max(self, a: V, b: V) -> V = vmaxq_s32(a, b);
        fn and(self, a: V, b: V) -> V = vandq_s32(a, b);
        fn xor(self, a: V, b: V) -> V = veorq_s32(a, b);
        fn shift_right(self, a: V, counts: V) -> V = vshlq_s32(a, vnegq_s32(counts));
        fn add_16(self, a: V, b: V) -> V =
            vreinterpretq_s32_s16(vaddq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
        fn sub_16(self, a: V, b: V) -> V =
            vreinterpretq_s32_s16(vsubq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
        fn pair(self, low: V, high: V) -> V = vsliq_n_s32::<16>(low, high);
        fn dot_pairs(self, sums: V, a: V, b: V) -> V = {
            let (a, b) = (vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b));
            let low = vmull_s16(vget_low_s16(a), vget_low_s16(b));
            vaddq_s32(sums, vpaddq_s32(low, vmull_high_s16(a, b)))
        };
        fn zip(self, low: V, high: V) -> [V; 2] = [vzip1q_s32(low, high), vzip2q_s32(low, high)];
        fn mul_wide(self, a: V, b: V) -> [V; 2] = [
            vreinterpretq_s32_s64(vmull_s32(vget_low_s32(a), vget_low_s32(b))),
            vreinterpretq_s32_s64(vmull_high_s32(a, b)),
        ];
        fn add_64(self, a: V, b: V) -> V =
            vreinterpretq_s32_s64(vaddq_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
        fn select_64(self, sign: V, below: V, above: V) -> V =
            vbslq_s32(vreinterpretq_u32_u64(vcltzq_s64(vreinterpretq_s64_s32(sign))), below, above);
        fn high_halves(self, wide: [V; 2]) -> V = vuzp2q_s32(wide[0], wide[1]);
        fn select(self, sign: V, below: V, above: V) -> V = vbslq_s32(vcltzq_s32(sign), below, above);
        fn scale_in_floats(self, x: V, parts: [V; 2], offset: V) -> V = {
            let x = vcvtq_f32_s32(x);
            let small = vfmaq_f32(vreinterpretq_f32_s32(offset), x, vreinterpretq_f32_s32(parts[1]));
            vcvtmq_s32_f32(vfmaq_f32(small, x, vreinterpretq_f32_s32(parts[0])))
        };
        fn interleave(self, rows: [V; 4]) -> [V; 4] = {
            let upper = vzipq_s8(vreinterpretq_s8_s32(rows[0]), vreinterpretq_s8_s32(rows[1]));
            let lower = vzipq_s8(vreinterpretq_s8_s32(rows[2]), vreinterpretq_s8_s32(rows[3]));
            let low = vzipq_s16(vreinterpretq_s16_s8(upper.0), vreinterpretq_s16_s8(lower.0));
            let high = vzipq_s16(vreinterpretq_s16_s8(upper.1), vreinterpretq_s16_s8(lower.1));
            [low.0, low.1, high.0, high.1].map(|words| vreinterpretq_s32_s16(words))
        };
        fn pack_dealt(self, values: [V; 4], zero: V) -> V = {
            let zero = vreinterpretq_s16_s32(zero);
            let low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[0]), values[1]), zero);
            let high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[2]), values[3]), zero);
            vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(low), high))
        };
        fn clamp_8(self, bytes: V, low: V, high: V) -> V = vreinterpretq_s32_s8(vminq_s8(
            vmaxq_s8(vreinterpretq_s8_s32(bytes), vreinterpretq_s8_s32(low)),
            vreinterpretq_s8_s32(high),
        ));
        fn look_up(self, table: &ByteTable, bytes: V) -> V = {
            let (mut found, mut indices) = (vdupq_n_u8(0), vreinterpretq_u8_s32(bytes));
            for quarter in table.entries.as_chunks::<64>().0 {
                found = vqtbx4q_u8(found, vld1q_u8_x4(quarter.as_ptr()), indices);
                indices = vsubq_u8(indices, vdupq_n_u8(64));
            }
            vreinterpretq_s32_u8(found)
        };
    }

    #[inline(always)]
    fn sort_packed(self, bytes: V) -> V {
        bytes
    }

    intrinsics! {
        unsafe fn load(self, source: *const u8) -> V = vreinterpretq_s32_u8(vld1q_u8(source));
        unsafe fn load_8_as_16(self, source: *const u8) -> V =
            vreinterpretq_s32_s16(vmovl_s8(vld1_s8(source.cast())));
        unsafe fn load_8(self, source: *const u8) -> V = {
            let bytes = vcreate_s8(source.cast::<u32>().read_unaligned().into());
            vmovl_s16(vget_low_s16(vmovl_s8(bytes)))
        };
        unsafe fn load_16(self, source: *const u8) -> V =
            vmovl_s16(vreinterpret_s16_u8(vld1_u8(source)));
        unsafe fn store(self, target: *mut u8, value: V) = vst1q_u8(target, vreinterpretq_u8_s32(value));
        unsafe fn store_16(self, target: *mut u8, value: V) =
            vst1_u8(target, vreinterpret_u8_s16(vmovn_s32(value)));
        unsafe fn store_bytes(self, target: *mut u8, values: [V; 2], bounds: Bounds) = {
            let packed = vqmovn_high_s32(vqmovn_s32(values[0]), values[1]);
            let raised = vmaxq_s16(packed, vdupq_n_s16(bounds.low as i16));
            let clamped = vminq_s16(raised, vdupq_n_s16(bounds.high as i16));
            vst1_s8(target.cast(), vadd_s8(vmovn_s16(clamped), vdup_n_s8(bounds.zero as i8)))
        };
    }
}
