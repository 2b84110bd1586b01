//! Ops on sparse tensors, each of which is three operands: indices, values and a dense shape.

pub(super) mod algebra;
mod arithmetic;
pub(super) mod coo;
mod counting;
mod crosses;
mod densifying;
mod gradients;
mod layout;
mod products;
mod reduction;
mod serializing;
mod sets;

pub use arithmetic::*;
pub use counting::*;
pub use crosses::*;
pub use densifying::*;
pub(crate) use gradients::GRADIENTS;
pub use layout::*;
pub use products::*;
pub use reduction::*;
pub use serializing::*;
pub use sets::*;

tenfold_ir::family![
    AddManySparseToTensorsMap,
    AddSparseToTensorsMap,
    DenseCountSparseOutput,
    DenseToDenseSetOperation,
    DenseToSparseSetOperation,
    DeserializeManySparse,
    DeserializeSparse,
    EditDistance,
    RaggedBincount,
    RaggedCountSparseOutput,
    RaggedCross,
    RaggedFillEmptyRows,
    SerializeManySparse,
    SerializeSparse,
    SetSize,
    SparseAdd,
    SparseBincount,
    SparseConcat,
    SparseCountSparseOutput,
    SparseCross,
    SparseCrossHashed,
    SparseCrossV2,
    SparseDenseCwiseAdd,
    SparseDenseCwiseDiv,
    SparseDenseCwiseMul,
    SparseFillEmptyRows,
    SparseMatMul,
    SparseReduceMax,
    SparseReduceMaxSparse,
    SparseReduceSum,
    SparseReduceSumSparse,
    SparseReorder,
    SparseReshape,
    SparseSlice,
    SparseSoftmax,
    SparseSparseMaximum,
    SparseSparseMinimum,
    SparseSplit,
    SparseTensorDenseAdd,
    SparseTensorDenseMatMul,
    SparseToDense,
    SparseToSparseSetOperation,
    TakeManySparseFromTensorsMap,
];
