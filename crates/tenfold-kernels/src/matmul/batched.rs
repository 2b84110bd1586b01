//! Batches of products in which neither side is constant.

use std::ops::Range;

use super::block::{Rhs, for_each_block};
use super::dot::{FEW, multiply_transposed};
use super::pack::Packing;
use super::tile::{Kernels, Lhs, TILE_ROWS};
use super::{MatrixView, multiply_rows, product_nanos};
use crate::bounds::{check_output, check_view};
use crate::epilogue::Target;
use crate::scratch::Scratch;
use crate::threads::Shared;
use crate::{Context, Epilogue, Isa};

/// Elements of the right-hand side that are packed at a time.
const PACKED_ELEMENTS: usize = 256 << 10;

/// One axis of a batch, with each operand's stride along it. A stride of 0 broadcasts an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchAxis {
    pub size: usize,
    pub a_stride: usize,
    pub b_stride: usize,
    pub output_stride: usize,
}

/// Stores `epilogue(a × b)` for each index of `batch`, which may have no axes.
///
/// `a`, `b` and `output` describe the first product; the epilogue's operands serve every product.
/// Panics if the sizes disagree, an operand is too short, or outputs overlap.
pub fn batch_matmul(
    context: &Context,
    batch: &[BatchAxis],
    a: MatrixView,
    b: MatrixView,
    epilogue: &Epilogue,
    output: &mut [f32],
    output_stride: usize,
) {
    assert_eq!(a.columns, b.rows, "the depths of the two sides differ");
    let shape = [a.rows, b.columns];
    let axes = |stride: fn(&BatchAxis) -> usize, matrix: [(usize, usize); 2]| {
        batch.iter().map(move |axis| (axis.size, stride(axis))).chain(matrix)
    };
    check_view("left-hand side", a.data.len(), axes(|axis| axis.a_stride, a.axes()));
    check_view("right-hand side", b.data.len(), axes(|axis| axis.b_stride, b.axes()));
    check_output(
        output.len(),
        axes(|axis| axis.output_stride, [(a.rows, output_stride), (b.columns, 1)]),
    );
    if shape.contains(&0) || batch.iter().any(|axis| axis.size == 0) {
        return;
    }
    let (isa, kernels) = (context.isa(), Kernels::tuned(context));
    let target = Shared::new(Target::checked(output, output_stride, shape, epilogue));
    let run = |mut index: usize, rows: Range<usize>, columns: Range<usize>| {
        let (mut a, mut b, mut target) = (a, b, target.get());
        for axis in batch.iter().rev() {
            let position = index % axis.size;
            index /= axis.size;
            // With no depth, the inputs may be empty.
            a.data = a.data.get(position * axis.a_stride..).unwrap_or_default();
            b.data = b.data.get(position * axis.b_stride..).unwrap_or_default();
            target.data = target.data.wrapping_add(position * axis.output_stride);
        }
        // SAFETY: the operands are checked for the whole batch, and the blocks are disjoint.
        unsafe { multiply_block(isa, &kernels, a, b, rows, columns, target) };
    };
    let count: usize = batch.iter().map(|axis| axis.size).product();
    let nanos = product_nanos(isa, shape, a.columns, epilogue.activation) + 30;
    let threads = context.threads();
    if count.is_multiple_of(threads) || count >= 4 * threads || context.task_count(nanos) == 1 {
        context.parallel_ranges(count, nanos.saturating_mul(count), &|indices, _| {
            indices.for_each(|index| run(index, 0..a.rows, 0..b.columns));
        });
    } else {
        for index in 0..count {
            for_each_block(
                context,
                &kernels,
                shape,
                context.task_count(nanos),
                &|rows, columns| run(index, rows, columns),
            );
        }
    }
}

/// One block of a product of checked views, on this thread.
unsafe fn multiply_block(
    isa: Isa,
    kernels: &Kernels,
    a: MatrixView,
    b: MatrixView,
    rows: Range<usize>,
    mut columns: Range<usize>,
    target: Target,
) {
    let depth = a.columns;
    let column_at = |column: usize| b.data.as_ptr().wrapping_add(column * b.column_stride);
    // SAFETY: the caller vouches for the operands, and each call covers a part of the block.
    unsafe {
        if a.column_stride == 1
            && b.row_stride == 1
            && a.rows.min(b.columns) <= FEW
            && depth >= kernels.lanes
        {
            let lhs = Lhs::strided(a.data.as_ptr(), a.row_stride, depth).skip_rows(rows.start);
            let transposed = Lhs::strided(column_at(columns.start), b.column_stride, depth);
            let target = target.at(rows.start, columns.start);
            return multiply_transposed(isa, [rows.len(), columns.len()], lhs, transposed, target);
        }
        // Whole vectors of dense rows are read where they lie, if that is once, or all fit in L1.
        let whole = columns.len() - columns.len() % kernels.lanes;
        if b.column_stride == 1
            && whole > 0
            && (rows.len() <= TILE_ROWS || depth * b.row_stride <= 4 << 10)
        {
            let rhs = Rhs::in_place(kernels, column_at(columns.start), b.row_stride, whole);
            multiply_rows(isa, kernels, a, None, rows.clone(), rhs, target.at(0, columns.start));
            columns.start += whole;
        }
        let step = (PACKED_ELEMENTS / depth.max(1)).max(1).next_multiple_of(kernels.panel);
        for first in columns.clone().step_by(step) {
            let width = step.min(columns.end - first);
            let (_scratch, [packed]) = Scratch::regions([depth * kernels.padded(width)]);
            let packing = Packing::plain(
                column_at(first),
                [depth, width],
                [b.row_stride, b.column_stride],
                packed,
            );
            packing.run(isa, 0..depth, 0..width);
            let rhs = Rhs::packed(kernels, packed, depth, width);
            multiply_rows(isa, kernels, a, None, rows.clone(), rhs, target.at(0, first));
        }
    }
}
