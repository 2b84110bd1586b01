//! Finds the distance between two integers that are known only at run time. `x[i : i + 4]` has a
//! static shape, although neither of its bounds is constant.

use tenfold_hlo::ops as hlo;
use tenfold_ir::{Builder, Operand, Value};

/// An integer as a constant, plus perhaps one element of a tensor that is not constant.
#[derive(Clone, Copy)]
pub struct Offset {
    base: Option<(Value, usize)>,
    constant: i64,
}

impl Offset {
    /// Traces the element at a row-major position of a lowered tensor.
    pub fn of(b: &Builder, tensor: &Operand, position: usize) -> Offset {
        // The bound keeps a long chain of additions from being walked once for each of its users.
        const LONGEST_TRACE: usize = 64;
        let (mut element, mut constant) = ((tensor.value, position), 0_i64);
        for _ in 0..LONGEST_TRACE {
            if let Some(value) = constant_at(b, element) {
                return Offset { base: None, constant: constant.wrapping_add(value) };
            }
            let Some((earlier, added)) = step_back(b, element) else { break };
            (element, constant) = (earlier, constant.wrapping_add(added));
        }
        Offset { base: Some(element), constant }
    }

    /// The value, if it is constant.
    pub fn get(self) -> Option<i64> {
        self.base.is_none().then_some(self.constant)
    }

    /// `other - self`, if it is constant.
    pub fn distance_to(self, other: Offset) -> Option<i64> {
        other.constant.checked_sub(self.constant).filter(|_| self.base == other.base)
    }
}

fn constant_at(b: &Builder, (tensor, position): (Value, usize)) -> Option<i64> {
    b.operand(tensor).ints()?.get(position).copied()
}

/// The element that this one was computed from, and the constant that was added to it.
fn step_back(b: &Builder, (tensor, position): (Value, usize)) -> Option<((Value, usize), i64)> {
    let module = b.module();
    let op = module.defining_op(tensor)?;
    let operands = module.operands(op);
    let at = |operand: usize| (operands[operand], position);
    let count = |value: Value| module.ty(value).shape().element_count().get();
    if module.is::<hlo::Reshape>(op) {
        return Some((at(0), 0));
    }
    if module.is::<hlo::BroadcastInDim>(op) && count(operands[0]) == Some(1) {
        return Some(((operands[0], 0), 0));
    }
    if module.is::<hlo::Convert>(op) {
        let (from, to) = (module.ty(operands[0]).dtype()?, module.ty(tensor).dtype()?);
        return (from.is_signed() && from.bits() <= to.bits()).then_some((at(0), 0));
    }
    if module.is::<hlo::Subtract>(op) {
        return Some((at(0), constant_at(b, at(1))?.checked_neg()?));
    }
    if module.is::<hlo::Add>(op) {
        let plus = |base, other| Some((at(base), constant_at(b, at(other))?));
        return plus(0, 1).or_else(|| plus(1, 0));
    }
    if module.is::<hlo::Concatenate>(op) && module.ty(tensor).shape().rank() == Some(1) {
        let mut rest = position;
        for &part in operands {
            match rest.checked_sub(count(part)?) {
                Some(further) => rest = further,
                None => return Some(((part, rest), 0)),
            }
        }
    }
    None
}
