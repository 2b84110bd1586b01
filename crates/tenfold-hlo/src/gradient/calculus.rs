//! What the driver asks of StableHLO.

use tenfold_ir::reverse::{Calculus, Role, Step, Sum, Taping};
use tenfold_ir::{Builder, DType, Module, Op, Result, Type, TypeKind, Value, ensure, error};

use super::rule::{self, All, Backward, Part};
use crate::attributes::ComparisonDirection;
use crate::{Build, Expr, describe_op, ops};

pub(super) struct StableHlo;

pub(super) fn is_inexact(ty: &Type) -> bool {
    ty.dtype().is_some_and(|dtype| dtype.is_float() || dtype.is_complex())
}

impl Calculus for StableHlo {
    type Part = Part;

    /// A path through a tuple is followed, so that it is an error and not a silent zero.
    fn is_continuous(&self, ty: &Type) -> bool {
        is_inexact(ty) || matches!(ty.kind(), TypeKind::Tuple(_))
    }

    fn role(&self, module: &Module, op: Op) -> Role {
        match module.name(op) {
            "stablehlo.if" | "stablehlo.case" => Role::Branch,
            "stablehlo.while" => Role::Loop,
            _ => Role::Plain,
        }
    }

    fn rule(&self, b: &Builder, step: &Step) -> Result<All> {
        let name = describe_op(&b.module(), step.op);
        let rule = b.module().def(step.op).and_then(rule::find);
        let rule = rule.ok_or_else(|| error!("{name} has no gradient"))?;
        let op = Backward::new(b, step);
        if op.y.iter().all(|y| y.ty().shape().element_count() == 0) {
            return Ok(op.x.iter().map(|_| None).collect());
        }
        let all = rule(&op);
        b.check().and(all).map_err(|error| error.about(format_args!("the gradient of {name}")))
    }

    fn total(&self, b: &Builder, of: Value, sum: Sum<Part>) -> Result<Value> {
        ensure!(is_inexact(&b.ty(of)), "a {} has no gradient", b.ty(of));
        let whole = sum.wholes.iter().map(|whole| b.expr(whole)).reduce(|a, b| a + b);
        let whole = whole.unwrap_or_else(|| b.expr(of).full_like(0));
        sum.parts.into_iter().fold(whole, add_part).finish()
    }

    fn has_state(&self, module: &Module, op: Op) -> bool {
        let is_random = |&op: &Op| module.name(op) == "stablehlo.rng";
        let talks =
            |&op: &Op| module.results(op).iter().any(|&y| *module.ty(y).kind() == TypeKind::Token);
        module.walk(op).iter().any(|op| is_random(op) || talks(op))
    }

    fn stand_in(&self, b: &Builder, like: Value) -> Result<Value> {
        b.expr(like).full_like(0).finish()
    }

    fn is_recomputed(&self, module: &Module, value: Value, varies: &dyn Fn(Value) -> bool) -> bool {
        module.defining_op(value).is_some_and(|op| match module.name(op) {
            "stablehlo.broadcast_in_dim" | "stablehlo.reshape" | "stablehlo.transpose" => true,
            "stablehlo.dynamic_slice" => !varies(module.operands(op)[0]),
            _ => false,
        })
    }

    fn taping(&self, b: &Builder, of_loop: Op) -> Result<Taping> {
        let steps = step_count(&b.module(), of_loop);
        steps.map_or(Ok(Taping::Replay), |steps| self.count(b, steps).map(Taping::Counted))
    }

    fn new_tape(&self, b: &Builder, taping: Taping, like: Value) -> Result<Value> {
        let steps = if let Taping::Counted(steps) = taping { b.operand(steps).int() } else { None };
        let (steps, like) = (steps.unwrap_or(0).max(1) as usize, b.expr(like));
        b.full(like.dtype(), [&[steps], &like.dims()[..]].concat(), 0).finish()
    }

    fn write_tape(&self, b: &Builder, _: Taping, operands: [Value; 3]) -> Result<Value> {
        let [tape, step, value] = operands.map(|operand| b.expr(operand));
        tape.dynamic_update_slice(value.expand_dims(0), &row(tape, step)).finish()
    }

    fn read_tape(&self, b: &Builder, tape: Value, step: Value, like: Value) -> Result<Value> {
        let (tape, dims) = (b.expr(tape), b.expr(like).dims());
        tape.dynamic_slice(&row(tape, b.expr(step)), [&[1], &dims[..]].concat())
            .reshape(dims)
            .finish()
    }

    fn count(&self, b: &Builder, count: i32) -> Result<Value> {
        b.scalar(DType::I32, count).finish()
    }

    fn add_counts(&self, b: &Builder, first: Value, second: Value) -> Result<Value> {
        (b.expr(first) + b.expr(second)).finish()
    }

    fn subtract_counts(&self, b: &Builder, first: Value, second: Value) -> Result<Value> {
        (b.expr(first) - b.expr(second)).finish()
    }

    fn is_less(&self, b: &Builder, first: Value, second: Value) -> Result<Value> {
        b.expr(first).lt(b.expr(second)).finish()
    }
}

fn add_part(all: Expr, part: Part) -> Expr {
    let b = all.builder();
    match part {
        Part::Window { starts, values } => {
            let (starts, values) =
                (Vec::from_iter(starts.iter().map(|x| b.expr(x))), b.expr(values));
            all.dynamic_update_slice(all.dynamic_slice(&starts, values.dims()) + values, &starts)
        }
        Part::Scattered { indices, dimensions, values } => {
            all.scatter(b.expr(indices), b.expr(values), *dimensions, |old, new| old + new)
        }
    }
}

/// Where the row for a step starts.
fn row<'b>(tape: Expr<'b>, step: Expr<'b>) -> Vec<Expr<'b>> {
    (0..tape.rank()).map(|axis| if axis == 0 { step } else { step.scalar_like(0) }).collect()
}

/// The steps of a loop that counts up by a constant, from one constant to another.
fn step_count(module: &Module, op: Op) -> Option<i32> {
    let [condition, body] = Vec::from_iter(module.child_blocks(op))[..] else { return None };
    let test = module.producer::<ops::Compare>(*module.returned(condition).first()?)?;
    let place = module.arguments(condition).iter().position(|&own| own == test.lhs.value)?;
    let next = module.producer::<ops::Add>(module.returned(body)[place])?;
    let counts = test.comparison_direction == ComparisonDirection::Lt
        && test.lhs.ty.dtype().is_some_and(DType::is_integer)
        && next.lhs.value == module.arguments(body)[place];
    let stride = next.rhs.int().filter(|&stride| counts && stride > 0)?;
    let distance =
        test.rhs.int()?.checked_sub(module.operand(module.operands(op)[place]).int()?)?;
    (distance.max(0) as u64).div_ceil(stride as u64).try_into().ok()
}
