//! Dealing slices out to several tensors, and putting them together again.

use super::numbers::{repeated, take_rows};
use super::operands::first;
use super::prelude::*;
use crate::term::Terms;

family![DynamicPartition, DynamicStitch, ParallelDynamicStitch];

/// Far more than any graph has.
const MOST_PARTITIONS: usize = 1 << 16;
/// The most elements in an operand that holds a shape.
const MOST_SIZES: usize = 32;

/// The shape of the slices of `data`, of which there is one for each element of `indices`.
fn slice_shape(data: &Operand, name: &str, indices: &Operand) -> Result<Shape> {
    let (Some(dims), Some(rank)) = (data.dims(), indices.rank()) else {
        return Ok(Shape::UNRANKED);
    };
    data.expect_rank_at_least("data", rank)?;
    indices.expect_shape(name, &dims[..rank].into())?;
    Ok(dims[rank..].into())
}

fn some_number_of(slice: &Shape) -> Shape {
    slice.dims().map_or(Shape::UNRANKED, |dims| [&[Dim::UNKNOWN], dims].concat()[..].into())
}

host_op! {
    /// Sends each slice of `data` to the result that `partitions` names for it.
    Pure "tf.DynamicPartition" DynamicPartition(data: Tensor, partitions: Index)
        { num_partitions: usize => derived::count } -> [outputs]
}

impl HostRules for DynamicPartition {
    fn verify(&self) -> Result<()> {
        let count = self.num_partitions;
        ensure!((1..=MOST_PARTITIONS).contains(&count), "cannot have {count} partitions");
        slice_shape(&self.data, "partitions", &self.partitions).map(drop)
    }

    fn infer(&self) -> Result<Vec<Type>> {
        let slice = slice_shape(&self.data, "partitions", &self.partitions)?;
        Ok(vec![self.data.with_shape(some_number_of(&slice))?; self.num_partitions])
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let (count, depth) = (self.num_partitions, self.partitions.data()?.rank());
        let mut rows = vec![Vec::new(); count];
        for (row, partition) in self.partitions.i64s()?.into_iter().enumerate() {
            let found = usize::try_from(partition).ok().and_then(|at| rows.get_mut(at));
            found
                .ok_or_else(|| error!("needs partitions in [0, {count}), but got {partition}"))?
                .push(row);
        }
        rows.iter().map(|rows| take_rows(self.data.data()?, depth, rows)).collect()
    }
}

fn common_slice(indices: &[Operand], data: &[Operand]) -> Result<Shape> {
    indices.iter().zip(data).try_fold(Shape::UNRANKED, |common, (indices, data)| {
        let slice = slice_shape(data, "indices", indices)?;
        common
            .merge(&slice)
            .ok_or_else(|| error!("needs slices of one shape, but got {common} and {slice}"))
    })
}

fn stitch(indices: &[Operand], data: &[Operand]) -> Result<Tensor> {
    let (slice, dtype) = (common_slice(indices, data)?, first("data", data)?.dtype()?);
    let slice = slice.to_static().unwrap_or_default();
    let rows = |indices: &Operand| {
        indices.i64s()?.into_iter().map(|row| to_size("indices", row)).collect()
    };
    let rows: Vec<Vec<usize>> = indices.iter().map(rows).collect::<Result<_>>()?;
    let count = rows.iter().flatten().max().map_or(0, |last| last + 1);
    let (shape, length) = ([&[count], &slice[..]].concat(), slice.iter().product::<usize>());
    let parts = data.iter().map(Contents::data).collect::<Result<Vec<_>>>()?;
    if dtype == DType::String {
        let mut merged = repeated(&shape, Vec::new())?;
        for (part, rows) in parts.iter().zip(&rows) {
            place(part.as_strings()?, rows, length, &mut merged);
        }
        return Ok(Tensor::from_strings(&shape, merged)?);
    }
    Ok(Tensor::filled(dtype, &shape, |merged| {
        for (part, rows) in parts.iter().zip(&rows) {
            place(part.bytes(), rows, length * dtype.width(), merged);
        }
    })?)
}

fn place<T: Clone>(part: &[T], rows: &[usize], length: usize, merged: &mut [T]) {
    for (slice, row) in part.chunks_exact(length.max(1)).zip(rows) {
        merged[row * length..][..length].clone_from_slice(slice);
    }
}

/// With constant indices, a stitch picks from its joined data. The gradient of a mean has one of
/// sizes, which on the host would cut a training step in two.
fn as_gather(b: &Builder, indices: &[Operand], data: &[Operand]) -> Option<Values> {
    let is_sizes = |part: &Operand| {
        part.ty.dtype().is_some_and(DType::is_integer)
            && part.shape().element_count().get().is_some_and(|count| count <= MOST_SIZES)
    };
    (common_slice(indices, data).ok()? == Shape::SCALAR && data.iter().all(is_sizes))
        .then_some(())?;
    let rows = indices.iter().map(|part| part.constant.as_ref()?.tensor().ok()?.to_i64s().ok());
    let rows = rows.collect::<Option<Vec<_>>>()?.concat();
    rows.iter().all(|&row| row >= 0).then_some(())?;
    let source = |row| Some(rows.iter().rposition(|&other| other == row)? as i32);
    let sources: Vec<i32> = (0..=*rows.iter().max()?).map(source).collect::<Option<_>>()?;
    let joined = data.iter().map(|part| b.term(part).flatten()).reduce(Term::concat)?;
    Some([joined.gather(b.ints(&sources), "tf.DynamicStitch").finish().ok()?][..].into())
}

macro_rules! stitches {
    ($($name:literal $view:ident;)*) => {$(
        host_op! {
            /// Writes the slices of each of `data` at its `indices`. Of two at one place the later
            /// stays, and a place with none holds zeros.
            Pure $name $view(indices: [Index], data: [T]) -> merged
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Type> {
                let slice = common_slice(&self.indices, &self.data)?;
                first("data", &self.data)?.with_shape(some_number_of(&slice))
            }

            fn simplify(&self, b: &Builder) -> Option<Values> {
                as_gather(b, &self.indices, &self.data)
            }

            fn run(&self, _: &Host) -> Result<Tensor> {
                stitch(&self.indices, &self.data)
            }
        }
    )*};
}

stitches! {
    "tf.DynamicStitch" DynamicStitch;
    "tf.ParallelDynamicStitch" ParallelDynamicStitch;
}

gradients! { |op, g|
    DynamicPartition | DynamicStitch | ParallelDynamicStitch() => op.moved();
}
