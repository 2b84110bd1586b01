use tenfold_hlo::Expr;
use tenfold_hlo::attributes::{ConvDimensions, Window};

use crate::harness::{check, kinds, softmax, weight};

fn same(size: i64, rank: usize) -> Window {
    Window { padding: vec![(size / 2, size / 2); rank], ..Window::default() }
}

fn convolve<'b>(x: Expr<'b>, filter: Expr<'b>, window: Window, groups: usize) -> Expr<'b> {
    x.convolution(filter, ConvDimensions::channels_last(x.rank() - 2), window, groups)
}

#[test]
fn a_residual_block_is_its_convolutions_alone() {
    let kernels = check(&[&[2, 9, 10, 8]], |b, x| {
        let normalise = |y| (y - weight(b, &[8])) * weight(b, &[8]) + weight(b, &[8]);
        let padded = x[0].pad(0.0, &[(0, 0), (1, 1), (2, 0), (0, 0)]);
        let y = normalise(convolve(padded, weight(b, &[3, 3, 1, 8]), Window::default(), 8))
            .maximum(0.0);
        vec![
            (normalise(convolve(y, weight(b, &[1, 1, 8, 8]), Window::default(), 1)) + x[0])
                .maximum(0.0),
        ]
    });
    assert_eq!(
        kernels,
        [
            "depthwise conv [180, 9, 8] + bias + clamp",
            "matmul [180, 8, 8] + bias + residual + clamp"
        ]
    );
}

#[test]
fn a_product_that_is_read_twice_keeps_its_value() {
    check(&[&[3, 8]], |b, x| {
        let y = x[0].matmul(weight(b, &[8, 8]));
        vec![y.maximum(0.0), y * 2.0, y + y]
    });
}

#[test]
fn channels_first_changes_layout_only_at_the_ends() {
    let kernels = check(&[&[2, 4, 7, 7]], |b, x| {
        let mut y = x[0];
        for _ in 0..2 {
            y = y.convolution(
                weight(b, &[3, 3, 4, 4]),
                ConvDimensions::channels_first(2),
                same(3, 2),
                1,
            );
            y = (y + weight(b, &[4, 1, 1])).maximum(0.0);
        }
        let window = Window { strides: vec![1, 1, 2, 2], ..Window::default() };
        vec![y.reduce_window([1, 1, 3, 3], window, f64::NEG_INFINITY, Expr::maximum)]
    });
    assert_eq!(kinds(&kernels), ["copy", "conv", "conv", "pool", "copy"]);
}

#[test]
fn convolutions_take_every_attribute() {
    let windows = [
        Window { strides: vec![2, 3], padding: vec![(-1, 2), (3, -2)], ..Window::default() },
        Window { base_dilations: vec![2, 3], padding: vec![(2, -1), (-2, 1)], ..Window::default() },
        Window { window_dilations: vec![2, 1], padding: vec![(5, 0), (0, 5)], ..Window::default() },
    ];
    for window in windows {
        let kernels = check(&[&[2, 8, 9, 6], &[3, 2, 3, 4]], |b, x| {
            vec![
                convolve(x[0], x[1], window.clone(), 2),
                convolve(x[0], weight(b, &[2, 3, 1, 12]), window.clone(), 6),
            ]
        });
        assert!(!kinds(&kernels).contains(&"reference"), "{kernels:?}");
    }
    check(&[&[2, 11, 3]], |b, x| vec![convolve(x[0], weight(b, &[5, 3, 7]), same(5, 1), 1)]);
}

#[test]
fn zero_padding_before_a_max_pool_counts() {
    let kernels = check(&[&[1, 6, 6, 3]], |_, x| {
        let padded = (x[0] - 2.0).pad(0.0, &[(0, 0), (1, 1), (1, 1), (0, 0)]);
        vec![padded.reduce_window(
            [1, 3, 3, 1],
            Window::default(),
            f64::NEG_INFINITY,
            Expr::maximum,
        )]
    });
    assert_eq!(kinds(&kernels), ["loop", "pool"]);
}

#[test]
fn squeeze_excite_scales_inside_the_product() {
    let kernels = check(&[&[2, 5, 5, 16]], |b, x| {
        let gate = (x[0].sum_keepdims([1, 2]) / 25.0).logistic();
        vec![convolve(x[0] * gate, weight(b, &[1, 1, 16, 4]), Window::default(), 1)]
    });
    assert_eq!(kinds(&kernels), ["reduce", "loop", "scaled"]);
}

#[test]
fn attention_needs_no_copy_of_its_heads() {
    let kernels = check(&[&[2, 10, 72], &[2, 1, 1, 10]], |b, x| {
        let heads = |part: usize| {
            x[0].slice_axis(2, part * 24..part * 24 + 24)
                .reshape([2, 10, 3, 8])
                .transpose([0, 2, 1, 3])
        };
        let scores = heads(0).matmul_transposed(heads(1), false, true) / 2.5 + x[1];
        let mixed = softmax(scores).matmul(heads(2)).transpose([0, 2, 1, 3]).reshape([20, 24]);
        vec![mixed.matmul(weight(b, &[24, 5]))]
    });
    assert_eq!(kinds(&kernels), ["attention", "matmul"]);
}

#[test]
fn weights_may_stand_on_either_side_and_be_computed() {
    check(&[&[6, 3], &[2, 4, 6]], |b, x| {
        let computed = (weight(b, &[5, 6]) * weight(b, &[6])).transpose([1, 0]);
        let batched = x[1].matmul(x[1].swap_axes(1, 2)) + 1.0;
        vec![
            weight(b, &[7, 6]).matmul(x[0]) + weight(b, &[7, 1]),
            x[1].matmul(computed),
            batched,
            x[1].matmul(x[0]),
        ]
    });
}
