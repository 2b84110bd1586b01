//! The ops on several lists at once, and the sums and zeros of lists that gradients need.

use std::sync::Arc;

use tenfold_ir::{Dims, MAX_DEPTH, Result, bail, ensure};

use super::datum::Datum;
use super::lists::{TensorList, merge};
use crate::host::rows::{rows, zeros};

/// A tensor of rank 1 or more whose elements are lists.
pub(super) struct Batch {
    pub shape: Dims,
    pub lists: Vec<Arc<TensorList>>,
}

/// The result of the op `name`, if it is one of these.
pub(super) fn run(name: &str, operands: &[Datum]) -> Result<Option<Datum>> {
    Ok(Some(match (name, operands) {
        ("AddN", [first, others @ ..]) => {
            others.iter().try_fold(first.clone(), |sum, other| add(&sum, other, 0))?
        }
        ("ZerosLike", [list @ Datum::List(_)]) => zeros_like(list, 0)?,
        ("PushBackBatch", [Datum::Lists(batch), items]) => push_each(batch, items)?,
        ("ZerosLike" | "PushBackBatch", _) => bail!("needs tensor lists"),
        _ => return Ok(None),
    }))
}

/// An element that is not set counts as zeros.
fn add(one: &Datum, other: &Datum, depth: usize) -> Result<Datum> {
    ensure!(depth < MAX_DEPTH, "has lists that nest more than {MAX_DEPTH} deep");
    Ok(match (one, other) {
        (Datum::Nothing, only) | (only, Datum::Nothing) => only.clone(),
        (Datum::List(one), Datum::List(other)) => {
            let lengths = [one.elements.len(), other.elements.len()];
            ensure!(lengths[0] == lengths[1], "needs lists of one length, but got {lengths:?}");
            let sums = one.elements.iter().zip(&other.elements).map(|(a, b)| add(a, b, depth + 1));
            Datum::List(Arc::new(TensorList {
                elements: sums.collect::<Result<_>>()?,
                element_shape: merge(&one.element_shape, &other.element_shape)?,
                most_elements: one.most_elements,
            }))
        }
        _ => Datum::Tensor(crate::ops::sum_of(one.tensor()?, other.tensor()?)?),
    })
}

fn zeros_like(datum: &Datum, depth: usize) -> Result<Datum> {
    ensure!(depth < MAX_DEPTH, "has lists that nest more than {MAX_DEPTH} deep");
    Ok(match datum {
        Datum::Nothing => Datum::Nothing,
        Datum::List(list) => {
            let elements = list.elements.iter().map(|element| zeros_like(element, depth + 1));
            Datum::List(Arc::new(TensorList {
                elements: elements.collect::<Result<_>>()?,
                element_shape: list.element_shape.clone(),
                most_elements: list.most_elements,
            }))
        }
        other => Datum::Tensor(zeros(other.tensor()?.dtype(), other.tensor()?.shape())?),
    })
}

fn push_each(batch: &Batch, items: &Datum) -> Result<Datum> {
    let (items, mut lists) = (items.tensor()?, batch.lists.clone());
    ensure!(
        batch.shape.len() == 1 && items.shape().first() == Some(&lists.len()),
        "needs a vector of lists and a slice for each, but got the shapes {:?} and {:?}",
        batch.shape,
        items.shape()
    );
    for (row, list) in lists.iter_mut().enumerate() {
        let item =
            list.admit(&Datum::Tensor(rows(items, row..row + 1)?.reshape(&items.shape()[1..])?))?;
        Arc::make_mut(list).elements.push(item);
    }
    Ok(Datum::Lists(Arc::new(Batch { shape: batch.shape.clone(), lists })))
}
