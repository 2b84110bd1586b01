//! Cuts and joins tensors of any element type along their first axis.

use std::ops::Range;

use tenfold_ir::{DType, Dims, Result, Tensor, error};
use tenfold_tensor::element_count;
use tenfold_tensor::limits::check_allocation;

/// Zeros, or empty strings.
pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Tensor> {
    Ok(match dtype {
        DType::String => Tensor::from_strings(&[], vec![Vec::new()])?.take(shape, |_| 0)?,
        _ => Tensor::filled(dtype, shape, |_| ())?,
    })
}

/// The slices in `range`, which must exist. Numbers are shared, not copied.
pub fn rows(tensor: &Tensor, range: Range<usize>) -> Result<Tensor> {
    let mut shape = Dims::from(tensor.shape());
    shape[0] = range.len();
    let each: usize = shape[1..].iter().product();
    let (start, end, width) = (range.start * each, range.end * each, tensor.dtype().width());
    let Some(buffer) = tensor.buffer() else {
        return Ok(Tensor::from_strings(&shape, tensor.as_strings()?[start..end].to_vec())?);
    };
    let bytes = buffer.slice(start * width..end * width);
    let bytes = bytes.ok_or_else(|| error!("takes rows outside a tensor"))?;
    Ok(Tensor::from_buffer(tensor.dtype(), &shape, bytes)?)
}

/// The elements of `parts`, one after another, which must be of type `dtype` and fill `shape`.
pub fn join_rows(dtype: DType, shape: &[usize], parts: &[&Tensor]) -> Result<Tensor> {
    if dtype == DType::String {
        let strings = || parts.iter().flat_map(|part| part.as_strings().unwrap_or_default());
        check_allocation(element_count(shape)?, size_of::<Vec<u8>>())?;
        check_allocation(strings().map(Vec::len).sum(), 1)?;
        return Ok(Tensor::from_strings(shape, strings().cloned().collect())?);
    }
    Ok(Tensor::filled(dtype, shape, |mut rest| {
        for part in parts {
            let (bytes, after) = rest.split_at_mut(part.bytes().len());
            bytes.copy_from_slice(part.bytes());
            rest = after;
        }
    })?)
}
