//! A TensorFlow model of any format, for the tools that convert and compare it and do not run it.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use tenfold_ir::{Context, Result, ensure};

use super::graph_file::GraphFile;
use super::restore::Variables;
use super::{AssetFile, Imported, SavedGraph, SavedModel, Startup};
use crate::executor::passes::infer_graph_shapes;
use crate::host::ASSETS;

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
    pub fn import(&mut self, selection: &Selection) -> Result<Vec<(String, Imported)>> {
        let Selection { signature, feeds, fetches } = *selection;
        let mut signatures = match self {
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

    /// Like [`StoredModel::import`], with the model's custom gradients.
    pub fn import_differentiable(
        &mut self,
        selection: &Selection,
    ) -> Result<Vec<(String, Imported)>> {
        super::custom_gradients::keep(match self {
            StoredModel::Graph(graph) => &mut graph.file,
            StoredModel::SavedModel(model) => &mut model.file,
        })?;
        self.import(selection)
    }

    /// What these signatures, which [`StoredModel::import`] gave, need before their first call.
    pub fn startup(&self, signatures: &[(String, Imported)]) -> Result<Startup> {
        let has_table = |Imported { module, .. }: &Imported| {
            module.walk(module.root()).into_iter().any(|op| module.name(op).contains("HashTable"))
        };
        let has_tables = signatures.iter().any(|(_, signature)| has_table(signature));
        let (mut initializer, mut assets) = (None, Vec::new());
        match self {
            StoredModel::Graph(graph) if has_tables => {
                let outputs = signatures.iter().flat_map(|(_, signature)| &signature.outputs);
                let names: Vec<String> = outputs.map(|port| port.name.clone()).collect();
                initializer = Some(graph.import_initializer(&names)?);
            }
            StoredModel::SavedModel(model) if has_tables || !model.assets.is_empty() => {
                initializer = Some(model.import_initializer()?);
                for name in BTreeSet::from_iter(&model.assets) {
                    let is_inside = Path::new(name)
                        .components()
                        .all(|part| matches!(part, Component::Normal(_)));
                    ensure!(is_inside, "the asset '{name}' is outside the model's folder");
                    let file = format!("{ASSETS}/{name}");
                    let (path, contents) =
                        (model.folder.name_of(&file), model.folder.read(&file, "an asset")?);
                    assets.push(AssetFile { name: name.clone(), path, contents });
                }
            }
            _ => {}
        }
        Ok(Startup { initializer, assets })
    }

    pub(super) fn parts(&self) -> (&GraphFile, &Variables) {
        match self {
            StoredModel::Graph(graph) => (&graph.file, &graph.variables),
            StoredModel::SavedModel(model) => (&model.file, &model.variables),
        }
    }
}
