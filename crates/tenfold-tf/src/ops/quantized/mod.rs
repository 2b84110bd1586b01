//! Ops on `qint8` and its relatives. A model that is loaded to run holds them as plain integers.

mod products;
mod ranges;
mod uniform;

pub use products::*;
pub use ranges::*;
pub use uniform::*;

use super::prelude::*;

family![
    QuantizeV2,
    Dequantize,
    UniformQuantize,
    UniformDequantize,
    UniformRequantize,
    UniformQuantizedAdd,
    UniformQuantizedClipByValue,
    UniformQuantizedDot,
    UniformQuantizedDotHybrid,
    UniformQuantizedConvolution,
    UniformQuantizedConvolutionHybrid,
];

/// The integer type that holds elements of `ty`, with its lowest and highest value.
fn storage(ty: &Type) -> Result<(DType, [f64; 2])> {
    let dtype = ty.dtype().filter(|dtype| dtype.is_integer() && dtype.bits() <= 32);
    let found = dtype.zip(dtype.and_then(DType::integer_range));
    let (dtype, (low, high)) =
        found.ok_or_else(|| error!("cannot compute with {}", ty.element()))?;
    Ok((dtype, [low as f64, high as f64]))
}
