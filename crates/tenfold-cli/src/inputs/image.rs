//! Inputs as PNG and JPEG images, laid out and sized as the signature says.

use std::io::Cursor;

use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use tenfold_ir::{DType, Dim, Result, Scalar, Tensor, ensure, error};
use tenfold_tensor::limits::check_allocation;

use super::Target;
use super::convert::fits;

/// What a pixel takes while it is decoded, widened and resized.
const BYTES_PER_PIXEL: usize = 32;
/// The weights of red, green and blue in grey, as in JPEG and TensorFlow.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

#[derive(Clone, clap::Args)]
pub struct ImageFlags {
    /// The values of black and white in an image input, such as 0,1 or -1,1
    #[arg(long, value_name = "BLACK,WHITE", default_value = "0,255", value_parser = parse_range, allow_hyphen_values = true)]
    pixel_range: (f64, f64),

    /// Put an image's channels before its rows, where the signature's sizes do not tell
    #[arg(long)]
    channels_first: bool,
}

fn parse_range(text: &str) -> Result<(f64, f64), String> {
    let number = |text: &str| text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    let range = text.split_once(',').and_then(|(black, white)| number(black).zip(number(white)));
    range.ok_or("expected two numbers, such as 0,1".into())
}

#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Batch,
    Row,
    Column,
    Channel,
    /// Rows, columns and channels in one.
    Flat,
}

pub(super) fn is_image(bytes: &[u8]) -> bool {
    matches!(image::guess_format(bytes), Ok(ImageFormat::Png | ImageFormat::Jpeg))
}

pub(super) fn read(bytes: &[u8], target: &Target, flags: &ImageFlags) -> Result<Tensor> {
    if target.dtype == DType::String {
        // The model decodes the file itself.
        return target.batched(Tensor::from_strings(&[], vec![bytes.into()])?);
    }
    let (black, white) = flags.pixel_range;
    ensure!(
        [black, white].iter().all(|&value| fits(value.into(), target.dtype)),
        "the input '{}' is {}, which cannot hold pixels from {black} to {white}; see --pixel-range",
        target.name,
        target.dtype
    );
    let image = decode(bytes)?;
    let found = (image.height() as usize, image.width() as usize);
    let axes = axes(target, found.0 * found.1, flags.channels_first).ok_or_else(|| {
        error!("found an image of {}x{} pixels, but the input '{}' has the shape {}, which is not that of one", found.1, found.0, target.name, target.shape)
    })?;
    let stated = |axis| target.shape.dim(axes.iter().position(|&own| own == axis)?).get();
    let (height, width) =
        (stated(Axis::Row).unwrap_or(found.0), stated(Axis::Column).unwrap_or(found.1));
    let channels = match (axes.contains(&Axis::Channel), stated(Axis::Flat)) {
        (true, _) => stated(Axis::Channel).unwrap_or(3),
        (false, Some(all)) => all / (height * width),
        (false, None) => 1,
    };
    let mut pixels = image.into_rgba16();
    if (height, width) != found {
        check_allocation(height.max(found.0).saturating_mul(width.max(found.1)), BYTES_PER_PIXEL)?;
        let size = u32::try_from(width).ok().zip(u32::try_from(height).ok());
        let (columns, rows) = size.ok_or_else(|| error!("no image has {width}x{height} pixels"))?;
        target.note(format_args!(
            "resizing the image from {}x{} to {width}x{height}",
            found.1, found.0
        ));
        pixels = imageops::resize(&pixels, columns, rows, FilterType::Triangle);
    }

    let is_planar = axes.contains(&Axis::Channel) && axes.last() != Some(&Axis::Channel);
    let pixels = pixels.as_raw().as_chunks::<4>().0;
    let element = |position: usize| {
        let (pixel, channel) = match is_planar {
            true => (position % pixels.len(), position / pixels.len()),
            false => (position / channels, position % channels),
        };
        let value =
            black + level(pixels[pixel], channel, channels) * (white - black) / f64::from(u16::MAX);
        Scalar::Float(if target.dtype.integer_range().is_some() { value.round() } else { value })
    };
    let size = |axis: &Axis| match axis {
        Axis::Batch => 1,
        Axis::Row => height,
        Axis::Column => width,
        Axis::Channel => channels,
        Axis::Flat => height * width * channels,
    };
    Ok(Tensor::from_fn(target.dtype, &Vec::from_iter(axes.iter().map(size)), element)?)
}

/// One of a pixel's channels: grey, or red, green, blue and opacity.
fn level(pixel @ [red, green, blue, _]: [u16; 4], channel: usize, channels: usize) -> f64 {
    if channels > 1 || (red == green && green == blue) {
        return pixel[channel].into();
    }
    LUMA.iter().zip(pixel).map(|(weight, level)| weight * f64::from(level)).sum()
}

/// Decodes the image, and turns it upright.
fn decode(bytes: &[u8]) -> Result<DynamicImage> {
    let corrupt =
        |cause: image::ImageError| error!("cannot decode the image: {}", cause.to_string().trim());
    let format = image::guess_format(bytes).map_err(corrupt)?;
    // The decoder would paint what is missing from a JPEG grey.
    ensure!(format != ImageFormat::Jpeg || has_jpeg_end(bytes), "the JPEG image is truncated");
    let mut decoder =
        ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(corrupt)?;
    let (width, height) = decoder.dimensions();
    check_allocation(width as usize * height as usize, BYTES_PER_PIXEL)?;
    let orientation = decoder.orientation().map_err(corrupt)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(corrupt)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Whether a JPEG's end marker follows its first scan. Headers are skipped by their lengths,
/// because a thumbnail in one has an end of its own.
fn has_jpeg_end(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let mut rest = bytes.get(2..).unwrap_or_default();
    while let [0xff, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        let length =
            if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    rest.windows(2).any(|pair| pair == [0xff, 0xd9])
}

/// What each axis of the input stands for.
fn axes(target: &Target, pixels: usize, channels_first: bool) -> Option<&'static [Axis]> {
    use Axis::{Batch, Channel, Column, Flat, Row};
    const LAYOUTS: [&[Axis]; 8] = [
        &[Batch, Row, Column, Channel],
        &[Batch, Channel, Row, Column],
        &[Row, Column, Channel],
        &[Batch, Row, Column],
        &[Channel, Row, Column],
        &[Batch, Flat],
        &[Row, Column],
        &[Flat],
    ];
    let suits = |(axis, dim): (&Axis, &Dim)| match (axis, dim.get()) {
        (Flat, size) => size.is_some_and(|size| size == pixels || size == 3 * pixels),
        (_, None) => true,
        (Batch, Some(size)) => size == 1,
        (Channel, Some(size)) => matches!(size, 1 | 3 | 4),
        (Row | Column, Some(size)) => size > 0,
    };
    let fits = |layout: &&[Axis]| match target.shape.dims() {
        Some(dims) => dims.len() == layout.len() && layout.iter().zip(dims).all(suits),
        None => layout.len() == 4,
    };
    // A stated number of channels settles it; then the flag does.
    let rank = |layout: &&[Axis]| {
        let channel = layout.iter().position(|&axis| axis == Channel);
        let is_first = channel.is_some_and(|channel| channel + 1 < layout.len());
        (!channel.is_some_and(|axis| target.shape.dim(axis).is_known()), is_first != channels_first)
    };
    // A batch of feature vectors is not one image of unknown height.
    let is_table = matches!(target.shape.dims(), Some([rows, columns]) if (!rows.is_known() || *rows == 1) && columns.is_known());
    LAYOUTS
        .into_iter()
        .filter(fits)
        .filter(|layout| !is_table || layout.contains(&Flat))
        .min_by_key(rank)
}
