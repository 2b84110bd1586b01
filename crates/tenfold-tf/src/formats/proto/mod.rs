//! The parts of TensorFlow's protocol buffers that Tenfold reads and writes.
//!
//! A field of type `Bytes` shares the file's memory. Messages that are large and often not
//! needed, such as functions and attribute values, stay encoded in one until they are.

mod bundle;
mod graph;
mod objects;
mod ops;
mod saved_model;
mod tensor;

use bytes::Bytes;
use prost::Message;
use tenfold_ir::{Result, error};

pub use bundle::*;
pub use graph::*;
pub use objects::*;
pub use ops::*;
pub use saved_model::*;
pub use tensor::*;

/// Decodes a message without copying its `Bytes` fields. `what` names it in the error.
pub fn decode<M: Message + Default>(bytes: &Bytes, what: &str) -> Result<M> {
    M::decode(bytes.clone()).map_err(|cause| {
        error!("expected {what}, but the data is truncated or corrupt").note(cause.to_string())
    })
}
