//! Bounds the memory of one request, and of all together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::http::StatusCode;
use tenfold_tensor::limits::memory_budget;

use crate::Flags;
use crate::error::{Result, error};

/// The bytes that a request holds. Dropping it gives them back.
pub struct Allowance {
    taken: usize,
    /// The size of the values that have been read from the request's text.
    decoded: usize,
    most: usize,
    taken_by_all: Arc<AtomicUsize>,
    most_for_all: usize,
}

impl Allowance {
    pub fn new(flags: &Flags, taken_by_all: Arc<AtomicUsize>) -> Allowance {
        let most = flags.max_request_bytes;
        let usual = || (memory_budget() / 4).min(1 << 30);
        let most_for_all = flags.max_pending_bytes.unwrap_or_else(usual).max(most);
        Allowance { taken: 0, decoded: 0, most, taken_by_all, most_for_all }
    }

    /// One that does not count against other requests.
    pub fn unshared(flags: &Flags) -> Allowance {
        Allowance::new(flags, Arc::default())
    }

    /// Fails if `bytes` more would make the request too large.
    pub fn check(&self, bytes: usize) -> Result<()> {
        if bytes <= self.most - self.taken {
            return Ok(());
        }
        let (most, size) = (self.most, self.taken.saturating_add(bytes));
        let error = error!(
            ResourceExhausted,
            "the request takes at least {size} bytes, but --max_request_bytes is {most}"
        );
        Err(error.with_http_status(StatusCode::PAYLOAD_TOO_LARGE))
    }

    pub fn take(&mut self, bytes: usize) -> Result<()> {
        self.check(bytes)?;
        let more = |all: usize| all.checked_add(bytes).filter(|&all| all <= self.most_for_all);
        self.taken_by_all.fetch_update(Relaxed, Relaxed, more).map_err(|all| {
            error!(ResourceExhausted, "the server is overloaded: it holds {all} bytes of requests")
        })?;
        self.taken += bytes;
        Ok(())
    }

    /// Values take the place of their text, so they count only once they outgrow it.
    pub fn take_decoded(&mut self, bytes: usize) -> Result<()> {
        self.decoded += bytes;
        if self.decoded > self.taken { self.take(self.decoded - self.taken) } else { Ok(()) }
    }

    pub fn give_back(&mut self) {
        self.taken_by_all.fetch_sub(std::mem::take(&mut self.taken), Relaxed);
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.give_back();
    }
}
