//! The two passes, which share one walk and differ in the calls that they resolve.

use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::Pass;
use tenfold_ir::{
    Attributes, Declared, Module, Op, OpKind, Position, Result, Value, ValueMap, Values,
};

use super::expand::{Expander, Steps, expect_resolved, is_scaffolding, remove_unused};
use super::library::Library;
use super::quantization::store_as_integers;
use crate::cluster::retyped;
use crate::ops::Identity;

pub(super) const PASSES: &[Pass] = &[
    Pass::new(
        "tfr-decompose",
        "Replaces the ops that a tfr.func defines with its body",
        |module, _| with_own_library(module, Steps { decomposes: true, raises: false }),
    ),
    Pass::new("tfr-raise-to-tf", "Replaces each tfr.call of an op with that op", |module, _| {
        with_own_library(module, Steps { decomposes: false, raises: true })
    }),
];

fn with_own_library(module: &mut Module, steps: Steps) -> Result<()> {
    let mut library = Library::default();
    library.add(module)?;
    run(module, &library, steps)
}

pub(super) fn run(module: &mut Module, library: &Library, steps: Steps) -> Result<()> {
    let is_composed = |module: &Module, op: Op| {
        let name = module.name(op).strip_prefix("tf.").filter(|_| module.def(op).is_none());
        steps.decomposes && name.is_some_and(|name| library.defines(name))
    };
    let has_work = |function: &Function| {
        let mut ops = module.walk(function.0).into_iter();
        ops.any(|op| is_composed(module, op) || module.name(op).starts_with("tfr."))
    };
    let mut functions = Vec::new();
    for function in func::all(module).filter(has_work).collect::<Vec<_>>() {
        functions.push((function, store_as_integers(module, function, is_composed)?));
    }
    // The copy has the same handles, and stays as it is while the module changes.
    let source = module.clone();
    for (function, quantized) in functions {
        module.edit(|b| {
            let (mut expander, mut map) = (Expander::new(b, library, steps), ValueMap::default());
            expander.quantized = quantized;
            for op in source.walk(function.0) {
                let is_there =
                    b.module().parent_block(op).is_some() && source.next_op(op).is_some();
                let is_chosen = is_scaffolding(&source, op) || is_composed(&source, op);
                if is_there && is_chosen && source.kind(op) != OpKind::Constant {
                    replace(&mut expander, &source, op, &mut map)?;
                }
            }
            Ok(())
        })?;
        remove_unused(module, function.0);
        if module.child_blocks(function.0).count() == 1 {
            function.update_type(module);
        }
        if steps == Steps::ALL {
            expect_resolved(module, function.0)?;
        }
    }
    Ok(())
}

fn replace(expander: &mut Expander, source: &Module, op: Op, map: &mut ValueMap) -> Result<()> {
    let b = expander.b;
    b.move_to(Position::Before(op));
    b.set_location(source.location(op).clone());
    let (mut results, old): (Values, &[Value]) =
        (expander.op(source, op, map)?, source.results(op));
    tenfold_ir::ensure!(results.len() == old.len(), "{} lost results", source.name(op));
    let mut module = b.module_mut();
    for (new, &old) in results.iter_mut().zip(old) {
        let ty = source.ty(old);
        if let Some(quantized) = expander.quantized.get(&old).cloned() {
            // The same integers may stand for other numbers elsewhere.
            let (name, types) = (Identity::def().into(), std::slice::from_ref(ty));
            let copy = module.create_op(name, &[*new], types, Attributes::new(), &[], b.location());
            module.insert(copy, Position::Before(op));
            *new = module.results(copy)[0];
            expander.quantized.insert(*new, quantized);
        } else if ty.dtype().is_some() && ty.is_tensor() {
            *new = retyped(&mut module, *new, ty, op)?;
        }
    }
    map.insert_all(old, &results);
    module.replace_op(op, &results);
    Ok(())
}
