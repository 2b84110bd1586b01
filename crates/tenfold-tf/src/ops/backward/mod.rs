//! The ops that TensorFlow's gradients are written in. Each takes the gradient of another op's
//! result, and gives that of its operands.

mod convolution;
mod elementwise;
mod gradients;
mod images;
mod layout;
mod linalg;
mod normalization;
mod pooling;
mod quantization;
mod recurrent;
mod rows;
mod sparse;
mod windows;

pub use convolution::*;
pub use elementwise::*;
pub(crate) use gradients::GRADIENTS;
pub use images::*;
pub use layout::*;
pub use linalg::*;
pub use normalization::*;
pub use pooling::*;
pub use quantization::*;
pub use recurrent::*;
pub use sparse::*;
pub use windows::*;

use tenfold_hlo::attributes::ScatterDimensions;

use super::prelude::*;

family![
    AvgPool3DGrad,
    AvgPoolGrad,
    BatchCholeskyGrad,
    BatchNormWithGlobalNormalizationGrad,
    BiasAddGrad,
    BlockLSTMGrad,
    BlockLSTMGradV2,
    BroadcastGradientArgs,
    CholeskyGrad,
    ConcatOffset,
    Conv2DBackpropFilter,
    Conv2DBackpropFilterV2,
    Conv3DBackpropFilter,
    Conv3DBackpropFilterV2,
    CropAndResizeGradBoxes,
    CropAndResizeGradImage,
    DepthwiseConv2dNativeBackpropFilter,
    Dilation2DBackpropFilter,
    Dilation2DBackpropInput,
    EluGrad,
    FakeQuantWithMinMaxArgsGradient,
    FakeQuantWithMinMaxVarsGradient,
    FakeQuantWithMinMaxVarsPerChannelGradient,
    FractionalAvgPoolGrad,
    FractionalMaxPoolGrad,
    FusedBatchNormGrad,
    FusedBatchNormGradV2,
    FusedBatchNormGradV3,
    GRUBlockCellGrad,
    InvGrad,
    LRNGrad,
    LSTMBlockCellGrad,
    LeakyReluGrad,
    MaxPool3DGrad,
    MaxPool3DGradGrad,
    MaxPoolGrad,
    MaxPoolGradGrad,
    MaxPoolGradGradV2,
    MaxPoolGradV2,
    MaxPoolGradWithArgmax,
    MirrorPadGrad,
    QuantizeAndDequantizeV4Grad,
    RaggedFillEmptyRowsGrad,
    RaggedTensorToVariantGradient,
    ReciprocalGrad,
    Relu6Grad,
    ReluGrad,
    ResizeBicubicGrad,
    ResizeBilinearGrad,
    ResizeNearestNeighborGrad,
    RsqrtGrad,
    ScaleAndTranslateGrad,
    SeluGrad,
    SigmoidGrad,
    SoftplusGrad,
    SoftsignGrad,
    SparseAddGrad,
    SparseFillEmptyRowsGrad,
    SparseSegmentMeanGrad,
    SparseSegmentMeanGradV2,
    SparseSegmentSqrtNGrad,
    SparseSegmentSqrtNGradV2,
    SparseSegmentSumGrad,
    SparseSegmentSumGradV2,
    SparseSliceGrad,
    SqrtGrad,
    StridedSliceGrad,
    TanhGrad,
    TileGrad,
];

/// Stands for the forward op's operand of this shape, in rules that never build with it.
fn stand_in(like: &Operand, shape: Shape) -> Operand {
    Operand { value: like.value, ty: like.ty.with_shape(shape), constant: None }
}

/// The shape that an operand spells, which must have `rank` sizes.
fn spelled_shape(name: &str, sizes: &Operand, rank: usize) -> Result<Shape> {
    sizes.expect_shape(name, &Shape::from_iter([rank]))?;
    Ok(sizes.to_shape(name)?.merge(&Shape::of_rank(rank)).unwrap_or(Shape::of_rank(rank)))
}

/// The gradient of [`Expr::take`]: adds each slice to its place along an axis of `size`. An index
/// out of range is skipped.
fn put_back<'b>(slices: Expr<'b>, indices: Expr<'b>, axis: usize, size: usize) -> Expr<'b> {
    let (dims, end) = (slices.dims(), axis + indices.rank());
    let (Some(before), Some(after)) = (dims.get(..axis), dims.get(end..)) else { return slices };
    let dimensions = ScatterDimensions {
        update_window_dims: (0..axis).chain(end..dims.len()).collect(),
        inserted_window_dims: vec![axis],
        scatter_dims_to_operand_dims: vec![axis],
        index_vector_dim: indices.rank(),
        ..ScatterDimensions::default()
    };
    let zeros = slices.builder().full(slices.dtype(), [before, &[size], after].concat(), 0);
    zeros.scatter(indices, slices, dimensions, |old, new| old + new)
}

/// `gradient` where `passes` holds. As in TensorFlow, a NaN or an infinity is never masked.
fn masked<'b>(gradient: Expr<'b>, passes: Expr<'b>) -> Expr<'b> {
    gradient * passes.convert(gradient.dtype())
}

/// Every axis but one.
fn other_axes(rank: usize, kept: usize) -> Vec<usize> {
    (0..rank).filter(|&axis| axis != kept).collect()
}
