//! Bytes that end where the process may not read, so that a kernel that overruns them faults.

use std::ops::{Deref, DerefMut, Range};

use memmap2::MmapMut;

const LARGEST_PAGE: usize = 64 << 10;

pub struct Fenced(MmapMut, Range<usize>);

impl Fenced {
    pub fn new(bytes: &[u8]) -> Fenced {
        let end = bytes.len().next_multiple_of(LARGEST_PAGE);
        let mut pages = MmapMut::map_anon(end + LARGEST_PAGE).unwrap();
        pages[end - bytes.len()..end].copy_from_slice(bytes);
        // SAFETY: these are pages of the map, which nothing reads from now on.
        #[cfg(unix)]
        unsafe {
            libc::mprotect(pages.as_mut_ptr().add(end).cast(), LARGEST_PAGE, libc::PROT_NONE);
        }
        Fenced(pages, end - bytes.len()..end)
    }
}

impl Deref for Fenced {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

impl DerefMut for Fenced {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0[self.1.clone()]
    }
}
