//! The `tf_saved_model` dialect: the variables, assets and initialisers of a SavedModel, and the
//! attributes that tie them and its signatures to functions.

mod attributes;
mod bind;
mod globals;

pub use bind::{bind_inputs, port_names, signature_name};
pub use globals::{freeze_global_tensors, optimize_global_tensors};

use tenfold_ir::func::Function;
use tenfold_ir::passes::Pass;
use tenfold_ir::text::Syntax;
use tenfold_ir::{
    Attribute, Dialect, List, Module, Name, Op, OpDef, Result, Symbol, SymbolTable, Type, bail,
    declare_op, ensure, error, family,
};

pub static DIALECT: Dialect = Dialect {
    families: &[OPS],
    syntax: Syntax { has_properties: true, ..Syntax::GENERIC },
    verify_attributes: attributes::verify,
    passes: PASSES,
    ..Dialect::named("tf_saved_model")
};

const ALLOW_MUTABLE: &str = "allow-mutable-tensors";

const PASSES: &[Pass] = &[
    Pass::new(
        "tf-saved-model-bind-inputs",
        "Gives each exported function its own handles to the global tensors",
        |module, _| bind_inputs(module),
    ),
    Pass::new(
        "tf-saved-model-optimize-global-tensors",
        "Removes unused global tensors, and makes those that nothing writes immutable",
        |module, _| {
            optimize_global_tensors(module);
            Ok(())
        },
    ),
    Pass {
        name: "tf-saved-model-freeze-global-tensors",
        summary: "Replaces immutable global tensors with constants",
        options: &[ALLOW_MUTABLE],
        run: |module, options| {
            freeze_global_tensors(module, crate::passes::is_on(options, ALLOW_MUTABLE))
        },
    },
];

family![GlobalTensor, Asset, SessionInitializer];

declare_op! {
    [OpDef { verify_in_module: verify_global_tensor, ..OpDef::of::<GlobalTensor>() }]
    /// A variable or constant, which functions take as a bound argument.
    Effectful "tf_saved_model.global_tensor" GlobalTensor() {
        sym_name: Name,
        value: Option<Attribute>,
        ty "type": Type,
        is_mutable: Option<Attribute>,
    }
}

declare_op! {
    [OpDef::of::<Asset>()]
    /// A file of the model, whose path functions take as a bound argument.
    Effectful "tf_saved_model.asset" Asset() { sym_name: Name, filename: Name }
}

declare_op! {
    [OpDef { verify_in_module: verify_initializer, ..OpDef::of::<SessionInitializer>() }]
    /// The functions to run once, before any other.
    Effectful "tf_saved_model.session_initializer" SessionInitializer() { initializers: List<Symbol> }
}

fn verify_global_tensor(module: &Module, op: Op, _: &SymbolTable) -> Result<()> {
    let Some(GlobalTensor { value, ty, is_mutable, .. }) = module.view(op) else { return Ok(()) };
    ensure!(ty.is_tensor(), "needs a tensor type, but got {ty}");
    match value {
        Some(Attribute::Elements(value)) => {
            ensure!(
                value.ty().shape().is_compatible(ty.shape()),
                "has the type {ty}, but its value is a {}",
                value.ty()
            );
        }
        None | Some(Attribute::Opaque(_)) => {}
        Some(other) => bail!("needs a tensor as its value, but got {}", other.describe()),
    }
    ensure!(
        is_mutable.is_some() || ty.shape().is_static(),
        "is not mutable, so it needs known sizes, but got {ty}"
    );
    Ok(())
}

fn verify_initializer(module: &Module, op: Op, symbols: &SymbolTable) -> Result<()> {
    let mut kinds = Vec::new();
    for name in module.referenced_symbols(op) {
        let function = Function::resolve(module, symbols, &name)?;
        ensure!(function.result_types(module).is_empty(), "needs @{name} to have no results");
        let exported = attributes::exported_names(module, function.0).len();
        ensure!(exported == 1, "needs @{name} to have one exported name, but it has {exported}");
        if let Some(kind) = module.attributes(function.0).get(attributes::INITIALIZER_TYPE) {
            if kinds.contains(&kind) {
                let error = error!("has two initializers of the type {}", kind.describe());
                return Err(error);
            }
            kinds.push(kind);
        }
    }
    Ok(())
}
