//! Picks a value or its index from each row, as argmax does.

use bytemuck::Pod;
use tenfold_ir::Result;
use tenfold_kernels::Context;
use tenfold_tensor::DType;

use crate::graph::{Graph, NodeId, Selection};
use crate::plan::{Frame, Step};
use crate::view::{View, locate};

pub struct Select {
    selection: Selection,
    /// The values, the indices, and the first of each.
    inputs: Vec<View>,
    wide_indices: bool,
    target: NodeId,
}

impl Select {
    pub fn new(graph: &Graph, target: NodeId, selection: Selection) -> Select {
        let inputs = graph.nodes[target].inputs.to_vec();
        Select { selection, wide_indices: graph.dtype(&inputs[1]) == DType::I64, inputs, target }
    }

    fn pick<I: Pod + Ord>(&self, frame: &mut Frame) {
        let (operands, target) = frame.split(self.target);
        let [values, first_value] =
            [0, 2].map(|at| operands.elements::<f32>((&self.inputs[at]).into()));
        let [indices, first_index] =
            [1, 3].map(|at| operands.elements::<I>((&self.inputs[at]).into()));
        let [(along, rows), (index_along, index_rows)] =
            [0, 1].map(|at| self.inputs[at].axes.split_last().expect("the reduced axis"));
        let width = if self.selection.wants_index { size_of::<I>() } else { size_of::<f32>() };
        for (row, slot) in target.chunks_exact_mut(width).enumerate() {
            let (values, indices) =
                (&values[locate(rows, row)..], &indices[locate(index_rows, row)..]);
            let (mut value, mut index) = (first_value[0], first_index[0]);
            for column in 0..along.size {
                let (new_value, new_index) =
                    (values[column * along.stride], indices[column * index_along.stride]);
                let value_order = match value.partial_cmp(&new_value) {
                    Some(order) => (order as isize + 1) as usize,
                    None => 2 + usize::from(value.is_nan()) + 2 * usize::from(new_value.is_nan()),
                };
                let takes = self.selection.takes[value_order]
                    [(index.cmp(&new_index) as isize + 1) as usize];
                // Rare in a long row, so a branch keeps the elements independent of each other.
                if takes != [false; 2] {
                    std::hint::black_box(());
                    value = if takes[0] { new_value } else { value };
                    index = if takes[1] { new_index } else { index };
                }
            }
            slot.copy_from_slice(if self.selection.wants_index {
                bytemuck::bytes_of(&index)
            } else {
                bytemuck::bytes_of(&value)
            });
        }
    }
}

impl Step for Select {
    fn run(&self, _: &Context, frame: &mut Frame) -> Result<()> {
        if self.wide_indices {
            self.pick::<i64>(frame)
        } else {
            self.pick::<i32>(frame)
        }
        Ok(())
    }

    fn describe(&self) -> String {
        format!("select {:?}", self.inputs[0].dims())
    }
}
