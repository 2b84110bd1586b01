//! Fused loops: a small register program that runs on one L1-sized tile after another, each
//! instruction a call to a precompiled primitive. This module is a kernel, and works on pointers.

#![allow(unsafe_code)]

mod compile;
mod primitive;
mod program;
mod scalar_loops;

pub use primitive::Primitive;
pub use program::Program;
