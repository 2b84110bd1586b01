//! Writes modules of `tf` ops as GraphDefs and SavedModels.
//!
//! A function first becomes a graph with an island for each op, whose control edges keep the order
//! of its effects. Each island is then one node.

pub(super) mod attributes;
pub(super) mod bundle;
pub(super) mod graph;
mod names;
mod saved_model;
mod startup;

use prost::Message;
use tenfold_ir::{Result, ensure};

use super::Imported;
use super::proto::{AttrKind, NodeDef};
use graph::Writer;
pub use saved_model::export_saved_model;
pub use startup::{AssetFile, Startup};

/// What TensorFlow can read of one protocol buffer.
const MOST_BYTES: usize = i32::MAX as usize;

/// The binary GraphDef of a signature. Its inputs are placeholders and its outputs identities,
/// with the signature's names. If it has variables or tables, the node `init` fills them.
pub fn export_graph_def(signature: Imported, initializer: Option<Imported>) -> Result<Vec<u8>> {
    let mut writer = Writer::default();
    writer.signature("", signature)?;
    let filled = initializer.map(|initializer| writer.initializer(initializer)).transpose()?;
    let mut assignments = Vec::from_iter(filled.map(|(node, _)| format!("^{node}")));
    for (variable, value) in std::mem::take(&mut writer.variables) {
        let dtype = attributes::element_kind(value.ty())?;
        let constant =
            NodeDef::new(&writer.names.fresh(&format!("{variable}/initial_value")), "Const", []);
        let inputs = [variable.clone(), constant.name.clone()];
        let assign = NodeDef::new(
            &writer.names.fresh(&format!("{variable}/Assign")),
            "AssignVariableOp",
            inputs,
        );
        assignments.push(format!("^{}", assign.name));
        let value = AttrKind::Tensor(attributes::tensor_proto(&value)?.into());
        writer.nodes.push(constant.with("dtype", dtype.clone()).with("value", value));
        writer.nodes.push(assign.with("dtype", dtype));
    }
    if !assignments.is_empty() {
        writer.nodes.push(NodeDef::new(&writer.names.fresh("init"), "NoOp", assignments));
    }
    encode(&writer.finish())
}

fn encode(message: &impl Message) -> Result<Vec<u8>> {
    let size = message.encoded_len();
    ensure!(
        size <= MOST_BYTES,
        "the graph takes {size} bytes, but TensorFlow reads at most {MOST_BYTES}"
    );
    Ok(message.encode_to_vec())
}
