//! A loaded model.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tenfold_ir::{Location, error};
use tenfold_tf::formats::suggest;

use crate::backend::Engine;
use crate::error::Blame;
use crate::formats::{self, Source};
use crate::{ErrorKind, Format, Options, Outputs, Result, Signature, Tensor};

/// The signatures that are used when none is named, in order of preference.
const DEFAULT_SIGNATURES: [&str; 3] = ["serving_default", "main", KERAS_INFERENCE];
/// The function that Keras 2 would have made `serving_default`.
const KERAS_INFERENCE: &str = "_default_save_signature";

/// A model, with its weights and the threads that run it.
pub struct Model {
    format: Format,
    location: Location,
    signatures: Vec<Signature>,
    engine: Arc<Engine>,
}

impl Model {
    /// Loads a model's file or folder, recognising its [`Format`] by its content.
    ///
    /// The weights stay in their files, which must not be changed in place while the model
    /// lives. Replacing them by renaming is safe. [`Options`] has the choices.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        Options::new().load(path)
    }

    /// Loads a model that is one file from its bytes, which are shared and not copied. For a
    /// SavedModel, see [`Options::load_files`].
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Model> {
        Options::new().load_bytes(bytes)
    }

    pub(crate) fn read(source: tenfold_ir::Result<Source>, options: &Options) -> Result<Model> {
        let source = source.blame(ErrorKind::Model)?;
        let location = source.location();
        let (format, entries) = formats::read(source, options).blame(ErrorKind::Model)?;
        let engine = Arc::new(Engine::new(options));
        let signatures =
            entries.into_iter().map(|entry| Signature::new(entry, &location, engine.clone()));
        Ok(Model { format, signatures: signatures.collect(), location, engine })
    }

    /// The format that the model was read from.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The most threads that work on one call.
    pub fn threads(&self) -> usize {
        self.engine.threads()
    }

    /// The functions that the model offers. A GraphDef has one, named `main`.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// The signature `name`.
    pub fn signature(&self, name: &str) -> Result<&Signature> {
        self.signatures.iter().find(|signature| signature.name() == name).ok_or_else(|| {
            let error = self.with_signatures(error!("there is no signature named '{name}'"));
            ErrorKind::Input.of(suggest(error, name, self.signatures.iter().map(Signature::name)))
        })
    }

    /// The only signature, or else the one named `serving_default` or `main`.
    pub fn default_signature(&self) -> Result<&Signature> {
        let named = |name| self.signatures.iter().find(|signature| signature.name() == name);
        match &self.signatures[..] {
            [only] => Ok(only),
            _ => DEFAULT_SIGNATURES.into_iter().find_map(named).ok_or_else(|| {
                let error = error!("the model has no default signature, so one must be named");
                ErrorKind::Input.of(self.with_signatures(error))
            }),
        }
    }

    /// Runs the [default signature](Model::default_signature); see [`Signature::run`].
    pub fn run(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    ) -> Result<Outputs> {
        self.default_signature()?.run(inputs)
    }

    fn with_signatures(&self, error: tenfold_ir::Error) -> tenfold_ir::Error {
        let names: Vec<&str> = self.signatures.iter().map(Signature::name).collect();
        error.at(&self.location).note(format!("the signatures are: {}", names.join(", ")))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("format", &self.format)
            .field("signatures", &self.signatures)
            .finish()
    }
}
