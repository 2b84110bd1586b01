//! The tf dialect, TensorFlow's file formats and their passes.

pub mod cluster;
pub mod composition;
pub mod device;
pub mod executor;
pub mod formats;
pub mod gradient;
pub mod host;
pub mod ops;
pub mod passes;
mod rules;
pub mod runtime;
pub mod saved_model;
mod specialize;
pub mod state;
pub mod symbolic;
pub mod term;

pub use specialize::{flops, fold, specialize, unsupported_ops};
use tenfold_ir::Dialect;
use tenfold_ir::text::Syntax;

/// TensorFlow's ops, under the names and signatures that TensorFlow gives them.
pub static DIALECT: Dialect = Dialect {
    families: ops::FAMILIES,
    passes: passes::PASSES,
    syntax: Syntax { modernize: formats::complete_segments, ..Syntax::GENERIC },
    ..Dialect::named("tf")
};
