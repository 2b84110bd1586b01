//! A node outside any graph, as TensorFlow Lite stores one of TensorFlow's own ops.

use tenfold_ir::{Attributes, Name, Result};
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
