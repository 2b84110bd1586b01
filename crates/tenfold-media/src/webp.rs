//! WebP files.

use std::io::Cursor;

use image_webp::{DecodingError, WebPDecoder};

use crate::picture::expect_sane_size;
use crate::{Picture, Result, affordable, zeros};

/// Gives the frames; only the first unless `all_frames` is set. An animation always has alpha.
pub fn decode(file: &[u8], all_frames: bool) -> Result<Picture> {
    let bad = |error: DecodingError| format!("got a bad WebP file: {error}");
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(bad)?;
    let (width, height) = decoder.dimensions();
    let (width, height) = (width as usize, height as usize);
    expect_sane_size(width, height, 1)?;
    affordable::<u8>(&[height, width, 4])?;
    let shape = [1, height, width, if decoder.has_alpha() { 4 } else { 3 }];
    let mut frame = zeros(&shape)?;
    if !decoder.is_animated() {
        decoder.read_image(&mut frame).map_err(bad)?;
        return Ok(Picture { shape, samples: frame });
    }

    let frames = if all_frames { decoder.num_frames() as usize } else { 1 };
    expect_sane_size(width, height, frames)?;
    let shape = [frames, height, width, 4];
    let mut samples = Vec::with_capacity(affordable::<u8>(&shape)?);
    decoder.set_background_color([0; 4]).map_err(bad)?;
    for _ in 0..frames {
        decoder.read_frame(&mut frame).map_err(bad)?;
        if decoder.has_alpha() {
            samples.extend_from_slice(&frame);
        } else {
            samples.extend(frame.as_chunks().0.iter().flat_map(|&[r, g, b]| [r, g, b, u8::MAX]));
        }
    }
    Ok(Picture { shape, samples })
}
