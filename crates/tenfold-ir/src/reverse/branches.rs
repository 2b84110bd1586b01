//! The gradient of a branch is a branch on the same operand. It computes the forward values again,
//! but for those that depend on state, which become further results of the original.

use std::collections::BTreeSet;

use super::captures::{Pair, at, end_of, shell, yield_also};
use super::{Calculus, Contribution, Sums, Sweep};
use crate::{Op, Result, Value, ValueMap, Values};

impl<C: Calculus> Sweep<'_, C> {
    pub(super) fn branch(
        &self,
        op: Op,
        given: &[Option<Value>],
        sums: &mut Sums<C::Part>,
    ) -> Result<()> {
        let (b, location) = (self.b, self.b.location());
        let (mut gradient, mut branches) = (shell(b, op)?, Vec::new());
        let blocks = Vec::from_iter(b.module().child_blocks(op));
        for forward in blocks {
            let (region, backward) = b.module_mut().create_body(&[]);
            gradient.regions.push(region);
            branches.push((Pair { forward, backward }, self.block(forward, backward, given)?));
        }
        b.set_location(location);
        let outer = BTreeSet::from_iter(branches.iter().flat_map(|(_, own)| own.keys().copied()));
        for (pair, mut own) in branches {
            let total = |&x: &Value| self.calculus.total(b, x, own.remove(&x).unwrap_or_default());
            let totals: Result<Values> =
                b.within(pair.backward, || outer.iter().map(total).collect());
            pair.finish(b, &totals?)?;
            self.close_branch(op, pair)?;
        }
        gradient.declared = outer.iter().map(|&x| b.ty(x)).collect();
        let gradient = b.insert(gradient)?;
        for (&x, &result) in outer.iter().zip(b.module().results(gradient)) {
            self.add(sums, x, Contribution::Whole(result));
        }
        Ok(())
    }

    fn close_branch(&self, op: Op, pair: Pair) -> Result<()> {
        let b = self.b;
        pair.recompute(&mut b.module_mut(), |module, value| {
            module.defining_op(value).is_some_and(|op| !self.calculus.has_state(module, op))
        });
        let blocks = Vec::from_iter(b.module().child_blocks(op));
        let (captured, mut map) = (pair.captured(&b.module()), ValueMap::default());
        for (value, _) in captured {
            for &block in &blocks {
                let yielded = match block == pair.forward {
                    true => value,
                    false => at(b, end_of(b, block), || self.calculus.stand_in(b, value))?,
                };
                yield_also(b, block, yielded);
            }
            let ty = b.ty(value);
            map.insert(value, b.module_mut().add_result(op, ty));
        }
        pair.substitute(&mut b.module_mut(), &map);
        Ok(())
    }
}
