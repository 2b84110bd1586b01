//! MLIR bytecode, and the portable artifacts (VHLO) that StableHLO stores in it.
//!
//! [`read`] gives current StableHLO ops whichever version wrote the file, and also reads plain
//! StableHLO bytecode. [`write()`] makes a portable artifact for a chosen [`Version`].
//!
//! `codes` says how attributes and types are stored and `schema` how ops are; both directions
//! follow those two tables.

mod codes;
mod read;
mod schema;
mod version;
mod vhlo;
mod write;

pub use read::{artifact_version, is_bytecode, read};
pub use version::Version;
pub use write::write;
