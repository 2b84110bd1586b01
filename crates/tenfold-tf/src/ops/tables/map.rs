//! The entries of a table whose keys are scalars.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenfold_ir::DType;

use super::column::{Cells, Column};

/// Most keys are this short, and so lie in the map itself.
type Key = SmallVec<[u8; 16]>;

pub struct Map {
    /// For the bytes of each key, its row of `values`.
    rows: FxHashMap<Key, usize>,
    /// The rows of keys that were removed.
    free: Vec<usize>,
    pub values: Column,
}

impl Map {
    pub fn new(value: DType) -> Map {
        Map { rows: FxHashMap::default(), free: Vec::new(), values: Column::new(value) }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn reserve(&mut self, count: usize) {
        self.rows.reserve(count);
    }

    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.rows.get(key).copied()
    }

    pub fn insert(&mut self, key: &[u8], value: Cells) {
        let count = self.rows.len();
        let mut is_new = false;
        let row = *self.rows.entry(key.into()).or_insert_with(|| {
            is_new = self.free.is_empty();
            self.free.pop().unwrap_or(count)
        });
        if is_new { self.values.push(value) } else { self.values.set_row(row, value) }
    }

    pub fn remove(&mut self, key: &[u8]) {
        self.free.extend(self.rows.remove(key));
    }

    /// Each key with its row, in the order of the rows.
    pub fn entries(&self) -> Vec<(usize, &[u8])> {
        let mut entries: Vec<_> = self.rows.iter().map(|(key, &row)| (row, &key[..])).collect();
        entries.sort_unstable();
        entries
    }
}
