//! The `check` dialect, with which test programs check themselves.

use tenfold_ir::{
    DType, Elements, Operand, Result, Scalar, Tensor, Type, Types, bail, ensure, family,
};

use crate::interpreter::{Data, Known, Run};
use crate::rules::{Rules, Style, op};

family![ExpectEq, ExpectEqConst, ExpectAlmostEq, ExpectAlmostEqConst, ExpectClose];

/// How near two floats must be. NaN matches NaN, and other numbers must be equal.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Nearness {
    Equal,
    Within(f64),
    /// The least and most units in the last place between them.
    Ulps(u64, u64),
}

impl Nearness {
    /// Fails at the first element of `actual` that is not near enough to that of `expected`.
    pub fn expect(self, name: &str, actual: &Tensor, expected: &Tensor) -> Result<()> {
        let (found, wanted) = (Type::of(actual), Type::of(expected));
        ensure!(found == wanted, "{name} failed: expected a {wanted}, but found a {found}");
        let holds = |position: &usize| {
            self.holds(actual.at(*position), expected.at(*position), actual.dtype().real())
        };
        let mut wrong = (0..actual.len()).filter(|position| !holds(position));
        let Some(position) = wrong.next() else { return Ok(()) };
        let strides = tenfold_tensor::row_major_strides(actual.shape());
        let index: Vec<usize> = strides
            .iter()
            .zip(actual.shape())
            .map(|(stride, size)| position / stride % size)
            .collect();
        let limit = match self {
            Nearness::Equal => String::new(),
            Nearness::Within(tolerance) => format!(" within {tolerance}"),
            Nearness::Ulps(0, most) => format!(" within {most} units in the last place"),
            Nearness::Ulps(least, most) => {
                format!(" off by {least} to {most} units in the last place")
            }
        };
        bail!(
            "{name} failed: expected {}{limit} at {index:?}, but found {}; \
             {} of {} elements differ",
            expected.take(&[], |_| position)?,
            actual.take(&[], |_| position)?,
            wrong.count() + 1,
            actual.len()
        )
    }

    fn holds(self, a: Scalar, b: Scalar, part: DType) -> bool {
        let parts = match (a, b) {
            (Scalar::Float(a), Scalar::Float(b)) => [(a, b); 2],
            (Scalar::Complex(a), Scalar::Complex(b)) => [(a.re, b.re), (a.im, b.im)],
            _ => return a == b,
        };
        let is_same = |&(a, b): &(f64, f64)| a == b || (a.is_nan() && b.is_nan());
        let distance = |pair: &(f64, f64)| match pair {
            _ if is_same(pair) => 0,
            (a, b) if a.is_finite() && b.is_finite() => rank(*a, part).abs_diff(rank(*b, part)),
            _ => u64::MAX,
        };
        match self {
            Nearness::Equal => parts.iter().all(is_same),
            Nearness::Within(tolerance) => {
                parts.iter().all(|x| is_same(x) || (x.0 - x.1).abs() <= tolerance)
            }
            Nearness::Ulps(least, most) => {
                (least..=most).contains(&distance(&parts[0]).max(distance(&parts[1])))
            }
        }
    }
}

/// How many floats of `dtype` lie from zero to `x`.
fn rank(x: f64, dtype: DType) -> i64 {
    Scalar::Float(x.abs()).to_bits(dtype) as i64 * if x < 0.0 { -1 } else { 1 }
}

fn same_type(actual: &Operand, expected: &Type) -> Result<Types> {
    let alike = |ty: &Type| ty.storage().map(|dtype| ty.with_element(dtype));
    let fits = alike(&actual.ty).zip(alike(expected)).is_some_and(|(a, b)| a.is_compatible(&b));
    ensure!(fits, "cannot compare a {} with a {expected}", actual.ty);
    Ok(Types::new())
}

macro_rules! expectation {
    ($view:ident, |$op:ident| $actual:expr, $ty:expr, $expected:expr, $nearness:expr) => {
        impl Rules for $view {
            const STYLE: Style = Style::Raw;

            fn infer(&self) -> Result<Types> {
                let $op = self;
                same_type(&$actual, $ty)
            }

            fn evaluate(&self, _: &Run) -> Result<Data> {
                let ($op, name) = (self, <$view as tenfold_ir::Signature>::NAME);
                $nearness.expect(name, &$actual.data()?, &$expected?).map(|()| Data::new())
            }
        }
    };
}

op! {
    /// Fails unless the operands are equal.
    Effectful "check.expect_eq" ExpectEq(lhs: Tensor, rhs: Tensor)
}

expectation!(ExpectEq, |op| op.lhs, &op.rhs.ty, op.rhs.data(), Nearness::Equal);

op! {
    /// Fails unless the operand equals `value`.
    Effectful "check.expect_eq_const" ExpectEqConst(lhs: Tensor) { value: Elements }
}

expectation!(ExpectEqConst, |op| op.lhs, op.value.ty(), op.value.tensor(), Nearness::Equal);

op! {
    /// Fails unless the operands are within `tolerance` of each other.
    Effectful "check.expect_almost_eq" ExpectAlmostEq(lhs: Tensor, rhs: Tensor)
        { tolerance: f64 = 1e-4 }
}

expectation!(
    ExpectAlmostEq,
    |op| op.lhs,
    &op.rhs.ty,
    op.rhs.data(),
    Nearness::Within(op.tolerance)
);

op! {
    /// Fails unless the operand is within `tolerance` of `value`.
    Effectful "check.expect_almost_eq_const" ExpectAlmostEqConst(lhs: Tensor)
        { value: Elements, tolerance: f64 = 1e-4 }
}

expectation!(
    ExpectAlmostEqConst,
    |op| op.lhs,
    op.value.ty(),
    op.value.tensor(),
    Nearness::Within(op.tolerance)
);

op! {
    /// Fails unless the operands differ by an allowed number of units in the last place.
    Effectful "check.expect_close" ExpectClose(actual: Inexact, expected: Inexact)
        { min_ulp_difference: i64 = 0, max_ulp_difference: i64 = 1 }
}

expectation!(
    ExpectClose,
    |op| op.actual,
    &op.expected.ty,
    op.expected.data(),
    Nearness::Ulps(op.min_ulp_difference as u64, op.max_ulp_difference as u64)
);
