//! What ops read and write, through their regions and the functions that they call, and the order
//! that this imposes on them.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::Function;
use tenfold_ir::{Module, Op, OpKind};

use super::{Aliases, Resource, is_handle};
use crate::state::control_flow::Flow;

/// The ops that leave their resources as they are.
const READERS: &[&str] = &[
    "tf.ReadVariableOp",
    "tf.ResourceGather",
    "tf.ResourceGatherNd",
    "tf.TensorArraySizeV3",
    "tf.VarIsInitializedOp",
    "tf.VariableShape",
];

/// The ops that must stay, but may run in any order.
const UNORDERED: &[&str] =
    &["tf.MlirLocalVarOp", "tf.Placeholder", "tf.StackV2", "tf.TensorArrayV3", "tf.VarHandleOp"];

/// All that an op may do besides computing its results.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effect {
    pub reads: BTreeSet<Resource>,
    pub writes: BTreeSet<Resource>,
    /// It reads through a handle that could stand for anything.
    pub reads_any: bool,
    /// It writes through such a handle.
    pub writes_any: bool,
    /// It does something else, such as to assert or print, or nothing is known of it.
    pub is_opaque: bool,
}

impl Effect {
    pub fn is_none(&self) -> bool {
        *self == Effect::default()
    }

    fn access(&mut self, resources: Option<&[Resource]>, writes: bool) {
        let (known, any) = match writes {
            true => (&mut self.writes, &mut self.writes_any),
            false => (&mut self.reads, &mut self.reads_any),
        };
        known.extend(resources.unwrap_or_default().iter().cloned());
        *any |= resources.is_none();
    }
}

/// The effects of a module's ops. It holds for as long as the ops that use handles are not changed.
pub struct Effects {
    aliases: Aliases,
    functions: FxHashMap<Function, Effect>,
    /// The functions that a caller may give one resource twice.
    mixed: FxHashSet<Op>,
}

impl Effects {
    pub fn new(module: &Module) -> Effects {
        let aliases = Aliases::new(module);
        let mixed = given_twice(module, &aliases);
        let mut effects = Effects { aliases, functions: FxHashMap::default(), mixed };
        for function in effects.aliases.order.clone() {
            if function.body(module).is_some() {
                let effect = effects.of(module, function.0);
                effects.functions.insert(function, effect);
            }
        }
        effects
    }

    pub fn aliases(&self) -> &Aliases {
        &self.aliases
    }

    /// The effect of `op` with all that is in it.
    pub fn of(&self, module: &Module, op: Op) -> Effect {
        let mut effect = Effect::default();
        module.walk(op).into_iter().for_each(|inner| self.add(module, inner, &mut effect));
        effect
    }

    /// For each of `ops`, which run in this order, the positions of the nearest earlier ones that it
    /// must follow: a write follows every access to its resource, and a read every write.
    pub fn predecessors(&self, module: &Module, ops: &[Op]) -> Vec<Vec<usize>> {
        let mut around = std::iter::successors(ops.first().copied(), |&op| module.parent_op(op));
        let (is_mixed, mut order) = (around.any(|op| self.mixed.contains(&op)), Order::default());
        let is_given = |resource: &Resource| matches!(resource, Resource::Argument(_));
        let add = |(position, &op): (usize, &Op)| {
            let mut effect = self.of(module, op);
            effect.reads_any |= is_mixed && effect.reads.iter().any(is_given);
            effect.writes_any |= is_mixed && effect.writes.iter().any(is_given);
            order.add(position, &effect)
        };
        ops.iter().enumerate().map(add).collect()
    }

    fn add(&self, module: &Module, op: Op, effect: &mut Effect) {
        let name = module.name(op);
        if let Some((flow, callees)) = Flow::of_functional(module, op) {
            let arguments = Aliases::arguments_of(module, op, flow);
            for callee in callees {
                let callee = Function::resolve(module, &self.aliases.symbols, &callee.0).ok();
                let Some(theirs) = callee.and_then(|callee| self.functions.get(&callee)) else {
                    // It is recursive, or only declared.
                    self.add_handles(module, op, true, effect);
                    effect.is_opaque |= module.kind(op) != OpKind::Pure;
                    continue;
                };
                for (resources, writes) in [(&theirs.reads, false), (&theirs.writes, true)] {
                    for resource in resources {
                        effect.access(self.aliases.at_call(resource, arguments).as_deref(), writes);
                    }
                }
                effect.reads_any |= theirs.reads_any;
                effect.writes_any |= theirs.writes_any;
                effect.is_opaque |= theirs.is_opaque;
            }
            return;
        }
        let is_structure =
            name.starts_with("tf_executor.") || Flow::of_regions(module, op).is_some();
        if module.kind(op) == OpKind::Effectful && !is_structure && !UNORDERED.contains(&name) {
            let has_handles = self.add_handles(module, op, !READERS.contains(&name), effect);
            // An op of `tf_device` runs a function, or talks to another host.
            let is_known = module.def(op).is_some_and(|def| def.dialect() != "tf_device");
            effect.is_opaque |= !has_handles || !is_known;
        }
    }

    fn add_handles(&self, module: &Module, op: Op, writes: bool, effect: &mut Effect) -> bool {
        let handles = module.operands(op).iter().filter(|&&operand| is_handle(module.ty(operand)));
        handles.map(|&handle| effect.access(self.aliases.resources(handle), writes)).count() > 0
    }
}

/// The functions that are called with two handles that may stand for one resource.
fn given_twice(module: &Module, aliases: &Aliases) -> FxHashSet<Op> {
    let mut mixed = FxHashSet::default();
    for caller in aliases.order.iter().rev() {
        for op in module.walk(caller.0) {
            let Some((_, callees)) = Flow::of_functional(module, op) else { continue };
            let handles =
                module.operands(op).iter().filter(|&&operand| is_handle(module.ty(operand)));
            let mut seen = FxHashSet::default();
            let are_distinct = handles.clone().all(|&handle| {
                aliases
                    .resources(handle)
                    .is_some_and(|all| all.iter().all(|each| seen.insert(each)))
            });
            if handles.count() > 1 && (!are_distinct || mixed.contains(&caller.0)) {
                mixed.extend(callees.iter().filter_map(|callee| aliases.symbols.get(&callee.0)));
            }
        }
    }
    mixed
}

/// The latest accesses, from which each new op's predecessors follow.
#[derive(Default)]
struct Order {
    /// The last op that everything must follow.
    barrier: Option<usize>,
    /// The reads since then of what could be any resource.
    open_reads: Vec<usize>,
    /// Since then, for each resource: the last write, and the reads after it.
    accesses: BTreeMap<Resource, (Option<usize>, Vec<usize>)>,
}

impl Order {
    fn add(&mut self, position: usize, effect: &Effect) -> Vec<usize> {
        if effect.is_none() {
            return Vec::new();
        }
        let latest = |(write, reads): (Option<usize>, Vec<usize>)| match reads.is_empty() {
            true => Vec::from_iter(write),
            false => reads,
        };
        let (barrier, mut earlier) = (self.barrier, Vec::new());
        if effect.is_opaque || effect.writes_any {
            earlier.extend(std::mem::take(&mut self.accesses).into_values().flat_map(latest));
            earlier.append(&mut self.open_reads);
            self.barrier = Some(position);
        } else {
            if effect.reads_any {
                earlier.extend(self.accesses.values().filter_map(|(write, _)| *write));
            }
            for resource in effect.reads.difference(&effect.writes) {
                let (write, reads) = self.accesses.entry(resource.clone()).or_default();
                earlier.extend(*write);
                reads.push(position);
            }
            for resource in &effect.writes {
                let before = self.accesses.insert(resource.clone(), (Some(position), Vec::new()));
                let last_write = before.as_ref().and_then(|(write, _)| *write);
                earlier.extend(self.open_reads.iter().filter(|&&read| Some(read) > last_write));
                earlier.extend(before.into_iter().flat_map(latest));
            }
            self.open_reads.extend(effect.reads_any.then_some(position));
        }
        // Whatever came after the barrier follows it already.
        earlier.extend(barrier.filter(|_| earlier.is_empty()));
        earlier.sort_unstable();
        earlier.dedup();
        earlier
    }
}
