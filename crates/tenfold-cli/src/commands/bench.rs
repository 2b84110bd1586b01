//! `tenfold bench`: times loading, the first call and the calls after it.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::failure::Result;
use crate::inputs::{InputFlags, ShapeFlags, generate};
use crate::model_flags::{BackendFlags, ModelFlags};
use crate::profile::Profile;

const DEFAULT_TIME: Duration = Duration::from_secs(2);
/// A median needs this many, however slow the model is.
const FEWEST_RUNS: usize = 3;
/// Keeps the timings from counting as the model's memory.
const MOST_RUNS: usize = 200_000;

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

    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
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
        let time_call = || -> Result<f64> {
            let start = Instant::now();
            signature.run(inputs.iter().map(|(name, tensor)| (name, tensor)))?;
            Ok(milliseconds(start))
        };
        let first_ms = time_call()?;
        let times = self.repeat(time_call)?;

        let (runs, threads, peak_rss_mb) = (times.len(), model.threads(), peak_rss_mb());
        let median_ms = (times[(runs - 1) / 2] + times[runs / 2]) / 2.0;
        let (min_ms, p90_ms) = (times[0], times[runs * 9 / 10]);
        let profile =
            self.profile.then(|| Profile::measure(signature, &inputs, runs)).transpose()?;
        let mut out = io::stdout().lock();
        if self.json {
            let mut figures = json!({
                "load_ms": load_ms, "first_ms": first_ms, "median_ms": median_ms, "min_ms": min_ms,
                "p90_ms": p90_ms, "peak_rss_mb": peak_rss_mb, "runs": runs, "threads": threads,
            });
            if let Some(profile) = profile {
                figures["steps"] = profile.to_json();
            }
            return Ok(writeln!(out, "{figures}")?);
        }
        profile.iter().try_for_each(|profile| profile.print(&mut out))?;
        let rows = [
            ("load", load_ms),
            ("first call", first_ms),
            ("median", median_ms),
            ("fastest", min_ms),
            ("90th centile", p90_ms),
        ];
        for (label, time) in rows {
            writeln!(out, "{label:<13}{time:>11.4} ms")?;
        }
        if let Some(megabytes) = peak_rss_mb {
            writeln!(out, "{:<13}{megabytes:>11.1} MB", "peak memory")?;
        }
        Ok(writeln!(out, "{:<13}{runs:>11}\n{:<13}{threads:>11}", "calls", "threads")?)
    }

    /// The times of repeated calls, sorted.
    fn repeat(&self, time_call: impl Fn() -> Result<f64>) -> Result<Vec<f64>> {
        let most = self.runs.map_or(MOST_RUNS, NonZeroUsize::get);
        let limit =
            self.seconds.unwrap_or(if self.runs.is_some() { Duration::MAX } else { DEFAULT_TIME });
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < most && (times.len() < FEWEST_RUNS || start.elapsed() < limit) {
            times.push(time_call()?);
        }
        times.sort_unstable_by(f64::total_cmp);
        Ok(times)
    }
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
