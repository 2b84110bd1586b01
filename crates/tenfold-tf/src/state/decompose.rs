//! Rewrites each op that computes on a variable as a read, pure ops and an assignment.
//!
//! Before:  "tf.AssignAddVariableOp"(%h, %x)
//!
//! After:   %old = "tf.ReadVariableOp"(%h)
//!          %new = "tf.AddV2"(%old, %x)
//!          "tf.AssignVariableOp"(%h, %new)

use rustc_hash::FxHashSet;
use tenfold_ir::{Context, Module, NewOp, Op, Position, Result, SymbolTable};

use super::control_flow::restore_types;
use crate::rules::DialectRules;

/// Decomposes the ops everywhere.
pub fn decompose_resource_ops(module: &mut Module) -> Result<()> {
    decompose(module, module.walk(module.root()))
}

/// Decomposes the ops in clusters, and in the functions that those reach.
pub fn decompose_resource_ops_in_clusters(module: &mut Module) -> Result<()> {
    let symbols = SymbolTable::new(module, module.root());
    let mut pending = super::clusters(module);
    let (mut seen, mut ops) = (FxHashSet::default(), Vec::new());
    while let Some(scope) = pending.pop() {
        for op in module.walk(scope).into_iter().filter(|&op| seen.insert(op)) {
            pending
                .extend(module.referenced_symbols(op).iter().filter_map(|name| symbols.get(name)));
            ops.push(op);
        }
    }
    decompose(module, ops)
}

pub(super) fn decompose(module: &mut Module, mut ops: Vec<Op>) -> Result<()> {
    let rules_of =
        |module: &Module, op| module.def(op)?.rules::<DialectRules>().filter(|rules| !rules.lowers);
    ops.retain(|&op| rules_of(module, op).is_some());
    let mut has_changed = false;
    module.edit(|b| {
        for op in ops {
            let (parts, rules) = (NewOp::like(&b.module(), op), rules_of(&b.module(), op));
            let (Some(parts), Some(rules)) = (parts, rules) else { continue };
            b.move_to(Position::Before(op));
            b.set_location(b.module().location(op).clone());
            let view = b.module().view_of(
                parts.def,
                &parts.operands,
                &parts.attributes,
                &parts.regions,
                &parts.declared,
            );
            let values = (rules.decompose)(&view, b).map_err(|error| view.blame(error));
            b.check().map_err(|error| error.note(format!("in {}", parts.def.name)))?;
            if let Some(values) = values.at(&b.location())? {
                b.module_mut().replace_op(op, &values);
                has_changed = true;
            }
        }
        Ok(())
    })?;
    if has_changed {
        let functions: Vec<_> = tenfold_ir::func::all(module).collect();
        functions.into_iter().for_each(|function| restore_types(module, function));
    }
    Ok(())
}
