//! Passes that bind sizes, and that rewrite a program into a smaller set of ops.

mod attention;
mod rebuild;
mod refine;
mod specialize;

use std::collections::VecDeque;

pub use attention::outline_attention;
pub use refine::{refine_arguments, refine_shapes};
pub(crate) use specialize::specialize_keeping;
pub use specialize::{describe_op, inline_function, specialize, unsupported_ops};
use tenfold_ir::passes::{Pass, PassOptions, eliminate_dead_code};
use tenfold_ir::{Builder, Op, Position, Types, Values};
use tenfold_ir::{
    Module, Name, NewOp, OpDef, Result, Symbol, TypeKind, bail, error, func, rewrite, text,
};

use crate::{chlo, custom_calls, ops};

pub(crate) const STABLEHLO: &[Pass] = &[
    Pass {
        options: &["types"],
        ..Pass::new(
            "stablehlo-refine-arguments",
            "Gives the arguments of @main the more exact types in 'types'",
            refine_arguments_by_option,
        )
    },
    Pass::new(
        "stablehlo-outline-attention",
        "Makes each attention a composite named tenfold.attention",
        |module, _| outline_attention(module),
    ),
    Pass::new(
        "stablehlo-refine-shapes",
        "Works out the sizes that follow from the arguments' sizes",
        |module, _| refine_shapes(module),
    ),
    Pass::new(
        "stablehlo-canonicalize-dynamism",
        "Replaces dynamic ops whose sizes are constant with static ones",
        |module, _| canonicalize_dynamism(module),
    ),
    Pass::new(
        "stablehlo-check-shape-assertions",
        "Removes the shape assertions that hold, and fails on one that does not",
        |module, _| {
            replace_each(module, custom_calls::check_assertion)?;
            eliminate_dead_code(module);
            Ok(())
        },
    ),
    Pass {
        options: &["except"],
        ..Pass::new(
            "stablehlo-legalize-composite-to-call",
            "Replaces composites, but for those named in 'except', with calls",
            composites_to_calls,
        )
    },
];

pub(crate) const CHLO: &[Pass] = &[
    Pass::new("chlo-legalize-to-stablehlo", "Decomposes CHLO ops into StableHLO", |module, _| {
        legalize_chlo(module)
    }),
    Pass::new(
        "chlo-pre-serialization-pipeline",
        "Does the same, so that the module can be written as portable bytecode",
        |module, _| legalize_chlo(module),
    ),
];

/// Decomposes every CHLO op into StableHLO.
pub fn legalize_chlo(module: &mut Module) -> Result<()> {
    replace_each(module, chlo::legalize)
}

/// Applies `pattern` to each op and to those that it builds, and changes nothing else.
fn replace_each(
    module: &mut Module,
    mut pattern: impl FnMut(&Builder, Op) -> Result<Option<Values>>,
) -> Result<()> {
    let mut pending = VecDeque::from(module.walk(module.root()));
    module.edit(|b| {
        b.set_simplifies(false);
        while let Some(op) = pending.pop_front() {
            if b.module().parent_block(op).is_none() {
                continue;
            }
            b.move_to(Position::Before(op));
            b.set_location(b.module().location(op).clone());
            let first_new = b.module().ops_created();
            if let Some(mut values) = pattern(b, op)? {
                // Users expect the former types, though the new ones may be more exact.
                let former: Types = b.module().types(b.module().results(op));
                for (value, ty) in values.iter_mut().zip(former).filter(|(x, ty)| b.ty(**x) != *ty)
                {
                    let cast = b.insert(NewOp::new::<ops::Convert>(&[*value]).result(ty))?;
                    *value = b.module().results(cast)[0];
                }
                let mut module = b.module_mut();
                module.replace_op(op, &values);
                pending.extend(
                    (first_new..module.ops_created()).map(|index| Op::from_u32(index as u32)),
                );
            }
        }
        Ok(())
    })
}

/// Whether the op takes as operands the sizes that its static form has as attributes.
fn takes_sizes(def: &OpDef) -> bool {
    const DYNAMIC: &str = "dynamic_broadcast_in_dim dynamic_conv dynamic_gather dynamic_iota \
        dynamic_pad dynamic_reshape real_dynamic_slice";
    let name = def.name.strip_prefix("stablehlo.");
    DYNAMIC.split(' ').any(|dynamic| Some(dynamic) == name)
}

fn canonicalize_dynamism(module: &mut Module) -> Result<()> {
    rewrite::greedily(module, module.root(), |b, op| {
        let is_dynamic = b.module().def(op).is_some_and(takes_sizes);
        if is_dynamic { rewrite::simplify(b, op) } else { Ok(None) }
    })
}

fn refine_arguments_by_option(module: &mut Module, options: &PassOptions) -> Result<()> {
    let list = options.get("types").ok_or_else(|| error!("the option 'types' is needed"))?;
    let list = list.trim_matches(['\'', '"']);
    match text::parse_type(&format!("tuple<{list}>"))?.kind() {
        TypeKind::Tuple(types) => refine_arguments(module, types),
        _ => bail!("expected a list of types, but got '{list}'"),
    }
}

fn composites_to_calls(module: &mut Module, options: &PassOptions) -> Result<()> {
    let kept = options.get("except").unwrap_or_default().trim_matches(['\'', '"']);
    replace_each(module, |b, op| {
        let call = {
            let module = b.module();
            let is_kept = |name: Name| kept.split(',').any(|kept| kept.trim() == name);
            if !module.is::<ops::Composite>(op) || is_kept(module.attributes(op).require("name")?) {
                return Ok(None);
            }
            let callee: Symbol = module.attributes(op).require("decomposition")?;
            let call = NewOp::new::<func::Call>(module.operands(op)).attribute("callee", callee);
            NewOp { declared: module.types(module.results(op)), ..call }
        };
        b.build(call).map(Some)
    })
}
