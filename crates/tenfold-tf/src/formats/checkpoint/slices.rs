//! Tensors that are saved, or asked for, in rectangular parts.

use std::ops::Range;

use tenfold_ir::{DType, Dims, Result, Tensor, ensure, error};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::row_major_strides;

use crate::formats::proto::{Extent, TensorSlice};

/// A range of each axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Region(Vec<Range<usize>>);

impl Region {
    pub fn whole(dims: &[usize]) -> Region {
        Region(dims.iter().map(|&size| 0..size).collect())
    }

    /// The part of a tensor of shape `dims` that `slice` describes.
    pub fn of(slice: &TensorSlice, dims: &[usize]) -> Result<Region> {
        let range = |(extent, &size): (&Extent, &usize)| {
            let Some(length) = extent.length else { return Some(0..size) };
            let start = usize::try_from(extent.start).ok()?;
            Some(start..start.checked_add(length.try_into().ok()?).filter(|&end| end <= size)?)
        };
        let ranges: Option<Vec<_>> = slice.extents.iter().zip(dims).map(range).collect();
        let ranges = ranges.filter(|_| slice.extents.len() == dims.len());
        ranges.map(Region).ok_or_else(|| error!("has a slice that lies outside its shape {dims:?}"))
    }

    /// Reads a request such as `10 4 0,5:-`: the whole shape, then a start and length or a dash
    /// for each axis. An empty one asks for everything.
    pub fn parse(request: &str, dims: &[usize]) -> Result<Region> {
        if !request.contains(' ') {
            return Ok(Region::whole(dims));
        }
        let (_, slice) = parse(request)
            .filter(|(whole, _)| whole[..] == *dims)
            .ok_or_else(|| error!("has the shape {dims:?}, but the graph asks for '{request}'"))?;
        Region::of(&slice, dims)
    }

    pub fn dims(&self) -> Dims {
        self.0.iter().map(Range::len).collect()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    pub fn intersect(&self, other: &Region) -> Region {
        let both = |(a, b): (&Range<usize>, &Range<usize>)| a.start.max(b.start)..a.end.min(b.end);
        Region(self.0.iter().zip(&other.0).map(both).collect())
    }

    /// Where each row of this region starts in the row-major elements of `outer`.
    fn rows_in(&self, outer: &Region) -> impl Iterator<Item = usize> {
        let strides = row_major_strides(&outer.dims());
        (0..self.len()).step_by(self.row_length().max(1)).map(move |mut position| {
            let mut offset = 0;
            for ((own, outer), stride) in self.0.iter().zip(&outer.0).zip(&strides).rev() {
                offset += (own.start - outer.start + position % own.len()) * stride;
                position /= own.len();
            }
            offset
        })
    }

    fn row_length(&self) -> usize {
        self.0.last().map_or(1, Range::len)
    }
}

/// The whole shape and the slice in a request; see [`Region::parse`].
pub fn parse(request: &str) -> Option<(Dims, TensorSlice)> {
    let (shape, extents) = request.rsplit_once(' ')?;
    let extent = |text: &str| match text.split_once(',') {
        Some((start, length)) => {
            Some(Extent { start: start.parse().ok()?, length: Some(length.parse().ok()?) })
        }
        None => (text == "-").then(Extent::default),
    };
    let whole = shape.split(' ').map(|size| size.parse().ok()).collect::<Option<_>>()?;
    Some((whole, TensorSlice { extents: extents.split(':').map(extent).collect::<Option<_>>()? }))
}

/// Copies a range of a part's elements to a range of the whole.
type CopyRow<'a> = dyn FnMut(&Tensor, Range<usize>, Range<usize>) + 'a;

/// The elements of `wanted`, shared if one part is just that, and copied otherwise.
pub fn assemble(dtype: DType, wanted: &Region, parts: &[(Region, Tensor)]) -> Result<Tensor> {
    if let Some((_, tensor)) = parts.iter().find(|(region, _)| region == wanted) {
        return Ok(tensor.clone());
    }
    let covered: usize = parts.iter().map(|(region, _)| region.intersect(wanted).len()).sum();
    ensure!(covered == wanted.len(), "has slices for {covered} of {} elements", wanted.len());
    let for_each_row = |copy: &mut CopyRow| {
        for (region, tensor) in parts {
            let shared = region.intersect(wanted);
            let length = shared.row_length();
            for (from, to) in shared.rows_in(region).zip(shared.rows_in(wanted)) {
                copy(tensor, from..from + length, to..to + length);
            }
            tensor.buffer().inspect(|bytes| bytes.release(0..bytes.len()));
        }
    };
    if dtype == DType::String {
        check_allocation(covered, size_of::<Vec<u8>>())?;
        let mut strings = vec![Vec::new(); covered];
        for_each_row(&mut |part, from, to| {
            part.as_strings()
                .into_iter()
                .for_each(|part| strings[to.clone()].clone_from_slice(&part[from.clone()]));
        });
        return Ok(Tensor::from_strings(&wanted.dims(), strings)?);
    }
    let in_bytes = |range: Range<usize>| range.start * dtype.width()..range.end * dtype.width();
    Ok(Tensor::filled(dtype, &wanted.dims(), |bytes| {
        for_each_row(&mut |part, from, to| {
            if let Some(part) = part.buffer() {
                bytes[in_bytes(to)].copy_from_slice(&part[in_bytes(from)]);
            }
        });
    })?)
}

/// The key under which a slice of the tensor `name` is stored. Its encoding sorts as its parts do.
pub fn key(name: &[u8], slice: &TensorSlice) -> Vec<u8> {
    let mut key = vec![0];
    for &byte in name {
        key.push(byte);
        key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
    }
    key.extend([0, 1]);
    // The rank's length in bytes, and the rank, which is at most 32.
    match slice.extents.len() {
        0 => key.push(0),
        rank => key.extend([1, rank as u8]),
    }
    for extent in &slice.extents {
        push_signed(&mut key, extent.start);
        push_signed(&mut key, extent.length.unwrap_or(-1));
    }
    key
}

/// Writes `value` big-endian in as few bytes as leave room to flip one leading bit for each.
fn push_signed(key: &mut Vec<u8>, value: i64) {
    let bits = 65 - (if value < 0 { !value } else { value }).leading_zeros() as usize;
    let length = bits.div_ceil(7);
    let marked = i128::from(value) ^ (((1 << length) - 1) << (7 * length));
    key.extend(&marked.to_be_bytes()[16 - length..]);
}
