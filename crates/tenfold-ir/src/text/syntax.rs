//! How a dialect describes its custom forms. One description drives both reading and writing.

use super::{OpParts, Parser, Printer};
use crate::{Attribute, Attributes, DType, Op, OpDef, Result};

/// What follows an op's name.
pub type Format = &'static [Piece];

/// Formats, each with the ops that use it: names without the dialect, separated by spaces.
pub type OpForms = &'static [(&'static str, Format)];

/// A dialect's custom forms. An op needs no declaration to have one.
pub struct Syntax {
    pub ops: &'static [OpForms],
    /// Attributes by their name without the dialect. Any other is kept as text.
    pub attributes: &'static [(&'static str, AttributeForm)],
    /// Whether the generic form writes an op's declared attributes as properties, in `<{...}>`.
    pub has_properties: bool,
    /// Rewrites older spellings among the attributes of a declared op that has just been read.
    pub modernize: fn(&OpDef, &mut Attributes),
}

impl Syntax {
    /// Generic forms only.
    pub const GENERIC: Syntax =
        Syntax { ops: &[], attributes: &[], has_properties: false, modernize: |_, _| {} };
}

/// One part of a [`Format`]. An op that does not fit its format is written in generic form.
#[derive(Clone, Copy)]
pub enum Piece {
    /// Keywords and punctuation, written as given. Spaces separate the tokens.
    Text(&'static str),
    /// `%a`
    Operand,
    /// `%a, %b`: all the remaining operands, which may be none.
    Operands,
    /// The value of the attribute with this name.
    Value(&'static str, Form),
    /// Read if its first piece, a text or value, comes next; written if all its values are there.
    Optional(Format),
    /// `{a = 1}`: the attributes that no earlier piece wrote, if there are any.
    Dictionary,
    /// `attributes {a = 1}`, likewise.
    KeywordDictionary,
    /// `: (A, B) -> C`
    FunctionType,
    /// `: A` if all operands and the one result have that type, or else a function type.
    SameType,
    /// `: A, B` for the operands, or nothing if there are none. There are no results.
    OperandTypes,
    /// `: A, B` for the operands and the results alike, or `()` if there are none.
    PairedTypes,
    /// `: A, B -> C`, with this token between the types of the operands and of the results.
    Conversion(&'static str),
    /// `{ ... }`: the next region.
    Region,
    /// Functions that read and write an irregular part. The writer gives `None` if the op does not
    /// fit, and must do so before it writes a region.
    Custom(
        for<'a> fn(&mut Parser<'a>, &mut OpParts<'a>) -> Result<()>,
        fn(&mut Printer, Op) -> Option<()>,
    ),
}

/// How a [`Piece::Value`] is spelled.
#[derive(Clone, Copy)]
pub enum Form {
    /// As in a dictionary.
    Any,
    /// `3`, an integer of this type.
    Int(DType),
    /// `0.5`, an `f64`.
    Float,
    /// `[1, 2]`, an array of `i64`.
    Ints,
    /// `"text"`
    String,
    /// `@name`, a reference.
    Symbol,
    /// `@name`, stored as a string.
    SymbolName,
    /// `HIGH`, a case of the enum with this name in the op's dialect.
    Case(&'static str),
    /// `[HIGH, LOW]`, a list of such cases.
    Cases(&'static str),
    /// `slt`, stored as its position among these words.
    Numbered(&'static [&'static str]),
    /// `<a = 1>`, the attribute with this name in the op's dialect, without that name.
    Stripped(&'static str),
}

/// How a dialect's attribute is spelled.
#[derive(Clone, Copy)]
pub enum AttributeForm {
    /// `#dialect<name CASE>`, an [`Attribute::Enum`].
    Enum,
    /// `#dialect.name<CASE>`, an [`Attribute::Enum`].
    BracketedEnum,
    /// `#dialect.name<a = 1, b = [2, 3]>`, an [`Attribute::Struct`]. The fields are written in
    /// this order, and then any others.
    Struct(&'static [&'static str]),
    /// An [`Attribute::Struct`], with functions that read and write what is between its angle
    /// brackets.
    Custom(fn(&mut Parser) -> Result<Attributes>, fn(&mut Printer, &Attributes) -> Option<()>),
}

/// The dialect of an op or attribute with this full name.
pub(super) fn dialect_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(dialect, _)| dialect)
}

/// The name of the case, if `attribute` is one of the enum `dialect.name`.
pub(super) fn case_of<'a>(attribute: &'a Attribute, dialect: &str, name: &str) -> Option<&'a str> {
    match attribute {
        Attribute::Enum(case) if case.0.split_once('.') == Some((dialect, name)) => Some(&case.1),
        _ => None,
    }
}
