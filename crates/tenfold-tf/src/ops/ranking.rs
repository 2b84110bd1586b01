//! Picking elements by their rank. `tf.TopKV2` is with the reductions.

use tenfold_hlo::chlo;
use tenfold_ir::NewOp;

use super::prelude::*;

family![TopK, ApproxTopK, NthElement, InTopK, InTopKV2];

/// The `k` largest or smallest along the last axis, the most extreme first, and their indices.
fn extremes<'b>(b: &'b Builder, x: Expr<'b>, k: usize, largest: bool) -> Result<[Expr<'b>; 2]> {
    let is_float = x.dtype().is_float();
    let oriented = |x: Expr<'b>| match (largest, is_float) {
        (true, _) => x,
        (false, true) => -x,
        (false, false) => !x,
    };
    // -0 and 0 rank as equal.
    let x = oriented(if is_float { x.eq(0).select(0, x) } else { x });
    let top = b.build(NewOp::new::<chlo::TopK>(&[x.finish()?]).attribute("k", k))?;
    Ok([oriented(b.expr(top[0])), b.expr(top[1])])
}

/// The types of `count` elements along `axis`, and of their indices.
fn picked_types(input: &Operand, axis: i64, count: Dim) -> Result<[Type; 2]> {
    let values = match input.dims() {
        Some(dims) => {
            let (mut dims, axis) = (dims.to_vec(), resolve_axis(axis, dims.len())?);
            let size = std::mem::replace(&mut dims[axis], count);
            ensure!(
                !size.is_known() || count.get() <= size.get(),
                "needs 'k' to be at most {size}, but got {count}"
            );
            input.with_dims(dims)?
        }
        None => input.unranked()?,
    };
    Ok([values.clone(), values.with_element(DType::I32)])
}

op! {
    /// Like `tf.TopKV2`, with `k` as an attribute.
    Pure "tf.TopK" TopK(input: Real) { k: usize, sorted: bool = true } -> values, indices
}

impl Rules for TopK {
    fn infer(&self) -> Result<[Type; 2]> {
        picked_types(&self.input, -1, self.k.into())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 2]> {
        extremes(b, b.expr(&self.input), self.k, true)
    }
}

op! {
    /// The `k` largest or smallest elements along an axis, and their indices. They are exact.
    /// Without `aggregate_to_topk` there are as many as a TPU would keep as candidates.
    Pure "tf.ApproxTopK" ApproxTopK(input: Real) {
        k: usize,
        reduction_dimension: i64 = -1,
        recall_target: f32 = 0.95,
        is_max_k: bool = true,
        reduction_input_size_override: i64 = -1,
        aggregate_to_topk: bool = true,
    } -> values, indices
}

impl ApproxTopK {
    fn candidates(&self, size: usize, rank: usize) -> usize {
        let tile = if rank == 1 { 1024 } else { 128 };
        if size <= tile || (self.recall_target == 1.0 && self.k != 1) {
            return size;
        } else if self.k == 1 {
            return tile;
        }
        let whole = usize::try_from(self.reduction_input_size_override).unwrap_or(size);
        let windows = ((1.0 - self.k as f64) / f64::from(self.recall_target).ln()) as usize;
        match (whole / windows.clamp(tile, size)).max(1).ilog2() {
            0 => size,
            halvings => {
                let halvings = halvings.min((size / tile).next_power_of_two().ilog2());
                (size.div_ceil(tile).div_ceil(1 << halvings) * tile).min(size)
            }
        }
    }
}

impl Rules for ApproxTopK {
    fn verify(&self) -> Result<()> {
        let recall = self.recall_target;
        ensure!(recall > 0.0 && recall <= 1.0, "needs 'recall_target' in (0, 1], but got {recall}");
        Ok(())
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let (axis, mut count) = (self.reduction_dimension, self.k.into());
        if let Some(rank) = self.input.rank().filter(|_| !self.aggregate_to_topk) {
            count =
                self.input.dim(resolve_axis(axis, rank)?).map(|size| self.candidates(size, rank));
        }
        picked_types(&self.input, axis, count)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 2]> {
        let x = b.expr(&self.input);
        let axis = x.axis(self.reduction_dimension);
        let picked =
            extremes(b, x.swap_axes(axis, -1), self.declared.sizes()?[axis], self.is_max_k)?;
        Ok(picked.map(|x| x.swap_axes(axis, -1)))
    }
}

op! {
    /// The element of each row that would be at `n` if the row were sorted, or sorted in `reverse`.
    Pure "tf.NthElement" NthElement(input: Real, n: Index) { reverse: bool = false } -> values
}

impl Rules for NthElement {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank_at_least("input", 1)?;
        self.n.expect_rank("n", 0)?;
        if let (Some(n), Some(size)) = (self.n.int(), self.input.dim_from_end(1).get()) {
            ensure!(to_size("n", n)? < size, "needs 'n' to be below {size}, but got {n}");
        }
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        match self.input.dims() {
            Some([outer @ .., _]) => self.input.with_shape(outer.into()),
            _ => self.input.unranked(),
        }
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, n) = (b.expr(&self.input), to_size("n", self.n.fixed_int("n")?)?);
        let (from_end, largest) = (x.dim(-1) - 1 - n, self.reverse);
        let (n, largest) = if from_end < n { (from_end, !largest) } else { (n, largest) };
        let [values, _] = extremes(b, x, n + 1, largest)?;
        Ok(values.slice_axis(-1, n..n + 1).squeeze(-1))
    }
}

fn verdicts_type(predictions: &Operand, targets: &Operand) -> Result<Type> {
    predictions.expect_rank("predictions", 2)?;
    targets.expect_shape("targets", &[predictions.dim(0)][..].into())?;
    let rows = predictions.dim(0).merge(targets.dim(0)).unwrap_or(Dim::UNKNOWN);
    Ok(Type::tensor([rows][..].into(), DType::Bool))
}

fn is_in_top<'b>(scores: Expr<'b>, targets: Expr<'b>, k: Expr<'b>) -> Expr<'b> {
    if scores.dim(1) == 0 {
        return scores.builder().full(DType::Bool, targets.dims(), false);
    }
    let own = scores.take_batched(targets.expand_dims(1), 1, 1);
    let count = |flags: Expr<'b>| flags.convert(DType::I64).sum(1);
    targets.in_range(scores.dim(1))
        & count(!scores.is_finite()).eq(0)
        & count(scores.gt(own)).lt(k.convert(DType::I64))
}

op! {
    /// Like `tf.InTopKV2`, with `k` as an attribute.
    Pure "tf.InTopK" InTopK(predictions: Float, targets: Index) { k: i64 } -> precision
}

impl Rules for InTopK {
    fn infer(&self) -> Result<Type> {
        verdicts_type(&self.predictions, &self.targets)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(is_in_top(
            b.expr(&self.predictions),
            b.expr(&self.targets),
            b.scalar(DType::I64, self.k),
        ))
    }
}

op! {
    /// Whether each row is finite and has fewer than `k` predictions above its target's.
    Pure "tf.InTopKV2" InTopKV2(predictions: Float, targets: (T & Index), k: T) -> precision
}

impl Rules for InTopKV2 {
    fn infer(&self) -> Result<Type> {
        self.k.expect_rank("k", 0)?;
        verdicts_type(&self.predictions, &self.targets)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(is_in_top(b.expr(&self.predictions), b.expr(&self.targets), b.expr(&self.k)))
    }
}

gradients! { |op, g|
    TopK(x) => g.put_along(x, op.y[1], -1);
    ApproxTopK(x) => g.put_along(x, op.y[1], op.attribute("reduction_dimension")?);
    NthElement(x) -> y => g.expand_dims(-1).shared_among(x.eq(y.expand_dims(-1)), op.int(-1));
}
