//! The four ways to cut a normal text into pieces. Each gives where its pieces end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::proto::{NORMAL, UNUSED, USER_DEFINED};
use super::{Model, SPACE};

/// The length of the first character, as its first byte tells.
fn character_length(text: &[u8]) -> usize {
    (text[0].leading_ones() as usize).clamp(1, 4).min(text.len())
}

/// An integer that sorts as `score` does.
fn rank(score: f32) -> i32 {
    let bits = (score + 0.0).to_bits() as i32;
    if bits < 0 { bits ^ i32::MAX } else { bits }
}

impl Model {
    /// The likeliest pieces, by the Viterbi algorithm.
    pub(super) fn unigrams(&self, text: &[u8]) -> Vec<usize> {
        const UNKNOWN_PENALTY: f32 = 10.0;
        // For each end, the score of the best way there and where its last piece starts.
        let (mut best, mut start) = (vec![None::<(f32, usize)>; text.len() + 1], 0);
        while start < text.len() {
            let so_far = best[start].map_or(0.0, |(score, _)| score);
            let mut offer = |length: usize, score: f64| {
                if best[start + length].is_none_or(|(known, _)| score > known.into()) {
                    best[start + length] = Some((score as f32, start));
                }
            };
            let (single, mut has_single) = (character_length(&text[start..]), false);
            for (length, id) in self.ordinary.of(&text[start..]) {
                let score = match self.pieces[id].kind() {
                    NORMAL => self.pieces[id].score.into(),
                    USER_DEFINED => f64::from(length as f32 * self.highest_score) - 0.1,
                    _ => continue,
                };
                offer(length, score + f64::from(so_far));
                has_single |= length == single;
            }
            if !has_single {
                offer(single, (self.lowest_score - UNKNOWN_PENALTY + so_far).into());
            }
            start += single;
        }
        let before = |&end: &usize| Some(best[end]?.1);
        let mut ends: Vec<usize> =
            std::iter::successors(Some(text.len()), before).take_while(|&end| end > 0).collect();
        ends.reverse();
        ends
    }

    /// Single characters, and the pieces that the user defined.
    pub(super) fn characters(&self, text: &[u8]) -> Vec<usize> {
        let next = |&end: &usize| {
            let rest = Some(&text[end..]).filter(|rest| !rest.is_empty())?;
            Some(end + self.user_defined.longest(rest).unwrap_or_else(|| character_length(rest)))
        };
        std::iter::successors(Some(0), next).skip(1).collect()
    }

    pub(super) fn words(text: &[u8]) -> Vec<usize> {
        (1..=text.len())
            .filter(|&end| end == text.len() || text[end..].starts_with(SPACE))
            .collect()
    }

    /// Byte pair encoding: joins the neighbours that make the best piece, until none make any.
    pub(super) fn pairs(&self, text: &[u8]) -> Vec<usize> {
        // Each symbol is known by its start. `next` is 0 for one that has become part of another.
        let (mut next, mut previous) = (vec![0; text.len() + 1], vec![0; text.len() + 1]);
        let mut is_whole = vec![false; text.len() + 1];
        let (mut queue, mut unused) = (BinaryHeap::new(), FxHashMap::default());
        let mut consider = |[start, middle, end]: [usize; 3], is_whole: &[bool]| {
            let joinable = start < middle && middle < end && !is_whole[start] && !is_whole[middle];
            let piece = &self.pieces[*self.ids.get(text.get(start..end).filter(|_| joinable)?)?];
            if piece.kind() == UNUSED {
                unused.insert(&piece.text[..], middle - start);
            }
            matches!(piece.kind(), NORMAL | USER_DEFINED | UNUSED)
                .then(|| (rank(piece.score), Reverse(start), end))
        };
        let mut start = 0;
        for end in self.characters(text) {
            (next[start], previous[end]) = (end, start);
            is_whole[start] = self.user_defined.longest(&text[start..]).is_some();
            queue.extend(consider([previous[start], start, end], &is_whole));
            start = end;
        }
        while let Some((_, Reverse(start), end)) = queue.pop() {
            let middle = next[start];
            if middle != 0 && next[middle] == end {
                (next[start], next[middle], previous[end]) = (end, 0, start);
                queue.extend(consider([previous[start], start, end], &is_whole));
                queue.extend(consider([start, end, next[end]], &is_whole));
            }
        }
        // A piece that is not in use falls apart into the two that made it.
        let (mut ends, mut start) = (Vec::new(), 0);
        while start < text.len() {
            if let Some(&length) = unused.get(&text[start..next[start]]) {
                (next[start + length], next[start]) = (next[start], start + length);
            } else {
                start = next[start];
                ends.push(start);
            }
        }
        ends
    }
}
