//! What a [`Builder`] gains: constants, control flow, checks and ops with several operands.

use tenfold_ir::{Builder, DType, Elements, Name, NewOp, Region, Result, Scalar, Shape, Tensor};
use tenfold_ir::{Type, Values, error};

use super::{Axis, Expr, Sizes, ToValue, values};
use crate::{fold, ops};

/// Starts expressions. Bodies may use the expressions around them.
pub trait Build {
    /// An expression for a value or an operand.
    fn expr(&self, value: impl ToValue) -> Expr<'_>;

    /// A constant, from a [`Tensor`] or [`Elements`].
    fn tensor(&self, contents: impl Into<Elements>) -> Expr<'_>;

    fn scalar(&self, dtype: DType, value: impl Into<Scalar>) -> Expr<'_> {
        self.full(dtype, 0..0, value)
    }

    /// A constant with `value` everywhere, stored once.
    fn full(&self, dtype: DType, dims: impl Sizes, value: impl Into<Scalar>) -> Expr<'_>;

    /// A constant of rank 1.
    fn vector<T: Into<Scalar>>(
        &self,
        dtype: DType,
        values: impl IntoIterator<Item = T>,
    ) -> Expr<'_>;

    /// A tensor whose elements are their own index along `axis`.
    fn iota(&self, dtype: DType, dims: impl Sizes, axis: impl Axis) -> Expr<'_>;

    fn concatenate<'b>(&'b self, parts: &[Expr<'b>], axis: impl Axis) -> Expr<'b>;

    /// Joins `parts` along a new axis.
    fn stack<'b>(&'b self, parts: &[Expr<'b>], axis: impl Axis) -> Expr<'b> {
        let parts: Vec<Expr> = parts.iter().map(|part| part.expand_dims(axis)).collect();
        self.concatenate(&parts, axis)
    }

    /// Fails at run time where `condition` is false. Each `{}` in `message` shows the next of
    /// `shown`: its element at that position if it has the condition's shape, or else all of it.
    fn require<'b>(&'b self, condition: Expr<'b>, message: &str, shown: &[Expr<'b>]);

    /// A region that takes `arguments` and returns what `body` gives.
    fn body<'b>(
        &'b self,
        arguments: &[Type],
        body: impl FnOnce(&[Expr<'b>]) -> Result<Vec<Expr<'b>>>,
    ) -> Result<Region>;

    /// Runs one of two bodies. If `condition` is constant, only that one is built.
    fn if_else<'b>(
        &'b self,
        condition: Expr<'b>,
        on_true: impl FnOnce() -> Result<Vec<Expr<'b>>>,
        on_false: impl FnOnce() -> Result<Vec<Expr<'b>>>,
    ) -> Result<Vec<Expr<'b>>>;

    /// Runs the branch that `index` names, or the last if it is out of range.
    fn case<'b>(
        &'b self,
        index: Expr<'b>,
        branch_count: usize,
        branch: impl FnMut(usize) -> Result<Vec<Expr<'b>>>,
    ) -> Result<Vec<Expr<'b>>>;

    /// Applies `body` to `state` for as long as `condition` holds.
    fn while_loop<'b>(
        &'b self,
        state: &[Expr<'b>],
        condition: impl FnOnce(&[Expr<'b>]) -> Result<Expr<'b>>,
        body: impl FnOnce(&[Expr<'b>]) -> Result<Vec<Expr<'b>>>,
    ) -> Result<Vec<Expr<'b>>>;
}

impl Build for Builder {
    fn expr(&self, value: impl ToValue) -> Expr<'_> {
        Expr { b: self, value: Some(value.to_value()) }
    }

    fn tensor(&self, contents: impl Into<Elements>) -> Expr<'_> {
        Expr::from_result(self, fold::constant(self, contents.into()))
    }

    fn full(&self, dtype: DType, dims: impl Sizes, value: impl Into<Scalar>) -> Expr<'_> {
        let (ty, value) = (Type::ranked(&dims.sizes(), dtype), value.into());
        let build = || fold::constant(self, Elements::new(ty, Tensor::full(dtype, &[], value)?)?);
        Expr::from_result(self, build())
    }

    fn vector<T: Into<Scalar>>(
        &self,
        dtype: DType,
        values: impl IntoIterator<Item = T>,
    ) -> Expr<'_> {
        let values: Vec<Scalar> = values.into_iter().map(Into::into).collect();
        match Tensor::from_fn(dtype, &[values.len()], |position| values[position]) {
            Ok(tensor) => self.tensor(tensor),
            Err(error) => Expr::from_result(self, Err(error.into())),
        }
    }

    fn iota(&self, dtype: DType, dims: impl Sizes, axis: impl Axis) -> Expr<'_> {
        let dims = dims.sizes();
        let op = NewOp::new::<ops::Iota>(&[]).result(Type::ranked(&dims, dtype));
        let axis = axis.resolve(dims.len());
        let built = axis.and_then(|axis| self.build_one(op.attribute("iota_dimension", axis)));
        Expr::from_result(self, built)
    }

    fn concatenate<'b>(&'b self, parts: &[Expr<'b>], axis: impl Axis) -> Expr<'b> {
        let Some((first, rest)) = parts.split_first() else {
            return Expr::from_result(self, Err(error!("needs at least one tensor to join")));
        };
        first.op::<ops::Concatenate>(rest, |op| op.attribute("dimension", first.axis(axis)))
    }

    fn require<'b>(&'b self, condition: Expr<'b>, message: &str, shown: &[Expr<'b>]) {
        let built = values([condition].iter().chain(shown)).and_then(|operands| {
            self.build(NewOp::new::<ops::Check>(&operands).attribute("message", Name::new(message)))
        });
        if let Err(error) = built {
            self.fail(error);
        }
    }

    fn body<'b>(
        &'b self,
        arguments: &[Type],
        body: impl FnOnce(&[Expr<'b>]) -> Result<Vec<Expr<'b>>>,
    ) -> Result<Region> {
        self.region::<ops::Return>(arguments, |arguments| values(&body(&exprs(self, arguments))?))
    }

    fn if_else<'b>(
        &'b self,
        condition: Expr<'b>,
        on_true: impl FnOnce() -> Result<Vec<Expr<'b>>>,
        on_false: impl FnOnce() -> Result<Vec<Expr<'b>>>,
    ) -> Result<Vec<Expr<'b>>> {
        let op = NewOp::new::<ops::If>(&[condition.finish()?]);
        if let Some(Scalar::Bool(holds)) = constant_scalar(condition) {
            return if holds { on_true() } else { on_false() };
        }
        let op = op.region(self.body(&[], |_| on_true())?).region(self.body(&[], |_| on_false())?);
        Ok(exprs(self, &self.build(op)?))
    }

    fn case<'b>(
        &'b self,
        index: Expr<'b>,
        branch_count: usize,
        mut branch: impl FnMut(usize) -> Result<Vec<Expr<'b>>>,
    ) -> Result<Vec<Expr<'b>>> {
        let mut op = NewOp::new::<ops::Case>(&[index.finish()?]);
        if let (Some(Scalar::Int(index)), 1..) = (constant_scalar(index), branch_count) {
            return branch(ops::chosen_branch(index, branch_count));
        }
        for index in 0..branch_count {
            op = op.region(self.body(&[], |_| branch(index))?);
        }
        Ok(exprs(self, &self.build(op)?))
    }

    fn while_loop<'b>(
        &'b self,
        state: &[Expr<'b>],
        condition: impl FnOnce(&[Expr<'b>]) -> Result<Expr<'b>>,
        body: impl FnOnce(&[Expr<'b>]) -> Result<Vec<Expr<'b>>>,
    ) -> Result<Vec<Expr<'b>>> {
        let operands: Values = Expr::finish_all(state.iter().copied())?;
        let types: Vec<Type> = self.module().types(&operands);
        let op = NewOp::new::<ops::While>(&operands)
            .region(self.body(&types, |state| Ok(vec![condition(state)?]))?)
            .region(self.body(&types, body)?);
        Ok(exprs(self, &self.build(op)?))
    }
}

fn exprs<'b>(b: &'b Builder, values: &[tenfold_ir::Value]) -> Vec<Expr<'b>> {
    values.iter().map(|value| b.expr(value)).collect()
}

fn constant_scalar(expr: Expr) -> Option<Scalar> {
    expr.constant().filter(|elements| *elements.ty().shape() == Shape::SCALAR)?.splat()
}
