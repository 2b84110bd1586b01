//! Pooling, and reductions that do not run along rows.

use tenfold_ir::Result;
use tenfold_kernels::{Context, PoolGeometry, PoolOp, ReduceOp, pool2d, reduce};

use crate::graph::{Node, NodeId, Window};
use crate::plan::{Frame, Source, Step};

pub struct Pool {
    op: PoolOp,
    geometry: PoolGeometry,
    source: Source,
    target: NodeId,
}

impl Pool {
    pub fn new(node: &Node, target: NodeId, op: PoolOp, [down, across]: [Window; 2]) -> Pool {
        let dims = node.inputs[0].dims();
        let geometry = PoolGeometry {
            batch: dims[0],
            height: down.over(dims[1]),
            width: across.over(dims[2]),
            channels: dims[3],
        };
        Pool { op, geometry, source: (&node.inputs[0]).into(), target }
    }
}

impl Step for Pool {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let (operands, output) = frame.split_floats(self.target);
        pool2d(context, &self.geometry, self.op, operands.elements(self.source), output);
        Ok(())
    }

    fn describe(&self) -> String {
        format!("pool {:?}", self.geometry.input_shape())
    }
}

pub struct ReduceMiddle {
    op: ReduceOp,
    shape: [usize; 3],
    source: Source,
    target: NodeId,
}

impl ReduceMiddle {
    pub fn new(node: &Node, target: NodeId, op: ReduceOp) -> ReduceMiddle {
        let input = &node.inputs[0];
        ReduceMiddle {
            op,
            shape: std::array::from_fn(|axis| input.axes[axis].size),
            source: input.into(),
            target,
        }
    }
}

impl Step for ReduceMiddle {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let (operands, output) = frame.split_floats(self.target);
        reduce(context, self.op, self.shape, 1.0, operands.elements(self.source), output);
        Ok(())
    }

    fn describe(&self) -> String {
        format!("reduce {:?}", self.shape)
    }
}
