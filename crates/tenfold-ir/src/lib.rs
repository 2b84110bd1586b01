//! The intermediate representation: SSA values, ops with attributes and regions, dialects and
//! source locations, shaped as MLIR is.
//!
//! | part | where |
//! |---|---|
//! | what a program is made of | [`Module`], [`Type`], [`Shape`], [`Attribute`], [`Location`] |
//! | declaring an op | [`declare_op!`], [`OpDef`], [`OpView`], [`Registry`] |
//! | making and changing programs | [`Builder`], [`rewrite`], [`passes`] |
//! | finding facts about values | [`dataflow`] |
//! | differentiating programs | [`reverse`] |
//! | reading and writing MLIR | [`text`] |
//! | functions and symbols | [`func`], [`SymbolTable`] |
//!
//! ```
//! use tenfold_ir::{Builder, DType, Module, Type, func};
//!
//! let b = Builder::new(Module::new());
//! let ty = Type::ranked(&[2, 3], DType::F32);
//! func::build(&b, "main", &[ty.clone()], |args| Ok(args.into()))?;
//! let module = b.finish()?;
//! assert_eq!(func::find(&module, "main").unwrap().result_types(&module), [ty]);
//! # Ok::<(), tenfold_ir::Error>(())
//! ```

mod attribute;
mod attribute_value;
mod builder;
pub mod builtin;
mod clone;
mod constraint;
pub mod dataflow;
mod declare;
mod error;
pub mod func;
mod location;
mod module;
mod op_def;
pub mod passes;
mod quantized;
mod reference;
mod registry;
pub mod reverse;
pub mod rewrite;
mod shape;
mod symbols;
pub mod text;
mod types;
mod verify;
mod view;

pub use attribute::{Attribute, Attributes, Elements, FloatBits, Name, Symbol};
pub use attribute_value::{AttributeValue, List};
pub use builder::{Builder, NewOp};
pub use clone::ValueMap;
pub use constraint::Constraint;
pub use error::{Context, Diagnostic, Error, Result};
pub use location::{Location, LocationKind};
pub use module::{Block, Module, Op, OpName, Position, Region, Source, Use, Value, Values};
pub use op_def::{AttributeDef, Declared, Fallback, OpDef, OpKind, PortDef, Signature};
pub use quantized::Quantized;
pub use registry::{Dialect, Family, Registry};
pub use shape::{Dim, Shape};
pub use smallvec::smallvec;
pub use symbols::SymbolTable;
pub use tenfold_tensor::{DType, Dims, Scalar, Tensor};
pub use types::{Signedness, Type, TypeKind, Types};
pub use verify::{verify, verify_op};
pub use view::{Body, DeclaredTypes, OpView, Operand, OperandGroups};

/// The deepest nesting of regions, types, attributes or calls.
pub const MAX_DEPTH: usize = 256;
/// The most ops that a module may hold.
pub const MAX_OPS: usize = 10_000_000;
