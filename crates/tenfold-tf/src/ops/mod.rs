//! The ops, in a file for each family. `docs/ops.md` tells how to add one.

// A rule names the type that it gives, such as `Type` or `Vec<Type>`.
#![allow(refining_impl_trait)]

pub mod catalog;
mod collector;
pub(crate) mod derived;
pub(crate) mod formulas;
pub(crate) mod identities;
mod numbers;
pub(crate) mod offset;
mod operands;
mod pixels;
mod refusals;
mod unrolling;
mod variant;
mod window;

macro_rules! families {
    ($($family:ident),* $(,)?) => {
        $(mod $family; pub use $family::*;)*
        pub(crate) const FAMILIES: &[tenfold_ir::Family] = &[$($family::OPS),*];
        const FAMILY_NAMES: &[&str] = &[$(stringify!($family)),*];
    };
}

families![
    activations,
    audio,
    backward,
    binary,
    binning,
    blocks,
    casts,
    checkpoints,
    clustering,
    chance,
    containers,
    control_flow,
    convolution,
    creation,
    ctc,
    detection,
    diagonals,
    distinct,
    einsum,
    fake_quantization,
    files,
    fourier,
    fused,
    gather,
    graph,
    image,
    image_decoding,
    image_encoding,
    joining,
    linalg,
    layouts,
    list_buffers,
    lists,
    losses,
    matmul,
    normalization,
    optimizers,
    padding,
    parsing,
    partitions,
    pooling,
    quantized,
    ragged,
    random,
    ranking,
    recurrent,
    reduction,
    references,
    regions,
    reordering,
    reshaping,
    resize,
    scatter,
    searching,
    segments,
    selection,
    sessions,
    shapes,
    sharding,
    slicing,
    sparse,
    sparse_matrices,
    sparse_optimizers,
    special,
    stacks,
    strings,
    tables,
    temporaries,
    tensor_arrays,
    tokenizers,
    transposed_convolution,
    unary,
    updates,
    variable_updates,
    variables,
    vectors,
    windows,
    xla,
];

macro_rules! differentiable {
    ($($family:ident),* $(,)?) => {
        pub(crate) const GRADIENTS: &[crate::gradient::Table] = &[$($family::GRADIENTS),*];
    };
}

differentiable![
    activations,
    backward,
    binary,
    blocks,
    casts,
    chance,
    clustering,
    convolution,
    creation,
    ctc,
    diagonals,
    einsum,
    fake_quantization,
    fourier,
    fused,
    gather,
    graph,
    image,
    joining,
    linalg,
    lists,
    losses,
    matmul,
    normalization,
    padding,
    partitions,
    pooling,
    ragged,
    random,
    ranking,
    recurrent,
    reduction,
    reordering,
    reshaping,
    resize,
    scatter,
    segments,
    selection,
    sharding,
    slicing,
    sparse,
    special,
    strings,
    unary,
    updates,
    vectors,
    windows,
    xla
];

pub(crate) use identities::{chosen_branch, is_elementwise};
pub(crate) use numbers::sum_of;
pub use refusals::refusal;
pub use window::{DataFormat, Padding};

/// What every family's file uses.
mod prelude {
    pub(super) use tenfold_hlo::{Build, Expr};
    pub(super) use tenfold_ir::{
        Builder, DType, Dim, Dims, Elements, List, Name, Operand, Result, Shape, Symbol, Tensor,
        Type, Value, Values, bail, ensure, error, family,
    };

    pub(super) use super::derived;
    pub(super) use super::formulas::{Formulas, exprs};
    pub(super) use super::operands::{OperandRules, ResultRules, resolve_axis, to_size};
    pub(super) use crate::gradient::Backward;
    pub(super) use crate::gradient::rule::gradients;
    pub(super) use crate::host::{Contents, Host, HostRules, host_op};
    pub(super) use crate::rules::{Rules, op};
    pub(super) use crate::specialize::Lowering;
    pub(super) use crate::term::Term;
}
