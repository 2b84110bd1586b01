//! Cuts the results of a call into a value for each row and output.

use std::io::{self, Write};
use std::ops::Range;

use tenfold::internal::inner;
use tenfold::{Outputs, RaggedTensor, SparseTensor};
use tenfold_ir::{Result, Tensor, error};
use tenfold_tf::formats::{SPARSE_KEYS, ragged_key};
use tenfold_tf::host::rows::rows;

use super::write_nested;

#[derive(Clone)]
pub enum Cell {
    Dense(Tensor),
    /// A list whose length varies. It holds the rows of the first splits, or else the values.
    Ragged {
        values: Tensor,
        splits: Vec<Vec<i64>>,
    },
    Sparse {
        indices: Tensor,
        values: Tensor,
        shape: Vec<i64>,
    },
}

pub type Row<'a> = Vec<(&'a str, Cell)>;

/// Each output whole, with sparse and ragged ones put together.
pub fn whole(outputs: &Outputs) -> Result<Row<'_>> {
    let mut cells: Row = Vec::new();
    for (key, tensor) in outputs.iter() {
        let (name, component) = key.rsplit_once('/').unwrap_or_default();
        let is_sparse = SPARSE_KEYS.contains(&component);
        let is_ragged = component == ragged_key(0) || component.starts_with("row_splits_");
        let cell = match (outputs.sparse(name), outputs.ragged(name)) {
            (Some(sparse), _) if is_sparse => Cell::sparse(&sparse),
            (_, Some(ragged)) if is_ragged => Cell::ragged(&ragged),
            _ => {
                cells.push((key, Cell::Dense(inner(tensor).clone())));
                continue;
            }
        };
        if !cells.iter().any(|(own, _)| *own == name) {
            cells.push((name, cell.ok_or_else(|| error!("the output '{name}' is malformed"))?));
        }
    }
    Ok(cells)
}

/// The first `count` rows of outputs that each have `size`.
pub fn split<'a>(whole: &Row<'a>, size: usize, count: usize) -> Result<Vec<Row<'a>>> {
    let mut all = vec![Row::new(); count];
    for (name, cell) in whole {
        let parts = match cell.count() == Some(size) {
            true => cell.rows(count)?,
            false if size == 1 => vec![cell.clone()],
            false => {
                let help = "choose other outputs with --fetch, or write all of it for each row with --batch-size 1";
                return Err(
                    error!("the output '{name}' has no row for each of {size} inputs").help(help)
                );
            }
        };
        all.iter_mut().zip(parts).for_each(|(row, part)| row.push((name, part)));
    }
    Ok(all)
}

fn span(splits: &[i64], rows: Range<usize>) -> Range<usize> {
    splits[rows.start] as usize..splits[rows.end] as usize
}

impl Cell {
    fn sparse(tensor: &SparseTensor) -> Option<Cell> {
        let (indices, values) = (inner(&tensor.indices).clone(), inner(&tensor.values).clone());
        let shape = tensor.dense_shape.as_slice::<i64>().ok()?.to_vec();
        let fits = values.rank() == 1 && indices.shape() == [values.len(), shape.len()];
        fits.then_some(Cell::Sparse { indices, values, shape })
    }

    fn ragged(tensor: &RaggedTensor) -> Option<Cell> {
        let values = inner(&tensor.flat_values).clone();
        let splits = tensor.row_splits.iter().map(|splits| inner(splits).to_i64s().ok());
        let splits: Vec<Vec<i64>> = splits.collect::<Option<_>>()?;
        let mut count = *values.shape().first()?;
        for level in splits.iter().rev() {
            (*level.first()? >= 0 && level.is_sorted() && level[level.len() - 1] as usize <= count)
                .then_some(())?;
            count = level.len() - 1;
        }
        Some(Cell::Ragged { values, splits })
    }

    /// The size of the first axis.
    pub fn count(&self) -> Option<usize> {
        match self {
            Cell::Ragged { splits, .. } if !splits.is_empty() => Some(splits[0].len() - 1),
            Cell::Dense(values) | Cell::Ragged { values, .. } => values.shape().first().copied(),
            Cell::Sparse { shape, .. } => usize::try_from(*shape.first()?).ok(),
        }
    }

    /// The first `count` slices of a whole output, which must exist.
    fn rows(&self, count: usize) -> Result<Vec<Cell>> {
        match self {
            Cell::Dense(all) => (0..count)
                .map(|row| Ok(Cell::Dense(rows(all, row..row + 1)?.reshape(&all.shape()[1..])?)))
                .collect(),
            Cell::Ragged { values, splits } => (0..count)
                .map(|row| {
                    let (mut items, mut own) = (span(&splits[0], row..row + 1), Vec::new());
                    for level in &splits[1..] {
                        let cuts = &level[items.start..=items.end];
                        own.push(cuts.iter().map(|cut| cut - cuts[0]).collect());
                        items = span(level, items);
                    }
                    Ok(Cell::Ragged { values: rows(values, items)?, splits: own })
                })
                .collect(),
            Cell::Sparse { indices, values, shape } => {
                let (indices, mut entries) = (indices.as_slice::<i64>()?, vec![Vec::new(); count]);
                for (entry, index) in indices.chunks_exact(shape.len()).enumerate() {
                    let row = usize::try_from(index[0]).ok().and_then(|row| entries.get_mut(row));
                    row.into_iter().for_each(|row| row.push(entry));
                }
                let row = |entries: Vec<usize>| {
                    let own = entries
                        .iter()
                        .flat_map(|entry| &indices[entry * shape.len()..][1..shape.len()]);
                    Ok(Cell::Sparse {
                        indices: Tensor::from_vec(
                            &[entries.len(), shape.len() - 1],
                            own.copied().collect(),
                        )?,
                        values: values.take(&[entries.len()], |at| entries[at])?,
                        shape: shape[1..].into(),
                    })
                };
                entries.into_iter().map(row).collect()
            }
        }
    }

    /// Each dense part, with what follows the output's name in its own.
    pub fn components(&self) -> Vec<(String, Tensor)> {
        match self {
            Cell::Ragged { values, splits } if !splits.is_empty() => {
                let splits = splits.iter().map(|level| Tensor::vector(level.clone()));
                let parts = [values.clone()].into_iter().chain(splits).enumerate();
                parts.map(|(at, part)| (format!("/{}", ragged_key(at)), part)).collect()
            }
            Cell::Dense(values) | Cell::Ragged { values, .. } => {
                vec![(String::new(), values.clone())]
            }
            Cell::Sparse { indices, values, shape } => {
                let parts = [indices.clone(), values.clone(), Tensor::vector(shape.clone())];
                SPARSE_KEYS.iter().map(|key| format!("/{key}")).zip(parts).collect()
            }
        }
    }

    /// Nested lists, or for a sparse tensor an object of its components.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Cell::Dense(values) => write_nested(values, 0, 0, out),
            Cell::Ragged { values, splits } => {
                write_lists(values, splits, 0..self.count().unwrap_or(0), out)
            }
            Cell::Sparse { .. } => {
                for (index, (key, part)) in self.components().iter().enumerate() {
                    write!(out, "{}\"{}\": ", if index > 0 { ", " } else { "{" }, &key[1..])?;
                    write_nested(part, 0, 0, out)?;
                }
                write!(out, "}}")
            }
        }
    }
}

fn write_lists(
    values: &Tensor,
    splits: &[Vec<i64>],
    items: Range<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, "[")?;
    for item in items.clone() {
        write!(out, "{}", if item > items.start { ", " } else { "" })?;
        match splits {
            [] => write_nested(values, 1, item, out)?,
            [level, inner @ ..] => write_lists(values, inner, span(level, item..item + 1), out)?,
        }
    }
    write!(out, "]")
}
