//! The `tfl` dialect. Ops and attributes have TensorFlow's names, and each subgraph is a function.
//!
//! Result types are always declared. An operand that is left out is a [`no_value`]. What a file
//! says beyond the computation is in attributes that begin with `tfl.`, and all of it is optional.

pub(crate) mod builtin;
mod kinds;
pub mod ops;
mod signature;

pub use signature::{Port, Signature};
use tenfold_ir::{
    Builder, Dialect, Elements, Module, NewOp, Result, Tensor, Type, TypeKind, Value,
};

/// The ops of TensorFlow Lite.
pub static DIALECT: Dialect =
    Dialect { families: &[ops::BUILTINS, ops::OPS], ..Dialect::named("tfl") };

/// A constant whose elements have the type `element`, which may be quantized.
pub fn constant(b: &Builder, data: Tensor, element: impl Into<Type>) -> Result<Value> {
    let ty = Type::ranked(data.shape(), element);
    let op = match ty.quantized() {
        Some(_) => NewOp::new::<ops::PseudoQConst>(&[]),
        None => NewOp::new::<ops::PseudoConst>(&[]),
    };
    b.build_one(op.attribute("value", Elements::from(data)).result(ty))
}

/// Stands for an operand that is left out.
pub fn no_value(b: &Builder) -> Result<Value> {
    b.build_one(NewOp::new::<ops::NoValue>(&[]).result(Type::new(TypeKind::None)))
}

/// Whether this is the type of a [`no_value`].
pub fn is_absent(ty: &Type) -> bool {
    *ty.kind() == TypeKind::None
}

/// Whether `module` is a TensorFlow Lite model, and not a program of another dialect.
pub fn is_model(module: &Module) -> bool {
    let is_own = |name: &str| name.starts_with("tfl.");
    let tells =
        |op| is_own(module.name(op)) || module.attributes(op).iter().any(|(name, _)| is_own(name));
    module.walk(module.root()).into_iter().any(tells)
}
