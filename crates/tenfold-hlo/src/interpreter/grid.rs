//! Processes that run at once, in a grid of replicas and partitions, and the messages between
//! them. When every process waits, all fail instead of hanging.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use tenfold_ir::func::Function;
use tenfold_ir::{Error, Module, Result, Tensor, Type, ensure, error};

use super::{Data, Datum, Interpreter};
use crate::attributes::Pairs;

/// Each process is a thread.
const MAX_PROCESSES: usize = 1024;
const STACK_BYTES: usize = 8 << 20;
const STUCK: &str = "waits for tensors that no process will send";

/// What the numbers in an op's groups stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ids {
    /// Replicas within one partition.
    Replicas,
    /// Partitions within one replica.
    Partitions,
    ReplicasOfAllPartitions,
    Processes,
}

/// A queue of messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Route {
    /// From one process to another.
    Between(usize, usize),
    /// A channel, to one process or to whichever asks.
    Channel(i64, Option<usize>),
    Infeed,
}

#[derive(Default)]
struct Mail {
    queues: FxHashMap<Route, VecDeque<Vec<Tensor>>>,
    running: usize,
    /// How many processes have found nothing since the last change.
    waiting: usize,
    changes: u64,
}

struct Grid {
    replicas: usize,
    partitions: usize,
    mail: Mutex<Mail>,
    changed: Condvar,
}

impl Grid {
    fn new(replicas: usize, partitions: usize) -> Arc<Grid> {
        let mail = Mutex::new(Mail { running: replicas * partitions, ..Mail::default() });
        Arc::new(Grid { replicas, partitions, mail, changed: Condvar::new() })
    }

    fn mail(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Mail)) {
        let mut mail = self.mail();
        change(&mut mail);
        (mail.waiting, mail.changes) = (0, mail.changes + 1);
        self.changed.notify_all();
    }
}

/// One place in a grid. Dropping it tells the others that it will send no more.
pub(crate) struct Process {
    grid: Arc<Grid>,
    is_alone: bool,
    pub replica: usize,
    pub partition: usize,
}

impl Process {
    /// The process of a program that was started by itself.
    pub(super) fn alone() -> Process {
        Process { grid: Grid::new(1, 1), is_alone: true, replica: 0, partition: 0 }
    }

    pub fn is_alone(&self) -> bool {
        self.is_alone
    }

    pub fn index(&self) -> usize {
        self.replica * self.grid.partitions + self.partition
    }

    /// This process's own id, and how many ids there are.
    fn id(&self, ids: Ids) -> (i64, usize) {
        let Grid { replicas, partitions, .. } = *self.grid;
        match ids {
            Ids::Replicas | Ids::ReplicasOfAllPartitions => (self.replica as i64, replicas),
            Ids::Partitions => (self.partition as i64, partitions),
            Ids::Processes => (self.index() as i64, replicas * partitions),
        }
    }

    /// The index of the process that `id` means, seen from `partition` of this replica.
    fn index_of(&self, ids: Ids, id: i64, partition: usize) -> Result<usize> {
        let count = self.id(ids).1;
        let id = usize::try_from(id).ok().filter(|&id| id < count).ok_or_else(|| {
            error!("a collective op names the id {id}, but only {count} are running")
        })?;
        Ok(match ids {
            Ids::Replicas | Ids::ReplicasOfAllPartitions => id * self.grid.partitions + partition,
            Ids::Partitions => self.replica * self.grid.partitions + id,
            Ids::Processes => id,
        })
    }

    /// The processes in this one's group, if it has one. No groups at all means one of everyone.
    pub fn group(&self, ids: Ids, groups: &[Vec<i64>]) -> Result<Option<Vec<usize>>> {
        let (own, count) = self.id(ids);
        let everyone = groups.is_empty().then(|| (0..count as i64).collect());
        let Some(group) = groups.iter().chain(&everyone).find(|group| group.contains(&own)) else {
            return Ok(None);
        };
        let partitions = match ids {
            Ids::ReplicasOfAllPartitions => 0..self.grid.partitions,
            _ => self.partition..self.partition + 1,
        };
        let members = partitions.flat_map(|partition| {
            group.iter().filter(|&&id| id != -1).map(move |&id| self.index_of(ids, id, partition))
        });
        members.collect::<Result<_>>().map(Some)
    }

    /// The process that sends to this one, and the one that this sends to.
    pub fn partners(&self, ids: Ids, pairs: &Pairs) -> Result<(Option<usize>, Option<usize>)> {
        let own = self.id(ids).0;
        let index =
            |id: Option<i64>| id.map(|id| self.index_of(ids, id, self.partition)).transpose();
        let source = pairs.0.iter().find(|pair| pair.1 == own).map(|pair| pair.0);
        let target = pairs.0.iter().find(|pair| pair.0 == own).map(|pair| pair.1);
        Ok((index(source)?, index(target)?))
    }

    pub fn send(&self, route: Route, tensors: Vec<Tensor>) {
        self.grid.change(|mail| mail.queues.entry(route).or_default().push_back(tensors));
    }

    /// Waits for the next message, which must have these types.
    pub fn receive(&self, route: Route, types: &[Type]) -> Result<Vec<Tensor>> {
        let mut mail = self.grid.mail();
        let tensors = loop {
            if let Some(tensors) = mail.queues.get_mut(&route).and_then(VecDeque::pop_front) {
                break tensors;
            }
            mail.waiting += 1;
            ensure!(mail.waiting < mail.running, "process {self} {STUCK}");
            let seen = mail.changes;
            let woken = self.grid.changed.wait_while(mail, |mail| mail.changes == seen);
            mail = woken.unwrap_or_else(PoisonError::into_inner);
        };
        let fits = tensors.len() == types.len()
            && tensors.iter().zip(types).all(|(tensor, ty)| Datum::from(tensor.clone()).fits(ty));
        let found: Vec<Type> = tensors.iter().map(Type::of).collect();
        ensure!(fits, "process {self} expected {types:?}, but received {found:?}");
        Ok(tensors)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.grid.change(|mail| mail.running -= 1);
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(replica {}, partition {})", self.replica, self.partition)
    }
}

/// Runs each function on its arguments as one process of a grid, and gives all their results.
pub(crate) fn run(
    module: &Module,
    partitions: usize,
    programs: Vec<(Function, Data)>,
    infeed: VecDeque<Vec<Tensor>>,
) -> Result<Data> {
    let count = programs.len();
    ensure!(count <= MAX_PROCESSES, "cannot run {count} processes; the limit is {MAX_PROCESSES}");
    let grid = Grid::new(count / partitions, partitions);
    grid.mail().queues.insert(Route::Infeed, infeed);
    let outcomes: Vec<Result<Data>> = std::thread::scope(|scope| {
        let start = |(index, (function, arguments)): (usize, (Function, Data))| {
            let (replica, partition) = (index / partitions, index % partitions);
            let process = Process { grid: grid.clone(), is_alone: false, replica, partition };
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                Interpreter { process: process.into(), ..Interpreter::new(module) }
                    .call(function, arguments)
            })
        };
        let threads: Vec<_> = programs.into_iter().enumerate().map(start).collect();
        let finish = |thread: std::io::Result<std::thread::ScopedJoinHandle<Result<Data>>>| {
            let thread = thread.map_err(|error| error!("cannot start a process: {error}"))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(finish).collect()
    });
    // A process that fails leaves the others stuck, so its error is the cause.
    let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    match errors.min_by_key(|error| error.message.ends_with(STUCK)) {
        Some(error) => Err(Error::clone(error)),
        None => Ok(outcomes.into_iter().flatten().flatten().collect()),
    }
}
