//! Resizing by separable filters. Positions are computed in `f32`, as TensorFlow's are.

use std::f32::consts::PI;
use std::ops::Range;

use crate::{Images, Result, Samples, affordable, zeros};

/// For each new pixel along one axis, the weights of a run of old ones.
pub struct Filter {
    /// The first old pixel, and the place of the weights.
    spans: Vec<(usize, Range<usize>)>,
    weights: Vec<f32>,
}

/// The shape of a filter, as a function of the distance in pixels.
#[derive(Clone, Copy)]
pub enum Kernel {
    Lanczos(f32),
    Gaussian,
    Box,
    Triangle,
    KeysCubic,
    MitchellCubic,
}

impl Kernel {
    fn radius(self) -> f32 {
        match self {
            Kernel::Lanczos(radius) => radius,
            Kernel::Gaussian => 1.5,
            Kernel::Box | Kernel::Triangle => 1.0,
            Kernel::KeysCubic | Kernel::MitchellCubic => 2.0,
        }
    }

    fn at(self, x: f32) -> f32 {
        match self {
            _ if x >= self.radius() => 0.0,
            Kernel::Lanczos(_) if x <= 1e-3 => 1.0,
            Kernel::Lanczos(radius) => {
                radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x)
            }
            Kernel::Gaussian => (-2.0 * x * x).exp(),
            Kernel::Box if x == 0.5 => 0.5,
            Kernel::Box => f32::from(x < 0.5),
            Kernel::Triangle => 1.0 - x,
            Kernel::KeysCubic => cubic(-0.5, x),
            Kernel::MitchellCubic if x < 1.0 => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
            Kernel::MitchellCubic => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
        }
    }
}

/// Keys's cubic with the slope `a` at 1, for `x` up to 2.
fn cubic(a: f64, x: f32) -> f32 {
    let x = f64::from(x);
    let near = ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
    (if x < 1.0 { near } else { a * (((x - 5.0) * x + 8.0) * x - 4.0) }) as f32
}

impl Filter {
    /// Blends four pixels. `step` is the distance in old pixels between new ones.
    pub fn bicubic(old: usize, new: usize, step: f32, half_pixel_centers: bool) -> Result<Filter> {
        // TensorFlow takes its weights from a table with this many entries for each pixel.
        const ENTRIES: f32 = 1024.0;
        let mut filter = Filter::with_room(new, 4)?;
        for at in (0..new).map(|at| at as f32) {
            let source = if half_pixel_centers { (at + 0.5) * step - 0.5 } else { at * step };
            let fraction = ((source - source.floor()) * ENTRIES).round_ties_even() / ENTRIES;
            let slope = if half_pixel_centers { -0.5 } else { -0.75 };
            let tap = |tap: i64| {
                (source.floor() as i64 + tap, cubic(slope, (tap as f32 - fraction).abs()))
            };
            let taps = (-1..=2).map(tap);
            if half_pixel_centers {
                filter.push(old, taps.filter(|(pixel, _)| (0..old as i64).contains(pixel)));
                filter.normalize_last();
            } else {
                filter.push(old, taps);
            }
        }
        Ok(filter)
    }

    /// Averages the old pixels that each new one covers.
    pub fn area(old: usize, new: usize, step: f32) -> Result<Filter> {
        let mut filter = Filter::with_room(new, step as usize + 2)?;
        for at in 0..new {
            let (start, end) = (at as f32 * step, (at + 1) as f32 * step);
            let share = |pixel: i64| (end.min((pixel + 1) as f32) - start.max(pixel as f32)) / step;
            let pixels = start.floor() as i64..end.ceil() as i64;
            filter.push(old, pixels.map(|pixel| (pixel, share(pixel))));
        }
        Ok(filter)
    }

    /// Moves the old position `x` to `x * scale + shift`. To antialias is to widen the kernel as
    /// much as the image shrinks.
    pub fn sampling(
        [old, new]: [usize; 2],
        kernel: Kernel,
        (scale, shift): (f32, f32),
        antialias: bool,
    ) -> Result<Filter> {
        let step = 1.0 / scale;
        let stretch = if antialias { step.max(1.0) } else { 1.0 };
        let reach = kernel.radius() * stretch;
        let mut filter = Filter::with_room(new, ((2.0 * reach + 2.0) as usize).min(old))?;
        for at in 0..new {
            let source = (at as f32 + 0.5) * step + -step * shift;
            let ends = [(source - reach - 0.5).ceil(), (source + reach - 0.5).floor()];
            let [first, last] = ends.map(|end| (end as i64).clamp(0, old as i64 - 1));
            let is_inside = (0.0..=old as f32).contains(&source);
            let distance = |pixel: i64| ((pixel as f32 + 0.5 - source) * (1.0 / stretch)).abs();
            let pixels = if is_inside { first..last + 1 } else { 0..0 };
            filter.push(old, pixels.map(|pixel| (pixel, kernel.at(distance(pixel)))));
            filter.normalize_last();
        }
        Ok(filter)
    }

    /// The filter that carries a gradient from the new pixels back to the `old` ones.
    pub fn transposed(&self, old: usize) -> Result<Filter> {
        let (mut filter, mut readers) =
            (Filter::with_room(old, 1)?, zeros::<Range<usize>>(&[old])?);
        for (new, (first, weights)) in self.spans().enumerate() {
            for readers in &mut readers[first..][..weights.len()] {
                *readers = if readers.end == 0 { new } else { readers.start }..new + 1;
            }
        }
        for (pixel, readers) in readers.into_iter().enumerate() {
            let weight = |new: usize| {
                let (first, place) = &self.spans[new];
                let weight = self.weights[place.clone()].get(pixel.wrapping_sub(*first));
                (new as i64, weight.copied().unwrap_or(0.0))
            };
            filter.push(self.spans.len(), readers.map(weight));
        }
        Ok(filter)
    }

    fn with_room(new: usize, taps: usize) -> Result<Filter> {
        let spans = Vec::with_capacity(affordable::<[usize; 3]>(&[new])?);
        Ok(Filter { spans, weights: Vec::with_capacity(affordable::<f32>(&[new, taps])?) })
    }

    /// Adds a new pixel. Its taps are consecutive, and those beyond an edge read the pixel there.
    fn push(&mut self, old: usize, taps: impl Iterator<Item = (i64, f32)>) {
        let (start, mut first) = (self.weights.len(), None);
        for (pixel, weight) in taps {
            let pixel = pixel.clamp(0, old as i64 - 1) as usize;
            match self.weights.get_mut(start + pixel - *first.get_or_insert(pixel)) {
                Some(shared) => *shared += weight,
                None => self.weights.push(weight),
            }
        }
        self.spans.push((first.unwrap_or(0), start..self.weights.len()));
    }

    fn normalize_last(&mut self) {
        let start = self.spans.last().map_or(0, |(_, weights)| weights.start);
        let sum: f32 = self.weights[start..].iter().sum();
        let factor = if sum.abs() >= 1000.0 * f32::MIN_POSITIVE { 1.0 / sum } else { 0.0 };
        self.weights[start..].iter_mut().for_each(|weight| *weight *= factor);
    }

    fn spans(&self) -> impl Iterator<Item = (usize, &[f32])> {
        self.spans.iter().map(|(first, weights)| (*first, &self.weights[weights.clone()]))
    }
}

/// Filters images that are not empty, first down and then across.
pub fn resample(images: Images, down: &Filter, across: &Filter) -> Result<Vec<f32>> {
    match images.samples {
        Samples::Bytes(samples) => resample_typed(samples, images.shape, down, across),
        Samples::Floats(samples) => resample_typed(samples, images.shape, down, across),
    }
}

fn resample_typed<T: Copy + Into<f32>>(
    samples: &[T],
    [count, height, width, channels]: [usize; 4],
    down: &Filter,
    across: &Filter,
) -> Result<Vec<f32>> {
    let mut output = zeros(&[count, down.spans.len(), across.spans.len(), channels])?;
    let mut new_rows = output.chunks_exact_mut(across.spans.len() * channels);
    let length = width * channels;
    // One spare element lets a pixel of three channels be read as four.
    let mut blend = zeros(&[length + 1])?;
    for image in samples.chunks_exact(height * length) {
        for ((first, weights), new_row) in down.spans().zip(&mut new_rows) {
            blend_rows(&image[first * length..], weights, &mut blend[..length]);
            match channels {
                1 => blend_pixels::<1, 1>(&blend, across, new_row),
                2 => blend_pixels::<2, 2>(&blend, across, new_row),
                3 => blend_pixels::<3, 4>(&blend, across, new_row),
                4 => blend_pixels::<4, 4>(&blend, across, new_row),
                _ => across.spans().zip(new_row.chunks_exact_mut(channels)).for_each(
                    |((first, weights), pixel)| {
                        blend_rows(&blend[first * channels..], weights, pixel)
                    },
                ),
            }
        }
    }
    Ok(output)
}

/// Sums consecutive rows of the length of `sums`, four in each pass.
fn blend_rows<T: Copy + Into<f32>>(rows: &[T], weights: &[f32], sums: &mut [f32]) {
    let length = sums.len();
    let row = |index: usize| &rows[index * length..][..length];
    sums.fill(0.0);
    let (fours, rest) = weights.as_chunks::<4>();
    for (index, w) in fours.iter().enumerate() {
        let [a, b, c, d] = [0, 1, 2, 3].map(|offset| row(4 * index + offset));
        for ((((sum, &a), &b), &c), &d) in sums.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *sum += w[0] * a.into() + w[1] * b.into() + w[2] * c.into() + w[3] * d.into();
        }
    }
    for (index, weight) in rest.iter().enumerate() {
        let row = row(4 * fours.len() + index);
        sums.iter_mut().zip(row).for_each(|(sum, &x)| *sum += weight * x.into());
    }
}

fn blend_pixels<const CHANNELS: usize, const LANES: usize>(
    row: &[f32],
    across: &Filter,
    new_row: &mut [f32],
) {
    for ((first, weights), pixel) in across.spans().zip(new_row.as_chunks_mut::<CHANNELS>().0) {
        let mut sums = [0.0; LANES];
        for (tap, weight) in weights.iter().enumerate() {
            let old = &row[(first + tap) * CHANNELS..][..LANES];
            sums.iter_mut().zip(old).for_each(|(sum, x)| *sum += weight * x);
        }
        pixel.copy_from_slice(&sums[..CHANNELS]);
    }
}
