//! The table entry that holds everything known about an op.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};

use crate::{
    Attribute, Builder, Constraint, Module, Op, OpView, Result, SymbolTable, Types, Values,
};

/// What generic passes may do with an op.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpKind {
    /// Its results depend on its operands alone, and it has no effect beyond its regions'.
    Pure,
    /// Its result is its `value` attribute.
    Constant,
    /// It is never merged, reordered or removed.
    Effectful,
    /// It ends a block.
    Terminator,
    /// A function or module: nothing inside it uses a value from outside.
    Isolated,
}

/// An operand or result in an op's signature.
#[derive(Debug)]
pub struct PortDef {
    pub name: &'static str,
    pub variadic: bool,
    pub constraints: &'static [Constraint],
}

/// Where an attribute's value comes from when an op does not store it.
#[derive(Debug, Clone, Copy)]
pub enum Fallback {
    /// Nowhere: it is required, unless it is declared as an `Option`.
    None,
    Default(fn() -> Option<Attribute>),
    /// It follows from the op's types, as TensorFlow's `DstT` does.
    Derived(fn(&OpView) -> Option<Attribute>),
}

#[derive(Debug)]
pub struct AttributeDef {
    pub name: &'static str,
    pub fallback: Fallback,
}

/// The typed view of an op. [`declare_op!`](crate::declare_op) implements it.
pub trait Signature: Sized + 'static {
    const NAME: &'static str;
    const DOC: &'static str;
    const KIND: OpKind;
    const OPERANDS: &'static [PortDef];
    const ATTRIBUTES: &'static [AttributeDef];
    const REGIONS: &'static [&'static str];
    const RESULTS: &'static [PortDef];

    /// Reads the operands, attributes and regions into named fields.
    fn from_view(op: &OpView) -> Result<Self>;
}

/// An op with its rules. [`declare_op!`](crate::declare_op) implements it.
pub trait Declared: Signature {
    fn def() -> &'static OpDef;
}

/// An op's signature and rules. There is one for each op, so they compare by address.
pub struct OpDef {
    pub name: &'static str,
    pub doc: &'static str,
    pub kind: OpKind,
    pub operands: &'static [PortDef],
    pub attributes: &'static [AttributeDef],
    pub regions: &'static [&'static str],
    pub results: &'static [PortDef],
    /// Verifies the op and gives its result types. Messages leave out the op's name and read on
    /// from it: "needs one multiple per axis".
    pub infer: fn(&OpView) -> Result<Types>,
    /// Builds simpler values for a verified op's results, or builds nothing and gives `None`.
    pub simplify: fn(&OpView, &Builder) -> Option<Values>,
    /// Checks what depends on the op's surroundings, such as the function that it calls.
    pub verify_in_module: fn(&Module, Op, &SymbolTable) -> Result<()>,
    /// For a plain call, the attribute that names the function.
    pub callee: Option<&'static str>,
    /// The rules that only the op's dialect knows, such as its lowering.
    pub dialect_rules: &'static (dyn Any + Send + Sync),
}

impl OpDef {
    /// The entry for `T` with no rules but its signature; dialects fill in the rest.
    pub const fn of<T: Signature>() -> OpDef {
        OpDef {
            name: T::NAME,
            doc: T::DOC,
            kind: T::KIND,
            operands: T::OPERANDS,
            attributes: T::ATTRIBUTES,
            regions: T::REGIONS,
            results: T::RESULTS,
            infer: |op| T::from_view(op).map(|_| op.declared.iter().cloned().collect()),
            simplify: |_, _| None,
            verify_in_module: |_, _, _| Ok(()),
            callee: None,
            dialect_rules: &(),
        }
    }

    /// The dialect's own rules, if they are of type `R`.
    pub fn rules<R: Any>(&self) -> Option<&'static R> {
        self.dialect_rules.downcast_ref()
    }

    /// The part of the name before the first dot.
    pub fn dialect(&self) -> &'static str {
        self.name.split_once('.').map_or(self.name, |(dialect, _)| dialect)
    }

    pub fn attribute(&self, name: &str) -> Option<&'static AttributeDef> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }
}

impl PartialEq for OpDef {
    fn eq(&self, other: &OpDef) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for OpDef {}

impl Hash for OpDef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Debug for OpDef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
