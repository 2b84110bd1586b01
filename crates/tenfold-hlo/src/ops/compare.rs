//! Comparing, choosing and clamping.

use std::cmp::Ordering;

use tenfold_ir::{
    Builder, DType, Operand, Result, Scalar, Shape, Tensor, Types, Values, ensure, family,
};
use tenfold_tensor::{Class, Complex64};

use super::{Not, formula};
use crate::Build;
use crate::attributes::{ComparisonDirection, ComparisonType};
use crate::gradient::rule::gradients;
use crate::interpreter::{Data, Known, Run, elements, movement, single};
use crate::rules::{Rules, ScalarFn, Style, just, one, op};
use crate::typing;

family![Compare, Select, Clamp];

op! {
    /// Compares elements. Complex numbers compare by real and then imaginary part.
    Pure "stablehlo.compare" Compare(lhs: T, rhs: T) {
        comparison_direction: ComparisonDirection,
        compare_type: Option<ComparisonType>,
    } -> result
}

impl Compare {
    /// Whether NaNs and signed zeros have their own places in the order.
    pub fn is_total(&self) -> bool {
        self.compare_type == Some(ComparisonType::TotalOrder)
    }
}

impl Rules for Compare {
    const STYLE: Style = Style::Elementwise;

    fn infer(&self) -> Result<Types> {
        let ty = typing::same_shape([&self.lhs, &self.rhs])?;
        let class = typing::numbers(&ty)?.class();
        let order = self.compare_type.unwrap_or(ComparisonType::NoType);
        let fits = match order {
            ComparisonType::NoType => true,
            ComparisonType::Float => matches!(class, Class::Float | Class::Complex),
            ComparisonType::TotalOrder => class == Class::Float,
            ComparisonType::Signed => class == Class::Signed,
            ComparisonType::Unsigned => matches!(class, Class::Unsigned | Class::Bool),
        };
        ensure!(
            fits || ty.quantized().is_some(),
            "cannot compare {} as {}",
            ty.element(),
            order.name()
        );
        one(ty.with_element(DType::Bool))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (inputs, direction) = ([self.lhs.data()?, self.rhs.data()?], self.comparison_direction);
        let holds = |order| holds(direction, order);
        single(match inputs[0].dtype().class() {
            Class::Float => elements::map(&inputs, DType::Bool, &|[a, b]: [f64; 2]| {
                holds(order(a.into(), b.into(), self.is_total())).into()
            })?,
            Class::Complex => elements::map(&inputs, DType::Bool, &|[a, b]: [Complex64; 2]| {
                f64::from(holds(order(a.into(), b.into(), false))).into()
            })?,
            _ => elements::map(&inputs, DType::Bool, &|[a, b]: [i128; 2]| {
                holds(a.partial_cmp(&b)).into()
            })?,
        })
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let has_no_nan = self.is_total() || self.lhs.ty.dtype()?.integer_range().is_some();
        let dims = self
            .lhs
            .shape()
            .to_static()
            .filter(|_| has_no_nan && self.lhs.value == self.rhs.value)?;
        let answer = holds(self.comparison_direction, Some(Ordering::Equal));
        just(b.full(DType::Bool, dims, answer).finish().ok()?)
    }

    fn scalar_fn(&self) -> Option<ScalarFn> {
        let (direction, is_total) = (self.comparison_direction, self.is_total());
        Some(Box::new(move |x| holds(direction, order(x[0], x[1], is_total)).into()))
    }
}

fn order(a: Scalar, b: Scalar, is_total: bool) -> Option<Ordering> {
    match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) if is_total => Some(a.total_cmp(&b)),
        (Scalar::Float(a), Scalar::Float(b)) => a.partial_cmp(&b),
        (Scalar::Complex(a), Scalar::Complex(b)) => (a.re, a.im).partial_cmp(&(b.re, b.im)),
        _ => a.to_i128().partial_cmp(&b.to_i128()),
    }
}

fn holds(direction: ComparisonDirection, order: Option<Ordering>) -> bool {
    match direction {
        ComparisonDirection::Eq => order.is_some_and(Ordering::is_eq),
        ComparisonDirection::Ne => order.is_none_or(Ordering::is_ne),
        ComparisonDirection::Ge => order.is_some_and(Ordering::is_ge),
        ComparisonDirection::Gt => order.is_some_and(Ordering::is_gt),
        ComparisonDirection::Le => order.is_some_and(Ordering::is_le),
        ComparisonDirection::Lt => order.is_some_and(Ordering::is_lt),
    }
}

op! {
    /// `on_true` where `pred`, which may be a scalar, is true, and `on_false` elsewhere.
    Pure "stablehlo.select" Select(pred: Bool, on_true: T, on_false: T) -> result
}

impl Rules for Select {
    const STYLE: Style = Style::Elementwise;

    fn infer(&self) -> Result<Types> {
        let operands = [&self.on_true, &self.on_false].into_iter().chain(unless_scalar(&self.pred));
        one(typing::requantized(typing::same_shape(operands)?, self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (pred, on_true, on_false) =
            (self.pred.data()?, self.on_true.data()?, self.on_false.data()?);
        let choices = pred.as_slice::<bool>()?;
        if let [choice] = choices {
            return single(if *choice { on_true } else { on_false });
        }
        let count = choices.len();
        let both =
            movement::concatenate(&[on_true.reshape(&[count])?, on_false.reshape(&[count])?], 0)?;
        single(both.take(pred.shape(), |at| if choices[at] { at } else { count + at })?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        if self.on_true.value == self.on_false.value || formula::is_all(&self.pred, true) {
            return just(self.on_true.value);
        }
        if formula::is_all(&self.pred, false) {
            return just(self.on_false.value);
        }
        let negated = b.expr(b.producer::<Not>(self.pred.value)?.operand);
        just(
            negated
                .op::<Select>(&[b.expr(&self.on_false), b.expr(&self.on_true)], |op| op)
                .finish()
                .ok()?,
        )
    }

    fn scalar_fn(&self) -> Option<ScalarFn> {
        Some(Box::new(|x| if x[0].is_zero() { x[2] } else { x[1] }))
    }
}

op! {
    /// `minimum(maximum(operand, min), max)`; either limit may be a scalar.
    Pure "stablehlo.clamp" Clamp(min: T, operand: T, max: T) -> result
}

impl Rules for Clamp {
    const STYLE: Style = Style::Elementwise;

    fn infer(&self) -> Result<Types> {
        let limits = unless_scalar(&self.min).into_iter().chain(unless_scalar(&self.max));
        let ty = typing::same_shape([&self.operand].into_iter().chain(limits))?;
        typing::numbers(&ty)?;
        one(typing::requantized(ty, self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let operand = self.operand.data()?;
        let whole = |limit: Tensor| match limit.rank() {
            0 => movement::broadcast(&limit, operand.shape(), &[]),
            _ => Ok(limit),
        };
        let (min, max) = (whole(self.min.data()?)?, whole(self.max.data()?)?);
        let raised = super::Maximum::FORMULA.apply(&[operand, min])?;
        single(super::Minimum::FORMULA.apply(&[raised, max])?)
    }

    fn scalar_fn(&self) -> Option<ScalarFn> {
        let dtype = self.operand.ty.dtype()?;
        let raise = super::Maximum::FORMULA.scalar_fn(dtype)?;
        let lower = super::Minimum::FORMULA.scalar_fn(dtype)?;
        Some(Box::new(move |x| lower(&[raise(&[x[1], x[0]]), x[2]])))
    }
}

fn unless_scalar(operand: &Operand) -> Option<&Operand> {
    (*operand.shape() != Shape::SCALAR).then_some(operand)
}

gradients! { |op, g|
    Select(condition) => ((), condition.select(g, 0), condition.select(0, g));
    Clamp(min, x, max) => {
        let is_ordered = min.lt(max);
        let parts = [(min, x.lt(min) & is_ordered), (x, x.gt(min) & x.lt(max)), (max, x.gt(max) | !is_ordered)];
        parts.map(|(bound, is_chosen)| {
            let part = is_chosen.select(g, 0);
            if bound.rank() == 0 { part.sum_all() } else { part }
        })
    };
}
