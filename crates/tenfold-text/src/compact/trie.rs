//! Tries in the double-array form of the darts-clone library.

use super::flatbuffer::word;

/// Each node is a word: its label, whether a key ends at it, and the way to its children.
#[derive(Clone, Copy, Default)]
pub struct Trie<'a>(pub &'a [u8]);

impl Trie<'_> {
    pub const ROOT: u32 = 0;
    const IS_VALUE: u32 = 1 << 31;

    fn unit(self, node: u32) -> Option<u32> {
        word(self.0, node as usize)
    }

    /// The child with the label 0, which holds the value. The others differ from it by their labels.
    fn base(node: u32, unit: u32) -> u32 {
        node ^ (unit >> 10 << ((unit & 1 << 9) >> 6))
    }

    /// The length and value of each key under `node` that `text` begins with, the shortest first.
    pub fn prefixes(self, node: u32, text: &[u8]) -> impl Iterator<Item = (usize, u32)> {
        let first = self.unit(node).map(|unit| Trie::base(node, unit));
        let nodes = text.iter().scan(first, move |base, &byte| {
            let child = (*base)? ^ u32::from(byte);
            let unit =
                self.unit(child).filter(|unit| unit & (Trie::IS_VALUE | 0xff) == byte.into())?;
            *base = Some(Trie::base(child, unit));
            Some(base.filter(|_| unit & 1 << 8 != 0))
        });
        nodes
            .zip(1..)
            .filter_map(move |(leaf, length)| Some((length, self.unit(leaf?)? & !Trie::IS_VALUE)))
    }
}

/// SentencePiece's rules of normalization: a trie whose values point to strings that end in NUL.
#[derive(Clone, Copy, Default)]
pub struct Replacements<'a> {
    pub trie: Trie<'a>,
    pub pool: &'a [u8],
}

impl<'a> Replacements<'a> {
    /// The length of the longest rule that `text` begins with, and what takes its place.
    pub fn longest(self, text: &[u8]) -> Option<(usize, &'a [u8])> {
        let (length, start) = self.trie.prefixes(Trie::ROOT, text).last()?;
        Some((length, self.pool.get(start as usize..)?.split(|&byte| byte == 0).next()?))
    }
}
