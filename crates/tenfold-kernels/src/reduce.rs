//! Reductions over the middle axis of `[outer, count, inner]`.

use crate::bounds::check_dense;
use crate::isa::with_simd;
use crate::scratch::Scratch;
use crate::simd::{Simd, Twice};
use crate::threads::{Shared, part};
use crate::vector::reduce_rows;
use crate::vector::reduction::{Max, Min, Reducer, Sum};
use crate::{Context, ReduceOp};

/// Elements in one piece of a long reduction.
const PIECE_ELEMENTS: usize = 16 << 10;
/// Rows in one piece, at least. So few are read as streams, and add up accurately.
const PIECE_ROWS: usize = 64;
/// Columns in one unit of parallel work.
const CHUNK: usize = 256;

/// Reduces a dense `[outer, count, inner]` input to `[outer, inner]`, and multiplies by `scale`.
///
/// A long axis is reduced as a tree of pieces, so sums are accurate, and the same on any number of
/// threads. Panics if a length disagrees with `shape`.
pub fn reduce(
    context: &Context,
    op: ReduceOp,
    shape: [usize; 3],
    scale: f32,
    input: &[f32],
    output: &mut [f32],
) {
    let [outer, count, inner] = shape;
    check_dense("input", input.len(), shape);
    check_dense("output", output.len(), [outer, inner]);
    if output.is_empty() {
        return;
    }
    let piece_rows = if inner == 1 {
        PIECE_ELEMENTS
    } else {
        (PIECE_ELEMENTS / inner).clamp(PIECE_ROWS, 4 * PIECE_ROWS)
    };
    let pieces = count.div_ceil(piece_rows);
    if pieces <= 1 {
        return reduce_pieces(context, op, shape, 1, scale, input, output);
    }
    let (_scratch, [partial]) = Scratch::regions([outer * pieces * inner]);
    // SAFETY: the region has that length.
    let partial = unsafe { std::slice::from_raw_parts_mut(partial, outer * pieces * inner) };
    reduce_pieces(context, op, shape, pieces, 1.0, input, partial);
    reduce(context, op, [outer, pieces, inner], scale, partial, output);
}

/// Reduces `[outer, count, inner]` to `[outer, pieces, inner]`, which `output` holds.
fn reduce_pieces(
    context: &Context,
    op: ReduceOp,
    shape: [usize; 3],
    pieces: usize,
    scale: f32,
    input: &[f32],
    output: &mut [f32],
) {
    let ([outer, count, inner], isa) = (shape, context.isa());
    let (rows_kernel, grid_kernel) = (reduce_rows(isa, op), grid_kernel(isa, op));
    let (chunks, nanos) = (inner.div_ceil(CHUNK), input.len() / 8 + output.len());
    let output = Shared::new(output.as_mut_ptr());
    // SAFETY: the lengths are checked, and units have disjoint results.
    context.parallel_ranges(outer * pieces * chunks, nanos, &|units, _| unsafe {
        if inner == 1 && pieces == 1 {
            let results = output.get().add(units.start);
            rows_kernel(
                units.len(),
                count,
                input.as_ptr().add(units.start * count),
                count,
                results,
                1,
            );
            return (0..units.len()).for_each(|row| *results.add(row) *= scale);
        }
        for (piece, column) in units.map(|unit| (unit / chunks, unit % chunks * CHUNK)) {
            let rows = part(count, pieces, piece % pieces);
            let source =
                input.as_ptr().wrapping_add((piece / pieces * count + rows.start) * inner + column);
            let result = output.get().add(piece * inner + column);
            if inner == 1 {
                rows_kernel(1, rows.len(), source, 0, result, 0);
            } else {
                let channels = CHUNK.min(inner - column);
                grid_kernel(
                    &Grid { source, axes: [(1, 0), (rows.len(), inner)], channels, scale },
                    result,
                );
            }
        }
    });
}

fn grid_kernel(isa: crate::Isa, op: ReduceOp) -> unsafe fn(&Grid, *mut f32) {
    unsafe fn kernel<S: Simd, R: Reducer>(grid: &Grid, result: *mut f32) {
        // SAFETY: the caller vouches for the CPU, the grid and the result.
        unsafe {
            S::run(
                #[inline(always)]
                move |s| grid.reduce::<S, R>(s, result),
            )
        }
    }
    with_simd!(isa, S => match op {
        ReduceOp::Sum => kernel::<S, Sum> as unsafe fn(&Grid, *mut f32),
        ReduceOp::Max => kernel::<S, Max>,
        ReduceOp::Min => kernel::<S, Min>,
    })
}

/// Runs of `channels` values on a grid of two `(size, stride)` axes, to be reduced to one run.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub source: *const f32,
    pub axes: [(usize, usize); 2],
    pub channels: usize,
    pub scale: f32,
}

impl Grid {
    /// The grid and `channels` results must be valid.
    #[inline(always)]
    pub unsafe fn reduce<S: Simd, R: Reducer>(self, s: S, result: *mut f32) {
        let mut done = 0;
        // SAFETY: each access ends by `channels`.
        unsafe {
            while done + 4 * S::LANES <= self.channels {
                self.reduce_lanes::<_, R>(Twice(Twice(s)), done, 4 * S::LANES, result);
                done += 4 * S::LANES;
            }
            while done < self.channels {
                self.reduce_lanes::<_, R>(s, done, self.channels - done, result);
                done += S::LANES;
            }
        }
    }

    #[inline(always)]
    unsafe fn reduce_lanes<S: Simd, R: Reducer>(
        self,
        s: S,
        first: usize,
        count: usize,
        result: *mut f32,
    ) {
        let [(rows, row_stride), (columns, column_stride)] = self.axes;
        let mut total = s.splat(R::IDENTITY);
        // SAFETY: the caller vouches for these lanes of every run.
        unsafe {
            for row in 0..rows {
                for column in 0..columns {
                    let source = self.source.add(row * row_stride + column * column_stride + first);
                    total = R::combine(s, total, s.load_up_to(source, count));
                }
            }
            s.store_up_to(result.add(first), count, total * s.splat(self.scale));
        }
    }
}
