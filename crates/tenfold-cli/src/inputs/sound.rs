//! Inputs as WAV files, laid out as the signature says.

use hound::{SampleFormat, WavReader};
use tenfold_ir::{DType, Result, Tensor, ensure, error};
use tenfold_tensor::limits::check_allocation;

use super::Target;

pub(super) fn is_wav(bytes: &[u8]) -> bool {
    bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WAVE")
}

#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Batch,
    Time,
    Channel,
}

/// Samples from -1 to 1, or over the whole range of an `int16` input.
pub(super) fn read(bytes: &[u8], target: &Target) -> Result<Tensor> {
    let Target { name, dtype, shape } = *target;
    ensure!(
        dtype.is_float() || dtype == DType::I16,
        "found a sound, but the input '{name}' is {dtype}, and not a float type or int16"
    );
    let (format, samples) =
        decode(bytes).map_err(|cause| error!("cannot decode the WAV: {cause}"))?;
    let (stored, axes) = (usize::from(format.channels), axes(target));
    let axes = axes.ok_or_else(|| {
        error!(
            "found a sound, but the input '{name}' has the shape {shape}, which is not that of one"
        )
    })?;
    let stated = |axis| shape.dim(axes.iter().position(|&own| own == axis)?).get();
    let found = samples.len() / stored;
    let frames = stated(Axis::Time).unwrap_or(found);
    let channels =
        stated(Axis::Channel).unwrap_or(if axes.contains(&Axis::Channel) { stored } else { 1 });
    ensure!(
        channels == stored || channels == 1 || stored == 1,
        "found a sound of {stored} channels, but the input '{name}' takes {channels}"
    );
    target.note(format_args!("taking the sound at its own rate, {} Hz", format.sample_rate));
    if channels < stored {
        target.note(format_args!("mixing {stored} channels into one"));
    }
    if frames != found {
        let change = if frames < found { "cutting" } else { "padding" };
        target.note(format_args!("{change} the sound to {frames} samples"));
    }
    let mut all = Vec::with_capacity(check_allocation(frames, channels * size_of::<f32>())? / 4);
    for frame in samples.chunks_exact(stored).take(frames) {
        match channels == stored {
            true => all.extend(frame),
            false => {
                all.extend(std::iter::repeat_n(frame.iter().sum::<f32>() / stored as f32, channels))
            }
        }
    }
    all.resize(frames * channels, 0.0);
    if dtype == DType::I16 {
        all.iter_mut().for_each(|sample| *sample = (*sample * 32768.0).round());
    }
    let size = |axis: &Axis| match axis {
        Axis::Batch => 1,
        Axis::Time => frames,
        Axis::Channel => channels,
    };
    Ok(Tensor::from_vec(&Vec::from_iter(axes.iter().map(size)), all)?.cast(dtype)?)
}

fn decode(bytes: &[u8]) -> hound::Result<(hound::WavSpec, Vec<f32>)> {
    let mut reader = WavReader::new(bytes)?;
    let format = reader.spec();
    let full_scale = 2_f32.powi(i32::from(format.bits_per_sample) - 1);
    let samples: hound::Result<_> = match format.sample_format {
        SampleFormat::Float => reader.samples().collect(),
        SampleFormat::Int => reader
            .samples()
            .map(|sample| sample.map(|level: i32| level as f32 / full_scale))
            .collect(),
    };
    Ok((format, samples?))
}

fn axes(target: &Target) -> Option<&'static [Axis]> {
    use Axis::{Batch, Channel, Time};
    let is_few = |axis| matches!(target.shape.dim(axis).get(), Some(1 | 2));
    let axes: &[Axis] = match target.shape.rank().unwrap_or(1) {
        1 => &[Time],
        2 if is_few(1) => &[Time, Channel],
        2 => &[Batch, Time],
        3 => &[Batch, Time, Channel],
        _ => return None,
    };
    Some(axes).filter(|axes| axes[0] != Batch || target.shape.dim(0).is_compatible(1))
}
