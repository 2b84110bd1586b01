//! From pixels to the bytes of image files.

use std::sync::Arc;

use tenfold_ir::{Error, attribute_enum};
use tenfold_media::{jpeg, png};

use super::pixels::sizes_of;
use super::prelude::*;

family![EncodeJpeg, EncodeJpegVariableQuality, EncodePng];

attribute_enum! {
    /// The channels that an image must have to be encoded.
    pub JpegFormat { Any = "", Grayscale = "grayscale", Rgb = "rgb" }
}

attribute_enum! {
    /// The length in which a file counts its pixels.
    pub DensityUnit { Inch = "in", Centimetre = "cm" }
}

host_op! {
    /// A JPEG file of one image.
    Pure "tf.EncodeJpeg" EncodeJpeg(image: Int) {
        format: JpegFormat = JpegFormat::Any,
        quality: i64 = 95,
        progressive: bool = false,
        optimize_size: bool = false,
        chroma_downsampling: bool = true,
        density_unit: DensityUnit = DensityUnit::Inch,
        x_density: i64 = 300,
        y_density: i64 = 300,
        xmp_metadata: Arc<[u8]> = [].into(),
    } -> contents
}

impl HostRules for EncodeJpeg {
    fn verify(&self) -> Result<()> {
        let channels = match self.format {
            JpegFormat::Any => Dim::UNKNOWN,
            JpegFormat::Grayscale => 1.into(),
            JpegFormat::Rgb => 3.into(),
        };
        self.image
            .expect_shape("image", &Shape::from_iter([Dim::UNKNOWN, Dim::UNKNOWN, channels]))?;
        percentage(self.quality).map(drop)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let options = jpeg::Encoding {
            quality: percentage(self.quality)?,
            is_progressive: self.progressive,
            optimizes: self.optimize_size,
            halves_chroma: self.chroma_downsampling,
            density: [self.x_density as u16, self.y_density as u16],
            is_metric: self.density_unit == DensityUnit::Centimetre,
            xmp: &self.xmp_metadata,
        };
        jpeg_file(&self.image, options)
    }
}

host_op! {
    /// Like `tf.EncodeJpeg`, with the quality as an operand.
    Pure "tf.EncodeJpegVariableQuality" EncodeJpegVariableQuality(images: Int, quality: Index) -> contents
}

impl HostRules for EncodeJpegVariableQuality {
    fn verify(&self) -> Result<()> {
        self.images.expect_rank("images", 3)?;
        self.quality.expect_rank("quality", 0)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let quality = percentage(self.quality.i64s()?[0])?;
        jpeg_file(&self.images, jpeg::Encoding { quality, ..Default::default() })
    }
}

fn percentage(quality: i64) -> Result<u8> {
    ensure!((0..=100).contains(&quality), "needs a 'quality' from 0 to 100, but got {quality}");
    Ok(quality as u8)
}

fn jpeg_file(image: &Operand, options: jpeg::Encoding) -> Result<Tensor> {
    let file = jpeg::encode(image.slice()?, sizes_of(image)?, options).map_err(Error::new)?;
    Ok(Tensor::from_strings(&[], vec![file])?)
}

host_op! {
    /// A PNG file of each image, which is the last three axes.
    Pure "tf.EncodePng" EncodePng(image: Int) { compression: i64 = -1 } -> contents
}

impl HostRules for EncodePng {
    fn verify(&self) -> Result<()> {
        let (level, dtype) = (self.compression, self.image.dtype()?);
        ensure!((-1..=9).contains(&level), "needs a 'compression' from -1 to 9, but got {level}");
        ensure!(matches!(dtype, DType::U8 | DType::U16), "cannot encode pixels of type {dtype}");
        ensure!(self.image.shape().element_count() != 0, "needs an image that is not empty");
        self.image.expect_rank_at_least("image", 3)
    }

    fn infer(&self) -> Result<Type> {
        let batch = self.image.dims().map_or(Shape::UNRANKED, |dims| dims[..dims.len() - 3].into());
        Ok(Type::tensor(batch, DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        const USUAL_LEVEL: u8 = 6;
        let (images, level) =
            (self.image.data()?, self.compression.try_into().unwrap_or(USUAL_LEVEL));
        let Some((batch, &shape)) = images.shape().split_last_chunk() else {
            bail!("needs rank 3 or more")
        };
        let width = images.dtype().width();
        let each = images.bytes().chunks_exact(shape.iter().product::<usize>() * width);
        let files = each.map(|image| png::encode(image, width, shape, level).map_err(Error::new));
        Ok(Tensor::from_strings(batch, files.collect::<Result<_>>()?)?)
    }
}
