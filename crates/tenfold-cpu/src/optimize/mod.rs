//! Decisions that need the whole graph, because they depend on who reads each node.

mod epilogue;
mod loops;

pub use epilogue::fuse_into_products;
pub use loops::{Loop, Loops, Member};
