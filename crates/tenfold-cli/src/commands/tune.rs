//! `tenfold tune`: times the kernel choices on this CPU, and saves them for later loads.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use serde_json::json;
use tenfold::Options;
use tenfold::internal::tune::{self, Profile, Trial};
use tenfold::internal::{Isa, limits};

use super::bench::parse_seconds;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Tune {
    /// How many threads the models will use [default: all that the process may]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// About how long to take
    #[arg(long, value_name = "S", value_parser = parse_seconds, default_value = "8")]
    seconds: Duration,

    /// Go back to the default choices
    #[arg(long, conflicts_with_all = ["limits", "json"])]
    reset: bool,

    /// Only measure one core's peak rate of multiply-adds, and its memory bandwidth
    #[arg(long)]
    limits: bool,

    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

impl Tune {
    pub fn run(self) -> Result<()> {
        let mut out = io::stdout().lock();
        if self.limits {
            return Ok(self.print_limits(&mut out)?);
        }
        let options =
            Options::new().threads(self.threads.map_or(0, NonZeroUsize::get)).user_cache();
        let mut choices = Vec::new();
        let report = |trial: Trial| {
            choices.push(to_json(&trial));
            if !self.json {
                // A closed pipe shows in the last line.
                let _ = writeln!(out, "{}", describe(&trial));
            }
        };
        let profile = match self.reset {
            true => Profile::default(),
            false => tune::tune(&options, self.seconds, report)?,
        };
        let path = tune::save(profile, &options)?.display().to_string();
        Ok(match self.json {
            true => writeln!(out, "{}", json!({ "choices": choices, "profile": path })),
            false => writeln!(out, "saved in {path}"),
        }?)
    }

    fn print_limits(&self, out: &mut impl Write) -> io::Result<()> {
        let isa = Isa::detect();
        let (early, product) = (limits::peak_gflops(isa), limits::product_gflops(isa));
        // The clock's rate drifts, so the peak is taken on both sides of the product.
        let (peak, memory) = (early.max(limits::peak_gflops(isa)), limits::memory_gb_per_s(isa));
        let (name, percent) = (isa.name(), 100.0 * product / peak);
        if self.json {
            let figures = json!({
                "isa": name, "peak_gflops": peak, "product_gflops": product,
                "product_percent": percent, "memory_gb_per_s": memory,
            });
            return writeln!(out, "{figures}");
        }
        writeln!(out, "multiply-adds   {peak:6.1} GFLOP/s on one core, with {name}")?;
        writeln!(out, "large product   {product:6.1} GFLOP/s, {percent:.0}% of that")?;
        writeln!(out, "reading memory  {memory:6.1} GB/s")
    }
}

fn describe(Trial { name, times, chosen }: &Trial) -> String {
    let each = times.iter().map(|(value, time)| format!("{value}: {time:.2?}"));
    format!("{name:<18}{:<8}  ({})", times[*chosen].0, Vec::from_iter(each).join(", "))
}

fn to_json(Trial { name, times, chosen }: &Trial) -> serde_json::Value {
    let each = times.iter().map(|(value, time)| (value.clone(), json!(time.as_secs_f64() * 1e3)));
    json!({ "name": name, "chosen": times[*chosen].0, "ms": serde_json::Map::from_iter(each) })
}
