//! A model server with TensorFlow Serving's protocols.
//!
//! A request comes through `transport` to `rest` or `grpc`, which turn it into a call of `api`.
//! That finds a version in `models`, and has `scheduler` run it. For each model, a thread keeps
//! the versions in step with one of `sources`.

mod api;
mod config;
mod config_source;
mod error;
mod flags;
mod grpc;
mod metrics;
mod models;
mod proto;
mod rest;
mod scheduler;
mod server;
mod sources;
mod transport;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::Error;
pub use flags::Flags;
pub use server::Server;

/// Room for the deepest model that the readers accept. Only the pages in use take memory.
const STACK_BYTES: usize = 120 << 20;

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> error::Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let started = thread.spawn(work).map(drop);
    started.map_err(|cause| error::error!(ResourceExhausted, "cannot start a thread: {cause}"))
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
