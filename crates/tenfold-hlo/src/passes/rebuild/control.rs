//! Loops and branches.

use tenfold_ir::{Block, NewOp, Op, Region, Result, Scalar, Type, Value, ValueMap, Values, error};

use super::{Goal, Rebuild};
use crate::ops;

impl Rebuild<'_> {
    /// Builds only the branch that runs, if that is known: the others may be for other platforms.
    pub(super) fn branches(&mut self, mut parts: NewOp, map: &mut ValueMap) -> Result<Values> {
        let selector = parts.operands.first().and_then(|&value| self.b.constant(value)?.splat());
        let chosen = match selector {
            Some(Scalar::Bool(holds)) => Some(usize::from(!holds)),
            Some(Scalar::Int(index)) => Some(ops::chosen_branch(index, parts.regions.len().max(1))),
            _ => None,
        };
        match chosen.and_then(|index| self.source.entry(*parts.regions.get(index)?)) {
            Some(block) => self.block(block, &[], map),
            None => {
                self.rebuild_regions(&mut parts, map)?;
                self.b.build(parts)
            }
        }
    }

    /// Values that the body passes on unchanged leave the loop's state, so that constants among
    /// them stay constant inside it.
    pub(super) fn while_loop(&mut self, parts: NewOp, map: &mut ValueMap) -> Result<Values> {
        let (b, source) = (self.b, self.source);
        let blocks: Option<Vec<Block>> =
            parts.regions.iter().map(|&region| source.entry(region)).collect();
        let Some(&[condition, body]) = blocks.as_deref() else {
            return Err(error!("stablehlo.while needs a condition and a body"));
        };
        let is_carried = |&index: &usize| {
            let is_invariant =
                source.returned(body).get(index) == source.arguments(body).get(index);
            let stays_outside =
                self.goal == Goal::Specialize || b.constant(parts.operands[index]).is_some();
            !(is_invariant && stays_outside)
        };
        let carried: Vec<usize> = (0..parts.operands.len()).filter(is_carried).collect();
        let state = State { all: &parts.operands, carried: &carried };
        let operands = state.pick(&parts.operands);
        let mut types: Vec<Type> = b.module().types(&operands);
        let location = b.location();
        let body = loop {
            let region = b.region::<ops::Return>(&types, |arguments| {
                Ok(state.pick(&self.block(body, &state.with(arguments), map)?))
            })?;
            // A size that changes from step to step is not known after all.
            let results = b.module().region_body(region).results;
            let forget = |(ty, result): (&Type, &Type)| match ty.is_tensor() && ty != result {
                true => ty.with_shape(ty.shape().join(result.shape())),
                false => ty.clone(),
            };
            let joined: Vec<Type> = types.iter().zip(&results).map(forget).collect();
            if joined == types {
                break region;
            }
            self.discard(region);
            types = joined;
        };
        let condition = b.region::<ops::Return>(&types, |arguments| {
            self.block(condition, &state.with(arguments), map)
        })?;
        b.set_location(location);
        let (regions, declared) = (vec![condition, body], types.into());
        let attributes = if carried.len() == parts.operands.len() {
            parts.attributes
        } else {
            Default::default()
        };
        let results = b.build(NewOp { def: parts.def, operands, attributes, regions, declared })?;
        Ok(state.with(&results))
    }

    fn discard(&self, region: Region) {
        let mut module = self.b.module_mut();
        let ops: Vec<Op> =
            module.blocks(region).iter().flat_map(|&block| module.ops(block)).collect();
        ops.into_iter().rev().for_each(|op| module.erase(op));
    }
}

/// A loop's operands, and which of them it still carries.
struct State<'a> {
    all: &'a [Value],
    carried: &'a [usize],
}

impl State<'_> {
    fn pick(&self, all: &[Value]) -> Values {
        self.carried.iter().filter_map(|&index| all.get(index).copied()).collect()
    }

    /// The whole state, with these for the carried values.
    fn with(&self, carried: &[Value]) -> Values {
        let mut all = Values::from(self.all);
        self.carried.iter().zip(carried).for_each(|(&index, &value)| all[index] = value);
        all
    }
}
