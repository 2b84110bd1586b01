//! Programs converted from XLA return tuples, where a signature has only tensors.

use std::collections::HashSet;

use tenfold_hlo::ops::GetTupleElement;
use tenfold_ir::{Module, Name, NewOp, Position, Result, Type, TypeKind, Value, func};

/// Makes each public function that nothing calls return its tuples' tensors, and no tokens.
pub(super) fn flatten_results(module: &mut Module) -> Result<()> {
    let is_wrapped = |ty: &Type| matches!(ty.kind(), TypeKind::Tuple(_) | TypeKind::Token);
    let wraps = |function: &func::Function| {
        module.is_public(function.0) && function.result_types(module).iter().any(is_wrapped)
    };
    let functions: Vec<_> = func::all(module).filter(wraps).collect();
    if functions.is_empty() {
        return Ok(());
    }
    let called: HashSet<Name> = module
        .walk(module.root())
        .into_iter()
        .flat_map(|op| module.referenced_symbols(op))
        .collect();
    for function in functions {
        let end = function.body(module).and_then(|body| module.last_op(body));
        let Some(end) = end.filter(|&end| {
            module.is::<func::Return>(end) && !called.contains(function.name(module))
        }) else {
            continue;
        };
        let mut pending: Vec<Value> = module.operands(end).iter().rev().copied().collect();
        let mut tensors = Vec::new();
        module.edit(|b| {
            b.move_to(Position::Before(end));
            while let Some(value) = pending.pop() {
                match b.ty(value).kind() {
                    TypeKind::Tuple(items) => {
                        for index in (0..items.len() as i32).rev() {
                            pending.push(b.build_one(
                                NewOp::new::<GetTupleElement>(&[value]).attribute("index", index),
                            )?);
                        }
                    }
                    TypeKind::Token => {}
                    _ => tensors.push(value),
                }
            }
            Ok(())
        })?;
        module.set_operands(end, &tensors);
        module.attributes_mut(function.0).remove("res_attrs");
        function.update_type(module);
    }
    Ok(())
}
