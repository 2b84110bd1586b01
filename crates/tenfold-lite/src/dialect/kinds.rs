//! The kinds of options. Each name is both the Rust type of an op's field and the [`Kind`] under
//! which a file stores it.

#![allow(non_upper_case_globals)]

use std::sync::Arc;

use tenfold_ir::{Attribute, DType, List, Name, Symbol, Type};

use crate::file::schema::Kind;

macro_rules! kinds {
    ($($name:ident: $rust:ty = $kind:expr;)*) => {$(
        pub type $name = $rust;
        pub(crate) const $name: Kind = $kind;
    )*};
}

kinds! {
    Bool: bool = Kind::Scalar(DType::Bool);
    Byte: i32 = Kind::Scalar(DType::I8);
    Int: i32 = Kind::Scalar(DType::I32);
    Long: i64 = Kind::Scalar(DType::I64);
    Float: f32 = Kind::Scalar(DType::F32);
    Bools: Vec<bool> = Kind::Vector(DType::Bool);
    Ints: Vec<i64> = Kind::Vector(DType::I32);
    Longs: Vec<i64> = Kind::Vector(DType::I64);
    Floats: Attribute = Kind::Vector(DType::F32);
    Text: Name = Kind::Bytes;
    Bytes: Arc<[u8]> = Kind::Bytes;
    Element: Type = Kind::Element;
    MaybeElement: Option<Type> = Kind::Element;
    Subgraph: Symbol = Kind::Subgraph;
    Subgraphs: List<Symbol> = Kind::Subgraphs;
}

/// Declares enums whose cases a file numbers from 0.
macro_rules! enums {
    ($($(#[$doc:meta])* $name:ident: $stored:ident { $($case:ident = $text:literal),+ $(,)? })*) => {$(
        tenfold_ir::attribute_enum! { $(#[$doc])* pub $name { $($case = $text),+ } }
        pub(crate) const $name: Kind = Kind::Enum(DType::$stored, &[$($text),+]);
    )*};
}

enums! {
    /// What an op applies to its result.
    Activation: I8 {
        None = "NONE", Relu = "RELU", ReluN1To1 = "RELU_N1_TO_1", Relu6 = "RELU6", Tanh = "TANH",
        SignBit = "SIGN_BIT",
    }
    /// How a window meets the edge.
    Padding: I8 { Same = "SAME", Valid = "VALID" }
    /// Whether a mirror repeats the edge.
    MirrorMode: I8 { Reflect = "REFLECT", Symmetric = "SYMMETRIC" }
    /// The order of a fully connected op's weights.
    WeightsFormat: I8 { Default = "DEFAULT", Shuffled = "SHUFFLED4x16INT8" }
    /// Whether an LSTM has a matrix for each gate, or one for all.
    LstmKernel: I8 { Full = "FULL", Basic = "BASIC" }
    /// Whether a projection gives a number for each hash, or its bits.
    Projection: I8 { Unknown = "UNKNOWN", Sparse = "SPARSE", Dense = "DENSE" }
    /// What a weighted sum of embeddings is divided by.
    Combiner: I8 { Sum = "SUM", Mean = "MEAN", Sqrtn = "SQRTN" }
    /// What a window is reduced with.
    Reducer: I32 {
        Unsupported = "UNSUPPORTED", Add = "ADD", Mul = "MUL", Minimum = "MINIMUM",
        Maximum = "MAXIMUM", All = "ALL", Any = "ANY",
    }
    /// StableHLO's comparison direction.
    Direction: I32 { Eq = "EQ", Ne = "NE", Ge = "GE", Gt = "GT", Le = "LE", Lt = "LT" }
    /// StableHLO's comparison type.
    Ordering: I32 {
        Unset = "NOTYPE", Float = "FLOAT", Total = "TOTALORDER", Signed = "SIGNED",
        Unsigned = "UNSIGNED",
    }
    /// StableHLO's generator of random bits.
    Generator: I8 { Default = "DEFAULT", Philox = "PHILOX", ThreeFry = "THREE_FRY" }
}
