//! Keeps arenas and large result buffers between calls, because fresh pages are slow to touch.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tenfold_kernels::AlignedBuffer;
use tenfold_tensor::Buffer;

/// The allocator serves smaller results quickly enough.
const SMALLEST_KEPT_OUTPUT: usize = 64 << 10;
const MOST_KEPT_OUTPUTS: usize = 4;

/// Memory that no call is using. All of an engine's plans draw on it.
#[derive(Default)]
pub struct SpareMemory {
    /// As many as there were calls at once, each with the most bytes of it that were asked for.
    arenas: Mutex<Vec<(AlignedBuffer, usize)>>,
    outputs: Mutex<Vec<Vec<u64>>>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SpareMemory {
    /// At least `bytes` bytes with arbitrary contents.
    pub fn arena(&self, bytes: usize) -> Arena<'_> {
        let len = bytes.div_ceil(size_of::<f32>());
        let fitting = lock(&self.arenas).pop().filter(|(arena, _)| arena.len() >= len);
        // Room to grow costs nothing until it is touched.
        let (memory, used) = fitting.unwrap_or_else(|| (AlignedBuffer::zeroed(len + len / 2), 0));
        Arena { memory: Some(memory), used: used.max(bytes), home: self }
    }

    pub fn arena_bytes(&self) -> usize {
        lock(&self.arenas).iter().map(|(_, used)| used).sum()
    }

    /// Exactly `bytes` bytes with arbitrary contents, which come back when their tensor is dropped.
    pub fn output(self: &Arc<Self>, bytes: usize) -> OutputBuffer {
        let len = bytes.div_ceil(size_of::<u64>());
        if bytes < SMALLEST_KEPT_OUTPUT {
            return OutputBuffer { words: vec![0; len], bytes, home: Weak::new() };
        }
        let mut spare = lock(&self.outputs);
        let fitting = spare.iter().position(|words| (len..2 * len).contains(&words.len()));
        let words = fitting.map_or_else(|| vec![0; len], |position| spare.remove(position));
        OutputBuffer { words, bytes, home: Arc::downgrade(self) }
    }
}

/// The working memory of one call.
pub struct Arena<'a> {
    memory: Option<AlignedBuffer>,
    used: usize,
    home: &'a SpareMemory,
}

impl Arena<'_> {
    /// Gives the memory back to the system.
    pub fn discard(mut self) {
        self.memory = None;
    }
}

impl Deref for Arena<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        bytemuck::cast_slice(self.memory.as_deref().unwrap_or_default())
    }
}

impl DerefMut for Arena<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self.memory.as_deref_mut().unwrap_or_default())
    }
}

impl Drop for Arena<'_> {
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take() {
            lock(&self.home.arenas).push((memory, self.used));
        }
    }
}

/// The bytes of one result.
#[derive(Default)]
pub struct OutputBuffer {
    words: Vec<u64>,
    bytes: usize,
    home: Weak<SpareMemory>,
}

impl OutputBuffer {
    /// Gives the memory back to the system.
    pub fn discard(mut self) {
        self.home = Weak::new();
    }
}

impl AsRef<[u8]> for OutputBuffer {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.bytes]
    }
}

impl AsMut<[u8]> for OutputBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.bytes]
    }
}

impl From<OutputBuffer> for Buffer {
    fn from(output: OutputBuffer) -> Buffer {
        Buffer::writable(output)
    }
}

impl Drop for OutputBuffer {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade() {
            let mut spare = lock(&home.outputs);
            if spare.len() == MOST_KEPT_OUTPUTS {
                spare.remove(0);
            }
            spare.push(std::mem::take(&mut self.words));
        }
    }
}
