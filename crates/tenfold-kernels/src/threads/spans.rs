//! Notes when each thread of a pool works, for a trace.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// One thread's share of one parallel loop.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// 0 is the caller.
    pub thread: usize,
    pub tasks: usize,
    pub start: Instant,
    pub end: Instant,
}

#[derive(Default)]
pub(super) struct Recorder {
    is_on: AtomicBool,
    spans: Mutex<Vec<Span>>,
}

impl Recorder {
    pub fn during<R>(&self, work: impl FnOnce() -> R) -> (R, Vec<Span>) {
        self.is_on.store(true, Relaxed);
        let result = work();
        self.is_on.store(false, Relaxed);
        (result, std::mem::take(&mut self.spans.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Runs `work`, which gives the count of its tasks.
    #[inline]
    pub fn time(&self, thread: usize, work: impl FnOnce() -> usize) {
        let start = self.is_on.load(Relaxed).then(Instant::now);
        if let (tasks @ 1.., Some(start)) = (work(), start) {
            let span = Span { thread, tasks, start, end: Instant::now() };
            self.spans.lock().unwrap_or_else(PoisonError::into_inner).push(span);
        }
    }
}
