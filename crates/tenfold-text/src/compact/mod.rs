//! TensorFlow Text's "fast" tokenizers, whose models are flatbuffers with tries in them. They are
//! used where they lie, so opening one costs nothing.

mod flatbuffer;
mod normalizer;
mod sentencepiece;
mod trie;
mod wordpiece;

pub use normalizer::Normalizer;
pub use sentencepiece::{Decoder, Encoder};
use tenfold_ir::{Error, error};
pub(crate) use trie::{Replacements, Trie};
pub use wordpiece::Wordpiece;

fn corrupt() -> Error {
    error!("has a model that is truncated or corrupt")
}
