//! A TensorFlow model of any format, for the tools that convert and compare it and do not run it.

use tenfold_ir::{Context, Result, ensure};

use super::graph_file::GraphFile;
use super::restore::Variables;
use super::{Imported, SavedGraph, SavedModel};
use crate::executor::passes::infer_graph_shapes;

pub enum StoredModel {
    Graph(SavedGraph),
    SavedModel(SavedModel),
}

/// What to take from a [`StoredModel`].
#[derive(Default)]
pub struct Selection<'a> {
    /// All of them, if it is `None`.
    pub signature: Option<&'a str>,
    pub feeds: &'a [String],
    pub fetches: &'a [String],
}

impl StoredModel {
    /// Imports each chosen signature, with every function as a `tf_executor.graph`. Ops that
    /// Tenfold lacks keep their types, and variables need no values.
    pub fn import(mut self, selection: &Selection) -> Result<Vec<(String, Imported)>> {
        let Selection { signature, feeds, fetches } = *selection;
        let mut signatures = match &mut self {
            StoredModel::Graph(graph) => {
                graph.file.keeps_graphs = true;
                vec![("serving_default".into(), graph.import(feeds, fetches)?)]
            }
            StoredModel::SavedModel(model) => {
                ensure!(feeds.is_empty(), "only a GraphDef takes feeds, but this is a SavedModel");
                model.file.keeps_graphs = true;
                let names: Vec<&str> =
                    signature.map_or_else(|| model.signatures().collect(), |name| vec![name]);
                ensure!(!names.is_empty(), "the SavedModel has no signatures");
                let import = |name: &str| {
                    Ok((name.into(), model.import(name, fetches).at(&model.location())?))
                };
                names.into_iter().map(import).collect::<Result<Vec<(String, Imported)>>>()?
            }
        };
        for (_, Imported { module, function, inputs, outputs, .. }) in &mut signatures {
            let names = |ports: &[super::Port]| {
                tenfold_ir::Attribute::string(
                    Vec::from_iter(ports.iter().map(|port| port.name.as_str())).join(","),
                )
            };
            let entry = tenfold_ir::Attributes::new()
                .with("inputs", names(inputs))
                .with("outputs", names(outputs));
            module.attributes_mut(function.0).set("tf.entry_function", entry);
            infer_graph_shapes(module);
        }
        Ok(signatures)
    }

    pub(super) fn parts(&self) -> (&GraphFile, &Variables) {
        match self {
            StoredModel::Graph(graph) => (&graph.file, &graph.variables),
            StoredModel::SavedModel(model) => (&model.file, &model.variables),
        }
    }
}
