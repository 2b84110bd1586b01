//! Steps that several lowerings share.

use tenfold_hlo::{Build, Expr};
use tenfold_ir::{Builder, DType, Operand};

pub trait Formulas<'b> {
    /// Floats narrower than `float32` as `float32`; anything else as it is.
    fn widened(self) -> Expr<'b>;

    /// Applies a formula of several steps, rounding to a narrow float only at its end.
    fn precisely(self, formula: impl FnOnce(Expr<'b>) -> Expr<'b>) -> Expr<'b>;

    /// Repeats this vector along all the other axes of `model`.
    fn along(self, axis: usize, model: Expr<'b>) -> Expr<'b>;

    /// Each element's own index along `axis`.
    fn positions(self, axis: usize) -> Expr<'b>;

    /// The scalar at a position of this vector.
    fn entry(self, position: usize) -> Expr<'b>;

    /// Whether each of these integers is in `[0, size)`.
    fn in_range(self, size: usize) -> Expr<'b>;
}

impl<'b> Formulas<'b> for Expr<'b> {
    fn widened(self) -> Expr<'b> {
        let is_narrow = self.dtype().is_float() && self.dtype().bits() < 32;
        if is_narrow { self.convert(DType::F32) } else { self }
    }

    fn precisely(self, formula: impl FnOnce(Expr<'b>) -> Expr<'b>) -> Expr<'b> {
        formula(self.widened()).convert(self.dtype())
    }

    fn along(self, axis: usize, model: Expr<'b>) -> Expr<'b> {
        self.broadcast_in_dim(model.dims(), [axis])
    }

    fn positions(self, axis: usize) -> Expr<'b> {
        self.builder().iota(index_type(self.dim(axis)), self.dims(), axis)
    }

    fn entry(self, position: usize) -> Expr<'b> {
        self.slice([position], [position + 1]).squeeze(0)
    }

    fn in_range(self, size: usize) -> Expr<'b> {
        let fits = self.dtype().integer_range().is_some_and(|(_, max)| size as i128 <= max);
        if fits { self.ge(0) & self.lt(size) } else { self.ge(0) }
    }
}

/// The narrower of the two index types that can count to `size`.
pub fn index_type(size: usize) -> DType {
    if i32::try_from(size).is_ok() { DType::I32 } else { DType::I64 }
}

pub fn exprs<'b>(b: &'b Builder, operands: &[Operand]) -> Vec<Expr<'b>> {
    operands.iter().map(|operand| b.expr(operand)).collect()
}

/// Applies `step` to `state` for each index below the scalar `count`, in a compiled loop.
pub fn counted_loop<'b>(
    count: Expr<'b>,
    state: &[Expr<'b>],
    step: impl FnOnce(Expr<'b>, &[Expr<'b>]) -> Vec<Expr<'b>>,
) -> tenfold_ir::Result<Vec<Expr<'b>>> {
    let start = [&[count.scalar_like(0)], state].concat();
    let next = |all: &[Expr<'b>]| Ok([vec![all[0] + 1], step(all[0], &all[1..])].concat());
    Ok(count.builder().while_loop(&start, |all| Ok(all[0].lt(count)), next)?.split_off(1))
}
