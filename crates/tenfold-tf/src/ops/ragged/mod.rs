//! Ops on ragged tensors: flat values, and for each ragged axis a vector that cuts them into rows.

mod conversion;
mod encoding;
mod rows;
mod splits;

pub use conversion::*;
pub use encoding::*;
pub use rows::*;
pub(super) use splits::RowSplits;

use super::prelude::*;

family![
    RaggedGather,
    RaggedRange,
    RaggedTensorFromVariant,
    RaggedTensorToSparse,
    RaggedTensorToTensor,
    RaggedTensorToVariant,
];

gradients! { |op, g|
    RaggedGather | RaggedTensorToSparse | RaggedTensorToTensor() => op.moved();
}
