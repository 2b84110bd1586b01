//! Where the time of a call goes, step by step.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};
use tenfold::internal::{StepTime, profile};
use tenfold::{Signature, Tensor};
use tenfold_ir::LocationKind;

use crate::failure::Result;

const MOST_RUNS: usize = 31;

/// The steps of a plan, each with its median time.
pub struct Profile(Vec<StepTime>);

impl Profile {
    pub fn measure(
        signature: &Signature,
        inputs: &[(String, Tensor)],
        runs: usize,
    ) -> Result<Profile> {
        let others = (1..runs.min(MOST_RUNS)).map(|_| profile(signature, inputs));
        let others: Vec<Vec<StepTime>> = others.collect::<tenfold::Result<_>>()?;
        let mut steps = profile(signature, inputs)?;
        for (index, step) in steps.iter_mut().enumerate() {
            let times = others.iter().filter_map(|run| Some(run.get(index)?.time));
            let mut times: Vec<Duration> = times.chain([step.time]).collect();
            times.sort_unstable();
            step.time = times[times.len() / 2];
        }
        Ok(Profile(steps))
    }

    pub fn to_json(&self) -> Value {
        let step = |step: &StepTime| {
            let median_ms = step.time.as_secs_f64() * 1e3;
            json!({ "kernel": step.kernel, "median_ms": median_ms, "flops": step.flops, "source": source(step) })
        };
        self.0.iter().map(step).collect()
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let whole: Duration = self.0.iter().map(|step| step.time).sum();
        let figures = |time: Duration, flops: f64| {
            let seconds = time.as_secs_f64();
            let rate =
                if flops > 0.0 { format!("{:.1}", flops / seconds / 1e9) } else { String::new() };
            format!(
                "{:>10.4} {:>5.1} {rate:>8}",
                seconds * 1e3,
                100.0 * seconds / whole.as_secs_f64()
            )
        };
        let width = self.0.iter().map(|step| step.kernel.len()).max().unwrap_or(0).min(60);
        let columns = format!("{:>10} {:>5} {:>8}", "ms", "%", "GFLOP/s");
        writeln!(out, " step {columns}  {:<width$}  source", "kernel")?;
        let mut kinds: BTreeMap<&str, (Duration, f64, usize)> = BTreeMap::new();
        for (index, step) in self.0.iter().enumerate() {
            let flops = step.flops as f64;
            writeln!(
                out,
                "{index:>5} {}  {:<width$}  {}",
                figures(step.time, flops),
                step.kernel,
                source(step)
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
        writeln!(out)
    }
}

/// The node or the place in a file that a step comes from.
fn source(step: &StepTime) -> String {
    match step.location.kind() {
        None => String::new(),
        Some(LocationKind::Node { node, .. }) => node.to_string(),
        Some(_) => step.location.to_string(),
    }
}
