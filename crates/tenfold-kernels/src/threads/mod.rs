//! Running kernels on several threads.

mod context;
mod forks;
mod pool;
mod spans;
mod subnormals;

pub use context::{Context, Shared, part};
pub use pool::ThreadPool;
pub use spans::Span;
pub use subnormals::{FlushSubnormals, RoundDown};
