//! SentencePiece, with its own model in a resource, or with a converted one in a tensor.

use std::sync::{Arc, OnceLock};

use tenfold_ir::TypeKind;
use tenfold_text::hash::fingerprint128;
use tenfold_text::sentencepiece::Model;
use tenfold_text::{Token, compact};

use super::{Tokens, map_rows, result_type, splits_of, string_per_row, vector_of};
use crate::ops::prelude::*;
use crate::ops::strings::{Bytes, Strings, TextOperand, bytes};

host_op! {
    /// The handle of a model. Nodes that hold the same one share it.
    Effectful "tf.SentencepieceOp" SentencepieceOp() {
        model: Bytes = bytes(""), container: Name = Name::default(), shared_name: Name = Name::default(),
        use_node_name_sharing: bool = false,
    } -> handle
}

impl HostRules for SentencepieceOp {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], Type::new(TypeKind::Resource(Vec::new()))))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let name =
            host.memo(|| Ok(format!("SentencePiece model {:x?}", fingerprint128(&self.model))))?;
        host.resources.get_or_make(name.as_bytes(), || Model::read(&self.model))?;
        Ok(Tensor::from_strings(&[], vec![name.as_bytes().into()])?)
    }
}

fn model_of(handle: &Operand, host: &Host) -> Result<Arc<Model>> {
    host.resources.get(handle.string("sp_handle")?)
}

fn flag(name: &str, operand: &Operand) -> Result<bool> {
    operand.expect_one_element(name)?;
    Ok(operand.slice()?[0])
}

/// What is done to each row of tokens: markers go around it, and then it may be turned.
struct Framing {
    start: Option<Token>,
    end: Option<Token>,
    reverses: bool,
}

impl Framing {
    fn new(
        [start, end, reverse]: [&Operand; 3],
        marker: impl Fn(bool) -> Result<Token>,
    ) -> Result<Framing> {
        Ok(Framing {
            start: flag("add_bos", start)?.then(|| marker(false)).transpose()?,
            end: flag("add_eos", end)?.then(|| marker(true)).transpose()?,
            reverses: flag("reverse", reverse)?,
        })
    }

    fn apply(&self, tokens: impl IntoIterator<Item = Token>) -> Vec<Token> {
        let mut row: Vec<Token> =
            self.start.clone().into_iter().chain(tokens).chain(self.end.clone()).collect();
        if self.reverses {
            row.reverse();
        }
        row
    }
}

/// The pieces or their ids, the row splits, and the offsets of the starts and the ends.
fn finish(tokens: Tokens, values: DType, splits: DType) -> Result<Vec<Tensor>> {
    let splits = tokens.splits(splits)?;
    let values = match values {
        DType::String => tokens.texts.vector()?,
        DType::I32 => Tensor::vector(tokens.ids),
        other => bail!("cannot give {other}"),
    };
    Ok(vec![values, splits, Tensor::vector(tokens.starts), Tensor::vector(tokens.ends)])
}

macro_rules! tokenizers {
    ($($doc:literal $name:literal $view:ident -> $count:literal: $($result:ident),+;)*) => {
        $(host_op! {
            #[doc = $doc]
            Effectful $name $view(
                sp_handle: Resource, input: Text, nbest_size: Index, alpha: Float,
                add_bos: Bool, add_eos: Bool, reverse: Bool,
            ) {
                out_type: DType => |op| result_type(op, 0, DType::I32),
                splits "Tsplits": DType => |op| result_type(op, 1, DType::I64),
                return_nbest: bool = false,
            } -> $($result),+
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                let samples = self.nbest_size.ints().is_some_and(|sizes| sizes.iter().any(|size| !(0..=1).contains(size)));
                match samples {
                    true => Err(error!("gives only the best tokenization").help("export the model with nbest_size=0")),
                    false => Ok(()),
                }
            }

            fn infer(&self) -> Result<Vec<Type>> {
                let (splits, offsets) = (splits_of(&self.input, self.splits), vector_of(DType::I64));
                Ok([vector_of(self.out_type), splits, offsets.clone(), offsets][..$count].into())
            }

            fn run(&self, host: &Host) -> Result<Vec<Tensor>> {
                let model = model_of(&self.sp_handle, host)?;
                let framing = Framing::new([&self.add_bos, &self.add_eos, &self.reverse], |is_end| model.marker(is_end))?;
                let tokens = tokenize(&self.input, host, &|text| Ok(framing.apply(model.encode(text))))?;
                Ok(finish(tokens, self.out_type, self.splits)?[..$count].into())
            }
        })*
    };
}

tokenizers! {
    "The pieces of each string, or their ids."
    "tf.SentencepieceTokenizeOp" SentencepieceTokenizeOp -> 2: output_values, output_splits;
    "The pieces of each string, or their ids, and the bytes that each comes from."
    "tf.SentencepieceTokenizeWithOffsetsOp" SentencepieceTokenizeWithOffsetsOp
        -> 4: output_values, output_splits, output_offset_starts, output_offset_limits;
}

type Encode<'a> = dyn Fn(&[u8]) -> Result<Vec<Token>> + Sync + 'a;

/// Shares the texts among threads.
fn tokenize(texts: &Operand, host: &Host, encode: &Encode) -> Result<Tokens> {
    const NANOS_PER_BYTE: usize = 60;
    let (texts, mut tokens) = (texts.strings()?, Tokens::default());
    let size = texts.iter().map(Vec::len).sum();
    tenfold_tensor::limits::check_allocation(size, size_of::<Token>())?;
    let rows: Vec<OnceLock<_>> = texts.iter().map(|_| OnceLock::new()).collect();
    host.parallel_ranges(texts.len(), size * NANOS_PER_BYTE, &|range| {
        for index in range {
            rows[index].get_or_init(|| encode(&texts[index]));
        }
    });
    rows.into_iter().filter_map(OnceLock::into_inner).try_for_each(|row| tokens.push_row(row?))?;
    Ok(tokens)
}

host_op! {
    /// The text that each row of pieces or ids spells.
    Effectful "tf.SentencepieceDetokenizeOp" SentencepieceDetokenizeOp(
        sp_handle: Resource, input_values: Tensor, input_splits: Index, add_bos: Bool, add_eos: Bool, reverse: Bool,
    ) -> output
}

impl HostRules for SentencepieceDetokenizeOp {
    fn infer(&self) -> Result<Type> {
        Ok(string_per_row(&self.input_splits))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let model = model_of(&self.sp_handle, host)?;
        let framing = Framing::new([&self.add_bos, &self.add_eos, &self.reverse], |is_end| {
            model.marker(is_end)
        })?;
        let mut pieces: Vec<&[u8]> = match self.input_values.strings() {
            Ok(pieces) => pieces.iter().map(Vec::as_slice).collect(),
            Err(_) => self
                .input_values
                .slice()?
                .iter()
                .map(|&id| model.piece(id))
                .collect::<Result<_>>()?,
        };
        // The markers spell nothing.
        map_rows(&self.input_splits, pieces.len(), |row| {
            if framing.reverses {
                pieces[row.clone()].reverse();
            }
            Ok(model.decode(&pieces[row]))
        })
    }
}

host_op! {
    /// The number of pieces in a model.
    Effectful "tf.SentencepieceVocabSizeOp" SentencepieceVocabSizeOp(sp_handle: Resource) -> vocab_size
}

impl HostRules for SentencepieceVocabSizeOp {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::I32))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        Ok(Tensor::scalar(model_of(&self.sp_handle, host)?.piece_count() as i32))
    }
}

host_op! {
    /// The piece with each id.
    Effectful "tf.SentencepieceIdToStringOp" SentencepieceIdToStringOp(sp_handle: Resource, input: Index) -> values
}

host_op! {
    /// The id of each piece.
    Effectful "tf.SentencepieceStringToIdOp" SentencepieceStringToIdOp(sp_handle: Resource, input: Text) -> values
}

crate::ops::strings::elementwise! {
    SentencepieceIdToStringOp(input) -> String, |op, host| {
        let (model, mut pieces) = (model_of(&op.sp_handle, host)?, Strings::default());
        op.input.slice()?.iter().try_for_each(|&id| pieces.push(model.piece(id)?))?;
        pieces.shaped(op.input.data()?.shape())
    };
    SentencepieceStringToIdOp(input) -> I32, |op, host| {
        let model = model_of(&op.sp_handle, host)?;
        op.input.map_numbers(|piece| model.id(piece))
    };
}

host_op! {
    /// The ids of the pieces of each string. It never samples.
    Pure "tf.TFText>FastSentencepieceTokenize" FastSentencepieceTokenize(
        sp_model: Int, input: Text, nbest_size: Index, alpha: Float, add_bos: Bool, add_eos: Bool, reverse: Bool,
    ) {
        out_type: DType => |op| result_type(op, 0, DType::I32),
        splits "Tsplits": DType => |op| result_type(op, 1, DType::I32),
    } -> output_values, output_splits
}

impl HostRules for FastSentencepieceTokenize {
    fn verify(&self) -> Result<()> {
        ensure!(self.out_type == DType::I32, "cannot give {}", self.out_type);
        Ok(())
    }

    fn infer(&self) -> Result<[Type; 2]> {
        Ok([vector_of(DType::I32), splits_of(&self.input, self.splits)])
    }

    fn run(&self, host: &Host) -> Result<Vec<Tensor>> {
        let encoder = compact::Encoder::open(self.sp_model.slice()?)?;
        let token = |id| Token { text: Vec::new(), id, source: 0..0 };
        let marker = |is_end| Ok(token(if is_end { encoder.end_id } else { encoder.start_id }));
        let framing = Framing::new([&self.add_bos, &self.add_eos, &self.reverse], marker)?;
        let tokens = tokenize(&self.input, host, &|text| {
            Ok(framing.apply(encoder.encode(text)?.into_iter().map(token)))
        })?;
        Ok(finish(tokens, self.out_type, self.splits)?[..2].into())
    }
}

host_op! {
    /// The text that each row of ids spells.
    Pure "tf.TFText>FastSentencepieceDetokenize" FastSentencepieceDetokenize(
        sp_model: Int, input_values: Index, input_splits: Index,
    ) -> output
}

impl HostRules for FastSentencepieceDetokenize {
    fn infer(&self) -> Result<Type> {
        Ok(string_per_row(&self.input_splits))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (decoder, ids) =
            (compact::Decoder::open(self.sp_model.slice()?)?, self.input_values.slice()?);
        map_rows(&self.input_splits, ids.len(), |row| decoder.decode(&ids[row]))
    }
}
