//! Conversions between attributes and the Rust values that ops declare.

use std::ops::Deref;
use std::sync::Arc;

use crate::{
    Attribute, Attributes, DType, Elements, FloatBits, Name, Result, Shape, Symbol, Tensor, Type,
    TypeKind, error,
};

/// A Rust value that an attribute can hold.
pub trait AttributeValue: Sized {
    /// What the attribute must be, for messages: "an integer".
    fn expected() -> String;

    fn from_attribute(attribute: &Attribute) -> Option<Self>;

    /// `None` leaves the attribute out.
    fn into_attribute(self) -> Option<Attribute>;

    /// The value when the attribute is left out, if that is allowed.
    fn when_absent() -> Option<Self> {
        None
    }
}

pub(crate) fn decode<T: AttributeValue>(name: &str, attribute: Option<&Attribute>) -> Result<T> {
    let Some(attribute) = attribute else {
        return T::when_absent()
            .ok_or_else(|| error!("needs the attribute '{name}', {}", T::expected()));
    };
    T::from_attribute(attribute).ok_or_else(|| {
        error!(
            "needs the attribute '{name}' to be {}, but got {}",
            T::expected(),
            attribute.describe()
        )
    })
}

macro_rules! attribute_values {
    ($($rust:ty, $expected:literal: $pattern:pat => $read:expr, |$value:ident| $write:expr;)*) => {
        $(impl AttributeValue for $rust {
            fn expected() -> String {
                $expected.into()
            }

            #[allow(unreachable_patterns)]
            fn from_attribute(attribute: &Attribute) -> Option<Self> {
                match attribute {
                    $pattern => $read,
                    _ => None,
                }
            }

            fn into_attribute(self) -> Option<Attribute> {
                let $value = self;
                Some($write)
            }
        })*
    };
}

attribute_values! {
    Attribute, "an attribute": any => Some(any.clone()), |value| value;
    bool, "true or false": Attribute::Bool(value) => Some(*value), |value| Attribute::Bool(value);
    i64, "an integer": Attribute::Int(value, _) => Some(*value), |value| Attribute::Int(value, DType::I64.into());
    i32, "a 32-bit integer": Attribute::Int(value, _) => (*value).try_into().ok(),
        |value| Attribute::Int(value.into(), DType::I32.into());
    usize, "an integer that is not negative": Attribute::Int(value, _) => (*value).try_into().ok(),
        |value| Attribute::Int(value as i64, DType::I64.into());
    f32, "a float": Attribute::Float(value, _) => Some(value.get() as f32),
        |value| Attribute::Float(FloatBits::new(value.into()), DType::F32);
    f64, "a float": Attribute::Float(value, _) => Some(value.get()),
        |value| Attribute::Float(FloatBits::new(value), DType::F64);
    Name, "a string": text => text.as_str().map(Name::new), |value| Attribute::string(value.as_str());
    Arc<[u8]>, "a string": Attribute::String(bytes) => Some(bytes.clone()), |value| Attribute::String(value);
    Type, "a type": Attribute::Type(ty) => Some(ty.clone()), |value| Attribute::Type(value);
    DType, "an element type": Attribute::Type(ty) => match ty.kind() {
        TypeKind::Scalar(dtype) => Some(*dtype),
        _ => None,
    }, |value| Attribute::Type(value.into());
    Shape, "a shape": Attribute::Shape(shape) => Some((**shape).clone()), |value| Attribute::Shape(value.into());
    Symbol, "a symbol": Attribute::Symbol(symbol) => Some(symbol.clone()), |value| Attribute::Symbol(value);
    Elements, "a constant tensor": Attribute::Elements(elements) => Some(elements.clone()),
        |value| Attribute::Elements(value);
    Attributes, "a dictionary": Attribute::Dict(entries) => Some((**entries).clone()),
        |value| Attribute::Dict(value.into());
    Vec<i64>, "a list of integers": list => integers(list),
        |values| Attribute::DenseArray(Tensor::vector(values).into());
    Vec<usize>, "a list of integers that are not negative":
        list => integers(list)?.into_iter().map(|value| value.try_into().ok()).collect(),
        |values| Attribute::DenseArray(Tensor::vector(values.iter().map(|&value| value as i64).collect()).into());
    Vec<bool>, "a list of booleans": list => Some(integers(list)?.iter().map(|&value| value != 0).collect()),
        |values| Attribute::DenseArray(Tensor::vector(values).into());
}

/// Reads any of the three spellings of a list of integers.
fn integers(list: &Attribute) -> Option<Vec<i64>> {
    // A splat can claim any length, and no list of axes or groups is this long.
    const LONGEST_SPLAT: usize = 1 << 20;
    match list {
        Attribute::DenseArray(tensor) => tensor.to_i64s().ok(),
        Attribute::Elements(elements)
            if elements.ty().shape().element_count().get()? <= LONGEST_SPLAT =>
        {
            elements.tensor().ok()?.to_i64s().ok()
        }
        Attribute::Array(items) => {
            items.iter().map(|item| item.to().or(item.to::<bool>().map(i64::from))).collect()
        }
        _ => None,
    }
}

impl<T: AttributeValue> AttributeValue for Option<T> {
    fn expected() -> String {
        T::expected()
    }

    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        T::from_attribute(attribute).map(Some)
    }

    fn into_attribute(self) -> Option<Attribute> {
        self?.into_attribute()
    }

    fn when_absent() -> Option<Self> {
        Some(None)
    }
}

/// A list written in square brackets, where a `Vec` is written as a dense array.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        List(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const N: usize> From<[T; N]> for List<T> {
    fn from(items: [T; N]) -> Self {
        List(items.into())
    }
}

impl<T: AttributeValue> AttributeValue for List<T> {
    fn expected() -> String {
        format!("a list in which each item is {}", T::expected())
    }

    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let Attribute::Array(items) = attribute else { return None };
        items.iter().map(T::from_attribute).collect::<Option<_>>().map(List)
    }

    fn into_attribute(self) -> Option<Attribute> {
        Some(Attribute::Array(self.0.into_iter().filter_map(T::into_attribute).collect()))
    }
}

/// Declares an enum that an attribute holds, each case with its spelling. With a kind, such as
/// `"stablehlo.precision"`, it is an [`Attribute::Enum`]; without one it is a string.
///
/// ```
/// tenfold_ir::attribute_enum! {
///     /// How a window meets the edge.
///     pub Padding { Same = "SAME", Valid = "VALID" }
/// }
/// assert_eq!(tenfold_ir::Attribute::string("SAME").to(), Some(Padding::Same));
/// ```
#[macro_export]
macro_rules! attribute_enum {
    ($(#[$doc:meta])* $vis:vis $name:ident $($kind:literal)? { $($case:ident = $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        $vis enum $name { $($case),+ }

        #[allow(dead_code)]
        impl $name {
            const KIND: &str = concat!($($kind)?);
            pub const ALL: &[$name] = &[$($name::$case),+];

            pub fn name(self) -> &'static str {
                match self { $($name::$case => $text),+ }
            }

            pub fn from_name(name: &str) -> Option<$name> {
                $name::ALL.iter().copied().find(|case| case.name() == name)
            }
        }

        impl $crate::AttributeValue for $name {
            fn expected() -> String {
                format!("one of {}", [$($text),+].join(", "))
            }

            fn from_attribute(attribute: &$crate::Attribute) -> Option<$name> {
                match attribute {
                    $crate::Attribute::Enum(case) if case.0 == $name::KIND => $name::from_name(&case.1),
                    other => $name::from_name(other.as_str().filter(|_| $name::KIND.is_empty())?),
                }
            }

            fn into_attribute(self) -> Option<$crate::Attribute> {
                Some(match $name::KIND {
                    "" => $crate::Attribute::string(self.name()),
                    kind => $crate::Attribute::enum_case(kind, self.name()),
                })
            }
        }
    };
}
