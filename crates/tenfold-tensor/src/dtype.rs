//! Element types.

use std::fmt;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::FloatFormat;

/// A family of element types that compute alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
    String,
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $class:ident $bits:literal,)*) => {
        /// The type of a tensor's elements. Types narrower than a byte take one byte each,
        /// sign-extended if they are signed integers.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum DType { $($variant),* }

        impl DType {
            /// Every element type.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The name in MLIR's syntax.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name),* }
            }

            /// The type that MLIR calls `name`.
            pub fn from_name(name: &str) -> Option<DType> {
                match name { $($name => Some(DType::$variant),)* _ => None }
            }

            pub const fn class(self) -> Class {
                match self { $(DType::$variant => Class::$class),* }
            }

            /// The significant bits of one element; 0 for strings.
            pub const fn bits(self) -> u32 {
                match self { $(DType::$variant => $bits),* }
            }
        }
    };
}

dtypes! {
    Bool "i1" Bool 1,
    I2 "i2" Signed 2,
    I4 "i4" Signed 4,
    I8 "i8" Signed 8,
    I16 "i16" Signed 16,
    I32 "i32" Signed 32,
    I64 "i64" Signed 64,
    U2 "ui2" Unsigned 2,
    U4 "ui4" Unsigned 4,
    U8 "ui8" Unsigned 8,
    U16 "ui16" Unsigned 16,
    U32 "ui32" Unsigned 32,
    U64 "ui64" Unsigned 64,
    F4E2M1FN "f4E2M1FN" Float 4,
    F6E2M3FN "f6E2M3FN" Float 6,
    F6E3M2FN "f6E3M2FN" Float 6,
    F8E3M4 "f8E3M4" Float 8,
    F8E4M3 "f8E4M3" Float 8,
    F8E4M3FN "f8E4M3FN" Float 8,
    F8E4M3FNUZ "f8E4M3FNUZ" Float 8,
    F8E4M3B11FNUZ "f8E4M3B11FNUZ" Float 8,
    F8E5M2 "f8E5M2" Float 8,
    F8E5M2FNUZ "f8E5M2FNUZ" Float 8,
    F8E8M0FNU "f8E8M0FNU" Float 8,
    BF16 "bf16" Float 16,
    F16 "f16" Float 16,
    F32 "f32" Float 32,
    F64 "f64" Float 64,
    C64 "complex<f32>" Complex 64,
    C128 "complex<f64>" Complex 128,
    String "!tf_type.string" String 0,
}

impl DType {
    /// The bytes that one element takes in a buffer; 0 for strings.
    pub const fn width(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub const fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    pub const fn is_signed(self) -> bool {
        matches!(self.class(), Class::Signed)
    }

    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }

    pub const fn is_complex(self) -> bool {
        matches!(self.class(), Class::Complex)
    }

    /// The type of a complex number's parts; any other type is its own.
    pub const fn real(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    /// The smallest and largest value of an integer or boolean type.
    pub const fn integer_range(self) -> Option<(i128, i128)> {
        match self.class() {
            Class::Signed => Some((-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1)),
            Class::Unsigned | Class::Bool => Some((0, (1 << self.bits()) - 1)),
            _ => None,
        }
    }

    /// The bit layout of a float type.
    pub const fn float_format(self) -> Option<FloatFormat> {
        FloatFormat::of(self)
    }
}

/// Writes the name that users of NumPy and TensorFlow know, such as `float32`.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.bits();
        match self.class() {
            Class::Bool => f.write_str("bool"),
            Class::Signed => write!(f, "int{bits}"),
            Class::Unsigned => write!(f, "uint{bits}"),
            Class::Float if *self == DType::BF16 => f.write_str("bfloat16"),
            Class::Float if bits >= 16 => write!(f, "float{bits}"),
            Class::Float => write!(f, "float{bits}_{}", self.name()[2..].to_lowercase()),
            Class::Complex => write!(f, "complex{bits}"),
            Class::String => f.write_str("string"),
        }
    }
}

/// A Rust type whose slices are the elements of a tensor.
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync {
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust { const DTYPE: DType = DType::$dtype; })*
    };
}

elements! {
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32,
    u64 => U64, bf16 => BF16, f16 => F16, f32 => F32, f64 => F64, Complex32 => C64, Complex64 => C128
}
