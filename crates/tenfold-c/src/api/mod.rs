//! The exported functions. A test writes the header from these files, with their doc comments.
//!
//! A function that can fail does its work inside [`status::report`], which also stops panics.

/// Declares a C enumeration. It is an integer here, since C can pass any value.
macro_rules! enumeration {
    ($name:ident { $($case:ident = $value:literal,)* }) => {
        pub type $name = std::ffi::c_int;
        $(pub const $case: $name = $value;)*
    };
}

pub mod attribute_getters;
pub mod attribute_setters;
pub mod buffers;
pub mod building;
pub mod functions;
pub mod graphs;
pub mod importing;
pub mod left_out;
pub mod loops;
pub mod operations;
pub mod sessions;
pub mod status;
pub mod strings;
pub mod tensors;

/// What nearly every file here needs.
mod prelude {
    pub use std::ffi::{CString, c_char, c_int, c_uchar, c_void};

    pub use tenfold_ir::{bail, ensure, error};

    pub use super::buffers::TF_Buffer;
    pub use super::graphs::{TF_Graph, TF_Input, TF_Operation, TF_Output};
    pub use super::status::{Status, quietly, report, report_or};
    pub use super::tensors::{TF_DataType, TF_Tensor};
    pub(crate) use crate::failure::{Result, fail};
    pub use crate::pointers::{Data, Handle, Items, Room, Slots, Text, required};
}
