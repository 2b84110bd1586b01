//! Functions that work on the bits of numbers.

use tenfold_ir::{DType, error};

use crate::Expr;

fn integer_type(bits: u32, is_signed: bool) -> Option<DType> {
    let fits = |dtype: &DType| {
        dtype.is_integer() && dtype.is_signed() == is_signed && dtype.bits() == bits
    };
    DType::ALL.iter().copied().find(fits)
}

pub fn multiply_high<'b>(lhs: Expr<'b>, rhs: Expr<'b>) -> Expr<'b> {
    let dtype = lhs.dtype();
    if let Some(wide) = integer_type(2 * dtype.bits(), dtype.is_signed()) {
        let product = lhs.convert(wide) * rhs.convert(wide);
        return product.shift_right_logical(u64::from(dtype.bits())).convert(dtype);
    }
    let (x, y) = (lhs.bitcast(DType::U64), rhs.bitcast(DType::U64));
    let (high, low) = (|x: Expr<'b>| x.shift_right_logical(32), |x: Expr<'b>| x & 0xffff_ffff_u64);
    let first = high(x) * low(y) + high(low(x) * low(y));
    let second = low(x) * high(y) + low(first);
    let unsigned = (high(x) * high(y) + high(first) + high(second)).bitcast(dtype);
    if !dtype.is_signed() {
        return unsigned;
    }
    // Read as unsigned, a negative factor is 2^64 too large.
    unsigned - lhs.lt(0).select(rhs, 0) - rhs.lt(0).select(lhs, 0)
}

/// Floats of one sign are ordered as their bits are.
pub fn next_after<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let dtype = x.dtype();
    let Some(unsigned) = integer_type(dtype.bits(), false) else {
        return x.fail(error!("does not support {dtype}"));
    };
    let (from, to) = (x.bitcast(unsigned), y.bitcast(unsigned));
    let sign = 1_u64 << (dtype.bits() - 1);
    let moves_inwards = (from & (sign - 1)).gt(to & (sign - 1)) | (from & sign).ne(to & sign);
    let stepped = moves_inwards.select(from - 1, from + 1);
    // The bits decide what is zero and what is equal, since kernels flush subnormal numbers.
    let is_zero = |bits: Expr<'b>| (bits & (sign - 1)).eq(0);
    let stepped = is_zero(from).select(is_zero(to).select(to, (to & sign) | 1), stepped);
    let result = from.eq(to).select(to, stepped).bitcast(dtype);
    (x.is_nan() | y.is_nan()).select(f64::NAN, result)
}
