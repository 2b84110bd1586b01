//! Tells whether an op can be compiled, and why not.

use std::fmt;

use tenfold_ir::{DType, Module, Op, OpKind, Type, TypeKind};

use super::reach::Reach;
use crate::host::runs_on_host;
use crate::ops;
use crate::rules::DialectRules;

/// What keeps an op out of every cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    Unsupported,
    Strings,
    /// It works on a table, an iterator or the like.
    Resource,
    /// It works on a list, a data set or the like.
    Variant,
    /// It is random, or prints, or reads a file.
    Effects,
    /// Its result shapes depend on data, or it is faster as plain code.
    HostKernel,
    /// It stands for an input or a variable of the graph.
    Source,
    /// It calls, or holds, an op that cannot be compiled.
    Contents,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Obstacle::Unsupported => "it is not supported",
            Obstacle::Strings => "it takes or gives strings",
            Obstacle::Resource => "it uses a resource that lives on the host",
            Obstacle::Variant => "it takes or gives a variant, such as a list",
            Obstacle::Effects => "it has state or effects",
            Obstacle::HostKernel => {
                "it has a host kernel, because its shapes or its steps depend on data"
            }
            Obstacle::Source => "it stands for an input or a variable",
            Obstacle::Contents => "it runs an op that cannot be compiled",
        })
    }
}

impl Obstacle {
    /// Why a loaded model runs `op` itself on the host, or cannot run it.
    pub fn at_run_time(module: &Module, op: Op) -> Option<Obstacle> {
        if module.def(op).is_none() {
            return Some(Obstacle::Unsupported);
        } else if !runs_on_host(module, op) {
            return None;
        }
        let has = |is_wanted: fn(&Type) -> bool| types(module, op).any(is_wanted);
        Some(if has(|ty| matches!(ty.element().kind(), TypeKind::Resource(_))) {
            Obstacle::Resource
        } else if has(is_string) {
            Obstacle::Strings
        } else if has(crate::runtime::ids::is_variant) {
            Obstacle::Variant
        } else if module.kind(op) == OpKind::Effectful {
            Obstacle::Effects
        } else {
            Obstacle::HostKernel
        })
    }

    /// Why a pass leaves `op` itself out of clusters. Ops on variables and lists can be compiled,
    /// because other passes replace them.
    pub(super) fn of(module: &Module, op: Op) -> Option<Obstacle> {
        let rules = module.def(op).and_then(|def| def.rules::<DialectRules>());
        let is_source = module.is::<ops::Placeholder>(op)
            || module.is::<ops::VarHandleOp>(op)
            || types(module, op).any(Type::is_reference);
        if module.kind(op) == OpKind::Terminator || module.is::<tenfold_ir::func::Call>(op) {
            None
        } else if rules.is_none() {
            Some(Obstacle::Unsupported)
        } else if rules.is_some_and(|rules| rules.host.is_some()) {
            Obstacle::at_run_time(module, op)
        } else if types(module, op).any(is_string) {
            Some(Obstacle::Strings)
        } else {
            is_source.then_some(Obstacle::Source)
        }
    }
}

pub(super) fn is_string(ty: &Type) -> bool {
    ty.dtype() == Some(DType::String)
}

fn types(module: &Module, op: Op) -> impl Iterator<Item = &Type> {
    module.operands(op).iter().chain(module.results(op)).map(|&value| module.ty(value))
}

/// Follows regions and calls. It holds for as long as the module's functions are not changed.
pub(super) struct Compilability(Reach);

impl Compilability {
    pub fn new(module: &Module) -> Compilability {
        Compilability(Reach::new(module, |op| Obstacle::of(module, op).is_some()))
    }

    /// Whether `op` can be compiled with all that it holds and calls.
    pub fn allows(&self, module: &Module, op: Op) -> bool {
        !self.0.covers(module, op, |op| Obstacle::of(module, op).is_some())
    }

    /// Whether `op` can be compiled with all that it calls, whatever its regions hold.
    pub fn allows_alone(&self, module: &Module, op: Op) -> bool {
        Obstacle::of(module, op).is_none() && !self.0.is_named_by(module, op)
    }
}
