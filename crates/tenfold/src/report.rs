//! What a signature is made of.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use tenfold_ir::func::Function;
use tenfold_ir::{Elements, Module, Op, OpKind, Result, SymbolTable, Type, error};
use tenfold_tf::cluster::{Explanation, Frame, LeftOut};
use tenfold_tf::ops::catalog::ExcludedFamily;

use crate::formats::Program;

/// What [`Signature::inspect`](crate::Signature::inspect) finds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How often each op occurs in the file, in the nodes and functions that the signature needs.
    pub ops: BTreeMap<String, usize>,
    /// The number of elements in variables, and in float and quantized constants but scalars.
    pub parameters: u64,
    /// The size of the parameters.
    pub parameter_bytes: u64,
    /// The floating-point operations of one call, counting a multiply-add as two and a loop's
    /// body once; `None` if the signature cannot be compiled for the shapes in question.
    pub flops: Option<u64>,
    /// The ops that Tenfold cannot run, sorted by name.
    pub unsupported: Vec<UnsupportedOp>,
    /// The number of ops in each cluster, which is compiled as a whole. There are none if an op is
    /// not supported.
    pub clusters: Vec<usize>,
    /// The ops that are in no cluster.
    pub left_out: Vec<LeftOutOp>,
}

/// An op that runs between clusters, or cannot run.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOutOp {
    /// The name with its dialect, such as `tf.StringSplitV2`.
    pub name: String,
    /// A file with a function and node, or with a line and column.
    pub location: String,
    /// Why it is not compiled, such as `it takes or gives strings`.
    pub reason: String,
    /// The calls, branches and loops that lead to it in the file, the innermost first.
    pub call_stack: Vec<String>,
}

/// An op that Tenfold cannot run.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnsupportedOp {
    /// The name with its dialect, such as `tf.DecodeJpeg`.
    pub name: String,
    /// How often it occurs.
    pub count: usize,
    /// Where it first occurs: a file with a function and node, or with a line and column.
    pub location: String,
}

pub(crate) fn of(program: &Program, input_types: Option<&[Type]>) -> Report {
    let runnable = input_types.filter(|_| program.unsupported.is_empty());
    let (clusters, left_out) = explain(program);
    Report {
        clusters,
        left_out,
        flops: runnable.and_then(|types| program.flops(types)),
        unsupported: program.unsupported.clone(),
        ..program.census.clone()
    }
}

fn explain(program: &Program) -> (Vec<usize>, Vec<LeftOutOp>) {
    let Program { module, function, .. } = program;
    let names: FxHashSet<&str> = program.unsupported.iter().map(|op| op.name.as_str()).collect();
    let is_listed = |&op: &Op| names.contains(tenfold_hlo::describe_op(module, op).as_str());
    let unsupported = reachable_ops(module, *function).into_iter().filter(is_listed).collect();
    let found = Explanation::of(module, *function, &unsupported, &program.call_stacks);
    let frame = |Frame { function, op, location }| format!("@{function}, from {op} at {location}");
    let describe = |LeftOut { op, obstacle, call_stack }| LeftOutOp {
        name: tenfold_hlo::describe_op(module, op),
        location: module.location(op).to_string(),
        reason: obstacle.to_string(),
        call_stack: call_stack.into_iter().map(frame).collect(),
    };
    (found.clusters, found.left_out.into_iter().map(describe).collect())
}

/// The ops of `function` and of the functions that it reaches.
pub(crate) fn reachable_ops(module: &Module, function: Function) -> Vec<Op> {
    let symbols = SymbolTable::new(module, module.root());
    let (mut seen, mut pending) = (FxHashSet::from_iter([function.0]), vec![function.0]);
    let mut ops = Vec::new();
    while let Some(function) = pending.pop() {
        for op in module.walk(function).into_iter().skip(1) {
            let callees =
                module.referenced_symbols(op).into_iter().filter_map(|name| symbols.get(&name));
            pending.extend(callees.filter(|&callee| seen.insert(callee)));
            ops.push(op);
        }
    }
    ops
}

/// Counts the ops and parameters that `function` reaches.
pub(crate) fn census(module: &Module, function: Function) -> Report {
    let mut report = Report::default();
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for op in reachable_ops(module, function)
        .into_iter()
        .filter(|&op| module.kind(op) != OpKind::Terminator)
    {
        *counts.entry(module.name(op)).or_default() += 1;
        if let Some(parameter) = parameter(module, op) {
            let count = parameter.ty().shape().element_count().get().unwrap_or(0) as u64;
            let bytes = count.saturating_mul(parameter.stored().dtype().width() as u64);
            report.parameters = report.parameters.saturating_add(count);
            report.parameter_bytes = report.parameter_bytes.saturating_add(bytes);
        }
    }
    report.ops = counts.into_iter().map(|(name, count)| (name.into(), count)).collect();
    report
}

fn parameter(module: &Module, op: Op) -> Option<Elements> {
    let is_weight = |ty: &Type| {
        let is_real = ty.dtype().is_some_and(|dtype| dtype.is_float() || dtype.is_complex());
        (is_real || ty.quantized().is_some()) && ty.shape().rank() != Some(0)
    };
    let constant = || {
        let result = *module.results(op).first()?;
        module.constant(result).filter(|_| is_weight(module.ty(result))).cloned()
    };
    module
        .attributes(op)
        .value("_value")
        .or_else(constant)
        .or_else(|| module.attributes(op).value("compressed_data"))
}

/// Groups `ops` by name.
pub(crate) fn unsupported(
    module: &Module,
    ops: impl IntoIterator<Item = Op>,
) -> Vec<UnsupportedOp> {
    let mut by_name: BTreeMap<String, UnsupportedOp> = BTreeMap::new();
    for op in ops {
        let name = tenfold_hlo::describe_op(module, op);
        let first = || UnsupportedOp {
            name: name.clone(),
            count: 0,
            location: module.location(op).to_string(),
        };
        by_name.entry(name.clone()).or_insert_with(first).count += 1;
    }
    by_name.into_values().collect()
}

/// One error that lists all of `ops`, if there are any.
pub(crate) fn expect_supported(ops: &[UnsupportedOp]) -> Result<()> {
    let names: Vec<&str> = ops.iter().map(|op| op.name.as_str()).collect();
    let mut error = match names[..] {
        [] => return Ok(()),
        [name] => error!("the op {name} is not supported"),
        _ => error!("{} ops are not supported: {}", names.len(), names.join(", ")),
    };
    for UnsupportedOp { name, count, location } in ops {
        let more = if *count > 1 { format!(", and {} more", count - 1) } else { String::new() };
        error = error.note(format!("{name} is at {location}{more}"));
        if let Some(reason) = tenfold_tf::ops::refusal(name) {
            error = error.note(format!("  {reason}"));
        }
    }
    error = error.help("an op library can define an op in terms of others: see --op-library");
    let mut explained = Vec::new();
    for name in &names {
        if let Some(family) =
            ExcludedFamily::of(name).filter(|family| !explained.contains(&family.name))
        {
            error =
                error.help(format!("{name} is one of the {} ops: {}", family.name, family.reason));
            explained.push(family.name);
        }
    }
    if let Some(name) = names.iter().find(|name| tenfold_tf::passes::writes_variable(name)) {
        error = error.help(format!(
            "{name} changes a variable; if the model need not train, export it for inference"
        ));
    }
    Err(error)
}
