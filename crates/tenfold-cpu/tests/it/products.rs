use tenfold_hlo::attributes::{ConvDimensions, Window};
use tenfold_hlo::{Build, Expr};
use tenfold_ir::DType;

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
    assert_eq!(kernels, ["separable conv [2, 9, 10, 8] + project + bias + residual + clamp"]);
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

#[test]
fn an_inverted_bottleneck_is_one_step() {
    let kernels = check(&[&[1, 12, 12, 4]], |b, x| {
        let wide = convolve(x[0], weight(b, &[1, 1, 4, 24]), Window::default(), 1).clamp(0.0, 6.0);
        let filtered = convolve(wide, weight(b, &[5, 5, 1, 24]), same(5, 2), 24) * weight(b, &[24]);
        vec![convolve(filtered, weight(b, &[1, 1, 24, 4]), Window::default(), 1) + x[0]]
    });
    assert_eq!(kernels, ["separable conv [1, 12, 12, 24] + expand + project + residual"]);
}

#[test]
fn every_spelling_of_a_mask_stays_inside_attention() {
    type Masking = for<'b> fn(Expr<'b>, Expr<'b>, Expr<'b>) -> Expr<'b>;
    let spellings: [Masking; 5] = [
        |scores, _, bias| {
            let swamped = scores + bias.lt(2.0).select(bias.full_like(-1e9), 0.0);
            swamped - swamped.max_keepdims(-1)
        },
        |scores, keep, _| keep.select(scores * 0.5, -1e9),
        |scores, keep, bias| (!keep).select(f64::NEG_INFINITY, scores + bias),
        |scores, _, bias| bias + scores / 3.0 + 1e-9,
        |scores, keep, bias| {
            scores * keep.convert(DType::F32) - 10.0 * (!keep).convert(DType::F32) + bias
        },
    ];
    for masked in spellings {
        let kernels = check(&[&[2, 3, 7, 8], &[2, 3, 7, 8], &[2, 1, 1, 7]], |b, x| {
            let causal = b.iota(DType::I32, [7, 7], 0).ge(b.iota(DType::I32, [7, 7], 1));
            vec![
                softmax(masked(x[0].matmul_transposed(x[1], false, true), causal, x[2]))
                    .matmul(x[1]),
            ]
        });
        assert_eq!(
            kinds(&kernels).into_iter().filter(|&kind| kind != "loop").collect::<Vec<_>>(),
            ["attention"]
        );
    }
}

#[test]
fn attention_may_have_its_weights_on_the_right() {
    let kernels = check(&[&[2, 3, 7, 8], &[2, 3, 5, 8]], |_, x| {
        let weights = softmax(x[0].matmul_transposed(x[1], false, true));
        vec![x[1].matmul_transposed(weights, true, true).transpose([0, 3, 1, 2])]
    });
    assert_eq!(kinds(&kernels), ["attention"]);
}

#[test]
fn volumes_run_on_the_image_kernels() {
    let kernels = check(&[&[2, 7, 5, 6, 4]], |b, x| {
        let window =
            Window { strides: vec![2, 1, 2], window_dilations: vec![2, 1, 1], ..same(3, 3) };
        let edges =
            Window { padding: vec![(0, 0), (1, 0), (0, 1), (1, 1), (0, 0)], ..Window::default() };
        vec![
            convolve(x[0], weight(b, &[3, 2, 3, 2, 6]), window, 2),
            x[0].reduce_window([1, 2, 3, 2, 1], edges, f64::NEG_INFINITY, Expr::maximum),
        ]
    });
    assert!(!kinds(&kernels).contains(&"reference"), "{kernels:?}");
}

#[test]
fn running_totals_take_a_few_passes() {
    for (size, padding) in [(33, (32, 0)), (64, (0, 63))] {
        let kernels = check(&[&[3, size]], |_, x| {
            let window = || Window { padding: vec![(0, 0), padding], ..Window::default() };
            let counts = (x[0] * 9.0).convert(DType::I64);
            vec![
                x[0].reduce_window([1, size], window(), 0.0, |a, b| a + b),
                counts.reduce_window([1, size], window(), 3, Expr::maximum),
                counts.reduce_window([1, size], window(), 0, |a, b| a + b),
            ]
        });
        assert!(kinds(&kernels).iter().all(|kind| ["loop", "copy"].contains(kind)), "{kernels:?}");
    }
}
