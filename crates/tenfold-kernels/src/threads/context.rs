//! What every kernel is given, and the cost model that cuts its work into tasks.

use std::ops::Range;
use std::sync::Arc;

use crate::{Isa, ThreadPool, Tuning};

/// Work that a thread may be left waiting for; longer shares are cut finer, for balance.
const FINE_TASK_NANOS: usize = 25_000;
const MAX_TASKS_PER_THREAD: usize = 4;

/// The instruction set and the threads that kernels use. Clones share the pool.
#[derive(Clone)]
pub struct Context {
    isa: Isa,
    pool: Arc<ThreadPool>,
    tuning: Tuning,
}

impl Context {
    /// Panics unless this CPU has `isa`.
    pub fn new(isa: Isa, pool: Arc<ThreadPool>) -> Self {
        assert!(isa.is_available(), "this CPU does not have {}", isa.name());
        Self { isa, pool, tuning: Tuning::DEFAULT }
    }

    /// The same threads with other choices.
    pub fn with_tuning(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    /// The choices that were timed on this CPU, or else the defaults.
    #[inline]
    pub fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    /// The detected instruction set and a new pool; 0 threads means the default count.
    pub fn with_threads(threads: usize) -> Self {
        Self::new(Isa::detect(), Arc::new(ThreadPool::new(threads)))
    }

    /// The instruction set.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The pool.
    pub fn pool(&self) -> &Arc<ThreadPool> {
        &self.pool
    }

    /// The number of threads, counting the caller.
    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// Calls `body(task, thread)` for each task below `tasks`: see [`ThreadPool::run`].
    pub fn parallel_for(&self, tasks: usize, body: &(dyn Fn(usize, usize) + Sync)) {
        self.pool.run(tasks, body);
    }

    /// How many tasks to make of work that takes one thread about `nanos` nanoseconds. At least 1.
    pub fn task_count(&self, nanos: usize) -> usize {
        if nanos < 2 * self.tuning.task_nanos || self.threads() == 1 {
            return 1;
        }
        let threads = self.threads().min(nanos / self.tuning.task_nanos);
        threads * (nanos / threads / FINE_TASK_NANOS).clamp(1, MAX_TASKS_PER_THREAD)
    }

    /// Cuts `0..items`, which takes one thread about `nanos` nanoseconds in all, into even ranges
    /// that are not empty, and calls `body(range, thread)` for each.
    pub fn parallel_ranges(
        &self,
        items: usize,
        nanos: usize,
        body: &(dyn Fn(Range<usize>, usize) + Sync),
    ) {
        let tasks = self.task_count(nanos).min(items);
        self.parallel_for(tasks, &|task, thread| body(part(items, tasks, task), thread));
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("isa", &self.isa).field("threads", &self.threads()).finish()
    }
}

/// Part `index` of `0..items` cut into `parts` ranges whose lengths differ by one at most.
#[inline]
pub fn part(items: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 {
        return 0..items;
    }
    let (length, longer) = (items / parts, items % parts);
    let start = index * length + index.min(longer);
    start..start + length + usize::from(index < longer)
}

/// Raw pointers that the tasks of one kernel share.
#[derive(Clone, Copy)]
pub struct Shared<T>(T);

// SAFETY: sharing an address is harmless. Each use of it is unsafe, and argues that tasks write
// disjoint elements.
unsafe impl<T: Copy> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    pub fn new(pointers: T) -> Self {
        Self(pointers)
    }

    pub fn get(&self) -> T {
        self.0
    }
}
