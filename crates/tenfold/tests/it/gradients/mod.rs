//! Holds gradients against finite differences, and against what TensorFlow documents.

mod differences;
mod meaning;
mod rules;
