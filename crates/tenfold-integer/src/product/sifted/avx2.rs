//! The sieve's loops, and the products of bytes that it makes exact.

use std::arch::x86_64::*;

use super::{Depth, LARGEST_TOTAL, Outlier, Rows, Sieve, VECTOR};
use crate::product::tile;
use crate::simd::avx2::Avx2;
use crate::simd::{Dot, Simd};

type V = __m256i;

pub(crate) static SIEVE: Sieve = Sieve {
    count,
    sift,
    multiply: [tile::multiply::<Bytes<1>, false>, tile::multiply::<Bytes<2>, false>],
    mend,
    split,
};

/// The product of `WORDS` words of sifted bytes, which stays in 16 bits until they are all added.
struct Bytes<const WORDS: usize>;

impl<const WORDS: usize> Dot for Bytes<WORDS> {
    type S = Avx2;
    const WORDS: usize = WORDS;
    const ROWS: usize = 4;

    #[inline(always)]
    unsafe fn run<R>(kernel: impl FnOnce(Avx2) -> R) -> R {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { Avx2::run(kernel) }
    }

    #[inline(always)]
    unsafe fn dot(s: Avx2, sums: V, a: [V; 2], b: [V; 2]) -> V {
        // SAFETY: `s` proves that the CPU has the instruction.
        let (first, second) =
            unsafe { (_mm256_maddubs_epi16(a[0], b[0]), _mm256_maddubs_epi16(a[1], b[1])) };
        s.dot_pairs(sums, if WORDS == 2 { s.add_16(first, second) } else { first }, s.splat_16(1))
    }
}

/// A vector of the rows, lowered and with zeros for its outliers; and a bit for each of those.
#[target_feature(enable = "avx2")]
#[inline]
fn lowered(bytes: V, depth: Depth, base: u8) -> (V, u32) {
    let base = _mm256_set1_epi8(base as i8);
    let (lowered, below) = (_mm256_subs_epu8(bytes, base), _mm256_subs_epu8(base, bytes));
    let mut totals = _mm256_maddubs_epi16(lowered, _mm256_set1_epi8(1));
    if depth.words == 2 {
        totals = _mm256_add_epi16(totals, _mm256_shuffle_epi32::<0b10_11_00_01>(totals));
    }
    let above = _mm256_subs_epu16(totals, _mm256_set1_epi16(LARGEST_TOTAL));
    let fits = _mm256_cmpeq_epi32(_mm256_or_si256(below, above), _mm256_setzero_si256());
    (_mm256_and_si256(lowered, fits), _mm256_movemask_ps(_mm256_castsi256_ps(fits)) as u32 ^ 0xff)
}

#[target_feature(enable = "avx2,popcnt")]
unsafe fn count(rows: Rows, step: usize, depth: Depth, base: u8) -> usize {
    let mut outliers = 0;
    for word in (0..rows.count * rows.words).step_by(step * VECTOR) {
        // SAFETY: the caller vouches for the rows.
        let bytes = unsafe { _mm256_loadu_si256(rows.start.add(4 * word).cast()) };
        outliers += lowered(bytes, depth, base).1.count_ones() as usize;
    }
    outliers
}

#[target_feature(enable = "avx2")]
unsafe fn sift(rows: Rows, depth: Depth, base: u8, room: &mut [Outlier]) -> Option<usize> {
    let (total, mut found) = (rows.count * rows.words, 0);
    for first in (0..total.div_ceil(VECTOR)).map(|vector| vector * VECTOR) {
        // SAFETY: the caller vouches for the rows.
        unsafe {
            let words = rows.start.add(4 * first).cast::<[u8; 4]>();
            let (kept, mut outliers) = lowered(_mm256_loadu_si256(words.cast()), depth, base);
            while outliers != 0 {
                let lane = outliers.trailing_zeros() as usize;
                outliers &= outliers - 1;
                if first + lane < total {
                    let [a, b, c, d] =
                        words.add(lane).read().map(|byte| i16::from(byte) - i16::from(base));
                    let (row, word) = ((first + lane) / rows.words, (first + lane) % rows.words);
                    let (row, word) = (row as u32, u32::try_from(word).ok()?);
                    *room.get_mut(found)? = Outlier { row, word, halves: [[a, c], [b, d]] };
                    found += 1;
                }
            }
            _mm256_storeu_si256(words.cast(), kept);
        }
    }
    Some(found)
}

/// The even or the odd bytes, in 16 bits each.
#[target_feature(enable = "avx2")]
#[inline]
fn half(bytes: V, is_odd: bool, is_signed: bool) -> V {
    let high = if is_odd { bytes } else { _mm256_slli_epi16::<8>(bytes) };
    if is_signed { _mm256_srai_epi16::<8>(high) } else { _mm256_srli_epi16::<8>(high) }
}

#[target_feature(enable = "avx2")]
unsafe fn mend(outliers: &[Outlier], words: *const u8, sums: *mut i32) {
    for &Outlier { row, word, halves } in outliers {
        let [even, odd]: [i32; 2] = bytemuck::cast(halves);
        for vector in 0..Avx2::PANEL_VECTORS {
            let at = |index: u32| index as usize * Avx2::PANEL_VECTORS + vector;
            // SAFETY: the caller vouches for the panel, and for the sums of the sifted rows.
            unsafe {
                let (weights, target) = (
                    _mm256_loadu_si256(words.cast::<V>().add(at(word))),
                    sums.cast::<V>().add(at(row)),
                );
                let even = _mm256_madd_epi16(half(weights, false, true), _mm256_set1_epi32(even));
                let odd = _mm256_madd_epi16(half(weights, true, true), _mm256_set1_epi32(odd));
                _mm256_storeu_si256(
                    target,
                    _mm256_add_epi32(_mm256_loadu_si256(target), _mm256_add_epi32(even, odd)),
                );
            }
        }
    }
}

#[target_feature(enable = "avx2")]
unsafe fn split(source: *const u8, count: usize, is_odd: bool, is_signed: bool, target: *mut u8) {
    for at in (0..count / Avx2::BYTES).map(|vector| vector * Avx2::BYTES) {
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            let bytes = _mm256_loadu_si256(source.add(at).cast());
            _mm256_storeu_si256(target.add(at).cast(), half(bytes, is_odd, is_signed));
        }
    }
}
