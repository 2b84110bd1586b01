//! Converts a GraphDef between the text format of protocol buffers (`.pbtxt`) and the binary one.

mod read;
mod schema;
mod write;

pub use read::{graph_def_from_text, is_text_graph_def};
pub use write::graph_def_to_text;
