//! Resizing by filters that are wider than two pixels.

use tenfold_ir::Error;
use tenfold_media::resample::{Filter, Kernel, resample};

use crate::ops::pixels::with_images;
use crate::ops::prelude::*;
use crate::ops::resize::{expect_one_alignment, resized_type, scale};

host_op! {
    /// Resizes images to `size`, blending the sixteen nearest pixels.
    Pure "tf.ResizeBicubic" ResizeBicubic(images: Real, size: Index)
        { align_corners: bool = false, half_pixel_centers: bool = false } -> resized_images
}

impl HostRules for ResizeBicubic {
    fn verify(&self) -> Result<()> {
        expect_one_alignment(self.align_corners, self.half_pixel_centers)
    }

    fn infer(&self) -> Result<Type> {
        float_type(&self.images, &self.size)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        filtered(&self.images, &self.size, |_, [old, new]| {
            Filter::bicubic(old, new, scale(old, new, self.align_corners), self.half_pixel_centers)
        })
    }
}

host_op! {
    /// Resizes images to `size`, averaging the pixels that each new one covers.
    Pure "tf.ResizeArea" ResizeArea(images: Real, size: Index)
        { align_corners: bool = false } -> resized_images
}

impl HostRules for ResizeArea {
    fn infer(&self) -> Result<Type> {
        float_type(&self.images, &self.size)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        filtered(&self.images, &self.size, |_, [old, new]| {
            Filter::area(old, new, scale(old, new, self.align_corners))
        })
    }
}

host_op! {
    /// Moves each position `x` to `x * scale + translation`, in an image of `size`.
    Pure "tf.ScaleAndTranslate"
    ScaleAndTranslate(images: Real, size: Index, scale: Float, translation: Float)
        { kernel_type: Name = "lanczos3".into(), antialias: bool = true } -> resized_images
}

pub(crate) fn kernel_named(name: &str) -> Result<Kernel> {
    Ok(match name.to_lowercase().as_str() {
        "lanczos1" => Kernel::Lanczos(1.0),
        "lanczos3" => Kernel::Lanczos(3.0),
        "lanczos5" => Kernel::Lanczos(5.0),
        "gaussian" => Kernel::Gaussian,
        "box" => Kernel::Box,
        "triangle" => Kernel::Triangle,
        "keyscubic" => Kernel::KeysCubic,
        "mitchellcubic" => Kernel::MitchellCubic,
        other => bail!("has the unknown kernel type '{other}'"),
    })
}

/// Makes the filter for an axis, as [`filtered`] asks for it.
pub(crate) fn sampling_filters(
    scale: &Operand,
    translation: &Operand,
    kernel_type: &str,
    antialias: bool,
) -> Result<impl Fn(usize, [usize; 2]) -> tenfold_media::Result<Filter>> {
    let (scales, shifts) = (scale.slice::<f32>()?, translation.slice::<f32>()?);
    ensure!(
        scales.iter().all(|&scale| scale > 0.0),
        "needs a positive 'scale', but got {scales:?}"
    );
    let kernel = kernel_named(kernel_type)?;
    Ok(move |axis: usize, sizes| {
        Filter::sampling(sizes, kernel, (scales[axis], shifts[axis]), antialias)
    })
}

impl HostRules for ScaleAndTranslate {
    fn verify(&self) -> Result<()> {
        self.scale.expect_shape("scale", &Shape::from_iter([2]))?;
        self.translation.expect_shape("translation", &Shape::from_iter([2]))?;
        kernel_named(&self.kernel_type).map(drop)
    }

    fn infer(&self) -> Result<Type> {
        float_type(&self.images, &self.size)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let filters =
            sampling_filters(&self.scale, &self.translation, &self.kernel_type, self.antialias)?;
        filtered(&self.images, &self.size, filters)
    }
}

fn float_type(images: &Operand, size: &Operand) -> Result<Type> {
    Ok(resized_type(images, size)?.with_element(DType::F32))
}

/// `filter` gets 0 for rows or 1 for columns, and their old and new number.
fn filtered(
    images: &Operand,
    size: &Operand,
    filter: impl Fn(usize, [usize; 2]) -> tenfold_media::Result<Filter>,
) -> Result<Tensor> {
    let sizes = resized_type(images, size)?.static_dims()?;
    tenfold_tensor::limits::check_allocation(
        tenfold_tensor::element_count(&sizes)?,
        size_of::<f32>(),
    )?;
    with_images(images, |images| {
        let along = |axis: usize| {
            filter(axis, [images.shape[1 + axis], sizes[1 + axis]]).map_err(Error::new)
        };
        Ok(Tensor::from_vec(&sizes, resample(images, &along(0)?, &along(1)?).map_err(Error::new)?)?)
    })
}
