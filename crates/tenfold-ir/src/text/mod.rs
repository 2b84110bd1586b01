//! MLIR's text format.
//!
//! | part | where |
//! |---|---|
//! | reading | [`parse`], [`Source`] |
//! | writing | [`print`], [`PrintOptions`], and `Display` for modules and attributes |
//! | a dialect's custom forms | [`Syntax`], [`Piece`], with [`Parser`] and [`Printer`] for the irregular ones |
//!
//! ```
//! use tenfold_ir::Registry;
//! use tenfold_ir::text::{self, PrintOptions, Source};
//!
//! let registry = Registry::new([]);
//! let source = Source::new("id.mlir", "func.func @id(%x: f32) -> f32 { return %x : f32 }");
//! let module = text::parse(&source, &registry)?;
//! assert!(text::print(&module, &registry, PrintOptions::default()).contains("return %arg0 : f32"));
//! # Ok::<(), tenfold_ir::Error>(())
//! ```

pub(crate) mod builtin_syntax;
mod floats;
mod parse;
mod print;
mod source;
mod syntax;

use std::sync::LazyLock;

use crate::Registry;

pub use parse::{
    Argument, OpParts, Parser, ValueName, parse, parse_attribute, parse_attribute_with, parse_type,
};
pub use print::{PrintOptions, Printer, print};
pub use source::Source;
pub use syntax::{AttributeForm, Form, Format, OpForms, Piece, Syntax};

/// The kind of the [`Attribute::Struct`](crate::Attribute::Struct) that holds `@a::@b`: the symbol
/// `root`, and the list of strings `path`.
pub const NESTED_SYMBOL: &str = "builtin.nested_symbol";

/// The kind of the [`Attribute::Struct`](crate::Attribute::Struct) that holds
/// `#tf_type.func<@f, {a = 1}>`: the symbol `name`, and the dictionary `attrs`.
pub const TF_FUNCTION: &str = "tf_type.func";

static BUILTIN: LazyLock<Registry> = LazyLock::new(|| Registry::new([]));

fn starts_identifier(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_'
}

fn continues_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}
