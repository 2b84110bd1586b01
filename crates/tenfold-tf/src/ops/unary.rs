//! Functions of one element.

use tenfold_hlo::chlo;

use super::prelude::*;

/// Declares ops whose result has the shape of their one operand, each with its formula. The result
/// has the operand's element type too, unless one follows its name. `and` lists the file's other ops.
macro_rules! unary_ops {
    ($($(#[doc = $doc:literal])*
       $name:literal $view:ident($operand:ident: $constraint:tt) -> $result:ident $(: $dtype:ident)?
           = $formula:expr;)*
     $(and [$($other:ident),*])?) => {
        $(op! { $(#[doc = $doc])* Pure $name $view($operand: $constraint) -> $result }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                Ok(self.$operand.ty.clone()$(.with_element(DType::$dtype))?)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let formula: fn(Expr<'b>) -> Expr<'b> = $formula;
                Ok(formula(b.expr(&self.$operand)))
            }

            fn flops(&self) -> u64 {
                self.declared.elements()
            }
        })*

        family![$($view,)* $($($other),*)?];
    };
}
pub(super) use unary_ops;

unary_ops! {
    /// The magnitude.
    "tf.Abs" Abs(x: Real) -> y = |x| x.abs();
    /// `-x`.
    "tf.Neg" Neg(x: Number) -> y = |x| -x;
    /// `x / |x|`, or 0.
    "tf.Sign" Sign(x: Number) -> y = |x| x.sign();
    /// `x * x`.
    "tf.Square" Square(x: Number) -> y = |x| x * x;
    /// The square root.
    "tf.Sqrt" Sqrt(x: Inexact) -> y = |x| x.sqrt();
    /// One over the square root.
    "tf.Rsqrt" Rsqrt(x: Inexact) -> y = |x| x.rsqrt();
    /// `1 / x`.
    "tf.Reciprocal" Reciprocal(x: Inexact) -> y = |x| 1.0 / x;
    /// `1 / x`.
    "tf.Inv" Inv(x: Inexact) -> y = |x| 1.0 / x;
    /// The complex conjugate.
    "tf.Conj" Conj(input: Number) -> output = |x| x.conj();

    /// `e` to the power `x`.
    "tf.Exp" Exp(x: Inexact) -> y = |x| x.exp();
    /// `exp(x) - 1`, precise near 0.
    "tf.Expm1" Expm1(x: Inexact) -> y = |x| x.expm1();
    /// The natural logarithm.
    "tf.Log" Log(x: Inexact) -> y = |x| x.log();
    /// `log(1 + x)`, precise near 0.
    "tf.Log1p" Log1p(x: Inexact) -> y = |x| x.log1p();
    /// The sine.
    "tf.Sin" Sin(x: Inexact) -> y = |x| x.sin();
    /// The cosine.
    "tf.Cos" Cos(x: Inexact) -> y = |x| x.cos();
    /// The tangent.
    "tf.Tan" Tan(x: Inexact) -> y = |x| x.tan();
    /// The inverse sine.
    "tf.Asin" Asin(x: Inexact) -> y = |x| x.unary::<chlo::Asin>();
    /// The inverse cosine.
    "tf.Acos" Acos(x: Inexact) -> y = |x| x.unary::<chlo::Acos>();
    /// The inverse tangent.
    "tf.Atan" Atan(x: Inexact) -> y = |x| x.unary::<chlo::Atan>();
    /// The hyperbolic sine.
    "tf.Sinh" Sinh(x: Inexact) -> y = |x| x.unary::<chlo::Sinh>();
    /// The hyperbolic cosine.
    "tf.Cosh" Cosh(x: Inexact) -> y = |x| x.unary::<chlo::Cosh>();
    /// The hyperbolic tangent.
    "tf.Tanh" Tanh(x: Inexact) -> y = |x| x.tanh();
    /// The inverse hyperbolic sine.
    "tf.Asinh" Asinh(x: Inexact) -> y = |x| x.unary::<chlo::Asinh>();
    /// The inverse hyperbolic cosine.
    "tf.Acosh" Acosh(x: Inexact) -> y = |x| x.unary::<chlo::Acosh>();
    /// The inverse hyperbolic tangent.
    "tf.Atanh" Atanh(x: Inexact) -> y = |x| x.unary::<chlo::Atanh>();

    /// The error function.
    "tf.Erf" Erf(x: Float) -> y = |x| x.erf();
    /// `1 - erf(x)`, precise for large `x`.
    "tf.Erfc" Erfc(x: Float) -> y = |x| x.erfc();
    /// The inverse of the error function.
    "tf.Erfinv" Erfinv(x: Float) -> y = |x| x.unary::<chlo::ErfInv>();
    /// The logarithm of the gamma function's magnitude.
    "tf.Lgamma" Lgamma(x: Float) -> y = |x| x.unary::<chlo::Lgamma>();
    /// The derivative of `tf.Lgamma`.
    "tf.Digamma" Digamma(x: Float) -> y = |x| x.unary::<chlo::Digamma>();

    /// Rounds down.
    "tf.Floor" Floor(x: Float) -> y = |x| x.floor();
    /// Rounds up.
    "tf.Ceil" Ceil(x: Float) -> y = |x| x.ceil();
    /// Rounds to the nearest integer, and halves to the even one.
    "tf.Rint" Rint(x: Float) -> y = |x| x.round_nearest_even();
    /// Rounds to the nearest integer, and halves to the even one.
    "tf.Round" Round(x: Real) -> y = |x| if x.dtype().is_float() { x.round_nearest_even() } else { x };

    /// Whether `x` is NaN.
    "tf.IsNan" IsNan(x: Float) -> y: Bool = |x| x.is_nan();
    /// Whether `x` is an infinity.
    "tf.IsInf" IsInf(x: Float) -> y: Bool = |x| !(x.is_finite() | x.is_nan());
    /// Whether `x` is neither NaN nor an infinity.
    "tf.IsFinite" IsFinite(x: Float) -> y: Bool = |x| x.is_finite();
    /// Whether `x` is false.
    "tf.LogicalNot" LogicalNot(x: Bool) -> y = |x| !x;
    /// Flips every bit.
    "tf.Invert" Invert(x: Int) -> y = |x| !x;
    /// The number of bits that are set.
    "tf.PopulationCount" PopulationCount(x: Int) -> y: U8 = |x| x.popcnt().convert(DType::U8);
}

gradients! { |op, g|
    Abs(x) => g * x.sign();
    Neg() => -g;
    Sign(x) => x.zeros();
    Square(x) => g.times(x * 2);
    Sqrt() -> y => g * 0.5 / y.conj();
    Rsqrt() -> y => g.times(y * y * y * -0.5);
    Reciprocal | Inv() -> y => -g.times(y * y);
    Conj() => g.conj();
    Exp() -> y => g.times(y);
    Expm1(x) => g.times(x.exp());
    Log(x) => g / x.conj();
    Log1p(x) => g / (x + 1).conj();
    Sin(x) => g.times(x.cos());
    Cos(x) => -g.times(x.sin());
    Tan(x) => g / x.cos().square().conj();
    Asin() -> y => g / y.cos().conj();
    Acos() -> y => -g / y.sin().conj();
    Atan(x) => g / (x * x + 1).conj();
    Sinh(x) => g.times(x.call("Cosh", &[]));
    Cosh(x) => g.times(x.call("Sinh", &[]));
    Tanh() -> y => g.times(1 - y * y);
    Asinh() -> y => g / y.call("Cosh", &[]).conj();
    Acosh() -> y => g / y.call("Sinh", &[]).conj();
    Atanh(x) => g / (1 - x * x).conj();
    Erf(x) => g * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI;
    Erfc(x) => g * (-x * x).exp() * -std::f64::consts::FRAC_2_SQRT_PI;
    Erfinv() -> y => g * (y * y).exp() / std::f64::consts::FRAC_2_SQRT_PI;
    Lgamma(x) => g * x.call("Digamma", &[]);
    Digamma(x) => g * x.scalar_like(1).call("Polygamma", &[x]);
}
