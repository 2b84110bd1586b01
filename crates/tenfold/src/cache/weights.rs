//! A model's packed weights. Each plan that packs new ones adds an entry to a numbered series.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tenfold_cpu::Shelf;
use tenfold_kernels::Saver;
use tenfold_tensor::Buffer;

use super::entry::Entry;
use super::{Key, ModelCache, key_of};

/// Bounds the series of a model whose weights are folded afresh for each shape.
const MOST_PACKS: usize = 256;

pub(super) struct Packs {
    cache: ModelCache,
    /// The start of the series.
    opened: Mutex<Vec<Entry>>,
}

impl Packs {
    pub fn new(cache: ModelCache) -> Packs {
        Packs { cache, opened: Mutex::default() }
    }

    fn key(&self, number: usize) -> Key {
        key_of((self.cache.key, number))
    }

    /// The series up to its first gap, with what any process has added lately.
    fn all(&self) -> MutexGuard<'_, Vec<Entry>> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(next) = self.cache.folder.get(self.key(opened.len())) {
            opened.push(next);
        }
        opened
    }
}

impl Shelf for Packs {
    fn origin(&self, bytes: &[u8]) -> Option<(usize, usize)> {
        self.cache.contents.locate(bytes)
    }

    fn get(&self, name: u128) -> Option<Buffer> {
        self.all().iter().rev().find_map(|pack| pack.part(name))
    }

    fn put(&self, weights: &[(u128, Saver)]) {
        let packs = self.all();
        // Another process may have packed the same ones meanwhile.
        let is_new = |name: u128| packs.iter().all(|pack| pack.part(name).is_none());
        let new = weights.iter().filter(|(name, _)| is_new(*name));
        let parts = Vec::from_iter(new.map(|(name, saved)| (*name, saved.runs().collect())));
        if !parts.is_empty() && packs.len() < MOST_PACKS {
            self.cache.folder.put(self.key(packs.len()), &parts);
        }
    }
}
