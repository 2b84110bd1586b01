//! Windows of images that may reach beyond them, where they hold noise.

use tenfold_ir::attribute_enum;

use super::dice::Dice;
use crate::ops::pixels::{shaped, sizes_of, zeroed};
use crate::ops::prelude::*;
use crate::ops::random::philox::{Philox, normals};

attribute_enum! {
    /// What a glimpse holds beyond its image. Without a name, `uniform_noise` picks one of two.
    pub GlimpseNoise { Unnamed = "", Uniform = "uniform", Gaussian = "gaussian", Zero = "zero" }
}

macro_rules! glimpses {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident $always_middle:literal;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(input: Float, size: Index, offsets: Float) {
                centered: bool = true,
                normalized: bool = true,
                uniform_noise: bool = true,
                noise: GlimpseNoise = GlimpseNoise::Uniform,
            } -> glimpse
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Type> {
                chosen_noise(self.noise, self.uniform_noise)?;
                self.input.expect_rank("input", 4)?;
                self.size.expect_shape("size", &Shape::from_iter([2]))?;
                self.offsets.expect_shape("offsets", &shaped([self.input.dim(0), 2.into()]))?;
                let size = self.size.to_shape("size")?;
                self.input.with_dims([self.input.dim(0), size.dim(0), size.dim(1), self.input.dim(3)])
            }

            fn run(&self, _: &Host) -> Result<Tensor> {
                let is_middle = $always_middle || (self.centered && self.normalized);
                let corner = |offset: f32, old: f32, new: f32| {
                    let x = if self.normalized { offset * old } else { offset };
                    let x = if self.centered { (if is_middle { x / 2.0 } else { x }) + old / 2.0 } else { x };
                    if is_middle { x - new / 2.0 } else { x }
                };
                let (sizes, noise) = (self.infer()?.static_dims()?, chosen_noise(self.noise, self.uniform_noise)?);
                extract(&self.input, self.offsets.slice()?, &sizes, noise, corner)
            }
        }
    )*};
}

glimpses! {
    /// A window of `size` from each image, with its middle at one of `offsets`.
    "tf.ExtractGlimpse" ExtractGlimpse true;
    /// Like `tf.ExtractGlimpse`; unless offsets are centred and normalised, they place the corner.
    "tf.ExtractGlimpseV2" ExtractGlimpseV2 false;
}

fn chosen_noise(noise: GlimpseNoise, is_uniform: bool) -> Result<GlimpseNoise> {
    match (noise, is_uniform) {
        (GlimpseNoise::Unnamed | GlimpseNoise::Uniform, true) => Ok(GlimpseNoise::Uniform),
        (GlimpseNoise::Unnamed, false) => Ok(GlimpseNoise::Gaussian),
        (_, false) => Ok(noise),
        (_, true) => bail!("cannot have both 'uniform_noise' and {} noise", noise.name()),
    }
}

/// `corner` gives a window's first position from its offset, the image's size and its own.
fn extract(
    input: &Operand,
    offsets: &[f32],
    sizes: &[usize],
    noise: GlimpseNoise,
    corner: impl Fn(f32, f32, f32) -> f32,
) -> Result<Tensor> {
    let (old @ [_, height, width, channels], mut output) =
        (sizes_of(input)?, zeroed::<f32>(sizes)?);
    let (images, size) = (input.slice::<f32>()?, height * width * channels);
    for (index, glimpse) in
        output.chunks_exact_mut(sizes[1..].iter().product::<usize>().max(1)).enumerate()
    {
        // Along each axis: where the shared part starts in the image and in the glimpse, and its length.
        let [(top, down, rows), (left, across, columns)] = [1, 2].map(|axis| {
            let start = i64::from(corner(
                offsets[2 * index + axis - 1],
                old[axis] as f32,
                sizes[axis] as f32,
            ) as i32);
            let length = (start + sizes[axis] as i64).min(old[axis] as i64) - start.max(0);
            (start.max(0) as usize, (-start).max(0) as usize, length.max(0) as usize)
        });
        let (image, length) = (&images[index * size..][..size], columns * channels);
        if (rows, columns) != (sizes[1], sizes[2]) && noise != GlimpseNoise::Zero && size > 0 {
            fill_with_noise(glimpse, image, channels, noise);
        }
        for y in (0..rows).filter(|_| length > 0) {
            let row = &image[((top + y) * width + left) * channels..][..length];
            glimpse[((down + y) * sizes[2] + across) * channels..][..length].copy_from_slice(row);
        }
    }
    Ok(Tensor::from_vec(sizes, output)?)
}

/// Uniform noise spans the image's values. Gaussian noise has each channel's mean and deviation.
fn fill_with_noise(glimpse: &mut [f32], image: &[f32], channels: usize, noise: GlimpseNoise) {
    let mut dice = Dice::new(Philox::seeded(0, 0));
    let step = if noise == GlimpseNoise::Uniform { 1 } else { channels };
    for first in 0..step {
        let values = || image[first..].iter().copied().step_by(step);
        let (low, high) =
            (values().fold(f32::INFINITY, f32::min), values().fold(f32::NEG_INFINITY, f32::max));
        let slots = glimpse[first..].iter_mut().step_by(step);
        if noise == GlimpseNoise::Uniform {
            slots.for_each(|slot| *slot = low + dice.float() * (high - low));
            continue;
        }
        let count = (image.len() / step) as f64;
        let mean = values().map(f64::from).sum::<f64>() / count;
        let deviation =
            (values().map(|x| (f64::from(x) - mean).powi(2)).sum::<f64>() / count).sqrt() as f32;
        slots.for_each(|slot| {
            *slot =
                (mean as f32 + deviation * normals(dice.word(), dice.word())[0]).max(low).min(high)
        });
    }
}
