//! `tenfold diff`: names the differences between two TensorFlow models.

use std::io::Write;
use std::path::{Path, PathBuf};

use tenfold::internal;
use tenfold_tf::formats::{DiffOptions, StoredModel, diff};

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct Diff {
    /// A SavedModel, a GraphDef, a MetaGraph or a TensorFlow Lite model
    a: PathBuf,

    /// The model to compare it with
    b: PathBuf,

    /// Leave out the attributes whose names begin with an underscore
    #[arg(long)]
    ignore_internal: bool,

    /// How far apart two floats of a weight may be
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = tolerance)]
    atol: f64,

    /// How much further, as a part of the larger one
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = tolerance)]
    rtol: f64,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let options = DiffOptions {
            ignores_internal: self.ignore_internal,
            absolute: self.atol,
            relative: self.rtol,
        };
        let lines = match (open(&self.a)?, open(&self.b)?) {
            (Opened::Graph(a), Opened::Graph(b)) => diff(&a, &b, options)?,
            (Opened::Lite(a), Opened::Lite(b)) => tenfold_lite::diff(&a, &b, options),
            _ => {
                let message = "a TensorFlow Lite model can be compared only with another";
                return Err(Failure::new(message));
            }
        };
        let mut out = std::io::stdout().lock();
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        match lines.len() {
            0 => Ok(()),
            1 => Err(Failure::new("the models have 1 difference")),
            count => Err(Failure::new(format!("the models have {count} differences"))),
        }
    }
}

enum Opened {
    Graph(Box<StoredModel>),
    Lite(Box<tenfold_ir::Module>),
}

fn open(path: &Path) -> Result<Opened> {
    if let Some(model) = internal::open_stored(path, None)? {
        return Ok(Opened::Graph(model.into()));
    }
    let module = Some(internal::read_mlir(path)?).filter(tenfold_lite::is_model);
    module.map(|module| Opened::Lite(module.into())).ok_or_else(|| {
        Failure::new(format!(
            "expected a SavedModel, a GraphDef, a MetaGraph or a TensorFlow Lite model, but {} is none of these",
            path.display()
        ))
    })
}

fn tolerance(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|&value| value >= 0.0).ok_or("expected a number that is not negative")
}
