//! Runs a fused loop.

use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;
use tenfold_ir::Result;
use tenfold_kernels::{AlignedBuffer, Context, FlushSubnormals};

use super::Primitive;
use crate::graph::NodeId;
use crate::plan::{Frame, Step};
use crate::view::{Axes, locate};

/// Memory that a loop reads or writes.
#[derive(Debug)]
pub struct Stream {
    pub node: NodeId,
    pub written: bool,
    /// Of one element, in bytes.
    pub width: usize,
    /// The elements of the node that the loop touches.
    pub span: Range<usize>,
    /// The strides of the loop's axes: the outer ones, then a tile's rows and columns.
    pub outer: Axes,
    pub down: usize,
    pub across: usize,
}

/// Where in the thread's scratch memory a tile lies.
#[derive(Debug, Clone, Copy)]
pub struct Register {
    /// In units of `f32`.
    pub offset: usize,
    pub row_stride: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Stream(usize),
    Register(usize),
}

#[derive(Debug)]
pub struct Instruction {
    pub primitive: Primitive,
    pub operands: SmallVec<[Slot; 3]>,
    pub result: Slot,
    /// Whether it works on one value for each row.
    pub per_row: bool,
}

/// A loop over `[planes, rows, columns]`, cut into tiles.
///
/// Whoever makes one guarantees that each instruction's slots hold tiles of the types and shapes
/// that its primitive takes, that a stream's strides stay within its span, and that no two tiles
/// write one element.
#[derive(Debug)]
pub struct Program {
    pub(super) shape: [usize; 3],
    pub(super) tile: [usize; 2],
    pub(super) streams: Vec<Stream>,
    pub(super) registers: Vec<Register>,
    pub(super) scratch_len: usize,
    pub(super) instructions: Vec<Instruction>,
    /// About how long one thread takes.
    pub(super) nanos: usize,
}

/// The first element of each stream.
struct Origins(SmallVec<[*mut u8; 16]>);

// SAFETY: the threads of one loop share these to read, and to write disjoint tiles.
unsafe impl Sync for Origins {}

thread_local! {
    static SCRATCH: Cell<Option<AlignedBuffer>> = const { Cell::new(None) };
}

impl Step for Program {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let origin = |stream: &Stream| {
            let bytes = stream.span.start * stream.width..stream.span.end * stream.width;
            frame.pointer(stream.node, bytes, stream.written)
        };
        let origins = Origins(self.streams.iter().map(origin).collect());
        let [planes, rows, columns] = self.shape;
        let tiles = planes * rows.div_ceil(self.tile[0]) * columns.div_ceil(self.tile[1]);
        let _flush = FlushSubnormals::enable();
        if context.task_count(self.nanos) == 1 {
            self.run_tiles(&origins, 0..tiles);
        } else {
            context.parallel_ranges(tiles, self.nanos, &|tiles, _| self.run_tiles(&origins, tiles));
        }
        Ok(())
    }

    fn describe(&self) -> String {
        format!("loop {:?}, {} ops", self.shape, self.instructions.len())
    }
}

impl Program {
    /// The nodes that the loop touches, and whether it writes each.
    pub fn accesses(&self) -> impl Iterator<Item = (NodeId, bool)> {
        self.streams.iter().map(|stream| (stream.node, stream.written))
    }

    fn run_tiles(&self, origins: &Origins, tiles: Range<usize>) {
        let fitting = SCRATCH.take().filter(|scratch| scratch.len() >= self.scratch_len);
        let mut scratch = fitting.unwrap_or_else(|| AlignedBuffer::zeroed(self.scratch_len));
        let registers = scratch.as_mut_ptr();
        let ([_, rows, columns], [tile_rows, tile_columns]) = (self.shape, self.tile);
        let (down, across) = (rows.div_ceil(tile_rows), columns.div_ceil(tile_columns));
        let mut corners = origins.0.clone();
        for tile in tiles {
            let (plane, row, column) = (
                tile / across / down,
                tile / across % down * tile_rows,
                tile % across * tile_columns,
            );
            for ((corner, origin), stream) in corners.iter_mut().zip(&origins.0).zip(&self.streams)
            {
                let element =
                    locate(&stream.outer, plane) + row * stream.down + column * stream.across;
                *corner = origin.wrapping_add(element * stream.width);
            }
            let find = |slot: Slot| match slot {
                Slot::Stream(index) => (corners[index].cast(), self.streams[index].down),
                Slot::Register(index) => (
                    registers.wrapping_add(self.registers[index].offset),
                    self.registers[index].row_stride,
                ),
            };
            let size = [tile_rows.min(rows - row), tile_columns.min(columns - column)];
            for instruction in &self.instructions {
                // SAFETY: the frame has checked each stream's span, the scratch memory holds every
                // register, and the program's maker vouches for the rest.
                unsafe { instruction.run(size, find) };
            }
        }
        SCRATCH.set(Some(scratch));
    }
}

impl Instruction {
    /// `find` must give a pointer and a row stride that are valid for a tile of this size.
    #[inline(always)]
    unsafe fn run(&self, [rows, columns]: [usize; 2], find: impl Fn(Slot) -> (*mut f32, usize)) {
        let columns = if self.per_row { 1 } else { columns };
        let operand = |index: usize| {
            let (pointer, stride) = find(self.operands[index]);
            (pointer.cast_const(), stride)
        };
        let ((a, from), (result, to)) = (operand(0), find(self.result));
        // SAFETY: the caller vouches for the tiles.
        unsafe {
            match self.primitive {
                Primitive::Unary(f) => f(rows, columns, a, from, result, to),
                Primitive::Activation(f, activation) => {
                    f(activation, rows, columns, a, from, result, to)
                }
                Primitive::Load(f, across) => f(rows, columns, a, [from, across], result, to),
                Primitive::Integer(kernels, ref op) => {
                    let (b, right) = operand(self.operands.len() - 1);
                    let (operands, result) =
                        ([(a.cast(), from), (b.cast(), right)], (result.cast(), to));
                    op.run(kernels, &tenfold_integer::Tile { rows, columns, operands, result });
                }
                Primitive::Select(f) => f(rows, columns, [0, 1, 2].map(operand), result, to),
                Primitive::Binary(f) => {
                    let (b, right) = operand(1);
                    f(rows, columns, a, from, b, right, result, to);
                }
            }
        }
    }
}
