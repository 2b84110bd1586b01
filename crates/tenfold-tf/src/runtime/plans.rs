//! Keeps what a cluster was compiled to for the inputs that it met most recently.

use std::sync::{Arc, Mutex, PoisonError};

use tenfold_ir::{Dims, Tensor};

use super::datum::{Datum, Held};
use crate::ops::Blank;

/// The plans of a small cluster are cheap, and text or sparse data gives it many shapes.
const FEWEST_PLANS: usize = 32;
const MOST_PLANS: usize = 512;
const OPS_IN_ALL_PLANS: usize = 8192;

/// What a plan needs of one input.
pub(super) enum Key {
    Sizes(Dims),
    Value(Tensor),
    Blank(Blank),
    List,
}

impl Key {
    pub fn new(datum: &Datum, is_constant: bool) -> Key {
        match datum {
            Datum::Tensor(tensor) if is_constant => Key::Value(tensor.clone()),
            Datum::Tensor(tensor) => Key::Sizes(tensor.shape().into()),
            Datum::Blank(blank) => Key::Blank(blank.clone()),
            Datum::List(_) | Datum::Nothing => Key::List,
        }
    }

    fn fits(&self, datum: &Datum) -> bool {
        match (self, datum) {
            (Key::Sizes(sizes), Datum::Tensor(tensor)) => sizes.iter().eq(tensor.shape()),
            (Key::Value(value), Datum::Tensor(tensor)) => value == tensor,
            (Key::Blank(expected), Datum::Blank(blank)) => expected == blank,
            (Key::List, Datum::List(_)) => true,
            _ => false,
        }
    }
}

pub(super) struct Plans<P> {
    /// The most recent first, so that a search mostly ends at once, and allocates nothing.
    entries: Mutex<Vec<(Vec<Key>, Arc<P>)>>,
    capacity: usize,
}

impl<P> Plans<P> {
    pub fn for_ops(count: usize) -> Plans<P> {
        let capacity = (OPS_IN_ALL_PLANS / count.max(1)).clamp(FEWEST_PLANS, MOST_PLANS);
        Plans { entries: Mutex::default(), capacity }
    }

    pub fn find(&self, inputs: &[Held]) -> Option<Arc<P>> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let fits =
            |keys: &[Key]| keys.iter().zip(inputs).all(|(key, input)| key.fits(&input.datum));
        let index = entries.iter().position(|(keys, _)| fits(keys))?;
        entries[..=index].rotate_right(1);
        Some(entries[0].1.clone())
    }

    pub fn add(&self, keys: Vec<Key>, plan: P) -> Arc<P> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        entries.truncate(self.capacity - 1);
        entries.insert(0, (keys, Arc::new(plan)));
        entries[0].1.clone()
    }
}
