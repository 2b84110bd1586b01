//! Joins tensors along their first axis, and takes them apart again.

use std::ops::Range;

use tenfold_tensor::{Dims, Tensor, row_major_strides};

fn with_rows(tensor: &Tensor, rows: usize) -> Dims {
    [rows].into_iter().chain(tensor.shape()[1..].iter().copied()).collect()
}

fn row_length(tensor: &Tensor) -> usize {
    tensor.shape()[1..].iter().product()
}

/// The rows of `parts`, and then copies of the first row until there are `rows`.
pub fn join(parts: &[&Tensor], rows: usize) -> Option<Tensor> {
    let (first, shape) = (parts[0], with_rows(parts[0], rows));
    let missing = rows - parts.iter().map(|part| part.shape()[0]).sum::<usize>();
    let filler = slice(first, 0..1)?;
    let parts = parts.iter().copied().chain(std::iter::repeat_n(&filler, missing));
    if first.as_strings().is_ok() {
        let strings = parts.flat_map(|part| part.as_strings().unwrap_or_default());
        return Tensor::from_strings(&shape, strings.cloned().collect()).ok();
    }
    let fill = |mut rest: &mut [u8]| {
        for bytes in parts.filter_map(Tensor::buffer) {
            if let Some(target) = rest.split_off_mut(..bytes.len()) {
                target.copy_from_slice(bytes);
            }
        }
    };
    Tensor::filled(first.dtype(), &shape, fill).ok()
}

pub fn slice(tensor: &Tensor, rows: Range<usize>) -> Option<Tensor> {
    let (shape, length) = (with_rows(tensor, rows.len()), row_length(tensor));
    let range = |width: usize| rows.start * length * width..rows.end * length * width;
    match tensor.buffer() {
        Some(bytes) => {
            Tensor::from_buffer(tensor.dtype(), &shape, bytes.slice(range(tensor.dtype().width()))?)
        }
        None => Tensor::from_strings(&shape, tensor.as_strings().ok()?.get(range(1))?.into()),
    }
    .ok()
}

/// Gives tensors of one rank the same sizes on all axes but the first. As in TensorFlow Serving,
/// each is filled with its first element.
pub fn pad_to_largest(tensors: Vec<&mut Tensor>) -> Option<()> {
    let mut largest: Dims = tensors.first()?.shape().into();
    for tensor in &tensors {
        largest.iter_mut().zip(tensor.shape()).for_each(|(most, &size)| *most = size.max(*most));
    }
    for tensor in tensors {
        largest[0] = tensor.shape()[0];
        if tensor.shape() == &largest[..] {
            continue;
        }
        let (shape, strides) = (tensor.shape(), row_major_strides(tensor.shape()));
        let source = |mut position: usize| {
            let mut source = 0;
            for axis in (0..shape.len()).rev() {
                let index = position % largest[axis];
                if index >= shape[axis] {
                    return 0;
                }
                (source, position) = (source + index * strides[axis], position / largest[axis]);
            }
            source
        };
        *tensor = Some(&*tensor).filter(|own| !own.is_empty())?.take(&largest, source).ok()?;
    }
    Some(())
}

/// Whether two results differ by no more than sums in another order do.
pub fn agree(a: &Tensor, b: &Tensor) -> bool {
    let dtype = a.dtype();
    if a == b || a.shape() != b.shape() || !(dtype.is_float() || dtype.is_complex()) {
        return a == b;
    }
    let tolerance = match dtype.real().bits() {
        64 => 1e-9,
        32 => 1e-4,
        _ => 1e-2,
    };
    let sizes = a.scalars().map(|value| value.to_complex().norm());
    let bound = tolerance * sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
    a.scalars().zip(b.scalars()).all(|(a, b)| {
        let (a, b) = (a.to_complex(), b.to_complex());
        a == b || (a.is_nan() && b.is_nan()) || (a - b).norm() <= bound
    })
}
