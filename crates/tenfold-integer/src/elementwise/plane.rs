//! The sum or difference of two tensors of bytes, as two multiplications and a shift.
//!
//! Such a sum is defined with three rescalings, each of which rounds. But two bytes have only 65,536
//! values, and there is nearly always a plane that rounds to the same result at every one.

use super::{Rescale, load};
use crate::Kind;
use crate::arithmetic::Bounds;
use crate::simd::{Packer, Simd};

/// `narrowing((a * slopes[0] + b * slopes[1] + offset) >> shift)`, of stored bytes of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plane {
    from: Kind,
    to: Kind,
    slopes: [i32; 2],
    offset: i32,
    shift: u32,
    bounds: Bounds,
}

impl Plane {
    /// The plane that equals `result(sides[0](a) + sign * sides[1](b))` everywhere, if one is found.
    pub fn fit(sides: [Rescale; 2], sign: i64, result: Rescale) -> Option<Plane> {
        let (from, Rescale { to, bounds, .. }) = (sides[0].from.kind, result);
        (from.width() == 1 && from == sides[1].from.kind && to.width() == 1).then_some(())?;
        to.holds(bounds.zero.into()).then_some(())?;
        sides.iter().chain([&result]).all(|each| each.second.is_none()).then_some(())?;
        let [first, last] = from.range();
        let terms = [(sides[0], 1), (sides[1], sign)]
            .map(|(side, sign)| Vec::from_iter((first..=last).map(|x| sign * side.apply(x, 0))));
        let row =
            |a: i64| terms[1].iter().map(move |b| result.apply(a + b, 0) as i32 - bounds.zero);
        let mut wanted = Vec::with_capacity(1 << 16);
        terms[0].iter().for_each(|&a| wanted.extend(row(a)));

        let slopes =
            [sides[0].slope(), sides[1].slope() * sign as f64].map(|side| side * result.slope());
        let extent = |side: usize| terms[side][0].abs().max(terms[side][255].abs()) as f64;
        let reach = (extent(0) + extent(1)) * result.slope().abs() + 2.0;
        let shift = 30_u32.checked_sub((reach as u64).ilog2())?;
        let nearest = slopes.map(|slope| (slope * f64::from(1 << shift)).round() as i64);
        let tries = [0, 1, -1].into_iter().flat_map(|a| [0, 1, -1].map(|b| [a, b]));
        tries.map(|[a, b]| [nearest[0].saturating_add(a), nearest[1].saturating_add(b)]).find_map(
            |slopes| {
                let slopes = [slopes[0].try_into().ok()?, slopes[1].try_into().ok()?];
                Plane { from, to, slopes, offset: 0, shift, bounds }.through(&wanted)
            },
        )
    }

    /// This with the offset that makes it round to all of `wanted`, if there is one.
    fn through(self, wanted: &[i32]) -> Option<Plane> {
        let ([first, last], [down, across]) = (self.from.range(), self.slopes.map(i64::from));
        let (mut least, mut most) = (i64::from(i32::MIN), i64::from(i32::MAX));
        for (a, row) in (first..).zip(wanted.chunks_exact(256)) {
            for (b, &result) in (first..).zip(row) {
                let offset = (i64::from(result) << self.shift) - a * down - b * across;
                if result > self.bounds.low {
                    least = least.max(offset);
                }
                if result < self.bounds.high {
                    most = most.min(offset + (1 << self.shift) - 1);
                }
            }
            (least <= most).then_some(())?;
        }
        let offset = least.midpoint(most);
        let corners = [first, last].map(|a| [first, last].map(|b| a * down + b * across + offset));
        let fits = corners.as_flattened().iter().all(|&corner| Kind::I32.holds(corner));
        fits.then_some(Plane { offset: offset as i32, ..self })
    }

    /// The same with its operands the other way round.
    pub fn swapped(self) -> Plane {
        Plane { slopes: [self.slopes[1], self.slopes[0]], ..self }
    }

    /// The result for two stored operands.
    pub fn apply(self, a: i64, b: i64) -> i64 {
        let [down, across] = self.slopes.map(i64::from);
        self.bounds.apply(((a * down + b * across + i64::from(self.offset)) >> self.shift) as i32)
    }

    #[inline(always)]
    pub(super) unsafe fn row<S: Simd>(
        self,
        s: S,
        [a, b]: [*const u8; 2],
        count: usize,
        target: *mut u8,
    ) {
        // SAFETY: the caller vouches for the rows.
        unsafe {
            match self.from {
                Kind::I8 => self.vectors(s, Kind::I8, [a, b], count, target),
                _ => self.vectors(s, Kind::U8, [a, b], count, target),
            }
        }
    }

    #[inline(always)]
    unsafe fn vectors<S: Simd>(
        self,
        s: S,
        from: Kind,
        [a, b]: [*const u8; 2],
        count: usize,
        target: *mut u8,
    ) {
        let packer = Packer::new(s, self.to, self.bounds);
        for index in (0..count / S::BYTES).map(|vector| vector * S::BYTES) {
            let mut sums = [s.splat(self.offset); 4];
            // SAFETY: the caller vouches for the rows.
            unsafe {
                for (quarter, sum) in sums.iter_mut().enumerate() {
                    let at = index + quarter * S::LANES;
                    *sum = s.add(*sum, s.times(load(s, from, a, at), self.slopes[0]));
                    *sum = s.add(*sum, s.times(load(s, from, b, at), self.slopes[1]));
                    *sum = s.shift_right(*sum, s.splat(self.shift as i32));
                }
                s.store(target.add(index), packer.in_order(s, sums));
            }
        }
    }
}
