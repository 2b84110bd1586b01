//! Numbers to text as C's `printf` writes them, and back as TensorFlow reads them.

use tenfold_ir::{DType, Scalar};

/// The letters `f`, `e` and `g` of a format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    Fixed,
    Scientific,
    Shortest,
}

/// A format with at most one flag: one of ` +-0#`.
#[derive(Clone, Copy)]
pub struct Format {
    pub flag: Option<u8>,
    pub width: usize,
    pub precision: Option<usize>,
    pub notation: Notation,
}

impl Format {
    pub fn integer(&self, value: i128, is_signed: bool) -> Vec<u8> {
        let sign = if is_signed { self.sign(value < 0) } else { "" };
        self.pad(sign, value.unsigned_abs().to_string().as_bytes(), true)
    }

    pub fn float(&self, value: f64) -> Vec<u8> {
        let digits = match value.abs() {
            f64::INFINITY => "inf".into(),
            _ if value.is_nan() => "nan".into(),
            size => self.digits(size),
        };
        self.pad(self.sign(value.is_sign_negative()), digits.as_bytes(), value.is_finite())
    }

    pub fn string(&self, bytes: &[u8]) -> Vec<u8> {
        self.pad("", &bytes[..bytes.len().min(self.precision.unwrap_or(usize::MAX))], false)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match self.flag {
            _ if is_negative => "-",
            Some(b'+') => "+",
            Some(b' ') => " ",
            _ => "",
        }
    }

    fn pad(&self, sign: &str, body: &[u8], takes_zeros: bool) -> Vec<u8> {
        let (sign, room) = (sign.as_bytes(), self.width.saturating_sub(sign.len() + body.len()));
        match self.flag {
            Some(b'-') => [sign, body, &vec![b' '; room]].concat(),
            Some(b'0') if takes_zeros => [sign, &vec![b'0'; room], body].concat(),
            _ => [&vec![b' '; room], sign, body].concat(),
        }
    }

    fn digits(&self, size: f64) -> String {
        let precision = self.precision.unwrap_or(6);
        let (mut digits, exponent) = match self.notation {
            Notation::Fixed => (fixed(size, precision), None),
            Notation::Scientific => scientific(size, precision),
            Notation::Shortest => match scientific(size, precision.max(1) - 1) {
                (_, Some(power)) if (-4..precision.max(1) as i64).contains(&power) => {
                    (fixed(size, (precision.max(1) as i64 - 1 - power) as usize), None)
                }
                other => other,
            },
        };
        match (self.flag == Some(b'#'), digits.contains('.')) {
            (true, false) => digits.push('.'),
            (false, true) if self.notation == Notation::Shortest => {
                digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
            }
            _ => {}
        }
        exponent.map_or(digits.clone(), |power| format!("{digits}e{power:+03}"))
    }
}

/// No `f64` has a digit but zero after this many, and Rust's formats stop short of C's.
const MOST_DIGITS: usize = 1100;

fn fixed(size: f64, precision: usize) -> String {
    let exact = precision.min(MOST_DIGITS);
    format!("{size:.exact$}") + &"0".repeat(precision - exact)
}

fn scientific(size: f64, precision: usize) -> (String, Option<i64>) {
    let exact = precision.min(MOST_DIGITS);
    let text = format!("{size:.exact$e}");
    let (digits, power) = text.split_once('e').unwrap_or_default();
    (digits.to_string() + &"0".repeat(precision - exact), power.parse().ok())
}

/// The number of type `dtype` that `text` spells, between any spaces. Floats may be hexadecimal.
pub fn parse(text: &[u8], dtype: DType) -> Option<Scalar> {
    let text = str::from_utf8(crate::strip(text)).ok()?;
    if let Some((least, most)) = dtype.integer_range() {
        let value: i128 = text.parse().ok().filter(|_| least < 0 || !text.starts_with('-'))?;
        return (least..=most).contains(&value).then_some(Scalar::Int(value));
    }
    let decimal = match dtype {
        DType::F32 => text.parse::<f32>().map(f64::from),
        _ => text.parse(),
    };
    decimal.ok().or_else(|| unusual_float(&text.to_ascii_lowercase())).map(Scalar::Float)
}

/// Reads such floats as `0x1.8p3` and `nan(7)`.
fn unusual_float(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    if let Some(payload) = text.strip_prefix("nan(").and_then(|rest| rest.strip_suffix(')')) {
        return payload.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(f64::NAN);
    }
    let text = text.strip_prefix("0x")?;
    let (digits, power) = text.split_once('p').unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut power = i64::from(power.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0_u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        match mantissa >> 60 {
            0 => mantissa = mantissa << 4 | digit,
            // A digit that does not fit still decides the rounding.
            _ => (mantissa, power) = (mantissa | u64::from(digit != 0), power + 4),
        }
    }
    let power = power.clamp(-2000, 2000) as i32;
    let size = mantissa as f64 * 2_f64.powi(power / 2) * 2_f64.powi(power - power / 2);
    (whole.len() + fraction.len() > 0).then_some(sign * size)
}
