//! Elementwise ops whose operands share one type: each is a formula for each class of numbers.

use tenfold_ir::{
    Builder, DType, Operand, Result, Scalar, Tensor, Type, Types, Value, ensure, error,
};
use tenfold_tensor::{Class, Complex64};

use crate::interpreter::elements::{self, Wide};
use crate::rules::{ScalarFn, one};
use crate::typing;

/// Declares an elementwise op by the classes that it accepts and the fields of its [`Formula`].
macro_rules! elementwise {
    ($(
        $(#[doc = $doc:literal])*
        $name:literal $view:ident($($operand:ident),+): $($class:ident)|+
        { $($field:ident: $value:expr),* $(,)? }
    )*) => {$(
        $crate::rules::op! {
            $(#[doc = $doc])*
            Pure $name $view($($operand: T),+) -> result
        }

        impl $view {
            const ARITY: usize = [$(stringify!($operand)),+].len();
            pub(crate) const FORMULA: $crate::ops::formula::Formula<{ $view::ARITY }> =
                $crate::ops::formula::Formula {
                    classes: &[$(tenfold_tensor::Class::$class),+],
                    $($field: Some($value),)*
                    ..$crate::ops::formula::Formula::NONE
                };
        }

        impl $crate::rules::Rules for $view {
            const STYLE: $crate::rules::Style = $crate::rules::Style::Elementwise;

            fn infer(&self) -> tenfold_ir::Result<tenfold_ir::Types> {
                Self::FORMULA.infer([$(&self.$operand),+], self.declared.first())
            }

            fn evaluate(
                &self,
                _: &$crate::interpreter::Run,
            ) -> tenfold_ir::Result<$crate::interpreter::Data> {
                use $crate::interpreter::{Known, single};
                single(Self::FORMULA.apply(&[$(self.$operand.data()?),+])?)
            }

            fn simplify(&self, b: &tenfold_ir::Builder) -> Option<tenfold_ir::Values> {
                $crate::rules::just(Self::FORMULA.simplify?([$(&self.$operand),+], b)?)
            }

            fn scalar_fn(&self) -> Option<$crate::rules::ScalarFn> {
                Self::FORMULA.scalar_fn([$(&self.$operand),+][0].ty.dtype()?)
            }
        }
    )*};
}
pub(crate) use elementwise;

/// An op on `N` operands. Its results are rounded or wrapped to their type afterwards.
#[derive(Clone, Copy)]
pub(crate) struct Formula<const N: usize> {
    pub classes: &'static [Class],
    /// Also serves booleans, where anything but zero is true.
    pub int: Option<fn([i128; N], DType) -> i128>,
    pub float: Option<fn([f64; N]) -> f64>,
    pub complex: Option<fn([Complex64; N], DType) -> Complex64>,
    /// The result's element type, if it is not the operands'.
    pub result: Option<fn(DType) -> DType>,
    pub simplify: Option<Simplification<N>>,
}

type Simplification<const N: usize> = fn([&Operand; N], &Builder) -> Option<Value>;

impl<const N: usize> Formula<N> {
    pub const NONE: Formula<N> = Formula {
        classes: &[],
        int: None,
        float: None,
        complex: None,
        result: None,
        simplify: None,
    };

    fn result_type(&self, dtype: DType) -> DType {
        self.result.map_or(dtype, |result| result(dtype))
    }

    pub fn infer(&self, operands: [&Operand; N], declared: Option<&Type>) -> Result<Types> {
        let ty = typing::same_shape(operands)?;
        let dtype = typing::numbers(&ty)?;
        ensure!(
            self.classes.contains(&dtype.class()),
            "takes {}, but got {}",
            describe(self.classes),
            ty.element()
        );
        match self.result_type(dtype) {
            result if result != dtype => one(ty.with_element(result)),
            _ => one(typing::requantized(ty, declared)),
        }
    }

    pub fn apply(&self, inputs: &[Tensor; N]) -> Result<Tensor> {
        let dtype = inputs[0].dtype();
        let result = self.result_type(dtype);
        match (dtype.class(), self.int, self.float, self.complex) {
            (Class::Float, _, Some(float), _) => elements::map(inputs, result, &float),
            (Class::Complex, _, _, Some(complex)) => {
                elements::map(inputs, result, &|x| complex(x, dtype))
            }
            (_, Some(int), ..) => elements::map(inputs, result, &|x| int(x, dtype)),
            _ => Err(error!("is not defined for {dtype}")),
        }
    }

    pub fn scalar_fn(&self, dtype: DType) -> Option<ScalarFn> {
        fn boxed<W: Wide, const N: usize>(formula: impl Fn([W; N]) -> W + 'static) -> ScalarFn {
            Box::new(move |x| formula(std::array::from_fn(|i| W::from_scalar(x[i]))).into())
        }
        match dtype.class() {
            Class::Float => self.float.map(boxed),
            Class::Complex => self.complex.map(|complex| boxed(move |x| complex(x, dtype))),
            _ => self.int.map(|int| boxed(move |x| int(x, dtype))),
        }
    }
}

fn describe(classes: &[Class]) -> String {
    let name = |class: &Class| match class {
        Class::Bool => "booleans",
        Class::Signed => "signed integers",
        Class::Unsigned => "unsigned integers",
        Class::Float => "floats",
        Class::Complex => "complex numbers",
        Class::String => "strings",
    };
    classes.iter().map(name).collect::<Vec<_>>().join(" or ")
}

/// Whether every element of `operand` is exactly the real number `value`, in its type.
pub(crate) fn is_all(operand: &Operand, value: impl Into<Scalar>) -> bool {
    let Some(stored) = operand.constant.as_ref().map(|constant| constant.stored()) else {
        return false;
    };
    let (dtype, value) = (stored.dtype(), value.into());
    let is_exact = dtype.is_integer() || value.convert(dtype).to_f64() == value.to_f64();
    let mask = u128::MAX >> (128 - 8 * dtype.width().max(1));
    stored.len() == 1
        && !dtype.is_complex()
        && is_exact
        && stored.bits_at(0) == value.to_bits(dtype) & mask
}

/// The other operand, if one is `neutral` everywhere.
pub(crate) fn without_neutral(
    [lhs, rhs]: [&Operand; 2],
    neutral: impl Into<Scalar>,
) -> Option<Value> {
    let neutral = neutral.into();
    is_all(rhs, neutral).then_some(lhs.value).or_else(|| is_all(lhs, neutral).then_some(rhs.value))
}

/// The operand, if both are the same value.
pub(crate) fn repeated([lhs, rhs]: [&Operand; 2]) -> Option<Value> {
    (lhs.value == rhs.value).then_some(lhs.value)
}
