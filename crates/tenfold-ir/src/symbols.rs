//! Finds named ops, and the references to them.

use rustc_hash::FxHashMap;

use crate::{Attribute, Module, Name, Op};

/// The named ops directly inside one `builtin.module`, as they were when the table was made.
#[derive(Debug, Clone, Default)]
pub struct SymbolTable(FxHashMap<Name, Op>);

impl SymbolTable {
    /// The symbols in `scope`. Of two with one name, the first is kept.
    pub fn new(module: &Module, scope: Op) -> SymbolTable {
        let mut symbols = FxHashMap::default();
        for op in module.child_blocks(scope).flat_map(|block| module.ops(block)) {
            if let Some(name) = module.symbol_name(op) {
                symbols.entry(name.into()).or_insert(op);
            }
        }
        SymbolTable(symbols)
    }

    pub fn get(&self, name: &str) -> Option<Op> {
        self.0.get(name).copied()
    }
}

impl Module {
    pub fn symbol_name(&self, op: Op) -> Option<&str> {
        self.attributes(op).get("sym_name")?.as_str()
    }

    /// Whether the symbol `op` can be referred to from outside its module.
    pub fn is_public(&self, op: Op) -> bool {
        self.attributes(op)
            .get("sym_visibility")
            .and_then(Attribute::as_str)
            .is_none_or(|text| text == "public")
    }

    /// The symbols that the attributes of `op` refer to.
    pub fn referenced_symbols(&self, op: Op) -> Vec<Name> {
        let mut names = Vec::new();
        let mut pending: Vec<&Attribute> =
            self.attributes(op).iter().map(|(_, value)| value).collect();
        while let Some(attribute) = pending.pop() {
            match attribute {
                Attribute::Symbol(symbol) => names.push(symbol.0.clone()),
                Attribute::Array(items) => pending.extend(items.iter()),
                Attribute::Dict(entries) => pending.extend(entries.iter().map(|(_, value)| value)),
                Attribute::Struct(structure) => {
                    pending.extend(structure.1.iter().map(|(_, value)| value))
                }
                _ => {}
            }
        }
        names
    }

    /// The root and every `builtin.module` nested in it.
    pub fn scopes(&self) -> Vec<Op> {
        let mut scopes = vec![self.root()];
        let mut next = 0;
        while let Some(&scope) = scopes.get(next) {
            let inside = self.child_blocks(scope).flat_map(|block| self.ops(block));
            scopes.extend(inside.filter(|&op| self.is::<crate::builtin::ModuleOp>(op)));
            next += 1;
        }
        scopes
    }
}
