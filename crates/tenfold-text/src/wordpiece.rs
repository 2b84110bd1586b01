//! WordPiece: cuts a word into the longest pieces that a vocabulary has, from the left.

use crate::Token;
use crate::unicode::first_character;

pub struct Wordpiece<'a> {
    /// What begins each piece but a word's first, such as `##`.
    pub suffix_mark: &'a [u8],
    /// In bytes.
    pub longest_word: usize,
    /// In characters.
    pub longest_piece: usize,
    /// What stands for an unknown word, unless that is to stay as it is.
    pub unknown: Option<&'a [u8]>,
    /// Whether an unknown character spoils only itself, and not its word.
    pub splits_unknown: bool,
}

impl Wordpiece<'_> {
    /// Replaces `tokens` with those of `word`. They have no ids.
    pub fn tokenize(&self, word: &[u8], is_known: &dyn Fn(&[u8]) -> bool, tokens: &mut Vec<Token>) {
        tokens.clear();
        let whole = Token { text: Vec::new(), id: 0, source: 0..word.len() };
        let unknown = || self.unknown.unwrap_or(word).to_vec();
        if word.len() > self.longest_word {
            // TensorFlow Text measures what it gives here, and not what it took.
            return tokens.push(Token { text: unknown(), source: 0..unknown().len(), ..whole });
        } else if !word.is_empty() && word.len() <= self.longest_piece && is_known(word) {
            return tokens.push(Token { text: word.into(), ..whole });
        }
        let next = |&end: &usize| (end < word.len()).then(|| end + first_character(&word[end..]).1);
        let edges: Vec<usize> = std::iter::successors(Some(0), next).collect();
        let mut rest = &edges[..];
        while let [start, ref ends @ ..] = *rest
            && !ends.is_empty()
        {
            let mark = if start == 0 { &[] } else { self.suffix_mark };
            let mut text = [mark, &word[start..]].concat();
            let found = ends[..ends.len().min(self.longest_piece)]
                .iter()
                .rposition(|end| is_known(&text[..mark.len() + end - start]));
            let index = found.unwrap_or(0);
            text.truncate(mark.len() + ends[index] - start);
            match (found, self.unknown) {
                (None, _) if !self.splits_unknown => {
                    tokens.clear();
                    return tokens.push(Token { text: unknown(), ..whole });
                }
                (None, Some(unknown)) => text = [mark, unknown].concat(),
                _ => {}
            }
            tokens.push(Token { text, id: 0, source: start..ends[index] });
            rest = &ends[index..];
        }
    }
}
