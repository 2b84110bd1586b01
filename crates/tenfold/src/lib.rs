//! Runs TensorFlow and StableHLO models.

#[doc(hidden)]
pub mod internal;
