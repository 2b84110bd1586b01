//! Imports a graph as a `tf_executor.graph`, which keeps its control edges, branches and frames.
//!
//! Ops are first built side by side, so that each sees the constants among its operands, and then
//! put into islands.

use rustc_hash::FxHashMap;
use tenfold_ir::{
    Attribute, Context, DType, Declared, Fallback, Name, NewOp, Op, OpDef, Position, Result, Shape,
    Type, TypeKind, Types, Value, Values, bail, ensure, error,
};

use super::graph::{Edge, Graph};
use super::import::{Importer, Scope};
use super::node::{self, Results};
use super::proto::NodeDef;
use super::{attribute, signatures};
use crate::executor::ops::{
    self as executor, ControlTrigger, Enter, Exit, Fetch, LoopCond, Merge, Sink, Source, Switch,
    SwitchN,
};
use crate::executor::{control_of, control_type, island_around, token_type};
use crate::term::ORIGIN;
use crate::{gradient, ops};

/// Far more than any graph has.
const MOST_BRANCHES: usize = 1 << 16;

/// The `tf_executor` op for a node that directs the flow of values.
fn control_flow_op(op: &str) -> Option<&'static OpDef> {
    Some(match op.strip_prefix("Ref").unwrap_or(op) {
        "Switch" => Switch::def(),
        "_SwitchN" => SwitchN::def(),
        "Merge" => Merge::def(),
        "Enter" => Enter::def(),
        "Exit" => Exit::def(),
        "NextIteration" => Sink::def(),
        "LoopCond" => LoopCond::def(),
        "ControlTrigger" => ControlTrigger::def(),
        _ => return None,
    })
}

/// Whether `node` has no meaning outside a graph.
pub fn needs_graph(node: &NodeDef) -> bool {
    let writes_reference =
        || node::definition(&node.op).and_then(|def| ops::resource_twin(def.name));
    control_flow_op(&node.op).is_some()
        || ["RefIdentity", "TemporaryVariable"].contains(&node.op.as_str())
        || writes_reference().is_some()
}

/// Whether `node` is one of those that TensorFlow adds to a branch or loop in case it is needed.
pub fn is_plumbing(graph: &Graph, node: usize) -> bool {
    let NodeDef { name, op, .. } = &graph.nodes[node];
    let input = graph.operands(node).next().and_then(|edge| edge.ok()?.node());
    let follows_switch = input.is_some_and(|input| graph.nodes[input].op.ends_with("Switch"));
    match op.as_str() {
        "Identity" => follows_switch || name.ends_with("/pred_id"),
        "Merge" | "Exit" | "RefMerge" | "RefExit" => false,
        _ => control_flow_op(op).is_some(),
    }
}

impl Importer<'_> {
    /// Builds the graph of the nodes in `order`, and gives its results. It also runs `effects`.
    pub fn graph(
        &mut self,
        scope: &mut Scope,
        order: &[usize],
        effects: &[usize],
    ) -> Result<Values> {
        let graph = scope.graph;
        let (region, block) = self.b.module_mut().create_body(&[]);
        let outside = self.b.move_to(Position::End(block));
        let mut sources = FxHashMap::default();
        for &node in order.iter().filter(|&&node| graph.nodes[node].op.ends_with("NextIteration")) {
            self.b.set_location(graph.location_of(node));
            let ty = self.back_edge_type(&graph.nodes[node]).at(&self.b.location())?;
            let source = NewOp::new::<Source>(&[]).result(ty).result(token_type().clone());
            sources.insert(node, self.b.insert(source.result(control_type().clone()))?);
        }
        let mut made = Vec::with_capacity(order.len());
        for &node in order {
            if !scope.is_fed_placeholder(node) {
                self.b.set_location(graph.location_of(node));
                let (op, results) =
                    self.graph_node(scope, node, &sources).at(&self.b.location())?;
                scope.results[node] = results;
                made.push((node, op));
            }
        }
        self.b.set_location(graph.location());
        let fetched: Result<Values> =
            scope.returned.iter().map(|&edge| scope.value(edge)).collect();
        let fetch = self.b.insert(NewOp::new::<Fetch>(&fetched.at(&graph.location())?))?;
        let types: Types = self.b.module().types(self.b.module().operands(fetch));
        self.link(graph, &made, fetch, effects)?;
        self.b.move_to(outside);
        let op = self.b.insert(NewOp {
            declared: types,
            ..NewOp::new::<executor::Graph>(&[]).region(region)
        })?;
        Ok(self.b.module().results(op).into())
    }

    /// Puts ops into islands, and adds the control edges.
    fn link(
        &self,
        graph: &Graph,
        made: &[(usize, Op)],
        fetch: Op,
        effects: &[usize],
    ) -> Result<()> {
        let mut module = self.b.module_mut();
        let mut tokens: Vec<Option<Value>> = vec![None; graph.nodes.len()];
        for &(node, op) in made {
            let mut controls = Values::new();
            for source in graph.controls(node) {
                let source = source?;
                if graph.nodes[source].op.ends_with("NextIteration") {
                    let error = error!(
                        "a control edge cannot come from the NextIteration '{}'",
                        graph.nodes[source].name
                    );
                    return Err(error.at(&graph.location_of(node)));
                }
                controls.extend(tokens[source]);
            }
            let op = if control_flow_op(&graph.nodes[node].op).is_some() {
                let operands: Values =
                    module.operands(op).iter().copied().chain(controls).collect();
                module.set_operands(op, &operands);
                op
            } else {
                island_around(&mut module, op, &controls, Position::Before(op))
            };
            tokens[node] = (!module.is::<Sink>(op)).then(|| control_of(&module, op));
        }
        let mut operands = Values::from(module.operands(fetch));
        operands.extend(effects.iter().filter_map(|&node| tokens[node].take()));
        module.set_operands(fetch, &operands);
        Ok(())
    }

    fn graph_node<'a>(
        &mut self,
        scope: &Scope<'_, 'a>,
        index: usize,
        sources: &FxHashMap<usize, Op>,
    ) -> Result<(Op, Results<'a>)> {
        let node = &scope.graph.nodes[index];
        let def = control_flow_op(&node.op);
        let mut operands = Values::new();
        for edge in scope.graph.operands(index) {
            let edge: Edge = edge?;
            operands.push(match edge.node().and_then(|node| sources.get(&node)) {
                Some(&source) if def == Some(Merge::def()) => self.b.module().results(source)[0],
                Some(_) => bail!("only a Merge can take the output of a NextIteration"),
                None => scope.value(edge)?,
            });
        }
        let results = match (def, node.op.as_str()) {
            (Some(def), _) => {
                self.control_flow(node, def, operands, sources.get(&index).copied())?
            }
            (None, "NoOp") => self.plain(NewOp::new::<ops::NoOp>(&operands))?,
            (None, "Variable" | "VariableV2") => self.reference_variable(node)?,
            (None, "RefIdentity") if operands.len() == 1 => {
                self.plain(NewOp::new::<ops::Identity>(&operands).result(self.b.ty(operands[0])))?
            }
            (None, name)
                if self.file.keeps_graphs
                    && node::definition(name).is_none()
                    && !self.file.library.defines(name)
                    && signatures::find(name).is_some() =>
            {
                self.by_signature(node, &operands)?
            }
            (None, _) => self.node(scope, index)?,
        };
        let mut module = self.b.module_mut();
        let Position::End(block) = self.b.position() else { bail!("the importer lost its place") };
        let op = module.last_op(block).ok_or_else(|| error!("tf.{} made no op", node.op))?;
        if self.file.keeps_graphs && !node.device.is_empty() {
            module.attributes_mut(op).set("device", Name::new(&node.device));
        }
        // The shapes are in the types, and the other two names are Tenfold's own.
        let is_kept = |name: &str| {
            name.starts_with('_') && !["_output_shapes", "_value", ORIGIN].contains(&name)
        };
        for entry in node.attributes.iter().filter(|it| self.file.keeps_graphs && is_kept(&it.name))
        {
            let value = attribute::read(entry, &self.file.bytes).ok();
            module
                .attributes_mut(op)
                .set(Name::new(&entry.name), value.filter(|it| !names_function(it)));
        }
        let gradient = attribute::find(node, gradient::FUNCTION, &self.file.bytes).ok().flatten();
        let gradient = gradient.filter(|_| self.file.gradient_objects.is_some());
        module.attributes_mut(op).set(gradient::FUNCTION, gradient.clone());
        if ["tf.If", "tf.While", "tf.Case"].contains(&module.name(op)) {
            module.attributes_mut(op).set("is_stateless", false);
        }
        // TensorFlow's verifier wants these written out, although a SavedModel strips them.
        let calls = module.def(op).filter(|def| def.callee.is_some());
        for def in calls.into_iter().flat_map(|def| def.attributes) {
            if let (None, Fallback::Default(default)) =
                (module.attributes(op).get(def.name), def.fallback)
            {
                module.attributes_mut(op).set(def.name, default());
            }
        }
        drop(module);
        gradient.map_or(Ok(()), |function| self.require_functions(&function))?;
        Ok((op, results))
    }

    fn plain<'a>(&self, op: NewOp) -> Result<Results<'a>> {
        Ok(Results::Typed(op.def, self.b.build(op)?))
    }

    fn back_edge_type(&self, node: &NodeDef) -> Result<Type> {
        Ok(Type::unranked(attribute::require::<Type>(node, "T", &self.file.bytes)?))
    }

    fn reference_variable<'a>(&self, node: &NodeDef) -> Result<Results<'a>> {
        let find = |name| attribute::find(node, name, &self.file.bytes);
        let saved = self.saved_value(node)?;
        let shape = saved.as_ref().map(|saved| saved.ty().shape().clone());
        let shape =
            shape.map_or_else(|| attribute::require(node, "shape", &self.file.bytes), Ok)?;
        let shared_name =
            find("shared_name")?.and_then(|name| name.to::<Name>()).filter(|name| !name.is_empty());
        let op = NewOp::new::<ops::VariableV2>(&[])
            .attribute("shape", shape)
            .attribute("dtype", find("dtype")?)
            .attribute(
                "container",
                find("container")?.and_then(|name| name.to::<Name>()).unwrap_or_default(),
            )
            .attribute("shared_name", shared_name.unwrap_or_else(|| Name::new(&node.name)))
            .attribute("_value", saved);
        self.plain(op)
    }

    fn control_flow<'a>(
        &self,
        node: &NodeDef,
        def: &'static OpDef,
        operands: Values,
        source: Option<Op>,
    ) -> Result<Results<'a>> {
        let (name, bytes) = (node.op.strip_prefix("Ref").unwrap_or(&node.op), &self.file.bytes);
        let expected = match name {
            "Switch" | "_SwitchN" => 2,
            "Merge" => operands.len().max(1),
            "ControlTrigger" => 0,
            _ => 1,
        };
        ensure!(
            operands.len() == expected,
            "{name} takes {expected} inputs, but got {}",
            operands.len()
        );
        let types: Types = self.b.module().types(&operands);
        let types =
            types.iter().map(|ty| if name == node.op { ty.dereferenced() } else { ty.clone() });
        let data = match attribute::find(node, "T", bytes)?.and_then(|ty| ty.to::<Type>()) {
            _ if operands.is_empty() => Type::unranked(DType::Bool),
            stated => {
                shared_type(name, types.take(if name == "Merge" { expected } else { 1 }), stated)?
            }
        };
        let mut op = NewOp::of(def, &operands);
        let outputs = match name {
            "Switch" => vec![("output_false", data.clone()), ("output_true", data)],
            "_SwitchN" => {
                let count: usize = attribute::require(node, "num_outs", bytes)?;
                ensure!(
                    (1..=MOST_BRANCHES).contains(&count),
                    "_SwitchN cannot have {count} outputs"
                );
                op = op.attribute("num_outs", count);
                vec![("outputs", data); count]
            }
            "Merge" => vec![("output", data), ("value_index", Type::ranked(&[], DType::I32))],
            "Enter" => {
                op = op.attribute(
                    "frame_name",
                    attribute::require::<Name>(node, "frame_name", bytes)?,
                );
                for name in ["is_constant", "parallel_iterations"] {
                    op = op.attribute(name, attribute::find(node, name, bytes)?);
                }
                vec![("output", data)]
            }
            "LoopCond" => vec![("output", data.with_shape(Shape::SCALAR))],
            "Exit" => vec![("output", data)],
            _ => vec![],
        };
        op.declared = outputs.iter().map(|(_, ty)| ty.clone()).collect();
        match source {
            Some(source) => op.operands.insert(0, self.b.module().results(source)[1]),
            None => op.declared.push(control_type().clone()),
        }
        let op = self.b.insert(op)?;
        let mut module = self.b.module_mut();
        if let Some(source) = source {
            // The merge has taken the source's type as unknown, which holds for this one too.
            let (output, ty) = (module.results(source)[0], module.ty(operands[0]).clone());
            module.set_type(output, ty);
        }
        if operands.iter().all(|&operand| !node::is_untyped(module.ty(operand))) {
            tenfold_ir::verify_op(&module, op)?;
        }
        let results = Values::from(&module.results(op)[..outputs.len()]);
        Ok(match name {
            "_SwitchN" => Results::Typed(ops::IdentityN::def(), results),
            _ => Results::Named(
                outputs.into_iter().map(|(name, _)| name.into()).zip(results).collect(),
            ),
        })
    }

    /// Makes an op that the dialect lacks, with the result types that its attributes imply.
    fn by_signature<'a>(&mut self, node: &NodeDef, operands: &[Value]) -> Result<Results<'a>> {
        let attributes = self.public_attributes(node)?;
        let signature =
            signatures::find(&node.op).ok_or_else(|| error!("tf.{} is unknown", node.op))?;
        let (mut places, mut types) = (Vec::new(), Vec::new());
        for (port, typing) in signature.outputs() {
            let elements = signature
                .elements(typing, &attributes)
                .map_err(|error| error.about(format_args!("tf.{}", node.op)))?;
            places.extend((0..elements.len()).map(|index| (Name::new_static(port), index)));
            types.extend(elements.into_iter().map(Type::unranked));
        }
        let mut module = self.b.module_mut();
        let name = tenfold_ir::OpName::unknown(format!("tf.{}", node.op));
        let op = module.create_op(name, operands, &types, attributes, &[], self.b.location());
        module.insert(op, self.b.position());
        Ok(Results::Placed(places.into_iter().zip(module.results(op).iter().copied()).collect()))
    }
}

/// The type that holds for each of `types`, whose elements the node states.
fn shared_type(op: &str, types: impl Iterator<Item = Type>, stated: Option<Type>) -> Result<Type> {
    let mut shared: Option<Type> = None;
    for ty in types {
        let ty = match &stated {
            Some(element) if node::is_untyped(&ty) => return Ok(Type::unranked(element.clone())),
            // The handles of old arrays and stacks are strings in the file.
            Some(element)
                if element.dtype() == Some(DType::String)
                    && matches!(ty.element().kind(), TypeKind::Resource(_)) =>
            {
                ty
            }
            Some(element) if !element.is_compatible(ty.dereferenced().element()) => {
                bail!("{op} takes tensors of {element}, but got {ty}")
            }
            _ => ty,
        };
        shared = Some(match shared {
            Some(other) if other.element() == ty.element() => {
                ty.with_shape(ty.shape().join(other.shape()))
            }
            Some(other) => {
                Type::unranked(stated.clone().unwrap_or_else(|| other.element().clone()))
            }
            None => ty,
        });
    }
    shared.ok_or_else(|| error!("{op} needs an input"))
}

fn names_function(value: &Attribute) -> bool {
    match value {
        Attribute::Array(items) => items.iter().any(names_function),
        _ => matches!(value, Attribute::Symbol(_)),
    }
}
