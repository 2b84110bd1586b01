//! Greedy non-maximum suppression. Of two equal scores, the one with the lower index goes first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A box that may be selected, ordered by its score.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The score's bits, arranged to compare as it does.
    rank: i32,
    index: Reverse<usize>,
    /// How many of the selected boxes have already lowered the score.
    compared: usize,
}

impl Candidate {
    fn new(score: f32, index: usize, compared: usize) -> Candidate {
        // Adding zero makes -0 equal to 0.
        Candidate { rank: flip((score + 0.0).to_bits() as i32), index: Reverse(index), compared }
    }

    fn score(self) -> f32 {
        f32::from_bits(flip(self.rank) as u32)
    }
}

fn flip(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

fn candidates(scores: &[f32], threshold: f32) -> BinaryHeap<Candidate> {
    let passing = scores.iter().enumerate().filter(|&(_, &score)| score > threshold);
    passing.map(|(index, &score)| Candidate::new(score, index, 0)).collect()
}

/// A box whose corners are in order.
#[derive(Clone, Copy)]
struct Rectangle {
    low: [f32; 2],
    high: [f32; 2],
    area: f32,
}

impl Rectangle {
    fn new([y1, x1, y2, x2]: [f32; 4]) -> Rectangle {
        let (low, high) = ([y1.min(y2), x1.min(x2)], [y1.max(y2), x1.max(x2)]);
        Rectangle { low, high, area: (y2 - y1).abs() * (x2 - x1).abs() }
    }

    /// The area of the intersection over that of the union.
    fn overlap(&self, other: &Rectangle) -> f32 {
        let shared = |axis: usize| {
            (self.high[axis].min(other.high[axis]) - self.low[axis].max(other.low[axis])).max(0.0)
        };
        let intersection = shared(0) * shared(1);
        if intersection > 0.0 {
            intersection / (self.area + other.area - intersection)
        } else {
            0.0
        }
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most boxes to select.
    pub count: usize,
    /// A box goes if it overlaps a selected one by more than this.
    pub overlap: f32,
    /// A box goes unless its score is above this.
    pub score: f32,
}

/// The indices and scores of the selected boxes. With a positive `sigma`, an overlap does not
/// remove a box but multiplies its score by `exp(-overlap^2 / (2 sigma))`.
pub fn select(boxes: &[[f32; 4]], scores: &[f32], limits: Limits, sigma: f32) -> Vec<(usize, f32)> {
    let mut waiting = candidates(scores, limits.score);
    let (mut selected, mut rectangles) = (Vec::new(), Vec::new());
    while selected.len() < limits.count
        && let Some(candidate) = waiting.pop()
    {
        let (index, mut score) = (candidate.index.0, candidate.score());
        let rectangle = Rectangle::new(boxes[index]);
        let others = rectangles[candidate.compared..].iter().rev();
        let mut overlaps = others.map(|other| rectangle.overlap(other));
        if sigma > 0.0 {
            for overlap in overlaps.filter(|&overlap| overlap > 0.0) {
                score *= (-0.5 / sigma * overlap * overlap).exp();
                if score <= limits.score {
                    break;
                }
            }
        } else if overlaps.any(|overlap| overlap > limits.overlap) {
            continue;
        }
        if score == candidate.score() {
            selected.push((index, score));
            rectangles.push(rectangle);
        } else if score > limits.score {
            waiting.push(Candidate::new(score, index, selected.len()));
        }
    }
    selected
}

/// The indices of the selected boxes, given a square matrix of their overlaps.
pub fn select_by_overlaps(overlaps: &[f32], scores: &[f32], limits: Limits) -> Vec<usize> {
    let (mut waiting, mut selected) = (candidates(scores, limits.score), Vec::new());
    while selected.len() < limits.count
        && let Some(Candidate { index: Reverse(index), .. }) = waiting.pop()
    {
        let row = &overlaps[index * scores.len()..];
        if selected.iter().all(|&other: &usize| row[other] <= limits.overlap) {
            selected.push(index);
        }
    }
    selected
}

/// Suppresses within each class, and gives the positions of the best of `scores` that remain.
///
/// `scores` has a row of `classes` for each box, and `boxes` an entry for each row or each score.
/// All classes share one queue, so the work ends as soon as there are enough boxes.
pub fn select_among_classes(
    boxes: &[[f32; 4]],
    scores: &[f32],
    classes: usize,
    most_per_class: usize,
    limits: Limits,
) -> Vec<usize> {
    let scores_per_box = if boxes.len() == scores.len() { 1 } else { classes };
    let (mut selected, mut by_class) = (Vec::new(), vec![Vec::new(); classes.min(scores.len())]);
    // Few of the best scores are ever looked at, so the queue takes them in bands.
    let (mut above, mut wanted) = (f32::INFINITY, limits.count.saturating_mul(8));
    while selected.len() < limits.count && above > limits.score {
        let floor = score_at_rank(scores, wanted).max(limits.score);
        let band = scores.iter().enumerate().filter(|&(_, &x)| x > floor && x <= above);
        let mut waiting: BinaryHeap<_> = band.map(|(at, &x)| Candidate::new(x, at, 0)).collect();
        while selected.len() < limits.count
            && let Some(Candidate { index: Reverse(position), .. }) = waiting.pop()
        {
            let others = &mut by_class[position % classes];
            let rectangle = Rectangle::new(boxes[position / scores_per_box]);
            if others.len() < most_per_class
                && !others.iter().rev().any(|other| rectangle.overlap(other) > limits.overlap)
            {
                others.push(rectangle);
                selected.push(position);
            }
        }
        (above, wanted) = (floor.min(above), wanted.saturating_mul(16));
    }
    selected
}

/// A value that roughly `rank` of the scores exceed, judged by a sample.
fn score_at_rank(scores: &[f32], rank: usize) -> f32 {
    // A prime, so that the sample does not keep to one class.
    const STRIDE: usize = 67;
    let mut sample: Vec<f32> = scores.iter().copied().step_by(STRIDE).collect();
    sample.retain(|score| !score.is_nan());
    match rank / STRIDE {
        rank if rank < sample.len() => {
            *sample.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1
        }
        _ => f32::NEG_INFINITY,
    }
}
