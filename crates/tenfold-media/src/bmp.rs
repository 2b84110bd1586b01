//! Uncompressed BMP files.

use crate::picture::expect_sane_size;
use crate::{Picture, Result, zeros};

/// `channels` is 3 or 4, or 0 for as many as the file has. As in TensorFlow, a palette is ignored.
pub fn decode(file: &[u8], channels: usize) -> Result<Picture> {
    ensure!(file.len() >= 32, "got a BMP file of {} bytes, which ends in its header", file.len());
    let field = |at: usize| i32::from_le_bytes([0, 1, 2, 3].map(|byte| file[at + byte]));
    let (start, width, height, bits) = (field(10), field(18), field(22), field(28) as u16);
    let stored = usize::from(bits / 8);
    ensure!([1, 3, 4].contains(&stored), "needs 8, 24 or 32 bits for a BMP pixel, but got {bits}");
    ensure!(width > 0 && start >= 0, "got a BMP file of width {width} with pixels at byte {start}");
    let is_top_down = height < 0;
    let (start, width, height) = (start as usize, width as usize, height.unsigned_abs() as usize);
    expect_sane_size(width, height, 1)?;
    let stride = (stored * width).next_multiple_of(4);
    let (expected, found) = (start + stride * height, file.len());
    ensure!(expected == found, "needs this BMP file to have {expected} bytes, but got {found}");

    let channels = if channels == 0 { stored } else { channels };
    let shape = [1, height, width, channels];
    let mut samples = zeros(&shape)?;
    let copy_row = match (stored, channels) {
        (1, 1) => copy_row::<1, 1>,
        (1, 3) => copy_row::<1, 3>,
        (1, 4) => copy_row::<1, 4>,
        (3, 3) => copy_row::<3, 3>,
        (3, 4) => copy_row::<3, 4>,
        (4, 3) => copy_row::<4, 3>,
        (4, 4) => copy_row::<4, 4>,
        _ => return Err(format!("cannot give {channels} channels of a BMP file")),
    };
    for (y, row) in samples.chunks_exact_mut(width * channels).enumerate() {
        let y = if is_top_down { y } else { height - 1 - y };
        copy_row(&file[start + y * stride..], row);
    }
    Ok(Picture { shape, samples })
}

fn copy_row<const FROM: usize, const TO: usize>(from: &[u8], to: &mut [u8]) {
    for (from, to) in from.as_chunks::<FROM>().0.iter().zip(to.as_chunks_mut::<TO>().0) {
        let rgba = match from[..] {
            [blue, green, red, alpha] => [red, green, blue, alpha],
            [blue, green, red] => [red, green, blue, u8::MAX],
            _ => [from[0], from[0], from[0], u8::MAX],
        };
        to.copy_from_slice(&rgba[..TO]);
    }
}
