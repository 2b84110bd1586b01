//! Aligned memory on transparent huge pages.
//!
//! Huge pages fault in several times faster and spare the TLB while weights stream, but a buffer
//! with pages of its own would waste up to 2 MB. So buffers are cut one after another from shared
//! slabs, of which only the touched part is resident.

use std::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use memmap2::{MmapMut, MmapRaw};

pub(crate) const ALIGNMENT: usize = 64;
pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;
const SLAB_BYTES: usize = 128 << 20;
/// Smaller buffers come from the heap, so a tiny model touches no huge page.
const MIN_SLAB_BUFFER_BYTES: usize = 32 << 10;

/// The slab being filled, and the offset of its unused part.
static OPEN_SLAB: Mutex<(Weak<MmapRaw>, usize)> = Mutex::new((Weak::new(), 0));

/// Long-lived `f32` storage, aligned to 64 bytes, on huge pages where the system has them.
pub struct AlignedBuffer {
    start: NonNull<f32>,
    len: usize,
    home: Home,
}

pub(crate) type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

enum Home {
    Heap,
    Slab(Arc<MmapRaw>),
    /// Bytes that may only be read, such as those of a mapped file.
    Shared {
        _owner: SharedBytes,
    },
}

// SAFETY: the buffer owns its elements, as a `Box<[f32]>` does.
unsafe impl Send for AlignedBuffer {}
// SAFETY: as above.
unsafe impl Sync for AlignedBuffer {}

impl AlignedBuffer {
    /// A buffer of `len` zeros. Its pages become resident when they are first written.
    pub fn zeroed(len: usize) -> Self {
        let layout = layout(len);
        if layout.size() >= MIN_SLAB_BUFFER_BYTES
            && let Some((slab, offset)) = cut_from_slab(layout.size())
            && let Some(start) = NonNull::new(slab.as_mut_ptr().wrapping_add(offset))
        {
            return Self { start: start.cast(), len, home: Home::Slab(slab) };
        }
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })
            .unwrap_or_else(|| handle_alloc_error(layout));
        Self { start: start.cast(), len, home: Home::Heap }
    }

    /// The `len` elements from byte `offset` of `bytes`, if they are there and aligned.
    pub(crate) fn within(bytes: SharedBytes, offset: usize, len: usize) -> Option<Self> {
        let part = (*bytes).as_ref().get(offset..)?.get(..len.checked_mul(size_of::<f32>())?)?;
        let start = NonNull::from(part).cast::<f32>();
        let is_aligned = start.addr().get().is_multiple_of(ALIGNMENT);
        is_aligned.then_some(Self { start, len, home: Home::Shared { _owner: bytes } })
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        // SAFETY: these are the bytes of the buffer's initialised elements.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr().cast(), size_of_val(&**self)) }
    }
}

fn layout(len: usize) -> Layout {
    let layout = Layout::array::<f32>(len.max(1)).and_then(|layout| layout.align_to(ALIGNMENT));
    layout.expect("a buffer fits the address space").pad_to_align()
}

/// A slab and the offset of `bytes` bytes in it that were never used.
fn cut_from_slab(bytes: usize) -> Option<(Arc<MmapRaw>, usize)> {
    if bytes > SLAB_BYTES / 4 {
        return map_slab(bytes);
    }
    let mut open = OPEN_SLAB.lock().unwrap_or_else(PoisonError::into_inner);
    let (slab, offset) = match open.0.upgrade() {
        Some(slab) if open.1 + bytes <= slab.len() => (slab, open.1),
        _ => map_slab(SLAB_BYTES)?,
    };
    *open = (Arc::downgrade(&slab), offset + bytes);
    Some((slab, offset))
}

/// A new slab and the offset of its first huge page, which `bytes` bytes follow.
fn map_slab(bytes: usize) -> Option<(Arc<MmapRaw>, usize)> {
    let slab = MmapRaw::from(MmapMut::map_anon(bytes + HUGE_PAGE_BYTES).ok()?);
    let offset = slab.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    // Only advice: without it the slab has ordinary pages.
    #[cfg(target_os = "linux")]
    let _ = slab.advise_range(memmap2::Advice::HugePage, offset, bytes);
    Some((Arc::new(slab), offset))
}

/// Gives the whole pages inside a dead buffer back to the system, as its slab may live on.
#[cfg(target_os = "linux")]
fn release_pages(slab: &MmapRaw, address: usize, bytes: usize) {
    const LARGEST_PAGE_BYTES: usize = 64 << 10;
    let start = address.next_multiple_of(LARGEST_PAGE_BYTES);
    let end = (address + bytes) / LARGEST_PAGE_BYTES * LARGEST_PAGE_BYTES;
    if start < end {
        let offset = start - slab.as_ptr().addr();
        // SAFETY: the pages lie inside the dead buffer, whose bytes are never used again.
        let _ = unsafe {
            slab.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, end - start)
        };
    }
}

#[cfg(not(target_os = "linux"))]
fn release_pages(_: &MmapRaw, _: usize, _: usize) {}

impl Drop for AlignedBuffer {
    fn drop(&mut self) {
        match &self.home {
            Home::Shared { .. } => {}
            Home::Slab(slab) => release_pages(slab, self.start.addr().get(), size_of_val(&**self)),
            // SAFETY: `zeroed` allocated this with the same layout.
            Home::Heap => unsafe { dealloc(self.start.as_ptr().cast(), layout(self.len)) },
        }
    }
}

impl Deref for AlignedBuffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        // SAFETY: the buffer owns `len` initialised elements.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for AlignedBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        assert!(!matches!(self.home, Home::Shared { .. }), "a restored buffer cannot be changed");
        // SAFETY: the buffer owns `len` initialised elements.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}
