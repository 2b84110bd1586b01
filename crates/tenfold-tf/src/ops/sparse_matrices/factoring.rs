//! The Cholesky factors of sparse matrices, and an order of the rows that keeps them sparse.

use std::collections::{BTreeMap, BTreeSet};

use tenfold_tensor::Complex64;
use tenfold_tensor::limits::check_allocation;

use super::matrix::{Matrices, Place};
use crate::ops::collector::{integers, with_room};
use crate::ops::numbers::{repeated, widen};
use crate::ops::prelude::*;
use crate::ops::variant;

/// What an entry of a tree takes, with its share of the nodes.
const BYTES_PER_ENTRY: usize = 64;

/// The number of rows, which must be that of the columns.
fn size(input: &Matrices) -> Result<usize> {
    let [_, rows, columns] = input.shape;
    ensure!(rows == columns, "needs square matrices, but got {rows} rows of {columns}");
    Ok(rows)
}

host_op! {
    /// The lower factor of each matrix with its rows and columns in the order of `permutation`.
    /// Only the lower triangle is read.
    Pure "tf.SparseMatrixSparseCholesky" SparseMatrixSparseCholesky(input: Variant, permutation: Index)
        { dtype "type": DType } -> output
}

impl HostRules for SparseMatrixSparseCholesky {
    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let input = Matrices::read(&self.input, Some(self.dtype))?;
        let (size, values) = (size(&input)?, widen::<Complex64>(&input.values)?);
        self.permutation.expect_shape("permutation", &input.visible(&input.shape[..2]).into())?;
        let mut entries: Vec<(Place, Complex64)> = Vec::new();
        for (matrix, order) in integers(&self.permutation)?.chunks_exact(size.max(1)).enumerate() {
            let mut ranks = vec![usize::MAX; size];
            for (rank, &row) in order.iter().enumerate() {
                let slot = usize::try_from(row).ok().and_then(|row| ranks.get_mut(row));
                let slot = slot.filter(|slot| **slot == usize::MAX);
                *slot
                    .ok_or_else(|| error!("needs a permutation, but got the row {row} in it"))? =
                    rank;
            }
            let mut columns = vec![BTreeMap::new(); size];
            for entry in input.entries_at(&[matrix]) {
                let [_, row, column] = input.places[entry];
                if row >= column {
                    let (row, column) = (ranks[row], ranks[column]);
                    let value = if row < column { values[entry].conj() } else { values[entry] };
                    columns[row.min(column)].insert(row.max(column), value);
                }
            }
            eliminate(columns, |row, column, value| entries.push(([matrix, row, column], value)))?;
        }
        entries.sort_by_key(|&(place, _)| place);
        input.with_entries(input.shape, entries)?.to_variant()
    }
}

/// Gives each entry of the factor of the matrix whose lower triangle has these columns.
fn eliminate(
    mut columns: Vec<BTreeMap<usize, Complex64>>,
    mut found: impl FnMut(usize, usize, Complex64),
) -> Result<()> {
    let mut count = 0;
    for column in 0..columns.len() {
        let mut below = std::mem::take(&mut columns[column]);
        let pivot = below.remove(&column).map_or(0.0, |pivot| pivot.re);
        ensure!(pivot > 0.0, "needs positive definite matrices");
        found(column, column, pivot.sqrt().into());
        below.values_mut().for_each(|value| *value /= pivot.sqrt());
        for (&later, &factor) in &below {
            found(later, column, factor);
            let before = columns[later].len();
            for (&row, &value) in below.range(later..) {
                *columns[later].entry(row).or_default() -= value * factor.conj();
            }
            count += columns[later].len() - before;
            check_allocation(count, BYTES_PER_ENTRY)?;
        }
    }
    Ok(())
}

host_op! {
    /// For each matrix, an order in which each row has the fewest neighbours of those that are left.
    /// TensorFlow approximates the same rule, so its order can differ.
    Pure "tf.SparseMatrixOrderingAMD" SparseMatrixOrderingAMD(input: Variant) -> output
}

impl HostRules for SparseMatrixOrderingAMD {
    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(DType::I32))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let input = Matrices::read(&self.input, None)?;
        let size = size(&input)?;
        let mut orders = with_room(tenfold_tensor::element_count(&input.shape[..2])?)?;
        for matrix in 0..if size == 0 { 0 } else { input.shape[0] } {
            let mut neighbours = repeated(&[size], BTreeSet::new())?;
            for &[_, row, column] in &input.places[input.entries_at(&[matrix])] {
                if row > column {
                    neighbours[row].insert(column);
                    neighbours[column].insert(row);
                }
            }
            let mut left: BTreeSet<_> = neighbours.iter().map(BTreeSet::len).zip(0..size).collect();
            while let Some((degree, row)) = left.pop_first() {
                check_allocation(degree.saturating_mul(degree), BYTES_PER_ENTRY)?;
                orders.push(row as i32);
                let clique = std::mem::take(&mut neighbours[row]);
                for &other in &clique {
                    left.remove(&(neighbours[other].len(), other));
                    neighbours[other].remove(&row);
                    neighbours[other].extend(clique.iter().filter(|&&third| third != other));
                    left.insert((neighbours[other].len(), other));
                }
            }
        }
        Ok(Tensor::from_vec(input.visible(&input.shape[..2]), orders)?)
    }
}
