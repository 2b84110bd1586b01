//! What becomes of a product's sums, while they are still in L1: a bias, a new scale for each
//! column, a zero point and a clamp.

use tenfold_kernels::ConvGeometry;
use tenfold_kernels::parts::{RoundDown, prefetch_far, volume};

use super::floats::Floats;
use super::leaves::Leaves;
use super::tile::{LINE_BYTES, MOST_COLUMNS};
use crate::arithmetic::Bounds;
use crate::simd::{MOST_BYTES, Scale, Simd};
use crate::{Kind, Narrowing, Scaling};

/// The width of a product's sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sums {
    /// 32 bits, which wrap.
    Narrow,
    /// 64 bits. The input must be [`Kind::I16`], with the zero point 0.
    Wide,
}

/// Makes each result `narrowing(scaling(sum + bias))`.
pub struct Finish {
    pub(super) sums: Sums,
    pub(super) kind: Kind,
    pub(super) columns: usize,
    /// The bias of narrow sums. It is padded, so that a panel can be read from any column.
    start: Vec<i32>,
    form: Form,
}

enum Form {
    Copy,
    Floats(Floats),
    Lanes(Lanes),
    /// With the bias of wide sums.
    Scalar(Vec<(i64, Scaling)>, Narrowing),
}

/// Scalings in the form for vectors.
pub(super) struct Lanes {
    /// Each of the scalings' words for all columns, padded as the bias is.
    words: [Vec<i32>; 6],
    needs_one_offset: bool,
    bounds: Bounds,
}

/// Rows of sums, which are whole pairs of vectors, and where their results go.
pub(super) struct Block<T = i32> {
    pub sums: *const T,
    pub stride: usize,
    pub rows: usize,
    /// The first column.
    pub column: usize,
    pub columns: usize,
    /// The result, and the row of it that the first is.
    pub output: *mut u8,
    pub row: usize,
    pub output_columns: usize,
}

impl<T> Block<T> {
    #[inline(always)]
    pub fn target(&self, row: usize, width: usize) -> *mut u8 {
        self.output.wrapping_add(((self.row + row) * self.output_columns + self.column) * width)
    }
}

impl Finish {
    /// The results are the sums themselves.
    pub fn plain(geometry: &ConvGeometry, input: Kind, sums: Sums) -> Finish {
        let kind = if sums == Sums::Wide { Kind::I64 } else { Kind::I32 };
        Finish::new(geometry, input, sums, &[(0, Scaling::IDENTITY)], Narrowing::to(kind))
    }

    /// `each` has a bias and a scaling for each column, and is repeated if it is too short.
    pub fn new(
        geometry: &ConvGeometry,
        input: Kind,
        sums: Sums,
        each: &[(i64, Scaling)],
        narrowing: Narrowing,
    ) -> Finish {
        let ([height, width, depth, columns], [low, high]) =
            (geometry.filter_shape(), input.range());
        let terms = i64::try_from(volume([height, width, depth])).unwrap_or(i64::MAX);
        let reach = terms.saturating_mul(high.saturating_sub(low)).saturating_mul(255);
        let is_narrow = sums == Sums::Narrow;
        let padded = |word: &dyn Fn(&(i64, Scaling)) -> i32| -> Vec<i32> {
            each.iter().map(word).cycle().take(columns + MOST_COLUMNS).collect()
        };
        assert!(!each.is_empty() && each.iter().all(|(_, scaling)| scaling.shift < 64));
        let scalings = || each.iter().map(|&(_, scaling)| scaling);
        let fits_lanes = narrowing.kind.width() == 1 && scalings().all(Scaling::fits_lanes);
        let is_plain = narrowing == Narrowing::to(Kind::I32)
            && scalings().all(|scaling| scaling == Scaling::IDENTITY);
        let floats = is_narrow.then(|| Floats::new(columns, reach, each, narrowing)).flatten();
        let form = match (floats, narrowing.bounds()) {
            _ if is_narrow && is_plain => Form::Copy,
            (Some(floats), _) => Form::Floats(floats),
            (_, Some(bounds)) if is_narrow && fits_lanes => Form::Lanes(Lanes {
                words: std::array::from_fn(|word| padded(&|each| each.1.words()[word])),
                needs_one_offset: scalings().all(|scaling| scaling.needs_one_offset(narrowing)),
                bounds,
            }),
            _ => {
                let each = each.iter().map(|&(bias, by)| (if is_narrow { 0 } else { bias }, by));
                Form::Scalar(each.cycle().take(columns).collect(), narrowing)
            }
        };
        let start = padded(&|each| if is_narrow { each.0 as i32 } else { 0 });
        Finish { sums, kind: narrowing.kind, columns, start, form }
    }

    /// The type of the results.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn floats(&self) -> Option<&Floats> {
        if let Form::Floats(floats) = &self.form { Some(floats) } else { None }
    }

    /// What a thread must hold while it applies this.
    pub(super) fn mode(&self) -> Option<RoundDown> {
        self.floats().map(|_| RoundDown::enable())
    }

    /// Asks for what the panel from `column` on will need.
    pub(super) fn fetch(&self, column: usize) {
        for words in self.floats().iter().flat_map(|floats| &floats.words).chain([&self.start]) {
            for offset in (0..MOST_COLUMNS).step_by(LINE_BYTES / 4) {
                prefetch_far(words.as_ptr().wrapping_add(column + offset));
            }
        }
    }

    /// What the sums from `column` on start as, when every input is `excess` above its centred value.
    pub(super) fn starts(&self, column: usize, totals: &[i32], excess: i32) -> [i32; MOST_COLUMNS] {
        let mut starts = [0; MOST_COLUMNS];
        for ((start, bias), total) in starts.iter_mut().zip(&self.start[column..]).zip(totals) {
            *start = bias.wrapping_sub(total.wrapping_mul(excess));
        }
        starts
    }

    /// The CPU must have `leaves`, and `block` must describe memory that is the caller's, with at
    /// most one panel's columns. The thread must hold [`Finish::mode`].
    pub(super) unsafe fn apply(&self, leaves: &Leaves, block: &Block) {
        // SAFETY: the caller vouches for both.
        unsafe {
            match &self.form {
                Form::Floats(floats) => (leaves.finish_in_floats)(floats, block),
                Form::Lanes(lanes) => (leaves.finish)(lanes, block),
                Form::Scalar(..) => self.apply_scalar(block),
                Form::Copy => {
                    for row in 0..block.rows {
                        let sums = block.sums.add(row * block.stride);
                        copy_short(sums.cast(), block.target(row, 4), 4 * block.columns);
                    }
                }
            }
        }
    }

    /// As [`Finish::apply`]. Wide sums always have this form.
    pub(super) unsafe fn apply_scalar<T: Copy + Into<i64>>(&self, block: &Block<T>) {
        let Form::Scalar(each, narrowing) = &self.form else { unreachable!("the sums are narrow") };
        let (each, narrowing) = (&each[block.column..][..block.columns], *narrowing);
        for row in 0..block.rows {
            // SAFETY: the caller vouches for the block.
            unsafe {
                let sums =
                    std::slice::from_raw_parts(block.sums.add(row * block.stride), each.len());
                self.kind.write(block.target(row, self.kind.width()), each.len(), |column| {
                    let (bias, scaling) = each[column];
                    narrowing.apply(scaling.apply(bias.wrapping_add(sums[column].into())))
                });
            }
        }
    }
}

/// Copies a few bytes without a call.
#[inline(always)]
pub(super) unsafe fn copy_short(source: *const u8, target: *mut u8, count: usize) {
    #[inline(always)]
    unsafe fn piece<const N: usize>(source: *const u8, target: *mut u8, at: usize) {
        // SAFETY: the caller vouches for both.
        unsafe { source.add(at).copy_to_nonoverlapping(target.add(at), N) }
    }
    // SAFETY: each piece lies within the `count` bytes that the caller vouches for.
    unsafe {
        match count {
            64 => piece::<64>(source, target, 0),
            32..64 => [0, count - 32].into_iter().for_each(|at| piece::<32>(source, target, at)),
            16..32 => [0, count - 16].into_iter().for_each(|at| piece::<16>(source, target, at)),
            8..16 => [0, count - 8].into_iter().for_each(|at| piece::<8>(source, target, at)),
            4..8 => [0, count - 4].into_iter().for_each(|at| piece::<4>(source, target, at)),
            _ => source.copy_to_nonoverlapping(target, count),
        }
    }
}

pub(super) unsafe fn requantize<S: Simd>(lanes: &Lanes, block: &Block) {
    // SAFETY: the caller vouches for the instruction set and the block.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for strip in 0..block.columns.div_ceil(2 * S::LANES) {
                    match lanes.needs_one_offset {
                        true => down_strip::<S, true>(s, lanes, block, strip * 2 * S::LANES),
                        false => down_strip::<S, false>(s, lanes, block, strip * 2 * S::LANES),
                    }
                }
            },
        )
    }
}

/// Finishes the two vectors of columns that start at the block's column `first`.
#[inline(always)]
unsafe fn down_strip<S: Simd, const ONE: bool>(s: S, lanes: &Lanes, block: &Block, first: usize) {
    let (column, count, bounds) = (block.column + first, block.columns - first, lanes.bounds);
    let Block { stride, rows, output_columns, .. } = *block;
    let mut partial = [0; MOST_BYTES];
    // SAFETY: the words are padded, and the caller vouches for the block.
    unsafe {
        let low = Scale::new(
            s,
            #[inline(always)]
            |word| s.load(lanes.words[word].as_ptr().add(column).cast()),
        );
        let high = Scale::new(
            s,
            #[inline(always)]
            |word| s.load(lanes.words[word].as_ptr().add(column + S::LANES).cast()),
        );
        let (mut sums, mut target) = (block.sums.add(first), block.target(0, 1).add(first));
        for _ in 0..rows {
            let scaled = [
                low.apply(s, s.load(sums.cast()), ONE),
                high.apply(s, s.load(sums.add(S::LANES).cast()), ONE),
            ];
            if count >= 2 * S::LANES {
                s.store_bytes(target, scaled, bounds);
            } else {
                s.store_bytes(partial.as_mut_ptr(), scaled, bounds);
                copy_short(partial.as_ptr(), target, count);
            }
            (sums, target) = (sums.wrapping_add(stride), target.wrapping_add(output_columns));
        }
    }
}
