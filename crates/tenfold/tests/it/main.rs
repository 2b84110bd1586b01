//! Tests of the public API.

mod composites;
mod export;
mod tf_ops;
