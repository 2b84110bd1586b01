//! Connectionist temporal classification: its loss and its decoders. Scores have an axis for
//! time, one for the batch and one for the classes, of which one is the blank.

mod beam;
mod decoders;
mod loss;

pub use decoders::*;
pub use loss::*;

use super::pixels::{shaped, sizes_of};
use super::prelude::*;

family![CTCLoss, CTCLossV2, CTCGreedyDecoder, CTCBeamSearchDecoder];

const LOG_ZERO: f64 = f64::NEG_INFINITY;

/// The logarithm of the sum of two probabilities that are given as logarithms.
fn log_add(a: f64, b: f64) -> f64 {
    let (high, low) = if a > b { (a, b) } else { (b, a) };
    if low == LOG_ZERO { high } else { high + (low - high).exp().ln_1p() }
}

fn verify_scores(inputs: &Operand, sequence_length: &Operand) -> Result<()> {
    inputs.expect_rank("inputs", 3)?;
    ensure!(inputs.dim(0) != 0, "needs at least one step of time");
    ensure!(inputs.dim(2) != 0, "needs at least one class");
    sequence_length.expect_shape("sequence_length", &shaped([inputs.dim(1)]))
}

/// The scores of a running op.
struct Scores {
    /// In `f32` or `f64`.
    values: Tensor,
    classes: usize,
    /// The steps of each sequence.
    lengths: Vec<usize>,
}

impl Scores {
    fn new(inputs: &Operand, sequence_length: &Operand) -> Result<Scores> {
        let [steps, _, classes] = sizes_of(inputs)?;
        let length = |length: i64| {
            let fitting = usize::try_from(length).ok().filter(|&length| length <= steps);
            fitting.ok_or_else(|| {
                error!("needs each 'sequence_length' in [0, {steps}], but got {length}")
            })
        };
        let lengths = sequence_length.i64s()?.into_iter().map(length).collect::<Result<_>>()?;
        let dtype = if inputs.dtype()? == DType::F32 { DType::F32 } else { DType::F64 };
        Ok(Scores { values: inputs.data()?.cast(dtype)?, classes, lengths })
    }

    /// Where the scores of one step of one sequence are.
    fn place(&self, time: usize, sequence: usize) -> std::ops::Range<usize> {
        let start = (time * self.lengths.len() + sequence) * self.classes;
        start..start + self.classes
    }

    /// Appends the log softmax of one step.
    fn log_probabilities(&self, time: usize, sequence: usize, all: &mut Vec<f64>) {
        let (start, place) = (all.len(), self.place(time, sequence));
        let is_single = self.values.dtype() == DType::F32;
        match (self.values.as_slice::<f32>(), self.values.as_slice::<f64>()) {
            (Ok(values), _) => all.extend(values[place].iter().map(|&value| f64::from(value))),
            (_, values) => all.extend_from_slice(&values.unwrap_or_default()[place]),
        }
        let highest = all[start..].iter().copied().fold(LOG_ZERO, f64::max);
        let exp = |x: f64| if is_single { (x as f32).exp().into() } else { x.exp() };
        let offset =
            highest + all[start..].iter().map(|score| exp(score - highest)).sum::<f64>().ln();
        all[start..].iter_mut().for_each(|score| *score -= offset);
    }
}

/// A tensor of `dtype` for results that were computed in `f64`.
fn rounded(shape: &[usize], values: Vec<f64>, dtype: DType) -> Result<Tensor> {
    Ok(match dtype {
        DType::F32 => Tensor::from_vec(shape, values.iter().map(|&value| value as f32).collect())?,
        _ => Tensor::from_vec(shape, values)?.cast(dtype)?,
    })
}

gradients! { |op, g|
    CTCLoss | CTCLossV2() => {
        ensure!(op.given[1].is_none(), "has no gradient of its own");
        g.reshape(op.ints(&[1, -1, 1])) * op.y[1]
    };
}
