//! A sparse tensor as a list of coordinates, and the checks on one.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::ops::collector::{integers, picked, sized, with_room};
use crate::ops::prelude::*;

/// The operands that hold the indices, the values and the dense shape.
#[derive(Clone, Copy)]
pub struct Sparse<'a>(pub &'a Operand, pub &'a Operand, pub &'a Operand);

impl<'a> Sparse<'a> {
    pub fn verify(self) -> Result<()> {
        let Sparse(indices, values, shape) = self;
        indices.expect_rank("indices", 2)?;
        values.expect_rank("values", 1)?;
        shape.expect_rank("shape", 1)?;
        indices.expect_shape("indices", &[values.dim(0), shape.dim(0)][..].into())
    }

    pub fn count(self) -> Dim {
        self.0.dim(0).merge(self.1.dim(0)).unwrap_or(Dim::UNKNOWN)
    }

    pub fn rank(self) -> Dim {
        self.0.dim(1).merge(self.2.dim(0)).unwrap_or(Dim::UNKNOWN)
    }

    pub fn element(self) -> Type {
        self.1.ty.element().clone()
    }

    /// The types of a sparse result of the same rank and elements.
    pub fn similar(self) -> [Type; 3] {
        types(Dim::UNKNOWN, self.rank(), self.element())
    }

    /// The contents of verified operands.
    pub fn read(self) -> Result<Coo<'a>> {
        let (indices, shape) = (integers(self.0)?, integers(self.2)?);
        Ok(Coo { indices, values: self.1.data()?, shape })
    }

    /// Deals lists of operands out to sparse tensors.
    pub fn each(
        indices: &'a [Operand],
        values: &'a [Operand],
        shapes: &'a [Operand],
    ) -> Result<Vec<Sparse<'a>>> {
        let counts = [indices.len(), values.len(), shapes.len()];
        ensure!(
            counts == [counts[0]; 3],
            "needs as many indices as values and shapes, but got {counts:?}"
        );
        Ok((0..counts[0]).map(|at| Sparse(&indices[at], &values[at], &shapes[at])).collect())
    }
}

pub fn types(count: Dim, rank: Dim, element: impl Into<Type>) -> [Type; 3] {
    [sized([count, rank], DType::I64), sized([count], element), sized([rank], DType::I64)]
}

pub fn results(indices: Vec<i64>, values: Tensor, shape: Vec<i64>) -> Result<[Tensor; 3]> {
    Ok([Tensor::from_vec(&[values.len(), shape.len()], indices)?, values, Tensor::vector(shape)])
}

/// Sizes that must not be negative.
pub fn to_sizes(name: &str, sizes: &[i64]) -> Result<Dims> {
    sizes.iter().map(|&size| to_size(name, size)).collect()
}

/// The row-major position of `index` in a dense tensor, if it lies inside.
pub fn position(index: &[i64], shape: &[usize]) -> Result<usize> {
    let inside = |(&at, &size): (&i64, &usize)| usize::try_from(at).is_ok_and(|at| at < size);
    let fits = index.iter().zip(shape).all(inside);
    ensure!(fits, "needs indices inside the shape {shape:?}, but got {index:?}");
    Ok(index.iter().zip(shape).fold(0, |position, (&at, size)| position * size + at as usize))
}

pub fn expect_ascending(before: &[i64], index: &[i64]) -> Result<()> {
    match before.cmp(index) {
        Ordering::Less => Ok(()),
        Ordering::Equal => Err(error!("needs distinct indices, but got {index:?} twice")),
        Ordering::Greater => {
            Err(error!("needs indices in row-major order, but got {index:?} after {before:?}")
                .help("tf.sparse.reorder sorts them"))
        }
    }
}

/// `indices` has an entry for each value and each axis of `shape`.
#[derive(Clone)]
pub struct Coo<'a> {
    pub indices: Cow<'a, [i64]>,
    pub values: &'a Tensor,
    pub shape: Cow<'a, [i64]>,
}

impl Coo<'_> {
    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn index(&self, entry: usize) -> &[i64] {
        &self.indices[entry * self.rank()..][..self.rank()]
    }

    pub fn entries(&self) -> impl Iterator<Item = &[i64]> + Clone {
        (0..self.count()).map(|entry| self.index(entry))
    }

    pub fn sizes(&self) -> Result<Dims> {
        to_sizes("shape", &self.shape)
    }

    pub fn expect_rank_at_least(&self, least: usize) -> Result<()> {
        let rank = self.rank();
        ensure!(
            rank >= least,
            "needs a sparse tensor of rank {least} or more, but got rank {rank}"
        );
        Ok(())
    }

    pub fn expect_inside(&self) -> Result<()> {
        self.sizes()?;
        let shape = &self.shape[..];
        let is_outside =
            |index: &&[i64]| index.iter().zip(shape).any(|(at, size)| at < &0 || at >= size);
        match self.entries().find(is_outside) {
            Some(index) => {
                Err(error!("needs indices inside the shape {shape:?}, but got {index:?}"))
            }
            None => Ok(()),
        }
    }

    /// Expects indices that are inside the shape, distinct and in order.
    pub fn expect_canonical(&self) -> Result<()> {
        self.expect_inside()?;
        (1..self.count()).try_for_each(|at| expect_ascending(self.index(at - 1), self.index(at)))
    }

    /// The entries in row-major order of their indices.
    pub fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.count()).collect();
        order.sort_by_key(|&entry| self.index(entry));
        order
    }

    /// Cuts `entries` wherever their first `axes` coordinates change.
    pub fn groups<'e>(
        &self,
        entries: &'e [usize],
        axes: usize,
    ) -> impl Iterator<Item = &'e [usize]> {
        entries.chunk_by(move |&a, &b| self.index(a)[..axes] == self.index(b)[..axes])
    }

    /// These entries in another shape, with `origin` taken from each index.
    pub fn part(&self, entries: &[usize], origin: &[i64], shape: Vec<i64>) -> Result<[Tensor; 3]> {
        let mut indices = with_room(entries.len() * self.rank())?;
        for &entry in entries {
            let moved = self.index(entry).iter().zip(origin);
            indices.extend(moved.map(|(at, start)| at.wrapping_sub(*start)));
        }
        results(indices, picked(self.values, entries)?, shape)
    }

    pub fn sorted(&self) -> Result<[Tensor; 3]> {
        self.part(&self.order(), &vec![0; self.rank()], self.shape.to_vec())
    }
}
