//! Applies a model's rules to a text, and makes its spaces visible.

use super::SPACE;
use super::prefixes::Prefixes;
use super::proto::Normalization;
use crate::compact::{Replacements, Trie};
use crate::unicode::first_character;

#[derive(Default)]
pub struct Normal {
    pub text: Vec<u8>,
    /// Where in the original each byte comes from, and the end.
    pub sources: Vec<usize>,
}

impl Normal {
    fn push(&mut self, bytes: &[u8], source: usize) {
        self.text.extend_from_slice(bytes);
        self.sources.resize(self.text.len(), source);
    }
}

impl Normalization {
    /// `None` if the rules are corrupt.
    pub fn replacements(&self) -> Option<Replacements<'_>> {
        let Some((size, rest)) = self.rules.split_first_chunk() else {
            return self.rules.is_empty().then(Replacements::default);
        };
        let (trie, pool) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
        Some(Replacements { trie: Trie(trie), pool })
    }

    /// What is among `kept` stays as it is.
    pub fn apply(&self, text: &[u8], kept: &Prefixes, spaces_end_words: bool) -> Normal {
        let (rules, squeezes) = (self.replacements().unwrap_or_default(), self.squeezes_spaces());
        let space = if self.escapes_spaces() { SPACE } else { b" " };
        let first_of = |at: usize| {
            let rest = &text[at..];
            let same = |length: usize| (length, &rest[..length]);
            let character = || match first_character(rest) {
                (Some(_), length) => same(length),
                (None, _) => (1, "\u{fffd}".as_bytes()),
            };
            kept.longest(rest).map(same).or_else(|| rules.longest(rest)).unwrap_or_else(character)
        };
        let (mut normal, mut at, mut follows_space) = (Normal::default(), 0, squeezes);
        while squeezes && at < text.len() && first_of(at).1 == b" " {
            at += first_of(at).0;
        }
        if at == text.len() {
            return normal;
        }
        if self.adds_space() && !spaces_end_words {
            normal.push(space, at);
        }
        while at < text.len() {
            let (length, bytes) = first_of(at);
            for byte in bytes.iter().skip_while(move |&&byte| follows_space && byte == b' ') {
                normal.push(if *byte == b' ' { space } else { std::slice::from_ref(byte) }, at);
                follows_space = squeezes && *byte == b' ';
            }
            at += length;
        }
        while squeezes && normal.text.ends_with(space) {
            let length = normal.text.len() - space.len();
            at = normal.sources[length];
            normal.text.truncate(length);
            normal.sources.truncate(length);
        }
        if self.adds_space() && spaces_end_words {
            normal.push(space, at);
        }
        normal.sources.push(at);
        normal
    }
}
