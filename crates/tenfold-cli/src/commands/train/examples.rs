//! The batches of one data set, as a trainer takes them.

use std::path::PathBuf;

use fastrand::Rng;
use tenfold::internal::public;
use tenfold::internal::training::SAMPLE_WEIGHT;
use tenfold::{Metrics, Signature, TensorSpec};
use tenfold_ir::Tensor;

use super::Train;
use super::classes::Classes;
use crate::commands::stream::progress_bar;
use crate::failure::{Failure, Result};
use crate::inputs::data::{Batch, Epochs, Reading};

pub type Named = Vec<(String, tenfold::Tensor)>;

pub struct Examples<'a> {
    pub epochs: Epochs<'a>,
    roots: &'a [PathBuf],
    classes: Option<&'a Classes>,
    takes_weights: bool,
}

/// The mean of batches' metrics, by their numbers of rows.
#[derive(Default)]
pub struct Tally {
    rows: usize,
    loss: f64,
    accuracy: Option<f64>,
}

impl Tally {
    pub fn add(&mut self, metrics: Metrics, rows: usize) {
        self.rows += rows;
        self.loss += metrics.loss * rows as f64;
        self.accuracy = metrics.accuracy.map(|it| it * rows as f64 + self.accuracy.unwrap_or(0.0));
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.loss / self.rows as f64 {
            loss if (1e-3..1e6).contains(&loss.abs()) => write!(f, "loss {loss:.4}"),
            loss => write!(f, "loss {loss:.3e}"),
        }?;
        let percent = self.accuracy.map(|sum| 100.0 * sum / self.rows as f64);
        percent.map_or(Ok(()), |percent| write!(f, ", accuracy {percent:.2}%"))
    }
}

impl<'a> Examples<'a> {
    pub fn open(
        flags: &'a Train,
        roots: &'a [PathBuf],
        files: Vec<PathBuf>,
        signature: &'a Signature,
        is_open: &'a dyn Fn(&TensorSpec) -> bool,
        classes: Option<&'a Classes>,
    ) -> Result<Examples<'a>> {
        let reading = Reading { signature, is_open, columns: &flags.column, image: &flags.image };
        let (size, progress) = (flags.batch_size.get(), progress_bar().with_message("reading"));
        let epochs = Epochs::open(files, reading, size, !flags.no_shuffle, progress.clone())?;
        progress.finish_and_clear();
        Ok(Examples {
            epochs,
            roots,
            classes,
            takes_weights: signature.input(SAMPLE_WEIGHT).is_ok(),
        })
    }

    /// As [`Epochs::run`]. `visit` gets the inputs, and the number of rows.
    pub fn run(
        &mut self,
        rng: Option<Rng>,
        skipped: u64,
        mut visit: impl FnMut(Named, usize) -> Result<()>,
    ) -> Result<()> {
        self.epochs.run(rng, skipped, |batch| {
            let mut inputs = batch.inputs()?;
            if let Some(classes) = self.classes {
                inputs.push((classes.label.name().into(), classes.labels(self.roots, batch)?));
            }
            if self.takes_weights {
                discount_filling(&mut inputs, batch);
            }
            let inputs = inputs.into_iter().map(|(name, tensor)| (name, public(tensor)));
            visit(inputs.collect(), batch.count()).map_err(|failure| match failure {
                Failure::Error(message, kind @ Some(tenfold::ErrorKind::Run)) => {
                    Failure::Error(format!("{message}\n  {}", rows_of(batch)), kind)
                }
                other => other,
            })
        })
    }
}

/// Gives no weight to the copies that fill a batch of a fixed size.
fn discount_filling(inputs: &mut Vec<(String, Tensor)>, batch: &Batch) {
    let (count, Some(size)) = (batch.count(), batch.size()) else { return };
    if count < size {
        let given = inputs.iter().position(|(name, _)| name == SAMPLE_WEIGHT);
        let given = given.map(|at| inputs.remove(at).1);
        let own = |row| given.as_ref().map_or(1.0, |weights| weights.at(row).to_f64() as f32);
        let weight = |row| if row < count { own(row) * size as f32 / count as f32 } else { 0.0 };
        inputs.push((SAMPLE_WEIGHT.into(), Tensor::vector((0..size).map(weight).collect())));
    }
}

fn rows_of(batch: &Batch) -> String {
    const SHOWN: usize = 3;
    let places = Vec::from_iter((0..batch.count().min(SHOWN)).map(|row| batch.place(row)));
    match batch.count().saturating_sub(SHOWN) {
        0 => format!("the batch has {}", places.join("; ")),
        more => format!("the batch has {}; and {more} more", places.join("; ")),
    }
}
