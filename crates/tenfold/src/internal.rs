//! What only Tenfold's own command line needs. Nothing here is promised.

use std::sync::LazyLock;

use tenfold_ir::{Dialect, Registry};

static DIALECTS: &[&Dialect] = &[];

/// Every dialect and pass.
pub fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::new(DIALECTS.iter().copied()));
    &REGISTRY
}
