//! The features that an op wants from a batch of examples, and their dense, sparse and ragged forms.
//!
//! One pass over the examples finds where each wanted feature lies. Each feature is then decoded
//! for the whole batch, straight into its result.

use rustc_hash::FxHashMap;
use tenfold_ir::Error;
use tenfold_tensor::element_count;
use tenfold_tensor::limits::check_allocation;

use crate::formats::example::{FeatureValues, Part, for_each_entry};
use crate::host::rows::zeros;
use crate::ops::collector::{Collector, any_vector, exact_indices, sized, surrounded, with_room};
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;

/// The names of the sparse, the dense and the ragged features.
pub type Keys<'a> = [Vec<&'a [u8]>; 3];

pub fn keys_in<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Result<Vec<&'a [u8]>> {
    let mut keys = Vec::new();
    for operand in operands {
        keys.extend(operand.strings()?.iter().map(Vec::as_slice));
    }
    Ok(keys)
}

pub fn keys_of(attribute: &[std::sync::Arc<[u8]>]) -> Vec<&[u8]> {
    attribute.iter().map(|key| &key[..]).collect()
}

pub fn expect_count(name: &str, found: impl Into<Dim>, count: usize) -> Result<()> {
    let found = found.into();
    ensure!(found.is_compatible(count), "needs {count} entries in '{name}', but got {found}");
    Ok(())
}

/// Expects one example or a vector of them, and no names or one for each.
pub fn expect_batch(serialized: &Operand, names: Option<&Operand>) -> Result<()> {
    let rank = serialized.rank().unwrap_or(0);
    ensure!(rank <= 1, "needs 'serialized' to be a scalar or a vector, but got rank {rank}");
    match names {
        Some(names) if names.shape().element_count().get().is_some_and(|count| count > 0) => {
            names.expect_shape("names", serialized.shape())
        }
        _ => Ok(()),
    }
}

/// The encoded value that each example has under one name.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub key: &'a [u8],
    pub values: &'a [Option<&'a [u8]>],
}

impl Column<'_> {
    pub fn fault(&self, example: usize, cause: Error) -> Error {
        let key = String::from_utf8_lossy(self.key);
        cause.about(format_args!("cannot read the feature '{key}' of example {example}:"))
    }

    pub fn missing(&self, example: usize) -> Error {
        let key = String::from_utf8_lossy(self.key);
        error!("needs the feature '{key}', but example {example} does not have it")
    }
}

/// The [`Column`] of each key.
pub struct Table<'a> {
    keys: Vec<&'a [u8]>,
    values: Vec<Option<&'a [u8]>>,
    examples: usize,
}

impl<'a> Table<'a> {
    pub fn scan(serialized: &'a Operand, part: Part, keys: &Keys<'a>) -> Result<Table<'a>> {
        let (examples, keys) = (serialized.strings()?, keys.concat());
        let mut places = FxHashMap::with_capacity_and_hasher(keys.len(), Default::default());
        for (index, &key) in keys.iter().enumerate() {
            if places.insert(key, index * examples.len()).is_some() {
                bail!("needs distinct keys, but got '{}' twice", String::from_utf8_lossy(key));
            }
        }
        let mut values = repeated(&[keys.len(), examples.len()], None)?;
        for (row, example) in examples.iter().enumerate() {
            let keep = |key, value| {
                if let Some(place) = places.get(key) {
                    values[place + row] = Some(value);
                }
            };
            for_each_entry(example, part, keep)
                .map_err(|cause| cause.about(format_args!("cannot read example {row}:")))?;
        }
        Ok(Table { keys, values, examples: examples.len() })
    }

    /// The sparse columns, then the dense ones, then the ragged ones.
    pub fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        self.keys.iter().enumerate().map(|(index, key)| Column {
            key,
            values: &self.values[index * self.examples..][..self.examples],
        })
    }
}

/// Lists of values, one after another.
pub struct Lists {
    values: FeatureValues,
    /// Where each list starts, and where the last one ends.
    pub splits: Vec<usize>,
}

impl Lists {
    pub fn new(dtype: DType) -> Result<Lists> {
        Ok(Lists { values: FeatureValues::new(dtype)?, splits: vec![0] })
    }

    /// A list for each example. One that lacks the feature has an empty list.
    fn of(column: Column, dtype: DType) -> Result<Lists> {
        let mut lists = Lists::new(dtype)?;
        for (row, feature) in column.values.iter().enumerate() {
            lists.push(feature.unwrap_or_default()).map_err(|cause| column.fault(row, cause))?;
        }
        Ok(lists)
    }

    /// Adds an encoded feature, and gives its length.
    pub fn push(&mut self, feature: &[u8]) -> Result<usize> {
        let length = self.values.append(feature)?;
        self.splits.push(self.values.count());
        Ok(length)
    }

    pub fn count(&self) -> usize {
        self.values.count()
    }

    /// All values as a vector, and the splits.
    pub fn finish(self) -> Result<(Tensor, Vec<usize>)> {
        let count = self.values.count();
        Ok((self.values.into_tensor(&[count])?, self.splits))
    }
}

pub fn lengths(splits: &[usize]) -> impl Iterator<Item = usize> + Clone {
    splits.windows(2).map(|ends| ends[1] - ends[0])
}

/// The runs of `values` between `splits`, each padded to the same share of `shape`.
pub fn padded(values: Tensor, splits: &[usize], pad: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let count = element_count(shape)?;
    if count == values.len() {
        return Ok(values.reshape(shape)?);
    }
    let (mut all, width) = (Collector::new(values.dtype(), shape)?, count / (splits.len() - 1));
    for ends in splits.windows(2) {
        all.push(&values, ends[0]..ends[1])?;
        all.repeat(pad, width - (ends[1] - ends[0]))?;
    }
    all.finish()
}

/// The indices, the values and the shapes of several sparse tensors.
#[derive(Default)]
pub struct SparseResults([Vec<Tensor>; 3]);

impl SparseResults {
    pub fn push(&mut self, indices: Vec<i64>, values: Tensor, shape: &[usize]) -> Result<()> {
        self.0[0].push(Tensor::from_vec(&[values.len(), shape.len()], indices)?);
        self.0[1].push(values);
        self.0[2].push(exact_indices(DType::I64, shape)?);
        Ok(())
    }

    pub fn finish(self) -> Vec<Tensor> {
        self.0.into_iter().flatten().collect()
    }

    pub fn types(dtypes: &[DType], rank: Dim) -> Vec<Type> {
        let indices = dtypes.iter().map(|_| sized([Dim::UNKNOWN, rank], DType::I64));
        let values = dtypes.iter().map(|&dtype| any_vector(dtype));
        indices.chain(values).chain(dtypes.iter().map(|_| sized([rank], DType::I64))).collect()
    }
}

/// What an op wants from each `Example`, or from the context of each `SequenceExample`.
pub struct Features<'a> {
    pub serialized: &'a Operand,
    pub sparse_types: &'a [DType],
    pub dense_defaults: &'a [Operand],
    pub dense_shapes: &'a [Shape],
    pub ragged_types: &'a [DType],
    pub split_types: &'a [DType],
    pub is_context: bool,
}

impl<'a> Features<'a> {
    /// Features of an `Example`, none of them ragged.
    pub fn plain(
        serialized: &'a Operand,
        sparse_types: &'a [DType],
        dense_defaults: &'a [Operand],
        dense_shapes: &'a [Shape],
    ) -> Features<'a> {
        Features {
            serialized,
            sparse_types,
            dense_defaults,
            dense_shapes,
            ragged_types: &[],
            split_types: &[],
            is_context: false,
        }
    }

    pub fn verify(&self) -> Result<()> {
        expect_count("dense_shapes", self.dense_shapes.len(), self.dense_defaults.len())?;
        expect_count("ragged_split_types", self.split_types.len(), self.ragged_types.len())?;
        for &dtype in self.sparse_types.iter().chain(self.ragged_types) {
            FeatureValues::new(dtype)?;
        }
        for (default, shape) in self.dense_defaults.iter().zip(self.dense_shapes) {
            FeatureValues::new(default.dtype()?)?;
            let is_list = !self.is_context && shape.dims().is_some_and(is_list_shape);
            if is_list {
                default.expect_one_element("dense_defaults")?;
            } else {
                ensure!(shape.is_static(), "needs known sizes in 'dense_shapes', but got {shape}");
                if default.shape().element_count().get().is_some_and(|count| count > 0) {
                    default.expect_shape("dense_defaults", shape)?;
                }
            }
        }
        Ok(())
    }

    pub fn types(&self) -> Result<Vec<Type>> {
        let rank = Dim::from(self.serialized.rank()) + 1;
        let mut types = SparseResults::types(self.sparse_types, rank);
        for (default, shape) in self.dense_defaults.iter().zip(self.dense_shapes) {
            let shape = surrounded(&[], self.serialized.shape(), shape.dims().unwrap_or_default());
            types.push(default.with_shape(shape)?);
        }
        types.extend(self.ragged_types.iter().map(|&dtype| any_vector(dtype)));
        types.extend(self.split_types.iter().map(|&dtype| self.splits_type(dtype)));
        Ok(types)
    }

    pub fn splits_type(&self, dtype: DType) -> Type {
        match self.is_context && self.serialized.rank() != Some(1) {
            true => Type::unranked(dtype),
            false => any_vector(dtype),
        }
    }

    /// Where each example's values start. One that is not in a batch has no such splits, and
    /// TensorFlow gives a stand-in.
    pub fn batch_splits(&self, dtype: DType, splits: &[usize]) -> Result<Tensor> {
        match (self.serialized.rank(), self.is_context) {
            (Some(0), true) => zeros(dtype, &[]),
            (Some(0), false) => zeros(dtype, &[0]),
            _ => exact_indices(dtype, splits),
        }
    }

    /// The sparse indices, values and shapes, the dense values, and the ragged values and splits.
    pub fn parse(&self, keys: &Keys) -> Result<Vec<Tensor>> {
        expect_count("sparse_keys", keys[0].len(), self.sparse_types.len())?;
        expect_count("dense_keys", keys[1].len(), self.dense_defaults.len())?;
        expect_count("ragged_keys", keys[2].len(), self.ragged_types.len())?;
        let table = Table::scan(self.serialized, Part::Features, keys)?;
        let (mut columns, batch) = (table.columns(), self.serialized.data()?.shape());

        let mut sparse = SparseResults::default();
        for (&dtype, column) in self.sparse_types.iter().zip(&mut columns) {
            let (values, splits) = Lists::of(column, dtype)?.finish()?;
            let mut indices = with_room(values.len() * (batch.len() + 1))?;
            for (row, length) in lengths(&splits).enumerate() {
                for at in 0..length {
                    indices.extend_from_slice(&[row as i64, at as i64][1 - batch.len()..]);
                }
            }
            let longest = lengths(&splits).max().unwrap_or(0);
            sparse.push(indices, values, &[batch, &[longest]].concat())?;
        }
        let mut results = sparse.finish();
        let dense = self.dense_defaults.iter().zip(self.dense_shapes);
        for ((default, shape), column) in dense.zip(&mut columns) {
            let known = shape.dims().unwrap_or_default().iter().filter_map(|dim| dim.get());
            let (known, default) = (known.collect::<Dims>(), default.data()?);
            results.push(match shape.is_static() {
                true => self.fixed(column, batch, &known, default)?,
                false => padded_lists(column, batch, &known, default)?,
            });
        }
        let mut row_splits = Vec::new();
        for ((&dtype, &split), column) in
            self.ragged_types.iter().zip(self.split_types).zip(columns)
        {
            let (values, splits) = Lists::of(column, dtype)?.finish()?;
            results.push(values);
            row_splits.push(self.batch_splits(split, &splits)?);
        }
        results.extend(row_splits);
        Ok(results)
    }

    fn fixed(
        &self,
        column: Column,
        batch: &[usize],
        shape: &[usize],
        default: &Tensor,
    ) -> Result<Tensor> {
        let (mut values, length) = (FeatureValues::new(default.dtype())?, element_count(shape)?);
        let text = default.as_strings().map_or(0, |all| all.iter().map(Vec::len).sum());
        check_allocation(column.values.len(), default.len() * size_of::<Vec<u8>>() + text)?;
        if self.is_context && column.values.is_empty() && default.len() != length {
            return Err(column.missing(0));
        }
        for (row, feature) in column.values.iter().enumerate() {
            // In an `Example`, a feature that holds no list counts as left out.
            match feature.filter(|feature| self.is_context || !feature.is_empty()) {
                None if default.is_empty() => return Err(column.missing(row)),
                None => values.extend(default)?,
                Some(feature) => {
                    let found = values.append(feature).map_err(|cause| column.fault(row, cause))?;
                    if found != length {
                        let cause = error!("expected {length} values, but found {found}");
                        return Err(column.fault(row, cause));
                    }
                }
            }
        }
        values.into_tensor(&batch.iter().chain(shape).copied().collect::<Dims>())
    }
}

/// Whether only the first size is unknown.
fn is_list_shape(dims: &[Dim]) -> bool {
    !dims.is_empty() && dims.iter().enumerate().all(|(axis, dim)| dim.is_known() == (axis > 0))
}

/// Any number of steps of this shape from each example, padded to the most that one has.
fn padded_lists(column: Column, batch: &[usize], step: &[usize], pad: &Tensor) -> Result<Tensor> {
    let (values, splits) = Lists::of(column, pad.dtype())?.finish()?;
    let width = element_count(step)?;
    for (row, length) in lengths(&splits).enumerate() {
        if !length.is_multiple_of(width) {
            let cause = error!("expected a multiple of {width} values, but found {length}");
            return Err(column.fault(row, cause));
        }
    }
    let steps = lengths(&splits).max().unwrap_or(0) / width.max(1);
    padded(values, &splits, pad, &[batch, &[steps], step].concat())
}
