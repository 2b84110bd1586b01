//! The dialects and passes that a tool knows.

use rustc_hash::FxHashMap;

use crate::passes::Pass;
use crate::{OpDef, builtin, func};

/// The ops of one source file; see [`family!`](crate::family).
pub type Family = &'static [fn() -> &'static OpDef];

/// A namespace of ops, with the passes that belong to it.
pub struct Dialect {
    pub name: &'static str,
    pub families: &'static [Family],
    pub passes: &'static [Pass],
}

impl Dialect {
    /// A dialect with nothing in it, to fill in with `..`.
    pub const fn named(name: &'static str) -> Dialect {
        Dialect { name, families: &[], passes: &[] }
    }

    pub fn ops(&self) -> impl Iterator<Item = &'static OpDef> {
        self.families.iter().flat_map(|family| family.iter().map(|def| def()))
    }
}

/// Finds ops and passes by name.
pub struct Registry {
    dialects: Vec<&'static Dialect>,
    ops: FxHashMap<&'static str, &'static OpDef>,
}

impl Registry {
    /// The `builtin` and `func` dialects, and these.
    pub fn new(dialects: impl IntoIterator<Item = &'static Dialect>) -> Registry {
        let dialects: Vec<_> =
            [&builtin::DIALECT, &func::DIALECT].into_iter().chain(dialects).collect();
        let ops =
            dialects.iter().flat_map(|dialect| dialect.ops()).map(|def| (def.name, def)).collect();
        Registry { dialects, ops }
    }

    pub fn dialects(&self) -> &[&'static Dialect] {
        &self.dialects
    }

    pub fn op(&self, name: &str) -> Option<&'static OpDef> {
        self.ops.get(name).copied()
    }

    pub fn passes(&self) -> impl Iterator<Item = &'static Pass> {
        self.dialects.iter().flat_map(|dialect| dialect.passes)
    }

    pub fn pass(&self, name: &str) -> Option<&'static Pass> {
        self.passes().find(|pass| pass.name == name)
    }
}
