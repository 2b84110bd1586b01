//! Removes unused ops and unused private symbols, each in one walk.

use cranelift_entity::EntitySet;

use crate::{Module, Op, SymbolTable};

/// Erases every op whose results are unused and that has no effects.
pub fn eliminate_dead_code(module: &mut Module) {
    // Going backwards, an op's users are gone before the op is looked at.
    for op in module.walk(module.root()).into_iter().rev() {
        if module.parent_block(op).is_some() && module.is_dead(op) {
            module.erase(op);
        }
    }
}

/// Erases the private symbols that no public one reaches.
pub fn eliminate_dead_symbols(module: &mut Module) {
    for scope in module.scopes() {
        let symbols = SymbolTable::new(module, scope);
        let members: Vec<Op> =
            module.child_blocks(scope).flat_map(|block| module.ops(block)).collect();
        let is_root = |&op: &Op| module.symbol_name(op).is_none() || module.is_public(op);
        let mut pending: Vec<Op> = members.iter().copied().filter(is_root).collect();
        let mut live = EntitySet::new();
        while let Some(member) = pending.pop() {
            if live.insert(member) {
                let names =
                    module.walk(member).into_iter().flat_map(|op| module.referenced_symbols(op));
                pending.extend(names.filter_map(|name| symbols.get(&name)));
            }
        }
        members.into_iter().filter(|&op| !live.contains(op)).for_each(|op| module.erase(op));
    }
}
