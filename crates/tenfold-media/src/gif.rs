//! GIF files. As in TensorFlow, each frame is drawn over the last, whatever its disposal method,
//! and the canvas is as large as the largest frame.

use gif::{ColorOutput, DecodeOptions, DecodingError, Frame};

use crate::picture::expect_sane_size;
use crate::{Picture, Result, affordable, zeros};

/// Gives the frames in RGB; only the first unless `all_frames` is set.
pub fn decode(file: &[u8], all_frames: bool) -> Result<Picture> {
    let bad = |error: DecodingError| format!("got a bad GIF file: {error}");
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::Indexed);
    let mut decoder = options.read_info(file).map_err(bad)?;
    let (mut frames, mut width, mut height) = (Vec::new(), 0, 0);
    while let Some(frame) = decoder.read_next_frame().map_err(bad)? {
        width = width.max(usize::from(frame.width));
        height = height.max(usize::from(frame.height));
        frames.push(frame.clone());
        expect_sane_size(width, height, frames.len())?;
        affordable::<u8>(&[frames.len(), height, width, 3])?;
        if !all_frames {
            break;
        }
    }
    ensure!(!frames.is_empty(), "got a GIF file with no frames");

    let (shape, size) = ([frames.len(), height, width, 3], height * width * 3);
    let mut samples = zeros(&shape)?;
    for (index, frame) in frames.iter().enumerate() {
        if index > 0 {
            samples.copy_within((index - 1) * size..index * size, index * size);
        }
        let palette = frame.palette.as_deref().or(decoder.global_palette()).unwrap_or_default();
        let canvas = samples[index * size..][..size].as_chunks_mut().0;
        draw(frame, palette.as_chunks().0, canvas, width)?;
    }
    Ok(Picture { shape, samples })
}

fn draw(frame: &Frame, palette: &[[u8; 3]], canvas: &mut [[u8; 3]], width: usize) -> Result<()> {
    let rows = canvas.chunks_exact_mut(width).skip(frame.top.into());
    for (row, indices) in rows.zip(frame.buffer.chunks_exact(frame.width.max(1).into())) {
        for (pixel, &index) in row.iter_mut().skip(frame.left.into()).zip(indices) {
            if Some(index) != frame.transparent {
                *pixel = *palette.get(usize::from(index)).ok_or_else(|| {
                    format!("got a GIF file that uses colour {index} of {}", palette.len())
                })?;
            }
        }
    }
    Ok(())
}
