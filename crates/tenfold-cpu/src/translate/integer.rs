//! Products of integers that are known to fit 16 bits, and lookups in constant tables.

use tenfold_hlo::attributes::{ConvDimensions, DotDimensions, GatherDimensions, Pairs};
use tenfold_tensor::Dims;

use super::Plain;
use super::product::{LARGEST_SIZE, Side, is_small};
use crate::graph::{Graph, Operand, Spread, Window};
use crate::view::{Axis, View};

pub(super) fn translate(graph: &mut Graph, name: &str, op: &Plain) -> Option<View> {
    match (name, op.inputs) {
        ("stablehlo.dot_general" | "stablehlo.convolution", [left, right])
            if op.dtype.is_integer() =>
        {
            let right = graph.operand(right)?;
            let sums =
                [Graph::operand_with_zeros, Graph::operand].into_iter().find_map(|operand| {
                    let operands = [operand(graph, left)?, right.clone()];
                    product(graph, name, op, operands, op.dtype.bits() > 32)
                })?;
            graph.convert(&sums, op.dtype)
        }
        ("stablehlo.gather", [entries, indices]) => {
            let numbers: GatherDimensions = op.attribute("dimension_numbers")?;
            let picks_elements = entries.rank() == 1
                && [&numbers.collapsed_slice_dims, &numbers.start_index_map]
                    .iter()
                    .all(|axes| axes[..] == [0])
                && op.attribute::<Vec<usize>>("slice_sizes")? == [1];
            let found = picks_elements.then(|| graph.lookup(entries, indices))??;
            Some(graph.reshape(&found, &op.dims))
        }
        _ => None,
    }
}

/// The sums of the product `name`, in 32 bits that wrap, or with `is_exact` in as many as they need.
pub(super) fn product(
    graph: &mut Graph,
    name: &str,
    op: &Plain,
    [left, right]: [Operand; 2],
    is_exact: bool,
) -> Option<View> {
    if name == "stablehlo.convolution" {
        return convolution(graph, op, [left, right], is_exact);
    }
    let numbers: DotDimensions = op.attribute("dot_dimension_numbers")?;
    let (batch, depth) = (&numbers.lhs_batching_dimensions, &numbers.lhs_contracting_dimensions);
    let (right_batch, right_depth) =
        (&numbers.rhs_batching_dimensions, &numbers.rhs_contracting_dimensions);
    let operands = [
        left.with(Side::new(&left.view, batch, depth).as_left()),
        right.with(Side::new(&right.view, right_batch, right_depth).as_right()),
    ];
    graph.integer_dot(operands, batch.len(), depth.len(), is_exact)
}

fn convolution(
    graph: &mut Graph,
    op: &Plain,
    [image, filter]: [Operand; 2],
    is_exact: bool,
) -> Option<View> {
    let numbers: ConvDimensions = op.attribute("dimension_numbers")?;
    let rank = numbers.input_spatial_dimensions.len();
    (rank <= 2 && op.attribute::<usize>("batch_group_count")? == 1).then_some(())?;
    let reversed = op.attribute::<Vec<bool>>("window_reversal").unwrap_or_default();
    let reversed: Dims = (0..reversed.len()).filter(|&axis| reversed[axis]).collect();
    let mut pixels = image.view.transpose(&numbers.input_order());
    let mut taps = graph.reverse(&filter.view.transpose(&numbers.kernel_order()), &reversed);

    let margins = op.attribute::<Pairs>("padding").unwrap_or_default().0;
    let mut axes = [Spread { window: Window::UNIT, step: 1, margins: [0, 0], output: 1 }; 2];
    for (axis, spread) in axes[2 - rank..].iter_mut().enumerate() {
        let entry = |name| {
            op.attribute::<Vec<usize>>(name).and_then(|list| list.get(axis).copied()).unwrap_or(1)
        };
        let (stride, dilation, step) =
            (entry("window_strides"), entry("rhs_dilation"), entry("lhs_dilation"));
        let window = Window { size: taps.axes[axis].size, stride, dilation, padding: [0, 0] };
        let margins: [i64; 2] = margins.get(axis).copied().unwrap_or_default().into();
        let size = (pixels.axes[axis + 1].size - 1).checked_mul(step)? + 1;
        let is_modest = margins.iter().all(|edge| edge.unsigned_abs() < LARGEST_SIZE as u64)
            && step <= size + window.size;
        (is_modest
            && is_small(window, size)
            && size as i64 + margins[0].min(0) + margins[1].min(0) > 0)
            .then_some(())?;
        *spread = Spread {
            window,
            step,
            margins,
            output: op.dims[numbers.output_spatial_dimensions[axis]],
        };
    }
    for _ in rank..2 {
        pixels.axes.insert(1, Axis::new(1, 0));
        taps.axes.insert(0, Axis::new(1, 0));
    }
    let (operands, groups) =
        ([image.with(pixels), filter.with(taps)], op.attribute("feature_group_count")?);
    let mut sums = graph.integer_convolution(operands, axes, groups, is_exact)?;
    sums.axes.drain(1..3 - rank);
    Some(sums.untranspose(&numbers.output_order()))
}
