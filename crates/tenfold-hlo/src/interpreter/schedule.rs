//! When each value of a block can be freed.

use rustc_hash::FxHashSet;
use tenfold_ir::{Block, Module, Op, OpKind, Value};

/// The ops of a block that compute, each with the values that nothing after it needs.
pub(super) struct Schedule {
    pub steps: Vec<(Op, Vec<Value>)>,
}

impl Schedule {
    pub fn of(module: &Module, block: Block) -> Schedule {
        let mut needed: FxHashSet<Value> = module.returned(block).iter().copied().collect();
        // Constants are read where they are used.
        let computes = |&op: &Op| !matches!(module.kind(op), OpKind::Terminator | OpKind::Constant);
        let mut steps: Vec<_> = module.ops(block).filter(computes).map(|op| (op, vec![])).collect();
        for (op, last_used) in steps.iter_mut().rev() {
            let touched = module.operands(*op).iter().chain(module.results(*op)).copied();
            let touched = touched.chain(captured_values(module, *op));
            last_used.extend(touched.filter(|&value| needed.insert(value)));
        }
        Schedule { steps }
    }
}

/// The values from outside `op` that its regions use, each once, in order of first use.
pub fn captured_values(module: &Module, op: Op) -> Vec<Value> {
    if module.regions(op).is_empty() {
        return Vec::new();
    }
    let ops = module.walk(op);
    let mut seen = FxHashSet::default();
    for &inner in &ops {
        seen.extend(module.results(inner));
        seen.extend(module.child_blocks(inner).flat_map(|block| module.arguments(block)));
    }
    let used = ops[1..].iter().flat_map(|&inner| module.operands(inner));
    used.filter(|&value| seen.insert(value)).copied().collect()
}
