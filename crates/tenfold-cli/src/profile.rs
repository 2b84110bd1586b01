//! Where the time of a call goes, step by step.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};
use tenfold::internal::{self, StepTime, limits};
use tenfold::{Model, Signature, Tensor};
use tenfold_ir::{Location, LocationKind};

use crate::failure::Result;

const MOST_RUNS: usize = 31;
/// The table names this many of a step's sources, and JSON all.
const SHOWN_SOURCES: usize = 3;

pub struct Profile {
    /// Each with its median time in a call.
    pub steps: Vec<StepTime>,
    /// Of all threads together.
    peak_gflops: f64,
}

impl Profile {
    pub fn measure(
        model: &Model,
        signature: &Signature,
        inputs: &[(String, Tensor)],
        runs: usize,
    ) -> Result<Profile> {
        let once = || internal::profile(signature, inputs).map(totals);
        let others = (1..runs.min(MOST_RUNS)).map(|_| once());
        let others: Vec<Vec<StepTime>> = others.collect::<tenfold::Result<_>>()?;
        let mut steps = once()?;
        for (index, step) in steps.iter_mut().enumerate() {
            let times = others.iter().filter_map(|run| Some(run.get(index)?.time));
            let mut times: Vec<Duration> = times.chain([step.time]).collect();
            times.sort_unstable();
            step.time = times[times.len() / 2];
        }
        let peak_gflops = limits::peak_gflops(internal::isa(model)) * model.threads() as f64;
        Ok(Profile { steps, peak_gflops })
    }

    pub fn add_to(&self, figures: &mut Value) {
        let step = |step: &StepTime| {
            let (seconds, sources) = (step.time.as_secs_f64(), source_names(step));
            json!({
                "kernel": *step.kernel, "median_ms": seconds * 1e3, "flops": step.flops,
                "share_of_peak": step.flops as f64 / seconds / 1e9 / self.peak_gflops,
                "source": sources.first().map_or("", String::as_str), "sources": sources,
            })
        };
        figures["peak_gflops"] = json!(self.peak_gflops);
        figures["steps"] = self.steps.iter().map(step).collect();
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let whole: Duration = self.steps.iter().map(|step| step.time).sum();
        let figures = |time: Duration, flops: f64| {
            let seconds = time.as_secs_f64();
            let rate = match flops / seconds / 1e9 {
                rate if flops > 0.0 => {
                    format!("{rate:.1} {:>6.0}", 100.0 * rate / self.peak_gflops)
                }
                _ => String::new(),
            };
            format!(
                "{:>10.4} {:>5.1} {rate:>15}",
                seconds * 1e3,
                100.0 * seconds / whole.as_secs_f64()
            )
        };
        let width = self.steps.iter().map(|step| step.kernel.len()).max().unwrap_or(0).min(60);
        let columns = format!("{:>10} {:>5} {:>8} {:>6}", "ms", "%", "GFLOP/s", "% peak");
        writeln!(out, " step {columns}  {:<width$}  sources", "kernel")?;
        let mut kinds: BTreeMap<&str, (Duration, f64, usize)> = BTreeMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            let flops = step.flops as f64;
            writeln!(
                out,
                "{index:>5} {}  {:<width$}  {}",
                figures(step.time, flops),
                step.kernel,
                first_sources(step)
            )?;
            let kind = kinds.entry(step.kernel.split(' ').next().unwrap_or_default()).or_default();
            *kind = (kind.0 + step.time, kind.1 + flops, kind.2 + 1);
        }
        let mut kinds = Vec::from_iter(kinds);
        kinds.sort_by_key(|&(_, (time, ..))| std::cmp::Reverse(time));
        writeln!(out, "\nsteps {columns}  kind")?;
        for (kind, (time, flops, count)) in kinds {
            writeln!(out, "{count:>5} {}  {kind}", figures(time, flops))?;
        }
        writeln!(out, "\nThe peak of all threads is {:.0} GFLOP/s.\n", self.peak_gflops)
    }
}

/// Adds up the runs of each step, of which a loop makes many.
fn totals(runs: Vec<StepTime>) -> Vec<StepTime> {
    let (mut steps, mut positions) = (Vec::<StepTime>::new(), HashMap::new());
    for run in runs {
        let position = positions.entry((run.kernel.clone(), run.sources.clone()));
        let position = *position.or_insert(steps.len());
        match steps.get_mut(position) {
            Some(same) => (same.flops, same.time) = (same.flops + run.flops, same.time + run.time),
            None => steps.push(run),
        }
    }
    steps
}

/// The nodes, or the places in a file, that a step comes from.
pub fn source_names(step: &StepTime) -> Vec<String> {
    let name = |location: &Location| match location.kind()? {
        LocationKind::Node { node, .. } => Some(node.to_string()),
        _ => Some(location.to_string()),
    };
    step.sources.iter().filter_map(name).collect()
}

/// The later names leave out the scope that they share with the first.
fn first_sources(step: &StepTime) -> String {
    let names = source_names(step);
    let Some((first, others)) = names.split_first() else { return String::new() };
    let mut line = first.clone();
    for name in others.iter().take(SHOWN_SOURCES - 1) {
        let mut scopes = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
        line = line + ", " + scopes.find_map(|scope| name.strip_prefix(scope)).unwrap_or(name);
    }
    match names.len().saturating_sub(SHOWN_SOURCES) {
        0 => line,
        more => format!("{line} and {more} more"),
    }
}
