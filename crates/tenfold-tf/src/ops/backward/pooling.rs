//! The gradients of pools.

use std::ops::Range;

use tenfold_hlo::attributes::{Pairs, Window};
use tenfold_hlo::ops::SelectAndScatter;

use super::rows::add_rows;
use super::windows::{Windows, first_only};
use super::{put_back, spelled_shape, stand_in};
use crate::ops::numbers::{repeated, widen};
use crate::ops::pixels::sizes_of;
use crate::ops::pooling::{Pool, plain};
use crate::ops::prelude::*;
use crate::ops::window::{DataFormat, Padding};

/// The operands of a maximum's gradient, and the pool that they belong to.
struct Maxima<'a> {
    pool: Pool<'a>,
    output: &'a Operand,
    gradient: &'a Operand,
}

impl Maxima<'_> {
    /// A second gradient takes the shape of the input, and gives that of the output.
    fn result_type(&self, is_second: bool) -> Result<Type> {
        let (input, output) = (self.pool.input.shape(), self.pool.result_type()?);
        self.output.expect_shape("orig_output", output.shape())?;
        let (given, made) =
            if is_second { (input, output.shape()) } else { (output.shape(), input) };
        self.gradient.expect_shape("grad", given)?;
        self.gradient.with_shape(made.clone())
    }

    /// Each window's gradient goes to its first maximum.
    fn to_first<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, gradient) = (b.expr(self.pool.input), b.expr(self.gradient));
        if gradient.element_count() == 0 {
            return Ok(x.full_like(0));
        }
        let (window, scalar) = (self.pool.window()?, x.ty().with_shape(Shape::SCALAR));
        let pair = [scalar.clone(), scalar];
        let keeps = b.body(&pair, |x| Ok(vec![x[0].ge(x[1])]))?;
        let adds = b.body(&pair, |x| Ok(vec![x[0] + x[1]]))?;
        Ok(x.op::<SelectAndScatter>(&[gradient, x.scalar_like(0)], |op| {
            op.attribute("window_dimensions", self.pool.window_sizes())
                .attribute("window_strides", window.strides)
                .attribute("padding", Pairs(window.padding))
                .region(keeps)
                .region(adds)
        }))
    }

    fn windows(&self) -> Result<Windows<'_>> {
        Windows::new(&self.pool.placement, self.pool.input.static_dims()?, self.pool.taps())
    }

    /// TensorFlow's kernel for volumes gives it to every element that is about as large.
    fn to_all<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, gradient) = (b.expr(self.pool.input), b.expr(self.gradient));
        if gradient.element_count() == 0 {
            return Ok(b.full(gradient.dtype(), x.dims(), 0));
        }
        let windows = self.windows()?;
        let distances = windows.of(x, x.scalar_like(0)) - b.expr(self.output).expand_dims(-1);
        Ok(windows.put_back(distances.abs().lt(1e-5).select(gradient.expand_dims(-1), 0)))
    }

    /// Each window takes the gradient at its first maximum.
    fn at_first<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, gradient, windows) =
            (b.expr(self.pool.input), b.expr(self.gradient), self.windows()?);
        let everywhere = b.full(DType::Bool, x.dims(), true);
        let is_largest = windows.of(everywhere, everywhere.scalar_like(false))
            & windows.of(x, x.scalar_like(0)).eq(b.expr(self.output).expand_dims(-1));
        Ok(first_only(is_largest).select(windows.of(gradient, x.scalar_like(0)), 0).sum(-1))
    }
}

macro_rules! max_gradients {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($gradient:tt) $({ $explicit:ident })?
           rank $rank:literal, $format:ident, second $is_second:literal = $lower:ident;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(orig_input: (T & Real), orig_output: T, grad: $gradient) {
                ksize: List<i64>,
                strides: List<i64>,
                padding: Padding,
                $($explicit: List<i64> = List::default(),)?
                data_format: DataFormat = DataFormat::$format,
            } -> output
        }

        impl $view {
            fn maxima(&self) -> Maxima<'_> {
                #[allow(unused_mut)]
                let mut placement = plain($rank, self.data_format, &self.strides, self.padding);
                $(placement.explicit_paddings = &self.$explicit;)?
                let pool = Pool { input: &self.orig_input, sizes: &self.ksize, placement };
                Maxima { pool, output: &self.orig_output, gradient: &self.grad }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                self.maxima().result_type($is_second)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                self.maxima().$lower(b)
            }
        }
    )*};
}

max_gradients! {
    /// The gradient of `tf.MaxPool`, which goes to the first maximum of each window.
    "tf.MaxPoolGrad" MaxPoolGrad(T) { explicit_paddings } rank 4, Nhwc, second false = to_first;
    /// The gradient of `tf.MaxPool3D`, which goes to every maximum of each window.
    "tf.MaxPool3DGrad" MaxPool3DGrad(Float) rank 5, Ndhwc, second false = to_all;
    /// The gradient of `tf.MaxPoolGrad` for its `grad`.
    "tf.MaxPoolGradGrad" MaxPoolGradGrad(T) rank 4, Nhwc, second true = at_first;
    /// The gradient of `tf.MaxPool3DGrad` for its `grad`.
    "tf.MaxPool3DGradGrad" MaxPool3DGradGrad(T) rank 5, Ndhwc, second true = at_first;
}

macro_rules! max_gradients_v2 {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident second $is_second:literal = $lower:ident;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(orig_input: (T & Real), orig_output: T, grad: T, ksize: Index, strides: Index)
                { padding: Padding, data_format: DataFormat = DataFormat::Nhwc } -> output
        }

        impl $view {
            fn maxima<'a>(&'a self, sizes: &'a [i64], strides: &'a [i64]) -> Maxima<'a> {
                let placement = plain(4, self.data_format, strides, self.padding);
                let pool = Pool { input: &self.orig_input, sizes, placement };
                Maxima { pool, output: &self.orig_output, gradient: &self.grad }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                match (self.ksize.ints(), self.strides.ints()) {
                    (Some(sizes), Some(strides)) => self.maxima(&sizes, &strides).result_type($is_second),
                    _ => self.grad.with_shape(Shape::of_rank(4)),
                }
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                self.maxima(&self.ksize.fixed_ints("ksize")?, &self.strides.fixed_ints("strides")?).$lower(b)
            }
        }
    )*};
}

max_gradients_v2! {
    /// Like `tf.MaxPoolGrad`, with the window's sizes and strides as operands.
    "tf.MaxPoolGradV2" MaxPoolGradV2 second false = to_first;
    /// Like `tf.MaxPoolGradGrad`, with the window's sizes and strides as operands.
    "tf.MaxPoolGradGradV2" MaxPoolGradGradV2 second true = at_first;
}

op! {
    /// The gradient of `tf.MaxPoolWithArgmax`, which goes to the positions in `argmax`.
    Pure "tf.MaxPoolGradWithArgmax" MaxPoolGradWithArgmax(input: (T & Real), grad: T, argmax: Index) {
        ksize: List<i64>,
        strides: List<i64>,
        padding: Padding,
        include_batch_in_index: bool = false,
    } -> output
}

impl Rules for MaxPoolGradWithArgmax {
    fn infer(&self) -> Result<Type> {
        let placement = plain(4, DataFormat::Nhwc, &self.strides, self.padding);
        let output = Pool { input: &self.input, sizes: &self.ksize, placement }.result_type()?;
        self.grad.expect_shape("grad", output.shape())?;
        self.argmax.expect_shape("argmax", output.shape())?;
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, given) = (b.expr(&self.input), b.expr(&self.argmax).convert(DType::I64));
        let size = x.element_count() / x.dim(0);
        let start = b.iota(DType::I64, given.dims(), 0) * size;
        let inside = if self.include_batch_in_index { given - start } else { given };
        b.require(
            inside.in_range(size),
            "needs each 'argmax' inside its image, but got {}",
            &[given],
        );
        Ok(put_back(b.expr(&self.grad), inside + start, 0, x.element_count()).reshape(x.dims()))
    }
}

macro_rules! mean_gradients {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident rank $rank:literal, $format:ident;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(orig_input_shape: Index, grad: Float) {
                ksize: List<i64>,
                strides: List<i64>,
                padding: Padding,
                data_format: DataFormat = DataFormat::$format,
            } -> output
        }

        impl $view {
            fn pool<'a>(&'a self, input: &'a Operand) -> Pool<'a> {
                let placement = plain($rank, self.data_format, &self.strides, self.padding);
                Pool { input, sizes: &self.ksize, placement }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                let input = stand_in(&self.grad, spelled_shape("orig_input_shape", &self.orig_input_shape, $rank)?);
                self.grad.expect_shape("grad", self.pool(&input).result_type()?.shape())?;
                Ok(input.ty)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let input = stand_in(&self.grad, self.declared.sizes()?[..].into());
                Ok(spread(b, &self.pool(&input), b.expr(&self.grad).widened())?.convert(self.grad.dtype()?))
            }
        }
    )*};
}

mean_gradients! {
    /// The gradient of `tf.AvgPool` for an input of `orig_input_shape`.
    "tf.AvgPoolGrad" AvgPoolGrad rank 4, Nhwc;
    /// The gradient of `tf.AvgPool3D` for an input of `orig_input_shape`.
    "tf.AvgPool3DGrad" AvgPool3DGrad rank 5, Ndhwc;
}

/// Shares each window's gradient among its elements.
fn spread<'b>(b: &'b Lowering, pool: &Pool, gradient: Expr<'b>) -> Result<Expr<'b>> {
    let (image, stops) = (pool.input.static_dims()?, gradient.dims());
    if stops.contains(&0) {
        return Ok(b.full(gradient.dtype(), image, 0));
    }
    let (shares, sizes) = (gradient / pool.counts(b, gradient)?, pool.window_sizes());
    let Window { strides, padding, .. } = pool.window()?;
    let axes = 0..image.len();
    // The edges that make a tensor of these sizes cover the image, plus `extra` before it.
    let edges = |dims: &[usize], extra: &dyn Fn(usize) -> i64| -> Vec<(i64, i64)> {
        let beyond = |axis: usize| image[axis] as i64 + padding[axis].0 - dims[axis] as i64;
        axes.clone().map(|axis| (extra(axis) - padding[axis].0, beyond(axis))).collect()
    };
    if strides == sizes {
        let split = axes.clone().flat_map(|axis| [stops[axis], sizes[axis]]);
        let joined: Dims = axes.clone().map(|axis| stops[axis] * sizes[axis]).collect();
        let repeated = shares.broadcast_in_dim(split, axes.clone().map(|axis| 2 * axis));
        return Ok(repeated.reshape(&joined).pad(0, &edges(&joined, &|_| 0)));
    }
    let spans: Dims = axes.clone().map(|axis| (stops[axis] - 1) * strides[axis] + 1).collect();
    let gaps = strides.iter().map(|stride| stride - 1);
    let apart = shares.pad_interior(0, &edges(&spans, &|axis| sizes[axis] as i64 - 1), gaps);
    Ok(apart.reduce_window(&sizes, Window::default(), 0, |x, y| x + y))
}

/// The windows of a fractional pool.
struct Fractions {
    image: [usize; 4],
    /// Down and across.
    ranges: [Vec<Range<usize>>; 2],
}

impl Fractions {
    fn new(
        image: [usize; 4],
        gradient: &Operand,
        edges: [&Operand; 2],
        overlaps: bool,
    ) -> Result<Self> {
        let stops: [usize; 4] = sizes_of(gradient)?;
        let fits = (stops[0], stops[3]) == (image[0], image[3]);
        ensure!(fits, "has a gradient of shape {stops:?} for an input of shape {image:?}");
        let along = |axis: usize| -> Result<Vec<Range<usize>>> {
            let (edges, size) = (edges[axis - 1].i64s()?, image[axis]);
            let fits = edges.len() > stops[axis]
                && edges.is_sorted()
                && edges.iter().all(|&edge| (0..=size as i64).contains(&edge));
            ensure!(fits, "needs {} rising edges up to {size}, but got {edges:?}", stops[axis] + 1);
            let end = |edge: i64| (edge as usize + usize::from(overlaps)).min(size);
            Ok(edges
                .windows(2)
                .take(stops[axis])
                .map(|pair| pair[0] as usize..end(pair[1]))
                .collect())
        };
        Ok(Fractions { image, ranges: [along(1)?, along(2)?] })
    }

    /// The pixels of each window, counted through the whole batch.
    fn windows(&self) -> impl Iterator<Item = Vec<usize>> {
        let ([count, height, width, _], [down, across]) = (self.image, &self.ranges);
        let rows = (0..count).flat_map(move |image| down.iter().map(move |rows| (image, rows)));
        rows.flat_map(move |(image, rows)| {
            across.iter().map(move |columns| {
                let row = |y| columns.clone().map(move |x| (image * height + y) * width + x);
                rows.clone().flat_map(row).collect()
            })
        })
    }
}

host_op! {
    /// The gradient of `tf.FractionalAvgPool` for an input of `orig_input_tensor_shape`.
    Pure "tf.FractionalAvgPoolGrad" FractionalAvgPoolGrad(
        orig_input_tensor_shape: Index, out_backprop: Real, row_pooling_sequence: Index, col_pooling_sequence: Index
    ) { overlapping: bool = false } -> output
}

impl HostRules for FractionalAvgPoolGrad {
    fn infer(&self) -> Result<Type> {
        self.out_backprop.expect_rank("out_backprop", 4)?;
        let shape = spelled_shape("orig_input_tensor_shape", &self.orig_input_tensor_shape, 4)?;
        self.out_backprop.with_shape(shape)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (sizes, gradient) = (self.infer()?.static_dims()?, self.out_backprop.data()?);
        let image = std::array::from_fn(|axis| sizes[axis]);
        let edges = [&self.row_pooling_sequence, &self.col_pooling_sequence];
        let fractions = Fractions::new(image, &self.out_backprop, edges, self.overlapping)?;
        let mut shares = fractions.windows().enumerate().flat_map(|(window, pixels)| {
            let count = pixels.len() as f64;
            pixels.into_iter().map(move |pixel| (window, pixel, count))
        });
        // Integers are shared out exactly, and rounded at the end.
        add_rows(&gradient.cast(DType::F64)?, &sizes, image[3], &mut shares)?
            .cast(gradient.dtype())
            .map_err(Into::into)
    }
}

host_op! {
    /// The gradient of `tf.FractionalMaxPool`, which goes to the first maximum of each window.
    Pure "tf.FractionalMaxPoolGrad" FractionalMaxPoolGrad(
        orig_input: (T & Real), orig_output: T, out_backprop: T, row_pooling_sequence: Index, col_pooling_sequence: Index
    ) { overlapping: bool = false } -> output
}

impl HostRules for FractionalMaxPoolGrad {
    fn infer(&self) -> Result<Type> {
        self.orig_input.expect_rank("orig_input", 4)?;
        self.orig_output.expect_rank("orig_output", 4)?;
        self.out_backprop.expect_shape("out_backprop", self.orig_output.shape())?;
        Ok(self.orig_input.ty.clone())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let image @ [.., channels] = sizes_of::<4>(&self.orig_input)?;
        let edges = [&self.row_pooling_sequence, &self.col_pooling_sequence];
        let fractions = Fractions::new(image, &self.out_backprop, edges, self.overlapping)?;
        let (values, gradient) =
            (widen::<f64>(self.orig_input.data()?)?, self.out_backprop.data()?);
        let mut winners = repeated(&[gradient.len()], None)?;
        for (pixels, winners) in fractions.windows().zip(winners.chunks_mut(channels.max(1))) {
            for (channel, winner) in winners.iter_mut().enumerate() {
                let places = pixels.iter().map(|pixel| pixel * channels + channel);
                *winner =
                    places.reduce(|best, at| if values[at] > values[best] { at } else { best });
            }
        }
        let mut moves =
            winners.into_iter().enumerate().filter_map(|(from, to)| Some((from, to?, 1.0)));
        add_rows(gradient, &image, 1, &mut moves)
    }
}
