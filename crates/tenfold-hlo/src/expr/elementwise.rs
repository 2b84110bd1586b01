//! Operators and elementwise functions, with NumPy's broadcasting.

use tenfold_ir::{DType, Declared, Result, Shape, Type};
use tenfold_tensor::Class;

use super::{Build, Expr, IntoExpr};
use crate::attributes::{ComparisonDirection, ComparisonType};
use crate::ops;

macro_rules! functions {
    (unary $($method:ident $op:ident,)*) => {
        $(#[doc = concat!("Builds [`ops::", stringify!($op), "`].")]
        pub fn $method(self) -> Expr<'b> {
            self.unary::<ops::$op>()
        })*
    };
    (binary $($method:ident $op:ident,)*) => {
        $(#[doc = concat!("Builds [`ops::", stringify!($op), "`].")]
        pub fn $method(self, other: impl IntoExpr<'b>) -> Expr<'b> {
            self.binary::<ops::$op>(other.beside(self))
        })*
    };
    (comparisons $($method:ident $direction:ident,)*) => {
        $(pub fn $method(self, other: impl IntoExpr<'b>) -> Expr<'b> {
            self.compare(ComparisonDirection::$direction, other)
        })*
    };
}

impl<'b> Expr<'b> {
    functions! { unary
        cbrt Cbrt, ceil Ceil, cos Cosine, count_leading_zeros CountLeadingZeros, erf Erf,
        erfc Erfc, exp Exponential, expm1 ExponentialMinusOne, floor Floor, imag Imag,
        is_finite IsFinite, log Log, log1p LogPlusOne, logistic Logistic, popcnt Popcnt, real Real,
        round_nearest_afz RoundNearestAfz, round_nearest_even RoundNearestEven, rsqrt Rsqrt,
        sin Sine, sqrt Sqrt, tan Tan, tanh Tanh,
    }

    functions! { binary
        atan2 Atan2, complex Complex, maximum Maximum, minimum Minimum, pow Power,
        shift_left ShiftLeft, shift_right_arithmetic ShiftRightArithmetic,
        shift_right_logical ShiftRightLogical,
    }

    functions! { comparisons eq Eq, ne Ne, ge Ge, gt Gt, le Le, lt Lt, }

    /// Builds any elementwise op of one operand.
    pub fn unary<T: Declared>(self) -> Expr<'b> {
        self.op::<T>(&[], |op| op)
    }

    /// Builds any elementwise op of two operands.
    pub fn binary<T: Declared>(self, other: Expr<'b>) -> Expr<'b> {
        let [lhs, rhs] = Expr::broadcast_together([self, other]);
        lhs.op::<T>(&[rhs], |op| op)
    }

    pub fn abs(self) -> Expr<'b> {
        if self.is_unsigned() { self } else { self.unary::<ops::Abs>() }
    }

    pub fn sign(self) -> Expr<'b> {
        if self.is_unsigned() { self.minimum(1) } else { self.unary::<ops::Sign>() }
    }

    pub fn square(self) -> Expr<'b> {
        self * self
    }

    pub fn is_nan(self) -> Expr<'b> {
        self.ne(self)
    }

    /// The complex conjugate; a real number is its own.
    pub fn conj(self) -> Expr<'b> {
        if self.dtype().is_complex() { self.real().complex(-self.imag()) } else { self }
    }

    pub fn compare(self, direction: ComparisonDirection, other: impl IntoExpr<'b>) -> Expr<'b> {
        self.compare_as(None, direction, other.beside(self))
    }

    /// Compares floats in the order -NaN, -inf, ..., -0, 0, ..., inf, NaN.
    pub fn compare_total(self, direction: ComparisonDirection, other: Expr<'b>) -> Expr<'b> {
        let order = self.dtype().is_float().then_some(ComparisonType::TotalOrder);
        self.compare_as(order, direction, other)
    }

    fn compare_as(
        self,
        order: Option<ComparisonType>,
        direction: ComparisonDirection,
        other: Expr<'b>,
    ) -> Expr<'b> {
        let [lhs, rhs] = Expr::broadcast_together([self, other]);
        lhs.op::<ops::Compare>(&[rhs], |op| {
            op.attribute("comparison_direction", direction).attribute("compare_type", order)
        })
    }

    /// `on_true` where this is true, and `on_false` elsewhere. Two literals give `float32`.
    pub fn select(self, on_true: impl IntoExpr<'b>, on_false: impl IntoExpr<'b>) -> Expr<'b> {
        let model = on_true.as_expr().or(on_false.as_expr());
        let model = model.unwrap_or_else(|| self.b.scalar(DType::F32, 0));
        let operands = [self, on_true.beside(model), on_false.beside(model)];
        let [pred, on_true, on_false] = Expr::broadcast_together(operands);
        pred.op::<ops::Select>(&[on_true, on_false], |op| op)
    }

    pub fn clamp(self, min: impl IntoExpr<'b>, max: impl IntoExpr<'b>) -> Expr<'b> {
        let [min, x, max] = Expr::broadcast_together([min.beside(self), self, max.beside(self)]);
        min.op::<ops::Clamp>(&[x, max], |op| op)
    }

    pub fn convert(self, dtype: DType) -> Expr<'b> {
        self.op::<ops::Convert>(&[], |op| op.result(self.ty().with_element(dtype)))
    }

    /// The same bits as another type. A narrower type adds a last axis; a wider one removes it.
    pub fn bitcast(self, dtype: DType) -> Expr<'b> {
        let (from, to) = (self.dtype().bits() as usize, dtype.bits().max(1) as usize);
        let ty = match from.cmp(&to) {
            std::cmp::Ordering::Equal => self.ty().with_element(dtype),
            std::cmp::Ordering::Less => {
                Type::ranked(&self.dims()[..self.rank().saturating_sub(1)], dtype)
            }
            std::cmp::Ordering::Greater => {
                Type::tensor(self.dims().into_iter().chain([from / to]).collect(), dtype)
            }
        };
        self.op::<ops::BitcastConvert>(&[], |op| op.result(ty))
    }

    /// Broadcasts the expressions to one shape, as NumPy does.
    pub fn broadcast_together<const N: usize>(exprs: [Expr<'b>; N]) -> [Expr<'b>; N] {
        let types = exprs.map(Expr::ty);
        if types.iter().all(|ty| ty.shape() == types[0].shape()) {
            return exprs;
        }
        let shape: Result<Shape> =
            types.iter().try_fold(Shape::SCALAR, |shape, ty| shape.broadcast(ty.shape()));
        match shape.and_then(|shape| types[0].with_shape(shape).static_dims()) {
            Ok(dims) => exprs.map(|expr| expr.broadcast_to(&dims)),
            Err(error) => [exprs[0].fail(error); N],
        }
    }

    fn is_unsigned(self) -> bool {
        self.ty().dtype().is_some_and(|dtype| dtype.class() == Class::Unsigned)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident,)*) => {
        $(impl<'b, T: IntoExpr<'b>> std::ops::$operator<T> for Expr<'b> {
            type Output = Expr<'b>;

            fn $method(self, other: T) -> Expr<'b> {
                self.binary::<ops::$op>(other.beside(self))
            }
        }
        operators!(@literal f64 $operator $method $op);
        operators!(@literal i64 $operator $method $op);)*
    };
    (@literal $rust:ident $operator:ident $method:ident $op:ident) => {
        impl<'b> std::ops::$operator<Expr<'b>> for $rust {
            type Output = Expr<'b>;

            fn $method(self, other: Expr<'b>) -> Expr<'b> {
                other.scalar_like(self).binary::<ops::$op>(other)
            }
        }
    };
}

operators! {
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
}

impl<'b> std::ops::Neg for Expr<'b> {
    type Output = Expr<'b>;

    fn neg(self) -> Expr<'b> {
        self.unary::<ops::Negate>()
    }
}

impl<'b> std::ops::Not for Expr<'b> {
    type Output = Expr<'b>;

    fn not(self) -> Expr<'b> {
        self.unary::<ops::Not>()
    }
}
