//! Writing or combining slices at indices.

use tenfold_hlo::attributes::ScatterDimensions;
use tenfold_ir::Scalar;

use super::gather::{BadIndices, expect_room, slices_shape};
use super::operands::elements;
use super::prelude::*;

family![
    TensorScatterUpdate,
    TensorScatterAdd,
    TensorScatterSub,
    TensorScatterMax,
    TensorScatterMin,
    ScatterNd,
    UnsortedSegmentSum,
    UnsortedSegmentProd,
    UnsortedSegmentMax,
    UnsortedSegmentMin,
    ScatterNdNonAliasingAdd,
];

type Combine<'b> = fn(Expr<'b>, Expr<'b>) -> Expr<'b>;

macro_rules! scatters {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident = $combine:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(tensor: T, indices: Int, updates: T)
                { bad_indices_policy: BadIndices = BadIndices::Unset } -> output
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                verify_updates(self.tensor.shape(), &self.indices, &self.updates)
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.tensor.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let (x, positions) = (b.expr(&self.tensor), b.expr(&self.indices));
                self.bad_indices_policy.check(b, positions, &x.dims());
                Ok(scatter(x, positions, b.expr(&self.updates), $combine))
            }
        }
    )*};
}

scatters! {
    /// `tensor` with `updates` written at `indices`; of two at one place, the later stays.
    "tf.TensorScatterUpdate" TensorScatterUpdate = |_, new| new;
    /// `tensor` with `updates` added at `indices`.
    "tf.TensorScatterAdd" TensorScatterAdd = |old, new| old + new;
    /// `tensor` with `updates` subtracted at `indices`.
    "tf.TensorScatterSub" TensorScatterSub = |old, new| old - new;
    /// `tensor`, raised to `updates` at `indices`.
    "tf.TensorScatterMax" TensorScatterMax = Expr::maximum;
    /// `tensor`, lowered to `updates` at `indices`.
    "tf.TensorScatterMin" TensorScatterMin = Expr::minimum;
    /// An older name of `tf.TensorScatterAdd`.
    "tf.ScatterNdNonAliasingAdd" ScatterNdNonAliasingAdd = |old, new| old + new;
}

op! {
    /// Zeros of the shape `shape`, with `updates` added at `indices`.
    Pure "tf.ScatterNd" ScatterNd(indices: Int, updates: Tensor, shape: Int)
        { bad_indices_policy: BadIndices = BadIndices::Unset } -> output
}

impl Rules for ScatterNd {
    fn verify(&self) -> Result<()> {
        verify_updates(&self.shape.to_shape("shape")?, &self.indices, &self.updates)
    }

    fn infer(&self) -> Result<Type> {
        self.updates.with_shape(self.shape.to_shape("shape")?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (positions, updates) = (b.expr(&self.indices), b.expr(&self.updates));
        let zeros = b.full(updates.dtype(), self.declared.sizes()?, 0);
        self.bad_indices_policy.check(b, positions, &zeros.dims());
        Ok(scatter(zeros, positions, updates, |old, new| old + new))
    }
}

fn verify_updates(tensor: &Shape, indices: &Operand, updates: &Operand) -> Result<()> {
    ensure!(tensor.rank() != Some(0), "cannot scatter into a scalar");
    indices.expect_rank_at_least("indices", 2)?;
    expect_room(tensor, indices)?;
    updates.expect_shape("updates", &slices_shape(tensor, indices)?)
}

/// Positions out of range are skipped.
pub(super) fn scatter<'b>(
    x: Expr<'b>,
    positions: Expr<'b>,
    updates: Expr<'b>,
    combine: Combine<'b>,
) -> Expr<'b> {
    let (outer_rank, depth) = (positions.rank().saturating_sub(1), positions.dim(-1));
    let dimensions = ScatterDimensions {
        update_window_dims: (outer_rank..updates.rank()).collect(),
        inserted_window_dims: (0..depth).collect(),
        scatter_dims_to_operand_dims: (0..depth).collect(),
        index_vector_dim: outer_rank,
        ..ScatterDimensions::default()
    };
    x.scatter(positions, updates, dimensions, combine)
}

macro_rules! segment_reductions {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($constraint:ident) = $start:expr, $combine:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            /// A slice with a negative id belongs to none.
            Pure $name $view(data: $constraint, segment_ids: Int, num_segments: Index) -> output
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                segments_type(&self.data, &self.segment_ids, &self.num_segments)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let (data, ids) = (b.expr(&self.data), b.expr(&self.segment_ids));
                let (sizes, start): (_, fn(Expr) -> Scalar) = (self.declared.sizes()?, $start);
                let message = format!("needs segment ids below {}, but got {{}}", sizes[0]);
                b.require(ids.lt(0) | ids.in_range(sizes[0]), &message, &[ids]);
                Ok(scatter(b.full(data.dtype(), sizes, start(data)), ids.expand_dims(-1), data, $combine))
            }

            fn flops(&self) -> u64 {
                elements(self.data.shape())
            }
        }
    )*};
}

segment_reductions! {
    /// The sum of the slices of `data` in each segment.
    "tf.UnsortedSegmentSum" UnsortedSegmentSum(Number) = |_| 0.into(), |x, y| x + y;
    /// The product of the slices of `data` in each segment.
    "tf.UnsortedSegmentProd" UnsortedSegmentProd(Number) = |_| 1.into(), |x, y| x * y;
    /// The largest of the slices of `data` in each segment.
    "tf.UnsortedSegmentMax" UnsortedSegmentMax(Real) = |x| finite(x, x.lowest()), Expr::maximum;
    /// The smallest of the slices of `data` in each segment.
    "tf.UnsortedSegmentMin" UnsortedSegmentMin(Real) = |x| finite(x, x.highest()), Expr::minimum;
}

/// The finite element of the type of `x` that is nearest to `value`.
fn finite(x: Expr, value: Scalar) -> Scalar {
    let most = x.dtype().float_format().map(|format| format.max_finite());
    most.map_or(value, |most| value.to_f64().clamp(-most, most).into())
}

fn segments_type(data: &Operand, ids: &Operand, count: &Operand) -> Result<Type> {
    count.expect_rank("num_segments", 0)?;
    let count = count.int().map(|count| to_size("num_segments", count)).transpose()?;
    let (Some(dims), Some(rank)) = (data.dims(), ids.rank()) else { return data.unranked() };
    data.expect_rank_at_least("data", rank)?;
    ids.expect_shape("segment_ids", &dims[..rank].into())?;
    data.with_dims([&[count.into()], &dims[rank..]].concat())
}

gradients! { |op, g|
    ScatterNd(indices, updates) => ((), picked(op, g, indices, updates));
    TensorScatterAdd | ScatterNdNonAliasingAdd(_, indices, updates) => {
        (g, (), picked(op, g, indices, updates))
    };
    TensorScatterSub(_, indices, updates) => (g, (), -picked(op, g, indices, updates));
    TensorScatterUpdate(_, indices, updates) => {
        (op.like(op.name, &[g, indices, updates.zeros()]), (), picked(op, g, indices, updates))
    };
    TensorScatterMax | TensorScatterMin(x, indices, updates) -> y => {
        let (keeps, wins) = (x.eq(y), updates.eq(picked(op, y, indices, updates)));
        let ties = op.like("TensorScatterAdd", &[keeps.cast_like(g), indices, wins.cast_like(g)]);
        let share = g / ties;
        (share.only_where(keeps), (), picked(op, share, indices, updates).only_where(wins))
    };
    UnsortedSegmentSum | UnsortedSegmentMax | UnsortedSegmentMin | UnsortedSegmentProd(x, ids) => {
        segment_gradient(op, x, ids)
    };
}

/// The elements of `whole` that `updates` went to.
fn picked<'b>(
    op: &Backward<'b>,
    whole: Term<'b>,
    indices: Term<'b>,
    updates: Term<'b>,
) -> Term<'b> {
    let indices = if indices.rank() == Some(1) { indices.expand_dims(1) } else { indices };
    op.like("GatherNd", &[whole, indices]).reshape_like(updates)
}

/// The gradient of a reduction of segments, whether they are sorted or not. Ties share it.
pub(super) fn segment_gradient<'b>(op: &Backward<'b>, x: Term<'b>, ids: Term<'b>) -> Term<'b> {
    let (g, y) = (op.g(0), op.y[0]);
    // A negative id, whose slice was dropped, reads a further row of zeros.
    let rows = ids.lt(ids.scalar_like(0)).select(y.length(0).cast_like(ids), ids);
    let spread = |all: Term<'b>| {
        all.concat(y.dims_from(1).after(op.int(1)).fill(g.scalar_like(0))).take(rows)
    };
    let total = |name: &str, x: Term<'b>| {
        spread(x.call(&format!("UnsortedSegment{name}"), &[ids, y.length(0)]))
    };
    match op.name.rsplit_once("Segment").unwrap_or_default().1 {
        "Sum" => spread(g),
        "Mean" => spread(g) / total("Sum", x.ones()),
        "Prod" => spread(g).times(super::reduction::product_of_others(x, total)),
        _ => {
            let wins = x.eq(spread(y));
            spread(g).div_no_nan(total("Sum", wins.cast_like(g))).only_where(wins)
        }
    }
}
