//! Fourier transforms, computed in double precision.

use rustfft::{FftDirection, FftPlannerScalar};
use tenfold_ir::{DType, Dim, Result, Tensor, Type, Types, bail, ensure, family};
use tenfold_tensor::{Complex64, row_major_strides};

use crate::Build;
use crate::attributes::FftType;
use crate::gradient::rule::gradients;
use crate::interpreter::movement::{self, Positions};
use crate::interpreter::{Data, Known, Run, elements, single};
use crate::rules::{NEVER_FOLD, Rules, one, op};
use crate::typing;

family![Fft];

op! {
    /// The Fourier transform, or its inverse, of signals of `fft_length` in the last axes. The
    /// spectrum of a real signal keeps only the first half of the last axis.
    Pure "stablehlo.fft" Fft(operand: Inexact)
        { fft_type: FftType, fft_length: Vec<usize> } -> result
}

impl Rules for Fft {
    fn infer(&self) -> Result<Types> {
        let (dims, lengths) = (typing::dims(&self.operand)?, &self.fft_length);
        let fits = (1..=dims.len().min(3)).contains(&lengths.len());
        ensure!(fits, "needs 1 to 3 lengths, and no more than its rank, but got {lengths:?}");
        let (batch, found) = dims.split_at(dims.len() - lengths.len());
        let signal: Vec<Dim> = lengths.iter().map(|&length| length.into()).collect();
        let mut half = signal.clone();
        half[lengths.len() - 1] =
            signal[lengths.len() - 1].map(|length| length.min(length / 2 + 1));
        let (expected, result, dtype) = match (self.fft_type, typing::numbers(&self.operand.ty)?) {
            (FftType::Fft | FftType::Ifft, dtype) if dtype.is_complex() => {
                (&signal, &signal, dtype)
            }
            (FftType::Irfft, dtype) if dtype.is_complex() => (&half, &signal, dtype.real()),
            (FftType::Rfft, DType::F32) => (&signal, &half, DType::C64),
            (FftType::Rfft, DType::F64) => (&signal, &half, DType::C128),
            (kind, dtype) => bail!("cannot compute the {} of {}", kind.name(), dtype.name()),
        };
        let fits =
            found.iter().zip(expected).all(|(found, &expected)| found.is_compatible(expected));
        ensure!(fits, "needs last axes of sizes {expected:?}, but got {found:?}");
        one(Type::tensor([batch, result].concat()[..].into(), dtype))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (mut values, (dtype, dims)) = (self.operand.data()?, self.declared.data()?);
        if values.is_empty() || dims.contains(&0) {
            return single(Tensor::full(dtype, &dims, 0)?);
        }
        let first = dims.len() - self.fft_length.len();
        for (axis, &length) in (first..).zip(&self.fft_length) {
            values = self.along(&values, axis, length)?;
        }
        let kept =
            movement::slice(&values, &dims, &vec![0; dims.len()], &movement::ones(dims.len()))?;
        single(elements::convert(&kept, dtype)?)
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

impl Fft {
    /// Transforms one axis. If it is shorter than `length`, it is half of a real signal's spectrum.
    fn along(&self, input: &Tensor, axis: usize, length: usize) -> Result<Tensor> {
        let (direction, scale) = match self.fft_type {
            FftType::Fft | FftType::Rfft => (FftDirection::Forward, 1.0),
            FftType::Ifft | FftType::Irfft => (FftDirection::Inverse, 1.0 / length as f64),
        };
        let (mut dims, given) = (input.shape().to_vec(), input.shape()[axis]);
        dims[axis] = length;
        let mut result = movement::Canvas::zeros(DType::C128, &dims)?;
        let (source, target) =
            (elements::widen::<Complex64>(input)?, result.elements::<Complex64>());
        let others = typing::other_axes(dims.len(), &[axis]);
        let firsts = |dims: &[usize]| {
            Positions::new(
                &typing::pick(dims, &others),
                &typing::pick(&row_major_strides(dims), &others),
                0,
            )
        };
        let (plan, stride) =
            (FftPlannerScalar::new().plan_fft(length, direction), row_major_strides(&dims)[axis]);
        for (from, to) in firsts(input.shape()).zip(firsts(&dims)) {
            let at = |k: usize| source[from + k * stride];
            let mut line: Vec<_> = (0..length)
                .map(|k| if k < given { at(k) } else { at(length - k).conj() })
                .collect();
            plan.process(&mut line);
            (0..length).for_each(|k| target[to + k * stride] = line[k] * scale);
        }
        result.finish()
    }
}

gradients! { |op, g|
    Fft(x) => {
        let Fft { fft_type, fft_length, .. } = op.view()?;
        let (count, length) = (fft_length.iter().product::<usize>(), fft_length[fft_length.len() - 1]);
        let transform = |kind: FftType, longer: usize| {
            let mut edges = vec![(0, 0); g.rank()];
            edges[g.rank() - 1].1 = longer as i64;
            g.pad(0, &edges).op::<Fft>(&[], |new| new.attribute("fft_type", kind).attribute("fft_length", fft_length.clone()))
        };
        match fft_type {
            FftType::Fft => transform(FftType::Ifft, 0) * count,
            FftType::Ifft => transform(FftType::Fft, 0) / count,
            FftType::Rfft => transform(FftType::Ifft, length - g.dim(-1)).real() * count,
            FftType::Irfft => {
                // Each frequency stands for its mirror image too, unless it is its own.
                let copies = (0..x.dim(-1)).map(|at| if at == 0 || 2 * at == length { 1 } else { 2 });
                transform(FftType::Rfft, 0) * op.b.vector(x.dtype(), copies) / count
            }
        }
    };
}
