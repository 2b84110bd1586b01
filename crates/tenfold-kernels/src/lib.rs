//! Vector kernels on plain slices, and the thread pool that runs them.
