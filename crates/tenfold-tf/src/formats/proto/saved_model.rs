//! The contents of `saved_model.pb`.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::TensorShape;

#[derive(Clone, PartialEq, Message)]
pub struct SavedModelProto {
    #[prost(int64, tag = "1")]
    pub schema_version: i64,
    #[prost(message, repeated, tag = "2")]
    pub meta_graphs: Vec<MetaGraph>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetaGraph {
    #[prost(message, required, tag = "1")]
    pub info: MetaInfo,
    /// A [`GraphDef`](super::GraphDef).
    #[prost(bytes = "bytes", tag = "2")]
    pub graph: Bytes,
    #[prost(message, optional, tag = "3")]
    pub saver: Option<Saver>,
    #[prost(btree_map = "string, message", tag = "4")]
    pub collections: BTreeMap<String, Collection>,
    #[prost(btree_map = "string, message", tag = "5")]
    pub signatures: BTreeMap<String, SignatureDef>,
    #[prost(message, repeated, tag = "6")]
    pub assets: Vec<Asset>,
    /// An [`ObjectGraph`](super::ObjectGraph).
    #[prost(bytes = "bytes", tag = "7")]
    pub object_graph: Bytes,
}

/// At most one field is set.
#[derive(Clone, PartialEq, Message)]
pub struct Collection {
    #[prost(message, optional, tag = "1")]
    pub nodes: Option<NodeNames>,
    #[prost(message, optional, tag = "2")]
    pub encoded: Option<EncodedItems>,
    #[prost(message, optional, tag = "5")]
    pub messages: Option<AnyMessages>,
}

#[derive(Clone, PartialEq, Message)]
pub struct EncodedItems {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub items: Vec<Bytes>,
}

/// An item of the collection `variables`.
#[derive(Clone, PartialEq, Message)]
pub struct VariableDef {
    #[prost(string, tag = "1")]
    pub tensor: String,
    #[prost(message, optional, tag = "4")]
    pub part: Option<VariablePart>,
}

/// Where a variable lies in a partitioned one.
#[derive(Clone, PartialEq, Message)]
pub struct VariablePart {
    #[prost(string, tag = "1")]
    pub whole: String,
    #[prost(int64, repeated, tag = "2")]
    pub whole_shape: Vec<i64>,
    #[prost(int64, repeated, tag = "3")]
    pub starts: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    pub sizes: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeNames {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AnyMessages {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<AnyMessage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AnyMessage {
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

/// A file in the folder `assets`, and the tensor that is fed its path.
#[derive(Clone, PartialEq, Message)]
pub struct Asset {
    #[prost(message, required, tag = "1")]
    pub info: TensorInfo,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetaInfo {
    /// The definitions of the ops that the graph uses.
    #[prost(bytes = "bytes", tag = "2")]
    pub op_list: Bytes,
    #[prost(string, repeated, tag = "4")]
    pub tags: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Saver {
    #[prost(string, tag = "1")]
    pub path_tensor: String,
    #[prost(string, tag = "2")]
    pub save_tensor: String,
    #[prost(string, tag = "3")]
    pub restore_node: String,
    #[prost(int32, tag = "7")]
    pub version: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct SignatureDef {
    #[prost(btree_map = "string, message", tag = "1")]
    pub inputs: BTreeMap<String, TensorInfo>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub outputs: BTreeMap<String, TensorInfo>,
    #[prost(string, tag = "3")]
    pub method: String,
    /// Values for the inputs that a caller leaves out.
    #[prost(btree_map = "string, message", tag = "4")]
    pub defaults: BTreeMap<String, super::TensorProto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorInfo {
    /// Empty for a sparse or composite tensor.
    #[prost(string, tag = "1")]
    pub tensor: String,
    #[prost(int32, tag = "2")]
    pub dtype: i32,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<TensorShape>,
    #[prost(message, optional, tag = "4")]
    pub sparse: Option<SparseInfo>,
    #[prost(message, optional, tag = "5")]
    pub composite: Option<CompositeInfo>,
}

impl TensorInfo {
    pub fn dense(tensor: String, dtype: i32, shape: Option<TensorShape>) -> TensorInfo {
        TensorInfo { tensor, dtype, shape, ..TensorInfo::default() }
    }
}

/// The names of a sparse tensor's components.
#[derive(Clone, PartialEq, Message)]
pub struct SparseInfo {
    #[prost(string, tag = "1")]
    pub values: String,
    #[prost(string, tag = "2")]
    pub indices: String,
    #[prost(string, tag = "3")]
    pub dense_shape: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CompositeInfo {
    #[prost(message, optional, tag = "1")]
    pub spec: Option<super::TypeSpec>,
    #[prost(message, repeated, tag = "2")]
    pub components: Vec<TensorInfo>,
}
