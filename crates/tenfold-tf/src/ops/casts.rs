//! Changing the element type, and taking complex numbers apart.

use super::prelude::*;

family![Cast, Bitcast, Complex, Real, Imag, Angle, ComplexAbs];

op! {
    /// Converts each element. With `Truncate`, a float that loses digits rounds towards zero.
    Pure "tf.Cast" Cast(x: Tensor)
        { target "DstT": Type => derived::element, truncate "Truncate": bool = false } -> y
}

impl Rules for Cast {
    fn infer(&self) -> Result<Type> {
        Ok(self.x.ty.with_element(self.target.clone()))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, from) = (b.expr(&self.x), self.x.dtype()?);
        let is_numeric = |to: &DType| *to == from || ![from, *to].contains(&DType::String);
        let Some(to) = self.target.dtype().filter(is_numeric) else {
            bail!("cannot convert {from} to {}", self.target)
        };
        let part = |x: Expr<'b>| {
            if self.truncate { drop_digits(x, to.real()) } else { x }.convert(to.real())
        };
        Ok(match (from.is_complex(), to.is_complex()) {
            _ if from == to => x,
            (true, true) => part(x.real()).complex(part(x.imag())),
            (true, false) => part(x.real()),
            (false, true) => part(x).complex(0),
            (false, false) => part(x),
        })
    }

    fn simplify(&self, _: &Builder) -> Option<Values> {
        (*self.x.ty.element() == self.target).then(|| [self.x.value][..].into())
    }
}

/// Clears the last digits of a float, which the narrower type `to` has no room for.
fn drop_digits(x: Expr, to: DType) -> Expr {
    let digits = |dtype: DType| Some(dtype.float_format()?.mantissa_bits);
    let bits = match x.dtype() {
        DType::F32 => DType::I32,
        DType::F64 => DType::I64,
        _ => return x,
    };
    match digits(x.dtype()).zip(digits(to)).and_then(|(from, to)| from.checked_sub(to)) {
        Some(dropped @ 1..) => {
            x.is_nan().select(x, (x.bitcast(bits) & (-1_i64 << dropped)).bitcast(x.dtype()))
        }
        _ => x,
    }
}

op! {
    /// The same bytes as another type. A narrower type adds a last axis; a wider one removes it.
    Pure "tf.Bitcast" Bitcast(input: Number) { target "type": DType => derived::element } -> output
}

impl Rules for Bitcast {
    fn infer(&self) -> Result<Type> {
        let (from, to) = (self.input.dtype()?, self.target);
        ensure!(from.bits() >= 8 && to.bits() >= 8, "cannot read {from} as {to}");
        let Some(mut dims) = self.input.dims().map(<[Dim]>::to_vec) else {
            return Ok(Type::unranked(to));
        };
        if from.width() > to.width() {
            dims.push((from.width() / to.width()).into());
        } else if from.width() < to.width() {
            let parts = to.width() / from.width();
            let fits = dims.pop().is_some_and(|last| last.is_compatible(parts));
            ensure!(fits, "needs a last axis of size {parts} to read {from} as {to}");
        }
        Ok(Type::tensor(dims.into_iter().collect(), to))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        // StableHLO reads no complex number as a real one, so each goes as its two parts.
        let (x, to, sizes) = (b.expr(&self.input), self.target.real(), self.declared.sizes()?);
        let x = if x.dtype().is_complex() { b.stack(&[x.real(), x.imag()], -1) } else { x };
        let group = to.width() / x.dtype().width();
        let x = if group > 1 { x.reshape([x.element_count() / group, group]) } else { x };
        if !self.target.is_complex() {
            return Ok(x.bitcast(to).reshape(sizes));
        }
        let parts = x.bitcast(to).reshape(sizes.iter().chain(&[2]));
        Ok(parts.slice_axis(-1, 0..1).complex(parts.slice_axis(-1, 1..2)).reshape(sizes))
    }
}

op! {
    /// The complex numbers with these parts, which broadcast.
    Pure "tf.Complex" Complex(real: (T & Float), imag: T)
        { target "Tout": DType => |op| derived::element_or(op, DType::C64) } -> out
}

impl Rules for Complex {
    fn verify(&self) -> Result<()> {
        expect_parts(self.target, self.real.dtype()?)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(self.real.shape().broadcast(self.imag.shape())?, self.target))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.real).complex(b.expr(&self.imag)))
    }
}

macro_rules! complex_to_real {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($z:ident) -> $result:ident = $formula:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view($z: Complex)
                { target "Tout": DType => |op| derived::element_or(op, DType::F32) } -> $result
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                expect_parts(self.$z.dtype()?, self.target)
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.$z.ty.with_element(self.target))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let formula: fn(Expr<'b>) -> Expr<'b> = $formula;
                Ok(formula(b.expr(&self.$z)))
            }
        }
    )*};
}

complex_to_real! {
    /// The real part.
    "tf.Real" Real(input) -> output = |z| z.real();
    /// The imaginary part.
    "tf.Imag" Imag(input) -> output = |z| z.imag();
    /// The angle to the positive real axis.
    "tf.Angle" Angle(input) -> output = |z| z.imag().atan2(z.real());
    /// The magnitude.
    "tf.ComplexAbs" ComplexAbs(x) -> y = |z| z.abs();
}

fn expect_parts(whole: DType, part: DType) -> Result<()> {
    ensure!(whole.is_complex() && whole.real() == part, "cannot split {whole} into two {part}");
    Ok(())
}

gradients! { |op, g|
    Cast(x) => g.cast_like(x);
    Complex() => op.summed([g.part("Real"), g.part("Imag")]);
    Real(z) => g.cast_like(z);
    Imag(z) => turned(g.cast_like(z));
    Angle(z) => turned(g.cast_like(z)) / z.conj();
    ComplexAbs(z) -> y => g.div_no_nan(y).cast_like(z) * z;
}

/// `z` times the imaginary unit.
fn turned(z: Term) -> Term {
    z * z.scalar_like(tenfold_tensor::Complex64::I)
}
