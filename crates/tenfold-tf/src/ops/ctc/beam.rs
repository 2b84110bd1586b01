//! Prefix beam search. The prefixes form a tree, and the beam holds the likeliest of them.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::{LOG_ZERO, log_add};

/// The log probabilities of the paths that spell a prefix: of all, and by how they end.
#[derive(Clone, Copy)]
struct Mass {
    total: f64,
    in_blank: f64,
    in_label: f64,
}

const NOTHING: Mass = Mass { total: LOG_ZERO, in_blank: LOG_ZERO, in_label: LOG_ZERO };

struct Prefix {
    /// The prefix without its last label, and that label. The empty prefix has neither.
    step: Option<(usize, usize)>,
    children: Vec<(usize, usize)>,
    before: Mass,
    /// [`NOTHING`] unless the prefix is in the beam.
    now: Mass,
}

impl Prefix {
    /// The mass of the paths that one more `label` makes longer. A repeat needs a blank between.
    fn extensible(&self, label: usize) -> f64 {
        if self.step.is_some_and(|(_, last)| last == label) {
            self.before.in_blank
        } else {
            self.before.total
        }
    }
}

/// A prefix in the beam. The least likely is the greatest, so that it tops a heap.
#[derive(PartialEq)]
struct Member {
    total: f64,
    prefix: usize,
}

impl Eq for Member {}

impl Ord for Member {
    fn cmp(&self, other: &Member) -> Ordering {
        other.total.total_cmp(&self.total).then(self.prefix.cmp(&other.prefix))
    }
}

impl PartialOrd for Member {
    fn partial_cmp(&self, other: &Member) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Beam {
    width: usize,
    prefixes: Vec<Prefix>,
    members: BinaryHeap<Member>,
}

impl Beam {
    pub fn new(width: usize) -> Beam {
        let now = Mass { total: 0.0, in_blank: 0.0, in_label: LOG_ZERO };
        let empty = Prefix { step: None, children: Vec::new(), before: NOTHING, now };
        Beam { width, prefixes: vec![empty], members: [Member { total: 0.0, prefix: 0 }].into() }
    }

    /// Takes the log probabilities of one step. The last is the blank's.
    pub fn advance(&mut self, step: &[f64]) {
        let Some((blank, labels)) = step.split_last() else { return };
        let old = std::mem::take(&mut self.members).into_sorted_vec();
        for &Member { prefix, .. } in &old {
            self.prefixes[prefix].before = self.prefixes[prefix].now;
        }
        for &Member { prefix, .. } in &old {
            let Prefix { step, before, .. } = self.prefixes[prefix];
            let in_label = step.map_or(LOG_ZERO, |(parent, label)| {
                let parent =
                    Some(&self.prefixes[parent]).filter(|parent| parent.now.total != LOG_ZERO);
                log_add(before.in_label, parent.map_or(LOG_ZERO, |parent| parent.extensible(label)))
                    + labels[label]
            });
            let in_blank = before.total + blank;
            self.admit(prefix, Mass { total: log_add(in_blank, in_label), in_blank, in_label });
        }
        let mut children = vec![None; labels.len()];
        for &Member { prefix, .. } in &old {
            if self.prefixes[prefix].before.total > self.bar() {
                self.prefixes[prefix]
                    .children
                    .iter()
                    .for_each(|&(label, child)| children[label] = Some(child));
                for (label, (score, child)) in labels.iter().zip(&mut children).enumerate() {
                    self.extend(prefix, label, *score, child.take());
                }
            }
        }
    }

    /// What a newcomer must beat.
    fn bar(&self) -> f64 {
        self.members
            .peek()
            .filter(|_| self.members.len() >= self.width)
            .map_or(LOG_ZERO, |worst| worst.total)
    }

    fn admit(&mut self, prefix: usize, mass: Mass) {
        if self.members.len() >= self.width
            && let Some(worst) = self.members.pop()
        {
            self.prefixes[worst.prefix].now = NOTHING;
        }
        self.prefixes[prefix].now = mass;
        self.members.push(Member { total: mass.total, prefix });
    }

    fn extend(&mut self, parent: usize, label: usize, score: f64, child: Option<usize>) {
        if child.is_some_and(|child| self.prefixes[child].now.total != LOG_ZERO) {
            return;
        }
        let total = self.prefixes[parent].extensible(label) + score;
        if total > self.bar() {
            let child = child.unwrap_or_else(|| {
                let (child, step) = (self.prefixes.len(), Some((parent, label)));
                self.prefixes[parent].children.push((label, child));
                self.prefixes.push(Prefix {
                    step,
                    children: Vec::new(),
                    before: NOTHING,
                    now: NOTHING,
                });
                child
            });
            self.admit(child, Mass { total, in_blank: LOG_ZERO, in_label: total });
        } else if let Some(child) = child {
            self.prefixes[child].before = NOTHING;
        }
    }

    /// The labels and log probabilities of up to `count` prefixes, the likeliest first.
    pub fn best(self, count: usize) -> Vec<(Vec<usize>, f64)> {
        let spell = |member: Member| {
            let steps = std::iter::successors(self.prefixes[member.prefix].step, |&(parent, _)| {
                self.prefixes[parent].step
            });
            let mut labels: Vec<usize> = steps.map(|(_, label)| label).collect();
            labels.reverse();
            (labels, member.total)
        };
        self.members.into_sorted_vec().into_iter().take(count).map(spell).collect()
    }
}
