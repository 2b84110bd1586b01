//! Finds the ops of a cluster whose shapes follow from data, and sets them apart.
//!
//! Each sparse feature of a record has a length of its own, so a cluster that holds several would
//! hardly meet one set of shapes twice. Apart, each part has a few plans, and the network that
//! follows has one. In a loop whose tensors grow, only the ops that see them grow are planned again.

use rustc_hash::FxHashMap;
use tenfold_ir::{Module, Op};

use crate::cluster::Part;

/// After so many new plans for the same arguments of the signature, a cluster is regrouped.
const MOST_SURPRISES: usize = 4;

/// What lowering found of one op.
#[derive(Clone, Copy)]
pub(super) struct Trace {
    /// A hash of its operands' types and constants.
    pub operands: u64,
    pub is_folded: bool,
}

#[derive(Default)]
pub(super) struct Variation {
    /// The last lowering, with a hash of the shapes of the signature's arguments.
    last: Option<(u64, Vec<Trace>)>,
    varies: Vec<bool>,
    surprises: usize,
}

impl Variation {
    /// Notes a new lowering of `ops`, and gives their new parts once it is time for them.
    pub fn observe(
        &mut self,
        module: &Module,
        ops: &[Op],
        arguments: u64,
        traces: Vec<Trace>,
    ) -> Option<Vec<Part>> {
        let (earlier_arguments, earlier) = self.last.replace((arguments, traces))?;
        let (_, traces) = self.last.as_ref().filter(|_| earlier_arguments == arguments)?;
        self.varies.resize(ops.len(), false);
        for (varies, (old, new)) in self.varies.iter_mut().zip(earlier.iter().zip(traces)) {
            *varies |= old.operands != new.operands;
        }
        self.surprises += 1;
        let parts =
            (self.surprises == MOST_SURPRISES).then(|| group(module, ops, traces, &self.varies));
        parts.filter(|parts| parts.len() > 1)
    }
}

fn group(module: &Module, ops: &[Op], traces: &[Trace], varies: &[bool]) -> Vec<Part> {
    let positions: FxHashMap<Op, usize> = ops.iter().copied().zip(0..).collect();
    let producer = |&value: &tenfold_ir::Value| positions.get(&module.defining_op(value)?).copied();
    let producers: Vec<Vec<usize>> =
        ops.iter().map(|&op| module.operands(op).iter().filter_map(producer).collect()).collect();

    // Sizes and prepared weights cost nothing beside their users, so they go where those go.
    let (mut varies, mut is_free) = (varies.to_vec(), vec![false; ops.len()]);
    for (position, &op) in ops.iter().enumerate() {
        let is_weight = |value| match producer(value) {
            Some(earlier) => is_free[earlier],
            None => module.constant(*value).is_some(),
        };
        is_free[position] = traces[position].is_folded || module.operands(op).iter().all(is_weight);
        varies[position] |= is_free[position] && producers[position].iter().any(|&it| varies[it]);
    }
    for position in (0..ops.len()).rev() {
        for &earlier in producers[position].iter().filter(|&&earlier| is_free[earlier]) {
            varies[earlier] |= varies[position];
        }
    }

    // Ops that vary have odd stages. Each op is then as late as its users allow.
    let mut stages = vec![0_usize; ops.len()];
    for position in 0..ops.len() {
        let ready = producers[position].iter().map(|&earlier| stages[earlier]).max().unwrap_or(0);
        stages[position] = if varies[position] { ready | 1 } else { ready.next_multiple_of(2) };
    }
    let last = stages.iter().copied().max().unwrap_or(0);
    let mut latest = vec![last; ops.len()];
    for position in (0..ops.len()).rev() {
        let has_other_kind = latest[position] % 2 != usize::from(varies[position]);
        stages[position] = latest[position] - usize::from(has_other_kind);
        producers[position].iter().for_each(|&it| latest[it] = latest[it].min(stages[position]));
    }

    // Within a stage that varies, each connected set of ops is a cluster.
    let mut leaders = Vec::from_iter(0..ops.len());
    for position in (0..ops.len()).filter(|&position| varies[position]) {
        for &earlier in producers[position].iter().filter(|&&it| stages[it] == stages[position]) {
            let joined = leader(&mut leaders, earlier);
            leaders[joined] = position;
        }
    }
    let mut groups = std::collections::BTreeMap::<_, Vec<Op>>::new();
    for (position, &op) in ops.iter().enumerate() {
        let set = varies[position].then(|| leader(&mut leaders, position));
        groups.entry((stages[position], set)).or_default().push(op);
    }
    groups.into_values().map(Part::Cluster).collect()
}

fn leader(leaders: &mut [usize], mut member: usize) -> usize {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
}
