//! Reads a data set row by row, and joins rows into batches for a signature.

mod batch;
mod binding;
mod epochs;
mod record;
mod source;
mod table;

use std::path::PathBuf;

use indicatif::ProgressBar;
use tenfold::{Signature, TensorSpec};
use tenfold_ir::{Context, Error, Result, Tensor, ensure};

pub use batch::Batch;
use batch::Row;
use binding::Binding;
pub use epochs::Epochs;
use source::Source;
pub(super) use source::holds_records;
pub use source::{Origin, files_of, is_media};
pub(super) use table::Layout;

use super::image::ImageFlags;

/// How a data set meets a signature.
pub struct Reading<'a> {
    pub signature: &'a Signature,
    /// Whether the data set may give this input.
    pub is_open: &'a dyn Fn(&TensorSpec) -> bool,
    /// Inputs, each with the name that the data set has for it.
    pub columns: &'a [(String, String)],
    pub image: &'a ImageFlags,
}

pub struct DataSet<'a> {
    binding: Binding<'a>,
    files: std::vec::IntoIter<Origin>,
    source: Option<Source>,
    /// A row that did not fit the last batch.
    waiting: Option<Row>,
    progress: ProgressBar,
}

impl<'a> DataSet<'a> {
    /// `progress` counts the bytes that are read.
    pub fn open(origins: Vec<Origin>, reading: Reading<'a>, progress: ProgressBar) -> Result<Self> {
        let files = source::expand(origins)?;
        if let Some(total) = files.iter().map(Origin::size).sum() {
            progress.set_length(total);
        }
        let binding = Binding::new(reading)?;
        Ok(DataSet { binding, files: files.into_iter(), source: None, waiting: None, progress })
    }

    pub fn of_paths(
        paths: &[PathBuf],
        reading: Reading<'a>,
        progress: ProgressBar,
    ) -> Result<Self> {
        DataSet::open(paths.iter().cloned().map(Origin::Path).collect(), reading, progress)
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            if let Some(source) = &mut self.source
                && let Some((place, record)) = source.next()?
            {
                let items = self.binding.items(&record).map_err(|cause| place.blame(cause))?;
                return Ok(Some(Row { place, items }));
            }
            self.source = None;
            let Some(origin) = self.files.next() else { return Ok(None) };
            let location = origin.location();
            self.source = Some(Source::open(origin, &self.binding, &self.progress).at(&location)?);
        }
    }

    /// Up to `most` rows that can run together, or `None` after the last.
    pub fn next_batch(&mut self, most: usize) -> Result<Option<Batch<'_, 'a>>> {
        let mut rows: Vec<Row> = self.waiting.take().into_iter().collect();
        while rows.len() < self.binding.batch_size.unwrap_or(most).min(most)
            && let Some(row) = self.next_row()?
        {
            if rows.first().is_some_and(|first| !first.joins(&row)) {
                self.waiting = Some(row);
                break;
            }
            rows.push(row);
        }
        Ok((!rows.is_empty()).then_some(Batch { binding: &self.binding, rows }))
    }

    /// All rows as one batch.
    pub fn whole(mut self) -> Result<Vec<(String, Tensor)>> {
        self.binding.batch_size = None;
        let inputs = self.next_batch(usize::MAX)?.map(|batch| batch.inputs()).transpose()?;
        if let Some(row) = self.waiting {
            let error =
                Error::new("the shapes differ from those before, so the rows make no batch");
            return Err(row.place.blame(error.help("run them one by one with --data")));
        }
        ensure!(inputs.is_some(), "expected rows of values, but found none");
        Ok(inputs.unwrap_or_default())
    }
}
