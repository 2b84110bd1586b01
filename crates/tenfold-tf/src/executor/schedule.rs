//! Orders the nodes of a graph so that the members of each group stand together.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenfold_ir::{Module, Op};

use super::nodes::{body, contents, inputs, producer_in};

/// Nodes that are to be handled as one.
pub(crate) type Step = SmallVec<[Op; 1]>;

#[derive(Default)]
struct Group {
    missing: usize,
    ready: Step,
}

/// The nodes of `graph`, each after its inputs. A node with a group waits for the other members.
/// Where they depend on each other, those that are ready go ahead as a step of their own, first in
/// the group for which `group_of` gives the highest number.
pub(super) fn schedule<Key: Hash + Eq>(
    module: &Module,
    graph: Op,
    group_of: impl Fn(Op) -> Option<(Key, usize)>,
) -> Vec<Step> {
    let (block, nodes) = (body(module, graph).0, contents(module, graph));
    let position: FxHashMap<Op, usize> = nodes.iter().copied().zip(0..).collect();
    let mut users = vec![SmallVec::<[usize; 2]>::new(); nodes.len()];
    let mut missing = vec![0_usize; nodes.len()];
    let (mut numbers, mut groups) = (FxHashMap::default(), Vec::<Group>::new());
    let mut membership = Vec::with_capacity(nodes.len());
    for (index, &node) in nodes.iter().enumerate() {
        for input in inputs(module, node) {
            if let Some(producer) = producer_in(module, block, input) {
                users[position[&producer]].push(index);
                missing[index] += 1;
            }
        }
        membership.push(group_of(node).map(|(key, rank)| {
            let number = *numbers.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(number + 1), Group::default);
            groups[number].missing += 1;
            (number, rank)
        }));
    }

    let mut steps = Vec::with_capacity(nodes.len());
    // Nodes are offered in their present order, and one that was not ready is taken once it is.
    let (mut offered, mut late, mut waiting) = (0, VecDeque::new(), BinaryHeap::new());
    loop {
        let step = if let Some(index) = late.pop_front().or_else(|| {
            let index = (offered..nodes.len()).find(|&index| missing[index] == 0);
            offered = index.map_or(nodes.len(), |index| index + 1);
            index
        }) {
            let Some((number, rank)) = membership[index] else {
                steps.push(Step::from([nodes[index]]));
                release(&users[index], &mut missing, offered, &mut late);
                continue;
            };
            let group = &mut groups[number];
            group.ready.push(nodes[index]);
            group.missing -= 1;
            if group.missing > 0 {
                waiting.push((rank, Reverse(number)));
                continue;
            }
            std::mem::take(&mut group.ready)
        } else if let Some((_, Reverse(number))) = waiting.pop() {
            std::mem::take(&mut groups[number].ready)
        } else {
            return steps;
        };
        for node in &step {
            release(&users[position[node]], &mut missing, offered, &mut late);
        }
        steps.extend((!step.is_empty()).then_some(step));
    }
}

fn release(users: &[usize], missing: &mut [usize], offered: usize, late: &mut VecDeque<usize>) {
    for &user in users {
        missing[user] -= 1;
        if missing[user] == 0 && user < offered {
            late.push_back(user);
        }
    }
}
