//! Spectrograms and mel-frequency cepstral coefficients, computed in `f64`.

use std::f64::consts::{PI, TAU};

use rustfft::algorithm::Radix4;
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection};

use crate::{Result, affordable};

/// Takes the spectra of windows of one size, padded to a power of two.
pub struct Spectrograph {
    /// A periodic Hann window.
    window: Vec<f64>,
    /// Half as long as the padded window: neighbouring samples go in as one complex number.
    fft: Radix4<f64>,
    twiddles: Vec<Complex64>,
}

impl Spectrograph {
    /// `size` is at least 2.
    pub fn new(size: usize) -> Result<Spectrograph> {
        affordable::<Complex64>(&[size, 4])?;
        let half = size.next_power_of_two() / 2;
        Ok(Spectrograph {
            window: (0..size).map(|at| 0.5 - 0.5 * (TAU * at as f64 / size as f64).cos()).collect(),
            fft: Radix4::new(half, FftDirection::Forward),
            twiddles: (0..=half)
                .map(|bin| Complex64::cis(-PI * bin as f64 / half as f64))
                .collect(),
        })
    }

    /// Fills `spectra` with the squared magnitudes of windows that start `stride` apart.
    pub fn write(&self, samples: &[f32], stride: usize, spectra: &mut [f32]) {
        let half = self.twiddles.len() - 1;
        let mut packed = vec![Complex64::ZERO; half];
        let mut scratch = vec![Complex64::ZERO; self.fft.get_inplace_scratch_len()];
        for (frame, spectrum) in spectra.chunks_exact_mut(half + 1).enumerate() {
            packed.fill(Complex64::ZERO);
            let windowed = samples[frame * stride..].iter().zip(&self.window);
            for (to, (&sample, weight)) in
                bytemuck::cast_slice_mut::<_, f64>(&mut packed).iter_mut().zip(windowed)
            {
                *to = f64::from(sample) * weight;
            }
            self.fft.process_with_scratch(&mut packed, &mut scratch);
            for (bin, (power, twiddle)) in spectrum.iter_mut().zip(&self.twiddles).enumerate() {
                let (this, mirror) =
                    (packed[bin & (half - 1)], packed[(half - bin) & (half - 1)].conj());
                let odd = (this - mirror) * twiddle;
                *power =
                    (0.25 * (this + mirror + Complex64::new(odd.im, -odd.re)).norm_sqr()) as f32;
            }
        }
    }
}

/// Turns power spectra into cepstral coefficients.
pub struct Cepstrum {
    /// For each bin in use: its index, the filter whose peak is next above it, and the share that
    /// goes to the filter before that one.
    bins: Vec<(usize, usize, f64)>,
    filters: usize,
    /// A row of the cosine transform for each coefficient.
    cosines: Vec<f64>,
}

impl Cepstrum {
    /// For spectra of `size` bins up to half of `rate`, and triangular filters between `limits`.
    pub fn new(
        size: usize,
        rate: f64,
        limits: [f64; 2],
        filters: usize,
        coefficients: usize,
    ) -> Result<Cepstrum> {
        let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
        let count = affordable::<f64>(&[coefficients, filters])?;
        let spacing = (mel(limits[1]) - mel(limits[0])) / (filters + 1) as f64;
        let width = 0.5 * rate / (size - 1) as f64;
        let (first, last) = ((1.5 + limits[0] / width) as usize, (limits[1] / width) as usize);
        ensure!(
            last < size,
            "needs an upper frequency limit of at most {}, but got {}",
            rate / 2.0,
            limits[1]
        );
        let bin = |bin: usize| {
            let position = (mel(bin as f64 * width) - mel(limits[0])) / spacing;
            let above = (position.ceil() as usize).clamp(1, filters + 1) - 1;
            (bin, above, (above + 1) as f64 - position)
        };
        let cosine = |at: usize| {
            let angle = (at / filters) as f64 * PI / filters as f64 * ((at % filters) as f64 + 0.5);
            (2.0 / filters as f64).sqrt() * angle.cos()
        };
        let (bins, cosines) = ((first..=last).map(bin).collect(), (0..count).map(cosine).collect());
        Ok(Cepstrum { bins, filters, cosines })
    }

    pub fn write(&self, spectrum: &[f32], coefficients: &mut [f32]) {
        const FLOOR: f64 = 1e-12;
        // The two ends collect what falls outside the filters.
        let mut energies = vec![0.0; self.filters + 2];
        for &(bin, above, share) in &self.bins {
            let magnitude = f64::from(spectrum[bin]).sqrt();
            energies[above] += magnitude * share;
            energies[above + 1] += magnitude - magnitude * share;
        }
        let energies = &mut energies[1..=self.filters];
        energies
            .iter_mut()
            .for_each(|energy| *energy = (if *energy < FLOOR { FLOOR } else { *energy }).ln());
        for (to, row) in coefficients.iter_mut().zip(self.cosines.chunks_exact(self.filters)) {
            *to = row.iter().zip(&*energies).map(|(cosine, energy)| cosine * energy).sum::<f64>()
                as f32;
        }
    }
}
