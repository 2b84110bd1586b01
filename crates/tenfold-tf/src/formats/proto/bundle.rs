//! The values in a checkpoint's index.

use prost::Message;

use super::{TensorProto, TensorShape};

/// The value of the empty key.
#[derive(Clone, PartialEq, Message)]
pub struct BundleHeader {
    #[prost(int32, tag = "1")]
    pub shard_count: i32,
    /// 0 is little-endian.
    #[prost(int32, tag = "2")]
    pub endianness: i32,
    #[prost(message, optional, tag = "3")]
    pub version: Option<super::Versions>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BundleEntry {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, required, tag = "2")]
    pub shape: TensorShape,
    #[prost(int32, tag = "3")]
    pub shard: i32,
    #[prost(int64, tag = "4")]
    pub offset: i64,
    #[prost(int64, tag = "5")]
    pub size: i64,
    #[prost(fixed32, tag = "6")]
    pub masked_checksum: u32,
    /// If there are any, the tensor has no bytes of its own: each slice has an entry.
    #[prost(message, repeated, tag = "7")]
    pub slices: Vec<TensorSlice>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorSlice {
    #[prost(message, repeated, tag = "1")]
    pub extents: Vec<Extent>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Extent {
    #[prost(int64, tag = "1")]
    pub start: i64,
    /// Absent for the whole axis.
    #[prost(int64, optional, tag = "2")]
    pub length: Option<i64>,
}

/// A value in a checkpoint of the first kind. The empty key's has the contents, any other a slice.
#[derive(Clone, PartialEq, Message)]
pub struct SavedSlices {
    #[prost(message, optional, tag = "1")]
    pub contents: Option<SlicedTensors>,
    #[prost(message, optional, tag = "2")]
    pub slice: Option<SavedSlice>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SlicedTensors {
    #[prost(message, repeated, tag = "1")]
    pub tensors: Vec<SlicedTensor>,
    #[prost(message, optional, tag = "2")]
    pub version: Option<super::Versions>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SlicedTensor {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(message, required, tag = "2")]
    pub shape: TensorShape,
    #[prost(int32, tag = "3")]
    pub dtype: i32,
    #[prost(message, repeated, tag = "4")]
    pub slices: Vec<TensorSlice>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedSlice {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(message, required, tag = "2")]
    pub slice: TensorSlice,
    /// It has no type or shape.
    #[prost(message, required, tag = "3")]
    pub values: TensorProto,
}
