//! Stopping a call before its end.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tenfold_hlo::interrupt;
use tenfold_ir::{Location, error};

use crate::{ErrorKind, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Stops the calls that it is given to: on request, or at a deadline.
///
/// Clones share the request, so one thread can keep a clone to stop another's call.
///
/// ```no_run
/// # let model = tenfold::Model::load("model")?;
/// # let inputs: [(&str, tenfold::Tensor); 0] = [];
/// let limit = tenfold::Cancellation::new().with_timeout(std::time::Duration::from_millis(50));
/// let outputs = model.default_signature()?.run_with(inputs, &limit)?;
/// # Ok::<(), tenfold::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Cancellation {
    is_cancelled: Arc<AtomicBool>,
    deadline: Option<Instant>,
    poll: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl Cancellation {
    /// One that stops nothing until it is [cancelled](Cancellation::cancel).
    pub fn new() -> Cancellation {
        Cancellation::default()
    }

    /// Also stops calls at `deadline`, unless an earlier one is set.
    pub fn with_deadline(self, deadline: Instant) -> Cancellation {
        let deadline = self.deadline.map_or(deadline, |earlier| earlier.min(deadline));
        Cancellation { deadline: Some(deadline), ..self }
    }

    /// Also stops calls when `timeout` has passed, counting from now.
    pub fn with_timeout(self, timeout: Duration) -> Cancellation {
        match Instant::now().checked_add(timeout) {
            Some(deadline) => self.with_deadline(deadline),
            None => self,
        }
    }

    /// Also stops a call when `poll` gives true. It runs on the call's own thread, about every
    /// 20 ms and never in a shorter call, so it can look for signals.
    pub fn with_poll(self, poll: impl Fn() -> bool + Send + Sync + 'static) -> Cancellation {
        Cancellation { poll: Some(Arc::new(poll)), ..self }
    }

    /// Stops the calls that have this or a clone of it, now and later. It does not wait for them.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether this or a clone of it was [cancelled](Cancellation::cancel).
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    /// Runs one `call` of the signature at `location`.
    pub(crate) fn watch<T>(
        &self,
        location: &Location,
        call: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let watch = Rc::new(Watch {
            limits: self.clone(),
            polled: Cell::new(self.poll.as_ref().map(|_| coarse_time())),
            reason: Cell::new(None),
        });
        let seen = watch.clone();
        let outcome = interrupt::when(Rc::new(move || seen.is_due()), || {
            interrupt::check().map_err(|error| ErrorKind::Run.of(error))?;
            call()
        });
        outcome.map_err(|error| match watch.reason.get() {
            Some(kind @ ErrorKind::Cancelled) => {
                kind.of(error!("the call was cancelled").at(location))
            }
            Some(kind) => kind.of(error!("the call did not end by its deadline").at(location)),
            None => error,
        })
    }
}

/// The state of one call.
struct Watch {
    limits: Cancellation,
    polled: Cell<Option<Duration>>,
    reason: Cell<Option<ErrorKind>>,
}

impl Watch {
    fn is_due(&self) -> bool {
        self.reason.set(self.reason.get().or_else(|| self.find_reason()));
        self.reason.get().is_some()
    }

    fn find_reason(&self) -> Option<ErrorKind> {
        if self.limits.is_cancelled() {
            return Some(ErrorKind::Cancelled);
        }
        if self.limits.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Some(ErrorKind::DeadlineExceeded);
        }
        let poll = self.limits.poll.as_ref()?;
        self.polled.get().filter(|&last| coarse_time() >= last + POLL_INTERVAL)?;
        let stops = poll();
        self.polled.set(Some(coarse_time()));
        stops.then_some(ErrorKind::Cancelled)
    }
}

/// Right to a few milliseconds. It is read before every kernel, and a tiny model would feel the cost
/// of the exact time.
#[cfg(target_os = "linux")]
fn coarse_time() -> Duration {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

#[cfg(not(target_os = "linux"))]
fn coarse_time() -> Duration {
    static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    START.elapsed()
}

impl fmt::Debug for Cancellation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancellation")
            .field("is_cancelled", &self.is_cancelled())
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}
