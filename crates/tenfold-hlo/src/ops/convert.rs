//! Changes of element type.

use tenfold_ir::{
    Builder, DType, Dim, Result, Scalar, Shape, Tensor, Types, Values, bail, ensure, family,
};
use tenfold_tensor::Complex64;

use super::formula::elementwise;
use crate::gradient::rule::gradients;
use crate::interpreter::{Data, Known, Run, elements, single};
use crate::rules::{Rules, ScalarFn, Style, just, one, op};
use crate::{Build, quantization, typing};

family![
    Convert,
    BitcastConvert,
    ReducePrecision,
    Complex,
    Real,
    Imag,
    UniformQuantize,
    UniformDequantize
];

op! {
    /// The nearest values of another type. Integers wrap; floats become integers by rounding
    /// towards zero and saturating, with NaN as 0; complex numbers lose their imaginary part.
    Pure "stablehlo.convert" Convert(operand: Tensor) -> result
}

impl Rules for Convert {
    const STYLE: Style = Style::Elementwise;

    fn infer(&self) -> Result<Types> {
        let result = self.declared.one()?;
        if result.element() != self.operand.ty.element() {
            typing::numbers(&self.operand.ty).and(typing::numbers(result))?;
        }
        one(self.operand.ty.with_element(result.element().clone()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (operand, dtype) = (self.operand.data()?, self.declared.data()?.0);
        let source = if dtype.is_complex() { operand.dtype() } else { operand.dtype().real() };
        single(elements::convert(&elements::convert(&operand, source)?, dtype)?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let (from, to) = (self.operand.ty.dtype()?, self.declared[0].dtype()?);
        if from == to {
            return just(self.operand.value);
        }
        let source = b.producer::<Convert>(self.operand.value)?.operand;
        holds_exactly(from, source.ty.dtype()?).then_some(())?;
        just(b.expr(source).convert(to).finish().ok()?)
    }

    fn scalar_fn(&self) -> Option<ScalarFn> {
        let drops_imaginary =
            self.operand.ty.dtype()?.is_complex() && !self.declared[0].dtype()?.is_complex();
        Some(Box::new(move |x| if drops_imaginary { x[0].to_f64().into() } else { x[0] }))
    }
}

/// Whether `wide` has every value of `narrow`, and is of the same kind.
fn holds_exactly(wide: DType, narrow: DType) -> bool {
    match (wide.integer_range(), narrow.integer_range()) {
        (Some(wide), Some(narrow)) => wide.0 <= narrow.0 && narrow.1 <= wide.1,
        _ => {
            matches!(wide, DType::F32 | DType::F64)
                && narrow.is_float()
                && narrow.bits() < wide.bits()
        }
    }
}

op! {
    /// The same bits as another type. A narrower type adds a last axis, lowest bits first; a
    /// wider one removes it.
    Pure "stablehlo.bitcast_convert" BitcastConvert(operand: Tensor) -> result
}

impl Rules for BitcastConvert {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let result = self.declared.one()?;
        let (from, to) = (typing::numbers(&self.operand.ty)?, typing::numbers(result)?);
        ensure!(from.is_complex() == to.is_complex(), "cannot read the bits of {from} as {to}");
        let bits = |ty: &tenfold_ir::Type| ty.storage().map_or(1, DType::bits) as usize;
        let (from, to) = (bits(&self.operand.ty), bits(result));
        ensure!(
            from.max(to) % from.min(to) == 0,
            "cannot regroup elements of {from} bits as {to} bits"
        );
        if from == to {
            return one(self.operand.ty.with_element(result.element().clone()));
        }
        let dims = typing::dims(&self.operand)?;
        let shape: Shape = match dims.split_last() {
            _ if from > to => dims.iter().copied().chain([Dim::from(from / to)]).collect(),
            Some((last, rest)) if last.is_compatible(to / from) => rest.into(),
            _ => bail!("needs a last axis of size {} to make {}", to / from, result.element()),
        };
        one(result.with_shape(shape))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (operand, (dtype, dims)) = (self.operand.data()?, self.declared.data()?);
        let (from, to) = (operand.dtype().bits() as usize, dtype.bits() as usize);
        if let Some(bytes) = operand.buffer().filter(|_| from % 8 == 0 && to % 8 == 0) {
            return single(Tensor::from_buffer(dtype, &dims, bytes.clone())?);
        }
        let bit = |index: usize| operand.bits_at(index / from) >> (index % from) & 1;
        single(Tensor::filled(dtype, &dims, |bytes| {
            for (position, slot) in bytes.chunks_exact_mut(dtype.width()).enumerate() {
                let bits: u128 = (0..to).map(|index| bit(position * to + index) << index).sum();
                slot.copy_from_slice(&bits.to_le_bytes()[..slot.len()]);
            }
        })?)
    }

    fn simplify(&self, _: &Builder) -> Option<Values> {
        just(self.operand.value).filter(|_| self.operand.ty == self.declared[0])
    }
}

op! {
    /// Rounds to a float format with fewer bits and no subnormals, keeping the type.
    Pure "stablehlo.reduce_precision" ReducePrecision(operand: Float)
        { exponent_bits: i32, mantissa_bits: i32 } -> output
}

impl Rules for ReducePrecision {
    const STYLE: Style = Style::Elementwise;

    fn infer(&self) -> Result<Types> {
        let (exponent, mantissa) = (self.exponent_bits, self.mantissa_bits);
        ensure!(exponent >= 1, "needs at least 1 exponent bit, but got {exponent}");
        ensure!(mantissa >= 0, "needs at least 0 mantissa bits, but got {mantissa}");
        one(typing::requantized(self.operand.ty.clone(), self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let operand = self.operand.data()?;
        let dtype = operand.dtype();
        let Some(format) = dtype.float_format() else { bail!("takes floats, but got {dtype}") };
        let reduce = |[mut x]: [f64; 1]| {
            // A format with no mantissa has no NaN.
            if x.is_nan() && self.mantissa_bits == 0 {
                return f64::INFINITY;
            }
            if self.mantissa_bits < format.mantissa_bits as i32 && x.is_finite() {
                let exponent = libm::ilogb(x).max(1 - format.bias);
                let shift = self.mantissa_bits - exponent;
                let units = libm::scalbn(x, shift);
                // With no mantissa, the bit that must end up even is the exponent's last.
                let is_odd_tie = self.mantissa_bits == 0
                    && units.abs() == 1.5
                    && (exponent + format.bias) % 2 == 0;
                x = libm::scalbn(
                    if is_odd_tie { units.trunc() } else { units.round_ties_even() },
                    -shift,
                );
            }
            if self.exponent_bits < format.exponent_bits as i32 && x.is_finite() {
                let bias = (1 << (self.exponent_bits - 1)) - 1;
                match libm::ilogb(x) {
                    exponent if exponent > bias => x *= f64::INFINITY,
                    exponent if exponent <= -bias => x *= 0.0,
                    _ => {}
                }
            }
            x
        };
        single(elements::map(&[operand], dtype, &reduce)?)
    }
}

op! {
    /// Complex numbers from their real and imaginary parts.
    Pure "stablehlo.complex" Complex(lhs: T, rhs: T) -> result
}

impl Rules for Complex {
    const STYLE: Style = Style::Elementwise;

    fn infer(&self) -> Result<Types> {
        let ty = typing::same_shape([&self.lhs, &self.rhs])?;
        one(match ty.dtype() {
            Some(DType::F32) => ty.with_element(DType::C64),
            Some(DType::F64) => ty.with_element(DType::C128),
            _ => bail!("takes f32 or f64, but got {}", ty.element()),
        })
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (parts, dtype) = ([self.lhs.data()?, self.rhs.data()?], self.declared.data()?.0);
        single(elements::map(&parts, dtype, &|[re, im]: [Complex64; 2]| {
            Complex64::new(re.re, im.re)
        })?)
    }

    fn scalar_fn(&self) -> Option<ScalarFn> {
        Some(Box::new(|x| Scalar::Complex(Complex64::new(x[0].to_f64(), x[1].to_f64()))))
    }
}

elementwise! {
    /// The real part.
    "stablehlo.real" Real(operand): Float | Complex {
        float: |[x]| x,
        complex: |[z], _| z,
        result: DType::real,
        simplify: |[x], b| match x.ty.dtype()?.is_complex() {
            true => Some(b.producer::<Complex>(x.value)?.lhs.value),
            false => Some(x.value),
        },
    }

    /// The imaginary part.
    "stablehlo.imag" Imag(operand): Float | Complex {
        float: |_| 0.0,
        complex: |[z], _| z.im.into(),
        result: DType::real,
        simplify: |[x], b| Some(b.producer::<Complex>(x.value)?.rhs.value),
    }
}

op! {
    /// Quantizes floats, or changes the quantization of quantized numbers.
    Pure "stablehlo.uniform_quantize" UniformQuantize(operand: Float) -> result
}

impl Rules for UniformQuantize {
    fn infer(&self) -> Result<Types> {
        let (real, result) = (typing::numbers(&self.operand.ty)?, self.declared.one()?);
        let is_quantized = result.quantized().is_some_and(|quantized| quantized.expressed == real);
        ensure!(is_quantized, "needs a result that quantizes {}, but got {result}", real.name());
        one(self.operand.ty.with_element(result.element().clone()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(self.operand.data()?)
    }
}

op! {
    /// The floats that quantized numbers stand for.
    Pure "stablehlo.uniform_dequantize" UniformDequantize(operand: Float) -> result
}

impl Rules for UniformDequantize {
    fn infer(&self) -> Result<Types> {
        let ty = &self.operand.ty;
        ensure!(ty.quantized().is_some(), "needs a quantized operand, but got {ty}");
        one(quantization::expressed(ty))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(self.operand.data()?)
    }
}

gradients! { |op, g|
    Convert | Real(x) => g.convert_like(x);
    Imag(x) => if x.dtype().is_complex() { g.full_like(0).complex(g) } else { x.full_like(0) };
    Complex() => (g.real(), g.imag());
    ReducePrecision() => op.b.expr(op.b.build_one(op.parts(&[g])?)?);
}
