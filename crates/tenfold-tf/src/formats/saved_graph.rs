//! Opens a file that holds one graph and no signatures: a GraphDef, binary or text, or the `.meta`
//! file of a TensorFlow 1 checkpoint, with the variables beside it.

use std::path::Path;

use bytes::Bytes;
use tenfold_ir::{Context, Location, Name, Result};
use tenfold_tensor::Buffer;

use super::checkpoint::Checkpoint;
use super::graph_def::{is_graph_def, request, unused_outputs};
use super::graph_file::GraphFile;
use super::import::import;
use super::proto::{self, MetaGraph};
use super::restore::{self, Variables};
use super::text_format::{graph_def_from_text, is_text_graph_def};
use super::{Folder, Imported, startup};

/// Whether `bytes` begin as a MetaGraph does: with facts about it, and then a GraphDef.
pub fn is_meta_graph(bytes: &[u8]) -> bool {
    fn field<'a>(bytes: &mut &'a [u8], number: u8) -> Option<&'a [u8]> {
        let mut rest = bytes.strip_prefix(&[number << 3 | 2])?;
        let length = prost::encoding::decode_varint(&mut rest).ok()?;
        let (contents, after) = rest.split_at(rest.len().min(length.try_into().ok()?));
        *bytes = after;
        Some(contents)
    }
    let mut rest = bytes;
    field(&mut rest, 1);
    field(&mut rest, 2).is_some_and(is_graph_def)
}

/// A graph, and the values of its variables.
pub struct SavedGraph {
    pub(super) file: GraphFile,
    pub(super) variables: Variables,
    /// In a MetaGraph, what the names of the saver's nodes begin with.
    saver_scope: Option<String>,
}

impl SavedGraph {
    /// Reads the file `name`. A MetaGraph's checkpoint has that name without `.meta`.
    pub fn open(name: Name, mut bytes: Buffer) -> Result<SavedGraph> {
        if is_text_graph_def(&bytes) {
            bytes = Buffer::copy_of(&graph_def_from_text(&name, &bytes)?);
        }
        let (whole, mut variables) = (Bytes::from_owner(bytes.clone()), Variables::default());
        if !is_meta_graph(&bytes) {
            return Ok(SavedGraph {
                file: GraphFile::read(name, bytes, &whole)?,
                variables,
                saver_scope: None,
            });
        }
        let meta: MetaGraph =
            proto::decode(&whole, "a MetaGraph").at(&Location::file(name.clone()))?;
        let mut file = GraphFile::read(name.clone(), bytes, &meta.graph)?;
        file.op_list = meta.info.op_list.clone();
        let path = Path::new(name.strip_suffix(".meta").unwrap_or(&name));
        let folder = Folder::Disk(path.parent().unwrap_or(path).into());
        let prefix = path.file_name().unwrap_or_default().to_string_lossy();
        let restore = meta.saver.unwrap_or_default().restore_node;
        if name.ends_with(".meta")
            && !restore.is_empty()
            && folder.contains(&format!("{prefix}.index"))
        {
            let checkpoint = Checkpoint::open(&folder, &prefix)?;
            checkpoint.verify(1)?;
            let mut restored = restore::variables(&file, &restore, &checkpoint)?;
            startup::schedule(&mut file, Vec::new(), &mut restored)?;
            variables = restored.variables;
        }
        let scope = format!("{}/", restore.rsplit_once('/').unwrap_or_default().0);
        Ok(SavedGraph { file, variables, saver_scope: Some(scope) })
    }

    /// Imports what fills the tables that the tensors `outputs` need.
    pub fn import_initializer(&self, outputs: &[String]) -> Result<Imported> {
        startup::import_initializer(&self.file, &self.variables, outputs)
    }

    /// Imports as [`import_graph_def`](super::import_graph_def) does. Without `fetches`, the nodes
    /// that save, initialise or train a MetaGraph's variables are no outputs.
    pub fn import(&self, feeds: &[String], fetches: &[String]) -> Result<Imported> {
        let (file, mut fetches) = (&self.file, fetches.to_vec());
        let graph = file.main_graph()?;
        if let Some(scope) = self.saver_scope.as_ref().filter(|_| fetches.is_empty()) {
            for (name, output) in unused_outputs(file, &graph)? {
                let op = &graph.nodes[output.node].op;
                let is_upkeep = name.starts_with(scope)
                    || crate::passes::writes_variable(&format!("tf.{op}"))
                    || op == "VarIsInitializedOp"
                    || name.ends_with("/Read/ReadVariableOp")
                    || name.starts_with("gradients");
                fetches.extend((!is_upkeep).then_some(name));
            }
        }
        let request = request(file, &graph, feeds, &fetches).at(&file.location())?;
        let imported = import(file, &graph, &self.variables, request);
        file.release();
        imported
    }
}
