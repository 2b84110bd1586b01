//! Number literals, and their values in each element type.

use super::Parser;
use crate::text::floats;
use crate::{DType, Result, Scalar, Signedness, Type, TypeKind};

/// A literal whose type is not known yet.
#[derive(Clone, Copy)]
pub(super) struct Number<'a> {
    position: usize,
    pub text: &'a str,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Decimal,
    Hexadecimal,
    Float,
}

impl Number<'_> {
    pub fn is_float(self) -> bool {
        self.kind == Kind::Float
    }

    fn integer(self) -> Option<i128> {
        match (self.kind, self.text.strip_prefix('-')) {
            (Kind::Decimal, _) => self.text.parse().ok(),
            (Kind::Hexadecimal, None) => i128::from_str_radix(&self.text[2..], 16).ok(),
            (Kind::Hexadecimal, Some(text)) => Some(-i128::from_str_radix(&text[2..], 16).ok()?),
            (Kind::Float, _) => None,
        }
    }
}

impl<'a> Parser<'a> {
    pub(super) fn number(&mut self) -> Result<Number<'a>> {
        let position = self.mark();
        let sign = usize::from(self.byte(0) == b'-');
        if !self.byte(sign).is_ascii_digit() {
            return Err(self.expected("a number"));
        }
        self.position += sign;
        let kind = if self.rest().starts_with("0x") && self.byte(2).is_ascii_hexdigit() {
            self.position += 2;
            self.take_while(|byte| byte.is_ascii_hexdigit());
            Kind::Hexadecimal
        } else {
            self.take_while(|byte| byte.is_ascii_digit());
            if self.fraction() { Kind::Float } else { Kind::Decimal }
        };
        Ok(Number { position, text: &self.text[position..self.position], kind })
    }

    /// Takes the decimals and the exponent of a float, if there are any.
    fn fraction(&mut self) -> bool {
        let start = self.position;
        if self.byte(0) == b'.' {
            self.position += 1;
            self.take_while(|byte| byte.is_ascii_digit());
        }
        let digits = 1 + usize::from(matches!(self.byte(1), b'+' | b'-'));
        if matches!(self.byte(0), b'e' | b'E') && self.byte(digits).is_ascii_digit() {
            self.position += digits;
            self.take_while(|byte| byte.is_ascii_digit());
        }
        self.position > start
    }

    /// An integer that fits a `T`.
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let number = self.number()?;
        number.integer().and_then(|value| value.try_into().ok()).ok_or_else(|| {
            let fault = if number.is_float() { "is not an integer" } else { "is out of range" };
            self.error_at(number.position, format!("{:.40} {fault}", number.text))
        })
    }

    /// `[1, 2]`
    pub fn integers(&mut self) -> Result<Vec<i64>> {
        self.list("[", "]", Parser::integer)
    }

    /// An `f64`, in decimal or as its bits.
    pub fn float(&mut self) -> Result<f64> {
        let number = self.number()?;
        self.float_bits(number, DType::F64).map(f64::from_bits)
    }

    /// The stored bits of `number` as an element of type `ty`, which is stored as `dtype`.
    pub(super) fn number_bits(&self, number: Number, ty: &Type, dtype: DType) -> Result<u64> {
        if dtype.is_float() {
            return self.float_bits(number, dtype);
        }
        let (bits, signedness) = match ty.kind() {
            TypeKind::Integer { bits, signedness } => (*bits, *signedness),
            _ if dtype.is_signed() || dtype == DType::Bool => (dtype.bits(), Signedness::Signless),
            _ => (dtype.bits(), Signedness::Unsigned),
        };
        let (half, whole) = ((1_i128 << bits) / 2, 1_i128 << bits);
        let (least, end) = match signedness {
            Signedness::Signless => (-half, whole),
            Signedness::Signed => (-half, half),
            Signedness::Unsigned => (0, whole),
        };
        let Some(value) = number.integer().filter(|value| (least..end).contains(value)) else {
            let (text, most) = (number.text, end - 1);
            let message =
                format!("{ty} needs an integer from {least} to {most}, but got {text:.40}");
            return Err(self.error_at(number.position, message));
        };
        let wraps = dtype.is_signed() && bits > 0 && value >= half;
        Ok(Scalar::Int(if wraps { value - whole } else { value }).to_bits(dtype) as u64)
    }

    fn float_bits(&self, number: Number, dtype: DType) -> Result<u64> {
        let bits = match number.kind {
            Kind::Hexadecimal => number
                .integer()
                .filter(|bits| bits >> dtype.bits() == 0 && !number.text.starts_with('-'))
                .map(|bits| bits as u64),
            _ => number.text.parse().ok().map(|value| floats::to_bits(dtype, value)),
        };
        bits.ok_or_else(|| {
            let message = format!("{:.40} is not a bit pattern of {}", number.text, dtype.name());
            self.error_at(number.position, message)
        })
    }
}
