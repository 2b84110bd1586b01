//! Reading slices at indices. An index out of range is an error, as it is in TensorFlow on a CPU.

use tenfold_hlo::attributes::GatherDimensions;
use tenfold_ir::attribute_enum;

use tenfold_ir::{OpView, Signature};

use super::prelude::*;
use crate::host::Kernel;

family![Gather, GatherV2, GatherNd];

op! {
    /// The slices of `params` at `indices`, along the first axis.
    Pure "tf.Gather" Gather(params: Tensor, indices: Int) { validate_indices: bool = true } -> output
}

impl Rules for Gather {
    const ON_STRINGS: Option<Kernel> = Some(|op, _| gather_strings(op, 0, 0));

    fn infer(&self) -> Result<Type> {
        self.params.with_shape(shape(self.params.shape(), &self.indices, Some(0), Some(0))?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        take(b, b.expr(&self.params), b.expr(&self.indices), 0, 0)
    }
}

op! {
    /// The slices of `params` at `indices`, along `axis`. The two share `batch_dims` first axes.
    Pure "tf.GatherV2" GatherV2(params: Tensor, indices: Int, axis: Index) { batch_dims: i64 = 0 } -> output
}

impl Rules for GatherV2 {
    const ON_STRINGS: Option<Kernel> = Some(|op, _| {
        let gather = GatherV2::from_view(op)?;
        gather_strings(op, gather.axis.fixed_int("axis")?, gather.batch_dims)
    });

    fn verify(&self) -> Result<()> {
        self.axis.expect_rank("axis", 0)
    }

    fn infer(&self) -> Result<Type> {
        let batch_rank = batch_rank(self.batch_dims, &self.indices)?;
        self.params.with_shape(shape(
            self.params.shape(),
            &self.indices,
            self.axis.int(),
            batch_rank,
        )?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, batch_rank) = (b.expr(&self.params), batch_rank(self.batch_dims, &self.indices)?);
        let axis = x.axis(self.axis.fixed_int("axis")?);
        take(b, x, b.expr(&self.indices), axis, batch_rank.unwrap_or(0))
    }
}

/// The number of batch axes; a negative `batch_dims` counts from the rank of `indices`.
pub(super) fn batch_rank(batch_dims: i64, indices: &Operand) -> Result<Option<usize>> {
    let Some(rank) = indices.rank() else { return Ok(usize::try_from(batch_dims).ok()) };
    let fits = batch_dims.unsigned_abs() <= rank as u64;
    ensure!(fits, "needs 'batch_dims' in [-{rank}, {rank}], but got {batch_dims}");
    Ok(Some(if batch_dims < 0 { batch_dims + rank as i64 } else { batch_dims } as usize))
}

pub(super) fn shape(
    params: &Shape,
    indices: &Operand,
    axis: Option<i64>,
    batch_rank: Option<usize>,
) -> Result<Shape> {
    let (Some(dims), Some(index_dims), Some(axis), Some(batch_rank)) =
        (params.dims(), indices.dims(), axis, batch_rank)
    else {
        return Ok(Shape::UNRANKED);
    };
    let axis = resolve_axis(axis, dims.len())?;
    ensure!(batch_rank <= axis, "cannot gather along axis {axis} with {batch_rank} batch axes");
    let (own, theirs) = (Shape::from(&dims[..batch_rank]), Shape::from(&index_dims[..batch_rank]));
    ensure!(own.is_compatible(&theirs), "needs equal batch sizes, but got {own} and {theirs}");
    Ok([&dims[..axis], &index_dims[batch_rank..], &dims[axis + 1..]].concat()[..].into())
}

fn take<'b>(
    b: &Lowering,
    x: Expr<'b>,
    indices: Expr<'b>,
    axis: usize,
    batch_rank: usize,
) -> Result<Expr<'b>> {
    let size = x.dim(axis);
    ensure!(size > 0, "cannot gather from the empty axis {axis}");
    let message = format!("needs indices in [0, {size}), but got {{}}");
    b.require(indices.in_range(size), &message, &[indices]);
    Ok(x.take_batched(indices, axis, batch_rank))
}

attribute_enum! {
    /// Whether an index out of range is an error.
    pub BadIndices { Unset = "", Default = "DEFAULT", Error = "ERROR", Ignore = "IGNORE" }
}

impl BadIndices {
    /// Checks positions in the first axes of `dims`, whose coordinates lie along their last axis.
    /// Gives whether each position is in range.
    pub(super) fn check<'b>(
        self,
        b: &'b Lowering,
        positions: Expr<'b>,
        dims: &[usize],
    ) -> Expr<'b> {
        let positions = positions.convert(DType::I64);
        let sizes = b.vector(DType::I64, dims[..positions.dim(-1)].iter().copied());
        let in_range = positions.ge(0) & positions.lt(sizes);
        if self != BadIndices::Ignore {
            let shown = [sizes.broadcast_to(positions.dims()), positions];
            b.require(in_range, "needs indices in [0, {}), but got {}", &shown);
        }
        in_range.all(-1)
    }
}

op! {
    /// The slices of `params` at positions whose coordinates lie along the last axis of `indices`.
    Pure "tf.GatherNd" GatherNd(params: Tensor, indices: Int)
        { bad_indices_policy: BadIndices = BadIndices::Unset } -> output
}

impl Rules for GatherNd {
    fn verify(&self) -> Result<()> {
        self.params.expect_rank_at_least("params", 1)?;
        expect_room(self.params.shape(), &self.indices)
    }

    fn infer(&self) -> Result<Type> {
        self.params.with_shape(slices_shape(self.params.shape(), &self.indices)?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, indices) = (b.expr(&self.params), b.expr(&self.indices));
        let (dims, depth, outer_rank) = (x.dims(), indices.dim(-1), indices.rank() - 1);
        let in_range = self.bad_indices_policy.check(b, indices, &dims);
        let dimensions = GatherDimensions {
            offset_dims: (outer_rank..outer_rank + dims.len() - depth).collect(),
            collapsed_slice_dims: (0..depth).collect(),
            start_index_map: (0..depth).collect(),
            index_vector_dim: outer_rank,
            ..GatherDimensions::default()
        };
        let slices = x.gather(indices, dimensions, [&vec![1; depth], &dims[depth..]].concat());
        if self.bad_indices_policy != BadIndices::Ignore {
            return Ok(slices);
        }
        Ok(in_range.broadcast_in_dim(slices.dims(), 0..outer_rank).select(slices, 0))
    }
}

/// An empty tensor has no positions, whatever the policy on bad indices.
pub(super) fn expect_room(tensor: &Shape, indices: &Operand) -> Result<()> {
    let Some([outer @ .., _]) = indices.dims() else { return Ok(()) };
    let has_positions = Shape::from(outer).element_count().get() > Some(0);
    ensure!(!has_positions || tensor.element_count() != 0, "cannot index the empty shape {tensor}");
    Ok(())
}

/// The shape of the slices of a tensor at the positions in `indices`.
pub(super) fn slices_shape(tensor: &Shape, indices: &Operand) -> Result<Shape> {
    indices.expect_rank_at_least("indices", 1)?;
    let (Some(dims), Some([outer @ .., depth])) = (tensor.dims(), indices.dims()) else {
        return Ok(Shape::UNRANKED);
    };
    let Some(depth) = depth.get() else { return Ok(Shape::UNRANKED) };
    ensure!(depth <= dims.len(), "has {depth} coordinates for a tensor of rank {}", dims.len());
    Ok([outer, &dims[depth..]].concat()[..].into())
}

/// On the host, a few words of a large vocabulary cost only themselves.
fn gather_strings(op: &OpView, axis: i64, batch_rank: i64) -> Result<Vec<Tensor>> {
    let sizes = (op.def.infer)(op)?[0].static_dims()?;
    let (params, given) = (op.operands[0].data()?, &op.operands[1]);
    let (dims, indices) = (params.shape(), given.i64s()?);
    let batch_rank =
        if batch_rank < 0 { batch_rank + given.data()?.rank() as i64 } else { batch_rank };
    let axis = resolve_axis(axis, dims.len())?;
    let count = |dims: &[usize]| dims.iter().product::<usize>();
    let (size, inner) = (dims[axis], count(&dims[axis + 1..]));
    let outside = indices.iter().find(|index| !(0..size as i64).contains(index));
    if let Some(index) = outside.filter(|_| !sizes.contains(&0)) {
        bail!("needs indices in [0, {size}), but got {index}");
    }
    let batch_rank = batch_rank as usize;
    let (between, each) =
        (count(&dims[batch_rank..axis]), count(&given.data()?.shape()[batch_rank..]));
    Ok(vec![params.take(&sizes, |position| {
        let (slice, outer) = (position / inner, position / inner / each);
        let index = indices[outer / between * each + slice % each] as usize;
        (outer * size + index) * inner + position % inner
    })?])
}

gradients! { |op, g|
    Gather(x, indices) => g.as_rows_of(x, indices)?;
    GatherV2(x, indices, axis) => {
        let batch = op.attribute::<i32>("batch_dims")?;
        let batch = if batch < 0 { indices.axis_count() + batch } else { op.int(batch) };
        let axis = axis.axes_of(x).flatten().product();
        match axis.known_ints().as_deref() {
            Some([0]) => g.as_rows_of(x, indices)?,
            _ => tenfold_ir::reverse::Contribution::Whole(scattered(g, x, indices, batch, axis).finish()?),
        }
    };
    GatherNd(x, indices) => {
        // A matrix of indices, since `tf.ScatterNd` reads a vector otherwise.
        let (sizes, depth) = (indices.shape(), indices.length(-1));
        let count = sizes.between(op.int(0), indices.axis_count() - 1).product();
        let updates = g.reshape(x.shape().between(depth, x.axis_count()).after(count));
        op.like("ScatterNd", &[indices.reshape(count.pack(&[depth])), updates, x.shape().cast_like(indices)])
    };
}

/// The gradient of `x` for a gather along any axis, as one along the first.
fn scattered<'b>(
    g: Term<'b>,
    x: Term<'b>,
    indices: Term<'b>,
    batch: Term<'b>,
    axis: Term<'b>,
) -> Term<'b> {
    let [zero, one] = [0, 1].map(|value| axis.scalar_like(value));
    let count = |of: Term<'b>, start, end| of.shape().between(start, end).product();
    let (batches, before, length) =
        (count(x, zero, batch), count(x, batch, axis), x.shape().take(axis));
    let (taken, after) =
        (count(indices, batch, indices.axis_count()), count(x, axis + 1, x.axis_count()));
    let starts = ((batches * before).range() * length).reshape(batches.pack(&[before, one]));
    let rows = starts + indices.cast(DType::I32).reshape(batches.pack(&[one, taken]));
    let slices = g.reshape(batches.pack(&[before, taken, after]));
    slices.segment_sum(rows, batches * before * length).reshape_like(x)
}
