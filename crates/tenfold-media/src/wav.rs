//! WAV files of 16-bit samples.

use crate::{Result, affordable};

const FULL_SCALE: f32 = 32768.0;

pub struct Sound<'a> {
    pub rate: u32,
    pub channels: usize,
    /// The samples of each moment are side by side.
    samples: &'a [[u8; 2]],
}

impl<'a> Sound<'a> {
    pub fn read(file: &'a [u8]) -> Result<Sound<'a>> {
        let is_wav = file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE");
        ensure!(is_wav, "needs a WAV file, which starts with RIFF and WAVE");
        let (mut rest, mut format, mut data) = (&file[12..], None, None);
        while let Some((header, after)) = rest.split_first_chunk::<8>() {
            let (name, size) = (&header[..4], number(&header[4..]) as usize);
            let (contents, found) = (after.get(..size), after.len());
            if let b"fmt " | b"data" = name {
                let kept = if name == b"data" { &mut data } else { &mut format };
                let name = name.escape_ascii();
                ensure!(kept.is_none(), "got a WAV file with two '{name}' chunks");
                ensure!(
                    found >= size,
                    "got a WAV file with {found} of the {size} bytes of '{name}'"
                );
                *kept = contents;
            }
            rest = after.get(size.next_multiple_of(2)..).unwrap_or_default();
        }
        let format = format.ok_or("got a WAV file with no 'fmt ' chunk")?;
        let data = data.ok_or("got a WAV file with no 'data' chunk")?;
        ensure!(format.len() >= 16, "got a WAV file whose format has only {} bytes", format.len());
        let [coding, channels, rate, byte_rate, frame_bytes, bits] =
            [0..2, 2..4, 4..8, 8..12, 12..14, 14..16].map(|field| number(&format[field]));
        ensure!(coding == 1, "needs a WAV file in PCM, format 1, but got format {coding}");
        ensure!(bits == 16, "needs a WAV file of 16-bit samples, but got {bits} bits");
        ensure!(
            channels > 0
                && frame_bytes == 2 * channels
                && Some(byte_rate) == rate.checked_mul(frame_bytes),
            "got a WAV file with {channels} channels at {rate} Hz, but {frame_bytes} bytes a frame \
             and {byte_rate} a second"
        );
        Ok(Sound { rate, channels: channels as usize, samples: data.as_chunks().0 })
    }

    pub fn frames(&self) -> usize {
        self.samples.len() / self.channels
    }

    /// Samples between -1 and 1. Missing frames are silent, and missing channels repeat the last.
    pub fn floats(&self, frames: usize, channels: usize) -> Result<Vec<f32>> {
        let count = affordable::<f32>(&[frames, channels])?;
        let float = |&sample: &[u8; 2]| f32::from(i16::from_le_bytes(sample)) / FULL_SCALE;
        let stored = &self.samples[..frames.min(self.frames()) * self.channels];
        let mut floats = Vec::with_capacity(count);
        if channels == self.channels {
            floats.extend(stored.iter().map(float));
        } else {
            for frame in stored.chunks_exact(self.channels) {
                floats.extend((0..channels).map(|at| float(&frame[at.min(self.channels - 1)])));
            }
        }
        floats.resize(count, 0.0);
        Ok(floats)
    }
}

fn number(little_endian: &[u8]) -> u32 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

/// Samples beyond -1 and 1 are clipped.
pub fn encode(samples: &[f32], channels: usize, rate: u32) -> Result<Vec<u8>> {
    ensure!((1..1 << 16).contains(&channels), "needs 1 to 65535 channels, but got {channels}");
    let length = u32::try_from(44 + 2 * samples.len())
        .map_err(|_| format!("cannot put {} samples in a WAV file", samples.len()))?;
    let (channels, frame_bytes) = (channels as u32, 2 * channels as u32);
    let tag = |name: &[u8; 4]| u32::from_le_bytes(*name);
    let riff = [tag(b"RIFF"), length - 8, tag(b"WAVE")];
    let format = [channels << 16 | 1, rate, rate.wrapping_mul(frame_bytes), 16 << 16 | frame_bytes];
    let header = [&riff[..], &[tag(b"fmt "), 16], &format, &[tag(b"data"), length - 44]].concat();
    let mut file: Vec<u8> = header.into_iter().flat_map(u32::to_le_bytes).collect();
    file.extend(samples.iter().flat_map(|x| ((x * FULL_SCALE).round() as i16).to_le_bytes()));
    Ok(file)
}
