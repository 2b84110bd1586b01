//! `tenfold run`: computes a model's outputs.

use std::path::PathBuf;

use crate::failure::Result;
use crate::inputs::InputFlags;
use crate::model_flags::{BackendFlags, ModelFlags};
use crate::outputs;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    model: ModelFlags,

    #[command(flatten)]
    inputs: InputFlags,

    /// Save the outputs as .npz, .json or .npy, in place of printing them
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    backend: BackendFlags,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let files = self.inputs.read()?;
        let model = self.model.load(self.backend.options(), &files.names())?;
        let signature = self.model.prepare(&model)?;
        let results = signature.run(files.fit(signature)?)?;
        match &self.output {
            Some(path) => outputs::save(&results, path)?,
            None => outputs::print(&results)?,
        }
        // The process is about to end, which frees it all at once.
        std::mem::forget(model);
        Ok(())
    }
}
