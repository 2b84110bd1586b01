//! Tests of the public API.

mod export;
mod tf_ops;
