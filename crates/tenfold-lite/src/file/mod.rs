//! `.tflite` files.
//!
//! A file is first decoded, and so verified, as a tree of attributes that follows [`schema`]. What
//! types and ops cannot express stays in the module as such attributes, so nothing is lost:
//!
//! | attribute | on | holds |
//! |---|---|---|
//! | `tfl.tensors` | ops, functions | for each result or argument: name, index, recorded range... |
//! | `tfl.intermediates` | ops | the same for each inner tensor, with its `type` |
//! | `tfl.operator`, `tfl.subgraph`, `tfl.model` | ops, functions, the module | the other fields |
//! | `tfl.metadata`, `tfl.files` | the module | each `name` and `data`; the appended zip archive |

mod archive;
mod decode;
mod encode;
mod external;
pub mod flexbuffer;
mod reader;
pub(crate) mod schema;
mod tensor;
#[cfg(test)]
mod tests;
mod versions;
mod writer;

pub(crate) use encode::numbers;
pub use external::load_external_data;
pub use reader::read;
pub use versions::lowest_version;
pub use writer::{Written, write};

const IDENTIFIER: &[u8; 4] = b"TFL3";
const CUSTOM_CODE: i32 = 32;

pub(crate) const TENSORS: &str = "tfl.tensors";
pub(crate) const INTERMEDIATES: &str = "tfl.intermediates";
const OPERATOR: &str = "tfl.operator";
const SUBGRAPH: &str = "tfl.subgraph";
const MODEL: &str = "tfl.model";
const METADATA: &str = "tfl.metadata";
const FILES: &str = "tfl.files";

/// The root table of a file, and in it all others, with the names that [`schema`] has.
pub fn tables(file: &tenfold_tensor::Buffer) -> tenfold_ir::Result<tenfold_ir::Attributes> {
    decode::decode(file, schema::MODEL)
}

/// Whether `bytes` start as a `.tflite` file does.
pub fn is_tflite(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(IDENTIFIER)
}
