//! Choosing each element from one tensor or another.

use super::operands::common_shape;
use super::prelude::*;

family![Select, SelectV2, ClipByValue, MatrixBandPart, BatchMatrixBandPart];

op! {
    /// `t` where `condition` holds, and `e` elsewhere. A vector of conditions chooses whole rows.
    Pure "tf.Select" Select(condition: Bool, t: T, e: T) -> output
}

impl Rules for Select {
    fn verify(&self) -> Result<()> {
        let shape = common_shape([&self.t, &self.e])?;
        match self.condition.rank() {
            None | Some(0) => Ok(()),
            Some(1) if shape.rank() != Some(0) => {
                self.condition.expect_shape("condition", &Shape::from_iter([shape.dim(0)]))
            }
            Some(_) => self.condition.expect_shape("condition", &shape),
        }
    }

    fn infer(&self) -> Result<Type> {
        self.t.with_shape(common_shape([&self.t, &self.e])?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (condition, t) = (b.expr(&self.condition), b.expr(&self.t));
        Ok(condition.broadcast_in_dim(t.dims(), 0..condition.rank()).select(t, b.expr(&self.e)))
    }
}

op! {
    /// `t` where `condition` holds, and `e` elsewhere; all three broadcast.
    Pure "tf.SelectV2" SelectV2(condition: Bool, t: T, e: T) -> output
}

impl Rules for SelectV2 {
    fn infer(&self) -> Result<Type> {
        let values = self.t.shape().broadcast(self.e.shape())?;
        self.t.with_shape(self.condition.shape().broadcast(&values)?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.condition).select(b.expr(&self.t), b.expr(&self.e)))
    }
}

op! {
    /// `t`, kept between two bounds, each a scalar or of its shape.
    Pure "tf.ClipByValue" ClipByValue(t: (T & Number), clip_value_min: T, clip_value_max: T) -> output
}

impl Rules for ClipByValue {
    fn verify(&self) -> Result<()> {
        let bounds =
            [("clip_value_min", &self.clip_value_min), ("clip_value_max", &self.clip_value_max)];
        let mut shaped = bounds.into_iter().filter(|(_, bound)| bound.rank() != Some(0));
        shaped.try_for_each(|(name, bound)| bound.expect_shape(name, self.t.shape()))
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.t.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        // Where the bounds cross, the lower one wins; with `clamp` the upper one would.
        let (low, high) = (b.expr(&self.clip_value_min), b.expr(&self.clip_value_max));
        let x = b.expr(&self.t);
        let clip = |part: fn(Expr<'b>) -> Expr<'b>| part(x).minimum(part(high)).maximum(part(low));
        Ok(if x.dtype().is_complex() {
            clip(Expr::real).complex(clip(Expr::imag))
        } else {
            clip(|x| x)
        })
    }

    fn flops(&self) -> u64 {
        self.declared.elements().saturating_mul(2)
    }
}

op! {
    /// Keeps `num_lower` diagonals below the main one and `num_upper` above it, and zeroes the
    /// rest of each matrix. A negative number keeps all on its side.
    Pure "tf.MatrixBandPart" MatrixBandPart(input: Tensor, num_lower: Index, num_upper: Index) -> band
}

impl Rules for MatrixBandPart {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank_at_least("input", 2)?;
        self.num_lower.expect_rank("num_lower", 0)?;
        self.num_upper.expect_rank("num_upper", 0)
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.input);
        let (lower, upper) = (b.expr(&self.num_lower), b.expr(&self.num_upper));
        let (rows, columns) = (x.dim(-2), x.dim(-1));
        let within = |distance: Expr<'b>, count: Expr<'b>, name: &str, most: usize| {
            let message = format!("needs '{name}' to be at most {most}, but got {{}}");
            b.require(count.le(most), &message, &[count]);
            count.lt(0) | distance.convert(count.dtype()).le(count)
        };
        let [row, column] = [0, 1].map(|axis| b.iota(lower.dtype(), [rows, columns], axis));
        let in_band = within(row - column, lower, "num_lower", rows)
            & within(column - row, upper, "num_upper", columns);
        Ok(in_band.select(x, 0))
    }
}

op! {
    /// An older name of `tf.MatrixBandPart`.
    Pure "tf.BatchMatrixBandPart" BatchMatrixBandPart(input: Tensor, num_lower: Index, num_upper: Index) -> band
}

impl BatchMatrixBandPart {
    fn successor(&self) -> MatrixBandPart {
        let BatchMatrixBandPart { input, num_lower, num_upper, declared } = self.clone();
        MatrixBandPart { input, num_lower, num_upper, declared }
    }
}

impl Rules for BatchMatrixBandPart {
    fn infer(&self) -> Result<Type> {
        self.successor().verify()?;
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        self.successor().lower(b)
    }
}

gradients! { |op, g|
    Select(condition) => {
        ((), condition.call("Select", &[g, g.zeros()]), condition.call("Select", &[g.zeros(), g]))
    };
    SelectV2(condition) => {
        let [on_true, on_false] = g.shared_by(condition);
        op.summed([g, on_true, on_false])
    };
    ClipByValue(x, min, max) => {
        // Where the bounds cross, the lower one wins.
        let (is_below, is_above) = (x.minimum(max).lt(min), x.gt(max).and(min.le(max)));
        op.summed([g.shared_by(is_below.or(is_above))[1], g.only_where(is_below), g.only_where(is_above)])
    };
    MatrixBandPart | BatchMatrixBandPart(_, lower, upper) => g.call("MatrixBandPart", &[lower, upper]);
}
