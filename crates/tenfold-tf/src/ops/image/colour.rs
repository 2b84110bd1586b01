//! Hue, saturation and contrast.

use crate::ops::prelude::*;

op! {
    /// Hue, saturation and value, each from 0 to 1, for red, green and blue.
    Pure "tf.RGBToHSV" RGBToHSV(images: Float) -> output
}

impl Rules for RGBToHSV {
    fn infer(&self) -> Result<Type> {
        three_channels(&self.images, 1)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.images).precisely(|x| {
            let colour = Colour::of(x);
            b.concatenate(&[colour.sextant() / 6, colour.saturation(), colour.value], -1)
        }))
    }
}

op! {
    /// Red, green and blue, for hue, saturation and value.
    Pure "tf.HSVToRGB" HSVToRGB(images: Float) -> output
}

impl Rules for HSVToRGB {
    fn infer(&self) -> Result<Type> {
        three_channels(&self.images, 1)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.images).precisely(|x| {
            let [hue, saturation, value] = channels(x);
            let paled = |pure: Expr<'b>| (1 - saturation + saturation * pure) * value;
            b.concatenate(&pure_colour(hue * 6).map(paled), -1)
        }))
    }
}

op! {
    /// Turns the hue of each RGB pixel by `delta` of a circle.
    Pure "tf.AdjustHue" AdjustHue(images: Float, delta: Float) -> output
}

impl Rules for AdjustHue {
    fn infer(&self) -> Result<Type> {
        self.delta.expect_rank("delta", 0)?;
        three_channels(&self.images, 3)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.images).precisely(|x| {
            let colour = Colour::of(x);
            let turned = colour.sextant() + 6 * b.expr(&self.delta).convert(x.dtype());
            let pure = pure_colour(turned - 6 * (turned / 6).floor());
            b.concatenate(&pure.map(|pure| colour.value - colour.range * (1 - pure)), -1)
        }))
    }
}

op! {
    /// Multiplies the saturation of each RGB pixel by `scale`, keeping it between 0 and 1.
    Pure "tf.AdjustSaturation" AdjustSaturation(images: Float, scale: Float) -> output
}

impl Rules for AdjustSaturation {
    fn infer(&self) -> Result<Type> {
        self.scale.expect_rank("scale", 0)?;
        three_channels(&self.images, 3)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.images).precisely(|x| {
            let colour @ Colour { value, range, .. } = Colour::of(x);
            let saturation = colour.saturation() * b.expr(&self.scale).convert(x.dtype());
            let stretch = range.gt(0).select(saturation.clamp(0, 1) * value / range, 0);
            b.concatenate(&colour.rgb.map(|channel| value - (value - channel) * stretch), -1)
        }))
    }
}

op! {
    /// Multiplies each pixel's distance from its channel's mean by `contrast_factor`.
    Pure "tf.AdjustContrastv2" AdjustContrastv2(images: Float, contrast_factor: Float) -> output
}

impl Rules for AdjustContrastv2 {
    fn infer(&self) -> Result<Type> {
        self.images.expect_rank_at_least("images", 3)?;
        self.contrast_factor.expect_rank("contrast_factor", 0)?;
        Ok(self.images.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.images).precisely(|x| contrasted(x, b.expr(&self.contrast_factor))))
    }
}

op! {
    /// Like `tf.AdjustContrastv2`, giving floats that are kept between two values.
    Pure "tf.AdjustContrast"
    AdjustContrast(images: Real, contrast_factor: Float, min_value: Float, max_value: Float) -> output
}

impl Rules for AdjustContrast {
    fn infer(&self) -> Result<Type> {
        self.images.expect_rank_at_least("images", 3)?;
        self.contrast_factor.expect_rank("contrast_factor", 0)?;
        self.min_value.expect_rank("min_value", 0)?;
        self.max_value.expect_rank("max_value", 0)?;
        Ok(self.images.ty.with_element(DType::F32))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = contrasted(b.expr(&self.images).convert(DType::F32), b.expr(&self.contrast_factor));
        Ok(x.minimum(b.expr(&self.max_value)).maximum(b.expr(&self.min_value)))
    }
}

fn contrasted<'b>(x: Expr<'b>, factor: Expr<'b>) -> Expr<'b> {
    let mean = x.sum_keepdims([-3, -2]) / (x.dim(-3) * x.dim(-2));
    (x - mean) * factor.convert(x.dtype()) + mean
}

fn three_channels(images: &Operand, least_rank: usize) -> Result<Type> {
    images.expect_rank_at_least("images", least_rank)?;
    let channels = images.dim_from_end(1);
    ensure!(channels.is_compatible(3), "needs 3 channels, but got {channels}");
    Ok(images.ty.clone())
}

fn channels(x: Expr) -> [Expr; 3] {
    [0, 1, 2].map(|channel| x.slice_axis(-1, channel..channel + 1))
}

/// The red, green and blue of the fullest colour whose hue is `sextant`, from 0 to 6.
fn pure_colour(sextant: Expr) -> [Expr; 3] {
    [(sextant - 3).abs() - 1, 2 - (sextant - 2).abs(), 2 - (sextant - 4).abs()]
        .map(|x| x.clamp(0, 1))
}

#[derive(Clone, Copy)]
struct Colour<'b> {
    rgb: [Expr<'b>; 3],
    /// The largest channel, and its distance from the smallest.
    value: Expr<'b>,
    range: Expr<'b>,
}

impl<'b> Colour<'b> {
    fn of(x: Expr<'b>) -> Colour<'b> {
        let rgb @ [red, green, blue] = channels(x);
        let value = red.maximum(green).maximum(blue);
        Colour { rgb, value, range: value - red.minimum(green).minimum(blue) }
    }

    fn saturation(self) -> Expr<'b> {
        self.value.gt(0).select(self.range / self.value, 0)
    }

    /// The hue, from 0 to 6.
    fn sextant(self) -> Expr<'b> {
        let Colour { rgb: [red, green, blue], value, range } = self;
        let not_red = green.eq(value).select(blue - red + 2 * range, red - green + 4 * range);
        let hue = range.gt(0).select(red.eq(value).select(green - blue, not_red) / range, 0);
        hue.lt(0).select(hue + 6, hue)
    }
}
