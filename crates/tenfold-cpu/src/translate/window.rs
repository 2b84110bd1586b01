//! Reductions over sliding windows: pooling, and running totals.

use tenfold_hlo::attributes::Pairs;
use tenfold_kernels::PoolOp;
use tenfold_kernels::vector::BinaryOp;
use tenfold_tensor::{DType, Dims};

use super::Plain;
use super::product::is_small;
use crate::graph::{Graph, Padding, ScalarOp, Window, short_kind};
use crate::view::View;

/// Running totals up to this long are added in order, as ordinary windows.
const LONGEST_PLAIN_TOTAL: usize = 16;

/// `is_identity` tells whether the initial value leaves any other unchanged under `combine`.
pub(super) fn translate(
    graph: &mut Graph,
    op: &Plain,
    combine: ScalarOp,
    is_identity: bool,
) -> Option<View> {
    let windows = windows(op)?;
    let sliding: Dims = op.inputs[0]
        .memory_order()
        .into_iter()
        .filter(|&axis| windows[axis] != Window::UNIT)
        .collect();
    // Padding repeats the initial value, which is harmless to a maximum or a minimum.
    let is_extreme = matches!(combine, ScalarOp::Binary(BinaryOp::Max | BinaryOp::Min));
    if let ([axis], true) = (&sliding[..], is_identity || is_extreme)
        && let Some(totals) = running_totals(graph, op, combine, *axis, windows[*axis])
    {
        return Some(totals);
    }
    let pool_op = match combine {
        ScalarOp::Binary(BinaryOp::Max) if is_identity && short_kind(op.dtype).is_some() => {
            PoolOp::Max
        }
        _ if !is_identity || op.dtype != DType::F32 => return None,
        ScalarOp::Binary(BinaryOp::Add) => PoolOp::Sum,
        ScalarOp::Binary(BinaryOp::Max) => PoolOp::Max,
        _ => return None,
    };
    sliding
        .rchunks(2)
        .try_fold(op.inputs[0].clone(), |input, axes| pool(graph, &input, axes, &windows, pool_op))
}

/// The window along each axis, if the kernels can slide it.
pub(super) fn windows(op: &Plain) -> Option<Vec<Window>> {
    let input = &op.inputs[0];
    let list = |name: &str| {
        op.attribute::<Vec<usize>>(name)
            .filter(|list| !list.is_empty())
            .unwrap_or_else(|| vec![1; input.rank()])
    };
    list("base_dilations").iter().all(|&spread| spread == 1).then_some(())?;
    let (sizes, strides, dilations) =
        (list("window_dimensions"), list("window_strides"), list("window_dilations"));
    let margins = op.attribute::<Pairs>("padding").unwrap_or_default().0;
    let window = |axis: usize| {
        let (low, high) = margins.get(axis).copied().unwrap_or_default();
        let padding = [low.try_into().ok()?, high.try_into().ok()?];
        let window =
            Window { size: sizes[axis], stride: strides[axis], dilation: dilations[axis], padding };
        is_small(window, input.axes[axis].size).then_some(window)
    };
    (0..input.rank()).map(window).collect()
}

/// A window that reaches back, or ahead, over the whole axis. Each pass doubles the distance that
/// is covered, so the cost is `n log n` and not `n²`.
fn running_totals(
    graph: &mut Graph,
    op: &Plain,
    combine: ScalarOp,
    axis: usize,
    window: Window,
) -> Option<View> {
    let [input, initial] = op.inputs else { return None };
    let size = Some(input.axes[axis].size).filter(|&size| size > LONGEST_PLAIN_TOTAL)?;
    let directions = [(1, [size - 1, 0]), (-1, [0, size - 1])];
    let (direction, _) = directions
        .into_iter()
        .find(|&(_, padding)| window == Window { size, padding, ..Window::UNIT })?;
    let mut totals =
        graph.map(combine, &[initial.broadcast(&op.dims, []), input.clone()], op.dtype)?;
    for pass in 0..size.next_power_of_two().ilog2() {
        let mut shift = vec![Padding::default(); op.dims.len()];
        shift[axis] = Padding { low: direction << pass, high: -direction << pass, interior: 0 };
        let shifted = graph.pad(&totals, initial, &shift);
        totals = graph.map(combine, &[shifted, totals], op.dtype)?;
    }
    Some(totals)
}

/// Pools along one or two axes. Those before them in memory are the batch, and the rest channels.
fn pool(
    graph: &mut Graph,
    input: &View,
    sliding: &[usize],
    windows: &[Window],
    op: PoolOp,
) -> Option<View> {
    let in_memory = input.memory_order();
    let (batch, rest) =
        in_memory.split_at(in_memory.iter().position(|axis| sliding.contains(axis))?);
    let channels: Dims = rest.iter().copied().filter(|axis| !sliding.contains(axis)).collect();
    let size = |axes: &[usize]| axes.iter().map(|&axis| input.axes[axis].size).product::<usize>();
    let (&across, down) = sliding.split_last()?;
    let order: Dims = [batch, sliding, &channels].concat().into();
    let image = graph.reshape(
        &input.transpose(&order),
        &[size(batch), size(down), size(&[across]), size(&channels)],
    );
    let pooled = graph.pool(
        &image,
        [down.first().map_or(Window::UNIT, |&axis| windows[axis]), windows[across]],
        op,
    );
    let pooled_size = |axis: &usize| {
        let size = input.axes[*axis].size;
        if sliding.contains(axis) { windows[*axis].over(size).output() } else { size }
    };
    Some(pooled.reshape(&order.iter().map(pooled_size).collect::<Dims>())?.untranspose(&order))
}
