//! Recognises `softmax(scale * (Q × Kᵀ) + bias) × V`. It can change the last bits.

use tenfold_kernels::vector::BinaryOp;
use tenfold_tensor::DType;

use super::{Graph, NodeOp, ProductKind};
use crate::view::{Axes, Axis, View};

/// The most elementwise ops between the two products that are looked through.
const LONGEST_CHAIN: usize = 6;

/// The input of a softmax, taken apart.
struct Scores {
    queries: View,
    transposed_keys: View,
    scale: f64,
    bias: Option<View>,
}

impl Graph {
    /// Adds an attention if `weights × values` completes one. Both have at most two batch axes,
    /// and `output` says how the result is stored.
    pub(super) fn match_attention(
        &mut self,
        weights: &View,
        values: &View,
        output: &Axes,
    ) -> Option<View> {
        let softmax = self.whole(weights).filter(|node| matches!(node.op, NodeOp::Softmax))?;
        let dims = weights.dims();
        if dims.len() > 4 || softmax.inputs[0].dims().last() != dims.last() {
            return None;
        }
        let scores = self.scores(&softmax.inputs[0], &dims, LONGEST_CHAIN)?;
        let scale = Some(scores.scale as f32).filter(|scale| scale.is_normal() && *scale > 0.0)?;
        let keys = four_axes(&scores.transposed_keys).transpose(&[0, 1, 3, 2]);
        let operands = [four_axes(&scores.queries), keys, four_axes(values)]
            .map(|view| self.make_rows_dense(&view));
        let inputs = operands.into_iter().chain(scores.bias.as_ref().map(four_axes));
        let output = four_axes(&values.with_axes(output.clone()));
        let dims = output.dims();
        Some(self.add(NodeOp::Attention { scale, output: output.axes }, inputs, DType::F32, &dims))
    }

    fn scores(&self, view: &View, dims: &[usize], depth: usize) -> Option<Scores> {
        let node = self.whole(view)?;
        if let NodeOp::Product(product) = &node.op {
            let ProductKind::MatMul { output } = &product.kind else { return None };
            let output = view.with_axes(output.clone());
            let is_plain = !product.packed && output.is_dense() && output.dims()[..] == *dims;
            let (queries, transposed_keys) = (node.inputs[0].clone(), node.inputs[1].clone());
            return is_plain.then_some(Scores { queries, transposed_keys, scale: 1.0, bias: None });
        }
        let depth = depth.checked_sub(1)?;
        let unbiased =
            |view: &View| self.scores(view, dims, depth).filter(|scores| scores.bias.is_none());
        let scaled = |view: &View, factor: f64| {
            unbiased(view).map(|scores| Scores { scale: scores.scale * factor, ..scores })
        };
        let biased = |view: &View, bias: &View| {
            Some(Scores { bias: Some(bias.reshape(dims)?), ..unbiased(view)? })
        };
        if let Some([a, b]) = self.binary_inputs(view, BinaryOp::Mul) {
            return self
                .uniform(b)
                .and_then(|factor| scaled(a, factor))
                .or_else(|| scaled(b, self.uniform(a)?));
        }
        if let Some([a, b]) = self.binary_inputs(view, BinaryOp::Div) {
            return scaled(a, 1.0 / self.uniform(b)?);
        }
        let [a, b] = self.binary_inputs(view, BinaryOp::Add)?;
        biased(a, b).or_else(|| biased(b, a))
    }
}

/// Puts axes of size 1 in front of a view of rank 4 or less.
fn four_axes(view: &View) -> View {
    view.with_axes(
        std::iter::repeat_n(Axis::new(1, 0), 4 - view.rank()).chain(view.axes.iter().copied()),
    )
}
