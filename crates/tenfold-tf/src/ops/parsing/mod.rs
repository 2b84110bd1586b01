//! Ops that turn serialized records into tensors, and back.

mod columns;
mod csv;
mod example;
mod raw;
mod sequence;

pub use csv::*;
pub use example::*;
pub use raw::*;
pub use sequence::*;

tenfold_ir::family![
    DecodeCSV,
    DecodeCompressed,
    DecodePaddedRaw,
    DecodeRaw,
    ParseExample,
    ParseExampleV2,
    ParseSequenceExample,
    ParseSequenceExampleV2,
    ParseSingleExample,
    ParseSingleSequenceExample,
    ParseTensor,
    SerializeTensor,
];
