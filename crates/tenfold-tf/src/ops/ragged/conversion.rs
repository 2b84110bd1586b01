//! Ragged tensors as dense and sparse ones.

use tenfold_ir::attribute_enum;
use tenfold_tensor::{element_count, row_major_strides};

use super::splits::{Ragged, RowSplits};
use crate::ops::collector::{Collector, integer, integers, with_room};
use crate::ops::numbers::repeated;
use crate::ops::operands::first;
use crate::ops::prelude::*;
use crate::ops::sparse::coo;

attribute_enum! {
    /// What a tensor that cuts values into rows holds.
    pub RowPartition {
        FirstDimSize = "FIRST_DIM_SIZE",
        ValueRowIds = "VALUE_ROWIDS",
        RowSplits = "ROW_SPLITS",
    }
}

host_op! {
    /// The dense tensor whose rows are cut, or padded with `default_value`, to fit `shape`. A size
    /// of -1, or a scalar -1 for all of them, is that of the longest row.
    Pure "tf.RaggedTensorToTensor" RaggedTensorToTensor(
        shape: Index,
        values: T,
        default_value: T,
        row_partition_tensors: [U & Index],
    ) { row_partition_types: List<RowPartition> } -> result
}

impl RaggedTensorToTensor {
    /// The number of ragged axes.
    fn depth(&self) -> usize {
        self.row_partition_types.iter().filter(|&&kind| kind != RowPartition::FirstDimSize).count()
    }

    /// The result's shape as far as `shape` and the values tell it.
    fn wanted(&self) -> Result<Shape> {
        let outer = vec![Dim::UNKNOWN; self.depth() + 1];
        let implied = self.values.dims().map(|dims| [&outer, &dims[1..]].concat()[..].into());
        let implied: Shape = implied.unwrap_or(Shape::UNRANKED);
        let Some(sizes) =
            self.shape.ints().filter(|sizes| self.shape.rank() != Some(0) || sizes != &[-1])
        else {
            return Ok(implied);
        };
        self.shape.expect_rank("shape", 1)?;
        ensure!(
            sizes.iter().all(|&size| size >= -1),
            "needs sizes of -1 or more, but got {sizes:?}"
        );
        let given: Shape = sizes.into_iter().map(Dim::from_signed).collect();
        let shape = given.merge(&implied);
        shape.ok_or_else(|| error!("cannot give the shape {given} to a ragged tensor of {implied}"))
    }

    /// The number of outermost rows, and the splits of each ragged axis.
    fn levels(&self) -> Result<(usize, Vec<RowSplits>)> {
        let (mut outermost, mut rows, mut levels) = (None, 0, Vec::new());
        for (kind, partition) in self.row_partition_types.iter().zip(&self.row_partition_tensors) {
            let level = match kind {
                RowPartition::FirstDimSize => {
                    rows = to_size(
                        "row_partition_tensors",
                        integer("row_partition_tensors", partition)?,
                    )?;
                    continue;
                }
                RowPartition::RowSplits if partition.data()?.is_empty() && !levels.is_empty() => {
                    RowSplits::new()
                }
                RowPartition::RowSplits => RowSplits::read(partition)?,
                RowPartition::ValueRowIds => from_row_ids(&integers(partition)?, rows)?,
            };
            let (found, is_inner) = (level.count(), !levels.is_empty());
            ensure!(!is_inner || found <= rows, "needs splits for {rows} rows, but got {found}");
            level.expect_cover(level.end())?;
            outermost.get_or_insert(found);
            rows = level.end();
            levels.push(level);
        }
        Ok((outermost.unwrap_or(rows), levels))
    }
}

fn from_row_ids(ids: &[i64], rows: usize) -> Result<RowSplits> {
    ensure!(ids.is_sorted(), "needs row ids that never fall");
    let mut lengths = repeated(&[rows], 0)?;
    for &id in ids {
        let length = usize::try_from(id).ok().and_then(|row| lengths.get_mut(row));
        *length.ok_or_else(|| error!("needs row ids in [0, {rows}), but got {id}"))? += 1;
    }
    let mut splits = RowSplits::new();
    lengths.into_iter().for_each(|length| splits.push(length));
    Ok(splits)
}

/// `default` in the shape of one value.
fn broadcast(default: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let own = default.shape();
    let fits = own.len() <= shape.len()
        && own.iter().rev().zip(shape.iter().rev()).all(|(own, size)| own == size || *own == 1);
    ensure!(fits, "cannot broadcast 'default_value' of shape {own:?} to {shape:?}");
    let strides = row_major_strides(shape);
    let source = |position: usize| {
        let along = own.iter().zip(&strides[shape.len() - own.len()..]);
        along.fold(0, |source, (size, stride)| source * size + position / stride % size)
    };
    Ok(default.take(shape, source)?)
}

impl HostRules for RaggedTensorToTensor {
    fn verify(&self) -> Result<()> {
        let (kinds, count) = (&self.row_partition_types, self.row_partition_tensors.len());
        ensure!(kinds.len() == count, "needs {count} partition types, but got {}", kinds.len());
        ensure!(
            self.depth() > 0
                && kinds[0] != RowPartition::ValueRowIds
                && !kinds[1..].contains(&RowPartition::FirstDimSize),
            "needs row splits, or the number of rows and then row ids, but got {:?}",
            kinds.0
        );
        self.values.expect_rank_at_least("values", 1)
    }

    fn infer(&self) -> Result<Type> {
        self.values.with_shape(self.wanted()?)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let ((rows, levels), values) = (self.levels()?, self.values.data()?);
        let (wanted, inner) = (self.wanted()?, &values.shape()[1..]);
        let fitting = [rows].into_iter().chain(levels.iter().map(RowSplits::longest));
        let outer: Dims = fitting
            .enumerate()
            .map(|(axis, size)| wanted.dim(axis).get().unwrap_or(size))
            .collect();
        let (shape, default) =
            ([&outer[..], inner].concat(), broadcast(self.default_value.data()?, inner)?);
        let mut dense = Collector::new(values.dtype(), &shape)?;
        if element_count(&shape)? == 0 {
            return dense.finish();
        }
        // Each run of items that stay together, with the place of its first in the result.
        let strides = row_major_strides(&outer);
        let mut runs = vec![(0..rows.min(outer[0]), 0)];
        for (axis, level) in levels.iter().enumerate() {
            let mut below = Vec::new();
            for (run, place) in runs {
                for row in run.start..run.end.min(level.count()) {
                    let items = level.span(row..row + 1);
                    let kept = items.start..items.start + items.len().min(outer[axis + 1]);
                    below.push((kept, place + (row - run.start) * strides[axis]));
                }
            }
            runs = below;
        }
        let (width, mut filled) = (default.len(), 0);
        for (run, place) in runs {
            dense.repeat(&default, place - filled)?;
            filled = place + run.len();
            dense.push(values, run.start.saturating_mul(width)..run.end.saturating_mul(width))?;
        }
        dense.repeat(&default, element_count(&outer)? - filled)?;
        dense.finish()
    }
}

host_op! {
    /// The sparse tensor with an entry for each value.
    Pure "tf.RaggedTensorToSparse" RaggedTensorToSparse(rt_nested_splits: [U & Index], rt_dense_values: Tensor)
        -> sparse_indices, sparse_values, sparse_dense_shape
}

impl HostRules for RaggedTensorToSparse {
    fn verify(&self) -> Result<()> {
        first("rt_nested_splits", &self.rt_nested_splits)?;
        self.rt_dense_values.expect_rank_at_least("rt_dense_values", 1)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        let values = &self.rt_dense_values;
        let rank = Dim::from(values.rank()) + self.rt_nested_splits.len();
        Ok(coo::types(values.shape().element_count(), rank, values.ty.element().clone()))
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let input = Ragged::read(&self.rt_nested_splits, &self.rt_dense_values)?;
        let (inner, count) = (&input.values.shape()[1..], input.values.len());
        let mut shape = vec![input.count(0)? as i64];
        let mut indices: Vec<i64> = (0..shape[0]).collect();
        for (depth, level) in input.levels.iter().enumerate() {
            level.expect_cover(input.count(depth + 1)?)?;
            // Values with no elements have no indices, however many they are.
            let lengths = level.rows().map(|row| if count == 0 { 0 } else { row.len() });
            indices = extended(&indices, shape.len(), lengths)?;
            shape.push(level.longest() as i64);
        }
        for &size in inner {
            let lengths = std::iter::repeat_n(size, indices.len() / shape.len());
            indices = extended(&indices, shape.len(), lengths)?;
            shape.push(size as i64);
        }
        coo::results(indices, input.values.reshape(&[count])?, shape)
    }
}

/// Each index of `rank` coordinates, followed in turn by each number below its length.
fn extended(
    indices: &[i64],
    rank: usize,
    lengths: impl Iterator<Item = usize> + Clone,
) -> Result<Vec<i64>> {
    let mut longer = with_room(lengths.clone().sum::<usize>().saturating_mul(rank + 1))?;
    for (index, length) in indices.chunks_exact(rank).zip(lengths) {
        for at in 0..length as i64 {
            longer.extend_from_slice(index);
            longer.push(at);
        }
    }
    Ok(longer)
}
