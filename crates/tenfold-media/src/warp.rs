//! Reading images at computed positions: crops of boxes, and projective transforms.

use crate::{Images, Samples};

/// What crops have in common.
pub struct Crops<'a> {
    /// The images must not be empty.
    pub images: Images<'a>,
    /// The rows and columns of a crop.
    pub size: [usize; 2],
    pub is_nearest: bool,
    /// The value beyond the edges.
    pub outside: f32,
}

/// A position between two pixels, and the share of the second.
pub type Between = (usize, usize, f32);

impl Crops<'_> {
    /// Fills `crop` from a box of one image, whose corners are fractions of its size.
    pub fn write(&self, image: usize, corners: [f32; 4], crop: &mut [f32]) {
        let size: usize = self.images.shape[1..].iter().product();
        match self.images.samples {
            Samples::Bytes(all) => self.write_typed(&all[image * size..], corners, crop),
            Samples::Floats(all) => self.write_typed(&all[image * size..], corners, crop),
        }
    }

    fn write_typed<T: Copy + Into<f32>>(&self, image: &[T], corners: [f32; 4], crop: &mut [f32]) {
        match self.images.shape[3] {
            1 => self.write_channels(image, corners, crop, 1),
            3 => self.write_channels(image, corners, crop, 3),
            channels => self.write_channels(image, corners, crop, channels),
        }
    }

    #[inline(always)] // so that a constant number of channels unrolls the inner loop
    fn write_channels<T: Copy + Into<f32>>(
        &self,
        image: &[T],
        [top, left, bottom, right]: [f32; 4],
        crop: &mut [f32],
        channels: usize,
    ) {
        let [_, height, width, _] = self.images.shape;
        let columns: Vec<_> =
            crop_positions(self.size[1], width, [left, right], self.is_nearest).collect();
        let rows = crop.chunks_exact_mut(columns.len() * channels);
        for (row, y) in
            rows.zip(crop_positions(self.size[0], height, [top, bottom], self.is_nearest))
        {
            for (pixel, &x) in row.chunks_exact_mut(channels).zip(&columns) {
                let (Some((above, below, down)), Some((before, after, across))) = (y, x) else {
                    pixel.fill(self.outside);
                    continue;
                };
                let at = |y: usize, x: usize| &image[(y * width + x) * channels..][..channels];
                let (a, b) = (at(above, before), at(above, after));
                let (c, d) = (at(below, before), at(below, after));
                if self.is_nearest {
                    pixel.iter_mut().zip(a).for_each(|(to, &from)| *to = from.into());
                    continue;
                }
                let mix = |from: f32, to: f32, share: f32| from + (to - from) * share;
                for ((((to, &a), &b), &c), &d) in pixel.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    *to =
                        mix(mix(a.into(), b.into(), across), mix(c.into(), d.into(), across), down);
                }
            }
        }
    }
}

/// Where each of a crop's `count` pixels lies along an axis of `size`, unless that is outside. The
/// crop's ends are fractions of the size, which is not 0.
pub fn crop_positions(
    count: usize,
    size: usize,
    [start, end]: [f32; 2],
    is_nearest: bool,
) -> impl Iterator<Item = Option<Between>> {
    let (last, extent) = (size - 1, (size - 1) as f32);
    let step = (end - start) * extent / (count - 1) as f32;
    (0..count).map(move |at| {
        let x = match count {
            1 => 0.5 * (start + end) * extent,
            _ => start * extent + at as f32 * step,
        };
        let x = Some(x).filter(|x| (0.0..=extent).contains(x))?;
        let before = ((if is_nearest { x.round() } else { x }) as usize).min(last);
        let share = x - before as f32;
        Some((before, (before + usize::from(share > 0.0)).min(last), share))
    })
}

/// What lies beyond the edges of an image.
#[derive(Clone, Copy)]
pub enum Beyond {
    Constant,
    Nearest,
    Reflect,
    Wrap,
}

impl Beyond {
    fn fold(self, x: f32, size: usize) -> f32 {
        let (length, last) = (size as f32, size as f32 - 1.0);
        let whole = |x: f32| x as i64 as f32;
        let folded = match self {
            Beyond::Constant => return x,
            _ if (0.0..=last).contains(&x) => return x,
            _ if size <= 1 => 0.0,
            Beyond::Nearest => x,
            Beyond::Reflect => match x - 2.0 * length * whole(x / (2.0 * length)) {
                near if near < -length => near + 2.0 * length,
                near if x < 0.0 => -near - 1.0,
                near if near >= length => 2.0 * length - near - 1.0,
                near => near,
            },
            Beyond::Wrap if x < 0.0 => x + length * (whole(-x / last) + 1.0),
            Beyond::Wrap => x - length * whole(x / last),
        };
        folded.max(0.0).min(last)
    }
}

/// A projective transform from the positions of a new image to those of an old one.
pub struct Projection {
    /// The first eight entries of a 3 x 3 matrix whose last is 1.
    pub matrix: [f32; 8],
    pub beyond: Beyond,
    /// The rows and columns of the old image.
    pub old: [usize; 2],
    /// The columns of the new image.
    pub width: usize,
}

impl Projection {
    /// Copies the nearest pixels, each of which has as many bytes as `fill`.
    pub fn nearest(&self, image: &[u8], fill: &[u8], output: &mut [u8]) {
        // Pixels of the usual sizes are copied without a call.
        match fill.len() {
            1 => self.nearest_sized(image, fill, output, 1),
            3 => self.nearest_sized(image, fill, output, 3),
            4 => self.nearest_sized(image, fill, output, 4),
            12 => self.nearest_sized(image, fill, output, 12),
            size => self.nearest_sized(image, fill, output, size),
        }
    }

    /// Blends the four nearest pixels, each of which has as many channels as `fill`.
    pub fn bilinear(&self, image: &[f32], fill: &[f32], output: &mut [f32]) {
        match fill.len() {
            1 => self.bilinear_sized(image, fill, output, 1),
            3 => self.bilinear_sized(image, fill, output, 3),
            size => self.bilinear_sized(image, fill, output, size),
        }
    }

    #[inline(always)]
    fn nearest_sized(&self, image: &[u8], fill: &[u8], output: &mut [u8], size: usize) {
        self.each_pixel(output, &fill[..size], |y, x, pixel| {
            pixel.copy_from_slice(self.read(image, &fill[..size], y.round(), x.round()));
        });
    }

    #[inline(always)]
    fn bilinear_sized(&self, image: &[f32], fill: &[f32], output: &mut [f32], size: usize) {
        self.each_pixel(output, &fill[..size], |y, x, pixel| {
            let (top, left) = (floor(y), floor(x));
            let (bottom, right) = (top + 1.0, left + 1.0);
            let at = |y, x| self.read(image, &fill[..size], y, x);
            let (a, b, c, d) = (at(top, left), at(top, right), at(bottom, left), at(bottom, right));
            for ((((to, a), b), c), d) in pixel.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                let upper = (right - x) * a + (x - left) * b;
                let lower = (right - x) * c + (x - left) * d;
                *to = (bottom - y) * upper + (y - top) * lower;
            }
        });
    }

    #[inline(always)]
    fn each_pixel<T: Copy>(
        &self,
        output: &mut [T],
        fill: &[T],
        write: impl Fn(f32, f32, &mut [T]),
    ) {
        let m = self.matrix;
        for (y, row) in output.chunks_exact_mut(self.width * fill.len()).enumerate() {
            for (x, pixel) in row.chunks_exact_mut(fill.len()).enumerate() {
                let (y, x) = (y as i32 as f32, x as i32 as f32);
                let depth = m[6] * x + m[7] * y + 1.0;
                if depth == 0.0 {
                    pixel.copy_from_slice(fill);
                    continue;
                }
                let old_x = self.beyond.fold((m[0] * x + m[1] * y + m[2]) / depth, self.old[1]);
                let old_y = self.beyond.fold((m[3] * x + m[4] * y + m[5]) / depth, self.old[0]);
                write(old_y, old_x, pixel);
            }
        }
    }

    #[inline(always)]
    fn read<'a, T>(&self, image: &'a [T], fill: &'a [T], y: f32, x: f32) -> &'a [T] {
        let (row, column) = (y as i32 as usize, x as i32 as usize);
        if y >= 0.0 && x >= 0.0 && row < self.old[0] && column < self.old[1] {
            &image[(row * self.old[1] + column) * fill.len()..][..fill.len()]
        } else {
            fill
        }
    }
}

/// `f32::floor` is a call on the oldest x86-64 processors, for which this is compiled.
fn floor(x: f32) -> f32 {
    let whole = if x.abs() < 1e9 { x as i32 as f32 } else { x };
    whole - f32::from(whole > x)
}
