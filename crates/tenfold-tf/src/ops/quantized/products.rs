//! Matrix products and convolutions with quantized weights. A hybrid op takes floats, and quantizes
//! each element of their batch to 8 bits for itself.

use std::sync::Arc;

use prost::Message;
use tenfold_hlo::attributes::{ConvDimensions, Window};

use super::uniform::{Affine, quantized_binary_op};
use crate::ops::Padding;
use crate::ops::prelude::*;

/// The distances of `x` from a zero point, and their unit, for each index of the axis `batch`.
fn quantized_on_the_fly(x: Expr, batch: usize) -> [Expr; 2] {
    let (x, others) =
        (x.convert(DType::F32), Vec::from_iter((0..x.rank()).filter(|&axis| axis != batch)));
    let [min, max] = [x.min_keepdims(&others).minimum(0), x.max_keepdims(&others).maximum(0)]
        .map(|end| end.convert(DType::F64));
    let width = max.eq(min).select(255, max - min);
    let [unit, inverse] = [width / 255, 255 / width].map(|factor| factor.convert(DType::F32));
    let [below, above] = [min, max].map(|end| end / unit.convert(DType::F64));
    let zero = (128 - below).lt(127 + above).select(-128 - below, 127 - above).clamp(-128, 127);
    let zero = zero.round_nearest_afz().convert(DType::I32);
    [((x * inverse + 0.5).floor().convert(DType::I32) + zero).clamp(-128, 127) - zero, unit]
}

fn dot_type(lhs: &Operand, rhs: &Operand, element: Type) -> Result<Type> {
    lhs.expect_rank("lhs", 2)?;
    rhs.expect_shape("rhs", &[lhs.dim(1), Dim::UNKNOWN][..].into())?;
    Ok(Type::tensor([lhs.dim(0), rhs.dim(1)][..].into(), element))
}

/// Weights may have a quantization for each result feature, on their axis `features`. Gives that
/// quantization as it lies in the result.
fn in_result(weights: Affine, [features, in_result]: [usize; 2]) -> Result<Affine> {
    let Affine(scales, zeros, axis) = weights;
    ensure!(
        axis == -1 || axis == features as i64,
        "needs 'rhs_quantization_axis' to be -1 or {features}, but got {axis}"
    );
    Ok(Affine(scales, zeros, if axis == -1 { -1 } else { in_result as i64 }))
}

/// The sums of products of two quantized operands, in the result's scale.
fn rescaled_sums<'b>(
    b: &'b Lowering,
    sums: Expr<'b>,
    [left, right, to]: [Affine; 3],
    features: [usize; 2],
) -> Result<Expr<'b>> {
    ensure!(left.2 == -1, "needs one quantization for all of 'lhs'");
    let [left, right] = [left, in_result(right, features)?]
        .map(|each| each.scales(b, sums.rank()).convert(DType::F64));
    Ok(to.rescaled(b, sums, left * right))
}

quantized_binary_op! {
    /// The product of two quantized matrices.
    "tf.UniformQuantizedDot" UniformQuantizedDot { element "Tout": Type => derived::element }
}

impl Rules for UniformQuantizedDot {
    fn infer(&self) -> Result<Type> {
        self.verified(dot_type(&self.lhs, &self.rhs, self.element.clone())?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let affines @ [left, right, to] = self.affines();
        let sums = left.centered(b, &self.lhs)?.matmul(right.centered(b, &self.rhs)?);
        to.stored(b, rescaled_sums(b, sums, affines, [1, 1])?, self.limits(), &self.element)
    }
}

/// Declares an op on floats and quantized weights, which has `weights` for their quantization.
macro_rules! hybrid_op {
    ($(#[doc = $doc:literal])* $name:literal $view:ident { $($attributes:tt)* }) => {
        op! {
            $(#[doc = $doc])*
            Pure $name $view(lhs: Float, rhs: Tensor, rhs_scales: Float, rhs_zero_points: Int) {
                rhs_quantization_axis: i64 = -1,
                rhs_quantization_min_val: i32,
                rhs_quantization_max_val: i32,
                $($attributes)*
            } -> output
        }

        impl $view {
            fn weights(&self) -> Affine<'_> {
                Affine(&self.rhs_scales, &self.rhs_zero_points, self.rhs_quantization_axis)
            }
        }
    };
}

hybrid_op! {
    /// The product of a float matrix and a quantized one.
    "tf.UniformQuantizedDotHybrid" UniformQuantizedDotHybrid {}
}

impl Rules for UniformQuantizedDotHybrid {
    fn infer(&self) -> Result<Type> {
        self.weights().verify(&self.rhs.ty)?;
        dot_type(&self.lhs, &self.rhs, DType::F32.into())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let [x, unit] = quantized_on_the_fly(b.expr(&self.lhs), 0);
        let sums = x.matmul(self.weights().centered(b, &self.rhs)?);
        Ok(sums.convert(DType::F32) * unit * in_result(self.weights(), [1, 1])?.scales(b, 2))
    }
}

/// The attribute `dimension_numbers`.
#[derive(Clone, PartialEq, Message)]
struct StoredDimensions {
    #[prost(uint32, tag = "1")]
    input_batch: u32,
    #[prost(uint32, tag = "2")]
    input_feature: u32,
    #[prost(uint32, repeated, tag = "3")]
    input_spatial: Vec<u32>,
    #[prost(uint32, tag = "4")]
    kernel_input: u32,
    #[prost(uint32, tag = "5")]
    kernel_output: u32,
    #[prost(uint32, repeated, tag = "6")]
    kernel_spatial: Vec<u32>,
    #[prost(uint32, tag = "7")]
    output_batch: u32,
    #[prost(uint32, tag = "8")]
    output_feature: u32,
    #[prost(uint32, repeated, tag = "9")]
    output_spatial: Vec<u32>,
}

/// A convolution of tensors whose axes may be in any order.
struct Geometry<'a> {
    /// For the input, the kernel and the result: the axis of the batch or the result's features,
    /// that of the other features, and the spatial ones.
    orders: [Vec<usize>; 3],
    /// The strides, and the dilations of the input and the kernel.
    steps: [Vec<usize>; 3],
    padding: (Padding, &'a [i64]),
    /// Of the batch, and of the features.
    groups: [usize; 2],
}

impl<'a> Geometry<'a> {
    fn new(
        rank: usize,
        numbers: &[u8],
        steps: [&List<usize>; 3],
        padding: (Padding, &'a [i64]),
        groups: [usize; 2],
    ) -> Result<Self> {
        let stored = StoredDimensions::decode(numbers)
            .map_err(|_| error!("has corrupt 'dimension_numbers'"))?;
        let order = |first: u32, second: u32, spatial: &[u32]| match numbers {
            [] => Vec::from_iter(0..rank),
            _ => [first, second].iter().chain(spatial).map(|&axis| axis as usize).collect(),
        };
        let orders = [
            order(stored.input_batch, stored.input_feature, &stored.input_spatial),
            order(stored.kernel_output, stored.kernel_input, &stored.kernel_spatial),
            order(stored.output_batch, stored.output_feature, &stored.output_spatial),
        ];
        let is_complete =
            |order: &Vec<usize>| order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
        ensure!(
            rank >= 2 && orders.iter().all(is_complete),
            "needs 'dimension_numbers' for rank {rank}, but got {orders:?}"
        );
        let steps =
            steps.map(|list| if list.is_empty() { vec![1; rank - 2] } else { list.to_vec() });
        let is_fit = |list: &Vec<usize>| {
            list.len() == rank - 2 && list.iter().all(|step| (1..1 << 31).contains(step))
        };
        ensure!(
            steps.iter().all(is_fit),
            "needs a positive stride and dilation for each spatial axis, but got {steps:?}"
        );
        let count = if padding.0 == Padding::Explicit { 2 * (rank - 2) } else { 0 };
        let is_fit = padding.1.len() == count
            && padding.1.iter().all(|amount| (0..1 << 31).contains(amount));
        ensure!(is_fit, "needs {count} amounts of 'explicit_padding', but got {:?}", padding.1);
        ensure!(
            groups.iter().all(|count| (1..1 << 16).contains(count)),
            "cannot have {groups:?} groups"
        );
        Ok(Geometry { orders, steps, padding, groups })
    }

    /// The padding of a spatial axis, and the result's size along it.
    fn along(&self, axis: usize, sizes: [usize; 2]) -> ((i64, i64), usize) {
        let dilated = |at: usize| {
            (sizes[at] as i128 - 1).max(0) * self.steps[at + 1][axis] as i128
                + i128::from(sizes[at] > 0)
        };
        let (input, kernel, stride) = (dilated(0), dilated(1), self.steps[0][axis] as i128);
        let missing = (((input + stride - 1) / stride - 1) * stride + kernel - input).max(0) as i64;
        let padding = match self.padding {
            (Padding::Same, _) => (missing / 2, missing - missing / 2),
            (Padding::Explicit, amounts) => (amounts[2 * axis], amounts[2 * axis + 1]),
            _ => (0, 0),
        };
        let room = input + i128::from(padding.0) + i128::from(padding.1) - kernel;
        (padding, if room < 0 { 0 } else { (room / stride + 1) as usize })
    }

    fn result_shape(&self, lhs: &Operand, rhs: &Operand) -> Result<Shape> {
        let [input, kernel, result] = &self.orders;
        rhs.expect_rank("rhs", input.len())?;
        let mut dims = vec![Dim::UNKNOWN; input.len()];
        (dims[result[0]], dims[result[1]]) =
            (lhs.dim(input[0]).map(|batch| batch / self.groups[0]), rhs.dim(kernel[0]));
        for at in 2..dims.len() {
            let sizes = lhs.dim(input[at]).get().zip(rhs.dim(kernel[at]).get());
            dims[result[at]] = sizes.map(|sizes| self.along(at - 2, sizes.into()).1).into();
        }
        Ok(dims[..].into())
    }

    /// Convolves each group of the batch with its part of the kernel. `finish` gets the sums in the
    /// default order, with the part of the batch that they are for.
    fn convolve<'b>(
        &self,
        x: Expr<'b>,
        kernel: Expr<'b>,
        finish: impl Fn(Expr<'b>, std::ops::Range<usize>) -> Expr<'b>,
    ) -> Result<Expr<'b>> {
        let (x, kernel, spatial) =
            (x.transpose(&self.orders[0]), kernel.transpose(&self.orders[1]), self.steps[0].len());
        let [groups, feature_groups] = self.groups;
        let divides = x.dim(0).is_multiple_of(groups) && kernel.dim(0).is_multiple_of(groups);
        ensure!(
            divides,
            "cannot split {} inputs and {} features into {groups} groups",
            x.dim(0),
            kernel.dim(0)
        );
        let padding = (0..spatial)
            .map(|axis| self.along(axis, [x.dim(axis + 2), kernel.dim(axis + 2)]).0)
            .collect();
        let [strides, base_dilations, window_dilations] = self.steps.clone();
        let window = Window { strides, padding, base_dilations, window_dilations };
        let dimensions = ConvDimensions {
            kernel_output_feature_dimension: 0,
            kernel_input_feature_dimension: 1,
            kernel_spatial_dimensions: (2..spatial + 2).collect(),
            ..ConvDimensions::channels_first(spatial)
        };
        let group = |group: usize| {
            let part = |all: Expr| all.dim(0) / groups * group..all.dim(0) / groups * (group + 1);
            let kernel = kernel.slice_axis(0, part(kernel));
            finish(
                x.slice_axis(0, part(x)).convolution(
                    kernel,
                    dimensions.clone(),
                    window.clone(),
                    feature_groups,
                ),
                part(x),
            )
        };
        let sums = x.builder().concatenate(&(0..groups).map(group).collect::<Vec<_>>(), 1);
        Ok(sums.transpose(
            (0..spatial + 2).filter_map(|axis| self.orders[2].iter().position(|&at| at == axis)),
        ))
    }

    /// The axis of the result's features, in the kernel and in the result.
    fn features(&self) -> [usize; 2] {
        [self.orders[1][0], self.orders[2][1]]
    }
}

macro_rules! convolution_op {
    ($declare:ident $(#[doc = $doc:literal])* $name:literal $view:ident { $($attributes:tt)* }) => {
        $declare! {
            $(#[doc = $doc])*
            $name $view {
                window_strides: List<usize> = List::default(),
                padding: Padding,
                explicit_padding: List<i64> = List::default(),
                lhs_dilation: List<usize> = List::default(),
                rhs_dilation: List<usize> = List::default(),
                batch_group_count: usize = 1,
                feature_group_count: usize = 1,
                dimension_numbers: Arc<[u8]> = [].into(),
                $($attributes)*
            }
        }

        impl $view {
            fn geometry(&self, rank: usize) -> Result<Geometry<'_>> {
                let steps = [&self.window_strides, &self.lhs_dilation, &self.rhs_dilation];
                let groups = [self.batch_group_count, self.feature_group_count];
                Geometry::new(rank, &self.dimension_numbers, steps, (self.padding, &self.explicit_padding), groups)
            }

            fn shape(&self) -> Result<Shape> {
                self.lhs.rank().map_or(Ok(Shape::UNRANKED), |rank| self.geometry(rank)?.result_shape(&self.lhs, &self.rhs))
            }
        }
    };
}

convolution_op! {
    quantized_binary_op
    /// The convolution of quantized tensors. By default the batch and the features come first.
    "tf.UniformQuantizedConvolution" UniformQuantizedConvolution { element "Tout": Type => derived::element }
}

impl Rules for UniformQuantizedConvolution {
    fn infer(&self) -> Result<Type> {
        self.verified(Type::tensor(self.shape()?, self.element.clone()))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let affines @ [left, right, to] = self.affines();
        let x = left.centered(b, &self.lhs)?;
        let geometry = self.geometry(x.rank())?;
        let sums = geometry.convolve(x, right.centered(b, &self.rhs)?, |sums, _| sums)?;
        to.stored(
            b,
            rescaled_sums(b, sums, affines, geometry.features())?,
            self.limits(),
            &self.element,
        )
    }
}

convolution_op! {
    hybrid_op
    /// The convolution of floats with a quantized kernel.
    "tf.UniformQuantizedConvolutionHybrid" UniformQuantizedConvolutionHybrid {}
}

impl Rules for UniformQuantizedConvolutionHybrid {
    fn infer(&self) -> Result<Type> {
        self.weights().verify(&self.rhs.ty)?;
        Ok(Type::tensor(self.shape()?, DType::F32))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.lhs);
        let geometry = self.geometry(x.rank())?;
        let [x, units] = quantized_on_the_fly(x, geometry.orders[0][0]);
        let scaled = |sums: Expr<'b>, batch| {
            sums.convert(DType::F32) * units.flatten().slice_axis(0, batch).along(0, sums)
        };
        let sums = geometry.convolve(x, self.weights().centered(b, &self.rhs)?, scaled)?;
        Ok(sums * in_result(self.weights(), geometry.features())?.scales(b, x.rank()))
    }
}
