//! A node outside any graph, as TensorFlow Lite stores one of TensorFlow's own ops.

use prost::Message;
use tenfold_ir::{Attributes, Module, Name, Op, Result, bail};
use tenfold_tensor::Buffer;

use super::attribute;
use super::proto::{self, NodeDef};

/// The op and the attributes of an encoded `NodeDef`.
pub fn read_node(encoded: &[u8]) -> Result<(String, Attributes)> {
    let file = Buffer::copy_of(encoded);
    let node: NodeDef = proto::decode(&bytes::Bytes::from_owner(file.clone()), "a node")?;
    let public = node.attributes.iter().filter(|entry| !entry.name.starts_with('_'));
    let attributes =
        public.map(|entry| Ok((Name::new(&entry.name), attribute::read(entry, &file)?)));
    let mut attributes: Attributes = attributes.collect::<Result<_>>()?;
    super::node::state_segments(&node.op, &attributes.clone(), &mut attributes)?;
    Ok((node.op, attributes))
}

/// The name of `op` in TensorFlow, and its encoded `NodeDef`.
pub fn write_node(module: &Module, op: Op) -> Result<(String, Vec<u8>)> {
    let inputs = (0..module.operands(op).len()).map(|place| format!("input{place}")).collect();
    let no_function = |name: &str| bail!("a node by itself cannot call @{name}");
    let (mut node, _) = super::export::graph::node(module, op, "", inputs, no_function)?;
    node.name.clone_from(&node.op);
    node.device.clear();
    node.attributes.retain(|entry| !entry.name.starts_with('_'));
    let encoded = node.encode_to_vec();
    Ok((node.op, encoded))
}
