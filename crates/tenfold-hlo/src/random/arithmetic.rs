//! Steps that compute element by element.

use tenfold_ir::DType;

use super::generator::{Generator, Node, Step, rounds_freely};
use crate::attributes::ComparisonDirection;
use crate::{Build, Expr};

pub(super) const STEPS: &[Step] = &[
    smooth, smooth, smooth, binary, binary, binary, binary, neutral, jump, bits, choice, convert,
    count,
];

/// A function with no steep part, in one of the ways that exporters spell it.
pub(super) fn activation<'b>(g: &mut Generator<'b>, x: Expr<'b>) -> Expr<'b> {
    match g.between(0, 19) {
        0 | 1 => x.maximum(0),
        2 => x.clamp(0, 1.5),
        3 => x.tanh(),
        4 => x.logistic(),
        5 => x * x.logistic(),
        6 => 1.0 / (1.0 + (-x).exp()),
        7 => 0.5 * x * (-x * std::f64::consts::FRAC_1_SQRT_2).erfc(),
        8 => x * (x * std::f64::consts::FRAC_1_SQRT_2).erf(),
        9 => 0.5 * x * (1.0 + (0.797_884_56 * (x + 0.044_715 * x.pow(3))).tanh()),
        10 => x.minimum(4).exp(),
        11 => (x.abs() + 0.5).log(),
        12 => (x.square() + 0.5).rsqrt(),
        13 => (x.abs() + 0.25).sqrt(),
        14 => x.sin() - x.cos(),
        15 => x.gt(0).select(x, x.minimum(0).expm1()),
        16 => x.abs().log1p(),
        17 => (x.abs() + 0.5).pow(x.tanh()),
        18 => x.atan2(x.abs() + 1.0),
        _ => -x,
    }
}

fn smooth<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, _| rounds_freely(dtype)).x;
    Node::computed(activation(g, x))
}

fn binary<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let first = g.pick(|dtype, _| dtype != DType::Bool);
    let second = g.partner(first.x.dtype(), &first.x.dims(), false);
    let (x, y) = if g.chance(75) { (first.x, second.x) } else { (second.x, first.x) };
    match g.between(0, 8) {
        0 => Node::moved(x.maximum(y), &[first, second]),
        1 => Node::moved(x.minimum(y), &[first, second]),
        2 | 3 => Node::computed(x + y),
        4 => Node::computed(x - y),
        5 | 6 => Node::computed(x * y),
        _ if x.dtype().is_float() => Node::computed(x / (y.abs() + 0.5)),
        7 => Node::computed(x / y),
        _ => Node::computed(x % y),
    }
}

/// Arithmetic that the simplifier may remove, and some that only looks so.
fn neutral<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = g.pick(|dtype, _| dtype != DType::Bool);
    let x = node.x;
    let same = match g.between(0, 7) {
        0 => x + 0,
        1 => 1 * x,
        2 => x - 0,
        3 => x / 1,
        4 => 0 - x,
        5 => -(-x),
        6 => x.maximum(x),
        _ => x * x.scalar_like(0),
    };
    Node::moved(same, &[node])
}

fn jump<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick_exact(|dtype, _| dtype.is_float()).x;
    let function = g.choose(&[
        Expr::floor,
        Expr::ceil,
        Expr::sign,
        Expr::round_nearest_even,
        Expr::round_nearest_afz,
    ]);
    Node { x: function(x), is_exact: true }
}

fn bits<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, _| !dtype.is_float()).x;
    let y = g.partner(x.dtype(), &x.dims(), true).x;
    Node::computed(match g.between(0, if x.dtype() == DType::Bool { 3 } else { 7 }) {
        0 => x & y,
        1 => x | y,
        2 => x ^ y,
        3 => !x,
        4 => x.shift_left(y),
        5 => x.shift_right_logical(y),
        6 => x.shift_right_arithmetic(y),
        _ => x.abs() - x.sign(),
    })
}

fn choice<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = g.pick(|_, _| true);
    let (dims, dtype) = (node.x.dims(), g.dtype());
    let (x, y) = (g.partner(dtype, &dims, true).x, g.partner(dtype, &dims, true).x);
    let holds = x.compare(g.choose(ComparisonDirection::ALL), y);
    if g.chance(25) {
        return Node::computed(holds);
    }
    let (holds, other) =
        (if g.chance(20) { !holds } else { holds }, g.partner(node.x.dtype(), &dims, false));
    Node::moved(holds.select(node.x, other.x), &[node, other])
}

fn convert<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let dtype = g.dtype();
    let node = if rounds_freely(dtype) { g.pick(|_, _| true) } else { g.pick_exact(|_, _| true) };
    // Integers that have wrapped would overflow a narrow float.
    let is_bounded = node.x.dtype().is_integer() && dtype.is_float();
    Node::moved(if is_bounded { node.x % 100 } else { node.x }.convert(dtype), &[node])
}

fn count<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x =
        g.pick(|dtype, dims| (rounds_freely(dtype) || dtype.is_integer()) && !dims.is_empty()).x;
    let indices = g.b.iota(x.dtype(), x.dims(), g.between(0, x.rank() - 1));
    Node::computed(x + indices)
}
