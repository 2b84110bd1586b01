//! Ops that move the entries of sparse tensors.

use tenfold_tensor::limits::check_allocation;

use super::coo::{self, Coo, Sparse, to_sizes};
use crate::ops::collector::{integer, integers, joined, sized, with_room};
use crate::ops::prelude::*;

host_op! {
    /// The entries in row-major order.
    Pure "tf.SparseReorder" SparseReorder(input_indices: Index, input_values: Tensor, input_shape: Index)
        -> output_indices, output_values
}

impl SparseReorder {
    fn input(&self) -> Sparse<'_> {
        Sparse(&self.input_indices, &self.input_values, &self.input_shape)
    }
}

impl HostRules for SparseReorder {
    fn verify(&self) -> Result<()> {
        self.input().verify()
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let input = self.input();
        let [indices, values, _] = coo::types(input.count(), input.rank(), input.element());
        Ok([indices, values])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        let input = self.input().read()?;
        input.sizes()?;
        if input.entries().is_sorted() {
            return Ok([self.input_indices.data()?.cast(DType::I64)?, input.values.clone()]);
        }
        let [indices, values, _] = input.sorted()?;
        Ok([indices, values])
    }
}

host_op! {
    /// The indices of the same elements in `new_shape`, one size of which may be -1.
    Pure "tf.SparseReshape" SparseReshape(input_indices: Index, input_shape: Index, new_shape: Index)
        -> output_indices, output_shape
}

impl HostRules for SparseReshape {
    fn verify(&self) -> Result<()> {
        self.input_indices.expect_rank("input_indices", 2)?;
        self.input_shape.expect_shape("input_shape", &[self.input_indices.dim(1)][..].into())?;
        self.new_shape.expect_rank("new_shape", 1)
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let (count, rank) = (self.input_indices.dim(0), self.new_shape.dim(0));
        Ok([sized([count, rank], DType::I64), sized([rank], DType::I64)])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        let (old, given) = (integers(&self.input_shape)?, self.input_indices.data()?);
        let (new, count) = (resolve_shape(&old, &integers(&self.new_shape)?)?, given.shape()[0]);
        if *old == new {
            return Ok([given.cast(DType::I64)?, Tensor::vector(new)]);
        }
        ensure!(count == 0 || !new.contains(&0), "has {count} entries in the empty shape {old:?}");
        let (indices, strides) = (integers(&self.input_indices)?, strides(&new));
        let mut moved = with_room(count.saturating_mul(new.len()))?;
        for entry in 0..if new.is_empty() { 0 } else { count } {
            let index = indices[entry * old.len()..].iter().zip(old.iter());
            let mut rest =
                index.fold(0_i64, |sum, (&at, &size)| sum.wrapping_mul(size).wrapping_add(at));
            for &stride in &strides {
                moved.push(rest / stride);
                rest %= stride;
            }
        }
        Ok([Tensor::from_vec(&[count, new.len()], moved)?, Tensor::vector(new)])
    }
}

fn strides(shape: &[i64]) -> Vec<i64> {
    let mut strides = vec![1_i64; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

fn resolve_shape(old: &[i64], wanted: &[i64]) -> Result<Vec<i64>> {
    let product = |name, sizes: &[i64]| {
        to_sizes(name, sizes)?;
        let product = sizes.iter().try_fold(1_i64, |product, &size| product.checked_mul(size));
        product.ok_or_else(|| error!("needs fewer elements in '{name}', which is {sizes:?}"))
    };
    let (total, mut new) = (product("input_shape", old)?, wanted.to_vec());
    if let Some(axis) = wanted.iter().position(|&size| size == -1) {
        new[axis] = 1;
        let others = product("new_shape", &new)?;
        ensure!(others > 0, "cannot infer the size -1 in {wanted:?}, which has no elements");
        new[axis] = total / others;
    }
    ensure!(product("new_shape", &new)? == total, "cannot reshape {old:?} to {wanted:?}");
    Ok(new)
}

host_op! {
    /// The sparse tensors joined along `concat_dim`, in row-major order.
    Pure "tf.SparseConcat" SparseConcat(indices: [Index], values: [T], shapes: [Index])
        { concat_dim: i64 } -> output_indices, output_values, output_shape
}

impl SparseConcat {
    fn inputs(&self) -> Result<Vec<Sparse<'_>>> {
        crate::ops::operands::first("values", &self.values)?;
        Sparse::each(&self.indices, &self.values, &self.shapes)
    }
}

impl HostRules for SparseConcat {
    fn verify(&self) -> Result<()> {
        self.inputs()?.into_iter().try_for_each(Sparse::verify)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        let inputs = self.inputs()?;
        let count = inputs.iter().fold(Dim::from(0), |count, input| count + input.count());
        Ok(coo::types(count, inputs[0].rank(), inputs[0].element()))
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let inputs: Vec<Coo> =
            self.inputs()?.into_iter().map(Sparse::read).collect::<Result<_>>()?;
        let (first, axis) = (&inputs[0].shape, resolve_axis(self.concat_dim, inputs[0].rank())?);
        let count = inputs.iter().map(Coo::count).sum();
        let (mut indices, mut shape) = (with_room(count * first.len())?, first.to_vec());
        shape[axis] = 0;
        for input in &inputs {
            input.sizes()?;
            let fits = input.rank() == first.len()
                && (0..first.len()).all(|at| at == axis || input.shape[at] == first[at]);
            ensure!(fits, "cannot join the shapes {first:?} and {:?} on axis {axis}", input.shape);
            for index in input.entries() {
                let shift = |at: usize| if at == axis { shape[axis] } else { 0 };
                indices.extend(index.iter().enumerate().map(|(at, n)| n.wrapping_add(shift(at))));
            }
            shape[axis] = (shape[axis].checked_add(input.shape[axis]))
                .ok_or_else(|| error!("gives too large a size on axis {axis}"))?;
        }
        let values = inputs.iter().map(|input| input.values);
        let values = joined(inputs[0].values.dtype(), &[count], values)?;
        Coo { indices: indices.into(), values: &values, shape: shape.into() }.sorted()
    }
}

host_op! {
    /// The entries in the box of `size` at `start`, which is cut to fit the shape.
    Pure "tf.SparseSlice" SparseSlice(indices: Index, values: Tensor, shape: Index, start: Index, size: Index)
        -> output_indices, output_values, output_shape
}

impl SparseSlice {
    fn input(&self) -> Sparse<'_> {
        Sparse(&self.indices, &self.values, &self.shape)
    }
}

impl HostRules for SparseSlice {
    fn verify(&self) -> Result<()> {
        self.input().verify()?;
        self.start.expect_shape("start", self.shape.shape())?;
        self.size.expect_shape("size", self.shape.shape())
    }

    fn infer(&self) -> Result<[Type; 3]> {
        Ok(self.input().similar())
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let (input, start, size) =
            (self.input().read()?, integers(&self.start)?, integers(&self.size)?);
        input.sizes()?;
        let range = |axis: usize| start[axis]..start[axis].saturating_add(size[axis]);
        let cut = |axis: usize| match input.shape[axis].saturating_sub(start[axis]) {
            ..0 => 0,
            rest => rest.min(size[axis]),
        };
        let shape: Vec<i64> = (0..input.rank()).map(cut).collect();
        to_sizes("size", &shape)?;
        let is_inside = |&entry: &usize| {
            input.index(entry).iter().enumerate().all(|(axis, at)| range(axis).contains(at))
        };
        input.part(&(0..input.count()).filter(is_inside).collect::<Vec<_>>(), &start, shape)
    }
}

host_op! {
    /// `num_split` slices along `split_dim`, of which the first ones are one larger if need be.
    Pure "tf.SparseSplit" SparseSplit(split_dim: Index, indices: Index, values: Tensor, shape: Index) {
        num_split: usize => |op| tenfold_ir::AttributeValue::into_attribute(op.declared.len() / 3),
    } -> [output_indices], [output_values], [output_shape]
}

impl SparseSplit {
    fn input(&self) -> Sparse<'_> {
        Sparse(&self.indices, &self.values, &self.shape)
    }
}

impl HostRules for SparseSplit {
    fn verify(&self) -> Result<()> {
        const MOST: usize = 1 << 16;
        let count = self.num_split;
        ensure!((1..=MOST).contains(&count), "needs from 1 to {MOST} slices, but got {count}");
        self.split_dim.expect_rank("split_dim", 0)?;
        self.input().verify()
    }

    fn infer(&self) -> Result<[Vec<Type>; 3]> {
        Ok(self.input().similar().map(|ty| vec![ty; self.num_split]))
    }

    fn run(&self, _: &Host) -> Result<[Vec<Tensor>; 3]> {
        let (input, count) = (self.input().read()?, self.num_split);
        let axis = resolve_axis(integer("split_dim", &self.split_dim)?, input.rank())?;
        let size = input.sizes()?[axis];
        ensure!(count <= size, "cannot cut a size of {size} into {count} slices");
        check_allocation(count, size_of::<i64>() * input.rank())?;
        let start = |slice: usize| (slice * (size / count) + slice.min(size % count)) as i64;
        let ends: Vec<i64> = (1..=count).map(start).collect();
        let mut slices = vec![Vec::new(); count];
        for (entry, index) in input.entries().enumerate() {
            coo::position(&index[axis..=axis], &[size])?;
            slices[ends.partition_point(|&end| end <= index[axis])].push(entry);
        }
        let mut results: [Vec<Tensor>; 3] = Default::default();
        for (slice, entries) in slices.iter().enumerate() {
            let (mut origin, mut shape) = (vec![0; input.rank()], input.shape.to_vec());
            (origin[axis], shape[axis]) = (start(slice), ends[slice] - start(slice));
            let parts = input.part(entries, &origin, shape)?;
            results.iter_mut().zip(parts).for_each(|(list, part)| list.push(part));
        }
        Ok(results)
    }
}
