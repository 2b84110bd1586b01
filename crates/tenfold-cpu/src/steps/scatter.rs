//! Combines windows into a copy of a tensor, or into the tensor itself if nothing else needs it.

use bytemuck::{cast_slice, cast_slice_mut};
use tenfold_ir::Result;
use tenfold_kernels::Context;
use tenfold_tensor::DType;

use crate::graph::{self, Combination, Graph, NodeId};
use crate::plan::{Frame, Operands, Source, Step};
use crate::view::{Runs, locate};

/// Combines the bytes of some new elements into those of as many old ones.
type Combine = fn(&mut [u8], &[u8]);

pub struct Scatter {
    shape: graph::Scatter,
    operand: Source,
    indices: Source,
    updates: Source,
    wide_indices: bool,
    runs: Runs,
    combine: Combine,
    width: usize,
    target: NodeId,
}

impl Scatter {
    pub fn new(graph: &Graph, target: NodeId, shape: &graph::Scatter) -> Scatter {
        let node = &graph.nodes[target];
        Scatter {
            shape: shape.clone(),
            operand: (&node.inputs[0]).into(),
            indices: (&node.inputs[1]).into(),
            updates: (&node.inputs[2]).into(),
            wide_indices: graph.dtype(&node.inputs[1]) == DType::I64,
            runs: Runs::new(shape.window.clone()),
            combine: combiner(shape.combination, graph.dtype(&node.inputs[0])),
            width: node.width(),
            target,
        }
    }

    /// Calls `visit` with the first byte of each run in the target and in the updates.
    fn for_each_run(&self, operands: &Operands, mut visit: impl FnMut(usize, usize)) {
        let (starts, runs, run) = (&self.shape.starts, self.runs.count(), self.runs.length);
        let (wide, narrow): (&[i64], &[i32]) = match self.wide_indices {
            true => (operands.elements(self.indices), &[]),
            false => (&[], operands.elements(self.indices)),
        };
        let index = |at: usize| if self.wide_indices { wide[at] } else { narrow[at].into() };
        for window in 0..self.indices.extent / starts.len() {
            let moves = starts.iter().enumerate().map(|(component, start)| {
                let index = usize::try_from(index(window * starts.len() + component)).ok();
                index.filter(|&index| index <= start.limit).map(|index| index * start.stride)
            });
            let Some(moved) = moves.sum::<Option<usize>>() else { continue };
            let first = moved + locate(&self.shape.batch, window);
            for number in 0..runs {
                let from = self.updates.offset + (window * runs + number) * run;
                visit((first + self.runs.start(number)) * self.width, from * self.width);
            }
        }
    }
}

impl Step for Scatter {
    fn run(&self, _: &Context, frame: &mut Frame) -> Result<()> {
        let bytes = self.runs.length * self.width;
        if frame.is_borrowed(self.target) {
            let mut ranges = Vec::new();
            self.for_each_run(&frame.split(self.target).0, |to, _| ranges.push(to..to + bytes));
            frame.remember(self.target, ranges);
        }
        let is_in_place = frame.shares(self.operand.node, self.target);
        let (operands, target) = frame.split(self.target);
        if !is_in_place {
            let old = &operands.bytes(self.operand.node)[self.operand.offset * self.width..];
            target.copy_from_slice(&old[..target.len()]);
        }
        let updates = operands.bytes(self.updates.node);
        self.for_each_run(&operands, |to, from| {
            (self.combine)(&mut target[to..][..bytes], &updates[from..][..bytes]);
        });
        Ok(())
    }

    fn describe(&self) -> String {
        format!("scatter [{}, {}]", self.indices.extent / self.shape.starts.len(), self.runs.length)
    }
}

fn combiner(combination: Combination, dtype: DType) -> Combine {
    macro_rules! each {
        ($type:ty, |$x:ident, $y:ident| $formula:expr) => {
            |old, new| {
                for (slot, &$y) in
                    cast_slice_mut::<_, $type>(old).iter_mut().zip(cast_slice::<_, $type>(new))
                {
                    let $x = *slot;
                    *slot = $formula;
                }
            }
        };
    }
    macro_rules! floats {
        ($type:ty) => {
            match combination {
                Combination::Add => each!($type, |x, y| x + y),
                Combination::Subtract => each!($type, |x, y| x - y),
                Combination::Multiply => each!($type, |x, y| x * y),
                // NaN wins, and -0 is below 0.
                Combination::Minimum => each!($type, |x, y| {
                    if x.is_nan() || (!y.is_nan() && x.total_cmp(&y).is_le()) { x } else { y }
                }),
                _ => each!($type, |x, y| {
                    if x.is_nan() || (!y.is_nan() && x.total_cmp(&y).is_ge()) { x } else { y }
                }),
            }
        };
    }
    macro_rules! integers {
        ($type:ty) => {
            match combination {
                Combination::Add => each!($type, |x, y| x.wrapping_add(y)),
                Combination::Subtract => each!($type, |x, y| x.wrapping_sub(y)),
                Combination::Multiply => each!($type, |x, y| x.wrapping_mul(y)),
                Combination::Minimum => each!($type, |x, y| x.min(y)),
                _ => each!($type, |x, y| x.max(y)),
            }
        };
    }
    match dtype {
        _ if combination == Combination::Replace => <[u8]>::copy_from_slice,
        DType::F32 => floats!(f32),
        DType::F64 => floats!(f64),
        DType::I32 => integers!(i32),
        _ => integers!(i64),
    }
}
