//! One element of any numeric type, for code where generality matters more than speed.

use num_complex::Complex64;

use crate::{Class, DType};

/// A number, widened so that it holds an element of any numeric type exactly.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(Complex64),
}

impl Scalar {
    /// The value, or the real part of a complex one.
    pub fn to_f64(self) -> f64 {
        match self {
            Scalar::Bool(value) => f64::from(value),
            Scalar::Int(value) => value as f64,
            Scalar::Float(value) => value,
            Scalar::Complex(value) => value.re,
        }
    }

    /// The value rounded towards zero; NaN gives 0.
    pub fn to_i128(self) -> i128 {
        match self {
            Scalar::Int(value) => value,
            other => other.to_f64() as i128,
        }
    }

    pub fn to_complex(self) -> Complex64 {
        match self {
            Scalar::Complex(value) => value,
            other => other.to_f64().into(),
        }
    }

    pub fn is_zero(self) -> bool {
        self.to_complex() == Complex64::ZERO
    }

    /// The element of type `dtype` whose bit pattern is the low bits of `bits`.
    pub fn from_bits(dtype: DType, bits: u128) -> Scalar {
        let unused = 128 - dtype.bits().max(1);
        let part = |shift: u32| Scalar::from_bits(dtype.real(), bits >> shift).to_f64();
        match (dtype.class(), dtype.float_format()) {
            _ if dtype == DType::F32 => Scalar::Float(f32::from_bits(bits as u32).into()),
            (_, Some(format)) => Scalar::Float(format.decode((bits << unused >> unused) as u64)),
            (Class::Bool, _) => Scalar::Bool(bits & 1 != 0),
            (Class::Signed, _) => Scalar::Int((bits << unused) as i128 >> unused),
            (Class::Complex, _) => Scalar::Complex(Complex64::new(part(0), part(dtype.bits() / 2))),
            _ => Scalar::Int((bits << unused >> unused) as i128),
        }
    }

    /// The stored bits of this value converted to `dtype`. Integers wrap, floats saturate when
    /// they become integers, and anything but zero is true.
    pub fn to_bits(self, dtype: DType) -> u128 {
        if let Some(format) = dtype.float_format() {
            return match (dtype, self) {
                // Going through f64 would round a wide integer twice.
                (DType::F32, Scalar::Int(value)) => (value as f32).to_bits().into(),
                (DType::F32, _) => (self.to_f64() as f32).to_bits().into(),
                _ => format.encode(self.to_f64()).into(),
            };
        }
        match (dtype.class(), dtype.integer_range(), self) {
            (Class::Bool, ..) => (!self.is_zero()).into(),
            (_, Some(_), Scalar::Int(value)) => {
                Scalar::from_bits(dtype, value as u128).to_i128() as u128
            }
            (_, Some((min, max)), _) => self.to_i128().clamp(min, max) as u128,
            (Class::Complex, ..) => {
                let part = |value: f64| Scalar::Float(value).to_bits(dtype.real());
                let value = self.to_complex();
                part(value.re) | part(value.im) << (dtype.bits() / 2)
            }
            _ => 0,
        }
    }

    /// This value as the nearest element of `dtype`; see [`Scalar::to_bits`].
    pub fn convert(self, dtype: DType) -> Scalar {
        Scalar::from_bits(dtype, self.to_bits(dtype))
    }
}

macro_rules! scalar_from {
    ($($rust:ty => $variant:ident as $wide:ty),*) => {
        $(impl From<$rust> for Scalar {
            fn from(value: $rust) -> Scalar {
                Scalar::$variant(value as $wide)
            }
        })*
    };
}

scalar_from! {
    bool => Bool as bool, i32 => Int as i128, i64 => Int as i128, i128 => Int as i128,
    u64 => Int as i128, usize => Int as i128, f32 => Float as f64, f64 => Float as f64,
    Complex64 => Complex as Complex64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_wrap_and_floats_saturate() {
        assert_eq!(Scalar::Int(9).convert(DType::I4), Scalar::Int(-7));
        assert_eq!(Scalar::Int(-1).convert(DType::U64), Scalar::Int(u64::MAX.into()));
        assert_eq!(Scalar::Float(1e9).convert(DType::I8), Scalar::Int(127));
        assert_eq!(Scalar::Float(f64::NAN).convert(DType::I8), Scalar::Int(0));
        assert_eq!(Scalar::Float(0.5).convert(DType::Bool), Scalar::Bool(true));
    }

    #[test]
    fn complex_parts_keep_their_places() {
        let value = Scalar::Complex(Complex64::new(1.5, -2.0));
        assert_eq!(value.convert(DType::C64), value);
        assert_eq!(value.convert(DType::C128), value);
    }
}
