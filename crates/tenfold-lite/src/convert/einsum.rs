//! Spells an einsum as sums, transposes, reshapes and one matrix product.

use tenfold_tf::ops::BatchMatMulV2;

use super::axes::{packed, product, transposed, vector};
use super::node::Node;
use crate::raise::formulas::{Formulas, Term, Terms};

/// A letter's code, or for an axis of an ellipsis, its place counted from -1 at the last.
type Label = i32;

/// A tensor with a label for each axis.
#[derive(Clone)]
struct Labelled<'b> {
    x: Term<'b>,
    labels: Vec<Label>,
}

pub(super) fn expand<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (n.name == "Einsum").then_some(())?;
    let equation = n.text("equation");
    let (inputs, output) = equation.split_once("->")?;
    let output = labels(output, n.result().shape().rank()?)?;
    let operand = |(index, text): (usize, &str)| {
        let x = n.b.term(*n.operands.get(index)?);
        Some(Labelled { x, labels: labels(text, n.rank(index)?)? })
    };
    let operands: Vec<Labelled> =
        inputs.split(',').enumerate().map(operand).collect::<Option<_>>()?;
    let result = match &operands[..] {
        [only] => only.summed(|label| output.contains(label)),
        [left, right] => contracted(
            &left.summed(|label| output.contains(label) || right.labels.contains(label)),
            &right.summed(|label| output.contains(label) || left.labels.contains(label)),
            &output,
        )?,
        _ => return None,
    };
    result.arranged(&output)
}

/// `None` if a label is repeated.
fn labels(text: &str, rank: usize) -> Option<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    let hidden = rank.checked_sub(before.len() + after.len())? as Label;
    let letters = |text: &str| text.bytes().map(Label::from).collect::<Vec<_>>();
    let labels = [letters(before), (-hidden..0).collect(), letters(after)].concat();
    (0..rank).all(|at| !labels[..at].contains(&labels[at])).then_some(labels)
}

impl<'b> Labelled<'b> {
    fn those(&self, is_wanted: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(is_wanted).collect()
    }

    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn summed(&self, is_kept: impl Fn(&Label) -> bool) -> Labelled<'b> {
        if self.labels.iter().all(&is_kept) {
            return self.clone();
        }
        let axes = (0..self.labels.len()).filter(|&axis| !is_kept(&self.labels[axis]));
        let x = self.x.tf("Sum", &[vector(self.x.builder(), axes)]);
        Labelled { x, labels: self.those(is_kept) }
    }

    fn arranged(&self, labels: &[Label]) -> Option<Term<'b>> {
        let order: Option<Vec<usize>> = labels.iter().map(|label| self.axis(label)).collect();
        Some(transposed(self.x, &order?))
    }

    fn sizes(&self, labels: &[Label]) -> Option<Vec<Term<'b>>> {
        labels.iter().map(|label| Some(self.x.length(self.axis(label)? as i32))).collect()
    }

    /// The tensor with one axis for each group of labels.
    fn grouped(&self, groups: &[&[Label]]) -> Option<Term<'b>> {
        let x = self.arranged(&groups.concat())?;
        if groups.iter().all(|group| group.len() == 1) {
            return Some(x);
        }
        let size = |group: &&[Label]| Some(product(x.builder(), &self.sizes(group)?));
        Some(reshaped(x, &groups.iter().map(size).collect::<Option<Vec<_>>>()?))
    }
}

fn reshaped<'b>(x: Term<'b>, sizes: &[Term<'b>]) -> Term<'b> {
    x.reshape(packed(x.builder(), sizes))
}

fn contracted<'b>(
    left: &Labelled<'b>,
    right: &Labelled<'b>,
    output: &[Label],
) -> Option<Labelled<'b>> {
    let batch = left.those(|label| right.labels.contains(label) && output.contains(label));
    let depth = left.those(|label| !output.contains(label));
    let rows = left.those(|label| !right.labels.contains(label));
    let columns = right.those(|label| !left.labels.contains(label));
    let each: Vec<&[Label]> = batch.chunks(1).collect();
    // Against a plain matrix, the rows can keep their axes.
    let keeps_rows = batch.is_empty() && (1..=3).contains(&rows.len());
    let row_groups = if keeps_rows { rows.chunks(1).collect() } else { vec![&rows[..]] };
    let x = left.grouped(&[&each[..], &row_groups[..], &[&depth[..]]].concat())?;
    let y = right.grouped(&[&each[..], &[&depth[..], &columns[..]]].concat())?;
    let mut z = x.op::<BatchMatMulV2>(&[y], |op| op);
    if row_groups.len() != rows.len() || columns.len() != 1 {
        let batch_sizes = (0..batch.len()).map(|axis| z.length(axis as i32)).collect();
        z = reshaped(z, &[batch_sizes, left.sizes(&rows)?, right.sizes(&columns)?].concat());
    }
    Some(Labelled { x: z, labels: [batch, rows, columns].concat() })
}
