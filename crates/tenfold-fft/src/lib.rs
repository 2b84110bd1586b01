//! Fourier transforms in the precision of their data, through `rustfft` and `realfft`.
//!
//! Both are generic, and slow to compile. Here they are instantiated once, behind a trait object.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

/// A planned transform of signals of one shape.
pub trait Transform: Send + Sync {
    /// Transforms whole signals, which lie densely in aligned bytes. Panics on other lengths.
    fn run(&self, input: &[u8], output: &mut [u8]);
}

#[derive(Clone, Copy)]
pub struct Kind {
    pub is_inverse: bool,
    /// The signal is real, and the spectrum keeps the first half of its last axis.
    pub is_real: bool,
    /// `f64` rather than `f32`.
    pub is_double: bool,
}

/// Plans for signals whose axes have these `lengths`: at least one, and none of them 0.
pub fn plan(kind: Kind, lengths: &[usize]) -> Box<dyn Transform> {
    match kind.is_double {
        true => Box::new(Plan::<f64>::new(kind, lengths)),
        false => Box::new(Plan::<f32>::new(kind, lengths)),
    }
}

enum LastAxis<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

struct Plan<T> {
    last: LastAxis<T>,
    /// For the axes before the last, in their order.
    others: Vec<Arc<dyn Fft<T>>>,
    scale: Option<T>,
}

fn zeros<T: Pod>(count: usize) -> Vec<T> {
    vec![T::zeroed(); count]
}

impl<T: FftNum + Pod> Plan<T> {
    fn new(kind: Kind, lengths: &[usize]) -> Plan<T> {
        let (&last, others) = lengths.split_last().expect("a signal has an axis");
        let direction = if kind.is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let mut planner = FftPlanner::new();
        let last = match (kind.is_real, kind.is_inverse) {
            (false, _) => LastAxis::Complex(planner.plan_fft(last, direction)),
            (true, false) => LastAxis::FromReal(RealFftPlanner::new().plan_fft_forward(last)),
            (true, true) => LastAxis::ToReal(RealFftPlanner::new().plan_fft_inverse(last)),
        };
        let others = others.iter().map(|&length| planner.plan_fft(length, direction)).collect();
        let scale =
            T::from_f64(1.0 / lengths.iter().product::<usize>() as f64).filter(|_| kind.is_inverse);
        Plan { last, others, scale }
    }

    /// Transforms the axes before the last, which has `stride` elements.
    fn other_axes(&self, data: &mut [Complex<T>], mut stride: usize) {
        for fft in self.others.iter().rev() {
            let (length, mut lines) = (fft.len(), zeros::<Complex<T>>(fft.len() * stride));
            let mut scratch = zeros(fft.get_inplace_scratch_len());
            for block in data.chunks_exact_mut(length * stride) {
                transpose(block, &mut lines, stride);
                fft.process_with_scratch(&mut lines, &mut scratch);
                transpose(&lines, block, length);
            }
            stride *= length;
        }
    }
}

fn transpose<T: Copy>(from: &[T], to: &mut [T], columns: usize) {
    for (column, line) in to.chunks_exact_mut(from.len() / columns).enumerate() {
        line.iter_mut()
            .zip(from[column..].iter().step_by(columns))
            .for_each(|(to, from)| *to = *from);
    }
}

impl<T: FftNum + Pod> Transform for Plan<T> {
    fn run(&self, input: &[u8], output: &mut [u8]) {
        const FITS: &str = "the lines have the planned lengths";
        match &self.last {
            LastAxis::Complex(fft) => {
                output.copy_from_slice(input);
                fft.process(cast_slice_mut(output));
                self.other_axes(cast_slice_mut(output), fft.len());
            }
            LastAxis::FromReal(fft) => {
                let (mut line, mut scratch) = (fft.make_input_vec(), fft.make_scratch_vec());
                let spectra = cast_slice_mut(output).chunks_exact_mut(fft.complex_len());
                for (signal, spectrum) in cast_slice(input).chunks_exact(fft.len()).zip(spectra) {
                    line.copy_from_slice(signal);
                    fft.process_with_scratch(&mut line, spectrum, &mut scratch).expect(FITS);
                }
                self.other_axes(cast_slice_mut(output), fft.complex_len());
            }
            LastAxis::ToReal(fft) => {
                let (mut spectra, mut scratch) =
                    (cast_slice(input).to_vec(), fft.make_scratch_vec());
                self.other_axes(&mut spectra, fft.complex_len());
                let signals = cast_slice_mut(output).chunks_exact_mut(fft.len());
                for (spectrum, signal) in spectra.chunks_exact_mut(fft.complex_len()).zip(signals) {
                    // A real signal has no imaginary part at these frequencies.
                    spectrum[0].im = T::zero();
                    if fft.len().is_multiple_of(2) {
                        spectrum[fft.len() / 2].im = T::zero();
                    }
                    fft.process_with_scratch(spectrum, signal, &mut scratch).expect(FITS);
                }
            }
        }
        if let Some(scale) = self.scale {
            cast_slice_mut::<_, T>(output).iter_mut().for_each(|part| *part = *part * scale);
        }
    }
}
