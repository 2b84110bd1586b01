//! Tells a user which clusters a function runs, and why each other op is in none.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Location, Module, Name, Op, OpKind, SymbolTable};

use super::{Obstacle, Part, Placement};

/// A call, branch or loop on the way to an op.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// The function that is entered.
    pub function: Name,
    pub op: Name,
    pub location: Location,
}

/// How the functions of a module are reached. Inlining forgets this, so it is noted before.
#[derive(Debug, Default)]
pub struct CallStacks {
    /// For each function but the first, its shortest way in, and the position of the caller's.
    pub frames: Vec<(Frame, Option<usize>)>,
    /// The frame of each op that is not in the first function, and may stay on the host.
    pub places: FxHashMap<Location, usize>,
}

impl CallStacks {
    pub fn new(module: &Module, entry: Function) -> CallStacks {
        if func::all(module).nth(1).is_none() {
            return CallStacks::default();
        }
        let (symbols, mut this) = (SymbolTable::new(module, module.root()), CallStacks::default());
        let mut pending = VecDeque::from([(entry.0, None)]);
        let mut seen = FxHashSet::from_iter([entry.0]);
        while let Some((function, frame)) = pending.pop_front() {
            for op in module.walk(function) {
                let (callees, location) = (module.referenced_symbols(op), module.location(op));
                let may_stay =
                    || !callees.is_empty() || Obstacle::at_run_time(module, op).is_some();
                if let Some(frame) = frame.filter(|_| !location.is_unknown() && may_stay()) {
                    this.places.entry(location.clone()).or_insert(frame);
                }
                for function in callees {
                    if let Some(callee) = symbols.get(&function).filter(|&it| seen.insert(it)) {
                        pending.push_back((callee, Some(this.frames.len())));
                        let (op, location) = (module.name(op).into(), location.clone());
                        this.frames.push((Frame { function, op, location }, frame));
                    }
                }
            }
        }
        this
    }

    /// The calls that lead to the op at `location`, the innermost first.
    fn to(&self, location: &Location) -> Vec<Frame> {
        let path =
            std::iter::successors(self.places.get(location).copied(), |&at| self.frames[at].1);
        path.map(|at| self.frames[at].0.clone()).collect()
    }
}

/// An op that is in no cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LeftOut {
    pub op: Op,
    pub obstacle: Obstacle,
    /// The innermost call first.
    pub call_stack: Vec<Frame>,
}

/// How a function runs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Explanation {
    /// The number of ops in each cluster, of the function and of what its host ops call.
    pub clusters: Vec<usize>,
    pub left_out: Vec<LeftOut>,
}

impl Explanation {
    /// `unsupported` are ops that cannot run. If there are any, there are no clusters.
    pub fn of(
        module: &Module,
        entry: Function,
        unsupported: &FxHashSet<Op>,
        stacks: &CallStacks,
    ) -> Explanation {
        let (symbols, placement) =
            (SymbolTable::new(module, module.root()), Placement::new(module));
        let (mut pending, mut seen) = (VecDeque::from([entry.0]), FxHashSet::from_iter([entry.0]));
        let mut this = Explanation::default();
        while let Some(function) = pending.pop_front() {
            let mut outside = Vec::new();
            if !unsupported.is_empty() {
                outside = module.walk(function).split_off(1);
            } else if let Some(body) = Function(function).body(module) {
                for part in placement.partition(module, body) {
                    match part {
                        Part::Cluster(ops) => this.clusters.push(ops.len()),
                        Part::Host(op) => outside.push(op),
                    }
                }
            }
            for op in outside {
                let callees = module.referenced_symbols(op).into_iter();
                let callees = callees.filter_map(|name| symbols.get(&name));
                pending.extend(callees.filter(|&callee| seen.insert(callee)));
                let obstacle = match Obstacle::at_run_time(module, op) {
                    _ if unsupported.contains(&op) => Some(Obstacle::Unsupported),
                    _ if matches!(module.kind(op), OpKind::Constant | OpKind::Terminator) => None,
                    None if unsupported.is_empty() => Some(Obstacle::Contents),
                    own => own,
                };
                this.left_out.extend(obstacle.map(|obstacle| LeftOut {
                    op,
                    obstacle,
                    call_stack: stacks.to(module.location(op)),
                }));
            }
        }
        this
    }
}
