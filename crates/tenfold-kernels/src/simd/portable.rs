//! Vectors as plain arrays. Four lanes serve any CPU; sixteen emulate AVX-512 in the tests.

use std::array::from_fn;

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Portable<const N: usize>;

#[derive(Clone, Copy)]
pub(crate) struct Lanes<const N: usize>([f32; N]);

impl<const N: usize> Simd for Portable<N> {
    type V = Lanes<N>;
    const LANES: usize = N;
    const PANEL_VECTORS: usize = if N == 16 { 4 } else { 2 };
    const FUSED: bool = N == 16;
    const SQUARE: usize = if N == 16 { 8 } else { 4 };

    #[inline(never)]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        kernel(Portable)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Lanes<N> {
        Lanes([value; N])
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> Lanes<N> {
        // SAFETY: the caller vouches for the memory.
        Lanes(unsafe { source.cast::<[f32; N]>().read() })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32, value: Lanes<N>) {
        // SAFETY: the caller vouches for the memory.
        unsafe { target.cast::<[f32; N]>().write(value.0) }
    }
}

/// Builds an array from a formula for each lane. The emulation's are kept out of line, where they
/// cost little time to compile.
#[inline(always)]
fn lanewise<T, const N: usize>(lane: impl Fn(usize) -> T) -> [T; N] {
    #[inline(never)]
    fn out_of_line<T, const N: usize>(lane: impl Fn(usize) -> T) -> [T; N] {
        from_fn(lane)
    }
    if const { N == 16 } { out_of_line(lane) } else { from_fn(lane) }
}

macro_rules! lanewise_operators {
    (|$a:ident, $b:ident| $($operator:ident::$name:ident = $body:expr;)*) => {$(
        impl<const N: usize> std::ops::$operator for Lanes<N> {
            type Output = Self;
            #[inline(always)]
            fn $name(self, other: Self) -> Self {
                Self(lanewise(|i| {
                    let ($a, $b) = (self.0[i], other.0[i]);
                    $body
                }))
            }
        }
    )*};
}

lanewise_operators! { |a, b|
    Add::add = a + b;
    Sub::sub = a - b;
    Mul::mul = a * b;
    Div::div = a / b;
    BitAnd::bitand = f32::from_bits(a.to_bits() & b.to_bits());
    BitOr::bitor = f32::from_bits(a.to_bits() | b.to_bits());
    BitXor::bitxor = f32::from_bits(a.to_bits() ^ b.to_bits());
}

macro_rules! lanewise_methods {
    (|$i:ident| $(fn $name:ident($($parameters:tt)*) -> $result:ident = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result<N> {
            $result(lanewise(|$i| $body))
        }
    )*};
}

#[derive(Clone, Copy)]
pub(crate) struct Flags<const N: usize>([bool; N]);

impl<const N: usize> Vector for Lanes<N> {
    type Mask = Flags<N>;

    lanewise_methods! { |i|
        fn mul_add(self, factor: Self, addend: Self) -> Lanes = if Portable::<N>::FUSED {
            self.0[i].mul_add(factor.0[i], addend.0[i])
        } else {
            self.0[i] * factor.0[i] + addend.0[i]
        };
        fn neg_mul_add(self, factor: Self, minuend: Self) -> Lanes = if Portable::<N>::FUSED {
            (-self.0[i]).mul_add(factor.0[i], minuend.0[i])
        } else {
            minuend.0[i] - self.0[i] * factor.0[i]
        };
        fn max(self, other: Self) -> Lanes = if self.0[i] > other.0[i] { self.0[i] } else { other.0[i] };
        fn min(self, other: Self) -> Lanes = if self.0[i] < other.0[i] { self.0[i] } else { other.0[i] };
        fn sqrt(self) -> Lanes = self.0[i].sqrt();
        fn floor(self) -> Lanes = self.0[i].floor();
        fn ceil(self) -> Lanes = self.0[i].ceil();
        fn round_even(self) -> Lanes = self.0[i].round_ties_even();
        fn less(self, other: Self) -> Flags = self.0[i] < other.0[i];
        fn equal(self, other: Self) -> Flags = self.0[i] == other.0[i];
        fn unordered(self, other: Self) -> Flags = self.0[i].is_nan() | other.0[i].is_nan();
        fn select(mask: Flags<N>, yes: Self, no: Self) -> Lanes = if mask.0[i] { yes.0[i] } else { no.0[i] };
        fn add_bits(self, other: Self) -> Lanes =
            f32::from_bits(self.0[i].to_bits().wrapping_add(other.0[i].to_bits()));
        fn shift_to_exponent(self) -> Lanes = f32::from_bits(self.0[i].to_bits() << 23);
        fn shift_from_exponent(self) -> Lanes = f32::from_bits(self.0[i].to_bits() >> 23);
        fn shift_left_16(self) -> Lanes = f32::from_bits(self.0[i].to_bits() << 16);
        fn shift_right_signed_3(self) -> Lanes = f32::from_bits((self.0[i].to_bits() as i32 >> 3) as u32);
        fn exchange(self, distance: usize) -> Lanes = self.0[i ^ distance];
    }

    #[inline(always)]
    fn any(mask: Flags<N>) -> bool {
        mask.0.contains(&true)
    }

    #[inline(always)]
    fn first(self) -> f32 {
        self.0[0]
    }
}
