//! A data set that is read again and again, each time in another order.
//!
//! Rows are shuffled within *windows*, which are as large as the memory allows. A data set that
//! fits one window, as most do, is read only once.

use std::path::PathBuf;

use fastrand::Rng;
use indicatif::ProgressBar;
use tenfold_ir::{Result, ensure};
use tenfold_tensor::limits::memory_budget;

use super::batch::{Batch, Row};
use super::source::Origin;
use super::{DataSet, Reading};

pub struct Epochs<'a> {
    data: DataSet<'a>,
    files: Vec<PathBuf>,
    most_rows: usize,
    /// All rows, if they fit one window.
    kept: Option<Vec<Row>>,
    /// In each epoch.
    pub rows: u64,
    pub batches: u64,
}

impl<'a> Epochs<'a> {
    /// Reads all rows once, so that a bad one is found before the first step.
    pub fn open(
        mut files: Vec<PathBuf>,
        reading: Reading<'a>,
        most_rows: usize,
        is_shuffled: bool,
        progress: ProgressBar,
    ) -> Result<Epochs<'a>> {
        let is_repeatable = files.iter().all(|file| file.is_file());
        if is_shuffled {
            // Each window is to have files of all kinds, and the same ones in every epoch.
            Rng::with_seed(0).shuffle(&mut files);
        }
        let mut data = DataSet::of_paths(&files, reading, progress)?;
        data.binding.takes_rest = true;
        let mut epochs = Epochs { data, files, most_rows, kept: None, rows: 0, batches: 0 };
        while let Some(window) = epochs.next_window()? {
            ensure!(
                epochs.rows == 0 || is_repeatable,
                "the data is too large for the memory budget, and cannot be read twice"
            );
            epochs.batches += epochs.group(&window, None).len() as u64;
            let is_whole = epochs.rows == 0 && epochs.data.source.is_none();
            epochs.rows += window.len() as u64;
            epochs.kept = is_whole.then_some(window);
        }
        ensure!(epochs.rows > 0, "the data set has no rows");
        epochs.data.progress = ProgressBar::hidden();
        Ok(epochs)
    }

    /// Visits the batches after the first `skipped`, in the order that `rng` chooses.
    pub fn run<E: From<tenfold_ir::Error>>(
        &mut self,
        mut rng: Option<Rng>,
        skipped: u64,
        mut visit: impl FnMut(&Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut seen = 0;
        let mut visit_window = |this: &Self, window: &[Row]| {
            for places in this.group(window, rng.as_mut()) {
                seen += 1;
                if seen > skipped {
                    let rows = places.into_iter().map(|place| window[place].clone()).collect();
                    visit(&Batch { binding: &this.data.binding, rows })?;
                }
            }
            Ok(())
        };
        if let Some(all) = &self.kept {
            return visit_window(self, all);
        }
        self.data.files = Vec::from_iter(self.files.iter().cloned().map(Origin::Path)).into_iter();
        while let Some(window) = self.next_window()? {
            visit_window(self, &window)?;
        }
        Ok(())
    }

    fn next_window(&mut self) -> Result<Option<Vec<Row>>> {
        let (mut window, mut bytes) = (Vec::new(), 0);
        while bytes < memory_budget() / 4
            && let Some(row) = self.data.next_row()?
        {
            bytes += row.bytes();
            window.push(row);
        }
        Ok((!window.is_empty()).then_some(window))
    }

    /// The places of each batch's rows. Rows of one shape go together, so their order does not
    /// change the number of batches.
    fn group(&self, window: &[Row], mut rng: Option<&mut Rng>) -> Vec<Vec<usize>> {
        let size = self.data.binding.batch_size.unwrap_or(self.most_rows);
        let mut order = Vec::from_iter(0..window.len());
        rng.iter_mut().for_each(|rng| rng.shuffle(&mut order));
        let (mut batches, mut unfilled) = (Vec::<Vec<usize>>::new(), Vec::<usize>::new());
        for place in order {
            let row = &window[place];
            let found = unfilled.iter().position(|&at| window[batches[at][0]].joins(row));
            let open = found.unwrap_or_else(|| {
                unfilled.push(batches.len());
                batches.push(Vec::new());
                unfilled.len() - 1
            });
            let batch = &mut batches[unfilled[open]];
            batch.push(place);
            if batch.len() == size || !row.joins(row) {
                unfilled.swap_remove(open);
            }
        }
        batches
    }
}
