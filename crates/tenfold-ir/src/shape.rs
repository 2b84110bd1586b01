//! Shapes whose sizes, or rank, may be unknown.

use std::fmt;
use std::ops::{Add, Mul};

use smallvec::SmallVec;
use tenfold_tensor::Dims;

use crate::{Result, bail, error};

/// The size of one axis, if it is known. Arithmetic saturates, so that an overflow fails the
/// later check on the element count.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dim(i64);

impl Dim {
    pub const UNKNOWN: Dim = Dim(-1);

    /// A size as files store it, where any negative number means unknown.
    pub fn from_signed(size: i64) -> Dim {
        Dim(size.max(-1))
    }

    /// The size, or -1 if it is unknown.
    pub fn to_signed(self) -> i64 {
        self.0
    }

    pub fn get(self) -> Option<usize> {
        usize::try_from(self.0).ok()
    }

    pub fn is_known(self) -> bool {
        self.0 >= 0
    }

    /// Applies `f` to a known size.
    pub fn map(self, f: impl FnOnce(usize) -> usize) -> Dim {
        self.get().map(f).into()
    }

    /// Whether the two could be the same size.
    pub fn is_compatible(self, other: impl Into<Dim>) -> bool {
        self.merge(other.into()).is_some()
    }

    /// The size that both describe, or `None` if they disagree.
    pub fn merge(self, other: Dim) -> Option<Dim> {
        (self == other || !self.is_known() || !other.is_known()).then_some(Dim(self.0.max(other.0)))
    }

    /// The size after NumPy's broadcasting, or `None` if there is none.
    pub fn broadcast(self, other: Dim) -> Option<Dim> {
        match (self.0, other.0) {
            (1, _) => Some(other),
            (_, 1) => Some(self),
            _ => self.merge(other),
        }
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Dim {
        Dim(i64::try_from(size).unwrap_or(i64::MAX))
    }
}

impl From<Option<usize>> for Dim {
    fn from(size: Option<usize>) -> Dim {
        size.map_or(Dim::UNKNOWN, Dim::from)
    }
}

impl PartialEq<usize> for Dim {
    fn eq(&self, size: &usize) -> bool {
        self.get() == Some(*size)
    }
}

impl<T: Into<Dim>> Add<T> for Dim {
    type Output = Dim;

    fn add(self, other: T) -> Dim {
        self.get().zip(other.into().get()).map(|(a, b)| a.saturating_add(b)).into()
    }
}

impl<T: Into<Dim>> Mul<T> for Dim {
    type Output = Dim;

    fn mul(self, other: T) -> Dim {
        match (self.get(), other.into().get()) {
            (Some(0), _) | (_, Some(0)) => Dim(0),
            (a, b) => a.zip(b).map(|(a, b)| a.saturating_mul(b)).into(),
        }
    }
}

impl std::iter::Product for Dim {
    fn product<I: Iterator<Item = Dim>>(dims: I) -> Dim {
        dims.fold(Dim(1), Mul::mul)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_known() { self.0.fmt(f) } else { f.write_str("?") }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The sizes of a tensor's axes, as far as they are known. Collect one from sizes or [`Dim`]s.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape(Option<SmallVec<[Dim; 4]>>);

impl Shape {
    pub const UNRANKED: Shape = Shape(None);
    pub const SCALAR: Shape = Shape(Some(SmallVec::new_const()));

    /// A shape of known rank and unknown sizes.
    pub fn of_rank(rank: usize) -> Shape {
        Shape(Some(SmallVec::from_elem(Dim::UNKNOWN, rank)))
    }

    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// The sizes, if the rank is known.
    pub fn dims(&self) -> Option<&[Dim]> {
        self.0.as_deref()
    }

    /// The size of `axis`; unknown if the rank is unknown or lower.
    pub fn dim(&self, axis: usize) -> Dim {
        self.dims().and_then(|dims| dims.get(axis).copied()).unwrap_or(Dim::UNKNOWN)
    }

    pub fn is_static(&self) -> bool {
        self.dims().is_some_and(|dims| dims.iter().all(|dim| dim.is_known()))
    }

    /// The sizes, if all are known.
    pub fn to_static(&self) -> Option<Dims> {
        self.dims()?.iter().map(|dim| dim.get()).collect()
    }

    pub fn element_count(&self) -> Dim {
        self.dims().map_or(Dim::UNKNOWN, |dims| dims.iter().copied().product())
    }

    /// Whether one tensor could have both shapes.
    pub fn is_compatible(&self, other: &Shape) -> bool {
        self.merge(other).is_some()
    }

    /// All that the two say about one tensor, or `None` if they disagree.
    pub fn merge(&self, other: &Shape) -> Option<Shape> {
        match (self.dims(), other.dims()) {
            (None, _) => Some(other.clone()),
            (_, None) => Some(self.clone()),
            (Some(a), Some(b)) if a.len() == b.len() => {
                a.iter().zip(b).map(|(a, b)| a.merge(*b)).collect()
            }
            _ => None,
        }
    }

    /// What is known of a tensor that has one shape or the other.
    pub fn join(&self, other: &Shape) -> Shape {
        match (self.dims(), other.dims()) {
            (Some(a), Some(b)) if a.len() == b.len() => {
                a.iter().zip(b).map(|(a, b)| if a == b { *a } else { Dim::UNKNOWN }).collect()
            }
            _ => Shape::UNRANKED,
        }
    }

    /// The shape after NumPy's broadcasting.
    pub fn broadcast(&self, other: &Shape) -> Result<Shape> {
        let (Some(a), Some(b)) = (self.dims(), other.dims()) else { return Ok(Shape::UNRANKED) };
        let rank = a.len().max(b.len());
        let aligned = |dims: &[Dim], axis: usize| {
            (axis + dims.len()).checked_sub(rank).map_or(Dim(1), |at| dims[at])
        };
        let dims: Option<Shape> =
            (0..rank).map(|axis| aligned(a, axis).broadcast(aligned(b, axis))).collect();
        dims.ok_or_else(|| error!("cannot broadcast shapes {self} and {other} together"))
    }

    /// Checks the limits on rank and element count.
    pub fn check_limits(&self) -> Result<()> {
        let sizes: Dims =
            self.dims().unwrap_or_default().iter().map(|dim| dim.get().unwrap_or(1)).collect();
        if sizes.contains(&(i64::MAX as usize)) {
            bail!("shape {self} has too many elements to address");
        }
        tenfold_tensor::element_count(&sizes)?;
        Ok(())
    }
}

impl<T: Into<Dim>> FromIterator<T> for Shape {
    fn from_iter<I: IntoIterator<Item = T>>(dims: I) -> Shape {
        Shape(Some(dims.into_iter().map(Into::into).collect()))
    }
}

impl<T: Into<Dim> + Copy> From<&[T]> for Shape {
    fn from(dims: &[T]) -> Shape {
        dims.iter().copied().collect()
    }
}

/// Writes `[2, ?, 3]`, or `[*]` for an unknown rank.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dims() {
            Some(dims) => write!(f, "{dims:?}"),
            None => f.write_str("[*]"),
        }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(dims: &[i64]) -> Shape {
        dims.iter().map(|&size| Dim::from_signed(size)).collect()
    }

    #[test]
    fn broadcasting_keeps_what_is_certain() {
        assert_eq!(shape(&[-1, 1, -1]).broadcast(&shape(&[-1, 4])).unwrap(), shape(&[-1, -1, 4]));
        assert!(shape(&[2]).broadcast(&shape(&[3])).is_err());
    }

    #[test]
    fn merging_refines_and_joining_forgets() {
        assert_eq!(shape(&[-1, 3]).merge(&shape(&[2, -1])), Some(shape(&[2, 3])));
        assert_eq!(shape(&[2]).merge(&shape(&[3])), None);
        assert_eq!(shape(&[2, 3]).join(&shape(&[4, 3])), shape(&[-1, 3]));
    }
}
