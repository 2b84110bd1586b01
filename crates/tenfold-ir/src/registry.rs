//! The dialects and passes that a tool knows.

use rustc_hash::FxHashMap;

use crate::passes::Pass;
use crate::text::{AttributeForm, Format, Syntax};
use crate::{Module, OpDef, Result, builtin, func};

/// The ops of one source file; see [`family!`](crate::family).
pub type Family = &'static [fn() -> &'static OpDef];

/// A namespace of ops, with the passes that belong to it.
pub struct Dialect {
    pub name: &'static str,
    pub families: &'static [Family],
    pub passes: &'static [Pass],
    pub syntax: Syntax,
    /// Checks the dialect's attributes on the ops of other dialects, in a module that verifies.
    pub verify_attributes: fn(&Module) -> Result<()>,
}

impl Dialect {
    /// A dialect with nothing in it, to fill in with `..`.
    pub const fn named(name: &'static str) -> Dialect {
        Dialect {
            name,
            families: &[],
            passes: &[],
            syntax: Syntax::GENERIC,
            verify_attributes: |_| Ok(()),
        }
    }

    pub fn ops(&self) -> impl Iterator<Item = &'static OpDef> {
        self.families.iter().flat_map(|family| family.iter().map(|def| def()))
    }
}

/// Finds ops and passes by name.
pub struct Registry {
    dialects: Vec<&'static Dialect>,
    ops: FxHashMap<&'static str, &'static OpDef>,
    formats: FxHashMap<String, Format>,
    attribute_forms: FxHashMap<String, AttributeForm>,
}

impl Registry {
    /// The `builtin` and `func` dialects, and these.
    pub fn new(dialects: impl IntoIterator<Item = &'static Dialect>) -> Registry {
        let dialects: Vec<_> =
            [&builtin::DIALECT, &func::DIALECT].into_iter().chain(dialects).collect();
        let ops =
            dialects.iter().flat_map(|dialect| dialect.ops()).map(|def| (def.name, def)).collect();
        let (mut formats, mut attribute_forms) = (FxHashMap::default(), FxHashMap::default());
        for Dialect { name: dialect, syntax, .. } in &dialects {
            for &(names, format) in syntax.ops.iter().copied().flatten() {
                let names = names.split_ascii_whitespace();
                formats.extend(names.map(|name| ([dialect, name].join("."), format)));
            }
            let forms = syntax.attributes.iter();
            attribute_forms.extend(forms.map(|&(name, form)| ([dialect, name].join("."), form)));
        }
        Registry { dialects, ops, formats, attribute_forms }
    }

    pub fn dialects(&self) -> &[&'static Dialect] {
        &self.dialects
    }

    pub fn op(&self, name: &str) -> Option<&'static OpDef> {
        self.ops.get(name).copied()
    }

    pub(crate) fn format(&self, op: &str) -> Option<Format> {
        self.formats.get(op).copied()
    }

    pub(crate) fn attribute_form(&self, kind: &str) -> Option<AttributeForm> {
        self.attribute_forms.get(kind).copied()
    }

    pub(crate) fn syntax(&self, op: &OpDef) -> &'static Syntax {
        let name = op.dialect();
        let dialect = self.dialects.iter().find(|dialect| dialect.name == name);
        dialect.map_or(&Syntax::GENERIC, |dialect| &dialect.syntax)
    }

    pub fn passes(&self) -> impl Iterator<Item = &'static Pass> {
        self.dialects.iter().flat_map(|dialect| dialect.passes)
    }

    pub fn pass(&self, name: &str) -> Option<&'static Pass> {
        self.passes().find(|pass| pass.name == name)
    }
}
