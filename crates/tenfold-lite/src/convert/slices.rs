//! Gives a strided slice one entry for each axis, with no ellipsis and no new axes. Older runtimes
//! know neither, and LiteRT misreads an ellipsis that stands for no axis.

use super::axes::{saturated, vector};
use super::node::Node;
use crate::raise::formulas::{Formulas, Term, Terms, attributes};

pub(super) fn spelled_out<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (n.name == "StridedSlice").then_some(())?;
    let (rank, count) = (n.rank(0)?, n.ty(1).shape().dim(0).get().filter(|&count| count < 32)?);
    let has = |mask, entry: usize| n.attr::<i64>(mask).unwrap_or(0) >> entry & 1 == 1;
    let is_axis = |&entry: &usize| !has("ellipsis_mask", entry) && !has("new_axis_mask", entry);
    let named = (0..count).filter(is_axis).count();
    (named < rank || named < count).then_some(())?;

    // The entry `count` stands for a whole axis.
    let (mut entries, mut new_axes, mut place) = (Vec::new(), Vec::new(), 0);
    for entry in 0..count {
        if has("ellipsis_mask", entry) {
            let skipped = rank.checked_sub(named)?;
            entries.extend(std::iter::repeat_n(count, skipped));
            place += skipped;
        } else if has("new_axis_mask", entry) {
            new_axes.push(place as i32);
            place += 1;
        } else {
            entries.push(entry);
            place += usize::from(!has("shrink_axis_mask", entry));
        }
    }
    entries.resize(rank, count);
    let mask = |name, if_whole: bool| -> i64 {
        let is_set = |entry| if entry == count { if_whole } else { has(name, entry) };
        entries.iter().enumerate().map(|(axis, &entry)| i64::from(is_set(entry)) << axis).sum()
    };
    let masks = attributes!(
        begin_mask = mask("begin_mask", true),
        end_mask = mask("end_mask", true),
        shrink_axis_mask = mask("shrink_axis_mask", false),
    );
    let order = vector(n.b, entries.iter().copied());
    let bounds = [(1, 0), (2, 0), (3, 1)]
        .map(|(at, whole)| saturated(n.x(at)).concat(n.b.ints(&[whole])).take(order, 0));
    let y = if named == 0 { n.x(0) } else { n.x(0).tf_with("StridedSlice", &bounds, masks) };
    Some(new_axes.into_iter().fold(y, Term::expand_dims))
}
