//! CHLO's elementwise functions and constants.

use tenfold_ir::{Attribute, Builder, DType, Elements, Operand, Result, Scalar, Tensor, Type};
use tenfold_ir::{Types, Values, bail, ensure, error, family, smallvec};

use super::{bits, complex, gamma, series, trigonometry, unknown_sizes};
use crate::gradient::rule::gradients;
use crate::rules::{Rules, Style, one, op};
use crate::{Build, Expr};

macro_rules! functions {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($($x:ident: $constraint:tt),+)
        $(-> $element:ident)? = $formula:expr;)*) => {
        family![$($view,)* Constant, ConstantLike];
        $(op! { $(#[doc = $doc])* Pure $name $view($($x: $constraint),+) -> result }

        impl Rules for $view {
            const STYLE: Style = Style::Elementwise;

            fn infer(&self) -> Result<Types> {
                one(common_type(&[$(&self.$x),+])?$(.with_element(DType::$element))?)
            }

            fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
                apply(b, [$(&self.$x),+], |[$($x),+]| $formula)
            }
        })*
    };
}

functions! {
    /// The inverse cosine.
    "chlo.acos" Acos(x: Inexact) = either(x, trigonometry::acos, complex::acos);
    /// The inverse hyperbolic cosine.
    "chlo.acosh" Acosh(x: Inexact) = either(x, trigonometry::acosh, complex::acosh);
    /// The inverse sine.
    "chlo.asin" Asin(x: Inexact) = either(x, trigonometry::asin, complex::asin);
    /// The part that the inverse sine and cosine of a complex number share.
    "chlo._asin_acos_kernel" AsinAcosKernel(z: Complex) = complex::asin_acos_kernel(z);
    /// The inverse hyperbolic sine.
    "chlo.asinh" Asinh(x: Inexact) = either(x, trigonometry::asinh, complex::asinh);
    /// The inverse tangent.
    "chlo.atan" Atan(x: Inexact) = either(x, trigonometry::atan, complex::atan);
    /// The inverse hyperbolic tangent.
    "chlo.atanh" Atanh(x: Inexact) = either(x, trigonometry::atanh, complex::atanh);
    /// The modified Bessel function of order 1, scaled by `exp(-|x|)`.
    "chlo.bessel_i1e" BesselI1e(x: Float) = widened([x], |[x]| series::bessel_i1e(x));
    /// The complex conjugate.
    "chlo.conj" Conj(x: Inexact) = x.conj();
    /// The hyperbolic cosine.
    "chlo.cosh" Cosh(x: Inexact) = either(x, trigonometry::cosh, complex::cosh);
    /// The derivative of `lgamma`.
    "chlo.digamma" Digamma(x: Float) = widened([x], |[x]| gamma::digamma(x));
    /// The inverse of the error function.
    "chlo.erf_inv" ErfInv(x: Float) = widened([x], |[x]| series::erf_inv(x));
    /// Whether a number is infinite.
    "chlo.is_inf" IsInf(x: Float) -> Bool = !x.is_finite() & x.eq(x);
    /// Whether a number is minus infinity.
    "chlo.is_neg_inf" IsNegInf(x: Float) -> Bool = !x.is_finite() & x.lt(0);
    /// Whether a number is plus infinity.
    "chlo.is_pos_inf" IsPosInf(x: Float) -> Bool = !x.is_finite() & x.gt(0);
    /// The logarithm of the gamma function's magnitude.
    "chlo.lgamma" Lgamma(x: Float) = widened([x], |[x]| gamma::lgamma(x));
    /// The upper half of the product of two integers.
    "chlo.mulhi" Mulhi(lhs: (T & Int), rhs: T) = bits::multiply_high(lhs, rhs);
    /// The float next to `x` in the direction of `y`.
    "chlo.next_after" NextAfter(x: (T & Float), y: T) = bits::next_after(x, y);
    /// The `n`-th derivative of `digamma`.
    "chlo.polygamma" Polygamma(n: (T & Float), x: T) = widened([n, x], |[n, x]| gamma::polygamma(n, x));
    /// The hyperbolic sine.
    "chlo.sinh" Sinh(x: Inexact) = either(x, trigonometry::sinh, complex::sinh);
    /// A number times itself.
    "chlo.square" Square(x: Number) = if x.dtype().is_complex() { complex::square(x) } else { x * x };
    /// The tangent.
    "chlo.tan" Tan(x: Inexact) = x.tan();
    /// Hurwitz's zeta function: the sum of `(q + k)^-x` for all `k` from 0.
    "chlo.zeta" Zeta(x: (T & Float), q: T) = widened([x, q], |[x, q]| gamma::zeta(x, q));
}

fn common_type(operands: &[&Operand]) -> Result<Type> {
    operands.iter().try_fold(operands[0].ty.clone(), |common, operand| {
        let shape = common.shape().merge(operand.shape());
        let shape = shape.ok_or_else(|| error!("needs operands of one shape"))?;
        Ok(common.with_shape(shape))
    })
}

/// Builds an elementwise formula, whether or not the sizes are known.
pub(super) fn apply<'b, const N: usize>(
    b: &'b Builder,
    operands: [&Operand; N],
    formula: impl FnOnce([Expr<'b>; N]) -> Expr<'b>,
) -> Result<Option<Values>> {
    let result = if operands.iter().all(|operand| operand.shape().is_static()) {
        formula(operands.map(|operand| b.expr(operand))).finish()?
    } else {
        unknown_sizes::map(b, &operands, |scalars| formula(std::array::from_fn(|i| scalars[i])))?
    };
    Ok(Some(smallvec![result]))
}

/// Computes narrow floats in `f32`, so that they are rounded once.
pub(super) fn widened<'b, const N: usize>(
    operands: [Expr<'b>; N],
    formula: impl FnOnce([Expr<'b>; N]) -> Expr<'b>,
) -> Expr<'b> {
    match operands[0].dtype() {
        DType::F32 | DType::F64 => formula(operands),
        narrow => formula(operands.map(|x| x.convert(DType::F32))).convert(narrow),
    }
}

fn either<'b>(x: Expr<'b>, real: fn(Expr) -> Expr, complex: fn(Expr) -> Expr) -> Expr<'b> {
    if x.dtype().is_complex() { complex(x) } else { widened([x], |[x]| real(x)) }
}

op! {
    /// A constant tensor.
    Constant "chlo.constant" Constant() { value: Elements } -> output
}

impl Rules for Constant {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        one(self.value.ty().clone())
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        Ok(Some(smallvec![b.tensor(self.value.clone()).finish()?]))
    }
}

op! {
    /// A tensor of the operand's shape with `value` everywhere.
    Pure "chlo.constant_like" ConstantLike(operand: Tensor) { value: Attribute } -> result
}

impl ConstantLike {
    fn scalar(&self) -> Result<Tensor> {
        let (dtype, value): (_, Scalar) = match &self.value {
            Attribute::Bool(value) => (Some(DType::Bool), (*value).into()),
            Attribute::Int(value, ty) => (ty.dtype(), (*value).into()),
            Attribute::Float(value, dtype) => (Some(*dtype), value.get().into()),
            other => bail!("needs 'value' to be a number, but got {}", other.describe()),
        };
        let dtype = dtype.ok_or_else(|| error!("needs 'value' to have an element type"))?;
        Ok(Tensor::full(dtype, &[], value)?)
    }
}

impl Rules for ConstantLike {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        one(self.operand.ty.with_element(self.scalar()?.dtype()))
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        ensure!(self.operand.rank().is_some(), "needs an operand of known rank");
        let value = b.tensor(self.scalar()?);
        let filled = match self.operand.shape().to_static() {
            Some(dims) => value.broadcast_to(dims),
            None => {
                let sizes = unknown_sizes::sizes(b.expr(&self.operand));
                unknown_sizes::broadcast(value, &sizes, self.operand.shape(), Vec::new())
            }
        };
        Ok(Some(smallvec![filled.finish()?]))
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        self.operand.shape().is_static().then(|| self.decompose(b).ok())??
    }
}

gradients! { |op, g|
    Acos() -> y => -g / y.sin().conj();
    Asin() -> y => g / y.cos().conj();
    Atan(x) => g / (x * x + 1).conj();
    Acosh() -> y => g / y.unary::<Sinh>().conj();
    Asinh() -> y => g / y.unary::<Cosh>().conj();
    Atanh(x) => g / (1.0 - x * x).conj();
    Cosh(x) => g.times(x.unary::<Sinh>());
    Sinh(x) => g.times(x.unary::<Cosh>());
    ErfInv() -> y => g * (y * y).exp() / std::f64::consts::FRAC_2_SQRT_PI;
    Lgamma(x) => g * x.unary::<Digamma>();
    Digamma(x) => g * x.full_like(1).binary::<Polygamma>(x);
    NextAfter(_, towards) => (g, towards.full_like(0));
    Polygamma(n, x) => {
        ensure!(!op.step.wanted[0], "is not known with respect to 'n'");
        ((), g * (n + 1).binary::<Polygamma>(x))
    };
    Zeta(x, q) => {
        ensure!(!op.step.wanted[0], "is not known with respect to 'x'");
        ((), -g * x * (x + 1).binary::<Zeta>(q))
    };
}
