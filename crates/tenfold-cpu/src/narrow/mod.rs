//! Computes only the rows that some result needs. A classifier reads one token of a transformer's
//! last layer, and a strided 1 × 1 convolution reads a quarter of the block before it.
//!
//! Before:  y = dot(x, w)
//!          z = tanh(y)[:, 0:1]
//!
//! After:   y = dot(x[:, 0:1], w)
//!          z = tanh(y)
//!
//! One walk backwards finds the values of which every user wants the same part, and one forwards
//! shrinks their ops.

mod demand;
mod part;

use demand::Parts;
use part::Part;
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use tenfold_hlo::Build;
use tenfold_hlo::ops::{Convolution, DotGeneral, Slice};
use tenfold_ir::{Block, Builder, Module, Op, Position, Result, Value};

/// A slice that keeps more is left where it is.
const MOST_KEPT: f64 = 0.75;

pub fn unused_rows(module: &mut Module) -> Result<()> {
    let owners = module.walk(module.root());
    let blocks: Vec<Block> = owners.iter().flat_map(|&op| module.child_blocks(op)).collect();
    for block in blocks {
        let demands = Demands::of(module, block);
        if demands.shrink_a_product(module) {
            module.edit(|b| {
                // Folding would copy the slices of weights.
                b.set_simplifies(false);
                demands.order.iter().rev().try_for_each(|&op| demands.apply(b, op))
            })?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Demands {
    /// The ops that ask for parts, last first.
    order: Vec<Op>,
    requests: FxHashMap<Op, Parts>,
    /// The new strides of the convolutions among them.
    strides: FxHashMap<Op, Vec<usize>>,
    /// The values that shrink.
    kept: FxHashMap<Value, Part>,
}

impl Demands {
    fn of(module: &Module, block: Block) -> Demands {
        let mut demands = Demands::default();
        for op in Vec::from_iter(module.ops(block)).into_iter().rev() {
            if let &[result] = module.results(op)
                && let Some(parts) = demands.visit(module, op, result)
            {
                demands.order.push(op);
                demands.requests.insert(op, parts);
            }
        }
        demands
    }

    /// Notes whether the op shrinks, and gives what it asks of its operands.
    fn visit(&mut self, module: &Module, op: Op, result: Value) -> Option<Parts> {
        if module.is::<Slice>(op) {
            let part = demand::of_slice(module, op).filter(|part| part.share() <= MOST_KEPT)?;
            return Some(smallvec![part]);
        }
        let wanted = self.wanted(module, result);
        if module.is::<Convolution>(op) {
            let shrunk = wanted.and_then(|wanted| {
                let strided = demand::of_convolution(module, op, &wanted)?;
                self.kept.insert(result, wanted);
                Some(strided)
            });
            let strided =
                shrunk.or_else(|| demand::of_convolution(module, op, &Part::default()))?;
            self.strides.insert(op, strided.strides);
            return Some(smallvec![strided.pixels]);
        }
        let wanted = wanted?;
        let parts = demand::of_operands(module, op, &wanted)?;
        self.kept.insert(result, wanted);
        Some(parts)
    }

    /// The part of `value` that all its users ask for, unless that is all of it.
    fn wanted(&self, module: &Module, value: Value) -> Option<Part> {
        let uses = module.uses(value).iter();
        let mut parts = uses.map(|user| self.requests.get(&user.op)?.get(user.operand as usize));
        let first = parts.next()?.filter(|part| !part.is_whole())?;
        parts.all(|part| part == Some(first)).then(|| first.clone())
    }

    fn shrink_a_product(&self, module: &Module) -> bool {
        let mut ops = self.kept.keys().filter_map(|&value| module.defining_op(value));
        ops.any(|op| module.is::<DotGeneral>(op) || module.is::<Convolution>(op))
    }

    fn apply(&self, b: &Builder, op: Op) -> Result<()> {
        let (operands, result) = (b.module().operands(op).to_vec(), b.module().results(op)[0]);
        let has_its_part = self.kept.contains_key(&operands[0]);
        if b.module().is::<Slice>(op) {
            if has_its_part {
                b.module_mut().replace_op(op, &operands);
            }
            return Ok(());
        }
        if let Some(strides) = self.strides.get(&op) {
            let strides = if has_its_part { vec![1; strides.len()] } else { strides.clone() };
            b.module_mut().attributes_mut(op).set("window_strides", strides);
        } else {
            b.move_to(Position::Before(op));
            b.set_location(b.module().location(op).clone());
            for (index, (operand, part)) in
                operands.into_iter().zip(&self.requests[&op]).enumerate()
            {
                if !self.kept.contains_key(&operand) {
                    let part = part.of(b.expr(operand)).finish()?;
                    b.module_mut().set_operand(op, index, part);
                }
            }
        }
        if let Some(part) = self.kept.get(&result) {
            let ty = b.ty(result);
            b.module_mut()
                .set_type(result, ty.with_shape(part.dims(&ty.static_dims()?)[..].into()));
        }
        Ok(())
    }
}
