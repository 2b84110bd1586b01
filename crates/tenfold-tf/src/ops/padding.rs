//! Adding elements before and after each axis.

use tenfold_ir::attribute_enum;

use super::prelude::*;

family![Pad, PadV2, MirrorPad];

op! {
    /// Puts `paddings[i][0]` zeros before each axis `i`, and `paddings[i][1]` after it.
    Pure "tf.Pad" Pad(input: Tensor, paddings: Index) -> output
}

impl Rules for Pad {
    fn infer(&self) -> Result<Type> {
        padded_type(&self.input, &self.paddings)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.input).pad(0, &fixed_margins("paddings", &self.paddings)?))
    }
}

op! {
    /// Like `tf.Pad`, with `constant_values` in place of zero.
    Pure "tf.PadV2" PadV2(input: T, paddings: Index, constant_values: T) -> output
}

impl Rules for PadV2 {
    fn verify(&self) -> Result<()> {
        self.constant_values.expect_rank("constant_values", 0)
    }

    fn infer(&self) -> Result<Type> {
        padded_type(&self.input, &self.paddings)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let margins = fixed_margins("paddings", &self.paddings)?;
        Ok(b.expr(&self.input).pad(b.expr(&self.constant_values), &margins))
    }
}

attribute_enum! {
    /// Whether a mirror image leaves the outermost element out, or repeats it.
    pub MirrorMode { Reflect = "REFLECT", Symmetric = "SYMMETRIC" }
}

op! {
    /// Like `tf.Pad`, with mirror images of the input in place of zeros.
    Pure "tf.MirrorPad" MirrorPad(input: Tensor, paddings: Index) { mode: MirrorMode } -> output
}

impl MirrorPad {
    fn skipped(&self) -> usize {
        usize::from(self.mode == MirrorMode::Reflect)
    }
}

impl Rules for MirrorPad {
    fn verify(&self) -> Result<()> {
        let margins = margins("paddings", &self.paddings, self.input.rank().into())?;
        for (axis, (before, after)) in margins.into_iter().flatten().enumerate() {
            let (size, widest) = (self.input.dim(axis), before.max(after));
            let fits = size.get().is_none_or(|size| widest + self.skipped() <= size);
            ensure!(fits, "cannot mirror {widest} elements of axis {axis}, whose size is {size}");
        }
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        padded_type(&self.input, &self.paddings)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let mut x = b.expr(&self.input);
        for (axis, (before, after)) in
            fixed_margins("paddings", &self.paddings)?.into_iter().enumerate()
        {
            let (start, end) = (self.skipped(), x.dim(axis) - self.skipped());
            let mirror = |range| x.slice_axis(axis, range).reverse(axis);
            let sides = [start..start + before as usize, end - after as usize..end].map(mirror);
            x = b.concatenate(&[sides[0], x, sides[1]], axis);
        }
        Ok(x)
    }
}

fn padded_type(input: &Operand, paddings: &Operand) -> Result<Type> {
    let Some(margins) = margins("paddings", paddings, input.rank().into())? else {
        return input.same_rank();
    };
    let padded = |(axis, &(before, after))| input.dim(axis) + before + after;
    input.with_dims(margins.iter().enumerate().map::<Dim, _>(padded))
}

/// The amounts before and after each of `count` axes, if they are constant.
pub(super) fn margins(
    name: &str,
    amounts: &Operand,
    count: Dim,
) -> Result<Option<Vec<(usize, usize)>>> {
    amounts.expect_shape(name, &Shape::from_iter([count, 2.into()]))?;
    let pair = |pair: &[i64]| Ok((to_size(name, pair[0])?, to_size(name, pair[1])?));
    amounts.ints().map(|amounts| amounts.chunks_exact(2).map(pair).collect()).transpose()
}

/// Like [`margins`], for a lowering.
pub(super) fn fixed_margins(name: &str, amounts: &Operand) -> Result<Vec<(i64, i64)>> {
    Ok(amounts.fixed_ints(name)?.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect())
}

gradients! { |op, g|
    Pad | PadV2(x, paddings) => {
        let inside = g.slice(paddings.cast(DType::I32).take_along(op.int(0), 1), x.shape());
        (inside, (), op.x.get(2).map(|_| g.sum_all() - inside.sum_all()))
    };
    MirrorPad(_, paddings) => op.like("MirrorPadGrad", &[g, paddings]);
}
