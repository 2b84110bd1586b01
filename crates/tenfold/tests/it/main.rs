//! Tests of the public API.

mod cancellation;
mod composites;
mod export;
mod lite_ops;
mod tf_ops;
mod to_lite;
mod version_one;
