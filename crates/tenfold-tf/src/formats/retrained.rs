//! What training needs of a stored model: which variables are meant to learn, and its files with
//! new values for some.

use std::collections::BTreeSet;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use tenfold_ir::{Name, Result, Tensor, error};

use super::checkpoint::Checkpoint;
use super::proto::{self, Collection, ObjectGraph, VariableDef};
use super::saved_model::CHECKPOINT;
use super::{SAVED_MODEL_FILE, SavedModel, Selection, StoredModel, export_saved_model, objects};

/// The files beside the graph that do not depend on the variables' values.
const COMPANIONS: [&str; 3] =
    ["keras_metadata.pb", "tfhub_module.pb", "assets.extra/tf_serving_warmup_requests"];

/// What a SavedModel tells of its variables.
pub(super) struct Origins {
    /// The key and the slice in the checkpoint of each variable's node.
    pub places: FxHashMap<String, (Vec<u8>, String)>,
    pub object_graph: Bytes,
    /// TensorFlow 1 lists them.
    pub trainable: Option<Collection>,
}

impl StoredModel {
    /// The names of the variables that the model marks as not trainable.
    pub fn fixed_variables(&self) -> Result<BTreeSet<Name>> {
        let StoredModel::SavedModel(model) = self else { return Ok(BTreeSet::new()) };
        let Origins { places, object_graph, trainable } = &*model.origins;
        let graph: ObjectGraph = proto::decode(object_graph, "an object graph")?;
        if let Some(listed) = trainable.as_ref().filter(|_| graph.objects.is_empty()) {
            let mut fixed = BTreeSet::from_iter(places.keys().map(Name::new));
            for item in listed.encoded.iter().flat_map(|list| &list.items) {
                let VariableDef { tensor, .. } = proto::decode(item, "a variable")?;
                fixed.remove(tensor.strip_suffix(":0").unwrap_or(&tensor));
            }
            return Ok(fixed);
        }
        if graph.objects.is_empty() || places.is_empty() {
            return Ok(BTreeSet::new());
        }
        let saved = objects::saved_objects(&Checkpoint::open(&model.folder, CHECKPOINT)?)?;
        let frozen = frozen_objects(&graph);
        let fixed =
            graph.objects.iter().zip(&saved.objects).zip(0..).filter(|((object, _), at)| {
                object.variable.as_ref().is_some_and(|it| !it.is_trainable || frozen.contains(at))
            });
        let tensors = fixed.flat_map(|((_, saved), _)| &saved.tensors);
        let keys: BTreeSet<&[u8]> = tensors.map(|tensor| &tensor.checkpoint_key[..]).collect();
        let nodes = places.iter().filter(|(_, (key, _))| keys.contains(&key[..]));
        Ok(nodes.map(|(node, _)| Name::new(node)).collect())
    }

    /// The files of a SavedModel that is this model with `values` in some variables. One that was a
    /// SavedModel keeps its graph byte for byte.
    pub fn with_values(&mut self, values: &[(Name, Tensor)]) -> Result<Vec<(String, Vec<u8>)>> {
        match self {
            StoredModel::Graph(graph) => {
                let given =
                    values.iter().map(|(name, value)| (name.to_string(), Ok(value.clone())));
                graph.variables.extend(given);
                let signatures = self.import(&Selection::default())?;
                let startup = self.startup(&signatures)?;
                export_saved_model(signatures, startup)
            }
            StoredModel::SavedModel(model) => {
                let mut files = model.files_with(values)?;
                for asset in self.startup(&[])?.assets {
                    files.push((
                        format!("{}/{}", crate::host::ASSETS, asset.name),
                        asset.contents.to_vec(),
                    ));
                }
                Ok(files)
            }
        }
    }
}

/// Keras leaves the variables of a frozen layer trainable, and only keeps them off the model's list.
fn frozen_objects(graph: &ObjectGraph) -> BTreeSet<u32> {
    let list = |name: &str| {
        let child = graph.objects.first()?.children.iter().find(|child| child.name == name)?;
        let items = &graph.objects.get(child.object as usize)?.children;
        Some(BTreeSet::from_iter(items.iter().map(|item| item.object)))
    };
    let lists = list("variables").zip(list("trainable_variables"));
    lists.map(|(all, trainable)| &all - &trainable).unwrap_or_default()
}

impl SavedModel {
    fn files_with(&self, values: &[(Name, Tensor)]) -> Result<Vec<(String, Vec<u8>)>> {
        let mut changes = Vec::new();
        for (name, value) in values {
            let place = self.origins.places.get(name.as_str());
            let (key, slice) =
                place.ok_or_else(|| error!("the checkpoint has no place for '{name}'"))?;
            changes.push((&key[..], slice.as_str(), value));
        }
        let (index, shard) = Checkpoint::open(&self.folder, CHECKPOINT)?.changed(&changes)?;
        let mut files = vec![
            (format!("{CHECKPOINT}.index"), index),
            (format!("{CHECKPOINT}.data-00000-of-00001"), shard),
        ];
        let companions = COMPANIONS.into_iter().filter(|name| self.folder.contains(name));
        for name in companions.chain([SAVED_MODEL_FILE]) {
            files.push((name.into(), self.folder.read(name, "a file of the model")?.to_vec()));
        }
        Ok(files)
    }
}
