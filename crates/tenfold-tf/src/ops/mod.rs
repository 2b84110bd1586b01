//! The ops, in a file for each family.

// A rule names the type that it gives, such as `Type` or `Vec<Type>`.
#![allow(refining_impl_trait)]
// Attributes keep TensorFlow's names, and not every rule reads every one.
#![allow(dead_code, unused_variables)]

mod derived;

macro_rules! families {
    ($($family:ident),* $(,)?) => {
        $(mod $family; pub use $family::*;)*
        pub(crate) const FAMILIES: &[tenfold_ir::Family] = &[$($family::OPS),*];
    };
}

families![control_flow, graph, variables];

/// What every family's file uses.
mod prelude {
    pub(super) use tenfold_ir::{
        Builder, DType, Dim, Elements, List, Name, Operand, Result, Shape, Symbol, Type, Value,
        Values, bail, ensure, error, family,
    };

    pub(super) use super::derived;
    pub(super) use crate::rules::{Rules, op};
    pub(super) use crate::specialize::Lowering;
}
