//! The ops of TensorFlow Text that models use to turn text into tokens and back.

mod normalizing;
mod sentencepiece;
mod splitting;
mod trimming;
mod wordpiece;

use tenfold_ir::{Attribute, AttributeValue, OpView};
use tenfold_text::Token;

pub use self::normalizing::*;
pub use self::sentencepiece::*;
pub use self::splitting::*;
pub use self::trimming::*;
pub use self::wordpiece::*;
use super::prelude::*;
use super::strings::{Strings, TextOperand, positions, vector_of};

family![
    ByteSplitWithOffsets,
    CaseFoldUTF8,
    FastBertNormalize,
    FastSentencepieceDetokenize,
    FastSentencepieceTokenize,
    FastWordpieceDetokenize,
    FastWordpieceTokenizeWithOffsets,
    NormalizeUTF8,
    RegexSplitWithOffsets,
    RoundRobinGenerateMasks,
    RoundRobinTrim,
    SentencepieceDetokenizeOp,
    SentencepieceIdToStringOp,
    SentencepieceOp,
    SentencepieceStringToIdOp,
    SentencepieceTokenizeOp,
    SentencepieceTokenizeWithOffsetsOp,
    SentencepieceVocabSizeOp,
    UnicodeScriptTokenizeWithOffsets,
    WhitespaceTokenizeWithOffsets,
    WhitespaceTokenizeWithOffsetsV2,
    WordpieceTokenizeWithOffsets,
];

/// The tokens of several texts, as the parts of ragged matrices.
#[derive(Default)]
struct Tokens {
    texts: Strings,
    ids: Vec<i32>,
    starts: Vec<i64>,
    ends: Vec<i64>,
    /// How many tokens there are after each row.
    totals: Vec<i64>,
}

impl Tokens {
    fn push(&mut self, Token { text, id, source }: Token) -> Result<()> {
        self.ids.push(id);
        self.starts.push(source.start as i64);
        self.ends.push(source.end as i64);
        self.texts.push(text)
    }

    /// Adds a part of `text`, unless it is empty.
    fn push_part(&mut self, text: &[u8], source: std::ops::Range<usize>) -> Result<()> {
        match source.is_empty() {
            true => Ok(()),
            false => self.push(Token { text: text[source.clone()].into(), id: 0, source }),
        }
    }

    fn end_row(&mut self) {
        self.totals.push(self.ids.len() as i64);
    }

    fn push_row(&mut self, tokens: impl IntoIterator<Item = Token>) -> Result<()> {
        tokens.into_iter().try_for_each(|token| self.push(token))?;
        self.end_row();
        Ok(())
    }

    fn splits(&self, dtype: DType) -> Result<Tensor> {
        positions([&[0], &self.totals[..]].concat(), dtype)
    }
}

/// The type of the row splits that have a row for each element of `texts`.
fn splits_of(texts: &Operand, dtype: DType) -> Type {
    Type::tensor([texts.shape().element_count() + 1][..].into(), dtype)
}

/// The type of a string for each row that `splits` make.
fn string_per_row(splits: &Operand) -> Type {
    Type::tensor([splits.dim(0).map(|count| count.saturating_sub(1))][..].into(), DType::String)
}

/// A string for each row of `count` values.
fn map_rows(
    splits: &Operand,
    count: usize,
    mut each: impl FnMut(std::ops::Range<usize>) -> Result<Vec<u8>>,
) -> Result<Tensor> {
    let mut strings = Strings::default();
    splits.rows("splits", count)?.into_iter().try_for_each(|row| strings.push(each(row)?))?;
    strings.vector()
}

/// The element type of a result, or else TensorFlow Text's default for the attribute.
fn result_type(op: &OpView, index: usize, default: DType) -> Option<Attribute> {
    op.declared.get(index).and_then(Type::dtype).unwrap_or(default).into_attribute()
}
