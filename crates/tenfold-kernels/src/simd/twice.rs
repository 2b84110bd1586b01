//! Two vectors as one. A long chain of dependent steps, such as a polynomial, then runs as two
//! interleaved chains, and each hides the other's latency.

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Twice<S>(pub S);

#[derive(Clone, Copy)]
pub(crate) struct Pair<V>(pub V, pub V);

impl<S: Simd> Simd for Twice<S> {
    type V = Pair<S::V>;
    const LANES: usize = 2 * S::LANES;
    const PANEL_VECTORS: usize = S::PANEL_VECTORS / 2;
    const FUSED: bool = S::FUSED;
    const SQUARE: usize = S::SQUARE;

    #[inline(always)]
    unsafe fn run<R>(kernel: impl FnOnce(Self) -> R) -> R {
        // SAFETY: the caller vouches for the CPU.
        unsafe {
            S::run(
                #[inline(always)]
                move |s| kernel(Twice(s)),
            )
        }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::V {
        Pair(self.0.splat(value), self.0.splat(value))
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> Self::V {
        // SAFETY: the caller vouches for both halves.
        unsafe { Pair(self.0.load(source), self.0.load(source.add(S::LANES))) }
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32, value: Self::V) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            self.0.store(target, value.0);
            self.0.store(target.add(S::LANES), value.1);
        }
    }
}

macro_rules! pairwise_operators {
    ($($operator:ident::$name:ident),*) => {$(
        impl<V: Vector> std::ops::$operator for Pair<V> {
            type Output = Self;
            #[inline(always)]
            fn $name(self, other: Self) -> Self {
                Pair(self.0.$name(other.0), self.1.$name(other.1))
            }
        }
    )*};
}

pairwise_operators!(
    Add::add,
    Sub::sub,
    Mul::mul,
    Div::div,
    BitAnd::bitand,
    BitOr::bitor,
    BitXor::bitxor
);

macro_rules! pairwise_methods {
    ($($name:ident($($operand:ident),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $operand: Self)*) -> $result {
            Pair(self.0.$name($($operand.0),*), self.1.$name($($operand.1),*))
        }
    )*};
}

impl<V: Vector> Vector for Pair<V> {
    type Mask = Pair<V::Mask>;

    pairwise_methods! {
        mul_add(factor, addend) -> Self;
        neg_mul_add(factor, minuend) -> Self;
        max(other) -> Self;
        min(other) -> Self;
        sqrt() -> Self;
        floor() -> Self;
        ceil() -> Self;
        round_even() -> Self;
        less(other) -> Self::Mask;
        equal(other) -> Self::Mask;
        unordered(other) -> Self::Mask;
        add_bits(other) -> Self;
        shift_to_exponent() -> Self;
        shift_from_exponent() -> Self;
        shift_left_16() -> Self;
        shift_right_signed_3() -> Self;
    }

    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Pair(V::select(mask.0, yes.0, no.0), V::select(mask.1, yes.1, no.1))
    }

    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        V::any(mask.0) | V::any(mask.1)
    }

    #[inline(always)]
    fn exchange(self, distance: usize) -> Self {
        if distance * size_of::<f32>() == size_of::<V>() {
            Pair(self.1, self.0)
        } else {
            Pair(self.0.exchange(distance), self.1.exchange(distance))
        }
    }

    #[inline(always)]
    fn first(self) -> f32 {
        self.0.first()
    }
}
