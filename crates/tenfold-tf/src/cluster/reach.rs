//! Finds the functions from which an op of some kind can be reached.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::{Module, Name, Op, func};

/// The names of the functions that hold a wanted op, or refer to a function that does.
pub(super) struct Reach(FxHashSet<Name>);

impl Reach {
    pub fn new(module: &Module, is_wanted: impl Fn(Op) -> bool) -> Reach {
        let mut callers: FxHashMap<Name, Vec<Name>> = FxHashMap::default();
        let mut pending = Vec::new();
        for function in func::all(module) {
            let name = Name::new(function.name(module));
            let inside = module.walk(function.0).split_off(1);
            for callee in inside.iter().flat_map(|&op| module.referenced_symbols(op)) {
                callers.entry(callee).or_default().push(name.clone());
            }
            if inside.into_iter().any(&is_wanted) {
                pending.push(name);
            }
        }
        let mut reached = FxHashSet::default();
        while let Some(name) = pending.pop() {
            pending.extend(callers.remove(&name).unwrap_or_default());
            reached.insert(name);
        }
        Reach(reached)
    }

    /// Whether `op` itself refers to one of the functions.
    pub fn is_named_by(&self, module: &Module, op: Op) -> bool {
        !self.0.is_empty() && module.referenced_symbols(op).iter().any(|name| self.0.contains(name))
    }

    /// Whether `op` is wanted, or holds or refers to something that is.
    pub fn covers(&self, module: &Module, op: Op, is_wanted: impl Fn(Op) -> bool) -> bool {
        let leads_there = |op| is_wanted(op) || self.is_named_by(module, op);
        match module.regions(op).is_empty() {
            true => leads_there(op),
            false => module.walk(op).into_iter().any(leads_there),
        }
    }
}
