//! Tests of the public API.

mod cache;
mod cancellation;
mod checkpoints;
mod composites;
mod conversion;
mod export;
mod gradients;
mod lite_ops;
mod plans;
mod tf_ops;
mod to_lite;
mod trainer;
mod training;
mod version_one;

const DIGITS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/digits/saved_model");
