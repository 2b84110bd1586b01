//! The loop over epochs and steps. The number of steps alone tells where in the data training is,
//! so a run that resumes takes just the steps that it would have taken.

use std::io::Write;
use std::time::Instant;

use fastrand::Rng;
use tenfold::internal::training::{EVALUATION, batch_model};
use tenfold::{TensorSpec, Trainer};

use super::Train;
use super::classes::Classes;
use super::examples::{Examples, Tally};
use crate::commands::stream::progress_bar;
use crate::failure::{Result, tell};
use crate::inputs::data::files_of;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Schedule {
    Constant,
    /// Down to 0, along a line
    Linear,
    /// Down to 0, along half a wave
    Cosine,
}

impl Schedule {
    /// The share of the learning rate for the step after `done` of `total`.
    fn share(self, done: u64, warmup: u64, total: u64) -> f64 {
        let Some(past) = done.checked_sub(warmup) else { return (done + 1) as f64 / warmup as f64 };
        let progress = past as f64 / (total - warmup) as f64;
        match self {
            Schedule::Constant => 1.0,
            Schedule::Linear => 1.0 - progress,
            Schedule::Cosine => (1.0 + (progress * std::f64::consts::PI).cos()) / 2.0,
        }
    }
}

pub fn fit(flags: &Train, trainer: &mut Trainer) -> Result<()> {
    let (model, first_rate) = (batch_model(trainer), trainer.learning_rate());
    let (signature, files) = (model.signature(EVALUATION)?, files_of(&flags.data)?);
    let label = signature.inputs().iter().find(|spec| spec.name() == "label");
    let classes = label.and_then(|label| Classes::find(&flags.data, &files, label));
    if let Some(Classes { names, .. }) = &classes {
        tell("note", format_args!("the classes, from 0 on, are: {}", names.join(", ")));
    }
    let is_open = |spec: &TensorSpec| classes.as_ref().is_none_or(|it| it.label != *spec);
    let open =
        |roots, files| Examples::open(flags, roots, files, signature, &is_open, classes.as_ref());
    let mut examples = open(&flags.data, files)?;
    let mut validation = match &flags.validation[..] {
        [] => None,
        roots => Some(open(roots, files_of(roots)?)?),
    };

    let (epochs, batches) = (flags.epochs.get(), examples.epochs.batches);
    let (variables, rows) = (trainer.trained_variables().len(), examples.epochs.rows);
    report(format_args!(
        "training {variables} variables on {rows} examples; steps in an epoch: {batches}"
    ));
    let total = batches.saturating_mul(epochs);
    let progress = progress_bar().with_position(trainer.steps());
    progress.set_length(total);
    progress.reset_eta();
    for epoch in trainer.steps() / batches..epochs {
        let (start, mut tally) = (Instant::now(), Tally::default());
        let seed = Rng::with_seed(flags.seed).u64(..).wrapping_add(epoch);
        let rng = (!flags.no_shuffle).then(|| Rng::with_seed(seed));
        examples.run(rng, trainer.steps() % batches, |batch, rows| {
            let share = flags.schedule.share(trainer.steps(), flags.warmup_steps, total);
            trainer.set_learning_rate(first_rate * share)?;
            tally.add(trainer.step(batch)?, rows);
            progress.set_message(format!("epoch {}/{epochs}: {tally}", epoch + 1));
            progress.inc(1);
            let mut periods = [batches].into_iter().chain(flags.checkpoint_every.map(u64::from));
            let is_due = periods.any(|period| trainer.steps().is_multiple_of(period));
            let path = flags.checkpoint.as_ref().filter(|_| is_due);
            Ok(path.map_or(Ok(()), |path| trainer.save_checkpoint(path))?)
        })?;
        let mut line = format!("epoch {}/{epochs}: {tally} in {:.1?}", epoch + 1, start.elapsed());
        if let Some(validation) = &mut validation {
            let mut tally = Tally::default();
            validation.run(None, 0, |batch, rows| {
                tally.add(trainer.evaluate(batch)?, rows);
                Ok(())
            })?;
            line += &format!("; validation {tally}");
        }
        progress.suspend(|| report(line));
    }
    Ok(())
}

/// Training goes on if nobody reads this.
fn report(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
