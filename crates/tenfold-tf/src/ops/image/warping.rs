//! Reading images at positions that operands give.

use tenfold_ir::{Scalar, attribute_enum};
use tenfold_media::warp::{Beyond, Crops, Projection};

use crate::ops::pixels::{fill_parts, float_of, shaped, sizes_of, with_images, zeroed};
use crate::ops::prelude::*;

attribute_enum! {
    /// How a crop reads between pixels.
    pub CropMethod { Bilinear = "bilinear", Nearest = "nearest" }
}

host_op! {
    /// Cuts each of `boxes` from the image that `box_ind` names, and resizes it to `crop_size`.
    Pure "tf.CropAndResize" CropAndResize(image: Real, boxes: Float, box_ind: Index, crop_size: Index)
        { method: CropMethod = CropMethod::Bilinear, extrapolation_value: f32 = 0.0 } -> crops
}

impl CropAndResize {
    /// TensorFlow takes empty tensors of any shape for no boxes.
    fn count(&self) -> Result<Dim> {
        let counts = [&self.boxes, &self.box_ind].map(|operand| operand.shape().element_count());
        if counts.iter().all(|&count| count == 0) {
            return Ok(0.into());
        }
        self.box_ind.expect_rank("box_ind", 1)?;
        self.boxes.expect_shape("boxes", &shaped([self.box_ind.dim(0), 4.into()]))?;
        Ok(self.boxes.dim(0))
    }
}

impl HostRules for CropAndResize {
    fn infer(&self) -> Result<Type> {
        self.image.expect_rank("image", 4)?;
        ensure!(
            self.image.dim(1) != 0 && self.image.dim(2) != 0,
            "needs an image that is not empty"
        );
        let [height, width] = new_size("crop_size", &self.crop_size)?;
        Ok(Type::tensor(shaped([self.count()?, height, width, self.image.dim(3)]), DType::F32))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let sizes = self.infer()?.static_dims()?;
        let (boxes, indices) = (self.boxes.slice::<f32>()?, self.box_ind.i64s()?);
        ensure!(boxes.iter().all(|corner| corner.is_finite()), "needs 'boxes' to be finite");
        let [batch, ..] = sizes_of::<4>(&self.image)?;
        if let Some(index) = indices.iter().find(|index| !(0..batch as i64).contains(index)) {
            bail!("needs each 'box_ind' in [0, {batch}), but got {index}");
        }
        let mut output = zeroed(&sizes)?;
        with_images(&self.image, |images| {
            let (size, outside) = ([sizes[1], sizes[2]], self.extrapolation_value);
            let crops =
                Crops { images, size, is_nearest: self.method == CropMethod::Nearest, outside };
            fill_parts(host, &mut output, (sizes[0], 1), |at, crop| {
                crops.write(indices[at] as usize, boxes.as_chunks().0[at], crop);
            });
            Ok(())
        })?;
        Ok(Tensor::from_vec(&sizes, output)?)
    }
}

/// The height and width that an operand holds.
fn new_size(name: &str, size: &Operand) -> Result<[Dim; 2]> {
    size.expect_shape(name, &Shape::from_iter([2]))?;
    let shape = size.to_shape(name)?;
    ensure!(shape.dim(0) != 0 && shape.dim(1) != 0, "needs a positive '{name}', but got {shape}");
    Ok([shape.dim(0), shape.dim(1)])
}

attribute_enum! {
    /// How a transform reads between pixels.
    pub Interpolation { Nearest = "NEAREST", Bilinear = "BILINEAR" }
}

attribute_enum! {
    /// What lies beyond the edges of an image.
    pub FillMode { Constant = "CONSTANT", Nearest = "NEAREST", Reflect = "REFLECT", Wrap = "WRAP" }
}

macro_rules! projective_transforms {
    ($($name:literal $view:ident $($fill_value:ident)?;)*) => {$(
        host_op! {
            /// Reads each pixel `(x, y)` from `((t0 x + t1 y + t2) / k, (t3 x + t4 y + t5) / k)`,
            /// where `k` is `t6 x + t7 y + 1`.
            Pure $name $view(images: Real, transforms: Float, output_shape: Index $(, $fill_value: Float)?)
                { interpolation: Interpolation, fill_mode: FillMode = FillMode::Constant } -> transformed_images
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Type> {
                $(self.$fill_value.expect_rank("fill_value", 0)?;)?
                transformed_type(&self.images, &self.transforms, &self.output_shape)
            }

            fn run(&self, host: &Host) -> Result<Tensor> {
                let sizes = self.infer()?.static_dims()?;
                let fill = [$(float_of(&self.$fill_value)?,)? 0.0][0];
                let modes = (self.interpolation, self.fill_mode);
                transformed(host, &self.images, self.transforms.slice()?, modes, fill, &sizes)
            }
        }
    )*};
}

projective_transforms! {
    "tf.ImageProjectiveTransformV2" ImageProjectiveTransformV2;
    "tf.ImageProjectiveTransformV3" ImageProjectiveTransformV3 fill_value;
}

fn transformed_type(images: &Operand, transforms: &Operand, size: &Operand) -> Result<Type> {
    images.expect_rank("images", 4)?;
    let count = if transforms.dim(0).is_compatible(1) { Dim::UNKNOWN } else { images.dim(0) };
    transforms.expect_shape("transforms", &shaped([count, 8.into()]))?;
    let [height, width] = new_size("output_shape", size)?;
    images.with_dims([images.dim(0), height, width, images.dim(3)])
}

fn transformed(
    host: &Host,
    images: &Operand,
    transforms: &[f32],
    (interpolation, fill_mode): (Interpolation, FillMode),
    fill: f32,
    sizes: &[usize],
) -> Result<Tensor> {
    let ([count, height, width, channels], dtype) = (sizes_of(images)?, images.dtype()?);
    let beyond = match fill_mode {
        FillMode::Constant => Beyond::Constant,
        FillMode::Nearest => Beyond::Nearest,
        FillMode::Reflect => Beyond::Reflect,
        FillMode::Wrap => Beyond::Wrap,
    };
    let projection = |image: usize| {
        let matrices = transforms.as_chunks().0;
        Projection {
            matrix: matrices[image % matrices.len()],
            beyond,
            old: [height, width],
            width: sizes[2],
        }
    };
    let (fill, size) =
        (Tensor::full(dtype, &[channels], Scalar::from(fill))?, height * width * channels);
    if interpolation == Interpolation::Nearest {
        let (source, fill) = (images.data()?.bytes(), fill.bytes());
        return Ok(Tensor::filled(dtype, sizes, |bytes| {
            fill_parts(host, bytes, (count, 1), |image, output| {
                projection(image).nearest(&source[image * size * dtype.width()..], fill, output);
            });
        })?);
    }
    let source = match dtype {
        DType::U8 => Tensor::vector(images.slice::<u8>()?.iter().map(|&x| f32::from(x)).collect()),
        _ => images.data()?.cast(DType::F32)?,
    };
    let (fill, mut blends) = (fill.cast(DType::F32)?, zeroed(sizes)?);
    let (source, fill) = (source.as_slice::<f32>()?, fill.as_slice::<f32>()?);
    fill_parts(host, &mut blends, (count, 4), |image, output| {
        projection(image).bilinear(&source[image * size..], fill, output);
    });
    Ok(match dtype {
        DType::U8 => Tensor::from_vec(sizes, blends.iter().map(|&x| x as u8).collect())?,
        _ => Tensor::from_vec(sizes, blends)?.cast(dtype)?,
    })
}
