//! Which ops of a block must follow which, and orders in which groups of them stand together.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use tenfold_ir::{Block, Module, Op, Position, Result, error};

use super::regions::{contents, inputs};
use crate::state::Effects;

/// Ops that only describe a replicated computation.
const MARKERS: &[&str] =
    &["tf.TPUReplicateMetadata", "tf.TPUReplicatedInput", "tf.TPUReplicatedOutput"];

pub(super) struct Dependencies {
    /// In an order in which they can run.
    pub ops: Vec<Op>,
    /// For each op, the positions of the earlier ones that it must follow.
    pub after: Vec<Vec<usize>>,
}

impl Dependencies {
    /// The order that values impose, which is all there is among the nodes of a graph.
    pub fn of_values(module: &Module, ops: Vec<Op>) -> Dependencies {
        let (mut positions, mut after) = (FxHashMap::default(), Vec::with_capacity(ops.len()));
        for (position, &op) in ops.iter().enumerate() {
            let producers = inputs(module, op).into_iter().filter_map(|it| module.defining_op(it));
            after.push(producers.filter_map(|op| positions.get(&op).copied()).collect());
            positions.insert(op, position);
        }
        Dependencies { ops, after }
    }

    /// The order that values and effects impose on the ops of `block`, without the last.
    pub fn of_block(module: &Module, effects: &Effects, block: Block) -> Dependencies {
        let mut this = Dependencies::of_values(module, contents(module, block));
        let is_stateless = |op| {
            let claims_so = module.attributes(op).value("is_stateless") == Some(true);
            module.def(op).is_none() && (claims_so || MARKERS.contains(&module.name(op)))
        };
        let (positions, ops): (Vec<usize>, Vec<Op>) =
            this.ops.iter().copied().enumerate().filter(|&(_, op)| !is_stateless(op)).unzip();
        for (&position, earlier) in positions.iter().zip(effects.predecessors(module, &ops)) {
            this.after[position].extend(earlier.into_iter().map(|index| positions[index]));
        }
        this
    }

    /// Moves the ops before `end`, so that those with one key stand together, and gives those
    /// groups. All else keeps its order as far as it can.
    pub fn gather<Key: Hash + Eq + Clone>(
        &self,
        module: &mut Module,
        end: Op,
        key_of: impl Fn(&Module, Op) -> Option<Key>,
    ) -> Result<Vec<(Key, Vec<Op>)>> {
        // A unit is a group, or an op that is in none.
        let (mut units, mut numbers) = (Vec::<(Option<Key>, Vec<Op>)>::new(), FxHashMap::default());
        let mut unit_of = Vec::with_capacity(self.ops.len());
        for &op in &self.ops {
            let (key, next) = (key_of(module, op), units.len());
            let unit = key.clone().map_or(next, |key| *numbers.entry(key).or_insert(next));
            units.extend((unit == next).then_some((key, Vec::new())));
            units[unit].1.push(op);
            unit_of.push(unit);
        }
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let (mut users, mut missing) = (vec![Vec::new(); units.len()], vec![0_usize; units.len()]);
        for (after, &unit) in self.after.iter().zip(&unit_of) {
            for earlier in after.iter().map(|&it| unit_of[it]).filter(|&it| it != unit) {
                users[earlier].push(unit);
                missing[unit] += 1;
            }
        }
        let mut ready: BinaryHeap<_> =
            (0..units.len()).filter(|&unit| missing[unit] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(units.len());
        while let Some(Reverse(unit)) = ready.pop() {
            order.push(unit);
            for &user in &users[unit] {
                missing[user] -= 1;
                ready.extend((missing[user] == 0).then_some(Reverse(user)));
            }
        }
        if let Some(stuck) = missing.iter().position(|&count| count > 0) {
            let between = self.between(&unit_of, |unit| missing[unit] > 0);
            let op = between.unwrap_or(units[stuck].1[0]);
            let error = error!("{} both follows a cluster and comes before it", module.name(op));
            return Err(error.at(module.location(op)));
        }
        let mut groups = Vec::new();
        for unit in order {
            let (key, ops) = std::mem::take(&mut units[unit]);
            ops.iter().for_each(|&op| module.insert(op, Position::Before(end)));
            groups.extend(key.map(|key| (key, ops)));
        }
        Ok(groups)
    }

    /// The first op that a unit which began earlier waits for, among those that wait for ever.
    fn between(&self, unit_of: &[usize], is_stuck: impl Fn(usize) -> bool) -> Option<Op> {
        let mut edges = self
            .after
            .iter()
            .zip(unit_of)
            .flat_map(|(after, &unit)| after.iter().map(move |&earlier| (earlier, unit)));
        let backward =
            edges.find(|&(earlier, unit)| unit_of[earlier] > unit && is_stuck(unit_of[earlier]));
        backward.map(|(earlier, _)| self.ops[earlier])
    }
}
