//! Primitives for fused loops. Each does in one pass what a quantized op takes many to spell.

mod plane;
mod rescale;

pub use plane::Plane;
pub use rescale::{Factor, Rescale};

use crate::arithmetic::Bounds;
use crate::simd::Simd;
use crate::{Kernels, Kind, Narrowing};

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
    #[inline]
    pub unsafe fn run(&self, kernels: &Kernels, tile: &Tile) {
        // SAFETY: the kernels are this CPU's, and the caller vouches for the tile.
        unsafe { (kernels.elementwise)(self, tile) }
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

pub(crate) unsafe fn run<S: Simd>(op: &Elementwise, tile: &Tile) {
    let (op, Tile { rows, columns, operands: [a, b], result }) = (*op, *tile);
    let (from, to) = op.widths();
    let is_dense = [a.1, b.1, result.1] == [columns; 3];
    let (rows, columns) = if is_dense { (1, rows * columns) } else { (rows, columns) };
    // SAFETY: the caller vouches for the instruction set and the tile.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for row in 0..rows {
                    let operands = [a.0.add(row * a.1 * from[0]), b.0.add(row * b.1 * from[1])];
                    let target = result.0.add(row * result.1 * to);
                    match op {
                        Elementwise::Rescale(op) => op.row(s, operands, columns, target),
                        Elementwise::Plane(op) => op.row(s, operands, columns, target),
                        Elementwise::Quantize(op) => op.row(s, operands[0].cast(), columns, target),
                    }
                }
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

/// Moves an `f32` away from zero by `half`, cuts off its fraction, and narrows it. NaN counts as 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantize {
    half: f32,
    to: Kind,
    bounds: Bounds,
}

impl Quantize {
    /// Gives `None` unless the result has at most 16 bits, and its zero point not many more.
    pub fn new(half: f32, narrowing: Narrowing) -> Option<Quantize> {
        let is_exact = narrowing.kind.width() <= 2 && narrowing.zero.unsigned_abs() < 1 << 20;
        Some(Quantize {
            half,
            to: narrowing.kind,
            bounds: narrowing.bounds().filter(|_| is_exact)?,
        })
    }

    #[inline(always)]
    fn steps(self, x: f32) -> i32 {
        let (low, high) = (self.bounds.low as f32, self.bounds.high as f32);
        let moved = x + if x < 0.0 { -self.half } else { self.half };
        let number = if moved.is_nan() { 0.0 } else { moved };
        let raised = if number > low { number } else { low };
        // SAFETY: the number is within bounds that fit 32 bits.
        unsafe { if raised < high { raised } else { high }.to_int_unchecked() }
    }

    #[inline(always)]
    unsafe fn row<S: Simd>(self, _: S, source: *const f32, count: usize, target: *mut u8) {
        // SAFETY: the caller vouches for both rows.
        unsafe {
            self.to.write(
                target,
                count,
                #[inline(always)]
                |index| (self.steps(source.add(index).read()) + self.bounds.zero).into(),
            );
        }
    }
}
