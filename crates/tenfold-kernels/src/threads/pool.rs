//! A persistent pool of threads that spin briefly and then park.
//!
//! Each thread starts on its own run of consecutive tasks, so that it meets the same part of a
//! tensor in one kernel after another, and then takes what is left of the others' runs. The caller
//! waits only for workers that have joined in: one that is asleep or descheduled delays nothing.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::spans::Recorder;
use super::{FlushSubnormals, Span, forks, part};

/// How long an idle worker stays awake: longer than the serial steps between a model's kernels.
const STAY_AWAKE: Duration = Duration::from_micros(500);
/// How long a thread waits before it offers its core to others. On a busy machine, it may then be
/// gone for milliseconds.
const KEEP_CORE: Duration = Duration::from_micros(60);
/// Spins between two looks at the clock.
const SPINS: usize = 128;

// The state word holds the count of workers inside the job, two flags, and the job's number.
const WORKERS_INSIDE: u64 = (1 << 20) - 1;
const OPEN: u64 = 1 << 20;
const STOP: u64 = 1 << 21;
const NEXT_JOB: u64 = 1 << 22;

/// Keeps a value off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Isolated<T>(T);

struct Job<'a> {
    tasks: usize,
    body: &'a (dyn Fn(usize, usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

#[derive(Default)]
struct Board {
    state: Isolated<AtomicU64>,
    /// The current [`Job`], alive while it is open or a worker is inside it.
    job: AtomicPtr<()>,
    /// For each thread, how many tasks of its run have been claimed.
    claimed: Vec<Isolated<AtomicUsize>>,
    sleepers: AtomicUsize,
    recorder: Recorder,
}

/// Threads that run the tasks of one parallel loop at a time, the caller among them.
pub struct ThreadPool {
    board: Arc<Board>,
    threads: usize,
    /// Only the caller that has set `busy` takes this lock.
    workers: Mutex<Vec<Thread>>,
    /// [`forks::count`] when the workers were started.
    forks: AtomicUsize,
    busy: AtomicBool,
    callers: AtomicUsize,
}

/// Counts as one of a pool's callers until it is dropped.
pub struct Caller<'a>(&'a AtomicUsize);

impl Drop for Caller<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl ThreadPool {
    /// The most threads that a pool has.
    pub const MAX_THREADS: usize = 1024;

    /// A pool of `threads` threads, counting the caller: 1 starts none, and 0 means
    /// [`default_threads`](Self::default_threads). It has fewer if the system refuses some.
    pub fn new(threads: usize) -> Self {
        let threads =
            if threads == 0 { Self::default_threads() } else { threads }.min(Self::MAX_THREADS);
        let claimed = (0..threads).map(|_| Isolated::default()).collect();
        let board = Arc::new(Board { claimed, ..Board::default() });
        forks::start_counting();
        let (forks, workers) = (forks::count().into(), board.start_workers(threads));
        let (busy, callers) = Default::default();
        Self { board, threads: workers.len() + 1, workers: workers.into(), forks, busy, callers }
    }

    /// The cores that this process may use, given its CPU affinity and cgroup quota.
    pub fn default_threads() -> usize {
        thread::available_parallelism().map_or(1, usize::from)
    }

    /// The number of threads, counting the caller.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Announces a run of kernels. While there are as many callers as threads, each has a core's
    /// worth of work already, and the workers stay out of their way.
    #[inline]
    pub fn enter(&self) -> Caller<'_> {
        self.callers.fetch_add(1, Relaxed);
        Caller(&self.callers)
    }

    /// Runs `work`, and tells what the threads did meanwhile.
    pub fn record<R>(&self, work: impl FnOnce() -> R) -> (R, Vec<Span>) {
        self.board.recorder.during(work)
    }

    /// Calls `body(task, thread)` for each task below `tasks`, with subnormals flushed to zero.
    ///
    /// `thread` is below [`threads`](Self::threads), and tasks of this call that run at the same
    /// time never share it. If the pool is busy, with another caller or an enclosing loop, the
    /// caller runs all the tasks itself. A task's panic is resumed here.
    pub fn run(&self, tasks: usize, body: &(dyn Fn(usize, usize) + Sync)) {
        let _flush = FlushSubnormals::enable();
        let is_crowded = || self.callers.load(Relaxed) >= self.threads();
        if tasks <= 1 || self.threads == 1 || is_crowded() || self.busy.swap(true, Acquire) {
            return (0..tasks).for_each(|task| body(task, 0));
        }
        if self.forks.load(Relaxed) != forks::count() {
            self.restart();
        }
        let board = &*self.board;
        let job = Job { tasks, body, panic: Mutex::new(None) };
        board.claimed.iter().for_each(|claimed| claimed.0.store(0, Relaxed));
        board.job.store((&raw const job).cast_mut().cast(), Relaxed);
        board.state.0.fetch_add(NEXT_JOB | OPEN, SeqCst);
        if board.sleepers.load(SeqCst) > 0 {
            self.workers().iter().take(tasks - 1).for_each(Thread::unpark);
        }
        board.work(&job, 0);
        board.state.0.fetch_and(!OPEN, SeqCst);
        while !stay_awake_until(|| board.state.0.load(Acquire) & WORKERS_INSIDE == 0) {}
        self.busy.store(false, Release);
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }

    /// The child of a fork has none of its parent's threads.
    #[cold]
    fn restart(&self) {
        self.forks.store(forks::count(), Relaxed);
        self.board.sleepers.store(0, SeqCst);
        *self.workers() = self.board.start_workers(self.threads);
    }

    fn workers(&self) -> MutexGuard<'_, Vec<Thread>> {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ThreadPool {
    /// Workers are not joined: in the child of a fork they do not exist.
    fn drop(&mut self) {
        self.board.state.0.fetch_or(STOP, SeqCst);
        let workers = self.workers.get_mut().unwrap_or_else(PoisonError::into_inner);
        workers.iter().for_each(Thread::unpark);
    }
}

impl Board {
    /// All of `threads` but the caller, or as many as the system allows.
    fn start_workers(self: &Arc<Self>, threads: usize) -> Vec<Thread> {
        let spawn = |index| {
            let board = Arc::clone(self);
            let builder = thread::Builder::new().name(format!("tenfold-{index}"));
            builder.spawn(move || board.serve(index)).ok().map(|handle| handle.thread().clone())
        };
        (1..threads).map_while(spawn).collect()
    }

    /// A worker's whole life.
    fn serve(&self, thread: usize) {
        let _flush = FlushSubnormals::enable();
        let mut last_job = 0;
        loop {
            self.wait_for_news(last_job);
            let enter = |state| (state & OPEN != 0).then_some(state + 1);
            match self.state.0.fetch_update(SeqCst, SeqCst, enter) {
                Ok(state) => {
                    last_job = state / NEXT_JOB;
                    // SAFETY: this worker entered while the job was open, and `run` keeps the job
                    // alive until every worker has left.
                    self.work(unsafe { &*self.job.load(Relaxed).cast::<Job>() }, thread);
                    self.state.0.fetch_sub(1, Release);
                }
                Err(state) if state & STOP != 0 => return,
                Err(state) => last_job = state / NEXT_JOB,
            }
        }
    }

    fn wait_for_news(&self, last_job: u64) {
        let has_news = || {
            let state = self.state.0.load(SeqCst);
            state / NEXT_JOB != last_job || state & STOP != 0
        };
        while !stay_awake_until(has_news) {
            // Either `run` sees this sleeper, or this sleeper sees the new job.
            self.sleepers.fetch_add(1, SeqCst);
            if !has_news() {
                thread::park();
            }
            self.sleepers.fetch_sub(1, SeqCst);
        }
    }

    /// Claims and runs tasks until none is left.
    fn work(&self, job: &Job, thread: usize) {
        let runs = self.claimed.len().min(job.tasks);
        let claim_all = || {
            let mut done = 0;
            for owner in (thread..thread + runs).map(|owner| owner % runs) {
                let (run, claimed) = (part(job.tasks, runs, owner), &self.claimed[owner].0);
                while claimed.load(Relaxed) < run.len() {
                    let index = claimed.fetch_add(1, Relaxed);
                    if index < run.len() {
                        (job.body)(run.start + index, thread);
                        done += 1;
                    }
                }
            }
            done
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| self.recorder.time(thread, claim_all)));
        if let Err(panic) = outcome {
            job.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
        }
    }
}

/// Waits for [`STAY_AWAKE`] at most, and tells whether `done` came true.
fn stay_awake_until(done: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..SPINS {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited >= STAY_AWAKE => return false,
            waited if waited >= KEEP_CORE => thread::yield_now(),
            _ => {}
        }
    }
}
