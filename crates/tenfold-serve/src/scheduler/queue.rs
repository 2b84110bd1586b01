//! The requests that wait for one version, and which of them run next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenfold::Cancellation;
use tenfold_tensor::Tensor;
use tokio::sync::oneshot;

use super::Urgency;
use crate::Flags;
use crate::config::Batching;
use crate::error::{Result, error};
use crate::models::{Task, Version};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    High,
    Normal,
    Low,
}

use Priority::{High, Low, Normal};

/// Shares of 4, 2 and 1, so that none starves.
const TURNS: [Priority; 7] = [High, Normal, High, Low, High, Normal, High];
/// So many may wait however slow the model seems, since its first calls are slow.
const ALWAYS_ROOM_FOR: usize = 16;
/// Each size of batch has a plan of its own, so those above this are kept to powers of two.
const FREE_SIZES: usize = 8;

impl Priority {
    pub const ALL: [Priority; 3] = [High, Normal, Low];

    pub fn name(self) -> &'static str {
        ["high", "normal", "low"][self as usize]
    }
}

pub struct Job {
    pub task: Task,
    /// The size of its first axis, if it can be batched.
    pub rows: Option<usize>,
    pub urgency: Urgency,
    pub arrival: Instant,
    pub cancellation: Cancellation,
    pub reply: oneshot::Sender<Result<Vec<Tensor>>>,
}

impl Job {
    pub fn new(
        version: &Version,
        task: Task,
        urgency: Urgency,
        reply: oneshot::Sender<Result<Vec<Tensor>>>,
    ) -> Job {
        let rows = version.batching.as_ref().and_then(|batching| {
            let rows = version.habits[task.signature].rows(&task);
            rows.filter(|&rows| rows <= batching.max_rows)
        });
        let cancellation =
            urgency.deadline.into_iter().fold(Cancellation::new(), Cancellation::with_deadline);
        Job { task, rows, urgency, arrival: Instant::now(), cancellation, reply }
    }

    fn fits_with(&self, other: &Job, batching: &Batching) -> bool {
        let is_alike = |((_, own), (_, other)): (&(usize, Tensor), &(usize, Tensor))| {
            (own.dtype(), own.rank()) == (other.dtype(), other.rank())
                && (batching.pads || own.shape()[1..] == other.shape()[1..])
        };
        other.rows.is_some()
            && self.task.signature == other.task.signature
            && self.task.inputs.iter().zip(&other.task.inputs).all(is_alike)
    }

    /// When it stops waiting for others: it keeps half of its time for running.
    fn due(&self, timeout: Duration) -> Instant {
        let left = self.urgency.deadline.map(|end| end.saturating_duration_since(self.arrival));
        self.arrival + left.map_or(timeout, |left| timeout.min(left / 2))
    }
}

pub struct Queue {
    pub version: Arc<Version>,
    /// For each priority, the oldest first.
    lanes: [VecDeque<Job>; 3],
    /// A position in [`TURNS`].
    turn: usize,
}

impl Queue {
    pub fn new(version: Arc<Version>, first: Job) -> Queue {
        let mut queue = Queue { version, lanes: Default::default(), turn: 0 };
        queue.push(first);
        queue
    }

    pub fn push(&mut self, job: Job) {
        self.lanes[job.urgency.priority as usize].push_back(job);
    }

    pub fn count(&self) -> usize {
        self.lanes.iter().map(VecDeque::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub fn drop_cancelled(&mut self) {
        for lane in &mut self.lanes {
            lane.retain(|job| !job.cancellation.is_cancelled());
        }
    }

    /// Each priority has its own room, so a flood of one does not shut out another.
    pub fn expect_room(&self, priority: Priority, flags: &Flags, threads: usize) -> Result<()> {
        let lane = &self.lanes[priority as usize];
        let mut is_full = lane.len() >= flags.max_queued_requests;
        if let Some(batching) = self.version.batching.as_ref().filter(|_| !is_full) {
            let rows: usize = lane.iter().map(|job| job.rows.unwrap_or(1)).sum();
            is_full = rows >= batching.max_queued_rows;
        }
        if let Some(last) = lane.back().filter(|_| !is_full && lane.len() >= ALWAYS_ROOM_FOR) {
            let each = self.version.habits[last.task.signature].usual_time();
            is_full = each.mul_f64(lane.len() as f64 / threads as f64) > flags.max_queue_wait_in_ms;
        }
        match is_full {
            true => Err(error!(
                ResourceExhausted,
                "the model {} is overloaded: {} requests of {} priority are waiting",
                self.version.name,
                lane.len(),
                priority.name()
            )),
            false => Ok(()),
        }
    }

    /// The jobs to run next, or else when there will be some.
    pub fn take(&mut self, now: Instant) -> Result<Vec<Job>, Option<Instant>> {
        let mut due = None;
        for turn in (self.turn..).take(TURNS.len()) {
            match self.gather(TURNS[turn % TURNS.len()], now) {
                Ok(places) => {
                    self.turn = (turn + 1) % TURNS.len();
                    let last_first = places.into_iter().rev();
                    let jobs = last_first.filter_map(|(lane, at)| self.lanes[lane].remove(at));
                    return Ok(jobs.collect());
                }
                Err(ready) => due = due.into_iter().chain(ready).min(),
            }
        }
        Err(due)
    }

    /// The lanes and positions of the oldest job of a priority, and of those that can join it.
    fn gather(
        &self,
        priority: Priority,
        now: Instant,
    ) -> Result<Vec<(usize, usize)>, Option<Instant>> {
        let first = self.lanes[priority as usize].front().ok_or(None)?;
        let (Some(batching), Some(_)) = (&self.version.batching, first.rows) else {
            return Ok(vec![(priority as usize, 0)]);
        };
        let others = Priority::ALL.into_iter().filter(|&other| other != priority);
        let waiting = [priority].into_iter().chain(others).flat_map(|lane| {
            let jobs = self.lanes[lane as usize].iter().enumerate();
            jobs.map(move |(position, job)| ((lane as usize, position), job))
        });
        let (mut places, mut rows, mut due) = (Vec::new(), 0, first.due(batching.timeout));
        // The most jobs whose rows make a size that is often met.
        let (mut round_count, mut round_rows) = (0, 0);
        for (place, job) in waiting.filter(|(_, job)| first.fits_with(job, batching)) {
            let more = rows + job.rows.unwrap_or(0);
            due = if more >= batching.max_rows { now } else { due.min(job.due(batching.timeout)) };
            if more > batching.max_rows {
                break;
            }
            places.push(place);
            rows = more;
            if rows <= FREE_SIZES || rows.is_power_of_two() || rows == batching.max_rows {
                (round_count, round_rows) = (places.len(), rows);
            }
            if rows == batching.max_rows {
                break;
            }
        }
        if now < due {
            return Err(Some(due));
        }
        if batching.sizes.is_empty() && 2 * round_rows >= rows {
            places.truncate(round_count);
        }
        Ok(places)
    }
}
