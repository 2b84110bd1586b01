//! Whole recurrent cells and layers as single ops.

mod blocks;
mod cudnn;
mod cudnn_parameters;

pub use blocks::*;
pub use cudnn::*;
pub use cudnn_parameters::*;

use super::prelude::*;

family![
    LSTMBlockCell,
    BlockLSTM,
    BlockLSTMV2,
    GRUBlockCell,
    CudnnRNN,
    CudnnRNNV2,
    CudnnRNNV3,
    CudnnRNNParamsSize,
    CudnnRNNCanonicalToParams,
    CudnnRNNCanonicalToParamsV2,
    CudnnRNNParamsToCanonical,
    CudnnRNNParamsToCanonicalV2,
];

/// Cuts the last axis into `N` equal parts.
pub(super) fn gates<const N: usize>(all: Expr) -> [Expr; N] {
    let units = all.dim(-1) / N;
    std::array::from_fn(|gate| all.slice_axis(-1, gate * units..(gate + 1) * units))
}

/// The matrix at `time` of a sequence of them.
pub(super) fn moment<'b>(sequence: Expr<'b>, time: Expr<'b>) -> Expr<'b> {
    let zero = time.scalar_like(0);
    sequence.dynamic_slice(&[time, zero, zero], [1, sequence.dim(1), sequence.dim(2)]).squeeze(0)
}

/// A sequence of matrices with `matrix` at `time`.
pub(super) fn with_moment<'b>(sequence: Expr<'b>, time: Expr<'b>, matrix: Expr<'b>) -> Expr<'b> {
    let zero = time.scalar_like(0);
    sequence.dynamic_update_slice(matrix.expand_dims(0), &[time, zero, zero])
}

gradients! { |op, g|
    BlockLSTM | BlockLSTMV2() => {
        // As in TensorFlow, only the states pass gradients back, and not the gates.
        let name = if op.name == "BlockLSTM" { "BlockLSTMGrad" } else { "BlockLSTMGradV2" };
        ((), op.like_with(name, &[&op.x[..], &op.y, &[op.g(1), op.g(6)]].concat(), |new| new))
    };
}
