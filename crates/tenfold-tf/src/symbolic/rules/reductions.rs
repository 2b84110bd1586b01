//! The ops that count or rank the elements along an axis.

use super::prelude::*;
use crate::ops::formulas::Formulas;

impl<'a> Node<'_, 'a> {
    pub(super) fn mean(&self) -> Lowered<'a> {
        let (x, axes, mut dims) = (self.x[0], self.axes_in(1)?, self.dims(self.x[0])?);
        if self.static_sizes(x, axes.iter().copied()).is_ok() {
            return self.reuse();
        }
        let count = self.algebra.product(&axes.iter().map(|&axis| dims[axis]).collect::<Vec<_>>());
        let count = self.scalar(if x.dtype().is_integer() { count.max(1) } else { count });
        let mean = self.formula([x, count], |[x, count]| {
            let wide = match x.dtype() {
                dtype if dtype.is_signed() => x.convert(DType::I64),
                dtype if dtype.is_integer() => x.convert(DType::U64),
                _ => x.widened(),
            };
            (wide.sum(&axes) / count.convert(wide.dtype())).convert(x.dtype())
        })?;
        if self.attribute("keep_dims") != Some(true) {
            return Ok(vec![mean]);
        }
        axes.iter().for_each(|&axis| dims[axis] = self.int(1));
        Ok(vec![self.reshape(mean, &dims)?])
    }

    /// As the static lowering does, this doubles the length of the combined runs, but in a loop.
    pub(super) fn scan(&self) -> Lowered<'a> {
        let (x, axis, dims) = (self.x[0], self.axes_in(1)?[0], self.dims(self.x[0])?);
        if dims[axis].get().is_some() {
            return self.reuse();
        }
        let (is_sum, is_reversed) =
            (self.name == "Cumsum", self.attribute("reverse") == Some(true));
        let (length, one) = (self.scalar(dims[axis]), self.b.scalar(DType::I64, 1));
        let positions = self.iota(DType::I64, &[dims[axis]], 0)?;
        let delayed = |x: Expr<'a>, distance: Expr<'a>| {
            self.formula([x, positions, distance, length], |[x, positions, distance, length]| {
                let source = if is_reversed { positions + distance } else { positions - distance };
                let is_inside = (source.ge(0) & source.lt(length)).along(axis, x);
                is_inside.select(x.take(source, axis), i32::from(!is_sum))
            })
        };
        let mut start = self.formula([x], |[x]| x.widened())?;
        if self.attribute("exclusive") == Some(true) {
            start = delayed(start, one)?;
        }
        let step = |state: &[Expr<'a>]| {
            let runs = self.sized(state[0], &dims)?;
            let both = [delayed(runs, state[1])?, runs];
            Ok(vec![self.formula(both, |[a, b]| if is_sum { a + b } else { a * b })?, state[1] * 2])
        };
        let state = self.b.while_loop(&[start, one], |state| Ok(state[1].lt(length)), step)?;
        Ok(vec![self.sized(state[0].convert(x.dtype()), &dims)?])
    }

    /// StableHLO's transforms have static lengths.
    pub(super) fn fourier(&self, axes: usize) -> Lowered<'a> {
        let rank = self.x[0].rank();
        self.reuse_if_static(rank - axes..rank)
    }

    pub(super) fn top_k(&self) -> Lowered<'a> {
        let (x, last, k) = (self.x[0], self.x[0].rank() - 1, self.sizes_in(1)?[0]);
        let whole = self.dims(x)?[last];
        if whole.get().is_some() && k.get().is_some() {
            return self.reuse();
        }
        // All elements are ranked, and the first `k` kept.
        let ranked = self.reuse_on(&[x, self.tensor(&[whole], &self.x[1].ty())?], &[1])?;
        ranked.into_iter().map(|all| self.slice_axis(all, last, self.int(0), k)).collect()
    }
}
