//! The convolutions and scatters that gradients are made of, which the forward kernels would serve
//! slowly or not at all. They are told by their form, so those of JAX's programs are found too.

use tenfold_hlo::attributes::{ComparisonDirection, ComparisonType, ConvDimensions, Pairs};
use tenfold_kernels::{ConvGeometry, PoolGeometry, filter_gradient_pads};
use tenfold_tensor::{DType, Dims};

use super::Plain;
use super::product::{LARGEST_SIZE, is_small};
use crate::graph::{Backward, Graph, NodeOp, Padding, Window};
use crate::view::{Axis, View};

/// Bounds the nodes that one convolution becomes.
const MOST_PARTS: usize = 64;

pub(super) fn translate(graph: &mut Graph, name: &str, op: &Plain) -> Option<View> {
    let translate = match name {
        "stablehlo.convolution" => convolution,
        "stablehlo.select_and_scatter" => max_pool_gradient,
        _ => return None,
    };
    let is_served = |dtype| matches!(dtype, DType::F32 | DType::F16 | DType::BF16);
    (is_served(op.dtype) && op.inputs.iter().all(|it| is_served(graph.dtype(it)))).then_some(())?;
    let result = translate(graph, op)?;
    graph.convert(&result, op.dtype)
}

/// One spatial axis of a convolution.
#[derive(Clone, Copy)]
struct Slide {
    stride: usize,
    /// The distance between the image's elements, and between the filter's.
    spread: usize,
    dilation: usize,
    padding: (i64, i64),
}

/// A convolution in NDHWC and DHWIO order, with three spatial axes.
struct Convolution {
    image: View,
    filter: View,
    slides: [Slide; 3],
    dims: Dims,
}

fn convolution(graph: &mut Graph, op: &Plain) -> Option<View> {
    let numbers: ConvDimensions = op.attribute("dimension_numbers")?;
    let added = 3_usize.checked_sub(numbers.input_spatial_dimensions.len())?;
    let (batch_groups, groups) =
        (op.attribute("batch_group_count")?, op.attribute("feature_group_count")?);
    let entry = |name: &str, axis: usize| {
        let list = op.attribute::<Vec<usize>>(name).unwrap_or_default();
        axis.checked_sub(added).and_then(|axis| list.get(axis).copied()).unwrap_or(1)
    };
    let margins = op.attribute::<Pairs>("padding").unwrap_or_default().0;
    let slides = [0, 1, 2].map(|axis: usize| Slide {
        stride: entry("window_strides", axis),
        spread: entry("lhs_dilation", axis),
        dilation: entry("rhs_dilation", axis),
        padding: axis
            .checked_sub(added)
            .and_then(|axis| margins.get(axis).copied())
            .unwrap_or_default(),
    });
    let is_small = |&Slide { stride, spread, dilation, padding: (low, high) }: &Slide| {
        let edges = [low, high].map(|edge| edge.unsigned_abs() as usize);
        [stride, spread, dilation, edges[0], edges[1]].iter().all(|&it| it < LARGEST_SIZE)
    };
    let is_mirrored =
        op.attribute::<Vec<bool>>("window_reversal").unwrap_or_default().contains(&true);
    (slides.iter().all(is_small) && !is_mirrored).then_some(())?;

    let lifted = |mut view: View, at: usize| {
        view.axes.insert_many(at, std::iter::repeat_n(Axis::new(1, 0), added));
        view
    };
    let mut parts = Convolution {
        image: lifted(op.inputs[0].transpose(&numbers.input_order()), 1),
        filter: lifted(op.inputs[1].transpose(&numbers.kernel_order()), 0),
        slides,
        dims: lifted(
            View::dense(op.inputs[0].node, &op.dims).transpose(&numbers.output_order()),
            1,
        )
        .dims(),
    };
    let is_spread = slides.iter().any(|slide| slide.spread > 1);
    let is_filter_gradient =
        groups == 1 && !is_spread && (batch_groups > 1 || parts.sums_pixels(graph));
    (is_filter_gradient || (is_spread && batch_groups == 1)).then_some(())?;
    parts.image = graph.convert(&parts.image, DType::F32)?;
    parts.filter = graph.convert(&parts.filter, DType::F32)?;
    let mut result = match is_filter_gradient {
        true => parts.filter_gradient(graph, batch_groups)?,
        false => parts.in_phases(graph, groups)?,
    };
    result.axes.drain(1..1 + added);
    Some(result.untranspose(&numbers.output_order()))
}

impl Convolution {
    /// Whether the filter is really a gradient, and the image's batch axis really its channels.
    fn sums_pixels(&self, graph: &Graph) -> bool {
        let taps: usize = self.filter.dims()[..3].iter().product();
        let [batch, .., features] = self.image.axes[..] else { return false };
        graph.node(&self.filter).recipe_size.is_none()
            && (features.stride > batch.stride && batch.size > 1
                || taps > self.dims[1..4].iter().product())
    }

    /// The forward convolution had this one's result as its filter. A volume's planes go one by one.
    fn filter_gradient(&self, graph: &mut Graph, groups: usize) -> Option<View> {
        (self.dims[1] <= MOST_PARTS).then_some(())?;
        let gradient = graph.make_dense(&self.filter.transpose(&[3, 0, 1, 2, 4]));
        let (image, stops) = (self.image.transpose(&[4, 1, 2, 3, 0]), gradient.dims());
        let mut padding = [Padding::default(); 5];
        let windows = [1, 2, 3].map(|axis| {
            let Slide { stride, dilation, padding: (low, _), .. } = self.slides[axis - 1];
            // Just as much of the image is kept as the windows reach.
            let reach = (stops[axis] - 1) * dilation + (self.dims[axis] - 1) * stride + 1;
            padding[axis] = Padding {
                low,
                high: reach as i64 - low - image.axes[axis].size as i64,
                interior: 0,
            };
            Window { size: self.dims[axis], stride: dilation, dilation: stride, padding: [0, 0] }
        });
        let [batch, _, height, width, input_channels] = image.dims()[..] else { return None };
        let mut geometry = ConvGeometry {
            batch: batch * stops[1],
            height: windows[1].over(height),
            width: windows[2].over(width),
            input_channels,
            output_channels: stops[4],
            groups,
        };
        // The same windows, with the zeros added by the kernel, or else by a copy.
        let mut copied = geometry;
        for (axis, own, copy) in [
            (2, &mut geometry.height, &mut copied.height),
            (3, &mut geometry.width, &mut copied.width),
        ] {
            let Padding { low, high, .. } = padding[axis];
            copy.input = copy.input.checked_add_signed((low + high) as isize)?;
            own.padding = [low, high].map(|edge| edge.max(0) as usize);
            is_small(windows[axis - 1], copy.input.max(own.input)).then_some(())?;
        }
        let cuts = padding[2..].iter().any(|edges| edges.low < 0 || edges.high < 0);
        match !cuts && filter_gradient_pads(graph.isa, &geometry) {
            true => padding[2..].fill(Padding::default()),
            false => geometry = copied,
        }
        let zero = graph.splat(DType::F32, &[], 0.0);
        let image = graph.pad(&image, &zero, &padding);
        let dims = [&[1], &geometry.filter_shape()[..]].concat();
        let plane = |tap: usize| {
            let images = image.slice(1, tap * windows[0].dilation, stops[1], windows[0].stride);
            let inputs = [graph.make_dense(&images), gradient.clone()];
            graph.add(
                NodeOp::Backward(Box::new(Backward::Filter(geometry))),
                inputs,
                DType::F32,
                &dims,
            )
        };
        let planes: Vec<View> = (0..windows[0].size).map(plane).collect();
        Some(graph.concatenate(&planes, 0).transpose(&[3, 0, 1, 2, 4]))
    }

    /// A transposed convolution, without the zeros that spread its image. The results whose
    /// positions leave the same remainders meet the same taps, so each such phase is a convolution.
    fn in_phases(&self, graph: &mut Graph, groups: usize) -> Option<View> {
        let is_plain =
            |slide: &Slide| slide.spread == 1 || (slide.stride, slide.dilation) == (1, 1);
        let counts = [0, 1, 2].map(|axis| self.slides[axis].spread.min(self.dims[axis + 1]));
        let phases =
            counts.iter().try_fold(1_usize, |product, &count| product.checked_mul(count))?;
        (self.slides.iter().all(is_plain) && phases <= MOST_PARTS).then_some(())?;
        let (mut parts, mut places) = (Vec::new(), Vec::new());
        for phase in 0..phases {
            let remainders =
                [phase / counts[2] / counts[1], phase / counts[2] % counts[1], phase % counts[2]];
            let mut place = View::dense(self.image.node, &self.dims);
            for (axis, remainder) in (1..).zip(remainders) {
                let step = self.slides[axis - 1].spread;
                place = place.slice(
                    axis,
                    remainder,
                    (self.dims[axis] - remainder).div_ceil(step),
                    step,
                );
            }
            parts.push(self.phase(graph, remainders, &place.dims(), groups)?);
            places.push(place.into());
        }
        Some(graph.add(NodeOp::Assemble(places), parts, DType::F32, &self.dims))
    }

    fn phase(
        &self,
        graph: &mut Graph,
        remainders: [usize; 3],
        dims: &[usize],
        groups: usize,
    ) -> Option<View> {
        let (mut filter, mut windows, mut cuts) =
            (self.filter.clone(), [Window::UNIT; 3], [Padding::default(); 5]);
        for (axis, &Slide { stride, spread, dilation, padding: (low, _) }) in
            self.slides.iter().enumerate()
        {
            let ahead = low - remainders[axis] as i64;
            let first_tap = ahead.rem_euclid(spread as i64) as usize;
            let size = filter.axes[axis].size.saturating_sub(first_tap).div_ceil(spread);
            if size == 0 {
                return Some(graph.splat(DType::F32, dims, 0.0));
            }
            filter = filter.slice(axis, first_tap, size, spread);
            let (low, input) =
                (ahead.div_euclid(spread as i64), self.image.axes[axis + 1].size as i64);
            let high =
                ((dims[axis + 1] - 1) * stride + (size - 1) * dilation + 1) as i64 - low - input;
            cuts[axis + 1] = Padding { low: low.min(0), high: high.min(0), interior: 0 };
            windows[axis] = Window {
                size,
                stride,
                dilation,
                padding: [low, high].map(|it| it.max(0) as usize),
            };
            (is_small(windows[axis], input as usize) && input + low.min(0) + high.min(0) > 0)
                .then_some(())?;
        }
        let zero = graph.splat(DType::F32, &[], 0.0);
        let image = graph.pad(&self.image, &zero, &cuts);
        graph.volume_convolution(&image, &filter, windows, groups)
    }
}

fn max_pool_gradient(graph: &mut Graph, op: &Plain) -> Option<View> {
    let [image, gradient, initial] = op.inputs else { return None };
    (graph.uniform(initial) == Some(0.0) && keeps_first_maximum_and_adds(op)?).then_some(())?;
    let windows = super::window::windows(op)?;
    let in_memory = image.memory_order();
    let sliding: Dims =
        in_memory.iter().copied().filter(|&axis| windows[axis] != Window::UNIT).collect();
    // Taps are visited in the order of the op's own axes, which decides between equal elements.
    let (down, across) = match sliding[..] {
        [across] => (None, across),
        [one, other] => (Some(one.min(other)), one.max(other)),
        _ => return None,
    };
    let (batch, rest) =
        in_memory.split_at(in_memory.iter().position(|axis| sliding.contains(axis))?);
    let channels: Dims = rest.iter().copied().filter(|axis| !sliding.contains(axis)).collect();
    let size = |axes: &[usize]| axes.iter().map(|&axis| image.axes[axis].size).product::<usize>();
    let geometry = PoolGeometry {
        batch: size(batch),
        height: down.map_or(Window::UNIT, |axis| windows[axis]).over(size(down.as_slice())),
        width: windows[across].over(size(&[across])),
        channels: size(&channels),
    };
    (geometry.height.window * geometry.width.window < 1 << 24).then_some(())?;
    let order = [batch, down.as_slice(), &[across], &channels].concat();
    let mut dense = |view: &View| {
        let view = graph.convert(&view.transpose(&order), DType::F32)?;
        Some(graph.make_dense(&view))
    };
    let inputs = [dense(image)?, dense(gradient)?];
    let (dims, op) = (inputs[0].dims(), NodeOp::Backward(Box::new(Backward::MaxPool(geometry))));
    Some(graph.add(op, inputs, DType::F32, &dims).untranspose(&order))
}

fn keeps_first_maximum_and_adds(op: &Plain) -> Option<bool> {
    let module = op.module;
    let mut steps = module.child_blocks(op.op).map(|body| {
        let step = module.defining_op(*module.returned(body).first()?)?;
        (module.ops(body).count() == 2 && module.operands(step) == module.arguments(body))
            .then_some(step)
    });
    let (select, scatter) = (steps.next()??, steps.next()??);
    let comparison = module.attributes(select);
    Some(
        comparison.value("comparison_direction") == Some(ComparisonDirection::Ge)
            && comparison.value("compare_type") != Some(ComparisonType::TotalOrder)
            && module.name(scatter) == "stablehlo.add",
    )
}
