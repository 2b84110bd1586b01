//! Ops that stand for several: those that TensorFlow's optimisers leave in frozen graphs. Each
//! lowers as its parts do, and the back end fuses them again.

use tenfold_ir::DeclaredTypes;

use super::convolution::{Conv, Conv2D, DepthwiseConv2dNative};
use super::matmul::MatMul;
use super::normalization::FusedBatchNormV3;
use super::padding::{MirrorMode, MirrorPad};
use super::prelude::*;
use super::resize::ResizeBilinear;
use super::window::{DataFormat, Padding};

family![
    FusedPadConv2D,
    FusedResizeAndPadConv2D,
    BatchNormWithGlobalNormalization,
    FusedConv2D,
    FusedConv3D,
    FusedDepthwiseConv2dNative,
    FusedMatMul,
    FusedBatchNormEx,
];

/// A part of a fused op, made from these of its fields. Before lowering it has no declared types.
macro_rules! part {
    ($view:ident of $op:ident { $($same:ident),* $(; $($field:ident: $value:expr),*)? }) => {
        $view { $($same: Clone::clone(&$op.$same),)* $($($field: $value,)*)? declared: DeclaredTypes::new(&[]) }
    };
}

/// Verifies a part, and gives the type of its result.
macro_rules! typed {
    ($part:expr) => {{
        let part = $part;
        part.verify().and_then(|()| part.infer())
    }};
}

macro_rules! lowered {
    ($b:ident, $part:expr) => {{
        let mut part = $part;
        part.declared = DeclaredTypes::new(&[part.infer()?]);
        part.lower($b)?
    }};
}

op! {
    /// `tf.MirrorPad` and then `tf.Conv2D`.
    Pure "tf.FusedPadConv2D" FusedPadConv2D(input: (T & Float), paddings: Index, filter: T)
        { mode: MirrorMode, strides: List<i64>, padding: Padding } -> output
}

impl FusedPadConv2D {
    fn pad(&self) -> MirrorPad {
        part!(MirrorPad of self { input, paddings, mode })
    }

    fn convolve(&self, input: Operand) -> Conv2D {
        part!(Conv2D of self {
            filter, strides, padding;
            input: input, use_cudnn_on_gpu: true, explicit_paddings: List::default(),
            data_format: DataFormat::Nhwc, dilations: List::default()
        })
    }
}

impl Rules for FusedPadConv2D {
    fn infer(&self) -> Result<Type> {
        let amounts = self.paddings.ints().unwrap_or_default();
        let is_spatial =
            amounts.iter().enumerate().all(|(at, &amount)| amount == 0 || (2..6).contains(&at));
        ensure!(is_spatial, "pads only rows and columns, but got {amounts:?}");
        self.filter.expect_shape(
            "filter",
            &Shape::from_iter([Dim::UNKNOWN, Dim::UNKNOWN, self.input.dim(3), Dim::UNKNOWN]),
        )?;
        typed!(self.convolve(retyped(&self.input, typed!(self.pad())?)))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(lowered!(b, self.convolve(b.operand(lowered!(b, self.pad()).finish()?))))
    }
}

/// Stands for a value that is not built yet.
fn retyped(operand: &Operand, ty: Type) -> Operand {
    Operand { value: operand.value, ty, constant: None }
}

op! {
    /// `tf.ResizeBilinear` and then `tf.FusedPadConv2D`.
    Pure "tf.FusedResizeAndPadConv2D"
    FusedResizeAndPadConv2D(input: (T & Float), size: Index, paddings: Index, filter: T)
        { resize_align_corners: bool = false, mode: MirrorMode, strides: List<i64>, padding: Padding } -> output
}

impl FusedResizeAndPadConv2D {
    fn resize(&self) -> ResizeBilinear {
        part!(ResizeBilinear of self {
            size; images: self.input.clone(), align_corners: self.resize_align_corners, half_pixel_centers: false
        })
    }

    fn rest(&self, input: Operand) -> FusedPadConv2D {
        part!(FusedPadConv2D of self { paddings, filter, mode, strides, padding; input: input })
    }
}

impl Rules for FusedResizeAndPadConv2D {
    fn infer(&self) -> Result<Type> {
        let resized = self.input.with_shape(typed!(self.resize())?.shape().clone())?;
        typed!(self.rest(retyped(&self.input, resized)))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.input).widened();
        let resized = self
            .resize()
            .blend(x, &self.resize().infer()?.static_dims()?)?
            .convert(self.input.dtype()?);
        Ok(lowered!(b, self.rest(b.operand(resized.finish()?))))
    }
}

op! {
    /// Batch normalisation by the mean `m` and the variance `v`.
    Pure "tf.BatchNormWithGlobalNormalization"
    BatchNormWithGlobalNormalization(t: (T & Float), m: T, v: T, beta: T, gamma: T)
        { variance_epsilon: f32, scale_after_normalization: bool } -> result
}

impl Rules for BatchNormWithGlobalNormalization {
    fn infer(&self) -> Result<Type> {
        self.t.expect_rank("t", 4)?;
        for (name, vector) in
            [("m", &self.m), ("v", &self.v), ("beta", &self.beta), ("gamma", &self.gamma)]
        {
            vector.expect_shape(name, &Shape::from_iter([self.t.dim(3)]))?;
        }
        Ok(self.t.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let [mean, variance, offset, scale] =
            [&self.m, &self.v, &self.beta, &self.gamma].map(|v| b.expr(v).widened());
        let factor = (variance + self.variance_epsilon).rsqrt();
        let factor = if self.scale_after_normalization { factor * scale } else { factor };
        Ok(b.expr(&self.t).precisely(|x| x * factor + (offset - mean * factor)))
    }
}

/// Declares an op that follows a product with the steps in `fused_ops`, which use up `args`.
macro_rules! with_epilogue {
    ($($name:literal $view:ident($first:ident, $second:ident) { $($attributes:tt)* } -> $result:ident;
       |$op:ident| $product:expr, $format:expr;)*) => {$(
        op! {
            /// A product, followed by the steps in `fused_ops`, which take their operands from `args`.
            Pure $name $view($first: (T & Float), $second: T, args: [Float]) {
                num_args: Option<usize>,
                fused_ops: List<Name> = List::default(),
                epsilon: f32 = 1e-4,
                leakyrelu_alpha: f32 = 0.2,
                $($attributes)*
            } -> $result
        }

        impl $view {
            fn epilogue(&self) -> Epilogue<'_> {
                let $op = self;
                let (epsilon, alpha) = ($op.epsilon, $op.leakyrelu_alpha);
                Epilogue { steps: &$op.fused_ops, args: &$op.args, epsilon, alpha, format: $format }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                let $op = self;
                $op.epilogue().verified(typed!($product)?)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let $op = self;
                $op.epilogue().apply(lowered!(b, $product))
            }

            fn flops(&self) -> u64 {
                let $op = self;
                let mut product = $product;
                product.declared = self.declared.clone();
                product.flops()
            }
        }
    )*};
}

tenfold_ir::attribute_enum! {
    /// The order of a filter's axes. Only kernels for 8-bit integers on a GPU have others.
    pub FilterFormat { Hwio = "HWIO" }
}

with_epilogue! {
    "tf._FusedConv2D" FusedConv2D(input, filter) {
        num_host_args: usize = 0,
        strides: List<i64>,
        padding: Padding,
        explicit_paddings: List<i64> = List::default(),
        data_format: DataFormat = DataFormat::Nhwc,
        filter_format: FilterFormat = FilterFormat::Hwio,
        dilations: List<i64> = [1; 4].into(),
        use_cudnn_on_gpu: bool = true,
    } -> output;
    |op| part!(Conv2D of op { input, filter, strides, padding, explicit_paddings, data_format, dilations, use_cudnn_on_gpu }),
    op.data_format;

    "tf._FusedConv3D" FusedConv3D(input, filter) {
        strides: List<i64>,
        padding: Padding,
        data_format: DataFormat = DataFormat::Ndhwc,
        dilations: List<i64> = [1; 5].into(),
        padding_list: List<i64> = List::default(),
    } -> output;
    |op| part!(Conv of op {
        input, filter, strides, data_format, dilations;
        padding: if op.padding_list.is_empty() { op.padding } else { Padding::Explicit },
        explicit_paddings: op.padding_list.clone(), batch_dims: 1, groups: 1
    }),
    op.data_format;

    "tf._FusedDepthwiseConv2dNative" FusedDepthwiseConv2dNative(input, filter) {
        strides: List<i64>,
        padding: Padding,
        data_format: DataFormat = DataFormat::Nhwc,
        dilations: List<i64> = [1; 4].into(),
    } -> output;
    |op| part!(DepthwiseConv2dNative of op { input, filter, strides, padding, data_format, dilations; explicit_paddings: List::default() }),
    op.data_format;

    "tf._FusedMatMul" FusedMatMul(a, b) { transpose_a: bool = false, transpose_b: bool = false, } -> product;
    |op| part!(MatMul of op { a, b, transpose_a, transpose_b; grad_a: false, grad_b: false }),
    DataFormat::Nhwc;
}

struct Epilogue<'a> {
    steps: &'a [Name],
    args: &'a [Operand],
    epsilon: f32,
    alpha: f32,
    format: DataFormat,
}

impl Epilogue<'_> {
    /// Each step with its operands.
    fn steps(&self) -> Result<Vec<(&str, &[Operand])>> {
        let (mut rest, mut steps) = (self.args, Vec::new());
        let wrong_count =
            || error!("has {} 'args' for the steps {:?}", self.args.len(), self.steps);
        for step in self.steps {
            let count = match step.as_str() {
                "FusedBatchNorm" => 4,
                "BiasAdd" | "Add" => 1,
                other => activation(other).map(|_| 0)?,
            };
            steps.push((step.as_str(), rest.split_off(..count).ok_or_else(wrong_count)?));
        }
        if rest.is_empty() { Ok(steps) } else { Err(wrong_count()) }
    }

    fn verified(&self, ty: Type) -> Result<Type> {
        let shape = ty.shape();
        let channels =
            shape.rank().map_or(Dim::UNKNOWN, |rank| shape.dim(self.format.channel_axis(rank)));
        for (step, args) in self.steps()? {
            for arg in args {
                let found = arg.shape();
                let fits = match step {
                    "Add" => found.broadcast(shape)?.is_compatible(shape),
                    _ => found.is_compatible(&Shape::from_iter([channels])),
                };
                ensure!(
                    fits,
                    "cannot apply {step} with an operand of shape {found} to a product of {shape}"
                );
            }
        }
        Ok(ty)
    }

    fn apply<'b>(&self, product: Expr<'b>) -> Result<Expr<'b>> {
        let mut x = product.widened();
        let spread =
            |vector: Expr<'b>| vector.along(self.format.channel_axis(product.rank()), product);
        for (step, args) in self.steps()? {
            let args: Vec<Expr> =
                args.iter().map(|arg| x.builder().expr(arg).convert(x.dtype())).collect();
            x = match (step, &args[..]) {
                ("BiasAdd", &[bias]) => x + spread(bias),
                (_, &[other]) => x + other,
                (_, &[scale, offset, mean, variance]) => {
                    let factor = scale * (variance + self.epsilon).rsqrt();
                    x * spread(factor) + spread(offset - mean * factor)
                }
                _ => activation(step)?(x, self.alpha),
            };
        }
        Ok(x.convert(product.dtype()))
    }
}

/// The function of a value and a leak's slope that has this name.
fn activation(name: &str) -> Result<fn(Expr, f32) -> Expr> {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
    Ok(match name {
        "Identity" => |x, _| x,
        "Relu" => |x, _| x.maximum(0),
        "Relu6" => |x, _| x.clamp(0, 6),
        "Elu" => |x, _| x.lt(0).select(x.expm1(), x),
        "LeakyRelu" => |x, alpha| x.gt(0).select(x, x * alpha),
        "Tanh" => |x, _| x.tanh(),
        "Sigmoid" => |x, _| x.logistic(),
        "GeluExact" => |x, _| 0.5 * x * (1 + (x * FRAC_1_SQRT_2).erf()),
        "GeluApproximate" => |x, _| {
            0.5 * x * (1 + (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x)).tanh())
        },
        "_MklSwish" => |x, _| x * x.logistic(),
        "_FusedHardSwish" => |x, _| x * (x + 3).clamp(0, 6) / 6,
        "Mish" | "_MklFusedMish" => |x, _| x * (x.maximum(0) + (-x.abs()).exp().log1p()).tanh(),
        _ => bail!("does not support the fused step '{name}'"),
    })
}

op! {
    /// `tf.FusedBatchNormV3`, then the addition of a side input, and then an activation.
    Pure "tf._FusedBatchNormEx"
    FusedBatchNormEx(x: (T & Float), scale: (U & Float), offset: U, mean: U, variance: U, side_input: [T]) {
        epsilon: f32 = 1e-4,
        exponential_avg_factor: f32 = 1.0,
        num_side_inputs: usize = 0,
        activation_mode: Name = "Identity".into(),
        data_format: DataFormat = DataFormat::Nhwc,
        is_training: bool = true,
    } -> y, batch_mean, batch_variance, reserve_space_1, reserve_space_2, reserve_space_3
}

impl FusedBatchNormEx {
    fn normalize(&self) -> FusedBatchNormV3 {
        part!(FusedBatchNormV3 of self { x, scale, offset, mean, variance, epsilon, exponential_avg_factor, data_format, is_training })
    }
}

impl Rules for FusedBatchNormEx {
    fn infer(&self) -> Result<Vec<Type>> {
        activation(&self.activation_mode)?;
        self.side_input
            .iter()
            .try_for_each(|side| side.expect_shape("side_input", self.x.shape()))?;
        typed!(self.normalize())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
        let mut results = self.normalize().lower(b)?;
        let sum = self.side_input.iter().fold(results[0], |sum, side| sum + b.expr(side));
        results[0] = activation(&self.activation_mode)?(sum, 0.2);
        Ok(results)
    }
}

gradients! { |op, g|
    BatchNormWithGlobalNormalization() => op.through(|x| {
        let factor = (x[2] + op.attribute::<f64>("variance_epsilon")?).rsqrt();
        let factor = if op.flag("scale_after_normalization") { factor * x[4] } else { factor };
        Ok(vec![(x[0] - x[1]) * factor + x[3]])
    })?;
}
