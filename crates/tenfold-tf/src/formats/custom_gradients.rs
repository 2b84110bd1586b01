//! Finds a SavedModel's custom gradients, and puts what [`crate::gradient`] needs of each on its node.

use std::collections::BTreeSet;

use tenfold_ir::{Result, Symbol};

use super::attribute;
use super::graph_file::GraphFile;
use super::proto::{
    self, AttrKind, AttrList, FunctionDef, FunctionReference, NodeDef, ObjectGraph, Structure,
};
use crate::gradient::{CAPTURES, FUNCTION, TARGETS};

/// Has the functions of `file` imported with their custom gradients.
pub fn keep(file: &mut GraphFile) -> Result<()> {
    let objects = (!file.gradients.is_empty()).then_some(&file.object_graph);
    let objects = objects.map(|bytes| proto::decode(bytes, "an object graph")).transpose()?;
    file.gradient_objects = Some(objects.unwrap_or_default());
    Ok(())
}

/// A gradient that captures what `function` does not have is left out.
pub fn attach(file: &GraphFile, objects: &ObjectGraph, function: &mut FunctionDef) {
    for index in 0..function.nodes.len() {
        if let Some(node) = with_gradient(file, objects, function, &function.nodes[index]) {
            function.nodes[index] = node;
        }
    }
}

fn with_gradient(
    file: &GraphFile,
    objects: &ObjectGraph,
    owner: &FunctionDef,
    node: &NodeDef,
) -> Option<NodeDef> {
    let node = Some(node).filter(|node| node.op == "IdentityN")?;
    let name = attribute::find(node, "_gradient_op_type", &file.bytes).ok()??;
    let gradient = file.gradients.iter().find(|it| Some(it.name.as_str()) == name.as_str())?;
    let trace = objects.traces.get(&gradient.function)?;
    let captures = trace.captures.iter().map(|&object| captured(file, objects, owner, object));
    let captures: Vec<String> = captures.collect::<Option<_>>()?;
    let given = trace.outputs.list.as_ref().or(trace.outputs.tuple.as_ref())?;
    let is_tensor = |item: &Structure| item.tensor.is_some();
    let targets = (0..).zip(&given.items).filter(|(_, item)| is_tensor(item)).map(|(at, _)| at);
    let targets = AttrList { ints: targets.collect(), ..AttrList::default() };

    let mut node = node.clone();
    let (count, end) = (captures.len(), node.inputs.partition_point(|it| !it.starts_with('^')));
    node.inputs.splice(end..end, captures);
    node.attributes.retain(|entry| !["T", "_gradient_op_type"].contains(&entry.name.as_str()));
    let function = FunctionReference { name: gradient.function.clone() };
    let node = node.with(FUNCTION, AttrKind::Function(function));
    Some(
        node.with(CAPTURES, AttrKind::Int(count as i64))
            .with(TARGETS, AttrKind::List(targets.into())),
    )
}

/// The name that `owner` has for an object: one of its own tensors, or one that it captures too.
fn captured(
    file: &GraphFile,
    objects: &ObjectGraph,
    owner: &FunctionDef,
    object: u32,
) -> Option<String> {
    let (name, arguments) = (&owner.signature.name, &owner.signature.inputs);
    let tensor = objects.objects.get(object as usize)?.captured.as_ref();
    if let Some(tensor) = tensor.filter(|tensor| tensor.function == *name) {
        let (node, index) = tensor.name.rsplit_once(':')?;
        let is_argument = arguments.iter().any(|argument| argument.name == node);
        // With no name of a result, the index counts all of them.
        return Some(if is_argument { node.into() } else { format!("{node}::{index}") });
    }
    // Only a function that the model exposes tells what it captures. It passes that on to others.
    let mut pending = Vec::new();
    for (function, trace) in &objects.traces {
        let place = trace.captures.iter().rev().position(|&other| other == object);
        pending.extend(place.map(|place| (function.clone(), Place::FromEnd(place))));
    }
    let mut seen = BTreeSet::new();
    while let Some((function, place)) = pending.pop() {
        let is_new = seen.insert((function.clone(), place));
        let Some(def) = is_new.then(|| file.function(&function).ok()).flatten() else { continue };
        let mut inputs = def.signature.inputs.iter();
        let argument = match place {
            Place::FromStart(place) => inputs.nth(place),
            Place::FromEnd(place) => inputs.nth_back(place),
        };
        match argument {
            Some(argument) if function == *name => return Some(argument.name.clone()),
            Some(argument) => pending.extend(receivers(file, &def, &argument.name)),
            None => {}
        }
    }
    None
}

/// Which argument of a function something is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    FromStart(usize),
    FromEnd(usize),
}

/// The calls, loop bodies and branches that `function` passes one of its arguments to.
fn receivers(file: &GraphFile, function: &FunctionDef, argument: &str) -> Vec<(String, Place)> {
    const CALLEES: [(&str, usize); 4] =
        [("f", 0), ("body", 0), ("then_branch", 1), ("else_branch", 1)];
    let mut found = Vec::new();
    for node in &function.nodes {
        let Some(place) = node.inputs.iter().position(|input| input == argument) else { continue };
        for (name, skipped) in CALLEES {
            let callee = attribute::require::<Symbol>(node, name, &file.bytes).ok();
            let passed = callee.zip(place.checked_sub(skipped));
            found.extend(passed.map(|(callee, at)| (callee.0.to_string(), Place::FromStart(at))));
        }
    }
    found
}
