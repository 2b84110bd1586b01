//! Stops a call early. Whatever runs for long calls [`check`] now and then, on the caller's thread.
//!
//! The condition belongs to the thread, so a loop at any depth reaches it with no argument.

use std::cell::Cell;
use std::rc::Rc;

use tenfold_ir::{Result, ensure};

/// Tells whether the call is to stop.
pub type Condition = Rc<dyn Fn() -> bool>;

thread_local! {
    static CONDITION: Cell<Option<Condition>> = const { Cell::new(None) };
}

/// Puts the thread's earlier condition back.
struct Restore(Option<Condition>);

impl Drop for Restore {
    fn drop(&mut self) {
        CONDITION.set(self.0.take());
    }
}

/// Runs `work`, in which [`check`] fails once `condition` holds.
pub fn when<R>(condition: Condition, work: impl FnOnce() -> R) -> R {
    let _restore = Restore(CONDITION.replace(Some(condition)));
    work()
}

/// Runs `work` to its end. This is for what other calls share, such as a plan.
pub fn never<R>(work: impl FnOnce() -> R) -> R {
    let _restore = Restore(CONDITION.take());
    work()
}

/// Fails if the call is to stop.
#[inline]
pub fn check() -> Result<()> {
    // It is out of its place while it runs, since it may start calls of its own.
    if let Some(condition) = CONDITION.take() {
        let taken = Restore(Some(condition));
        ensure!(!taken.0.as_ref().is_some_and(|holds| holds()), "the call was interrupted");
    }
    Ok(())
}
