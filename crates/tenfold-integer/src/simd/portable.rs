//! Plain Rust, for any CPU. With more lanes it stands in for wider sets in tests.

use std::array::from_fn;

use super::{Bounds, ByteTable, Simd, dealt_place};

/// `N` lanes, and `PANEL` vectors across a tile.
#[derive(Clone, Copy)]
pub(crate) struct Portable<const N: usize, const PANEL: usize>(());

macro_rules! lanewise {
    ($($name:ident = $lane:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, a: [i32; N], b: [i32; N]) -> [i32; N] {
            from_fn(|lane| $lane(a[lane], b[lane]))
        }
    )*};
}

#[inline(always)]
fn halves(lane: i32) -> [i32; 2] {
    [(lane as i16).into(), lane >> 16]
}

#[inline(always)]
fn join(low: i32, high: i32) -> i32 {
    (low & 0xffff) | (high << 16)
}

#[inline(always)]
fn bytewise<const N: usize>(byte: impl Fn(usize, usize) -> u8) -> [i32; N] {
    from_fn(|lane| i32::from_ne_bytes(from_fn(|index| byte(lane, index))))
}

/// A wide vector is an array of its lanes' halves, the low one first.
#[inline(always)]
fn wide_lane<const N: usize>(vector: &[i32; N], lane: usize) -> i64 {
    i64::from(vector[2 * lane] as u32) | (i64::from(vector[2 * lane + 1]) << 32)
}

#[inline(always)]
fn from_wide<const N: usize>(lane: impl Fn(usize) -> i64) -> [i32; N] {
    from_fn(|half| (lane(half / 2) >> (half % 2 * 32)) as i32)
}

impl<const N: usize, const PANEL: usize> Simd for Portable<N, PANEL> {
    type V = [i32; N];
    const LANES: usize = N;
    const PANEL_VECTORS: usize = PANEL;

    #[inline(always)]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        kernel(Portable(()))
    }

    #[inline(always)]
    fn splat(self, value: i32) -> [i32; N] {
        [value; N]
    }

    lanewise! {
        add = i32::wrapping_add;
        sub = i32::wrapping_sub;
        mul = i32::wrapping_mul;
        min = i32::min;
        max = i32::max;
        and = std::ops::BitAnd::bitand;
        xor = std::ops::BitXor::bitxor;
        shift_right = std::ops::Shr::shr;
        add_16 = |a: i32, b: i32| join(a.wrapping_add(b), (a >> 16) + (b >> 16));
        sub_16 = |a: i32, b: i32| join(a.wrapping_sub(b), (a >> 16) - (b >> 16));
        pair = join;
    }

    #[inline(always)]
    fn dot_pairs(self, sums: [i32; N], a: [i32; N], b: [i32; N]) -> [i32; N] {
        from_fn(|lane| {
            let (a, b) = (halves(a[lane]), halves(b[lane]));
            sums[lane].wrapping_add(a[0] * b[0]).wrapping_add(a[1] * b[1])
        })
    }

    #[inline(always)]
    fn zip(self, low: [i32; N], high: [i32; N]) -> [[i32; N]; 2] {
        from_fn(|part| from_fn(|half| [low, high][half % 2][(part * N + half) / 2]))
    }

    #[inline(always)]
    fn mul_wide(self, a: [i32; N], b: [i32; N]) -> [[i32; N]; 2] {
        let product = |lane: usize| i64::from(a[lane]) * i64::from(b[lane]);
        from_fn(|part| from_wide(|lane| product(part * N / 2 + lane)))
    }

    #[inline(always)]
    fn add_64(self, a: [i32; N], b: [i32; N]) -> [i32; N] {
        from_wide(|lane| wide_lane(&a, lane).wrapping_add(wide_lane(&b, lane)))
    }

    #[inline(always)]
    fn select_64(self, sign: [i32; N], below: [i32; N], above: [i32; N]) -> [i32; N] {
        from_fn(|half| if sign[half | 1] < 0 { below[half] } else { above[half] })
    }

    #[inline(always)]
    fn high_halves(self, wide: [[i32; N]; 2]) -> [i32; N] {
        from_fn(|lane| wide.as_flattened()[2 * lane + 1])
    }

    #[inline(always)]
    fn select(self, sign: [i32; N], below: [i32; N], above: [i32; N]) -> [i32; N] {
        from_fn(|lane| if sign[lane] < 0 { below[lane] } else { above[lane] })
    }

    /// In `f64`, both parts are exact however the thread rounds.
    #[inline(always)]
    fn scale_in_floats(self, x: [i32; N], parts: [[i32; N]; 2], offset: [i32; N]) -> [i32; N] {
        let units = |bits: i32| f64::from(f32::from_bits(bits as u32)) * f64::from(1 << 23);
        from_fn(|lane| {
            let x = f64::from(x[lane]);
            let small = x * units(parts[1][lane]) + units(offset[lane]);
            let floor = small as i64 - i64::from(small as i64 as f64 > small);
            (((x * units(parts[0][lane])) as i64).wrapping_add(floor) >> 23) as i32
        })
    }

    #[inline(always)]
    fn interleave(self, rows: [[i32; N]; 4]) -> [[i32; N]; 4] {
        let mut words = [[0; N]; 4];
        for index in 0..4 * N {
            let bytes = from_fn(|row| rows[row][index / 4].to_ne_bytes()[index % 4]);
            words.as_flattened_mut()[dealt_place(index, N)] = i32::from_ne_bytes(bytes);
        }
        words
    }

    #[inline(always)]
    fn pack_dealt(self, values: [[i32; N]; 4], zero: [i32; N]) -> [i32; N] {
        bytewise(|lane, byte| {
            let value = values.as_flattened()[dealt_place(4 * lane + byte, N)];
            value.saturating_add(zero[lane] >> 16).clamp(-128, 127) as u8
        })
    }

    #[inline(always)]
    fn sort_packed(self, bytes: [i32; N]) -> [i32; N] {
        from_fn(|lane| bytes[lane % (N / 4) * 4 + lane / (N / 4)])
    }

    #[inline(always)]
    fn clamp_8(self, bytes: [i32; N], low: [i32; N], high: [i32; N]) -> [i32; N] {
        bytewise(|lane, byte| {
            (bytes[lane].to_ne_bytes()[byte] as i8).max(low[lane] as i8).min(high[lane] as i8) as u8
        })
    }

    #[inline(always)]
    fn look_up(self, table: &ByteTable, bytes: [i32; N]) -> [i32; N] {
        bytewise(|lane, byte| table.entries[usize::from(bytes[lane].to_ne_bytes()[byte])])
    }

    intrinsics! {
        unsafe fn load(self, source: *const u8) -> [i32; N] = source.cast::<[i32; N]>().read_unaligned();
        unsafe fn load_8_as_16(self, source: *const u8) -> [i32; N] =
            source.cast::<[[i8; 2]; N]>().read().map(|[low, high]| join(low.into(), high.into()));
        unsafe fn load_8(self, source: *const u8) -> [i32; N] =
            source.cast::<[i8; N]>().read().map(i32::from);
        unsafe fn load_16(self, source: *const u8) -> [i32; N] =
            source.cast::<[i16; N]>().read_unaligned().map(i32::from);
        unsafe fn store(self, target: *mut u8, value: [i32; N]) =
            target.cast::<[i32; N]>().write_unaligned(value);
        unsafe fn store_16(self, target: *mut u8, value: [i32; N]) =
            target.cast::<[i16; N]>().write_unaligned(value.map(|lane| lane as i16));
        unsafe fn store_bytes(self, target: *mut u8, values: [[i32; N]; 2], bounds: Bounds) = {
            let bytes = values.map(|value| self.bounded(value, bounds).map(|lane| lane as u8));
            target.cast::<[[u8; N]; 2]>().write(bytes)
        };
    }
}

/// A product of `TERMS` terms. Four are what VNNI multiplies: unsigned bytes by signed ones.
#[cfg(test)]
pub(crate) struct Emulated<const N: usize, const PANEL: usize, const TERMS: usize>;

#[cfg(test)]
impl<const N: usize, const PANEL: usize, const TERMS: usize> super::Dot
    for Emulated<N, PANEL, TERMS>
{
    type S = Portable<N, PANEL>;

    unsafe fn run<R>(kernel: impl FnOnce(Self::S) -> R) -> R {
        kernel(Portable(()))
    }

    #[inline(never)]
    unsafe fn dot(
        s: Self::S,
        sums: [i32; N],
        [a, _]: [[i32; N]; 2],
        [b, _]: [[i32; N]; 2],
    ) -> [i32; N] {
        if TERMS == 2 {
            return s.dot_pairs(sums, a, b);
        }
        from_fn(|lane| {
            let terms = a[lane].to_le_bytes().into_iter().zip(b[lane].to_le_bytes());
            sums[lane].wrapping_add(terms.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum())
        })
    }
}
