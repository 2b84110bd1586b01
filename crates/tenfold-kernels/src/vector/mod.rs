//! Single-threaded primitives for loops over tiles that stay in L1.
//!
//! Look a primitive up once for an [`Isa`](crate::Isa), and call it for each tile. All take `rows`
//! and `columns`, and then each operand as a pointer and a row stride in elements, the result last.
//! A source's stride may be 0. They follow the calling thread's mode for subnormals.
//!
//! # Safety
//!
//! A primitive's operands must be valid for all their rows. The result may be exactly one of the
//! sources that have its shape, with the same stride; otherwise it must overlap none of them.

mod activation;
mod elementwise;
pub(crate) mod math;
mod normalize;
pub(crate) mod reduction;

pub use activation::{Activation, ActivationFn, activation};
pub use elementwise::{BinaryFn, BinaryOp, Operands, UnaryFn, UnaryOp, binary, unary};
pub use normalize::{LayerNorm, LayerNormFn, layer_norm, softmax};
pub(crate) use normalize::{exponentiate, map_row};
pub use reduction::{ReduceOp, reduce_rows};
