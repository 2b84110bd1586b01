//! The gradient of an input of `tf.Einsum` is an einsum of the result's gradient and the other input.

use crate::ops::prelude::*;
use crate::term::Terms;

gradients! { |op, g|
    Einsum() => {
        let equation = op.attribute::<Name>("equation")?.replace(' ', "");
        let (inputs, output) = equation.split_once("->").unwrap_or_default();
        let terms = Vec::from_iter(inputs.split(',').zip(op.x.iter().copied()));
        ensure!(terms.len() == op.x.len(), "cannot read the equation '{equation}'");
        let other = |index: usize| terms.get(1 - index).map(|&(labels, x)| (labels, x.conj()));
        let gradient = |index| op.lazily(index, || gradient(terms[index], other(index), (output, g)));
        (0..terms.len()).map(|index| gradient(index).transpose()).collect::<Result<Vec<_>>>()?
    };
}

/// A tensor with the labels of its axes.
type Labelled<'a, 'b> = (&'a str, Term<'b>);

fn einsum<'b>(equation: String, first: Term<'b>, second: Option<Term<'b>>) -> Term<'b> {
    first.named("Einsum", second.as_slice(), |new| new.attribute("equation", Name::from(equation)))
}

fn gradient<'b>(
    (own, x): Labelled<'_, 'b>,
    other: Option<Labelled<'_, 'b>>,
    (output, g): Labelled<'_, 'b>,
) -> Result<Term<'b>> {
    let mut given = other.map_or(output.into(), |(labels, _)| format!("{output},{labels}"));
    let batch_rank = |(labels, x): Labelled| x.rank()?.checked_sub(labels.replace('.', "").len());
    // Batch axes that only the other input has are summed over, so they need labels.
    if let Some(count) = other.and_then(batch_rank).filter(|_| !own.contains("...")) {
        let unused =
            ('a'..='z').chain('A'..='Z').filter(|&it| !given.contains(it) && !own.contains(it));
        given = given.replace("...", &String::from_iter(unused.take(count)));
    }
    let (before, after) = own.split_once("...").unwrap_or(("", own));
    let dots = if given.contains("...") { "..." } else { "" };
    let (mut known, mut summed, mut sizes) = (String::from(dots), String::new(), Vec::new());
    let from_end = after.chars().zip(-(after.len() as i32)..);
    for (label, axis) in before.chars().zip(0..).chain(from_end) {
        if given.contains(label) && !known.contains(label) {
            known.push(label);
        } else if !given.contains(label) && !summed.contains(label) {
            summed.push(label);
            sizes.push(x.length(axis));
        }
    }
    let mut result = einsum(format!("{given}->{known}"), g, other.map(|other| other.1));
    // What was summed over alone is spread out again, and a repeated label makes a diagonal.
    let wanted = format!("{dots}{before}{after}");
    if let Some((first, rest)) = sizes.split_first() {
        let ones = first.pack(rest).fill(g.scalar_like(1));
        result = einsum(format!("{known},{summed}->{wanted}"), result, Some(ones));
    } else if known != wanted {
        result = einsum(format!("{known}->{wanted}"), result, None);
    }
    if dots.is_empty() {
        return Ok(result);
    }
    // The batch axes of the other input, and then 1 for each labelled axis.
    let stretched =
        other.filter(|other| other.0.contains("...")).map_or(Shape::SCALAR, |(labels, y)| {
            let Some(count) = batch_rank((labels, y)) else { return Shape::UNRANKED };
            let batch = (0..count)
                .map(|axis| y.known_length((labels.find('.').unwrap_or(0) + axis) as i32));
            batch.chain((0..before.len() + after.len()).map(|_| 1.into())).collect()
        });
    if before.is_empty() {
        return Ok(result.sum_to(x, &stretched));
    }
    let count =
        batch_rank((own, x)).ok_or_else(|| error!("needs the rank of its input '{own}'"))?;
    let (first, end) = (before.len() as i32, (before.len() + count) as i32);
    let order = (first..end).chain(0..first).chain(end..end + after.len() as i32);
    let order = x.builder().ints(&Vec::from_iter(order));
    Ok(result
        .sum_to(x.transpose(order), &stretched)
        .transpose(order.call("InvertPermutation", &[])))
}
