//! Marks the ops that cannot be compiled, in each cluster that has `allow_soft_placement`.
//!
//! No channel carries strings, so a branch or loop that takes one from around it is marked as a
//! whole. What is inside a marked op needs no mark.

use tenfold_ir::{Module, Name, Op};

use super::{OUTSIDE, is_marked, unmark};
use crate::cluster::compilability::{Compilability, is_string};
use crate::cluster::formation::SOFT_PLACEMENT;
use crate::cluster::regions::{contents, every, inputs};
use crate::device::ops::Cluster;

pub(in crate::cluster) fn mark_for_outside_compilation(module: &mut Module) {
    let (compilability, mut count) = (Compilability::new(module), 0);
    for cluster in every::<Cluster>(module).into_iter().rev() {
        let is_soft = module.attributes(cluster).value(SOFT_PLACEMENT) == Some(true);
        let mut pending = members(module, cluster);
        while let Some(op) = pending.pop() {
            let takes_strings = || inputs(module, op).iter().any(|&it| is_string(module.ty(it)));
            if !is_marked(module, op)
                && is_soft
                && (!compilability.allows_alone(module, op) || takes_strings())
            {
                module.attributes_mut(op).set(OUTSIDE, Name::from(format!("auto{count}")));
                count += 1;
            }
            match is_marked(module, op) {
                true => members(module, op).into_iter().for_each(|inner| unmark(module, inner)),
                false => pending.extend(members(module, op)),
            }
        }
    }
}

/// The ops directly inside `op`, the last first, without terminators.
fn members(module: &Module, op: Op) -> Vec<Op> {
    module.child_blocks(op).flat_map(|block| contents(module, block)).rev().collect()
}
