//! Ragged tensors as variants, which is how loops and maps carry them.

use super::splits::{
    Ragged, RowSplits, derived_rank, derived_splits, ragged_types, uniform_levels,
};
use crate::ops::collector::{joined, sized, with_room};
use crate::ops::prelude::*;
use crate::ops::variant::{self, Kind};

fn encode(ragged: Ragged) -> Result<Vec<u8>> {
    Ok(variant::encode(Kind::Ragged, &ragged.into_tensors(DType::I64)?))
}

fn decode(variant: &[u8]) -> Result<Ragged> {
    let mut tensors = variant::decode(Kind::Ragged, variant)?;
    let values = tensors.pop().ok_or_else(|| error!("needs a ragged tensor with values"))?;
    let levels = tensors.iter().map(|splits| RowSplits::of(splits.as_slice()?));
    Ragged::new(levels.collect::<Result<_>>()?, values)
}

host_op! {
    /// A variant that holds the ragged tensor, or with `batched_input` one for each of its rows.
    Pure "tf.RaggedTensorToVariant" RaggedTensorToVariant(rt_nested_splits: [U & Index], rt_dense_values: Tensor)
        { batched_input: bool } -> encoded_ragged
}

impl HostRules for RaggedTensorToVariant {
    fn infer(&self) -> Result<Type> {
        let rows = match self.rt_nested_splits.first() {
            _ if !self.batched_input => return Ok(variant::scalar_type()),
            Some(splits) => splits.dim(0).map(|splits| splits.saturating_sub(1)),
            None => self.rt_dense_values.dim(0),
        };
        Ok(sized([rows], variant::element()))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let input = Ragged::read(&self.rt_nested_splits, &self.rt_dense_values)?;
        if !self.batched_input {
            return Ok(Tensor::from_strings(&[], vec![encode(input)?])?);
        }
        let rows = input.count(0)?;
        let mut variants = with_room(rows)?;
        for row in 0..rows {
            let mut part = input.select(0, std::iter::once(row..row + 1).collect())?;
            match part.levels.is_empty() {
                true => part.values = part.values.reshape(&part.values.shape()[1..])?,
                false => drop(part.levels.remove(0)),
            }
            variants.push(encode(part)?);
        }
        Ok(Tensor::from_strings(&[rows], variants)?)
    }
}

host_op! {
    /// The ragged tensors in `encoded_ragged`, stacked along its axes.
    Pure "tf.RaggedTensorFromVariant" RaggedTensorFromVariant(encoded_ragged: Variant) {
        input_ragged_rank: i64,
        output_ragged_rank: usize => derived_rank,
        values_type "Tvalues": Type => |op| derived::element_of(op, op.declared.len().checked_sub(1)?),
        splits_type "Tsplits": DType => derived_splits,
    } -> [output_nested_splits], output_dense_values
}

impl HostRules for RaggedTensorFromVariant {
    fn infer(&self) -> Result<Vec<Type>> {
        let values = Type::unranked(self.values_type.clone());
        ragged_types(self.output_ragged_rank, self.splits_type, values)
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let (batch, dtype) =
            (self.encoded_ragged.data()?.shape(), variant::storage(&self.values_type));
        let (given, rank) = (self.input_ragged_rank, self.output_ragged_rank);
        // A vector of dense tensors can also be stacked as they are.
        let is_dense = (rank, batch.len()) == (0, 1) && given <= 0;
        let depth =
            rank.checked_sub(batch.len()).filter(|&depth| given == -1 || given == depth as i64);
        let depth = depth.or(is_dense.then_some(0)).ok_or_else(|| {
            error!("cannot give {rank} ragged axes from {given} in variants of shape {batch:?}")
        })?;
        let parts = self.encoded_ragged.strings()?.iter().map(|variant| decode(variant));
        let mut parts: Vec<Ragged> = parts.collect::<Result<_>>()?;
        for part in &mut parts {
            let found = (part.levels.len(), part.values.dtype());
            ensure!(
                found == (depth, dtype),
                "needs {dtype} values under {depth} ragged axes, but got {} under {}",
                found.1,
                found.0
            );
            if is_dense {
                part.values = part.values.reshape(&[&[1], part.values.shape()].concat())?;
            }
        }
        if batch.is_empty() {
            return parts.remove(0).into_tensors(self.splits_type);
        }
        let mut levels = uniform_levels(batch)?;
        levels.extend(stacked_levels(&parts, depth)?.into_iter().filter(|_| !is_dense));
        Ragged { levels, values: stacked_values(&parts, dtype)? }.into_tensors(self.splits_type)
    }
}

/// A level with a row for each part, and then the parts' own levels end to end.
fn stacked_levels(parts: &[Ragged], depth: usize) -> Result<Vec<RowSplits>> {
    let mut levels = vec![RowSplits::new(); depth + 1];
    for part in parts {
        levels[0].push(part.count(0)?);
        for (level, own) in levels[1..].iter_mut().zip(&part.levels) {
            own.rows().for_each(|row| level.push(row.len()));
        }
    }
    Ok(levels)
}

fn stacked_values(parts: &[Ragged], dtype: DType) -> Result<Tensor> {
    let mut shape = parts.first().map_or(vec![0], |part| part.values.shape().to_vec());
    shape[0] = 0;
    for own in parts.iter().map(|part| part.values.shape()) {
        let inner = &shape[1..];
        ensure!(
            own[1..] == *inner,
            "cannot stack values of the shapes {inner:?} and {:?}",
            &own[1..]
        );
        shape[0] = shape[0].saturating_add(own[0]);
    }
    joined(dtype, &shape, parts.iter().map(|part| &part.values))
}
