//! Copies elements from place to place, whatever their type.

use tenfold_ir::{DType, Dims, Result, Scalar, Tensor, ensure};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{Buffer, element_count, row_major_strides};

/// The positions `start + index · strides` for each index of a shape, in row-major order.
/// Arithmetic wraps, so a stride may stand for a negative number.
#[derive(Clone)]
pub(crate) struct Positions {
    /// The index, size and stride of each axis, innermost first.
    axes: Vec<(usize, usize, usize)>,
    next: usize,
    remaining: usize,
}

impl Positions {
    pub fn new(dims: &[usize], strides: &[usize], start: usize) -> Positions {
        let axes = dims.iter().zip(strides).rev().filter(|(size, _)| **size != 1);
        Positions {
            axes: axes.map(|(&size, &stride)| (0, size, stride)).collect(),
            next: start,
            remaining: dims.iter().fold(1, |count: usize, &size| count.saturating_mul(size)),
        }
    }

    /// The positions, in a dense tensor of `outer` sizes, of a box of `dims` at `starts` that
    /// takes every `steps`-th element.
    pub fn within(outer: &[usize], dims: &[usize], starts: &[usize], steps: &[usize]) -> Positions {
        let strides = row_major_strides(outer);
        let start = scaled(starts, &strides).into_iter().fold(0, usize::wrapping_add);
        Positions::new(dims, &scaled(steps, &strides), start)
    }
}

impl Iterator for Positions {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.remaining = self.remaining.checked_sub(1)?;
        let position = self.next;
        for (index, size, stride) in &mut self.axes {
            *index += 1;
            self.next = self.next.wrapping_add(*stride);
            if index < size {
                break;
            }
            *index = 0;
            self.next = self.next.wrapping_sub(stride.wrapping_mul(*size));
        }
        Some(position)
    }
}

/// Each stride times its factor.
pub(crate) fn scaled(factors: &[usize], strides: &[usize]) -> Dims {
    factors.iter().zip(strides).map(|(factor, stride)| stride.wrapping_mul(*factor)).collect()
}

/// Strides for `rank` axes: `strides` on `axes`, and 0 on the others.
pub(crate) fn spread(rank: usize, axes: &[usize], strides: &[usize]) -> Dims {
    let mut all = Dims::from_elem(0, rank);
    for (&axis, &stride) in axes.iter().zip(strides) {
        all[axis] = stride;
    }
    all
}

/// A tensor of `dims` with the elements at `positions`.
pub(crate) fn take(
    tensor: &Tensor,
    dims: &[usize],
    mut positions: impl Iterator<Item = usize>,
) -> Result<Tensor> {
    Ok(tensor.take(dims, |_| positions.next().unwrap_or(0))?)
}

pub(crate) fn broadcast(tensor: &Tensor, dims: &[usize], axes: &[usize]) -> Result<Tensor> {
    let moves: Dims = tensor.shape().iter().map(|&size| usize::from(size != 1)).collect();
    let strides = spread(dims.len(), axes, &scaled(&moves, &row_major_strides(tensor.shape())));
    take(tensor, dims, Positions::new(dims, &strides, 0))
}

pub(crate) fn transpose(tensor: &Tensor, permutation: &[usize]) -> Result<Tensor> {
    if permutation.is_sorted() {
        return Ok(tensor.clone());
    }
    let strides = row_major_strides(tensor.shape());
    let (dims, strides): (Dims, Dims) =
        permutation.iter().map(|&axis| (tensor.shape()[axis], strides[axis])).unzip();
    take(tensor, &dims, Positions::new(&dims, &strides, 0))
}

/// The permutation that undoes `permutation`.
pub(crate) fn inverse(permutation: &[usize]) -> Dims {
    let indices: Dims = (0..permutation.len()).collect();
    spread(permutation.len(), permutation, &indices)
}

pub(crate) fn reverse(tensor: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let dims = tensor.shape();
    let first_and_step = |axis| {
        if axes.contains(&axis) { (dims[axis].wrapping_sub(1), usize::MAX) } else { (0, 1) }
    };
    let (starts, steps): (Dims, Dims) = (0..dims.len()).map(first_and_step).unzip();
    slice(tensor, dims, &starts, &steps)
}

pub(crate) fn slice(
    tensor: &Tensor,
    dims: &[usize],
    starts: &[usize],
    steps: &[usize],
) -> Result<Tensor> {
    take(tensor, dims, Positions::within(tensor.shape(), dims, starts, steps))
}

pub(crate) fn concatenate(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let mut dims: Dims = parts[0].shape().into();
    dims[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
    let mut result = Canvas::zeros(parts[0].dtype(), &dims)?;
    let mut starts = Dims::from_elem(0, dims.len());
    for part in parts {
        result.paste(part, &starts, &ones(dims.len()));
        starts[axis] += part.shape()[axis];
    }
    result.finish()
}

/// The size of an axis whose elements are `step` apart, with these edges added.
pub(crate) fn padded_size(size: usize, (low, high): (i64, i64), step: usize) -> i128 {
    let spread = if size == 0 { 0 } else { (size as i128 - 1).saturating_mul(step as i128) + 1 };
    spread.saturating_add(i128::from(low) + i128::from(high))
}

/// Sets the elements `steps` apart and adds `edges`, filling with the scalar `value`. Negative
/// edges cut, at most down to nothing.
pub(crate) fn pad(
    tensor: &Tensor,
    value: &Tensor,
    edges: &[(i64, i64)],
    steps: &[usize],
) -> Result<Tensor> {
    if edges.iter().all(|&edge| edge == (0, 0)) && steps.iter().all(|&step| step == 1) {
        return Ok(tensor.clone());
    }
    let [mut dims, mut first_kept, mut kept, mut starts] = [const { Dims::new_const() }; 4];
    for ((&size, &edge), &step) in tensor.shape().iter().zip(edges).zip(steps) {
        let (padded, low) = (padded_size(size, edge, step).max(0), i128::from(edge.0));
        // The index of the first element that lands at `place` or after it.
        let landing = |place: i128| {
            ((place - low).max(0) as u128).div_ceil(step as u128).min(size as u128) as usize
        };
        ensure!(padded <= i64::MAX.into(), "a padded size of {padded} is too large");
        dims.push(padded as usize);
        first_kept.push(landing(0));
        kept.push(landing(padded) - landing(0));
        starts.push(landing(0).wrapping_mul(step).wrapping_add(low as usize));
    }
    let mut result = Canvas::of(&value.take(&dims, |_| 0)?)?;
    result.paste(&slice(tensor, &kept, &first_kept, &ones(kept.len()))?, &starts, steps);
    result.finish()
}

pub(crate) fn ones(rank: usize) -> Dims {
    Dims::from_elem(1, rank)
}

/// A tensor that is being written.
pub(crate) struct Canvas {
    dtype: DType,
    dims: Dims,
    words: Vec<u64>,
    byte_count: usize,
}

impl Canvas {
    pub fn zeros(dtype: DType, dims: &[usize]) -> Result<Canvas> {
        ensure!(dtype != DType::String, "cannot compute with strings");
        let byte_count = check_allocation(element_count(dims)?, dtype.width())?;
        Ok(Canvas { dtype, dims: dims.into(), words: vec![0; byte_count.div_ceil(8)], byte_count })
    }

    pub fn of(tensor: &Tensor) -> Result<Canvas> {
        let mut canvas = Canvas::zeros(tensor.dtype(), tensor.shape())?;
        canvas.elements::<u8>().copy_from_slice(&tensor.words());
        Ok(canvas)
    }

    pub fn elements<T: bytemuck::Pod>(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.byte_count / size_of::<T>()]
    }

    fn slot(&mut self, position: usize) -> &mut [u8] {
        let width = self.dtype.width();
        &mut self.elements()[position * width..][..width]
    }

    pub fn get(&mut self, position: usize) -> Scalar {
        let mut bytes = [0; 16];
        bytes[..self.dtype.width()].copy_from_slice(self.slot(position));
        Scalar::from_bits(self.dtype, u128::from_le_bytes(bytes))
    }

    pub fn set(&mut self, position: usize, value: Scalar) {
        let bytes = value.to_bits(self.dtype).to_le_bytes();
        let slot = self.slot(position);
        slot.copy_from_slice(&bytes[..slot.len()]);
    }

    /// Writes `part`, which must fit, at `starts`, with its elements `steps` apart.
    pub fn paste(&mut self, part: &Tensor, starts: &[usize], steps: &[usize]) {
        fn copy<const WIDTH: usize>(from: &[u8], to: &mut [u8], positions: Positions) {
            let to = to.as_chunks_mut::<WIDTH>().0;
            for (element, position) in from.as_chunks().0.iter().zip(positions) {
                to[position] = *element;
            }
        }
        let positions = Positions::within(&self.dims, part.shape(), starts, steps);
        let copy = match self.dtype.width() {
            1 => copy::<1>,
            2 => copy::<2>,
            4 => copy::<4>,
            8 => copy::<8>,
            _ => copy::<16>,
        };
        copy(&part.words(), self.elements(), positions);
    }

    pub fn finish(self) -> Result<Tensor> {
        let words = Buffer::from_vec(self.words);
        let bytes = words.slice(0..self.byte_count).unwrap_or(words);
        Ok(Tensor::from_buffer(self.dtype, &self.dims, bytes)?)
    }
}
