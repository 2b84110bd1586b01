//! What one core can reach at best: its rate of multiply-adds, and of reading memory.

use std::hint::black_box;
use std::time::Instant;

use crate::{AlignedBuffer, Context, Epilogue, Isa, MatrixView, PackedMatrix, matmul};

const CHAINS: usize = 12;
const STEPS: usize = 50_000;

macro_rules! chains {
    ($splat:expr, $multiply_add:expr) => {{
        // Each sum is hidden by itself, or the whole array would be kept in memory.
        let (mut sums, factor) = ([$splat(0.0); CHAINS].map(black_box), black_box($splat(0.5)));
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = $multiply_add(*sum, factor, factor);
            }
        }
        let _ = sums.map(black_box);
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

/// Billions of floating-point operations in a second, with no access to memory.
pub fn peak_gflops(isa: Isa) -> f64 {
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
    // SAFETY: the CPU has the instruction set.
    (2 * CHAINS * STEPS * isa.lanes()) as f64 / least_nanos(300, || unsafe { run() })
}

/// Billions of bytes in a second, for a product that reads far more than the caches hold.
pub fn memory_gb_per_s(isa: Isa) -> f64 {
    let shape @ [_, depth, columns] = [1, 4096, 16384];
    (depth * columns * size_of::<f32>()) as f64 / product_nanos(isa, shape, 5)
}

/// Billions of floating-point operations in a second, in a large matrix product.
pub fn product_gflops(isa: Isa) -> f64 {
    let shape = [768; 3];
    2.0 * shape.iter().product::<usize>() as f64 / product_nanos(isa, shape, 20)
}

fn product_nanos(isa: Isa, [rows, depth, columns]: [usize; 3], runs: usize) -> f64 {
    let context = Context::new(isa, crate::ThreadPool::new(1).into());
    let values = Vec::from_iter((0..(rows * depth).max(columns)).map(|at| (at % 97) as f32 / 97.0));
    let same_rows = MatrixView { row_stride: 0, ..MatrixView::row_major(&values, depth, columns) };
    let weights = PackedMatrix::pack(&context, same_rows, None, &|_| {});
    let (left, plain) = (MatrixView::row_major(&values, rows, depth), Epilogue::default());
    let mut output = AlignedBuffer::zeroed(rows * columns);
    least_nanos(runs, || matmul(&context, left, &weights, &plain, &mut output, columns))
}

fn least_nanos(runs: usize, mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_nanos() as f64
    };
    (0..runs).map(time).fold(f64::INFINITY, f64::min)
}
