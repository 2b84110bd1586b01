//! Applies a rewrite to every op until none applies, erasing the ops that become dead.
//!
//! Ops are visited in program order, and again only when a neighbour changes, so the cost is
//! linear in the ops and the rewrites.

use std::collections::VecDeque;

use cranelift_entity::{EntityRef, EntitySet};

use crate::{Builder, Module, NewOp, Op, OpKind, Position, Result, Values, ensure};

/// Calls `pattern` on each op under `root`, with the builder just before it. The pattern gives
/// the values that replace the op's results, or `None` to leave it.
pub fn greedily(
    module: &mut Module,
    root: Op,
    mut pattern: impl FnMut(&Builder, Op) -> Result<Option<Values>>,
) -> Result<()> {
    let mut worklist = Worklist::default();
    worklist.extend(module.walk(root).into_iter().skip(1));
    // Patterns that undo each other must end in an error, not a hang.
    let mut rewrites_left = 64 * (worklist.queue.len() + 64);
    module.edit(|b| {
        while let Some(op) = worklist.pop() {
            if b.module().parent_block(op).is_none() {
                continue;
            }
            if b.module().is_dead(op) {
                worklist.extend(producers(&b.module(), op));
                b.module_mut().erase(op);
                continue;
            }
            b.move_to(Position::Before(op));
            b.set_location(b.module().location(op).clone());
            let first_new = b.module().ops_created();
            let replacement = pattern(b, op)?;
            b.check()?;
            let mut module = b.module_mut();
            let created = (first_new..module.ops_created()).map(Op::new);
            let Some(values) = replacement else {
                for abandoned in created.rev() {
                    if module.parent_block(abandoned).is_some() && module.is_dead(abandoned) {
                        module.erase(abandoned);
                    }
                }
                continue;
            };
            ensure!(rewrites_left > 0, "rewriting {} does not come to an end", module.name(op));
            rewrites_left -= 1;
            worklist.extend(created);
            worklist.extend(producers(&module, op));
            worklist.extend(
                module.results(op).iter().flat_map(|&value| module.uses(value)).map(|user| user.op),
            );
            module.replace_op(op, &values);
        }
        Ok(())
    })
}

/// The pattern that applies an op's own `simplify` rule. It keeps the types of the results.
pub fn simplify(b: &Builder, op: Op) -> Result<Option<Values>> {
    if matches!(b.module().kind(op), OpKind::Constant | OpKind::Terminator | OpKind::Isolated) {
        return Ok(None);
    }
    let Some(parts) = NewOp::like(&b.module(), op) else { return Ok(None) };
    let view = b.module().view_of(
        parts.def,
        &parts.operands,
        &parts.attributes,
        &parts.regions,
        &parts.declared,
    );
    let values = (parts.def.simplify)(&view, b);
    let module = b.module();
    Ok(values
        .filter(|values| values.iter().map(|&value| module.ty(value)).eq(parts.declared.iter())))
}

fn producers(module: &Module, op: Op) -> Vec<Op> {
    let used = module.walk(op).into_iter().flat_map(|inner| module.operands(inner));
    used.filter_map(|&value| module.defining_op(value)).collect()
}

#[derive(Default)]
struct Worklist {
    queue: VecDeque<Op>,
    queued: EntitySet<Op>,
}

impl Worklist {
    fn extend(&mut self, ops: impl IntoIterator<Item = Op>) {
        self.queue.extend(ops.into_iter().filter(|&op| self.queued.insert(op)));
    }

    fn pop(&mut self) -> Option<Op> {
        let op = self.queue.pop_front()?;
        self.queued.remove(op);
        Some(op)
    }
}
