//! Finds the activations that are one builtin but several `tf` ops: PReLU, L2 normalisation, and
//! GELU and hard swish however their factors are grouped. This changes the last bits.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use tenfold_ir::{Builder, DType, Value, Values};
use tenfold_tf::term::Terms;

use super::idioms::{along_rows, operand_of};
use super::node::{Node, number};
use crate::ops;

/// How many ops deep a product is taken apart.
const DEEPEST: usize = 4;
/// The weight of the cube in GELU's approximation.
const CUBE_WEIGHT: f64 = 0.044_715;

#[derive(Clone, Copy)]
enum Activation {
    Gelu { approximate: bool },
    HardSwish,
}

pub(super) fn recognize(n: &Node) -> Option<Values> {
    (n.b.ty(*n.results.first()?).dtype() == Some(DType::F32)).then_some(())?;
    match n.name {
        "Add" | "AddV2" => parametric_relu(n),
        "Mul" => gated_product(n).or_else(|| unit_rows(n)),
        "RealDiv" | "Div" => gated_product(n),
        _ => None,
    }
}

/// `relu(x) + slopes * relu(-x)`, with constant slopes that do not enlarge `x`.
fn parametric_relu(n: &Node) -> Option<Values> {
    let (b, x) = (n.b, n.producer(0, &["Relu"])?.operands[0]);
    let below = n.producer(1, &["Mul"]).filter(|it| it.is_constant(0))?;
    let negated = operand_of(b, operand_of(b, below.operands[1], "Relu")?, "Neg")?;
    let (rank, own) = (b.ty(x).shape().rank()?, below.rank(0)?);
    let fits = (1..=rank).contains(&own) && rank <= 4 && b.ty(x) == n.result();
    (negated == x && fits)
        .then(|| n.builtin::<ops::Prelu>(&[b.term(x), -below.x(0)], |op| op).ok())?
}

/// `x / sqrt(max(sum(x²), floor))` along the last axis, with the floor that the builtin has.
fn unit_rows(n: &Node) -> Option<Values> {
    const FLOOR: f32 = 1e-12;
    let bounded = n.producer(1, &["Rsqrt"])?.producer(0, &["Maximum"])?;
    let x = operand_of(n.b, along_rows(&bounded, 0, "Sum")?, "Square")?;
    let is_same = x == n.operands[0] && number(n.b, bounded.operands[1])? as f32 == FLOOR;
    (is_same && n.rank(0)? <= 4)
        .then(|| n.builtin::<ops::L2Normalization>(&[n.x(0)], |op| op).ok())?
}

fn gated_product(n: &Node) -> Option<Values> {
    let b = n.b;
    let (activation, x) =
        Product::of(b, n.results[0], None).factors.into_iter().find_map(|gate| {
            let (activation, x, scale) = gated(b, gate)?;
            let whole = Product::of(b, n.results[0], Some(x));
            (whole.is(scale, &[x, gate]) || whole.is(scale, &[gate, x])).then_some((activation, x))
        })?;
    match activation {
        Activation::HardSwish => n.builtin::<ops::HardSwish>(&[b.term(x)], |op| op).ok(),
        Activation::Gelu { approximate } => {
            n.builtin::<ops::Gelu>(&[b.term(x)], |op| op.attribute("approximate", approximate)).ok()
        }
    }
}

/// The activation that is `scale * x * gate`, with its `x` and that scale.
fn gated(b: &Builder, gate: Value) -> Option<(Activation, Value, f64)> {
    let exact = Activation::Gelu { approximate: false };
    let n = Node::of(b, gate)?;
    match n.name {
        "Relu6" => Some((Activation::HardSwish, shifted(b, n.operands[0], 3.0)?, 1.0 / 6.0)),
        "Erfc" => Some((exact, scaled(b, n.operands[0], -FRAC_1_SQRT_2)?, 0.5)),
        _ => {
            let halved = || Some((scaled(b, shifted(b, gate, 0.5)?, 0.5)?, 1.0));
            let (curve, scale) = shifted(b, gate, 1.0).map(|curve| (curve, 0.5)).or_else(halved)?;
            let curve = Node::of(b, curve)?;
            match curve.name {
                "Erf" => Some((exact, scaled(b, curve.operands[0], FRAC_1_SQRT_2)?, scale)),
                "Tanh" => {
                    let cubic = scaled(b, curve.operands[0], FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?;
                    Some((Activation::Gelu { approximate: true }, with_cube(b, cubic)?, scale))
                }
                _ => None,
            }
        }
    }
}

/// The `x` for which `value` is `x + CUBE_WEIGHT * x³`.
fn with_cube(b: &Builder, value: Value) -> Option<Value> {
    let (x, _) = terms(b, value)?.into_iter().find(|&(x, rest)| {
        let product = Product::of(b, rest, Some(x));
        let is_cube = |power: &Node| {
            power.name == "Pow"
                && power.operands[0] == x
                && number(b, power.operands[1]) == Some(3.0)
        };
        let power = product.factors.first().and_then(|&first| Node::of(b, first)).filter(is_cube);
        product.is(CUBE_WEIGHT, &[x; 3])
            || power.is_some_and(|it| product.is(CUBE_WEIGHT, &it.results))
    })?;
    Some(x)
}

/// The two terms of a sum, in both orders.
fn terms(b: &Builder, value: Value) -> Option<[(Value, Value); 2]> {
    let sum = Node::of(b, value).filter(|n| matches!(n.name, "Add" | "AddV2"))?;
    Some([(sum.operands[0], sum.operands[1]), (sum.operands[1], sum.operands[0])])
}

/// The `x` for which `value` is `x + shift`.
fn shifted(b: &Builder, value: Value, shift: f64) -> Option<Value> {
    terms(b, value)?.into_iter().find_map(|(x, term)| (number(b, term)? == shift).then_some(x))
}

/// The `x` for which `value` is `x * scale`.
fn scaled(b: &Builder, value: Value, scale: f64) -> Option<Value> {
    (1..=DEEPEST).find_map(|depth| {
        let mut product = Product { scale: 1.0, factors: Vec::new() };
        product.include(b, value, None, depth);
        let x = *product.factors.first()?;
        product.is(scale, &[x]).then_some(x)
    })
}

struct Product {
    scale: f64,
    factors: Vec<Value>,
}

impl Product {
    /// The factors of `value`, of which `whole` is not taken apart.
    fn of(b: &Builder, value: Value, whole: Option<Value>) -> Product {
        let mut product = Product { scale: 1.0, factors: Vec::new() };
        product.include(b, value, whole, DEEPEST);
        product
    }

    fn include(&mut self, b: &Builder, value: Value, whole: Option<Value>, depth: usize) {
        if let Some(number) = number(b, value) {
            self.scale *= number;
            return;
        }
        let node = Node::of(b, value).filter(|_| depth > 0 && whole != Some(value));
        let Some(n) = node else { return self.factors.push(value) };
        let divisor = n.operands.get(1).and_then(|&divisor| number(b, divisor));
        let (scale, count) = match (n.name, divisor) {
            ("Mul", _) => (1.0, 2),
            ("Square", _) => {
                return (0..2).for_each(|_| self.include(b, n.operands[0], whole, depth - 1));
            }
            ("Neg", _) => (-1.0, 1),
            ("RealDiv" | "Div", Some(divisor)) => (divisor.recip(), 1),
            _ => return self.factors.push(value),
        };
        self.scale *= scale;
        n.operands[..count].iter().for_each(|&factor| self.include(b, factor, whole, depth - 1));
    }

    fn is(&self, scale: f64, factors: &[Value]) -> bool {
        (self.scale / scale - 1.0).abs() < 1e-6 && self.factors == factors
    }
}
