//! What a signature can demand of an operand's type.

use tenfold_tensor::Class;

use crate::{DType, Type, TypeKind};

/// A demand on an operand. All but `Any` and `Token` demand a tensor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Constraint {
    Any,
    Token,
    Tensor,
    /// The operands marked `T` share one element type.
    T,
    /// The operands marked `U` share one element type.
    U,
    Bool,
    Int,
    /// `i32` or `i64`.
    Index,
    Float,
    Complex,
    /// Booleans or integers.
    Bits,
    /// Integers or floats.
    Real,
    /// Floats or complex numbers.
    Inexact,
    /// Integers, floats or complex numbers.
    Number,
    Text,
    Resource,
    Variant,
}

impl Constraint {
    /// Whether `ty` meets the demand. Quantized elements count as the floats that they stand for.
    pub fn accepts(self, ty: &Type) -> bool {
        let class =
            ty.quantized().map(|quantized| quantized.expressed).or(ty.storage()).map(DType::class);
        let one_of = |classes: &[Class]| class.is_some_and(|class| classes.contains(&class));
        match self {
            Constraint::Any => true,
            Constraint::Token => *ty.kind() == TypeKind::Token,
            _ if !ty.is_tensor() => false,
            Constraint::Tensor | Constraint::T | Constraint::U => true,
            Constraint::Bool => one_of(&[Class::Bool]),
            Constraint::Int => one_of(&[Class::Signed, Class::Unsigned]),
            Constraint::Index => matches!(ty.dtype(), Some(DType::I32 | DType::I64)),
            Constraint::Float => one_of(&[Class::Float]),
            Constraint::Complex => one_of(&[Class::Complex]),
            Constraint::Bits => one_of(&[Class::Bool, Class::Signed, Class::Unsigned]),
            Constraint::Real => one_of(&[Class::Signed, Class::Unsigned, Class::Float]),
            Constraint::Inexact => one_of(&[Class::Float, Class::Complex]),
            Constraint::Number => {
                one_of(&[Class::Signed, Class::Unsigned, Class::Float, Class::Complex])
            }
            Constraint::Text => one_of(&[Class::String]),
            Constraint::Resource => matches!(ty.element().kind(), TypeKind::Resource(_)),
            Constraint::Variant => matches!(ty.element().kind(), TypeKind::Variant(_)),
        }
    }

    /// The demand in words, for messages.
    pub fn describe(self) -> &'static str {
        match self {
            Constraint::Any => "a value",
            Constraint::Token => "a token",
            Constraint::Tensor | Constraint::T | Constraint::U => "a tensor",
            Constraint::Bool => "a tensor of booleans",
            Constraint::Int => "a tensor of integers",
            Constraint::Index => "a tensor of i32 or i64",
            Constraint::Float => "a tensor of floats",
            Constraint::Complex => "a tensor of complex numbers",
            Constraint::Bits => "a tensor of booleans or integers",
            Constraint::Real => "a tensor of integers or floats",
            Constraint::Inexact => "a tensor of floats or complex numbers",
            Constraint::Number => "a tensor of numbers",
            Constraint::Text => "a tensor of strings",
            Constraint::Resource => "a resource handle",
            Constraint::Variant => "a variant tensor",
        }
    }
}
