//! Merges ops that compute the same value. Exact. One walk, with a hash table of the ops in scope.
//!
//! Before:  %a = stablehlo.add %x, %y
//!          %b = stablehlo.add %x, %y
//!
//! After:   %a = stablehlo.add %x, %y

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::{Block, Module, Op, OpKind, ValueMap, Values};

/// Constants with more bytes than this merge only if they share them: comparing or even hashing
/// weights would read them from the disk.
const LARGEST_COMPARED: usize = 4096;

type Table = FxHashMap<u64, SmallVec<[Op; 2]>>;

/// Replaces each op that has no effects with an earlier, identical one that is in scope.
pub fn eliminate_common_subexpressions(module: &mut Module) {
    merge_inside(module, module.root(), &mut Table::default());
}

fn merge_inside(module: &mut Module, parent: Op, outer: &mut Table) {
    let mut own = Table::default();
    let sees_outside = module.def(parent).is_some_and(|def| def.kind != OpKind::Isolated);
    let table = if sees_outside { outer } else { &mut own };
    for block in module.child_blocks(parent).collect::<Vec<_>>() {
        let mut added = Vec::new();
        for op in module.ops(block).collect::<Vec<_>>() {
            if !module.regions(op).is_empty() {
                merge_inside(module, op, table);
            }
            if module.kind(op) == OpKind::Terminator || module.has_effects(op) {
                continue;
            }
            let key = fingerprint(module, op);
            let candidates = table.entry(key).or_default();
            match candidates
                .iter()
                .find(|&&earlier| same_op(module, earlier, op, &mut ValueMap::default()))
            {
                Some(&earlier) => module.replace_op(op, &Values::from(module.results(earlier))),
                None => {
                    candidates.push(op);
                    added.push(key);
                }
            }
        }
        for key in added {
            table.entry(key).or_default().pop();
        }
    }
}

fn fingerprint(module: &Module, op: Op) -> u64 {
    let first = module.results(op).first();
    let bytes = first.and_then(|&value| module.constant(value)?.stored().buffer());
    if let Some(bytes) = bytes.filter(|bytes| bytes.len() > LARGEST_COMPARED) {
        return FxBuildHasher.hash_one(bytes.as_ptr());
    }
    let inside = module.child_blocks(op).flat_map(|block| module.ops(block));
    let contents = inside.fold(0, |hash, inner| {
        FxBuildHasher.hash_one((hash, module.op_name(inner), module.attributes(inner)))
    });
    let ty = first.map(|&value| module.ty(value));
    FxBuildHasher.hash_one((
        module.op_name(op),
        module.operands(op),
        module.attributes(op),
        ty,
        contents,
    ))
}

/// Whether `a` and `b` compute the same, given that `map` pairs the values of their regions.
fn same_op(module: &Module, a: Op, b: Op, map: &mut ValueMap) -> bool {
    module.op_name(a) == module.op_name(b)
        && map.get_all(module.operands(a)).as_slice() == module.operands(b)
        && same_types(module, module.results(a), module.results(b))
        && module.attributes(a) == module.attributes(b)
        && module.child_blocks(a).count() == module.child_blocks(b).count()
        && module
            .child_blocks(a)
            .zip(module.child_blocks(b))
            .all(|(a, b)| same_block(module, a, b, map))
}

fn same_block(module: &Module, a: Block, b: Block, map: &mut ValueMap) -> bool {
    map.insert_all(module.arguments(a), module.arguments(b));
    same_types(module, module.arguments(a), module.arguments(b))
        && module.ops(a).count() == module.ops(b).count()
        && module.ops(a).zip(module.ops(b)).all(|(a, b)| {
            map.insert_all(module.results(a), module.results(b));
            same_op(module, a, b, map)
        })
}

fn same_types(module: &Module, a: &[crate::Value], b: &[crate::Value]) -> bool {
    a.iter().map(|&value| module.ty(value)).eq(b.iter().map(|&value| module.ty(value)))
}
