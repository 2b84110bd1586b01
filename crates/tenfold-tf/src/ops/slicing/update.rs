//! Writing over the part of a tensor that a strided slice would give.

use super::{Cut, Start, StridedSlice};
use crate::ops::prelude::*;

op! {
    /// `input` with `value`, broadcast, over the part that `tf.StridedSlice` would give.
    Pure "tf.TensorStridedSliceUpdate"
    TensorStridedSliceUpdate(input: U, begin: (T & Index), end: T, strides: T, value: U) {
        begin_mask: i64 = 0,
        end_mask: i64 = 0,
        ellipsis_mask: i64 = 0,
        new_axis_mask: i64 = 0,
        shrink_axis_mask: i64 = 0,
    } -> output
}

impl TensorStridedSliceUpdate {
    pub(crate) fn slice(&self) -> StridedSlice {
        let Self { input, begin, end, strides, declared, .. } = self.clone();
        let Self { begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask, .. } =
            *self;
        StridedSlice {
            input,
            begin,
            end,
            strides,
            begin_mask,
            end_mask,
            ellipsis_mask,
            new_axis_mask,
            shrink_axis_mask,
            declared,
        }
    }
}

impl Rules for TensorStridedSliceUpdate {
    fn verify(&self) -> Result<()> {
        let slice = self.slice();
        slice.verify()?;
        slice.infer().map(drop)
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, value, (cuts, sizes)) =
            (b.expr(&self.input), b.expr(&self.value), self.slice().cuts(b)?);
        if sizes.contains(&0) {
            return Ok(x);
        }
        let given = value.dims();
        let (extra, kept) = given.split_at(given.len().saturating_sub(sizes.len()));
        let fits = extra.iter().all(|&size| size == 1)
            && kept
                .iter()
                .rev()
                .zip(sizes.iter().rev())
                .all(|(&from, &to)| from == 1 || from == to);
        ensure!(fits, "cannot broadcast a value of shape {given:?} to a slice of shape {sizes:?}");
        let backwards: Vec<usize> = (0..cuts.len()).filter(|&axis| cuts[axis].stride < 0).collect();
        let part =
            value.reshape(kept).broadcast_to(sizes).reshape(cuts.iter().map(|cut| cut.count));
        let start = |cut: &Cut<'b>| match cut.start {
            Start::Moving(start) => start.convert(DType::I64),
            Start::Fixed(_) => b.scalar(DType::I64, cut.lowest().unwrap_or(0)),
        };
        let (mut part, starts) =
            (part.reverse(backwards), cuts.iter().map(start).collect::<Vec<_>>());
        if cuts.iter().any(|cut| cut.step() > 1) {
            let (edges, gaps) = (vec![(0, 0); cuts.len()], cuts.iter().map(|cut| cut.step() - 1));
            let spread = |x: Expr<'b>| x.pad_interior(0, &edges, gaps.clone());
            let old = x.dynamic_slice(&starts, cuts.iter().map(|cut| cut.span()));
            part = spread(b.full(DType::Bool, part.dims(), true)).select(spread(part), old);
        }
        Ok(x.dynamic_update_slice(part, &starts))
    }
}
