//! Finds a SavedModel's custom gradients, and puts what [`crate::gradient`] needs of each on its node.

use tenfold_ir::Result;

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
    let captures = trace.captures.iter().map(|&object| captured(objects, owner, object));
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
fn captured(objects: &ObjectGraph, owner: &FunctionDef, object: u32) -> Option<String> {
    let (name, arguments) = (&owner.signature.name, &owner.signature.inputs);
    let tensor = objects.objects.get(object as usize)?.captured.as_ref();
    if let Some(tensor) = tensor.filter(|tensor| tensor.function == *name) {
        let (node, index) = tensor.name.rsplit_once(':')?;
        let is_argument = arguments.iter().any(|argument| argument.name == node);
        // With no name of a result, the index counts all of them.
        return Some(if is_argument { node.into() } else { format!("{node}::{index}") });
    }
    let own = &objects.traces.get(name)?.captures;
    let from_end = own.len() - own.iter().position(|&other| other == object)?;
    Some(arguments.get(arguments.len().checked_sub(from_end)?)?.name.clone())
}
