//! Shortens the segments of each example, such as a question and a passage, to fit one length.

use std::ops::Range;

use crate::ops::prelude::*;
use crate::ops::strings::{TextOperand, positions, vector_of};

host_op! {
    /// Keeps the elements that the segments get when each in turn takes one.
    Pure "tf.TFText>RoundRobinTrim" RoundRobinTrim(
        max_sequence_length: Index, input_values: [T], input_row_splits: [U & Index],
    ) -> [values], [row_splits]
}

impl HostRules for RoundRobinTrim {
    fn infer(&self) -> Result<Vec<Type>> {
        let all = self.input_values.iter().chain(&self.input_row_splits);
        all.map(|operand| operand.with_shape(Shape::of_rank(1))).collect()
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let kept =
            kept_ranges(&self.max_sequence_length, &self.input_values, &self.input_row_splits)?;
        let (mut values, mut all_splits) = (Vec::new(), Vec::new());
        for ((rows, segment), own_splits) in
            kept.into_iter().zip(&self.input_values).zip(&self.input_row_splits)
        {
            let (mut sources, mut splits) = (Vec::new(), vec![0]);
            for row in rows {
                sources.extend(row);
                splits.push(sources.len() as i64);
            }
            values.push(segment.data()?.take(&[sources.len()], |at| sources[at])?);
            all_splits.push(positions(splits, own_splits.dtype()?)?);
        }
        Ok([values, all_splits].concat())
    }
}

host_op! {
    /// Marks the elements that the segments get when each in turn takes one.
    Pure "tf.TFText>RoundRobinGenerateMasks" RoundRobinGenerateMasks(
        max_sequence_length: Index, input_values: [T], input_row_splits: [U & Index],
    ) -> [masks]
}

impl HostRules for RoundRobinGenerateMasks {
    fn infer(&self) -> Result<Vec<Type>> {
        Ok(vec![vector_of(DType::Bool); self.input_values.len()])
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let kept =
            kept_ranges(&self.max_sequence_length, &self.input_values, &self.input_row_splits)?;
        let mask = |(rows, segment): (Vec<Range<usize>>, &Operand)| {
            let mut mask = vec![false; segment.data()?.len()];
            rows.into_iter().for_each(|row| mask[row].fill(true));
            Ok(Tensor::vector(mask))
        };
        kept.into_iter().zip(&self.input_values).map(mask).collect()
    }
}

/// For each segment and example, the positions of the values that stay.
fn kept_ranges(
    budget: &Operand,
    values: &[Operand],
    splits: &[Operand],
) -> Result<Vec<Vec<Range<usize>>>> {
    budget.expect_one_element("max_sequence_length")?;
    let budget = budget.i64s()?[0].max(0) as usize;
    let rows = |(values, splits): (&Operand, &Operand)| {
        splits.rows("input_row_splits", values.data()?.len())
    };
    let mut segments: Vec<Vec<Range<usize>>> =
        values.iter().zip(splits).map(rows).collect::<Result<_>>()?;
    let examples = segments.first().map_or(0, Vec::len);
    ensure!(
        segments.iter().all(|rows| rows.len() == examples),
        "needs as many rows in each segment"
    );
    for example in 0..examples {
        let lengths: Vec<usize> = segments.iter().map(|rows| rows[example].len()).collect();
        let taken = |rounds: usize| lengths.iter().map(|&length| length.min(rounds)).sum::<usize>();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let rounds = (1..=longest).take_while(|&rounds| taken(rounds) <= budget).count();
        let mut left = budget - taken(rounds);
        for (rows, &length) in segments.iter_mut().zip(&lengths) {
            let extra = usize::from(length > rounds && left > 0);
            left -= extra;
            rows[example].end = rows[example].start + length.min(rounds) + extra;
        }
    }
    Ok(segments)
}
