//! A node that is being described. The attributes that repeat its inputs' types are filled in.

use tenfold_ir::{bail, ensure};
use tenfold_tf::formats::Endpoint;
use tenfold_tf::formats::proto::{AttrKind, AttrList, ListedPort, NodeDef};

use super::{Graph, subject};
use crate::failure::Result;
use crate::{attributes, registry};

/// What is given for one of an op's inputs.
pub enum Given {
    One(Endpoint),
    List(Vec<Endpoint>),
}

impl Given {
    fn tensors(&self) -> &[Endpoint] {
        match self {
            Given::One(tensor) => std::slice::from_ref(tensor),
            Given::List(tensors) => tensors,
        }
    }
}

#[derive(Default)]
pub struct Description {
    pub def: NodeDef,
    pub inputs: Vec<Given>,
    pub controls: Vec<usize>,
}

impl Graph {
    /// Adds a node, if it is valid, and gives its position.
    pub fn add(&mut self, Description { mut def, inputs, controls }: Description) -> Result<usize> {
        self.state_types(&mut def, &inputs).map_err(|failure| failure.about(subject(&def)))?;
        self.infer_shapes();
        self.extend(|graph| {
            let inputs = inputs.iter().flat_map(Given::tensors).copied().collect();
            let node = graph.push(def, inputs, controls)?;
            graph.check_inputs(node)?;
            graph.infer_next()?;
            Ok(node)
        })
    }

    fn state_types(&self, def: &mut NodeDef, inputs: &[Given]) -> Result<()> {
        // Pushing the node reports an op that nothing knows.
        let Ok(op) = self.definition(&def.op) else { return Ok(()) };
        if op.inputs.len() != inputs.len() {
            let names = Vec::from_iter(op.inputs.iter().map(|port| port.name.as_str())).join(", ");
            bail!("expected {} inputs ({names}), but got {}", op.inputs.len(), inputs.len());
        }
        for (port, given) in op.inputs.iter().zip(inputs) {
            let ListedPort { name, count_attribute, type_attribute, types_attribute, .. } = port;
            match (registry::is_list(port), given) {
                (true, Given::One(_)) => bail!("the input '{name}' needs TF_AddInputList"),
                (false, Given::List(_)) => bail!("the input '{name}' needs TF_AddInput"),
                _ => {}
            }
            let types = given.tensors().iter().map(|&at| registry::base(self.output(at).dtype));
            let types = Vec::from_iter(types);
            let implied = [
                (count_attribute, Some(AttrKind::Int(types.len() as i64))),
                (type_attribute, types.first().copied().map(AttrKind::Type)),
                (types_attribute, Some(attributes::list(AttrList { types, ..Default::default() }))),
            ];
            for (attribute, value) in implied {
                let Some(value) = value.filter(|_| !attribute.is_empty()) else { continue };
                match attributes::find(def, attribute) {
                    None => attributes::set(def, attribute, attributes::encode(value)),
                    // The check of the edges names both types.
                    Some(AttrKind::Type(_)) => {}
                    Some(stated) => {
                        ensure!(
                            stated == value,
                            "the attribute '{attribute}' does not fit the input '{name}'"
                        );
                    }
                }
            }
        }
        Ok(())
    }
}
