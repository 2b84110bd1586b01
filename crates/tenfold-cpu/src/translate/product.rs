//! Matrix products and convolutions of floats no wider than `f32`, which is what they compute in.

use tenfold_hlo::attributes::{ConvDimensions, DotDimensions, Pairs};
use tenfold_tensor::{DType, Dims};

use super::Plain;
use crate::graph::{Graph, NodeOp, Padding, Window};
use crate::view::{Axis, View};

/// Kernels take images, windows, steps and padding below this size.
pub(super) const LARGEST_SIZE: usize = 1 << 28;

pub(super) fn translate(graph: &mut Graph, name: &str, op: &Plain) -> Option<View> {
    let product = match name {
        "stablehlo.dot_general" => dot,
        "stablehlo.convolution" => convolution,
        _ => return None,
    };
    let is_served = |dtype| matches!(dtype, DType::F32 | DType::F16 | DType::BF16);
    if !is_served(op.dtype) || !op.inputs.iter().all(|input| is_served(graph.dtype(input))) {
        return None;
    }
    let (left, right) =
        (graph.convert(&op.inputs[0], DType::F32)?, graph.convert(&op.inputs[1], DType::F32)?);
    let result = product(graph, op, &left, &right)?;
    graph.convert(&result, op.dtype)
}

fn dot(graph: &mut Graph, op: &Plain, left: &View, right: &View) -> Option<View> {
    let numbers: DotDimensions = op.attribute("dot_dimension_numbers")?;
    let left =
        Side::new(left, &numbers.lhs_batching_dimensions, &numbers.lhs_contracting_dimensions);
    let right =
        Side::new(right, &numbers.rhs_batching_dimensions, &numbers.rhs_contracting_dimensions);
    let (batch, depth, layout) = (left.batch.len(), left.depth.len(), next_transpose(op));
    if !matches!(graph.node(right.view).op, NodeOp::Softmax) {
        return Some(graph.dot(
            &left.as_left(),
            &right.as_right(),
            batch,
            depth,
            layout.as_deref(),
        ));
    }
    // An einsum may put attention's weights on the right, and its kernel wants them on the left.
    let middle = batch + right.free.len();
    let back: Dims = (0..batch).chain(middle..op.dims.len()).chain(batch..middle).collect();
    let layout: Option<Dims> = layout.map(|layout| layout.iter().map(|&axis| back[axis]).collect());
    Some(
        graph
            .dot(&right.as_left(), &left.as_right(), batch, depth, layout.as_deref())
            .transpose(&back),
    )
}

/// An operand of a product, with the role of each axis.
pub(super) struct Side<'a> {
    view: &'a View,
    batch: &'a [usize],
    depth: &'a [usize],
    free: Dims,
}

impl<'a> Side<'a> {
    pub fn new(view: &'a View, batch: &'a [usize], depth: &'a [usize]) -> Side<'a> {
        let free = (0..view.rank()).filter(|axis| !batch.contains(axis) && !depth.contains(axis));
        Side { view, batch, depth, free: free.collect() }
    }

    pub fn as_left(&self) -> View {
        self.view.transpose(&[self.batch, &self.free, self.depth].concat())
    }

    pub fn as_right(&self) -> View {
        self.view.transpose(&[self.batch, self.depth, &self.free].concat())
    }
}

/// The permutation of the transpose that is the only user of the op's result.
fn next_transpose(op: &Plain) -> Option<Vec<usize>> {
    let [user] = op.module.uses(op.module.results(op.op)[0]) else { return None };
    (op.module.name(user.op) == "stablehlo.transpose")
        .then(|| op.module.attributes(user.op).value("permutation"))?
}

fn convolution(graph: &mut Graph, op: &Plain, image: &View, filter: &View) -> Option<View> {
    let numbers: ConvDimensions = op.attribute("dimension_numbers")?;
    let rank = numbers.input_spatial_dimensions.len();
    if rank > 3 || op.attribute::<usize>("batch_group_count")? != 1 {
        return None;
    }
    let list = |name: &str| {
        op.attribute::<Vec<usize>>(name)
            .filter(|list| !list.is_empty())
            .unwrap_or_else(|| vec![1; rank])
    };
    let (strides, spreads, dilations) =
        (list("window_strides"), list("lhs_dilation"), list("rhs_dilation"));
    let margins = op.attribute::<Pairs>("padding").unwrap_or_default().0;
    let (mut image, mut filter) =
        (image.transpose(&numbers.input_order()), filter.transpose(&numbers.kernel_order()));

    // Dilating or cutting the image is a pad; the window itself only adds zeros at the ends.
    let (mut windows, mut padding) = ([Window::UNIT; 3], vec![Padding::default(); rank + 2]);
    for axis in 0..rank {
        let (low, high) = margins.get(axis).copied().unwrap_or_default();
        let window = Window {
            size: filter.axes[axis].size,
            stride: strides[axis],
            dilation: dilations[axis],
            padding: [low, high].map(|edge| edge.max(0) as usize),
        };
        padding[axis + 1] =
            Padding { low: low.min(0), high: high.min(0), interior: spreads[axis] - 1 };
        let spread = (image.axes[axis + 1].size - 1).checked_mul(spreads[axis])? + 1;
        let cut = low.min(0).unsigned_abs().saturating_add(high.min(0).unsigned_abs());
        (is_small(window, spread) && cut < spread as u64).then_some(())?;
        windows[3 - rank + axis] = window;
    }
    let zero = graph.splat(DType::F32, &[], 0.0);
    image = graph.pad(&image, &zero, &padding);
    let reversed = op.attribute::<Vec<bool>>("window_reversal").unwrap_or_default();
    filter = graph
        .reverse(&filter, &(0..reversed.len()).filter(|&axis| reversed[axis]).collect::<Dims>());

    for _ in rank..3 {
        image.axes.insert(1, Axis::new(1, 0));
        filter.axes.insert(0, Axis::new(1, 0));
    }
    let mut result =
        graph.volume_convolution(&image, &filter, windows, op.attribute("feature_group_count")?)?;
    result.axes.drain(1..4 - rank);
    Some(result.untranspose(&numbers.output_order()))
}

/// Whether the kernels can slide `window` along an axis of `size` elements.
pub(super) fn is_small(window: Window, size: usize) -> bool {
    let Window { size: taps, stride, dilation, padding: [low, high] } = window;
    [size, taps, stride, dilation, low, high].into_iter().all(|number| number < LARGEST_SIZE)
}
