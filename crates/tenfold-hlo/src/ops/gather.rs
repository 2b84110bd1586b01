//! Gathering and scattering: each moves windows of an operand that start at given indices.

mod gradients;

pub(crate) use gradients::GRADIENTS;
use tenfold_ir::{Builder, Dim, Dims, Operand, Result, Shape, Tensor, Type, Types, Values};
use tenfold_ir::{ensure, family};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::row_major_strides;

use crate::attributes::{GatherDimensions, ScatterDimensions};
use crate::interpreter::movement::{self, Positions};
use crate::interpreter::{Data, Known, Run, body, single};
use crate::rules::{Rules, Style, just, one, op};
use crate::{Build, typing};

family![Gather, Scatter];

op! {
    /// The slices of `slice_sizes` at `start_indices`, which are clamped so that they fit.
    Pure "stablehlo.gather" Gather(operand: Tensor, start_indices: Int) {
        dimension_numbers: GatherDimensions,
        slice_sizes: Vec<usize>,
        indices_are_sorted: bool = false,
    } -> result
}

/// The type of a gather whose slices have `sizes`.
pub(super) fn gathered_type(
    operand: &Operand,
    indices: &Operand,
    dimensions: &GatherDimensions,
    sizes: &[Dim],
) -> Result<Type> {
    let (windows, dims) = (Windows::of_gather(dimensions), typing::dims(operand)?);
    windows.verify(dims, typing::dims(indices)?)?;
    typing::expect_length("slice_sizes", sizes, dims.len())?;
    let kept = windows.kept_axes(dims.len());
    for (axis, (size, dim)) in sizes.iter().zip(dims).enumerate() {
        let fits = !dim.is_known() || size.get() <= dim.get();
        ensure!(fits, "cannot fit a slice of {sizes:?} in the shape {dims:?}");
        let is_thin = kept.contains(&axis) || size.get() <= Some(1);
        ensure!(is_thin, "drops axis {axis}, so it needs a slice size of 1 there, but got {size}");
    }
    let shape = windows.shape(typing::dims(indices)?, &typing::pick(sizes, &kept));
    Ok(operand.ty.with_shape(shape))
}

impl Rules for Gather {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let sizes: Vec<Dim> = self.slice_sizes.iter().map(|&size| size.into()).collect();
        let ty =
            gathered_type(&self.operand, &self.start_indices, &self.dimension_numbers, &sizes)?;
        one(typing::requantized(ty, self.declared.first()))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (operand, (dtype, dims)) = (self.operand.data()?, self.declared.data()?);
        if operand.is_empty() || dims.contains(&0) {
            return single(Tensor::full(dtype, &dims, 0)?);
        }
        let (windows, rank) = (Windows::of_gather(&self.dimension_numbers), operand.rank());
        let strides = row_major_strides(operand.shape());
        let starts = windows.starts(&self.start_indices.data()?, rank)?;
        let corner = |window: usize| -> usize {
            let room = |axis: usize| operand.shape()[axis] - self.slice_sizes[axis].max(1);
            let start = |axis: usize| starts[window * rank + axis].clamp(0, room(axis) as i64);
            (0..rank).map(|axis| start(axis) as usize * strides[axis]).sum()
        };
        let corners: Vec<usize> = (0..(starts.len() / rank.max(1)).max(1)).map(corner).collect();
        let positions = windows.numbers(&dims).zip(windows.offsets(&dims, &strides));
        let position =
            |(window, offset): (usize, usize)| corners.get(window).unwrap_or(&0) + offset;
        single(movement::take(&operand, &dims, positions.map(position))?)
    }

    /// One window at a constant place is a slice.
    fn simplify(&self, b: &Builder) -> Option<Values> {
        let (from, dims) =
            (self.operand.shape().to_static()?, self.declared[0].shape().to_static()?);
        let (windows, sizes) = (Windows::of_gather(&self.dimension_numbers), &self.slice_sizes);
        let batch = windows.batch_dims(&self.start_indices.static_dims().ok()?);
        (batch.iter().all(|&size| size == 1) && !sizes.contains(&0)).then_some(())?;
        let starts = windows.starts(&self.start_indices.tensor()?, from.len()).ok()?;
        let clamped =
            |axis: usize| starts[axis].clamp(0, (from[axis] - sizes[axis]) as i64) as usize;
        let limits = (0..from.len()).map(|axis| clamped(axis) + sizes[axis]);
        just(
            b.expr(&self.operand)
                .slice((0..from.len()).map(clamped), limits)
                .reshape(dims)
                .finish()
                .ok()?,
        )
    }
}

op! {
    /// The inputs with `updates` combined into the windows at `scatter_indices`, in row-major
    /// order. An element that falls outside is dropped.
    Pure "stablehlo.scatter" Scatter(inputs: [Tensor], scatter_indices: Int, updates: [Tensor]) {
        scatter_dimension_numbers: ScatterDimensions,
        indices_are_sorted: bool = false,
        unique_indices: bool = false,
        whole_windows "tenfold.whole_windows": Option<bool>,
    } regions(update_computation) -> [results]
}

impl Rules for Scatter {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (input, update) =
            (typing::same_shape(&self.inputs)?, typing::same_shape(&self.updates)?);
        let (dims, indices) = (typing::type_dims(&input)?, typing::dims(&self.scatter_indices)?);
        let windows = Windows::of_scatter(&self.scatter_dimension_numbers);
        windows.verify(dims, indices)?;
        let sizes: Vec<Dim> =
            windows.inner_axes.iter().map(|&axis| update.shape().dim(axis)).collect();
        let expected = windows.shape(indices, &sizes);
        ensure!(
            update.shape().is_compatible(&expected),
            "needs updates of shape {expected}, but got {}",
            update.shape()
        );
        for (size, axis) in sizes.iter().zip(windows.kept_axes(dims.len())) {
            let fits = !dims[axis].is_known() || size.get() <= dims[axis].get();
            ensure!(
                fits,
                "cannot fit windows of size {size} in axis {axis} of size {}",
                dims[axis]
            );
        }
        for (input, update) in self.inputs.iter().zip(&self.updates) {
            let (input, update) = (&input.ty, &update.ty);
            ensure!(
                typing::same_baseline(input, update),
                "cannot update a {input} with a {update}"
            );
        }
        let elements = typing::combined_elements(
            "update_computation",
            &self.update_computation,
            &self.inputs,
        )?;
        Ok(elements.into_iter().map(|element| input.with_element(element)).collect())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let combiner = &self.update_computation;
        let (inputs, updates) =
            (body::promoted(&self.inputs, combiner)?, body::promoted(&self.updates, combiner)?);
        let (dims, update_dims) = (inputs[0].shape(), updates[0].shape());
        if updates[0].is_empty() {
            return Ok(inputs.into_iter().map(Into::into).collect());
        }
        let (windows, rank) = (Windows::of_scatter(&self.scatter_dimension_numbers), dims.len());
        let starts = windows.starts(&self.scatter_indices.data()?, rank)?;
        let along =
            |axis: usize| windows.offsets(update_dims, &movement::spread(rank, &[axis], &[1]));
        let mut offsets: Vec<Positions> = (0..rank).map(along).collect();
        // XLA drops all of a window that is partly outside.
        let mut sizes = vec![1; rank];
        if self.whole_windows == Some(true) {
            let inner = windows.inner_axes.iter().zip(windows.kept_axes(rank));
            inner.for_each(|(&inner, axis)| sizes[axis] = update_dims[inner]);
        }
        let is_dropped = |window: usize, axis: usize| {
            let fitting = 0..=dims[axis] as i64 - sizes[axis] as i64;
            sizes[axis] > 1 && !fitting.contains(&starts[window * rank + axis])
        };
        let mut pairs = windows.numbers(update_dims).enumerate().filter_map(|(source, window)| {
            let mut target = Some(0);
            for (axis, offsets) in offsets.iter_mut().enumerate() {
                let index = starts[window * rank + axis].saturating_add(offsets.next()? as i64);
                let index = usize::try_from(index)
                    .ok()
                    .filter(|&index| index < dims[axis] && !is_dropped(window, axis));
                target = target.zip(index).map(|(outer, index)| outer * dims[axis] + index);
            }
            Some((target?, source))
        });
        body::accumulate(run, combiner, &inputs, &updates, &mut pairs)
    }
}

/// The dimension numbers of either op. The windows tensor is a gather's result or a scatter's
/// updates: its inner axes run within a window, and the others choose the window.
struct Windows<'a> {
    /// What the op calls the next five lists.
    names: [&'static str; 5],
    inner_axes: &'a [usize],
    dropped_axes: &'a [usize],
    operand_batch_axes: &'a [usize],
    index_batch_axes: &'a [usize],
    indexed_axes: &'a [usize],
    index_vector_axis: usize,
}

impl Windows<'_> {
    fn of_gather(numbers: &GatherDimensions) -> Windows<'_> {
        Windows {
            names: [
                "offset_dims",
                "collapsed_slice_dims",
                "operand_batching_dims",
                "start_indices_batching_dims",
                "start_index_map",
            ],
            inner_axes: &numbers.offset_dims,
            dropped_axes: &numbers.collapsed_slice_dims,
            operand_batch_axes: &numbers.operand_batching_dims,
            index_batch_axes: &numbers.start_indices_batching_dims,
            indexed_axes: &numbers.start_index_map,
            index_vector_axis: numbers.index_vector_dim,
        }
    }

    fn of_scatter(numbers: &ScatterDimensions) -> Windows<'_> {
        Windows {
            names: [
                "update_window_dims",
                "inserted_window_dims",
                "input_batching_dims",
                "scatter_indices_batching_dims",
                "scatter_dims_to_operand_dims",
            ],
            inner_axes: &numbers.update_window_dims,
            dropped_axes: &numbers.inserted_window_dims,
            operand_batch_axes: &numbers.input_batching_dims,
            index_batch_axes: &numbers.scatter_indices_batching_dims,
            indexed_axes: &numbers.scatter_dims_to_operand_dims,
            index_vector_axis: numbers.index_vector_dim,
        }
    }

    fn verify(&self, operand: &[Dim], indices: &[Dim]) -> Result<()> {
        let [inner, dropped, operand_batch, index_batch, indexed] = self.names;
        let (rank, vector_axis) = (operand.len(), self.index_vector_axis);
        ensure!(
            vector_axis <= indices.len(),
            "needs 'index_vector_dim' to be at most the indices' rank {}, but got {vector_axis}",
            indices.len()
        );
        let vector_size = indices.get(vector_axis).copied().unwrap_or(Dim::from(1));
        ensure!(
            vector_size.is_compatible(self.indexed_axes.len()),
            "has index vectors of size {vector_size}, but '{indexed}' is {:?}",
            self.indexed_axes
        );
        for (name, axes) in [(dropped, self.dropped_axes), (indexed, self.indexed_axes)] {
            let with_batch = [axes, self.operand_batch_axes].concat();
            typing::expect_axes(&format!("{name}' and '{operand_batch}"), &with_batch, rank)?;
        }
        typing::expect_length(inner, self.inner_axes, self.kept_axes(rank).len())?;
        typing::expect_axes(
            inner,
            self.inner_axes,
            self.batch_dims(indices).len() + self.inner_axes.len(),
        )?;
        for (name, axes) in [
            (inner, self.inner_axes),
            (dropped, self.dropped_axes),
            (operand_batch, self.operand_batch_axes),
        ] {
            ensure!(axes.is_sorted(), "needs '{name}' to be sorted, but got {axes:?}");
        }
        typing::expect_length(index_batch, self.index_batch_axes, self.operand_batch_axes.len())?;
        typing::expect_axes(index_batch, self.index_batch_axes, indices.len())?;
        for (&of_operand, &of_indices) in self.operand_batch_axes.iter().zip(self.index_batch_axes)
        {
            ensure!(of_indices != vector_axis, "has the axis of index vectors in '{index_batch}'");
            let (a, b) = (operand[of_operand], indices[of_indices]);
            ensure!(a.is_compatible(b), "needs batch axes of one size, but got {a} and {b}");
        }
        Ok(())
    }

    /// The operand's axes that windows keep.
    fn kept_axes(&self, rank: usize) -> Vec<usize> {
        typing::other_axes(rank, &[self.dropped_axes, self.operand_batch_axes].concat())
    }

    /// The indices' sizes, but for that of the index vectors.
    fn batch_dims<T: Copy>(&self, indices: &[T]) -> Vec<T> {
        typing::pick(indices, &typing::other_axes(indices.len(), &[self.index_vector_axis]))
    }

    /// The shape of the windows tensor, for windows of `sizes`.
    fn shape(&self, indices: &[Dim], sizes: &[Dim]) -> Shape {
        let mut dims = self.batch_dims(indices);
        for (&axis, &size) in self.inner_axes.iter().zip(sizes) {
            dims.insert(axis, size);
        }
        dims[..].into()
    }

    /// For each window in turn, where it starts along each of the operand's `rank` axes.
    fn starts(&self, indices: &Tensor, rank: usize) -> Result<Vec<i64>> {
        let (batch, strides) =
            (self.batch_dims(indices.shape()), row_major_strides(indices.shape()));
        let count: usize = batch.iter().product();
        check_allocation(count, rank * size_of::<i64>())?;
        let (values, mut starts) = (indices.to_i64s()?, vec![0; count * rank]);
        for (component, &axis) in self.indexed_axes.iter().enumerate() {
            let first = component * strides.get(self.index_vector_axis).unwrap_or(&0);
            for (window, at) in
                Positions::new(&batch, &self.batch_dims(&strides), first).enumerate()
            {
                starts[window * rank + axis] = values[at];
            }
        }
        for (&axis, &of_indices) in self.operand_batch_axes.iter().zip(self.index_batch_axes) {
            let counting = self.batch_dims(&movement::spread(indices.rank(), &[of_indices], &[1]));
            for (window, index) in Positions::new(&batch, &counting, 0).enumerate() {
                starts[window * rank + axis] = index as i64;
            }
        }
        Ok(starts)
    }

    /// For each element of a windows tensor of `dims`, the number of its window.
    fn numbers(&self, dims: &[usize]) -> Positions {
        let outer_axes = typing::other_axes(dims.len(), self.inner_axes);
        let strides = row_major_strides(&typing::pick(dims, &outer_axes));
        Positions::new(dims, &movement::spread(dims.len(), &outer_axes, &strides), 0)
    }

    /// For each element of a windows tensor of `dims`, its distance from its window's start, in
    /// an operand with these strides.
    fn offsets(&self, dims: &[usize], strides: &Dims) -> Positions {
        let kept = typing::pick(strides, &self.kept_axes(strides.len()));
        Positions::new(dims, &movement::spread(dims.len(), self.inner_axes, &kept), 0)
    }
}
