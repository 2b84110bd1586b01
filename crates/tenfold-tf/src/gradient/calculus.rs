//! What the driver asks of the `tf` dialect.

use tenfold_ir::reverse::{Calculus, Contribution, Role, Step, Sum, Taping};
use tenfold_ir::{
    Builder, Error, Location, LocationKind, Module, Op, OpKind, Result, Type, Value, error,
};

use super::rule::{self, All, Backward, Part, Treatment};
use super::{custom, sums, tapes};
use crate::ops;
use crate::runtime::ids::is_variant;
use crate::state::Flow;
use crate::term::{Terms, origin};

pub(super) struct TensorFlow;

/// The op whose rule `op` has. A graph can give a node that of another.
fn rule_name(module: &Module, op: Op) -> &str {
    let other = module.attributes(op).get("_gradient_op_type").and_then(|name| name.as_str());
    other.unwrap_or_else(|| module.name(op).trim_start_matches("tf."))
}

impl Calculus for TensorFlow {
    type Part = Part;

    fn is_continuous(&self, ty: &Type) -> bool {
        is_variant(ty) || ty.dtype().is_some_and(super::is_inexact)
    }

    fn role(&self, module: &Module, op: Op) -> Role {
        match Flow::of_regions(module, op) {
            Some(Flow::If | Flow::Case) => Role::Branch,
            Some(Flow::While) => Role::Loop,
            _ if super::form::stops_list(module, op) => Role::Constant,
            _ if rule::treatment(rule_name(module, op)) == Treatment::Constant => Role::Constant,
            _ => Role::Plain,
        }
    }

    fn rule(&self, b: &Builder, step: &Step) -> Result<All> {
        let (found, first) = (find_rule(&b.module(), step.op)?, b.module().ops_created());
        let name = origin(&b.module(), step.op).to_string();
        let op = Backward::new(b, step).ok_or_else(|| error!("{name} has no gradient"))?;
        b.set_location(gradient_location(b.location()));
        let all = found(&op);
        let all = b.check().and(all).map_err(|error| match error.location.is_unknown() {
            true => error.about(format_args!("the gradient of {name}")),
            false => error.note(format!("in the gradient of {name}")),
        })?;
        let mut module = b.module_mut();
        for (x, contribution) in op.x.iter().filter_map(|x| x.value()).zip(&all) {
            // A gradient has the shape of its value, which its own ops may not tell.
            if let Some(Contribution::Whole(g)) = *contribution
                && module.defining_op(g).is_some_and(|op| op.as_u32() as usize >= first)
                && let Some(ty) = module.ty(g).merge(module.ty(x))
            {
                module.set_type(g, ty);
            }
        }
        Ok(all)
    }

    fn total(&self, b: &Builder, of: Value, sum: Sum<Part>) -> Result<Value> {
        sums::total(b, of, sum)
    }

    fn has_state(&self, module: &Module, op: Op) -> bool {
        module.walk(op).into_iter().any(|op| {
            let is_check = module.is::<ops::Assert>(op)
                || ["tf.CheckNumerics", "tf.CheckNumericsV2"].contains(&module.name(op));
            module.kind(op) == OpKind::Effectful && !is_check
        })
    }

    fn stand_in(&self, b: &Builder, like: Value) -> Result<Value> {
        tapes::stand_in(b, like)
    }

    fn is_recomputed(&self, module: &Module, value: Value, varies: &dyn Fn(Value) -> bool) -> bool {
        tapes::is_recomputed(module, value, varies)
    }

    fn abridge(&self, b: &Builder, value: Value, users: &[Op]) -> Result<()> {
        tapes::abridge(b, value, users)
    }

    fn taping(&self, b: &Builder, of_loop: Op) -> Result<Taping> {
        super::steps::taping(b, of_loop)
    }

    fn new_tape(&self, b: &Builder, taping: Taping, like: Value) -> Result<Value> {
        tapes::new(b, taping, &b.ty(like)).finish()
    }

    fn write_tape(&self, b: &Builder, taping: Taping, operands: [Value; 3]) -> Result<Value> {
        let [tape, step, value] = operands.map(|operand| b.term(operand));
        match taping {
            Taping::Counted(_) => tape.call("TensorListSetItem", &[step, value]).finish(),
            _ => tape.call("TensorListPushBack", &[value]).finish(),
        }
    }

    fn read_tape(&self, b: &Builder, tape: Value, step: Value, like: Value) -> Result<Value> {
        tapes::read(b.term(tape), b.term(step), &b.ty(like)).finish()
    }

    fn count(&self, b: &Builder, count: i32) -> Result<Value> {
        b.int(count).finish()
    }

    fn add_counts(&self, b: &Builder, first: Value, second: Value) -> Result<Value> {
        (b.term(first) + b.term(second)).finish()
    }

    fn subtract_counts(&self, b: &Builder, first: Value, second: Value) -> Result<Value> {
        (b.term(first) - b.term(second)).finish()
    }

    fn is_less(&self, b: &Builder, first: Value, second: Value) -> Result<Value> {
        b.term(first).lt(b.term(second)).finish()
    }
}

fn find_rule(module: &Module, op: Op) -> Result<rule::Rule> {
    if module.attributes(op).get(custom::FUNCTION).is_some() {
        return Ok(custom::rule);
    }
    let (name, wanted) = (origin(module, op), rule_name(module, op));
    rule::find(wanted).ok_or_else(|| -> Error {
        if module.name(op).strip_prefix("tf.") == Some(wanted) {
            return error!("{name} has no gradient").help("a StopGradient before it ends the path");
        }
        error!("{name} has the custom gradient '{wanted}', which cannot be read from the model")
            .help("TensorFlow 2.6 and later keep custom gradients in a SavedModel")
    })
}

/// Gradients' nodes are named after the nodes that they belong to.
fn gradient_location(forward: Location) -> Location {
    let Some(LocationKind::Node { node, .. }) = forward.kind() else { return forward };
    Location::new(LocationKind::Named { name: format!("gradients/{node}").into(), inner: forward })
}
