//! Which variables are trained, and what they start from.

use std::collections::BTreeSet;

use fastrand::Rng;
use tenfold_ir::{Elements, Module, Name, Result, Tensor, Type, Value, ensure, error};
use tenfold_tf::formats::suggest;
use tenfold_tf::gradient::OpenVariable;

use super::Training;

/// Keras starts embeddings within this distance of 0.
const EMBEDDING_LIMIT: f64 = 0.05;

/// The variables that `training` asks for. `fixed` are those that the model marks as not trainable.
pub(super) fn choose<'v>(
    module: &Module,
    training: &Training,
    all: &'v [OpenVariable],
    fixed: &BTreeSet<Name>,
) -> Result<Vec<&'v OpenVariable>> {
    let is_float = |it: &&OpenVariable| module.ty(it.value).dtype().is_some_and(|it| it.is_float());
    let floats = Vec::from_iter(all.iter().filter(is_float));
    if floats.is_empty() {
        let error =
            error!("the output depends on no variable of floats, so nothing can be trained");
        return Err(error.note("the weights of a frozen graph are constants"));
    }
    let names = || floats.iter().map(|it| it.name.as_str());
    for pattern in training.variables.iter().chain(&training.frozen) {
        if !names().any(|name| matches(pattern, name)) {
            let error = error!("no variable that the output depends on matches '{pattern}'");
            return Err(suggest(error.note(listing(names())), pattern, names()));
        }
    }
    let mut chosen = Vec::new();
    for &variable in &floats {
        let (name, is_named) = (&variable.name, is_named(training, variable));
        let is_matched = |patterns: &[String]| patterns.iter().any(|it| matches(it, name));
        ensure!(!(is_named && variable.is_written), "the signature itself writes '{name}'");
        let is_free = !variable.is_written && !fixed.contains(name);
        let is_wanted = training.variables.is_empty() || is_matched(&training.variables);
        if (is_named || (is_free && is_wanted)) && !is_matched(&training.frozen) {
            chosen.push(variable);
        }
    }
    if chosen.is_empty() {
        let help = "one that the model marks as not trainable is chosen by its whole name";
        return Err(error!("no variable is left to train").note(listing(names())).help(help));
    }
    Ok(chosen)
}

/// Whether the caller has given the variable's whole name, and so expects it to learn.
pub(super) fn is_named(training: &Training, variable: &OpenVariable) -> bool {
    training.variables.iter().any(|pattern| pattern == variable.name.as_str())
}

fn listing<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let first = Vec::from_iter(names.by_ref().take(12)).join(", ");
    format!("the variables are: {first}{}", if names.next().is_some() { ", ..." } else { "" })
}

/// Whether `pattern` matches `name`, or a scope that it is in.
fn matches(pattern: &str, name: &str) -> bool {
    let scopes = name.match_indices('/').map(|(end, _)| &name[..end]);
    scopes.chain([name]).any(|text| {
        let mut pieces = pattern.trim_end_matches('/').split('*');
        let rest = text.strip_prefix(pieces.next().unwrap_or_default());
        let Some(last) = pieces.next_back() else { return rest == Some("") };
        let rest = rest.and_then(|rest| rest.strip_suffix(last));
        rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
            .is_some()
    })
}

/// The type of the value that a variable was saved with, all of whose sizes are known.
pub(super) fn saved_type(module: &Module, variable: &OpenVariable) -> Result<Type> {
    let saved = module.defining_op(variable.handle);
    let saved = saved.and_then(|op| module.attributes(op).value::<Elements>("_value"));
    let missing = || error!("the variable '{}' has no saved value", variable.name);
    Ok(saved.ok_or_else(missing)?.ty().clone())
}

/// A first value for a variable. A saved model does not tell its initialisers, so the variable's
/// use chooses among Keras's defaults.
pub(super) fn fresh(module: &Module, variable: &OpenVariable, rng: &mut Rng) -> Result<Tensor> {
    let ty = saved_type(module, variable)?;
    let (dims, users) = (ty.static_dims()?, users(module, variable.value));
    let dtype = ty.dtype().ok_or_else(|| error!("cannot start a {ty}"))?;
    let is_scale = |&(name, place): &(&str, u32)| {
        name == "tf.Mul" || (name.starts_with("tf.FusedBatchNorm") && place == 1)
    };
    let is_offset = |it: &(&str, u32)| ["tf.Add", "tf.AddV2", "tf.BiasAdd"].contains(&it.0);
    let limit = match dims[..] {
        [_, _, ..] if users.iter().any(|it| it.0.starts_with("tf.Gather")) => EMBEDDING_LIMIT,
        [ref window @ .., taken, given] if !users.iter().all(is_offset) => {
            (6.0 / (window.iter().product::<usize>() * (taken + given)) as f64).sqrt()
        }
        _ => return Ok(Tensor::full(dtype, &dims, i32::from(users.iter().any(is_scale)))?),
    };
    Ok(Tensor::from_fn(dtype, &dims, |_| ((rng.f64() * 2.0 - 1.0) * limit).into())?)
}

/// The ops that compute with `value`, each with the place of that operand.
fn users(module: &Module, value: Value) -> Vec<(&str, u32)> {
    let (mut pending, mut users) = (vec![value], Vec::new());
    while let Some(value) = pending.pop() {
        for used in module.uses(value) {
            match module.name(used.op) {
                "tf.Identity" | "tf.Cast" | "tf.Reshape" | "tf.ExpandDims" | "tf.BroadcastTo" => {
                    pending.extend(module.results(used.op))
                }
                "tf.Shape" | "tf.Size" => {}
                name => users.push((name, used.operand)),
            }
        }
    }
    users
}

#[test]
fn patterns_match_names_and_scopes() {
    for pattern in ["net/dense_1/bias", "net", "net/", "net/dense_1", "*", "*/bias", "n*se*"] {
        assert!(matches(pattern, "net/dense_1/bias"), "{pattern}");
    }
    for pattern in ["", "ne", "net/dense", "bias", "*/kernel", "net*net", "*s*s*s*"] {
        assert!(!matches(pattern, "net/dense_1/bias"), "{pattern}");
    }
}
