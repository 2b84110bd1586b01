//! Tests of the IR through its text format, with a dialect that is just large enough.

mod demo;
mod limits;
mod passes;
mod syntax_errors;
mod text;
mod verifier;
