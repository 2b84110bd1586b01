//! The gradients of convolutions' filters. Those of their inputs are the transposed convolutions.

use tenfold_hlo::attributes::{ConvDimensions, Pairs};
use tenfold_hlo::ops::Convolution;

use super::{spelled_shape, stand_in};
use crate::ops::convolution::convolved_shape;
use crate::ops::operands::elements;
use crate::ops::prelude::*;
use crate::ops::window::{DataFormat, Padding, Placement};

/// `$filter` gives the filter's shape. Options that an op lacks have their usual values.
macro_rules! filter_gradients {
    ($($(#[doc = $doc:literal])*
       $name:literal $view:ident($second:ident: $constraint:ident) rank $rank:literal
           { $(cudnn $cudnn:ident,)? $(margins $margins:ident,)? $(format $format:ident = $default:ident,)? }
           depthwise $is_depthwise:literal = |$op:ident| $filter:expr;)*) => {$(
        op! {
            $(#[doc = $doc])*
            Pure $name $view(input: (T & Float), $second: $constraint, out_backprop: T) {
                strides: List<i64>,
                $($cudnn: bool = true,)?
                padding: Padding,
                $($margins: List<i64> = List::default(),)?
                $($format: DataFormat = DataFormat::$default,)?
                dilations: List<i64> = [1; $rank].into(),
            } -> output
        }

        impl $view {
            fn parts(&self) -> FilterGradient<'_> {
                let placement = Placement {
                    rank: $rank,
                    format: [$(self.$format,)? DataFormat::Nhwc][0],
                    strides: &self.strides,
                    dilations: &self.dilations,
                    padding: self.padding,
                    explicit_paddings: [$(&self.$margins[..],)? &[]][0],
                };
                FilterGradient { input: &self.input, gradient: &self.out_backprop, placement }
            }
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                let $op = self;
                self.parts().result_type($filter, $is_depthwise)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                self.parts().lower(b, &self.declared.sizes()?, $is_depthwise)
            }

            fn flops(&self) -> u64 {
                self.parts().flops(self.declared.elements())
            }
        }
    )*};
}

filter_gradients! {
    /// The gradient of `tf.Conv2D` for a filter of `filter_sizes`.
    "tf.Conv2DBackpropFilter" Conv2DBackpropFilter(filter_sizes: Index) rank 4
        { cudnn use_cudnn_on_gpu, margins explicit_paddings, format data_format = Nhwc, }
        depthwise false = |op| spelled_shape("filter_sizes", &op.filter_sizes, 4)?;
    /// The gradient of `tf.Conv2D` for a filter of the shape of `filter`.
    "tf.Conv2DBackpropFilterV2" Conv2DBackpropFilterV2(filter: T) rank 4
        { cudnn use_cudnn_on_gpu, margins explicit_paddings, format data_format = Nhwc, }
        depthwise false = |op| op.filter.shape().clone();
    /// The gradient of `tf.Conv3D` for a filter of the shape of `filter`.
    "tf.Conv3DBackpropFilter" Conv3DBackpropFilter(filter: T) rank 5 {}
        depthwise false = |op| op.filter.shape().clone();
    /// The gradient of `tf.Conv3D` for a filter of `filter_sizes`.
    "tf.Conv3DBackpropFilterV2" Conv3DBackpropFilterV2(filter_sizes: Index) rank 5
        { format data_format = Ndhwc, }
        depthwise false = |op| spelled_shape("filter_sizes", &op.filter_sizes, 5)?;
    /// The gradient of `tf.DepthwiseConv2dNative` for a filter of `filter_sizes`.
    "tf.DepthwiseConv2dNativeBackpropFilter" DepthwiseConv2dNativeBackpropFilter(filter_sizes: Index) rank 4
        { margins explicit_paddings, format data_format = Nhwc, }
        depthwise true = |op| spelled_shape("filter_sizes", &op.filter_sizes, 4)?;
}

struct FilterGradient<'a> {
    input: &'a Operand,
    gradient: &'a Operand,
    placement: Placement<'a>,
}

impl FilterGradient<'_> {
    fn result_type(&self, filter: Shape, is_depthwise: bool) -> Result<Type> {
        self.input.expect_rank("input", self.placement.rank)?;
        let filter = stand_in(self.input, filter);
        let forward = convolved_shape(self.input.shape(), &filter, &self.placement, is_depthwise)?;
        self.gradient.expect_shape("out_backprop", &forward)?;
        Ok(filter.ty)
    }

    /// Slides the gradient over the input. The batch is what is summed, so it takes the place of
    /// the channels, and strides and dilations change places too.
    fn lower<'b>(&self, b: &'b Lowering, sizes: &[usize], is_depthwise: bool) -> Result<Expr<'b>> {
        let (x, gradient) = (b.expr(self.input), b.expr(self.gradient));
        if x.element_count() == 0 || gradient.element_count() == 0 {
            return Ok(b.full(x.dtype(), sizes, 0));
        }
        let (placement, spatial_rank) = (&self.placement, sizes.len() - 2);
        let (taps, channel_axis) = (&sizes[..spatial_rank], placement.channel_axis());
        let forward = placement.window(&x.dims(), taps)?;
        let paths = placement.spatial_axes().zip(placement.paths(&x.dims(), taps)?);
        let padding = paths.map(|(axis, path)| {
            let reach = (path.stops as i64 - 1) * placement.strides[axis] + path.extent;
            (path.padding.0, reach - x.dim(axis) as i64 - path.padding.0)
        });
        let dimensions = ConvDimensions {
            input_batch_dimension: channel_axis,
            input_feature_dimension: 0,
            input_spatial_dimensions: placement.spatial_axes().collect(),
            kernel_input_feature_dimension: 0,
            kernel_output_feature_dimension: channel_axis,
            kernel_spatial_dimensions: placement.spatial_axes().collect(),
            output_batch_dimension: spatial_rank,
            output_feature_dimension: spatial_rank + 1,
            output_spatial_dimensions: (0..spatial_rank).collect(),
        };
        let groups = x.dim(channel_axis) / if is_depthwise { 1 } else { sizes[spatial_rank] };
        let filter = x.op::<Convolution>(&[gradient], |op| {
            op.attribute("dimension_numbers", dimensions)
                .attribute("window_strides", forward.window_dilations)
                .attribute("padding", Pairs(padding.collect()))
                .attribute("rhs_dilation", forward.strides)
                .attribute("feature_group_count", 1_usize)
                .attribute("batch_group_count", groups)
        });
        Ok(filter.reshape(sizes))
    }

    fn flops(&self, weights: u64) -> u64 {
        let axes = super::other_axes(self.placement.rank, self.placement.channel_axis());
        let pixels: Shape = axes.into_iter().map(|axis| self.gradient.dim(axis)).collect();
        weights.saturating_mul(elements(&pixels)).saturating_mul(2)
    }
}
