//! Finds the copy on the devices of a tensor that the host has too.
//!
//! A tensor is known by its address, so only those that cannot change take part: a model's weights,
//! and results that this back end has made.

use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;
use tenfold_ir::{Result, Tensor};
use tenfold_tensor::Buffer;

use crate::lock;
use crate::plugin::{DeviceBuffer, Executable};
use crate::sharding::Tiling;

/// The address of the bytes, their tiling, and the devices.
type Key = (usize, Tiling, Vec<usize>);

/// A buffer for each partition.
pub type Parts = Vec<DeviceBuffer>;

pub struct Weight {
    pub parts: Parts,
    /// It keeps other tensors from taking the address.
    _source: Tensor,
}

/// The bytes of a result, whose parts last as long as they do, or until a call takes them.
struct State {
    // They are dropped first, so that no new tensor has the address while they can be found.
    _parts: Arc<Mutex<Option<Parts>>>,
    bytes: Buffer,
}

impl AsRef<[u8]> for State {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[derive(Default)]
pub struct Residents {
    weights: Mutex<FxHashMap<Key, Weak<Weight>>>,
    states: Mutex<FxHashMap<Key, Weak<Mutex<Option<Parts>>>>>,
}

impl Residents {
    /// A weight, which is sent once for all plans that tile it alike.
    pub fn weight(&self, on: &Executable, tensor: &Tensor, tiling: &Tiling) -> Result<Arc<Weight>> {
        let (mut weights, key) = (lock(&self.weights), key(on, tensor, tiling));
        if let Some(weight) = weights.get(&key).and_then(Weak::upgrade) {
            return Ok(weight);
        }
        let weight =
            Arc::new(Weight { parts: upload(on, tensor, tiling)?, _source: tensor.clone() });
        tensor.buffer().inspect(|bytes| bytes.release(0..bytes.len()));
        weights.retain(|_, weight| weight.strong_count() > 0);
        weights.insert(key, Arc::downgrade(&weight));
        Ok(weight)
    }

    /// Parts of `tensor` that nothing else uses: those that it was made from, or new ones.
    pub fn take(&self, on: &Executable, tensor: &Tensor, tiling: &Tiling) -> Result<Parts> {
        let state = lock(&self.states).remove(&key(on, tensor, tiling));
        let parts = state.and_then(|state| lock(&*state.upgrade()?).take());
        parts.map_or_else(|| upload(on, tensor, tiling), Ok)
    }

    /// A result that holds on to its `parts`, for the call that it is given to.
    pub fn keep(
        &self,
        on: &Executable,
        tensor: Tensor,
        tiling: &Tiling,
        parts: Parts,
    ) -> Result<Tensor> {
        let Some(bytes) = tensor.buffer().filter(|it| !it.is_empty()) else { return Ok(tensor) };
        let (parts, mut states) = (Arc::new(Mutex::new(Some(parts))), lock(&self.states));
        states.retain(|_, state| state.strong_count() > 0);
        states.insert(key(on, &tensor, tiling), Arc::downgrade(&parts));
        let state = Buffer::new(State { _parts: parts, bytes: bytes.clone() });
        Ok(Tensor::from_buffer(tensor.dtype(), tensor.shape(), state)?)
    }
}

fn key(on: &Executable, tensor: &Tensor, tiling: &Tiling) -> Key {
    (tensor.bytes().as_ptr().addr(), tiling.clone(), on.device_names())
}

fn upload(on: &Executable, tensor: &Tensor, tiling: &Tiling) -> Result<Parts> {
    (0..on.partitions()).map(|index| on.upload(index, &tiling.part(tensor, index)?)).collect()
}
