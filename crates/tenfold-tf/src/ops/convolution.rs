//! Convolutions. A filter's axes are always space, input channels, output channels.

use tenfold_hlo::attributes::{ConvDimensions, Window};

use super::operands::elements;
use super::prelude::*;
use super::window::{DataFormat, Padding, Placement};

family![Conv2D, Conv3D, Conv, DepthwiseConv2dNative, Conv2DBackpropInput, Conv3DBackpropInputV2];

/// The placement that an op's attributes give.
macro_rules! placement {
    ($op:ident, $rank:expr, $explicit_paddings:expr) => {
        Placement {
            rank: $rank,
            format: $op.data_format,
            strides: &$op.strides,
            dilations: &$op.dilations,
            padding: $op.padding,
            explicit_paddings: $explicit_paddings,
        }
    };
}

/// Gives the rules of an op that is nothing but the [`Forward`] or [`Transposed`] that it builds.
macro_rules! rules_from {
    ($view:ident, |$op:ident| $parts:expr) => {
        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                let $op = self;
                $op.filter.with_shape($parts.shape()?)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let $op = self;
                $parts.lower(b, &self.declared.sizes()?)
            }

            fn flops(&self) -> u64 {
                let $op = self;
                $parts.flops(self.declared.elements())
            }
        }
    };
}

op! {
    /// Slides `filter` over images. If it takes fewer channels than they have, these form groups.
    Pure "tf.Conv2D" Conv2D(input: (T & Real), filter: T) {
        strides: List<i64>,
        use_cudnn_on_gpu: bool = true,
        padding: Padding,
        explicit_paddings: List<i64> = List::default(),
        data_format: DataFormat = DataFormat::Nhwc,
        dilations: List<i64> = [1; 4].into(),
    } -> output
}

rules_from!(Conv2D, |op| Forward::new(
    &op.input,
    &op.filter,
    placement!(op, 4, &op.explicit_paddings)
));

op! {
    /// Slides `filter` over volumes.
    Pure "tf.Conv3D" Conv3D(input: (T & Float), filter: T) {
        strides: List<i64>,
        padding: Padding,
        data_format: DataFormat = DataFormat::Ndhwc,
        dilations: List<i64> = [1; 5].into(),
    } -> output
}

rules_from!(Conv3D, |op| Forward::new(&op.input, &op.filter, placement!(op, 5, &[])));

op! {
    /// Slides filters over each channel alone; the last axis of `filter` counts them.
    Pure "tf.DepthwiseConv2dNative" DepthwiseConv2dNative(input: (T & Float), filter: T) {
        strides: List<i64>,
        padding: Padding,
        explicit_paddings: List<i64> = List::default(),
        data_format: DataFormat = DataFormat::Nhwc,
        dilations: List<i64> = [1; 4].into(),
    } -> output
}

rules_from!(DepthwiseConv2dNative, |op| Forward {
    is_depthwise: true,
    ..Forward::new(&op.input, &op.filter, placement!(op, 4, &op.explicit_paddings))
});

op! {
    /// Slides `filter` along any number of spatial axes, which follow `batch_dims` batch axes.
    Pure "tf.Conv" Conv(input: (T & Real), filter: T) {
        strides: List<i64>,
        padding: Padding,
        explicit_paddings: List<i64> = List::default(),
        data_format: DataFormat = DataFormat::ChannelsLast,
        dilations: List<i64> = List::default(),
        batch_dims: usize = 1,
        groups: usize = 1,
    } -> output
}

impl Conv {
    /// The convolution of `images`, which is the input with one batch axis.
    fn forward<'a>(&'a self, images: &'a Operand) -> Forward<'a> {
        let placement = placement!(self, self.strides.len(), &self.explicit_paddings);
        Forward::new(images, &self.filter, placement)
    }
}

impl Rules for Conv {
    fn verify(&self) -> Result<()> {
        let count = self.strides.len();
        ensure!(count >= 3, "needs 3 or more 'strides', but got {count}");
        self.input.expect_rank("input", self.batch_dims + count - 1)?;
        let channels = self.input.dim_from_end(count - self.data_format.channel_axis(count));
        let (groups, inputs) = (self.groups, self.filter.dim_from_end(2));
        ensure!(
            channels.is_compatible(inputs * groups),
            "has a filter for {groups} groups of {inputs} channels, but an input with {channels}"
        );
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        let Some(dims) = self.input.dims() else { return self.input.unranked() };
        let (batch, image) = dims.split_at(self.batch_dims);
        let ty =
            self.input.with_dims([batch.iter().copied().product()].iter().chain(image).copied())?;
        let shape = self.forward(&Operand { ty, ..self.input.clone() }).shape()?;
        self.input
            .with_dims(batch.iter().copied().chain((1..=image.len()).map(|axis| shape.dim(axis))))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (x, sizes) = (b.expr(&self.input), self.declared.sizes()?);
        let one_batch_axis = |dims: &[usize]| {
            let (batch, image) = dims.split_at(self.batch_dims);
            [&[batch.iter().product()], image].concat()
        };
        let images = b.operand(x.reshape(one_batch_axis(&x.dims())).finish()?);
        Ok(self.forward(&images).lower(b, &one_batch_axis(&sizes))?.reshape(sizes))
    }

    fn flops(&self) -> u64 {
        self.forward(&self.input).flops(self.declared.elements())
    }
}

op! {
    /// The transposed convolution: the gradient of `tf.Conv2D` for an input of `input_sizes`.
    Pure "tf.Conv2DBackpropInput"
    Conv2DBackpropInput(input_sizes: Index, filter: (T & Real), out_backprop: T) {
        strides: List<i64>,
        use_cudnn_on_gpu: bool = true,
        padding: Padding,
        explicit_paddings: List<i64> = List::default(),
        data_format: DataFormat = DataFormat::Nhwc,
        dilations: List<i64> = [1; 4].into(),
    } -> output
}

rules_from!(Conv2DBackpropInput, |op| Transposed {
    sizes: &op.input_sizes,
    filter: &op.filter,
    gradient: &op.out_backprop,
    placement: placement!(op, 4, &op.explicit_paddings),
});

op! {
    /// The transposed convolution: the gradient of `tf.Conv3D` for an input of `input_sizes`.
    Pure "tf.Conv3DBackpropInputV2"
    Conv3DBackpropInputV2(input_sizes: Index, filter: (T & Float), out_backprop: T) {
        strides: List<i64>,
        padding: Padding,
        data_format: DataFormat = DataFormat::Ndhwc,
        dilations: List<i64> = [1; 5].into(),
    } -> output
}

rules_from!(Conv3DBackpropInputV2, |op| Transposed {
    sizes: &op.input_sizes,
    filter: &op.filter,
    gradient: &op.out_backprop,
    placement: placement!(op, 5, &[]),
});

struct Forward<'a> {
    input: &'a Operand,
    filter: &'a Operand,
    placement: Placement<'a>,
    is_depthwise: bool,
}

impl<'a> Forward<'a> {
    fn new(input: &'a Operand, filter: &'a Operand, placement: Placement<'a>) -> Forward<'a> {
        Forward { input, filter, placement, is_depthwise: false }
    }

    fn shape(&self) -> Result<Shape> {
        self.input.expect_rank("input", self.placement.rank)?;
        convolved_shape(self.input.shape(), self.filter, &self.placement, self.is_depthwise)
    }

    fn lower<'b>(&self, b: &'b Lowering, sizes: &[usize]) -> Result<Expr<'b>> {
        let (x, filter) = (b.expr(self.input), b.expr(self.filter));
        let (channel_axis, dims) = (self.placement.channel_axis(), filter.dims());
        let taps = &dims[..dims.len() - 2];
        let filter = match self.is_depthwise {
            true => filter.reshape(taps.iter().chain(&[1, sizes[channel_axis]])),
            false => filter,
        };
        let (window, groups) =
            (self.placement.window(&x.dims(), taps)?, x.dim(channel_axis) / filter.dim(-2));
        Ok(x.convolution(filter, layout(&self.placement), window, groups))
    }

    fn flops(&self, results: u64) -> u64 {
        let summed_axes = self.placement.rank - 1 - usize::from(self.is_depthwise);
        let terms: Shape = (0..summed_axes).map(|axis| self.filter.dim(axis)).collect();
        results.saturating_mul(2 * elements(&terms))
    }
}

pub(super) fn convolved_shape(
    image: &Shape,
    filter: &Operand,
    placement: &Placement,
    is_depthwise: bool,
) -> Result<Shape> {
    placement.verify()?;
    filter.expect_rank("filter", placement.rank)?;
    let channels = image.dim(placement.channel_axis());
    let (inputs, outputs) = (filter.dim_from_end(2), filter.dim_from_end(1));
    ensure!(filter.shape().element_count() != 0, "needs a filter that is not empty");
    if let (Some(channels), Some(inputs)) = (channels.get(), inputs.get()) {
        let groups = channels / inputs;
        let fits = groups * inputs == channels && (groups == 1 || (groups > 1 && !is_depthwise));
        ensure!(fits, "has a filter for {inputs} channels, but an input with {channels}");
        let divides = outputs.get().is_none_or(|outputs| outputs % groups == 0);
        ensure!(divides, "cannot share {outputs} output channels among {groups} groups");
    }
    let taps: Vec<Dim> = (0..placement.rank - 2).map(|axis| filter.dim(axis)).collect();
    placement.result_shape(image, &taps, if is_depthwise { inputs * outputs } else { outputs })
}

fn layout(placement: &Placement) -> ConvDimensions {
    if placement.format.has_channels_first() {
        ConvDimensions::channels_first(placement.rank - 2)
    } else {
        ConvDimensions::channels_last(placement.rank - 2)
    }
}

struct Transposed<'a> {
    sizes: &'a Operand,
    filter: &'a Operand,
    gradient: &'a Operand,
    placement: Placement<'a>,
}

impl Transposed<'_> {
    fn shape(&self) -> Result<Shape> {
        let rank = self.placement.rank;
        let given = self.sizes.to_shape("input_sizes")?;
        let mut dims = vec![Dim::UNKNOWN; rank];
        match given.dims() {
            Some(all) if all.len() == rank => dims.copy_from_slice(all),
            Some(spatial @ [_, _]) if rank == 4 => {
                dims[self.placement.spatial_axes()].copy_from_slice(spatial);
                dims[0] = self.gradient.dim(0);
                dims[self.placement.channel_axis()] = self.filter.dim_from_end(2);
            }
            Some(other) => bail!("needs {rank} 'input_sizes', but got {}", other.len()),
            None => {}
        }
        let shape = dims[..].into();
        let forward = convolved_shape(&shape, self.filter, &self.placement, false)?;
        self.gradient.expect_shape("out_backprop", &forward)?;
        Ok(shape)
    }

    /// Spreads the gradient out by the strides, and slides the mirrored filter over it.
    fn lower<'b>(&self, b: &'b Lowering, sizes: &[usize]) -> Result<Expr<'b>> {
        let (gradient, filter) = (b.expr(self.gradient), b.expr(self.filter));
        if gradient.element_count() == 0 {
            return Ok(b.full(gradient.dtype(), sizes, 0));
        }
        let (placement, dims) = (&self.placement, filter.dims());
        let taps = &dims[..dims.len() - 2];
        let forward = placement.window(sizes, taps)?;
        let paths = placement.spatial_axes().zip(placement.paths(sizes, taps)?);
        let padding = paths.map(|(axis, path)| {
            let spread = (path.stops as i64 - 1) * placement.strides[axis] + 1;
            (path.extent - 1 - path.padding.0, sizes[axis] as i64 + path.padding.0 - spread)
        });
        let window = Window {
            strides: Vec::new(),
            padding: padding.collect(),
            base_dilations: forward.strides,
            window_dilations: forward.window_dilations,
        };
        // [taps, inputs, groups * outputs] -> [taps, outputs, groups * inputs]
        let (inputs, channels) = (filter.dim(-2), sizes[placement.channel_axis()]);
        let (groups, count) = (channels / inputs, taps.iter().product());
        let outputs = filter.dim(-1) / groups;
        let mirrored = filter.reverse(0..taps.len()).reshape([count, inputs, groups, outputs]);
        let swapped = mirrored.swap_axes(1, 3).reshape(taps.iter().chain(&[outputs, channels]));
        Ok(gradient.convolution(swapped, layout(placement), window, groups))
    }

    fn flops(&self, _: u64) -> u64 {
        let terms: Shape = (0..self.placement.rank - 1).map(|axis| self.filter.dim(axis)).collect();
        elements(self.gradient.shape()).saturating_mul(2 * elements(&terms))
    }
}

gradients! { |op, g|
    Conv2D | Conv3D | DepthwiseConv2dNative(x, filter) => {
        let [_, by_input, by_filter] = relatives(op.name);
        (op.like(by_input, &[x.shape(), filter, g]), op.like(by_filter, &[x, filter.shape(), g]))
    };
    Conv2DBackpropInput | Conv3DBackpropInputV2 | DepthwiseConv2dNativeBackpropInput
    | Conv2DBackpropInputV2 | Conv3DBackpropInput(_, filter, given) => {
        let [forward, _, by_filter] = relatives(op.name);
        ((), op.like(by_filter, &[g, filter.shape(), given]), op.like(forward, &[g, filter]))
    };
    Conv2DBackpropFilter | Conv3DBackpropFilterV2 | DepthwiseConv2dNativeBackpropFilter
    | Conv2DBackpropFilterV2 | Conv3DBackpropFilter(x, _, given) => {
        let [forward, by_input, _] = relatives(op.name);
        (op.like(by_input, &[x.shape(), g, given]), (), op.like(forward, &[x, g]))
    };
}

/// The convolution of the kind of this op, and its two gradients. Each is a gradient of the others.
fn relatives(name: &str) -> [&'static str; 3] {
    match name.get(..6) {
        Some("Conv2D") => ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"],
        Some("Conv3D") => ["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"],
        _ => [
            "DepthwiseConv2dNative",
            "DepthwiseConv2dNativeBackpropInput",
            "DepthwiseConv2dNativeBackpropFilter",
        ],
    }
}
