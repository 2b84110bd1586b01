//! The branches, loops and calls of TensorFlow and of StableHLO, as the dataflow solver sees them.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::dataflow::Flow;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Block, Module, Name, Op, OpKind, SymbolTable};

use crate::state::Flow as Kind;

/// How `op` runs its regions or functions, if they all fit it.
pub(super) fn flow(module: &Module, symbols: &SymbolTable, op: Op) -> Option<Flow> {
    let operands = module.operands(op);
    let (kind, blocks): (Kind, Vec<Block>) = match Kind::of_functional(module, op) {
        Some((kind, callees)) => {
            let body = |name| only_block(module, Function::resolve(module, symbols, name).ok()?);
            (kind, callees.iter().map(|callee| body(&callee.0)).collect::<Option<_>>()?)
        }
        None => (kind_of_regions(module, op)?, module.child_blocks(op).collect()),
    };
    let (selectors, arguments) = operands.split_at_checked(kind.selectors())?;
    let results = module.results(op).len();
    let takes = |&block: &Block| module.arguments(block).len() == arguments.len();
    let gives = |&block: &Block| module.returned(block).len() == results;
    blocks.iter().all(takes).then_some(())?;
    match (kind, &blocks[..]) {
        (Kind::While, &[condition, body]) => {
            let passed_on = module.returned(condition).get(1..)?;
            let keeps_state = passed_on.is_empty() || passed_on == module.arguments(condition);
            (keeps_state && gives(&body) && results == operands.len())
                .then_some(Flow::Loop { condition, body })
        }
        (Kind::While, _) | (_, []) => None,
        _ => blocks.iter().all(gives).then(|| Flow::Choice {
            selector: selectors.first().copied(),
            blocks: blocks.clone(),
            arguments: arguments.into(),
        }),
    }
}

fn kind_of_regions(module: &Module, op: Op) -> Option<Kind> {
    module.regions(op).first()?;
    match module.name(op) {
        "tf.IfRegion" | "stablehlo.if" => Some(Kind::If),
        "tf.CaseRegion" | "stablehlo.case" => Some(Kind::Case),
        "tf.WhileRegion" | "stablehlo.while" => Some(Kind::While),
        _ => None,
    }
}

fn only_block(module: &Module, function: Function) -> Option<Block> {
    let body = function.body(module).filter(|_| module.child_blocks(function.0).count() == 1)?;
    (module.kind(module.last_op(body)?) == OpKind::Terminator).then_some(body)
}

/// The bodies of the private functions that just one op refers to, once, which may be changed to
/// suit that op.
pub(super) fn owned_bodies(module: &Module) -> FxHashSet<Block> {
    let mut counts: FxHashMap<Name, usize> = FxHashMap::default();
    for op in module.walk(module.root()) {
        module
            .referenced_symbols(op)
            .into_iter()
            .for_each(|name| *counts.entry(name).or_default() += 1);
    }
    let is_owned =
        |it: &Function| !module.is_public(it.0) && counts.get(it.name(module)) == Some(&1);
    func::all(module).filter(is_owned).filter_map(|function| only_block(module, function)).collect()
}

pub(super) fn branches_or_loops(module: &Module, op: Op) -> bool {
    let functional = Kind::of_functional(module, op).map(|(kind, _)| kind);
    functional.or_else(|| kind_of_regions(module, op)).is_some_and(|kind| kind != Kind::Call)
}
