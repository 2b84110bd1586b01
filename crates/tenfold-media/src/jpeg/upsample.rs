//! Bringing a row of a component to the resolution of the image.

use std::ops::Range;

/// The samples of one component.
pub struct Plane {
    pub samples: Vec<u8>,
    pub stride: usize,
    /// The rows that belong to the image.
    pub rows: usize,
    /// The columns that are wanted. Smoothing looks no further.
    pub columns: Range<usize>,
    /// The pixels across and down for each sample.
    pub factors: [usize; 2],
    /// Whether a doubled sample is blended with its neighbour, three parts to one.
    pub is_smooth: bool,
}

impl Plane {
    /// Fills the start of `line` with the image's row `y`. `sums` is scratch space.
    pub fn upsample(&self, y: usize, sums: &mut Vec<u16>, line: &mut [u8]) {
        let row =
            |y: usize| &self.samples[y.min(self.rows - 1) * self.stride..][self.columns.clone()];
        let (near, is_lower) = (row(y / self.factors[1]), y % 2 == 1);
        let far = || row(if is_lower { y / 2 + 1 } else { (y / 2).saturating_sub(1) });
        let blend = |(&near, &far): (&u8, &u8)| 3 * u16::from(near) + u16::from(far);
        match (self.factors, self.is_smooth) {
            ([2, 2], true) => double(near.iter().zip(far()).map(blend), [8, 7], sums, line),
            ([2, 1], true) => double(near.iter().map(|&x| 4 * u16::from(x)), [4, 8], sums, line),
            ([1, 2], true) => {
                for (to, sum) in line.iter_mut().zip(near.iter().zip(far()).map(blend)) {
                    *to = ((sum + 1 + u16::from(is_lower)) >> 2) as u8;
                }
            }
            ([1, _], _) => line[..near.len()].copy_from_slice(near),
            ([2, _], _) => {
                line.as_chunks_mut().0.iter_mut().zip(near).for_each(|(to, &x)| *to = [x; 2])
            }
            ([factor, _], _) => line.chunks_mut(factor).zip(near).for_each(|(to, &x)| to.fill(x)),
        }
    }
}

/// Makes two samples of each in `row`, which are times 4. The biases round them.
fn double(row: impl Iterator<Item = u16>, biases: [u16; 2], sums: &mut Vec<u16>, line: &mut [u8]) {
    sums.clear();
    sums.push(0);
    sums.extend(row);
    sums[0] = sums[1];
    sums.push(sums[sums.len() - 1]);
    let neighbours = sums.iter().zip(&sums[1..]).zip(&sums[2..]);
    for (pair, ((before, this), after)) in line.as_chunks_mut().0.iter_mut().zip(neighbours) {
        let (left, right) = (3 * this + before + biases[0], 3 * this + after + biases[1]);
        *pair = (left >> 4 | (right >> 4) << 8).to_le_bytes();
    }
}
