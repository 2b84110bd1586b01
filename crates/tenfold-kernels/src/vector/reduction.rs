//! Sums, maxima and minima of rows.

use super::UnaryFn;
use crate::Isa;
use crate::isa::with_simd;
use crate::simd::{Simd, Vector};

/// How values are combined. `Max` and `Min` propagate NaN, and order -0 below +0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    Sum,
    Max,
    Min,
}

/// A [`ReduceOp`] as a type.
pub(crate) trait Reducer {
    const IDENTITY: f32;

    fn combine<S: Simd>(s: S, a: S::V, b: S::V) -> S::V;
}

macro_rules! reducers {
    ($($name:ident = $identity:expr, |$s:pat_param, $a:ident, $b:ident| $body:expr;)*) => {$(
        pub(crate) struct $name;

        impl Reducer for $name {
            const IDENTITY: f32 = $identity;

            #[inline(always)]
            fn combine<S: Simd>($s: S, $a: S::V, $b: S::V) -> S::V {
                $body
            }
        }
    )*};
}

reducers! {
    Sum = 0.0, |_, a, b| a + b;
    Max = f32::NEG_INFINITY, |s, a, b| s.maximum(a, b);
    Min = f32::INFINITY, |s, a, b| s.minimum(a, b);
    // For callers to whom a NaN gets by another way.
    QuickMax = f32::NEG_INFINITY, |_, a, b| a.max(b);
}

/// The primitive that reduces each row to one value, stored at the result's stride. Long sums are
/// added in blocks, which keeps them accurate. Panics unless this CPU has `isa`.
pub fn reduce_rows(isa: Isa, op: ReduceOp) -> UnaryFn {
    with_simd!(isa, S => match op {
        ReduceOp::Sum => rows_kernel::<S, Sum> as UnaryFn,
        ReduceOp::Max => rows_kernel::<S, Max>,
        ReduceOp::Min => rows_kernel::<S, Min>,
    })
}

unsafe fn rows_kernel<S: Simd, R: Reducer>(
    rows: usize,
    columns: usize,
    source: *const f32,
    source_stride: usize,
    result: *mut f32,
    result_stride: usize,
) {
    // SAFETY: the caller vouches for the CPU, the rows and one result for each.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for row in 0..rows {
                    let source = source.wrapping_add(row * source_stride);
                    let total = reduce_row::<S, R>(
                        s,
                        source,
                        columns,
                        R::IDENTITY,
                        #[inline(always)]
                        |x| x,
                    );
                    *result.add(row * result_stride) = total.first();
                }
            },
        );
    }
}

/// Reduces `term(x)` over `count` values into every lane. `term(fill)` must be the identity.
#[inline(always)]
pub(crate) unsafe fn reduce_row<S: Simd, R: Reducer>(
    s: S,
    source: *const f32,
    count: usize,
    fill: f32,
    term: impl Fn(S::V) -> S::V,
) -> S::V {
    const CHAINS: usize = 4;
    let (step, identity) = (CHAINS * S::LANES, s.splat(R::IDENTITY));
    // Blocks of about the square root of the length keep both levels of the sum short.
    let block = step << (count / step).max(1 << 12).ilog2().div_ceil(2);
    let (mut total, mut done) = (identity, 0);
    // SAFETY: the caller vouches for `count` values, and each load ends by `count`.
    unsafe {
        while done + step <= count {
            let (mut chains, end) = ([identity; CHAINS], count.min(done + block));
            while done + step <= end {
                for chain in &mut chains {
                    *chain = R::combine(s, *chain, term(s.load(source.add(done))));
                    done += S::LANES;
                }
            }
            let halves = (R::combine(s, chains[0], chains[1]), R::combine(s, chains[2], chains[3]));
            total = R::combine(s, total, R::combine(s, halves.0, halves.1));
        }
        while done + S::LANES <= count {
            total = R::combine(s, total, term(s.load(source.add(done))));
            done += S::LANES;
        }
        if done < count {
            total = R::combine(s, total, term(s.load_first(source.add(done), count - done, fill)));
        }
    }
    s.fold(
        total,
        #[inline(always)]
        |a, b| R::combine(s, a, b),
    )
}
