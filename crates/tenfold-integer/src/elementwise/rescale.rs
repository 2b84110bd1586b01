//! A change of scale for a whole tensor.

use super::{load, store};
use crate::arithmetic::Bounds;
use crate::simd::{Scale, Simd};
use crate::{Centred, Kind, Narrowing, Scaling};

/// What a centred operand is multiplied by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    Number(i32),
    Operand(Centred),
}

/// `narrowing(scaling((x - zero) * factor))`, where the inner product has 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rescale {
    pub(super) from: Centred,
    pub(super) to: Kind,
    pub(super) second: Option<Centred>,
    factor: i32,
    scaling: Scaling,
    pub(super) bounds: Bounds,
}

impl Rescale {
    /// The inner product must lie within `range`. Gives `None` if lanes of 32 bits are too narrow.
    pub fn new(
        (from, factor): (Centred, Factor),
        range: [i64; 2],
        scaling: Scaling,
        narrowing: Narrowing,
    ) -> Option<Rescale> {
        // A short shift is made up for on the way in, which leaves the result in the high half.
        let spare = 32_u32.saturating_sub(scaling.shift);
        let raise = |value: i64| value.checked_mul(1 << spare);
        let has_room =
            range.into_iter().all(|end| raise(end).is_some_and(|end| Kind::I32.holds(end)));
        let offsets = [raise(scaling.offsets[0])?, raise(scaling.offsets[1])?];
        let scaling = Scaling { offsets, shift: scaling.shift + spare, ..scaling };
        (has_room && scaling.fits_lanes() && from.kind != Kind::I64).then_some(())?;
        let (factor, second) = match factor {
            Factor::Number(number) => (number, None),
            Factor::Operand(Centred { kind: Kind::I64, .. }) => return None,
            Factor::Operand(form) => (1, Some(form)),
        };
        Some(Rescale {
            second,
            from,
            to: narrowing.kind,
            factor: (i64::from(factor) << spare) as i32,
            scaling,
            bounds: narrowing.bounds()?,
        })
    }

    /// The type of the result.
    pub fn to(self) -> Kind {
        self.to
    }

    /// The types of the operands. The only one is given twice.
    pub(super) fn kinds(self) -> [Kind; 2] {
        [self.from.kind, self.second.unwrap_or(self.from).kind]
    }

    /// How fast the result grows with the operand.
    pub(super) fn slope(self) -> f64 {
        let Scaling { multiplier, shift, .. } = self.scaling;
        f64::from(self.factor) * multiplier as f64 / (1_u64 << shift) as f64
    }

    /// The result for stored operands. Without a second, `y` is ignored.
    #[inline(always)]
    pub fn apply(self, x: i64, y: i64) -> i64 {
        let other = self.second.map_or(1, |form| (y as i32).wrapping_sub(form.zero));
        let inner =
            (x as i32).wrapping_sub(self.from.zero).wrapping_mul(self.factor).wrapping_mul(other);
        self.bounds.apply(self.scaling.apply(inner.into()) as i32)
    }

    #[inline(always)]
    pub(super) unsafe fn row<S: Simd>(
        self,
        s: S,
        operands: [*const u8; 2],
        count: usize,
        target: *mut u8,
    ) {
        use Kind::{I8, I32};
        // SAFETY: the caller vouches for the rows.
        unsafe {
            // The usual forms get loops of their own, with no choice inside.
            match (self.from.kind, self.to, self.second.map(|form| form.kind)) {
                (I8, I32, None) => self.vectors(s, (I8, I32, None), operands, count, target),
                (I32, I8, None) => self.vectors(s, (I32, I8, None), operands, count, target),
                (I8, I8, Some(I8)) => self.vectors(s, (I8, I8, Some(I8)), operands, count, target),
                form => self.vectors(s, form, operands, count, target),
            }
        }
    }

    #[inline(always)]
    unsafe fn vectors<S: Simd>(
        self,
        s: S,
        (from, to, by): (Kind, Kind, Option<Kind>),
        [first, second]: [*const u8; 2],
        count: usize,
        target: *mut u8,
    ) {
        let words = self.scaling.words();
        let scale = Scale::new(
            s,
            #[inline(always)]
            |word| s.splat(words[word]),
        );
        let zeros = [s.splat(self.from.zero), s.splat(self.second.map_or(0, |form| form.zero))];
        for index in (0..count / (2 * S::LANES)).map(|pair| pair * 2 * S::LANES) {
            let mut pair = [s.splat(0); 2];
            // SAFETY: the caller vouches for the rows.
            unsafe {
                for (half, x) in pair.iter_mut().enumerate() {
                    let at = index + half * S::LANES;
                    *x = s.times(s.sub(load(s, from, first, at), zeros[0]), self.factor);
                    if let Some(by) = by {
                        *x = s.mul(*x, s.sub(load(s, by, second, at), zeros[1]));
                    }
                    *x = scale.apply(s, *x, false);
                }
                store(s, to, target, index, pair, self.bounds);
            }
        }
    }
}
