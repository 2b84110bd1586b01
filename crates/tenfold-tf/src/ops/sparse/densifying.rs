//! Ops that fill in what a sparse or ragged tensor leaves out.

use tenfold_tensor::element_count;

use super::coo::{self, Coo, Sparse, expect_ascending, to_sizes};
use crate::ops::collector::{Collector, any_vector, integers, sized, with_room};
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;

host_op! {
    /// A tensor of `output_shape` that has `default_value` wherever no index points.
    Pure "tf.SparseToDense" SparseToDense(
        sparse_indices: (U & Index),
        output_shape: U,
        sparse_values: T,
        default_value: T,
    ) { validate_indices: bool = true } -> dense
}

impl SparseToDense {
    /// The number of indices, and the length of each.
    fn extent(&self) -> Result<[Dim; 2]> {
        Ok(match self.sparse_indices.dims() {
            None => [Dim::UNKNOWN; 2],
            Some([]) => [1.into(); 2],
            Some(&[count]) => [count, 1.into()],
            Some(&[count, rank]) => [count, rank],
            Some(dims) => bail!("needs indices of rank 2 or less, but got rank {}", dims.len()),
        })
    }
}

impl HostRules for SparseToDense {
    fn verify(&self) -> Result<()> {
        let [count, rank] = self.extent()?;
        self.output_shape.expect_shape("output_shape", &[rank][..].into())?;
        if self.sparse_values.rank() != Some(0) {
            self.sparse_values.expect_shape("sparse_values", &[count][..].into())?;
        }
        self.default_value.expect_rank("default_value", 0)
    }

    fn infer(&self) -> Result<Type> {
        self.sparse_values.with_shape(self.output_shape.to_shape("output_shape")?)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let shape = to_sizes("output_shape", &integers(&self.output_shape)?)?;
        let (values, default) = (self.sparse_values.data()?, self.default_value.data()?);
        let (indices, rank) = (integers(&self.sparse_indices)?, shape.len());
        let (index, total) =
            (|entry: usize| &indices[entry * rank..][..rank], element_count(&shape)?);
        let count = self.extent()?[0].get().unwrap_or(0);
        let mut places = with_room(count)?;
        for entry in 0..count {
            places.push((coo::position(index(entry), &shape)?, entry));
            if self.validate_indices && entry > 0 {
                expect_ascending(index(entry - 1), index(entry))?;
            }
        }
        if !self.validate_indices {
            places.sort_unstable();
        }
        let (mut dense, mut filled) = (Collector::new(values.dtype(), &shape)?, 0);
        for same in places.chunk_by(|a, b| a.0 == b.0) {
            let (position, entry) = same[same.len() - 1];
            let source = if values.rank() == 0 { 0 } else { entry };
            dense.repeat(default, position - filled)?;
            dense.push(values, source..source + 1)?;
            filled = position + 1;
        }
        dense.repeat(default, total - filled)?;
        dense.finish()
    }
}

/// The entries row by row, with `default` at the start of each row that has none; then which rows
/// those are, and where each entry went.
fn fill_empty_rows(input: &Coo, default: &Tensor) -> Result<[Tensor; 4]> {
    input.expect_rank_at_least(1)?;
    let (rows, rank) = (to_size("shape", input.shape[0])?, input.rank());
    let mut next = repeated(&[rows], 0_usize)?;
    for index in input.entries() {
        let count = usize::try_from(index[0]).ok().and_then(|row| next.get_mut(row));
        *count.ok_or_else(|| error!("needs rows in [0, {rows}), but got {}", index[0]))? += 1;
    }
    let is_empty: Vec<bool> = next.iter().map(|&count| count == 0).collect();
    let total = input.count() + is_empty.iter().filter(|&&is_empty| is_empty).count();
    let mut indices = repeated(&[total, rank], 0_i64)?;
    let mut start = 0;
    for (row, count) in next.iter_mut().enumerate() {
        indices[start * rank] = row as i64;
        start += std::mem::replace(count, start).max(1);
    }
    let (mut sources, mut places) = (repeated(&[total], None)?, Vec::with_capacity(input.count()));
    for (entry, index) in input.entries().enumerate() {
        let place = &mut next[index[0] as usize];
        indices[*place * rank..][..rank].copy_from_slice(index);
        sources[*place] = Some(entry);
        places.push(*place as i64);
        *place += 1;
    }
    let mut values = Collector::new(input.values.dtype(), &[total])?;
    for source in sources {
        match source {
            Some(entry) => values.push(input.values, entry..entry + 1)?,
            None => values.push(default, 0..1)?,
        }
    }
    let indices = Tensor::from_vec(&[total, rank], indices)?;
    Ok([indices, values.finish()?, Tensor::vector(is_empty), Tensor::vector(places)])
}

host_op! {
    /// Gives each row that has no entry one with `default_value`.
    Pure "tf.SparseFillEmptyRows" SparseFillEmptyRows(
        indices: Index,
        values: T,
        dense_shape: Index,
        default_value: T,
    ) -> output_indices, output_values, empty_row_indicator, reverse_index_map
}

impl SparseFillEmptyRows {
    fn input(&self) -> Sparse<'_> {
        Sparse(&self.indices, &self.values, &self.dense_shape)
    }
}

impl HostRules for SparseFillEmptyRows {
    fn verify(&self) -> Result<()> {
        self.input().verify()?;
        self.default_value.expect_rank("default_value", 0)
    }

    fn infer(&self) -> Result<[Type; 4]> {
        let [indices, values, _] = self.input().similar();
        Ok([indices, values, any_vector(DType::Bool), sized([self.input().count()], DType::I64)])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 4]> {
        fill_empty_rows(&self.input().read()?, self.default_value.data()?)
    }
}

host_op! {
    /// Gives each row that has no value one with `default_value`.
    Pure "tf.RaggedFillEmptyRows" RaggedFillEmptyRows(
        value_rowids: Index,
        values: T,
        nrows: Index,
        default_value: T,
    ) -> output_value_rowids, output_values, empty_row_indicator, reverse_index_map
}

impl HostRules for RaggedFillEmptyRows {
    fn verify(&self) -> Result<()> {
        self.value_rowids.expect_rank("value_rowids", 1)?;
        self.values.expect_shape("values", &[self.value_rowids.dim(0)][..].into())?;
        self.nrows.expect_rank("nrows", 0)?;
        self.default_value.expect_rank("default_value", 0)
    }

    fn infer(&self) -> Result<[Type; 4]> {
        let values = any_vector(self.values.ty.element().clone());
        let places = sized([self.values.dim(0)], DType::I64);
        Ok([any_vector(DType::I64), values, any_vector(DType::Bool), places])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 4]> {
        let input = Sparse(&self.value_rowids, &self.values, &self.nrows).read()?;
        let mut results = fill_empty_rows(&input, self.default_value.data()?)?;
        results[0] = results[0].reshape(&[results[0].len()])?;
        Ok(results)
    }
}
