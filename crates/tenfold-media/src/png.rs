//! PNG files, with the conversions between channels that libpng makes for TensorFlow.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, DecodingError, DeflateCompression, Encoder, Info, Limits};

use crate::picture::expect_sane_size;
use crate::{Picture, Result, affordable, zeros};

/// `channels` is 1 to 4, or 0 for as many as the file has.
pub fn decode(file: &[u8], channels: usize) -> Result<Picture> {
    let stored = Stored::read(file)?;
    let shape = stored.shape(channels);
    if stored.is_plain(shape[3]) && stored.bits() == 8 {
        return Ok(Picture { shape, samples: stored.rows });
    }
    let shift = if stored.bits() == 16 { 8 } else { 0 };
    Ok(Picture { shape, samples: stored.convert(shape, |sample| (sample >> shift) as u8)? })
}

/// Like [`decode`], with 16 bits for each sample.
pub fn decode_wide(file: &[u8], channels: usize) -> Result<Picture<u16>> {
    let stored = Stored::read(file)?;
    let (shape, factor) = (stored.shape(channels), if stored.bits() == 16 { 1 } else { 257 });
    Ok(Picture { shape, samples: stored.convert(shape, |sample| sample * factor)? })
}

/// Encodes one image whose samples have `width` little-endian bytes. Zlib's `level` is 0 to 9.
pub fn encode(samples: &[u8], width: usize, shape: [usize; 3], level: u8) -> Result<Vec<u8>> {
    use ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let [rows, columns, channels] = shape;
    ensure!((1..=4).contains(&channels), "needs 1 to 4 channels, but got {channels}");
    expect_sane_size(columns, rows, 1)?;
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, columns as u32, rows as u32);
    encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][channels - 1]);
    encoder.set_depth(if width == 2 { BitDepth::Sixteen } else { BitDepth::Eight });
    encoder.set_deflate_compression(match level {
        0 => DeflateCompression::NoCompression,
        _ => DeflateCompression::Level(level),
    });
    let mut big_endian = samples.to_vec();
    big_endian.chunks_exact_mut(width).for_each(<[u8]>::reverse);
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(&big_endian)?;
        writer.finish()
    });
    written.map_err(|error| format!("cannot write a PNG file: {error}"))?;
    Ok(file)
}

/// The rows as the file holds them, once they are inflated and unfiltered.
struct Stored {
    info: Info<'static>,
    rows: Vec<u8>,
    stride: usize,
}

impl Stored {
    fn read(file: &[u8]) -> Result<Stored> {
        let bad = |error: DecodingError| format!("got a bad PNG file: {error}");
        let limits = Limits { bytes: tenfold_tensor::limits::memory_budget() };
        let mut decoder = Decoder::new_with_limits(Cursor::new(file), limits);
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let header = decoder.read_header_info().map_err(bad)?;
        expect_sane_size(header.width as usize, header.height as usize, 1)?;
        // Deflate shrinks nothing more than 1032 times.
        let (needed, length) = (header.raw_bytes(), file.len());
        ensure!(
            needed / 1032 <= length,
            "got a PNG file whose {length} bytes cannot hold {needed}"
        );
        let mut reader = decoder.read_info().map_err(bad)?;
        let info = reader.info().clone();
        let mut rows = zeros(&[reader.output_buffer_size().unwrap_or(usize::MAX)])?;
        let frame = reader.next_frame(&mut rows).map_err(bad)?;
        let is_whole = (frame.width, frame.height) == (info.width, info.height);
        ensure!(is_whole, "got a PNG file whose first frame does not fill the image");
        reader.finish().map_err(bad)?;
        Ok(Stored { info, rows, stride: frame.line_size })
    }

    fn bits(&self) -> usize {
        self.info.bit_depth as usize
    }

    fn shape(&self, channels: usize) -> [usize; 4] {
        let channels = match (channels, self.info.color_type) {
            (0, ColorType::Indexed) => 3 + usize::from(self.info.trns.is_some()),
            (0, stored) => stored.samples(),
            _ => channels,
        };
        [1, self.info.height as usize, self.info.width as usize, channels]
    }

    /// Whether the stored samples are the wanted ones.
    fn is_plain(&self, channels: usize) -> bool {
        self.info.color_type.samples() == channels
            && self.bits() >= 8
            && self.info.color_type != ColorType::Indexed
    }

    /// `finish` gets samples of 16 bits if the file has them, and else of 8.
    fn convert<T>(&self, shape: [usize; 4], finish: impl Fn(u16) -> T) -> Result<Vec<T>> {
        let [_, _, width, channels] = shape;
        let mut samples = Vec::with_capacity(affordable::<T>(&shape)?);
        let mut stored = zeros(&[width, self.info.color_type.samples()])?;
        let mut pixels = zeros(&[width])?;
        let gray = Luminance::new(&self.info);
        for row in self.rows.chunks_exact(self.stride) {
            unpack(row, self.bits(), &mut stored);
            if self.is_plain(channels) {
                samples.extend(stored.iter().map(|&sample| finish(sample)));
                continue;
            }
            self.expand(&stored, &mut pixels);
            let pixels = pixels.iter().copied();
            match channels {
                1 => samples.extend(pixels.map(|pixel| finish(gray.of(pixel)))),
                2 => {
                    samples.extend(pixels.flat_map(|pixel| [gray.of(pixel), pixel[3]].map(&finish)))
                }
                3 => samples.extend(pixels.flat_map(|[r, g, b, _]| [r, g, b].map(&finish))),
                _ => samples.extend(pixels.flat_map(|pixel| pixel.map(&finish))),
            }
        }
        Ok(samples)
    }

    /// Makes RGBA of one row.
    fn expand(&self, stored: &[u16], pixels: &mut [[u16; 4]]) {
        fn each<const N: usize>(
            from: &[u16],
            to: &mut [[u16; 4]],
            f: impl Fn([u16; N]) -> [u16; 4],
        ) {
            from.as_chunks().0.iter().zip(to).for_each(|(&from, to)| *to = f(from));
        }
        let (bits, transparency) = (self.bits(), self.info.trns.as_deref());
        let largest = u16::MAX >> (16 - bits);
        // TensorFlow's filler is the largest stored value, even where that has fewer than 8 bits.
        let opaque = if transparency.is_some() { largest.max(255) } else { largest };
        let mut key = [0; 3];
        unpack(transparency.unwrap_or_default(), bits.max(8), &mut key);
        let alpha = |matches: bool| if matches && transparency.is_some() { 0 } else { opaque };
        let scale = (255 / largest).max(1);
        match self.info.color_type {
            ColorType::Grayscale => {
                each(stored, pixels, |[v]| [v * scale, v * scale, v * scale, alpha(v == key[0])])
            }
            ColorType::GrayscaleAlpha => each(stored, pixels, |[v, a]| [v, v, v, a]),
            ColorType::Rgb => each(stored, pixels, |[r, g, b]| [r, g, b, alpha([r, g, b] == key)]),
            ColorType::Rgba => each(stored, pixels, |pixel| pixel),
            ColorType::Indexed => {
                let palette = self.info.palette.as_deref().unwrap_or_default().as_chunks().0;
                each(stored, pixels, |[index]| {
                    let index = usize::from(index);
                    let [r, g, b] = palette.get(index).unwrap_or(&[0_u8; 3]).map(u16::from);
                    let alpha = transparency.and_then(|alphas| alphas.get(index));
                    [r, g, b, alpha.map_or(opaque, |&alpha| alpha.into())]
                })
            }
        }
    }
}

fn unpack(row: &[u8], bits: usize, samples: &mut [u16]) {
    let samples = samples.iter_mut();
    match bits {
        16 => samples.zip(row.as_chunks().0).for_each(|(to, &from)| *to = u16::from_be_bytes(from)),
        8 => samples.zip(row).for_each(|(to, &from)| *to = from.into()),
        _ => samples.zip((0..).step_by(bits)).for_each(|(to, at): (_, usize)| {
            *to = ((row[at / 8] << (at % 8)) >> (8 - bits)).into();
        }),
    }
}

/// Mixes red, green and blue as BT.601 does; in linear light if the file states its gamma.
struct Luminance {
    is_wide: bool,
    /// From stored values to linear ones, and back.
    tables: Option<[Vec<u16>; 2]>,
}

impl Luminance {
    fn new(info: &Info) -> Luminance {
        let is_wide = info.bit_depth == BitDepth::Sixteen;
        let gamma = info.gamma().map(|gamma| f64::from(gamma.into_scaled()) / 1e5);
        let gamma = gamma.filter(|&gamma| gamma > 0.0 && (gamma - 1.0).abs() > 0.05);
        let table = |power: f64| {
            let largest = if is_wide { u16::MAX } else { 255 };
            let scale = f64::from(largest);
            let entry = |value| (scale * (f64::from(value) / scale).powf(power)).round() as u16;
            (0..=largest).map(entry).collect()
        };
        Luminance { is_wide, tables: gamma.map(|gamma| [table(1.0 / gamma), table(gamma)]) }
    }

    fn of(&self, [red, green, blue, _]: [u16; 4]) -> u16 {
        let mix = |rgb: [u16; 3], rounds: bool| {
            let [red, green, blue] = rgb.map(u32::from);
            ((9797 * red + 19234 * green + 3737 * blue + (u32::from(rounds) << 14)) >> 15) as u16
        };
        match &self.tables {
            Some([to_linear, back]) if red != green || red != blue => {
                let linear = [red, green, blue].map(|value| to_linear[usize::from(value)]);
                back[usize::from(mix(linear, true))]
            }
            _ => mix([red, green, blue], self.is_wide),
        }
    }
}
