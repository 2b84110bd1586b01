//! Choosing a part of an image.

use super::dice::{Dice, Stream};
use crate::ops::pixels::{float_of, shaped, sizes_of};
use crate::ops::prelude::*;
use crate::ops::random::philox::Philox;

/// Declares a version. The last two expressions give the share to cover and the dice.
macro_rules! distortions {
    ($($(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident($($operand:ident: $constraint:ident $shape:expr),*)
       { $($attributes:tt)* } = |$op:ident, $host:ident| $coverage:expr, $dice:expr;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            $kind $name $view(image_size: Int, bounding_boxes: Float $(, $operand: $constraint)*) {
                $($attributes)*
                aspect_ratio_range: List<f32> = [0.75, 1.33].into(),
                area_range: List<f32> = [0.05, 1.0].into(),
                max_attempts: i32 = 100,
                use_image_if_no_bounding_boxes: bool = false,
            } -> begin, size, bboxes
        }

        impl $view {
            fn distortion(&self) -> Result<Distortion> {
                let (aspects, areas) = (&self.aspect_ratio_range, &self.area_range);
                Distortion::new(aspects, areas, self.max_attempts, self.use_image_if_no_bounding_boxes)
            }
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                self.image_size.expect_shape("image_size", &Shape::from_iter([3]))?;
                self.bounding_boxes.expect_shape("bounding_boxes", &shaped([Dim::UNKNOWN, Dim::UNKNOWN, 4.into()]))?;
                $(self.$operand.expect_shape(stringify!($operand), &$shape)?;)*
                self.distortion().map(drop)
            }

            fn infer(&self) -> Result<[Type; 3]> {
                let vector = self.image_size.with_dims([3])?;
                Ok([vector.clone(), vector, Type::ranked(&[1, 1, 4], DType::F32)])
            }

            fn run(&self, $host: &Host) -> Result<[Tensor; 3]> {
                let $op = self;
                $op.distortion()?.run(&$op.image_size, $op.bounding_boxes.slice()?, $coverage, $dice)
            }
        }
    )*};
}

distortions! {
    /// A slice of an image that covers enough of one of the boxes, and its own box.
    Effectful "tf.SampleDistortedBoundingBox" SampleDistortedBoundingBox()
        { seed: i64 = 0, seed2: i64 = 0, min_object_covered: f32 = 0.1, } =
        |op, host| op.min_object_covered, reserve(host, [op.seed, op.seed2], 4 * op.max_attempts as usize)?;

    /// Like `tf.SampleDistortedBoundingBox`, with the share to cover as an operand.
    Effectful "tf.SampleDistortedBoundingBoxV2" SampleDistortedBoundingBoxV2(min_object_covered: Float Shape::SCALAR)
        { seed: i64 = 0, seed2: i64 = 0, } =
        |op, host| float_of(&op.min_object_covered)?, reserve(host, [op.seed, op.seed2], 4 * op.max_attempts as usize)?;

    /// Like `tf.SampleDistortedBoundingBoxV2`, and the same for the same `seed`.
    Pure "tf.StatelessSampleDistortedBoundingBox"
    StatelessSampleDistortedBoundingBox(min_object_covered: Float Shape::SCALAR, seed: Index Shape::from_iter([2])) {} =
        |op, _host| float_of(&op.min_object_covered)?,
        op.seed.i64s().map(|seed| Dice::new(Philox::scrambled([seed[0] as u64, seed[1] as u64])))?;
}

fn reserve(host: &Host, [seed, seed2]: [i64; 2], words: usize) -> Result<Dice> {
    Ok(host.memo(|| Ok(Stream::new(seed, seed2)))?.reserve(words))
}

/// Top, left, bottom and right, in pixels.
type Rectangle = [i64; 4];

fn area([top, left, bottom, right]: Rectangle) -> f32 {
    ((bottom - top) * (right - left)) as f32
}

fn shared_area(a: Rectangle, b: Rectangle) -> f32 {
    let length = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0);
    (length(0) * length(1)) as f32
}

struct Distortion {
    /// The least and the most width for each unit of height.
    aspects: [f32; 2],
    /// The least and the most of the image's area.
    areas: [f32; 2],
    attempts: i32,
    /// Whether the image stands in for boxes if there are none.
    needs_no_boxes: bool,
}

impl Distortion {
    fn new(
        aspects: &[f32],
        areas: &[f32],
        attempts: i32,
        needs_no_boxes: bool,
    ) -> Result<Distortion> {
        let range = |name: &str, ends: &[f32], most: f32| {
            let pair = <[f32; 2]>::try_from(ends)
                .ok()
                .filter(|ends| ends.iter().all(|&end| end > 0.0 && end <= most));
            pair.ok_or_else(|| {
                error!("needs two numbers in (0, {most}] for '{name}', but got {ends:?}")
            })
        };
        ensure!(attempts > 0, "needs a positive 'max_attempts', but got {attempts}");
        let (aspects, areas) = (
            range("aspect_ratio_range", aspects, f32::INFINITY)?,
            range("area_range", areas, 1.0)?,
        );
        Ok(Distortion { aspects, areas, attempts, needs_no_boxes })
    }

    fn run(
        &self,
        image_size: &Operand,
        corners: &[f32],
        coverage: f32,
        mut dice: Dice,
    ) -> Result<[Tensor; 3]> {
        let sizes = image_size.i64s()?;
        ensure!(
            sizes[..2].iter().all(|size| (0..i32::MAX.into()).contains(size)),
            "cannot crop an image of size {sizes:?}"
        );
        ensure!(
            coverage >= 0.0,
            "needs 'min_object_covered' not to be negative, but got {coverage}"
        );
        if let Some(corner) = corners.iter().find(|corner| !(0.0..=1.0).contains(*corner)) {
            bail!("needs 'bounding_boxes' in [0, 1], but got {corner}");
        }
        let image = [0, 0, sizes[0], sizes[1]];
        let in_pixels = |corners: &[f32; 4]| {
            std::array::from_fn(|at| (corners[at] * sizes[at % 2] as f32) as i64)
        };
        let mut boxes: Vec<Rectangle> = corners.as_chunks().0.iter().map(in_pixels).collect();
        if boxes.is_empty() {
            ensure!(self.needs_no_boxes, "needs a box, or else 'use_image_if_no_bounding_boxes'");
            boxes.push(image);
        }
        let covers = |crop: &Rectangle| {
            boxes.iter().any(|&b| area(b) >= 1.0 && shared_area(*crop, b) / area(b) >= coverage)
        };
        let mut attempts =
            (0..self.attempts).filter_map(|_| self.attempt(sizes[0], sizes[1], &mut dice));
        let crop @ [top, left, bottom, right] = attempts.find(covers).unwrap_or(image);
        let dtype = image_size.dtype()?;
        let vector = |values: [i64; 3]| Tensor::from_fn(dtype, &[3], |at| values[at].into());
        let fractions = (0..4).map(|at| crop[at] as f32 / sizes[at % 2] as f32).collect();
        Ok([
            vector([top, left, 0])?,
            vector([bottom - top, right - left, -1])?,
            Tensor::from_vec(&[1, 1, 4], fractions)?,
        ])
    }

    /// Draws an aspect, then a height that gives an area in range, and then a place.
    fn attempt(&self, rows: i64, columns: i64, dice: &mut Dice) -> Option<Rectangle> {
        let aspect = dice.float() * (self.aspects[1] - self.aspects[0]) + self.aspects[0];
        if rows == 0 || columns == 0 || self.areas[0] > self.areas[1] {
            return None;
        }
        let nearest = |x: f32| i64::from(x.round_ties_even() as i32);
        let width_for = |height: i64| nearest(height as f32 * aspect);
        let area_for = |height: i64| (height * width_for(height)) as f32;
        let [least, most] = self.areas.map(|share| share * columns as f32 * rows as f32);
        let [shortest, mut tallest] = [least, most].map(|area| nearest((area / aspect).sqrt()));
        if width_for(tallest) > columns {
            tallest = ((columns as f64 + 0.5 - 1e-7) / f64::from(aspect)) as i64;
            tallest -= i64::from(width_for(tallest) > columns);
        }
        let mut height = tallest.min(rows);
        if shortest < height {
            height = shortest + dice.below((height - shortest + 1) as usize) as i64;
        }
        // Rounding may have left the area just outside its range.
        height += i64::from(area_for(height) < least);
        height -= i64::from(area_for(height) > most);
        let width = width_for(height);
        let fits = (least..=most).contains(&area_for(height))
            && (1..=rows).contains(&height)
            && (1..=columns).contains(&width);
        let offset = |room: i64| if room > 0 { dice.below(room as usize) as i64 } else { 0 };
        let [top, left] = fits.then(|| [rows - height, columns - width].map(offset))?;
        Some([top, left, top + height, left + width])
    }
}

host_op! {
    /// A part of one image, whose height and width `size` holds.
    Effectful "tf.RandomCrop" RandomCrop(image: Real, size: Index) { seed: i64 = 0, seed2: i64 = 0 } -> output
}

impl HostRules for RandomCrop {
    fn infer(&self) -> Result<Type> {
        self.image.expect_rank("image", 3)?;
        self.size.expect_shape("size", &Shape::from_iter([2]))?;
        let size = self.size.to_shape("size")?;
        self.image.with_dims([size.dim(0), size.dim(1), self.image.dim(2)])
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let sizes = self.infer()?.static_dims()?;
        let [height, width, channels] = sizes_of(&self.image)?;
        ensure!(
            sizes[0] <= height && sizes[1] <= width,
            "cannot crop {sizes:?} from an image of shape {}",
            self.image.shape()
        );
        let mut dice = reserve(host, [self.seed, self.seed2], 2)?;
        let offset = |room: usize| if room > 0 { dice.word() as usize % (room + 1) } else { 0 };
        let ([left, top], row) =
            ([width - sizes[1], height - sizes[0]].map(offset), sizes[1] * channels);
        Ok(self
            .image
            .data()?
            .take(&sizes, |at| ((top + at / row) * width + left) * channels + at % row)?)
    }
}
