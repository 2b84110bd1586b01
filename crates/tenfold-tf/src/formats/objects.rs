//! Gives signatures to a SavedModel that was saved without any: one for each function of its
//! root object. The main graph gets the nodes that TensorFlow would have written for them.

use std::collections::BTreeMap;

use bytes::Bytes;
use tenfold_ir::{Result, ensure, error};

use super::checkpoint::Checkpoint;
use super::composite;
use super::graph_file::GraphFile;
use super::proto::{
    self, Asset, AttrKind, AttrList, CheckpointObjects, FunctionReference, NodeDef, ObjectGraph,
    SignatureDef, Structure, TensorInfo, TensorSpec,
};
use super::restore::Restored;

const OBJECTS_KEY: &[u8] = b"_CHECKPOINTABLE_OBJECT_GRAPH";

/// The signatures by name. A function that was traced several times has one for each trace.
/// Functions that take extension types are left out.
pub fn signatures(
    file: &mut GraphFile,
    object_graph: &Bytes,
    assets: &[Asset],
    checkpoint: Option<&Checkpoint>,
    restored: &Restored,
) -> Result<BTreeMap<String, SignatureDef>> {
    let graph: ObjectGraph = proto::decode(object_graph, "an object graph")?;
    let saved = checkpoint
        .filter(|_| !graph.objects.is_empty())
        .map(saved_objects)
        .transpose()?
        .unwrap_or_default();
    let handles = add_handles(file, &graph);
    let node_of = |object: u32| -> Option<String> {
        if let Some(asset) = &graph.objects.get(object as usize)?.asset {
            return Some(assets.get(asset.index as usize)?.info.tensor.clone());
        } else if let Some(handle) = handles.get(&(object as usize)) {
            return Some(handle.clone());
        }
        let constant = graph.objects.get(object as usize)?.constant.as_ref();
        constant.map(|constant| constant.node.clone()).or_else(|| {
            let tensors = &saved.objects.get(object as usize)?.tensors;
            let value = tensors.iter().find(|tensor| tensor.role == "VARIABLE_VALUE")?;
            restored.node_by_key.get(&value.checkpoint_key[..]).cloned()
        })
    };
    let mut signatures = BTreeMap::new();
    for child in graph.objects.iter().take(1).flat_map(|root| &root.children) {
        let object = graph.objects.get(child.object as usize);
        let function = object
            .and_then(|object| object.function.as_ref().or(object.concrete_function.as_ref()));
        let traces = function.map_or(&[][..], |function| &function.traces);
        let mut inference = None;
        for (index, callee) in traces.iter().enumerate() {
            let name = if traces.len() == 1 {
                child.name.clone()
            } else {
                format!("{}_{index}", child.name)
            };
            let Some(trace) = graph.traces.get(callee).filter(|_| !signatures.contains_key(&name))
            else {
                continue;
            };
            let Some(captures) = trace.captures.iter().map(|&object| node_of(object)).collect()
            else {
                continue;
            };
            let call = Call {
                callee,
                inputs: tensors(&trace.inputs),
                outputs: tensors(&trace.outputs),
                captures,
            };
            if let Ok(signature) = call.add_to(file, &name) {
                if !is_for_training(&trace.inputs) {
                    inference.get_or_insert_with(|| signature.clone());
                }
                signatures.insert(name, signature);
            }
        }
        if let Some(inference) = inference.filter(|_| child.name == "__call__") {
            signatures.entry(child.name.clone()).or_insert(inference);
        }
    }
    Ok(signatures)
}

/// Whether a trace has the argument `True`, which by TensorFlow Hub's convention is `training`.
fn is_for_training(arguments: &Structure) -> bool {
    let groups = arguments.tuple.iter().flat_map(|tuple| &tuple.items);
    groups.into_iter().any(|group| {
        let listed = group.tuple.iter().chain(&group.list).flat_map(|sequence| &sequence.items);
        let named = group.dictionary.iter().flat_map(|dictionary| dictionary.fields.values());
        listed.chain(named).any(|argument| argument.flag)
    })
}

/// Adds a call of the function that makes each resource, such as a table, and gives these nodes by
/// their objects' numbers. A table's shared name makes it the one that the model fills.
fn add_handles(file: &mut GraphFile, graph: &ObjectGraph) -> BTreeMap<usize, String> {
    const RESOURCE: i32 = 20;
    let mut handles = BTreeMap::new();
    for (number, object) in graph.objects.iter().enumerate() {
        let creator = object.children.iter().find(|child| child.name == "_create_resource");
        let creator = creator.and_then(|child| graph.objects.get(child.object as usize));
        let function = creator
            .and_then(|object| object.function.as_ref().or(object.concrete_function.as_ref()));
        let Some(callee) = function.and_then(|function| function.traces.first()) else { continue };
        if graph.traces.get(callee).is_some_and(|trace| trace.captures.is_empty()) {
            let name = format!("resource {number}");
            file.nodes.push(call_node(&name, callee, Vec::new(), vec![RESOURCE]));
            handles.insert(number, name);
        }
    }
    handles
}

fn call_node(name: &str, callee: &str, operands: Vec<String>, types: Vec<i32>) -> NodeDef {
    NodeDef::new(name, "StatefulPartitionedCall", operands)
        .with("f", AttrKind::Function(FunctionReference { name: callee.into() }))
        .with("Tout", AttrKind::List(AttrList { types, ..AttrList::default() }.into()))
}

pub fn saved_objects(checkpoint: &Checkpoint) -> Result<CheckpointObjects> {
    let tensor = checkpoint.tensor(OBJECTS_KEY, "")?;
    let bytes = tensor.as_strings()?.first().cloned().unwrap_or_default();
    proto::decode(&bytes.into(), "the checkpoint's object graph")
}

/// A dense, sparse or ragged tensor in a nest.
struct Leaf<'a> {
    /// That of the innermost dictionary that holds it.
    key: Option<&'a str>,
    name: &'a str,
    /// The tensors that make it up, each named by what follows its name.
    parts: Vec<TensorSpec>,
}

/// The tensors of a nest, in the order of a function's arguments or results.
fn tensors(nest: &Structure) -> Vec<Leaf<'_>> {
    let (mut leaves, mut pending) = (Vec::new(), vec![(None, nest)]);
    while let Some((key, nest)) = pending.pop() {
        if let Some(spec) = &nest.tensor {
            let parts = vec![TensorSpec { name: String::new(), ..spec.clone() }];
            leaves.push(Leaf { key, name: &spec.name, parts });
        } else if let Some(mut parts) = nest.composite.as_deref().and_then(composite::components) {
            parts.iter_mut().for_each(|part| part.name.insert(0, '/'));
            leaves.push(Leaf { key, name: "", parts });
        }
        let items = nest.list.iter().chain(&nest.tuple).flat_map(|sequence| &sequence.items);
        pending.extend(items.rev().map(|item| (None, item)));
        let entries = nest.dictionary.iter().flat_map(|dictionary| &dictionary.fields);
        let fields = nest.named_tuple.iter().flat_map(|tuple| &tuple.fields);
        let named = entries.chain(fields.map(|field| (&field.name, &field.value)));
        pending.extend(named.rev().map(|(name, value)| (Some(name.as_str()), value)));
    }
    leaves
}

struct Call<'a> {
    callee: &'a str,
    inputs: Vec<Leaf<'a>>,
    outputs: Vec<Leaf<'a>>,
    captures: Vec<String>,
}

impl Call<'_> {
    fn add_to(self, file: &mut GraphFile, name: &str) -> Result<SignatureDef> {
        let declared = file.function(self.callee)?.signature;
        let count = |leaves: &[Leaf]| leaves.iter().map(|leaf| leaf.parts.len()).sum::<usize>();
        let counts = (count(&self.inputs) + self.captures.len(), count(&self.outputs));
        ensure!(counts == (declared.inputs.len(), declared.outputs.len()), "has extension types");
        // No name of TensorFlow's has a space.
        let call = format!("call {name}");
        let info =
            |tensor, spec: &TensorSpec| TensorInfo::dense(tensor, spec.dtype, spec.shape.clone());
        let (mut signature, mut nodes) = (SignatureDef::default(), Vec::new());
        for leaf in &self.inputs {
            let is_free = |name: &&str| {
                let first = format!("{name}{}", leaf.parts[0].name);
                !name.is_empty() && !signature.inputs.contains_key(&first)
            };
            let mut names =
                leaf.key.into_iter().chain([leaf.name, &declared.inputs[nodes.len()].name]);
            let input = names.find(is_free).ok_or_else(|| error!("has two inputs of one name"))?;
            for part in &leaf.parts {
                let placeholder = format!("{call} input {}", nodes.len());
                nodes.push(NodeDef::new(&placeholder, "Placeholder", []));
                signature.inputs.insert(format!("{input}{}", part.name), info(placeholder, part));
            }
        }
        let mut results = (0..).map(|index| format!("{call}:{index}"));
        for (index, leaf) in self.outputs.iter().enumerate() {
            let first = |key: &str| format!("{key}{}", leaf.parts[0].name);
            let key = leaf.key.filter(|key| !signature.outputs.contains_key(&first(key)));
            let output = key.map_or_else(|| format!("output_{index}"), String::from);
            for (part, result) in leaf.parts.iter().zip(&mut results) {
                signature.outputs.insert(format!("{output}{}", part.name), info(result, part));
            }
        }
        let operands: Vec<String> =
            nodes.iter().map(|node| node.name.clone()).chain(self.captures).collect();
        let types = declared.outputs.iter().map(|output| output.dtype).collect();
        let call = call_node(&call, self.callee, operands, types);
        file.nodes.extend(nodes.into_iter().chain([call]));
        Ok(signature)
    }
}
