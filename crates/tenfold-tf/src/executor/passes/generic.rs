//! Makes the passes that know no dialect safe for graphs. An island is dead when a value that it
//! uses is, so one that stops using a value of a branch or loop must wait for that value instead.
//!
//! Before:  %a, %c = tf_executor.island wraps "tf.Size"(%true)
//!
//! After:   %p, %d = tf_executor.island wraps "tf.Identity"(%true)
//!          %a, %c = tf_executor.island(%d) wraps "tf.Const"()

use rustc_hash::FxHashMap;
use tenfold_ir::passes::{Pass, canonicalize, eliminate_dead_code, inline_calls};
use tenfold_ir::{Module, Op, Result, Value, Values};

use super::conversion::unwrap_graph;
use crate::executor::deadness::{Condition, Deadness, is_switch};
use crate::executor::nodes::{
    contents, control_of, distinct, graphs, identity, inputs, is_control,
};
use crate::executor::ops::Island;

static PASSES: [Pass; 3] = [
    Pass::new("canonicalize", "Simplifies each op", |module, _| canonicalize_graphs(module)),
    Pass::new("dce", "Removes unused ops", |module, _| {
        keeping_deadness(module, eliminate_dead_code);
        Ok(())
    }),
    Pass::new("inline", "Inlines calls", |module, _| keeping_deadness(module, inline_calls)),
];

/// What to run in place of the generic pass `name` on a module that may hold graphs.
pub fn for_graphs(name: &str) -> Option<&'static Pass> {
    PASSES.iter().find(|pass| pass.name == name)
}

/// Canonicalises, and replaces each graph of at most one island with its ops.
pub(crate) fn canonicalize_graphs(module: &mut Module) -> Result<()> {
    keeping_deadness(module, canonicalize)?;
    let mut has_changed = false;
    for graph in graphs(module) {
        let nodes = contents(module, graph);
        if nodes.len() <= 1 && nodes.iter().all(|&node| module.is::<Island>(node)) {
            unwrap_graph(module, graph)?;
            has_changed = true;
        }
    }
    if has_changed { keeping_deadness(module, canonicalize) } else { Ok(()) }
}

/// Runs `pass`, which may change what is inside islands, and leaves each live when it was before.
pub(crate) fn keeping_deadness<T>(module: &mut Module, pass: impl FnOnce(&mut Module) -> T) -> T {
    let mut pins = Pins::default();
    for graph in graphs(module) {
        if contents(module, graph).into_iter().any(|node| !module.is::<Island>(node)) {
            pins.add(module, graph);
        }
    }
    let outcome = pass(module);
    if !pins.own_controls.is_empty() {
        graphs(module).into_iter().for_each(|graph| pins.remove_needless(module, graph));
    }
    for pivot in pins.pivots.into_values() {
        if module.parent_block(pivot).is_some() && module.is_dead(pivot) {
            module.erase(pivot);
        }
    }
    outcome
}

/// Control edges beside the data edges that may be dead.
#[derive(Default)]
struct Pins {
    /// How many operands each island had before.
    own_controls: FxHashMap<Op, usize>,
    /// An island for each output of a switch, whose own token is live on every side.
    pivots: FxHashMap<Value, Op>,
}

impl Pins {
    fn add(&mut self, module: &mut Module, graph: Op) {
        let deadness = Deadness::of(module, graph);
        let mut islands = contents(module, graph);
        islands.retain(|&node| module.is::<Island>(node));
        for island in islands {
            let mut controls = Values::from(module.operands(island));
            self.own_controls.insert(island, controls.len());
            for value in distinct(inputs(module, island)) {
                let may_be_dead = deadness.of_value(module, value) != Condition::ALWAYS;
                let producer = module.defining_op(value);
                let Some(mut node) = producer.filter(|_| may_be_dead && !is_control(module, value))
                else {
                    continue;
                };
                if is_switch(module, node) {
                    let pivot = || identity(module, value, &[], island);
                    node = *self.pivots.entry(value).or_insert_with(pivot);
                }
                controls.push(control_of(module, node));
            }
            module.set_operands(island, &controls);
        }
    }

    fn remove_needless(&self, module: &mut Module, graph: Op) {
        let deadness = Deadness::of(module, graph);
        for island in contents(module, graph) {
            let Some(&count) = self.own_controls.get(&island) else { continue };
            let (all, end) = (inputs(module, island), module.operands(island).len());
            let condition = |&value: &Value| deadness.of_value(module, value);
            let mut known: Vec<Condition> =
                all[..count].iter().chain(&all[end..]).map(condition).collect();
            known.sort_unstable();
            known.dedup();
            let mut controls = Values::from(&all[..count]);
            for pin in &all[count..end] {
                if !known.iter().any(|&inner| deadness.holds_in(condition(pin), inner)) {
                    known.push(condition(pin));
                    controls.push(*pin);
                }
            }
            module.set_operands(island, &controls);
        }
    }
}
