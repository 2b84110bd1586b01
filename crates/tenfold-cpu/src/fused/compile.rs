//! Turns a loop of the graph into a register program.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tenfold_kernels::vector::{self, Operands, UnaryOp};
use tenfold_tensor::{DType, Dims};

use super::Primitive;
use super::program::{Instruction, Program, Register, Slot, Stream};
use crate::graph::{Graph, NodeId, NodeOp, ScalarOp};
use crate::optimize::{Loop, Member};
use crate::view::{Axis, View};

/// Elements in a tile: a few of them fit in L1, and a call costs little beside one.
const TILE: usize = 1536;
/// Registers start on cache lines, which hold this many `f32`.
const LINE: usize = 16;

/// A tile that an instruction can read.
#[derive(Clone, Copy)]
struct Tile {
    slot: Slot,
    width: usize,
    /// The distance between columns: 1 as primitives want it, or 0 for one value in each row.
    across: usize,
}

/// Registers of one class have the same size and row stride, so they can be reused in place.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Class {
    width: usize,
    per_row: bool,
}

struct Compiler<'a> {
    graph: &'a Graph,
    dims: Dims,
    program: Program,
    /// Each member's tile, and how many reads of it are still to come.
    values: FxHashMap<NodeId, (Tile, usize)>,
    classes: Vec<Class>,
    free: Vec<usize>,
}

impl Program {
    pub fn compile(graph: &Graph, source: &Loop) -> Program {
        let dims = source.dims();
        let [ref planes @ .., rows, columns] = dims[..] else {
            unreachable!("a loop has two axes or more")
        };
        let tile_columns = if source.row.is_some() || columns <= 2 * TILE { columns } else { TILE };
        let tile_rows = if tile_columns < columns { 1 } else { (TILE / columns).clamp(1, rows) };
        let program = Program {
            shape: [planes.iter().product(), rows, columns],
            tile: [tile_rows, tile_columns],
            streams: Vec::new(),
            registers: Vec::new(),
            scratch_len: 0,
            instructions: Vec::new(),
            nanos: 0,
        };
        let mut compiler = Compiler {
            graph,
            dims,
            program,
            values: FxHashMap::default(),
            classes: vec![],
            free: vec![],
        };
        for &member in source.members.iter().rev() {
            let inputs = source.members.iter().flat_map(|reader| &graph.nodes[reader.node].inputs);
            compiler.member(member, inputs.filter(|input| input.node == member.node).count());
        }
        compiler.program
    }
}

impl Compiler<'_> {
    fn member(&mut self, member: Member, reads: usize) {
        let (graph, isa) = (self.graph, self.graph.isa);
        let node = &graph.nodes[member.node];
        let (from, to) = (
            graph.dtype(&node.inputs[node.inputs.len() - 1]),
            node.dtype.expect("loops compute numbers"),
        );
        let per_row = member.per_row && matches!(node.op, NodeOp::Map(_));
        let mut tiles: SmallVec<[Tile; 3]> =
            node.inputs.iter().map(|input| self.input(input, per_row)).collect();

        // A vector primitive can take one operand as a single value for each row.
        let mut scalar = None;
        let primitive = match node.op {
            NodeOp::Map(ScalarOp::Binary(op)) if from == DType::F32 => {
                scalar = tiles.iter().rposition(|&tile| self.is_scalar(tile, per_row));
                let forms = [Operands::ScalarVector, Operands::VectorScalar];
                Some(Primitive::Binary(vector::binary(
                    isa,
                    op,
                    scalar.map_or(Operands::VectorVector, |side| forms[side]),
                )))
            }
            NodeOp::Map(op) => Primitive::find(isa, op, from, to),
            NodeOp::ReduceRows(op) => Primitive::reduction(isa, op, to),
            _ => Some(Primitive::Unary(vector::softmax(isa))),
        };
        let mut spent: SmallVec<[Slot; 3]> = SmallVec::new();
        for (side, tile) in tiles.iter_mut().enumerate() {
            if tile.across != 1 && !per_row && scalar != Some(side) {
                *tile = self.load(*tile);
                spent.push(tile.slot);
            }
        }
        for input in &node.inputs {
            if let Some((tile, reads_left)) = self.values.get_mut(&input.node) {
                *reads_left -= 1;
                spent.extend((*reads_left == 0).then_some(tile.slot));
            }
        }
        // Freed first, so that the result can take the place of an operand of its own class.
        self.free.extend(
            spent.into_iter().filter_map(|slot| {
                if let Slot::Register(index) = slot { Some(index) } else { None }
            }),
        );

        let width = to.width();
        let slot = match member.stored {
            true => self.stream(&View::dense(member.node, &[node.len]), member.per_row, true).slot,
            false => self.register(Class { width, per_row: member.per_row }),
        };
        self.values.insert(
            member.node,
            (Tile { slot, width, across: usize::from(!member.per_row) }, reads),
        );
        let primitive = primitive.expect("the graph has only nodes with primitives");
        let operands = tiles.iter().map(|tile| tile.slot).collect();
        self.program.instructions.push(Instruction { primitive, operands, result: slot, per_row });
        self.program.nanos += node.inputs[0].len() * picos_per_element(&node.op, from) / 1000;
    }

    /// On values for each row, only one that all rows share is worth the scalar form.
    fn is_scalar(&self, tile: Tile, per_row: bool) -> bool {
        match tile.slot {
            Slot::Stream(index) if per_row => self.program.streams[index].down == 0,
            _ => !per_row && tile.across == 0,
        }
    }

    fn input(&mut self, view: &View, per_row: bool) -> Tile {
        match self.values.get(&view.node) {
            Some(&(tile, _)) => tile,
            None => self.stream(view, per_row, false),
        }
    }

    fn stream(&mut self, view: &View, per_row: bool, written: bool) -> Tile {
        let row = per_row.then(|| Axis::new(self.program.shape[2], 0));
        let walk = view.with_axes(view.axes.iter().copied().chain(row));
        let walk = walk.reshape(&self.dims).expect("the loop's axes refine those of its inputs");
        let [ref outer @ .., down, across] = walk.axes[..] else {
            unreachable!("a loop has two axes or more")
        };
        let width = self.graph.dtype(view).width();
        let span = view.offset..view.offset + view.extent();
        let stream = Stream {
            node: view.node,
            written,
            width,
            span,
            outer: outer.into(),
            down: down.stride,
            across: across.stride,
        };
        self.program.streams.push(stream);
        // Memory is slower than a register.
        self.program.nanos += view.extent().min(view.len()) * width / 32;
        let across = if across.size == 1 { 1 } else { across.stride };
        Tile { slot: Slot::Stream(self.program.streams.len() - 1), width, across }
    }

    /// Copies a strided or repeated tile into a register.
    fn load(&mut self, tile: Tile) -> Tile {
        let slot = self.register(Class { width: tile.width, per_row: false });
        let primitive = Primitive::load(tile.width, tile.across);
        self.program.instructions.push(Instruction {
            primitive,
            operands: smallvec![tile.slot],
            result: slot,
            per_row: false,
        });
        self.program.nanos += self.program.shape.iter().product::<usize>() / 4;
        Tile { slot, width: tile.width, across: 1 }
    }

    fn register(&mut self, class: Class) -> Slot {
        if let Some(position) = self.free.iter().rposition(|&index| self.classes[index] == class) {
            return Slot::Register(self.free.remove(position));
        }
        let [rows, columns] = self.program.tile;
        let row_stride = if class.per_row { 1 } else { columns };
        self.program.registers.push(Register { offset: self.program.scratch_len, row_stride });
        self.program.scratch_len +=
            (rows * row_stride * class.width).div_ceil(size_of::<f32>()).next_multiple_of(LINE);
        self.classes.push(class);
        Slot::Register(self.classes.len() - 1)
    }
}

/// A rough cost, for deciding how many threads a loop is worth.
fn picos_per_element(op: &NodeOp, dtype: DType) -> usize {
    match op {
        NodeOp::Map(ScalarOp::Libm(_)) => 8000,
        NodeOp::Map(ScalarOp::Unary(UnaryOp::Neg | UnaryOp::Abs)) => 50,
        NodeOp::Map(ScalarOp::Unary(_) | ScalarOp::Activation(_)) | NodeOp::Softmax => 500,
        _ if dtype == DType::F32 => 50,
        _ => 200,
    }
}
