//! Adds up the contributions to a gradient.

use tenfold_ir::reverse::Sum;
use tenfold_ir::{Builder, DType, NewOp, Result, Value};

use super::{Gradient, Part};
use crate::runtime::ids::is_variant;
use crate::term::{Term, Terms};

pub(super) fn total(b: &Builder, of: Value, sum: Sum<Part>) -> Result<Value> {
    let (x, wholes) = (b.term(of), sum.wholes.iter().map(|whole| b.term(whole)));
    let add = if is_variant(&x.ty()) { "AddN" } else { "AddV2" };
    let whole = wholes.reduce(|first, second| first.call(add, &[second]));
    let total = sum.parts.into_iter().fold(whole, |so_far, part| Some(add_part(x, so_far, part)));
    total.unwrap_or_else(|| x.zeros()).finish()
}

fn add_part<'b>(x: Term<'b>, so_far: Option<Term<'b>>, part: Part) -> Term<'b> {
    let b = x.builder();
    match (part, so_far) {
        (Part::Rows { indices, values }, None) => {
            b.term(values).segment_sum(b.term(indices), x.length(0))
        }
        (Part::Rows { indices, values }, Some(all)) => {
            all.call("TensorScatterAdd", &[b.term(indices).expand_dims(1), b.term(values)])
        }
        (Part::Item { index, value }, _) => {
            let (index, value) = (b.term(index), b.term(value));
            let sum = so_far.map_or(value, |list| list.item_like(index, value) + value);
            so_far.unwrap_or_else(|| x.zeros()).call("TensorListSetItem", &[index, sum])
        }
        (Part::Slice { bounds, masks, values }, _) => {
            let ([begin, end, strides], values) = (bounds.map(|it| b.term(it)), b.term(values));
            let masked = |op| NewOp { attributes: masks.clone(), ..op };
            let old = so_far.map(|all| all.named("StridedSlice", &[begin, end, strides], masked));
            let operands = [begin, end, strides, old.map_or(values, |old| old + values)];
            so_far.unwrap_or_else(|| x.zeros()).named("TensorStridedSliceUpdate", &operands, masked)
        }
    }
}

/// The gradient of `of`, which stays sparse if only its rows were read.
pub(super) fn gradient(b: &Builder, of: Value, sum: Sum<Part>) -> Result<Gradient> {
    let rows = |part: &Part| match *part {
        Part::Rows { indices, values } => Some((b.term(indices), b.term(values))),
        _ => None,
    };
    let rows: Option<Vec<_>> = sum.parts.iter().map(rows).collect();
    let rows = rows.filter(|_| sum.wholes.is_empty()).into_iter().flatten();
    let joined = rows.reduce(|(indices, values), (more_indices, more_values)| {
        let same = indices.ty().dtype() == more_indices.ty().dtype();
        let [first, second] =
            [indices, more_indices].map(|it| if same { it } else { it.cast(DType::I64) });
        (first.concat(second), values.concat(more_values))
    });
    match joined {
        Some((indices, values)) => {
            Ok(Gradient::Rows { indices: indices.finish()?, values: values.finish()? })
        }
        None => total(b, of, sum).map(Gradient::Dense),
    }
}
