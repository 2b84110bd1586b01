//! Ops that turn serialized records into tensors, and back.

mod columns;
mod csv;
mod descriptors;
mod example;
mod json;
mod protos;
mod raw;
mod sequence;

pub use csv::*;
pub use example::*;
pub use json::*;
pub use protos::*;
pub use raw::*;
pub use sequence::*;

tenfold_ir::family![
    DecodeCSV,
    DecodeCompressed,
    DecodeJSONExample,
    DecodePaddedRaw,
    DecodeProtoV2,
    DecodeRaw,
    EncodeProto,
    ParseExample,
    ParseExampleV2,
    ParseSequenceExample,
    ParseSequenceExampleV2,
    ParseSingleExample,
    ParseSingleSequenceExample,
    ParseTensor,
    SerializeTensor,
];
