//! Removes the results of loops and branches that nothing needs, with all that only leads to them,
//! by marking what effects and returns depend on. Linear. A saved function often fills lists that
//! only its gradient would read.
//!
//! Before:  %i, %unused = "tf.WhileRegion"(%zero, %list) (...)
//!
//! After:   %i = "tf.WhileRegion"(%zero) (...)

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Module, Op, OpKind, Result, Source, Value};

use super::forward::drop_passed_on_arguments;
use super::{Flow, condition_and_body, retain_results, yielded};

/// Works on the ops with regions in every function.
pub fn remove_unused_results(module: &mut Module) -> Result<()> {
    func::all(module)
        .collect::<Vec<_>>()
        .into_iter()
        .try_for_each(|each| remove_unused_in(module, each))
}

pub(in crate::state) fn remove_unused_in(module: &mut Module, function: Function) -> Result<()> {
    let ops = module.walk(function.0);
    ops.iter().try_for_each(|&op| drop_passed_on_arguments(module, op))?;
    let mut marks =
        Marks { module, ops: FxHashSet::default(), values: FxHashSet::default(), pending: vec![] };
    ops.iter().filter(|&&op| must_stay(module, op)).for_each(|&op| marks.need_op(op));
    while let Some(value) = marks.pending.pop() {
        marks.follow(value);
    }
    let Marks { ops: needed, values, .. } = marks;
    for &op in ops.iter().rev() {
        if !needed.contains(&op) && !is_yield(module, op) {
            module.erase(op);
        } else if let Some(flow) = Flow::of_regions(module, op) {
            let keep: Vec<bool> =
                module.results(op).iter().map(|value| values.contains(value)).collect();
            retain_results(module, op, flow, &keep);
        }
    }
    Ok(())
}

fn is_yield(module: &Module, op: Op) -> bool {
    module.next_op(op).is_none()
        && module.parent_op(op).is_some_and(|parent| Flow::of_regions(module, parent).is_some())
}

fn must_stay(module: &Module, op: Op) -> bool {
    let is_stateless_call = Flow::of_functional(module, op).is_some()
        && module.attributes(op).value("is_stateless") == Some(true);
    let is_removable =
        matches!(module.kind(op), OpKind::Pure | OpKind::Constant) || is_stateless_call;
    !is_removable && !is_yield(module, op)
}

struct Marks<'a> {
    module: &'a Module,
    ops: FxHashSet<Op>,
    values: FxHashSet<Value>,
    pending: Vec<Value>,
}

impl Marks<'_> {
    fn need(&mut self, values: &[Value]) {
        self.pending.extend(values.iter().filter(|&&value| self.values.insert(value)));
    }

    /// An op needs the ops around it.
    fn need_op(&mut self, op: Op) {
        let module = self.module;
        for op in std::iter::successors(Some(op), |&inner| module.parent_op(inner)) {
            if !self.ops.insert(op) {
                break;
            }
            match Flow::of_regions(module, op) {
                Some(Flow::While) => self.need(yielded(module, condition_and_body(module, op)[0])),
                _ => self.need(module.operands(op)),
            }
        }
    }

    fn follow(&mut self, value: Value) {
        let module = self.module;
        let (op, index) = match module.source(value) {
            Source::Result(op, index) => (Some(op), index),
            Source::Argument(block, index) => (module.block_owner(block), index),
            Source::Placeholder => return,
        };
        let Some(op) = op else { return };
        self.need_op(op);
        match Flow::of_regions(module, op) {
            Some(Flow::While) => {
                let next = yielded(module, condition_and_body(module, op)[1])[index];
                self.need(&[module.operands(op)[index], next, module.results(op)[index]]);
            }
            Some(_) => {
                let blocks = module.child_blocks(op);
                blocks.for_each(|block| {
                    self.need(yielded(module, block).get(index..=index).unwrap_or_default())
                });
            }
            None => {}
        }
    }
}
