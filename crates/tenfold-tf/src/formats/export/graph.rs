//! Writes the nodes of a signature, and the functions that it calls.

use std::collections::{BTreeMap, VecDeque};

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attribute, Attributes, Context, Elements, Fallback, List, LocationKind, Module, Name, Op,
    Result, SymbolTable, Type, Value, bail, ensure, error,
};

use super::attributes::{attribute_kind, element_kind, element_number, shape_proto};
use super::names::Names;
use crate::executor::ops::{Graph, Island, Sink, Source};
use crate::executor::passes::{break_up_islands, to_executor};
use crate::executor::{control_of, split_controls, wrapped_op};
use crate::formats::proto::{
    Argument, AttrKind, AttrList, FunctionDef, FunctionLibrary, GraphDef, NodeDef, StringEntry,
    Versions,
};
use crate::formats::signatures::{self, OPERAND_SEGMENTS, RESULT_SEGMENTS, Signature};
use crate::formats::{Imported, Port};
use crate::ops::VarHandleOp;
use crate::term::ORIGIN;

/// The version of the graph format in TensorFlow 2.0. The meaning of no op has changed since.
const PRODUCER: i32 = 119;

/// A GraphDef in the making.
#[derive(Default)]
pub struct Writer {
    pub nodes: Vec<NodeDef>,
    pub names: Names,
    /// The saved value of each variable, by the name of its node.
    pub variables: BTreeMap<String, Elements>,
    /// The node of each variable, by its container and shared name.
    handles: FxHashMap<(Name, Name), String>,
    functions: Vec<FunctionDef>,
    function_names: Names,
}

/// A signature's inputs or outputs, each with the name of its tensor.
pub type Tensors = Vec<(Port, String)>;

impl Writer {
    /// A writer that gives none of its functions one of these names.
    pub fn beside<'a>(functions: impl Iterator<Item = &'a str>) -> Writer {
        let mut writer = Writer::default();
        functions.for_each(|name| drop(writer.function_names.fresh(name)));
        writer
    }

    pub fn finish(self) -> GraphDef {
        let functions = self.functions.iter().map(|function| function.encode_to_vec().into());
        let library = (!self.functions.is_empty())
            .then(|| FunctionLibrary { functions: functions.collect(), gradients: Vec::new() });
        GraphDef { nodes: self.nodes, library, versions: Some(Versions { producer: PRODUCER }) }
    }

    /// Adds a signature whose nodes' names begin with `prefix`, and gives its inputs and outputs.
    pub fn signature(&mut self, prefix: &str, signature: Imported) -> Result<[Tensors; 2]> {
        Ok(self.add(prefix, signature)?.0)
    }

    /// Adds a function that has only effects, and gives the node that runs it, and its inputs.
    pub fn initializer(&mut self, initializer: Imported) -> Result<(String, Tensors)> {
        let ([inputs, _], awaited) = self.add("initializer/", initializer)?;
        let name = self.names.fresh("initializer/all");
        self.nodes.push(NodeDef::new(&name, "NoOp", awaited.iter().map(|node| format!("^{node}"))));
        Ok((name, inputs))
    }

    /// Also gives the nodes that must run.
    fn add(&mut self, prefix: &str, signature: Imported) -> Result<([Tensors; 2], Vec<String>)> {
        let Imported { mut module, function, inputs, outputs, .. } = signature;
        to_executor(&mut module);
        break_up_islands(&mut module);
        let module = &module;
        let mut name = |port: Port| {
            let node = self.names.fresh(&format!("{prefix}{}", port.name));
            (port, node)
        };
        let inputs: Tensors = inputs.into_iter().map(&mut name).collect();
        let mut outputs: Tensors = outputs.into_iter().map(&mut name).collect();
        for (port, name) in &inputs {
            self.input(port, name)?;
        }
        let symbols = SymbolTable::new(module, module.root());
        let mut export = Export {
            writer: self,
            module,
            symbols,
            renamed: FxHashMap::default(),
            pending: VecDeque::new(),
        };
        let arguments = inputs.iter().map(|(_, name)| name.clone()).collect();
        let Body { nodes, returned, awaited } = export.body(function, arguments, Some(prefix))?;
        while let Some((function, name)) = export.pending.pop_front() {
            export.function(function, name)?;
        }
        self.nodes.extend(nodes);
        for ((port, name), (tensor, ty)) in outputs.iter_mut().zip(returned) {
            let inputs = [tensor].into_iter().chain(awaited.iter().map(|node| format!("^{node}")));
            self.nodes.push(NodeDef::new(name, "Identity", inputs).with("T", element_kind(&ty)?));
            port.ty = ty;
        }
        Ok(([inputs, outputs], awaited))
    }

    fn input(&mut self, port: &Port, name: &str) -> Result<()> {
        let mut node = NodeDef::new(name, "Placeholder", []);
        if let Some(default) = &port.default {
            let value =
                AttrKind::Tensor(super::attributes::tensor_proto(&default.clone().into())?.into());
            let constant = NodeDef::new(&self.names.fresh(&format!("{name}/default")), "Const", []);
            node = NodeDef::new(name, "PlaceholderWithDefault", [constant.name.clone()]);
            self.nodes.push(constant.with("dtype", element_kind(&port.ty)?).with("value", value));
        }
        let shape = AttrKind::Shape(shape_proto(port.ty.shape()));
        self.nodes.push(node.with("dtype", element_kind(&port.ty)?).with("shape", shape));
        Ok(())
    }
}

struct Export<'a> {
    writer: &'a mut Writer,
    module: &'a Module,
    symbols: SymbolTable,
    renamed: FxHashMap<Function, String>,
    pending: VecDeque<(Function, String)>,
}

struct Body {
    nodes: Vec<NodeDef>,
    returned: Vec<(String, Type)>,
    /// The nodes that must run.
    awaited: Vec<String>,
}

impl Body {
    /// TensorFlow drops the control outputs of a loop's condition when it turns the loop into
    /// frames, so an only result waits for them.
    fn await_effects_in_result(&mut self) -> Result<()> {
        let [(tensor, ty)] = &mut self.returned[..] else { return Ok(()) };
        if self.awaited.is_empty() || ty.dtype().is_none() {
            return Ok(());
        }
        let mut name = String::from("after_effects");
        while self.nodes.iter().any(|node| node.name == name) {
            name.push('_');
        }
        let source = std::mem::replace(tensor, format!("{name}:output:0"));
        let inputs = [source].into_iter().chain(self.awaited.iter().map(|node| format!("^{node}")));
        self.nodes.push(NodeDef::new(&name, "Identity", inputs).with("T", element_kind(ty)?));
        Ok(())
    }
}

impl Export<'_> {
    fn function(&mut self, function: Function, name: String) -> Result<()> {
        let module = self.module;
        let mut def = FunctionDef::default();
        for (index, ty) in function.argument_types(module).iter().enumerate() {
            def.signature
                .inputs
                .push(Argument { name: format!("arg{index}"), dtype: element_number(ty)? });
        }
        let arguments = def.signature.inputs.iter().map(|input| input.name.clone()).collect();
        let mut body = self.body(function, arguments, None)?;
        body.await_effects_in_result()?;
        let Body { nodes, returned, awaited } = body;
        for (index, (value, ty)) in returned.into_iter().enumerate() {
            let key = format!("result{index}");
            def.signature.outputs.push(Argument { name: key.clone(), dtype: element_number(&ty)? });
            def.returns.push(StringEntry { key, value });
        }
        for (index, value) in awaited.into_iter().enumerate() {
            def.signature.control_outputs.push(format!("effect{index}"));
            def.control_returns.push(StringEntry { key: format!("effect{index}"), value });
        }
        def.signature.is_stateful = module
            .child_blocks(function.0)
            .flat_map(|block| module.ops(block))
            .any(|op| module.has_effects(op));
        (def.signature.name, def.nodes) = (name, nodes);
        self.writer.functions.push(def);
        Ok(())
    }

    /// The nodes of `function`. It is the main graph if it has a `prefix` for their names.
    fn body(
        &mut self,
        function: Function,
        arguments: Vec<String>,
        prefix: Option<&str>,
    ) -> Result<Body> {
        let module = self.module;
        let block = function.body(module);
        let graph =
            block.and_then(|block| module.ops(block).next()).filter(|&op| module.is::<Graph>(op));
        let (Some(block), Some(nodes)) =
            (block, graph.and_then(|graph| module.child_blocks(graph).next()))
        else {
            let error = error!("@{} needs a body of one block", function.name(module));
            return Err(error.at(module.location(function.0)));
        };
        let mut local = Names::default();
        arguments.iter().for_each(|argument| drop(local.fresh(argument)));
        let mut tensors: FxHashMap<Value, String> =
            module.arguments(block).iter().copied().zip(arguments).collect();
        let mut body = Body { nodes: Vec::new(), returned: Vec::new(), awaited: Vec::new() };
        // A caller's control edge waits for control outputs alone, so even a read must be among them.
        let is_plain =
            module.ops(nodes).all(|it| module.is::<Island>(it) || module.next_op(it).is_none());
        let (mut colocated, mut last_effects) = (Vec::new(), Vec::new());
        for node in module.ops(nodes) {
            let op = wrapped_op(module, node).unwrap_or(node);
            let tensor = |value: &Value| {
                tensors
                    .get(value)
                    .cloned()
                    .ok_or_else(|| error!("{} uses a value that no node gives", module.name(op)))
            };
            let (data, controls) = (split_controls(module, op).0, split_controls(module, node).1);
            let mut inputs: Vec<String> =
                data.iter().map(tensor).collect::<Result<_>>().at(module.location(op))?;
            let awaited: Vec<String> =
                controls.iter().map(tensor).collect::<Result<_>>().at(module.location(op))?;
            if module.next_op(node).is_none() {
                body.returned = inputs
                    .into_iter()
                    .zip(data.iter().map(|&value| module.ty(value).dereferenced()))
                    .collect();
                body.awaited = [awaited, last_effects].concat();
                break;
            }
            // The two halves of a back edge are one node, and the token stands for its name.
            let key = prefix.and_then(|_| variable_key(module, op));
            let known = key.as_ref().and_then(|key| self.writer.handles.get(key)).cloned();
            let name = match (module.is::<Sink>(op), &known, prefix) {
                (true, ..) => inputs.remove(0),
                (_, Some(name), _) => name.clone(),
                (.., Some(prefix)) => self.writer.names.fresh(&format!(
                    "{}{}",
                    if key.is_some() { "" } else { prefix },
                    stem(module, op)
                )),
                _ => local.fresh(stem(module, op)),
            };
            inputs.extend(awaited.into_iter().map(|node| format!("^{node}")));
            let def = self::node(module, op, &name, inputs, |callee| self.function_name(callee));
            let (def, outputs) = def.at(module.location(op))?;
            let mut results = module.results(node).iter();
            for (position, ((port, index), &result)) in
                outputs.into_iter().zip(results.by_ref()).enumerate()
            {
                tensors.insert(
                    result,
                    match (prefix, position) {
                        (None, _) => format!("{name}:{port}:{index}"),
                        (_, 0) => name.clone(),
                        _ => format!("{name}:{position}"),
                    },
                );
            }
            tensors.extend(results.map(|&token| (token, name.clone())));
            let is_open =
                || module.has_effects(op) && module.uses(control_of(module, node)).is_empty();
            last_effects.extend((prefix.is_none() && is_plain && is_open()).then(|| name.clone()));
            if let Some(saved) = module.attributes(op).value::<Elements>("_value") {
                ensure!(
                    key.is_some(),
                    "{} has a saved value that a GraphDef cannot hold: use --dialect tf",
                    module.name(op)
                );
                self.writer.variables.insert(name.clone(), saved);
            }
            self.writer.handles.extend(key.map(|key| (key, name)));
            if known.is_none() && !module.is::<Source>(op) {
                let group = module.attributes(op).value::<List<Name>>("_class");
                colocated.extend(group.map(|group| (body.nodes.len(), group)));
                body.nodes.push(def);
            }
        }
        let inputs = module.arguments(block).iter().filter(|_| prefix.is_some());
        colocate(&mut body.nodes, inputs.map(|input| &tensors[input]), colocated);
        Ok(body)
    }

    fn function_name(&mut self, name: &str) -> Result<String> {
        let function = Function::resolve(self.module, &self.symbols, name)?;
        let renamed = self.renamed.entry(function).or_insert_with(|| {
            // Functions share their names with ops, which begin with a capital.
            let renamed = self.writer.function_names.fresh(
                &format!("f_{}", name.strip_prefix("f_").unwrap_or(name))
                    .replace(['/', '.', '-'], "_"),
            );
            self.pending.push_back((function, renamed.clone()));
            renamed
        });
        Ok(renamed.clone())
    }
}

/// Gives the nodes at these positions their `_class`, which may name only nodes that are written.
fn colocate<'a>(
    nodes: &mut [NodeDef],
    inputs: impl Iterator<Item = &'a String>,
    groups: Vec<(usize, List<Name>)>,
) {
    let names = nodes.iter().filter(|_| !groups.is_empty()).map(|node| node.name.clone());
    let written: FxHashSet<String> =
        names.chain(inputs.cloned()).map(|name| format!("loc:@{name}")).collect();
    for (at, group) in groups {
        let kept = group.iter().filter(|name| written.contains(name.as_str()));
        let strings: Vec<_> = kept.map(|name| name.to_string().into()).collect();
        if !strings.is_empty() {
            let list = AttrKind::List(AttrList { strings, ..AttrList::default() }.into());
            nodes[at] = std::mem::take(&mut nodes[at]).with("_class", list);
        }
    }
}

/// The name of the node that `op` came from, or else that of the op.
fn stem(module: &Module, op: Op) -> &str {
    match module.location(op).kind() {
        Some(LocationKind::Node { node: name, .. } | LocationKind::Named { name, .. })
            if !name.is_empty() =>
        {
            name
        }
        _ => module.name(op).rsplit('.').next().unwrap_or_default(),
    }
}

/// The container and the shared name of a variable's handle.
fn variable_key(module: &Module, op: Op) -> Option<(Name, Name)> {
    let handle = module.view::<VarHandleOp>(op)?;
    let is_named = !handle.shared_name.is_empty();
    Some((handle.container, if is_named { handle.shared_name } else { stem(module, op).into() }))
}

/// What the `op` field of the node says.
fn node_kind(module: &Module, op: Op) -> String {
    let passes_reference =
        module.results(op).first().is_some_and(|&result| module.ty(result).is_reference());
    let is_stateless = module.attributes(op).value("is_stateless") == Some(true);
    match module.name(op).split_once('.').unwrap_or_default() {
        ("tf_executor", "NextIteration.Source" | "NextIteration.Sink") => "NextIteration".into(),
        ("tf_executor", name) | ("tf", name @ "Identity") if passes_reference => {
            format!("Ref{name}")
        }
        ("tf", name @ ("If" | "While" | "Case")) if is_stateless => format!("Stateless{name}"),
        ("tf" | "tf_executor", name) => name.into(),
        _ if module.is::<func::Call>(op) => "StatefulPartitionedCall".into(),
        _ => String::new(),
    }
}

/// The attributes of `op`, with those that it leaves to defaults or to its types.
fn all_attributes(module: &Module, op: Op) -> Attributes {
    let mut all = module.attributes(op).clone();
    let left_out = module.def(op).into_iter().flat_map(|def| def.attributes);
    for def in left_out.filter(|def| module.attributes(op).get(def.name).is_none()) {
        all.set(
            def.name,
            match def.fallback {
                Fallback::None => None,
                Fallback::Default(default) => default(),
                Fallback::Derived(derive) => module.with_view(op, derive).flatten(),
            },
        );
    }
    if let Some(callee) = all.remove("callee") {
        all.set("f", callee);
    }
    // Without these, TensorFlow takes a loop's shapes to be those that it starts with.
    if all.get("body").is_some()
        && all.value::<List<Attribute>>("output_shapes").is_none_or(|shapes| shapes.is_empty())
    {
        let shapes = module.results(op).iter().map(|&result| module.ty(result).shape().clone());
        all.set("output_shapes", List(shapes.collect()));
    }
    all
}

/// Sets the attributes that repeat the types of `op`, and names its outputs.
fn typed(
    module: &Module,
    op: Op,
    signature: Signature,
    attributes: &mut Attributes,
) -> Result<Vec<(&'static str, usize)>> {
    let elements = |values: &[Value]| -> Vec<Type> {
        values.iter().map(|&value| module.ty(value).dereferenced().element().clone()).collect()
    };
    let (operands, results) = (split_controls(module, op).0, module.results(op));
    let (inputs, outputs) = match module.name(op).starts_with("tf_executor.") {
        true if module.is::<Source>(op) => (&results[..1], &results[..1]),
        true if module.is::<Sink>(op) => (&operands[1..], &operands[1..]),
        true => (operands, &results[..results.len() - 1]),
        false => (operands, results),
    };
    let counts = signatures::deal(
        signature.outputs().map(|(_, typing)| typing),
        &elements(outputs),
        RESULT_SEGMENTS,
        attributes,
    )?;
    signatures::deal(signature.inputs(), &elements(inputs), OPERAND_SEGMENTS, attributes)?;
    let ports = signature.outputs().zip(counts);
    Ok(ports.flat_map(|((port, _), count)| (0..count).map(move |index| (port, index))).collect())
}

/// The node for `op`, and the name of each output with its place in that list.
pub(in crate::formats) fn node(
    module: &Module,
    op: Op,
    name: &str,
    inputs: Vec<String>,
    mut function_name: impl FnMut(&str) -> Result<String>,
) -> Result<(NodeDef, Vec<(&'static str, usize)>)> {
    let (kind, mut attributes) = (node_kind(module, op), all_attributes(module, op));
    let signature = signatures::find(&kind)
        .filter(|_| module.regions(op).is_empty() && !module.is::<Island>(op));
    let Some(signature) = signature else {
        bail!("{} is not an op of TensorFlow's graphs", module.name(op))
    };
    if let Some((_, shared_name)) = variable_key(module, op) {
        attributes.set("shared_name", shared_name);
    }
    // Otherwise TensorFlow 2's loader gives each node of one table a table of its own.
    let is_named = attributes.value::<Name>("shared_name").is_some_and(|name| !name.is_empty());
    if kind == "HashTableV2" && is_named {
        attributes.set("use_node_name_sharing", true);
    }
    let outputs = typed(module, op, signature, &mut attributes)
        .map_err(|error| error.about(module.name(op)))?;
    let mut node = NodeDef::new(name, &kind, inputs);
    node.device = attributes.value::<Name>("device").unwrap_or_default().into();
    for name in signature.attributes() {
        if let Some(value) = attributes.get(name) {
            let value = attribute_kind(value, &mut function_name);
            node = node.with(
                name,
                value.map_err(|error| {
                    error.about(format_args!("in '{name}' of {},", module.name(op)))
                })?,
            );
        }
    }
    for (name, value) in attributes.iter().filter(|(name, _)| name.starts_with('_')) {
        if !["_class", "_value", ORIGIN].contains(&name.as_str())
            && let Ok(value) = attribute_kind(value, &mut function_name)
        {
            node = node.with(name, value);
        }
    }
    Ok((node, outputs))
}
