//! Recognises `e / sum(e)` with `e = exp(x - max(x))` along rows. It can change the last bits.

use tenfold_kernels::vector::{BinaryOp, ReduceOp, UnaryOp};
use tenfold_tensor::DType;

use super::{Graph, NodeOp, ScalarOp};
use crate::view::{Axis, View};

impl Graph {
    /// Adds a softmax if `op` on these `f32` inputs completes one.
    pub(super) fn match_softmax(&mut self, op: ScalarOp, inputs: &[View]) -> Option<View> {
        let (ScalarOp::Binary(BinaryOp::Div), [exponentials, sums]) = (op, inputs) else {
            return None;
        };
        let summed = self
            .row_statistic(sums, ReduceOp::Sum)
            .filter(|summed| summed.same_walk(exponentials))?;
        let exp = self
            .whole(exponentials)
            .filter(|node| matches!(node.op, NodeOp::Map(ScalarOp::Unary(UnaryOp::Exp))))?;
        let [x, maxima] = self.binary_inputs(&exp.inputs[0], BinaryOp::Sub)?;
        let rows =
            self.row_statistic(maxima, ReduceOp::Max).filter(|rows| rows.same_walk(x))?.clone();
        if rows.dims().last() != summed.dims().last() {
            return None;
        }
        let dims = rows.dims();
        Some(self.add(NodeOp::Softmax, [rows], DType::F32, &dims))
    }

    /// If `view` repeats each row's reduction along that row: the rows.
    pub(super) fn row_statistic(&self, view: &View, op: ReduceOp) -> Option<&View> {
        let node = self.node(view);
        let rows = node
            .inputs
            .first()
            .filter(|_| matches!(node.op, NodeOp::ReduceRows(found) if found == op))?;
        self.spreads_rows(view)
            .filter(|&columns| Some(&columns) == rows.dims().last())
            .map(|_| rows)
    }

    /// If `view` repeats each element of its node several times in turn: how many times.
    pub fn spreads_rows(&self, view: &View) -> Option<usize> {
        let rows = self.node(view).len;
        let columns = view.len().checked_div(rows).filter(|&columns| columns > 1)?;
        let spread = View {
            node: view.node,
            offset: 0,
            axes: [Axis::new(rows, 1), Axis::new(columns, 0)].into_iter().collect(),
        };
        view.same_walk(&spread).then_some(columns)
    }
}
