//! Decides how a later branch gets a value of an earlier one: it runs the nodes again where that
//! gives the same value, and else takes a further result of the earlier branch op.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::{FuncOp, Function};
use tenfold_ir::{Block, Location, Module, Name, Op, Position, Tensor, Type, Value};

use super::Rewriter;
use super::branches::literal;
use super::slice::Slice;
use crate::executor::deadness::Condition;
use crate::executor::nodes::{contents, detached, inputs, is_control};
use crate::executor::ops::{Enter, Island, Merge};
use crate::ops::Fill;
use crate::passes::writes_variable;

const READS: [&str; 3] = ["tf.VarHandleOp", "tf.ReadVariableOp", "tf.ResourceGather"];

/// The functions that write no variable, nor call one that may.
pub(super) fn functions_without_writes(module: &Module) -> FxHashSet<Name> {
    let (mut harmless, mut writers) = (FxHashSet::default(), Vec::new());
    let mut callers: FxHashMap<Name, Vec<Name>> = FxHashMap::default();
    for function in module.walk(module.root()).into_iter().filter(|&op| module.is::<FuncOp>(op)) {
        let (name, ops) = (Name::new(Function(function).name(module)), module.walk(function));
        for callee in ops.iter().flat_map(|&op| module.referenced_symbols(op)) {
            callers.entry(callee).or_default().push(name.clone());
        }
        let is_declared = Function(function).body(module).is_none();
        if is_declared || ops.iter().any(|&op| writes_variable(module.name(op))) {
            writers.push(name.clone());
        }
        harmless.insert(name);
    }
    while let Some(writer) = writers.pop() {
        harmless.remove(&writer);
        writers.extend(callers.remove(&writer).unwrap_or_default());
    }
    harmless
}

/// Whether `graph` writes a variable, or calls a function that is not among the `harmless` ones.
pub(super) fn may_write(module: &Module, graph: Op, harmless: &FxHashSet<Name>) -> bool {
    module.walk(graph).into_iter().any(|op| {
        writes_variable(module.name(op))
            || module.referenced_symbols(op).iter().any(|name| !harmless.contains(name))
    })
}

/// Adds to `block` what the other branches give in place of a value of the type `ty`.
pub(super) fn filler(module: &mut Module, block: Block, ty: &Type, location: &Location) -> Value {
    let zero = zero_of(ty).expect("only values with a zero are handed on");
    let dims = ty.shape().dims().unwrap_or_default();
    let sizes: Vec<usize> = dims.iter().map(|dim| dim.get().unwrap_or(0)).collect();
    let shape = Tensor::vector(sizes.iter().map(|&size| size as i64).collect());
    let operands = [shape, zero].map(|tensor| literal(module, block, tensor, location));
    let op = detached::<Fill>(module, &operands, std::slice::from_ref(ty), location);
    module.insert(op, Position::End(block));
    module.results(op)[0]
}

fn zero_of(ty: &Type) -> Option<Tensor> {
    Tensor::full(ty.dtype().filter(|_| !ty.is_reference())?, &[], 0).ok()
}

impl Rewriter<'_> {
    pub(super) fn only_reads(&self, island: Op) -> bool {
        let module = &*self.module;
        let is_harmless = |op| !module.has_effects(op) || READS.contains(&module.name(op));
        contents(module, island).into_iter().all(is_harmless)
    }

    pub(super) fn may_run_again(&self, island: Op) -> bool {
        !self.module.has_effects(island) || (self.may_read_again && self.only_reads(island))
    }

    /// The values of `slice` that later nodes need, and cannot compute again.
    pub(super) fn values_to_hand_on(&self, slice: &Slice) -> Vec<Value> {
        let module = &*self.module;
        let (mut needed, mut values) = (FxHashSet::default(), Vec::new());
        for &node in slice.nodes.iter().rev().filter(|_| slice.has_effects) {
            let is_needed = |value: &Value| {
                !is_control(module, *value)
                    && (needed.contains(value)
                        || self.stand_ins.contains(value)
                        || module.uses(*value).iter().any(|user| self.is_still_to_copy(user.op)))
            };
            let results: Vec<Value> =
                module.results(node).iter().copied().filter(is_needed).collect();
            if module.is::<Island>(node) && !self.may_run_again(node) {
                values.extend(results.into_iter().filter(|&it| zero_of(module.ty(it)).is_some()));
            } else if !results.is_empty() {
                needed.extend(inputs(module, node));
            }
        }
        values
    }

    /// Whether the node that holds `user` belongs to no branch op or loop that has been made.
    fn is_still_to_copy(&self, user: Op) -> bool {
        let module = &*self.module;
        let mut around = std::iter::successors(Some(user), |&op| module.parent_op(op));
        let block = module.parent_block(self.fetch);
        around.find(|&op| module.parent_block(op) == block).is_some_and(|node| {
            let condition = self.deadness.condition(node);
            let is_done = self.sliced.contains(&node)
                || condition == Condition::NEVER
                || (module.is::<Merge>(node) && self.positions.contains_key(&node))
                || (module.is::<Enter>(node) && self.closed.contains(&condition));
            !is_done
        })
    }
}
