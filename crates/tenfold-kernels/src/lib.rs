//! Vector kernels on plain slices, and the thread pool that runs them.
//!
//! A kernel takes a [`Context`], checks its operands' sizes (and panics if they are wrong), cuts
//! its work among the threads, and flushes subnormals to zero. Inputs need no padding, and a warm
//! kernel allocates nothing.
//!
//! | job | functions |
//! |---|---|
//! | matrix products | [`matmul`], [`matmul_scaled`], [`batch_matmul`] |
//! | images | [`conv2d`], [`separable_conv2d`], [`pool2d`] |
//! | their gradients | [`filter_gradient`], [`max_pool_gradient`] |
//! | attention | [`attention`] |
//! | reductions and copies | [`reduce`], [`copy_strided`] |
//! | pieces of fused loops | [`vector`] |
//!
//! ```
//! use tenfold_kernels::{Activation, Context, Epilogue, MatrixView, PackedMatrix, matmul};
//!
//! let context = Context::with_threads(1);
//! let weights = MatrixView::row_major(&[1.0, -1.0, 2.0, -2.0], 2, 2);
//! let weights = PackedMatrix::pack(&context, weights, None, &|_| {});
//! let relu = Epilogue { activation: Activation::RELU, ..Epilogue::default() };
//! let mut output = [0.0; 2];
//! matmul(&context, MatrixView::row_major(&[3.0, 4.0], 1, 2), &weights, &relu, &mut output, 2);
//! assert_eq!(output, [11.0, 0.0]);
//! ```

#![allow(
    unsafe_code,
    reason = "kernels use intrinsics and raw pointers behind checked entry points"
)]

mod attention;
mod backward;
mod bounds;
mod buffer;
mod conv;
mod copy;
mod epilogue;
mod isa;
pub mod limits;
mod matmul;
mod pooling;
mod reduce;
mod scratch;
mod simd;
mod storable;
#[cfg(test)]
mod tests;
mod threads;
mod tuning;
pub mod vector;
mod window;

pub use attention::{Attention, AttentionBias, AttentionShape, HeadView, attention};
pub use backward::{filter_gradient, filter_gradient_pads, max_pool_gradient};
pub use buffer::AlignedBuffer;
pub use conv::{
    ConvAlgorithm, ConvGeometry, ConvStage, FilterView, PackedFilter, Separable, conv2d,
    separable_conv2d,
};
pub use copy::{CopyAxis, copy_strided};
pub use epilogue::{Epilogue, Residual};
pub use isa::Isa;
pub use matmul::{
    BatchAxis, InputScale, MatrixView, PackedMatrix, batch_matmul, matmul, matmul_scaled,
};
pub use pooling::{PoolGeometry, PoolOp, pool2d};
pub use reduce::reduce;
pub use storable::{Restorer, Saver, Storable};
pub use threads::{Context, FlushSubnormals, Span, ThreadPool};
pub use tuning::{Choice, Probe, Tuning};
pub use vector::{Activation, ReduceOp};
pub use window::WindowAxis;

/// What the kernels of other crates are built from.
pub mod parts {
    pub use crate::bounds::{check_dense, check_view, volume};
    pub use crate::scratch::Scratch;
    pub use crate::simd::prefetch_far;
    pub use crate::threads::{RoundDown, Shared, part};
}
