//! The gradient of a gather is a scatter, and the other way round.

use tenfold_ir::{DType, bail};

use super::{Gather, Scatter};
use crate::attributes::{GatherDimensions, ScatterDimensions};
use crate::gradient::bodies::Combiner;
use crate::gradient::rule::{Part, gradients};
use crate::{Build, Expr};

gradients! { |op, g|
    Gather(x, indices) => {
        let Gather { dimension_numbers: numbers, slice_sizes, .. } = op.view()?;
        // A gather moves its slices into range, where a scatter would leave them out.
        let last = numbers.start_index_map.iter().map(|&axis| x.dim(axis) - slice_sizes[axis]);
        let last = per_component(indices, numbers.index_vector_dim, last);
        let dimensions = Box::new(ScatterDimensions {
            update_window_dims: numbers.offset_dims,
            inserted_window_dims: numbers.collapsed_slice_dims,
            input_batching_dims: numbers.operand_batching_dims,
            scatter_indices_batching_dims: numbers.start_indices_batching_dims,
            scatter_dims_to_operand_dims: numbers.start_index_map,
            index_vector_dim: numbers.index_vector_dim,
        });
        Part::Scattered { indices: widened(indices).clamp(0, last).finish()?, dimensions, values: g.finish()? }
    };
    Scatter(x, indices, updates) -> y => {
        let scatter: Scatter = op.view()?;
        let kind = Combiner::of(op.b, &scatter.update_computation).filter(|_| x.dtype() == y.dtype());
        let Some(kind) = kind else {
            bail!("is known only for one input, whose elements are set, added, subtracted, multiplied or compared")
        };
        if updates.element_count() == 0 {
            return Ok(vec![op.step.given[0].map(tenfold_ir::reverse::Contribution::Whole)]);
        }
        let places = Places { indices, numbers: scatter.scatter_dimension_numbers, updates };
        let [by_input, by_updates] = places.gradients(kind, [x, y, g]);
        (by_input, (), by_updates)
    };
}

/// The indices in a type that has room for sums with sizes.
fn widened(indices: Expr) -> Expr {
    let small = if indices.dtype() == DType::U64 { indices.minimum(i64::MAX) } else { indices };
    small.convert(DType::I64).clamp(i64::MIN / 2, i64::MAX / 2)
}

/// A number for each component of the vectors in `indices`, in the shape of those.
fn per_component<'b>(
    indices: Expr<'b>,
    axis: usize,
    values: impl Iterator<Item = usize>,
) -> Expr<'b> {
    let values = indices.builder().vector(DType::I64, values);
    if axis < indices.rank() {
        values.broadcast_in_dim(indices.dims(), [axis])
    } else {
        values.reshape([0; 0])
    }
}

/// Where a scatter puts its updates.
struct Places<'b> {
    indices: Expr<'b>,
    numbers: ScatterDimensions,
    updates: Expr<'b>,
}

impl<'b> Places<'b> {
    fn gradients(&self, kind: Combiner, [x, y, g]: [Expr<'b>; 3]) -> [Expr<'b>; 2] {
        let (b, updates) = (x.builder(), self.updates);
        let add = |to: Expr<'b>, values| self.put(to, values, |old, new| old + new);
        match kind {
            Combiner::Sum => [g, self.get(g)],
            Combiner::Difference => [g, -self.get(g)],
            Combiner::Second => {
                let own =
                    (b.iota(DType::I64, [updates.element_count()], 0) + 1).reshape(updates.dims());
                let winners = self.put(b.full(DType::I64, x.dims(), 0), own, |_, new| new);
                [winners.eq(0).select(g, 0), self.get(winners).eq(own).select(self.get(g), 0)]
            }
            Combiner::Maximum | Combiner::Minimum => {
                let (keeps, wins) = (x.eq(y), updates.eq(self.get(y)));
                let share = g / add(keeps.convert(g.dtype()), wins.convert(g.dtype()));
                [keeps.select(share, 0), wins.select(self.get(share), 0)]
            }
            Combiner::Product => {
                let (factors, zeros) =
                    (updates.eq(0).select(1, updates), updates.eq(0).convert(g.dtype()));
                let multiply = |to, by: Expr<'b>| self.put(to, by.conj(), |old, new| old * new);
                let others = self.get(multiply(g.times(x), factors)) / factors.conj();
                [
                    multiply(g, updates),
                    self.get(add(x.full_like(0), zeros)).eq(zeros).select(others, 0),
                ]
            }
        }
    }

    fn put(
        &self,
        to: Expr<'b>,
        values: Expr<'b>,
        combine: fn(Expr<'b>, Expr<'b>) -> Expr<'b>,
    ) -> Expr<'b> {
        to.scatter(self.indices, values, self.numbers.clone(), combine)
    }

    /// The element of `whole` that each update goes to, or zero if that is out of range.
    fn get(&self, whole: Expr<'b>) -> Expr<'b> {
        let numbers = self.numbers.clone();
        let mut lengths = numbers.update_window_dims.iter().map(|&axis| self.updates.dim(axis));
        let is_single = |axis| {
            numbers.inserted_window_dims.contains(&axis)
                || numbers.input_batching_dims.contains(&axis)
        };
        let sizes = (0..whole.rank())
            .map(|axis| if is_single(axis) { 1 } else { lengths.next().unwrap_or(1) });
        let (sizes, moving) = (Vec::from_iter(sizes), &numbers.scatter_dims_to_operand_dims);
        let margins = (0..whole.rank())
            .map(|axis| if moving.contains(&axis) { sizes[axis] as i64 } else { 0 });
        let padded = whole.pad(0, &Vec::from_iter(margins.map(|margin| (margin, margin))));
        let shifts = per_component(
            self.indices,
            numbers.index_vector_dim,
            moving.iter().map(|&axis| sizes[axis]),
        );
        let dimensions = GatherDimensions {
            offset_dims: numbers.update_window_dims,
            collapsed_slice_dims: numbers.inserted_window_dims,
            operand_batching_dims: numbers.input_batching_dims,
            start_indices_batching_dims: numbers.scatter_indices_batching_dims,
            start_index_map: numbers.scatter_dims_to_operand_dims,
            index_vector_dim: numbers.index_vector_dim,
        };
        padded.gather(widened(self.indices) + shifts, dimensions, sizes)
    }
}
