//! Recognises activation functions by their algebra, so that every spelling of GELU is one op.
//!
//! Each elementwise value that depends on a single tensor `x` is tracked in the form
//! `p(x) + q(x) * f(r(x))`, with cubic polynomials `p`, `q` and `r`. Replacing such a chain with
//! an [`Activation`] can change the last bits, and the result at an infinite `x`.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rustc_hash::FxHashMap;
use tenfold_kernels::Activation;
use tenfold_kernels::vector::{BinaryOp, UnaryOp};

use super::{Graph, NodeId, ROUNDING_CONSTANT, ScalarOp};
use crate::view::View;

pub type Curves = FxHashMap<NodeId, Curve>;

/// Coefficients from the constant one up.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Cubic([f64; 4]);

impl Cubic {
    const ZERO: Cubic = Cubic::constant(0.0);
    const ONE: Cubic = Cubic::constant(1.0);
    const X: Cubic = Cubic([0.0, 1.0, 0.0, 0.0]);

    const fn constant(value: f64) -> Cubic {
        Cubic([value, 0.0, 0.0, 0.0])
    }

    fn plus(self, other: Cubic) -> Cubic {
        Cubic(std::array::from_fn(|power| self.0[power] + other.0[power]))
    }

    fn scaled(self, factor: f64) -> Cubic {
        Cubic(self.0.map(|coefficient| coefficient * factor))
    }

    fn times(self, other: Cubic) -> Option<Cubic> {
        let mut product = [0.0; 7];
        for (i, a) in self.0.iter().enumerate() {
            other.0.iter().enumerate().for_each(|(j, b)| product[i + j] += a * b);
        }
        let [a, b, c, d, higher @ ..] = product;
        (higher == [0.0; 3]).then_some(Cubic([a, b, c, d]))
    }

    /// Equal but for the rounding of constants to `f32`.
    fn is_near(self, other: Cubic) -> bool {
        self.0.iter().zip(other.0).all(|(a, b)| (a - b).abs() <= 5e-7 * b.abs())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Function {
    Exp,
    Erf,
    Tanh,
    Logistic,
    /// `clamp(r, 0, 1)`.
    Ramp,
}

/// `q * f(r)`.
#[derive(Debug, Clone, Copy)]
struct Term {
    q: Cubic,
    f: Function,
    r: Cubic,
}

/// `p + term`.
#[derive(Debug, Clone, Copy)]
struct Formula {
    p: Cubic,
    term: Option<Term>,
}

impl Formula {
    fn polynomial(p: Cubic) -> Formula {
        Formula { p, term: None }
    }

    fn of(p: Cubic, q: Cubic, f: Function, r: Cubic) -> Formula {
        Formula { p, term: Some(Term { q, f, r }) }
    }

    fn as_polynomial(self) -> Option<Cubic> {
        self.term.is_none().then_some(self.p)
    }

    fn plus(self, other: Formula) -> Option<Formula> {
        (self.term.is_none() || other.term.is_none())
            .then(|| Formula { p: self.p.plus(other.p), term: self.term.or(other.term) })
    }

    fn times(self, factor: Cubic) -> Option<Formula> {
        let term = match self.term {
            Some(term) => Some(Term { q: term.q.times(factor)?, ..term }),
            None => None,
        };
        Some(Formula { p: self.p.times(factor)?, term })
    }

    fn over(self, divisor: Formula) -> Option<Formula> {
        match divisor {
            Formula { p: Cubic([value, 0.0, 0.0, 0.0]), term: None } => {
                self.times(Cubic::constant(1.0 / value))
            }
            Formula { p: Cubic::ONE, term: Some(Term { q: Cubic::ONE, f: Function::Exp, r }) } => {
                Some(Formula::of(
                    Cubic::ZERO,
                    self.as_polynomial()?,
                    Function::Logistic,
                    r.scaled(-1.0),
                ))
            }
            _ => None,
        }
    }

    fn apply(op: ScalarOp, operands: &[Formula]) -> Option<Formula> {
        let minus_one = Cubic::constant(-1.0);
        let call =
            |f, r: Formula| Some(Formula::of(Cubic::ZERO, Cubic::ONE, f, r.as_polynomial()?));
        match (op, operands) {
            (ScalarOp::Binary(BinaryOp::Add), &[a, b]) => a.plus(b),
            (ScalarOp::Binary(BinaryOp::Sub), &[a, b]) => a.plus(b.times(minus_one)?),
            (ScalarOp::Binary(BinaryOp::Mul), &[a, b]) if b.term.is_none() => a.times(b.p),
            (ScalarOp::Binary(BinaryOp::Mul), &[a, b]) => b.times(a.as_polynomial()?),
            (ScalarOp::Binary(BinaryOp::Div), &[a, b]) => a.over(b),
            (ScalarOp::Unary(UnaryOp::Neg), &[a]) => a.times(minus_one),
            (ScalarOp::Unary(UnaryOp::Exp), &[a]) => call(Function::Exp, a),
            (ScalarOp::Unary(UnaryOp::Erf), &[a]) => call(Function::Erf, a),
            (ScalarOp::Unary(UnaryOp::Tanh), &[a]) => call(Function::Tanh, a),
            (ScalarOp::Unary(UnaryOp::Logistic), &[a]) => call(Function::Logistic, a),
            (ScalarOp::Unary(UnaryOp::Erfc), &[a]) => Some(Formula::of(
                Cubic::ONE,
                Cubic::ONE,
                Function::Erf,
                a.as_polynomial()?.scaled(-1.0),
            )),
            (ScalarOp::Activation(Activation::Clamp { min: 0.0, max }), &[a])
                if max > 0.0 && max.is_finite() =>
            {
                let max = f64::from(max);
                Some(Formula::of(
                    Cubic::ZERO,
                    Cubic::constant(max),
                    Function::Ramp,
                    a.as_polynomial()?.scaled(1.0 / max),
                ))
            }
            _ => None,
        }
    }
}

/// A node's value as a formula of the tensor `x`, which has the node's length.
#[derive(Debug, Clone)]
pub struct Curve {
    x: View,
    formula: Formula,
}

impl Curve {
    /// The activation that the curve is, and its input.
    pub fn as_activation(&self) -> Option<(Activation, &View)> {
        let half = Cubic::X.scaled(0.5);
        let gelu_tanh = Cubic([0.0, 1.0, 0.0, 0.044715]).scaled(FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
        let known = [
            (Activation::Silu, Cubic::ZERO, Cubic::X, Function::Logistic, Cubic::X),
            (Activation::Gelu, half, half, Function::Erf, Cubic::X.scaled(FRAC_1_SQRT_2)),
            (Activation::GeluTanh, half, half, Function::Tanh, gelu_tanh),
            (
                Activation::HardSwish,
                Cubic::ZERO,
                Cubic::X,
                Function::Ramp,
                Cubic([0.5, 1.0 / 6.0, 0.0, 0.0]),
            ),
        ];
        let term = self.formula.term?;
        let is_it = |(_, p, q, f, r): &(_, Cubic, Cubic, Function, Cubic)| {
            term.f == *f && self.formula.p.is_near(*p) && term.q.is_near(*q) && term.r.is_near(*r)
        };
        known.into_iter().find(is_it).map(|(activation, ..)| (activation, &self.x))
    }
}

impl Graph {
    /// The curve of `op` on these `f32` inputs, if they all depend on one tensor.
    pub(super) fn curve_of(&self, op: ScalarOp, inputs: &[View]) -> Option<Curve> {
        let known = |input: &View| self.curves.get(&input.node).filter(|_| self.is_whole(input));
        let mut varying = inputs.iter().filter(|input| self.uniform(input).is_none());
        let first = varying.next()?;
        // The longest formula is tried first; one that cannot go on starts afresh from an input.
        let starts = known(first).map(|curve| &curve.x).into_iter().chain([first]).chain(varying);
        starts.into_iter().find_map(|x| {
            let operand = |input: &View| match self.uniform(input) {
                Some(value) if value.abs() >= ROUNDING_CONSTANT.into() => None,
                Some(value) => Some(Formula::polynomial(Cubic::constant(value))),
                None if input.same_walk(x) => Some(Formula::polynomial(Cubic::X)),
                None => {
                    known(input).filter(|curve| curve.x.same_walk(x)).map(|curve| curve.formula)
                }
            };
            let operands: smallvec::SmallVec<[Formula; 2]> =
                inputs.iter().map(operand).collect::<Option<_>>()?;
            Some(Curve { x: x.clone(), formula: Formula::apply(op, &operands)? })
        })
    }
}
