//! Puts ops with equal keys into few groups that form no cycle, in two walks.
//!
//! A group is the ops of one key and one stage. Every edge that leaves a group leads to a later
//! stage, so no path comes back. The first walk gives each op its earliest stage, and the second
//! moves it to the latest group of its key that its users allow.
//!
//! A compiled cluster reads all its variables at its start and writes them at its end. So a read
//! that must follow a write, by any path, gets a later stage than the write.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use rustc_hash::FxHashMap;
use tenfold_ir::Op;

use super::dependencies::Dependencies;

/// An op that may join a group.
pub(super) struct Candidate<Key> {
    pub key: Key,
    pub reads: bool,
    pub writes: bool,
}

/// The groups, each in the order of `dependencies`.
pub(super) fn groups<Key: Hash + Eq>(
    dependencies: &Dependencies,
    candidate: impl Fn(Op) -> Option<Candidate<Key>>,
) -> Vec<Vec<Op>> {
    let Dependencies { ops, after } = dependencies;
    let mut numbers = FxHashMap::default();
    let (mut keys, mut reads, mut writes) = (Vec::new(), Vec::new(), Vec::new());
    for found in ops.iter().map(|&op| candidate(op)) {
        reads.push(found.as_ref().is_some_and(|found| found.reads));
        writes.push(found.as_ref().is_some_and(|found| found.writes));
        let next = numbers.len();
        keys.push(found.map(|found| *numbers.entry(found.key).or_insert(next)));
    }
    let step = |from: usize, to: usize| usize::from(keys[from].is_some() && keys[from] != keys[to]);

    let mut stages = vec![0; ops.len()];
    // The first stage that is later than every write at or before each op.
    let mut written = vec![0; ops.len()];
    let mut existing = vec![BTreeSet::new(); numbers.len()];
    for (op, after) in after.iter().enumerate() {
        let ready = after.iter().map(|&it| stages[it] + step(it, op)).max().unwrap_or(0);
        let after_writes = after.iter().map(|&it| written[it]).max().unwrap_or(0);
        stages[op] = if reads[op] { ready.max(after_writes) } else { ready };
        written[op] = if writes[op] { after_writes.max(stages[op] + 1) } else { after_writes };
        if let Some(key) = keys[op] {
            existing[key].insert(stages[op]);
        }
    }

    let mut latest = vec![usize::MAX; ops.len()];
    // The earliest stage of a read after each op.
    let mut read = vec![usize::MAX; ops.len()];
    for (op, after) in after.iter().enumerate().rev() {
        let bound = if writes[op] { latest[op].min(read[op] - 1) } else { latest[op] };
        let group = keys[op].and_then(|key| existing[key].range(..=bound).next_back().copied());
        stages[op] = group.unwrap_or(bound);
        let first_read = if reads[op] { read[op].min(stages[op]) } else { read[op] };
        for &earlier in after {
            latest[earlier] = latest[earlier].min(stages[op] - step(earlier, op));
            read[earlier] = read[earlier].min(first_read);
        }
    }

    let mut groups: BTreeMap<(usize, usize), Vec<Op>> = BTreeMap::new();
    for ((&op, stage), key) in ops.iter().zip(stages).zip(&keys) {
        if let Some(key) = *key {
            groups.entry((stage, key)).or_default().push(op);
        }
    }
    groups.into_values().collect()
}
