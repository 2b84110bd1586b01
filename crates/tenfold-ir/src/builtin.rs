//! The `builtin` dialect.

use crate::text::builtin_syntax;
use crate::{
    Dialect, Module, Name, Op, OpDef, Result, SymbolTable, declare_op, ensure, family, passes,
};

pub static DIALECT: Dialect = Dialect {
    families: &[OPS],
    passes: passes::GENERIC,
    syntax: builtin_syntax::BUILTIN,
    ..Dialect::named("builtin")
};

family![ModuleOp, UnrealizedConversionCast];

declare_op! {
    [OpDef { verify_in_module: verify_module, ..OpDef::of::<ModuleOp>() }]
    /// Holds functions and other named ops.
    Isolated "builtin.module" ModuleOp() { sym_name: Option<Name>, sym_visibility: Option<Name> } regions(body)
}

declare_op! {
    [OpDef::of::<UnrealizedConversionCast>()]
    /// Stands for a change of type that a conversion has not resolved yet.
    Pure "builtin.unrealized_conversion_cast" UnrealizedConversionCast(inputs: [Any]) -> [outputs]
}

fn verify_module(module: &Module, op: Op, _: &SymbolTable) -> Result<()> {
    let blocks = module.blocks(module.regions(op)[0]);
    ensure!(
        blocks.len() == 1 && module.arguments(blocks[0]).is_empty(),
        "needs one block, with no arguments"
    );
    let symbols = SymbolTable::new(module, op);
    for inner in module.ops(blocks[0]) {
        if let Some(name) =
            module.symbol_name(inner).filter(|name| symbols.get(name) != Some(inner))
        {
            return Err(
                crate::error!("defines the symbol @{name} twice").at(module.location(inner))
            );
        }
    }
    Ok(())
}
