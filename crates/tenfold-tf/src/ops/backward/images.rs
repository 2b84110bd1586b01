//! The gradients of resizing and cropping.

use tenfold_ir::Error;
use tenfold_media::resample::{Filter, resample};
use tenfold_media::warp::{Between, crop_positions};

use super::{put_back, spelled_shape};
use crate::ops::image::{CropMethod, kernel_named, sampling_filters};
use crate::ops::numbers::{narrow, widen};
use crate::ops::pixels::{shaped, sizes_of, with_images, zeroed};
use crate::ops::prelude::*;
use crate::ops::resize::{Alignment, expect_one_alignment, resized_type, scale};

/// The type of the gradient for `original`, which was resized to the shape of `gradient`.
fn original_type(gradient: &Operand, original: &Operand) -> Result<Type> {
    original.expect_rank("original_image", 4)?;
    let resized = shaped([original.dim(0), Dim::UNKNOWN, Dim::UNKNOWN, original.dim(3)]);
    gradient.expect_shape("grads", &resized)?;
    Ok(original.ty.clone())
}

op! {
    /// The gradient of `tf.ResizeBilinear`.
    Pure "tf.ResizeBilinearGrad" ResizeBilinearGrad(grads: Float, original_image: Float)
        { align_corners: bool = false, half_pixel_centers: bool = false } -> output
}

impl Rules for ResizeBilinearGrad {
    fn infer(&self) -> Result<Type> {
        expect_one_alignment(self.align_corners, self.half_pixel_centers)?;
        original_type(&self.grads, &self.original_image)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let original = b.expr(&self.original_image);
        let mut x = b.expr(&self.grads).convert(original.widened().dtype());
        let alignment = Alignment { corners: self.align_corners, centres: self.half_pixel_centers };
        for axis in [1, 2] {
            let old = original.dim(axis);
            let [before, after, share] = alignment.neighbours(b, x.dtype(), old, x.dim(axis))?;
            let later = x * share.along(axis, x);
            x = put_back(x - later, before, axis, old) + put_back(later, after, axis, old);
        }
        Ok(x.convert(original.dtype()))
    }
}

op! {
    /// The gradient of `tf.ResizeNearestNeighbor` for images of `size`.
    Pure "tf.ResizeNearestNeighborGrad" ResizeNearestNeighborGrad(grads: Real, size: Index)
        { align_corners: bool = false, half_pixel_centers: bool = false } -> output
}

impl Rules for ResizeNearestNeighborGrad {
    fn infer(&self) -> Result<Type> {
        expect_one_alignment(self.align_corners, self.half_pixel_centers)?;
        resized_type(&self.grads, &self.size)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (mut x, sizes) = (b.expr(&self.grads).widened(), self.declared.sizes()?);
        let alignment = Alignment { corners: self.align_corners, centres: self.half_pixel_centers };
        for axis in [1, 2] {
            x = put_back(x, alignment.nearest(b, sizes[axis], x.dim(axis))?, axis, sizes[axis]);
        }
        Ok(x.convert(self.grads.dtype()?))
    }
}

/// Runs the forward op's filters backwards. `filter` is as for that op.
fn unfiltered(
    gradient: &Operand,
    original: &Operand,
    filter: impl Fn(usize, [usize; 2]) -> tenfold_media::Result<Filter>,
) -> Result<Tensor> {
    let (sizes, dtype) = (sizes_of::<4>(original)?, original.dtype()?);
    original_type(gradient, original)?;
    if sizes.contains(&0) || gradient.data()?.is_empty() {
        return crate::host::rows::zeros(dtype, &sizes);
    }
    with_images(gradient, |images| {
        let along = |axis: usize| {
            let (old, new) = (sizes[1 + axis], images.shape[1 + axis]);
            filter(axis, [old, new]).and_then(|filter| filter.transposed(old)).map_err(Error::new)
        };
        narrow(&sizes, resample(images, &along(0)?, &along(1)?).map_err(Error::new)?, dtype)
    })
}

host_op! {
    /// The gradient of `tf.ResizeBicubic`.
    Pure "tf.ResizeBicubicGrad" ResizeBicubicGrad(grads: Float, original_image: Float)
        { align_corners: bool = false, half_pixel_centers: bool = false } -> output
}

impl HostRules for ResizeBicubicGrad {
    fn verify(&self) -> Result<()> {
        expect_one_alignment(self.align_corners, self.half_pixel_centers)
    }

    fn infer(&self) -> Result<Type> {
        original_type(&self.grads, &self.original_image)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        unfiltered(&self.grads, &self.original_image, |_, [old, new]| {
            Filter::bicubic(old, new, scale(old, new, self.align_corners), self.half_pixel_centers)
        })
    }
}

host_op! {
    /// The gradient of `tf.ScaleAndTranslate` for its images.
    Pure "tf.ScaleAndTranslateGrad"
    ScaleAndTranslateGrad(grads: (T & Float), original_image: T, scale: Float, translation: Float)
        { kernel_type: Name = "lanczos3".into(), antialias: bool = true } -> output
}

impl HostRules for ScaleAndTranslateGrad {
    fn verify(&self) -> Result<()> {
        self.scale.expect_shape("scale", &Shape::from_iter([2]))?;
        self.translation.expect_shape("translation", &Shape::from_iter([2]))?;
        kernel_named(&self.kernel_type).map(drop)
    }

    fn infer(&self) -> Result<Type> {
        original_type(&self.grads, &self.original_image)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let filters =
            sampling_filters(&self.scale, &self.translation, &self.kernel_type, self.antialias)?;
        unfiltered(&self.grads, &self.original_image, filters)
    }
}

/// The crops whose gradient is `gradient`.
struct Crops<'a> {
    gradient: &'a Operand,
    boxes: &'a Operand,
    box_ind: &'a Operand,
    is_nearest: bool,
}

/// A pixel of a crop that lies inside its image.
struct Sample {
    crop: usize,
    /// Its row and column in the crop.
    place: [usize; 2],
    /// Where the gradient has its channels.
    start: usize,
    /// Where the image has the channels of the four pixels around it, row by row.
    corners: [usize; 4],
    /// The shares of the lower pixels, and of those on the right.
    shares: [f32; 2],
}

impl Crops<'_> {
    fn verify(&self, image: &Shape) -> Result<()> {
        self.box_ind.expect_rank("box_ind", 1)?;
        let count = self.box_ind.dim(0);
        self.boxes.expect_shape("boxes", &shaped([count, 4.into()]))?;
        self.gradient
            .expect_shape("grads", &shaped([count, Dim::UNKNOWN, Dim::UNKNOWN, image.dim(3)]))?;
        let sizes = [image.dim(1), image.dim(2), self.gradient.dim(1), self.gradient.dim(2)];
        ensure!(sizes.iter().all(|&size| size != 0), "needs images and crops that are not empty");
        Ok(())
    }

    fn for_each(&self, image: &[usize], mut visit: impl FnMut(Sample)) -> Result<()> {
        let [_, rows, columns, channels] = sizes_of(self.gradient)?;
        let (boxes, indices) = (self.boxes.slice::<f32>()?.as_chunks().0, self.box_ind.i64s()?);
        for (crop, (&[top, left, bottom, right], index)) in boxes.iter().zip(indices).enumerate() {
            let batch = image[0];
            ensure!(
                (0..batch as i64).contains(&index),
                "needs each 'box_ind' in [0, {batch}), but got {index}"
            );
            let inside = |count, size, ends| -> Vec<(usize, Between)> {
                let positions = crop_positions(count, size, ends, self.is_nearest).enumerate();
                positions.filter_map(|(at, between)| Some((at, between?))).collect()
            };
            let across = inside(columns, image[2], [left, right]);
            let at =
                |y: usize, x: usize| ((index as usize * image[1] + y) * image[2] + x) * channels;
            for (row, (above, below, down)) in inside(rows, image[1], [top, bottom]) {
                for &(column, (before, after, aside)) in &across {
                    visit(Sample {
                        crop,
                        place: [row, column],
                        start: ((crop * rows + row) * columns + column) * channels,
                        corners: [
                            at(above, before),
                            at(above, after),
                            at(below, before),
                            at(below, after),
                        ],
                        shares: if self.is_nearest { [0.0; 2] } else { [down, aside] },
                    });
                }
            }
        }
        Ok(())
    }
}

host_op! {
    /// The gradient of `tf.CropAndResize` for images of `image_size`.
    Pure "tf.CropAndResizeGradImage"
    CropAndResizeGradImage(grads: Float, boxes: Float, box_ind: Index, image_size: Index)
        { dtype "T": DType => derived::element, method: CropMethod = CropMethod::Bilinear } -> output
}

impl CropAndResizeGradImage {
    fn crops(&self) -> Crops<'_> {
        let is_nearest = self.method == CropMethod::Nearest;
        Crops { gradient: &self.grads, boxes: &self.boxes, box_ind: &self.box_ind, is_nearest }
    }
}

impl HostRules for CropAndResizeGradImage {
    fn infer(&self) -> Result<Type> {
        let image = spelled_shape("image_size", &self.image_size, 4)?;
        self.crops().verify(&image)?;
        Ok(Type::tensor(image, self.dtype))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (sizes, gradient) = (self.infer()?.static_dims()?, self.grads.slice::<f32>()?);
        let mut sums = zeroed::<f64>(&sizes)?;
        self.crops().for_each(
            &sizes,
            |Sample { start, corners, shares: [down, aside], .. }| {
                let weights = [1.0 - down, down].map(|row| [row * (1.0 - aside), row * aside]);
                for (corner, weight) in corners.into_iter().zip(weights.as_flattened()) {
                    let pairs = sums[corner..][..sizes[3]].iter_mut().zip(&gradient[start..]);
                    pairs.for_each(|(sum, x)| *sum += f64::from(weight * x));
                }
            },
        )?;
        narrow(&sizes, sums, self.dtype)
    }
}

host_op! {
    /// The gradient of a bilinear `tf.CropAndResize` for its boxes.
    Pure "tf.CropAndResizeGradBoxes" CropAndResizeGradBoxes(grads: Float, image: Real, boxes: Float, box_ind: Index)
        { method: CropMethod = CropMethod::Bilinear } -> output
}

impl CropAndResizeGradBoxes {
    fn crops(&self) -> Crops<'_> {
        Crops {
            gradient: &self.grads,
            boxes: &self.boxes,
            box_ind: &self.box_ind,
            is_nearest: false,
        }
    }
}

impl HostRules for CropAndResizeGradBoxes {
    fn verify(&self) -> Result<()> {
        ensure!(self.method == CropMethod::Bilinear, "needs the method 'bilinear'");
        self.image.expect_rank("image", 4)?;
        self.crops().verify(self.image.shape())
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(shaped([self.box_ind.dim(0), 4.into()]), DType::F32))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (image, crops) = (sizes_of::<4>(&self.image)?, sizes_of::<4>(&self.grads)?);
        let (pixels, gradient) = (widen::<f32>(self.image.data()?)?, self.grads.slice::<f32>()?);
        let mut sums = zeroed::<f32>(&[crops[0], 4])?;
        self.crops().for_each(
            &image,
            |Sample { crop, place, start, corners, shares: [down, aside] }| {
                let mut slopes = [0.0; 2];
                for (channel, x) in gradient[start..][..image[3]].iter().enumerate() {
                    let [a, b, c, d] = corners.map(|corner| pixels[corner + channel]);
                    slopes[0] += x * ((1.0 - aside) * (c - a) + aside * (d - b));
                    slopes[1] += x * ((1.0 - down) * (b - a) + down * (d - c));
                }
                for axis in 0..2 {
                    let (gaps, slope) =
                        (crops[1 + axis] - 1, slopes[axis] * (image[1 + axis] - 1) as f32);
                    let along = if gaps == 0 { 0.5 } else { place[axis] as f32 / gaps as f32 };
                    sums[4 * crop + axis] += slope * (1.0 - along);
                    sums[4 * crop + 2 + axis] += slope * along;
                }
            },
        )?;
        Ok(Tensor::from_vec(&[crops[0], 4], sums)?)
    }
}
