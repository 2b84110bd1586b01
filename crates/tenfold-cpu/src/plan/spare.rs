//! Keeps arenas and large result buffers between calls, because fresh pages are slow to touch.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tenfold_kernels::AlignedBuffer;
use tenfold_tensor::Buffer;

use crate::lock;

/// The allocator serves smaller results quickly enough.
const SMALLEST_KEPT_OUTPUT: usize = 64 << 10;
/// So many are kept, or twice as many as a plan has.
const KEPT_OUTPUTS: usize = 4;

/// Memory that no call is using. All of an engine's plans draw on it.
#[derive(Default)]
pub struct SpareMemory {
    /// As many as there were calls at once, each with the most bytes of it that were asked for.
    arenas: Mutex<Vec<(AlignedBuffer, usize)>>,
    outputs: Mutex<Vec<Vec<u64>>>,
    /// The most large results that one plan has. A training step has several for each variable.
    most_results: AtomicUsize,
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

    /// Makes room to keep the results of a plan, which have so many bytes each.
    pub fn expect_results(&self, sizes: impl Iterator<Item = usize>) {
        let count = sizes.filter(|&bytes| bytes >= SMALLEST_KEPT_OUTPUT).count();
        self.most_results.fetch_max(count, Ordering::Relaxed);
    }

    /// Exactly `bytes` bytes with arbitrary contents, which come back when their tensor is dropped.
    pub fn output(self: &Arc<Self>, bytes: usize) -> OutputBuffer {
        let len = bytes.div_ceil(size_of::<u64>());
        if bytes < SMALLEST_KEPT_OUTPUT {
            return OutputBuffer { words: vec![0; len], bytes, home: Weak::new() };
        }
        let mut spare = lock(&self.outputs);
        let mut take_smallest = |lengths: Range<usize>| {
            let positions = (0..spare.len()).filter(|&at| lengths.contains(&spare[at].len()));
            positions.min_by_key(|&at| spare[at].len()).map(|at| spare.remove(at))
        };
        let words = take_smallest(len..2 * len).unwrap_or_else(|| {
            // A result that grows from call to call must not leave all its buffers behind.
            drop(take_smallest(len / 2 + 1..len));
            vec![0; len]
        });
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
            if spare.len() >= KEPT_OUTPUTS.max(2 * home.most_results.load(Ordering::Relaxed)) {
                spare.remove(0);
            }
            spare.push(std::mem::take(&mut self.words));
        }
    }
}
