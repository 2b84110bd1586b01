//! Cuts a block into clusters and host ops, in two walks.
//!
//! Each op gets a stage: an even one on the host, an odd one in a cluster. The first walk gives
//! every op the earliest stage that its operands and the effects before it allow, which makes the
//! fewest clusters. The second moves each compiled op to the latest cluster that its users allow.
//! An early cluster so holds only what a host op needs, and a shape is read beside its first user.
//!
//! Before:  a = Dense(x)   i = Cast(k)   j = Lookup(i)   b = Gather(j)   y = Add(a, b)
//!
//! After:   cluster { i }   host j   cluster { a, b, y }

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenfold_ir::{Block, Module, Op, OpKind, TypeKind};

use super::reach::Reach;
use crate::host::runs_on_host;

/// A piece of a block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    /// Ops that are compiled together, in the order of their block.
    Cluster(Vec<Op>),
    /// A host op, or a call, branch or loop that reaches one.
    Host(Op),
}

/// [`Placement::partition`], for a module that has only one block to cut.
pub fn partition(module: &Module, block: Block) -> Vec<Part> {
    Placement::new(module).partition(module, block)
}

/// Where the ops of a module run. It holds for as long as the module's functions are not changed.
pub struct Placement {
    host: Reach,
    effects: Reach,
}

struct Node {
    op: Op,
    is_host: bool,
    has_effects: bool,
    /// The positions of the nodes that it must follow.
    after: SmallVec<[usize; 4]>,
    stage: usize,
}

impl Placement {
    pub fn new(module: &Module) -> Placement {
        Placement {
            host: Reach::new(module, |op| runs_on_host(module, op)),
            effects: Reach::new(module, |op| has_own_effect(module, op)),
        }
    }

    /// Whether `op` is a host op, or a call, branch or loop that reaches one.
    pub fn is_host(&self, module: &Module, op: Op) -> bool {
        self.host.covers(module, op, |op| runs_on_host(module, op))
    }

    /// The ops of `block`, in an order in which they can run. Constants and the terminator are in
    /// no part. Host ops with effects keep their order, and so do checks such as `tf.Assert`,
    /// which also stay before every host op that follows them.
    pub fn partition(&self, module: &Module, block: Block) -> Vec<Part> {
        let mut nodes = self.earliest(module, block);
        postpone_compiled(&mut nodes);
        let count = nodes.iter().map(|node| node.stage + 1).max().unwrap_or(0);
        let mut stages = vec![Vec::new(); count];
        nodes.iter().for_each(|node| stages[node.stage].push(node.op));
        let mut parts = Vec::new();
        for (stage, ops) in stages.into_iter().enumerate().filter(|(_, ops)| !ops.is_empty()) {
            match stage % 2 {
                0 => parts.extend(ops.into_iter().map(Part::Host)),
                _ => parts.push(Part::Cluster(ops)),
            }
        }
        parts
    }

    fn earliest(&self, module: &Module, block: Block) -> Vec<Node> {
        let (mut nodes, mut positions) = (Vec::<Node>::new(), FxHashMap::default());
        let (mut last_check, mut last_host_effect, mut last_guard) = (None, None, None);
        for op in module.ops(block) {
            if matches!(module.kind(op), OpKind::Constant | OpKind::Terminator) {
                continue;
            }
            let mut node = Node {
                op,
                is_host: self.is_host(module, op),
                has_effects: self.effects.covers(module, op, |op| has_own_effect(module, op)),
                after: SmallVec::new(),
                stage: 0,
            };
            let inside = if module.regions(op).is_empty() { Vec::new() } else { module.walk(op) };
            let used = inside.iter().chain([&op]).flat_map(|&user| module.operands(user));
            let producers = used.filter_map(|&value| positions.get(&module.defining_op(value)?));
            node.after.extend(producers.copied());
            if node.is_host || node.has_effects {
                node.after.extend(last_check);
            }
            if node.has_effects && (node.is_host || takes_handle(module, op)) {
                node.after.extend(last_host_effect);
            }
            // An assertion on the host comes before what it may guard.
            node.after.extend(last_guard);
            if node.is_host && node.has_effects && matches!(module.name(op), "tf.Assert" | "tf.If")
            {
                last_guard = Some(nodes.len());
            }
            let ready = node.after.iter().map(|&earlier| nodes[earlier].stage).max().unwrap_or(0);
            node.stage = if node.is_host { ready.next_multiple_of(2) } else { ready | 1 };
            if node.has_effects {
                let last = if node.is_host { &mut last_host_effect } else { &mut last_check };
                *last = Some(nodes.len());
            }
            positions.insert(op, nodes.len());
            nodes.push(node);
        }
        nodes
    }
}

fn postpone_compiled(nodes: &mut [Node]) {
    let compiled = nodes.iter().filter(|node| !node.is_host);
    let Some(last_cluster) = compiled.map(|node| node.stage).max() else { return };
    let mut latest = vec![last_cluster; nodes.len()];
    for (position, node) in nodes.iter_mut().enumerate().rev() {
        if !node.is_host {
            node.stage = latest[position];
        }
        let bound = node.stage.saturating_sub(usize::from(node.is_host));
        node.after.iter().for_each(|&earlier| latest[earlier] = latest[earlier].min(bound));
    }
}

/// A call, branch or loop has only the effects of what it runs.
pub(super) fn has_own_effect(module: &Module, op: Op) -> bool {
    let is_flow = || !module.regions(op).is_empty() || !module.referenced_symbols(op).is_empty();
    module.kind(op) == OpKind::Effectful && (runs_on_host(module, op) || !is_flow())
}

fn takes_handle(module: &Module, op: Op) -> bool {
    let mut types = module.operands(op).iter().map(|&operand| module.ty(operand));
    types.any(|ty| matches!(ty.element().kind(), TypeKind::Resource(_)))
}
