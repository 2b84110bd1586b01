//! Moves transposes down past the ops that do not mind, so that they meet and cancel. This keeps a
//! model whose channels come first in the builtins' layout from one convolution to the next. Exact.

use super::axes::{inverse, transposed, vector};
use super::node::Node;
use super::sizes::constant_sizes;
use crate::raise::formulas::{Formulas, Term};

fn order_of(transpose: &Node) -> Option<Vec<usize>> {
    transpose.ints(1)?.into_iter().map(|axis| axis.try_into().ok()).collect()
}

pub(super) fn merged<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let inner = n.producer(0, &["Transpose"]).filter(|_| n.name == "Transpose")?;
    let (first, second) = (order_of(&inner)?, order_of(n)?);
    let both: Option<Vec<usize>> =
        second.into_iter().map(|axis| first.get(axis).copied()).collect();
    Some(transposed(inner.x(0), &both?))
}

/// How many of an op's first operands a transpose can pass.
fn passable(n: &Node) -> Option<usize> {
    match n.name {
        "Pad" | "PadV2" => Some(1),
        "Mean" => n.is_set("keep_dims").then_some(1),
        "ConcatV2" => Some(n.operands.len() - 1),
        _ => n.is_elementwise().then_some(n.operands.len()),
    }
}

/// Each operand must be a constant, or a transpose in one order that no other kind of op needs.
pub(super) fn sunk<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let (b, count) = (n.b, passable(n)?);
    let order = order_of(&(0..count).find_map(|at| n.producer(at, &["Transpose"]))?)?;
    let is_wanted =
        |op| Node::new(b, op).is_none_or(|it| it.name != "Transpose" && passable(&it).is_none());
    let is_free = |at: usize| match n.producer(at, &["Transpose"]) {
        Some(own) => {
            order_of(&own).as_ref() == Some(&order)
                && !b.module().uses(n.operands[at]).iter().any(|user| is_wanted(user.op))
        }
        None => n.is_constant(at) && n.rank(at) <= Some(order.len()),
    };
    (0..count).all(is_free).then_some(())?;
    let (back, mut operands) = (inverse(&order), n.terms());
    for (at, x) in operands[..count].iter_mut().enumerate() {
        *x = match (n.producer(at, &["Transpose"]), n.rank(at)?) {
            (Some(own), _) => own.x(0),
            (None, 0) => *x,
            (None, rank) => {
                transposed((rank..order.len()).fold(*x, |x, _| x.expand_dims(0)), &back)
            }
        };
    }
    match n.name {
        "Pad" | "PadV2" => operands[1] = operands[1].take(vector(b, back), 0),
        "Mean" | "ConcatV2" => {
            let rank = order.len() as i64;
            let axes = n.ints(count)?.into_iter().map(|axis| order[axis.rem_euclid(rank) as usize]);
            operands[count] = vector(b, axes).reshape(operands[count].shape());
        }
        _ => {}
    }
    Some(transposed(n.again(&operands, |op| op), &order))
}

/// A transpose that moves only axes of size 1 is a reshape.
pub(super) fn as_reshape<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let order = (n.name == "Transpose").then(|| order_of(n))??;
    let ty = n.ty(0);
    order.into_iter().filter(|&axis| ty.shape().dim(axis) != 1).is_sorted().then_some(())?;
    Some(n.x(0).reshape(constant_sizes(n.b, n.result().shape())?))
}
