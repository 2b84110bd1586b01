//! The inner loop for AVX2. It needs all 16 registers, and the compiler's version spills sums.

use std::arch::asm;
use std::arch::x86_64::__m256;

use crate::matmul::tile::Prefetch;

/// Adds `turns` × 8 terms, at least 8, to a tile of 4 × 16 sums. The operands must be valid.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) unsafe fn add_terms(
    sums: &mut [__m256; 8],
    rows: *const f32,
    panel: *const f32,
    turns: usize,
    prefetch: &mut Prefetch,
) {
    // SAFETY: the caller vouches for 32 values of the rows and 128 of the panel in each turn, and
    // every register that is written is declared.
    unsafe {
        asm!(
            // Registers 10 to 13 hold the panel's values, and 14 and 15 those of a row.
            ".macro tenfold_pair at, first, second",
            "vbroadcastss ymm14, dword ptr [{rows} + \\at]",
            "vaddps ymm8, ymm14, ymm12",
            "vaddps ymm14, ymm14, ymm13",
            "vbroadcastss ymm15, dword ptr [{rows} + \\at + 4]",
            "vaddps ymm9, ymm15, ymm10",
            "vaddps ymm15, ymm15, ymm11",
            "vfmadd231ps \\first, ymm9, ymm8",
            "vfmadd231ps \\second, ymm15, ymm14",
            ".endm",
            ".macro tenfold_single at, first, second",
            "vbroadcastss ymm14, dword ptr [{rows} + \\at]",
            "vfmadd231ps \\first, ymm14, ymm12",
            "vfmadd231ps \\second, ymm14, ymm13",
            ".endm",
            ".macro tenfold_rows step, term",
            "\\step (4*\\term), ymm0, ymm1",
            "\\step (4*\\term+32), ymm2, ymm3",
            "\\step (4*\\term+64), ymm4, ymm5",
            "\\step (4*\\term+96), ymm6, ymm7",
            ".endm",
            ".macro tenfold_load term, first, second",
            "vmovups \\first, [{panel} + 64*\\term]",
            "vmovups \\second, [{panel} + 64*\\term + 32]",
            ".endm",
            ".p2align 6",
            "2:",
            ".irp group, 0, 4",
            "prefetcht0 [{rows} + 1024 + 16*\\group]",
            "tenfold_load \\group, ymm10, ymm11",
            "tenfold_load (\\group+1), ymm12, ymm13",
            "tenfold_rows tenfold_pair, \\group",
            "tenfold_load (\\group+2), ymm12, ymm13",
            "tenfold_rows tenfold_single, (\\group+2)",
            "tenfold_load (\\group+3), ymm12, ymm13",
            "tenfold_rows tenfold_single, (\\group+3)",
            ".endr",
            "prefetcht1 [{upcoming}]",
            "add {upcoming}, {step}",
            "add {rows}, 128",
            "add {panel}, 512",
            "dec {turns}",
            "jnz 2b",
            ".purgem tenfold_pair",
            ".purgem tenfold_single",
            ".purgem tenfold_rows",
            ".purgem tenfold_load",
            rows = inout(reg) rows => _,
            panel = inout(reg) panel => _,
            turns = inout(reg) turns => _,
            upcoming = inout(reg) prefetch.address,
            step = in(reg) prefetch.step,
            inout("ymm0") sums[0], inout("ymm1") sums[1], inout("ymm2") sums[2], inout("ymm3") sums[3],
            inout("ymm4") sums[4], inout("ymm5") sums[5], inout("ymm6") sums[6], inout("ymm7") sums[7],
            out("ymm8") _, out("ymm9") _, out("ymm10") _, out("ymm11") _,
            out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _,
            options(nostack, readonly),
        );
    }
}
