//! Combining or ranking the elements along axes.

use tenfold_hlo::chlo;
use tenfold_ir::NewOp;

use super::binary::squared_norm;
use super::formulas::index_type;
use super::operands::{elements, resolve_distinct_axes};
use super::prelude::*;

family![
    Sum,
    Prod,
    Mean,
    Max,
    Min,
    All,
    Any,
    EuclideanNorm,
    L2Loss,
    ArgMax,
    ArgMin,
    Cumsum,
    Cumprod,
    CumulativeLogsumexp,
    TopKV2,
];

macro_rules! reductions {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($constraint:ident) = $formula:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(input: $constraint, reduction_indices: Index)
                { keep_dims: bool = false } -> output
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                reduced_type(&self.input, &self.reduction_indices, self.keep_dims)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let formula: fn(Expr<'b>, &[usize]) -> Expr<'b> = $formula;
                let x = b.expr(&self.input);
                let axes = x.axes(self.reduction_indices.fixed_ints("reduction_indices")?);
                Ok(formula(x, &axes).reshape(self.declared.sizes()?))
            }

            fn flops(&self) -> u64 {
                elements(self.input.shape())
            }
        }
    )*};
}

reductions! {
    /// The sum along some axes.
    "tf.Sum" Sum(Number) = |x, axes| x.precisely(|x| x.sum(axes));
    /// The product along some axes.
    "tf.Prod" Prod(Number) = |x, axes| x.precisely(|x| x.prod(axes));
    /// The mean along some axes; that of integers rounds towards zero.
    "tf.Mean" Mean(Number) = mean;
    /// The largest element along some axes.
    "tf.Max" Max(Real) = |x, axes| x.max(axes);
    /// The smallest element along some axes.
    "tf.Min" Min(Real) = |x, axes| x.min(axes);
    /// Whether every element along some axes is true.
    "tf.All" All(Bool) = |x, axes| x.all(axes);
    /// Whether any element along some axes is true.
    "tf.Any" Any(Bool) = |x, axes| x.any(axes);
    /// The square root of the sum of squared magnitudes along some axes.
    "tf.EuclideanNorm" EuclideanNorm(Number) = euclidean_norm;
}

fn reduced_type(input: &Operand, axes: &Operand, keep_dims: bool) -> Result<Type> {
    let (Some(dims), Some(axes)) = (input.dims(), axes.ints()) else {
        return if keep_dims { input.same_rank() } else { input.unranked() };
    };
    let axes = resolve_distinct_axes(&axes, dims.len())?;
    input.with_dims(dims.iter().enumerate().filter_map(|(axis, &dim)| {
        if axes.contains(&axis) { keep_dims.then_some(1.into()) } else { Some(dim) }
    }))
}

pub(super) fn mean<'b>(x: Expr<'b>, axes: &[usize]) -> Expr<'b> {
    let count: usize = axes.iter().map(|&axis| x.dim(axis)).product();
    if !x.dtype().is_integer() {
        return x.precisely(|x| x.sum(axes) / count);
    }
    // The sum of integers must not wrap.
    let wide = if x.dtype().is_signed() { DType::I64 } else { DType::U64 };
    (x.convert(wide).sum(axes) / count.max(1)).convert(x.dtype())
}

fn euclidean_norm<'b>(x: Expr<'b>, axes: &[usize]) -> Expr<'b> {
    let squares = squared_norm(x.widened()).sum(axes);
    let squares = if x.dtype().is_integer() { squares.convert(DType::F64) } else { squares };
    squares.sqrt().convert(x.dtype())
}

op! {
    /// Half the sum of all squares.
    Pure "tf.L2Loss" L2Loss(t: Float) -> output
}

impl Rules for L2Loss {
    fn infer(&self) -> Result<Type> {
        self.t.with_shape(Shape::SCALAR)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.t).precisely(|x| x.square().sum(0..x.rank()) * 0.5))
    }

    fn flops(&self) -> u64 {
        elements(self.t.shape()).saturating_mul(2)
    }
}

macro_rules! searches {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident = $search:ident, $beats:ident $worst:ident;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(input: Tensor, dimension: Int)
                { output_type: DType => |op| derived::element_or(op, DType::I64) } -> output
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                verify_search(&self.input, &self.dimension, self.output_type)
            }

            fn infer(&self) -> Result<Type> {
                Ok(reduced_type(&self.input, &self.dimension, false)?.with_element(self.output_type))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let (x, axis) = (b.expr(&self.input), self.dimension.fixed_int("dimension")?);
                let without_nan = x.$beats(x.$worst()).select(x, x.$worst());
                Ok(without_nan.$search(axis, index_type(x.dim(axis))).convert(self.output_type))
            }

            fn flops(&self) -> u64 {
                elements(self.input.shape())
            }
        }
    )*};
}

searches! {
    /// The first index of the largest element along an axis. NaN counts as the smallest.
    "tf.ArgMax" ArgMax = argmax, gt lowest;
    /// The first index of the smallest element along an axis. NaN counts as the largest.
    "tf.ArgMin" ArgMin = argmin, lt highest;
}

fn verify_search(input: &Operand, dimension: &Operand, output_type: DType) -> Result<()> {
    dimension.expect_rank("dimension", 0)?;
    ensure!(output_type.is_integer(), "needs an integer 'output_type', but got {output_type}");
    if let (Some(axis), Some(rank)) = (dimension.int(), input.rank()) {
        ensure!(input.dim(resolve_axis(axis, rank)?) != 0, "cannot search the empty axis {axis}");
    }
    Ok(())
}

macro_rules! scans {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($constraint:ident) = $neutral:expr, $combine:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            /// `exclusive` leaves each element itself out, and `reverse` starts from the end.
            Pure $name $view(x: $constraint, axis: Index)
                { exclusive: bool = false, reverse: bool = false } -> out
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                self.axis.expect_rank("axis", 0)?;
                let known = self.axis.int().zip(self.x.rank());
                known.map_or(Ok(()), |(axis, rank)| resolve_axis(axis, rank).map(drop))
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.x.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let x = b.expr(&self.x);
                let axis = x.axis(self.axis.fixed_int("axis")?);
                let scan = Scan { axis, reverse: self.reverse, neutral: $neutral };
                Ok(x.precisely(|x| scan.run(x, self.exclusive, $combine)))
            }

            fn flops(&self) -> u64 {
                self.declared.elements()
            }
        }
    )*};
}

scans! {
    /// The running sum along an axis.
    "tf.Cumsum" Cumsum(Number) = 0.0, |x, y| x + y;
    /// The running product along an axis.
    "tf.Cumprod" Cumprod(Number) = 1.0, |x, y| x * y;
    /// The logarithm of the running sum of exponentials along an axis.
    "tf.CumulativeLogsumexp" CumulativeLogsumexp(Float) = f64::NEG_INFINITY, log_add_exp;
}

fn log_add_exp<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let (low, high) = (x.minimum(y), x.maximum(y));
    high.eq(f64::NEG_INFINITY).select(high, high + (low - high).exp().log1p())
}

struct Scan {
    axis: usize,
    reverse: bool,
    neutral: f64,
}

impl Scan {
    /// Doubles the length of the combined runs at each step: `n log n` work, where one window for
    /// each element would take `n * n`.
    fn run<'b>(
        &self,
        x: Expr<'b>,
        exclusive: bool,
        combine: fn(Expr<'b>, Expr<'b>) -> Expr<'b>,
    ) -> Expr<'b> {
        let start = if exclusive { self.delay(x, 1) } else { x };
        let steps = x.dim(self.axis).next_power_of_two().ilog2();
        (0..steps).fold(start, |runs, step| combine(self.delay(runs, 1 << step), runs))
    }

    fn delay<'b>(&self, x: Expr<'b>, distance: i64) -> Expr<'b> {
        let mut edges = vec![(0, 0); x.rank()];
        edges[self.axis] = if self.reverse { (-distance, distance) } else { (distance, -distance) };
        x.pad(self.neutral, &edges)
    }
}

op! {
    /// The `k` largest elements along the last axis, largest first, and their indices.
    Pure "tf.TopKV2" TopKV2(input: Real, k: Int) {
        sorted: bool = true,
        index_type: DType => |op| derived::element_or(op, DType::I32),
    } -> values, indices
}

impl Rules for TopKV2 {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank_at_least("input", 1)?;
        self.k.expect_rank("k", 0)?;
        let index_type = self.index_type;
        ensure!(index_type.is_integer(), "needs an integer 'index_type', but got {index_type}");
        if let (Some(k), Some(size)) = (self.k.int(), self.input.dim_from_end(1).get()) {
            ensure!(to_size("k", k)? <= size, "needs 'k' to be at most {size}, but got {k}");
        }
        Ok(())
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let k = Dim::from(self.k.int().map(|k| to_size("k", k)).transpose()?);
        let values = match self.input.dims() {
            Some([outer @ .., _]) => self.input.with_dims(outer.iter().copied().chain([k]))?,
            _ => self.input.unranked()?,
        };
        let indices = values.with_element(self.index_type);
        Ok([values, indices])
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<[Expr<'b>; 2]> {
        let (x, k) = (b.expr(&self.input), to_size("k", self.k.fixed_int("k")?)?);
        // TensorFlow ranks -0 and 0 as equal, where the total order of `top_k` would not.
        let x = if x.dtype().is_float() { x.eq(0).select(0, x) } else { x };
        let top = b.build(NewOp::new::<chlo::TopK>(&[x.finish()?]).attribute("k", k))?;
        Ok([b.expr(top[0]), b.expr(top[1]).convert(self.index_type)])
    }
}

gradients! { |op, g|
    Sum(x) => unreduced(op, g).broadcast_to(x.shape());
    Mean(x, axes) => (unreduced(op, g) / reduced_count(x, axes).cast_like(g)).broadcast_to(x.shape());
    Max | Min(x, axes) -> y => unreduced(op, g).shared_among(x.eq(unreduced(op, y)), axes);
    Prod(x, axes) => unreduced(op, g).times(product_of_others(x, |name, x| x.keeping(name, axes)));
    EuclideanNorm(x) -> y => x * unreduced(op, g.real() / y);
    L2Loss(x) => x * g;
    Cumsum(_, axis) => backwards(op, "Cumsum", g, axis);
    Cumprod(x, axis) -> y => {
        // Only the first zero has a gradient, which is that of a one in its place.
        let zeros = x.is_zero().cast(DType::I32);
        let so_far = op.like_with("Cumsum", &[zeros, axis], |new| new.attribute("exclusive", true));
        let is_first = x.is_zero().and(so_far[0].is_zero());
        let without = op.like("Cumprod", &[is_first.select(x.scalar_like(1), x), axis]);
        let after = |products| backwards(op, "Cumsum", g.times(products), axis);
        is_first.select(after(without), after(y).div_no_nan(x.conj()))
    };
    CumulativeLogsumexp(x, axis) -> y => {
        let format = x.ty().dtype().and_then(DType::float_format);
        let lowest = x.scalar_like(format.map_or(f64::MIN, |format| -format.max_finite()));
        let [positive, negative] = [g, -g].map(|part| {
            let logs = part.is_positive().select(part.log() - y, lowest);
            (backwards(op, op.name, logs, axis) + x).exp()
        });
        positive - negative
    };
    TopKV2(x) => g.put_along(x, op.y[1], -1);
}

/// A value in the shape of a reduction's result, with size 1 for the axes that are gone.
pub(super) fn unreduced<'b>(op: &Backward<'b>, value: Term<'b>) -> Term<'b> {
    let (x, axes) = (op.x[0], op.x[1].axes_of(op.x[0]));
    match axes.known_ints() {
        _ if op.flag("keep_dims") => value,
        Some(axes) => {
            let axes = std::collections::BTreeSet::from_iter(axes);
            axes.into_iter().fold(value, |value, axis| value.expand_dims(axis as i32))
        }
        None => value.reshape(kept_sizes(x.shape(), axes)),
    }
}

/// `sizes` with 1 for each of `axes`, which count from the start.
pub(super) fn kept_sizes<'b>(sizes: Term<'b>, axes: Term<'b>) -> Term<'b> {
    let counts = axes.ones().segment_sum(axes, sizes.size());
    counts.is_zero().select(sizes, sizes.scalar_like(1))
}

/// How many elements of `x` make one of the result.
fn reduced_count<'b>(x: Term<'b>, axes: Term<'b>) -> Term<'b> {
    let one = axes.cast(DType::I32).scalar_like(1);
    match axes.axes_of(x).known_ints().map(std::collections::BTreeSet::from_iter) {
        Some(axes) => axes.into_iter().fold(one, |count, axis| count * x.length(axis as i32)),
        None => x.size() / kept_sizes(x.shape(), axes.axes_of(x)).product().maximum(one),
    }
}

/// For each element, the product of the others in its group, even where some are zero. `total` gives
/// each element the `Sum` or the `Prod` of its group.
pub(super) fn product_of_others<'b>(
    x: Term<'b>,
    total: impl Fn(&str, Term<'b>) -> Term<'b>,
) -> Term<'b> {
    let (one, is_zero) = (x.scalar_like(1), x.is_zero());
    let (factors, zeros) = (is_zero.select(one, x), is_zero.cast_like(x));
    let other_zeros = total("Sum", zeros) - zeros;
    // A single other zero stays a factor, for the sake of second derivatives.
    let lone = total("Sum", x.only_where(is_zero)) - x.only_where(is_zero);
    total("Prod", factors) / factors
        * other_zeros.is_zero().select(one, lone.only_where(other_zeros.eq(one)))
}

/// A scan as `op` makes it, from the other end.
fn backwards<'b>(op: &Backward<'b>, name: &str, x: Term<'b>, axis: Term<'b>) -> Term<'b> {
    op.like_with(name, &[x, axis], |new| new.attribute("reverse", !op.flag("reverse")))[0]
}
