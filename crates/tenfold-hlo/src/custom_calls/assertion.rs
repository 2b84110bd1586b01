//! `@shape_assertion`: JAX's check that the arguments' sizes fit their polymorphic shapes.

use tenfold_ir::{Builder, Error, Module, Name, NewOp, Op, Operand, Result, Values, error};

use super::{Call, SHAPE_ASSERTION};
use crate::{Build, Expr, ops};

/// The message's text between its `{N}`, and the operand that each of those shows.
fn template(call: &Call) -> Result<(Vec<String>, Vec<&Operand>)> {
    let message: Name =
        call.attributes.require("error_message").map_err(|error| call.blame(error))?;
    let mut parts = message.split('{');
    let (mut texts, mut shown) = (vec![parts.next().unwrap_or_default().to_owned()], Vec::new());
    for part in parts {
        let place = part.split_once('}').and_then(|(index, rest)| {
            Some((call.operands.get(index.parse::<usize>().ok()?.checked_add(1)?)?, rest))
        });
        match (place, texts.last_mut()) {
            (Some((operand, rest)), _) => {
                shown.push(operand);
                texts.push(rest.to_owned());
            }
            (None, last) => last.into_iter().for_each(|last| *last += &format!("{{{part}")),
        }
    }
    Ok((texts, shown))
}

/// Fails if the assertion is known not to hold; else tells whether it is known to hold.
fn holds(call: &Call) -> Result<bool> {
    let condition = call.operands.first().ok_or_else(|| call.blame(error!("needs a condition")))?;
    if condition.int() != Some(0) {
        return Ok(condition.int().is_some());
    }
    let (texts, shown) = template(call)?;
    let number = |operand: &&Operand| operand.int().map_or("?".into(), |number| number.to_string());
    let numbers = shown.iter().map(number).chain([String::new()]);
    Err(Error::new(
        texts.into_iter().zip(numbers).flat_map(<[String; 2]>::from).collect::<String>(),
    ))
}

/// Nothing, or a check at run time if the sizes are not known yet.
pub fn lower(call: &Call, b: &Builder) -> Result<Values> {
    if !holds(call)? {
        let (texts, shown) = template(call)?;
        let texts: Vec<String> = texts.iter().map(|text| text.replace("{}", "{ }")).collect();
        let shown: Vec<Expr> = shown.into_iter().map(|operand| b.expr(operand)).collect();
        b.require(b.expr(&call.operands[0]), &texts.join("{}"), &shown);
    }
    b.check().map(|()| Values::new())
}

fn is_assertion(module: &Module, op: Op) -> bool {
    let target = module.attributes(op).get("call_target_name").and_then(|name| name.as_str());
    module.is::<ops::CustomCall>(op)
        && target == Some(SHAPE_ASSERTION)
        && module.results(op).is_empty()
}

/// The pattern that removes an assertion that holds, and fails on any other.
pub fn check_assertion(b: &Builder, op: Op) -> Result<Option<Values>> {
    let module = b.module();
    let Some(parts) = NewOp::like(&module, op).filter(|_| is_assertion(&module, op)) else {
        return Ok(None);
    };
    match holds(&Call::new(&module, &parts)?) {
        Ok(true) => Ok(Some(Values::new())),
        Ok(false) => Err(error!("@{SHAPE_ASSERTION} needs a constant condition")
            .help("refine the shapes first")
            .at(module.location(op))),
        Err(error) => Err(error.at(module.location(op))),
    }
}

/// Removes every shape assertion, unchecked.
pub fn remove_assertions(module: &mut Module) {
    for op in module.walk(module.root()) {
        if is_assertion(module, op) {
            module.erase(op);
        }
    }
}
