use tenfold_hlo::Expr;
use tenfold_hlo::attributes::{ConvDimensions, Window};

use crate::harness::{check, softmax, weight};

/// The sizes of each product, as its step describes them.
fn products(kernels: &[String]) -> Vec<&str> {
    let steps = kernels
        .iter()
        .filter(|it| ["matmul", "conv", "attention"].iter().any(|kind| it.contains(kind)));
    steps.map(|step| &step[step.find('[').unwrap()..=step.find(']').unwrap()]).collect()
}

fn convolve<'b>(x: Expr<'b>, [size, inputs, outputs]: [usize; 3], stride: usize) -> Expr<'b> {
    let padding = vec![(size as i64 / 2, size as i64 / 2); 2];
    let window = Window { strides: vec![stride; 2], padding, ..Window::default() };
    let filter = weight(x.builder(), &[size, size, inputs, outputs]);
    x.convolution(filter, ConvDimensions::channels_last(2), window, 1)
}

#[test]
fn a_layer_is_computed_for_the_token_that_is_read() {
    let kernels = check(&[&[2, 7, 8], &[2, 1, 7, 7]], |b, x| {
        let dense = |y| Expr::reshape(y, [14, 8]).matmul(weight(b, &[8, 8])).reshape([2, 7, 8]);
        let heads = |y| dense(y).reshape([2, 7, 2, 4]).transpose([0, 2, 1, 3]);
        let scores = heads(x[0]).matmul(heads(x[0]).swap_axes(2, 3)) + x[1];
        let mixed = softmax(scores).matmul(heads(x[0])).transpose([0, 2, 1, 3]);
        let y = dense(mixed) + x[0];
        vec![(y - y.sum_keepdims(-1)).slice_axis(1, 6..7)]
    });
    assert_eq!(
        products(&kernels),
        ["[2, 8, 8]", "[14, 8, 8]", "[14, 8, 8]", "[4, 1, 7, 4]", "[2, 8, 8]"]
    );
}

#[test]
fn a_stride_moves_into_the_block_before_it() {
    let kernels = check(&[&[2, 9, 10, 4]], |_, x| {
        let y = convolve(convolve(x[0], [3, 4, 5], 1).maximum(0.0), [1, 5, 4], 1) + x[0];
        vec![convolve(y, [1, 4, 6], 2), convolve(y, [1, 4, 7], 2)]
    });
    assert_eq!(products(&kernels), ["[50, 36, 5]", "[50, 5, 4]", "[50, 4, 6]", "[50, 4, 7]"]);
}

#[test]
fn a_value_that_is_also_needed_elsewhere_stays_whole() {
    let kernels = check(&[&[6, 8]], |b, x| {
        let y = x[0].matmul(weight(b, &[8, 8]));
        vec![y.tanh().slice_axis(0, 0..1), y.exp().slice_axis(0, 1..2)]
    });
    assert_eq!(products(&kernels), ["[6, 8, 8]"]);
}

#[test]
fn any_slice_of_a_chain_keeps_its_values() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        check(&[&[2, 4, 6, 3]], |b, x| {
            let mut y = convolve(x[0], [rng.usize(1..3), 3, 4], rng.usize(1..3));
            for _ in 0..rng.usize(..4) {
                let mut axes = [0, 1, 2, 3];
                rng.shuffle(&mut axes);
                y = match rng.u8(..5) {
                    0 => y.transpose(axes),
                    1 => y.reshape(axes.map(|axis| y.dim(axis))),
                    2 => y - y.max_keepdims(axes[0]),
                    3 => y.matmul(y.swap_axes(2, 3)).tanh(),
                    _ => y
                        .flatten()
                        .reshape([y.element_count() / y.dim(3), y.dim(3)])
                        .matmul(weight(b, &[y.dim(3), y.dim(3)]))
                        .reshape(y.dims()),
                };
            }
            let starts: Vec<usize> = y
                .dims()
                .iter()
                .map(|&size| if rng.u8(..4) == 0 { rng.usize(..size) } else { 0 })
                .collect();
            let steps: Vec<usize> = (0..4).map(|_| [1, 1, 1, 2, 9][rng.usize(..5)]).collect();
            vec![y.strided_slice(starts, y.dims(), steps)]
        });
    }
}
