//! Finds the pieces that a text begins with.

use rustc_hash::FxHashMap;

/// A trie. For each node and byte: the next node, and the id of the piece that ends there.
#[derive(Default)]
pub struct Prefixes(FxHashMap<(u32, u8), (u32, Option<u32>)>);

impl Prefixes {
    pub fn insert(&mut self, piece: &[u8], id: usize) {
        let mut node = 0;
        for (&byte, length) in piece.iter().zip(1..) {
            let fresh = self.0.len() as u32 + 1;
            let (next, ends) = self.0.entry((node, byte)).or_insert((fresh, None));
            if length == piece.len() {
                *ends = Some(id as u32);
            }
            node = *next;
        }
    }

    /// The length and id of each, the shortest first.
    pub fn of(&self, text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
        let ids = text.iter().scan(0, |node, &byte| {
            let id;
            (*node, id) = *self.0.get(&(*node, byte))?;
            Some(id)
        });
        ids.zip(1..).filter_map(|(id, length)| Some((length, id? as usize)))
    }

    pub fn longest(&self, text: &[u8]) -> Option<usize> {
        Some(self.of(text).last()?.0)
    }
}
