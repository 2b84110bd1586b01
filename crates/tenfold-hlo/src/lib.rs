//! The StableHLO dialects, their simplifier and the reference interpreter.
//!
//! | part | where |
//! |---|---|
//! | each op's signature, verifier, semantics and simplifications | [`ops`], [`attributes`] |
//! | building programs from formulas | [`Expr`], [`Build`] |
//! | binding input shapes, and other passes | [`specialize`], [`passes`] |
//! | files | [`bytecode`], [`jax_export`] |
//! | differentiating them | [`gradient`] |
//! | running them plainly | [`interpreter`] |
//! | random programs, to test what must agree with the interpreter | [`random`] |
//!
//! ```
//! use tenfold_hlo::{Build, interpreter};
//! use tenfold_ir::{Builder, Module, Tensor, Type, func, smallvec};
//!
//! let x = Tensor::vector(vec![3.0_f32, 4.0]);
//! let b = Builder::new(Module::new());
//! let norm = func::build(&b, "norm", &[Type::of(&x)], |arguments| {
//!     Ok(smallvec![b.expr(arguments[0]).square().sum(0).sqrt().finish()?])
//! })?;
//! assert_eq!(interpreter::run(&b.finish()?, norm, &[x])?, [Tensor::scalar(5.0_f32)]);
//! # Ok::<(), tenfold_ir::Error>(())
//! ```

pub mod attributes;
pub mod bytecode;
pub mod chlo;
mod custom_calls;
pub mod expr;
mod fold;
mod foreign;
pub mod gradient;
pub mod interpreter;
pub mod interrupt;
pub mod jax_export;
pub mod ops;
pub mod passes;
mod quantization;
pub mod random;
mod rules;
mod syntax;
mod timing;
mod typing;

pub use custom_calls::factorizations;
pub use expr::{Build, Expr};
pub use foreign::make_runnable;
pub use passes::{describe_op, inline_function, specialize, unsupported_ops};
pub use rules::{decompose, is_elementwise};
use tenfold_ir::Dialect;
pub use timing::StepTime;

/// The `stablehlo` dialect.
pub static DIALECT: Dialect = Dialect {
    families: ops::STABLEHLO,
    syntax: syntax::STABLEHLO,
    passes: passes::STABLEHLO,
    ..Dialect::named("stablehlo")
};

/// Every dialect of this crate.
pub static DIALECTS: &[&Dialect] = &[
    &DIALECT,
    &chlo::DIALECT,
    &Dialect { families: &[ops::expect::OPS], syntax: syntax::CHECK, ..Dialect::named("check") },
    &Dialect {
        families: &[ops::parallel::OPS],
        syntax: syntax::INTERPRETER,
        ..Dialect::named("interpreter")
    },
    &Dialect { families: &[ops::guard::OPS], passes: fold::PASSES, ..Dialect::named("tenfold") },
    &foreign::ARITH,
    &foreign::MHLO,
    &foreign::QUANT,
    &foreign::SHAPE,
    &foreign::TENSOR,
    &Dialect { syntax: syntax::SDY, ..Dialect::named("sdy") },
];
