//! `tenfold bench`: times loading, the first call and the calls after it.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tenfold::{Model, Signature, Tensor, internal};

use crate::failure::{Failure, Result};
use crate::inputs::{InputFlags, ShapeFlags, generate};
use crate::model_flags::{BackendFlags, ModelFlags};
use crate::profile::Profile;
use crate::{allocations, outputs, trace};

const DEFAULT_TIME: Duration = Duration::from_secs(2);
/// A median needs this many, however slow the model is.
const FEWEST_RUNS: usize = 3;
/// Keeps the timings from counting as the model's memory.
const MOST_RUNS: usize = 200_000;

/// For each figure that is printed: its key, label, decimals and unit.
const ROWS: [(&str, &str, usize, &str); 13] = [
    ("load_ms", "load", 4, " ms"),
    ("first_ms", "first call", 4, " ms"),
    ("median_ms", "median", 4, " ms"),
    ("min_ms", "fastest", 4, " ms"),
    ("p90_ms", "90th centile", 4, " ms"),
    ("weights_mb", "weights", 1, " MB"),
    ("packed_weights_mb", "packed weights", 1, " MB"),
    ("cached_weights_mb", "  from cache", 1, " MB"),
    ("arena_mb", "arena", 1, " MB"),
    ("peak_rss_mb", "peak memory", 1, " MB"),
    ("allocations_per_call", "allocations", 0, " in a call"),
    ("runs", "calls", 0, ""),
    ("threads", "threads", 0, ""),
];

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    model: ModelFlags,

    #[command(flatten)]
    inputs: InputFlags,

    #[command(flatten)]
    shapes: ShapeFlags,

    #[command(flatten)]
    backend: BackendFlags,

    /// Stop after this time [default: 2, unless --runs is given]
    #[arg(long, value_name = "S", value_parser = parse_seconds)]
    seconds: Option<Duration>,

    /// Stop after this many timed calls
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,

    /// Also time each step of the plan
    #[arg(long)]
    profile: bool,

    /// Write one call's steps for Perfetto, with a row for each thread
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,

    /// Save the first call's outputs
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Take turns with other programs: print the time of loading, and then for each number of
    /// seconds on standard input, the median of that long a run of calls
    #[arg(long, conflicts_with_all = ["seconds", "runs", "profile", "trace", "json"])]
    turns: bool,

    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds")
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let files = self.inputs.read()?;
        let start = Instant::now();
        let model = self.model.load(self.backend.options(), &files.names())?;
        let signature = self.model.prepare(&model)?;
        let load_ms = milliseconds(start);

        let mut inputs = files.fit(signature)?;
        generate(signature, &self.shapes, &mut inputs)?;
        if self.turns {
            return self.take_turns(signature, &inputs, load_ms);
        }
        let first_ms = self.first_call(signature, &inputs)?;
        let most = self.runs.map_or(MOST_RUNS, NonZeroUsize::get);
        let limit =
            self.seconds.unwrap_or(if self.runs.is_some() { Duration::MAX } else { DEFAULT_TIME });
        let (times, allocations) = repeat(signature, &inputs, FEWEST_RUNS, most, limit)?;

        let (runs, threads) = (times.len(), model.threads());
        let mut figures = json!({
            "load_ms": load_ms, "first_ms": first_ms, "median_ms": median(&times),
            "min_ms": times[0], "p90_ms": times[runs * 9 / 10],
            "allocations_per_call": allocations, "runs": runs, "threads": threads,
        });
        add_memory(&mut figures, &model, signature)?;
        let measure = || Profile::measure(&model, signature, &inputs, runs);
        let profile = self.profile.then(measure).transpose()?;
        if let Some(path) = &self.trace {
            trace::write(path, signature, &inputs, threads)?;
        }
        let mut out = io::stdout().lock();
        if self.json {
            profile.inspect(|profile| profile.add_to(&mut figures));
            return Ok(writeln!(out, "{figures}")?);
        }
        profile.iter().try_for_each(|profile| profile.print(&mut out))?;
        for (key, label, decimals, unit) in ROWS {
            if let Some(figure) = figures[key].as_f64() {
                writeln!(out, "{label:<15}{figure:>11.decimals$}{unit}")?;
            }
        }
        Ok(())
    }

    fn first_call(&self, signature: &Signature, inputs: &[(String, Tensor)]) -> Result<f64> {
        let start = Instant::now();
        let results = signature.run(inputs.iter().map(|(name, tensor)| (name, tensor)))?;
        let first_ms = milliseconds(start);
        self.output.iter().try_for_each(|path| outputs::save(&results, path))?;
        Ok(first_ms)
    }

    /// The first turn is the first call alone.
    fn take_turns(
        &self,
        signature: &Signature,
        inputs: &[(String, Tensor)],
        load_ms: f64,
    ) -> Result<()> {
        writeln!(io::stdout(), "{load_ms}")?;
        for (turn, line) in io::stdin().lines().map_while(io::Result::ok).enumerate() {
            let limit = parse_seconds(line.trim())
                .map_err(|expected| Failure::new(format!("{expected}, but found '{line}'")))?;
            let time = match turn {
                0 => self.first_call(signature, inputs)?,
                _ => median(&repeat(signature, inputs, 1, MOST_RUNS, limit)?.0),
            };
            writeln!(io::stdout(), "{time}")?;
        }
        Ok(())
    }
}

/// The times of repeated calls, sorted, and the allocations of the last that is surely made.
fn repeat(
    signature: &Signature,
    inputs: &[(String, Tensor)],
    fewest: usize,
    most: usize,
    limit: Duration,
) -> Result<(Vec<f64>, usize)> {
    let time_call = || -> Result<f64> {
        let start = Instant::now();
        signature.run(inputs.iter().map(|(name, tensor)| (name, tensor)))?;
        Ok(milliseconds(start))
    };
    let (start, mut times, mut allocations) = (Instant::now(), Vec::new(), 0);
    while times.len() < fewest.min(most) {
        let time;
        (time, allocations) = allocations::count(time_call);
        times.push(time?);
    }
    while times.len() < most && start.elapsed() < limit {
        times.push(time_call()?);
    }
    times.sort_unstable_by(f64::total_cmp);
    Ok((times, allocations))
}

fn median(sorted: &[f64]) -> f64 {
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

fn add_memory(figures: &mut Value, model: &Model, signature: &Signature) -> Result<()> {
    let memory = internal::memory(model);
    figures["weights_mb"] = json!(internal::weight_bytes(signature)? as f64 / 1e6);
    figures["packed_weights_mb"] = json!(memory.packed_bytes as f64 / 1e6);
    figures["cached_weights_mb"] = json!(memory.restored_bytes as f64 / 1e6);
    figures["arena_mb"] = json!(memory.arena_bytes as f64 / 1e6);
    figures["peak_rss_mb"] = json!(peak_rss_mb());
    Ok(())
}

fn milliseconds(start: Instant) -> f64 {
    start.elapsed().as_nanos() as f64 / 1e6
}

/// The most memory that was ever resident, mapped files included, where the system tells.
fn peak_rss_mb() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kibibytes.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
}
