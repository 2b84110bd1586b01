//! The tf dialect, TensorFlow's file formats and their passes.
