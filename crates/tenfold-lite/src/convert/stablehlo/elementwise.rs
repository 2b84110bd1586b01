//! Functions of elements.

use tenfold_hlo::attributes::ComparisonDirection;

use super::prelude::*;
use crate::convert::axes::ints;

/// For each op, its `tf` op on numbers, and on booleans if that is another.
const COUNTERPARTS: &[(&str, &str, &str)] = &[
    ("add", "AddV2", "LogicalOr"),
    ("and", "BitwiseAnd", "LogicalAnd"),
    ("atan2", "Atan2", ""),
    ("ceil", "Ceil", ""),
    ("chlo.erf", "Erf", ""),
    ("chlo.erfc", "Erfc", ""),
    ("cosine", "Cos", ""),
    ("divide", "Div", ""),
    ("exponential", "Exp", ""),
    ("exponential_minus_one", "Expm1", ""),
    ("floor", "Floor", ""),
    ("imag", "Imag", ""),
    ("is_finite", "IsFinite", ""),
    ("log", "Log", ""),
    ("log_plus_one", "Log1p", ""),
    ("logistic", "Sigmoid", ""),
    ("maximum", "Maximum", "LogicalOr"),
    ("minimum", "Minimum", "LogicalAnd"),
    ("multiply", "Mul", "LogicalAnd"),
    ("negate", "Neg", ""),
    ("not", "Invert", "LogicalNot"),
    ("or", "BitwiseOr", "LogicalOr"),
    ("power", "Pow", ""),
    ("real", "Real", ""),
    ("remainder", "TruncateMod", ""),
    ("round_nearest_even", "Round", ""),
    ("rsqrt", "Rsqrt", ""),
    ("select", "SelectV2", "SelectV2"),
    ("sign", "Sign", ""),
    ("sine", "Sin", ""),
    ("sqrt", "Sqrt", ""),
    ("subtract", "Sub", ""),
    ("tan", "Tan", ""),
    ("tanh", "Tanh", ""),
    ("xor", "BitwiseXor", "NotEqual"),
];

pub(super) const RULES: Rules = &[
    (
        "add and atan2 ceil chlo.erf chlo.erfc cosine exponential exponential_minus_one \
        floor imag is_finite log log_plus_one logistic maximum minimum multiply negate not or \
        power real round_nearest_even rsqrt select sign sine sqrt subtract tan tanh xor",
        Each(|n, x| counterpart(n.name, x)),
    ),
    ("divide", Each(|n, x| guarded(n.name, x, x[0].like(-1)))),
    ("remainder", Each(|n, x| guarded(n.name, x, x[0]))),
    ("abs", Each(|_, x| Ok(x[0].tf(if is_complex(x[0]) { "ComplexAbs" } else { "Abs" }, &[])))),
    ("cbrt", Each(|_, x| Ok(x[0].sign() * x[0].abs().pow(x[0].like(1.0 / 3.0))))),
    ("round_nearest_afz", Each(|_, x| Ok(rounded_away(x[0])))),
    ("clamp", Each(|_, x| Ok(x[1].maximum(x[0]).tf("Minimum", &[x[2]])))),
    ("convert", Each(|n, x| Ok(x[0].cast(n.out().element().clone())))),
    ("compare", Each(compare)),
    (
        "bitcast_convert",
        One(|n| {
            let target = attributes!().with("type", n.out().element().clone());
            Ok(n.x(0).tf_with("Bitcast", &[], target))
        }),
    ),
];

fn is_complex(x: Term) -> bool {
    x.dtype().is_some_and(|dtype| dtype.real() != dtype)
}

/// The `tf` op for the elementwise op `name`.
pub(super) fn counterpart<'b>(name: &str, x: &[Term<'b>]) -> Result<Term<'b>> {
    let entry = COUNTERPARTS.iter().find(|entry| entry.0 == name);
    let &(_, on_numbers, on_truths) = entry.ok_or_else(crate::convert::builtins::no_builtin)?;
    Ok(x[0].tf(if x[0].dtype() == Some(DType::Bool) { on_truths } else { on_numbers }, &x[1..]))
}

/// A division of integers by zero gives `undivided`, where the builtin would fail.
fn guarded<'b>(name: &str, x: &[Term<'b>], undivided: Term<'b>) -> Result<Term<'b>> {
    let is_safe = ints(x[1]).is_some_and(|divisors| !divisors.contains(&0));
    if is_safe || !x[0].dtype().is_some_and(DType::is_integer) {
        return counterpart(name, x);
    }
    let is_zero = x[1].eq(x[1].like(0));
    Ok(is_zero.select(undivided, counterpart(name, &[x[0], is_zero.select(x[1].like(1), x[1])])?))
}

/// The result needs a broadcast only if every operand does.
pub(super) fn apply<'a, 'b>(
    n: &Step<'a, 'b>,
    rule: fn(&Step<'a, 'b>, &[Term<'b>]) -> Result<Term<'b>>,
) -> Result<Spread<'b>> {
    let operands: Vec<Spread> = n.operands.iter().map(|&it| n.translation.spread(it)).collect();
    let x = rule(n, &Vec::from_iter(operands.iter().map(|operand| operand.x)))?;
    let shaped = (0..operands.len()).filter(|&place| n.rank(place) == n.out_rank());
    let sizes = shaped.map(|place| operands[place].sizes).reduce(Option::and).flatten();
    let is_whole = n.out().shape().is_static() && x.ty().shape() == n.out().shape();
    Ok(Spread { x, sizes: sizes.filter(|_| !is_whole) })
}

fn rounded_away(x: Term) -> Term {
    let whole = x.abs().tf("Floor", &[]);
    x.sign() * (x.abs() - whole).ge(x.like(0.5)).select(whole + 1, whole)
}

/// A total order of floats becomes the usual one.
fn compare<'b>(n: &Step<'_, 'b>, x: &[Term<'b>]) -> Result<Term<'b>> {
    let name = match n.direction().ok_or_else(|| error!("needs a direction"))? {
        ComparisonDirection::Eq => return Ok(x[0].eq(x[1])),
        ComparisonDirection::Ne => return Ok(x[0].ne(x[1])),
        ComparisonDirection::Ge => "GreaterEqual",
        ComparisonDirection::Gt => "Greater",
        ComparisonDirection::Le => "LessEqual",
        ComparisonDirection::Lt => "Less",
    };
    let number = |x: Term<'b>| if x.dtype() == Some(DType::Bool) { x.cast(DType::I32) } else { x };
    Ok(number(x[0]).tf(name, &[number(x[1])]))
}
