//! Keeps the plans for the input shapes that were used most recently.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tenfold_ir::{Dims, Tensor};

/// How many plans a signature keeps.
const CAPACITY: usize = 32;

/// A place for a plan. It is filled outside the cache's lock, so that compiling delays only the
/// calls that wait for the same plan.
pub(crate) type Slot<P> = Arc<OnceLock<P>>;

/// The most recent first. A search of so few is quicker than hashing, and allocates nothing.
pub(crate) struct PlanCache<P>(Mutex<Vec<(Vec<Dims>, Slot<P>)>>);

impl<P> PlanCache<P> {
    pub fn new() -> PlanCache<P> {
        PlanCache(Mutex::default())
    }

    /// The slot for the shapes of `inputs`.
    pub fn slot(&self, inputs: &[Tensor]) -> Slot<P> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_for_inputs = |shapes: &[Dims]| {
            shapes.iter().map(|dims| &dims[..]).eq(inputs.iter().map(Tensor::shape))
        };
        match entries.iter().position(|(shapes, _)| is_for_inputs(shapes)) {
            Some(0) => {}
            Some(index) => entries[..=index].rotate_right(1),
            None => {
                entries.truncate(CAPACITY - 1);
                let shapes = inputs.iter().map(|input| input.shape().into()).collect();
                entries.insert(0, (shapes, Slot::default()));
            }
        }
        entries[0].1.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_plan_is_dropped() {
        let cache = PlanCache::new();
        let slot = |size| cache.slot(&[Tensor::vector(vec![0_u8; size])]);
        (0..CAPACITY).for_each(|size| slot(size).set(size).unwrap());
        assert_eq!(slot(0).get(), Some(&0));
        slot(CAPACITY);
        assert_eq!(slot(0).get(), Some(&0));
        assert_eq!(slot(2).get(), Some(&2));
        assert_eq!(slot(1).get(), None);
    }
}
