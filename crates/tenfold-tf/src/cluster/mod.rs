//! Divides a program into clusters, which are compiled, and the ops that run between them.

mod partition;
mod reach;

pub use partition::{Part, Placement, partition};
