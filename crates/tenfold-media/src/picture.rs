//! Images in memory, and the formats of their files.

use crate::Result;

/// A decoded image or animation.
pub struct Picture<T = u8> {
    /// Frames, rows, columns and channels.
    pub shape: [usize; 4],
    pub samples: Vec<T>,
}

/// A batch of images that are computed on as floats.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    /// Images, rows, columns and channels.
    pub shape: [usize; 4],
    pub samples: Samples<'a>,
}

#[derive(Clone, Copy)]
pub enum Samples<'a> {
    Bytes(&'a [u8]),
    Floats(&'a [f32]),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Jpeg,
    Png,
    Gif,
    Bmp,
    WebP,
    JpegXl,
}

impl Format {
    /// The format that a file's first bytes announce.
    pub fn of(file: &[u8]) -> Option<Format> {
        Some(match file {
            [0xff, 0xd8, 0xff, ..] => Format::Jpeg,
            _ if file.starts_with(b"\x89PNG\r\n\x1a\n") => Format::Png,
            _ if file.starts_with(b"GIF8") => Format::Gif,
            _ if file.starts_with(b"BM") => Format::Bmp,
            _ if file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WEBP") => Format::WebP,
            [0xff, 0x0a, ..] => Format::JpegXl,
            _ if file.starts_with(b"\0\0\0\x0cJXL \r\n\x87\n") => Format::JpegXl,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Format::Jpeg => "JPEG",
            Format::Png => "PNG",
            Format::Gif => "GIF",
            Format::Bmp => "BMP",
            Format::WebP => "WebP",
            Format::JpegXl => "JPEG XL",
        }
    }
}

/// A header costs nothing to forge, so the size that it claims has a limit besides the memory
/// budget. It is the one that TensorFlow has for JPEG and PNG.
pub(crate) fn expect_sane_size(width: usize, height: usize, depth: usize) -> Result<()> {
    let count = width.saturating_mul(height).saturating_mul(depth);
    ensure!(count > 0, "got an image of {width} x {height} pixels, which is empty");
    ensure!(count < 1 << 29, "got an image of {width} x {height} pixels, which is too large");
    Ok(())
}
