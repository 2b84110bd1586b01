//! The gradients of a convolution are convolutions.

use tenfold_ir::Result;

use super::Convolution;
use crate::Expr;
use crate::attributes::{ConvDimensions, Pairs, Window};
use crate::gradient::rule::{Backward, gradients};
use crate::interpreter::movement::inverse;

gradients! { |op, g|
    Convolution(x, kernel) => match x.element_count() * kernel.element_count() {
        0 => [x.full_like(0), kernel.full_like(0)],
        _ => both(op, &op.view()?)?,
    };
}

fn both<'b>(op: &Backward<'b>, forward: &Convolution) -> Result<[Expr<'b>; 2]> {
    let (numbers, window) = (&forward.dimension_numbers, forward.window());
    let reversal = forward.window_reversal.iter().flatten().enumerate();
    let reversed = Vec::from_iter(reversal.filter(|it| *it.1).map(|it| it.0));
    // All that follows has its channels last.
    let g = op.g(0).transpose(numbers.output_order());
    let x = op.x[0].convert_like(g).conj().transpose(numbers.input_order());
    let kernel =
        op.x[1].convert_like(g).conj().transpose(numbers.kernel_order()).reverse(&reversed);
    let by_input = input_gradient(forward, &window, [x, kernel, g]);
    let by_kernel = kernel_gradient(forward, &window, [x, kernel, g]).reverse(&reversed);
    Ok([
        by_input.transpose(inverse(&numbers.input_order())).convert_like(op.x[0]),
        by_kernel.transpose(inverse(&numbers.kernel_order())).convert_like(op.x[1]),
    ])
}

fn spans(window: &Window, axis: usize, [x, kernel, g]: [Expr; 3]) -> [i64; 3] {
    window.spans(axis, [x.dim(axis + 1), kernel.dim(axis), g.dim(axis + 1)])
}

fn input_gradient<'b>(forward: &Convolution, window: &Window, all: [Expr<'b>; 3]) -> Expr<'b> {
    let ([x, kernel, g], rank) = (all, window.strides.len());
    let back = Window {
        strides: window.base_dilations.clone(),
        padding: (0..rank)
            .map(|axis| window.transposed_padding(axis, spans(window, axis, all)))
            .collect(),
        base_dilations: window.strides.clone(),
        window_dilations: window.window_dilations.clone(),
    };
    // [taps, inputs, groups * outputs] -> [taps, outputs, groups * inputs]
    let (taps, groups) =
        (&kernel.dims()[..rank], forward.feature_group_count * forward.batch_group_count);
    let (inputs, outputs) = (kernel.dim(-2), kernel.dim(-1) / groups);
    let mirrored =
        kernel.reverse(0..rank).reshape([taps.iter().product(), inputs, groups, outputs]);
    let swapped = mirrored.swap_axes(1, 3).reshape([taps, &[outputs, groups * inputs]].concat());
    let result = g.convolution(swapped, ConvDimensions::channels_last(rank), back, groups);
    let (batches, channels) = (forward.batch_group_count, x.dim(-1));
    result
        .reshape([x.element_count() / batches / channels, batches, channels])
        .swap_axes(0, 1)
        .reshape(x.dims())
}

/// The batch is summed over, so it takes the place of the channels, and they take its place.
fn kernel_gradient<'b>(forward: &Convolution, window: &Window, all: [Expr<'b>; 3]) -> Expr<'b> {
    let ([x, _, g], rank) = (all, window.strides.len());
    let padding = (0..rank).map(|axis| {
        let ([input, taps, output], before) = (spans(window, axis, all), window.padding[axis].0);
        (before, output + taps - input - 1 - before)
    });
    let numbers = ConvDimensions {
        input_batch_dimension: rank + 1,
        input_feature_dimension: 0,
        kernel_input_feature_dimension: 0,
        kernel_spatial_dimensions: (1..=rank).collect(),
        output_batch_dimension: rank,
        output_spatial_dimensions: (0..rank).collect(),
        ..ConvDimensions::channels_last(rank)
    };
    x.op::<Convolution>(&[g], |op| {
        op.attribute("dimension_numbers", numbers)
            .attribute("window_strides", window.window_dilations.clone())
            .attribute("padding", Pairs(padding.collect()))
            .attribute("lhs_dilation", window.base_dilations.clone())
            .attribute("rhs_dilation", window.strides.clone())
            .attribute("feature_group_count", forward.batch_group_count)
            .attribute("batch_group_count", forward.feature_group_count)
    })
}
