//! Builds the arithmetic on sizes and axes that conversions share. What is known becomes constant.

use tenfold_ir::{Builder, DType, error};

use crate::raise::formulas::{Formulas, Term, Terms};

/// A constant vector of sizes or axes.
pub(super) fn vector<T: TryInto<i32>>(b: &Builder, items: impl IntoIterator<Item = T>) -> Term<'_> {
    let items: Option<Vec<i32>> = items.into_iter().map(|item| item.try_into().ok()).collect();
    items.map_or_else(|| Term::failed(b, error!("needs sizes of 32 bits")), |items| b.ints(&items))
}

/// A constant with a row for each two of `edges`.
pub(super) fn pairs<'b>(b: &'b Builder, edges: &[i64]) -> Term<'b> {
    vector(b, edges.iter().copied()).reshaped(&[edges.len() as i32 / 2, 2])
}

/// The integers of a constant.
pub(super) fn ints(x: Term) -> Option<Vec<i64>> {
    let value = x.finish().map_err(|error| x.builder().fail(error)).ok()?;
    x.builder().operand(value).ints()
}

/// The size of each axis.
pub(super) fn lengths(x: Term) -> Vec<Term> {
    (0..x.ty().shape().rank().unwrap_or(0)).map(|axis| x.length(axis as i32)).collect()
}

/// A vector of these sizes.
pub(super) fn packed<'b>(b: &'b Builder, sizes: &[Term<'b>]) -> Term<'b> {
    sizes.split_first().map_or_else(|| b.ints(&[]), |(first, rest)| first.tf("Pack", rest))
}

pub(super) fn product<'b>(b: &'b Builder, sizes: &[Term<'b>]) -> Term<'b> {
    sizes.iter().copied().reduce(|product, size| product * size).unwrap_or_else(|| b.int(1))
}

/// The sizes of `x`, but with `length` for one axis.
pub(super) fn with_length<'b>(x: Term<'b>, axis: usize, length: Term<'b>) -> Term<'b> {
    let sizes = lengths(x).into_iter().enumerate();
    packed(
        x.builder(),
        &Vec::from_iter(sizes.map(|(at, own)| if at == axis { length } else { own })),
    )
}

/// The vector `x`, ready to be broadcast as the axis `axis` of `rank`.
pub(super) fn spread_along(x: Term, axis: usize, rank: usize) -> Term {
    (axis + 1..rank).fold(x, |x, _| x.expand_dims(-1))
}

pub(super) fn transposed<'b>(x: Term<'b>, order: &[usize]) -> Term<'b> {
    if order.is_sorted() {
        return x;
    }
    x.tf("Transpose", &[vector(x.builder(), order.iter().copied())])
}

/// The order that undoes `order`.
pub(super) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut axes: Vec<usize> = (0..order.len()).collect();
    axes.sort_by_key(|&axis| order[axis]);
    axes
}

/// An index or a size, in the type that every builtin takes.
pub(super) fn narrowed(x: Term) -> Term {
    x.to(DType::I32)
}

/// As [`narrowed`], for an index that may lie far outside its tensor, and must stay there.
pub(super) fn saturated(x: Term) -> Term {
    match x.dtype() {
        Some(DType::I64 | DType::U32) => narrowed(x.to(DType::I64).clamp((-i32::MAX, i32::MAX))),
        _ => narrowed(x),
    }
}
