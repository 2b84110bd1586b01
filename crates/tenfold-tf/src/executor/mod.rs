//! The `tf_executor` dialect: a dataflow graph as TensorFlow's executor runs it.
//!
//! A node runs once its inputs are there, in no other order. Ordinary ops stand in islands. A
//! `Switch` makes one output live and the others dead, a node with a dead input is dead, and a
//! `Merge` gives the input that is live. Loops are frames, between `Enter` and `Exit`.
//!
//! | part | where |
//! |---|---|
//! | the ops and their verifiers | [`ops`] |
//! | under which condition each node runs | [`Deadness`] |
//! | from graphs to functions, and back | [`lower`], [`passes`] |

mod deadness;
mod nodes;
pub mod ops;
pub mod passes;
mod schedule;
mod syntax;
mod verify;

pub use deadness::{Condition, Deadness};
pub(crate) use nodes::{control_of, graphs, island_around, split_controls, wrapped_op};
pub use ops::{control_type, token_type};
use tenfold_ir::{Dialect, Module, Result};

pub static DIALECT: Dialect = Dialect {
    families: &[ops::OPS],
    passes: passes::PASSES,
    syntax: syntax::SYNTAX,
    ..Dialect::named("tf_executor")
};

/// Turns every graph into plain `tf` ops, with functions for its branches and loops.
pub fn lower(module: &mut Module) -> Result<()> {
    if graphs(module).is_empty() {
        return Ok(());
    }
    passes::references_to_resources(module)?;
    passes::infer_graph_shapes(module);
    passes::functionalize_control_flow(module)?;
    passes::to_functional(module)
}
