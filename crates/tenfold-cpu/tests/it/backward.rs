use tenfold_hlo::attributes::{ConvDimensions, DotDimensions, Pairs, Window};
use tenfold_hlo::ops::{Convolution, SelectAndScatter};
use tenfold_hlo::{Build, Expr};
use tenfold_ir::{DType, Type};

use crate::harness::{check, check_on, kinds, random, weight};

/// The gradient of a filter, as JAX and the `tf` ops spell it for channels last.
fn filter_gradient<'b>(x: Expr<'b>, gradient: Expr<'b>, window: Window, groups: usize) -> Expr<'b> {
    let rank = x.rank() - 2;
    let dimensions = ConvDimensions {
        input_batch_dimension: rank + 1,
        input_feature_dimension: 0,
        kernel_input_feature_dimension: 0,
        kernel_spatial_dimensions: (1..=rank).collect(),
        output_batch_dimension: rank,
        output_spatial_dimensions: (0..rank).collect(),
        ..ConvDimensions::channels_last(rank)
    };
    x.op::<Convolution>(&[gradient], |op| {
        op.attribute("dimension_numbers", dimensions)
            .attribute("window_strides", window.window_dilations)
            .attribute("padding", Pairs(window.padding))
            .attribute("rhs_dilation", window.strides)
            .attribute("feature_group_count", 1_usize)
            .attribute("batch_group_count", groups)
    })
}

#[test]
fn a_filter_gradient_has_its_own_kernel() {
    // The image, the gradient, the stride, the dilation and the groups.
    type Case = (&'static [usize], &'static [usize], usize, usize, usize);
    let cases: [Case; 8] = [
        (&[2, 6, 7, 3], &[2, 6, 7, 21], 1, 1, 1),
        (&[1, 7, 7, 1], &[1, 4, 4, 70], 2, 1, 1),
        (&[4, 16, 15, 1], &[4, 16, 15, 9], 1, 1, 1),
        (&[2, 9, 8, 6], &[2, 3, 3, 4], 2, 2, 2),
        (&[4, 15, 15, 11], &[4, 15, 15, 11], 1, 1, 11),
        (&[2, 5, 5, 3], &[2, 5, 5, 6], 1, 1, 3),
        (&[3, 11, 5], &[3, 5, 8], 2, 1, 1),
        (&[2, 4, 3, 4, 2], &[2, 4, 3, 4, 3], 1, 1, 1),
    ];
    for (image, gradient, stride, dilation, groups) in cases {
        let rank = image.len() - 2;
        let kernels = check(&[image, gradient], |_, x| {
            let window = Window {
                strides: vec![stride; rank],
                window_dilations: vec![dilation; rank],
                padding: vec![(1, 1); rank],
                ..Window::default()
            };
            vec![filter_gradient(x[0], x[1], window, groups)]
        });
        assert!(
            kinds(&kernels).iter().all(|kind| ["copy", "filter"].contains(kind)),
            "{kernels:?}"
        );
    }
}

#[test]
fn a_wide_filter_gradient_pads_no_image() {
    // Threads share tiles in the first, and panels in the others. The last takes several passes.
    for (image, channels) in [([4, 16, 12, 16], 16), ([2, 12, 11, 30], 37), ([1, 8, 8, 230], 40)] {
        let kernels = check(&[&image, &[image[0], image[1], image[2], channels]], |_, x| {
            let window = Window { padding: vec![(1, 1); 2], ..Window::default() };
            let ones = vec![1; 2];
            let window = Window { strides: ones.clone(), window_dilations: ones, ..window };
            vec![filter_gradient(x[0], x[1], window, 1)]
        });
        assert_eq!(kinds(&kernels), ["filter"]);
    }
}

#[test]
fn a_weight_gradient_is_one_product() {
    let numbers = |batch: &[usize]| DotDimensions {
        lhs_batching_dimensions: batch.into(),
        rhs_batching_dimensions: batch.into(),
        lhs_contracting_dimensions: [batch.len()][..].into(),
        rhs_contracting_dimensions: [batch.len()][..].into(),
    };
    let kernels =
        check(&[&[800, 13], &[800, 35]], |_, x| vec![x[0].dot_general(x[1], numbers(&[]))]);
    assert_eq!(kinds(&kernels), ["filter"]);
    for (batch, kind) in [(40, "filter"), (3, "batch")] {
        let kernels = check(&[&[batch, 7, 9], &[batch, 7, 20]], |_, x| {
            vec![x[0].dot_general(x[1], numbers(&[0])).sum([0])]
        });
        assert_eq!(kinds(&kernels), [kind]);
    }
}

#[test]
fn a_transposed_convolution_multiplies_no_zeros() {
    for (taps, padding, groups) in [(3, (2, 1), 1), (4, (2, 2), 1), (1, (0, 1), 1), (3, (-1, 3), 4)]
    {
        let kernels = check(&[&[2, 4, 5, 4], &[taps, taps, 4 / groups, 8]], |b, x| {
            let window = Window {
                base_dilations: vec![2, 3],
                padding: vec![padding; 2],
                ..Window::default()
            };
            let layout = ConvDimensions::channels_last(2);
            let filters = [x[1], weight(b, &x[1].dims())];
            filters
                .map(|filter| x[0].convolution(filter, layout.clone(), window.clone(), groups))
                .to_vec()
        });
        let whole = format!(", {}, 8]", taps * taps * 4 / groups);
        assert!(taps == 1 || kernels.iter().all(|kernel| !kernel.contains(&whole)), "{kernels:?}");
    }
}

#[test]
fn a_pool_gradient_goes_to_the_first_maximum() {
    for (sizes, strides, padding, stops) in [
        ([1, 2, 2, 1], [1, 2, 2, 1], [(0, 0); 4], [3, 3, 3, 19]),
        ([1, 3, 3, 1], [1, 2, 1, 1], [(0, 0), (1, 1), (1, 1), (0, 0)], [3, 4, 6, 19]),
        ([1, 1, 2, 3], [1, 1, 2, 4], [(0, 0); 4], [3, 7, 3, 5]),
    ] {
        // Few values make ties, and one is NaN.
        let mut image = random(&[3, 7, 6, 19], 1).as_slice::<f32>().unwrap().to_vec();
        image.iter_mut().for_each(|value| *value = (*value * 2.0).round());
        image[140] = f32::NAN;
        let image = tenfold_ir::Tensor::from_vec(&[3, 7, 6, 19], image).unwrap();
        let kernels = check_on(&[image, random(&stops, 2)], |b, x| {
            let pair = [Type::ranked(&[], DType::F32), Type::ranked(&[], DType::F32)];
            let keeps = b.body(&pair, |x| Ok(vec![x[0].ge(x[1])])).unwrap();
            let adds = b.body(&pair, |x| Ok(vec![x[0] + x[1]])).unwrap();
            vec![x[0].op::<SelectAndScatter>(&[x[1], x[0].scalar_like(0)], |op| {
                op.attribute("window_dimensions", Vec::<usize>::from(sizes))
                    .attribute("window_strides", Vec::<usize>::from(strides))
                    .attribute("padding", Pairs(padding.into()))
                    .region(keeps)
                    .region(adds)
            })]
        });
        assert_eq!(kinds(&kernels), ["pool"]);
    }
}
