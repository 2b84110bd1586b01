//! Work that runs without the GIL, stops for Ctrl-C, and is never cut in two by a `fork`.
//!
//! Even the shortest call releases the GIL. That costs a tenth of a microsecond; a call that kept
//! it could loop for as long as its data says, or wait for a call that waits for the GIL.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use tenfold::Cancellation;

use crate::errors::Raise;

/// The number of threads at work, plus [`FORKING`] for each thread that is about to fork.
static WORKING: AtomicUsize = AtomicUsize::new(0);
const FORKING: usize = 1 << (usize::BITS / 2);
const PAUSE: Duration = Duration::from_micros(200);

/// Stops a call when a signal handler raises.
pub static ON_SIGNAL: LazyLock<Cancellation> =
    LazyLock::new(|| Cancellation::new().with_poll(handler_raises));

thread_local! {
    /// A signal handler may call a model, or fork, in the middle of a call.
    static IS_WORKING: Cell<bool> = const { Cell::new(false) };
    /// Whether signals are this thread's business, once that is known.
    static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) };
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `work`. If [`ON_SIGNAL`] stops it, the error is what the handler raised.
pub fn run<T: Send, E: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T>
where
    Result<T, E>: Raise<T>,
{
    let outcome = between_forks(py, work);
    RAISED.take().map_or_else(|| outcome.raise(py), Err)
}

/// Runs `work`, which may take locks: the child of a fork would find them taken for ever.
pub fn between_forks<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    py.detach(|| {
        let _shift = (!IS_WORKING.get()).then(Shift::start);
        work()
    })
}

struct Shift;

impl Shift {
    fn start() -> Shift {
        let join = |count| (count < FORKING).then_some(count + 1);
        while WORKING.fetch_update(SeqCst, SeqCst, join).is_err() {
            thread::sleep(PAUSE);
        }
        IS_WORKING.set(true);
        Shift
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        IS_WORKING.set(false);
        WORKING.fetch_sub(1, SeqCst);
    }
}

/// Waits until other threads have finished their work, and lets them start no more.
#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    py.detach(|| {
        WORKING.fetch_add(FORKING, SeqCst);
        while WORKING.load(SeqCst) % FORKING > usize::from(IS_WORKING.get()) {
            thread::sleep(PAUSE);
        }
    });
}

#[pyfunction]
pub fn after_fork(is_child: bool) {
    if is_child {
        WORKING.store(usize::from(IS_WORKING.get()), SeqCst);
        IS_MAIN.set(Some(true));
    } else {
        // The fork may have begun before this module was imported.
        let _ = WORKING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(FORKING));
    }
}

/// Other threads than the main one ask once, since the GIL can take milliseconds to get.
fn handler_raises() -> bool {
    let look = |py: Python<'_>| {
        if IS_MAIN.get().is_none() {
            let threading = py.import("threading")?;
            let main = threading.call_method0("main_thread")?.getattr("ident")?;
            IS_MAIN.set(Some(main.eq(threading.call_method0("get_ident")?)?));
        }
        py.check_signals()
    };
    if IS_MAIN.get() == Some(false) {
        return false;
    }
    let Some(Err(raised)) = Python::try_attach(look) else { return false };
    RAISED.set(Some(raised));
    true
}
