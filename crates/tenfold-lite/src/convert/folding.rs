//! Computes the ops on constants, weights among them, unless that would make the file much larger.

use tenfold_ir::{DType, Elements, Result, Tensor, Value, Values};
use tenfold_tensor::row_major_strides;
use tenfold_tf::term::Terms;

use super::node::Node;

/// A result may have this many elements even if its operands have fewer.
const MOST_NEW_ELEMENTS: usize = 1 << 18;
/// The side of the squares in which a matrix is transposed, so that they stay in the cache.
const TILE: usize = 32;

pub(super) fn fold(n: &Node) -> Option<Values> {
    let count = |values: &[Value]| -> Option<usize> {
        let mut counts = values.iter().map(|&value| n.b.ty(value).shape().element_count().get());
        counts.try_fold(0_usize, |total, count| total.checked_add(count?))
    };
    let (taken, given) = (count(&n.operands)?, count(&n.results)?);
    if n.results.is_empty() || given > taken.max(MOST_NEW_ELEMENTS) {
        return None;
    }
    let constants = match moved(n) {
        Some(tensor) => vec![Elements::from(tensor)],
        None => tenfold_tf::fold(&n.b.module(), n.op)?,
    };
    constants.into_iter().map(|constant| n.b.literal(constant).finish().ok()).collect()
}

/// The ops that weights usually pass through, which must be quick.
fn moved(n: &Node) -> Option<Tensor> {
    let tensor = || n.b.constant(n.operands[0])?.tensor().ok();
    match n.name {
        "Reshape" | "ExpandDims" | "Squeeze" => {
            tensor()?.reshape(&n.result().shape().to_static()?).ok()
        }
        "Transpose" => {
            let order = n.ints(1)?.into_iter().map(|axis| axis.try_into().ok());
            transpose(&tensor()?, &order.collect::<Option<Vec<usize>>>()?).ok()
        }
        _ => None,
    }
}

fn transpose(tensor: &Tensor, order: &[usize]) -> Result<Tensor> {
    let dims: Vec<usize> = order.iter().map(|&axis| tensor.shape()[axis]).collect();
    if let [first, rest @ ..] = order
        && *first == rest.len()
        && rest.is_sorted()
        && tensor.dtype() == DType::F32
        && !tensor.is_empty()
    {
        return Ok(Tensor::from_vec(&dims, transpose_matrix(&tensor.words::<f32>(), dims[0]))?);
    }
    let strides = row_major_strides(tensor.shape());
    let source = |mut position: usize| {
        let mut source = 0;
        for (&size, &axis) in dims.iter().zip(order).rev() {
            source += position % size * strides[axis];
            position /= size;
        }
        source
    };
    Ok(tensor.take(&dims, source)?)
}

fn transpose_matrix(matrix: &[f32], columns: usize) -> Vec<f32> {
    let (rows, mut result) = (matrix.len() / columns, vec![0.0; matrix.len()]);
    for (band, lines) in result.chunks_mut(TILE * rows).enumerate() {
        for first in (0..rows).step_by(TILE) {
            for (column, line) in (band * TILE..).zip(lines.chunks_mut(rows)) {
                let mut source = first * columns + column;
                for slot in &mut line[first..rows.min(first + TILE)] {
                    *slot = matrix[source];
                    source += columns;
                }
            }
        }
    }
    result
}
