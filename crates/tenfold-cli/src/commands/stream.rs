//! `tenfold run --data`: runs a model on every row of a data set.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tenfold::internal::public;
use tenfold::{Outputs, Signature, TensorSpec};
use tenfold_ir::{Context, Location, Tensor};

use crate::failure::{Failure, Result, tell};
use crate::inputs::InputFlags;
use crate::inputs::data::{Batch, DataSet, Reading};
use crate::outputs::cells::{self, Cell};
use crate::outputs::{FILE, sink};

#[derive(clap::Args)]
pub struct DataFlags {
    /// Run every row of a data set: TFRecord, JSON Lines, CSV, lines of text, .npy, .npz, or a
    /// folder of images or sounds. Several files are read in turn, and `-` is standard input
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub data: Vec<PathBuf>,

    /// The most rows of the data set in one call
    #[arg(long, value_name = "N", default_value = "32", requires = "data")]
    batch_size: NonZeroUsize,

    /// Take an input from the data set's column or feature of another name
    #[arg(long, value_name = "INPUT=NAME", value_parser = parse_column, requires = "data")]
    column: Vec<(String, String)>,
}

pub fn parse_column(text: &str) -> Result<(String, String), &'static str> {
    let (input, column) = text.split_once('=').ok_or("expected INPUT=NAME")?;
    Ok((input.into(), column.into()))
}

/// A signature, with the inputs that are the same for every row.
pub struct Call<'a> {
    pub signature: &'a Signature,
    pub shared: Vec<(String, tenfold::Tensor)>,
}

impl Call<'_> {
    fn run(&self, inputs: Vec<(String, Tensor)>) -> tenfold::Result<Outputs> {
        let inputs = inputs.into_iter().map(|(name, tensor)| (name, public(tensor)));
        self.signature.run(inputs.chain(self.shared.iter().cloned()))
    }

    /// If the batch fails, the error is that of the first row that fails alone.
    fn run_batch(&self, batch: &Batch) -> Result<Outputs> {
        let error = match self.run(batch.inputs()?) {
            Ok(outputs) => return Ok(outputs),
            Err(error) => error,
        };
        let last = batch.count() - 1;
        for row in 0..=last {
            let alone =
                if last == 0 { Some(error.clone()) } else { self.run(batch.inputs_of(row)?).err() };
            if let Some(error) = alone {
                return Err(Failure::new(format!("{error}\n  in {}", batch.place(row))));
            }
        }
        let rows = format!("the batch from {} to {}", batch.place(0), batch.place(last));
        Err(Failure::new(format!(
            "{error}\n  in {rows}\n  help: each of its rows runs alone: try --batch-size 1"
        )))
    }
}

impl DataFlags {
    pub fn run(&self, call: &Call, flags: &InputFlags, output: Option<&Path>) -> Result<()> {
        // Rows that are printed to a terminal show the progress themselves.
        let is_printed = output.is_none() && std::io::IsTerminal::is_terminal(&std::io::stdout());
        let progress = if is_printed { ProgressBar::hidden() } else { progress_bar() };
        let is_open = |spec: &TensorSpec| call.shared.iter().all(|(name, _)| name != spec.name());
        let reading = Reading {
            signature: call.signature,
            is_open: &is_open,
            columns: &self.column,
            image: &flags.image,
        };
        let mut data = DataSet::of_paths(&self.data, reading, progress.clone())?;
        let mut count = 0;
        sink::write(output, |sink| {
            while let Some(batch) = data.next_batch(self.batch_size.get())? {
                let (outputs, first) = (call.run_batch(&batch)?, Location::file(batch.place(0)));
                let whole = cells::whole(&outputs).at(&first)?;
                let rows = match batch.size() {
                    Some(size) => cells::split(&whole, size, batch.count()).at(&first)?,
                    None => vec![whole],
                };
                for (index, mut row) in rows.into_iter().enumerate() {
                    if let Some(file) = batch.file(index).filter(|_| outputs.get(FILE).is_none()) {
                        let name = Tensor::from_strings(&[], vec![file.into()]).at(&first)?;
                        row.insert(0, (FILE, Cell::Dense(name)));
                    }
                    sink(&row).map_err(|cause| match Failure::from(cause) {
                        Failure::Error(message, _) => {
                            Failure::new(format!("{message}\n  in {}", batch.place(index)))
                        }
                        other => other,
                    })?;
                }
                count += batch.count();
                progress.set_message(format!("{count} rows"));
            }
            Ok(())
        })?;
        progress.finish_and_clear();
        if count == 0 {
            tell("warning", "the data set has no rows");
        }
        Ok(())
    }
}

/// It is drawn only if standard error is a terminal.
pub fn progress_bar() -> ProgressBar {
    let style =
        ProgressStyle::with_template("{wide_bar} {percent:>3}%  {msg}  {elapsed}, {eta} left");
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
