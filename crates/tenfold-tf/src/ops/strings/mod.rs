//! Ops that compute on strings.

mod base_64;
mod formatting;
mod hashing;
mod joining;
mod patterns;
mod slicing;
mod unicode;

use std::sync::Arc;

use tenfold_tensor::limits::check_allocation;

pub use self::base_64::*;
pub use self::formatting::*;
pub use self::hashing::*;
pub use self::joining::*;
pub use self::patterns::*;
pub use self::slicing::*;
pub use self::unicode::*;
use super::prelude::*;

family![
    DecodeBase64,
    EncodeBase64,
    AsString,
    Print,
    PrintV2,
    ShardedFilename,
    ShardedFilespec,
    StringFormat,
    StringToNumber,
    Timestamp,
    Fingerprint,
    StringToHashBucket,
    StringToHashBucketFast,
    StringToHashBucketStrong,
    ReduceJoin,
    StringJoin,
    StringNGrams,
    UnsortedSegmentJoin,
    RegexFullMatch,
    RegexReplace,
    StaticRegexFullMatch,
    StaticRegexReplace,
    StringLength,
    StringSplit,
    StringSplitV2,
    StringStrip,
    Substr,
    StringLower,
    StringUpper,
    UnicodeDecode,
    UnicodeDecodeWithOffsets,
    UnicodeEncode,
    UnicodeScript,
    UnicodeTranscode,
];

/// An attribute that is a string, and need not be UTF-8.
pub(super) type Bytes = Arc<[u8]>;

pub(super) fn bytes(text: &str) -> Bytes {
    text.as_bytes().into()
}

/// The strings of a result, which together stay within the memory budget.
#[derive(Default)]
pub(super) struct Strings {
    all: Vec<Vec<u8>>,
    size: usize,
}

impl Strings {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn push(&mut self, string: impl Into<Vec<u8>>) -> Result<()> {
        let string = string.into();
        self.size = check_allocation(self.size + size_of::<Vec<u8>>() + string.len(), 1)?;
        self.all.push(string);
        Ok(())
    }

    /// Adds one string of all `parts`.
    pub fn push_joined<'a>(
        &mut self,
        parts: impl Iterator<Item = &'a [u8]> + Clone,
        separator: &[u8],
    ) -> Result<()> {
        let size = parts
            .clone()
            .fold(0_usize, |size, part| size.saturating_add(part.len() + separator.len()));
        let mut joined = Vec::with_capacity(check_allocation(size, 1)?);
        for (index, part) in parts.enumerate() {
            joined.extend_from_slice(if index > 0 { separator } else { &[] });
            joined.extend_from_slice(part);
        }
        self.push(joined)
    }

    pub fn shaped(self, shape: &[usize]) -> Result<Tensor> {
        Ok(Tensor::from_strings(shape, self.all)?)
    }

    pub fn vector(self) -> Result<Tensor> {
        let count = self.len();
        self.shaped(&[count])
    }
}

/// What the rules of ops on strings ask of an operand.
pub(super) trait TextOperand {
    /// The string in a scalar.
    fn string(&self, name: &str) -> Result<&[u8]>;

    /// A string for each string, in the same shape.
    fn map_strings(&self, each: impl FnMut(&[u8]) -> Result<Vec<u8>>) -> Result<Tensor>;

    /// A number for each string, in the same shape.
    fn map_numbers<T: tenfold_tensor::Element>(
        &self,
        each: impl FnMut(&[u8]) -> T,
    ) -> Result<Tensor>;

    /// The rows that these splits make of `count` values, all of which they must cover.
    fn rows(&self, name: &str, count: usize) -> Result<Vec<std::ops::Range<usize>>>;
}

impl TextOperand for Operand {
    fn string(&self, name: &str) -> Result<&[u8]> {
        self.expect_rank(name, 0)?;
        Ok(&self.strings()?[0])
    }

    fn map_strings(&self, mut each: impl FnMut(&[u8]) -> Result<Vec<u8>>) -> Result<Tensor> {
        let mut results = Strings::default();
        self.strings()?.iter().try_for_each(|string| results.push(each(string)?))?;
        results.shaped(self.data()?.shape())
    }

    fn map_numbers<T: tenfold_tensor::Element>(
        &self,
        mut each: impl FnMut(&[u8]) -> T,
    ) -> Result<Tensor> {
        let numbers = self.strings()?.iter().map(|string| each(string)).collect();
        Ok(Tensor::from_vec(self.data()?.shape(), numbers)?)
    }

    fn rows(&self, name: &str, count: usize) -> Result<Vec<std::ops::Range<usize>>> {
        let splits = self.i64s()?;
        ensure!(
            splits.first() == Some(&0)
                && splits.is_sorted()
                && splits.last() == Some(&(count as i64)),
            "needs '{name}' to rise from 0 to {count}, but got {}",
            self.data()?
        );
        Ok(splits.windows(2).map(|pair| pair[0] as usize..pair[1] as usize).collect())
    }
}

/// A vector of unknown length.
pub(super) fn vector_of(dtype: DType) -> Type {
    Type::tensor(Shape::of_rank(1), dtype)
}

/// Row splits or offsets, as `dtype`.
pub(super) fn positions(values: Vec<i64>, dtype: DType) -> Result<Tensor> {
    Ok(match dtype {
        DType::I32 => Tensor::vector(values.iter().map(|&value| value as i32).collect()),
        _ => Tensor::vector(values).cast(dtype)?,
    })
}

/// The start of a string, for messages.
pub(super) fn shown(string: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&string[..string.len().min(80)]))
}

/// Gives ops that turn each string into one result their rules.
macro_rules! elementwise {
    ($($view:ident($input:ident) -> $dtype:ident, |$op:ident, $host:tt| $run:expr;)*) => {
        $(impl HostRules for $view {
            fn infer(&self) -> Result<Type> {
                Ok(self.$input.ty.with_element(DType::$dtype))
            }

            fn run(&self, $host: &Host) -> Result<Tensor> {
                let $op = self;
                $run
            }
        })*
    };
}
pub(super) use elementwise;

gradients! { |op, g|
    Print() => g;
}
