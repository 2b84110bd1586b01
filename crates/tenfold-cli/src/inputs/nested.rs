//! Lists of lists, as the components of a sparse or ragged input.

use serde_json::Value;
use tenfold::internal::{Layout, type_of};
use tenfold::{Signature, TensorSpec};
use tenfold_ir::{DType, Result, Shape, Tensor, bail, ensure, error};
use tenfold_tf::host::rows::join_rows;

use super::cell::Cells;
use super::{Target, json};

/// A sparse or ragged input.
pub(super) struct Composite<'a> {
    pub name: &'a str,
    pub specs: Vec<&'a TensorSpec>,
    is_sparse: bool,
}

/// One row of a [`Composite`].
#[derive(Clone)]
pub(super) struct Nest {
    /// The length of each list at each depth. The first depth has one list: the row.
    lengths: Vec<Vec<usize>>,
    /// The innermost items, as a vector.
    values: Tensor,
    /// The positions among the innermost items of those that are `null`, and have no value.
    gaps: Vec<usize>,
}

impl Nest {
    pub fn values(&self) -> &Tensor {
        &self.values
    }
}

impl<'a> Composite<'a> {
    pub fn new(name: &'a str, layout: &Layout, inputs: &'a [TensorSpec]) -> Composite<'a> {
        let specs = layout.positions.iter().map(|&at| &inputs[at]).collect();
        Composite { name, specs, is_sparse: layout.is_sparse }
    }

    /// What the values are to become.
    pub fn target(&self) -> Result<Target<'a>> {
        static ANY: Shape = Shape::UNRANKED;
        let values = Target::of(self.specs[usize::from(self.is_sparse)])?;
        Ok(Target { name: self.name, shape: &ANY, ..values })
    }

    /// How deep the lists of a row go. Unless the signature tells, they are one list.
    fn depth(&self) -> usize {
        let first = type_of(self.specs[0]).shape();
        match self.is_sparse {
            true => first.dim(1).get().map_or(1, |rank| rank.saturating_sub(1)),
            false => (self.specs.len() - 1) + first.rank().map_or(0, |rank| rank.saturating_sub(1)),
        }
    }

    /// A row of these values in one list.
    pub fn list(&self, values: Tensor) -> Result<Nest> {
        let (name, depth) = (self.name, self.depth());
        ensure!(depth == 1 || values.is_empty(), "the input '{name}' needs lists {depth} deep");
        let mut lengths = vec![Vec::new(); depth];
        lengths.iter_mut().take(1).for_each(|outer| outer.push(values.len()));
        Ok(Nest { lengths, values: values.reshape(&[values.len()])?, gaps: Vec::new() })
    }

    /// A row in JSON. One value is a list of one, and `null` an empty one.
    pub fn row(&self, row: &Value) -> Result<Nest> {
        let (target, depth) = (self.target()?, self.depth());
        let (mut items, mut lengths) = (vec![row], Vec::new());
        for _ in 0..depth {
            let mut lists: Vec<&[Value]> = Vec::new();
            for item in items {
                lists.push(match item {
                    Value::Array(list) => list,
                    Value::Null => &[],
                    one if depth == 1 => std::slice::from_ref(one),
                    _ => bail!("the input '{}' needs lists {depth} deep in each row", self.name),
                });
            }
            lengths.push(lists.iter().map(|list| list.len()).collect());
            items = lists.into_iter().flatten().collect();
        }
        let (mut cells, mut gaps) = (Cells::new(&target), Vec::new());
        for (at, item) in items.iter().enumerate() {
            match item {
                Value::Null if self.is_sparse => gaps.push(at),
                _ => json::push(item, &mut cells, target.dtype, &|| format!("item {at}"))?,
            }
        }
        Ok(Nest { lengths, values: cells.finish(&[items.len() - gaps.len()])?, gaps })
    }

    /// The components, under their names, from a list of rows.
    pub fn read(&self, value: &Value) -> Result<Vec<(String, Tensor)>> {
        let Some(rows) = value.as_array() else {
            bail!("the input '{}' needs a list of rows, or its components by name", self.name)
        };
        let row =
            |(at, row)| self.row(row).map_err(|cause| cause.about(format_args!("at [{at}],")));
        let rows: Vec<Nest> = rows.iter().enumerate().map(row).collect::<Result<_>>()?;
        self.join(&rows.iter().collect::<Vec<_>>())
    }

    /// The components of a batch of rows, under their names.
    pub fn join(&self, rows: &[&Nest]) -> Result<Vec<(String, Tensor)>> {
        let parts: Vec<&Tensor> = rows.iter().map(|row| &row.values).collect();
        let count = parts.iter().map(|part| part.len()).sum();
        let values = join_rows(self.target()?.dtype, &[count], &parts)?;
        let level =
            |depth: usize| rows.iter().flat_map(|row| &row.lengths[depth]).copied().collect();
        let levels: Vec<Vec<usize>> = (0..self.depth()).map(level).collect();
        let tensors = match self.is_sparse {
            true => sparse(rows, &levels, values)?,
            false => self.ragged(&levels, values)?,
        };
        Ok(self.specs.iter().map(|spec| spec.name().into()).zip(tensors).collect())
    }

    fn ragged(&self, levels: &[Vec<usize>], values: Tensor) -> Result<Vec<Tensor>> {
        let (ragged, uniform) = levels.split_at(self.specs.len() - 1);
        let mut shape = vec![ragged[ragged.len() - 1].iter().sum()];
        for lengths in uniform {
            let stated = type_of(self.specs[0]).shape().dim(shape.len()).get();
            let size = stated.or(lengths.first().copied()).unwrap_or(0);
            if let Some(found) = lengths.iter().find(|&&length| length != size) {
                return Err(error!(
                    "the input '{}' needs inner lists of {size}, but found {found}",
                    self.name
                ));
            }
            shape.push(size);
        }
        let mut tensors = vec![values.reshape(&shape)?];
        for (lengths, spec) in ragged.iter().zip(&self.specs[1..]) {
            let mut splits = vec![0_i64];
            lengths
                .iter()
                .for_each(|&length| splits.push(splits[splits.len() - 1] + length as i64));
            tensors.push(Tensor::vector(splits).cast(type_of(spec).dtype().unwrap_or(DType::I64))?);
        }
        Ok(tensors)
    }
}

/// The entry as it is, unless it is an object with the components of a sparse or ragged input.
pub(super) fn components(
    name: Option<String>,
    value: Value,
    signature: &Signature,
) -> Vec<(Option<String>, Value)> {
    match (name, value) {
        (Some(name), Value::Object(parts)) if Layout::find(signature.inputs(), &name).is_some() => {
            parts.into_iter().map(|(key, part)| (Some(format!("{name}/{key}")), part)).collect()
        }
        entry => vec![entry],
    }
}

fn sparse(rows: &[&Nest], levels: &[Vec<usize>], values: Tensor) -> Result<Vec<Tensor>> {
    let mut indices = Vec::new();
    for (number, row) in rows.iter().enumerate() {
        let mut places = vec![vec![number as i64]];
        for lengths in &row.lengths {
            let longer = places.iter().zip(lengths).flat_map(|(place, &length)| {
                (0..length as i64).map(move |at| [&place[..], &[at]].concat())
            });
            places = longer.collect();
        }
        let places = places.into_iter().enumerate();
        let filled = places.filter(|(at, _)| row.gaps.binary_search(at).is_err());
        indices.extend(filled.flat_map(|(_, place)| place));
    }
    let longest = levels.iter().map(|lengths| lengths.iter().copied().max().unwrap_or(0));
    let shape: Vec<i64> = [rows.len()].into_iter().chain(longest).map(|size| size as i64).collect();
    Ok(vec![
        Tensor::from_vec(&[values.len(), shape.len()], indices)?,
        values,
        Tensor::vector(shape),
    ])
}
