//! WAV files, spectrograms and cepstra.

use std::sync::{Arc, Mutex, PoisonError};

use tenfold_ir::Error;
use tenfold_media::spectrum::{Cepstrum, Spectrograph};
use tenfold_media::wav;

use super::pixels::{fill_parts, shaped, sizes_of, zeroed};
use super::prelude::*;

family![DecodeWav, EncodeWav, AudioSpectrogram, Mfcc];

host_op! {
    /// The samples of a 16-bit WAV file, between -1 and 1, with a column for each channel. A
    /// desired number other than -1 cuts the result, or pads it with silence or the last channel.
    Pure "tf.DecodeWav" DecodeWav(contents: Text)
        { desired_channels: i64 = -1, desired_samples: i64 = -1 } -> audio, sample_rate
}

impl DecodeWav {
    fn desired(&self) -> Result<[Option<usize>; 2]> {
        let size = |name, value| {
            Some(value).filter(|&value| value != -1).map(|value| to_size(name, value)).transpose()
        };
        Ok([
            size("desired_samples", self.desired_samples)?,
            size("desired_channels", self.desired_channels)?,
        ])
    }
}

impl HostRules for DecodeWav {
    fn verify(&self) -> Result<()> {
        self.contents.expect_rank("contents", 0)
    }

    fn infer(&self) -> Result<[Type; 2]> {
        Ok([
            Type::tensor(shaped(self.desired()?.map(Dim::from)), DType::F32),
            Type::ranked(&[], DType::I32),
        ])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        let sound = wav::Sound::read(&self.contents.strings()?[0]).map_err(Error::new)?;
        let [frames, channels] = self.desired()?;
        let shape = [frames.unwrap_or(sound.frames()), channels.unwrap_or(sound.channels)];
        let samples = sound.floats(shape[0], shape[1]).map_err(Error::new)?;
        Ok([Tensor::from_vec(&shape, samples)?, Tensor::scalar(sound.rate as i32)])
    }
}

host_op! {
    /// A 16-bit WAV file of samples between -1 and 1, with a column for each channel.
    Pure "tf.EncodeWav" EncodeWav(audio: Float, sample_rate: Index) -> contents
}

impl HostRules for EncodeWav {
    fn verify(&self) -> Result<()> {
        self.audio.expect_rank("audio", 2)?;
        self.sample_rate.expect_rank("sample_rate", 0)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let [_, channels] = sizes_of(&self.audio)?;
        let file = wav::encode(self.audio.slice()?, channels, hertz(&self.sample_rate)?);
        Ok(Tensor::from_strings(&[], vec![file.map_err(Error::new)?])?)
    }
}

fn hertz(sample_rate: &Operand) -> Result<u32> {
    let rate = sample_rate.i64s()?[0];
    let positive = u32::try_from(rate).ok().filter(|&rate| rate > 0);
    positive.ok_or_else(|| error!("needs a positive 'sample_rate', but got {rate}"))
}

host_op! {
    /// For each channel, the magnitudes of the Fourier transform of each Hann window.
    Pure "tf.AudioSpectrogram" AudioSpectrogram(input: Float)
        { window_size: usize, stride: usize, magnitude_squared: bool = false } -> spectrogram
}

impl HostRules for AudioSpectrogram {
    fn verify(&self) -> Result<()> {
        let (size, stride) = (self.window_size, self.stride);
        ensure!((2..1 << 31).contains(&size), "needs a 'window_size' of 2 or more, but got {size}");
        ensure!(stride > 0, "needs a positive 'stride'");
        self.input.expect_rank("input", 2)
    }

    fn infer(&self) -> Result<Type> {
        let windows = |samples: usize| {
            samples.checked_sub(self.window_size).map_or(0, |rest| rest / self.stride + 1)
        };
        let bins = self.window_size.next_power_of_two() / 2 + 1;
        self.input.with_dims([self.input.dim(1), self.input.dim(0).map(windows), bins.into()])
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let sizes = self.infer()?.static_dims()?;
        let (samples, mut spectra) = (self.input.slice::<f32>()?, zeroed::<f32>(&sizes)?);
        if !spectra.is_empty() {
            let spectrograph =
                host.memo(|| Spectrograph::new(self.window_size).map_err(Error::new))?;
            fill_parts(host, &mut spectra, (sizes[0], 10), |channel, spectra| {
                let own: Vec<f32> = samples[channel..].iter().copied().step_by(sizes[0]).collect();
                spectrograph.write(&own, self.stride, spectra);
            });
        }
        if !self.magnitude_squared {
            spectra.iter_mut().for_each(|power| *power = power.sqrt());
        }
        Ok(Tensor::from_vec(&sizes, spectra)?)
    }
}

host_op! {
    /// The mel-frequency cepstral coefficients of a spectrogram of squared magnitudes.
    Pure "tf.Mfcc" Mfcc(spectrogram: Float, sample_rate: Index) {
        upper_frequency_limit: f32 = 4000.0,
        lower_frequency_limit: f32 = 20.0,
        filterbank_channel_count: usize = 40,
        dct_coefficient_count: usize = 13,
    } -> output
}

impl Mfcc {
    /// The filters for spectra of `bins` at `rate`. The node keeps the last that it made.
    fn cepstrum(&self, host: &Host, bins: usize, rate: u32) -> Result<Arc<Cepstrum>> {
        type Kept = Mutex<Option<((usize, u32), Arc<Cepstrum>)>>;
        let mut kept =
            host.memo(|| Ok(Kept::default()))?.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, cepstrum)) = kept.as_ref().filter(|(key, _)| *key == (bins, rate)) {
            return Ok(cepstrum.clone());
        }
        let limits = [self.lower_frequency_limit, self.upper_frequency_limit].map(f64::from);
        let made = Cepstrum::new(
            bins,
            rate.into(),
            limits,
            self.filterbank_channel_count,
            self.dct_coefficient_count,
        );
        Ok(kept.insert(((bins, rate), Arc::new(made.map_err(Error::new)?))).1.clone())
    }
}

impl HostRules for Mfcc {
    fn verify(&self) -> Result<()> {
        let (lower, upper) = (self.lower_frequency_limit, self.upper_frequency_limit);
        ensure!(
            0.0 <= lower && lower < upper,
            "needs rising frequency limits from 0 up, but got {lower} and {upper}"
        );
        let (filters, count) = (self.filterbank_channel_count, self.dct_coefficient_count);
        ensure!(
            (1..=filters).contains(&count),
            "needs 1 to {filters} coefficients, but got {count}"
        );
        self.spectrogram.expect_rank("spectrogram", 3)?;
        let bins = self.spectrogram.dim(2).get().unwrap_or(2);
        ensure!(bins >= 2, "needs a spectrogram of 2 or more bins, but got {bins}");
        self.sample_rate.expect_rank("sample_rate", 0)
    }

    fn infer(&self) -> Result<Type> {
        let input = &self.spectrogram;
        input.with_dims([input.dim(0), input.dim(1), self.dct_coefficient_count.into()])
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let [channels, frames, bins] = sizes_of(&self.spectrogram)?;
        let (spectra, sizes) =
            (self.spectrogram.slice::<f32>()?, [channels, frames, self.dct_coefficient_count]);
        let (rate, mut output) = (hertz(&self.sample_rate)?, zeroed(&sizes)?);
        if !output.is_empty() {
            let cepstrum = self.cepstrum(host, bins, rate)?;
            fill_parts(host, &mut output, (channels * frames, 100), |frame, coefficients| {
                cepstrum.write(&spectra[frame * bins..], coefficients);
            });
        }
        Ok(Tensor::from_vec(&sizes, output)?)
    }
}
