//! Attention.

use tenfold_ir::Result;
use tenfold_kernels::{AttentionBias, AttentionShape, Context, HeadView, attention};

use crate::graph::{Node, NodeId};
use crate::plan::{Frame, Source, Step};
use crate::view::Axes;

pub struct Attention {
    shape: AttentionShape,
    /// Queries, keys and values.
    heads: [(Source, [usize; 3]); 3],
    bias: Option<(Source, [usize; 4])>,
    scale: f32,
    target: NodeId,
    target_strides: [usize; 3],
}

fn strides<const N: usize>(axes: &Axes) -> [usize; N] {
    std::array::from_fn(|axis| axes[axis].stride)
}

impl Attention {
    pub fn new(node: &Node, target: NodeId, scale: f32, output: &Axes) -> Attention {
        let (queries, values) = (node.inputs[0].dims(), node.inputs[2].dims());
        let shape = AttentionShape {
            batch: queries[0],
            heads: queries[1],
            queries: queries[2],
            keys: values[2],
            depth: queries[3],
            value_depth: values[3],
        };
        let heads =
            std::array::from_fn(|at| ((&node.inputs[at]).into(), strides(&node.inputs[at].axes)));
        let bias = node.inputs.get(3).map(|bias| (bias.into(), strides(&bias.axes)));
        Attention { shape, heads, bias, scale, target, target_strides: strides(output) }
    }
}

impl Step for Attention {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let (operands, output) = frame.split_floats(self.target);
        let [query, key, value] = self
            .heads
            .map(|(source, strides)| HeadView { data: operands.elements(source), strides });
        let bias = self
            .bias
            .map(|(source, strides)| AttentionBias { data: operands.elements(source), strides });
        let operands = tenfold_kernels::Attention {
            shape: self.shape,
            query,
            key,
            value,
            scale: self.scale,
            bias,
        };
        attention(context, &operands, output, self.target_strides);
        Ok(())
    }

    fn describe(&self) -> String {
        let AttentionShape { batch, heads, queries, keys, depth, .. } = self.shape;
        format!("attention {:?}", [batch * heads, queries, keys, depth])
    }

    fn flops(&self) -> usize {
        let AttentionShape { batch, heads, queries, keys, depth, value_depth } = self.shape;
        2 * batch * heads * queries * keys * (depth + value_depth)
    }
}
