//! Turns MHLO into StableHLO. MHLO's ops have custom forms but no rules of their own, so they are
//! verified here, as the ops that they become.
//!
//! Before:  %1 = "mhlo.reverse"(%0) {dimensions = dense<0> : tensor<1xi64>} : ...
//!
//! After:   %1 = stablehlo.reverse %0, dims = [0] : ...

use std::sync::LazyLock;

use tenfold_ir::passes::Pass;
use tenfold_ir::{
    Attribute, Attributes, Context, Module, Op, Registry, Result, Type, TypeKind, ensure, error,
    verify,
};

pub(super) const PASSES: &[Pass] = &[Pass::new(
    "hlo-legalize-to-stablehlo",
    "Turns MHLO ops into StableHLO and CHLO",
    |module, _| legalize(module),
)];

static TARGETS: LazyLock<Registry> =
    LazyLock::new(|| Registry::new(crate::DIALECTS.iter().copied()));

pub(super) fn legalize(module: &mut Module) -> Result<()> {
    let mut ops = module.walk(module.root());
    ops.retain(|&op| module.name(op).starts_with("mhlo."));
    if ops.is_empty() {
        return Ok(());
    }
    super::replace_types(module, |name| {
        (name == "!mhlo.token").then(|| Type::new(TypeKind::Token))
    });
    for op in ops {
        let location = module.location(op).clone();
        legalize_op(module, op).at(&location)?;
    }
    verify(module)
}

fn legalize_op(module: &mut Module, op: Op) -> Result<()> {
    let mut attributes = module.attributes(op).clone();
    if let tenfold_ir::OpName::Unknown { properties: Some(properties), .. } = module.op_name(op) {
        for (name, value) in properties.to::<Attributes>().unwrap_or_default().iter() {
            attributes.set(name.clone(), value.clone());
        }
    }
    let name = match (&module.name(op)["mhlo.".len()..], module.operands(op), module.results(op)) {
        ("copy" | "add_dependency", &[operand, ..], &[result])
            if module.ty(operand) == module.ty(result) =>
        {
            module.replace_op(op, &[operand]);
            return Ok(());
        }
        ("topk", ..) => {
            let is_largest =
                attributes.remove("largest").is_none_or(|flag| flag == Attribute::Bool(true));
            ensure!(is_largest, "mhlo.topk has a counterpart only where 'largest' is true");
            "top_k"
        }
        (name, ..) => name,
    };
    let def = ["stablehlo", "chlo"]
        .into_iter()
        .find_map(|dialect| TARGETS.op(&format!("{dialect}.{name}")));
    let def = def.ok_or_else(|| error!("{} has no counterpart in StableHLO", module.name(op)))?;
    // It only tells a compiler when to run the call.
    attributes.remove("custom_call_schedule");
    let mut attributes = renamed_all(&attributes, def.dialect());
    crate::syntax::modernize(def, &mut attributes);
    module.set_name(op, def.into());
    *module.attributes_mut(op) = attributes;
    Ok(())
}

fn renamed_all(attributes: &Attributes, dialect: &str) -> Attributes {
    attributes.iter().map(|(name, value)| (name.clone(), renamed(value, dialect))).collect()
}

/// `attribute`, with MHLO's enums and structs in it as those of `dialect`.
fn renamed(attribute: &Attribute, dialect: &str) -> Attribute {
    let kind = |kind: &str| {
        kind.strip_prefix("mhlo.").map_or(kind.to_owned(), |name| format!("{dialect}.{name}"))
    };
    match attribute {
        Attribute::Enum(case) => Attribute::enum_case(kind(&case.0), case.1.clone()),
        Attribute::Struct(structure) => {
            Attribute::structure(kind(&structure.0), renamed_all(&structure.1, dialect))
        }
        Attribute::Array(items) => {
            Attribute::Array(items.iter().map(|item| renamed(item, dialect)).collect())
        }
        other => other.clone(),
    }
}
