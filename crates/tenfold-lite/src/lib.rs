//! TensorFlow Lite: the `tfl` dialect, and `.tflite` files.
//!
//! | part | where |
//! |---|---|
//! | the ops, one table entry each | [`ops`] |
//! | constants, and the names of signatures | [`constant`], [`no_value`], [`Signature`] |
//! | reading and writing files | [`read`], [`write()`], [`flexbuffer`] |
//! | giving the ops their meaning, as `tf` ops | [`raise`], [`Entry`] |
//! | making them from `tf` ops and StableHLO | [`convert()`], [`Source`] |
//! | giving them integers | [`quantize`] |
//!
//! ```
//! use tenfold_ir::{Builder, DType, Module, NewOp, Type, func};
//! use tenfold_lite::ops;
//!
//! let (b, ty) = (Builder::new(Module::new()), Type::ranked(&[2], DType::F32));
//! func::build(&b, "main", &[ty.clone()], |x| b.build(NewOp::new::<ops::Relu>(x).result(ty)))?;
//! let bytes = tenfold_lite::write(&b.finish()?)?.to_vec();
//! assert!(tenfold_lite::is_tflite(&bytes));
//! # Ok::<(), tenfold_ir::Error>(())
//! ```

mod convert;
mod dialect;
mod diff;
mod file;
pub mod quantize;
mod raise;

pub use convert::{Source, convert, order_by_numbers, refuse_unknown_ops};
pub use dialect::{DIALECT, Port, Signature, constant, is_absent, is_model, no_value, ops};
pub use diff::diff;
pub use file::{
    Written, flexbuffer, is_tflite, load_external_data, lowest_version, read, tables, write,
};
pub use raise::{Entry, plain as raised_type, raise, tensor_index};
