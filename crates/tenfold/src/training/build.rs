//! Makes two signatures of one: a step of training, and one that only measures the loss.

use std::collections::BTreeSet;

use fastrand::Rng;
use tenfold_ir::{
    Builder, Context, DType, Location, Name, Position, Result, Shape, Tensor, Type, Value, ensure,
    error,
};
use tenfold_tf::formats::{Imported, Port};
use tenfold_tf::gradient::{self as tf, OpenVariable, ends};
use tenfold_tf::ops::AssignVariableOp;
use tenfold_tf::term::{Term, Terms};

use super::{Loss, Training, losses, optimizers, variables};
use crate::ErrorKind;
use crate::error::Blame;
use crate::gradient::{find_input, start_from};

/// The optional input that weighs each example.
pub const SAMPLE_WEIGHT: &str = "sample_weight";
/// The step's further inputs: the learning rate, without and with the optimiser's correction.
pub(super) const RATES: [&str; 2] = ["tenfold.learning_rate", "tenfold.corrected_rate"];
pub(super) const LOSS: &str = "loss";
pub(super) const ACCURACY: &str = "accuracy";

pub(super) struct Built {
    pub step: Imported,
    pub evaluation: Imported,
    pub trained: Vec<String>,
    /// New first values, if training starts from scratch.
    pub fresh: Vec<(Name, Tensor)>,
}

/// `imported` has one output. `values` replace the saved ones of their variables.
pub(super) fn build(
    mut imported: Imported,
    training: &Training,
    fixed: &BTreeSet<Name>,
    values: &[(String, crate::Tensor)],
    location: &Location,
) -> crate::Result<Built> {
    let all = tf::open(&mut imported.module, imported.function);
    let all = all.at(location).blame(ErrorKind::Model)?;
    start_from(&mut imported.module, &all, values);
    let chosen = variables::choose(&imported.module, training, &all, fixed);
    let chosen = chosen.at(location).blame(ErrorKind::Input)?;
    let mut fresh = Vec::new();
    if let Some(mut rng) = training.fresh_seed.map(Rng::with_seed) {
        for variable in &chosen {
            let value = variables::fresh(&imported.module, variable, &mut rng);
            fresh.push((variable.name.clone(), value.at(location).blame(ErrorKind::Model)?));
        }
    }
    let loss = add_loss(&mut imported, training, location).at(location).blame(ErrorKind::Input)?;
    let evaluation = evaluation(&imported).at(location).blame(ErrorKind::Unsupported)?;
    let trained = add_step(&mut imported, training, loss, &chosen, location)?;
    fresh.retain(|(name, _)| trained.iter().any(|own| own == name.as_str()));
    Ok(Built { step: imported, evaluation, trained, fresh })
}

fn add_input(
    imported: &mut Imported,
    name: &str,
    ty: Type,
    default: Option<Tensor>,
) -> Result<Value> {
    let Imported { module, function, inputs, .. } = imported;
    if let Some(place) = find_input(inputs, name) {
        return Ok(module.arguments(ends(module, *function)?.0)[place]);
    }
    inputs.push(Port { name: name.into(), ty: ty.clone(), default });
    Ok(module.add_argument(ends(module, *function)?.0, ty))
}

/// Runs `build` at the end of the function.
fn append<T>(
    imported: &mut Imported,
    location: &Location,
    build: impl FnOnce(&Builder) -> Result<T>,
) -> Result<T> {
    let (_, end) = ends(&imported.module, imported.function)?;
    imported.module.edit(|b| {
        b.move_to(Position::Before(end));
        b.set_location(location.clone());
        build(b)
    })
}

/// Makes the function give the loss, which this gives too, and the accuracy if there is one.
fn add_loss(imported: &mut Imported, training: &Training, location: &Location) -> Result<Value> {
    let (body, end) = ends(&imported.module, imported.function)?;
    let (output, name) = (imported.module.returned(body)[0], &imported.outputs[0].name);
    let ty = imported.module.ty(output).clone();
    let is_float = ty.dtype().is_some_and(DType::is_float);
    ensure!(is_float, "the output '{name}' is a {ty}, but training needs floats");
    let mut labelled = None;
    if !matches!(training.loss, Loss::Output(_)) {
        let label = losses::label_type(&training.loss, &ty)?;
        let weights = Type::tensor(Shape::of_rank(1), DType::F32);
        labelled = Some([
            add_input(imported, &training.label, label, None)?,
            add_input(imported, SAMPLE_WEIGHT, weights, Some(Tensor::vector(vec![1.0_f32])))?,
        ]);
    }
    let measures = append(imported, location, |b| {
        let (loss, accuracy) = match labelled {
            Some(it) => losses::compare(training, b.term(output), b.term(it[0]), b.term(it[1]))?,
            None => (losses::mean(b.term(output).cast(losses::computed_in(&ty))), None),
        };
        [loss].into_iter().chain(accuracy).map(Term::finish).collect::<Result<Vec<_>>>()
    })?;
    imported.module.set_operands(end, &measures);
    let port = |(name, &value): (&str, &Value)| Port {
        name: name.into(),
        ty: imported.module.ty(value).clone(),
        default: None,
    };
    imported.outputs = [LOSS, ACCURACY].into_iter().zip(&measures).map(port).collect();
    Ok(measures[0])
}

/// A copy that writes no variable.
fn evaluation(imported: &Imported) -> Result<Imported> {
    let (mut module, function) = (imported.module.clone(), imported.function);
    let ops = module.ops(ends(&module, function)?.0);
    let writes = Vec::from_iter(ops.filter(|&op| module.is::<AssignVariableOp>(op)));
    writes.into_iter().for_each(|op| module.erase(op));
    tf::close(&mut module, function)?;
    let (inputs, outputs) = (imported.inputs.clone(), imported.outputs.clone());
    Ok(Imported { module, function, inputs, outputs, warnings: imported.warnings.clone() })
}

/// Gives the names of the variables that a gradient reaches.
fn add_step(
    imported: &mut Imported,
    training: &Training,
    loss: Value,
    chosen: &[&OpenVariable],
    location: &Location,
) -> crate::Result<Vec<String>> {
    let sources = Vec::from_iter(chosen.iter().map(|variable| variable.value));
    let found = append(imported, location, |b| tf::gradients(b, &[(loss, None)], &sources));
    let mut gradients = Vec::new();
    for (&variable, found) in chosen.iter().zip(found.at(location).blame(ErrorKind::Unsupported)?) {
        if found.is_none() && variables::is_named(training, variable) {
            return Err(unreached(&format!("'{}'", variable.name), location));
        }
        gradients.extend(found.map(|gradient| (variable, gradient)));
    }
    if gradients.is_empty() {
        return Err(unreached("any of the chosen variables", location));
    }
    let mut update = || {
        let [plain, corrected] =
            RATES.map(|name| add_input(imported, name, Type::ranked(&[], DType::F64), None));
        let rates = [plain?, corrected?];
        append(imported, location, |b| {
            // A call that fails changes no variable.
            let loss = b.term(loss);
            loss.call("IsFinite", &[]).require(optimizers::ORIGIN, "the loss is {}", &[loss]);
            optimizers::apply(b, training, &gradients, rates.map(|rate| b.term(rate)))
        })?;
        tf::close(&mut imported.module, imported.function)
    };
    update().at(location).blame(ErrorKind::Unsupported)?;
    let names = BTreeSet::from_iter(gradients.iter().map(|(variable, _)| &variable.name));
    Ok(names.into_iter().map(ToString::to_string).collect())
}

fn unreached(what: &str, location: &Location) -> crate::Error {
    let why = "the loss depends on it only through integers or a StopGradient";
    ErrorKind::Input.of(error!("no gradient reaches {what}").at(location).note(why))
}
