//! `FastSentencepieceTokenizer`: a unigram model, with a simpler normalizer than the original's.

use tenfold_ir::{Result, error};

use super::flatbuffer::{Table, word};
use super::{Replacements, Trie, corrupt};
use crate::sentencepiece::SPACE;

pub struct Encoder<'a> {
    pub start_id: i32,
    pub end_id: i32,
    /// Negative if there is none.
    unknown_id: i32,
    unknown_score: f32,
    first_id: i32,
    pieces: Trie<'a>,
    scores: &'a [u8],
    squeezes_spaces: bool,
    adds_space: bool,
    escapes_spaces: bool,
    replacements: Replacements<'a>,
}

/// The last piece of the best way to a position.
#[derive(Clone, Copy)]
struct Step {
    score: f32,
    id: i32,
    from: usize,
}

impl<'a> Encoder<'a> {
    pub fn open(model: &'a [u8]) -> Result<Encoder<'a>> {
        let open = || {
            let root = Table::root(model)?;
            let trie = |number| Some(Trie(root.table(number)?.vector(0, 4)?));
            let replacements =
                trie(11).zip(root.vector(12, 1)).map(|(trie, pool)| Replacements { trie, pool });
            Some(Encoder {
                start_id: root.word(1).unwrap_or(0) as i32,
                end_id: root.word(2).unwrap_or(0) as i32,
                unknown_id: root.word(3).map_or(-1, |id| id as i32),
                unknown_score: f32::from_bits(root.word(4).unwrap_or(0)),
                first_id: root.word(5).unwrap_or(0) as i32,
                pieces: trie(6)?,
                scores: root.vector(7, 4)?,
                squeezes_spaces: root.flag(8),
                adds_space: root.flag(9),
                escapes_spaces: root.flag(10),
                replacements: replacements.unwrap_or_default(),
            })
        };
        open().ok_or_else(corrupt)
    }

    fn normalize(&self, text: &[u8]) -> Vec<u8> {
        let is_space = |byte: &u8| b" \t\r\n".contains(byte);
        let spaced =
            [if self.adds_space && !text.is_empty() { &b" "[..] } else { &[] }, text].concat();
        let (mut rest, mut replaced, mut normal) = (&spaced[..], Vec::new(), Vec::new());
        while !rest.is_empty() {
            let (length, bytes) = self.replacements.longest(rest).unwrap_or((1, &rest[..1]));
            replaced.extend_from_slice(bytes);
            rest = &rest[length..];
        }
        let mut runs =
            replaced.chunk_by(|a, b| self.squeezes_spaces && is_space(a) && is_space(b)).peekable();
        while let Some(run) = runs.next() {
            match run {
                [byte] if !is_space(byte) => normal.push(*byte),
                _ if self.squeezes_spaces && runs.peek().is_none() => {}
                _ if self.escapes_spaces => normal.extend_from_slice(SPACE),
                [byte] => normal.push(*byte),
                _ => normal.push(b' '),
            }
        }
        normal
    }

    pub fn encode(&self, text: &[u8]) -> Result<Vec<i32>> {
        let text = self.normalize(text);
        let mut best: Vec<Option<Step>> = vec![None; text.len() + 1];
        best[0] = Some(Step { score: 0.0, id: -1, from: 0 });
        for from in 0..text.len() {
            let Some(here) = best[from] else { continue };
            let mut offer = |length: usize, step: Step| {
                if best[from + length].is_none_or(|known| known.score < step.score) {
                    best[from + length] = Some(step);
                }
            };
            if self.unknown_id >= 0 {
                let from = if here.id == self.unknown_id { here.from } else { from };
                offer(
                    1,
                    Step { score: here.score + self.unknown_score, id: self.unknown_id, from },
                );
            }
            for (length, id) in self.pieces.prefixes(Trie::ROOT, &text[from..]) {
                let score = f32::from_bits(word(self.scores, id as usize).ok_or_else(corrupt)?);
                offer(length, Step { score: here.score + score, id: id as i32, from });
            }
        }
        let (mut ids, mut end) = (Vec::new(), text.len());
        while let Some(Step { id, from, .. }) = best[end].filter(|_| end > 0) {
            ids.push(if id == self.unknown_id { id } else { id.wrapping_add(self.first_id) });
            end = from;
        }
        ids.reverse();
        Ok(ids)
    }
}

pub struct Decoder<'a>(Table<'a>);

impl<'a> Decoder<'a> {
    pub fn open(model: &'a [u8]) -> Result<Decoder<'a>> {
        Table::root(model).map(Decoder).ok_or_else(corrupt)
    }

    pub fn decode(&self, ids: &[i32]) -> Result<Vec<u8>> {
        let (first_id, drops_space) = (self.0.word(1).unwrap_or(0) as i32, self.0.flag(5));
        let mut text = Vec::new();
        for (index, &id) in ids.iter().enumerate() {
            let piece = self
                .0
                .string_at(2, id.wrapping_sub(first_id))
                .ok_or_else(|| error!("has no piece {id}"))?;
            text.extend(
                piece.strip_prefix(b" ").filter(|_| drops_space && index == 0).unwrap_or(piece),
            );
        }
        Ok(text)
    }
}
