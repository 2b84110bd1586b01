//! The discrete cosine transforms, in the fixed point of libjpeg-turbo's vector code.

use std::array::from_fn;
use std::f64::consts::{PI, SQRT_2};

use bytemuck::cast;
use wide::{i16x8, i32x4, u8x16};

use super::Block;

/// The accurate transform: the weight of each frequency in the first four samples, times 2^13.
/// The other samples mirror these, with the odd frequencies negated.
const BASIS: [[i16; 8]; 4] = [
    [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
    [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
    [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
    [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
];

/// The same for four samples of a block, times 2^14.
const HALF_BASIS: [[i32; 8]; 4] = [
    [16384, 20995, 15137, 7373, 0, -4926, -6270, -4176],
    [16384, 8697, -15137, -17799, 0, 11893, 6270, -1730],
    [16384, -8697, -15137, 17799, 0, -11893, 6270, 1730],
    [16384, -20995, 15137, -7373, 0, 4926, -6270, 4176],
];

/// The same for two samples, times 2^15.
const QUARTER_BASIS: [[i32; 8]; 2] =
    [[32768, 29692, 0, -10426, 0, 6967, 0, -5906], [32768, -29692, 0, 10426, 0, -6967, 0, 5906]];

/// Turns the blocks of one component into samples.
pub struct Inverse {
    /// The samples along each side of a block: 1, 2, 4 or 8.
    pub side: usize,
    is_fast: bool,
    steps: [i16x8; 8],
}

impl Inverse {
    pub fn new(steps: &[u16; 64], side: usize, is_accurate: bool) -> Inverse {
        let is_fast = side == 8 && !is_accurate;
        // The fast transform leaves a factor for each frequency to the quantization.
        let factors: [f64; 8] =
            from_fn(|at| if at == 0 { 1.0 } else { (at as f64 * PI / 16.0).cos() * SQRT_2 });
        let step = |at: usize| {
            let factor = (factors[at / 8] * factors[at % 8] * 16384.0).round() as u32;
            if is_fast {
                ((u32::from(steps[at]) * factor + 2048) >> 12) as i16
            } else {
                steps[at] as i16
            }
        };
        Inverse { side, is_fast, steps: cast(from_fn::<i16, 64, _>(step)) }
    }

    /// Writes the samples at the start of `plane`. A flat block has only its DC coefficient.
    #[inline(always)]
    pub fn write(&self, block: &Block, is_flat: bool, plane: &mut [u8], stride: usize) {
        let rows: [i16x8; 8] = cast(*block);
        let rows: [i16x8; 8] = from_fn(|row| rows[row] * self.steps[row]);
        let dc = i32::from(rows[0].to_array()[0]);
        let samples = match self.side {
            8 if is_flat => [[sample(if self.is_fast { dc >> 5 } else { (dc + 4) >> 3 }); 8]; 8],
            8 if self.is_fast => {
                let columns = fast(i16x8::transpose(fast(rows)));
                bytes(i16x8::transpose(from_fn(|at| columns[at] >> 5)))
            }
            8 => bytes(i16x8::transpose(accurate::<18>(i16x8::transpose(accurate::<11>(rows))))),
            4 => return reduced(&HALF_BASIS, 14, cast(rows), plane, stride),
            2 => return reduced(&QUARTER_BASIS, 15, cast(rows), plane, stride),
            _ => {
                plane[0] = sample((dc + 4) >> 3);
                return;
            }
        };
        for (row, samples) in samples.iter().enumerate() {
            plane[row * stride..][..8].copy_from_slice(samples);
        }
    }
}

fn sample(centred: i32) -> u8 {
    (centred + 128).clamp(0, 255) as u8
}

#[inline(always)]
fn bytes(rows: [i16x8; 8]) -> [[u8; 8]; 8] {
    let row = |at: usize| rows[at].saturating_add(i16x8::splat(128));
    cast(from_fn::<_, 4, _>(|pair| u8x16::narrow_i16x8(row(2 * pair), row(2 * pair + 1))))
}

/// The factorisation of Arai, Agui and Nakajima, with constants of 8 bits.
#[inline(always)]
fn fast(x: [i16x8; 8]) -> [i16x8; 8] {
    let times = |x: i16x8, factor: i16| i16x8::mul_keep_high(x << 2, i16x8::splat(factor << 6));
    let (sum, difference, outer) = (x[0] + x[4], x[0] - x[4], x[2] + x[6]);
    let inner = times(x[2] - x[6], 362) - outer;
    let even = [sum + outer, difference + inner, difference - inner, sum - outer];

    let (sum53, difference53) = (x[5] + x[3], x[5] - x[3]);
    let (sum17, difference17) = (x[1] + x[7], x[1] - x[7]);
    let shared = times(difference53 + difference17, 473);
    let first = sum17 + sum53;
    let second = times(difference53, -413) - difference53 + shared - first;
    let third = times(sum17 - sum53, 362) - second;
    let odd = [first, second, third, shared - times(difference17, 277) - third];
    from_fn(|at| if at < 4 { even[at] + odd[at] } else { even[7 - at] - odd[7 - at] })
}

/// `x * a + y * b` in 32 bits: the low lanes and then the high ones.
#[inline(always)]
pub fn weigh(x: i16x8, a: i16, y: i16x8, b: i16) -> [i32x4; 2] {
    let (x, y) = (x.to_array(), y.to_array());
    let weights = i16x8::new([a, b, a, b, a, b, a, b]);
    let low = i16x8::new([x[0], y[0], x[1], y[1], x[2], y[2], x[3], y[3]]);
    let high = i16x8::new([x[4], y[4], x[5], y[5], x[6], y[6], x[7], y[7]]);
    [low.dot(weights), high.dot(weights)]
}

/// Drops `BITS` bits, rounding to the nearest.
#[inline(always)]
pub fn narrow<const BITS: i32>([low, high]: [i32x4; 2]) -> i16x8 {
    let half = i32x4::splat(1 << (BITS - 1));
    i16x8::from_i32x8_saturate(cast([(low + half) >> BITS, (high + half) >> BITS]))
}

#[inline(always)]
fn accurate<const BITS: i32>(x: [i16x8; 8]) -> [i16x8; 8] {
    let mut samples = x;
    for (at, w) in BASIS.iter().enumerate() {
        let pair = |i: usize, j: usize| weigh(x[i], w[i], x[j], w[j]);
        let (a, b, c, d) = (pair(0, 4), pair(2, 6), pair(1, 3), pair(5, 7));
        let (even, odd) = ([a[0] + b[0], a[1] + b[1]], [c[0] + d[0], c[1] + d[1]]);
        samples[at] = narrow::<BITS>([even[0] + odd[0], even[1] + odd[1]]);
        samples[7 - at] = narrow::<BITS>([even[0] - odd[0], even[1] - odd[1]]);
    }
    samples
}

fn reduced<const SIDE: usize>(
    basis: &[[i32; 8]; SIDE],
    scale: u32,
    block: [[i16; 8]; 8],
    plane: &mut [u8],
    stride: usize,
) {
    let transform = |x: [i32; 8], weights: &[i32; 8], bits: u32| {
        let terms = x.iter().zip(weights).map(|(x, &weight)| x.wrapping_mul(weight));
        terms.fold(1 << (bits - 1), i32::wrapping_add) >> bits
    };
    for (y, down) in basis.iter().enumerate() {
        let row = from_fn(|x| transform(from_fn(|at| block[at][x].into()), down, scale - 2));
        for (x, across) in basis.iter().enumerate() {
            plane[y * stride + x] = sample(transform(row, across, scale + 5));
        }
    }
}

/// The accurate forward transform of centred samples, times 8.
pub fn forward(samples: [i16x8; 8]) -> Block {
    #[inline(always)]
    fn pass<const BITS: i32>(x: [i16x8; 8]) -> [i16x8; 8] {
        let mut frequencies = x;
        for (at, frequency) in frequencies.iter_mut().enumerate() {
            let folded = |i: usize| if at % 2 == 0 { x[i] + x[7 - i] } else { x[i] - x[7 - i] };
            let pair = |i: usize| weigh(folded(i), BASIS[i][at], folded(i + 1), BASIS[i + 1][at]);
            let (a, b) = (pair(0), pair(2));
            *frequency = narrow::<BITS>([a[0] + b[0], a[1] + b[1]]);
        }
        frequencies
    }
    cast(pass::<15>(i16x8::transpose(pass::<11>(i16x8::transpose(samples)))))
}
