//! Finds the indices of the largest elements of each row.

use tenfold_ir::Result;
use tenfold_kernels::Context;

use crate::graph::{Node, NodeId};
use crate::plan::{Frame, Source, Step};

/// How many elements are held against the threshold at once, which the compiler does in vectors.
const BLOCK: usize = 32;

pub struct TopK {
    source: Source,
    length: usize,
    k: usize,
    target: NodeId,
}

impl TopK {
    pub fn new(node: &Node, target: NodeId, k: usize) -> TopK {
        let rows = &node.inputs[0];
        TopK { source: rows.into(), length: rows.axes[1].size, k, target }
    }

    /// Leaves the best `k` in `best`, each as its rank and index.
    fn choose(&self, row: &[i32], best: &mut Vec<(i32, u32)>) {
        let keep_best = |best: &mut Vec<(i32, u32)>| {
            let (_, &mut (worst, _), _) = best.select_nth_unstable(self.k - 1);
            best.truncate(self.k);
            worst
        };
        best.clear();
        best.extend(row[..self.k].iter().map(|&bits| rank(bits)).zip(0..));
        // An equal element comes later, and so loses.
        let mut threshold = keep_best(best);
        for (block, start) in row[self.k..].chunks(BLOCK).zip((self.k as u32..).step_by(BLOCK)) {
            if block.iter().fold(false, |any, &bits| any | (rank(bits) < threshold)) {
                let ranked = block.iter().map(|&bits| rank(bits)).zip(start..);
                best.extend(ranked.filter(|&(rank, _)| rank < threshold));
                if best.len() >= 2 * self.k {
                    threshold = keep_best(best);
                }
            }
        }
        keep_best(best);
        best.sort_unstable();
    }
}

/// The lower, the larger the `f32` with these bits is in the total order.
fn rank(bits: i32) -> i32 {
    !(bits ^ ((bits >> 31) & i32::MAX))
}

impl Step for TopK {
    fn run(&self, _: &Context, frame: &mut Frame) -> Result<()> {
        let (operands, target) = frame.split(self.target);
        let rows = operands.elements::<i32>(self.source).chunks_exact(self.length);
        let mut best = Vec::with_capacity((2 * self.k + BLOCK).min(self.length));
        for (row, indices) in rows.zip(bytemuck::cast_slice_mut(target).chunks_exact_mut(self.k)) {
            self.choose(row, &mut best);
            indices.iter_mut().zip(&best).for_each(|(slot, &(_, index))| *slot = index);
        }
        Ok(())
    }

    fn describe(&self) -> String {
        format!("top {} of [{}, {}]", self.k, self.source.extent / self.length, self.length)
    }
}
