//! WordPiece, with its vocabulary in a table or in a model.

use tenfold_ir::attribute_enum;
use tenfold_text::{compact, wordpiece};

use super::{Tokens, map_rows, splits_of, string_per_row, vector_of};
use crate::ops::prelude::*;
use crate::ops::strings::Bytes;
use crate::ops::tables::table_of;

attribute_enum! {
    /// How a tokenizer tells which pieces belong to which word.
    pub WordRows { Lengths = "row_lengths", Splits = "row_splits" }
}

host_op! {
    /// Cuts each word into the longest pieces that are keys of a table.
    Effectful "tf.WordpieceTokenizeWithOffsets" WordpieceTokenizeWithOffsets(
        input_values: Text, vocab_lookup_table: Resource,
    ) {
        suffix_indicator: Bytes, max_bytes_per_word: usize, max_chars_per_token: i64 = 0,
        use_unknown_token: bool, unknown_token: Bytes, split_unknown_characters: bool = false,
        output_row_partition_type: WordRows = WordRows::Lengths,
    } -> output_values, output_row_lengths, start_values, limit_values
}

impl HostRules for WordpieceTokenizeWithOffsets {
    fn infer(&self) -> Result<[Type; 4]> {
        Ok([DType::String, DType::I64, DType::I64, DType::I64].map(vector_of))
    }

    fn run(&self, host: &Host) -> Result<[Tensor; 4]> {
        let tokenizer = wordpiece::Wordpiece {
            suffix_mark: &self.suffix_indicator,
            longest_word: self.max_bytes_per_word,
            longest_piece: if self.max_chars_per_token > 0 {
                self.max_chars_per_token as usize
            } else {
                usize::MAX
            },
            unknown: self.use_unknown_token.then_some(&self.unknown_token),
            splits_unknown: self.split_unknown_characters,
        };
        let (words, mut tokens) = (self.input_values.strings()?, Tokens::default());
        let (mut pieces, mut lengths) = (Vec::new(), Vec::new());
        table_of(&self.vocab_lookup_table, host)?.with_keys(|is_known| {
            words.iter().try_for_each(|word| {
                tokenizer.tokenize(word, is_known, &mut pieces);
                lengths.push(pieces.len() as i64);
                tokens.push_row(pieces.drain(..))
            })
        })??;
        let rows = match self.output_row_partition_type {
            WordRows::Lengths => Tensor::vector(lengths),
            WordRows::Splits => tokens.splits(DType::I64)?,
        };
        Ok([
            tokens.texts.vector()?,
            rows,
            Tensor::vector(tokens.starts),
            Tensor::vector(tokens.ends),
        ])
    }
}

host_op! {
    /// Cuts each text or word into the longest pieces that a model has.
    Pure "tf.FastWordpieceTokenizeWithOffsets" FastWordpieceTokenizeWithOffsets(input_values: Text, wp_model: Int)
        -> output_subwords, output_ids, output_row_splits, start_values, end_values
}

impl HostRules for FastWordpieceTokenizeWithOffsets {
    fn infer(&self) -> Result<[Type; 5]> {
        let (splits, numbers) =
            (splits_of(&self.input_values, DType::I64), || vector_of(DType::I64));
        Ok([vector_of(DType::String), numbers(), splits, numbers(), numbers()])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 5]> {
        let (tokenizer, mut tokens) =
            (compact::Wordpiece::open(self.wp_model.slice()?)?, Tokens::default());
        self.input_values
            .strings()?
            .iter()
            .try_for_each(|text| tokens.push_row(tokenizer.tokenize(text)))?;
        let ids = Tensor::vector(tokens.ids.iter().map(|&id| i64::from(id)).collect());
        let splits = tokens.splits(DType::I64)?;
        Ok([
            tokens.texts.vector()?,
            ids,
            splits,
            Tensor::vector(tokens.starts),
            Tensor::vector(tokens.ends),
        ])
    }
}

host_op! {
    /// Joins each row of pieces into words with spaces between them.
    Pure "tf.TFText>FastWordpieceDetokenize" FastWordpieceDetokenize(
        input_values: Index, input_row_splits: Index, wp_model: Int,
    ) -> output_words
}

impl HostRules for FastWordpieceDetokenize {
    fn infer(&self) -> Result<Type> {
        Ok(string_per_row(&self.input_row_splits))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (tokenizer, ids) =
            (compact::Wordpiece::open(self.wp_model.slice()?)?, self.input_values.slice()?);
        map_rows(&self.input_row_splits, ids.len(), |row| tokenizer.detokenize(&ids[row]))
    }
}
