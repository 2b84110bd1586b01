//! Row splits, and the ragged tensors that they make.

use std::ops::Range;

use crate::ops::collector::{Collector, any_vector, exact_indices, integers};
use crate::ops::prelude::*;

/// Where each row starts, and where the last one ends. They never fall.
#[derive(Clone)]
pub struct RowSplits(Vec<usize>);

impl RowSplits {
    /// No rows.
    pub fn new() -> RowSplits {
        RowSplits(vec![0])
    }

    pub fn read(splits: &Operand) -> Result<RowSplits> {
        splits.expect_rank("splits", 1)?;
        RowSplits::of(&integers(splits)?)
    }

    pub fn of(splits: &[i64]) -> Result<RowSplits> {
        ensure!(!splits.is_empty(), "needs row splits that are not empty");
        to_size("splits", splits[0])?;
        if let Some([before, after]) = splits.windows(2).find(|pair| pair[0] > pair[1]) {
            bail!("needs row splits that never fall, but got {after} after {before}");
        }
        Ok(RowSplits(splits.iter().map(|&split| split as usize).collect()))
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.0.len() - 1
    }

    pub fn end(&self) -> usize {
        self.0[self.count()]
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.0.windows(2).map(|ends| ends[0]..ends[1])
    }

    /// The items in these rows, which must exist.
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.0[rows.start]..self.0[rows.end]
    }

    pub fn longest(&self) -> usize {
        self.rows().map(|row| row.len()).max().unwrap_or(0)
    }

    pub fn push(&mut self, length: usize) {
        self.0.push(self.end().saturating_add(length));
    }

    /// Expects the rows to hold all of `items` and no more.
    pub fn expect_cover(&self, items: usize) -> Result<()> {
        let (start, end) = (self.0[0], self.end());
        ensure!(
            (start, end) == (0, items),
            "needs row splits from 0 to {items}, but they run from {start} to {end}"
        );
        Ok(())
    }

    pub fn to_tensor(&self, dtype: DType) -> Result<Tensor> {
        exact_indices(dtype, &self.0)
    }
}

impl From<RowSplits> for Vec<usize> {
    fn from(splits: RowSplits) -> Vec<usize> {
        splits.0
    }
}

/// The rows of each level lie inside the next, and those of the last inside `values`.
pub struct Ragged {
    pub levels: Vec<RowSplits>,
    pub values: Tensor,
}

impl Ragged {
    pub fn read(splits: &[Operand], values: &Operand) -> Result<Ragged> {
        Ragged::new(
            splits.iter().map(RowSplits::read).collect::<Result<_>>()?,
            values.data()?.clone(),
        )
    }

    pub fn new(levels: Vec<RowSplits>, values: Tensor) -> Result<Ragged> {
        let ragged = Ragged { levels, values };
        for (depth, level) in ragged.levels.iter().enumerate() {
            let (end, items) = (level.end(), ragged.count(depth + 1)?);
            ensure!(end <= items, "needs row splits that end by {items}, but they end at {end}");
        }
        Ok(ragged)
    }

    /// The number of rows in the level `depth`; after the last level, of values.
    pub fn count(&self, depth: usize) -> Result<usize> {
        let count = self.levels.get(depth).map(RowSplits::count);
        let count = count.or(self.values.shape().first().copied());
        count.ok_or_else(|| error!("needs ragged values of rank 1 or more, but got a scalar"))
    }

    /// These runs of rows of the level `depth`, which must exist, with all that they hold.
    pub fn select(&self, depth: usize, mut runs: Vec<Range<usize>>) -> Result<Ragged> {
        let total =
            |runs: &[Range<usize>]| runs.iter().map(Range::len).fold(0, usize::saturating_add);
        let mut levels = Vec::new();
        for level in &self.levels[depth..] {
            tenfold_tensor::limits::check_allocation(total(&runs), 2 * size_of::<usize>())?;
            let mut selected = RowSplits::new();
            for run in &mut runs {
                run.clone().for_each(|row| selected.push(level.span(row..row + 1).len()));
                *run = level.span(run.clone());
            }
            levels.push(selected);
        }
        let inner = &self.values.shape()[1..];
        let (width, shape) = (inner.iter().product::<usize>(), [&[total(&runs)], inner].concat());
        let mut values = Collector::new(self.values.dtype(), &shape)?;
        for run in runs {
            values.push(&self.values, run.start * width..run.end * width)?;
        }
        Ok(Ragged { levels, values: values.finish()? })
    }

    /// The splits of each level, and then the values.
    pub fn into_tensors(self, splits: DType) -> Result<Vec<Tensor>> {
        self.levels.iter().map(|level| level.to_tensor(splits)).chain([Ok(self.values)]).collect()
    }
}

/// The types of `rank` vectors of splits, and then `values`.
pub fn ragged_types(rank: usize, splits: DType, values: Type) -> Result<Vec<Type>> {
    let most = tenfold_tensor::limits::MAX_RANK;
    ensure!(rank <= most, "needs at most {most} ragged axes, but got {rank}");
    Ok((0..rank).map(|_| any_vector(splits)).chain([values]).collect())
}

/// The number of results before the values.
pub fn derived_rank(op: &tenfold_ir::OpView) -> Option<tenfold_ir::Attribute> {
    tenfold_ir::AttributeValue::into_attribute(op.declared.len().checked_sub(1)?)
}

/// The type of the first result if that holds splits, or else TensorFlow's default.
pub fn derived_splits(op: &tenfold_ir::OpView) -> Option<tenfold_ir::Attribute> {
    match op.declared {
        [_, _, ..] => derived::element(op),
        _ => tenfold_ir::AttributeValue::into_attribute(DType::I64),
    }
}

/// A level for each axis of a dense shape but its first.
pub fn uniform_levels(outer: &[usize]) -> Result<Vec<RowSplits>> {
    let level = |axis: usize| {
        let rows = tenfold_tensor::element_count(&outer[..axis])?;
        tenfold_tensor::limits::check_allocation(rows, size_of::<usize>())?;
        Ok(RowSplits((0..=rows).map(|row| row * outer[axis]).collect()))
    };
    (1..outer.len()).map(level).collect()
}
