//! Shape refinement that keeps a program's functions and its arithmetic on data.
//!
//! Before:  %r = stablehlo.dynamic_reshape %x, %shape : (tensor<2x3xf32>, ...) -> tensor<?xf32>
//!
//! After:   %r = stablehlo.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>

use rustc_hash::FxHashMap;
use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::{eliminate_dead_code, eliminate_dead_symbols};
use tenfold_ir::{Context, DType, Module, Name, NewOp, Position, Result, Symbol, SymbolTable};
use tenfold_ir::{Elements, Tensor, Type, error};

use super::rebuild::{Goal, Rebuild, bind_types};
use crate::custom_calls::{REFINED_ARGUMENT, SHAPE_OPERANDS};
use crate::{Build, ops};

/// Gives the arguments of `@main` more exact types. Its body still sees the former ones, through
/// custom calls that [`refine_shapes`] removes.
pub fn refine_arguments(module: &mut Module, types: &[Type]) -> Result<()> {
    let only = func::all(module).next().filter(|_| func::all(module).count() == 1);
    let main = func::find(module, "main").or(only);
    let (main, body) = main
        .and_then(|main| Some((main, main.body(module)?)))
        .ok_or_else(|| error!("expected a function @main with a body"))?;
    let types = bind_types(module, main, types).at(module.location(main.0))?;
    let first = module.ops(body).next().map_or(Position::End(body), Position::Before);
    module.edit(|b| {
        b.move_to(first);
        for (index, ty) in types.into_iter().enumerate() {
            let argument = b.module().arguments(body)[index];
            let (former, uses) = (b.ty(argument), b.module().uses(argument).to_vec());
            if former == ty {
                continue;
            }
            let sizes = ty.shape().dims().unwrap_or_default().iter().map(|dim| dim.to_signed());
            let sizes = b.vector(DType::I64, sizes).finish()?;
            let wrapper = NewOp::new::<ops::CustomCall>(&[argument, sizes])
                .attribute("call_target_name", Name::new_static(REFINED_ARGUMENT))
                .attribute(SHAPE_OPERANDS, Elements::from(Tensor::vector(vec![1_i64])));
            let wrapper = b.insert(wrapper.result(former))?;
            let mut module = b.module_mut();
            let wrapped = module.results(wrapper)[0];
            uses.iter()
                .for_each(|user| module.set_operand(user.op, user.operand as usize, wrapped));
            module.set_type(argument, ty);
        }
        Ok(())
    })?;
    main.update_type(module);
    Ok(())
}

/// Works out every size that follows from the arguments of the public functions. A function that
/// is called with several shapes is copied for each.
pub fn refine_shapes(module: &mut Module) -> Result<()> {
    let source = module.clone();
    let is_root =
        |function: &Function| source.is_public(function.0) && function.body(&source).is_some();
    let roots: Vec<Function> = func::all(&source).filter(is_root).collect();
    let Some(&first) = roots.first() else { return Ok(()) };
    let copies = module.edit(|b| {
        let mut rebuild = Rebuild::new(b, &source, first, Goal::Refine);
        for &root in &roots {
            let arguments = root.argument_types(&source).into_iter().map(|ty| (ty, None)).collect();
            let copy = rebuild.copy_for(root, arguments)?;
            b.module_mut()
                .attributes_mut(copy.0)
                .set("sym_visibility", source.attributes(root.0).get("sym_visibility").cloned());
            root.make_private(&mut b.module_mut());
        }
        Ok(rebuild.into_copies())
    })?;
    eliminate_dead_code(module);
    eliminate_dead_symbols(module);
    restore_names(module, &source, &copies);
    Ok(())
}

/// Gives each original's name to one of its copies, a public one if there is one. An original that
/// is still in use keeps its name, or swaps it with a public copy.
fn restore_names(module: &mut Module, source: &Module, copies: &[(Function, Function)]) {
    let symbols = SymbolTable::new(module, module.root());
    let mut renamed: FxHashMap<Name, Name> = FxHashMap::default();
    let mut given = rustc_hash::FxHashSet::default();
    let (public, private): (Vec<_>, Vec<_>) =
        copies.iter().partition(|pair| module.is_public(pair.1.0));
    for (original, copy) in public.into_iter().chain(private) {
        let (name, temporary) = (Name::new(original.name(source)), Name::new(copy.name(module)));
        let is_taken = symbols.get(&name).is_some();
        if !temporary.is_empty()
            && (!is_taken || module.is_public(copy.0))
            && given.insert(original)
        {
            renamed.extend(is_taken.then(|| (name.clone(), temporary.clone())));
            renamed.insert(temporary, name);
        }
    }
    for op in module.walk(module.root()).into_iter().skip(1) {
        let attributes = module.attributes_mut(op);
        if let Some(name) = attributes.value::<Name>("sym_name").and_then(|old| renamed.get(&old)) {
            attributes.set("sym_name", name.clone());
        }
        for reference in ["callee", "decomposition"] {
            if let Some(name) =
                attributes.value(reference).and_then(|Symbol(old)| renamed.get(&old))
            {
                attributes.set(reference, Symbol(name.clone()));
            }
        }
    }
}
