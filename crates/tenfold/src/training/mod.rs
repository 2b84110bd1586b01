//! Trains a model that has no training signature. The loss, its gradients and the optimiser's step
//! are added to one of its signatures, and the result runs as any signature that writes variables.

mod build;
mod checkpoint;
mod choices;
mod losses;
mod optimizers;
mod variables;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use build::SAMPLE_WEIGHT;
pub use choices::{Loss, Optimizer, Training};
use tenfold_ir::{Context, DType, Location, Name, error};
use tenfold_tf::formats::{StoredModel, suggest};

use crate::error::Blame;
use crate::formats::{Source, editable, model_folder, stored, tensorflow};
use crate::{ErrorKind, Model, Outputs, Result, Signature, Tensor, TensorSpec};

/// The signature that measures the loss.
pub const EVALUATION: &str = "evaluation";

/// A model in training, with its optimiser's state.
///
/// ```
/// use tenfold::{Loss, Model, Tensor, Training};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("tuned");
/// let model = Model::load("examples/digits/saved_model")?;
/// let mut trainer = model.trainer(&Training::new(Loss::SparseCategoricalCrossentropy))?;
///
/// // A grey image is to be a four.
/// let image = Tensor::from_vec(&[1, 28, 28, 1], vec![100.0_f32; 28 * 28])?;
/// let batch = [("image", &image), ("label", &Tensor::from_vec(&[1], vec![4_i64])?)];
/// let before = trainer.step(batch)?;
/// assert!(trainer.evaluate(batch)?.loss < before.loss);
/// trainer.save(path)?;
/// # Ok::<(), tenfold::Error>(())
/// ```
pub struct Trainer {
    /// Its signatures are the step and the evaluation.
    pub(crate) model: Arc<Model>,
    original: StoredModel,
    location: Location,
    optimizer: Optimizer,
    trained: Vec<String>,
    learning_rate: f64,
    steps: u64,
}

/// How well a model does on a batch.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// The mean of the examples' losses.
    pub loss: f64,
    /// For a cross entropy, the share of the labels that the model gets right.
    pub accuracy: Option<f64>,
}

impl Metrics {
    fn of(outputs: &Outputs) -> Metrics {
        let number = |name| Some(outputs.get(name)?.0.scalars().next()?.to_f64());
        Metrics { loss: number(build::LOSS).unwrap_or(f64::NAN), accuracy: number(build::ACCURACY) }
    }
}

impl Model {
    /// Starts to train a copy of this model's variables as they are now. It must be a SavedModel,
    /// or a MetaGraph with its checkpoint.
    pub fn trainer(&self, training: &Training) -> Result<Trainer> {
        let origin =
            self.origin.clone().ok_or_else(|| error!("the model was not read from a file"));
        let (source, options) = origin.blame(ErrorKind::Model)?;
        let location = source.location();
        training.verify().blame(ErrorKind::Input)?;
        let folder = if let Source::Folder(folder) = &source { Some(folder.clone()) } else { None };
        let original = stored::open(source, options.tags.as_deref()).blame(ErrorKind::Model)?;
        let original = original.ok_or_else(|| {
            error!("only a SavedModel or a MetaGraph can be trained, but this is {}", self.format())
        });
        let original = original.at(&location).blame(ErrorKind::Unsupported)?;
        let mut original = original.with_library(options.library().blame(ErrorKind::Model)?);
        let signature = match &training.signature {
            Some(name) => self.signature(name)?,
            None => self.default_signature()?,
        };
        let output = [trained_output(signature, training).at(&location).blame(ErrorKind::Input)?];
        let read = editable::of_stored(&mut original, &options, Some(signature.name()), &output);
        let read = read.map_err(|error| match &training.loss {
            Loss::Output(name) if !has_output(signature, name) && !name.contains([':', '/']) => {
                unknown_loss(signature, name)
            }
            _ => error,
        });
        let editable::Editable { imported, startup, .. } =
            read.at(&location).blame(ErrorKind::Input)?;
        let fixed = original.fixed_variables().at(&location).blame(ErrorKind::Model)?;
        let built = build::build(imported, training, &fixed, &self.variables()?, &location)?;

        let signatures = vec![("training", built.step), (EVALUATION, built.evaluation)];
        let entries = tensorflow::imported(signatures, startup.initializer);
        let entries = entries.at(&location).blame(ErrorKind::Unsupported)?;
        let model = Model::new(self.format(), entries, location.clone(), folder, &options);
        model.signatures().iter().try_for_each(Signature::prepare)?;
        model.set_variables(
            built.fresh.iter().map(|(name, it)| (name.as_str(), Tensor(it.clone()))),
        )?;
        let (optimizer, learning_rate) = (training.optimizer, training.first_rate());
        let (model, trained) = (Arc::new(model), built.trained);
        Ok(Trainer { model, original, location, optimizer, trained, learning_rate, steps: 0 })
    }
}

fn has_output(signature: &Signature, name: &str) -> bool {
    signature.outputs().iter().any(|spec| spec.name == name)
}

fn unknown_loss(signature: &Signature, name: &str) -> tenfold_ir::Error {
    let outputs = Vec::from_iter(signature.outputs().iter().map(TensorSpec::name));
    let losses = Vec::from_iter(choices::LOSSES.iter().map(|(name, _)| *name));
    let error = error!("there is no loss, output or tensor named '{name}'")
        .note(format!("the losses are: {}", losses.join(", ")))
        .note(format!("the outputs are: {}", outputs.join(", ")));
    suggest(error, name, losses.into_iter().chain(outputs))
}

/// The output that the loss is computed from.
fn trained_output(signature: &Signature, training: &Training) -> tenfold_ir::Result<String> {
    if let (Loss::Output(name), _) | (_, Some(name)) = (&training.loss, &training.output) {
        return Ok(name.clone());
    }
    let floats = signature.outputs().iter().filter(|it| it.ty.dtype().is_some_and(DType::is_float));
    match Vec::from_iter(floats.map(TensorSpec::name))[..] {
        [only] => Ok(only.into()),
        [] => Err(error!("the signature has no output of floats to train")),
        ref names => {
            Err(error!("one of the outputs must be named to be trained: {}", names.join(", ")))
        }
    }
}

impl Trainer {
    /// What a batch consists of: the model's inputs, and unless it computes its own loss, the labels
    /// and an optional `sample_weight` for each example.
    pub fn inputs(&self) -> &[TensorSpec] {
        self.evaluation().inputs()
    }

    /// The names of the variables that are trained, sorted.
    pub fn trained_variables(&self) -> &[String] {
        &self.trained
    }

    /// How many steps have been taken, with those before a restored checkpoint.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The learning rate of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.learning_rate
    }

    /// Changes the learning rate, as a schedule does between steps.
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        choices::expect_amount("the learning rate", rate).blame(ErrorKind::Input)?;
        self.learning_rate = rate;
        Ok(())
    }

    /// Takes one step, and tells how the model did on the batch before it. A step whose loss is
    /// NaN or infinite fails, and a step that fails changes nothing.
    pub fn step(
        &mut self,
        batch: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    ) -> Result<Metrics> {
        let (number, batch) = (self.steps + 1, Vec::from_iter(batch));
        let rates = [1.0, self.optimizer.correction(number)];
        let rates = rates.map(|factor| Tensor::scalar(self.learning_rate * factor));
        let given = batch.iter().map(|(name, tensor)| (name.as_ref(), tensor.as_ref()));
        // Mistakes are told in terms of the inputs that the caller knows.
        crate::inputs::arrange(self.inputs(), given.clone())
            .at(&self.location)
            .blame(ErrorKind::Input)?;
        let outputs =
            self.model.signatures()[0].run(given.chain(build::RATES.into_iter().zip(&rates)));
        let outputs = outputs.map_err(|error| error.note(format!("in step {number}")))?;
        self.steps = number;
        Ok(Metrics::of(&outputs))
    }

    /// Tells how the model does on a batch, and changes no variable.
    pub fn evaluate(
        &self,
        batch: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    ) -> Result<Metrics> {
        Ok(Metrics::of(&self.evaluation().run(batch)?))
    }

    /// The present values of the variables that training changes, sorted by name: the trained ones,
    /// and those that the signature itself writes.
    pub fn variables(&self) -> Result<Vec<(String, Tensor)>> {
        Ok(without_slots(self.model.variables()?))
    }

    /// Writes the model with its trained variables as a SavedModel, all at once or not at all. One
    /// that was a SavedModel keeps its graph, with all signatures. An older model is replaced.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        model_folder::write(path.as_ref(), &self.files()?).blame(ErrorKind::Input)
    }

    /// Fails now if [`Trainer::save`] would refuse this path later.
    pub(crate) fn expect_savable(&mut self, path: &Path) -> Result<()> {
        model_folder::expect_writable(path, &self.files()?).blame(ErrorKind::Input)
    }

    fn evaluation(&self) -> &Signature {
        &self.model.signatures()[1]
    }

    fn files(&mut self) -> Result<Vec<(String, Vec<u8>)>> {
        let values = without_slots(self.sound_variables()?).into_iter();
        let values = Vec::from_iter(values.map(|(name, value)| (Name::from(name), value.0)));
        self.original.with_values(&values).at(&self.location).blame(ErrorKind::Model)
    }

    /// All variables and slots, unless one is not finite: a finite loss can have such gradients.
    fn sound_variables(&self) -> Result<Vec<(String, Tensor)>> {
        let values = self.model.variables()?;
        let is_broken = |value: &Tensor| match value.as_slice::<f32>() {
            Ok(floats) => floats.iter().any(|x| !x.is_finite()),
            Err(_) => value.0.scalars().any(|x| !x.to_f64().is_finite()),
        };
        let mut trained = values.iter().filter(|(name, _)| self.trained.contains(name));
        if let Some((name, _)) = trained.find(|(_, value)| is_broken(value)) {
            let error = error!(
                "'{name}' holds NaN or infinity after step {}, so it is not saved",
                self.steps
            );
            return Err(ErrorKind::Run.of(error.at(&self.location)));
        }
        Ok(values)
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Trainer");
        fields.field("trained", &self.trained).field("steps", &self.steps).finish_non_exhaustive()
    }
}

fn without_slots(mut values: Vec<(String, Tensor)>) -> Vec<(String, Tensor)> {
    values.retain(|(name, _)| !name.starts_with(optimizers::SLOTS));
    values
}
