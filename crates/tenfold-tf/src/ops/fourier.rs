//! Fourier transforms of the last one, two or three axes.

use tenfold_hlo::attributes::FftType;
use tenfold_hlo::ops::Fft;

use super::prelude::*;

family![FFT, FFT2D, FFT3D, IFFT, IFFT2D, IFFT3D, RFFT, RFFT2D, RFFT3D, IRFFT, IRFFT2D, IRFFT3D];

fn transform<'b>(x: Expr<'b>, kind: FftType, lengths: &[usize]) -> Expr<'b> {
    x.op::<Fft>(&[], |op| op.attribute("fft_type", kind).attribute("fft_length", lengths.to_vec()))
}

macro_rules! complex_transforms {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident = $kind:ident $axes:literal;)*) => {$(
        op! { $(#[doc = $doc])* Pure $name $view(input: Complex) -> output }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                self.input.expect_rank_at_least("input", $axes)?;
                Ok(self.input.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let x = b.expr(&self.input);
                Ok(transform(x, FftType::$kind, &x.dims()[x.rank() - $axes..]))
            }
        }
    )*};
}

complex_transforms! {
    /// The Fourier transform of the last axis.
    "tf.FFT" FFT = Fft 1;
    /// The Fourier transform of the last two axes.
    "tf.FFT2D" FFT2D = Fft 2;
    /// The Fourier transform of the last three axes.
    "tf.FFT3D" FFT3D = Fft 3;
    /// The inverse of `tf.FFT`.
    "tf.IFFT" IFFT = Ifft 1;
    /// The inverse of `tf.FFT2D`.
    "tf.IFFT2D" IFFT2D = Ifft 2;
    /// The inverse of `tf.FFT3D`.
    "tf.IFFT3D" IFFT3D = Ifft 3;
}

/// A transform between real signals and the halves of their spectra.
struct RealTransform<'a> {
    input: &'a Operand,
    lengths: &'a Operand,
    axes: usize,
    kind: FftType,
}

impl RealTransform<'_> {
    /// The sizes of the transformed axes: those that are read, and those of the result.
    fn sizes(&self) -> Result<[Vec<Dim>; 2]> {
        self.lengths.expect_shape("fft_length", &[self.axes][..].into())?;
        let signal = self.lengths.to_shape("fft_length")?;
        let signal: Vec<Dim> = (0..self.axes).map(|axis| signal.dim(axis)).collect();
        let mut spectrum = signal.clone();
        spectrum[self.axes - 1] = signal[self.axes - 1].map(|length| length.min(length / 2 + 1));
        Ok(if self.kind == FftType::Rfft { [signal, spectrum] } else { [spectrum, signal] })
    }

    fn infer(&self, dtype: DType) -> Result<Type> {
        let found = self.input.dtype()?;
        let (real, complex) =
            if self.kind == FftType::Rfft { (found, dtype) } else { (dtype, found) };
        ensure!(
            complex.is_complex() && complex.real() == real,
            "cannot transform {found} to {dtype}"
        );
        self.input.expect_rank_at_least("input", self.axes)?;
        let [read, mut result] = self.sizes()?;
        let Some(dims) = self.input.dims() else { return Ok(Type::unranked(dtype)) };
        let (outer, given) = dims.split_at(dims.len() - self.axes);
        for ((given, read), result) in given.iter().zip(read).zip(&mut result) {
            match given.get() {
                Some(0) => *result = *given,
                Some(size) if read.get() > Some(size) => {
                    bail!("needs an axis of size {read} or more, but got {size}")
                }
                _ => {}
            }
        }
        Ok(Type::tensor([outer, &result].concat()[..].into(), dtype))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let lengths: Vec<usize> =
            self.lengths.fixed_ints("fft_length")?.iter().map(|&n| n as usize).collect();
        let (x, [read, _]) = (b.expr(self.input), self.sizes()?);
        let cropped = (x.rank() - self.axes..)
            .zip(read)
            .fold(x, |x, (axis, size)| x.slice_axis(axis, 0..size.get().unwrap_or(0)));
        Ok(transform(cropped, self.kind, &lengths))
    }
}

macro_rules! real_transforms {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($constraint:ident) $attribute:literal $default:ident
        = $kind:ident $axes:literal;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(input: $constraint, fft_length: Index)
                { dtype $attribute: DType => |op| derived::element_or(op, DType::$default) } -> output
        }

        impl $view {
            fn transform(&self) -> RealTransform<'_> {
                RealTransform { input: &self.input, lengths: &self.fft_length, axes: $axes, kind: FftType::$kind }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                self.transform().infer(self.dtype)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                self.transform().lower(b)
            }
        }
    )*};
}

real_transforms! {
    /// The first half of the spectrum of the first `fft_length` elements along the last axis.
    "tf.RFFT" RFFT(Float) "Tcomplex" C64 = Rfft 1;
    /// Like `tf.RFFT`, for the last two axes. Only the last is halved.
    "tf.RFFT2D" RFFT2D(Float) "Tcomplex" C64 = Rfft 2;
    /// Like `tf.RFFT`, for the last three axes. Only the last is halved.
    "tf.RFFT3D" RFFT3D(Float) "Tcomplex" C64 = Rfft 3;
    /// The inverse of `tf.RFFT`.
    "tf.IRFFT" IRFFT(Complex) "Treal" F32 = Irfft 1;
    /// The inverse of `tf.RFFT2D`.
    "tf.IRFFT2D" IRFFT2D(Complex) "Treal" F32 = Irfft 2;
    /// The inverse of `tf.RFFT3D`.
    "tf.IRFFT3D" IRFFT3D(Complex) "Treal" F32 = Irfft 3;
}

gradients! { |op, g|
    FFT | FFT2D | FFT3D(x) => g.call(&format!("I{}", op.name), &[]) * last_sizes(op, x).product().cast_like(g);
    IFFT | IFFT2D | IFFT3D(x) => g.call(&op.name[1..], &[]) / last_sizes(op, x).product().cast_like(g);
    RFFT | RFFT2D | RFFT3D(x, lengths) => {
        let batch = g.shape().between(op.int(0), g.axis_count() - lengths.size());
        let signal = fitted(g, batch.concat(lengths)).call(&op.name.replace('R', "I"), &[]);
        fitted(signal.part("Real") * lengths.product().cast_like(x), x.shape())
    };
    IRFFT | IRFFT2D | IRFFT3D(x, lengths) => {
        // Each frequency stands for its mirror image too, unless it is its own.
        let length = lengths.take(lengths.size() - 1);
        let doubled = (length / 2 + 1).range() * 2;
        let counts = 2 - doubled.is_zero().or(doubled.eq(length)).cast(DType::I32);
        let spectrum = g.named(&op.name[1..], &[lengths], |new| new.attribute("Tcomplex", x.ty().dtype()));
        fitted(spectrum * (counts.cast_like(g) / lengths.product().cast_like(g)).cast_like(x), x.shape())
    };
}

/// The sizes of the axes that `op` transforms.
fn last_sizes<'b>(op: &Backward<'b>, x: Term<'b>) -> Term<'b> {
    let count =
        ["2D", "3D"].iter().position(|&end| op.name.ends_with(end)).map_or(1, |at| at as i32 + 2);
    x.shape().between(x.axis_count() - count, x.axis_count())
}

/// `x`, with each axis cut or extended with zeros to `sizes`.
fn fitted<'b>(x: Term<'b>, sizes: Term<'b>) -> Term<'b> {
    let (kept, none) = (x.shape().minimum(sizes), sizes.zeros());
    let paddings = none.named("Pack", &[sizes - kept], |new| new.attribute("axis", 1_i64));
    x.slice(none, kept).call("Pad", &[paddings])
}
