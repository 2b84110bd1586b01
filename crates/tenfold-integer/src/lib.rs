//! Kernels for quantized tensors. Every result is exact: it is what plain integer arithmetic gives.
//!
//! As in `tenfold-kernels`, whose threads they use, a kernel checks its operands' sizes (and panics
//! if they are wrong), and allocates nothing once warm. Tensors are bytes with a [`Kind`].
//!
//! | job | functions |
//! |---|---|
//! | products | [`conv2d`], [`conv2d_with_zeros`], [`batch_matmul`], each with a [`Finish`] |
//! | several ops, a band of rows at a time | [`pipeline`] |
//! | pooling | [`max_pool`], [`sum_middle`] |
//! | pieces of fused loops | [`Elementwise`] |
//! | tables | [`Table`] |

#![allow(
    unsafe_code,
    reason = "kernels use intrinsics and raw pointers behind checked entry points"
)]

mod arithmetic;
mod elementwise;
mod isa;
mod pipeline;
mod pooling;
mod product;
mod simd;
mod table;
#[cfg(test)]
mod tests;

pub use arithmetic::{Centred, Kind, Narrowing, Scaling};
pub use elementwise::{Elementwise, Factor, Plane, Quantize, Rescale, Tile};
pub use isa::Kernels;
pub use pipeline::{Stage, pipeline};
pub use pooling::{max_pool, sum_middle};
pub use product::{Finish, Layout, Method, PackedFilter, Sums, Weights};
pub use product::{batch_matmul, conv2d, conv2d_with_zeros, matrix_geometry};
pub use table::Table;
