//! What the two protocols have in common: the life of a call, and what each method means.

mod allowance;
pub mod examples;
pub mod predict;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use tenfold_tensor::Tensor;
use tonic::Code;

pub use allowance::Allowance;

use crate::error::{Error, Result, ensure, error};
use crate::metrics::{Metric, Page};
use crate::models::{Context, Models, Task, Version, not_found};
use crate::proto::{CODE_NAMES, ModelSpec, ModelVersionStatus};
use crate::scheduler::{Priority, Scheduler, Urgency};

/// Decoding or encoding more than this would hold up the other connections of a thread.
const HEAVY_BYTES: usize = 1 << 20;

pub struct Service {
    pub context: Arc<Context>,
    pub models: Models,
    pub scheduler: Arc<Scheduler>,
    pub is_draining: AtomicBool,
    /// Whether the models of the first config have all been tried.
    has_started: AtomicBool,
    pending_bytes: Arc<AtomicUsize>,
}

/// One request. It is counted and logged when it is dropped, as cancelled if it has not ended.
pub struct Call<'a> {
    pub service: &'a Service,
    pub memory: Allowance,
    /// The method and the protocol.
    labels: [&'static str; 2],
    urgency: Urgency,
    arrival: Instant,
    model: Option<Arc<str>>,
    code: Code,
}

impl Service {
    pub fn start(context: Arc<Context>) -> Result<Service> {
        Ok(Service {
            models: Models::new(context.clone()),
            scheduler: Scheduler::start(context.clone())?,
            context,
            is_draining: false.into(),
            has_started: false.into(),
            pending_bytes: Arc::default(),
        })
    }

    /// A model that is absent or broken, or that a later config adds, does not keep the others
    /// from their traffic.
    pub fn is_ready(&self) -> bool {
        let (is_settled, is_serving) = self.models.readiness();
        let has_started = self.has_started.fetch_or(is_settled, Relaxed) || is_settled;
        has_started && is_serving && !self.is_draining.load(Relaxed)
    }

    pub fn metrics_page(&self) -> String {
        let mut page = Page::default();
        self.context.metrics.write(&mut page);
        self.models.write_metrics(&mut page);
        self.scheduler.write_metrics(&mut page);
        page.gauge("tenfold_pending_bytes", &[], self.pending_bytes.load(Relaxed) as f64);
        page.text
    }

    pub fn begin(&self, method: &'static str, protocol: &'static str) -> Call<'_> {
        Call {
            service: self,
            memory: Allowance::new(&self.context.flags, self.pending_bytes.clone()),
            labels: [method, protocol],
            urgency: Urgency { priority: Priority::Normal, deadline: None },
            arrival: Instant::now(),
            model: None,
            code: Code::Cancelled,
        }
    }
}

impl Call<'_> {
    /// Takes the priority from the header `x-priority`, and starts the clock.
    pub fn set_urgency(&mut self, headers: &HeaderMap, timeout: Option<Duration>) -> Result<()> {
        self.urgency.deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        if let Some(name) = headers.get("x-priority") {
            let known = Priority::ALL.into_iter().find(|priority| name == priority.name());
            let unknown = || error!(InvalidArgument, "x-priority must be high, normal or low");
            self.urgency.priority = known.ok_or_else(unknown)?;
        }
        Ok(())
    }

    /// The version that `spec` means, which stays loaded as long as it is held.
    pub async fn version(&mut self, spec: Option<&ModelSpec>) -> Result<Arc<Version>> {
        let spec = named(spec)?;
        let number = spec.version.as_ref().map(|version| version.value);
        let model = self.service.models.get(&spec.name);
        let model = model.ok_or_else(|| not_found(&spec.name, number))?;
        self.model = Some(model.name.clone());
        self.in_time(model.version(spec)).await
    }

    /// As [`Call::version`], for a request that is then to be queued.
    pub async fn admit(&mut self, spec: Option<&ModelSpec>) -> Result<Arc<Version>> {
        let version = self.version(spec).await?;
        self.service.scheduler.expect_room(&version, self.urgency.priority)?;
        Ok(version)
    }

    pub async fn status(&mut self, spec: Option<&ModelSpec>) -> Result<Vec<ModelVersionStatus>> {
        let (spec, models) = (named(spec)?, &self.service.models);
        self.model = models.get(&spec.name).map(|model| model.name.clone());
        models.status(spec).await
    }

    pub async fn run(&self, version: &Arc<Version>, task: Task) -> Result<Vec<Tensor>> {
        let start = Instant::now();
        let outputs = self.in_time(self.service.scheduler.run(version, task, self.urgency)).await?;
        let (labels, micros) = ([self.labels[0], "Tenfold"], start.elapsed().as_micros() as f64);
        self.service.context.metrics.record(Metric::RuntimeLatency, &version.name, &labels, micros);
        Ok(outputs)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(deadline) = self.urgency.deadline else { return work.await };
        let outcome = tokio::time::timeout_at(deadline.into(), work).await;
        outcome
            .unwrap_or_else(|_| Err(error!(DeadlineExceeded, "the request's deadline has passed")))
    }

    pub fn end<T>(mut self, outcome: Result<T>) -> Result<T> {
        self.code = outcome.as_ref().map_or_else(|error: &Error| error.code, |_| Code::Ok);
        outcome
    }
}

impl Drop for Call<'_> {
    /// An error's message may quote the request, so it is not logged; nor is an unknown name.
    fn drop(&mut self) {
        static UNKNOWN: LazyLock<Arc<str>> = LazyLock::new(|| "".into());
        let (model, status) =
            (self.model.as_ref().unwrap_or(&UNKNOWN), CODE_NAMES[self.code as usize]);
        let (metrics, micros) = (&self.service.context.metrics, self.arrival.elapsed().as_micros());
        metrics.record(Metric::Requests, model, &[status], 1.0);
        if self.code == Code::Ok {
            metrics.record(Metric::RequestLatency, model, &self.labels, micros as f64);
        }
        let ([method, protocol], model) = (self.labels, &**model);
        tracing::debug!(model, method, protocol, status, micros = micros as u64, "a request ended");
    }
}

fn named(spec: Option<&ModelSpec>) -> Result<&ModelSpec> {
    let spec = spec.ok_or_else(|| error!(InvalidArgument, "Missing ModelSpec"))?;
    ensure!(!spec.name.is_empty(), "Missing model name in request.");
    Ok(spec)
}

/// Does `work` on so many `bytes` without holding up other connections.
pub fn with_weight<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > HEAVY_BYTES { tokio::task::block_in_place(work) } else { work() }
}

/// About the bytes that `tensors` take.
pub fn weight(tensors: &[Tensor]) -> usize {
    let bytes = |tensor: &Tensor| match tensor.as_strings() {
        Ok(strings) => strings.iter().map(Vec::len).sum(),
        Err(_) => tensor.len() * tensor.dtype().width(),
    };
    tensors.iter().map(bytes).sum()
}
