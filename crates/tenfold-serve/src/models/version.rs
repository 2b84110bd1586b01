//! One loaded version of a model.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenfold::{Cancellation, ErrorKind, Model, Signature, internal};
use tenfold_tensor::{Buffer, Tensor};
use tenfold_tf::formats::Folder;

use super::files::{BATCHING_FILE, EXTRAS};
use super::{Context, metadata, warm_up};
use crate::config::Batching;
use crate::error::{Result, contained, ensure};
use crate::proto::{self, Int64Value, ModelSpec, SignatureDef};
use crate::scheduler::Habits;
use crate::sources::join;

pub const DEFAULT_SIGNATURE: &str = "serving_default";

pub struct Version {
    pub name: Arc<str>,
    pub number: i64,
    pub model: Model,
    /// The signatures as clients are told of them.
    pub declared: BTreeMap<String, SignatureDef>,
    /// For each of the model's signatures.
    pub habits: Vec<Habits>,
    pub batching: Option<Batching>,
}

/// One call of a signature.
#[derive(Clone)]
pub struct Task {
    /// A position among the model's signatures.
    pub signature: usize,
    /// Each with its position among the signature's inputs, in that order.
    pub inputs: Vec<(usize, Tensor)>,
}

impl Version {
    /// Loads the file `main` among `files`, or else the SavedModel that they are, and warms it up.
    pub(super) fn load(
        name: &Arc<str>,
        number: i64,
        place: &str,
        main: Option<&str>,
        files: BTreeMap<String, Buffer>,
        context: &Context,
    ) -> Result<Version> {
        let flags = &context.flags;
        let folder =
            Folder::Archive { name: format!("{}/", place.trim_end_matches('/')).into(), files };
        let options = flags.options();
        let model = match main {
            Some(main) => internal::load_file(
                join(place, main).into(),
                folder.read(main, "a model")?,
                &options,
            ),
            None => internal::load_folder(folder.clone(), &options),
        }?;
        prepare(name, number, &model)?;
        let folder = internal::folder(&model).cloned().unwrap_or(folder);
        let own_batching = [join(EXTRAS, BATCHING_FILE), BATCHING_FILE.into()]
            .into_iter()
            .find(|file| flags.enable_per_model_batching_parameters && folder.contains(file));
        let batching = match own_batching.filter(|_| flags.enable_batching) {
            Some(file) => {
                let text = folder.read(&file, "batching parameters")?;
                Some(Batching::of(proto::from_text(&folder.name_of(&file), &text)?)?)
            }
            None => context.batching.clone(),
        };
        let version = Version {
            name: name.clone(),
            number,
            declared: metadata::signatures(&model, flags.tags().as_deref())?,
            habits: model.signatures().iter().map(Habits::of).collect(),
            batching,
            model,
        };
        if flags.enable_model_warmup {
            warm_up::run(&version, &folder, flags)?;
        }
        Ok(version)
    }

    /// Fails if damage that spares the default signature breaks one that `served` answers.
    pub(super) fn expect_to_replace(&self, served: &Version) -> Result<()> {
        for signature in self.model.signatures() {
            let is_served =
                served.model.signature(signature.name()).is_ok_and(|own| own.prepare().is_ok());
            match signature.prepare() {
                Err(error) if is_served && error.kind() == ErrorKind::Model => Err(error)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The position of a signature. Any model's default one goes by TensorFlow's name for that.
    pub fn find(&self, name: &str) -> Result<usize> {
        let default = || self.model.default_signature().ok().map(Signature::name);
        let is_default = name.is_empty() || name == DEFAULT_SIGNATURE;
        let (own, all) = (if is_default { default() } else { Some(name) }, self.model.signatures());
        let position = all.iter().position(|signature| Some(signature.name()) == own);
        ensure!(
            position.is_some(),
            "Serving signature name: \"{}\" not found in signature def; there are {}",
            if is_default { DEFAULT_SIGNATURE } else { name },
            all.iter().map(Signature::name).collect::<Vec<_>>().join(", ")
        );
        Ok(position.unwrap_or_default())
    }

    pub fn signature(&self, position: usize) -> &Signature {
        &self.model.signatures()[position]
    }

    /// What a response says of who gave it.
    pub fn spec(&self, signature: Option<&str>) -> ModelSpec {
        let signature =
            signature.map(|name| if name.is_empty() { DEFAULT_SIGNATURE } else { name });
        ModelSpec {
            name: self.name.to_string(),
            version: Some(Int64Value { value: self.number }),
            signature_name: signature.unwrap_or_default().into(),
            version_label: String::new(),
        }
    }

    /// Gives the signature's outputs, in their order.
    pub fn run(&self, task: &Task, cancellation: &Cancellation) -> Result<Vec<Tensor>> {
        let signature = self.signature(task.signature);
        let inputs = task.inputs.iter().map(|(position, tensor)| {
            (signature.inputs()[*position].name(), internal::public(tensor.clone()))
        });
        let outputs = contained(|| Ok(signature.run_with(inputs, cancellation)?))?;
        Ok(outputs.iter().map(|(_, tensor)| internal::inner(tensor).clone()).collect())
    }
}

/// A version is good if its default signature can run, or any if it has no default.
fn prepare(name: &str, version: i64, model: &Model) -> Result<()> {
    ensure!(!model.signatures().is_empty(), "the model has no signature");
    let mut errors = Vec::new();
    for signature in model.signatures() {
        errors.extend(signature.prepare().err().map(|error| (signature.name(), error)));
    }
    if let Ok(default) = model.default_signature() {
        default.prepare()?;
    }
    if let Some((_, error)) = errors.first().filter(|_| errors.len() == model.signatures().len()) {
        return Err(error.clone().into());
    }
    for (signature, error) in errors {
        tracing::warn!(model = name, version, signature, %error, "a signature cannot run");
    }
    Ok(())
}
