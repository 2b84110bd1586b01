//! The pass manager, and the passes that work on every dialect.

mod cse;
mod dead_code;
mod inline;
mod manager;

pub use cse::eliminate_common_subexpressions;
pub use dead_code::{eliminate_dead_code, eliminate_dead_symbols};
pub use inline::{inline_call, inline_calls};
pub use manager::{Pass, PassOptions, PassReport, Pipeline};

use crate::{Module, Result, rewrite};

pub(crate) const GENERIC: &[Pass] = &[
    Pass::new(
        "canonicalize",
        "Folds constants and simplifies each op by its own rules",
        |module, _| canonicalize(module),
    ),
    Pass::new("cse", "Merges ops that compute the same value", |module, _| {
        eliminate_common_subexpressions(module);
        Ok(())
    }),
    Pass::new(
        "dce",
        "Removes ops whose results are unused and that have no effects",
        |module, _| {
            eliminate_dead_code(module);
            Ok(())
        },
    ),
    Pass::new("inline", "Replaces calls with the bodies of their functions", |module, _| {
        inline_calls(module)
    }),
    Pass::new("symbol-dce", "Removes private functions that nothing refers to", |module, _| {
        eliminate_dead_symbols(module);
        Ok(())
    }),
];

/// Applies each op's own `simplify` rule until none applies.
pub fn canonicalize(module: &mut Module) -> Result<()> {
    rewrite::greedily(module, module.root(), rewrite::simplify)
}
