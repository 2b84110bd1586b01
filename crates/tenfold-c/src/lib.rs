//! TensorFlow's C API on Tenfold. `docs/c-api.md` tells how to use it.
//!
//! | part | where |
//! |---|---|
//! | the exported functions, from which the header is written | [`api`] |
//! | the caller's pointers | `pointers` |
//! | TensorFlow's ops as their nodes have them | `registry` |
//! | a graph, and the ways in which it grows | `graph/` |
//! | running it | `session` |

#[allow(unsafe_code, non_camel_case_types)]
pub mod api;
mod attributes;
mod failure;
mod graph;
#[allow(unsafe_code)]
mod pointers;
mod registry;
mod session;
