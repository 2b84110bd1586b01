//! Resizing images. Positions are computed in `float32`, since TensorFlow's rounding picks pixels.

use tenfold_ir::{Scalar, Tensor};

use super::prelude::*;

family![ResizeBilinear, ResizeNearestNeighbor];

op! {
    /// Resizes images to `size`, blending the four nearest pixels.
    Pure "tf.ResizeBilinear" ResizeBilinear(images: Real, size: Index)
        { align_corners: bool = false, half_pixel_centers: bool = false } -> resized_images
}

impl ResizeBilinear {
    /// Resizes floats of any type.
    pub(super) fn blend<'b>(&self, mut x: Expr<'b>, sizes: &[usize]) -> Result<Expr<'b>> {
        let b = x.builder();
        let alignment = Alignment { corners: self.align_corners, centres: self.half_pixel_centers };
        for axis in [2, 1] {
            let [before, after, share] =
                alignment.neighbours(b, x.dtype(), x.dim(axis), sizes[axis])?;
            let (before, after) = (x.take(before, axis), x.take(after, axis));
            x = before + (after - before) * share.along(axis, before);
        }
        Ok(x)
    }
}

impl Rules for ResizeBilinear {
    fn verify(&self) -> Result<()> {
        expect_one_alignment(self.align_corners, self.half_pixel_centers)
    }

    fn infer(&self) -> Result<Type> {
        Ok(resized_type(&self.images, &self.size)?.with_element(DType::F32))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        self.blend(b.expr(&self.images).convert(DType::F32), &self.declared.sizes()?)
    }

    fn flops(&self) -> u64 {
        self.declared.elements().saturating_mul(9)
    }
}

op! {
    /// Resizes images to `size`, copying the nearest pixel.
    Pure "tf.ResizeNearestNeighbor" ResizeNearestNeighbor(images: Real, size: Index)
        { align_corners: bool = false, half_pixel_centers: bool = false } -> resized_images
}

impl Rules for ResizeNearestNeighbor {
    fn verify(&self) -> Result<()> {
        expect_one_alignment(self.align_corners, self.half_pixel_centers)
    }

    fn infer(&self) -> Result<Type> {
        resized_type(&self.images, &self.size)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (mut x, sizes) = (b.expr(&self.images), self.declared.sizes()?);
        let alignment = Alignment { corners: self.align_corners, centres: self.half_pixel_centers };
        for axis in [2, 1] {
            x = x.take(alignment.nearest(b, x.dim(axis), sizes[axis])?, axis);
        }
        Ok(x)
    }
}

/// Whether the corner pixels of two images lie on each other, and whether a pixel is at its centre.
#[derive(Clone, Copy)]
pub(super) struct Alignment {
    pub corners: bool,
    pub centres: bool,
}

impl Alignment {
    /// For each new pixel, the old ones before and after it, and the share of the second.
    pub fn neighbours(
        self,
        b: &Builder,
        dtype: DType,
        old: usize,
        new: usize,
    ) -> Result<[Expr<'_>; 3]> {
        let scale = scale(old, new, self.corners);
        let source = |at: f32| if self.centres { (at + 0.5) * scale - 0.5 } else { at * scale };
        Ok([
            pixels(b, old, new, |at| source(at).floor())?,
            pixels(b, old, new, |at| source(at).ceil())?,
            table(b, dtype, new, |at| (source(at) - source(at).floor()).into())?,
        ])
    }

    /// For each new pixel, the nearest old one.
    pub fn nearest(self, b: &Builder, old: usize, new: usize) -> Result<Expr<'_>> {
        let scale = scale(old, new, self.corners);
        pixels(b, old, new, |at| match (self.corners, self.centres) {
            (true, _) => (at * scale).round(),
            (_, true) => ((at + 0.5) * scale).floor(),
            _ => (at * scale).floor(),
        })
    }
}

pub(super) fn expect_one_alignment(corners: bool, centres: bool) -> Result<()> {
    ensure!(!(corners && centres), "cannot have both 'align_corners' and 'half_pixel_centers'");
    Ok(())
}

pub(super) fn resized_type(images: &Operand, size: &Operand) -> Result<Type> {
    images.expect_rank("images", 4)?;
    size.expect_shape("size", &Shape::from_iter([2]))?;
    let new = size.to_shape("size")?;
    let dims = [images.dim(0), new.dim(0), new.dim(1), images.dim(3)];
    let is_empty = (1..4).any(|axis| images.dim(axis) == 0 || dims[axis] == 0);
    ensure!(!is_empty, "needs images that are not empty, before and after");
    images.with_dims(dims)
}

/// The distance in the old image between neighbours in the new one.
pub(super) fn scale(old: usize, new: usize, align_corners: bool) -> f32 {
    if align_corners && old > 1 && new > 1 {
        (old - 1) as f32 / (new - 1) as f32
    } else {
        old as f32 / new as f32
    }
}

/// The pixel that each new one reads, kept inside the old image.
fn pixels(b: &Builder, old: usize, new: usize, source: impl Fn(f32) -> f32) -> Result<Expr<'_>> {
    table(b, super::formulas::index_type(old), new, |at| (source(at) as usize).min(old - 1).into())
}

fn table(
    b: &Builder,
    dtype: DType,
    count: usize,
    entry: impl Fn(f32) -> Scalar,
) -> Result<Expr<'_>> {
    Ok(b.tensor(Tensor::from_fn(dtype, &[count], |at| entry(at as f32))?))
}

gradients! { |op, g|
    ResizeBilinear(x) => op.like("ResizeBilinearGrad", &[g, x]);
    ResizeNearestNeighbor(x) => op.like("ResizeNearestNeighborGrad", &[g, x.length(1).pack(&[x.length(2)])]);
}
