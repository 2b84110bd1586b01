//! Ops that join strings.

use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{element_count, row_major_strides};

use super::{Bytes, Strings, TextOperand, bytes, positions, vector_of};
use crate::ops::operands::{common_shape, resolve_distinct_axes};
use crate::ops::prelude::*;

host_op! {
    /// Joins the strings at each position of `inputs`. A scalar stands at every position.
    Pure "tf.StringJoin" StringJoin(inputs: [Text]) { separator: Bytes = bytes("") } -> output
}

impl HostRules for StringJoin {
    fn infer(&self) -> Result<Type> {
        let mut shaped =
            self.inputs.iter().filter(|input| input.rank().is_some_and(|rank| rank > 0)).peekable();
        let are_scalars =
            shaped.peek().is_none() && self.inputs.iter().all(|input| input.rank().is_some());
        Ok(Type::tensor(
            if are_scalars { Shape::SCALAR } else { common_shape(shaped)? },
            DType::String,
        ))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let inputs: Vec<&[Vec<u8>]> =
            self.inputs.iter().map(Contents::strings).collect::<Result<_>>()?;
        let (shape, mut joined) = (self.infer()?.static_dims()?, Strings::default());
        for position in 0..element_count(&shape)? {
            let parts = inputs.iter().map(|input| &input[position % input.len()][..]);
            joined.push_joined(parts, &self.separator)?;
        }
        joined.shaped(&shape)
    }
}

host_op! {
    /// Joins the strings along some axes. The first that is named runs fastest.
    Pure "tf.ReduceJoin" ReduceJoin(inputs: Text, reduction_indices: Index)
        { keep_dims: bool = false, separator: Bytes = bytes("") } -> output
}

impl HostRules for ReduceJoin {
    fn infer(&self) -> Result<Type> {
        let (Some(dims), Some(axes)) = (self.inputs.dims(), self.reduction_indices.ints()) else {
            return if self.keep_dims { self.inputs.same_rank() } else { self.inputs.unranked() };
        };
        let axes = resolve_distinct_axes(&axes, dims.len())?;
        self.inputs.with_dims((0..dims.len()).filter_map(|axis| match axes.contains(&axis) {
            true => self.keep_dims.then_some(Dim::from(1)),
            false => Some(dims[axis]),
        }))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (strings, sizes) = (self.inputs.strings()?, self.inputs.data()?.shape());
        let reduced = resolve_distinct_axes(&self.reduction_indices.i64s()?, sizes.len())?;
        let kept: Vec<usize> =
            (0..sizes.len()).rev().filter(|axis| !reduced.contains(axis)).collect();
        let strides = row_major_strides(sizes);
        // The offsets that some axes span, of which the first runs fastest.
        let offsets = |axes: &[usize]| -> Result<Vec<usize>> {
            let count = axes.iter().map(|&axis| sizes[axis]).product();
            check_allocation(count, size_of::<Vec<u8>>())?;
            let offset = |index: usize| {
                let step = |(offset, left): (usize, usize), &axis: &usize| {
                    (offset + left % sizes[axis] * strides[axis], left / sizes[axis])
                };
                axes.iter().fold((0, index), step).0
            };
            Ok((0..count).map(offset).collect())
        };
        let (inner, mut joined) = (offsets(&reduced)?, Strings::default());
        for outer in offsets(&kept)? {
            joined.push_joined(inner.iter().map(|at| &strings[outer + at][..]), &self.separator)?;
        }
        joined.shaped(&self.infer()?.static_dims()?)
    }
}

host_op! {
    /// Joins the rows of `inputs` that are in each segment.
    Pure "tf.UnsortedSegmentJoin" UnsortedSegmentJoin(inputs: Text, segment_ids: Index, num_segments: Index)
        { separator: Bytes = bytes("") } -> output
}

impl HostRules for UnsortedSegmentJoin {
    fn verify(&self) -> Result<()> {
        self.num_segments.expect_rank("num_segments", 0)?;
        self.segment_ids.expect_rank_at_least("segment_ids", 1)?;
        let (Some(dims), Some(rank)) = (self.inputs.dims(), self.segment_ids.rank()) else {
            return Ok(());
        };
        self.inputs.expect_rank_at_least("inputs", rank)?;
        self.segment_ids.expect_shape("segment_ids", &dims[..rank].into())
    }

    fn infer(&self) -> Result<Type> {
        let count =
            self.num_segments.int().map(|count| to_size("num_segments", count)).transpose()?;
        let (Some(dims), Some(rank)) = (self.inputs.dims(), self.segment_ids.rank()) else {
            return self.inputs.unranked();
        };
        self.inputs.with_dims([Dim::from(count)].iter().chain(&dims[rank..]).copied())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (strings, shape) = (self.inputs.strings()?, self.infer()?.static_dims()?);
        let (count, width) = (element_count(&shape)?, element_count(&shape[1..])?);
        check_allocation(count, size_of::<Vec<u8>>())?;
        check_allocation(strings.len(), self.separator.len())?;
        let mut joined = vec![Vec::new(); count];
        for (row, id) in self.segment_ids.i64s()?.into_iter().enumerate() {
            let segment = usize::try_from(id).ok().filter(|&segment| segment < shape[0]);
            let segment = segment
                .ok_or_else(|| error!("needs segments in [0, {}), but got {id}", shape[0]))?;
            for (whole, part) in
                joined[segment * width..][..width].iter_mut().zip(&strings[row * width..])
            {
                if !whole.is_empty() {
                    whole.extend_from_slice(&self.separator);
                }
                whole.extend_from_slice(part);
            }
        }
        Ok(Tensor::from_strings(&shape, joined)?)
    }
}

host_op! {
    /// Joins each run of neighbours in each row of a ragged matrix, after padding the row.
    Pure "tf.StringNGrams" StringNGrams(data: Text, data_splits: Index) {
        separator: Bytes, ngram_widths: Vec<usize>, left_pad: Bytes, right_pad: Bytes,
        pad_width: i32, preserve_short_sequences: bool,
    } -> ngrams, ngrams_splits
}

impl HostRules for StringNGrams {
    fn verify(&self) -> Result<()> {
        let is_fit = |width: &usize| (1..=i32::MAX as usize).contains(width);
        ensure!(self.ngram_widths.iter().all(is_fit), "needs 'ngram_widths' to be positive");
        self.data.expect_rank("data", 1)?;
        self.data_splits.expect_rank("data_splits", 1)
    }

    fn infer(&self) -> Result<[Type; 2]> {
        Ok([vector_of(DType::String), self.data_splits.with_dims([self.data_splits.dim(0)])?])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        let (words, mut ngrams) = (self.data.strings()?, Strings::default());
        if self.data_splits.data()?.is_empty() {
            return Ok([
                Tensor::from_strings(&[words.len()], vec![vec![]; words.len()])?,
                self.data_splits.data()?.clone(),
            ]);
        }
        let mut splits = vec![0];
        for row in self.data_splits.rows("data_splits", words.len())? {
            let before = ngrams.len();
            // TensorFlow pads no row if all are empty.
            for &width in self.ngram_widths.iter().filter(|_| !words.is_empty()) {
                self.add_ngrams(&words[row.clone()], width, &mut ngrams)?;
            }
            if self.preserve_short_sequences && ngrams.len() == before && !row.is_empty() {
                let width = row.len() + 2 * to_size("pad_width", self.pad_width.into())?;
                self.add_ngrams(&words[row], width, &mut ngrams)?;
            }
            splits.push(ngrams.len() as i64);
        }
        Ok([ngrams.vector()?, positions(splits, self.data_splits.dtype()?)?])
    }
}

impl StringNGrams {
    fn add_ngrams(&self, words: &[Vec<u8>], width: usize, ngrams: &mut Strings) -> Result<()> {
        let padding = usize::try_from(self.pad_width).unwrap_or(usize::MAX).min(width - 1);
        let count = (words.len() + 2 * padding + 1).saturating_sub(width);
        check_allocation(count, width)?;
        let word = |at: usize| match at.checked_sub(padding) {
            None => &self.left_pad[..],
            Some(at) => words.get(at).map_or(&self.right_pad[..], |word| word),
        };
        (0..count).try_for_each(|first| {
            ngrams.push_joined((first..first + width).map(word), &self.separator)
        })
    }
}
