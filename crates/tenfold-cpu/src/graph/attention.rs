//! Recognises `softmax(scale * (Q × Kᵀ) * factor + bias) × V`, however the scaling and masking
//! between the two products is spelled. It can change the last bits.

use tenfold_kernels::vector::{BinaryOp, ReduceOp};
use tenfold_tensor::DType;

use super::{Attention, Graph, NodeOp, ProductKind, ScalarOp};
use crate::view::{Axes, Axis, View};

/// The most elementwise ops between the two products that are looked through.
const LONGEST_CHAIN: usize = 6;

/// One op between the first product and the softmax. Its views have the scores' shape.
enum Adjustment {
    Scale(f64),
    Multiply(View),
    Add(View),
    Subtract(View),
    /// Keeps the scores where `mask` is `keep`, and puts `other` elsewhere.
    Mask {
        mask: View,
        keep: bool,
        other: View,
    },
}

/// The adjustments so far, as `scale * scores * factor + bias`.
struct Affine {
    scale: f64,
    factor: Option<View>,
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
        let ([queries, transposed_keys], adjustments) =
            self.scores(&softmax.inputs[0], &dims, LONGEST_CHAIN)?;
        let start = Affine { scale: 1.0, factor: None, bias: None };
        let affine = adjustments
            .into_iter()
            .try_fold(start, |affine, next| self.adjust(affine, next, &dims))?;
        let scale = Some(affine.scale as f32).filter(|scale| scale.is_normal() && *scale > 0.0)?;

        let keys = four_axes(&transposed_keys).transpose(&[0, 1, 3, 2]);
        let heads =
            [four_axes(&queries), keys, four_axes(values)].map(|view| self.make_rows_dense(&view));
        let inputs =
            heads.into_iter().chain(affine.factor.iter().chain(&affine.bias).map(four_axes));
        let output = four_axes(&values.with_axes(output.clone()));
        let dims = output.dims();
        let attention =
            Attention { scale, has_factor: affine.factor.is_some(), output: output.axes };
        Some(self.add(NodeOp::Attention(attention), inputs, DType::F32, &dims))
    }

    /// The two sides of the product that `view` comes from, and what is done to it on the way.
    fn scores(
        &self,
        view: &View,
        dims: &[usize],
        depth: usize,
    ) -> Option<([View; 2], Vec<Adjustment>)> {
        let node = self.whole(view)?;
        let op = match &node.op {
            NodeOp::Product(product) => {
                let ProductKind::MatMul { output } = &product.kind else { return None };
                let output = view.with_axes(output.clone());
                let is_plain = !product.packed && output.is_dense() && output.dims()[..] == *dims;
                return is_plain
                    .then(|| ([node.inputs[0].clone(), node.inputs[1].clone()], Vec::new()));
            }
            NodeOp::Map(op) => *op,
            _ => return None,
        };
        // The softmax takes off each row's maximum itself.
        if let Some([scores, maxima]) = self.binary_inputs(view, BinaryOp::Sub)
            && let Some(rows) = self.row_statistic(maxima, ReduceOp::Max)
        {
            let is_own = depth == LONGEST_CHAIN
                && rows.same_walk(scores)
                && rows.dims().last() == dims.last();
            return is_own.then(|| self.scores(scores, dims, depth - 1))?;
        }
        let operand = |at: usize| node.inputs[at].reshape(dims);
        (0..node.inputs.len()).find_map(|side| {
            let adjustment = match (op, side) {
                (ScalarOp::Binary(BinaryOp::Add), _) => Adjustment::Add(operand(1 - side)?),
                (ScalarOp::Binary(BinaryOp::Sub), 0) => Adjustment::Subtract(operand(1)?),
                (ScalarOp::Binary(BinaryOp::Div), 0) => {
                    Adjustment::Scale(1.0 / self.uniform(&node.inputs[1])?)
                }
                (ScalarOp::Binary(BinaryOp::Mul), _) => {
                    match self.uniform(&node.inputs[1 - side]) {
                        Some(factor) => Adjustment::Scale(factor),
                        None => Adjustment::Multiply(operand(1 - side)?),
                    }
                }
                (ScalarOp::Select, 1 | 2) => Adjustment::Mask {
                    mask: operand(0)?,
                    keep: side == 1,
                    other: operand(3 - side)?,
                },
                _ => return None,
            };
            let (sides, mut adjustments) =
                self.scores(&node.inputs[side], dims, depth.checked_sub(1)?)?;
            adjustments.push(adjustment);
            Some((sides, adjustments))
        })
    }

    fn adjust(
        &mut self,
        Affine { scale, factor, bias }: Affine,
        next: Adjustment,
        dims: &[usize],
    ) -> Option<Affine> {
        let [zero, one] = [0.0, 1.0].map(|value| self.splat(DType::F32, dims, value));
        let mut apply = |op, operands: &[View]| self.map(op, operands, DType::F32);
        let (multiply, add) = (ScalarOp::Binary(BinaryOp::Mul), ScalarOp::Binary(BinaryOp::Add));
        Some(match (next, factor, bias) {
            (Adjustment::Scale(more), factor, None) => {
                Affine { scale: scale * more, factor, bias: None }
            }
            (Adjustment::Multiply(factor), None, None) => {
                Affine { scale, factor: Some(factor), bias: None }
            }
            (Adjustment::Multiply(more), Some(factor), None) => {
                Affine { scale, factor: apply(multiply, &[factor, more]), bias: None }
            }
            (Adjustment::Scale(_) | Adjustment::Multiply(_), _, Some(_)) => return None,
            (Adjustment::Add(bias), factor, None) => Affine { scale, factor, bias: Some(bias) },
            (Adjustment::Add(more), factor, Some(bias)) => {
                Affine { scale, factor, bias: Some(apply(add, &[bias, more])?) }
            }
            // Taking it from the bias first could cancel a mask before that has swamped the score.
            (Adjustment::Subtract(_), _, Some(_)) => return None,
            (Adjustment::Subtract(less), factor, None) => Affine {
                scale,
                factor,
                bias: Some(apply(ScalarOp::Binary(BinaryOp::Sub), &[zero, less])?),
            },
            (Adjustment::Mask { mask, keep, other }, factor, bias) => {
                let mut choose = |kept, dropped| {
                    let [on_true, on_false] = if keep { [kept, dropped] } else { [dropped, kept] };
                    apply(ScalarOp::Select, &[mask.clone(), on_true, on_false])
                };
                let factor = choose(factor.unwrap_or(one), zero.clone())?;
                Affine {
                    scale,
                    factor: Some(factor),
                    bias: Some(choose(bias.unwrap_or(zero), other)?),
                }
            }
        })
    }
}

/// Puts axes of size 1 in front of a view of rank 4 or less.
fn four_axes(view: &View) -> View {
    view.with_axes(
        std::iter::repeat_n(Axis::new(1, 0), 4 - view.rank()).chain(view.axes.iter().copied()),
    )
}
