//! The inner loop for AVX-512. The compiler's version hoists the additions, and spills them.

use std::arch::asm;
use std::arch::x86_64::__m512;

use crate::matmul::tile::Prefetch;

/// Adds `turns` × 16 terms, at least 16, to a tile of 4 or 5 rows of 64 sums. The operands must be
/// valid.
#[inline]
#[target_feature(enable = "avx512f")]
pub(super) unsafe fn add_terms<const ROWS: usize>(
    sums: &mut [[__m512; 4]; ROWS],
    rows: *const f32,
    panel: *const f32,
    turns: usize,
    prefetch: &mut Prefetch,
) {
    let mut last = sums[ROWS - 1];
    // SAFETY: the caller vouches for 16 values of each row and 1024 of the panel in each turn, and
    // every register that is written is declared.
    unsafe {
        asm!(
            // Registers 20 to 27 hold the panel's values, and 28 and 29 those of a row.
            ".macro tenfold_product sum, first, second",
            "vaddps zmm30, zmm28, zmm\\second",
            "vaddps zmm31, zmm29, zmm\\first",
            "vfmadd231ps zmm\\sum, zmm30, zmm31",
            ".endm",
            ".macro tenfold_pair at, a, b, c, d",
            "vbroadcastss zmm28, dword ptr [{rows} + \\at]",
            "vbroadcastss zmm29, dword ptr [{rows} + \\at + 4]",
            "tenfold_product \\a, 20, 24",
            "tenfold_product \\b, 21, 25",
            "tenfold_product \\c, 22, 26",
            "tenfold_product \\d, 23, 27",
            ".endm",
            ".macro tenfold_single at, a, b, c, d",
            "vbroadcastss zmm28, dword ptr [{rows} + \\at]",
            "vfmadd231ps zmm\\a, zmm28, zmm24",
            "vfmadd231ps zmm\\b, zmm28, zmm25",
            "vfmadd231ps zmm\\c, zmm28, zmm26",
            "vfmadd231ps zmm\\d, zmm28, zmm27",
            ".endm",
            ".macro tenfold_rows step, term",
            "\\step (4*\\term), 0, 1, 2, 3",
            "\\step (4*\\term+64), 4, 5, 6, 7",
            "\\step (4*\\term+128), 8, 9, 10, 11",
            "\\step (4*\\term+192), 12, 13, 14, 15",
            ".if {height} == 5",
            "\\step (4*\\term+256), 16, 17, 18, 19",
            ".endif",
            ".endm",
            ".macro tenfold_load term, a, b, c, d",
            "vmovups zmm\\a, [{panel} + 256*\\term]",
            "vmovups zmm\\b, [{panel} + 256*\\term + 64]",
            "vmovups zmm\\c, [{panel} + 256*\\term + 128]",
            "vmovups zmm\\d, [{panel} + 256*\\term + 192]",
            ".endm",
            ".macro tenfold_fetch",
            "prefetcht1 [{upcoming}]",
            "add {upcoming}, {step}",
            ".endm",
            ".p2align 6",
            "2:",
            ".irp group, 0, 4, 8, 12",
            "prefetcht0 [{rows} + 768 + 16*\\group]",
            "tenfold_load \\group, 20, 21, 22, 23",
            "tenfold_load (\\group+1), 24, 25, 26, 27",
            "tenfold_rows tenfold_pair, \\group",
            "tenfold_fetch",
            "tenfold_load (\\group+2), 24, 25, 26, 27",
            "tenfold_rows tenfold_single, (\\group+2)",
            "tenfold_load (\\group+3), 24, 25, 26, 27",
            "tenfold_rows tenfold_single, (\\group+3)",
            "tenfold_fetch",
            ".endr",
            "add {rows}, 64*{height}",
            "add {panel}, 4096",
            "dec {turns}",
            "jnz 2b",
            ".irp name, product, pair, single, rows, load, fetch",
            ".purgem tenfold_\\name",
            ".endr",
            height = const ROWS,
            rows = inout(reg) rows => _,
            panel = inout(reg) panel => _,
            turns = inout(reg) turns => _,
            upcoming = inout(reg) prefetch.address,
            step = in(reg) prefetch.step,
            inout("zmm0") sums[0][0], inout("zmm1") sums[0][1], inout("zmm2") sums[0][2], inout("zmm3") sums[0][3],
            inout("zmm4") sums[1][0], inout("zmm5") sums[1][1], inout("zmm6") sums[1][2], inout("zmm7") sums[1][3],
            inout("zmm8") sums[2][0], inout("zmm9") sums[2][1], inout("zmm10") sums[2][2], inout("zmm11") sums[2][3],
            inout("zmm12") sums[3][0], inout("zmm13") sums[3][1], inout("zmm14") sums[3][2], inout("zmm15") sums[3][3],
            inout("zmm16") last[0], inout("zmm17") last[1], inout("zmm18") last[2], inout("zmm19") last[3],
            out("zmm20") _, out("zmm21") _, out("zmm22") _, out("zmm23") _,
            out("zmm24") _, out("zmm25") _, out("zmm26") _, out("zmm27") _,
            out("zmm28") _, out("zmm29") _, out("zmm30") _, out("zmm31") _,
            options(nostack, readonly),
        );
    }
    if ROWS == 5 {
        sums[ROWS - 1] = last;
    }
}
