//! Gives a command room for the deepest nesting that the readers accept, even in a debug build.

use crate::failure::{Failure, Result};

/// Linux keeps at least 128 MiB free below the first thread's stack.
pub const STACK_BYTES: usize = 120 << 20;

/// Runs `work` on this thread if its stack can grow enough, so that `--threads 1` means one.
pub fn with_room(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    if raise_limit() {
        return work();
    }
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
    let worker = worker.map_err(|error| Failure::new(format!("cannot start a thread: {error}")))?;
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(target_os = "linux")]
fn raise_limit() -> bool {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let (limit, wanted) = (getrlimit(Resource::Stack), STACK_BYTES as u64);
    limit.current.is_none_or(|current| current >= wanted)
        || setrlimit(Resource::Stack, Rlimit { current: Some(wanted), ..limit }).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn raise_limit() -> bool {
    false
}
