//! Demands on shapes. One that does not hold fails where it stands, so its witness carries nothing,
//! and is a token at run time.

use tenfold_ir::{Builder, Name, NewOp, Op, Result, Types, Values, ensure, family, smallvec};

use super::{WITNESS, broadcast, expect_same, named, number, read_all};
use crate::foreign::{Read, small};
use crate::interpreter::{Data, Datum, Known, Run};
use crate::rules::{NEVER_FOLD, Rules, Style, just, one, op};

family![ConstWitness, CstrBroadcastable, CstrEq, CstrRequire, AssumingAll, Assuming, AssumingYield];

op! {
    /// A demand that is known to hold, or not to.
    Pure "shape.const_witness" ConstWitness() { passing: bool } -> result
}

op! {
    /// Fails unless the shapes broadcast together.
    Effectful "shape.cstr_broadcastable" CstrBroadcastable(shapes: [Any]) -> result
}

op! {
    /// Fails unless the shapes are the same.
    Effectful "shape.cstr_eq" CstrEq(shapes: [Any]) -> result
}

op! {
    /// Fails with `msg` unless `pred` is true.
    Effectful "shape.cstr_require" CstrRequire(pred: Any) { msg: Name } -> result
}

op! {
    /// All of several demands.
    Pure "shape.assuming_all" AssumingAll(inputs: [Any]) -> result
}

impl Rules for ConstWitness {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        one(named(WITNESS))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        ensure!(self.passing, "a demand on shapes does not hold");
        Ok(smallvec![Datum::Token])
    }
}

fn is_passing(b: &Builder, witness: &tenfold_ir::Operand) -> bool {
    b.producer::<ConstWitness>(witness.value).is_some_and(|witness| witness.passing)
}

fn passing(b: &Builder) -> Option<Values> {
    just(b.build_one(NewOp::new::<ConstWitness>(&[]).attribute("passing", true)).ok()?)
}

macro_rules! demands {
    ($($view:ident: |$op:ident, $read:ident| $check:expr;)*) => {
        $(impl $view {
            fn check(&self, $read: Read) -> Result<()> {
                let $op = self;
                $check
            }
        }

        impl Rules for $view {
            const STYLE: Style = Style::Raw;

            fn infer(&self) -> Result<Types> {
                one(named(WITNESS))
            }

            fn evaluate(&self, _: &Run) -> Result<Data> {
                self.check(Known::data).map(|()| smallvec![Datum::Token])
            }

            fn simplify(&self, b: &Builder) -> Option<Values> {
                self.check(small).ok().and_then(|()| passing(b))
            }
        })*
    };
}

demands! {
    CstrBroadcastable: |op, read| broadcast(&read_all(&op.shapes, read)?).map(drop);
    CstrEq: |op, read| expect_same(&read_all(&op.shapes, read)?);
    CstrRequire: |op, read| {
        ensure!(number(&read(&op.pred)?)? != 0, "{}", op.msg);
        Ok(())
    };
}

impl Rules for AssumingAll {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        one(named(WITNESS))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        Ok(smallvec![Datum::Token])
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        self.inputs.iter().all(|input| is_passing(b, input)).then(|| passing(b))?
    }
}

op! {
    /// Runs its body, which relies on a demand.
    Pure "shape.assuming" Assuming(witness: Any) regions(body) -> [results]
}

impl Rules for Assuming {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        ensure!(
            self.witness.ty == named(WITNESS),
            "needs a {WITNESS}, but got {}",
            self.witness.ty
        );
        ensure!(self.body.arguments.is_empty(), "needs a body with no arguments");
        Ok(self.body.results.iter().cloned().collect())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        run.body(&self.body, Data::new())
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        (is_passing(b, &self.witness) && self.body.results == *self.declared).then_some(())?;
        let mut module = b.module_mut();
        let block = module.entry(self.body.region)?;
        let ops: Vec<Op> = module.ops(block).filter(|&op| module.next_op(op).is_some()).collect();
        ops.into_iter().for_each(|op| module.insert(op, b.position()));
        Some(module.returned(block).into())
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

op! {
    /// Returns from the body of a `shape.assuming`.
    Terminator "shape.assuming_yield" AssumingYield(operands: [Any])
}

impl Rules for AssumingYield {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        Ok(Types::new())
    }
}
