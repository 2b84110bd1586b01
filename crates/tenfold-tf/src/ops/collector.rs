//! Builds the results of host ops that move elements of any type.

use std::borrow::Cow;
use std::ops::Range;

use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{Buffer, element_count};

use super::prelude::*;

/// The elements of a tensor of known shape, added in row-major order.
pub struct Collector {
    dtype: DType,
    shape: Dims,
    bytes: Vec<u8>,
    strings: Vec<Vec<u8>>,
    /// The bytes in `strings`, which are not known in advance.
    text: usize,
}

impl Collector {
    pub fn new(dtype: DType, shape: &[usize]) -> Result<Collector> {
        let count = element_count(shape)?;
        let bytes = Vec::with_capacity(check_allocation(count, dtype.width())?);
        let strings = with_room(if dtype == DType::String { count } else { 0 })?;
        Ok(Collector { dtype, shape: shape.into(), bytes, strings, text: 0 })
    }

    /// Adds the elements of `source` at these row-major positions.
    pub fn push(&mut self, source: &Tensor, positions: Range<usize>) -> Result<()> {
        let (dtype, found) = (self.dtype, source.dtype());
        ensure!(found == dtype, "needs values of {dtype}, but got {found}");
        let Range { start, end } = positions;
        let missing = || error!("needs {end} values, but got {}", source.len());
        if dtype == DType::String {
            let strings = source.as_strings()?.get(start..end).ok_or_else(missing)?;
            self.text += strings.iter().map(Vec::len).sum::<usize>();
            check_allocation(self.text, 1)?;
            self.strings.extend_from_slice(strings);
        } else {
            let bytes = start.saturating_mul(dtype.width())..end.saturating_mul(dtype.width());
            self.bytes.extend_from_slice(source.bytes().get(bytes).ok_or_else(missing)?);
        }
        Ok(())
    }

    /// Adds all of `source`, `times` times.
    pub fn repeat(&mut self, source: &Tensor, times: usize) -> Result<()> {
        let length = source.len();
        if self.dtype == DType::String || times < 2 || length == 0 {
            return (0..times.min(length * times)).try_for_each(|_| self.push(source, 0..length));
        }
        let start = self.bytes.len();
        let end = start + source.bytes().len() * times;
        self.push(source, 0..length)?;
        while self.bytes.len() < end {
            let doubled = (self.bytes.len() - start).min(end - self.bytes.len());
            self.bytes.extend_from_within(start..start + doubled);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Tensor> {
        Ok(match self.dtype {
            DType::String => Tensor::from_strings(&self.shape, self.strings)?,
            dtype => Tensor::from_buffer(dtype, &self.shape, Buffer::new(self.bytes))?,
        })
    }
}

/// The elements of `parts` one after another, in this shape.
pub fn joined<'a>(
    dtype: DType,
    shape: &[usize],
    parts: impl IntoIterator<Item = &'a Tensor>,
) -> Result<Tensor> {
    let mut all = Collector::new(dtype, shape)?;
    parts.into_iter().try_for_each(|part| all.push(part, 0..part.len()))?;
    all.finish()
}

/// A vector of the elements at these positions, which must exist.
pub fn picked(source: &Tensor, positions: &[usize]) -> Result<Tensor> {
    Ok(source.take(&[positions.len()], |at| positions[at])?)
}

/// An empty vector with room for `count` items, if the memory budget allows them.
pub fn with_room<T>(count: usize) -> Result<Vec<T>> {
    check_allocation(count, size_of::<T>())?;
    Ok(Vec::with_capacity(count))
}

/// The integers of an operand, borrowed if they are `i64`.
pub fn integers(operand: &Operand) -> Result<Cow<'_, [i64]>> {
    Ok(match operand.data()?.dtype() {
        DType::I64 => operand.slice()?.into(),
        _ => operand.i64s()?.into(),
    })
}

/// The first integer of an operand.
pub fn integer(name: &str, operand: &Operand) -> Result<i64> {
    integers(operand)?.first().copied().ok_or_else(|| error!("needs a value in '{name}'"))
}

/// A vector of positions or sizes, which must fit `dtype`.
pub fn exact_indices(dtype: DType, values: &[usize]) -> Result<Tensor> {
    match dtype {
        DType::I64 => Ok(Tensor::vector(values.iter().map(|&value| value as i64).collect())),
        DType::I32 => {
            let narrow = |&value: &usize| {
                i32::try_from(value).map_err(|_| error!("cannot give {value} as an int32"))
            };
            Ok(Tensor::vector(values.iter().map(narrow).collect::<Result<_>>()?))
        }
        _ => Err(error!("needs indices of int32 or int64, but got {dtype}")),
    }
}

/// The type of a tensor with these sizes.
pub fn sized<const RANK: usize>(dims: [Dim; RANK], element: impl Into<Type>) -> Type {
    Type::tensor(dims.into_iter().collect(), element)
}

/// The type of a vector of unknown length.
pub fn any_vector(element: impl Into<Type>) -> Type {
    sized([Dim::UNKNOWN], element)
}

/// `shape` between other axes.
pub fn surrounded(before: &[Dim], shape: &Shape, after: &[Dim]) -> Shape {
    shape.dims().map_or(Shape::UNRANKED, |dims| [before, dims, after].concat()[..].into())
}
