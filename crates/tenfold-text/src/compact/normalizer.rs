//! `FastBertNormalizer`, which replaces one character at a time.

use tenfold_ir::Result;

use super::flatbuffer::Table;
use super::{Trie, corrupt};
use crate::unicode::first_character;

pub struct Normalizer<'a> {
    trie: Trie<'a>,
    /// The value for NUL, which no trie can hold.
    of_nul: u32,
    pool: &'a [u8],
}

impl<'a> Normalizer<'a> {
    pub fn open(model: &'a [u8]) -> Result<Normalizer<'a>> {
        let open = || {
            let root = Table::root(model)?;
            let (trie, pool) = (Trie(root.vector(1, 4)?), root.vector(3, 1)?);
            Some(Normalizer { trie, of_nul: root.word(2).unwrap_or(0), pool })
        };
        open().ok_or_else(corrupt)
    }

    /// Gives the normal text, and adds to any `sources` where each byte of it and its end come from.
    pub fn normalize(&self, text: &[u8], mut sources: Option<&mut Vec<i64>>) -> Result<Vec<u8>> {
        const CHANGES: u32 = 1 << 30;
        let (mut normal, mut at) = (Vec::with_capacity(text.len()), 0);
        while at < text.len() {
            let character = &text[at..][..first_character(&text[at..]).1];
            let found = self
                .trie
                .prefixes(Trie::ROOT, character)
                .find(|&(length, _)| length == character.len());
            let value =
                if character == [0] { self.of_nul } else { found.map_or(0, |(_, value)| value) };
            let (start, length) = ((value & !CHANGES) as usize >> 6, value as usize & 63);
            let (bytes, step) = match value & CHANGES {
                0 => (character, 1),
                _ if length == 0 => (&[][..], 0),
                _ => (self.pool.get(start..start + length).ok_or_else(corrupt)?, 0),
            };
            normal.extend_from_slice(bytes);
            if let Some(sources) = &mut sources {
                sources.extend((0..bytes.len()).map(|index| (at + index * step) as i64));
            }
            at += character.len();
        }
        if let Some(sources) = sources {
            sources.push(text.len() as i64);
        }
        Ok(normal)
    }
}
