//! Decisions that need the whole graph, because they depend on who reads each node.

mod epilogue;
mod loops;
mod short_rows;

pub use epilogue::fuse_into_products;
pub use loops::{Loop, Loops, Member};
pub use short_rows::lengthen_short_rows;
