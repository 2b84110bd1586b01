//! A lookup table of any kind.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use tenfold_ir::{DType, Dims, Error, Result, Tensor, bail, ensure, error};
use tenfold_tensor::element_count;

use super::buckets::Buckets;
use super::column::{Cells, Column};
use super::map::Map;

pub struct Table {
    pub key: DType,
    pub value: DType,
    key_shape: Dims,
    value_shape: Dims,
    entries: RwLock<Entries>,
}

pub enum Entries {
    /// A table that will be filled once.
    Awaited,
    Fixed(Map),
    Mutable(Map),
    Dense(Box<Buckets>),
}

/// The integer key or value in these bytes.
pub fn integer(bytes: &[u8]) -> i64 {
    match bytes.try_into() {
        Ok(narrow) => i32::from_le_bytes(narrow).into(),
        Err(_) => bytes.try_into().map_or(0, i64::from_le_bytes),
    }
}

fn not_filled() -> Error {
    error!("uses a table that is not initialized")
        .help("the model's file has nothing that fills it")
}

impl Table {
    pub fn new(key: DType, value: DType, value_shape: Dims, entries: Entries) -> Table {
        let key_shape = match &entries {
            Entries::Dense(buckets) => buckets.layout.empty.shape().into(),
            _ => Dims::new(),
        };
        Table { key, value, key_shape, value_shape, entries: entries.into() }
    }

    fn read(&self) -> RwLockReadGuard<'_, Entries> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Entries> {
        self.entries.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// The number of elements in one key, and in one value.
    fn lengths(&self) -> (usize, usize) {
        (self.key_shape.iter().product(), self.value_shape.iter().product())
    }

    pub fn expect_types(&self, key: DType, value: DType) -> Result<()> {
        ensure!(
            (key, value) == (self.key, self.value),
            "needs a table from {key} to {value}, but got one from {} to {}",
            self.key,
            self.value
        );
        Ok(())
    }

    /// How many keys there are in `keys`, and the shape of their values.
    fn measure(&self, keys: &Tensor) -> Result<(usize, Dims)> {
        let Some(outer) = keys.shape().strip_suffix(&self.key_shape[..]) else {
            bail!("needs keys whose shape ends in {:?}, but got {:?}", self.key_shape, keys.shape())
        };
        Ok((element_count(outer)?, outer.iter().chain(&self.value_shape).copied().collect()))
    }

    /// The number of entries that `keys` and `values` make.
    fn count_entries(&self, keys: &Tensor, values: &Tensor) -> Result<usize> {
        self.expect_types(keys.dtype(), values.dtype())?;
        let (count, shape) = self.measure(keys)?;
        ensure!(
            *values.shape() == *shape,
            "needs values of shape {shape:?}, but got {:?}",
            values.shape()
        );
        Ok(count)
    }

    pub fn len(&self) -> usize {
        match &*self.read() {
            Entries::Awaited => 0,
            Entries::Fixed(map) | Entries::Mutable(map) => map.len(),
            Entries::Dense(buckets) => buckets.entries,
        }
    }

    /// `default` is one value, or one for each key.
    pub fn find(&self, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.expect_types(keys.dtype(), default.dtype())?;
        let ((count, shape), (key_length, length)) = (self.measure(keys)?, self.lengths());
        ensure!(
            *default.shape() == *self.value_shape || *default.shape() == *shape,
            "needs a default of shape {:?} or {shape:?}, but got {:?}",
            self.value_shape,
            default.shape()
        );
        let (entries, mut found) =
            (self.read(), Column::zeros(self.value, element_count(&shape)?)?);
        let has_defaults = matches!(*entries, Entries::Mutable(_)) && *default.shape() == *shape;
        let (keys, default) = (Cells::of(keys), Cells::of(default));
        let mut put = |index: usize, values: Cells, row: Option<usize>| match row {
            Some(row) => found.set_row(index, values.row(row, length)),
            None => found.set_row(index, default.row(if has_defaults { index } else { 0 }, length)),
        };
        match &*entries {
            Entries::Awaited => return Err(not_filled()),
            Entries::Fixed(map) | Entries::Mutable(map) => {
                let values = map.values.cells();
                (0..count).for_each(|index| put(index, values, map.find(keys.get(index))));
            }
            Entries::Dense(buckets) => {
                for index in 0..count {
                    put(index, buckets.values.cells(), buckets.find(keys.row(index, key_length))?);
                }
            }
        }
        found.into_tensor(&shape)
    }

    /// Calls `read` with a function that tells whether a string is a key.
    pub fn with_keys<R>(&self, read: impl FnOnce(&dyn Fn(&[u8]) -> bool) -> R) -> Result<R> {
        ensure!(
            self.key == DType::String && self.key_shape.is_empty(),
            "needs a table whose keys are strings"
        );
        Ok(match &*self.read() {
            Entries::Awaited => return Err(not_filled()),
            Entries::Fixed(map) | Entries::Mutable(map) => read(&|key| map.find(key).is_some()),
            Entries::Dense(buckets) => {
                read(&|key| matches!(buckets.find(Cells::Strings(&[key.into()])), Ok(Some(_))))
            }
        })
    }

    pub fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let (count, (key_length, length)) = (self.count_entries(keys, values)?, self.lengths());
        let (keys, values) = (Cells::of(keys), Cells::of(values));
        match &mut *self.write() {
            Entries::Awaited | Entries::Fixed(_) => {
                bail!("cannot change a table that is not mutable")
            }
            Entries::Mutable(map) => {
                (0..count).for_each(|at| map.insert(keys.get(at), values.row(at, length)))
            }
            Entries::Dense(buckets) => {
                buckets.reserve(count)?;
                (0..count).try_for_each(|at| {
                    buckets.insert(keys.row(at, key_length), values.row(at, length))
                })?;
            }
        }
        Ok(())
    }

    pub fn remove(&self, keys: &Tensor) -> Result<()> {
        self.expect_types(keys.dtype(), self.value)?;
        let (count, keys) = (self.measure(keys)?.0, Cells::of(keys));
        match &mut *self.write() {
            Entries::Awaited | Entries::Fixed(_) => {
                bail!("cannot change a table that is not mutable")
            }
            Entries::Mutable(map) => (0..count).for_each(|at| map.remove(keys.get(at))),
            Entries::Dense(buckets) => {
                (0..count).try_for_each(|at| buckets.remove(keys.row(at, self.lengths().0)))?
            }
        }
        Ok(())
    }

    /// Whether this is a table that is filled once, and that has happened.
    pub fn is_fixed(&self) -> bool {
        matches!(*self.read(), Entries::Fixed(_))
    }

    /// Fills a table that is not mutable. Doing so again with as many entries changes nothing.
    pub fn initialize(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let count = self.count_entries(keys, values)?;
        ensure!(count > 0, "cannot fill a table with no keys");
        let mut entries = self.write();
        match &*entries {
            Entries::Awaited => {}
            Entries::Fixed(map) if map.len() == count => return Ok(()),
            Entries::Fixed(_) => bail!("finds the table already filled with other entries"),
            _ => bail!("needs a table that is not mutable"),
        }
        let mut map = Map::new(self.value);
        map.reserve(count);
        for at in 0..count {
            let (key, value) = (Cells::of(keys).get(at), Cells::of(values).row(at, 1));
            match map.find(key) {
                None => map.insert(key, value),
                Some(row) if map.values.cells().row(row, 1) == value => {}
                Some(_) => bail!("got two values for the key {}", keys.take(&[], |_| at)?),
            }
        }
        *entries = Entries::Fixed(map);
        Ok(())
    }

    /// Replaces all entries with those that [`Table::export`] gave.
    pub fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let (mut entries, (key_length, length)) = (self.write(), self.lengths());
        match &mut *entries {
            Entries::Mutable(map) => {
                let count = self.count_entries(keys, values)?;
                *map = Map::new(self.value);
                map.reserve(count);
                let (keys, values) = (Cells::of(keys), Cells::of(values));
                (0..count).for_each(|at| map.insert(keys.get(at), values.row(at, length)));
                Ok(())
            }
            Entries::Dense(buckets) => {
                self.expect_types(keys.dtype(), values.dtype())?;
                let count = keys.shape().first().copied().unwrap_or(0);
                ensure!(
                    keys.shape() == [count, key_length] && values.shape() == [count, length],
                    "needs rows of {key_length} keys and of {length} values, but got {:?} and {:?}",
                    keys.shape(),
                    values.shape()
                );
                **buckets = Buckets::restored(
                    buckets.layout.clone(),
                    count,
                    Cells::of(keys),
                    Cells::of(values),
                )?;
                Ok(())
            }
            Entries::Awaited | Entries::Fixed(_) => {
                drop(entries);
                self.initialize(keys, values)
            }
        }
    }

    pub fn export(&self) -> Result<[Tensor; 2]> {
        let (key_length, length) = self.lengths();
        match &*self.read() {
            Entries::Awaited => Err(not_filled()),
            Entries::Fixed(map) | Entries::Mutable(map) => {
                let (mut keys, mut values) = (Column::new(self.key), Column::new(self.value));
                for (row, key) in map.entries() {
                    match self.key {
                        DType::String => keys.push(Cells::Strings(&[key.into()])),
                        _ => keys.push(Cells::Numbers { bytes: key, width: key.len() }),
                    }
                    values.push(map.values.cells().row(row, length));
                }
                let shape = [&[map.len()], &self.value_shape[..]].concat();
                Ok([keys.into_tensor(&[map.len()])?, values.into_tensor(&shape)?])
            }
            Entries::Dense(buckets) => Ok([
                buckets.keys.clone().into_tensor(&[buckets.count, key_length])?,
                buckets.values.clone().into_tensor(&[buckets.count, length])?,
            ]),
        }
    }
}
