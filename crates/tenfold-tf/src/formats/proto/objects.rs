//! The graphs of Python objects in a SavedModel and in its checkpoint, which number their nodes
//! alike.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::TensorShape;

#[derive(Clone, PartialEq, Message)]
pub struct ObjectGraph {
    #[prost(message, repeated, tag = "1")]
    pub objects: Vec<SavedObject>,
    /// By the name of the function in the library.
    #[prost(btree_map = "string, message", tag = "2")]
    pub traces: BTreeMap<String, Trace>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedObject {
    #[prost(message, repeated, tag = "1")]
    pub children: Vec<Child>,
    #[prost(message, optional, tag = "5")]
    pub asset: Option<SavedAsset>,
    #[prost(message, optional, tag = "6")]
    pub function: Option<SavedFunction>,
    #[prost(message, optional, tag = "7")]
    pub variable: Option<SavedVariable>,
    /// A function of one trace.
    #[prost(message, optional, tag = "8")]
    pub concrete_function: Option<SavedFunction>,
    #[prost(message, optional, tag = "9")]
    pub constant: Option<SavedConstant>,
    #[prost(message, optional, tag = "12")]
    pub captured: Option<CapturedTensor>,
}

/// A tensor of a function that a custom gradient uses.
#[derive(Clone, PartialEq, Message)]
pub struct CapturedTensor {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub function: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Child {
    #[prost(uint32, tag = "1")]
    pub object: u32,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedFunction {
    #[prost(string, repeated, tag = "1")]
    pub traces: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedVariable {
    #[prost(bool, tag = "3")]
    pub is_trainable: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedAsset {
    /// Its place among the MetaGraph's.
    #[prost(uint32, tag = "1")]
    pub index: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedConstant {
    /// A node of the main graph.
    #[prost(string, tag = "1")]
    pub node: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Trace {
    /// The objects that are the function's last arguments.
    #[prost(uint32, repeated, tag = "2")]
    pub captures: Vec<u32>,
    #[prost(message, required, tag = "3")]
    pub inputs: Structure,
    #[prost(message, required, tag = "4")]
    pub outputs: Structure,
}

/// A nest of Python values. One field is set, or none for a value that is no tensor.
#[derive(Clone, PartialEq, Message)]
pub struct Structure {
    #[prost(bool, tag = "14")]
    pub flag: bool,
    #[prost(sint64, optional, tag = "12")]
    pub integer: Option<i64>,
    #[prost(message, optional, tag = "31")]
    pub shape: Option<TensorShape>,
    #[prost(int32, optional, tag = "32")]
    pub dtype: Option<i32>,
    #[prost(message, optional, tag = "33")]
    pub tensor: Option<TensorSpec>,
    #[prost(message, optional, boxed, tag = "34")]
    pub composite: Option<Box<TypeSpec>>,
    #[prost(message, optional, tag = "51")]
    pub list: Option<Sequence>,
    #[prost(message, optional, tag = "52")]
    pub tuple: Option<Sequence>,
    #[prost(message, optional, tag = "53")]
    pub dictionary: Option<Dictionary>,
    #[prost(message, optional, tag = "54")]
    pub named_tuple: Option<NamedTuple>,
}

/// The type of a value that is made of tensors, such as a sparse one.
#[derive(Clone, PartialEq, Message)]
pub struct TypeSpec {
    #[prost(int32, tag = "1")]
    pub class: i32,
    #[prost(message, optional, tag = "2")]
    pub state: Option<Structure>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorSpec {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShape>,
    #[prost(int32, tag = "3")]
    pub dtype: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sequence {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Structure>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dictionary {
    #[prost(btree_map = "string, message", tag = "1")]
    pub fields: BTreeMap<String, Structure>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NamedTuple {
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<Field>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Field {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub value: Structure,
}

#[derive(Clone, PartialEq, Message)]
pub struct CheckpointObjects {
    #[prost(message, repeated, tag = "1")]
    pub objects: Vec<CheckpointObject>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CheckpointObject {
    #[prost(message, repeated, tag = "2")]
    pub tensors: Vec<SavedTensor>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedTensor {
    #[prost(string, tag = "1")]
    pub role: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub checkpoint_key: Bytes,
}
