//! The gradients of convolutions and pools that no forward kernel computes well.

mod filter;
mod pooling;

pub use filter::{filter_gradient, filter_gradient_pads};
pub use pooling::max_pool_gradient;
