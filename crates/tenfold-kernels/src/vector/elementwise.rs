//! Unary and binary operations on tiles.

use super::math;
use crate::Isa;
use crate::isa::with_simd;
use crate::simd::{Simd, Twice, Vector};

/// `(rows, columns, source, stride, result, stride)`: see the [module](super) for the contract.
pub type UnaryFn = unsafe fn(usize, usize, *const f32, usize, *mut f32, usize);

/// `(rows, columns, left, stride, right, stride, result, stride)`: see the [module](super) for the
/// contract.
pub type BinaryFn = unsafe fn(usize, usize, *const f32, usize, *const f32, usize, *mut f32, usize);

/// A function of one value: exact, or within about 2 units in the last place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Copy,
    Neg,
    Abs,
    Sqrt,
    /// `1 / sqrt(x)`, with both steps correctly rounded.
    Rsqrt,
    Exp,
    Log,
    Tanh,
    Logistic,
    Erf,
    Erfc,
    Floor,
    Ceil,
    RoundEven,
    Sin,
    Cos,
}

/// A function of two values. `Max` and `Min` propagate NaN, and order -0 below +0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
}

/// The form of a binary operation's operands. A scalar is one value for each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operands {
    VectorVector,
    VectorScalar,
    ScalarVector,
}

/// A function of vectors, for every vector type.
pub(super) trait Formula: Copy {
    fn apply<S: Simd>(self, s: S, x: S::V) -> S::V;
}

/// Applies `formula` to a tile, under the contract of [`UnaryFn`].
pub(super) unsafe fn map<S: Simd, F: Formula>(
    formula: F,
    [rows, columns]: [usize; 2],
    (source, source_stride): (*const f32, usize),
    (result, result_stride): (*mut f32, usize),
) {
    let dense = source_stride == columns && result_stride == columns;
    let (rows, columns) = if dense { (1, rows * columns) } else { (rows, columns) };
    // SAFETY: the caller vouches for the CPU and the rows, and each access ends by `columns`.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for row in 0..rows {
                    let (source, result) = (
                        source.wrapping_add(row * source_stride),
                        result.wrapping_add(row * result_stride),
                    );
                    let mut done = 0;
                    while done + 2 * S::LANES <= columns {
                        let s = Twice(s);
                        s.store(result.add(done), formula.apply(s, s.load(source.add(done))));
                        done += 2 * S::LANES;
                    }
                    while done < columns {
                        let x = s.load_up_to(source.add(done), columns - done);
                        s.store_up_to(result.add(done), columns - done, formula.apply(s, x));
                        done += S::LANES;
                    }
                }
            },
        );
    }
}

/// The primitive for `op`. Panics unless this CPU has `isa`.
pub fn unary(isa: Isa, op: UnaryOp) -> UnaryFn {
    with_simd!(isa, S => unary_for::<S>(op))
}

fn unary_for<S: Simd>(op: UnaryOp) -> UnaryFn {
    macro_rules! kernel {
        (|$s:pat_param, $x:ident| $body:expr) => {{
            #[derive(Clone, Copy)]
            struct This;
            impl Formula for This {
                #[inline(always)]
                fn apply<S: Simd>(self, $s: S, $x: S::V) -> S::V {
                    $body
                }
            }
            // SAFETY: `map` has the contract of the function that this becomes.
            |rows, columns, source, from, result, to| unsafe {
                map::<S, _>(This, [rows, columns], (source, from), (result, to))
            }
        }};
        // The vector formulas owe their accuracy to fused multiply-add.
        ($vector:path, $scalar:expr) => {
            if const { S::FUSED } {
                kernel!(|s, x| $vector(s, x))
            } else {
                kernel!(|s, x| s.map_lanes(x, $scalar))
            }
        };
    }
    match op {
        UnaryOp::Copy => kernel!(|_, x| x),
        UnaryOp::Neg => kernel!(|s, x| x ^ s.splat(-0.0)),
        UnaryOp::Abs => kernel!(|s, x| s.abs(x)),
        UnaryOp::Sqrt => kernel!(|_, x| x.sqrt()),
        UnaryOp::Rsqrt => kernel!(|s, x| s.splat(1.0) / x.sqrt()),
        UnaryOp::Floor => kernel!(|s, x| lift_subnormals(s, x).floor()),
        UnaryOp::Ceil => kernel!(|s, x| lift_subnormals(s, x).ceil()),
        UnaryOp::RoundEven => kernel!(|_, x| x.round_even()),
        UnaryOp::Exp => kernel!(math::exp, libm::expf),
        UnaryOp::Log => kernel!(math::log, libm::logf),
        UnaryOp::Tanh => kernel!(math::tanh, |x| libm::tanh(x.into()) as f32),
        UnaryOp::Logistic => {
            kernel!(math::logistic, |x| (1.0 / (1.0 + libm::exp(-f64::from(x)))) as f32)
        }
        UnaryOp::Erf => kernel!(math::erf, libm::erff),
        UnaryOp::Erfc => kernel!(math::erfc, |x| libm::erfc(x.into()) as f32),
        UnaryOp::Sin => kernel!(math::sin, libm::sinf),
        UnaryOp::Cos => kernel!(math::cos, libm::cosf),
    }
}

/// Makes each subnormal the smallest normal number of its sign. It works on bits, because read as
/// zero, a subnormal would round a whole unit away from the right result.
#[inline(always)]
fn lift_subnormals<S: Simd>(s: S, x: S::V) -> S::V {
    let (magnitude, smallest) = (s.abs(x), s.splat(f32::MIN_POSITIVE));
    let unless_zero = magnitude.add_bits(s.splat_bits(f32::MIN_POSITIVE.to_bits() - 1)) & smallest;
    S::V::select(magnitude.less(smallest), s.sign(x) | unless_zero, x)
}

/// A function of two vectors, for every vector type.
trait Combination {
    fn apply<S: Simd>(s: S, a: S::V, b: S::V) -> S::V;
}

/// The primitive for `op`. Panics unless this CPU has `isa`.
pub fn binary(isa: Isa, op: BinaryOp, operands: Operands) -> BinaryFn {
    macro_rules! kernel {
        (|$s:pat_param, $a:ident, $b:ident| $body:expr) => {{
            struct This;
            impl Combination for This {
                #[inline(always)]
                fn apply<S: Simd>($s: S, $a: S::V, $b: S::V) -> S::V {
                    $body
                }
            }
            with_simd!(isa, S => match operands {
                Operands::VectorVector => zip::<S, This, false, false> as BinaryFn,
                Operands::VectorScalar => zip::<S, This, false, true>,
                Operands::ScalarVector => zip::<S, This, true, false>,
            })
        }};
    }
    match op {
        BinaryOp::Add => kernel!(|_, a, b| a + b),
        BinaryOp::Sub => kernel!(|_, a, b| a - b),
        BinaryOp::Mul => kernel!(|_, a, b| a * b),
        BinaryOp::Div => kernel!(|_, a, b| a / b),
        BinaryOp::Max => kernel!(|s, a, b| s.maximum(a, b)),
        BinaryOp::Min => kernel!(|s, a, b| s.minimum(a, b)),
    }
}

#[expect(clippy::too_many_arguments, reason = "this is `BinaryFn`")]
unsafe fn zip<S: Simd, C: Combination, const LEFT_SCALAR: bool, const RIGHT_SCALAR: bool>(
    rows: usize,
    columns: usize,
    left: *const f32,
    left_stride: usize,
    right: *const f32,
    right_stride: usize,
    result: *mut f32,
    result_stride: usize,
) {
    if rows == 0 || columns == 0 {
        return;
    }
    let dense = left_stride == if LEFT_SCALAR { 0 } else { columns }
        && right_stride == if RIGHT_SCALAR { 0 } else { columns }
        && result_stride == columns;
    let (rows, columns) = if dense { (1, rows * columns) } else { (rows, columns) };
    // SAFETY: the caller vouches for the CPU and the rows, and each access ends by `columns`.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for row in 0..rows {
                    let (left, right) =
                        (left.add(row * left_stride), right.add(row * right_stride));
                    let result = result.add(row * result_stride);
                    let scalar = if LEFT_SCALAR {
                        *left
                    } else if RIGHT_SCALAR {
                        *right
                    } else {
                        0.0
                    };
                    let mut done = 0;
                    while done + 2 * S::LANES <= columns {
                        let s = Twice(s);
                        let a = if LEFT_SCALAR { s.splat(scalar) } else { s.load(left.add(done)) };
                        let b =
                            if RIGHT_SCALAR { s.splat(scalar) } else { s.load(right.add(done)) };
                        s.store(result.add(done), C::apply(s, a, b));
                        done += 2 * S::LANES;
                    }
                    while done < columns {
                        let a = if LEFT_SCALAR {
                            s.splat(scalar)
                        } else {
                            s.load_up_to(left.add(done), columns - done)
                        };
                        let b = if RIGHT_SCALAR {
                            s.splat(scalar)
                        } else {
                            s.load_up_to(right.add(done), columns - done)
                        };
                        s.store_up_to(result.add(done), columns - done, C::apply(s, a, b));
                        done += S::LANES;
                    }
                }
            },
        );
    }
}
