//! Divides a program into clusters, which are compiled, and the ops that run between them.
//! `docs/clusters.md` tells how the passes fit together.
//!
//! | part | where |
//! |---|---|
//! | the parts that a loaded model runs | [`Placement`] |
//! | why an op is in no cluster | [`Obstacle`], [`Explanation`] |
//! | choosing clusters | `automatic`, `formation`, `replication`, on `grouping` and `dependencies` |
//! | from regions to functions, attributes and plain ops | `outlining`, `launches`, [`dissolve`] |
//! | host ops inside a cluster | `outside/` |
//! | how arguments and results are split over devices | `sharding` |

mod automatic;
mod compilability;
mod dependencies;
mod dissolve;
mod explain;
mod formation;
mod grouping;
mod launches;
mod outlining;
mod outside;
mod partition;
mod passes;
mod reach;
mod regions;
mod replication;
mod sharding;

pub use compilability::Obstacle;
pub use dissolve::dissolve;
pub use explain::{CallStacks, Explanation, Frame, LeftOut};
pub use partition::{Part, Placement, partition};
pub(crate) use passes::PASSES;
pub(crate) use regions::retyped;
