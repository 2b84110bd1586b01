//! Matrix products and convolutions.

use tenfold_hlo::attributes::{ConvDimensions, DotDimensions};

use super::layout::{dilated, padded};
use super::prelude::*;
use crate::convert::axes::{ints, pairs};
use crate::convert::windows::same_edges;

pub(super) const RULES: Rules =
    &[("dot_general", One(dot)), ("convolution dynamic_conv", One(convolution))];

/// Both operands, in the result's element type.
fn factors<'b>(n: &Step<'_, 'b>) -> [Term<'b>; 2] {
    [0, 1].map(|place| n.x(place).cast(n.out().element().clone()))
}

fn dot<'b>(n: &Step<'_, 'b>) -> Result<Term<'b>> {
    let axes: DotDimensions = n.attr("dot_dimension_numbers");
    ensure!(n.rank(0).max(n.rank(1)) <= 26, "has no builtin op for ranks above 26");
    let left: Vec<char> = ('a'..='z').take(n.rank(0)).collect();
    let mut right: Vec<char> = ('A'..='Z').take(n.rank(1)).collect();
    let shared_left =
        [&axes.lhs_batching_dimensions[..], &axes.lhs_contracting_dimensions].concat();
    let shared_right = [axes.rhs_batching_dimensions, axes.rhs_contracting_dimensions].concat();
    shared_left.iter().zip(shared_right).for_each(|(&own, other)| right[other] = left[own]);
    let rows = (0..left.len()).filter(|axis| !shared_left.contains(axis));
    let kept = axes.lhs_batching_dimensions.iter().copied().chain(rows).map(|axis| left[axis]);
    let output: String =
        kept.chain(right.iter().copied().filter(char::is_ascii_uppercase)).collect();
    let equation = format!("{},{}->{output}", String::from_iter(left), String::from_iter(right));
    let [x, y] = factors(n);
    Ok(x.tf_with("Einsum", &[y], attributes!(equation = text(&equation))))
}

fn convolution<'b>(n: &Step<'_, 'b>) -> Result<Term<'b>> {
    let (b, axes) = (n.b, n.attr::<ConvDimensions>("dimension_numbers"));
    let count = axes.input_spatial_dimensions.len();
    ensure!(count <= 3, "has no builtin op for more than 3 spatial axes");
    ensure!(n.attr::<usize>("batch_group_count") == 1, "has no builtin op for groups of a batch");
    let [x, filter] = factors(n);
    let is_reversed: Vec<bool> = n.attr("window_reversal");
    let reversed = vector(b, (0..is_reversed.len()).filter(|&axis| is_reversed[axis]));
    let filter = transposed(filter, &axes.kernel_order()).tf("ReverseV2", &[reversed]);

    // With fewer than two spatial axes, those that are missing come first and have the size 1.
    let missing = 2_usize.saturating_sub(count);
    let x = (0..missing).fold(transposed(x, &axes.input_order()), |x, _| x.expand_dims(1));
    let filter = (0..missing).fold(filter, |filter, _| filter.expand_dims(0));
    let [strides, spacing, dilations] = ["window_strides", "lhs_dilation", "rhs_dilation"]
        .map(|name| [vec![1; 1 + missing], n.steps(name, count), vec![1]].concat());
    let edges = if n.name == "convolution" { pairs(b, &n.edges(count)) } else { n.x(2) };
    let none = |count: usize| pairs(b, &vec![0; 2 * count]);
    let edges = join(&[none(1 + missing), edges.to(DType::I32), none(1)], 0);

    let is_transposed = spacing != [1; 4]
        && [&strides, &dilations].iter().all(|steps| **steps == [1; 4])
        && n.attr::<usize>("feature_group_count") == 1;
    let y = match ints(edges).zip(filter.ty().shape().to_static()).filter(|_| is_transposed) {
        Some((edges, taps)) => transposed_convolution(x, (filter, &taps), &spacing, edges),
        None => {
            let gaps = Vec::from_iter(spacing.iter().map(|step| step - 1));
            let x = padded(dilated(x, x.like(0), &gaps), x.like(0), edges);
            let (strides, dilations) = (List(strides), List(dilations));
            let window =
                attributes!(strides = strides, dilations = dilations, padding = text("VALID"));
            x.tf_with(if count == 3 { "Conv3D" } else { "Conv2D" }, &[filter], window)
        }
    };
    let squeezed = attributes!(squeeze_dims = List::from([1_i64]));
    let y = (0..missing).fold(y, |y, _| y.tf_with("Squeeze", &[], squeezed.clone()));
    Ok(transposed(y, &inverse(&axes.output_order())))
}

/// A `VALID` transposed convolution pads its spread input by one less than the filter's size.
fn transposed_convolution<'b>(
    x: Term<'b>,
    (filter, taps): (Term<'b>, &[usize]),
    spacing: &[usize],
    mut edges: Vec<i64>,
) -> Term<'b> {
    let (b, mut sizes, mut is_same) = (x.builder(), lengths(x), true);
    for axis in 1..3 {
        let (span, step) = (taps[axis - 1] as i64 - 1, spacing[axis] as i64);
        let own = &mut edges[2 * axis..][..2];
        own.iter_mut().for_each(|edge| *edge = edge.saturating_sub(span));
        is_same &= span + 1 >= step && same_edges(step, span, step).map(|edge| -edge) == *own;
    }
    for axis in 1..3 {
        let (reach, step) = (taps[axis - 1] as i32, spacing[axis] as i32);
        sizes[axis] = if is_same { sizes[axis] * step } else { (sizes[axis] - 1) * step + reach };
    }
    sizes[3] = filter.length(3);
    let filter = transposed(filter.tf("ReverseV2", &[b.ints(&[0, 1])]), &[0, 1, 3, 2]);
    let padding = text(if is_same { "SAME" } else { "VALID" });
    let window = attributes!(strides = List(spacing.to_vec()), padding = padding);
    let y = packed(b, &sizes).tf_with("Conv2DBackpropInput", &[filter, x], window);
    if is_same { y } else { padded(y, y.like(0), pairs(b, &edges)) }
}
