//! Tests of the public API.

mod tf_ops;
