//! Finds where a tensor can be clamped without changing what the ops after it give.
//!
//! A sigmoid is flat far from zero, GELU is flat below it, and a softmax ignores what is far below
//! a row's peak. No integers need be spent there. This is what lets attention work in 8 bits: its
//! mask adds -10000 or less, where -20 would do.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::{Module, Op, Value};
use tenfold_quant::{Range, Width};

use super::calibrate::Observations;
use super::edit::contents;
use super::kernels::{Kernels, Kind, channels, floats, name, number};
use crate::ops::Activation;

/// A factor below this makes an additive mask out of zeros and ones.
const MASK_FACTOR: f32 = -1e3;
/// The length that is assumed for the rows of a softmax, if it is unknown.
const USUAL_ROW: usize = 256;

pub(super) struct Bounds<'a> {
    module: &'a Module,
    observed: &'a Observations,
    kernels: Kernels,
    of_values: FxHashMap<Value, Range>,
    /// The tensors that must reach their lower bound, even if calibration saw nothing masked.
    pub masked: FxHashSet<Value>,
}

impl<'a> Bounds<'a> {
    /// `ops` are those of a function, in order.
    pub fn of(
        module: &'a Module,
        ops: &[Op],
        observed: &'a Observations,
        kernels: Kernels,
    ) -> Self {
        let (of_values, masked) = Default::default();
        let mut bounds = Bounds { module, observed, kernels, of_values, masked };
        for &op in ops.iter().rev() {
            for (place, &value) in module.operands(op).iter().enumerate() {
                let needed = bounds.of_operand(op, place);
                let all = bounds.of_values.entry(value).or_insert(Range::EMPTY);
                *all = all.hull(needed);
            }
        }
        for &op in ops {
            let mut operands = module.operands(op).iter();
            let is_masked = match name(module, op) {
                "mul" => bounds.mask_factor(op).is_some(),
                "add" | "reshape" => operands.any(|value| bounds.masked.contains(value)),
                _ => false,
            };
            bounds.masked.extend(module.results(op).iter().filter(|_| is_masked));
        }
        bounds
    }

    pub fn of_value(&self, value: Value) -> Range {
        let bounds = self.of_values.get(&value).copied();
        bounds.filter(|bounds| bounds.low <= bounds.high).unwrap_or(Range::ALL)
    }

    /// The range of a constant, or the one that calibration saw.
    fn seen(&self, value: Value) -> Option<Range> {
        match contents(self.module, value) {
            Ok(constant) => Some(Range::of(&constant.words())),
            Err(_) => Some(self.observed.tensors.get(&value)?.range()),
        }
    }

    /// The place of the constant, if `op` multiplies a mask by one.
    fn mask_factor(&self, op: Op) -> Option<usize> {
        let operands = self.module.operands(op);
        (0..2).find(|&place| {
            number(self.module, operands[place]).is_some_and(|factor| factor < MASK_FACTOR)
                && self.observed.tensors.get(&operands[1 - place]).is_some_and(|it| it.is_mask())
        })
    }

    fn of_operand(&self, op: Op, place: usize) -> Range {
        self.find(op, place).filter(|bounds| bounds.low <= bounds.high).unwrap_or(Range::ALL)
    }

    fn find(&self, op: Op, place: usize) -> Option<Range> {
        let (module, operands) = (self.module, self.module.operands(op));
        if matches!(name(module, op), "shape" | "rank") {
            return Some(Range::new(0.0, 0.0));
        }
        let kind = self.kernels.kind(module, op)?;
        let results = floats(module, module.results(op)).map(|result| self.of_value(result));
        let after = results.fold(Range::EMPTY, Range::hull);
        // How many powers of e a result can fall before it rounds to nothing.
        let depth = if self.kernels.width == Width::Bits8 { 6.5 } else { 11.5 };
        let above = |low: f32| Range::new(low, f32::INFINITY);
        let is_plain = module.attributes(op).value("fused_activation_function");
        let is_plain = is_plain.is_none_or(|activation: Activation| activation == Activation::None);
        Some(match name(module, op) {
            "relu" => above(0.0),
            "relu6" => Range::new(0.0, 6.0),
            "relu_0_to_1" => Range::new(0.0, 1.0),
            "relu_n1_to_1" => Range::new(-1.0, 1.0),
            "hard_swish" => above(-3.0),
            "gelu" => above(-3.5),
            "elu" => above(-depth),
            "logistic" => Range::new(-depth, depth),
            "tanh" => Range::new(-depth, depth).times(0.5),
            "softmax" => {
                let beta = module.attributes(op).value::<f32>("beta").filter(|&beta| beta > 0.0)?;
                let length = channels(module, operands[0]).unwrap_or(USUAL_ROW) as f32;
                above(self.observed.peaks.get(&operands[0])? - (depth + 0.5 * length.ln()) / beta)
            }
            "add" if is_plain => {
                let other = self.seen(operands[1 - place])?;
                Range::new(after.low - other.high, after.high - other.low)
            }
            "mul" if is_plain => match self.mask_factor(op) {
                Some(factor) => (factor == place).then_some(after.with_zero())?,
                None if self.is_gate_of(operands[1 - place], operands[place]) => above(-depth),
                None => {
                    after.times(number(module, operands[1 - place]).filter(|&by| by > 0.0)?.recip())
                }
            },
            // Clamping would change which elements are the largest.
            "topk_v2" => return None,
            _ if kind == Kind::Move && is_plain => after,
            _ => return None,
        })
    }

    /// Whether `gate` is the sigmoid of `x`.
    fn is_gate_of(&self, gate: Value, x: Value) -> bool {
        let sigmoid = self.module.producer::<crate::ops::Logistic>(gate);
        sigmoid.is_some_and(|sigmoid| sigmoid.input.value == x)
    }
}
