//! Makes one `tf.If` or `tf.Case` of a group of merges.

use tenfold_ir::{
    Attributes, Block, Declared, Elements, List, Location, Module, Op, Position, Result, Tensor,
    Type, Types, Value, Values,
};

use super::Rewriter;
use super::reuse::filler;
use super::slice::Boundary;
use crate::executor::deadness::{Condition, Kind};
use crate::executor::nodes::{detached, split_controls};
use crate::ops::{Case, Const, Identity, If, StatelessCase, StatelessIf};

impl Rewriter<'_> {
    pub(super) fn make_branch(&mut self, merges: &[Op]) -> Result<()> {
        let (outside, location) =
            (self.deadness.condition(merges[0]), self.module.location(merges[0]).clone());
        let mut sides: Vec<Condition> =
            self.live_inputs(merges[0]).map(|(_, _, side)| side).collect();
        sides.sort_unstable();
        let mut boundary = Boundary::default();
        let mut awaited = Vec::new();
        for &merge in merges {
            for &token in split_controls(self.module, merge).1 {
                match self.deadness.of_value(self.module, token) {
                    Condition::NEVER => {}
                    side if sides.len() > 1 && sides.contains(&side) => awaited.push((side, token)),
                    side if self.deadness.holds_in(side, outside) => boundary.await_all(&[token]),
                    _ => {
                        return Err(self.fault(merge, "waits for a node of another branch or loop"));
                    }
                }
            }
        }
        if sides.len() == 1 {
            return self.pass_on(merges[0], boundary, &location);
        }
        let &Kind::Branch { predicate, .. } = self.deadness.kind(sides[0]) else {
            return Err(self.fault(merges[0], "must merge the branches of one predicate"));
        };

        let mut parts = Vec::new();
        for &side in &sides {
            let chosen = |&merge: &Op| self.live_inputs(merge).find(|&(_, _, other)| other == side);
            let chosen: Vec<_> = merges.iter().filter_map(chosen).collect();
            let tokens =
                awaited.iter().filter(|&&(other, _)| other == side).map(|&(_, token)| token);
            let roots: Values = chosen.iter().map(|&(_, input, _)| input).chain(tokens).collect();
            parts.push((self.slice(&roots, &[side], &mut boundary)?, chosen));
        }
        let is_indexed: Vec<bool> = merges
            .iter()
            .map(|&merge| !self.module.uses(self.module.results(merge)[1]).is_empty())
            .collect();
        let mut handed_on = Vec::new();
        for (index, (slice, _)) in parts.iter().enumerate() {
            handed_on.extend(self.values_to_hand_on(slice).into_iter().map(|value| (index, value)));
        }
        let arguments = boundary.data();
        let predicate = self.replaced.get(predicate);
        let is_if = sides.len() == 2
            && self.module.ty(predicate).dereferenced().dtype() == Some(tenfold_ir::DType::Bool);
        let mut functions = Vec::new();
        for (index, (slice, chosen)) in parts.iter().enumerate() {
            let role = if is_if { ["else", "then"][index] } else { "case" };
            functions.push(self.function(
                role,
                slice,
                &arguments,
                &location,
                |module, block, map| {
                    let mut results = Values::new();
                    for (&(position, input, _), &is_indexed) in chosen.iter().zip(&is_indexed) {
                        results.push(map.get(input));
                        results.extend(
                            is_indexed.then(|| constant(module, block, position, &location)),
                        );
                    }
                    for &(side, value) in &handed_on {
                        let ty = module.ty(value).clone();
                        results.push(match side == index {
                            true => map.get(value),
                            false => filler(module, block, &ty, &location),
                        });
                    }
                    results
                },
            ));
        }

        let has_effects = parts.iter().any(|(slice, _)| slice.has_effects);
        let attributes = Attributes::new().with("is_stateless", has_effects.then_some(false));
        let (def, attributes) = match (is_if, &functions[..]) {
            (true, [on_false, on_true]) => (
                if has_effects { If::def() } else { StatelessIf::def() },
                attributes
                    .with("then_branch", on_true.clone())
                    .with("else_branch", on_false.clone()),
            ),
            _ => (
                if has_effects { Case::def() } else { StatelessCase::def() },
                attributes.with("branches", List(functions)),
            ),
        };
        let module = &mut *self.module;
        let each = merges.iter().zip(is_indexed);
        let outputs: Values = each
            .flat_map(|(&merge, is_indexed)| &module.results(merge)[..=usize::from(is_indexed)])
            .copied()
            .collect();
        let operands: Values = [predicate].into_iter().chain(arguments).collect();
        let mut types: Types = module.types(&outputs);
        types.extend(handed_on.iter().map(|&(_, value)| module.ty(value).clone()));
        let op = module.create_op(def.into(), &operands, &types, attributes, &[], location.clone());
        let results = Values::from(module.results(op));
        let island = self.caller(&[op], &results, boundary, &location);
        self.replace(island, outside, &outputs, merges);
        let further = &self.module.results(island)[outputs.len()..];
        for ((_, value), &stand_in) in handed_on.into_iter().zip(further) {
            self.handed_on.insert(value, stand_in);
            self.stand_ins.insert(stand_in);
        }
        Ok(())
    }

    /// Replaces a merge of which only one input can be live.
    fn pass_on(&mut self, merge: Op, boundary: Boundary, location: &Location) -> Result<()> {
        let Some((position, input, condition)) = self.live_inputs(merge).next() else {
            return Ok(());
        };
        let module = &mut *self.module;
        let outputs = Values::from(&module.results(merge)[..2]);
        let (types, scratch): (Types, _) = (module.types(&outputs), module.create_block());
        let index = constant(module, scratch, position, location);
        let identities = [0, 1].map(|at| {
            detached::<Identity>(module, &[[input, index][at]], &types[at..=at], location)
        });
        let ops: Vec<Op> = module.ops(scratch).chain(identities).collect();
        let results = identities.map(|op| module.results(op)[0]);
        let island = self.caller(&ops, &results, boundary, location);
        self.replace(island, condition, &outputs, &[merge]);
        Ok(())
    }

    /// The position, value and condition of each input of `merge` that can be live.
    fn live_inputs(&self, merge: Op) -> impl Iterator<Item = (usize, Value, Condition)> {
        let inputs = split_controls(self.module, merge).0.iter().enumerate();
        let inputs =
            inputs.map(|(at, &input)| (at, input, self.deadness.of_value(self.module, input)));
        inputs.filter(|&(_, _, condition)| condition != Condition::NEVER)
    }
}

/// Adds the `i32` constant `value` to `block`.
fn constant(module: &mut Module, block: Block, value: usize, location: &Location) -> Value {
    literal(module, block, Tensor::scalar(value as i32), location)
}

pub(super) fn literal(
    module: &mut Module,
    block: Block,
    tensor: Tensor,
    location: &Location,
) -> Value {
    let op = detached::<Const>(module, &[], &[Type::of(&tensor)], location);
    module.attributes_mut(op).set("value", Elements::from(tensor));
    module.insert(op, Position::End(block));
    module.results(op)[0]
}
