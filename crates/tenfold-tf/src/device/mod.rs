//! The `tf_device` dialect: which ops run together, and where. [`crate::cluster`] has its passes.

pub mod ops;
mod syntax;
mod verify;

use tenfold_ir::Dialect;

pub static DIALECT: Dialect = Dialect {
    families: &[ops::OPS],
    passes: crate::cluster::PASSES,
    syntax: syntax::SYNTAX,
    ..Dialect::named("tf_device")
};
