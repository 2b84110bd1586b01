//! Tests of the public API.

mod composites;
mod export;
mod lite_ops;
mod tf_ops;
mod version_one;
