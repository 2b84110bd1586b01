//! Counts what the server does, in Prometheus's text format.
//!
//! The format is written here because client libraries end each counter's name in `_total`, and
//! dashboards for TensorFlow Serving know the names without it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use crate::lock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    Requests,
    RequestLatency,
    RuntimeLatency,
    Examples,
    ExamplesPerRequest,
    QueueLatency,
    BatchSize,
    Loads,
}

/// The first bound, the factor between two, and their number.
type Buckets = (f64, f64, usize);

const MICROSECONDS: Option<Buckets> = Some((10.0, 1.8, 33));
const COUNTS: Option<Buckets> = Some((1.0, 2.0, 15));

impl Metric {
    /// The name; the labels, of which the first is the model; and a histogram's buckets.
    fn describe(self) -> (&'static str, &'static [&'static str], Option<Buckets>) {
        match self {
            Metric::Requests => {
                (":tensorflow:serving:request_count", &["model_name", "status"], None)
            }
            Metric::RequestLatency => (
                ":tensorflow:serving:request_latency",
                &["model_name", "API", "entrypoint"],
                MICROSECONDS,
            ),
            Metric::RuntimeLatency => (
                ":tensorflow:serving:runtime_latency",
                &["model_name", "API", "runtime"],
                MICROSECONDS,
            ),
            Metric::Examples => {
                (":tensorflow:serving:request_example_count_total", &["model"], None)
            }
            Metric::ExamplesPerRequest => {
                (":tensorflow:serving:request_example_counts", &["model"], COUNTS)
            }
            Metric::QueueLatency => (
                ":tensorflow:serving:batching_session:queuing_latency",
                &["model_name", "priority"],
                MICROSECONDS,
            ),
            Metric::BatchSize => ("tenfold_batch_size", &["model_name"], COUNTS),
            Metric::Loads => {
                (":tensorflow:cc:saved_model:load_attempt_count", &["model_name", "status"], None)
            }
        }
    }
}

#[derive(Default)]
struct Series {
    sum: f64,
    /// The values in each bucket, and then those above all.
    counts: Vec<u64>,
}

type Key = (Metric, Arc<str>, [&'static str; 2]);

#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<Key, Series>>);

impl Metrics {
    /// Adds `value` to a counter, or puts it in a histogram. Only the config names models, so
    /// clients cannot make new series.
    pub fn record(&self, metric: Metric, model: &Arc<str>, labels: &[&'static str], value: f64) {
        let label = |at: usize| labels.get(at).copied().unwrap_or_default();
        let mut all = lock(&self.0);
        let series = all.entry((metric, model.clone(), [label(0), label(1)])).or_default();
        series.sum += value;
        if let Some(buckets) = metric.describe().2 {
            series.counts.resize(buckets.2 + 1, 0);
            series.counts[bounds(buckets).take_while(|&bound| bound < value).count()] += 1;
        }
    }

    pub fn write(&self, page: &mut Page) {
        for ((metric, model, others), series) in lock(&self.0).iter() {
            let (name, keys, buckets) = metric.describe();
            let values = [&**model, others[0], others[1]];
            let mut labels: Vec<_> = keys.iter().copied().zip(values).collect();
            let Some(buckets) = buckets else {
                page.declare(name, "counter");
                page.sample(name, "", &labels, series.sum);
                continue;
            };
            page.declare(name, "histogram");
            let bounds = bounds(buckets).map(|bound| format!("{}", bound as f32));
            let bounds: Vec<String> = bounds.chain(["+Inf".into()]).collect();
            let mut total = 0;
            for (bound, count) in bounds.iter().zip(&series.counts) {
                total += count;
                labels.push(("le", bound));
                page.sample(name, "_bucket", &labels, total as f64);
                labels.pop();
            }
            page.sample(name, "_sum", &labels, series.sum);
            page.sample(name, "_count", &labels, total as f64);
        }
        if let Some(bytes) = resident_bytes() {
            page.gauge("process_resident_memory_bytes", &[], bytes);
        }
    }
}

fn bounds((first, factor, count): Buckets) -> impl Iterator<Item = f64> {
    std::iter::successors(Some(first), move |bound| Some(bound * factor)).take(count)
}

fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<f64>().ok()? * 1024.0)
}

/// The text that Prometheus fetches. The samples of one metric must be added together.
#[derive(Default)]
pub struct Page {
    pub text: String,
    declared: &'static str,
}

impl Page {
    pub fn gauge(&mut self, name: &'static str, labels: &[(&str, &str)], value: f64) {
        self.declare(name, "gauge");
        self.sample(name, "", labels, value);
    }

    fn declare(&mut self, name: &'static str, kind: &str) {
        if std::mem::replace(&mut self.declared, name) != name {
            let _ = writeln!(self.text, "# TYPE {name} {kind}");
        }
    }

    fn sample(&mut self, name: &str, suffix: &str, labels: &[(&str, &str)], value: f64) {
        let pair = |(key, value): &(&str, &str)| {
            let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{key}=\"{escaped}\"")
        };
        let labels: Vec<String> = labels.iter().map(pair).collect();
        let _ = writeln!(self.text, "{name}{suffix}{{{}}} {value}", labels.join(","));
    }
}
