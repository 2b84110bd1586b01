//! A small dialect, and shorthands for reading and writing it.

use tenfold_ir::text::{self, Piece::*, PrintOptions, Source, Syntax};
use tenfold_ir::{Dialect, Module, OpDef, Registry, Result, declare_op, family, smallvec};

static DIALECT: Dialect = Dialect { families: &[OPS], syntax: SYNTAX, ..Dialect::named("demo") };

const SYNTAX: Syntax = Syntax {
    ops: &[&[
        ("add neg", &[Operands, Dictionary, SameType]),
        ("scope", &[Region, FunctionType]),
        ("yield log", &[Operands, OperandTypes]),
    ]],
    ..Syntax::GENERIC
};

family![Add, Neg, Scope, Yield, Log];

declare_op! {
    [OpDef { infer: |op| Ok(smallvec![op.operands[0].ty.clone()]), ..OpDef::of::<Add>() }]
    /// Adds.
    Pure "demo.add" Add(lhs: Any, rhs: Any) -> sum
}

declare_op! {
    [OpDef {
        simplify: |op, b| Some(smallvec![b.producer::<Neg>(op.operands[0].value)?.operand.value]),
        ..OpDef::of::<Neg>()
    }]
    /// Negates.
    Pure "demo.neg" Neg(operand: Any) -> result
}

declare_op! {
    [OpDef::of::<Scope>()]
    /// Gives what its body yields.
    Pure "demo.scope" Scope() regions(body) -> [results]
}

declare_op! {
    [OpDef::of::<Yield>()]
    /// Ends a scope.
    Terminator "demo.yield" Yield(operands: [Any])
}

declare_op! {
    [OpDef::of::<Log>()]
    /// Has an effect.
    Effectful "demo.log" Log(operand: Any)
}

pub fn registry() -> Registry {
    Registry::new([&DIALECT])
}

pub fn parse(text: &str) -> Result<Module> {
    text::parse(&Source::new("in.mlir", text), &registry())
}

pub fn print(module: &Module) -> String {
    text::print(module, &registry(), PrintOptions::default())
}

/// The line, column and message of the error in `text`.
pub fn fault(text: &str) -> String {
    let error = parse(text).expect_err(text);
    format!("{}: {}", error.location, error.message).replace("in.mlir:", "")
}
