//! Primitives for fused loops. Each does in one pass what a quantized op takes many to spell.

mod plane;
mod quantize;
mod rescale;

pub use plane::Plane;
pub use quantize::Quantize;
pub use rescale::{Factor, Rescale};

use std::mem::MaybeUninit;

use crate::arithmetic::Bounds;
use crate::simd::{MOST_BYTES, Simd};
use crate::{Kernels, Kind};

/// The inner loops take multiples of so many elements.
const WHOLE: usize = MOST_BYTES;
/// Short rows are joined into runs of up to so many.
const JOINED: usize = 1024;

/// A function of the elements at one position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Elementwise {
    Rescale(Rescale),
    Plane(Plane),
    Quantize(Quantize),
}

/// Rows of elements. Strides count elements, and the result may be where an operand of its width is.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
    /// A function of one operand is given it twice.
    pub operands: [(*const u8, usize); 2],
    pub result: (*mut u8, usize),
}

impl Elementwise {
    /// # Safety
    ///
    /// The tile's rows must be readable and writable, with the types that this was made for.
    pub unsafe fn run(&self, kernels: &Kernels, tile: &Tile) {
        let (Tile { rows, columns, operands, result }, (from, to)) = (*tile, self.widths());
        let together = match result.1 == columns {
            true if operands.iter().all(|operand| operand.1 == columns) => rows,
            true if columns < JOINED / 4 => JOINED / columns.max(1),
            _ => 1,
        };
        let mut joined = [MaybeUninit::<[u32; JOINED]>::uninit(); 2];
        for first in (0..rows).step_by(together.max(1)) {
            let count = together.min(rows - first);
            // SAFETY: the caller vouches for the rows, and as many as are joined fit.
            unsafe {
                let sources = [0, 1].map(|side| {
                    let ((start, stride), width) = (operands[side], from[side]);
                    let start = start.add(first * stride * width);
                    if count == 1 || stride == columns {
                        return start;
                    }
                    let (target, bytes) = (joined[side].as_mut_ptr().cast::<u8>(), columns * width);
                    for row in 0..count {
                        start
                            .add(row * stride * width)
                            .copy_to_nonoverlapping(target.add(row * bytes), bytes);
                    }
                    target.cast_const()
                });
                self.run_dense(
                    kernels,
                    sources,
                    count * columns,
                    result.0.add(first * result.1 * to),
                );
            }
        }
    }

    unsafe fn run_dense(
        &self,
        kernels: &Kernels,
        sources: [*const u8; 2],
        count: usize,
        target: *mut u8,
    ) {
        let ((from, to), whole, rest) = (self.widths(), count - count % WHOLE, count % WHOLE);
        // SAFETY: the kernels are this CPU's, and the caller vouches for the elements.
        unsafe {
            (kernels.elementwise)(self, sources, whole, target);
            if rest > 0 {
                let mut padded = [[0_u32; WHOLE]; 3];
                let [a, b, results] =
                    padded.each_mut().map(|words| words.as_mut_ptr().cast::<u8>());
                sources[0].add(whole * from[0]).copy_to_nonoverlapping(a, rest * from[0]);
                sources[1].add(whole * from[1]).copy_to_nonoverlapping(b, rest * from[1]);
                (kernels.elementwise)(self, [a, b], WHOLE, results);
                results.copy_to_nonoverlapping(target.add(whole * to), rest * to);
            }
        }
    }

    /// Of the operands and of the result, in bytes.
    fn widths(&self) -> ([usize; 2], usize) {
        match self {
            Elementwise::Rescale(rescale) => (rescale.kinds().map(Kind::width), rescale.to.width()),
            Elementwise::Plane(_) => ([1; 2], 1),
            Elementwise::Quantize(quantize) => ([4; 2], quantize.to.width()),
        }
    }
}

/// Computes a multiple of [`WHOLE`] elements.
pub(crate) unsafe fn run<S: Simd>(
    op: &Elementwise,
    operands: [*const u8; 2],
    count: usize,
    target: *mut u8,
) {
    // SAFETY: the caller vouches for the instruction set and the elements.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| match *op {
                Elementwise::Rescale(op) => op.row(s, operands, count, target),
                Elementwise::Plane(op) => op.row(s, operands, count, target),
                Elementwise::Quantize(op) => op.row(operands, count, target),
            },
        )
    }
}

/// Reads a vector of elements of at most 32 bits.
#[inline(always)]
unsafe fn load<S: Simd>(s: S, kind: Kind, row: *const u8, index: usize) -> S::V {
    // SAFETY: the caller vouches for the elements.
    unsafe {
        match kind {
            Kind::I8 => s.load_8(row.add(index)),
            Kind::U8 => s.and(s.load_8(row.add(index)), s.splat(0xff)),
            Kind::I16 => s.load_16(row.add(2 * index)),
            Kind::I32 | Kind::I64 => s.load(row.add(4 * index)),
        }
    }
}

/// Writes two vectors of elements of at most 32 bits.
#[inline(always)]
unsafe fn store<S: Simd>(
    s: S,
    kind: Kind,
    row: *mut u8,
    index: usize,
    x: [S::V; 2],
    bounds: Bounds,
) {
    // SAFETY: the caller vouches for the room.
    unsafe {
        match kind {
            Kind::I8 | Kind::U8 => s.store_bytes(row.add(index), x, bounds),
            Kind::I16 => {
                s.store_16(row.add(2 * index), s.bounded(x[0], bounds));
                s.store_16(row.add(2 * (index + S::LANES)), s.bounded(x[1], bounds));
            }
            Kind::I32 | Kind::I64 => {
                s.store(row.add(4 * index), s.bounded(x[0], bounds));
                s.store(row.add(4 * (index + S::LANES)), s.bounded(x[1], bounds));
            }
        }
    }
}
