//! Running kernels on several threads.

mod context;
mod pool;
mod subnormals;

pub use context::Context;
pub(crate) use context::{Shared, part};
pub use pool::ThreadPool;
pub use subnormals::FlushSubnormals;
