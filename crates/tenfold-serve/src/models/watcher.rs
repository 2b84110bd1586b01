//! Keeps one model's versions in step with its source and its config.
//!
//! A version takes traffic only once it is loaded and warm, and none is dropped before another can
//! take its place.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};
use tonic::Code;

use super::files::{self, Listing, Place};
use super::{Context, Version, View};
use crate::config::{Plan, Policy};
use crate::error::{Error, Result, contained, error};
use crate::metrics::Metric;
use crate::proto::State;
use crate::sources::{Source, join, printable};

/// How often to see whether the requests of a dropped version have ended.
const DRAIN_POLL: Duration = Duration::from_millis(20);
/// The files of a version that has long been as it is are looked at less often, down to this.
const RAREST_LOOK: Duration = Duration::from_secs(60);
/// How many versions that have ended stay in the status.
const MAX_ENDED: usize = 32;

pub struct Order {
    pub plan: Plan,
    pub done: oneshot::Sender<Result<()>>,
}

/// The last try to load a version.
struct Attempt {
    listing: Listing,
    /// How often these very files have failed.
    failures: u32,
    time: Instant,
    next_look: Instant,
}

pub struct Watcher {
    name: Arc<str>,
    context: Arc<Context>,
    view: watch::Sender<View>,
    /// With its base path.
    source: Option<(String, Box<dyn Source>)>,
    attempts: BTreeMap<i64, Attempt>,
    draining: Vec<Arc<Version>>,
}

impl Watcher {
    pub fn new(name: Arc<str>, context: Arc<Context>, view: watch::Sender<View>) -> Watcher {
        Watcher { name, context, view, source: None, attempts: BTreeMap::new(), draining: vec![] }
    }

    /// Works until the sender of `orders` is dropped.
    pub fn run(mut self, orders: &Receiver<Order>) {
        let interval = match self.context.flags.file_system_poll_wait_seconds {
            Duration::ZERO => Duration::MAX,
            interval => interval,
        };
        let (mut plan, mut last_poll) = (None, Instant::now());
        loop {
            let most = if self.draining.is_empty() { Duration::MAX } else { DRAIN_POLL };
            let pause = interval.saturating_sub(last_poll.elapsed()).min(most);
            match (orders.recv_timeout(pause), &plan) {
                (Ok(order), _) => {
                    let _ = order.done.send(self.poll(&order.plan));
                    (plan, last_poll) = (Some(order.plan), Instant::now());
                }
                (Err(RecvTimeoutError::Disconnected), _) => break,
                (Err(_), Some(plan)) if last_poll.elapsed() >= interval => {
                    let _ = self.poll(plan);
                    last_poll = Instant::now();
                }
                (Err(_), _) => {}
            }
            self.free_drained();
        }
        self.publish(&BTreeSet::new(), BTreeMap::new());
        while !self.draining.is_empty() {
            std::thread::sleep(DRAIN_POLL);
            self.free_drained();
        }
    }

    fn poll(&mut self, plan: &Plan) -> Result<()> {
        let outcome = contained(|| {
            let source = match self.source.take() {
                Some((path, source)) if path == plan.base_path => source,
                _ => {
                    self.attempts.clear();
                    self.context.access.open(&plan.base_path)?
                }
            };
            let outcome = self.follow(plan, &*source);
            self.source = Some((plan.base_path.clone(), source));
            outcome
        });
        let trouble = outcome.clone().err();
        let is_new = |error: &&Error| self.view.borrow().trouble.as_ref() != Some(error);
        if let Some(error) = trouble.as_ref().filter(is_new) {
            tracing::warn!(model = &*self.name, %error, "the model is not served as configured");
        }
        self.view.send_modify(|view| (view.is_settled, view.trouble) = (true, trouble));
        self.context.changed.notify_one();
        outcome
    }

    /// Serves as much of `plan` as can be, and says what cannot.
    fn follow(&mut self, plan: &Plan, source: &dyn Source) -> Result<()> {
        let found = files::versions(source)?;
        self.attempts.retain(|number, _| found.contains_key(number));
        let mut seen = BTreeMap::new();
        let mut is_served = |number: i64| {
            *seen.entry(number).or_insert_with(|| {
                if let Some(place) = found.get(&number) {
                    self.refresh(number, place, plan, source);
                }
                self.view.borrow().serving.contains_key(&number)
            })
        };
        let (candidates, count, mut needed): (Vec<i64>, _, _) = match &plan.policy {
            Policy::Latest(count) => (found.keys().copied().collect(), *count, BTreeSet::new()),
            Policy::Specific(all) => (all.iter().copied().collect(), usize::MAX, all.clone()),
        };
        let highest_first = candidates.into_iter().rev();
        let chosen: BTreeSet<i64> = highest_first.filter(|&at| is_served(at)).take(count).collect();
        needed.extend(plan.labels.values());
        // What is loaded goes on answering without its files, but is not what the plan asks for.
        let absent = needed.iter().copied().find(|number| !found.contains_key(number));
        needed.retain(|&number| !is_served(number));

        // A label moves only once its new version can answer.
        let view = self.view.borrow();
        let label = |(label, &number): (&String, &i64)| match needed.contains(&number) {
            true => Some((label.clone(), *view.labels.get(label)?)),
            false => Some((label.clone(), number)),
        };
        let labels = plan.labels.iter().filter_map(label).collect();
        let failed = needed.first().or(absent.as_ref());
        let failed = failed.or(found.keys().next_back().filter(|_| chosen.is_empty()));
        let place = printable(&plan.base_path);
        let outcome = match failed.map(|number| (number, view.states.get(number))) {
            Some((number, Some((_, Some(error))))) if found.contains_key(number) => {
                Err(error.clone().during(format!("version {number}")))
            }
            Some((number, _)) => Err(error!(NotFound, "there is no version {number} in {place}")),
            None if chosen.is_empty() => Err(error!(NotFound, "there are no versions in {place}")),
            None => Ok(()),
        };
        let kept = match chosen.is_empty() {
            true => view.serving.keys().copied().filter(|&at| Some(at) <= view.default).collect(),
            false => chosen,
        };
        drop(view);
        self.publish(&kept, labels);
        outcome
    }

    /// Loads a version that is new, has changed or is due for another try.
    fn refresh(&mut self, number: i64, place: &Place, plan: &Plan, source: &dyn Source) {
        let context = self.context.clone();
        let (flags, now) = (&context.flags, Instant::now());
        let is_served = self.view.borrow().serving.contains_key(&number);
        let earlier = self.attempts.get_mut(&number);
        if earlier.as_ref().is_some_and(|earlier| now < earlier.next_look) {
            return;
        }
        let list = || Listing::of(source, place, flags.prefer_tflite_model);
        let listing = match list() {
            Ok(listing) => listing,
            Err(error) => return self.note_failure(number, error),
        };
        let mut failures = 0;
        if let Some(earlier) = earlier.filter(|earlier| earlier.listing == listing) {
            let pause = Duration::from_micros(flags.load_retry_interval_micros.max(0) as u64);
            failures = earlier.failures;
            if failures == 0 && is_served {
                if !listing.folder.is_empty() {
                    earlier.next_look = now + (earlier.time.elapsed() / 8).min(RAREST_LOOK);
                }
                return self.set_state(number, State::AVAILABLE, None);
            }
            if failures > flags.max_num_load_retries || (failures > 0 && now < earlier.time + pause)
            {
                return;
            }
        }
        if !self.view.borrow().states.contains_key(&number) {
            self.set_state(number, State::LOADING, None);
        }
        let loaded = contained(|| {
            let files = listing.copy(source)?;
            if list()? != listing {
                return Err(error!(Unavailable, "the version's files are still changing"));
            }
            let place = join(&printable(&plan.base_path), &listing.folder);
            let main = listing.main.as_deref();
            let version = Version::load(&self.name, number, &place, main, files, &context)?;
            let view = self.view.borrow();
            view.serving.values().try_for_each(|served| version.expect_to_replace(served))?;
            Ok(version)
        });
        let status = if loaded.is_ok() { "success" } else { "fail" };
        context.metrics.record(Metric::Loads, &self.name, &[status], 1.0);
        // What is only unavailable is tried again at each poll.
        if !loaded.as_ref().is_err_and(|error| error.code == Code::Unavailable) {
            let (failures, time) = (if loaded.is_ok() { 0 } else { failures + 1 }, Instant::now());
            self.attempts.insert(number, Attempt { listing, failures, time, next_look: time });
        }
        match loaded {
            Ok(version) => self.add(version, now.elapsed()),
            Err(error) => self.note_failure(number, error),
        }
        return_free_memory();
    }

    fn add(&mut self, version: Version, time: Duration) {
        let (number, millis) = (version.number, time.as_millis() as u64);
        tracing::info!(model = &*self.name, version = number, millis, "loaded a version");
        self.view.send_modify(|view| {
            self.draining.extend(view.serving.insert(number, Arc::new(version)));
        });
        // It shows as available when requests can reach it, which `publish` sees to.
        let is_available = self.state(number).is_some_and(|(state, _)| state == State::AVAILABLE);
        self.set_state(number, if is_available { State::AVAILABLE } else { State::LOADING }, None);
    }

    /// An earlier copy of the version goes on serving.
    fn note_failure(&mut self, number: i64, error: Error) {
        if self.state(number).is_none_or(|(_, earlier)| earlier.as_ref() != Some(&error)) {
            tracing::warn!(model = &*self.name, version = number, %error, "cannot load a version");
        }
        let is_served = self.view.borrow().serving.contains_key(&number);
        self.set_state(number, if is_served { State::AVAILABLE } else { State::END }, Some(error));
    }

    /// Serves the `chosen` and the labelled versions, and no others.
    fn publish(&mut self, chosen: &BTreeSet<i64>, labels: BTreeMap<String, i64>) {
        self.view.send_modify(|view| {
            for (number, version) in std::mem::take(&mut view.serving) {
                let (state, error) = view.states.entry(number).or_default();
                if chosen.contains(&number) || labels.values().any(|&labelled| labelled == number) {
                    *state = State::AVAILABLE;
                    view.serving.insert(number, version);
                } else {
                    (*state, *error) = (State::UNLOADING, None);
                    self.attempts.remove(&number);
                    self.draining.push(version);
                }
            }
            (view.default, view.labels) = (chosen.last().copied(), labels);
            let ended = view.states.iter().rev().filter(|(_, (state, _))| *state == State::END);
            let old: Vec<i64> = ended.skip(MAX_ENDED).map(|(&number, _)| number).collect();
            view.states.retain(|number, _| !old.contains(number));
        });
    }

    /// Frees the dropped versions that no request uses any more.
    fn free_drained(&mut self) {
        for version in std::mem::take(&mut self.draining) {
            let number = version.number;
            match Arc::try_unwrap(version) {
                Ok(unused) => drop(unused),
                Err(used) => {
                    self.draining.push(used);
                    continue;
                }
            }
            return_free_memory();
            tracing::info!(model = &*self.name, version = number, "freed a version");
            if self.state(number).is_some_and(|(state, _)| state == State::UNLOADING) {
                self.set_state(number, State::END, None);
            }
        }
    }

    fn state(&self, number: i64) -> Option<(State, Option<Error>)> {
        self.view.borrow().states.get(&number).cloned()
    }

    fn set_state(&self, number: i64, state: State, error: Option<Error>) {
        self.view.send_modify(|view| drop(view.states.insert(number, (state, error))));
    }
}

/// The GNU allocator keeps what is freed in the middle of its heaps, unless it is asked.
#[allow(unsafe_code)]
fn return_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the function has no preconditions, and takes the allocator's locks itself.
    unsafe {
        libc::malloc_trim(0);
    }
}
