//! The vector abstraction that every kernel is written over.
//!
//! A token exists only on a CPU that has its instructions, which makes arithmetic safe. Everything
//! here is `#[inline(always)]`, to inherit the target features of [`Simd::run`]; so must be every
//! function and closure between the two.

use std::marker::PhantomData;

use crate::arithmetic::{Bounds, Kind};
use crate::table::ByteTable;

/// Implements methods as one expression of intrinsics each.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: `self` proves that the CPU has the instructions, and they touch no memory.
            unsafe { $body }
        }
    )*};
    ($(unsafe fn $name:ident($($parameters:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: the CPU has the instructions, and the caller vouches for the memory.
            unsafe { $body }
        }
    )*};
}

/// Declares a [`Dot`] that is one instruction beyond those of its [`Simd`].
macro_rules! dot_instruction {
    ($name:ident, $simd:ident, $vector:ty, $features:literal, $instruction:path) => {
        pub(crate) struct $name;

        impl super::Dot for $name {
            type S = $simd;

            #[target_feature(enable = $features)]
            unsafe fn run<R>(kernel: impl FnOnce($simd) -> R) -> R {
                kernel($simd(()))
            }

            intrinsics! {
                unsafe fn dot(_: $simd, sums: $vector, a: [$vector; 2], b: [$vector; 2]) -> $vector =
                    $instruction(sums, a[0], b[0]);
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;

/// The bytes of the widest vector.
pub(crate) const MOST_BYTES: usize = 64;

/// Proof that the CPU has an instruction set. Arithmetic wraps, and is on lanes of 32 bits unless
/// the name says otherwise.
pub(crate) trait Simd: Copy + 'static {
    type V: Copy;
    const LANES: usize;
    /// Vectors across a matrix tile: 2 with 16 registers, 4 with 32.
    const PANEL_VECTORS: usize;
    const BYTES: usize = 4 * Self::LANES;

    /// Runs `kernel` in a function compiled for this instruction set, which the CPU must have.
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R;

    fn splat(self, value: i32) -> Self::V;
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn min(self, a: Self::V, b: Self::V) -> Self::V;
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    fn and(self, a: Self::V, b: Self::V) -> Self::V;
    fn xor(self, a: Self::V, b: Self::V) -> Self::V;
    /// Keeps the sign. Each count is below 32.
    fn shift_right(self, a: Self::V, counts: Self::V) -> Self::V;

    fn add_16(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub_16(self, a: Self::V, b: Self::V) -> Self::V;
    /// The low 16 bits of each lane of `low`, below those of `high`.
    fn pair(self, low: Self::V, high: Self::V) -> Self::V;
    /// `sums` plus the products of the two signed halves of each lane.
    fn dot_pairs(self, sums: Self::V, a: Self::V, b: Self::V) -> Self::V;

    /// Lanes of 64 bits with these halves. All wide lanes are in one order of the set's choice.
    fn zip(self, low: Self::V, high: Self::V) -> [Self::V; 2];
    /// The signed products, as wide lanes.
    fn mul_wide(self, a: Self::V, b: Self::V) -> [Self::V; 2];
    fn add_64(self, a: Self::V, b: Self::V) -> Self::V;
    /// `below` where `sign` is negative, and `above` elsewhere.
    fn select_64(self, sign: Self::V, below: Self::V, above: Self::V) -> Self::V;
    /// The `high` that [`Simd::zip`] would take.
    fn high_halves(self, wide: [Self::V; 2]) -> Self::V;

    /// `below` where `sign` is negative, and `above` elsewhere.
    fn select(self, sign: Self::V, below: Self::V, above: Self::V) -> Self::V;
    /// `floor(x * coarse + (x * fine + offset))`, for floats that make it exact on a thread that
    /// rounds down.
    fn scale_in_floats(self, x: Self::V, coarse_and_fine: [Self::V; 2], offset: Self::V)
    -> Self::V;

    /// Words of one byte of each row. They are *dealt*: four to each vector in turn.
    fn interleave(self, rows: [Self::V; 4]) -> [Self::V; 4];
    /// Gathers dealt lanes, adds the 16 bits of `zero`, and saturates them to signed bytes.
    fn pack_dealt(self, values: [Self::V; 4], zero: Self::V) -> Self::V;
    /// Sorts what [`Simd::pack_dealt`] made of lanes that were in order.
    fn sort_packed(self, bytes: Self::V) -> Self::V;
    fn clamp_8(self, bytes: Self::V, low: Self::V, high: Self::V) -> Self::V;
    fn look_up(self, table: &ByteTable, bytes: Self::V) -> Self::V;

    unsafe fn load(self, source: *const u8) -> Self::V;
    /// Reads `2 * LANES` signed bytes.
    unsafe fn load_8_as_16(self, source: *const u8) -> Self::V;
    /// Reads `LANES` signed bytes.
    unsafe fn load_8(self, source: *const u8) -> Self::V;
    /// Reads `LANES` signed integers of 16 bits.
    unsafe fn load_16(self, source: *const u8) -> Self::V;
    unsafe fn store(self, target: *mut u8, value: Self::V);
    /// Writes the low 16 bits of each lane.
    unsafe fn store_16(self, target: *mut u8, value: Self::V);
    /// Writes `2 * LANES` bytes: the low ones of the lanes, after `bounds`.
    unsafe fn store_bytes(self, target: *mut u8, values: [Self::V; 2], bounds: Bounds);

    /// Reads `LANES` signed bytes from each, as [`Simd::pair`] of the two.
    #[inline(always)]
    unsafe fn load_8_pairs(self, low: *const u8, high: *const u8) -> Self::V {
        // SAFETY: the caller vouches for both.
        unsafe { self.pair(self.load_8(low), self.load_8(high)) }
    }

    #[inline(always)]
    fn splat_8(self, value: u8) -> Self::V {
        self.splat(i32::from_ne_bytes([value; 4]))
    }

    #[inline(always)]
    fn splat_16(self, value: i16) -> Self::V {
        self.splat(i32::from(value as u16).wrapping_mul(0x1_0001))
    }

    /// What to flip in each widened byte, to the effect of flipping `flip` before the widening.
    #[inline(always)]
    fn widened_flip(self, flip: u8) -> Self::V {
        self.splat_16((flip as i8).into())
    }

    #[inline(always)]
    fn times(self, a: Self::V, factor: i32) -> Self::V {
        self.mul(a, self.splat(factor))
    }

    #[inline(always)]
    fn bounded(self, x: Self::V, Bounds { low, high, zero }: Bounds) -> Self::V {
        self.add(self.min(self.max(x, self.splat(low)), self.splat(high)), self.splat(zero))
    }
}

/// Multiplies the integers that each lane holds, and adds all the products to a sum.
pub(crate) trait Dot {
    type S: Simd;
    /// How many of the two vectors on each side it multiplies.
    const WORDS: usize = 1;
    /// The rows of a tile: 6 or 4.
    const ROWS: usize = 6;

    /// As [`Simd::run`]. Only inside it may `dot` be called.
    unsafe fn run<R>(kernel: impl FnOnce(Self::S) -> R) -> R;

    unsafe fn dot(
        s: Self::S,
        sums: Vector<Self>,
        a: [Vector<Self>; 2],
        b: [Vector<Self>; 2],
    ) -> Vector<Self>;
}

pub(crate) type Vector<D> = <<D as Dot>::S as Simd>::V;

/// [`Simd::dot_pairs`].
pub(crate) struct Pairs<S>(PhantomData<S>);

impl<S: Simd> Dot for Pairs<S> {
    type S = S;

    #[inline(always)]
    unsafe fn dot(s: S, sums: S::V, [a, _]: [S::V; 2], [b, _]: [S::V; 2]) -> S::V {
        s.dot_pairs(sums, a, b)
    }

    #[inline(always)]
    unsafe fn run<R>(kernel: impl FnOnce(S) -> R) -> R {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { S::run(kernel) }
    }
}

/// A [`Scaling`](crate::Scaling) for each lane, which fits the lanes.
#[derive(Clone, Copy)]
pub(crate) struct Scale<S: Simd> {
    multiplier: S::V,
    shift: S::V,
    below: [S::V; 2],
    above: [S::V; 2],
}

impl<S: Simd> Scale<S> {
    /// `word(index)` gives the lanes of each of the scalings' `words`.
    #[inline(always)]
    pub fn new(s: S, word: impl Fn(usize) -> S::V) -> Self {
        let (below, above) = (s.zip(word(2), word(3)), s.zip(word(4), word(5)));
        Scale { multiplier: word(0), shift: word(1), below, above }
    }

    #[inline(always)]
    pub fn apply(&self, s: S, x: S::V, needs_one_offset: bool) -> S::V {
        let (mut wide, signs) = (s.mul_wide(x, self.multiplier), s.zip(x, x));
        for half in 0..2 {
            let (below, above) = (self.below[half], self.above[half]);
            let offset =
                if needs_one_offset { above } else { s.select_64(signs[half], below, above) };
            wide[half] = s.add_64(wide[half], offset);
        }
        s.shift_right(s.high_halves(wide), self.shift)
    }
}

/// Makes one vector of bytes of four of lanes.
#[derive(Clone, Copy)]
pub(crate) struct Packer<S: Simd> {
    zero: S::V,
    /// Unless saturating is enough.
    clamp: Option<[S::V; 2]>,
    flip: S::V,
}

impl<S: Simd> Packer<S> {
    /// `bounds` must have a zero point that `kind` holds.
    #[inline(always)]
    pub fn new(s: S, kind: Kind, Bounds { low, high, zero }: Bounds) -> Self {
        let flip = if kind == Kind::U8 { 0x80 } else { 0 };
        let zero = zero - i32::from(flip);
        let clamp = [s.splat_8((low + zero) as u8), s.splat_8((high + zero) as u8)];
        let clamp = (high - low < 255).then_some(clamp);
        Packer { zero: s.splat_16(zero as i16), clamp, flip: s.splat_8(flip) }
    }

    #[inline(always)]
    pub fn dealt(&self, s: S, values: [S::V; 4]) -> S::V {
        let mut bytes = s.pack_dealt(values, self.zero);
        if let Some([low, high]) = self.clamp {
            bytes = s.clamp_8(bytes, low, high);
        }
        s.xor(bytes, self.flip)
    }

    #[inline(always)]
    pub fn in_order(&self, s: S, values: [S::V; 4]) -> S::V {
        s.sort_packed(self.dealt(s, values))
    }
}

/// Where the element `index` of four vectors of so many lanes is when they are dealt.
pub(crate) fn dealt_place(index: usize, lanes: usize) -> usize {
    index / 4 % 4 * lanes + index / 16 * 4 + index % 4
}
