use tenfold_hlo::Build;
use tenfold_ir::{DType, Tensor};

use crate::harness::{check, check_on, kinds, random};

#[test]
fn a_chain_of_views_is_one_copy() {
    let kernels = check(&[&[4, 6, 5]], |_, x| {
        vec![
            x[0].transpose([2, 0, 1])
                .strided_slice([1, 0, 1], [5, 4, 6], [2, 1, 2])
                .reshape([2, 2, 2, 3])
                .broadcast_to([3, 2, 2, 2, 3]),
        ]
    });
    assert_eq!(kinds(&kernels), ["copy"]);
}

#[test]
fn padding_may_cut_and_spread() {
    for (low, high, interior) in
        [(0, 0, 1), (-1, 2, 0), (-3, -2, 2), (4, -9, 1), (-9, 7, 0), (2, 3, 3)]
    {
        check(&[&[3, 5], &[]], |_, x| {
            vec![x[0].transpose([1, 0]).pad_interior(x[1], &[(low, high), (1, 0)], [interior, 0])]
        });
    }
}

#[test]
fn parts_join_in_any_layout_and_width() {
    for dtype in [DType::Bool, DType::F16, DType::F32, DType::F64, DType::C128] {
        let inputs = [random(&[3, 4], 1), random(&[2, 3], 2), random(&[3, 0], 3)]
            .map(|input| input.cast(dtype).unwrap());
        check_on(&inputs, |b, x| {
            vec![b.concatenate(&[x[1].transpose([1, 0]), x[2], x[0].reverse([0, 1]), x[0]], 1)]
        });
    }
}

#[test]
fn run_time_indices_are_clamped() {
    for index in [-4, 1, 99] {
        let inputs = [random(&[5, 6], 1), Tensor::scalar(index), Tensor::vector(vec![index, 0, 4])];
        let kernels = check_on(&inputs, |b, x| {
            let starts = [x[1], b.scalar(DType::I32, 9)];
            let part = x[0].transpose([1, 0]).dynamic_slice(&starts, [2, 3]);
            vec![
                part,
                (x[0] * 2.0).dynamic_update_slice(part, &starts),
                x[0].take(x[2], 0),
                x[0].take(x[2], 1),
            ]
        });
        assert!(!kinds(&kernels).contains(&"reference"), "{kernels:?}");
    }
}

#[test]
fn results_may_be_inputs_constants_repeats_or_empty() {
    check(&[&[2, 3], &[0, 3]], |b, x| {
        let sum = x[0] + 1.0;
        vec![x[0], b.full(DType::I8, [2, 2], 3), sum, sum, sum.flatten(), x[1].exp(), x[1].sum(0)]
    });
}

#[test]
fn top_k_ranks_ties_by_index_and_nan_first() {
    let pool = [f32::NAN, -f32::NAN, f32::INFINITY, 0.0, -0.0, 1.5, -2.0, 7.0];
    let mut rng = fastrand::Rng::with_seed(0);
    for (length, k) in [(1_usize, 1_usize), (9, 9), (70, 1), (300, 5), (300, 140)] {
        let values =
            (0..3 * length).map(|_| pool.get(rng.usize(..40)).copied().unwrap_or(rng.f32()));
        let input = tenfold_ir::Tensor::from_vec(&[length, 3], values.collect()).unwrap();
        let kernels = crate::harness::check_on(&[input], |b, x| {
            let rows = x[0].transpose([1, 0]).finish().unwrap();
            let top = tenfold_ir::NewOp::new::<tenfold_hlo::chlo::TopK>(&[rows]).attribute("k", k);
            b.build(top).unwrap().iter().map(|&result| b.expr(result)).collect()
        });
        assert!(kernels.contains(&format!("top {k} of [3, {length}]")), "{kernels:?}");
    }
}
