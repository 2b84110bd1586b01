//! From the bytes of image files to pixels. As in TensorFlow, a file's contents tell its format,
//! and most of these ops take several.

use tenfold_ir::{Error, attribute_enum};
use tenfold_media::{Format, Picture, bmp, gif, jpeg, jxl, png, webp};

use super::pixels::shaped;
use super::prelude::*;

family![
    DecodeJpeg,
    DecodeAndCropJpeg,
    ExtractJpegShape,
    DecodePng,
    DecodeGif,
    DecodeBmp,
    DecodeWebP,
    DecodeJxl,
    DecodeImage
];

attribute_enum! {
    /// Which inverse transform decodes a JPEG file. The default is the fast one.
    pub DctMethod { Default = "", Fast = "INTEGER_FAST", Accurate = "INTEGER_ACCURATE" }
}

/// Gives the rules of an op that is nothing but the [`Request`] that it makes.
macro_rules! rules_from {
    ($view:ident, |$op:ident| $request:expr) => {
        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                let $op = self;
                $request.verify(&self.contents)
            }

            fn infer(&self) -> Result<Type> {
                let $op = self;
                Ok($request.result_type())
            }

            fn run(&self, _: &Host) -> Result<Tensor> {
                let $op = self;
                $request.decode(&self.contents.strings()?[0])
            }
        }
    };
}

macro_rules! jpeg_decoders {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $($window:ident)?: $formats:expr;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(contents: Text $(, $window: Index)?) {
                channels: usize = 0,
                ratio: usize = 1,
                fancy_upscaling: bool = true,
                try_recover_truncated: bool = false,
                acceptable_fraction: f32 = 1.0,
                dct_method: DctMethod = DctMethod::Default,
            } -> image
        }

        rules_from!($view, |op| Request {
            jpeg: jpeg::Decoding {
                channels: op.channels,
                ratio: op.ratio,
                is_smooth: op.fancy_upscaling,
                is_accurate: op.dct_method == DctMethod::Accurate,
                recovers: op.try_recover_truncated,
                acceptable_fraction: op.acceptable_fraction,
                crop: [$(crop_window(&op.$window)?,)? None][0],
            },
            ..Request::new($formats, op.channels, Frames::One)
        });
    )*};
}

jpeg_decoders! {
    /// The pixels of a JPEG file, `ratio` times smaller.
    "tf.DecodeJpeg" DecodeJpeg: ALL_BUT_BMP;
    /// Like `tf.DecodeJpeg`, for the part whose top, left, height and width `crop_window` holds.
    "tf.DecodeAndCropJpeg" DecodeAndCropJpeg crop_window: &[Format::Jpeg];
}

fn crop_window(window: &Operand) -> Result<Option<[i64; 4]>> {
    window.expect_shape("crop_window", &Shape::from_iter([4]))?;
    Ok(window.ints().and_then(|ints| ints.try_into().ok()))
}

host_op! {
    /// The pixels of a PNG file.
    Pure "tf.DecodePng" DecodePng(contents: Text)
        { channels: usize = 0, dtype: DType => |op| derived::element_or(op, DType::U8) } -> image
}

rules_from!(DecodePng, |op| Request {
    dtype: op.dtype,
    ..Request::new(ALL_BUT_BMP, op.channels, Frames::One)
});

host_op! {
    /// The frames of a GIF file, in RGB.
    Pure "tf.DecodeGif" DecodeGif(contents: Text) -> image
}

rules_from!(DecodeGif, |_op| Request::new(ALL_BUT_BMP, 3, Frames::All));

host_op! {
    /// The pixels of a BMP file.
    Pure "tf.DecodeBmp" DecodeBmp(contents: Text) { channels: usize = 0 } -> image
}

rules_from!(DecodeBmp, |op| Request::new(&[Format::Bmp], op.channels, Frames::One));

host_op! {
    /// The frames of a WebP file.
    Pure "tf.DecodeWebP" DecodeWebP(contents: Text)
        { channels: usize = 0, dtype: DType => |op| derived::element_or(op, DType::U8) } -> image
}

rules_from!(DecodeWebP, |op| Request::new(
    &[Format::Jpeg, Format::Png, Format::WebP, Format::JpegXl],
    op.channels,
    Frames::IfAnimated
));

host_op! {
    /// The pixels of a JPEG XL file.
    Pure "tf.DecodeJxl" DecodeJxl(contents: Text)
        { channels: usize = 0, dtype: DType => |op| derived::element_or(op, DType::U8) } -> image
}

rules_from!(DecodeJxl, |op| Request::new(
    &[Format::Jpeg, Format::Png, Format::JpegXl],
    op.channels,
    Frames::One
));

host_op! {
    /// The pixels of a file of any format. Floats run from 0 to 1.
    Pure "tf.DecodeImage" DecodeImage(contents: Text) {
        channels: usize = 0,
        dtype: DType => |op| derived::element_or(op, DType::U8),
        expand_animations: bool = true,
    } -> image
}

rules_from!(DecodeImage, |op| Request {
    dtype: op.dtype,
    ..Request::new(
        ALL,
        op.channels,
        if op.expand_animations { Frames::IfAnimated } else { Frames::First }
    )
});

const ALL: &[Format] =
    &[Format::Bmp, Format::Jpeg, Format::Png, Format::Gif, Format::WebP, Format::JpegXl];
const ALL_BUT_BMP: &[Format] = ALL.split_at(1).1;

/// Which frames a result holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Frames {
    /// The only one, with no axis for frames.
    One,
    First,
    All,
    /// All for a format that can be animated, and otherwise no axis for frames.
    IfAnimated,
}

struct Request {
    formats: &'static [Format],
    /// 0 for as many as the file has.
    channels: usize,
    frames: Frames,
    dtype: DType,
    jpeg: jpeg::Decoding,
}

impl Request {
    fn new(formats: &'static [Format], channels: usize, frames: Frames) -> Request {
        let jpeg = jpeg::Decoding { channels, ..Default::default() };
        Request { formats, channels, frames, dtype: DType::U8, jpeg }
    }

    fn verify(&self, contents: &Operand) -> Result<()> {
        let Request { channels, dtype, jpeg: jpeg::Decoding { ratio, .. }, .. } = self;
        ensure!(
            [0, 1, 3, 4].contains(channels),
            "needs 'channels' to be 0, 1, 3 or 4, but got {channels}"
        );
        ensure!([1, 2, 4, 8].contains(ratio), "needs 'ratio' to be 1, 2, 4 or 8, but got {ratio}");
        ensure!(
            [DType::U8, DType::U16, DType::F32].contains(dtype),
            "cannot give pixels of type {dtype}"
        );
        contents.expect_rank("contents", 0)
    }

    fn result_type(&self) -> Type {
        let channels = Dim::from(Some(self.channels).filter(|&channels| channels > 0));
        let cropped =
            |at: usize| self.jpeg.crop.map_or(Dim::UNKNOWN, |crop| Dim::from_signed(crop[at]));
        let shape = match self.frames {
            Frames::One | Frames::First => shaped([cropped(2), cropped(3), channels]),
            Frames::All => shaped([Dim::UNKNOWN, Dim::UNKNOWN, Dim::UNKNOWN, channels]),
            Frames::IfAnimated => Shape::UNRANKED,
        };
        Type::tensor(shape, self.dtype)
    }

    fn decode(&self, file: &[u8]) -> Result<Tensor> {
        let Some(format) = Format::of(file) else {
            let start = file[..file.len().min(12)].escape_ascii();
            bail!("needs an image file, but got {} bytes that start with \"{start}\"", file.len())
        };
        ensure!(self.formats.contains(&format), "cannot decode a {} file", format.name());
        if format == Format::Png && self.dtype != DType::U8 {
            let Picture { shape, samples } =
                png::decode_wide(file, self.channels).map_err(Error::new)?;
            let shape = self.shape(format, &shape)?;
            return Ok(match self.dtype {
                DType::U16 => Tensor::from_vec(shape, samples)?,
                _ => Tensor::from_vec(
                    shape,
                    converted(&samples, |x| f32::from(x) * (1.0 / 65535.0))?,
                )?,
            });
        }
        let Picture { shape, samples } = self.bytes(format, file).map_err(Error::new)?;
        let (found, wanted) = (shape[3], self.channels);
        ensure!(
            wanted == 0 || wanted == found,
            "cannot give {wanted} channels of a {} file with {found}",
            format.name()
        );
        let shape = self.shape(format, &shape)?;
        Ok(match self.dtype {
            DType::U8 => Tensor::from_vec(shape, samples)?,
            DType::U16 => Tensor::from_vec(shape, converted(&samples, |x| u16::from(x) << 8)?)?,
            _ => Tensor::from_vec(shape, converted(&samples, |x| f32::from(x) * (1.0 / 255.0))?)?,
        })
    }

    fn bytes(&self, format: Format, file: &[u8]) -> tenfold_media::Result<Picture> {
        let all_frames = self.frames != Frames::First;
        match format {
            Format::Jpeg => jpeg::decode(file, self.jpeg),
            Format::Png => png::decode(file, self.channels),
            Format::Gif => gif::decode(file, all_frames),
            Format::Bmp if self.channels == 1 => {
                Err("needs 'channels' to be 0, 3 or 4 for a BMP file".into())
            }
            Format::Bmp => bmp::decode(file, self.channels),
            Format::WebP | Format::JpegXl if self.dtype != DType::U8 => {
                Err(format!("gives only bytes for a {} file", format.name()))
            }
            Format::WebP => webp::decode(file, all_frames),
            Format::JpegXl => jxl::decode(file),
        }
    }

    fn shape<'a>(&self, format: Format, shape: &'a [usize; 4]) -> Result<&'a [usize]> {
        let can_move = matches!(format, Format::Gif | Format::WebP);
        if self.frames == Frames::All || (self.frames == Frames::IfAnimated && can_move) {
            return Ok(shape);
        }
        ensure!(shape[0] == 1, "needs a still image, but got {} frames", shape[0]);
        Ok(&shape[1..])
    }
}

fn converted<T: Copy, U>(samples: &[T], convert: impl Fn(T) -> U) -> Result<Vec<U>> {
    tenfold_tensor::limits::check_allocation(samples.len(), size_of::<U>())?;
    Ok(samples.iter().map(|&sample| convert(sample)).collect())
}

host_op! {
    /// The height, width and number of components that a JPEG file's header states.
    Pure "tf.ExtractJpegShape" ExtractJpegShape(contents: Text)
        { output_type: DType => |op| derived::element_or(op, DType::I32) } -> image_shape
}

impl HostRules for ExtractJpegShape {
    fn verify(&self) -> Result<()> {
        self.contents.expect_rank("contents", 0)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[3], self.output_type))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let shape = jpeg::shape(&self.contents.strings()?[0]).map_err(Error::new)?;
        Ok(Tensor::from_fn(self.output_type, &[3], |axis| shape[axis].into())?)
    }
}
