//! Reductions, pooling and sorting.

use tenfold_ir::{DType, NewOp, Region, Result, Scalar, Shape, Type, error};

use super::product::unless_empty;
use super::{Axes, Axis, Build, Expr, IntoExpr, Sizes, values};
use crate::attributes::{ComparisonDirection, Pairs, Window};
use crate::ops;

macro_rules! reductions {
    ($($name:ident $keepdims:ident: $init:expr, $combine:expr;)*) => {
        $(pub fn $name(self, axes: impl Axes) -> Expr<'b> {
            let init: fn(Expr) -> Scalar = $init;
            self.reduce(axes, init(self), $combine)
        }

        #[doc = concat!("Like [`Expr::", stringify!($name), "`], keeping the axes with size 1.")]
        pub fn $keepdims(self, axes: impl Axes) -> Expr<'b> {
            let axes = self.axes(axes);
            self.$name(&axes).reshape(self.kept_dims(&axes))
        })*
    };
}

impl<'b> Expr<'b> {
    reductions! {
        sum sum_keepdims: |_| Scalar::Int(0), |a, b| a + b;
        prod prod_keepdims: |_| Scalar::Int(1), |a, b| a * b;
        max max_keepdims: |x| x.lowest(), Expr::maximum;
        min min_keepdims: |x| x.highest(), Expr::minimum;
        all all_keepdims: |_| Scalar::Bool(true), |a, b| a & b;
        any any_keepdims: |_| Scalar::Bool(false), |a, b| a | b;
    }

    /// The sizes with those of `axes` set to 1.
    pub fn kept_dims(self, axes: &[usize]) -> tenfold_ir::Dims {
        let dims = self.dims();
        (0..dims.len()).map(|axis| if axes.contains(&axis) { 1 } else { dims[axis] }).collect()
    }

    /// The lowest value of this element type: the start of a maximum.
    pub fn lowest(self) -> Scalar {
        let range = self.dtype().integer_range();
        range.map_or(Scalar::Float(-highest_float(self.dtype())), |(min, _)| min.into())
    }

    /// The highest value of this element type: the start of a minimum.
    pub fn highest(self) -> Scalar {
        let range = self.dtype().integer_range();
        range.map_or(Scalar::Float(highest_float(self.dtype())), |(_, max)| max.into())
    }

    /// Removes `axes` by combining their elements, in any order, starting from `init`.
    pub fn reduce(
        self,
        axes: impl Axes,
        init: impl IntoExpr<'b>,
        combine: impl FnOnce(Expr<'b>, Expr<'b>) -> Expr<'b>,
    ) -> Expr<'b> {
        Expr::reduce_together([self], axes, [init.beside(self)], |[a], [b]| [combine(a, b)])[0]
    }

    /// Like [`Expr::reduce`], for several tensors of one shape.
    pub fn reduce_together<const N: usize>(
        inputs: [Expr<'b>; N],
        axes: impl Axes,
        inits: [Expr<'b>; N],
        combine: impl FnOnce([Expr<'b>; N], [Expr<'b>; N]) -> [Expr<'b>; N],
    ) -> [Expr<'b>; N] {
        let Some(&first) = inputs.first() else { return inputs };
        let mut axes = first.axes(axes);
        axes.sort_unstable();
        let build = || {
            let op = NewOp::new::<ops::Reduce>(&values(inputs.iter().chain(&inits))?);
            first.b.build(op.attribute("dimensions", axes).region(combiner(inputs, combine)?))
        };
        let results = Expr::from_results(first.b, N, build());
        std::array::from_fn(|index| results[index])
    }

    /// Combines the elements in each window of `sizes`; padding holds `init`.
    pub fn reduce_window(
        self,
        sizes: impl Sizes,
        window: Window,
        init: impl IntoExpr<'b>,
        combine: impl FnOnce(Expr<'b>, Expr<'b>) -> Expr<'b>,
    ) -> Expr<'b> {
        self.attempt(|| {
            let op = NewOp::new::<ops::ReduceWindow>(&values(&[self, init.beside(self)])?)
                .attribute("window_dimensions", sizes.sizes().into_vec())
                .attribute("window_strides", unless_empty(window.strides))
                .attribute("base_dilations", unless_empty(window.base_dilations))
                .attribute("window_dilations", unless_empty(window.window_dilations))
                .attribute("padding", unless_empty(window.padding).map(Pairs))
                .region(combiner([self], |[a], [b]| [combine(a, b)])?);
            self.b.build_one(op)
        })
    }

    /// The first index of the largest element along `axis`. NaN counts as the largest.
    pub fn argmax(self, axis: impl Axis, index_type: DType) -> Expr<'b> {
        self.extreme_index(self.axis(axis), index_type, ComparisonDirection::Gt, self.lowest())
    }

    /// The first index of the smallest element along `axis`. NaN counts as the smallest.
    pub fn argmin(self, axis: impl Axis, index_type: DType) -> Expr<'b> {
        self.extreme_index(self.axis(axis), index_type, ComparisonDirection::Lt, self.highest())
    }

    fn extreme_index(
        self,
        axis: usize,
        index_type: DType,
        beats: ComparisonDirection,
        worst: Scalar,
    ) -> Expr<'b> {
        let indices = self.b.iota(index_type, self.dims(), axis);
        let inits = [self.scalar_like(worst), indices.scalar_like(0)];
        let [_, index] = Expr::reduce_together([self, indices], axis, inits, |[a, i], [b, j]| {
            let wins = a.compare(beats, b) | a.is_nan();
            let is_first = wins | (a.eq(b) & i.lt(j));
            [wins.select(a, b), is_first.select(i, j)]
        });
        index
    }

    /// Sorts along `axis`, ascending, with floats in their total order.
    pub fn sort(self, axis: impl Axis) -> Expr<'b> {
        let less =
            |[a]: [Expr<'b>; 1], [b]: [Expr<'b>; 1]| a.compare_total(ComparisonDirection::Lt, b);
        Expr::sort_together([self], axis, less)[0]
    }

    /// Sorts tensors of one shape along `axis`, stably; `goes_before` gets two elements of each.
    pub fn sort_together<const N: usize>(
        inputs: [Expr<'b>; N],
        axis: impl Axis,
        goes_before: impl FnOnce([Expr<'b>; N], [Expr<'b>; N]) -> Expr<'b>,
    ) -> [Expr<'b>; N] {
        let Some(&first) = inputs.first() else { return inputs };
        let build = || {
            let types: Vec<Type> =
                inputs.iter().flat_map(|&x| [scalar_type(x), scalar_type(x)]).collect();
            let op = NewOp::new::<ops::Sort>(&values(&inputs)?)
                .attribute("dimension", first.axis(axis))
                .attribute("is_stable", true);
            let comparator = first.b.body(&types, |x| {
                let side = |side: usize| std::array::from_fn(|index| x[2 * index + side]);
                Ok(vec![goes_before(side(0), side(1))])
            })?;
            first.b.build(op.region(comparator))
        };
        let results = Expr::from_results(first.b, N, build());
        std::array::from_fn(|index| results[index])
    }
}

fn highest_float(dtype: DType) -> f64 {
    let bounded = dtype.float_format().filter(|format| !format.has_infinity());
    bounded.map_or(f64::INFINITY, |format| format.max_finite())
}

fn scalar_type(expr: Expr) -> Type {
    expr.ty().with_shape(Shape::SCALAR)
}

fn combiner<'b, const N: usize>(
    inputs: [Expr<'b>; N],
    combine: impl FnOnce([Expr<'b>; N], [Expr<'b>; N]) -> [Expr<'b>; N],
) -> Result<Region> {
    let first = inputs.first().ok_or_else(|| error!("needs at least one input"))?;
    let types: Vec<Type> = inputs.iter().chain(&inputs).copied().map(scalar_type).collect();
    first.b.body(&types, |x| {
        let side = |start: usize| std::array::from_fn(|index| x[start + index]);
        Ok(combine(side(0), side(N)).to_vec())
    })
}
