//! Converts messages between the text format of protocol buffers (`.pbtxt`) and the binary one.

mod read;
mod schema;
mod write;

pub use read::{from_text, graph_def_from_text, is_text_graph_def};
pub use schema::{Fields, Kind, data_type_name};
pub use write::graph_def_to_text;
