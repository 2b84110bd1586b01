//! Runs requests as one call, where that gives each the answer that it would get alone.

use std::time::Instant;

use tenfold::Cancellation;
use tenfold_tensor::Tensor;

use super::queue::Job;
use super::rows;
use crate::config::Batching;
use crate::metrics::{Metric, Metrics};
use crate::models::{Task, Version};

/// Answers every job. If their batch fails, they run one by one, so that only the bad one fails.
pub fn run(version: &Version, jobs: Vec<Job>, metrics: &Metrics) {
    let Some(first) = jobs.first() else { return };
    let (habits, start) = (&version.habits[first.task.signature], Instant::now());
    let note_size =
        |rows: usize| metrics.record(Metric::BatchSize, &version.name, &[], rows as f64);
    let batch = version.batching.as_ref().and_then(|batching| Batch::of(version, &jobs, batching));
    if let Some((size, results)) = batch.and_then(|batch| Some((batch.size, batch.run()?))) {
        note_size(size);
        let share = start.elapsed() / jobs.len() as u32;
        for (job, outputs) in jobs.into_iter().zip(results) {
            habits.note_share(share);
            let _ = job.reply.send(Ok(outputs));
        }
        return;
    }
    // They were taken from the queue last first.
    for job in jobs.into_iter().rev() {
        let start = Instant::now();
        let outputs = version.run(&job.task, &job.cancellation);
        if outputs.is_ok() {
            habits.note_time(&job.task, start.elapsed());
            job.rows.into_iter().for_each(note_size);
        }
        let _ = job.reply.send(outputs);
    }
}

struct Batch<'a> {
    version: &'a Version,
    /// With equal sizes on all axes but the first, and each with the size of that.
    members: Vec<(Task, usize)>,
    /// The rows of the members, and copies of one row up to an allowed size.
    size: usize,
    cancellation: Cancellation,
}

impl<'a> Batch<'a> {
    /// `None` if the jobs are better run as they are.
    fn of(version: &'a Version, jobs: &[Job], batching: &Batching) -> Option<Batch<'a>> {
        let rows: usize = jobs.iter().map(|job| job.rows).sum::<Option<_>>()?;
        let size = batching.sizes.iter().copied().find(|&size| size >= rows).unwrap_or(rows);
        if (jobs.len() == 1 && size == rows)
            || !version.habits[jobs[0].task.signature].is_batchable()
        {
            return None;
        }
        let member = |job: &Job| Some((job.task.clone(), job.rows?));
        let mut members: Vec<(Task, usize)> = jobs.iter().map(member).collect::<Option<_>>()?;
        if batching.pads {
            for input in 0..members[0].0.inputs.len() {
                let tensors = members.iter_mut().map(|(task, _)| &mut task.inputs[input].1);
                rows::pad_to_largest(tensors.collect())?;
            }
        }
        let all: Vec<Cancellation> = jobs.iter().map(|job| job.cancellation.clone()).collect();
        let cancellation =
            Cancellation::new().with_poll(move || all.iter().all(Cancellation::is_cancelled));
        Some(Batch { version, members, size, cancellation })
    }

    /// The outputs of each member.
    fn run(&self) -> Option<Vec<Vec<Tensor>>> {
        let (first, version) = (&self.members[0].0, self.version);
        let joined = |(at, (position, _)): (usize, &(usize, Tensor))| {
            let parts: Vec<&Tensor> = self.members.iter().map(|own| &own.0.inputs[at].1).collect();
            Some((*position, rows::join(&parts, self.size)?))
        };
        let inputs = first.inputs.iter().enumerate().map(joined).collect::<Option<_>>()?;
        let whole = Task { signature: first.signature, inputs };
        let outputs = version.run(&whole, &self.cancellation).ok()?;
        if outputs.iter().any(|output| output.shape().first() != Some(&self.size)) {
            return self.give_up("an output has no batch axis");
        }
        let habits = &version.habits[first.signature];
        if let Some(reason) = habits.objection(version.signature(first.signature), &whole) {
            return self.give_up(reason);
        }
        let (mut results, mut start) = (Vec::<Vec<Tensor>>::new(), 0);
        for (_, count) in &self.members {
            let own = outputs.iter().map(|output| rows::slice(output, start..start + count));
            results.push(own.collect::<Option<_>>()?);
            start += count;
        }
        let different = self.members.iter().position(|(task, _)| task.inputs != first.inputs);
        if habits.needs_check(different.is_some()) {
            // The last row is where a sum or a search over the batch shows, and not the first.
            let mut checked = vec![0, different.unwrap_or(0), self.members.len() - 1];
            checked.dedup();
            for member in checked {
                let alone = version.run(&self.members[member].0, &self.cancellation).ok()?;
                if !alone.iter().zip(&results[member]).all(|(a, b)| rows::agree(a, b)) {
                    return self.give_up("a row's result depends on the other rows");
                }
            }
        }
        habits.note_good_batch(different.is_some());
        Some(results)
    }

    fn give_up<T>(&self, reason: &str) -> Option<T> {
        let (version, position) = (self.version, self.members[0].0.signature);
        if version.habits[position].stop_batching() {
            let (model, signature) = (&*version.name, version.signature(position).name());
            tracing::warn!(model, version = version.number, signature, reason, "runs unbatched");
        }
        None
    }
}
