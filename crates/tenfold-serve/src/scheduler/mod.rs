//! Runs requests on a fixed number of threads, from bounded queues.
//!
//! Each version that has requests waiting has a queue, and the queues take turns.

mod batch;
mod habits;
mod queue;
mod rows;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use tenfold::Cancellation;
use tenfold_tensor::Tensor;
use tokio::sync::oneshot;
use tonic::Code;

pub use habits::Habits;
use habits::QUICK_LIMIT;
pub use queue::Priority;
use queue::{Job, Queue};

use crate::error::{Result, contained, error};
use crate::lock;
use crate::metrics::{Metric, Page};
use crate::models::{Context, Task, Version};

/// What the scheduler must know of a request.
#[derive(Clone, Copy)]
pub struct Urgency {
    pub priority: Priority,
    pub deadline: Option<Instant>,
}

pub struct Scheduler {
    context: Arc<Context>,
    threads: usize,
    state: Mutex<State>,
    news: Condvar,
}

#[derive(Default)]
struct State {
    queues: VecDeque<Queue>,
    is_stopped: bool,
}

/// Cancels a job whose caller has gone.
struct Abandonment<'a> {
    scheduler: &'a Scheduler,
    cancellation: Option<Cancellation>,
}

impl Scheduler {
    pub fn start(context: Arc<Context>) -> Result<Arc<Scheduler>> {
        let chosen = context.batching.as_ref().and_then(|batching| batching.threads);
        // With one thread, a long call of one model would hold up all others.
        let cores = || std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
        let threads = chosen.unwrap_or_else(cores).min(1024);
        let scheduler =
            Arc::new(Scheduler { context, threads, state: Mutex::default(), news: Condvar::new() });
        for _ in 0..threads {
            let own = scheduler.clone();
            crate::spawn("runner", move || own.work())?;
        }
        Ok(scheduler)
    }

    /// Ends the threads, and fails the requests that still wait.
    pub fn stop(&self) {
        *lock(&self.state) = State { queues: VecDeque::new(), is_stopped: true };
        self.news.notify_all();
    }

    /// Refuses a request that could not be queued, before time is spent on decoding it.
    pub fn expect_room(&self, version: &Arc<Version>, priority: Priority) -> Result<()> {
        let state = lock(&self.state);
        let queue = state.queues.iter().find(|queue| Arc::ptr_eq(&queue.version, version));
        queue.map_or(Ok(()), |queue| queue.expect_room(priority, &self.context.flags, self.threads))
    }

    /// Gives a task's outputs. Dropping the future cancels the task.
    pub async fn run(
        &self,
        version: &Arc<Version>,
        task: Task,
        urgency: Urgency,
    ) -> Result<Vec<Tensor>> {
        if let Some(outputs) = self.run_here(version, &task) {
            return outputs;
        }
        let (reply, outputs) = oneshot::channel();
        let job = Job::new(version, task, urgency, reply);
        let cancellation = job.cancellation.clone();
        self.enqueue(version, job)?;
        let mut abandonment = Abandonment { scheduler: self, cancellation: Some(cancellation) };
        let outputs = outputs.await;
        abandonment.cancellation = None;
        outputs.unwrap_or_else(|_| Err(error!(Unavailable, "the server dropped the request")))
    }

    /// Runs a task on the caller's thread, if waking another would take longer than the task.
    fn run_here(&self, version: &Version, task: &Task) -> Option<Result<Vec<Tensor>>> {
        let waits = version.batching.as_ref().is_some_and(|batching| !batching.timeout.is_zero());
        let habits = &version.habits[task.signature];
        if waits || !habits.is_quick(task) {
            return None;
        }
        let start = Instant::now();
        let outputs = version.run(task, &Cancellation::new().with_deadline(start + QUICK_LIMIT));
        habits.note_time(task, start.elapsed());
        Some(outputs).filter(|outputs| {
            !outputs.as_ref().is_err_and(|error| error.code == Code::DeadlineExceeded)
        })
    }

    fn enqueue(&self, version: &Arc<Version>, job: Job) -> Result<()> {
        let mut state = lock(&self.state);
        match state.queues.iter_mut().find(|queue| Arc::ptr_eq(&queue.version, version)) {
            Some(queue) => {
                queue.expect_room(job.urgency.priority, &self.context.flags, self.threads)?;
                queue.push(job);
            }
            None => state.queues.push_back(Queue::new(version.clone(), job)),
        }
        drop(state);
        self.news.notify_one();
        Ok(())
    }

    fn work(&self) {
        let metrics = &self.context.metrics;
        while let Some((version, jobs)) = self.next_batch() {
            for job in &jobs {
                let (labels, waited) = ([job.urgency.priority.name()], job.arrival.elapsed());
                metrics.record(
                    Metric::QueueLatency,
                    &version.name,
                    &labels,
                    waited.as_micros() as f64,
                );
            }
            // A job that is dropped fails its request.
            let _ = contained(|| {
                batch::run(&version, jobs, metrics);
                Ok(())
            });
        }
    }

    /// Waits for jobs that are to run together; `None` once the scheduler is stopped.
    fn next_batch(&self) -> Option<(Arc<Version>, Vec<Job>)> {
        let mut state = lock(&self.state);
        while !state.is_stopped {
            let (now, mut due) = (Instant::now(), None::<Instant>);
            for position in 0..state.queues.len() {
                match state.queues[position].take(now) {
                    Ok(jobs) => {
                        let queue = state.queues.remove(position)?;
                        let version = queue.version.clone();
                        state.queues.extend(Some(queue).filter(|queue| !queue.is_empty()));
                        if !state.queues.is_empty() {
                            self.news.notify_one();
                        }
                        return Some((version, jobs));
                    }
                    Err(ready) => due = due.into_iter().chain(ready).min(),
                }
            }
            state = match due {
                Some(due) => {
                    let woken = self.news.wait_timeout(state, due.saturating_duration_since(now));
                    woken.unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.news.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
        None
    }

    pub fn write_metrics(&self, page: &mut Page) {
        let mut counts: BTreeMap<Arc<str>, usize> = BTreeMap::new();
        for queue in &lock(&self.state).queues {
            *counts.entry(queue.version.name.clone()).or_default() += queue.count();
        }
        for (name, count) in counts {
            page.gauge("tenfold_queued_requests", &[("model_name", &name)], count as f64);
        }
    }
}

impl Drop for Abandonment<'_> {
    fn drop(&mut self) {
        if let Some(cancellation) = &self.cancellation {
            cancellation.cancel();
            lock(&self.scheduler.state).queues.retain_mut(|queue| {
                queue.drop_cancelled();
                !queue.is_empty()
            });
            // Another job may be first now, and due sooner.
            self.scheduler.news.notify_one();
        }
    }
}
