//! Adds rows of a gradient to the rows that they came from, on the host.

use crate::ops::numbers::{Wide, in_wide_type, narrow, repeated, widen};
use crate::ops::prelude::*;

/// The row that is read, the row that it is added to, and what it is divided by.
pub type Moves<'a> = &'a mut dyn Iterator<Item = (usize, usize, f64)>;

/// Zeros of `shape`, with rows of `length` elements of `source` added. The rows must exist.
pub fn add_rows(source: &Tensor, shape: &[usize], length: usize, moves: Moves) -> Result<Tensor> {
    in_wide_type!(source.dtype(), add_typed(source, shape, length, moves))
}

fn add_typed<T: Wide>(
    source: &Tensor,
    shape: &[usize],
    length: usize,
    moves: Moves,
) -> Result<Tensor> {
    let (values, mut sums) = (widen::<T>(source)?, repeated(shape, T::default())?);
    for (from, to, divisor) in moves {
        let pairs = sums[to * length..][..length].iter_mut().zip(&values[from * length..]);
        match divisor {
            1.0 => pairs.for_each(|(sum, &x)| *sum = sum.plus(x)),
            _ => pairs.for_each(|(sum, &x)| *sum = sum.plus(x.over(divisor))),
        }
    }
    narrow(shape, sums, source.dtype())
}
