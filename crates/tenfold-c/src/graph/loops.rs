//! Builds a `While` node from a graph for its condition and one for its body.

use tenfold_ir::{Shape, ensure};
use tenfold_tf::formats::Endpoint;
use tenfold_tf::formats::proto::{AttrKind, FunctionReference, NodeDef};

use super::{Description, Function, Given, Graph, Outline};
use crate::api::tensors::TF_BOOL;
use crate::failure::Result;
use crate::registry;

/// A loop's condition or body.
pub struct LoopPart {
    function: Function,
    /// The functions that it may call.
    library: Vec<Function>,
}

impl Graph {
    /// Makes the first nodes of an empty graph stand for a loop's variables.
    pub fn add_loop_variables(&mut self, stem: &str, types: &[i32]) -> Result<Vec<Endpoint>> {
        let variable = |(index, &dtype): (usize, &i32)| {
            let def = NodeDef::new(&format!("{stem}_input{index}"), "Placeholder", []);
            let def = def.with("dtype", AttrKind::Type(dtype));
            Ok(Endpoint {
                node: self.add(Description { def, ..Description::default() })?,
                index: 0,
            })
        };
        types.iter().enumerate().map(variable).collect()
    }

    pub fn condition_function(&mut self, count: usize, output: Endpoint) -> Result<LoopPart> {
        let (dtype, shape) = (self.output(output).dtype, self.shape(output));
        ensure!(
            dtype == TF_BOOL && shape.is_compatible(&Shape::SCALAR),
            "'cond_output' must be a bool scalar, but is {} {shape}",
            registry::type_name(dtype)
        );
        self.to_loop_part("while_cond", count, &[output])
    }

    pub fn body_function(&self, outputs: &[Endpoint]) -> Result<LoopPart> {
        for (node, &output) in outputs.iter().enumerate() {
            let [expected, found] =
                [Endpoint { node, index: 0 }, output].map(|at| self.output(at).dtype);
            ensure!(
                expected == found,
                "'body_outputs[{node}]' must be {}, but is {}",
                registry::type_name(expected),
                registry::type_name(found)
            );
        }
        self.to_loop_part("while_body", outputs.len(), outputs)
    }

    /// The function of `count` variables that gives `outputs`, with only the nodes that they need.
    fn to_loop_part(&self, name: &str, count: usize, outputs: &[Endpoint]) -> Result<LoopPart> {
        let mut body = self.needed_by(outputs.iter().map(|at| at.node), |_| false);
        body.retain(|&node| node >= count);
        let function = self.to_function(Outline {
            name: name.into(),
            is_hashed: true,
            body: Some(body),
            inputs: (0..count).map(|node| Endpoint { node, index: 0 }).collect(),
            outputs: outputs.iter().map(|&at| (at, None)).collect(),
            ..Outline::default()
        })?;
        Ok(LoopPart { function, library: self.functions().collect() })
    }

    /// Adds the loop, and gives the last values of its variables.
    pub fn add_loop(
        &mut self,
        name: &str,
        inputs: Vec<Endpoint>,
        [condition, body]: [LoopPart; 2],
    ) -> Result<Vec<Endpoint>> {
        let taken = self.taken_names();
        let mut def = NodeDef::new(&super::fresh(name, |it| taken.contains(it)), "While", []);
        for (attribute, LoopPart { function, library }) in [("cond", condition), ("body", body)] {
            library.iter().chain([&function]).try_for_each(|each| self.add_function(each))?;
            def =
                def.with(attribute, AttrKind::Function(FunctionReference { name: function.name }));
        }
        let node =
            self.add(Description { def, inputs: vec![Given::List(inputs)], controls: vec![] })?;
        Ok(self.outputs(node).collect())
    }
}
