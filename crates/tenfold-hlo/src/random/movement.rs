//! Steps that move elements.

use tenfold_ir::{DType, Dims};

use super::generator::{Generator, Node, Step, rounds_freely};
use crate::attributes::{GatherDimensions, ScatterDimensions};
use crate::{Build, Expr, typing};

pub(super) const STEPS: &[Step] = &[
    transpose,
    transpose,
    reshape,
    reshape,
    broadcast,
    slice,
    slice,
    reverse,
    concatenate,
    pad,
    take,
    gather,
    scatter,
    dynamic_slice,
];

fn any<'b>(g: &mut Generator<'b>) -> Node<'b> {
    g.pick(|_, _| true)
}

fn not_empty<'b>(g: &mut Generator<'b>) -> Node<'b> {
    g.pick(|_, dims| (1..=4).contains(&dims.len()) && !dims.contains(&0))
}

fn transpose<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = any(g);
    Node { x: node.x.transpose(g.permutation(node.x.rank())), ..node }
}

fn reshape<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = any(g);
    let mut dims = node.x.dims();
    for _ in 0..g.between(1, 2) {
        let axis = g.between(0, dims.len());
        if axis + 1 < dims.len() && g.chance(50) {
            dims[axis] *= dims.remove(axis + 1);
        } else {
            let size = dims.get(axis).copied().unwrap_or(1);
            let factors: Vec<usize> =
                (1..=size.max(1)).filter(|factor| size.is_multiple_of(*factor)).collect();
            let factor = g.choose(&factors);
            dims.get_mut(axis).into_iter().for_each(|size| *size /= factor);
            dims.insert(axis, factor);
        }
    }
    Node { x: node.x.reshape(dims), ..node }
}

fn broadcast<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = any(g);
    let rank = node.x.rank() + g.between(0, 1);
    let mut axes = g.permutation(rank)[..node.x.rank()].to_vec();
    if g.chance(80) {
        axes.sort_unstable();
    }
    let mut dims: Dims = (0..rank).map(|_| g.between(1, 3)).collect();
    for (&axis, size) in axes.iter().zip(node.x.dims()).filter(|(_, size)| *size != 1) {
        dims[axis] = size;
    }
    Node { x: node.x.broadcast_in_dim(dims, axes), ..node }
}

fn slice<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = any(g);
    let (mut starts, mut limits, mut strides) = (vec![], vec![], vec![]);
    for size in node.x.dims() {
        let is_whole = g.chance(50);
        let start = if is_whole { 0 } else { g.between(0, size / 2) };
        starts.push(start);
        limits.push(if is_whole { size } else { g.between(size.min(start + 1), size) });
        strides.push(g.choose(&[1, 1, 1, 1, 2, 3]));
    }
    Node { x: node.x.strided_slice(starts, limits, strides), ..node }
}

fn reverse<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = any(g);
    Node { x: node.x.reverse(g.some_axes(node.x.rank())), ..node }
}

fn concatenate<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = g.pick(|_, dims| !dims.is_empty());
    let (axis, mut parts) = (g.between(0, node.x.rank() - 1), vec![node]);
    for _ in 0..g.between(0, 2) {
        let mut dims = node.x.dims();
        dims[axis] = g.choose(&[dims[axis], dims[axis], 0, 1, 3]);
        let part = g.partner(node.x.dtype(), &dims, false);
        parts.insert(g.between(0, parts.len()), part);
    }
    let exprs: Vec<Expr> = parts.iter().map(|part| part.x).collect();
    Node::moved(g.b.concatenate(&exprs, axis), &parts)
}

fn pad<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = g.pick(|_, dims| dims.len() <= 4);
    let (mut edges, mut interior) = (vec![], vec![]);
    for size in node.x.dims() {
        let mut edge = || g.choose(&[0, 0, 0, 1, 1, 2, if size >= 2 { -1 } else { 0 }]);
        edges.push((edge(), edge()));
        interior.push(usize::from(g.chance(10)));
    }
    let value =
        if g.chance(60) { node.x.scalar_like(0) } else { g.partner(node.x.dtype(), &[], true).x };
    Node { x: node.x.pad_interior(value, &edges, interior), ..node }
}

fn take<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = not_empty(g);
    let axis = g.between(0, node.x.rank() - 1);
    let batch_rank = if g.chance(25) { g.between(0, axis) } else { 0 };
    let mut dims = node.x.dims()[..batch_rank].to_vec();
    dims.extend((0..g.between(0, 2)).map(|_| g.between(1, 4)));
    Node { x: node.x.take_batched(g.indices(&dims, node.x.dim(axis)), axis, batch_rank), ..node }
}

/// Windows of `x` at random indices, and the gather that reads them.
fn windows<'b>(g: &mut Generator<'b>, x: Expr<'b>) -> (Expr<'b>, GatherDimensions, Dims) {
    let (dims, count) = (x.dims(), g.between(1, 4));
    let indexed = g.permutation(dims.len())[..g.between(1, dims.len())].to_vec();
    let collapsed = g.some_axes(dims.len());
    let size = |axis: usize| if collapsed.contains(&axis) { 1 } else { g.between(1, dims[axis]) };
    let sizes: Dims = (0..dims.len()).map(size).collect();
    let (kept, index_vector_dim) = (dims.len() - collapsed.len(), g.between(0, 1));
    let index_dims =
        if index_vector_dim == 0 { [indexed.len(), count] } else { [count, indexed.len()] };
    let indices = g.indices(&index_dims, dims[indexed[0]]);
    let dimensions = GatherDimensions {
        offset_dims: typing::other_axes(kept + 1, &[g.between(0, kept)]),
        collapsed_slice_dims: collapsed,
        start_index_map: indexed,
        index_vector_dim,
        ..GatherDimensions::default()
    };
    (indices, dimensions, sizes)
}

fn gather<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = not_empty(g);
    let (indices, dimensions, sizes) = windows(g, node.x);
    Node { x: node.x.gather(indices, dimensions, sizes), ..node }
}

fn scatter<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = not_empty(g);
    let (indices, dimensions, sizes) = windows(g, node.x);
    let updates = node.x.gather(indices, dimensions.clone(), sizes);
    let dimensions = ScatterDimensions {
        update_window_dims: dimensions.offset_dims,
        inserted_window_dims: dimensions.collapsed_slice_dims,
        scatter_dims_to_operand_dims: dimensions.start_index_map,
        index_vector_dim: dimensions.index_vector_dim,
        ..ScatterDimensions::default()
    };
    // Windows may overlap, so the order of the updates must not matter.
    let dtype = node.x.dtype();
    if dtype != DType::Bool && (rounds_freely(dtype) || dtype.is_integer()) {
        return Node::computed(node.x.scatter(indices, updates, dimensions, |a, b| a + b));
    }
    let other = g.partner(dtype, &updates.dims(), true).x;
    Node { x: node.x.scatter(indices, other, dimensions, Expr::maximum), ..node }
}

fn dynamic_slice<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = not_empty(g);
    let dims = node.x.dims();
    let sizes: Dims =
        dims.iter().map(|&size| if g.chance(50) { size } else { g.between(1, size) }).collect();
    let starts: Vec<Expr> =
        dims.iter().map(|&size| g.indices(&[], size).convert(DType::I32)).collect();
    if g.chance(50) {
        return Node { x: node.x.dynamic_slice(&starts, sizes), ..node };
    }
    let update = g.partner(node.x.dtype(), &sizes, false);
    Node::moved(node.x.dynamic_update_slice(update.x, &starts), &[node, update])
}
