//! The numerics of quantization, on plain slices. Nothing here knows of ops or files.
//!
//! | job | where |
//! |---|---|
//! | what calibration saw of a tensor | [`Distribution`] |
//! | the range to give it | [`Histogram`], [`Range`] |
//! | the integers for a range | [`Affine`], [`Width`] |
//! | weights | [`Filter`], [`halved`] |
//! | scales for channels that make the errors smaller | [`balance()`] |

mod affine;
mod balance;
mod distribution;
mod filter;
mod halves;
mod histogram;
mod lanes;
#[cfg(test)]
mod tests;

pub use affine::{Affine, Range, Width};
pub use balance::{Reader, balance};
pub use distribution::{Distribution, Summary, mean_drift};
pub use filter::{Filter, Rounded, Rounding, transposed};
pub use halves::halved;
pub use histogram::Histogram;
pub use lanes::squared_distance;
