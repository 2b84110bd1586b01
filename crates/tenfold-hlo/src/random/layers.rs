//! Steps that combine many elements: the layers of models.

use tenfold_ir::{DType, Dims};

use super::arithmetic::activation;
use super::generator::{Generator, Node, Step, rounds_freely};
use crate::attributes::{ConvDimensions, DotDimensions, Window};
use crate::interpreter::movement::inverse;
use crate::{Expr, typing};

pub(super) const STEPS: &[Step] = &[
    reduce,
    reduce,
    softmax,
    normalise,
    dense,
    dense,
    dot,
    attention,
    convolution,
    convolution,
    convolution,
    pool,
    order,
];

fn adds_well(dtype: DType) -> bool {
    rounds_freely(dtype) || dtype.is_integer()
}

fn reduce<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = g.pick(|dtype, _| adds_well(dtype) || dtype == DType::Bool);
    let (x, axes) = (node.x, g.some_axes(node.x.rank()));
    let count: usize = typing::pick(&x.dims(), &axes).iter().product();
    let reduced = match (x.dtype(), g.between(0, 4)) {
        (DType::Bool, 0 | 1) => Node::computed(x.all(&axes)),
        (DType::Bool, _) => Node::computed(x.any(&axes)),
        // The maximum of nothing is infinite, which would spread.
        (_, 0) if count > 0 => Node::moved(x.max(&axes), &[node]),
        (_, 1) if count > 0 => Node::moved(x.min(&axes), &[node]),
        (dtype, 2) if dtype.is_integer() || count <= 3 => Node::computed(x.prod(&axes)),
        (dtype, _) if dtype.is_float() => Node::computed(x.sum(&axes) / count.max(1)),
        _ => Node::computed(x.sum(&axes)),
    };
    if g.chance(40) {
        Node { x: reduced.x.reshape(x.kept_dims(&axes)), ..reduced }
    } else {
        reduced
    }
}

/// Mostly the last axis.
fn row_axis(g: &mut Generator, x: Expr) -> usize {
    if g.chance(70) { x.rank() - 1 } else { g.between(0, x.rank() - 1) }
}

fn softmax_along(x: Expr, axis: usize) -> Expr {
    let powers = (x - x.max_keepdims(axis)).exp();
    powers / powers.sum_keepdims(axis)
}

fn softmax<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, dims| rounds_freely(dtype) && !dims.is_empty()).x;
    let axis = row_axis(g, x);
    if g.chance(70) {
        return Node::computed(softmax_along(x, axis));
    }
    let shifted = x - x.max_keepdims(axis);
    Node::computed(shifted - shifted.exp().sum_keepdims(axis).log())
}

fn normalise<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, dims| rounds_freely(dtype) && !dims.is_empty()).x;
    let axis = row_axis(g, x);
    let mean = |x: Expr<'b>| x.sum_keepdims(axis) / x.dim(axis).max(1);
    let centred = if g.chance(75) { x - mean(x) } else { x };
    let normalised = centred * (mean(centred.square()) + 0.1).rsqrt();
    let scale = g.weights(x.dtype(), &[x.dim(axis)], 1).broadcast_in_dim(x.dims(), [axis]);
    Node::computed(epilogue(g, normalised * scale, axis))
}

/// What often follows a product: a bias, a scale, a residual and an activation.
fn epilogue<'b>(g: &mut Generator<'b>, mut x: Expr<'b>, feature_axis: usize) -> Expr<'b> {
    let (dtype, dims) = (x.dtype(), x.dims());
    let per_feature = |g: &mut Generator<'b>| {
        g.weights(dtype, &[dims[feature_axis]], 1).broadcast_in_dim(&dims, [feature_axis])
    };
    if g.chance(25) {
        x = x * per_feature(g);
    }
    if g.chance(60) {
        x = x + per_feature(g);
    }
    if g.chance(25) {
        x = x + g.partner(dtype, &dims, false).x;
    }
    if dtype.is_float() && g.chance(50) { activation(g, x) } else { x }
}

/// A number of outputs that keeps the work and the result small for `inputs` numbers.
fn width(g: &mut Generator, inputs: usize) -> usize {
    g.size().min(20_000 / inputs.max(1))
}

fn dense<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, dims| adds_well(dtype) && dims.len() >= 2).x;
    let (depth, is_transposed) = (x.dim(-1), g.chance(30));
    let width = width(g, x.dims().iter().map(|&size| size.max(1)).product());
    let weights =
        g.weights(x.dtype(), &if is_transposed { [width, depth] } else { [depth, width] }, depth);
    Node::computed(epilogue(g, x.matmul_transposed(weights, false, is_transposed), x.rank() - 1))
}

fn dot<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g.pick(|dtype, dims| adds_well(dtype) && dims.len() <= 4).x;
    let mut paired = g.permutation(x.rank());
    paired.truncate(g.between(0, x.rank()));
    let (batch, contracting) = paired.split_at(g.between(0, paired.len().saturating_sub(1)));
    let mut sizes = typing::pick(&x.dims(), &paired);
    let free = [
        width(g, 4 * x.dims().iter().map(|&size| size.max(1)).product::<usize>()),
        g.between(1, 3),
    ];
    sizes.extend(&free[..g.between(0, 2)]);
    let places = g.permutation(sizes.len());
    let depth = typing::pick(&x.dims(), contracting).iter().product();
    let y = g.weights(x.dtype(), &typing::pick(&sizes, &inverse(&places)), depth);
    let (batch, contracting) =
        ([batch, &places[..batch.len()]], [contracting, &places[batch.len()..paired.len()]]);
    let left = g.between(0, 1);
    let dimensions = DotDimensions {
        lhs_batching_dimensions: batch[left].into(),
        rhs_batching_dimensions: batch[1 - left].into(),
        lhs_contracting_dimensions: contracting[left].into(),
        rhs_contracting_dimensions: contracting[1 - left].into(),
    };
    Node::computed([x, y][left].dot_general([y, x][left], dimensions))
}

fn attention<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let query = g.pick(|dtype, dims| dtype == DType::F32 && (3..=4).contains(&dims.len())).x;
    let (rank, depth) = (query.rank(), query.dim(-1));
    let mut dims = query.dims();
    dims[rank - 2] = width(g, query.element_count() + 200).max(1);
    let key = g.input(DType::F32, &dims).x;
    dims[rank - 1] = g.choose(&[depth, depth, 3]);
    let value = g.input(DType::F32, &dims).x;
    let mut scores =
        query.matmul_transposed(key, false, true) * (0.5 / (depth.max(1) as f64).sqrt());
    match g.between(0, 2) {
        0 => scores = scores + g.partner(DType::F32, &scores.dims(), false).x,
        1 => scores = g.partner(DType::Bool, &scores.dims(), true).x.select(scores, -1e4),
        _ => {}
    }
    Node::computed(softmax_along(scores, rank - 1).matmul(value))
}

/// A window of `sizes`: mostly as models have them, and sometimes with every option.
fn window(g: &mut Generator, sizes: &[usize]) -> Window {
    let is_plain = g.chance(70);
    let (stride, is_padded) = (g.choose(&[1, 1, 2]), g.chance(60));
    let mut window = Window::default();
    for &size in sizes {
        let same = ((size as i64 - 1) / 2, size as i64 / 2);
        let any = (g.between(0, 3) as i64 - 1, g.between(0, 3) as i64 - 1);
        let mut option = |most| if is_plain { 1 } else { g.between(1, most) };
        window.base_dilations.push(option(2).min(option(2)));
        window.window_dilations.push(option(2));
        window.strides.push(if is_plain { stride } else { option(3) });
        window.padding.push(if !is_plain {
            any
        } else if is_padded {
            same
        } else {
            (0, 0)
        });
    }
    window
}

fn convolution<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let rank = g.choose(&[3, 4, 4, 4]);
    let x = g
        .pick(|dtype, dims| {
            matches!(dtype, DType::F32 | DType::F64 | DType::I32) && dims.len() == rank
        })
        .x;
    let spatial = rank - 2;
    let layout = match g.between(0, 4) {
        0 => ConvDimensions::channels_first(spatial),
        1 => {
            let [input, kernel, output] = [(); 3].map(|()| g.permutation(rank));
            ConvDimensions {
                input_batch_dimension: input[0],
                input_feature_dimension: input[1],
                input_spatial_dimensions: input[2..].into(),
                kernel_input_feature_dimension: kernel[0],
                kernel_output_feature_dimension: kernel[1],
                kernel_spatial_dimensions: kernel[2..].into(),
                output_batch_dimension: output[0],
                output_feature_dimension: output[1],
                output_spatial_dimensions: output[2..].into(),
            }
        }
        _ => ConvDimensions::channels_last(spatial),
    };
    let features = x.dim(layout.input_feature_dimension);
    let divisors: Vec<usize> =
        (1..=features.max(1)).filter(|groups| features.is_multiple_of(*groups)).collect();
    let any_divisor = g.choose(&divisors);
    let groups = g.choose(&[1, 1, 1, features.max(1), features.max(1), any_divisor]);
    let side = g.choose(&[1, 3, 3, 3, 2, 5]);
    let mut sizes: Vec<usize> =
        (0..spatial).map(|_| if g.chance(85) { side } else { g.between(1, 3) }).collect();
    let (window, taps) = (window(g, &sizes), sizes.iter().product::<usize>());
    let per_group = if groups > 1 {
        g.choose(&[1, 1, 2])
    } else {
        width(g, (x.element_count() + 50) * taps / 4).max(1)
    };
    sizes.extend([features / groups, groups * per_group]);
    let dims = typing::pick(&sizes, &inverse(&layout.kernel_order()));
    let kernel = g.weights(x.dtype(), &dims, taps * features / groups);
    let feature_axis = layout.output_feature_dimension;
    Node::computed(epilogue(g, x.convolution(kernel, layout, window, groups), feature_axis))
}

fn pool<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let node = g.pick(|dtype, dims| adds_well(dtype) && (1..=4).contains(&dims.len()));
    let (x, rank) = (node.x, node.x.rank());
    let pooled = match (rank, g.between(0, 3)) {
        (4, 0 | 1) => vec![1, 2],
        (4, 2) => vec![2, 3],
        _ => g.some_axes(rank).into_iter().take(2).collect(),
    };
    let sizes: Dims =
        (0..rank).map(|axis| if pooled.contains(&axis) { g.between(2, 3) } else { 1 }).collect();
    let mut window = window(g, &sizes);
    for axis in typing::other_axes(rank, &pooled) {
        (window.strides[axis], window.base_dilations[axis], window.padding[axis]) = (1, 1, (0, 0));
    }
    if g.chance(50) {
        return Node::computed(x.reduce_window(sizes, window, 0, |a, b| a + b));
    }
    let largest = x.reduce_window(sizes, window, x.lowest(), Expr::maximum);
    // A window of padding alone gives the lowest value.
    Node::moved(if x.dtype().is_float() { largest.maximum(-4) } else { largest }, &[node])
}

fn order<'b>(g: &mut Generator<'b>) -> Node<'b> {
    let x = g
        .pick_exact(|dtype, dims| {
            dtype != DType::Bool && !dims.is_empty() && dims.iter().product::<usize>() < 500
        })
        .x;
    let axis = row_axis(g, x);
    let ordered = match g.between(0, 2) {
        0 => x.argmax(axis, DType::I32),
        1 => x.argmin(axis, DType::I64),
        _ => x.sort(axis),
    };
    Node { x: ordered, is_exact: true }
}
