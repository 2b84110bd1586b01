//! Attention.

use tenfold_ir::Result;
use tenfold_kernels::{AttentionBias, AttentionShape, Context, HeadView, attention};

use crate::graph::{self, Node, NodeId};
use crate::plan::{Frame, Source, Step};
use crate::view::Axes;

pub struct Attention {
    shape: AttentionShape,
    /// Queries, keys and values.
    heads: [(Source, [usize; 3]); 3],
    factor: Option<(Source, [usize; 4])>,
    bias: Option<(Source, [usize; 4])>,
    scale: f32,
    target: NodeId,
    target_strides: [usize; 3],
}

fn strides<const N: usize>(axes: &Axes) -> [usize; N] {
    std::array::from_fn(|axis| axes[axis].stride)
}

impl Attention {
    pub fn new(node: &Node, target: NodeId, op: &graph::Attention) -> Attention {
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
        let mut rest = node.inputs[3..].iter().map(|view| (view.into(), strides(&view.axes)));
        let (factor, bias) = (op.has_factor.then(|| rest.next()).flatten(), rest.next());
        Attention {
            shape,
            heads,
            factor,
            bias,
            scale: op.scale,
            target,
            target_strides: strides(&op.output),
        }
    }
}

impl Step for Attention {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let (operands, output) = frame.split_floats(self.target);
        let [query, key, value] = self
            .heads
            .map(|(source, strides)| HeadView { data: operands.elements(source), strides });
        let [factor, bias] = [self.factor, self.bias].map(|part| {
            part.map(|(source, strides)| AttentionBias { data: operands.elements(source), strides })
        });
        let operands = tenfold_kernels::Attention {
            shape: self.shape,
            query,
            key,
            value,
            scale: self.scale,
            factor,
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
