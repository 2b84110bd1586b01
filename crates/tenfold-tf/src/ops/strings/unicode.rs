//! Ops that take strings as text.

use tenfold_ir::{Attribute, AttributeValue, OpView, attribute_enum};
use tenfold_text::unicode::{Encoding, script};

use super::{Strings, TextOperand, elementwise, positions, vector_of};
use crate::ops::prelude::*;

attribute_enum! {
    /// Which letters have a case.
    pub Letters { Ascii = "", All = "utf-8" }
}

attribute_enum! {
    /// What becomes of malformed text.
    pub Errors { Strict = "strict", Replace = "replace", Ignore = "ignore" }
}

attribute_enum! {
    /// The encodings that TensorFlow writes.
    pub Written { Utf8 = "UTF-8", Utf16 = "UTF-16-BE", Utf32 = "UTF-32-BE" }
}

const REPLACEMENT: i32 = 0xfffd;

host_op! {
    /// Puts each string in lower case.
    Pure "tf.StringLower" StringLower(input: Text) { encoding: Letters = Letters::Ascii } -> output
}

host_op! {
    /// Puts each string in upper case.
    Pure "tf.StringUpper" StringUpper(input: Text) { encoding: Letters = Letters::Ascii } -> output
}

host_op! {
    /// ICU's number for the script of each code point.
    Pure "tf.UnicodeScript" UnicodeScript(input: Index) -> output
}

host_op! {
    /// Converts each string to another encoding.
    Pure "tf.UnicodeTranscode" UnicodeTranscode(input: Text) {
        input_encoding: Name, output_encoding: Written, errors: Errors = Errors::Replace,
        replacement_char: i32 = REPLACEMENT, replace_control_characters: bool = false,
    } -> output
}

elementwise! {
    StringLower(input) -> String, |op, _| op.input.map_strings(|string| Ok(match op.encoding {
        Letters::Ascii => string.to_ascii_lowercase(),
        Letters::All => before_nul(string).to_lowercase().into(),
    }));
    StringUpper(input) -> String, |op, _| op.input.map_strings(|string| Ok(match op.encoding {
        Letters::Ascii => string.to_ascii_uppercase(),
        Letters::All => before_nul(string).to_uppercase().into(),
    }));
    UnicodeScript(input) -> I32, |op, _| {
        let scripts = op.input.slice()?.iter().map(|&code| script(code)).collect();
        Ok(Tensor::from_vec(op.input.data()?.shape(), scripts)?)
    };
    UnicodeTranscode(input) -> String, |op, _| {
        let mut decoder = Decoder::new(&op.input_encoding, op.errors, op.replacement_char)?;
        decoder.replaces_controls = op.replace_control_characters;
        op.input.map_strings(|string| {
            let mut bytes = Vec::with_capacity(string.len());
            let has_controls = decoder.decode(string, |code, _| op.output_encoding.write(code, &mut bytes))?;
            ensure!(!has_controls || op.errors != Errors::Strict, "found a control character");
            Ok(bytes)
        })
    };
}

/// TensorFlow hands ICU a C string.
fn before_nul(string: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&string[..memchr::memchr(0, string).unwrap_or(string.len())])
}

impl Written {
    fn write(self, code: u32, bytes: &mut Vec<u8>) {
        match (self, char::from_u32(code)) {
            (Written::Utf8, known) => {
                bytes.extend(
                    known.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).bytes(),
                );
            }
            (Written::Utf16, Some(known)) => {
                bytes.extend(
                    known.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| unit.to_be_bytes()),
                );
            }
            (Written::Utf16, None) => bytes.extend((code as u16).to_be_bytes()),
            (Written::Utf32, _) => bytes.extend(code.to_be_bytes()),
        }
    }
}

fn code_point(replacement: i32) -> Result<u32> {
    let code = u32::try_from(replacement).ok().filter(|&code| code <= char::MAX.into());
    code.ok_or_else(|| error!("needs 'replacement_char' to be a code point, but got {replacement}"))
}

struct Decoder {
    encoding: Encoding,
    errors: Errors,
    replacement: u32,
    replaces_controls: bool,
}

impl Decoder {
    fn new(name: &str, errors: Errors, replacement: i32) -> Result<Decoder> {
        let encoding = Encoding::named(name)
            .ok_or_else(|| error!("does not support the encoding '{name}'"))?;
        Ok(Decoder {
            encoding,
            errors,
            replacement: code_point(replacement)?,
            replaces_controls: false,
        })
    }

    /// Gives each code point with its offset, and tells whether a control character was replaced.
    fn decode(&self, string: &[u8], mut each: impl FnMut(u32, usize)) -> Result<bool> {
        let (mut malformed, mut has_controls) = (None, false);
        self.encoding.decode(string, |character, offset| {
            match character {
                Some(kept) if !self.replaces_controls || kept >= ' ' => {
                    return each(kept.into(), offset);
                }
                Some(_) => has_controls = true,
                None => malformed = malformed.or(Some(offset)),
            }
            if self.errors != Errors::Ignore {
                each(self.replacement, offset);
            }
        });
        match malformed.filter(|_| self.errors == Errors::Strict) {
            Some(offset) => {
                Err(error!("found malformed text at byte {offset} of {}", super::shown(string)))
            }
            None => Ok(has_controls),
        }
    }
}

fn splits_type(op: &OpView) -> Option<Attribute> {
    derived::element(op).or(DType::I64.into_attribute())
}

macro_rules! decoders {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident -> $count:literal: $($result:ident),+;)*) => {
        $(host_op! {
            $(#[doc = $doc])*
            Pure $name $view(input: Text) {
                input_encoding: Name, errors: Errors = Errors::Replace,
                replacement_char: i32 = REPLACEMENT, replace_control_characters: bool = false,
                splits "Tsplits": DType => splits_type,
            } -> $($result),+
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                let rows = self.input.shape().element_count();
                let splits = Type::tensor([rows + 1][..].into(), self.splits);
                Ok([splits, vector_of(DType::I32), vector_of(DType::I64)][..$count].into())
            }

            fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
                let mut decoder = Decoder::new(&self.input_encoding, self.errors, self.replacement_char)?;
                decoder.replaces_controls = self.replace_control_characters;
                Ok(decode_all(&self.input, &decoder, self.splits)?[..$count].into())
            }
        })*
    };
}

decoders! {
    /// The code points of the strings, as a ragged matrix.
    "tf.UnicodeDecode" UnicodeDecode -> 2: row_splits, char_values;
    /// The code points of the strings, as a ragged matrix, and the byte at which each begins.
    "tf.UnicodeDecodeWithOffsets" UnicodeDecodeWithOffsets -> 3: row_splits, char_values, char_to_byte_starts;
}

fn decode_all(input: &Operand, decoder: &Decoder, splits_type: DType) -> Result<[Tensor; 3]> {
    let (mut splits, mut codes, mut offsets) = (vec![0], Vec::new(), Vec::new());
    tenfold_tensor::limits::check_allocation(input.strings()?.iter().map(Vec::len).sum(), 12)?;
    for string in input.strings()? {
        decoder.decode(string, |code, offset| {
            codes.push(code as i32);
            offsets.push(offset as i64);
        })?;
        splits.push(codes.len() as i64);
    }
    Ok([positions(splits, splits_type)?, Tensor::vector(codes), Tensor::vector(offsets)])
}

host_op! {
    /// A string for each row of a ragged matrix of code points.
    Pure "tf.UnicodeEncode" UnicodeEncode(input_values: Index, input_splits: Index) {
        errors: Errors = Errors::Replace, output_encoding: Written, replacement_char: i32 = REPLACEMENT,
    } -> output
}

impl HostRules for UnicodeEncode {
    fn verify(&self) -> Result<()> {
        self.input_values.expect_rank("input_values", 1)?;
        self.input_splits.expect_rank("input_splits", 1)
    }

    fn infer(&self) -> Result<Type> {
        let rows = self.input_splits.dim(0).map(|count| count.saturating_sub(1));
        Ok(Type::tensor([rows][..].into(), DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (codes, replacement) =
            (self.input_values.slice::<i32>()?, code_point(self.replacement_char)?);
        let mut strings = Strings::default();
        for row in self.input_splits.rows("input_splits", codes.len())? {
            let mut bytes = Vec::with_capacity(row.len());
            for &code in &codes[row] {
                match (char::from_u32(code as u32), self.errors) {
                    (Some(known), _) => self.output_encoding.write(known.into(), &mut bytes),
                    (None, Errors::Replace) => self.output_encoding.write(replacement, &mut bytes),
                    (None, Errors::Strict) => bail!("needs code points, but got {code}"),
                    (None, Errors::Ignore) => {}
                }
            }
            strings.push(bytes)?;
        }
        strings.vector()
    }
}
