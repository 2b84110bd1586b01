//! Products as dot products, for a right-hand side with dense columns that is used too few times to
//! be worth packing.

use super::tile::Lhs;
use crate::Isa;
use crate::epilogue::Target;
use crate::isa::with_simd;
use crate::simd::{Simd, Vector};

/// With at most this many rows, or columns, packing costs more than it saves.
pub(crate) const FEW: usize = 3;

/// Stores the products of the rows of `lhs` with those of `transposed`, and applies the whole
/// epilogue. Both are strided and equally deep, and every operand must be valid.
pub(crate) unsafe fn multiply_transposed(
    isa: Isa,
    [rows, columns]: [usize; 2],
    lhs: Lhs,
    transposed: Lhs,
    target: Target,
) {
    // SAFETY: the caller vouches for the operands, and `with_simd` for the CPU.
    unsafe {
        with_simd!(isa, S => S::run(#[inline(always)] move |s| {
            if rows <= columns {
                cross(s, [rows, columns], lhs, transposed, #[inline(always)] |row, column, sum| finish(&target, row, column, sum));
            } else {
                cross(s, [columns, rows], transposed, lhs, #[inline(always)] |column, row, sum| finish(&target, row, column, sum));
            }
        }));
        target.activate(crate::vector::activation(isa), rows, columns);
    }
}

#[inline(always)]
unsafe fn finish(target: &Target, row: usize, column: usize, sum: f32) {
    let s = crate::simd::Portable::<1>;
    // SAFETY: the caller vouches for the element.
    unsafe {
        target.at(row, 0).store_column(
            s,
            column,
            1,
            1,
            [s.splat(sum) + target.load_bias(s, column, 1)],
        )
    }
}

/// Calls `emit(i, j, dot)` for each row `i` of `few` and `j` of `many`, reading `many` once.
#[inline(always)]
unsafe fn cross<S: Simd>(
    s: S,
    [few_rows, many_rows]: [usize; 2],
    few: Lhs,
    many: Lhs,
    emit: impl Fn(usize, usize, f32),
) {
    const GROUP: usize = 4;
    for first in (0..many_rows).step_by(GROUP) {
        // A short last group repeats its last row.
        let group = [0, 1, 2, 3].map(|offset| {
            many.data.wrapping_add((first + offset).min(many_rows - 1) * many.stride)
        });
        for index in 0..few_rows {
            let shared = few.data.wrapping_add(index * few.stride);
            let mut sums = [s.zero(); GROUP];
            for at in (0..few.depth).step_by(S::LANES) {
                // SAFETY: the caller vouches for the rows, and each load ends by their depth.
                unsafe {
                    let x = s.load_up_to(shared.add(at), few.depth - at);
                    for (sum, row) in sums.iter_mut().zip(group) {
                        *sum = x.mul_add(s.load_up_to(row.add(at), few.depth - at), *sum);
                    }
                }
            }
            for (offset, sum) in sums.into_iter().enumerate() {
                if first + offset < many_rows {
                    emit(index, first + offset, s.sum(sum).first());
                }
            }
        }
    }
}
