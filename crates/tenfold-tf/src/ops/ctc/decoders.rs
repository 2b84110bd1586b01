//! From scores to sequences of labels, which are given as sparse tensors.

use tenfold_tensor::limits::check_allocation;

use super::beam::Beam;
use super::{Scores, rounded, verify_scores};
use crate::ops::pixels::{fill_parts, shaped};
use crate::ops::prelude::*;

host_op! {
    /// The best class of each step, without blanks, and the negated sum of those scores.
    Pure "tf.CTCGreedyDecoder" CTCGreedyDecoder(inputs: Float, sequence_length: Index)
        { merge_repeated: bool = false, blank_index: i64 = -1 }
        -> decoded_indices, decoded_values, decoded_shape, log_probability
}

impl HostRules for CTCGreedyDecoder {
    fn verify(&self) -> Result<()> {
        verify_scores(&self.inputs, &self.sequence_length)
    }

    fn infer(&self) -> Result<Vec<Type>> {
        decoded_types(&self.inputs, 1)
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let scores = Scores::new(&self.inputs, &self.sequence_length)?;
        let (index, classes) = (self.blank_index, scores.classes);
        let blank = resolve_axis(index, classes).map_err(|_| {
            error!("needs a 'blank_index' in [-{classes}, {classes}), but got {index}")
        })?;
        let (mut paths, mut sums) = (Vec::new(), Vec::new());
        for (sequence, &length) in scores.lengths.iter().enumerate() {
            let (mut path, mut sum) = (Vec::new(), 0.0);
            for place in (0..length).map(|time| scores.place(time, sequence)) {
                let (class, score) = match scores.values.dtype() {
                    DType::F32 => first_highest(&scores.values.as_slice::<f32>()?[place]),
                    _ => first_highest(&scores.values.as_slice::<f64>()?[place]),
                };
                path.push(class);
                sum -= score;
            }
            if self.merge_repeated {
                path.dedup();
            }
            path.retain(|&class| class != blank);
            paths.push(path);
            sums.push(sum);
        }
        let sums = rounded(&[paths.len(), 1], sums, self.inputs.dtype()?)?;
        Ok(sparse(paths.iter())?.into_iter().chain([sums]).collect())
    }
}

fn first_highest<T: Copy + PartialOrd + Into<f64>>(scores: &[T]) -> (usize, f64) {
    let keep = |best: (usize, T), (class, &score): (usize, &T)| {
        if score > best.1 { (class, score) } else { best }
    };
    let (class, score) = scores.iter().enumerate().fold((0, scores[0]), keep);
    (class, score.into())
}

host_op! {
    /// The `top_paths` likeliest sequences of labels that a beam search finds. The blank is last.
    Pure "tf.CTCBeamSearchDecoder" CTCBeamSearchDecoder(inputs: Float, sequence_length: Index)
        { beam_width: usize, top_paths: usize, merge_repeated: bool = true }
        -> [decoded_indices], [decoded_values], [decoded_shape], log_probability
}

impl HostRules for CTCBeamSearchDecoder {
    fn verify(&self) -> Result<()> {
        let (count, most) = (self.top_paths, self.beam_width.min(1 << 14));
        ensure!((1..=most).contains(&count), "needs 1 to {most} 'top_paths', but got {count}");
        verify_scores(&self.inputs, &self.sequence_length)
    }

    fn infer(&self) -> Result<Vec<Type>> {
        decoded_types(&self.inputs, self.top_paths)
    }

    fn run(&self, host: &Host) -> Result<Vec<Tensor>> {
        /// About what a prefix takes.
        const PREFIX_BYTES: usize = 128;
        let (scores, count) = (Scores::new(&self.inputs, &self.sequence_length)?, self.top_paths);
        let longest = scores.lengths.iter().copied().max().unwrap_or(0);
        let width = self.beam_width.min(scores.classes.saturating_pow(longest.min(64) as u32));
        check_allocation(width.saturating_mul(longest), PREFIX_BYTES)?;
        let mut found = vec![Vec::new(); scores.lengths.len()];
        let nanos = (2 * longest * scores.classes).saturating_mul(width);
        fill_parts(host, &mut found, (scores.lengths.len(), nanos), |sequence, found| {
            let (mut beam, mut step) = (Beam::new(self.beam_width), Vec::new());
            for time in 0..scores.lengths[sequence] {
                step.clear();
                scores.log_probabilities(time, sequence, &mut step);
                beam.advance(&step);
            }
            found[0] = beam.best(count);
            if self.merge_repeated {
                found[0].iter_mut().for_each(|(labels, _)| labels.dedup());
            }
        });
        if let Some(few) = found.iter().find(|paths| paths.len() < count) {
            bail!("needs {count} 'top_paths', but found only {}", few.len());
        }
        let ranked = (0..count).map(|rank| sparse(found.iter().map(|paths| &paths[rank].0)));
        let ranked = ranked.collect::<Result<Vec<_>>>()?;
        let totals = found.iter().flatten().map(|&(_, total)| total).collect();
        let parts = (0..3).flat_map(|part| ranked.iter().map(move |parts| parts[part].clone()));
        Ok(parts.chain([rounded(&[found.len(), count], totals, self.inputs.dtype()?)?]).collect())
    }
}

fn decoded_types(inputs: &Operand, paths: usize) -> Result<Vec<Type>> {
    let shapes = [shaped([Dim::UNKNOWN, 2.into()]), Shape::of_rank(1), shaped([2.into()])];
    let parts = shapes.into_iter().flat_map(|shape| vec![Type::tensor(shape, DType::I64); paths]);
    Ok(parts.chain([inputs.with_dims([inputs.dim(1), paths.into()])?]).collect())
}

/// The indices, values and shape of a sparse matrix whose rows start with these labels.
fn sparse<'a>(rows: impl ExactSizeIterator<Item = &'a Vec<usize>>) -> Result<[Tensor; 3]> {
    let (mut indices, mut values, mut shape) = (Vec::new(), Vec::new(), vec![rows.len() as i64, 0]);
    for (row, labels) in rows.enumerate() {
        indices.extend((0..labels.len()).flat_map(|column| [row as i64, column as i64]));
        values.extend(labels.iter().map(|&label| label as i64));
        shape[1] = shape[1].max(labels.len() as i64);
    }
    Ok([
        Tensor::from_vec(&[values.len(), 2], indices)?,
        Tensor::vector(values),
        Tensor::vector(shape),
    ])
}
