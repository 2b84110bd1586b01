//! The gradients of filters and of maxima over windows.

use tenfold_ir::Result;
use tenfold_kernels::{Context, filter_gradient, max_pool_gradient};

use crate::graph::{Backward, Node, NodeId};
use crate::plan::{Frame, Source, Step};

pub struct Gradient {
    op: Backward,
    /// The image, and the gradient of what was made of it.
    sources: [Source; 2],
    target: NodeId,
}

impl Gradient {
    pub fn new(node: &Node, target: NodeId, op: Backward) -> Gradient {
        Gradient { op, sources: [0, 1].map(|side| (&node.inputs[side]).into()), target }
    }
}

impl Step for Gradient {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let (operands, output) = frame.split_floats(self.target);
        let [image, gradient] = self.sources.map(|source| operands.elements(source));
        match &self.op {
            Backward::Filter(geometry) => {
                filter_gradient(context, geometry, image, gradient, output)
            }
            Backward::MaxPool(geometry) => {
                max_pool_gradient(context, geometry, image, gradient, output)
            }
        }
        Ok(())
    }

    fn describe(&self) -> String {
        match &self.op {
            Backward::Filter(geometry) => format!("filter gradient {:?}", geometry.filter_shape()),
            Backward::MaxPool(geometry) => format!("pool gradient {:?}", geometry.input_shape()),
        }
    }

    fn flops(&self) -> usize {
        let Backward::Filter(geometry) = &self.op else { return 0 };
        2 * geometry.filter_shape().iter().chain(&geometry.output_shape()[..3]).product::<usize>()
    }
}
