//! The shapes of a graph's tensors, from the dialect's rules.
//!
//! A node that is built is verified at once. Imported nodes wait until a shape is asked for, and
//! what the rules reject in them is an error only if they are run.

use tenfold_ir::{Shape, Type, ensure, error};
use tenfold_tf::formats::proto::{AttrKind, NodeDef};
use tenfold_tf::formats::{Endpoint, Known, read_shape, shape_proto, unquantized_element};

use super::{Graph, Output, subject};
use crate::attributes;
use crate::failure::{Failure, Result};

/// For the old nodes that write an unknown shape as that of a scalar.
pub(super) fn forget_scalar_shape(def: &mut NodeDef) {
    let [scalar, unknown] =
        [Shape::SCALAR, Shape::UNRANKED].map(|it| AttrKind::Shape(shape_proto(&it)));
    if attributes::find(def, "shape") == Some(scalar) {
        attributes::set(def, "shape", attributes::encode(unknown));
    }
}

/// The outputs of a node, with the shapes that its attributes state.
pub(super) fn declared_outputs(def: &NodeDef, types: &[i32]) -> Result<Vec<Output>> {
    let stated = match (def.op.as_str(), attributes::find(def, "shape")) {
        (
            "Placeholder" | "PlaceholderV2" | "PlaceholderWithDefault" | "Variable" | "VariableV2",
            Some(AttrKind::Shape(shape)),
        ) => vec![shape],
        (op, _) => {
            let is_flow = matches!(op.trim_start_matches("Stateless"), "If" | "Case" | "While");
            let own = attributes::find_list(def, "output_shapes").filter(|_| is_flow);
            attributes::find_list(def, "_output_shapes").or(own).unwrap_or_default().shapes
        }
    };
    let output = |(index, &dtype): (usize, &i32)| {
        let shape = stated.get(index).map_or(Ok(Shape::UNRANKED), read_shape)?;
        let known = Known { ty: Type::tensor(shape, unquantized_element(dtype)?), value: None };
        Ok(Output { dtype, known, consumers: Vec::new() })
    };
    types.iter().enumerate().map(output).collect()
}

impl Graph {
    pub fn shape(&mut self, at: Endpoint) -> &Shape {
        self.infer_shapes();
        self.output(at).known.ty.shape()
    }

    pub fn refine_shape(&mut self, at: Endpoint, shape: &Shape) -> Result<()> {
        let old = self.shape(at).clone();
        let merged = old.merge(shape).ok_or_else(|| {
            error!("'{}' has the shape {old}, and so cannot have {shape}", self.tensor_name(at))
        })?;
        let known = &mut self.nodes[at.node].outputs[at.index].known;
        known.ty = known.ty.with_shape(merged);
        Ok(())
    }

    /// Catches up with the nodes that have been imported.
    pub fn infer_shapes(&mut self) {
        while self.inferred < self.nodes.len() {
            let _ = self.infer_next();
        }
    }

    /// Verifies the first node that has not been, and refines its outputs.
    pub(super) fn infer_next(&mut self) -> Result<()> {
        let node = self.inferred;
        self.inferred += 1;
        let found = self.infer(node).map_err(|it: Failure| it.about(subject(self.def(node))))?;
        for (output, Known { ty, value }) in self.nodes[node].outputs.iter_mut().zip(found) {
            output.known = Known { ty: ty.merge(&output.known.ty).unwrap_or(ty), value };
        }
        Ok(())
    }

    /// What is known of the first outputs of `node`.
    fn infer(&self, node: usize) -> Result<Vec<Known>> {
        let def = self.def(node);
        let input = |at: &Endpoint| {
            let source = self.nodes[..node].get(at.node)?.outputs.get(at.index)?;
            Some(source.known.clone())
        };
        let inputs: Option<Vec<Known>> = self.nodes[node].inputs.iter().map(input).collect();
        // A back edge tells nothing yet.
        let Some(inputs) = inputs else { return Ok(Vec::new()) };
        let passed_on = |ty: Type| Known { ty, value: None };
        let mut types = inputs.iter().map(|input| input.ty.clone());
        Ok(match def.op.strip_prefix("Ref").unwrap_or(&def.op) {
            "Switch" => Vec::from_iter(types.take(1).cycle().take(2).map(passed_on)),
            "Enter" | "Exit" | "NextIteration" | "LoopCond" => {
                Vec::from_iter(types.next().map(passed_on))
            }
            "Merge" => {
                let joined = types.reduce(|a, b| a.with_shape(a.shape().join(b.shape())));
                Vec::from_iter(joined.map(passed_on))
            }
            "Placeholder" | "PlaceholderV2" | "Variable" | "VariableV2" => Vec::new(),
            _ if self.depends_on_functions(node) => Vec::new(),
            op => {
                if op == "Assign"
                    && attributes::find(def, "validate_shape") == Some(AttrKind::Bool(true))
                    && let [variable, value] = [0, 1].map(|index| inputs[index].ty.shape())
                {
                    ensure!(
                        variable.is_compatible(value),
                        "cannot give the shape {value} to a variable of shape {variable}"
                    );
                }
                self.live.infer(def, &inputs)?.unwrap_or_default()
            }
        })
    }

    /// Whether `node` calls a function, or takes an attribute from the one that it will be in.
    fn depends_on_functions(&self, node: usize) -> bool {
        /// How an `AttrValue` that holds a placeholder begins.
        const PLACEHOLDER: u8 = 9 << 3 | 2;
        let mut declared = self.nodes[node].definition.iter().flat_map(|op| &op.attributes);
        declared.any(|attribute| attribute.kind.contains("func"))
            || self.def(node).attributes.iter().any(|it| it.value.first() == Some(&PLACEHOLDER))
    }
}
