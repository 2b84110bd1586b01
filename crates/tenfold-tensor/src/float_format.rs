//! The bit layouts of float types, with exact decoding and round-to-nearest-even encoding.

use crate::DType;

/// How a format spends its special bit patterns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// No infinity; a magnitude of all ones is NaN.
    NanIsAllOnes,
    /// No infinity; the pattern of negative zero is NaN.
    NanIsNegativeZero,
    /// Every pattern is a finite number, so overflow saturates.
    None,
    /// Unsigned powers of two with no zero; all ones is NaN.
    PowersOfTwo,
}

/// The bit layout of a float type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FloatFormat {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    specials: Specials,
}

impl FloatFormat {
    pub(crate) const fn of(dtype: DType) -> Option<FloatFormat> {
        let (exponent_bits, mantissa_bits, bias, specials) = match dtype {
            DType::F4E2M1FN => (2, 1, 1, Specials::None),
            DType::F6E2M3FN => (2, 3, 1, Specials::None),
            DType::F6E3M2FN => (3, 2, 3, Specials::None),
            DType::F8E3M4 => (3, 4, 3, Specials::Ieee),
            DType::F8E4M3 => (4, 3, 7, Specials::Ieee),
            DType::F8E4M3FN => (4, 3, 7, Specials::NanIsAllOnes),
            DType::F8E4M3FNUZ => (4, 3, 8, Specials::NanIsNegativeZero),
            DType::F8E4M3B11FNUZ => (4, 3, 11, Specials::NanIsNegativeZero),
            DType::F8E5M2 => (5, 2, 15, Specials::Ieee),
            DType::F8E5M2FNUZ => (5, 2, 16, Specials::NanIsNegativeZero),
            DType::F8E8M0FNU => (8, 0, 127, Specials::PowersOfTwo),
            DType::BF16 => (8, 7, 127, Specials::Ieee),
            DType::F16 => (5, 10, 15, Specials::Ieee),
            DType::F32 => (8, 23, 127, Specials::Ieee),
            DType::F64 => (11, 52, 1023, Specials::Ieee),
            _ => return None,
        };
        Some(FloatFormat { exponent_bits, mantissa_bits, bias, specials })
    }

    /// Whether the format can hold an infinity.
    pub fn has_infinity(self) -> bool {
        self.specials == Specials::Ieee
    }

    /// The largest finite value.
    pub fn max_finite(self) -> f64 {
        self.decode(self.max_finite_bits())
    }

    /// The value of a bit pattern.
    pub fn decode(self, bits: u64) -> f64 {
        if self.mantissa_bits == 52 {
            return f64::from_bits(bits);
        }
        let magnitude = bits & (self.sign_bit() - 1);
        let negative = bits & self.sign_bit() != 0;
        let exponent = (magnitude >> self.mantissa_bits) as i32;
        let fraction = magnitude & ((1 << self.mantissa_bits) - 1);
        let value = match self.specials {
            Specials::NanIsNegativeZero if negative && magnitude == 0 => return f64::NAN,
            Specials::Ieee if magnitude == self.max_finite_bits() + 1 => f64::INFINITY,
            _ if magnitude > self.max_finite_bits() => f64::NAN,
            Specials::PowersOfTwo => power_of_two(exponent - self.bias),
            _ if exponent == 0 => fraction as f64 * self.unit(1 - self.bias),
            _ => (fraction | 1 << self.mantissa_bits) as f64 * self.unit(exponent - self.bias),
        };
        if negative { -value } else { value }
    }

    /// The bit pattern nearest to `value`, ties to even.
    pub fn encode(self, value: f64) -> u64 {
        if self.mantissa_bits == 52 {
            return value.to_bits();
        }
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        let unsigned_only = self.specials == Specials::PowersOfTwo;
        if value.is_nan() || (unsigned_only && value <= 0.0) {
            return self.nan_bits(sign);
        }
        let lowest = if unsigned_only { -self.bias } else { 1 - self.bias };
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(lowest, 1000);
        let units = (value.abs() / self.unit(exponent)).round_ties_even().min(1e15) as u64;
        // A carry out of the mantissa lands in the exponent, which is the right result.
        let magnitude = (((exponent - lowest) as u64) << self.mantissa_bits) + units;
        let magnitude = magnitude.saturating_sub(u64::from(unsigned_only));
        match self.specials {
            Specials::NanIsNegativeZero if magnitude == 0 => 0,
            _ if magnitude <= self.max_finite_bits() => sign | magnitude,
            Specials::Ieee => sign | (self.max_finite_bits() + 1),
            Specials::None => sign | self.max_finite_bits(),
            _ => self.nan_bits(sign),
        }
    }

    /// The value of this format nearest to `value`.
    pub fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value))
    }

    fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The unit in the last place of numbers with this exponent.
    fn unit(self, exponent: i32) -> f64 {
        power_of_two(exponent - self.mantissa_bits as i32)
    }

    fn max_finite_bits(self) -> u64 {
        let all_ones = self.sign_bit() - 1;
        match self.specials {
            Specials::Ieee => all_ones - (1 << self.mantissa_bits),
            Specials::NanIsAllOnes | Specials::PowersOfTwo => all_ones - 1,
            Specials::NanIsNegativeZero | Specials::None => all_ones,
        }
    }

    fn nan_bits(self, sign: u64) -> u64 {
        match self.specials {
            Specials::Ieee => sign | (self.max_finite_bits() + 1) | 1 << (self.mantissa_bits - 1),
            Specials::NanIsAllOnes => sign | (self.sign_bit() - 1),
            Specials::PowersOfTwo => self.sign_bit() - 1,
            Specials::NanIsNegativeZero => self.sign_bit(),
            Specials::None => self.sign_bit() ^ sign,
        }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format(dtype: DType) -> FloatFormat {
        dtype.float_format().unwrap()
    }

    #[test]
    fn every_narrow_number_survives_a_round_trip() {
        for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float() && dtype.bits() <= 16) {
            for bits in 0..1 << dtype.bits() {
                let value = format(dtype).decode(bits);
                assert!(value.is_nan() || format(dtype).encode(value) == bits, "{dtype} {bits:#x}");
            }
        }
    }

    #[test]
    fn rounding_agrees_with_the_hardware() {
        let tie = 1.0 + f64::from(f32::EPSILON) / 2.0;
        for value in [0.1, -1e-40, 1e-46, 3.4028235e38, 3.5e38, tie, -0.0, f64::INFINITY] {
            assert_eq!(format(DType::F32).encode(value), u64::from((value as f32).to_bits()));
        }
    }

    #[test]
    fn overflow_follows_the_format() {
        assert_eq!(format(DType::F8E4M3FN).max_finite(), 448.0);
        assert!(format(DType::F8E4M3FN).round(500.0).is_nan());
        assert_eq!(format(DType::F8E5M2).round(1e6), f64::INFINITY);
        assert_eq!(format(DType::F4E2M1FN).round(-100.0), -6.0);
        assert_eq!(format(DType::F8E8M0FNU).round(0.3), 0.25);
    }
}
