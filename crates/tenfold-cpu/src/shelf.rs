//! Keeps packed weights beyond the process.

use tenfold_kernels::Saver;
use tenfold_tensor::Buffer;

/// Where one model's packed weights are kept, for one build, instruction set and tuning. Each goes
/// by a hash of all that went into it.
pub trait Shelf: Send + Sync {
    /// The number of the model's file that has these bytes, and their offset. That names them
    /// without reading them.
    fn origin(&self, bytes: &[u8]) -> Option<(usize, usize)>;

    /// The bytes that were put under `name`, aligned to 64, if they are there and intact.
    fn get(&self, name: u128) -> Option<Buffer>;

    /// Keeps these, if it can.
    fn put(&self, weights: &[(u128, Saver)]);
}
