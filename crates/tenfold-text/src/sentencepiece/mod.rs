//! SentencePiece: reads a model, and turns text into pieces and back.

mod normalize;
mod prefixes;
mod proto;
mod segment;

use prost::Message;
use rustc_hash::FxHashMap;
use tenfold_ir::{Result, ensure, error};

use self::prefixes::Prefixes;
use self::proto::{ModelProto, Normalization, Piece, Training};
use crate::Token;

/// What stands for a space in a piece.
pub(crate) const SPACE: &[u8] = "\u{2581}".as_bytes();

pub struct Model {
    pieces: Vec<Piece>,
    training: Training,
    normalizer: Normalization,
    denormalizer: Option<Normalization>,
    ids: FxHashMap<Vec<u8>, usize>,
    /// The pieces that a unigram model can find in a text.
    ordinary: Prefixes,
    user_defined: Prefixes,
    unknown_id: usize,
    lowest_score: f32,
    highest_score: f32,
}

impl Model {
    pub fn read(bytes: &[u8]) -> Result<Model> {
        let corrupt = || error!("has a SentencePiece model that is truncated or corrupt");
        let ModelProto { pieces, training, normalizer, denormalizer } =
            ModelProto::decode(bytes).map_err(|cause| corrupt().note(cause.to_string()))?;
        normalizer.replacements().ok_or_else(corrupt)?;
        let method = training.method();
        ensure!(
            (proto::UNIGRAM..=proto::CHARACTERS).contains(&method),
            "has a model of the unknown type {method}"
        );
        let (mut ids, mut ordinary, mut user_defined) =
            <(FxHashMap<_, _>, Prefixes, Prefixes)>::default();
        ids.reserve(pieces.len());
        for (id, piece) in pieces.iter().enumerate() {
            ensure!(!piece.text.is_empty(), "has a model whose piece {id} is empty");
            ids.entry(piece.text.clone()).or_insert(id);
            if method == proto::UNIGRAM
                && matches!(piece.kind(), proto::NORMAL | proto::USER_DEFINED)
            {
                ordinary.insert(&piece.text, id);
            }
            if piece.kind() == proto::USER_DEFINED {
                user_defined.insert(&piece.text, id);
            }
        }
        let unknown_id = pieces.iter().position(|piece| piece.kind() == proto::UNKNOWN);
        let scores =
            pieces.iter().filter(|piece| piece.kind() == proto::NORMAL).map(|piece| piece.score);
        Ok(Model {
            unknown_id: unknown_id
                .ok_or_else(|| error!("has a model with no piece for what is unknown"))?,
            lowest_score: scores.clone().fold(f32::MAX, f32::min),
            highest_score: scores.fold(f32::MIN_POSITIVE, f32::max),
            denormalizer: denormalizer.filter(|spec| !spec.rules.is_empty()),
            pieces,
            training,
            normalizer,
            ids,
            ordinary,
            user_defined,
        })
    }

    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    pub fn piece(&self, id: i32) -> Result<&[u8]> {
        let piece = usize::try_from(id).ok().and_then(|id| self.pieces.get(id));
        Ok(&piece
            .ok_or_else(|| error!("needs ids in [0, {}), but got {id}", self.pieces.len()))?
            .text)
    }

    /// The id of `piece`, or that for what is unknown.
    pub fn id(&self, piece: &[u8]) -> i32 {
        *self.ids.get(piece).unwrap_or(&self.unknown_id) as i32
    }

    /// The token that marks the start of a text, or its end.
    pub fn marker(&self, is_end: bool) -> Result<Token> {
        let piece = if is_end { self.training.end_piece() } else { self.training.start_piece() };
        let id = self.id(piece.as_bytes());
        ensure!(
            id as usize != self.unknown_id,
            "cannot add {piece}, which the model does not have"
        );
        Ok(Token { text: piece.into(), id, source: 0..0 })
    }

    pub fn encode(&self, text: &[u8]) -> Vec<Token> {
        let normal =
            self.normalizer.apply(text, &self.user_defined, self.training.spaces_end_words);
        let ends = match self.training.method() {
            proto::UNIGRAM => self.unigrams(&normal.text),
            proto::PAIRS => self.pairs(&normal.text),
            proto::WORDS => Model::words(&normal.text),
            _ => self.characters(&normal.text),
        };
        let (mut tokens, mut start) = (Vec::<Token>::with_capacity(ends.len()), 0);
        for end in ends {
            let (piece, source) =
                (&normal.text[start..end], normal.sources[start]..normal.sources[end]);
            let id = self.id(piece);
            let is_unknown = id as usize == self.unknown_id;
            match tokens.last_mut() {
                _ if is_unknown && self.training.falls_back_to_bytes => {
                    for (byte, length) in piece.iter().zip(1..) {
                        let text = format!("<0x{byte:02X}>").into_bytes();
                        let end = if length == piece.len() { source.end } else { source.start };
                        tokens.push(Token { id: self.id(&text), text, source: source.start..end });
                    }
                }
                Some(last) if is_unknown && last.id == id => {
                    last.text.extend_from_slice(piece);
                    last.source.end = source.end;
                }
                _ => tokens.push(Token { text: piece.into(), id, source }),
            }
            start = end;
        }
        tokens
    }

    pub fn decode(&self, pieces: &[&[u8]]) -> Vec<u8> {
        let (mut text, mut bytes) = (Vec::new(), Vec::new());
        let drops_space = self.normalizer.adds_space() || self.normalizer.squeezes_spaces();
        for &piece in pieces {
            let known = &self.pieces[self.id(piece) as usize];
            if let Some(byte) = byte_of(piece).filter(|_| known.kind() == proto::BYTE) {
                bytes.push(byte);
                continue;
            }
            move_as_text(&mut bytes, &mut text);
            match known.kind() {
                proto::CONTROL => {}
                proto::UNKNOWN if known.text == piece => {
                    text.extend(self.training.unknown_text().bytes())
                }
                proto::UNKNOWN => text.extend_from_slice(piece),
                _ => {
                    let mut rest = piece
                        .strip_prefix(SPACE)
                        .filter(|_| drops_space && text.is_empty())
                        .unwrap_or(piece);
                    while let Some(&first) = rest.first() {
                        let after_space = rest.strip_prefix(SPACE);
                        text.push(if after_space.is_some() { b' ' } else { first });
                        rest = after_space.unwrap_or(&rest[1..]);
                    }
                }
            }
        }
        move_as_text(&mut bytes, &mut text);
        match &self.denormalizer {
            Some(rules) => rules.apply(&text, &Prefixes::default(), false).text,
            None => text,
        }
    }
}

/// The byte in a piece such as `<0x0A>`.
fn byte_of(piece: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(piece.strip_prefix(b"<0x")?.strip_suffix(b">")?).ok()?, 16)
        .ok()
}

/// Each byte that is not part of a character becomes a replacement character.
fn move_as_text(bytes: &mut Vec<u8>, text: &mut Vec<u8>) {
    for chunk in bytes.utf8_chunks() {
        text.extend(chunk.valid().bytes().chain("\u{fffd}".repeat(chunk.invalid().len()).bytes()));
    }
    bytes.clear();
}
