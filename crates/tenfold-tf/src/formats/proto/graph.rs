//! Graphs, nodes, attributes and functions.

use bytes::Bytes;
use prost::{Message, Oneof};

use super::{TensorProto, TensorShape};

#[derive(Clone, PartialEq, Message)]
pub struct GraphDef {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<NodeDef>,
    #[prost(message, optional, tag = "2")]
    pub library: Option<FunctionLibrary>,
    #[prost(message, optional, tag = "4")]
    pub versions: Option<Versions>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Versions {
    #[prost(int32, tag = "1")]
    pub producer: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub op: String,
    #[prost(string, repeated, tag = "3")]
    pub inputs: Vec<String>,
    #[prost(string, tag = "4")]
    pub device: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<AttributeEntry>,
}

impl NodeDef {
    pub fn new(name: &str, op: &str, inputs: impl IntoIterator<Item = String>) -> NodeDef {
        NodeDef {
            name: name.into(),
            op: op.into(),
            inputs: inputs.into_iter().collect(),
            ..NodeDef::default()
        }
    }

    pub fn with(mut self, name: &str, kind: AttrKind) -> NodeDef {
        let value = AttrValue { kind: Some(kind) }.encode_to_vec().into();
        self.attributes.push(AttributeEntry { name: name.into(), value });
        self
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct AttributeEntry {
    #[prost(string, tag = "1")]
    pub name: String,
    /// An [`AttrValue`].
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct AttrValue {
    #[prost(oneof = "AttrKind", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10")]
    pub kind: Option<AttrKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum AttrKind {
    #[prost(message, boxed, tag = "1")]
    List(Box<AttrList>),
    #[prost(bytes = "bytes", tag = "2")]
    String(Bytes),
    #[prost(int64, tag = "3")]
    Int(i64),
    #[prost(float, tag = "4")]
    Float(f32),
    #[prost(bool, tag = "5")]
    Bool(bool),
    #[prost(int32, tag = "6")]
    Type(i32),
    #[prost(message, tag = "7")]
    Shape(TensorShape),
    #[prost(message, boxed, tag = "8")]
    Tensor(Box<TensorProto>),
    /// Stands for an attribute of the enclosing function.
    #[prost(string, tag = "9")]
    Placeholder(String),
    #[prost(message, tag = "10")]
    Function(FunctionReference),
}

#[derive(Clone, PartialEq, Message)]
pub struct AttrList {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub strings: Vec<Bytes>,
    #[prost(int64, repeated, tag = "3")]
    pub ints: Vec<i64>,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
    #[prost(bool, repeated, tag = "5")]
    pub bools: Vec<bool>,
    #[prost(int32, repeated, tag = "6")]
    pub types: Vec<i32>,
    #[prost(message, repeated, tag = "7")]
    pub shapes: Vec<TensorShape>,
    #[prost(message, repeated, tag = "8")]
    pub tensors: Vec<TensorProto>,
    #[prost(message, repeated, tag = "9")]
    pub functions: Vec<FunctionReference>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FunctionReference {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct FunctionLibrary {
    /// Each is a [`FunctionDef`].
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub functions: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    pub gradients: Vec<RegisteredGradient>,
}

/// A [`FunctionDef`] read for its name alone, which is the first field of its signature.
#[derive(Clone, PartialEq, Message)]
pub struct FunctionHeader {
    #[prost(message, optional, tag = "1")]
    pub signature: Option<FunctionReference>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FunctionDef {
    #[prost(message, required, tag = "1")]
    pub signature: FunctionSignature,
    #[prost(message, repeated, tag = "3")]
    pub nodes: Vec<NodeDef>,
    /// The tensor that each output returns.
    #[prost(message, repeated, tag = "4")]
    pub returns: Vec<StringEntry>,
    /// Nodes that run although no output needs them.
    #[prost(message, repeated, tag = "6")]
    pub control_returns: Vec<StringEntry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FunctionSignature {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub inputs: Vec<Argument>,
    #[prost(message, repeated, tag = "3")]
    pub outputs: Vec<Argument>,
    #[prost(bool, tag = "17")]
    pub is_stateful: bool,
    #[prost(string, repeated, tag = "20")]
    pub control_outputs: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Argument {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, tag = "3")]
    pub dtype: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct StringEntry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// A function that a library registers as a gradient.
#[derive(Clone, PartialEq, Message)]
pub struct RegisteredGradient {
    #[prost(string, tag = "1")]
    pub function: String,
    /// What a node's `_gradient_op_type` calls it.
    #[prost(string, tag = "2")]
    pub name: String,
}
