//! Finds how each argument and result of a `tf_device.cluster_func` is split over devices.
//!
//! A partitioned input or output around the call decides. Otherwise the nearest `tf.XlaSharding`
//! inside does, as seen through ops that keep a tensor's layout, and through calls and loops.
//!
//! Before:  func @f(%x) { "tf.XlaSharding"(%x) {_XlaSharding = S} ... }
//!
//! After:   func @f(%x {mhlo.sharding = S}), and `input_sharding_configuration = [S]` on the call

use std::collections::VecDeque;
use std::sync::Arc;

use prost::Message;
use rustc_hash::FxHashSet;
use tenfold_ir::func::Function;
use tenfold_ir::{
    Block, Context, List, Module, Op, Result, Source, Symbol, SymbolTable, Type, Value, error,
};

use super::regions::{all_attributes, every};
use crate::device::ops::{ClusterFunc, Replicate};
use crate::ops;
use crate::state::{port_attributes, set_port_attributes};

/// A serialised [`OpSharding`].
type Sharding = Arc<[u8]>;

const USES_SPMD: &str = "use_spmd_for_xla_partitioning";
/// All on the first core.
const FIRST_CORE: &[u8] = b"\x08\x01\x1a\x01\x01\x22\x01\x00";
/// A copy on every core.
const REPLICATED: &[u8] = b"";

/// The ops whose result is laid out as their first operand is.
const KEEP_LAYOUT: &[&str] = &[
    "tf.Abs",
    "tf.Cast",
    "tf.Exp",
    "tf.Identity",
    "tf.Log",
    "tf.Neg",
    "tf.ReadVariableOp",
    "tf.Relu",
    "tf.Rsqrt",
    "tf.Sigmoid",
    "tf.Sqrt",
    "tf.Square",
    "tf.StopGradient",
    "tf.Tanh",
];

#[derive(Clone, PartialEq, Message)]
struct OpSharding {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(int64, repeated, tag = "3")]
    tiles: Vec<i64>,
    #[prost(bool, tag = "6")]
    replicates_last_axis: bool,
    #[prost(int32, repeated, tag = "8")]
    subgroups: Vec<i32>,
}

const ON_ONE_CORE: i32 = 1;
const TILED: i32 = 3;

pub(super) fn identify_sharding(module: &mut Module) -> Result<()> {
    let symbols = SymbolTable::new(module, module.root());
    for call in every::<ClusterFunc>(module) {
        let finder = Finder { module, symbols: &symbols };
        let (function, body) = finder.callee(call).at(module.location(call))?;
        let uses_spmd = module.attributes(call).value(USES_SPMD) == Some(true);
        let mut found = finder.all(call, function, body, uses_spmd, true);
        let values = [module.arguments(body), module.returned(body)];
        let fit =
            |(sharding, &value): (&Sharding, &Value)| fits(sharding, module.ty(value), uses_spmd);
        if !found.iter().flatten().zip(values.into_iter().flatten()).all(fit) {
            found = finder.all(call, function, body, false, false);
            module.attributes_mut(call).set(USES_SPMD, false);
        }
        let names = [("arg_attrs", "input"), ("res_attrs", "output")];
        for ((ports, direction), shardings) in names.into_iter().zip(found) {
            let mut each = port_attributes(module, function, ports);
            for (attributes, sharding) in each.iter_mut().zip(&shardings) {
                attributes.set("mhlo.sharding", sharding.clone());
            }
            set_port_attributes(module, function, ports, each);
            let name = format!("{direction}_sharding_configuration");
            module.attributes_mut(call).set(name, List(shardings));
        }
    }
    Ok(())
}

/// One program for all cores needs each tensor on all of them, and tiles need axes to lie along.
fn fits(sharding: &[u8], ty: &Type, uses_spmd: bool) -> bool {
    let Ok(OpSharding { kind, tiles, replicates_last_axis, subgroups }) = Message::decode(sharding)
    else {
        return true;
    };
    let axes = tiles.len().saturating_sub(usize::from(replicates_last_axis) + subgroups.len());
    let rank = ops::derived::held(ty).unwrap_or(ty).shape().rank();
    match kind {
        ON_ONE_CORE => !uses_spmd,
        TILED => rank.is_none_or(|rank| axes <= rank),
        _ => true,
    }
}

struct Finder<'a> {
    module: &'a Module,
    symbols: &'a SymbolTable,
}

impl Finder<'_> {
    fn callee(&self, call: Op) -> Result<(Function, Block)> {
        let (module, attributes) = (self.module, self.module.attributes(call));
        let about = |error: tenfold_ir::Error| error.about(module.name(call));
        attributes.require::<usize>("num_cores_per_replica").map_err(about)?;
        let Symbol(name) = attributes.require("func")?;
        let function = Function::resolve(module, self.symbols, &name).map_err(about)?;
        let body = function.body(module).filter(|&body| {
            (module.arguments(body).len(), module.returned(body).len())
                == (module.operands(call).len(), module.results(call).len())
        });
        Ok((function, body.ok_or_else(|| about(error!("does not fit the body of @{name}")))?))
    }

    /// The shardings of the arguments and of the results.
    fn all(
        &self,
        call: Op,
        function: Function,
        body: Block,
        uses_spmd: bool,
        looks_inside: bool,
    ) -> [Vec<Sharding>; 2] {
        let module = self.module;
        let default = || Sharding::from(if uses_spmd { REPLICATED } else { FIRST_CORE });
        let arguments = module.operands(call).iter().zip(module.arguments(body));
        let arguments: Vec<Sharding> = arguments
            .map(|(&outer, &inner)| {
                let inside = || looks_inside.then(|| self.after(inner))?;
                self.partitioned_input(outer).or_else(inside).unwrap_or_else(default)
            })
            .collect();
        let attributes = port_attributes(module, function, "arg_attrs");
        let aliased = |index: usize| {
            let mut each = attributes.iter();
            let argument = each.position(|it| it.value("tf.aliasing_output") == Some(index))?;
            arguments.get(argument).cloned()
        };
        let results = module.results(call).iter().zip(module.returned(body)).enumerate();
        let results = results.map(|(index, (&outer, &inner))| {
            let inside = || looks_inside.then(|| aliased(index).or_else(|| self.before(inner)))?;
            self.partitioned_output(outer).or_else(inside).unwrap_or_else(default)
        });
        let results = results.collect();
        [arguments, results]
    }

    fn stated(&self, op: Op, kind: &str) -> Option<Sharding> {
        let attributes =
            self.module.name(op).starts_with(kind).then(|| all_attributes(self.module, op))?;
        ["_XlaShardingV2", "_XlaSharding", "sharding"]
            .iter()
            .find_map(|name| attributes.value(name))
    }

    fn partitioned_input(&self, value: Value) -> Option<Sharding> {
        let module = self.module;
        let read = module.producer::<ops::ReadVariableOp>(value);
        let mut value = read.map_or(value, |read| read.resource.value);
        if let Source::Argument(block, index) = module.source(value) {
            let Replicate { inputs, n, segment_sizes, .. } =
                module.view(module.block_owner(block)?)?;
            let replicated = index.min(segment_sizes.first()? / n as usize);
            value = inputs.get(replicated * n as usize + index - replicated)?.value;
        }
        self.stated(module.defining_op(value)?, "tf.TPUPartitionedInput")
    }

    fn partitioned_output(&self, value: Value) -> Option<Sharding> {
        let [user] = self.module.uses(value) else { return None };
        match self.module.view::<ops::AssignVariableOp>(user.op) {
            Some(assignment) => self.partitioned_input(assignment.resource.value),
            None => self.stated(user.op, "tf.TPUPartitionedOutput"),
        }
    }

    /// The block that a call or a loop's body runs on the operands of `op`.
    fn entered(&self, op: Op) -> Option<Block> {
        let module = self.module;
        if module.is::<ops::WhileRegion>(op) {
            return module.child_blocks(op).last();
        }
        let Symbol(name) = module.attributes(op).value(module.def(op)?.callee.unwrap_or("body"))?;
        Function::resolve(module, self.symbols, &name).ok()?.body(module)
    }

    /// The nearest sharding among the users of `start`.
    fn after(&self, start: Value) -> Option<Sharding> {
        let module = self.module;
        let (mut pending, mut seen) = (VecDeque::from([start]), FxHashSet::default());
        while let Some(value) = pending.pop_front() {
            for user in module.uses(value) {
                if let Some(sharding) = self.stated(user.op, "tf.XlaSharding") {
                    return Some(sharding);
                }
                let next = match KEEP_LAYOUT.contains(&module.name(user.op)) {
                    true => module.results(user.op).first(),
                    false => (self.entered(user.op))
                        .and_then(|block| module.arguments(block).get(user.operand as usize)),
                };
                pending.extend(next.filter(|&&next| seen.insert(next)));
            }
        }
        None
    }

    /// The nearest sharding among the ops that `value` comes from.
    fn before(&self, mut value: Value) -> Option<Sharding> {
        let (module, mut seen) = (self.module, FxHashSet::default());
        while seen.insert(value) {
            let Source::Result(op, index) = module.source(value) else { return None };
            if let Some(sharding) = self.stated(op, "tf.XlaSharding") {
                return Some(sharding);
            }
            value = *match KEEP_LAYOUT.contains(&module.name(op)) {
                true => module.operands(op).first(),
                false => module.returned(self.entered(op)?).get(index),
            }?;
        }
        None
    }
}
