//! The rate of multiply-adds that one core can reach.

#![allow(unsafe_code, reason = "the peak is measured with intrinsics")]

use std::hint::black_box;
use std::time::Instant;

use tenfold_kernels::Isa;

const CHAINS: usize = 12;
const STEPS: usize = 50_000;

macro_rules! chains {
    ($splat:expr, $multiply_add:expr) => {{
        let (mut sums, factor) = (black_box([$splat(0.0); CHAINS]), black_box($splat(0.5)));
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = $multiply_add(*sum, factor, factor);
            }
        }
        black_box(sums);
    }};
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn avx2() {
    chains!(std::arch::x86_64::_mm256_set1_ps, std::arch::x86_64::_mm256_fmadd_ps);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn avx512() {
    chains!(std::arch::x86_64::_mm512_set1_ps, std::arch::x86_64::_mm512_fmadd_ps);
}

#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
fn neon() {
    chains!(std::arch::aarch64::vdupq_n_f32, std::arch::aarch64::vfmaq_f32);
}

fn portable() {
    let multiply_add = |a: [f32; 4], b: [f32; 4], c: [f32; 4]| {
        std::array::from_fn(|lane| a[lane] * b[lane] + c[lane])
    };
    chains!(|value: f32| [value; 4], multiply_add);
}

pub fn gflops(isa: Isa) -> f64 {
    assert!(isa.is_available());
    let run: unsafe fn() = match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => avx2,
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => avx512,
        #[cfg(target_arch = "aarch64")]
        Isa::Neon => neon,
        _ => portable,
    };
    let time = |_| {
        let start = Instant::now();
        // SAFETY: the CPU has the instruction set.
        unsafe { run() };
        start.elapsed().as_secs_f64()
    };
    (2 * CHAINS * STEPS * isa.lanes()) as f64
        / (0..300).map(time).fold(f64::INFINITY, f64::min)
        / 1e9
}
