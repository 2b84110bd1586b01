//! Translating axes and sizes from one data format to another.

use super::prelude::*;

family![DataFormatDimMap, DataFormatVecPermute];

op! {
    /// The axis in `dst_format` for each axis of `src_format`.
    Pure "tf.DataFormatDimMap" DataFormatDimMap(x: Index)
        { src_format: Name = "NHWC".into(), dst_format: Name = "NCHW".into() } -> y
}

impl Rules for DataFormatDimMap {
    fn infer(&self) -> Result<Type> {
        expect_permutation(&self.src_format, &self.dst_format)?;
        Ok(self.x.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, rank) = (b.expr(&self.x), self.src_format.len());
        // TensorFlow wraps an axis that is too high, and takes the last for one that is too low.
        let axis = (x + rank) % rank;
        let axes = self.src_format.chars().filter_map(|axis| self.dst_format.find(axis));
        Ok(b.vector(x.dtype(), axes).take(axis.lt(0).select(rank - 1, axis), 0))
    }
}

op! {
    /// Reorders values or pairs, one for each axis or each spatial axis, into `dst_format`.
    Pure "tf.DataFormatVecPermute" DataFormatVecPermute(x: Index)
        { src_format: Name = "NHWC".into(), dst_format: Name = "NCHW".into() } -> y
}

impl DataFormatVecPermute {
    /// Where each of `count` entries comes from.
    fn sources(&self, count: usize) -> Result<Vec<usize>> {
        let rank = self.src_format.len();
        let kept = |format: &str| format.replace(|axis| count < rank && !"DHW".contains(axis), "");
        let (from, to) = (kept(&self.src_format), kept(&self.dst_format));
        ensure!(
            from.len() == count && (count == rank || count == rank - 2),
            "needs an entry for each axis or each spatial axis of {}, but got {count}",
            self.src_format
        );
        Ok(to.chars().filter_map(|axis| from.find(axis)).collect())
    }
}

impl Rules for DataFormatVecPermute {
    fn infer(&self) -> Result<Type> {
        expect_permutation(&self.src_format, &self.dst_format)?;
        if self.x.rank().is_some_and(|rank| rank != 1) {
            self.x.expect_shape("x", &Shape::from_iter([Dim::UNKNOWN, 2.into()]))?;
        }
        self.x.dim(0).get().map(|count| self.sources(count)).transpose()?;
        Ok(self.x.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.x);
        Ok(x.take(b.vector(DType::I32, self.sources(x.dim(0))?), 0))
    }
}

fn expect_permutation(from: &str, to: &str) -> Result<()> {
    let is_once_in_both = |axis: char| from.matches(axis).count() == 1 && to.contains(axis);
    ensure!(
        from.is_ascii()
            && (4..=5).contains(&from.len())
            && from.len() == to.len()
            && from.chars().all(is_once_in_both),
        "needs two orders of the same 4 or 5 axes, but got '{from}' and '{to}'"
    );
    Ok(())
}
