//! When each step of a call ran, for a profile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tenfold_hlo::StepTime;
use tenfold_ir::Result;

use super::{Action, Plan};

/// The position of each step that has run, with its start and its time.
#[derive(Default)]
pub(super) struct Timings(Vec<(usize, Instant, Duration)>);

impl Timings {
    pub fn time(&mut self, position: usize, step: impl FnOnce() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        step()?;
        self.0.push((position, start, start.elapsed()));
        Ok(())
    }

    /// Adds the runs to `steps`, each with the arithmetic of `copies` of it.
    pub fn report(&self, plan: &Plan, copies: usize, steps: &mut Vec<StepTime>) {
        let mut kernels: Vec<Option<Arc<str>>> = vec![None; plan.actions.len()];
        for &(position, start, time) in &self.0 {
            if let (Action::Run(step), sources) = &plan.actions[position] {
                let kernel =
                    kernels[position].get_or_insert_with(|| step.describe().into()).clone();
                let (sources, flops) = (sources.clone(), copies * step.flops());
                steps.push(StepTime { kernel, sources, flops, start, time });
            }
        }
    }
}
