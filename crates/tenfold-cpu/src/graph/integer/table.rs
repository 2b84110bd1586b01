//! Lookups in constant tables. Arithmetic between a lookup and the bytes that it came from, as in
//! `x * logistic(x)`, is worked out for every byte and becomes one table.

use std::sync::Arc;

use tenfold_integer::{Centred, Elementwise, Kind, Table};
use tenfold_kernels::vector::BinaryOp;
use tenfold_tensor::DType;

use super::{IntegerOp, kind_of};
use crate::graph::{Graph, Node, NodeOp, ScalarOp};
use crate::view::View;

/// A table is copied, so a large one is left to an ordinary gather.
const MOST_ENTRIES: usize = 1 << 16;
/// How far back a function of bytes is followed.
const DEEPEST: usize = 6;

/// What a function of bytes has been found to read.
#[derive(Default)]
struct Reading {
    bytes: Option<View>,
    has_lookup: bool,
}

impl Graph {
    /// The elements of the vector `entries` at `indices`, which are clamped, if it is a constant.
    pub fn lookup(&mut self, entries: &View, indices: &View) -> Option<View> {
        let NodeOp::Constant(tensor) = self.whole(entries)?.op.clone() else { return None };
        let (dtype, width) = (tensor.dtype(), tensor.dtype().width());
        (tensor.len() <= MOST_ENTRIES && matches!(width, 1 | 2 | 4)).then_some(())?;
        let plain = || (indices.clone(), Centred { kind: Kind::I32, zero: 0 });
        let is_plain = self.dtype(indices) == DType::I32;
        let (indices, form) = self.stored(indices).or_else(|| is_plain.then(plain))?;
        Some(self.looked_up(Table::new(tensor.bytes(), width, form), &indices, dtype))
    }

    fn looked_up(&mut self, table: Table, indices: &View, dtype: DType) -> View {
        let order = indices.memory_order();
        let indices = self.make_dense(&indices.transpose(&order));
        let (op, dims) = (IntegerOp::Lookup(Arc::new(table)), indices.dims());
        self.add(NodeOp::Integer(Box::new(op)), [indices], dtype, &dims).untranspose(&order)
    }

    /// `result` as one lookup, if it is bytes that follow from one tensor of bytes through another.
    pub(super) fn tabulated(&mut self, result: &View) -> Option<View> {
        let (dtype, mut reading) = (self.dtype(result), Reading::default());
        let node = self.whole(result).filter(|node| node.width() == 1)?;
        let entries = self.values_of(node, &mut reading, DEEPEST)?;
        let bytes = reading.bytes.filter(|_| reading.has_lookup)?;
        let kind = kind_of(self.dtype(&bytes))?;
        let entries: Vec<u8> = entries.into_iter().map(|entry| entry as u8).collect();
        let table = Table::new(&entries, 1, Centred { kind, zero: kind.range()[0] as i32 });
        Some(self.looked_up(table, &bytes, dtype))
    }

    /// What `view` is for each byte, from the least to the greatest.
    fn values(&self, view: &View, reading: &mut Reading, depth: usize) -> Option<Vec<i64>> {
        if let Some(value) = self.integer(view) {
            return Some(vec![value; 256]);
        }
        let kind = kind_of(self.dtype(view))?;
        let follows = |node: &&Node| kind.width() > 1 || self.byte_table(node).is_some();
        match self.recent(view).filter(|_| self.is_whole(view)).filter(follows) {
            Some(node) => self.values_of(node, reading, depth.checked_sub(1)?),
            None => {
                let is_source =
                    kind.width() == 1 && reading.bytes.get_or_insert(view.clone()).same_walk(view);
                is_source.then(|| (kind.range()[0]..=kind.range()[1]).collect())
            }
        }
    }

    fn byte_table<'a>(&self, node: &'a Node) -> Option<&'a Table> {
        let NodeOp::Integer(op) = &node.op else { return None };
        let IntegerOp::Lookup(table) = &**op else { return None };
        (node.width() == 1 && self.node(&node.inputs[0]).width() == 1).then_some(table)
    }

    fn values_of(&self, node: &Node, reading: &mut Reading, depth: usize) -> Option<Vec<i64>> {
        let table = self.byte_table(node);
        let apply: &dyn Fn(i64, i64) -> i64 = match (&node.op, table) {
            (_, Some(table)) => &|x, _| table.entry(x)[0].into(),
            (NodeOp::Map(ScalarOp::Convert), _) => &|x, _| x,
            (NodeOp::Map(ScalarOp::Binary(BinaryOp::Add)), _) => &i64::wrapping_add,
            (NodeOp::Map(ScalarOp::Binary(BinaryOp::Sub)), _) => &i64::wrapping_sub,
            (NodeOp::Map(ScalarOp::Binary(BinaryOp::Mul)), _) => &i64::wrapping_mul,
            (NodeOp::Map(ScalarOp::Integer(Elementwise::Rescale(by))), _) => &|x, y| by.apply(x, y),
            (NodeOp::Map(ScalarOp::Integer(Elementwise::Plane(plane))), _) => {
                &|a, b| plane.apply(a, b)
            }
            _ => return None,
        };
        reading.has_lookup |= table.is_some();
        let kind = kind_of(node.dtype?)?;
        let operands = node.inputs.iter().map(|input| self.values(input, reading, depth));
        let operands: Vec<Vec<i64>> = operands.collect::<Option<_>>()?;
        let pairs = operands.first()?.iter().zip(operands.last()?);
        Some(pairs.map(|(&a, &b)| kind.wrap(apply(a, b))).collect())
    }
}
