//! Ops that pick or make the rows of a ragged tensor.

use tenfold_tensor::Element;

use super::splits::{
    Ragged, RowSplits, derived_rank, derived_splits, ragged_types, uniform_levels,
};
use crate::ops::collector::{any_vector, integers, sized, with_room};
use crate::ops::operands::first;
use crate::ops::prelude::*;

host_op! {
    /// The rows at `indices`, whose axes after the first become ragged ones.
    Pure "tf.RaggedGather" RaggedGather(
        params_nested_splits: [U & Index],
        params_dense_values: Tensor,
        indices: Index,
    ) { output_ragged_rank "OUTPUT_RAGGED_RANK": usize => derived_rank }
        -> [output_nested_splits], output_dense_values
}

impl HostRules for RaggedGather {
    fn verify(&self) -> Result<()> {
        self.params_dense_values.expect_rank_at_least("params_dense_values", 1)?;
        let (given, rank) = (self.params_nested_splits.len(), self.output_ragged_rank);
        let found = self.indices.rank().map_or(rank, |axes| (axes + given).saturating_sub(1));
        ensure!(found == rank, "gives {found} ragged axes, but 'OUTPUT_RAGGED_RANK' is {rank}");
        Ok(())
    }

    fn infer(&self) -> Result<Vec<Type>> {
        let splits = first("params_nested_splits", &self.params_nested_splits)?.dtype()?;
        let values = match self.params_dense_values.dims() {
            Some(dims) => {
                self.params_dense_values.with_dims([&[Dim::UNKNOWN], &dims[1..]].concat())
            }
            None => self.params_dense_values.unranked(),
        };
        ragged_types(self.output_ragged_rank, splits, values?)
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let params = Ragged::read(&self.params_nested_splits, &self.params_dense_values)?;
        let (rows, shape) = (params.count(0)?, self.indices.data()?.shape());
        let run = |&index: &i64| match usize::try_from(index) {
            Ok(row) if row < rows => Ok(row..row + 1),
            _ => Err(error!("needs indices in [0, {rows}), but got {index}")),
        };
        let runs = integers(&self.indices)?.iter().map(run).collect::<Result<_>>()?;
        let mut picked = params.select(0, runs)?;
        picked.levels.splice(..usize::from(shape.is_empty()), uniform_levels(shape)?);
        picked.into_tensors(self.params_nested_splits[0].dtype()?)
    }
}

host_op! {
    /// A row for each range from a start to below a limit. A scalar serves for every row.
    Pure "tf.RaggedRange" RaggedRange(starts: (T & Real), limits: T, deltas: T)
        { splits_type "Tsplits": DType => derived_splits } -> rt_nested_splits, rt_dense_values
}

impl RaggedRange {
    fn rows(&self) -> Result<Dim> {
        let operands = [&self.starts, &self.limits, &self.deltas];
        let vectors = operands.into_iter().filter(|operand| operand.rank() != Some(0));
        if vectors.clone().count() == 0 {
            return Ok(1.into());
        }
        let shape = crate::ops::operands::common_shape(vectors)?;
        ensure!(shape.rank() <= Some(1), "needs scalars or vectors, but got the shape {shape}");
        Ok(shape.dim(0))
    }

    fn ranges<T: Element + PartialOrd + Default>(
        &self,
        steps: fn(T, T, T) -> f64,
        add: fn(T, T) -> T,
    ) -> Result<[Tensor; 2]> {
        let operands: [&[T]; 3] =
            [self.starts.slice()?, self.limits.slice()?, self.deltas.slice()?];
        let range = |row: usize| operands.map(|values| values[row.min(values.len() - 1)]);
        let mut splits = RowSplits::new();
        for row in 0..self.rows()?.get().unwrap_or(0) {
            let [start, limit, delta] = range(row);
            ensure!(delta != T::default(), "needs deltas that are not 0");
            let is_empty = if delta > T::default() { limit < start } else { limit > start };
            let length = if is_empty { 0.0 } else { steps(start, limit, delta) };
            ensure!(length >= 0.0, "needs finite ranges");
            splits.push(length as usize);
        }
        let (row_splits, mut values) =
            (splits.to_tensor(self.splits_type)?, with_room(splits.end())?);
        for (row, positions) in splits.rows().enumerate() {
            let [start, _, delta] = range(row);
            let terms = std::iter::successors(Some(start), |&value| Some(add(value, delta)));
            values.extend(terms.take(positions.len()));
        }
        Ok([row_splits, Tensor::vector(values)])
    }
}

impl HostRules for RaggedRange {
    fn infer(&self) -> Result<[Type; 2]> {
        Ok([sized([self.rows()? + 1], self.splits_type), any_vector(self.starts.dtype()?)])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        fn whole<T: Into<i64>>(start: T, limit: T, delta: T) -> f64 {
            limit.into().abs_diff(start.into()).div_ceil(delta.into().unsigned_abs()) as f64
        }
        match self.starts.dtype()? {
            DType::I32 => self.ranges(whole, i32::wrapping_add),
            DType::I64 => self.ranges(whole, i64::wrapping_add),
            DType::F32 => {
                self.ranges(|a: f32, b, by| ((b - a) / by).abs().ceil().into(), |a, b| a + b)
            }
            _ => self.ranges(|a: f64, b, by| ((b - a) / by).abs().ceil(), |a, b| a + b),
        }
    }
}
