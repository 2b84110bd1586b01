//! Passes that bind sizes, and that rewrite a program into a smaller set of ops.

mod rebuild;
mod refine;
mod specialize;

pub use refine::{refine_arguments, refine_shapes};
pub use specialize::{describe_op, inline_function, specialize, unsupported_ops};
use tenfold_ir::passes::{Pass, PassOptions};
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
        |module, _| rewrite::greedily(module, module.root(), custom_calls::check_assertion),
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
    rewrite::greedily(module, module.root(), |b, op| {
        b.set_simplifies(false);
        chlo::legalize(b, op)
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
    rewrite::greedily(module, module.root(), |b, op| {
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
