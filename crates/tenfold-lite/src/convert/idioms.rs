//! Finds the `tf` ops that a model has spelled out, as StableHLO must. This changes the last bits,
//! and what becomes of NaN.

use tenfold_ir::{Builder, DType, Value};

use super::node::{Node, number};
use crate::raise::formulas::{Formulas, Term, Terms, attributes};

const SUMS: &[&str] = &["Add", "AddV2"];

pub(super) fn recognize<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let result = *n.results.first()?;
    let b = (n.b.ty(result).dtype() == Some(DType::F32)).then_some(n.b)?;
    let applied = |name, x: Option<Value>| Some(b.term(x?).tf(name, &[]));
    match n.name {
        "Maximum" => applied("Relu", beside(n, 0.0))
            .or_else(|| Some(b.term(beside(n, f64::NEG_INFINITY)?)))
            .or_else(|| leaky_maximum(n)),
        "Minimum" => applied("Relu6", operand_of(b, beside(n, 6.0)?, "Relu")),
        "Relu" => applied("Relu6", beside(&n.producer(0, &["Minimum"])?, 6.0)),
        "Div" | "RealDiv" => applied("Sigmoid", logistic(n))
            .or_else(|| applied("Softmax", softmax(n)))
            .or_else(|| divided(n, number(b, n.operands[1])?)),
        "Mul" => divided(n, number(b, n.operands[1])?.recip()),
        "SelectV2" => leaky_choice(n),
        "Pow" => match number(b, n.operands[1])? {
            1.0 => Some(n.x(0)),
            2.0 => Some(n.x(0).square()),
            _ => None,
        },
        "Square" => {
            let difference = n.producer(0, &["Sub"]).filter(Node::has_one_use)?;
            Some(difference.x(0).tf("SquaredDifference", &[difference.x(1)]))
        }
        "PadV2" => (number(b, n.operands[2])? == 0.0).then(|| n.x(0).tf("Pad", &[n.x(1)])),
        _ => None,
    }
}

/// A mean, for an op that divides its first operand by `divisor`.
fn divided<'b>(n: &Node<'b>, divisor: f64) -> Option<Term<'b>> {
    let is_divisor = |count: f64| (count / divisor - 1.0).abs() < 1e-7;
    // The sum of a window has become its average times its size.
    if let Some(sum) = n.producer(0, &["Mul"]) {
        sum.producer(0, &["AvgPool"])?;
        return is_divisor(number(n.b, sum.operands[1])?).then(|| sum.x(0));
    }
    let sum = n.producer(0, &["Sum"]).filter(Node::has_one_use)?;
    let (ty, rank) = (sum.ty(0), sum.rank(0)? as i64);
    let size =
        |axis: i64| Some(ty.shape().dim(axis.checked_rem_euclid(rank)? as usize).get()? as f64);
    is_divisor(sum.ints(1)?.into_iter().map(size).product::<Option<f64>>()?).then_some(())?;
    Some(sum.x(0).tf_with("Mean", &[sum.x(1)], attributes!(keep_dims = sum.is_set("keep_dims"))))
}

/// The operand of a commutative op whose other operand is `constant`.
fn beside(n: &Node, constant: f64) -> Option<Value> {
    let at = (0..2).find(|&at| number(n.b, n.operands[at]) == Some(constant))?;
    Some(n.operands[1 - at])
}

/// The first operand of the op `name`, if that gives `value`.
pub(super) fn operand_of(b: &Builder, value: Value, name: &str) -> Option<Value> {
    Node::of(b, value).filter(|n| n.name == name).map(|n| n.operands[0])
}

/// The factor for which `value` is `x` times it.
fn slope(b: &Builder, value: Value, x: Value) -> Option<f32> {
    let product = Node::of(b, value).filter(|n| n.name == "Mul")?;
    let at = product.operands.iter().position(|&operand| operand == x)?;
    Some(number(b, product.operands[1 - at])? as f32)
}

fn leaky(x: Term, alpha: f32) -> Term {
    x.tf_with("LeakyRelu", &[], attributes!(alpha = alpha))
}

/// `max(x, alpha * x)`.
fn leaky_maximum<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (0..2).find_map(|at| {
        let alpha = slope(n.b, n.operands[1 - at], n.operands[at])?;
        (alpha <= 1.0).then(|| leaky(n.x(at), alpha))
    })
}

/// `x >= 0 ? x : alpha * x`.
fn leaky_choice<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    let (test, x) = (n.producer(0, &["GreaterEqual", "Greater"])?, n.operands[1]);
    (test.operands[0] == x && number(n.b, test.operands[1])? == 0.0).then_some(())?;
    Some(leaky(n.x(1), slope(n.b, n.operands[2], x)?))
}

/// The `x` of `1 / (1 + exp(-x))`.
fn logistic(n: &Node) -> Option<Value> {
    (number(n.b, n.operands[0])? == 1.0).then_some(())?;
    operand_of(n.b, operand_of(n.b, beside(&n.producer(1, SUMS)?, 1.0)?, "Exp")?, "Neg")
}

/// What the operand `index` reduces, if it is the reduction `name` of the last axis, which it keeps.
pub(super) fn along_rows(n: &Node, index: usize, name: &str) -> Option<Value> {
    let reduction = n.producer(index, &[name]).filter(|it| it.is_set("keep_dims"))?;
    let (axes, last) = (reduction.ints(1)?, reduction.rank(0)? as i64 - 1);
    (axes == [last] || axes == [-1]).then_some(reduction.operands[0])
}

/// The `x` of `e / sum(e)`, where `e` is `exp(x - max(x))`.
fn softmax(n: &Node) -> Option<Value> {
    (along_rows(n, 1, "Sum")? == n.operands[0]).then_some(())?;
    let shifted = n.producer(0, &["Exp"])?.producer(0, &["Sub"])?;
    along_rows(&shifted, 1, "Max").filter(|&x| x == shifted.operands[0])
}

/// A variance reuses the deviations that its normalisation needs anyway. It multiplies them, since
/// squaring has no integer kernel.
pub(super) fn with_shared_difference<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (n.name == "SquaredDifference" && n.result().dtype() == Some(DType::F32)).then_some(())?;
    let is_same =
        |op| Node::new(n.b, op).is_some_and(|it| it.name == "Sub" && it.operands == n.operands);
    n.b.module().uses(n.operands[1]).iter().any(|user| is_same(user.op)).then_some(())?;
    let difference = n.x(0) - n.x(1);
    Some(difference * difference)
}

/// Putting back the one axis of a reduction is that reduction with its axis kept.
pub(super) fn with_axis_kept<'b>(n: &Node<'b>) -> Option<Term<'b>> {
    (n.name == "ExpandDims").then_some(())?;
    let reduction = n.producer(0, &["Mean", "Sum", "Max", "Min"]).filter(Node::has_one_use)?;
    let (&[reduced], rank) = (&reduction.ints(1)?[..], reduction.rank(0)? as i64) else {
        return None;
    };
    let is_same = (reduced - i64::from(n.axis(1).ok()?)).checked_rem(rank)? == 0;
    (is_same && !reduction.is_set("keep_dims"))
        .then(|| reduction.again(&reduction.terms(), |op| op.attribute("keep_dims", true)))
}
