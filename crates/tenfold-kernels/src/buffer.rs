//! Aligned memory on transparent huge pages.
//!
//! Huge pages fault in several times faster and spare the TLB while weights stream, but a buffer
//! with pages of its own would waste up to 2 MB. So buffers are cut one after another from shared
//! slabs, of which only the touched part is resident.

use std::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use memmap2::{MmapMut, MmapRaw};

pub(crate) const ALIGNMENT: usize = 64;
pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;
const SLAB_BYTES: usize = 128 << 20;
/// Smaller buffers come from the heap, so a tiny model touches no huge page.
const MIN_SLAB_BUFFER_BYTES: usize = 32 << 10;

/// The slab being filled, and the offset of its unused part.
static OPEN_SLAB: Mutex<(Weak<Slab>, usize)> = Mutex::new((Weak::new(), 0));

struct Slab {
    map: MmapRaw,
    /// For each huge page, how often a live buffer starts or ends in it.
    ends: Mutex<BTreeMap<usize, usize>>,
}

/// Long-lived `f32` storage, aligned to 64 bytes, on huge pages where the system has them.
pub struct AlignedBuffer {
    start: NonNull<f32>,
    len: usize,
    home: Home,
}

pub(crate) type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

enum Home {
    Heap,
    Slab(Arc<Slab>),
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
            && let Some(start) = NonNull::new(slab.map.as_mut_ptr().wrapping_add(offset))
        {
            slab.hold(start.addr().get(), layout.size());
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
fn cut_from_slab(bytes: usize) -> Option<(Arc<Slab>, usize)> {
    if bytes > SLAB_BYTES / 4 {
        return map_slab(bytes);
    }
    let mut open = OPEN_SLAB.lock().unwrap_or_else(PoisonError::into_inner);
    let (slab, offset) = match open.0.upgrade() {
        Some(slab) if open.1 + bytes <= slab.map.len() => (slab, open.1),
        _ => map_slab(SLAB_BYTES)?,
    };
    *open = (Arc::downgrade(&slab), offset + bytes);
    Some((slab, offset))
}

/// A new slab and the offset of its first huge page, which `bytes` bytes follow.
fn map_slab(bytes: usize) -> Option<(Arc<Slab>, usize)> {
    let slab = MmapRaw::from(MmapMut::map_anon(bytes + HUGE_PAGE_BYTES).ok()?);
    let offset = slab.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    // Only advice: without it the slab has ordinary pages.
    #[cfg(target_os = "linux")]
    let _ = slab.advise_range(memmap2::Advice::HugePage, offset, bytes);
    Some((Arc::new(Slab { map: slab, ends: Mutex::default() }), offset))
}

impl Slab {
    /// Notes a buffer, before it is first written.
    fn hold(&self, address: usize, bytes: usize) {
        let mut ends = self.ends.lock().unwrap_or_else(PoisonError::into_inner);
        for page in end_pages(address, bytes) {
            *ends.entry(page).or_default() += 1;
        }
    }

    /// Gives a dead buffer's pages back to the system, as the slab may live on. A huge page that no
    /// other buffer is in goes whole: if any of it stayed, Linux would in time fill it again.
    fn release(&self, address: usize, bytes: usize) {
        const LARGEST_PAGE_BYTES: usize = 64 << 10;
        let mut ends = self.ends.lock().unwrap_or_else(PoisonError::into_inner);
        let pages = end_pages(address, bytes);
        for page in pages {
            ends.entry(page).and_modify(|count| *count -= 1);
        }
        let [is_first_free, is_last_free] = pages.map(|page| ends.get(&page) == Some(&0));
        let start = match is_first_free {
            true => pages[0] * HUGE_PAGE_BYTES,
            false => address.next_multiple_of(LARGEST_PAGE_BYTES),
        };
        let end = match is_last_free {
            true => (pages[1] + 1) * HUGE_PAGE_BYTES,
            false => (address + bytes) / LARGEST_PAGE_BYTES * LARGEST_PAGE_BYTES,
        };
        let base = self.map.as_ptr().addr();
        // SAFETY: no live buffer has a byte there, and the lock keeps a new one from being written.
        unsafe { self.discard(start - base..end.saturating_sub(base).min(self.map.len())) };
    }

    /// # Safety
    ///
    /// These bytes of the slab become zeros, so nothing may be using them.
    #[cfg(target_os = "linux")]
    unsafe fn discard(&self, bytes: Range<usize>) {
        if !bytes.is_empty() {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: as the caller promises.
            let _ = unsafe { self.map.unchecked_advise_range(advice, bytes.start, bytes.len()) };
        }
    }

    #[cfg(not(target_os = "linux"))]
    unsafe fn discard(&self, _: Range<usize>) {}
}

/// The numbers of the huge pages with a buffer's first and last bytes.
fn end_pages(address: usize, bytes: usize) -> [usize; 2] {
    [address, address + bytes - 1].map(|address| address / HUGE_PAGE_BYTES)
}

impl Drop for AlignedBuffer {
    fn drop(&mut self) {
        match &self.home {
            Home::Shared { .. } => {}
            Home::Slab(slab) => slab.release(self.start.addr().get(), layout(self.len).size()),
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
