//! Gives the ranges that a model was trained with the one form that has a builtin, while it is still
//! in `tf` ops. Other forms would be converted to plain arithmetic, and their ranges lost.
//!
//! Before:  "tf.QuantizeAndDequantizeV4"(%x, %min, %max) {range_given = true, narrow_range = true}
//!
//! After:   "tf.FakeQuantWithMinMaxArgs"(%x) {min = ..., max = ...}
//!
//! This is not exact: ties round up, and a narrow range gains its lowest level. Integer kernels do
//! both anyway. Weights are left alone, since conversion computes them.

use rustc_hash::FxHashSet;
use tenfold_ir::{Module, NewOp, Op, Result, Value};
use tenfold_quant::Range;
use tenfold_tf::ops as tf;

use super::edit::move_before;
use super::kernels::{is_float, number};

/// The levels of a fake quantization. Each is `step` above the one before, and `zero` is exact.
pub(super) struct Levels {
    pub step: f32,
    pub zero: f32,
    first: f32,
    last: f32,
}

impl Levels {
    pub fn spanning(range: Range, bits: i32, is_narrow: bool) -> Levels {
        let (first, last) = (f32::from(u8::from(is_narrow)), 2_f32.powi(bits) - 1.0);
        let step = (range.high - range.low) / (last - first);
        Levels { step, zero: (first - range.low / step).round().max(first).min(last), first, last }
    }

    /// The multiples of the least step with which they reach both ends of `range`.
    fn symmetric(range: Range, bits: i32, is_narrow: bool, is_signed: bool) -> Levels {
        let (first, last) = (f32::from(u8::from(is_narrow && is_signed)), 2_f32.powi(bits) - 1.0);
        let zero = if is_signed { 2_f32.powi(bits - 1) } else { 0.0 };
        let below = if is_signed { range.low / (first - zero) } else { 0.0 };
        Levels { step: below.max(range.high / (last - zero)), zero, first, last }
    }

    pub fn range(&self) -> Range {
        Range::new(self.first - self.zero, self.last - self.zero).times(self.step)
    }
}

/// Rewrites the ops of `module` that round activations to a fixed range.
pub fn pin_trained_ranges(module: &mut Module) -> Result<()> {
    let (mut weights, mut found) = (FxHashSet::<Value>::default(), Vec::new());
    for op in module.walk(module.root()) {
        if module.operands(op).iter().all(|operand| weights.contains(operand)) {
            weights.extend(module.results(op));
        } else if let Some((levels, bits)) = levels(module, op) {
            found.push((op, Levels { first: 0.0, ..levels }.range(), bits));
        }
    }
    module.edit(|b| {
        for (op, range, bits) in found {
            move_before(b, op);
            let input = b.module().operands(op)[0];
            let pin = NewOp::new::<tf::FakeQuantWithMinMaxArgs>(&[input]);
            let pin = pin.attribute("min", range.low).attribute("max", range.high);
            let pinned = b.build_one(pin.attribute("num_bits", bits))?;
            b.module_mut().replace_op(op, &[pinned]);
        }
        Ok(())
    })
}

/// The levels that `op` rounds to and their bits, unless it has the right form or none.
fn levels(module: &Module, op: Op) -> Option<(Levels, i64)> {
    let (name, attributes) = (module.name(op).strip_prefix("tf.")?, module.attributes(op));
    let is_set = |name: &str, usually: bool| attributes.value(name).unwrap_or(usually);
    let is_narrow = is_set("narrow_range", false);
    let is_symmetric = match name {
        "FakeQuantWithMinMaxArgs" | "FakeQuantWithMinMaxVars" if is_narrow => false,
        "QuantizeAndDequantize"
        | "QuantizeAndDequantizeV2"
        | "QuantizeAndDequantizeV3"
        | "QuantizeAndDequantizeV4" => true,
        _ => return None,
    };
    let operands = module.operands(op);
    is_float(module, *operands.first()?).then_some(())?;
    let end = |place: usize, name: &str, usually: f32| match operands.get(place) {
        Some(&end) => number(module, end),
        None => Some(attributes.value(name).unwrap_or(usually)),
    };
    let bits = match operands.get(3) {
        Some(&bits) => number(module, bits)? as i64,
        None => attributes.value("num_bits").unwrap_or(8),
    };
    (2..=16).contains(&bits).then_some(())?;
    let levels = if is_symmetric {
        let is_whole = attributes.value::<i64>("axis").is_none_or(|axis| axis == -1);
        (is_whole && is_set("range_given", name.ends_with("V3"))).then_some(())?;
        let range = Range::new(end(1, "input_min", 0.0)?, end(2, "input_max", 0.0)?);
        Levels::symmetric(range, bits as i32, is_narrow, is_set("signed_input", true))
    } else {
        Levels::spanning(Range::new(end(1, "min", -6.0)?, end(2, "max", 6.0)?), bits as i32, true)
    };
    (levels.step.is_normal() && levels.step > 0.0).then_some((levels, bits))
}
