//! The arithmetic that sparse ops need beyond sums and products.

use tenfold_tensor::Complex64;

use crate::ops::numbers::Wide;

pub trait Algebra: Wide {
    const ZERO: Self;
    const ONE: Self;

    /// `None` for an integer division by zero.
    fn quotient(self, other: Self) -> Option<Self>;

    fn magnitude(self) -> f64;

    fn conjugate(self) -> Self {
        self
    }

    fn larger(self, other: Self) -> Self {
        if self.is_below(other) { other } else { self }
    }

    fn smaller(self, other: Self) -> Self {
        if other.is_below(self) { other } else { self }
    }
}

macro_rules! real {
    ($($rust:ty: $quotient:expr;)*) => {$(
        impl Algebra for $rust {
            const ZERO: Self = 0 as $rust;
            const ONE: Self = 1 as $rust;

            fn quotient(self, other: Self) -> Option<Self> {
                let quotient: fn(Self, Self) -> Option<Self> = $quotient;
                quotient(self, other)
            }

            fn magnitude(self) -> f64 {
                (self as f64).abs()
            }
        }
    )*};
}

real! {
    f32: |a, b| Some(a / b);
    f64: |a, b| Some(a / b);
    i64: |a, b| (b != 0).then(|| a.wrapping_div(b));
    u64: u64::checked_div;
}

impl Algebra for Complex64 {
    const ZERO: Self = Complex64::new(0.0, 0.0);
    const ONE: Self = Complex64::new(1.0, 0.0);

    fn quotient(self, other: Self) -> Option<Self> {
        Some(self / other)
    }

    fn magnitude(self) -> f64 {
        self.norm()
    }

    fn conjugate(self) -> Self {
        self.conj()
    }
}
