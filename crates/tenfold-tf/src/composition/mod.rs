//! The `tfr` dialect, in which a user defines an op as a function of other ops.
//! `docs/op-composition.md` tells how to write one.
//!
//! | part | where |
//! |---|---|
//! | the ops, their forms and verifiers | [`ops`], [`scf`], `syntax`, `verify`, `kinds` |
//! | a set of definitions | [`Library`] |
//! | writing a definition out | `expand`, with `bind`, `fold`, `quantization` and `raise` |
//! | the passes | `passes` |

mod bind;
mod expand;
mod fold;
mod kinds;
mod library;
pub mod ops;
mod passes;
mod quantization;
mod raise;
pub mod scf;
mod syntax;
mod verify;

pub use library::Library;
use tenfold_ir::Dialect;

pub static DIALECT: Dialect = Dialect {
    families: &[ops::OPS],
    passes: passes::PASSES,
    syntax: syntax::SYNTAX,
    ..Dialect::named("tfr")
};
