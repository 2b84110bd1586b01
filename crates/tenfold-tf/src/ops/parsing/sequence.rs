//! The three generations of the op that parses `tf.SequenceExample`.

use std::sync::Arc;

use tenfold_tensor::element_count;

use super::columns::{
    Column, Features, Keys, Lists, SparseResults, Table, expect_batch, expect_count, keys_in,
    keys_of, lengths, padded,
};
use crate::formats::example::{FeatureValues, Part, for_each_item};
use crate::host::rows::zeros;
use crate::ops::collector::{any_vector, exact_indices, surrounded, with_room};
use crate::ops::prelude::*;

/// What an op wants from each `SequenceExample`.
struct Sequences<'a> {
    context: Features<'a>,
    sparse_types: &'a [DType],
    dense_types: &'a [DType],
    dense_shapes: &'a [Shape],
    ragged_types: &'a [DType],
    split_types: &'a [DType],
    /// Whether the results include the number of steps in each dense list.
    has_lengths: bool,
}

/// The steps of each example: their values, and where each example's steps start.
fn steps(column: Column, dtype: DType, width: Option<usize>) -> Result<(Lists, Vec<usize>)> {
    let (mut lists, mut splits) = (Lists::new(dtype)?, vec![0]);
    for (row, list) in column.values.iter().enumerate() {
        let step = |feature| {
            let found = lists.push(feature)?;
            let width = width.unwrap_or(found);
            ensure!(found == width, "expected {width} values in each step, but found {found}");
            Ok(())
        };
        for_each_item(list.unwrap_or_default(), step).map_err(|cause| column.fault(row, cause))?;
        splits.push(lists.splits.len() - 1);
    }
    Ok((lists, splits))
}

impl Sequences<'_> {
    fn verify(&self) -> Result<()> {
        self.context.verify()?;
        expect_count("feature_list_dense_shapes", self.dense_shapes.len(), self.dense_types.len())?;
        let (splits, count) = (self.split_types.len(), self.ragged_types.len());
        expect_count("feature_list_ragged_split_types", splits, count)?;
        for &dtype in [self.sparse_types, self.dense_types, self.ragged_types].into_iter().flatten()
        {
            FeatureValues::new(dtype)?;
        }
        for shape in self.dense_shapes {
            ensure!(shape.is_static(), "needs known sizes for each step, but got {shape}");
        }
        Ok(())
    }

    fn types(&self) -> Result<Vec<Type>> {
        let (batch, mut types) = (self.context.serialized.shape(), self.context.types()?);
        types.extend(SparseResults::types(self.sparse_types, Dim::from(batch.rank()) + 2));
        for (&dtype, shape) in self.dense_types.iter().zip(self.dense_shapes) {
            let list = surrounded(&[Dim::UNKNOWN], shape, &[]);
            types
                .push(Type::tensor(surrounded(&[], batch, list.dims().unwrap_or_default()), dtype));
        }
        if self.has_lengths {
            types.extend(self.dense_types.iter().map(|_| Type::tensor(batch.clone(), DType::I64)));
        }
        types.extend(self.ragged_types.iter().map(|&dtype| any_vector(dtype)));
        types.extend(self.split_types.iter().map(|&dtype| self.context.splits_type(dtype)));
        types.extend(self.split_types.iter().map(|&dtype| any_vector(dtype)));
        Ok(types)
    }

    /// `optional` tells for each dense list whether an example may lack it.
    fn parse(&self, context: &Keys, keys: &Keys, optional: &[bool]) -> Result<Vec<Tensor>> {
        expect_count("feature_list_sparse_keys", keys[0].len(), self.sparse_types.len())?;
        expect_count("feature_list_dense_keys", keys[1].len(), self.dense_types.len())?;
        expect_count("feature_list_ragged_keys", keys[2].len(), self.ragged_types.len())?;
        expect_count("feature_list_dense_missing_assumed_empty", optional.len(), keys[1].len())?;
        let mut results = self.context.parse(context)?;
        let table = Table::scan(self.context.serialized, Part::FeatureLists, keys)?;
        let (mut columns, batch) = (table.columns(), self.context.serialized.data()?.shape());

        let mut sparse = SparseResults::default();
        for (&dtype, column) in self.sparse_types.iter().zip(&mut columns) {
            let (lists, outer) = steps(column, dtype, None)?;
            let mut indices = with_room(lists.count() * (batch.len() + 2))?;
            let (values, inner) = lists.finish()?;
            for (row, ends) in outer.windows(2).enumerate() {
                for (step, length) in lengths(&inner[ends[0]..=ends[1]]).enumerate() {
                    for at in 0..length {
                        let index = [row, step, at].map(|at| at as i64);
                        indices.extend_from_slice(&index[1 - batch.len()..]);
                    }
                }
            }
            let longest = [&outer, &inner].map(|splits| lengths(splits).max().unwrap_or(0));
            sparse.push(indices, values, &[batch, &longest].concat())?;
        }
        results.extend(sparse.finish());

        let mut step_counts = Vec::new();
        let dense = self.dense_types.iter().zip(self.dense_shapes).zip(optional);
        for (((&dtype, shape), &is_optional), column) in dense.zip(&mut columns) {
            if !is_optional && let Some(row) = column.values.iter().position(Option::is_none) {
                return Err(column.missing(row));
            }
            let step = shape.to_static().unwrap_or_default();
            let (lists, outer) = steps(column, dtype, Some(element_count(&step)?))?;
            let (values, inner) = lists.finish()?;
            let counts: Vec<usize> = lengths(&outer).collect();
            let shape = [batch, &[counts.iter().copied().max().unwrap_or(0)], &step].concat();
            let splits: Vec<usize> = outer.iter().map(|&step| inner[step]).collect();
            results.push(padded(values, &splits, &zeros(dtype, &[])?, &shape)?);
            step_counts.push(exact_indices(DType::I64, &counts)?.reshape(batch)?);
        }
        results.extend(step_counts.into_iter().filter(|_| self.has_lengths));

        let (mut outer_splits, mut inner_splits) = (Vec::new(), Vec::new());
        for ((&dtype, &split), column) in
            self.ragged_types.iter().zip(self.split_types).zip(columns)
        {
            let (lists, outer) = steps(column, dtype, None)?;
            let (values, inner) = lists.finish()?;
            results.push(values);
            outer_splits.push(self.context.batch_splits(split, &outer)?);
            inner_splits.push(exact_indices(split, &inner)?);
        }
        results.extend(outer_splits.into_iter().chain(inner_splits));
        Ok(results)
    }
}

/// The [`Sequences`] of an op, none of them ragged. All three ops name their fields alike.
macro_rules! sequences {
    ($op:ident) => {
        Sequences {
            context: Features {
                is_context: true,
                ..Features::plain(
                    &$op.serialized,
                    &$op.context_sparse_types,
                    &$op.context_dense_defaults,
                    &$op.context_dense_shapes,
                )
            },
            sparse_types: &$op.feature_list_sparse_types,
            dense_types: &$op.feature_list_dense_types,
            dense_shapes: &$op.feature_list_dense_shapes,
            ragged_types: &[],
            split_types: &[],
            has_lengths: true,
        }
    };
}

fn are_among(keys: &[&[u8]], listed: &[&[u8]]) -> Vec<bool> {
    keys.iter().map(|key| listed.contains(key)).collect()
}

host_op! {
    /// The context and the feature lists of one sequence example or of a vector of them.
    Pure "tf.ParseSequenceExampleV2" ParseSequenceExampleV2(
        serialized: Text,
        debug_name: Text,
        context_sparse_keys: Text,
        context_dense_keys: Text,
        context_ragged_keys: Text,
        feature_list_sparse_keys: Text,
        feature_list_dense_keys: Text,
        feature_list_ragged_keys: Text,
        feature_list_dense_missing_assumed_empty: Bool,
        context_dense_defaults: [Tensor],
    ) {
        context_sparse_types: List<DType> => |op| derived::group(op, 1),
        context_ragged_value_types: List<DType> => |op| derived::group(op, 4),
        context_ragged_split_types: List<DType> => |op| derived::group(op, 5),
        context_dense_shapes: List<Shape> = List::default(),
        feature_list_sparse_types: List<DType> => |op| derived::group(op, 7),
        feature_list_dense_types: List<DType> => |op| derived::group(op, 9),
        feature_list_ragged_value_types: List<DType> => |op| derived::group(op, 11),
        feature_list_ragged_split_types: List<DType> => |op| derived::group(op, 12),
        feature_list_dense_shapes: List<Shape> = List::default(),
    } -> [context_sparse_indices], [context_sparse_values], [context_sparse_shapes],
        [context_dense_values], [context_ragged_values], [context_ragged_row_splits],
        [feature_list_sparse_indices], [feature_list_sparse_values], [feature_list_sparse_shapes],
        [feature_list_dense_values], [feature_list_dense_lengths], [feature_list_ragged_values],
        [feature_list_ragged_outer_splits], [feature_list_ragged_inner_splits]
}

impl ParseSequenceExampleV2 {
    fn sequences(&self) -> Sequences<'_> {
        let mut sequences = sequences!(self);
        sequences.context.ragged_types = &self.context_ragged_value_types;
        sequences.context.split_types = &self.context_ragged_split_types;
        sequences.ragged_types = &self.feature_list_ragged_value_types;
        sequences.split_types = &self.feature_list_ragged_split_types;
        sequences
    }
}

impl HostRules for ParseSequenceExampleV2 {
    fn verify(&self) -> Result<()> {
        expect_batch(&self.serialized, Some(&self.debug_name))?;
        self.sequences().verify()
    }

    fn infer(&self) -> Result<Vec<Type>> {
        self.sequences().types()
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let context = [
            keys_in([&self.context_sparse_keys])?,
            keys_in([&self.context_dense_keys])?,
            keys_in([&self.context_ragged_keys])?,
        ];
        let lists = [
            keys_in([&self.feature_list_sparse_keys])?,
            keys_in([&self.feature_list_dense_keys])?,
            keys_in([&self.feature_list_ragged_keys])?,
        ];
        let optional = self.feature_list_dense_missing_assumed_empty.slice()?;
        self.sequences().parse(&context, &lists, optional)
    }
}

host_op! {
    /// The context and the feature lists of a vector of sequence examples.
    Pure "tf.ParseSequenceExample" ParseSequenceExample(
        serialized: Text,
        debug_name: Text,
        context_dense_defaults: [Tensor],
    ) {
        feature_list_dense_missing_assumed_empty: List<Arc<[u8]>>,
        context_sparse_keys: List<Arc<[u8]>>,
        context_dense_keys: List<Arc<[u8]>>,
        feature_list_sparse_keys: List<Arc<[u8]>>,
        feature_list_dense_keys: List<Arc<[u8]>>,
        context_dense_count "Ncontext_dense": usize
            => |op| tenfold_ir::AttributeValue::into_attribute(op.operands.len().checked_sub(2)?),
        context_sparse_types: List<DType> => |op| derived::group(op, 1),
        context_dense_shapes: List<Shape> = List::default(),
        feature_list_sparse_types: List<DType> => |op| derived::group(op, 5),
        feature_list_dense_types: List<DType> => |op| derived::group(op, 7),
        feature_list_dense_shapes: List<Shape> = List::default(),
    } -> [context_sparse_indices], [context_sparse_values], [context_sparse_shapes],
        [context_dense_values], [feature_list_sparse_indices], [feature_list_sparse_values],
        [feature_list_sparse_shapes], [feature_list_dense_values], [feature_list_dense_lengths]
}

impl HostRules for ParseSequenceExample {
    fn verify(&self) -> Result<()> {
        let (stated, count) = (self.context_dense_count, self.context_dense_defaults.len());
        ensure!(stated == count, "needs {stated} 'context_dense_defaults', but got {count}");
        expect_batch(&self.serialized, Some(&self.debug_name))?;
        sequences!(self).verify()
    }

    fn infer(&self) -> Result<Vec<Type>> {
        sequences!(self).types()
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let context =
            [keys_of(&self.context_sparse_keys), keys_of(&self.context_dense_keys), vec![]];
        let dense = keys_of(&self.feature_list_dense_keys);
        let optional = are_among(&dense, &keys_of(&self.feature_list_dense_missing_assumed_empty));
        let lists = [keys_of(&self.feature_list_sparse_keys), dense, vec![]];
        sequences!(self).parse(&context, &lists, &optional)
    }
}

host_op! {
    /// The context and the feature lists of one sequence example.
    Pure "tf.ParseSingleSequenceExample" ParseSingleSequenceExample(
        serialized: Text,
        feature_list_dense_missing_assumed_empty: Text,
        context_sparse_keys: [Text],
        context_dense_keys: [Text],
        feature_list_sparse_keys: [Text],
        feature_list_dense_keys: [Text],
        context_dense_defaults: [Tensor],
        debug_name: Text,
    ) {
        context_sparse_types: List<DType> => |op| derived::group(op, 1),
        context_dense_shapes: List<Shape> = List::default(),
        feature_list_sparse_types: List<DType> => |op| derived::group(op, 5),
        feature_list_dense_types: List<DType> => |op| derived::group(op, 7),
        feature_list_dense_shapes: List<Shape> = List::default(),
    } -> [context_sparse_indices], [context_sparse_values], [context_sparse_shapes],
        [context_dense_values], [feature_list_sparse_indices], [feature_list_sparse_values],
        [feature_list_sparse_shapes], [feature_list_dense_values]
}

impl ParseSingleSequenceExample {
    fn sequences(&self) -> Sequences<'_> {
        Sequences { has_lengths: false, ..sequences!(self) }
    }
}

impl HostRules for ParseSingleSequenceExample {
    fn verify(&self) -> Result<()> {
        self.serialized.expect_rank("serialized", 0)?;
        self.sequences().verify()
    }

    fn infer(&self) -> Result<Vec<Type>> {
        self.sequences().types()
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let context =
            [keys_in(&self.context_sparse_keys)?, keys_in(&self.context_dense_keys)?, vec![]];
        let dense = keys_in(&self.feature_list_dense_keys)?;
        let optional =
            are_among(&dense, &keys_in([&self.feature_list_dense_missing_assumed_empty])?);
        let lists = [keys_in(&self.feature_list_sparse_keys)?, dense, vec![]];
        self.sequences().parse(&context, &lists, &optional)
    }
}
