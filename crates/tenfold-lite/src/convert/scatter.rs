//! Spells scatters with the builtins for segments.

use tenfold_ir::DType;

use super::axes::{lengths, narrowed, packed, product};
use super::node::Node;
use crate::raise::formulas::{Formulas, Term, Terms};

/// `x` after each of `updates` has met the row that `rows` names, or none if that is negative.
/// `reduction` is `Sum`, `Prod`, `Max` or `Min`. Without one, the last update replaces the row.
pub(super) fn combine_rows<'b>(
    x: Term<'b>,
    rows: Term<'b>,
    updates: Term<'b>,
    reduction: Option<&str>,
) -> Term<'b> {
    let (count, given) = (x.length(0), updates.length(0));
    let Some(reduction) = reduction else {
        let last = given.range().tf("UnsortedSegmentMax", &[rows, count]);
        return updates.concat(x).take(last.is_negative().select(count.range() + given, last), 0);
    };
    if x.dtype() == Some(DType::Bool) {
        let [x, updates] = [x, updates].map(|truths| truths.cast(DType::I32));
        return combine_rows(x, rows, updates, Some(reduction)).cast(DType::Bool);
    }
    let gathered = updates.tf(&format!("UnsortedSegment{reduction}"), &[rows, count]);
    let name = match reduction {
        "Sum" => "AddV2",
        "Prod" => "Mul",
        "Max" => "Maximum",
        _ => "Minimum",
    };
    x.tf(name, &[gathered])
}

pub(super) fn expand<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let kind = n.name.strip_prefix("TensorScatter")?;
    let (b, x, indices, updates) = (n.b, n.x(0), narrowed(n.x(1)), n.x(2));
    if matches!(kind, "Add" | "Sub") {
        return Some(x.tf(kind, &[indices.tf("ScatterNd", &[updates, x.shape()])]));
    }
    let depth = n.ty(1).shape().dims().filter(|dims| dims.len() > 1)?.last()?.get()?;
    (1..=n.rank(0)?).contains(&depth).then_some(())?;
    let (sizes, indices) = (lengths(x), indices.rows(b.int(depth as i32)));
    let place = |axis: usize| indices.take(b.int(axis as i32), 1);
    let rows = (1..depth).fold(place(0), |rows, axis| rows * sizes[axis] + place(axis));
    let with_rows =
        |x: Term<'b>, count| x.reshape(packed(b, &[&[count], &sizes[depth..]].concat()));
    let (table, updates) =
        (with_rows(x, product(b, &sizes[..depth])), with_rows(updates, rows.length(0)));
    let reduction = Some(kind).filter(|&kind| kind != "Update");
    Some(combine_rows(table, rows, updates, reduction).reshape(packed(b, &sizes)))
}
