//! Per-thread working memory that only grows, so that a kernel allocates nothing once warm.

use std::cell::RefCell;

use crate::AlignedBuffer;

thread_local! {
    /// A stack, so each level of nested use gets the same buffer every time.
    static SPARE: RefCell<Vec<AlignedBuffer>> = const { RefCell::new(Vec::new()) };
}

/// Elements in a cache line.
pub(crate) const LINE: usize = 16;

/// Aligned regions of working memory with arbitrary contents, borrowed until this is dropped.
pub struct Scratch(Option<AlignedBuffer>);

impl Scratch {
    /// Borrows one region of `f32` for each length, and returns their addresses.
    #[inline]
    pub fn regions<const N: usize>(lengths: [usize; N]) -> (Scratch, [*mut f32; N]) {
        let lengths = lengths.map(|length| length.next_multiple_of(LINE));
        let mut scratch =
            Scratch::take(lengths.iter().fold(0, |sum, &length| length.saturating_add(sum)));
        let mut next =
            scratch.0.as_mut().map_or(std::ptr::dangling_mut(), |buffer| buffer.as_mut_ptr());
        let starts = lengths.map(|length| {
            let start = next;
            next = next.wrapping_add(length);
            start
        });
        (scratch, starts)
    }

    fn take(len: usize) -> Scratch {
        if len == 0 {
            return Scratch(None);
        }
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let fitting = spare.filter(|buffer| buffer.len() >= len);
        Scratch(Some(fitting.unwrap_or_else(|| AlignedBuffer::zeroed(len.saturating_add(len / 4)))))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(buffer) = self.0.take() {
            // While the thread exits there is no stack, and the buffer is freed.
            let _ = SPARE.try_with(|spare| spare.borrow_mut().push(buffer));
        }
    }
}

/// The length of a region that holds `count` pointers.
pub(crate) fn pointer_region(count: usize) -> usize {
    count.saturating_mul(size_of::<*const f32>().div_ceil(size_of::<f32>()))
}
