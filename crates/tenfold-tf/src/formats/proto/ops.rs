//! The definitions of ops, which are also the signatures of functions.

use bytes::Bytes;
use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct OpList {
    #[prost(message, repeated, tag = "1")]
    pub ops: Vec<ListedOp>,
}

/// What TensorFlow calls an `OpDef`.
#[derive(Clone, PartialEq, Message)]
pub struct ListedOp {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub inputs: Vec<ListedPort>,
    #[prost(message, repeated, tag = "3")]
    pub outputs: Vec<ListedPort>,
    #[prost(message, repeated, tag = "4")]
    pub attributes: Vec<ListedAttribute>,
    #[prost(string, tag = "6")]
    pub description: String,
    #[prost(bool, tag = "17")]
    pub is_stateful: bool,
    #[prost(string, repeated, tag = "20")]
    pub control_outputs: Vec<String>,
}

/// An input or output, which may be a list of tensors.
#[derive(Clone, PartialEq, Message)]
pub struct ListedPort {
    #[prost(string, tag = "1")]
    pub name: String,
    /// 0 if an attribute gives the type.
    #[prost(int32, tag = "3")]
    pub dtype: i32,
    #[prost(string, tag = "4")]
    pub type_attribute: String,
    #[prost(string, tag = "5")]
    pub count_attribute: String,
    #[prost(string, tag = "6")]
    pub types_attribute: String,
    #[prost(bool, tag = "16")]
    pub is_reference: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListedAttribute {
    #[prost(string, tag = "1")]
    pub name: String,
    /// Such as `int` or `list(type)`.
    #[prost(string, tag = "2")]
    pub kind: String,
    /// An [`AttrValue`](super::AttrValue).
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub default: Option<Bytes>,
}
