//! The entries of a dense table. Its checkpoints and exports are its buckets, so these lie where
//! TensorFlow puts them.

use tenfold_ir::{Result, Tensor, ensure, error};
use tenfold_tensor::element_count;
use tenfold_text::hash::hash64;

use super::column::{Cells, Column};

#[derive(Clone)]
pub struct Layout {
    /// The key in a bucket that was never used.
    pub empty: Tensor,
    /// The key in a bucket whose entry was removed.
    pub deleted: Option<Tensor>,
    /// Zeros, in the shape of one value.
    pub value: Tensor,
    pub max_load: f32,
}

pub struct Buckets {
    pub layout: Layout,
    pub count: usize,
    pub entries: usize,
    pub keys: Column,
    pub values: Column,
}

impl Buckets {
    pub fn new(layout: Layout, count: usize) -> Result<Buckets> {
        ensure!(
            count >= 4 && count.is_power_of_two(),
            "needs 4 buckets or a higher power of 2, but got {count}"
        );
        let zeros =
            |like: &Tensor| Column::zeros(like.dtype(), element_count(&[count, like.len()])?);
        let (mut keys, values) = (zeros(&layout.empty)?, zeros(&layout.value)?);
        (0..count).for_each(|bucket| keys.set_row(bucket, Cells::of(&layout.empty)));
        Ok(Buckets { layout, count, entries: 0, keys, values })
    }

    /// Takes over what [`Buckets::keys`] and [`Buckets::values`] once were.
    pub fn restored(layout: Layout, count: usize, keys: Cells, values: Cells) -> Result<Buckets> {
        let mut buckets = Buckets::new(layout, count)?;
        buckets.keys.set_row(0, keys);
        buckets.values.set_row(0, values);
        buckets.entries =
            (0..count).filter(|&bucket| !buckets.is_marker(buckets.key(bucket))).count();
        Ok(buckets)
    }

    fn key(&self, bucket: usize) -> Cells<'_> {
        self.keys.cells().row(bucket, self.layout.empty.len())
    }

    fn is_marker(&self, key: Cells) -> bool {
        self.layout
            .deleted
            .iter()
            .chain([&self.layout.empty])
            .any(|marker| Cells::of(marker) == key)
    }

    /// The first bucket on the way of `key` that holds it, or that `stops` at.
    fn probe(&self, key: Cells, stops: impl Fn(Cells) -> bool) -> Result<usize> {
        ensure!(!self.is_marker(key), "cannot use the table's empty or deleted key as a key");
        let scalar = |index: usize| match key {
            Cells::Strings(strings) => hash64(&strings[index]),
            Cells::Numbers { .. } => super::table::integer(key.get(index)) as u64,
        };
        let combine = |a: u64, b: u64| {
            a ^ b.wrapping_add(0x9e37_79b9_7f4a_7800).wrapping_add(a << 10).wrapping_add(a >> 4)
        };
        let mut bucket = match self.layout.empty.len() {
            1 => scalar(0),
            length => (0..length).map(scalar).fold(0, combine),
        } as usize;
        for step in 0..self.count {
            bucket = bucket.wrapping_add(step) & (self.count - 1);
            if self.key(bucket) == key || stops(self.key(bucket)) {
                return Ok(bucket);
            }
        }
        Err(error!("finds no empty bucket in the table"))
    }

    pub fn find(&self, key: Cells) -> Result<Option<usize>> {
        let bucket = self.probe(key, |found| found == Cells::of(&self.layout.empty))?;
        Ok((self.key(bucket) == key).then_some(bucket))
    }

    /// Grows, if so many new entries would fill too many buckets.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        let mut count = self.count;
        while (self.entries + more) as f32 > count as f32 * self.layout.max_load {
            count = count.checked_mul(2).ok_or_else(|| error!("needs too many buckets"))?;
        }
        if count > self.count {
            let mut grown = Buckets::new(self.layout.clone(), count)?;
            for bucket in (0..self.count).filter(|&bucket| !self.is_marker(self.key(bucket))) {
                grown.insert(
                    self.key(bucket),
                    self.values.cells().row(bucket, self.layout.value.len()),
                )?;
            }
            *self = grown;
        }
        Ok(())
    }

    pub fn insert(&mut self, key: Cells, value: Cells) -> Result<()> {
        let bucket = self.probe(key, |found| self.is_marker(found))?;
        self.entries += usize::from(self.key(bucket) != key);
        self.keys.set_row(bucket, key);
        self.values.set_row(bucket, value);
        Ok(())
    }

    pub fn remove(&mut self, key: Cells) -> Result<()> {
        if let Some(bucket) = self.find(key)? {
            let deleted = self
                .layout
                .deleted
                .as_ref()
                .ok_or_else(|| error!("needs a table with a deleted key"))?;
            self.keys.set_row(bucket, Cells::of(deleted));
            self.entries -= 1;
        }
        Ok(())
    }
}
