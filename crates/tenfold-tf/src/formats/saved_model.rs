//! Opens SavedModels, and imports their signatures one at a time.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use tenfold_ir::{Context, DType, Dims, Location, Result, Shape, Tensor, Type, ensure, error};

use super::checkpoint::Checkpoint;
use super::graph::{Edge, Graph, Output};
use super::graph_file::GraphFile;
use super::import::{Request, import};
use super::proto::{self, MetaGraph, SavedModelProto, SignatureDef, TensorInfo};
use super::restore::{self, Restored, Variables};
use super::retrained::Origins;
use super::{Folder, Imported, Port, composite, graph_def, objects, startup, suggest, tensor};

pub const SAVED_MODEL_FILE: &str = "saved_model.pb";
pub(super) const CHECKPOINT: &str = "variables/variables";

/// Whether `bytes` begin as `saved_model.pb` does: with the schema's version and a meta graph.
pub fn is_saved_model(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x08, 1, 0x12])
}

/// The encoded `SignatureDef`s of the graph that [`SavedModel::open`] takes, in which sparse and
/// ragged tensors are their components.
pub fn declared_signatures(
    folder: &Folder,
    tags: Option<&[String]>,
) -> Result<BTreeMap<String, Vec<u8>>> {
    let bytes = Bytes::from_owner(folder.read(SAVED_MODEL_FILE, "a SavedModel")?);
    let model: SavedModelProto = proto::decode(&bytes, "a SavedModel")?;
    let encoded = |(name, mut signature)| {
        composite::flatten(&mut signature);
        (name, prost::Message::encode_to_vec(&signature))
    };
    Ok(choose(model.meta_graphs, tags)?.signatures.into_iter().map(encoded).collect())
}

/// One meta graph of a SavedModel, with the values of its variables.
pub struct SavedModel {
    pub(super) file: GraphFile,
    pub(super) signatures: BTreeMap<String, SignatureDef>,
    pub(super) variables: Variables,
    pub(super) folder: Folder,
    /// The names of the files in `assets`.
    pub(super) assets: Vec<String>,
    pub(super) origins: Box<Origins>,
}

impl SavedModel {
    /// Opens the meta graph that has just these tags; without any, the only one or else the one
    /// for serving. The variables' checksums are computed on at most `threads` threads.
    pub fn open(folder: &Folder, tags: Option<&[String]>, threads: usize) -> Result<SavedModel> {
        let name = folder.name_of(SAVED_MODEL_FILE);
        let location = Location::file(name.clone());
        let bytes = folder.read(SAVED_MODEL_FILE, "a SavedModel")?;
        let model: SavedModelProto =
            proto::decode(&Bytes::from_owner(bytes.clone()), "a SavedModel").at(&location)?;
        let mut meta = choose(model.meta_graphs, tags).at(&location)?;
        let mut file = GraphFile::read(name, bytes, &meta.graph)?;
        let (initializers, assets) =
            (startup::declared_initializers(&meta), startup::assets(&meta).at(&location)?);
        startup::locate_assets(&mut file, &assets, folder)?;
        (file.op_list, file.object_graph) = (meta.info.op_list.clone(), meta.object_graph.clone());
        // These name the nodes that fill tables and that train.
        meta.signatures.retain(|name, _| !name.starts_with("__saved_model_"));

        let has_variables = file
            .nodes
            .iter()
            .any(|node| matches!(node.op.as_str(), "VarHandleOp" | "Variable" | "VariableV2"));
        let (mut checkpoint, mut restored) = (None, Restored::default());
        let has_tables = || {
            folder.contains(&format!("{CHECKPOINT}.index"))
                && memchr::memmem::find(&meta.graph, b"LookupTableExport").is_some()
        };
        if let Some(saver) = meta.saver.filter(|_| has_variables || has_tables()) {
            let checkpoint = checkpoint.insert(Checkpoint::open(folder, CHECKPOINT)?);
            checkpoint.verify(threads)?;
            restored = restore::variables(&file, &saver.restore_node, checkpoint)?;
        } else if has_variables && folder.contains(&format!("{CHECKPOINT}.index")) {
            let checkpoint = checkpoint.insert(Checkpoint::open(folder, CHECKPOINT)?);
            checkpoint.verify(threads)?;
            restored =
                restore::by_name(meta.collections.get("variables"), checkpoint).at(&location)?;
        }
        startup::schedule(&mut file, initializers, &mut restored).at(&location)?;
        let mut signatures = meta.signatures;
        signatures.values_mut().for_each(composite::flatten);
        if signatures.is_empty() {
            signatures = objects::signatures(
                &mut file,
                &meta.object_graph,
                &assets,
                checkpoint.as_ref(),
                &restored,
            )
            .at(&location)?;
        }
        file.release();
        let assets = assets.into_iter().map(|asset| asset.name).collect();
        Ok(SavedModel {
            file,
            folder: folder.clone(),
            assets,
            signatures,
            variables: restored.variables,
            origins: Box::new(Origins {
                places: restored.places,
                object_graph: meta.object_graph,
                trainable: meta.collections.remove("trainable_variables"),
            }),
        })
    }

    pub fn location(&self) -> Location {
        self.file.location()
    }

    /// The signatures' names, sorted.
    pub fn signatures(&self) -> impl Iterator<Item = &str> {
        self.signatures.keys().map(String::as_str)
    }

    fn signature(&self, name: &str) -> Result<&SignatureDef> {
        self.signatures.get(name).ok_or_else(|| error!("there is no signature '{name}'"))
    }

    /// The inputs and the outputs that a signature declares, each sorted by name.
    pub fn interface(&self, signature: &str) -> Result<(Vec<Port>, Vec<Port>)> {
        let signature = self.signature(signature)?;
        let port = |(name, info): (&String, &TensorInfo)| {
            let shape = info.shape.as_ref().map_or(Ok(Shape::UNRANKED), tensor::shape)?;
            ensure!(!info.tensor.is_empty(), "the signature names no tensor for '{name}'");
            let ty = Type::tensor(shape, self.file.element(tensor::element_type(info.dtype)?));
            Ok(Port { name: name.clone(), ty, default: None })
        };
        let input = |entry @ (name, _): (&String, &TensorInfo)| {
            let default = signature.defaults.get(name).cloned();
            let default = default.map(|proto| tensor::elements(proto, &self.file.bytes)?.tensor());
            Ok(Port { default: default.transpose()?, ..port(entry)? })
        };
        let inputs: Result<Vec<Port>> = signature.inputs.iter().map(input).collect();
        let outputs: Result<Vec<Port>> = signature.outputs.iter().map(port).collect();
        inputs.and_then(|inputs| Ok((inputs, outputs?))).at(&self.location())
    }

    /// Imports a signature. If there are `fetches`, they are the outputs, each one of the
    /// signature's or a tensor of the graph, and the inputs that they do not need are optional.
    pub fn import(&self, signature: &str, fetches: &[String]) -> Result<Imported> {
        let graph = self.file.main_graph()?;
        let request = self.request(&graph, signature, fetches).at(&self.location())?;
        let imported = import(&self.file, &graph, &self.variables, request);
        self.file.release();
        imported
    }

    /// Imports a part of the main graph as that of a GraphDef, with no signature.
    pub fn import_graph(&self, feeds: &[String], fetches: &[String]) -> Result<Imported> {
        graph_def::import_part(&self.file, &self.variables, feeds, fetches)
    }

    /// Imports what fills the tables, which all signatures share.
    pub fn import_initializer(&self) -> Result<Imported> {
        startup::import_initializer(&self.file, &self.variables, &[])
    }

    /// False if surely no signature writes a variable. This is much quicker than importing them.
    pub fn may_write_variables(&self) -> bool {
        let writes =
            |node: &proto::NodeDef| crate::passes::writes_variable(&format!("tf.{}", node.op));
        let reaches_writer = || -> Result<bool> {
            let graph = self.file.main_graph()?;
            let outputs = self.signatures.values().flat_map(|signature| signature.outputs.values());
            let roots = outputs.map(|info| Ok(graph.output(&info.tensor)?.node));
            let order = graph.order(&roots.collect::<Result<Vec<_>>>()?, |_: Edge| false)?;
            Ok(order.into_iter().any(|node| writes(&graph.nodes[node])))
        };
        !self.variables.is_empty()
            && (self.file.functions_may_write()
                || (self.file.nodes.iter().any(writes) && reaches_writer().unwrap_or(true)))
    }

    fn request<'a>(
        &self,
        graph: &Graph<'a>,
        name: &str,
        fetches: &[String],
    ) -> Result<Request<'a>> {
        let (signature, (inputs, outputs)) = (self.signature(name)?, self.interface(name)?);
        let mut feeds = Vec::new();
        for (port, info) in inputs.into_iter().zip(signature.inputs.values()) {
            feeds.push((port, graph.output(&info.tensor)?));
        }
        let fetch = |name: &String| match signature.outputs.get(name) {
            Some(info) => Ok((name.clone(), graph.output(&info.tensor)?)),
            None => graph.output(name).map(|output| (name.clone(), output)).map_err(|error| {
                suggest(error, name, signature.outputs.keys().map(String::as_str))
            }),
        };
        if fetches.is_empty() {
            let fetches = outputs.iter().map(|port| fetch(&port.name)).collect::<Result<_>>()?;
            return Ok(Request { feeds, fetches });
        }
        let fetches: Vec<(String, Output)> = fetches.iter().map(fetch).collect::<Result<_>>()?;
        let roots: Vec<usize> = fetches.iter().map(|(_, output)| output.node).collect();
        let needed: BTreeSet<usize> = graph.order(&roots, |_: Edge| false)?.into_iter().collect();
        for (port, _) in feeds.iter_mut().filter(|(_, output)| !needed.contains(&output.node)) {
            port.default = port.default.take().or_else(|| stand_in(&port.ty));
        }
        Ok(Request { feeds, fetches })
    }
}

/// A small tensor of type `ty`, for an input that nothing reads.
pub fn stand_in(ty: &Type) -> Option<Tensor> {
    let dims = ty.shape().dims().unwrap_or_default().iter().map(|dim| dim.get().unwrap_or(0));
    let dims: Dims = dims.collect();
    match ty.dtype()? {
        DType::String => Tensor::from_strings(&[], vec![vec![]]).ok()?.take(&dims, |_| 0).ok(),
        dtype => Tensor::filled(dtype, &dims, |_| ()).ok(),
    }
}

fn choose(mut graphs: Vec<MetaGraph>, tags: Option<&[String]>) -> Result<MetaGraph> {
    ensure!(!graphs.is_empty(), "expected a SavedModel, but the file holds no graph");
    let wanted: BTreeSet<&str> = match tags {
        Some(tags) => tags.iter().map(String::as_str).collect(),
        None if graphs.len() == 1 => return Ok(graphs.remove(0)),
        // A module of TensorFlow Hub has no tags on its graph for inference.
        None if graphs.iter().all(|graph| graph.info.tags != ["serve"])
            && graphs.iter().any(|graph| graph.info.tags.is_empty()) =>
        {
            BTreeSet::new()
        }
        None => ["serve"].into(),
    };
    let tags_of = |graph: &MetaGraph| graph.info.tags.iter().cloned().collect::<BTreeSet<_>>();
    match graphs.iter().position(|graph| tags_of(graph).iter().eq(&wanted)) {
        Some(index) => Ok(graphs.swap_remove(index)),
        None => {
            let present: Vec<String> =
                graphs.iter().map(|graph| format!("'{}'", graph.info.tags.join(","))).collect();
            Err(error!(
                "expected a graph with the tags '{}', but found {}",
                Vec::from_iter(wanted).join(","),
                present.join(" and ")
            ))
        }
    }
}
