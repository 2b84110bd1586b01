//! `FastWordpieceTokenizer`. The model's trie holds the vocabulary, and greedy matching in it gives
//! the pieces that the model's failure links would.

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use tenfold_ir::{Result, ensure, error};

use super::flatbuffer::Table;
use super::{Trie, corrupt};
use crate::Token;
use crate::unicode::{class_ranges, first_character};

pub struct Wordpiece<'a> {
    root: Table<'a>,
    trie: Trie<'a>,
    longest_word: usize,
    suffix_mark: &'a [u8],
    unknown: &'a [u8],
    unknown_id: i32,
    /// The node that the mark leads to.
    suffix_root: u32,
    /// Whether it takes whole texts, and not single words.
    splits_words: bool,
}

impl<'a> Wordpiece<'a> {
    pub fn open(model: &'a [u8]) -> Result<Wordpiece<'a>> {
        let open = || {
            let root = Table::root(model)?;
            Some(Wordpiece {
                root,
                trie: Trie(root.vector(0, 4)?),
                longest_word: root.word(4).unwrap_or(0) as usize,
                suffix_mark: root.vector(5, 1)?,
                unknown: root.vector(6, 1)?,
                unknown_id: root.word(7).unwrap_or(0) as i32,
                suffix_root: root.word(3).unwrap_or(0),
                splits_words: root.flag(10),
            })
        };
        open().ok_or_else(corrupt)
    }

    pub fn tokenize(&self, text: &[u8]) -> Vec<Token> {
        let (mut tokens, mut start, mut at) = (Vec::new(), 0, 0);
        while self.splits_words && at < text.len() {
            let (character, length) = first_character(&text[at..]);
            if let Some(character) = character.filter(|&c| c.is_whitespace() || stands_alone(c)) {
                self.add_word(text, start..at, &mut tokens);
                start = at + length;
                if !character.is_whitespace() {
                    self.add_word(text, at..start, &mut tokens);
                }
            }
            at += length;
        }
        self.add_word(text, start..text.len(), &mut tokens);
        tokens
    }

    fn add_word(&self, text: &[u8], word: Range<usize>, tokens: &mut Vec<Token>) {
        const ID_BITS: u32 = (1 << 22) - 1;
        let (before, mut at) = (tokens.len(), word.start);
        while at < word.end {
            let (node, mark) = if at == word.start {
                (Trie::ROOT, &[][..])
            } else {
                (self.suffix_root, self.suffix_mark)
            };
            let longest = || self.trie.prefixes(node, &text[at..word.end]).last();
            let Some((length, value)) = (word.len() <= self.longest_word).then(longest).flatten()
            else {
                tokens.truncate(before);
                return tokens.push(Token {
                    text: self.unknown.into(),
                    id: self.unknown_id,
                    source: word,
                });
            };
            let (id, source) = ((value >> 8 & ID_BITS) as i32, at..at + length);
            let piece = if id == self.unknown_id { self.unknown } else { &text[source.clone()] };
            tokens.push(Token { text: [mark, piece].concat(), id, source });
            at += length;
        }
    }

    pub fn detokenize(&self, ids: &[i32]) -> Result<Vec<u8>> {
        ensure!(self.root.flag(11), "needs a model that was made with support_detokenization");
        let (are_suffixes, mut text) = (self.root.vector(13, 1).ok_or_else(corrupt)?, Vec::new());
        for (index, &id) in ids.iter().enumerate() {
            let piece = self.root.string_at(12, id).zip(are_suffixes.get(id as usize));
            let (piece, &is_suffix) = piece.ok_or_else(|| error!("has no piece {id}"))?;
            match (index, is_suffix) {
                (0, 1..) => text.extend_from_slice(self.suffix_mark),
                (1.., 0) => text.push(b' '),
                _ => {}
            }
            text.extend_from_slice(piece);
        }
        Ok(text)
    }
}

/// Whether BERT makes a word of this character: punctuation, or Chinese.
fn stands_alone(character: char) -> bool {
    static RANGES: LazyLock<Vec<RangeInclusive<char>>> = LazyLock::new(|| {
        class_ranges(concat!(
            r"[\p{P}\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}",
            r"\x{20000}-\x{2a6df}\x{2a700}-\x{2ceaf}\x{2f800}-\x{2fa1f}]"
        ))
    });
    if character.is_ascii() {
        return character.is_ascii_punctuation();
    }
    let next = RANGES.get(RANGES.partition_point(|range| *range.end() < character));
    next.is_some_and(|range| range.contains(&character))
}
