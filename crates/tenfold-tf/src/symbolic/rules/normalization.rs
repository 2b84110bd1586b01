//! Scaling and shifting each channel.

use tenfold_ir::{Builder, Value};

use super::prelude::*;
use crate::ops::formulas::Formulas;

impl<'a> Node<'_, 'a> {
    /// The operands after the first have an element for each channel, unless they are unused.
    pub(super) fn per_channel(&self) -> Lowered<'a> {
        let dims = self.dims(self.x[0])?;
        let axis = self.format().channel_axis(dims.len());
        let is_training = self.attribute("is_training") == Some(true);
        let rate = self.attribute::<f32>("exponential_avg_factor").filter(|_| is_training);
        let used = if rate == Some(1.0) { &self.x[..3] } else { &self.x[..] };
        for &vector in &used[1..] {
            self.require_same(&dims[axis..=axis], &self.dims(vector)?)?;
        }
        let mut results = match rate {
            Some(rate) => self.normalize_batch(used, axis, rate)?,
            None => self.reuse()?,
        };
        // An empty batch has no statistics.
        let is_empty = self.scalar(self.algebra.product(&dims)).eq(0);
        for statistic in results.iter_mut().skip(1).take(4) {
            *statistic =
                self.formula([is_empty, *statistic], |[is_empty, x]| is_empty.select(f64::NAN, x))?;
        }
        Ok(results)
    }

    /// Batch norm with the batch's own statistics, which is also how Keras 2 writes layer norm.
    fn normalize_batch(&self, operands: &[Expr<'a>], axis: usize, rate: f32) -> Lowered<'a> {
        let mut dims = self.dims(operands[0])?;
        let others: Vec<usize> = (0..dims.len()).filter(|&other| other != axis).collect();
        dims.remove(axis);
        let count = self.scalar(self.algebra.product(&dims)).convert(operands[1].dtype());
        let epsilon: f32 = self.attribute("epsilon").unwrap_or_default();
        let lower = |b: &Builder, values: &[Value]| {
            let [count, given, scale, offset] = [0, 1, 2, 3].map(|index| b.expr(values[index]));
            let x = given.convert(scale.dtype());
            let mean = x.sum(&others) / count;
            let centred = x - mean.along(axis, x);
            let variance = centred.square().sum(&others) / count;
            let factor = scale * (variance + epsilon).rsqrt();
            let y = centred * factor.along(axis, x) + offset.along(axis, x);
            let unbiased = variance * (count / (count - 1).maximum(1));
            let updated = [(4, mean), (5, unbiased)].map(|(index, new)| match values.get(index) {
                Some(old) => b.expr(old) * (1.0 - rate) + new * rate,
                None => new,
            });
            let all = [
                y.convert(given.dtype()),
                updated[0],
                updated[1],
                mean,
                variance,
                scale.scalar_like(0),
            ];
            Expr::finish_all(all.into_iter().take(self.view.declared.len()))
        };
        self.with_stand_ins(&[&[count], operands].concat(), &[], lower)
    }

    /// A range for each channel has as many elements as there are channels.
    pub(super) fn quantize(&self) -> Lowered<'a> {
        let has_range = self.attribute("range_given") == Some(true);
        for &end in self.x.iter().skip(1).take(2).filter(|_| has_range) {
            let expected = match self.attribute::<i64>("axis").map(usize::try_from) {
                Some(Ok(axis)) => self.dims(self.x[0])?[axis],
                _ => self.int(1),
            };
            self.require_same(&[self.algebra.product(&self.dims(end)?)], &[expected])?;
        }
        self.reuse()
    }
}
