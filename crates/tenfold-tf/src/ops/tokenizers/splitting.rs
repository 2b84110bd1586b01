//! Tokenizers that need no vocabulary.

use tenfold_text::pattern::Pattern;
use tenfold_text::unicode::{first_character, script};

use super::{Tokens, splits_of};
use crate::ops::prelude::*;
use crate::ops::strings::{LastUsed, TextOperand, positions, shown, vector_of};

host_op! {
    /// Cuts each string at the matches of a pattern, and keeps those that another one matches.
    Pure "tf.RegexSplitWithOffsets" RegexSplitWithOffsets(
        input: Text, delim_regex_pattern: Text, keep_delim_regex_pattern: Text,
    ) -> tokens, begin_offsets, end_offsets, row_splits
}

impl HostRules for RegexSplitWithOffsets {
    fn infer(&self) -> Result<[Type; 4]> {
        let offsets = || vector_of(DType::I64);
        Ok([vector_of(DType::String), offsets(), offsets(), splits_of(&self.input, DType::I64)])
    }

    fn run(&self, host: &Host) -> Result<[Tensor; 4]> {
        let [delimiters, kept] = host.memo(|| Ok(<[LastUsed; 2]>::default()))?;
        let delimiters = delimiters
            .get(self.delim_regex_pattern.string("delim_regex_pattern")?, Pattern::new)?;
        let kept = kept.get(
            self.keep_delim_regex_pattern.string("keep_delim_regex_pattern")?,
            Pattern::whole,
        )?;
        let mut tokens = Tokens::default();
        for text in self.input.strings()? {
            // TensorFlow Text takes it for a C string.
            let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
            let mut done = 0;
            while let Some(found) = delimiters.find(&text[done..]).filter(|_| done < text.len()) {
                ensure!(found.end > 0, "has a delimiter that matches nothing, in {}", shown(text));
                let found = done + found.start..done + found.end;
                tokens.push_part(text, done..found.start)?;
                done = found.end;
                if kept.is_match(&text[found.clone()]) {
                    tokens.push_part(text, found)?;
                }
            }
            tokens.push_part(text, done..text.len())?;
            tokens.end_row();
        }
        let splits = tokens.splits(DType::I64)?;
        Ok([
            tokens.texts.vector()?,
            Tensor::vector(tokens.starts),
            Tensor::vector(tokens.ends),
            splits,
        ])
    }
}

host_op! {
    /// Cuts each string at the characters whose bits are set in `input_config`.
    Pure "tf.TFText>WhitespaceTokenizeWithOffsetsV2" WhitespaceTokenizeWithOffsetsV2(
        input_values: Text, input_config: Text,
    ) -> output_tokens, output_row_splits, output_start_offsets, output_end_offsets
}

impl HostRules for WhitespaceTokenizeWithOffsetsV2 {
    fn infer(&self) -> Result<[Type; 4]> {
        let offsets = || vector_of(DType::I32);
        Ok([
            vector_of(DType::String),
            splits_of(&self.input_values, DType::I64),
            offsets(),
            offsets(),
        ])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 4]> {
        let (bits, mut tokens) = (self.input_config.string("input_config")?, Tokens::default());
        let is_space = |code: char| {
            bits.get(code as usize / 8).is_some_and(|byte| byte >> (code as usize % 8) & 1 != 0)
        };
        for text in self.input_values.strings()? {
            let (mut start, mut at) = (0, 0);
            while at < text.len() {
                let (character, length) = first_character(&text[at..]);
                if character.is_some_and(is_space) {
                    // TensorFlow Text leaves all but the last byte of a space in the token before it.
                    tokens.push_part(text, start..if start < at { at + length - 1 } else { at })?;
                    start = at + length;
                }
                at += length;
            }
            tokens.push_part(text, start..at)?;
            tokens.end_row();
        }
        let (splits, narrow) =
            (tokens.splits(DType::I64)?, |offsets| positions(offsets, DType::I32));
        Ok([tokens.texts.vector()?, splits, narrow(tokens.starts)?, narrow(tokens.ends)?])
    }
}

host_op! {
    /// The bytes of each string.
    Pure "tf.TFText>ByteSplitWithOffsets" ByteSplitWithOffsets(input_values: Text)
        -> output_bytes, output_row_splits, output_start_offsets, output_end_offsets
}

impl HostRules for ByteSplitWithOffsets {
    fn infer(&self) -> Result<[Type; 4]> {
        let offsets = || vector_of(DType::I32);
        Ok([vector_of(DType::U8), splits_of(&self.input_values, DType::I64), offsets(), offsets()])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 4]> {
        let texts = self.input_values.strings()?;
        tenfold_tensor::limits::check_allocation(texts.iter().map(Vec::len).sum(), 9)?;
        let (mut splits, mut starts) = (vec![0_i64], Vec::new());
        for text in texts {
            starts.extend(0..text.len() as i32);
            splits.push(starts.len() as i64);
        }
        let ends = Tensor::vector(starts.iter().map(|start| start + 1).collect());
        Ok([Tensor::vector(texts.concat()), Tensor::vector(splits), Tensor::vector(starts), ends])
    }
}

macro_rules! over_code_points {
    ($($doc:literal $name:literal $view:ident $attributes:tt |$op:ident, $code:ident| $class:expr, $keeps:expr;)*) => {
        $(host_op! {
            #[doc = $doc]
            Pure $name $view(input_values: Index, input_splits: Index) $attributes -> output_values,
                output_values_inner_splits, output_offset_starts, output_offset_limits, output_outer_splits
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<[Type; 5]> {
                let splits = self.input_splits.dtype()?;
                Ok([DType::I32, splits, DType::I64, DType::I64, splits].map(vector_of))
            }

            fn run(&self, _: &Host) -> Result<[Tensor; 5]> {
                let $op = self;
                group(&$op.input_values, &$op.input_splits, |$code| $class, $keeps)
            }
        })*
    };
}

over_code_points! {
    "Cuts each row of code points at its spaces."
    "tf.WhitespaceTokenizeWithOffsets" WhitespaceTokenizeWithOffsets {}
    |op, code| is_space(code).into(), false;

    "Cuts each row of code points where the script changes."
    "tf.UnicodeScriptTokenizeWithOffsets" UnicodeScriptTokenizeWithOffsets { keep_whitespace: bool = false }
    |op, code| 2 * script(code) + i32::from(op.keep_whitespace && is_space(code)), op.keep_whitespace;
}

fn is_space(code: i32) -> bool {
    char::from_u32(code as u32).is_some_and(char::is_whitespace)
}

/// Makes a token of each run of code points that have one class.
fn group(
    values: &Operand,
    splits: &Operand,
    class: impl Fn(i32) -> i32,
    keeps_spaces: bool,
) -> Result<[Tensor; 5]> {
    let codes = values.slice::<i32>()?;
    let (mut kept, mut starts, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    let (mut inner, mut outer) = (vec![0], vec![0]);
    let is_kept = |&code: &i32| keeps_spaces || !is_space(code);
    for row in splits.rows("input_splits", codes.len())? {
        let (classes, mut at) =
            (Vec::from_iter(codes[row.clone()].iter().map(|&code| class(code))), 0);
        for length in classes.chunk_by(i32::eq).map(<[i32]>::len) {
            let run = &codes[row.start + at..][..length];
            if let Some((first, last)) =
                run.iter().position(is_kept).zip(run.iter().rposition(is_kept))
            {
                kept.extend(run.iter().copied().filter(is_kept));
                inner.push(kept.len() as i64);
                starts.push((at + first) as i64);
                ends.push((at + last + 1) as i64);
            }
            at += length;
        }
        outer.push(starts.len() as i64);
    }
    let dtype = splits.dtype()?;
    Ok([
        Tensor::vector(kept),
        positions(inner, dtype)?,
        Tensor::vector(starts),
        Tensor::vector(ends),
        positions(outer, dtype)?,
    ])
}
