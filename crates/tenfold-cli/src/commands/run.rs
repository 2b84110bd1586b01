//! `tenfold run`: computes a model's outputs.

use std::path::{Path, PathBuf};

use tenfold::Model;
use tenfold::internal::{by_position, inner, is_alias, public};
use tenfold_ir::{Context, Location};

use super::stream::{Call, DataFlags};
use crate::failure::{Failure, Result};
use crate::inputs::InputFlags;
use crate::model_flags::{BackendFlags, ModelFlags};
use crate::numpy::npz;
use crate::{atomic_file, outputs};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    model: ModelFlags,

    #[command(flatten)]
    inputs: InputFlags,

    #[command(flatten)]
    data: DataFlags,

    /// Save the outputs as .npz, .npy, .json, .jsonl, .csv or .tfrecord, in place of printing them
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Start from these values of the variables that the model writes, in place of the saved ones
    #[arg(long, value_name = "FILE.npz")]
    load_variables: Option<PathBuf>,

    /// Save the values that those variables have after the call
    #[arg(long, value_name = "FILE.npz")]
    save_variables: Option<PathBuf>,

    #[command(flatten)]
    backend: BackendFlags,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let files = self.inputs.read()?;
        let model = self.model.load(self.backend.options(), &files.names())?;
        let signature = self.model.prepare(&model)?;
        if let Some(path) = &self.load_variables {
            load_variables(&model, path)?;
        }
        let goes_by_position = files.names().iter().any(|name| is_alias(signature, name));
        let inputs = files.fit(signature)?;
        let results = if self.data.data.is_empty() {
            let results = signature.run(inputs)?;
            Some(if goes_by_position { by_position(results) } else { results })
        } else {
            let call = Call { signature, shared: inputs };
            self.data.run(&call, &self.inputs, self.output.as_deref())?;
            None
        };
        if let Some(path) = &self.save_variables {
            save_variables(&model, path)?;
        }
        match (&results, &self.output) {
            (Some(results), Some(path)) => outputs::save(results, path)?,
            (Some(results), None) => outputs::print(results)?,
            (None, _) => {}
        }
        // The process is about to end, which frees it all at once.
        std::mem::forget(model);
        Ok(())
    }
}

fn load_variables(model: &Model, path: &Path) -> Result<()> {
    let name = path.display().to_string();
    let bytes = tenfold_tensor::Buffer::map(path)
        .map_err(|cause| Failure::new(format!("cannot read {name}: {cause}")))?;
    let values = npz::read(&bytes).at(&Location::file(name))?;
    Ok(model.set_variables(values.into_iter().map(|(name, value)| (name, public(value))))?)
}

fn save_variables(model: &Model, path: &Path) -> Result<()> {
    let variables = model.variables()?;
    let arrays =
        Vec::from_iter(variables.iter().map(|(name, value)| (name.as_str(), inner(value))));
    atomic_file::write(path, |out| npz::write(&arrays, out))
}
