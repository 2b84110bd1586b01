//! Tells the child of a `fork` from its parent, without a system call.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// How many forks lie between this process and the one that started counting.
pub fn count() -> usize {
    FORKS.load(Relaxed)
}

#[cfg(unix)]
pub fn start_counting() {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> std::ffi::c_int;
    }
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: the declaration is POSIX's, and the handler only changes an atomic, as a child may.
    // If it cannot be registered, a child's callers run all tasks themselves.
    ONCE.call_once(|| _ = unsafe { pthread_atfork(None, None, Some(in_child)) });
}

#[cfg(not(unix))]
pub fn start_counting() {}
