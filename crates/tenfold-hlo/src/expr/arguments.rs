//! What the methods of [`Expr`] accept: literals for operands, and any spelling of sizes and axes.

use std::borrow::Borrow;
use std::ops::Range;

use tenfold_ir::{Dims, Operand, Result, Scalar, Value, error};

use super::Expr;

/// A value, or an operand that holds one.
pub trait ToValue {
    fn to_value(&self) -> Value;
}

impl ToValue for Value {
    fn to_value(&self) -> Value {
        *self
    }
}

impl ToValue for Operand {
    fn to_value(&self) -> Value {
        self.value
    }
}

impl<T: ToValue> ToValue for &T {
    fn to_value(&self) -> Value {
        (*self).to_value()
    }
}

/// An expression, or a literal, which takes the element type of the expression beside it.
pub trait IntoExpr<'b>: Copy {
    fn beside(self, other: Expr<'b>) -> Expr<'b>;

    /// The expression, unless this is a literal.
    fn as_expr(self) -> Option<Expr<'b>> {
        None
    }
}

impl<'b> IntoExpr<'b> for Expr<'b> {
    fn beside(self, _: Expr<'b>) -> Expr<'b> {
        self
    }

    fn as_expr(self) -> Option<Expr<'b>> {
        Some(self)
    }
}

macro_rules! literals {
    ($($rust:ty),*) => {
        $(impl<'b> IntoExpr<'b> for $rust {
            fn beside(self, other: Expr<'b>) -> Expr<'b> {
                other.scalar_like(self)
            }
        })*
    };
}

literals!(bool, i32, i64, i128, u64, usize, f32, f64, Scalar);

/// Any sequence of `usize`: an array, slice, vector, range or iterator.
pub trait Sizes {
    fn sizes(self) -> Dims;
}

impl<I: IntoIterator<Item: Borrow<usize>>> Sizes for I {
    fn sizes(self) -> Dims {
        self.into_iter().map(|size| *size.borrow()).collect()
    }
}

/// An axis; a negative one counts from the end.
pub trait Axis: Copy {
    /// The axis as an index below `rank`.
    fn resolve(self, rank: usize) -> Result<usize>;
}

/// One [`Axis`] or several.
pub trait Axes {
    /// The axes as indices below `rank`.
    fn resolve_all(self, rank: usize) -> Result<Vec<usize>>;
}

macro_rules! axis_types {
    ($($rust:ty),*) => {
        $(impl Axis for $rust {
            fn resolve(self, rank: usize) -> Result<usize> {
                resolve(self as i128, rank)
            }
        }

        impl Axes for $rust {
            fn resolve_all(self, rank: usize) -> Result<Vec<usize>> {
                [self].resolve_all(rank)
            }
        })*
    };
}

axis_types!(i32, i64, usize);

fn resolve(axis: i128, rank: usize) -> Result<usize> {
    let index = if axis < 0 { axis + rank as i128 } else { axis };
    let index = usize::try_from(index).ok().filter(|&index| index < rank);
    index.ok_or_else(|| error!("has no axis {axis} in a tensor of rank {rank}"))
}

macro_rules! axis_lists {
    ($([$($generics:tt)*] $list:ty),*) => {
        $(impl<$($generics)*> Axes for $list {
            fn resolve_all(self, rank: usize) -> Result<Vec<usize>> {
                self.into_iter().map(|axis| axis.resolve(rank)).collect()
            }
        })*
    };
}

axis_lists! {
    [A: Axis, const N: usize] [A; N], [A: Axis, const N: usize] &[A; N], [A: Axis] &[A],
    [A: Axis] Vec<A>, [A: Axis] &Vec<A>, [] Range<usize>, [] Dims, [] &Dims
}
