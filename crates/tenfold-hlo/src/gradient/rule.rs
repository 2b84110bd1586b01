//! How an op's gradient is written: a line of `gradients!`, which sees the op as a [`Backward`].

use tenfold_ir::reverse::{self, Contribution, Contributions, Step};
use tenfold_ir::{Builder, DType, Declared, NewOp, OpDef, Result, Value, Values, error};

use super::calculus::StableHlo;
use crate::attributes::ScatterDimensions;
use crate::{Build, Expr};

/// Declares the gradients of a family's ops, as its `GRADIENTS`. A rule names the first operands and
/// the first result, and gives the [`Contributions`] to the operands in order. `op` is the
/// [`Backward`], and `g` the gradient of the first result.
macro_rules! gradients {
    (|$op:ident, $g:ident| $($($view:ident)|+ ($($x:pat),*) $(-> $y:ident)? => $rule:expr;)*) => {
        #[allow(unused_variables)]
        pub(crate) const GRADIENTS: $crate::gradient::rule::Table = &[$((
            &[$(<$view as tenfold_ir::Declared>::def),+],
            |$op| {
                let [$($x),*] = $op.first_operands()?;
                $(let $y = $op.y[0];)?
                let ($g, mut all) = ($op.g(0), Vec::new());
                tenfold_ir::reverse::Contributions::add_to($rule, &mut all)?;
                Ok(all)
            },
        )),*];
    };
}
pub(crate) use gradients;

pub(crate) type All = Vec<Option<Contribution<Part>>>;
pub(crate) type Rule = fn(&Backward) -> Result<All>;
pub(crate) type Table = &'static [(tenfold_ir::Family, Rule)];

pub(super) fn find(def: &'static OpDef) -> Option<Rule> {
    let mut rules =
        [crate::ops::GRADIENTS, crate::chlo::GRADIENTS].into_iter().flatten().copied().flatten();
    rules.find(|(ops, _)| ops.iter().any(|op| op() == def)).map(|&(_, rule)| rule)
}

/// A gradient that is zeros but for a part. It is added in place.
#[derive(Debug, Clone)]
pub(crate) enum Part {
    Window { starts: Values, values: Value },
    Scattered { indices: Value, dimensions: Box<ScatterDimensions>, values: Value },
}

impl Contributions<Part> for Expr<'_> {
    fn add_to(self, all: &mut All) -> Result<()> {
        Contribution::Whole(self.finish()?).add_to(all)
    }
}

impl Contributions<Part> for Part {
    fn add_to(self, all: &mut All) -> Result<()> {
        Contribution::Part(self).add_to(all)
    }
}

/// An op whose gradient is being built.
pub(crate) struct Backward<'b> {
    pub b: &'b Builder,
    pub x: Vec<Expr<'b>>,
    pub y: Vec<Expr<'b>>,
    pub step: &'b Step,
}

impl<'b> Backward<'b> {
    pub(super) fn new(b: &'b Builder, step: &'b Step) -> Backward<'b> {
        let module = b.module();
        let exprs = |values: &[Value]| values.iter().map(|value| b.expr(value)).collect();
        Backward { b, x: exprs(module.operands(step.op)), y: exprs(module.results(step.op)), step }
    }

    pub fn first_operands<const N: usize>(&self) -> Result<[Expr<'b>; N]> {
        self.x.first_chunk().copied().ok_or_else(|| error!("needs {N} operands"))
    }

    /// The gradient of a result, if it has one.
    pub fn given(&self, result: usize) -> Option<Expr<'b>> {
        self.step.given[result].map(|value| self.b.expr(value))
    }

    /// The gradient of a result, or zeros.
    pub fn g(&self, result: usize) -> Expr<'b> {
        self.given(result).unwrap_or_else(|| self.y[result].full_like(0))
    }

    pub fn view<T: Declared>(&self) -> Result<T> {
        self.b.module().view(self.step.op).ok_or_else(|| error!("needs a well-formed op"))
    }

    /// The parts of the op, on other operands.
    pub fn parts(&self, operands: &[Expr<'b>]) -> Result<NewOp> {
        let parts = NewOp::like(&self.b.module(), self.step.op);
        let parts = parts.ok_or_else(|| error!("needs a known op"))?;
        Ok(NewOp { operands: Expr::finish_all(operands.iter().copied())?, ..parts })
    }

    /// The gradients of an op whose first results are what `formula` gives for its operands.
    pub fn through(
        &self,
        formula: impl FnOnce(&[Expr<'b>]) -> Result<Vec<Expr<'b>>>,
    ) -> Result<All> {
        reverse::through(self.b, &StableHlo, self.step, |operands| {
            let operands = Vec::from_iter(operands.iter().map(|value| self.b.expr(value)));
            Expr::finish_all(formula(&operands)?)
        })
    }

    /// The gradients of an op that has a decomposition, and no regions.
    pub fn decomposed(&self) -> Result<All> {
        self.through(|operands| {
            let copy = self.b.insert(self.parts(operands)?)?;
            let results = crate::decompose(self.b, copy)?.ok_or_else(|| error!("is not known"))?;
            self.b.module_mut().erase(copy);
            Ok(results.iter().map(|result| self.b.expr(result)).collect())
        })
    }
}

impl<'b> Expr<'b> {
    /// This gradient, through a function with that derivative.
    pub(crate) fn times(self, derivative: Expr<'b>) -> Expr<'b> {
        self * derivative.conj()
    }

    /// This in the element type of `model`, which keeps only the real part if that is real.
    pub(crate) fn convert_like(self, model: Expr<'b>) -> Expr<'b> {
        match (self.dtype().is_complex(), model.dtype().is_complex()) {
            (true, false) => self.real().convert(model.dtype()),
            _ => self.convert(model.dtype()),
        }
    }

    pub(crate) fn sum_all(self) -> Expr<'b> {
        self.sum(0..self.rank())
    }

    /// The gradient of `x`, from this one of its elements at `indices` along `axis`.
    pub(crate) fn put_along(self, x: Expr<'b>, indices: Expr<'b>, axis: usize) -> Expr<'b> {
        let others = Vec::from_iter((0..x.rank()).filter(|&other| other != axis));
        let dimensions = ScatterDimensions {
            inserted_window_dims: vec![axis],
            input_batching_dims: others.clone(),
            scatter_indices_batching_dims: others,
            scatter_dims_to_operand_dims: vec![axis],
            index_vector_dim: x.rank(),
            ..ScatterDimensions::default()
        };
        x.full_like(0).scatter(indices.convert(DType::I64), self, dimensions, |old, new| old + new)
    }
}
