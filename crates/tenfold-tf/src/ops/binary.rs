//! Functions of two elements, whose operands broadcast as NumPy's do.

use tenfold_hlo::chlo;
use tenfold_ir::{Constraint, NewOp};

use super::operands::{common_shape, first};
use super::prelude::*;
use crate::host::Kernel;

/// Declares ops with their formulas, as `unary_ops!` does.
macro_rules! binary_ops {
    ($($(#[doc = $doc:literal])*
       $name:literal $view:ident($x:ident, $y:ident: $constraint:ident) -> $result:ident
           $(: $dtype:ident)? = $formula:expr $(, simplify $simplify:path)?;)*
     and [$($other:ident),*]) => {
        $(op! {
            $(#[doc = $doc])*
            Pure $name $view($x: (T & $constraint), $y: (T & $constraint)) -> $result
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                let shape = self.$x.shape().broadcast(self.$y.shape())?;
                Ok(self.$x.ty.with_shape(shape)$(.with_element(DType::$dtype))?)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let formula: fn(&Lowering, Expr<'b>, Expr<'b>) -> Expr<'b> = $formula;
                Ok(formula(b, b.expr(&self.$x), b.expr(&self.$y)))
            }

            $(fn simplify(&self, b: &Builder) -> Option<Values> {
                $simplify(b, &self.$x, &self.$y)
            })?

            fn flops(&self) -> u64 {
                self.declared.elements()
            }
        })*

        family![$($view,)* $($other),*];
    };
}

binary_ops! {
    /// `x + y`.
    "tf.AddV2" AddV2(x, y: Number) -> z = |_, x, y| x + y;
    /// `x - y`.
    "tf.Sub" Sub(x, y: Number) -> z = |_, x, y| x - y;
    /// `x * y`.
    "tf.Mul" Mul(x, y: Number) -> z = |_, x, y| x * y;
    /// `x * y`, or 0 where `y` is 0.
    "tf.MulNoNan" MulNoNan(x, y: Inexact) -> z = |_, x, y| y.eq(0).select(0, x * y);
    /// `|x - y|` squared.
    "tf.SquaredDifference" SquaredDifference(x, y: Number) -> z = |_, x, y| squared_norm(x - y);
    /// `x` to the power `y`.
    "tf.Pow" Pow(x, y: Number) -> z = power;
    /// The larger, or NaN if either is.
    "tf.Maximum" Maximum(x, y: Real) -> z = |_, x, y| x.maximum(y);
    /// The smaller, or NaN if either is.
    "tf.Minimum" Minimum(x, y: Real) -> z = |_, x, y| x.minimum(y);
    /// The angle of the point `(x, y)`.
    "tf.Atan2" Atan2(y, x: Float) -> z = |_, y, x| y.atan2(x);
    /// `x * log(y)`, or 0 where `x` is 0.
    "tf.Xlogy" Xlogy(x, y: Inexact) -> z = |_, x, y| x.eq(0).select(0, x * y.log());
    /// `x * log(1 + y)`, or 0 where `x` is 0.
    "tf.Xlog1py" Xlog1py(x, y: Inexact) -> z = |_, x, y| x.eq(0).select(0, x * y.log1p());
    /// Hurwitz's zeta function: the sum of `(q + k)^-x` for all `k` from 0.
    "tf.Zeta" Zeta(x, q: Float) -> z = |_, x, q| x.binary::<chlo::Zeta>(q);
    /// The derivative of order `a` of `tf.Digamma`.
    "tf.Polygamma" Polygamma(a, x: Float) -> z = |_, a, x| a.binary::<chlo::Polygamma>(x);
    /// The float next to `x1` in the direction of `x2`.
    "tf.NextAfter" NextAfter(x1, x2: Float) -> output = |_, x, y| x.binary::<chlo::NextAfter>(y);

    /// `x / y`; integers round towards zero.
    "tf.Div" Div(x, y: Number) -> z = |b, x, y| x / divisor(b, y), simplify by_reciprocal;
    /// `x / y`.
    "tf.RealDiv" RealDiv(x, y: Number) -> z = |b, x, y| x / divisor(b, y), simplify by_reciprocal;
    /// `x / y`, or 0 where `y` is 0.
    "tf.DivNoNan" DivNoNan(x, y: Inexact) -> z = |_, x, y| y.eq(0).select(0, x / y);
    /// `x / y`, or 0 where `x` is 0.
    "tf.Xdivy" Xdivy(x, y: Inexact) -> z = |_, x, y| x.eq(0).select(0, x / y);
    /// `x / y`, rounded down.
    "tf.FloorDiv" FloorDiv(x, y: Real) -> z = |b, x, y| floor_divide(x, divisor(b, y));
    /// `x / y`, rounded towards zero.
    "tf.TruncateDiv" TruncateDiv(x, y: Real) -> z = |b, x, y| truncate(x / divisor(b, y));
    /// The remainder with the sign of `y`.
    "tf.FloorMod" FloorMod(x, y: Real) -> z = |b, x, y| floor_remainder(x, divisor(b, y));
    /// The remainder with the sign of `x`.
    "tf.TruncateMod" TruncateMod(x, y: Real) -> z = |b, x, y| x % divisor(b, y);
    /// The remainder with the sign of `x`.
    "tf.Mod" Mod(x, y: Real) -> z = |b, x, y| x % divisor(b, y);

    /// `x < y`.
    "tf.Less" Less(x, y: Real) -> z: Bool = |_, x, y| x.lt(y);
    /// `x <= y`.
    "tf.LessEqual" LessEqual(x, y: Real) -> z: Bool = |_, x, y| x.le(y);
    /// `x > y`.
    "tf.Greater" Greater(x, y: Real) -> z: Bool = |_, x, y| x.gt(y);
    /// `x >= y`.
    "tf.GreaterEqual" GreaterEqual(x, y: Real) -> z: Bool = |_, x, y| x.ge(y);
    /// Whether both are true.
    "tf.LogicalAnd" LogicalAnd(x, y: Bool) -> z = |_, x, y| x & y;
    /// Whether either is true.
    "tf.LogicalOr" LogicalOr(x, y: Bool) -> z = |_, x, y| x | y;

    /// The bits set in both.
    "tf.BitwiseAnd" BitwiseAnd(x, y: Int) -> z = |_, x, y| x & y;
    /// The bits set in either.
    "tf.BitwiseOr" BitwiseOr(x, y: Int) -> z = |_, x, y| x | y;
    /// The bits set in just one.
    "tf.BitwiseXor" BitwiseXor(x, y: Int) -> z = |_, x, y| x ^ y;
    /// `x << y`.
    "tf.LeftShift" LeftShift(x, y: Int) -> z = |_, x, y| x.shift_left(shift_amount(y));
    /// `x >> y`; a signed `x` keeps its sign.
    "tf.RightShift" RightShift(x, y: Int) -> z = |_, x, y| shift_right(x, shift_amount(y));

    and [Add, Equal, NotEqual, ApproximateEqual, AddN]
}

op! {
    /// `x + y`, which joins strings.
    Pure "tf.Add" Add(x: T, y: T) -> z
}

impl Rules for Add {
    const ON_STRINGS: Option<Kernel> =
        Some(|op, _| Ok(vec![join(&op.operands[0], &op.operands[1])?]));

    fn verify(&self) -> Result<()> {
        let adds =
            [Constraint::Number, Constraint::Text].iter().any(|kind| kind.accepts(&self.x.ty));
        ensure!(adds, "needs 'x' to be a tensor of numbers or strings, but got {}", self.x.ty);
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        self.x.with_shape(self.x.shape().broadcast(self.y.shape())?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        ensure!(self.x.dtype()? != DType::String, "joins strings, which StableHLO does not have");
        Ok(b.expr(&self.x) + b.expr(&self.y))
    }

    fn flops(&self) -> u64 {
        self.declared.elements()
    }
}

fn join(x: &Operand, y: &Operand) -> Result<Tensor> {
    let shape = x.with_shape(x.shape().broadcast(y.shape())?)?.static_dims()?;
    let widen = |tensor: &Tensor| {
        let strides = tenfold_tensor::row_major_strides(tensor.shape());
        tensor.take(&shape, |mut position| {
            let axes = shape.iter().rev().zip(tensor.shape().iter().zip(&strides).rev());
            axes.fold(0, |source, (size, (own, stride))| {
                let index = position % size;
                position /= size;
                source + index % own * stride
            })
        })
    };
    let (x, y) = (widen(x.data()?)?, widen(y.data()?)?);
    let pairs = x.as_strings()?.iter().zip(y.as_strings()?);
    Ok(Tensor::from_strings(&shape, pairs.map(|(x, y)| [&x[..], y].concat()).collect())?)
}

pub(super) fn squared_norm(x: Expr) -> Expr {
    x.conj() * x
}

/// `y`, checked to be no integer zero.
fn divisor<'b>(b: &Lowering, y: Expr<'b>) -> Expr<'b> {
    if y.dtype().is_integer() {
        b.require(y.ne(0), "cannot divide an integer by zero", &[]);
    }
    y
}

/// Multiplies by the reciprocal of a small float constant. That changes the last bit, but it is
/// what TensorFlow's optimiser does, and sizes such as `floor(width / (width / 224))` depend on it.
fn by_reciprocal(b: &Builder, x: &Operand, y: &Operand) -> Option<Values> {
    const LARGEST: usize = 4096;
    let divisors = y.constant.as_ref()?.stored();
    if divisors.len() > LARGEST || !matches!(divisors.dtype(), DType::F32 | DType::F64) {
        return None;
    }
    let reciprocal = |position: usize| 1.0 / divisors.at(position).to_f64();
    (0..divisors.len()).all(|position| (reciprocal(position) as f32).is_normal()).then_some(())?;
    let factors =
        Tensor::from_fn(divisors.dtype(), divisors.shape(), |at| reciprocal(at).into()).ok()?;
    let factors = Elements::new(y.ty.clone(), factors).ok()?;
    let factors = b.build_one(NewOp::new::<super::Const>(&[]).attribute("value", factors)).ok()?;
    b.build(NewOp::new::<Mul>(&[x.value, factors])).ok()
}

fn truncate(x: Expr) -> Expr {
    if x.dtype().is_float() { x.lt(0).select(x.ceil(), x.floor()) } else { x }
}

/// Whether rounding the quotient towards zero, which left `remainder`, rounded it up.
fn rounded_up<'b>(remainder: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    remainder.ne(0) & (remainder.lt(0) ^ y.lt(0))
}

fn floor_divide<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let quotient = x / y;
    if x.dtype().is_float() {
        return quotient.floor();
    }
    rounded_up(x % y, y).select(quotient - 1, quotient)
}

pub(super) fn floor_remainder<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let remainder = x % y;
    rounded_up(remainder, y).select(remainder + y, remainder)
}

fn power<'b>(b: &Lowering, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    if x.dtype().is_signed() {
        b.require(y.ge(0), "cannot raise an integer to the negative power {}", &[y]);
    }
    let exponent = y.constant().and_then(|y| y.splat()).map(|y| y.to_complex());
    let [x, y] = Expr::broadcast_together([x, y]);
    // The products can differ from `pow` in the last place, and are many times faster.
    match exponent.map(|y| (y.re, y.im)) {
        Some((1.0, 0.0)) => x,
        Some((2.0, 0.0)) => x * x,
        Some((3.0, 0.0)) => x.precisely(|x| x * x * x),
        Some((4.0, 0.0)) => x.precisely(|x| x.square().square()),
        _ => x.pow(y),
    }
}

/// TensorFlow shifts by no less than 0 and no more than the highest bit.
fn shift_amount(y: Expr) -> Expr {
    y.clamp(0, i64::from(y.dtype().bits()) - 1)
}

fn shift_right<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    if x.dtype().is_signed() { x.shift_right_arithmetic(y) } else { x.shift_right_logical(y) }
}

macro_rules! equalities {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident = $compare:ident else $otherwise:literal;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(x: T, y: T) { incompatible_shape_error: bool = true } -> z
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                let is_static = self.x.shape().is_static() && self.y.shape().is_static();
                let shape = match self.x.shape().broadcast(self.y.shape()) {
                    shape if self.incompatible_shape_error => shape?,
                    Ok(shape) if is_static => shape,
                    Ok(_) => Shape::UNRANKED,
                    Err(_) => Shape::SCALAR,
                };
                Ok(Type::tensor(shape, DType::Bool))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                ensure!(self.x.dtype()? != DType::String, "does not support strings");
                Ok(match self.x.shape().broadcast(self.y.shape()) {
                    Ok(_) => b.expr(&self.x).$compare(b.expr(&self.y)),
                    Err(_) => b.scalar(DType::Bool, $otherwise),
                })
            }

            fn flops(&self) -> u64 {
                self.declared.elements()
            }
        }
    )*};
}

equalities! {
    /// `x == y`. Shapes that do not broadcast are an error, or else give one false.
    "tf.Equal" Equal = eq else false;
    /// `x != y`. Shapes that do not broadcast are an error, or else give one true.
    "tf.NotEqual" NotEqual = ne else true;
}

op! {
    /// `|x - y| <= tolerance`, for operands of one shape.
    Pure "tf.ApproximateEqual" ApproximateEqual(x: (T & Float), y: T) { tolerance: f32 = 1e-5 } -> z
}

impl Rules for ApproximateEqual {
    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(common_shape([&self.x, &self.y])?, DType::Bool))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok((b.expr(&self.x) - b.expr(&self.y)).abs().le(self.tolerance))
    }
}

op! {
    /// The sum of tensors of one shape, or of tensor lists of one length.
    Pure "tf.AddN" AddN(inputs: [T]) -> sum
}

impl Rules for AddN {
    fn verify(&self) -> Result<()> {
        use tenfold_ir::Constraint::{Number, Variant};
        let ty = &first("inputs", &self.inputs)?.ty;
        let can_add = Number.accepts(ty) || Variant.accepts(ty);
        ensure!(can_add, "needs tensors of numbers or tensor lists, but got {ty}");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        first("inputs", &self.inputs)?.with_shape(common_shape(&self.inputs)?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let inputs = exprs(b, &self.inputs);
        Ok(inputs[1..].iter().fold(inputs[0], |sum, &input| sum + input))
    }

    fn flops(&self) -> u64 {
        self.declared.elements().saturating_mul(self.inputs.len() as u64 - 1)
    }
}

gradients! { |op, g|
    Add | AddV2() => op.summed([g, g]);
    AddN() => vec![g; op.x.len()];
    Sub() => op.summed([g, -g]);
    Mul(x, y) => op.summed([g.times(y), g.times(x)]);
    MulNoNan(x, y) => op.summed([g.call("MulNoNan", &[y.conj()]), x.conj().call("MulNoNan", &[g])]);
    Div | RealDiv(_, y) -> z => op.summed([g / y.conj(), -g.times(z / y)]);
    DivNoNan(_, y) -> z => op.summed([g.div_no_nan(y.conj()), -g.times(z.div_no_nan(y))]);
    FloorMod | Mod | TruncateMod(x, y) -> z => op.summed([g, g * ((z - x) / y).call("Rint", &[])]);
    Maximum(x, y) => op.summed(g.shared_by(x.ge(y)));
    Minimum(x, y) => op.summed(g.shared_by(x.le(y)));
    Pow(x, y) -> z => {
        let has_log = if x.is_complex() { x.ne(x.scalar_like(0)) } else { x.is_positive() };
        let log = has_log.select(x, x.scalar_like(1)).log();
        op.summed([g.times(y * x.pow(y - 1)), g.times(z * log)])
    };
    SquaredDifference(x, y) => {
        let slope = g.real() * (x - y) * 2;
        op.summed([slope, -slope])
    };
    Atan2(y, x) => {
        let scaled = g / (x * x + y * y);
        op.summed([scaled * x, -scaled * y])
    };
    Xdivy | Xlogy | Xlog1py(x, y) => {
        let by_x = x.ne(x.scalar_like(0)).cast_like(x).call(op.name, &[y]);
        let divisor = match op.name {
            "Xdivy" => -y * y,
            "Xlogy" => y,
            _ => y + 1,
        };
        op.summed([g.times(by_x), g.times(x.call("Xdivy", &[divisor]))])
    };
    NextAfter() => op.summed([g, g.zeros()]);
    Polygamma(a, x) => {
        op.refuse(0)?;
        op.summed([g, g * (a + 1).call("Polygamma", &[x])])
    };
    Zeta(x, q) => {
        op.refuse(0)?;
        op.summed([g, -g * x * (x + 1).call("Zeta", &[q])])
    };
}
