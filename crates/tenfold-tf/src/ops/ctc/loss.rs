//! The negated log probability of a sequence of labels, by the forward-backward algorithm.

use tenfold_tensor::limits::check_allocation;

use super::{LOG_ZERO, Scores, log_add, rounded, verify_scores};
use crate::ops::pixels::{fill_parts, shaped, zeroed};
use crate::ops::prelude::*;

macro_rules! losses {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $is_blank_first:literal;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(inputs: Float, labels_indices: Index, labels_values: Index, sequence_length: Index) {
                preprocess_collapse_repeated: bool = false,
                ctc_merge_repeated: bool = true,
                ignore_longer_outputs_than_inputs: bool = false,
            } -> loss, gradient
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                verify_scores(&self.inputs, &self.sequence_length)?;
                self.labels_values.expect_rank("labels_values", 1)?;
                self.labels_indices.expect_shape("labels_indices", &shaped([self.labels_values.dim(0), 2.into()]))
            }

            fn infer(&self) -> Result<[Type; 2]> {
                Ok([self.inputs.with_dims([self.inputs.dim(1)])?, self.inputs.ty.clone()])
            }

            fn run(&self, host: &Host) -> Result<[Tensor; 2]> {
                let scores = Scores::new(&self.inputs, &self.sequence_length)?;
                let rows = rows(&self.labels_indices, &self.labels_values, scores.lengths.len())?;
                let loss = Loss {
                    blank: if $is_blank_first { 0 } else { scores.classes - 1 },
                    scores,
                    collapses: self.preprocess_collapse_repeated,
                    merges: self.ctc_merge_repeated,
                    ignores_long: self.ignore_longer_outputs_than_inputs,
                };
                loss.run(host, rows, self.inputs.dtype()?)
            }
        }
    )*};
}

losses! {
    /// The loss of each sequence for the labels in a sparse matrix, and its gradient. The blank is last.
    "tf.CTCLoss" CTCLoss false;
    /// Like `tf.CTCLoss`, with the blank first.
    "tf.CTCLossV2" CTCLossV2 true;
}

/// The labels of each sequence.
fn rows(indices: &Operand, values: &Operand, count: usize) -> Result<Vec<Vec<i64>>> {
    let (indices, mut rows, mut previous) = (indices.i64s()?, vec![Vec::new(); count], [-1, -1]);
    for (&index @ [row, column], label) in indices.as_chunks().0.iter().zip(values.i64s()?) {
        ensure!(
            index > previous && (0..count as i64).contains(&row) && column >= 0,
            "needs rising 'labels_indices' within {count} rows, but got {index:?} after {previous:?}"
        );
        rows[row as usize].push(label);
        previous = index;
    }
    Ok(rows)
}

struct Loss {
    scores: Scores,
    blank: usize,
    /// Whether repeated labels count once.
    collapses: bool,
    /// Whether a label may last several steps.
    merges: bool,
    /// Whether a sequence with more labels than steps has no loss, rather than being an error.
    ignores_long: bool,
}

impl Loss {
    fn run(&self, host: &Host, rows: Vec<Vec<i64>>, dtype: DType) -> Result<[Tensor; 2]> {
        let Scores { values, classes, lengths } = &self.scores;
        let states =
            rows.into_iter().enumerate().map(|(sequence, labels)| self.states(sequence, labels));
        let states = states.collect::<Result<Vec<_>>>()?;
        let (mut gradient, mut results) =
            (zeroed(values.shape())?, vec![(0.0, Vec::new()); lengths.len()]);
        fill_parts(
            host,
            &mut results,
            (lengths.len(), 20 * values.shape()[0] * classes),
            |sequence, result| {
                if let Some(states) = &states[sequence] {
                    result[0] = self.of_sequence(sequence, states);
                }
            },
        );
        for (sequence, (_, steps)) in results.iter().enumerate() {
            for (time, step) in steps.chunks_exact(*classes).enumerate() {
                gradient[self.scores.place(time, sequence)].copy_from_slice(step);
            }
        }
        let losses = results.iter().map(|&(loss, _)| loss).collect();
        Ok([rounded(&[lengths.len()], losses, dtype)?, rounded(values.shape(), gradient, dtype)?])
    }

    /// The labels with blanks around each, unless the sequence has no loss.
    fn states(&self, sequence: usize, mut labels: Vec<i64>) -> Result<Option<Vec<usize>>> {
        let (count, steps) = (labels.len(), self.scores.lengths[sequence]);
        ensure!(count > 0, "needs labels for each sequence, but got none for sequence {sequence}");
        ensure!(
            count <= steps || self.ignores_long,
            "has {count} labels for the {steps} steps of sequence {sequence}"
        );
        let allowed =
            if self.blank == 0 { 1..self.scores.classes as i64 } else { 0..self.blank as i64 };
        // Classes beyond the labels may pad the end.
        labels.truncate(
            labels.iter().rposition(|&label| label < allowed.end).map_or(0, |last| last + 1),
        );
        if let Some(label) = labels.iter().find(|label| !allowed.contains(label)) {
            bail!(
                "needs labels in [{}, {}), but got {label} in sequence {sequence}",
                allowed.start,
                allowed.end
            );
        }
        if self.collapses {
            labels.dedup();
        }
        check_allocation(steps.saturating_mul(2 * count + 1), size_of::<f64>())?;
        let states =
            labels.iter().flat_map(|&label| [self.blank, label as usize]).chain([self.blank]);
        Ok((count <= steps).then(|| states.collect()))
    }

    /// The loss, and the gradient for the sequence's steps.
    fn of_sequence(&self, sequence: usize, states: &[usize]) -> (f64, Vec<f64>) {
        let (steps, classes, count) =
            (self.scores.lengths[sequence], self.scores.classes, states.len());
        let mut scores = Vec::with_capacity(steps * classes);
        (0..steps).for_each(|time| self.scores.log_probabilities(time, sequence, &mut scores));
        // Whether a path may enter a state from the one that is `distance` before it.
        let may_enter = |state: usize, distance: usize| match distance {
            _ if state < distance || state >= count => false,
            0 => self.merges || states[state] == self.blank,
            1 => true,
            _ => {
                states[state] != self.blank && !(self.merges && states[state] == states[state - 2])
            }
        };

        let mut forward = vec![LOG_ZERO; steps * count];
        for (time, state) in
            (0..steps).flat_map(|time| (0..count.min(2 * time + 2)).map(move |state| (time, state)))
        {
            let ways = (0..3).filter(|&distance| may_enter(state, distance));
            let arrivals = ways.map(|distance| forward[(time - 1) * count + state - distance]);
            let mass = if time == 0 { 0.0 } else { log_sum(arrivals) };
            forward[time * count + state] = mass + scores[time * classes + states[state]];
        }
        let total = log_sum(forward[(steps - 1) * count..].iter().rev().take(2).copied());
        let mut gradient: Vec<f64> = scores.iter().map(|score| score.exp()).collect();
        if total == LOG_ZERO {
            return (f64::INFINITY, gradient);
        }

        let mut backward: Vec<f64> =
            (0..count).map(|state| if state + 2 >= count { 0.0 } else { LOG_ZERO }).collect();
        for time in (0..steps).rev() {
            for (state, &class) in states.iter().enumerate() {
                gradient[time * classes + class] -=
                    (forward[time * count + state] + backward[state] - total).exp();
                backward[state] += scores[time * classes + class];
            }
            for state in 0..count {
                let ways = (0..3).filter(|&distance| may_enter(state + distance, distance));
                backward[state] = log_sum(ways.map(|distance| backward[state + distance]));
            }
        }
        (-total, gradient)
    }
}

fn log_sum(terms: impl Iterator<Item = f64>) -> f64 {
    terms.fold(LOG_ZERO, log_add)
}
